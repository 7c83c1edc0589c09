"""Surfaces as contours, and rugs that show where the data lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array

# A surface is left blank further than this share of the axes from any row.
TOO_FAR = 0.1
MOST_MARKS = 2000


def rug(ax: Any, x: Array) -> None:
    """A tick for each value, or for each of some narrow bins that hold one."""
    if len(x) > MOST_MARKS:
        counts, edges = np.histogram(x, MOST_MARKS)
        x = ((edges[:-1] + edges[1:]) / 2)[counts > 0]
    ax.vlines(x, 0, 0.03, transform=ax.get_xaxis_transform(), color="0.2", linewidth=0.5, alpha=0.5)


def contours(
    ax: Any, x: Array, y: Array, heights: Array, points: Sequence[Array] | None, label: str, *, centred: bool = False
) -> None:
    """`heights` has a row for each of `y`. `centred` gives colours that part at zero."""
    from matplotlib.colors import CenteredNorm
    from matplotlib.ticker import MaxNLocator
    from scipy.spatial import KDTree

    trusted = heights
    if points is not None:
        places, spans = np.column_stack(points), np.array([np.ptp(x), np.ptp(y)])
        # Rows in one small cell stand for each other.
        lone = np.unique((places - places.min(axis=0)) * 150 // spans @ [1, 1000], return_index=True)[1]
        gaps = KDTree(places[lone] / spans).query(np.stack(np.meshgrid(x, y), axis=-1) / spans)[0]
        # The colours span the surface where the rows are, and not its wilder edges.
        trusted, heights = heights[gaps < 1 / len(x)], np.where(gaps > TOO_FAR, np.nan, heights)
        ax.plot(*places[lone].T, ".", color="black", markersize=2 if len(lone) < 500 else 0.7, alpha=0.35)
    colours = {"cmap": "RdBu_r", "norm": CenteredNorm()} if centred else {"cmap": "viridis"}
    levels = MaxNLocator(12).tick_values(trusted.min(), trusted.max())
    filled = ax.contourf(x, y, heights, levels, extend="both", **colours)
    if np.nanmax(heights) > np.nanmin(heights):
        ax.contour(filled, colors="0.3", linewidths=0.4, linestyles="solid")
    ax.get_figure().colorbar(filled, ax=ax, label=label)
