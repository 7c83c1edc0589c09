"""Predictive mean matching: one sort of the donors, and a search for each recipient."""

import numpy as np

from statreg.core.arrays import Array


class Donors:
    """Rows that can lend their value, in the order of their predicted means."""

    def __init__(self, means: Array, count: int, rng: np.random.Generator) -> None:
        self.order = _ranking(means)
        self.means, self.count = means.take(self.order), min(count, len(means))
        # The nearest donors are a run, which moves on by one as a recipient passes each of these points.
        self.turns = (self.means[: len(means) - self.count] + self.means[self.count :]) / 2
        new = np.diff(self.means) > _TIED * max(-self.means[0], self.means[-1])
        self.ties = None
        if np.count_nonzero(new) < 0.99 * len(new):
            starts = np.flatnonzero(np.r_[True, new, True])
            weights = np.r_[0, np.cumsum(rng.standard_exponential(len(means)))]
            self.ties = np.r_[0, np.cumsum(new)], weights[starts], weights

    def match(self, means: Array, rng: np.random.Generator) -> Array:
        """For each recipient, the position of one of its nearest donors."""
        places = np.empty(len(means), dtype=np.intp)
        order = _ranking(means)
        places[order] = np.searchsorted(self.turns, means.take(order))
        places += rng.integers(self.count, size=len(means))
        if self.ties is not None:
            # With factors alone, a cell's rows all tie. Each must be able to give, and since no draw of the
            # coefficients can tell them apart, a Bayesian bootstrap carries the uncertainty within the cell.
            runs, edges, weights = self.ties
            low, high = edges[runs[places]], edges[runs[places] + 1]
            places = np.searchsorted(weights[1:-1], low + (high - low) * rng.random(len(means)), side="right")
        return np.asarray(self.order.take(places))


# BLAS may round equal rows differently.
_TIED = 1e-13


def _ranking(values: Array) -> Array:
    """`argsort`, to a resolution of 2^-40 of the range or so. Sorting integers that carry their position is quicker."""
    bits = len(values).bit_length()
    low, spread = values.min(), np.ptp(values)
    if len(values) < 2000 or bits > 22 or not spread > 0:
        return np.argsort(values)
    keys = ((values - low) * (2.0 ** (62 - bits) / spread)).astype(np.int64)
    keys <<= bits
    keys |= np.arange(len(values))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys
