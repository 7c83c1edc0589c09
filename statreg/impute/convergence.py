"""Whether the chains have forgotten where they started."""

import numpy as np

from statreg.core.arrays import Array

# Chains this short give noisy values, so only a large one is a finding.
SLOW_R_HAT = 1.5


def split_r_hat(trace: Array) -> float:
    """Gelman and Rubin's ratio for chains × iterations, after a warm-up of a third, with each chain cut in two."""
    half = trace.shape[1] // 3
    if half < 2:
        return np.nan
    pieces = trace[:, -2 * half :].reshape(-1, half)
    within = pieces.var(axis=1, ddof=1).mean()
    return float(np.sqrt((half - 1) / half + pieces.mean(axis=1).var(ddof=1) / within)) if within > 0 else np.nan
