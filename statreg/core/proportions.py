"""Limits for a proportion, alone and in bands of predicted probability."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from statreg.core.arrays import Array
from statreg.core.options import proportion


def wilson_limits(successes: Array, trials: Array, level: float = 0.95) -> tuple[Array, Array]:
    """Wilson's (1927) score limits. With no trials they are 0 and 1."""
    z = ndtri((1 + proportion("level", level)) / 2)
    # A tiny number turns 0 / 0 into 0, and changes nothing else.
    margin = np.sqrt(successes * (trials - successes) / (trials + 1e-300) * z**2 + z**4 / 4)
    middle, share = successes + z**2 / 2, 1 / (trials + z**2)
    return ((middle - margin) * share).clip(0, 1), ((middle + margin) * share).clip(0, 1)


def calibration_bands(
    predicted: Array, observed: Array, trials: Array | None = None, bands: int | None = None, level: float = 0.95
) -> pd.DataFrame:
    """The share of events in bands of about as many rows each. Tied predictions share a band."""
    bands = bands or int(np.clip(np.sqrt(len(predicted)) / 2, 3, 10))
    trials = np.ones(len(predicted)) if trials is None else trials
    codes = np.searchsorted(np.quantile(predicted, np.arange(1, bands) / bands), predicted)
    sums = np.array([np.bincount(codes, part) for part in (trials, trials * predicted, trials * observed)])
    count, expected, events = sums[:, sums[0] > 0]
    low, high = wilson_limits(events, count, level)
    columns = {"predicted": expected / count, "observed": events / count, "conf_low": low, "conf_high": high}
    return pd.DataFrame({"count": count, **columns})
