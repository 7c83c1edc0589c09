"""Tail areas and quantiles. `scipy.special` loads in a tenth of the time of `scipy.stats`."""

import numpy as np
from scipy import special

from statreg.core.arrays import Array


def t_p_value(statistic: Array | float, df: Array | float) -> Array:
    """Two-sided; infinite `df` gives the normal distribution."""
    return np.asarray(2 * special.stdtr(df, -np.abs(statistic)))


def t_critical(level: float, df: Array | float) -> Array:
    """The multiplier of a standard error for two-sided limits."""
    return np.asarray(np.where(np.isinf(df), special.ndtri(0.5 + level / 2), special.stdtrit(df, 0.5 + level / 2)))


def chi_squared_p_value(statistic: Array | float, df: Array | float) -> Array:
    return np.asarray(special.chdtrc(df, np.maximum(statistic, 0)))


def f_p_value(statistic: Array | float, df: Array | float, df_denominator: Array | float) -> Array:
    """With an infinite denominator, `statistic × df` is referred to chi-squared."""
    finite, infinite = special.fdtrc(df, df_denominator, np.maximum(statistic, 0)), np.isinf(df_denominator)
    if not infinite.any():
        return np.asarray(finite)
    return np.where(infinite, chi_squared_p_value(np.multiply(statistic, df), df), finite)
