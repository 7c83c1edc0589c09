"""Figures and axes in one style, with labels that stay text."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import OptionError
from statreg.plots.labels import fit_labels

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GUIDE_LINE: Any = {"color": "0.45", "linewidth": 0.8, "linestyle": "--"}

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    # Left unset, the title's height is worked out from every tick at every drawing.
    "axes.titley": 1.0,
    "legend.frameon": False,
    "figure.max_open_warning": 0,
}


@contextmanager
def canvas(
    ax: Any = None, panels: int = 1, *, columns: int | None = None, size: tuple[float, float] = (5.2, 3.8)
) -> Iterator[tuple[Any, list[Any]]]:
    """A figure and its axes: the user's `ax` (one for each panel), or new ones of `size` inches each.

    Draw inside the block, where a dollar sign in a label is not mathematics. Its end makes room for the labels.
    """
    import matplotlib.pyplot as plt

    from statreg.plots.figure import FewTicks, OnceFigure

    # Loads the backend. A notebook's changes settings as it loads, and the block below would undo them.
    plt.draw_if_interactive()  # type: ignore[no-untyped-call]
    with plt.rc_context(_STYLE):
        if ax is not None:
            axes = list(np.ravel(np.asarray(ax, dtype=object)))
            if len(axes) < panels or not all(hasattr(one, "plot") for one in axes):
                raise OptionError(f"This plot has {panels} panel(s), so ax must hold that many matplotlib axes.")
            # These were made before the style applied.
            for text in (text for one in axes[:panels] for text in (one.xaxis.label, one.yaxis.label, one.title)):
                text.set_parse_math(False)
            yield axes[0].get_figure(root=True), axes[:panels]
            for one in axes[:panels]:
                fit_labels(one)
            return
        columns = columns or math.ceil(math.sqrt(panels))
        rows = math.ceil(panels / columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="none", FigureClass=OnceFigure)
        # Labels are chosen for this room, and the panels never get less.
        spare = np.minimum(np.divide(size, 4), 0.9)
        _place(figure, np.tile(spare / 2, (rows, columns, 2)), size - spare)
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[i]) for i in range(panels)]
        for one in axes:
            one.set_prop_cycle(color=COLOURS)
            one.xaxis.set_major_locator(FewTicks())
            one.yaxis.set_major_locator(FewTicks())
        try:
            yield figure, axes
        except BaseException:
            plt.close(figure)
            raise
        # Drawing the figure will warn of any glyph that is missing.
        with warnings.catch_warnings(action="ignore"):
            _place(figure, _margins(figure, rows, columns), size - spare)


def _margins(figure: Any, rows: int, columns: int) -> Array:
    """The inches that labels need to the left of, below, to the right of and above each panel.

    matplotlib's layout engines measure each label several times at each saving, which takes longer than the drawing.
    """
    margins = np.zeros((rows * columns, 4))
    for ax in (ax for ax in figure.axes if ax.axison):
        fit_labels(ax)
        # A colour bar shares its panel's cell.
        cell = ax.get_subplotspec().get_topmost_subplotspec()
        edges = cell.get_position(figure).transformed(figure.transFigure).extents
        parts = (part for part in (ax.xaxis, ax.yaxis, ax.title, ax.get_legend()) if part and part.get_in_layout())
        for box in filter(None, (part.get_tightbbox() for part in parts)):
            margins[cell.num1] = np.fmax(margins[cell.num1], (box.extents - edges) * [-1, -1, 1, 1] / figure.dpi)
    # Text runs a little wider at other resolutions.
    return 1.04 * margins.reshape(rows, columns, 4) + 0.07


def _place(figure: Any, margins: Array, least: Array) -> None:
    """Share the figure among its panels, and enlarge it if that would leave them under `least` inches."""
    left, below, right, above = np.moveaxis(margins, 2, 0)
    counts = np.array(left.shape[::-1])
    starts, ends = np.array([left[:, 0].max(), below[-1].max()]), np.array([right[:, -1].max(), above[0].max()])
    gaps = np.array([(right[:, :-1] + left[:, 1:]).max(initial=0), (below[:-1] + above[1:]).max(initial=0)])
    taken = starts + ends + (counts - 1) * gaps
    size = np.maximum(figure.get_size_inches(), np.round(taken + counts * least, 2))
    figure.set_size_inches(size)
    figure.subplots_adjust(*starts / size, *1 - ends / size, *gaps * counts / (size - taken))
