"""Koren's (2010) neighbourhood model on integer codes: user and item biases, plus like neighbours' residuals.

scikit-surprise gives the biases and similarities. Its own prediction takes one pair and one k at a time, so that
step is done here, for all pairs and every k at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statreg.core.arrays import Array, rows_by_group
from statreg.core.foreign import foreign
from statreg.core.options import optional_import
from statreg.core.variance_ratio import variance_ratio

USER, ITEM = 0, 1
SIMILARITIES = ("pearson_baseline", "pearson", "cosine", "msd")
_BLOCK = 256
# Keeps a sum of squares, which scikit-surprise divides by, from being exactly zero.
_NUDGE = 1e-12


def _surprise() -> Any:
    return optional_import("surprise", "ratings", "A recommender")


def _lists(keys: Array, size: int, others: Array, values: Array) -> dict[int, list[tuple[int, float]]]:
    """The form that scikit-surprise reads: for each key, its (other, rating) pairs."""
    order = np.argsort(keys, kind="stable")
    pairs = list(zip(others[order].tolist(), values[order].tolist(), strict=True))
    ends = np.cumsum(np.bincount(keys, minlength=size)).tolist()
    return {key: pairs[start:end] for key, (start, end) in enumerate(zip([0, *ends], ends, strict=False))}


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """`codes` has a row of users and a row of items, out of `sizes`. Neighbours are sought on `side`."""

    codes: Array
    ratings: Array
    sizes: tuple[int, int]
    side: int
    similarity: str
    shrinkage: float

    @cached_property
    def mean(self) -> float:
        return float(self.ratings.mean())

    @cached_property
    def _by_side(self) -> list[dict[int, list[tuple[int, float]]]]:
        return [_lists(self.codes[s], self.sizes[s], self.codes[1 - s], self.ratings) for s in (USER, ITEM)]

    @cached_property
    def biases(self) -> tuple[Array, Array]:
        """Each ends with a zero, for the code -1 of an unknown user or item."""
        surprise, scale = _surprise(), (self.ratings.min(), self.ratings.max())
        trainset = surprise.Trainset(*self._by_side, *self.sizes, len(self.ratings), scale, {}, {})

        def fitted(on_users: float, on_items: float, sweeps: int) -> tuple[Array, Array]:
            options = {"reg_u": on_users, "reg_i": on_items, "n_epochs": sweeps}
            with foreign("scikit-surprise"):
                model = surprise.BaselineOnly(options, verbose=False).fit(trainset)
            return np.append(model.bu, 0.0), np.append(model.bi, 0.0)

        # A rough fit shows how much users and items really differ, which sets how far their biases shrink.
        rough, ones = fitted(5, 5, 2), np.ones(len(self.ratings))
        ratios = (
            variance_ratio(self.codes[s], self.ratings - rough[1 - s][self.codes[1 - s]], ones) for s in (USER, ITEM)
        )
        on_users, on_items = (max(ratio, 0.1) for ratio in ratios)
        return fitted(on_users, on_items, 10)

    def baseline(self, codes: Array) -> Array:
        return np.asarray(self.mean + self.biases[USER][codes[USER]] + self.biases[ITEM][codes[ITEM]])

    def _similarities(self, side: int, members: Array, lists: dict[int, list[tuple[int, float]]]) -> Array:
        """Among these members of a side, whom `lists` names by their place in `members`."""
        if self.similarity == "cosine":
            lists = {key: [(member, rating or _NUDGE) for member, rating in pairs] for key, pairs in lists.items()}
        arguments = [len(members), lists, 1]
        if self.similarity == "pearson_baseline":
            arguments += [
                self.mean * (1 + _NUDGE) + _NUDGE,
                self.biases[side][members],
                self.biases[1 - side],
                self.shrinkage,
            ]
        with foreign("scikit-surprise"):
            return np.asarray(getattr(_surprise().similarities, self.similarity)(*arguments))

    @cached_property
    def matrix(self) -> Array:
        return self._similarities(self.side, np.arange(self.sizes[self.side]), self._by_side[1 - self.side])

    def likeness(self, side: int, code: int) -> tuple[Array, Array]:
        """One user's or item's similarity to each of its side, and the number of ratings that they share.

        It goes by blocks, since the side that is not the model's may be too large for a square matrix.
        """
        own, other = self.codes[side], self.codes[1 - side]
        target = np.flatnonzero(own == code)
        rows = np.flatnonzero(np.isin(other, other[target]) & (own != code))
        shared, result = np.bincount(own[rows], minlength=self.sizes[side]), np.zeros(self.sizes[side])
        members, places = np.unique(own[rows], return_inverse=True)
        for block, positions in enumerate(rows_by_group(places // _BLOCK, 1)):
            chosen, taken = members[block * _BLOCK : (block + 1) * _BLOCK], np.append(target, rows[positions])
            local = np.append(np.zeros(len(target), dtype=np.intp), places[positions] % _BLOCK + 1)
            lists = _lists(other[taken], 0, local, self.ratings[taken])
            result[chosen] = self._similarities(side, np.append(code, chosen), lists)[0, 1:]
        return result, shared

    @cached_property
    def _rated(self) -> list[Array]:
        return rows_by_group(self.codes[1 - self.side], self.sizes[1 - self.side])

    @cached_property
    def _residuals(self) -> Array:
        return np.asarray(self.ratings - self.baseline(self.codes))

    def adjustments(self, codes: Array, counts: Array) -> tuple[Array, Array]:
        """For each pair and each count of neighbours: the sum of similarity × residual, and of similarity.

        Only neighbours of positive similarity count, and never the pair's own rating.
        """
        sums, totals = np.zeros((2, codes.shape[1], len(counts)))
        known = np.flatnonzero((codes >= 0).all(axis=0))
        own, other = codes[self.side], codes[1 - self.side]
        keys, places = np.unique(other[known], return_inverse=True)
        for key, positions in zip(keys, rows_by_group(places, 1), strict=False) if counts.any() else ():
            asked, rated = known[positions], self._rated[key]
            candidates = self.codes[self.side][rated]
            weights = np.maximum(self.matrix[own[asked, None], candidates], 0)
            weights[own[asked, None] == candidates] = 0
            if not weights.any():
                continue
            nearest = np.argsort(-weights, axis=1, kind="stable")[:, : counts.max()]
            weights = weights[np.arange(len(asked))[:, None], nearest]
            last = np.minimum(counts, nearest.shape[1]) - 1
            totals[asked] = weights.cumsum(axis=1)[:, last]
            sums[asked] = (weights * self._residuals[rated][nearest]).cumsum(axis=1)[:, last]
        return sums * (counts > 0), totals

    def predict(self, codes: Array, counts: Array, dampings: Array) -> Array:
        """Indexed by pair, count of neighbours and damping, which is the weight of a further neighbour at zero."""
        sums, totals = self.adjustments(codes, counts)
        divisors = totals[..., None] + dampings
        return np.asarray(self.baseline(codes)[:, None, None] + sums[..., None] / np.where(divisors > 0, divisors, 1))
