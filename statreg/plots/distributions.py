"""Densities, Q-Q plots and boxes, drawn from a bounded number of points however many values there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array, rows_by_group
from statreg.plots.canvas import COLOURS
from statreg.plots.lines import label_ticks
from statreg.plots.points import shortened

_GRID = 1024


def density(ax: Any, values: Array, *, colour: str = COLOURS[0], dashes: str = "-", fill: bool = True) -> Any:
    """A Gaussian kernel density with R's default bandwidth. Returns the line."""
    from scipy.ndimage import gaussian_filter1d

    low, high = float(values.min()), float(values.max())
    if low == high:
        return ax.axvline(low, color=colour, linestyle=dashes)
    lower, upper = np.quantile(values[:: len(values) // 50_000 + 1], [0.25, 0.75])
    spread = values.std(ddof=1)
    width = 0.9 * (min(spread, (upper - lower) / 1.34) or spread) * len(values) ** -0.2
    counts, edges = np.histogram(values, _GRID, (low - 3 * width, high + 3 * width))
    step = edges[1] - edges[0]
    heights = gaussian_filter1d(counts / (len(values) * step), max(width / step, 1), mode="constant")
    if fill:
        ax.fill_between(edges[1:] - step / 2, heights, color=colour, alpha=0.15, linewidth=0)
    return ax.plot(edges[1:] - step / 2, heights, color=colour, linewidth=1.4, linestyle=dashes)[0]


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
    ax.plot(expected[[0, -1]], centre + slope * expected[[0, -1]], color="0.45", linewidth=0.8, linestyle="--")
    size = 16 if count < 200 else 9
    ax.scatter(expected, ordered[ranks], s=size, color=COLOURS[0], alpha=0.8, linewidths=0, rasterized=count > 500)


def boxes(ax: Any, groups: Sequence[Array], labels: Sequence[str]) -> None:
    """Quartiles, with whiskers to the 5th and 95th percentiles."""
    places = [i for i, group in enumerate(groups) if len(group)]
    low, lower, median, upper, high = np.array(
        [np.quantile(groups[i], [0.05, 0.25, 0.5, 0.75, 0.95]) for i in places]
    ).T
    ax.vlines(places, low, high, color=COLOURS[0], linewidth=1)
    ax.bar(places, upper - lower, 0.6, lower, color=COLOURS[5], zorder=2)
    ax.use_sticky_edges = False
    ax.hlines(median, np.subtract(places, 0.3), np.add(places, 0.3), color="black", linewidth=1.2, zorder=3)
    names = [shortened(label, 16) for label in labels]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    label_ticks(ax.xaxis, names, most=15, **(slanted if sum(map(len, names)) > 30 else {}))


def split_by(values: Array, codes: Array, count: int) -> list[Array]:
    """The values of each code from 0 to `count`."""
    return [values[rows] for rows in rows_by_group(codes, count)]
