"""Subclasses of matplotlib's own, apart so that it loads only when something is drawn."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator


class OnceFigure(Figure):
    """Jupyter shows a cell's value and then every open figure, so a figure shown as the value must be closed."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


class FewTicks(AutoLocator):
    """About as many as R draws, and none beyond the ends. Ticks are most of the cost of a plot, even unseen."""

    def __init__(self) -> None:
        super().__init__()
        self.set_params(nbins=6)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        (low, high), slack = sorted((vmin, vmax)), 1e-9 * abs(vmax - vmin)
        ticks = np.asarray(super().tick_values(vmin, vmax))
        inside = ticks[(ticks >= low - slack) & (ticks <= high + slack)]
        # The formatter takes its digits from the gap between ticks.
        return inside if len(inside) > 1 else ticks
