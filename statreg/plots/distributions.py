"""Densities, Q-Q plots and boxes, drawn from a bounded number of points however many values there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array, rows_by_group
from statreg.plots.canvas import COLOURS, GUIDE_LINE
from statreg.plots.labels import label_ticks

_GRID = 1024


def density(ax: Any, values: Array, *, colour: str = COLOURS[0]) -> Any:
    """A Gaussian kernel density with R's default bandwidth. Returns the line."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return ax.axvline(low, color=colour)
    places, heights = kernel_density(values, bandwidth(values, len(values)), low, high)
    ax.fill_between(places, heights, color=colour, alpha=0.15, linewidth=0)
    return ax.plot(places, heights, color=colour, linewidth=1.4)[0]


def bandwidth(values: Array, count: int) -> float:
    """Silverman's rule, for `count` values spread as these are."""
    lower, upper = np.quantile(values[:: len(values) // 50_000 + 1], [0.25, 0.75])
    spread = values.std(ddof=1)
    return float(0.9 * (min(spread, (upper - lower) / 1.34) or spread) * count**-0.2)


def kernel_density(values: Array, width: float, low: float, high: float) -> tuple[Array, Array]:
    """Places that run a little past `low` and `high`, between which the values lie, and the density at each."""
    from scipy.ndimage import gaussian_filter1d

    start, step = low - 3 * width, (high - low + 6 * width) / _GRID
    counts = np.bincount(np.minimum(((values - start) / step).astype(np.intp), _GRID - 1), minlength=_GRID)
    heights = gaussian_filter1d(counts / (len(values) * step), max(width / step, 1), mode="constant")
    return start + step * (np.arange(_GRID) + 0.5), heights


def normal_quantiles(ranks: Array, count: int) -> Array:
    """R's plotting positions, for ranks from 0."""
    offset = 3 / 8 if count <= 10 else 0.5
    return np.asarray(special.ndtri((ranks + 1 - offset) / (count + 1 - 2 * offset)))


def qq(ax: Any, ordered: Array, *, level: float | None = 0.95) -> None:
    """Sorted values against normal quantiles, with a line through the quartiles and a pointwise band about it."""
    count = len(ordered)
    ranks = np.arange(count)
    if count > 1500:
        # Every point in the tails, where they stand apart, and enough of the rest to overlap.
        middle = special.ndtr(np.linspace(-4, 4, 700)) * (count - 1)
        ranks = np.unique(np.concatenate([ranks[:300], middle.astype(int), ranks[-300:]]))
    expected = normal_quantiles(ranks, count)
    lower, upper = np.interp(np.array([0.25, 0.75]) * (count - 1), np.arange(count), ordered)
    centre, slope = (lower + upper) / 2, (upper - lower) / (2 * special.ndtri(0.75))
    if level is not None:
        tails = ((1 - level) / 2, (1 + level) / 2)
        edges = (special.ndtri(special.betaincinv(ranks + 1, count - ranks, tail)) for tail in tails)
        ax.fill_between(expected, *(centre + slope * edge for edge in edges), color="0.5", alpha=0.2, linewidth=0)
    ax.plot(expected[[0, -1]], centre + slope * expected[[0, -1]], **GUIDE_LINE)
    size = 16 if count < 200 else 9
    ax.scatter(expected, ordered[ranks], s=size, color=COLOURS[0], alpha=0.8, linewidths=0, rasterized=count > 500)


def boxes(ax: Any, groups: Sequence[Array], labels: Sequence[str]) -> None:
    """Quartiles, with whiskers to the 5th and 95th percentiles."""
    from matplotlib.collections import PolyCollection

    places = np.flatnonzero(list(map(len, groups)))
    low, lower, median, upper, high = np.array(
        [np.quantile(group, [0.05, 0.25, 0.5, 0.75, 0.95]) for group in groups if len(group)]
    ).T
    left, right = places - 0.3, places + 0.3
    ax.vlines(places, low, high, color=COLOURS[0], linewidth=1)
    corners = np.transpose([[left, lower], [right, lower], [right, upper], [left, upper]], (2, 0, 1))
    ax.add_collection(PolyCollection(list(corners), facecolor=COLOURS[5], zorder=2))
    ax.hlines(median, left, right, color="black", linewidth=1.2, zorder=3)
    label_ticks(ax.xaxis, labels, longest=16)


def split_by(values: Array, codes: Array, count: int) -> list[Array]:
    """The values of each code from 0 to `count`."""
    return [values[rows] for rows in rows_by_group(codes, count)]
