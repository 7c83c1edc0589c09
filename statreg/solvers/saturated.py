"""How the likelihood of a perfect fit depends on the dispersion, which REML needs for gamma and Tweedie responses.

Up to a constant, a row's density at its own mean depends only on its squared coefficient of variation (Dunn and Smyth
2008). So that one function is tabulated, and the rows are tallied by where they fall on it.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.solvers.families import Family, Gamma

# Logs of the squared coefficient of variation. Below them the density is as good as normal.
_GRID = np.arange(-9, 25, 0.05)
_BIN = 1e-3


@lru_cache(maxsize=8)
def _log_density(power: float) -> Callable[[Array], Array]:
    from scipy.interpolate import CubicSpline

    shapes = np.exp(-_GRID)
    if power == 2:
        values = shapes * (np.log(shapes) - 1) - special.gammaln(shapes)
    else:
        index, rate = (2 - power) / (power - 1), shapes / (2 - power)
        # Sum over a Poisson number of gamma variables, near its mean. SciPy's Wright function fails at low powers.
        stride = np.ceil(np.sqrt(rate) / 50)
        counts = np.rint(rate)[:, None] + np.arange(-500, 501) * stride[:, None]
        logs = np.log(rate) + index * np.log(rate * index)
        terms = counts * logs[:, None] - special.gammaln(counts + 1) - special.gammaln(counts * index)
        values = special.logsumexp(np.where(counts > 0, terms, -np.inf), axis=1) + np.log(stride) - rate * (1 + index)
    excess = CubicSpline(_GRID, values + _GRID / 2, bc_type="natural")
    return lambda x: np.asarray(excess(np.clip(x, _GRID[0], _GRID[-1])) - x / 2)


def saturated_likelihood(family: Family, response: Array, weights: Array | None) -> Callable[[float], float] | None:
    """A function of the log dispersion; None where it is the normal's, exactly or as a quasi-likelihood."""
    power = 2.0 if isinstance(family, Gamma) else getattr(family, "power", math.nan)
    if not 1 < power <= 2:
        return None
    # An exact zero is certain when its mean is zero, whatever the dispersion.
    positive = response > 0
    logs = (power - 2) * np.log(response[positive]) - (0 if weights is None else np.log(weights[positive]))
    bins, counts = np.unique(np.rint(logs / _BIN), return_counts=True)
    return lambda log_dispersion: float(counts @ _log_density(power)(bins * _BIN + log_dispersion))
