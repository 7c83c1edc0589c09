"""Coefficients and cross-validated error along a path of penalties or components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.labels import legend
from statreg.plots.lines import curve, reference_line, thin_lines
from statreg.plots.scales import log_axis, whole_number_axis

MOST_NAMED = 7
MOST_DRAWN = 300


def plot_path(
    kinds: Sequence[str],
    steps: Array,
    chosen: float,
    slopes: Array,
    errors: Array,
    std_errors: Array,
    *,
    names: Sequence[str],
    step_name: str,
    error_name: str,
    ax: Any = None,
) -> Any:
    """A panel for each kind, "path" or "cv". The simplest fit is on the left, and a dashed line marks the chosen."""
    counts = steps.dtype.kind == "i"
    with canvas(ax, len(kinds)) as (figure, axes):
        for kind, panel in zip(kinds, axes, strict=True):
            if kind == "path":
                _draw_slopes(panel, steps, slopes, names, at=int(np.abs(steps - chosen).argmin()))
            else:
                curve(panel, steps, errors, errors - std_errors, errors + std_errors)
                panel.set(ylabel=error_name.capitalize(), title="Cross-validated error, ± 1 SE")
                # A fit with about as many columns as rows can err so widely that it would flatten the rest.
                if (errors + std_errors).max() > (top := 2 * errors[0]):
                    panel.set_ylim(max((errors - std_errors).min() - 0.05 * top, 0), top)
            reference_line(panel, x=chosen)
            panel.set_xlabel(step_name.capitalize())
            if counts:
                whole_number_axis(panel.xaxis)
                continue
            if steps.min() > 0:
                log_axis(panel, "x")
            panel.invert_xaxis()
    return figure


def _draw_slopes(ax: Any, steps: Array, slopes: Array, names: Sequence[str], at: int) -> None:
    order = np.lexsort((-np.abs(slopes).max(axis=0), -np.abs(slopes[at])))[:MOST_DRAWN]
    named, others = order[:MOST_NAMED], order[MOST_NAMED:]
    thin_lines(ax, steps, slopes[:, others].T, color="0.8", linewidth=0.8)
    lines = [curve(ax, steps, slopes[:, j], colour=colour) for j, colour in zip(named, COLOURS, strict=False)]
    legend(ax, lines, [names[j] for j in named], beside=True)
    ax.set(ylabel="Coefficient per SD", title="Coefficient path")
