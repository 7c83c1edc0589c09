"""Surfaces as contours, and rugs that show where the data lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.lines import thin_lines
from statreg.plots.points import binned

# A surface is left blank further than this share of the axes from any row.
TOO_FAR = 0.1
MOST_MARKS = 2000


def rug(ax: Any, x: Array) -> None:
    """A tick for each value, or for each of some narrow bins that hold one."""
    if len(x) > MOST_MARKS:
        bins, low, high = binned(x, MOST_MARKS)
        x = low + (np.flatnonzero(np.bincount(bins)) + 0.5) * (high - low) / MOST_MARKS
    style = {"color": "0.2", "linewidth": 0.5, "alpha": 0.5, "transform": ax.get_xaxis_transform()}
    thin_lines(ax, x[:, None], np.array([0, 0.03]), **style)


def contours(
    ax: Any, x: Array, y: Array, heights: Array, points: Sequence[Array] | None, label: str, *, centred: bool = False
) -> None:
    """`heights` has a row for each of `y`. `centred` gives colours that part at zero."""
    from matplotlib.colors import CenteredNorm
    from matplotlib.ticker import MaxNLocator
    from scipy.spatial import KDTree

    trusted = heights
    if points is not None:
        # One row stands for all those in its small cell.
        rows = np.full(150 * 150, -1)
        rows[binned(points[0], 150)[0] * 150 + binned(points[1], 150)[0]] = np.arange(len(points[0]))
        places, spans = (
            np.column_stack([values[rows[rows >= 0]] for values in points]),
            np.array([np.ptp(x), np.ptp(y)]),
        )
        nodes = np.stack(np.meshgrid(x, y), axis=-1) / spans
        gaps = KDTree(places / spans).query(nodes, distance_upper_bound=2 * TOO_FAR)[0]
        # The colours span the surface where the rows are, and not its wilder edges.
        trusted, heights = heights[gaps < 1 / len(x)], np.where(gaps > TOO_FAR, np.nan, heights)
        ax.plot(*places.T, ".", color="black", markersize=2 if len(places) < 500 else 0.7, alpha=0.35)
    colours = {"cmap": "RdBu_r", "norm": CenteredNorm()} if centred else {"cmap": "viridis"}
    levels = MaxNLocator(12).tick_values(trusted.min(), trusted.max())
    filled = ax.contourf(x, y, heights, levels, extend="both", **colours)
    if np.nanmax(heights) > np.nanmin(heights):
        ax.contour(filled, colors="0.3", linewidths=0.4, linestyles="solid")
    ax.get_figure().colorbar(filled, ax=ax, label=label)
