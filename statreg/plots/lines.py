"""Curves with bands, estimates with limits, and lines to read them against."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.canvas import COLOURS, GUIDE_LINE
from statreg.plots.labels import label_ticks


def curve(
    ax: Any, x: Array, y: Array, low: Array | None = None, high: Array | None = None, *, colour: str = COLOURS[0]
) -> Any:
    """A line, in a band if limits are given. Returns the line, for `legend`."""
    if low is not None and high is not None:
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, y, color=colour, linewidth=1.6)[0]


def dots_with_limits(
    ax: Any,
    labels: Sequence[str],
    estimates: Array,
    low: Array | None = None,
    high: Array | None = None,
    *,
    reference: float | None = None,
    colour: str = COLOURS[0],
    nudge: float = 0.0,
) -> Any:
    """A row for each label, from the top down. `nudge` moves one of several series off the row. Returns the dots."""
    rows = np.arange(len(labels))
    if reference is not None:
        reference_line(ax, x=reference)
    if low is not None and high is not None:
        finite = np.isfinite(low) & np.isfinite(high)
        ax.hlines(rows[finite] + nudge, np.asarray(low)[finite], np.asarray(high)[finite], color=colour)
    dots = ax.plot(estimates, rows + nudge, "o", color=colour, markersize=5)[0]
    label_ticks(ax.yaxis, labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return dots


def calibration_dots(ax: Any, bands: Any) -> None:
    """`bands` comes from `calibration_bands`."""
    ax.vlines(bands["predicted"], bands["conf_low"], bands["conf_high"], color=COLOURS[0])
    ax.plot(bands["predicted"], bands["observed"], "o", color=COLOURS[0], markersize=4)
    ax.set(title="Calibration, with 95% limits", xlabel="Predicted probability", ylabel="Observed share")


def rows_size(count: int, width: float = 6.0) -> tuple[float, float]:
    """The `size` of a canvas that gives each of `count` labelled rows room."""
    return width, min(max(1.1 + 0.24 * count, 1.9), 22)


def reference_line(ax: Any, *, x: float | None = None, y: float | None = None) -> None:
    draw, at = (ax.axhline, y) if x is None else (ax.axvline, x)
    draw(at, **GUIDE_LINE)


def diagonal(ax: Any, through: float) -> None:
    """The line y = x. The point that it is drawn `through` must be in view."""
    ax.axline((through, through), slope=1, **GUIDE_LINE)


def thin_lines(ax: Any, x: Array, y: Array, **style: Any) -> Any:
    """A line for each row of `y`, as one artist, since each artist costs a millisecond."""
    x, y = np.broadcast_arrays(x, y)
    gaps = np.full((len(y), 1), np.nan)
    return ax.plot(np.hstack([x, x[:, -1:]]).ravel(), np.hstack([y, gaps]).ravel(), **style)[0]
