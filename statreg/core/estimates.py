"""Estimates with their covariance: the value that every inference tool takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design

ESTIMABLE_TOLERANCE = 1e-6
# Spares a row near the origin from the training rows' rounding errors.
ESTIMABLE_FLOOR = 1e-9
MIXTURES = 4


def is_few(mixed: int, width: int) -> bool:
    """Whether mixed columns are few enough to be computed and held, so that factors can stay as codes."""
    return mixed <= 6 + width // 20


@dataclass(frozen=True, eq=False)
class Conditioner:
    """A change to well-conditioned columns: keep the unaliased ones, centre them, and if need be mix them.

    Variances are kept and combined in this basis. In the user's own columns, a variable such as a year or its
    square would cancel most of their digits.
    """

    width: int
    kept: Array
    shift: Array | None = None
    mix: Array | None = None

    def apply(self, design: Design) -> Design:
        if len(self.kept) < self.width:
            design = design.select(self.kept)
        if self.shift is not None:
            design = design.shifted(self.shift)
        if self.mix is None:
            return design
        few = is_few(len(self._mixed), design.width)
        return design.remade(self._mixed, self.mix) if few else replace(design, mix=self.mix)

    @cached_property
    def _mixed(self) -> Array:
        return np.flatnonzero(np.any(self.mix != np.eye(len(self.kept)), axis=0))

    def apply_to_rows(self, matrix: Array) -> Array:
        """Restate linear combinations of the coefficients, one a row, in this basis."""
        matrix = matrix[:, self.kept]
        if self.shift is not None:
            matrix = matrix - matrix[:, :1] * self.shift
        return matrix if self.mix is None else matrix @ self.mix

    def restore(self, coefficients: Array) -> Array:
        """Turn coefficients in this basis, along the first axis, into the user's; aliased ones are NaN."""
        if self.mix is not None:
            coefficients = self.mix @ coefficients
        restored = np.full((self.width, *coefficients.shape[1:]), np.nan)
        restored[self.kept] = coefficients
        if self.shift is not None:
            restored[0] -= self.shift @ coefficients
        return restored

    def restate(self, coefficients: Array) -> Array:
        """The inverse of `restore`."""
        restated = coefficients[self.kept]
        if self.shift is not None:
            restated[0] += self.shift @ restated
        return restated if self.mix is None else np.linalg.solve(self.mix, restated)


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance `inner` of coefficients in the conditioner's basis, and the name of its kind.

    The columns of `unbounded` are directions, in the user's coefficients, along which the variance is infinite, as
    under separation. `model` is the model's own covariance, where this one has replaced it, and `notes` are the
    warnings that came with the replacement. Along the columns of `understated` the variance is known to be too small
    for a test or limits.
    """

    inner: Array
    conditioner: Conditioner
    label: str = "classical"
    unbounded: Array | None = None
    model: "Covariance | None" = None
    notes: tuple[str, ...] = ()
    understated: Array | None = None

    @classmethod
    def from_matrix(cls, matrix: Array, label: str = "classical") -> "Covariance":
        """From an ordinary covariance matrix, with NaN on the diagonal for aliased coefficients."""
        kept = np.flatnonzero(~np.isnan(np.diag(matrix)))
        return cls(matrix[np.ix_(kept, kept)], Conditioner(len(matrix), kept), label)

    @cached_property
    def matrix(self) -> Array:
        matrix = self.conditioner.restore(self.conditioner.restore(self.inner).T)
        return matrix if self.unbounded is None else _made_infinite(matrix, np.asarray(self.unbounded.any(axis=1)))

    @property
    def std_errors(self) -> Array:
        errors: Array = np.sqrt(np.diag(self.matrix))
        return errors

    def of_combinations(self, combinations: Array) -> Array:
        """The covariance of `combinations @ coefficients`, with aliased coefficients held at zero."""
        rows = self.conditioner.apply_to_rows(combinations)
        result: Array = rows @ self.inner @ rows.T
        return result if self.unbounded is None else _made_infinite(result, ~self.bounded(combinations))

    def bounded(self, combinations: Array) -> Array:
        """Which rows have a finite variance."""
        return _orthogonal(combinations, self.unbounded)

    def testable(self, combinations: Array) -> Array:
        """Which rows have a variance that is not understated."""
        return _orthogonal(combinations, self.understated)


def _made_infinite(matrix: Array, chosen: Array) -> Array:
    matrix[chosen, chosen] = np.inf
    return matrix


def _orthogonal(combinations: Array, vectors: Array | None) -> Array:
    if vectors is None:
        return np.ones(len(combinations), dtype=bool)
    allowed = np.maximum(ESTIMABLE_TOLERANCE * (np.abs(combinations) @ np.abs(vectors)), ESTIMABLE_FLOOR)
    within: Array = (np.abs(combinations @ vectors) <= allowed).all(axis=1)
    return within


def orthogonal_rows(design: Design, vectors: Array) -> Array:
    """Which rows do not move along any of these vectors. A few random mixtures of many vectors test them all."""
    if vectors.shape[1] > MIXTURES:
        vectors = vectors @ np.random.default_rng(0).normal(size=(vectors.shape[1], MIXTURES))
    involved, within = np.flatnonzero(vectors.any(axis=1)), np.ones(design.rows, dtype=bool)
    for vector in vectors.T:
        within &= np.abs(design.times(vector)) <= ESTIMABLE_FLOOR
    doubtful = np.flatnonzero(~within)
    part = design.select(involved).take(doubtful)
    for rows in part.chunks():
        within[doubtful[rows]] = _orthogonal(part.dense(rows), vectors[involved])
    return within


@dataclass(frozen=True, eq=False)
class Estimates:
    """Named coefficients, NaN where aliased.

    `df` is for t and F reference distributions: infinite for z and chi-squared, or one for each coefficient.
    `terms` gives each term's columns, without the intercept. The columns of `null_space` are the combinations of
    design columns that vanish in the training rows, scaled so that their parts' typical sizes add up to 1.
    """

    names: tuple[str, ...]
    values: Array
    covariance: Covariance
    df: float | Array
    terms: Mapping[str, tuple[int, ...]]
    null_space: Array | None = None

    @cached_property
    def solution(self) -> Array:
        """The values with zeros for aliased coefficients, as predictions use them."""
        return np.where(np.isnan(self.values), 0.0, self.values)

    def estimable(self, combinations: Array) -> Array:
        """Which rows give a value that does not depend on which aliased column was dropped."""
        return _orthogonal(combinations, self.null_space)
