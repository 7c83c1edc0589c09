"""Effects as curves in bands, or as dots with limits."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, rows_by_group
from statreg.core.errors import OptionError
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.labels import legend
from statreg.plots.lines import curve, dots_with_limits, reference_line, rows_size, thin_lines
from statreg.plots.scales import date_axis, log_axis

MOST_PANELS = 16
MOST_SERIES = len(COLOURS)


def draw_effects(effects: Any, ax: Any) -> Any:
    tidy, names = effects.tidy(), list(effects.labels.columns)
    varying = [name for name in names if effects.labels[name].nunique(dropna=False) > 1]
    along = next((name for name in effects.continuous if name in effects.compared and name in varying), None)
    ratio = effects.kind == "contrasts" and "ratio" in effects.measure
    reference = None if effects.kind == "means" else float(ratio)
    if along is not None:
        return _curves(effects, tidy, along, [name for name in varying if name != along], reference, ax)
    series = [name for name in effects.by if name in varying][:1]
    if effects.kind == "slopes":
        series = [name for name in varying if name not in names[:2]][-1:]
    if series and effects.labels[series[0]].nunique(dropna=False) > MOST_SERIES:
        series = []
    rows = [name for name in names if name not in series]
    codes, labels = pd.factorize(np.array(effects.row_names(rows), dtype=object))
    parts = _split(effects, series)
    with canvas(ax, size=rows_size(len(labels) * max(1, len(parts) - 1))) as (figure, [axes]):
        handles = []
        for i, members in enumerate(parts.values()):
            figures = np.full((3, len(labels)), np.nan)
            figures[:, codes[members]] = _figures(tidy)[:, members]
            nudge, line = 0.6 * ((i + 0.5) / len(parts) - 0.5), None if i else reference
            handles.append(
                dots_with_limits(axes, list(labels), *figures, reference=line, colour=COLOURS[i], nudge=nudge)
            )
        if series:
            legend(axes, handles, list(parts), series[0], beside=True)
        axes.set_xlabel(effects.measure)
        if effects.kind == "means":
            axes.set_ylabel(", ".join(rows))
        if ratio and (tidy["estimate"] > 0).any():
            log_axis(axes)
    return figure


def _curves(effects: Any, tidy: pd.DataFrame, along: str, others: list[str], reference: float | None, ax: Any) -> Any:
    """The first further label picks the colour, and the rest the panel. Slopes have units of their own, so panels."""
    series = [name for name in others if effects.kind != "slopes" or name not in ("term", "contrast")][:1]
    apart = [name for name in effects.labels.columns if name in others and name not in series]
    panels, lines = _split(effects, apart), _split(effects, series)
    if len(panels) > MOST_PANELS:
        raise OptionError(
            f"This plot needs {len(panels):,} panels; the limit is {MOST_PANELS}. Choose levels with at=."
        )
    terms = effects.row_names(["term", "contrast"]) if effects.kind == "slopes" else None
    x, figures = tidy[along].to_numpy(), _figures(tidy)
    with canvas(ax, len(panels)) as (figure, all_axes):
        for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
            inside = np.isin(np.arange(len(x)), panel)
            parts = {
                name: rows[np.argsort(x[rows])]
                for name, members in lines.items()
                if len(rows := members[inside[members]])
            }
            if len(lines) > MOST_SERIES:
                rows = np.array(list(parts.values()))
                drawn = thin_lines(axes, x[rows], figures[0][rows], color=COLOURS[0], linewidth=0.8, alpha=0.5)
                legend(axes, [drawn], [f"Each of {len(parts):,} values"], series[0])
            else:
                colours = dict(zip(lines, COLOURS, strict=False))
                handles = [
                    curve(axes, x[rows], *figures[:, rows], colour=colours[name]) for name, rows in parts.items()
                ]
                if series:
                    legend(axes, handles, list(parts), series[0])
            if reference is not None:
                reference_line(axes, y=reference)
            if tidy[along].dtype.kind == "M":
                date_axis(axes.xaxis)
            heading = title or (terms[0] if terms else "")
            axes.set(xlabel=along, ylabel=effects.measure, title=heading)
    return figure


def _figures(tidy: pd.DataFrame) -> Array:
    return np.array([tidy[name].to_numpy() for name in ("estimate", "conf_low", "conf_high")])


def _split(effects: Any, columns: list[str]) -> dict[str, Any]:
    names = effects.row_names(columns)
    if len(columns) == 1:
        names = [name.removeprefix(f"{columns[0]}=") for name in names] if columns[0] not in effects.by[1:] else names
    codes, distinct = pd.factorize(np.array(names, dtype=object))
    return dict(zip(distinct, rows_by_group(codes), strict=True))
