"""Heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.plots.canvas import canvas
from statreg.plots.labels import label_ticks

MOST_PRINTED_COLUMNS = 15


def plot_correlation_matrix(matrix: Array, names: Sequence[str], ax: Any, *, scale_label: str, title: str = "") -> Any:
    """A figure of the part below the diagonal."""
    side = min(2.5 + 0.38 * len(names), 10)
    with canvas(ax, size=(side + 1, side)) as (figure, (axes,)):
        lower = np.where(np.tri(len(names), k=-1), matrix, np.nan)[1:, :-1]
        heat_map(axes, lower, names[1:], names[:-1], limits=(-1, 1), scale_label=scale_label)
        axes.set_title(title)
    return figure


def heat_map(
    ax: Any,
    values: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    limits: tuple[float, float] | None = None,
    scale_label: str,
    numbers: bool = True,
) -> None:
    """A labelled matrix, with NaN left blank. `limits` either side of zero give a two-sided colour scale.

    A small matrix also shows its `numbers`.
    """
    low, high = limits or (None, None)
    colours = "RdBu_r" if limits is not None and limits[0] < 0 < limits[1] else "Blues"
    image = ax.imshow(values, cmap=colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label=scale_label, shrink=0.8).outline.set_visible(False)
    label_ticks(ax.yaxis, rows, longest=24)
    label_ticks(ax.xaxis, columns, longest=24)
    if numbers and max(values.shape) <= MOST_PRINTED_COLUMNS:
        darkness = 1 - image.to_rgba(np.nan_to_num(values))[..., :3] @ [0.3, 0.59, 0.11]
        for row, column in np.argwhere(np.isfinite(values)):
            ink = "white" if darkness[row, column] > 0.55 else "black"
            text = f"{values[row, column]:z.2f}"
            ax.text(column, row, text, ha="center", va="center", fontsize="x-small", color=ink, in_layout=False)
