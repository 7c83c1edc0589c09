"""Figures and axes in one style, with labels that stay text."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from statreg.core.errors import OptionError

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "figure.max_open_warning": 0,
}


@contextmanager
def canvas(
    ax: Any = None, panels: int = 1, *, columns: int | None = None, size: tuple[float, float] = (5.2, 3.8)
) -> Iterator[tuple[Any, list[Any]]]:
    """A figure and its axes: the user's `ax` (one for each panel), or new ones of `size` inches each.

    Draw inside the block, where a dollar sign in a label is not mathematics.
    """
    import matplotlib.pyplot as plt
    import numpy as np

    from statreg.plots.figure import OnceFigure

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
            return
        columns = columns or math.ceil(math.sqrt(panels))
        rows = math.ceil(panels / columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained", FigureClass=OnceFigure)
        axes = [figure.add_subplot(rows, columns, i + 1) for i in range(panels)]
        for one in axes:
            one.set_prop_cycle(color=COLOURS)
        yield figure, axes
