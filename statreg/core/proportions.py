"""Limits for a proportion."""

import numpy as np
from scipy.special import ndtri

from statreg.core.arrays import Array
from statreg.core.options import proportion


def wilson_limits(successes: Array, trials: Array, level: float = 0.95) -> tuple[Array, Array]:
    """Wilson's (1927) score limits. With no trials they are 0 and 1."""
    z = ndtri((1 + proportion("level", level)) / 2)
    variance = successes * (trials - successes) / np.where(trials == 0, 1, trials)
    middle, margin = successes + z**2 / 2, z * np.sqrt(variance + z**2 / 4)
    low, high = (middle - margin) / (trials + z**2), (middle + margin) / (trials + z**2)
    return np.clip(low, 0, 1), np.clip(high, 0, 1)
