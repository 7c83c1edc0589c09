"""A figure that a notebook shows once."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class OnceFigure(Figure):
    """Jupyter shows a cell's value and then every open figure, so a figure shown as the value must be closed."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}
