"""Least squares on standardised columns, as the quadratic b'Gb / 2 − target'b that shrinkage methods work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array, minus, rough_centre, take
from statreg.core.design import Design
from statreg.core.parallel import in_threads, single_threaded_blas
from statreg.solvers.crossprod import gram

# Past this many columns a row, a system is cheaper to solve through its rows than through its cross-products.
WIDE = 1.5
_MOST_STORED_ELEMENTS = 50_000_000

Split = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to fit. The design's column 0 is constant; without an `intercept`, its coefficient is held at zero."""

    design: Design
    response: Array
    weights: Array | None
    offset: Array | None
    intercept: bool

    @property
    def is_wide(self) -> bool:
        return self.design.width > WIDE * self.design.rows

    @cached_property
    def total_weight(self) -> float:
        return float(self.design.rows if self.weights is None else self.weights.sum())

    @cached_property
    def shares(self) -> Array:
        return (np.ones(self.design.rows) if self.weights is None else self.weights) / self.total_weight

    @cached_property
    def target(self) -> Array:
        return minus(self.response, self.offset)

    @cached_property
    def columns(self) -> Array:
        """All but the constant, one column a row."""
        return self.design.dense().T[1:]


@dataclass(frozen=True, eq=False)
class GramCurvature:
    matrix: Array

    def times(self, vector: Array) -> Array:
        return self.matrix.dot(vector)  # type: ignore[no-any-return]

    def block(self, rows: Array, columns: Array) -> Array:
        return self.matrix.take(rows, 0).take(columns, 1)

    def largest(self) -> float:
        """The largest element."""
        return float(self.matrix.diagonal().max(initial=0))

    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues that are not zero, descending, and their vectors as columns."""
        return _positive_spectrum(self.matrix)


@dataclass(frozen=True, eq=False)
class RowCurvature:
    """G = root root', for a `root` with a row for each column of the design."""

    root: Array

    def times(self, vector: Array) -> Array:
        used = (vector != 0).nonzero()[0]
        inner = vector[used] @ self.root[used] if 3 * len(used) < len(vector) else vector @ self.root
        return np.asarray(self.root @ inner)

    def block(self, rows: Array, columns: Array) -> Array:
        return np.asarray(self.root[rows] @ self.root[columns].T)

    def largest(self) -> float:
        return float(np.einsum("ji,ji->j", self.root, self.root).max(initial=0))

    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = _positive_spectrum(self.root.T @ self.root)
        return values, self.root @ (vectors / np.sqrt(values))


Curvature = GramCurvature | RowCurvature


def curvature_from(root: Array) -> Curvature:
    return RowCurvature(root) if len(root) > WIDE * root.shape[1] else GramCurvature(root @ root.T)


def _positive_spectrum(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix)
    order = np.flatnonzero(values > 1e-14 * values.sum())[::-1]
    return values[order], vectors[:, order]


@dataclass(frozen=True, eq=False)
class Standardised:
    """`centre` and `level` are the means of the columns and the response, or zero without an intercept.

    A constant column has an infinite `scale`, so that it drops out. `variance` is the response's about `level`.
    """

    curvature: Curvature
    target: Array
    centre: Array
    scale: Array
    level: float
    variance: float

    def restore(self, path: Array) -> Array:
        """From standardised coefficients, one fit a row, to the data's units with the intercept first."""
        slopes = path / self.scale
        return np.column_stack([self.level - slopes @ self.centre, slopes])


def column_scales(variances: Array, shifted_means: Array, shift: Array) -> Array:
    """Standard deviations; infinite where the variance is only rounding error."""
    varies = variances > 1e-13 * shifted_means**2 + 1e-28 * shift**2
    return np.where(varies, np.sqrt(np.abs(variances)), np.inf)


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted cross-products of the constant, the columns and the response, each less its `shift`."""

    sums: Array
    shift: Array
    intercept: bool

    def standardised(self) -> Standardised:
        means = self.sums[0, 1:] / self.sums[0, 0]
        covariance = self.sums[1:, 1:] / self.sums[0, 0] - np.outer(means, means)
        scale = column_scales(np.diag(covariance), means, self.shift[1:])[:-1]
        means = means + self.shift[1:]
        if not self.intercept:
            covariance, means = covariance + np.outer(means, means), np.zeros(len(means))
        curvature = GramCurvature(covariance[:-1, :-1] / np.outer(scale, scale))
        return Standardised(curvature, covariance[-1, :-1] / scale, means[:-1], scale, means[-1], covariance[-1, -1])

    def mean_squared_errors(self, path: Array) -> Array:
        """For each row of coefficients in the data's units."""
        combination = np.column_stack([path, np.full(len(path), -1.0)])
        combination[:, 0] += combination @ self.shift
        return np.asarray(np.maximum(((combination @ self.sums) * combination).sum(axis=1), 0) / self.sums[0, 0])


class FoldedLeastSquares:
    """A sample's problem, and each training fold's. With few folds that partition the rows, it reads the rows once."""

    def __init__(self, sample: Sample, splits: Sequence[Split] = ()) -> None:
        self.sample, self.splits = sample, splits
        self._parts: list[Moments] = []
        if not sample.is_wide:
            rows = sample.design.rows
            self._shift = np.append(sample.design.centres(), rough_centre(sample.target))
            self._joined = sample.design.join(Design.from_columns([sample.target], rows)).shifted(self._shift)
            small = len(splits) <= 50 and len(splits) * len(self._shift) ** 2 <= _MOST_STORED_ELEMENTS
            held = sum(len(test) for _, test in splits)
            if small and held == rows and all(len(train) + len(test) == rows for train, test in splits):
                workers = None if rows * len(self._shift) > 500_000 else 1
                with single_threaded_blas():
                    self._parts = list(in_threads(self._moments, [test for _, test in splits], workers))

    @cached_property
    def whole(self) -> Standardised:
        return self.problem(None)

    def problem(self, fold: int | None) -> Standardised:
        """For all rows, or for this fold's training rows."""
        rows: slice | Array = slice(None) if fold is None else self.splits[fold][0]
        if self.sample.is_wide:
            return _from_rows(self.sample, rows)
        if not self._parts:
            return self._moments(rows).standardised()
        # Adding the other folds, unlike subtracting this one, cannot be spoilt by an outlier in it.
        sums = sum(part.sums for k, part in enumerate(self._parts) if k != fold)
        return replace(self._parts[0], sums=np.asarray(sums)).standardised()

    def errors(self, path: Array, fold: int) -> Array:
        """The mean squared error on the fold's held-out rows of each row of coefficients."""
        rows = self.splits[fold][1]
        if not self.sample.is_wide:
            return (self._parts[fold] if self._parts else self._moments(rows)).mean_squared_errors(path)
        residuals = path[:, :1] + path[:, 1:] @ self.sample.columns[:, rows] - self.sample.target[rows]
        return np.asarray(np.average(residuals**2, axis=1, weights=self.sample.shares[rows]))

    def _moments(self, rows: slice | Array) -> Moments:
        sums = gram(self._joined.take(rows), take(self.sample.weights, rows))
        return Moments(sums, self._shift, self.sample.intercept)


def _from_rows(sample: Sample, rows: slice | Array) -> Standardised:
    shares = sample.shares[rows] / sample.shares[rows].sum()
    root, target = np.array(sample.columns[:, rows], order="C"), sample.target[rows]
    centre, level = root @ shares, float(target @ shares)
    root -= centre[:, None]
    scale = column_scales(np.einsum("ji,ji,i->j", root, root, shares), np.zeros(1), 10 * centre)
    if not sample.intercept:
        root += centre[:, None]
        centre, level = np.zeros(len(centre)), 0.0
    root /= scale[:, None]
    root *= np.sqrt(shares)
    deviations = (target - level) * np.sqrt(shares)
    return Standardised(RowCurvature(root), root @ deviations, centre, scale, level, float(deviations @ deviations))
