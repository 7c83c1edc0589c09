"""Scatter plots that stay quick and readable at any size."""

from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.canvas import COLOURS

# Past this many points, markers hide each other and cost seconds, so their density is drawn instead.
MOST_MARKERS = 5000


def scatter(ax: Any, x: Array, y: Array, *, colour: str = COLOURS[0], cells: int = 130) -> None:
    """Markers for a few points. For many, cells shaded by the log of their count, and markers for lone points."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    known = np.isfinite(x) & np.isfinite(y)
    if not known.all():
        x, y = x[known], y[known]
    if len(x) <= MOST_MARKERS:
        crowding = max(len(x), 100) / 100
        size, alpha = 20 / crowding**0.35, 0.75 / crowding**0.2
        ax.scatter(x, y, s=size, color=colour, alpha=alpha, linewidths=0, rasterized=len(x) > 500)
        return
    from matplotlib.colors import LinearSegmentedColormap, to_rgb

    tall = cells * 3 // 4
    (column, left, right), (row, bottom, top) = binned(x, cells), binned(y, tall)
    cell = row * cells + column
    counts = np.bincount(cell, minlength=tall * cells)
    lone = np.flatnonzero((counts == 1)[cell])
    counts = np.where(counts > 1, counts, 0).reshape(tall, cells)
    base = np.array(to_rgb(colour))
    shades = LinearSegmentedColormap.from_list("", np.array([0.55 + 0.45 * base, base, 0.3 * base]))
    ax.update_datalim([(left, bottom), (right, top)])
    # A mesh, unlike an image, leaves the axes' aspect alone and lets later artists widen the limits.
    mesh = ax.pcolormesh(
        np.linspace(left, right, cells + 1),
        np.linspace(bottom, top, tall + 1),
        np.ma.log(counts),
        cmap=shades,
        vmin=0,
        vmax=np.log(max(counts.max(), 10)),
        rasterized=True,
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    ax.scatter(x[lone], y[lone], s=4, color=colour, alpha=0.7, linewidths=0, rasterized=True)


def binned(values: Array, count: int) -> tuple[Array, float, float]:
    """Each value's place among `count` equal bins, and the ends of those."""
    low, high = float(values.min()), float(values.max())
    if high == low:
        pad = abs(low) / 20 or 0.5
        low, high = low - pad, high + pad
    return np.minimum(((values - low) * (count / (high - low))).astype(np.intp), count - 1), low, high
