"""Curves with bands, estimates with limits, and the axes and legends that go with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.canvas import COLOURS
from statreg.plots.points import shortened

_LABEL_POINTS = 10.5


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
    label_ticks(ax.yaxis, labels, most=150)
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
    draw(at, color="0.45", linewidth=0.8, linestyle="--")


def label_ticks(axis: Any, labels: Sequence[str], *, most: int = 60, **style: Any) -> None:
    """Name positions 0, 1, ... of `ax.xaxis` or `ax.yaxis`; past `most` labels or the room for them, only some."""
    box = axis.axes.bbox
    points = (box.height if axis.axis_name == "y" else box.width) * 72 / axis.figure.dpi
    most = min(most, max(int(points / _LABEL_POINTS), 12))
    shown = range(0, len(labels), max(1, -(-len(labels) // most)))
    axis.set_ticks(list(shown), [shortened(str(labels[i])) for i in shown], parse_math=False, **style)


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str], title: str | None = None) -> None:
    """Labels appear as typed; `ax.legend()` alone would leave out those that start with an underscore."""
    box = ax.legend(handles, ["x"] * len(labels), title=title, fontsize="small", title_fontsize="small")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(shortened(str(label)))


def log_axis(ax: Any, which: str = "x") -> None:
    """A log scale with plain numbers. Call it after drawing: matplotlib's own labels are mathematics, which is off."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high < 500 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
