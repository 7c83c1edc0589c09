"""How hard to pull each group's mean towards the overall mean."""

import numpy as np

from statreg.core.arrays import Array


def variance_ratio(codes: Array, values: Array, weights: Array) -> float:
    """The variance within groups over that between them, by one-way analysis of variance. Weights average one.

    It is the number of rows that the overall mean is worth to a group. It stops at the number of rows, so that
    shrunken means still differ when the groups show no real differences.
    """
    rows, deviations = len(values), values - np.average(values, weights=weights)
    totals, sums = np.bincount(codes, weights), np.bincount(codes, weights * deviations)
    present = totals > 0
    groups, between = int(present.sum()), (sums[present] ** 2 / totals[present]).sum()
    if not 1 < groups < rows:
        return float(rows)
    within = max((weights * deviations**2).sum() - between, 0) / (rows - groups)
    spread = (between - (groups - 1) * within) / (rows - (totals**2).sum() / rows)
    return float(min(within / spread, rows) if spread > 0 else rows)
