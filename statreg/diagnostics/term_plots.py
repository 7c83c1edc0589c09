"""Plots of a fit's terms: coefficients, added-variable and partial-residual plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError, did_you_mean, listing
from statreg.core.options import proportion
from statreg.core.protocols import is_parametric, require_parametric, require_scored
from statreg.diagnostics.outliers import coefficient_directions
from statreg.diagnostics.residual_plots import largest, response_label, trend
from statreg.diagnostics.residuals import Residuals, plain_fits, residuals_to_test, sample_rows
from statreg.formula.coding import FactorCoding
from statreg.formula.encoder import INTERCEPT
from statreg.formula.terms import Term
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.distributions import boxes, split_by
from statreg.plots.labels import name_points
from statreg.plots.lines import curve, dots_with_limits, reference_line, rows_size
from statreg.plots.points import scatter
from statreg.plots.scales import log_axis

USUAL_PANELS, MOST_PANELS = 12, 48
_PANEL = (3.8, 3.0)

Names = str | Sequence[str] | None


def coefficients(
    fit: Any,
    *,
    terms: Names = None,
    level: float = 0.95,
    exponentiate: bool = False,
    per_sd: bool = False,
    ax: Any = None,
) -> Any:
    """Estimates with their limits. `per_sd` shows a numeric column's effect for one standard deviation of it."""
    if is_parametric(fit):
        table = fit.tidy(proportion("level", level)).reset_index(drop=True)
    elif hasattr(fit, "coef") and np.ndim(fit.coef) == 1:
        table = fit.coef.rename("estimate").rename_axis("term").reset_index()
    else:
        raise UnsupportedError(f"This model ({fit.title}) has no coefficients to plot.")
    names, by_term = table["term"].tolist(), _term_columns(fit)
    usual = [j for columns in by_term.values() for j in columns if j < len(names)]
    usual = sorted(usual) if len(names) == len(getattr(getattr(fit, "estimates", None), "names", names)) else []
    usual = usual or [j for j, name in enumerate(names) if name != INTERCEPT] or list(range(len(names)))
    chosen = usual if terms is None else _chosen_columns(terms, names, by_term)
    figures = table.filter(["estimate", "conf_low", "conf_high"]).to_numpy(float, copy=True)[chosen].T
    labels = [names[j] for j in chosen]
    if per_sd:
        spreads = _column_spreads(fit)
        figures *= [spreads.get(label, 1.0) for label in labels]
        labels = [f"{label}, per SD" if label in spreads else label for label in labels]
    figures = np.exp(figures) if exponentiate else figures
    # An infinite estimate, or a ratio of zero, has no place on the axis.
    figures[:, ~np.isfinite(np.log(figures[0]) if exponentiate else figures[0])] = np.nan
    with canvas(ax, size=rows_size(len(labels))) as (figure, (axes,)):
        dots_with_limits(axes, labels, *figures, reference=float(exponentiate))
        if exponentiate:
            log_axis(axes)
        limits = f", with {100 * level:g}% limits" if len(figures) > 1 else ""
        axes.set_xlabel(("Exp(estimate)" if exponentiate else "Estimate") + limits)
    return figure


def added_variable(fit: Any, *, terms: Names = None, named: int = 2, ax: Any = None) -> Any:
    """The response against one column, each less what the other columns explain. The slope is the coefficient."""
    tool = "An added-variable plot"
    working = require_scored(require_parametric(fit, tool), tool)
    residuals_to_test(fit, tool, "mean")
    estimates, training = fit.estimates, fit.rows(tool)
    if terms is None:
        by_width = sorted(estimates.terms.values(), key=lambda columns: len(columns) > 1)
        chosen = [j for columns in by_width for j in columns if np.isfinite(estimates.values[j])][:USUAL_PANELS]
    else:
        chosen = _chosen_columns(terms, estimates.names, estimates.terms)
    _check_panels(len(chosen), tool)
    directions, variances = coefficient_directions(working, np.array(chosen))
    roots = 1.0 if working.weights is None else np.sqrt(working.weights)
    response = response_label(fit)
    with canvas(ax, len(chosen), size=_PANEL) as (figure, axes):
        for j, direction, panel in zip(chosen, directions / variances[:, None], axes, strict=True):
            if not np.isfinite(estimates.values[j]):
                raise OptionError(f"'{estimates.names[j]}' has no finite estimate, so it has no added-variable plot.")
            x = roots * working.conditioned.times(direction)
            y = roots * working.residuals + estimates.values[j] * x
            scatter(panel, x, y, cells=100)
            ends = np.array([x.min(), x.max()])
            curve(panel, ends, estimates.values[j] * ends, colour=COLOURS[1])
            rows = largest(np.abs(x * roots * working.residuals), named)
            name_points(panel, x[rows], y[rows], training.index[rows])
            panel.set(xlabel=f"{estimates.names[j]} | others", ylabel=f"{response} | others")
    return figure


def partial_residual(fit: Any, *, terms: Names = None, ax: Any = None) -> Any:
    """Each term's share of the fit plus the residuals. A trend that leaves the dashed fit calls for a curve."""
    tool = "A partial-residual plot"
    residuals = residuals_to_test(require_parametric(fit, tool), tool)
    encoder, training = fit.encoder, residuals.training
    interacting = {variable for term in encoder.terms.terms if len(term) > 1 for variable in term}
    free: dict[str, Term] = {
        label: term
        for label, term in zip(encoder.terms.labels, encoder.terms.terms, strict=True)
        if interacting.isdisjoint(term) and label in residuals.term_columns
    }
    labels = list(free)[:USUAL_PANELS] if terms is None else [terms] if isinstance(terms, str) else list(terms)
    for label in (label for label in labels if label not in free):
        raise OptionError(f"'{label}' is not a term outside the interactions. Those are {listing(free) or 'none'}.")
    _check_panels(len(labels), tool)
    with canvas(ax, len(labels), size=_PANEL) as (figure, axes):
        for label, panel in zip(labels, axes, strict=True):
            columns = residuals.term_columns[label]
            part = training.design.select(columns)
            share = part.times(fit.estimates.solution[columns])
            share -= share.mean()
            y, coding = share + residuals.values, encoder.codings.get(free[label][0].text)
            if isinstance(coding, FactorCoding):
                reference_line(panel, y=0)
                boxes(panel, split_by(y, np.asarray(part.blocks[0].codes), len(coding.levels)), coding.levels)
            else:
                x, label = _axis(residuals.training, free[label], label, part.blocks[0].values, len(columns), share)
                _curve_panel(panel, x, y, share, generalised=residuals.is_generalised)
            panel.set(xlabel=label, ylabel="Partial residual")
    return figure


def _axis(training: Any, term: Term, label: str, first: Any, width: int, share: Array) -> tuple[Array, str]:
    """A term's one column, else the one number that it is made from, else its share of the fit."""
    if width == 1:
        return first, label
    sources = [name for name in dict.fromkeys(term[0].names()) if name in training.data.columns]
    if len(sources) == 1 and training.data[sources[0]].dtype.kind in "fiu":
        return training.data[sources[0]].to_numpy(float, na_value=np.nan)[training.positions], sources[0]
    return share, f"Fit of {label}"


def _curve_panel(ax: Any, x: Array, y: Array, share: Array, *, generalised: bool) -> None:
    shown = y
    if generalised and len(y) > 200:
        # Working residuals of unlikely outcomes are vast, and would flatten everything else.
        low, high = np.quantile(y[sample_rows(len(y), 50_000)], [0.005, 0.995])
        shown = np.where((y >= 2 * low - high) & (y <= 2 * high - low), y, np.nan)
    scatter(ax, x, shown, cells=100)
    rows = np.arange(len(x))[sample_rows(len(x), 2000)]
    rows = np.append(rows, [np.nanargmin(x), np.nanargmax(x)])
    rows = rows[np.argsort(x[rows])]
    ax.plot(x[rows], share[rows], color="black", linewidth=1, linestyle="--", zorder=3)
    trend(ax, x, y, robust=not generalised)


def _term_columns(fit: Any) -> Mapping[str, Sequence[int]]:
    columns: Mapping[str, Sequence[int]] = fit.estimates.terms if is_parametric(fit) else fit.encoder.term_columns
    return columns


def _chosen_columns(
    terms: str | Sequence[str], names: Sequence[str], by_term: Mapping[str, Sequence[int]]
) -> list[int]:
    """From names of terms or of single coefficients."""
    known = {name: [j] for j, name in enumerate(names)} | {**by_term}
    chosen: list[int] = []
    for term in [terms] if isinstance(terms, str) else terms:
        if term not in known:
            raise OptionError(f"There is no term or coefficient '{term}'.{did_you_mean(str(term), known)}")
        chosen += known[term]
    if not chosen:
        raise OptionError("terms must name at least one term.")
    return chosen


def _column_spreads(fit: Any) -> dict[str, float]:
    """For each coefficient that is the slope of a number, that number's SD. Indicators and bases keep their scale."""
    fit = plain_fits(fit, "plot()")[0]
    rows, encoder = Residuals(fit, fit.rows("per_sd=True")), fit.encoder
    blocks = {tuple(block.columns.tolist()): block.values for block in rows.training.design.blocks}
    spreads: dict[str, float] = {}
    for term, columns in rows.term_columns.items():
        values = blocks.get(tuple(columns.tolist()))
        if values is not None and not ((values == 0) | (values == 1)).all():
            spreads |= dict.fromkeys((encoder.names[j] for j in encoder.term_columns[term]), float(values.std(ddof=1)))
    return spreads


def _check_panels(count: int, tool: str) -> None:
    if not count:
        raise UnsupportedError(f"{tool} has no term to show in this model.")
    if count > MOST_PANELS:
        raise OptionError(f"{tool} draws at most {MOST_PANELS} panels, not {count:,}. Name fewer in terms=.")
