"""Predictive mean matching: one sort of the donors, and a search for each recipient."""

import numpy as np

from statreg.core.arrays import Array

# BLAS may round equal rows differently.
_TIED = 1e-13
# A recipient stays in its own cell when that holds this many times the donors asked for.
CELL_DONORS = 4


class Donors:
    """Rows that can lend their value, in the order of their predicted means."""

    def __init__(self, means: Array, count: int, rng: np.random.Generator) -> None:
        self.order = np.argsort(means)
        self.means, self.count = means.take(self.order), min(count, len(means))
        # The nearest donors are a run, which moves on by one as a recipient passes each of these points.
        self.turns = (self.means[: len(means) - self.count] + self.means[self.count :]) / 2
        self.resolution = _TIED * max(-self.means[0], self.means[-1])
        new = np.diff(self.means) > self.resolution
        self.ties = None
        if np.count_nonzero(new) < 0.99 * len(new):
            starts = np.flatnonzero(np.r_[True, new, True])
            weights = np.r_[0, np.cumsum(rng.standard_exponential(len(means)))]
            self.ties = np.r_[0, np.cumsum(new)], starts, weights

    def match(self, means: Array, rng: np.random.Generator, estimates: Array | None = None) -> Array:
        """For each recipient's drawn mean, the position of one of its nearest donors.

        `estimates` are the recipients' means on the donors' own terms, which matter only where those tie.
        """
        places = np.empty(len(means), dtype=np.intp)
        order = np.argsort(means)
        places[order] = np.searchsorted(self.turns, means.take(order))
        places += rng.integers(self.count, size=len(means))
        if self.ties is not None:
            # With factors alone, a cell's rows all tie. Each must be able to give, and since no draw of the
            # coefficients can tell them apart, a Bayesian bootstrap carries the uncertainty within the cell.
            runs, starts, weights = self.ties
            if estimates is not None:
                own = np.minimum(np.searchsorted(self.means, estimates - self.resolution), len(runs) - 1)
                well_filled = np.diff(starts)[runs[own]] >= CELL_DONORS * self.count
                places = np.where(well_filled & (np.abs(self.means[own] - estimates) <= self.resolution), own, places)
            low, high = weights[starts[runs[places]]], weights[starts[runs[places] + 1]]
            places = np.searchsorted(weights[1:-1], low + (high - low) * rng.random(len(means)), side="right")
        return np.asarray(self.order.take(places))
