"""Plots of validation, tuning and selection."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.grids import heat_map
from statreg.plots.labels import label_ticks, legend
from statreg.plots.lines import calibration_dots, curve, diagonal, dots_with_limits, reference_line, rows_size
from statreg.plots.points import scatter
from statreg.plots.scales import log_axis, whole_number_axis
from statreg.selection.metrics import METRICS, Metric
from statreg.selection.scores import HeldOut
from statreg.tables.frames import label_text

_LABELS = {"aic": "AIC", "bic": "BIC", "p_value": "p-value", "vif": "VIF", "correlation": "Correlation"}
_LABELS |= {"deviance": "Deviance", **{name: metric.label for name, metric in METRICS.items()}}


def plot_held_out(held: HeldOut, bands: pd.DataFrame | None, response: str, ax: Any) -> Any:
    """Classes are shown by their calibration `bands`."""
    with canvas(ax) as (figure, [axes]):
        if bands is not None:
            calibration_dots(axes, bands)
            axes.set(xlabel="Held-out probability")
        else:
            scatter(axes, held.predicted, held.observed)
            axes.set(xlabel="Held-out prediction", ylabel=response)
        diagonal(axes, float(held.predicted.mean()))
    return figure


def plot_path(path: pd.DataFrame, size: int, ax: Any) -> Any:
    if "move" in path:
        name = path.columns[-1]
        with canvas(ax, size=rows_size(len(path))) as (figure, [axes]):
            dots_with_limits(axes, path["move"].tolist(), path[name].to_numpy())
            axes.set(xlabel=_LABELS[name])
        return figure
    name = path.attrs.get("criterion") or next(name for name in path if name in METRICS)
    sizes, scores = path["size"].to_numpy(), path[name].to_numpy()
    with canvas(ax) as (figure, [axes]):
        errors = path["std_error"].to_numpy() if "std_error" in path else np.zeros(len(path))
        lines = {
            "Held out, ± 1 standard error" if name in METRICS else "Best subset": curve(
                axes, sizes, scores, scores - errors, scores + errors
            )
        }
        if f"train_{name}" in path:
            lines["Training rows"] = curve(axes, sizes, path[f"train_{name}"].to_numpy(), colour=COLOURS[1])
        reference_line(axes, x=size)
        [lines[f"Chosen: {size}"]] = axes.plot(size, scores[sizes == size], "o", color=COLOURS[0])
        legend(axes, list(lines.values()), list(lines))
        whole_number_axis(axes.xaxis)
        axes.set(xlabel="Terms", ylabel=_LABELS[name])
    return figure


def plot_gaps(table: pd.DataFrame, metric: Metric, ax: Any) -> Any:
    gaps, margins = table["gap"].to_numpy(), 2 * table["gap_std_error"].to_numpy()
    with canvas(ax, size=rows_size(len(table))) as (figure, [axes]):
        dots_with_limits(axes, table["model"].tolist(), gaps, gaps - margins, gaps + margins, reference=0)
        axes.set(xlabel=f"{metric.label}: gap to the best, ± 2 standard errors")
    return figure


def plot_learning(table: pd.DataFrame, metric: Metric, ax: Any) -> Any:
    shares, *held = (table[name].to_numpy() for name in ("share", metric.name, "low", "high"))
    with canvas(ax) as (figure, [axes]):
        lines = curve(axes, shares, *held), curve(axes, shares, table.iloc[:, -1].to_numpy(), colour=COLOURS[1])
        legend(axes, lines, ["Held out, with 80% of splits", "Training rows"])
        axes.set(xlabel="Share of the rows that train", ylabel=metric.label)
    return figure


def plot_tuning(table: pd.DataFrame, names: list[str], logged: set[str], metric: Metric, ax: Any) -> Any:
    """`table` has the best setting first. The `logged` parameters were searched on the log scale."""
    labelled = {name: table[name] if _is_numeric(table[name]) else table[name].map(str) for name in names}
    table = table.assign(**labelled).dropna(subset=metric.name).drop_duplicates(names)
    # The parameter with more values takes the horizontal axis, if it is a number.
    names = sorted(names, key=lambda name: (not _is_numeric(table[name]), -table[name].nunique()))
    with canvas(ax) as (figure, [axes]):
        if len(names) == 1 or table[names[1]].nunique() <= 5:
            _curves(axes, table, names, logged, metric)
        else:
            _surface(axes, table, names, logged, metric)
        axes.set(xlabel=names[0])
    return figure


def _is_numeric(values: pd.Series) -> bool:
    return bool(values.dtype.kind in "fiu" and values.notna().all())


def _positions(axes: Any, which: str, values: pd.Series) -> Array:
    if not _is_numeric(values):
        codes, labels = pd.factorize(values, sort=True)
        label_ticks(getattr(axes, f"{which}axis"), list(labels))
        return np.asarray(codes)
    if values.dtype.kind != "f":
        whole_number_axis(getattr(axes, f"{which}axis"))
    return np.asarray(values)


def _log_if_wide(axes: Any, which: str, values: pd.Series, logged: set[str]) -> None:
    skewed = _is_numeric(values) and 0 < 50 * values.min() < values.max() and values.median() < values.max() / 4
    if skewed or values.name in logged:
        log_axis(axes, which)


def _curves(axes: Any, table: pd.DataFrame, names: list[str], logged: set[str], metric: Metric) -> None:
    across, scores = _positions(axes, "x", table[names[0]]), table[metric.name].to_numpy()
    errors, lines = table["std_error"].to_numpy(), {}
    series, labels = pd.factorize(table[names[1]], sort=True) if names[1:] else (np.zeros(len(table)), [""])
    for i, label in enumerate(labels):
        rows = np.flatnonzero(series == i)
        rows = rows[np.argsort(across[rows])]
        style = "o-" if _is_numeric(table[names[0]]) else "o"
        bars = errors[rows] if len(labels) == 1 else None
        drawn = axes.errorbar(
            across[rows], scores[rows], bars, fmt=style, color=COLOURS[i], markersize=4, elinewidth=0.8
        )
        lines[label_text(label)] = drawn[0]
    axes.plot(across[0], scores[0], "o", markersize=11, markerfacecolor="none", color="black")
    if names[1:]:
        legend(axes, list(lines.values()), list(lines), names[1])
    _log_if_wide(axes, "x", table[names[0]], logged)
    _log_if_wide(axes, "y", table[metric.name], logged)
    axes.set(ylabel=f"Held-out {metric.label}")


def _surface(axes: Any, table: pd.DataFrame, names: list[str], logged: set[str], metric: Metric) -> None:
    cells = table.pivot(index=names[1], columns=names[0], values=metric.name)
    if len(table) > cells.size / 2:
        rows, columns = (
            [label_text(float(f"{v:.3g}") if isinstance(v, float) else v) for v in axis] for axis in cells.axes
        )
        heat_map(axes, cells.to_numpy(), rows, columns, scale_label=metric.label, numbers=False)
        x, y = cells.columns.get_loc(table[names[0]].iloc[0]), cells.index.get_loc(table[names[1]].iloc[0])
    else:
        across, up = _positions(axes, "x", table[names[0]]), _positions(axes, "y", table[names[1]])
        axes.figure.colorbar(axes.scatter(across, up, c=table[metric.name]), ax=axes, label=metric.label)
        _log_if_wide(axes, "x", table[names[0]], logged)
        _log_if_wide(axes, "y", table[names[1]], logged)
        x, y = across[0], up[0]
    axes.plot(x, y, "o", markersize=11, markerfacecolor="none", color=COLOURS[1])
    axes.set(ylabel=names[1])
