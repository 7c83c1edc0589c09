"""An additive model's smooths on a grid, as tables and as plots."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, did_you_mean, listing
from statreg.core.options import whole_number
from statreg.core.protocols import Fit, require_scored
from statreg.diagnostics.residual_plots import response_label
from statreg.diagnostics.smooths import Additive, curve_rows
from statreg.formula.coding import FactorCoding
from statreg.formula.columns import to_datetimes
from statreg.formula.smooths import AdditiveEncoder, Curve
from statreg.inference.wald import wald_columns
from statreg.plots import lines
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.distributions import qq
from statreg.plots.points import scatter
from statreg.plots.scales import date_axis
from statreg.plots.surfaces import contours, rug
from statreg.solvers.local import LocalRegression

MOST_PANELS = 36
MOST_POINTS = 1_000_000


def _named(encoder: AdditiveEncoder, terms: str | Sequence[str] | None) -> list[Curve]:
    """A name is a label in `smooths()`, or its part before any `by`; spaces do not count."""
    if terms is None:
        return list(encoder.curves)
    chosen, labels = [], [curve.label for curve in encoder.curves]
    for name in map(str, terms if isinstance(terms, list | tuple) else [terms]):
        found = [curve for curve in encoder.curves if curve.label.replace(" ", "") == name.replace(" ", "")]
        found = found or [c for c in encoder.curves if c.smooth.term.label.replace(" ", "") == name.replace(" ", "")]
        if not found:
            raise OptionError(
                f"There is no smooth '{name}'.{did_you_mean(name, labels)} There are {listing(labels, 12)}."
            )
        chosen += found
    return chosen


def curve_table(fit: Additive, term: str | None, level: float, points: int) -> pd.DataFrame:
    if len(curves := _named(fit.encoder, term)) != 1:
        raise OptionError(f"curve() takes one smooth. Name one of {listing((c.label for c in curves), 12) or 'none'}.")
    [curve], smooth = curves, curves[0].smooth
    points = whole_number("points", points, 2, round(MOST_POINTS ** (1 / max(len(smooth.ranges), 1))))
    if smooth.term.random:
        codings = {node.label: fit.encoder.codings[node.text] for node in smooth.term.variables}
        levels = {name: coding.levels for name, coding in codings.items() if isinstance(coding, FactorCoding)}
        cells = [cell[::-1] for cell in itertools.product(*reversed(levels.values()))]
        table, grid = pd.DataFrame(cells, columns=list(levels)), []
    else:
        grid = [
            axis.ravel() for axis in np.meshgrid(*(np.linspace(*ends, points) for ends in smooth.ranges), indexing="ij")
        ]
        shown = zip(smooth.term.variables, grid, smooth.dated, strict=True)
        table = pd.DataFrame({node.label: to_datetimes(x) if dated else x for node, x, dated in shown})
    return pd.concat([table, pd.DataFrame(_band(fit, curve, grid, level))], axis=1)


def _band(fit: Additive, curve: Curve, grid: list[Array], level: float) -> dict[str, Array]:
    """A centred smooth's band takes in the uncertainty of the mean, and so covers well (Marra and Wood 2012)."""
    estimates, smooth, own = fit.estimates, curve.smooth, curve.columns
    covariance = estimates.covariance.matrix[own, own]
    if smooth.term.random:
        values, variances = estimates.values[own], covariance.diagonal()
    else:
        basis = smooth.at(grid)
        values, variances = basis @ estimates.values[own], np.sum(basis @ covariance * basis, axis=1)
        if smooth.term.by is None:
            means = np.array([fit.column_means])
            means[:, own] = 0
            joint = estimates.covariance.of_combinations(
                np.vstack([means, np.eye(smooth.width, means.size, own.start)])
            )
            if np.isfinite(joint[0, 0]):
                variances = variances + joint[0, 0] + 2 * basis @ joint[0, 1:]
    columns = wald_columns(values, np.sqrt(np.maximum(variances, 0)), float(np.min(estimates.df)), level)
    return {name: columns[name] for name in ("estimate", "std_error", "conf_low", "conf_high")}


def plot_smooths(
    fit: Additive,
    *,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    residuals: bool = False,
    ax: Any = None,
) -> Any:
    curves, edf = _named(fit.encoder, terms), {test.term: test.edf for test in fit.smooth_tests}
    if not 0 < len(curves) <= MOST_PANELS:
        raise OptionError(f"A figure holds 1 to {MOST_PANELS} smooths, not {len(curves)}. Choose some with terms=.")
    with canvas(ax, len(curves), size=(4.8, 3.6)) as (figure, axes):
        for curve, panel in zip(curves, axes, strict=True):
            panel.set_title(f"{curve.label}, edf {edf[curve.label]:.1f}")
            if curve.smooth.term.random:
                qq(panel, np.sort(fit.estimates.values[curve.columns]), level=None)
                panel.set(xlabel="Normal quantile", ylabel="Random effect")
            elif len(curve.smooth.ranges) == 1:
                _draw_curve(panel, fit, curve, level, residuals)
            else:
                _draw_surface(panel, fit, curve)
    return figure


def _effect_label(fit: Additive, curve: Curve) -> str:
    link = "identity" if fit.family is None else fit.family.link_name
    per = f" per {curve.smooth.term.by.label}" if curve.smooth.term.by is not None and curve.level is None else ""
    return f"Effect on {response_label(fit)}{per}" + ("" if link == "identity" else f" ({link} scale)")


def _draw_curve(ax: Any, fit: Additive, curve: Curve, level: float, residuals: bool) -> None:
    grid = np.linspace(*curve.smooth.ranges[0], max(200, 4 * curve.smooth.width))
    band = _band(fit, curve, [grid], level)
    lines.curve(ax, grid, band["estimate"], band["conf_low"], band["conf_high"])
    lines.reference_line(ax, y=0)
    ax.set(xlabel=curve.smooth.term.variables[0].label, ylabel=_effect_label(fit, curve))
    if curve.smooth.dated[0]:
        date_axis(ax.xaxis)
    if fit.training is None and not residuals:
        return
    rows, [x] = curve_rows(fit, curve)
    rug(ax, x)
    if residuals and (curve.smooth.term.by is None or curve.level is not None):
        partial = np.interp(x, grid, band["estimate"]) + require_scored(fit, "Partial residuals").residuals[rows]
        scatter(ax, x, partial, colour=COLOURS[-1])


def _draw_surface(ax: Any, fit: Additive, curve: Curve) -> None:
    """A third variable is held at the middle of its range."""
    smooth, names = curve.smooth, [node.label for node in curve.smooth.term.variables]
    x, y = (np.linspace(*ends, 70) for ends in smooth.ranges[:2])
    grid = [axis.ravel() for axis in np.meshgrid(x, y, *(np.mean(ends) for ends in smooth.ranges[2:]))]
    heights = (smooth.at(grid) @ fit.estimates.values[curve.columns]).reshape(len(y), len(x))
    points = None if fit.training is None else curve_rows(fit, curve)[1][:2]
    contours(ax, x, y, heights, points, _effect_label(fit, curve), centred=True)
    ax.set(xlabel=names[0], ylabel=names[1])
    for axis, dated in zip((ax.xaxis, ax.yaxis), smooth.dated, strict=False):
        if dated:
            date_axis(axis)
    if len(names) > 2:
        ax.set_title(f"{ax.get_title()}, at {names[2]} = {grid[2][0]:.3g}")


def plot_local(fit: Fit, local: LocalRegression, scales: Array, *, level: float = 0.95, ax: Any = None) -> Any:
    """A local regression on one or two predictors."""
    names, label = fit.encoder.names, response_label(fit)
    grids = [np.linspace(x.min(), x.max(), 200 if len(names) == 1 else 70) for x in local.predictors.T]
    points = np.column_stack([axis.ravel() for axis in np.meshgrid(*grids)])
    values, data = local.values(points), list((local.predictors * scales).T)
    with canvas(ax) as (figure, [panel]):
        if len(names) == 1:
            band = wald_columns(values, local.std_errors(points), fit.statistics["df_resid"], level)
            scatter(panel, data[0], local.response, colour=COLOURS[-1])
            lines.curve(panel, grids[0], values, band["conf_low"], band["conf_high"])
        else:
            contours(panel, grids[0] * scales[0], grids[1] * scales[1], values.reshape(70, 70), data, label)
        panel.set(xlabel=names[0], ylabel=[*names, label][1])
        for axis, node in zip((panel.xaxis, panel.yaxis), fit.encoder.terms.variables, strict=False):
            if fit.encoder.memory.columns.get(node.label) == "dates":
                date_axis(axis)
    return figure
