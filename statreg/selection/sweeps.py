"""Cross-products, and the sweep operator that moves columns into and out of a least-squares fit (Goodnight, 1979)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.solvers.irls import Observations
from statreg.solvers.least_squares import Problem, cross_products, rough_shift
from statreg.solvers.triangular import SUSPECT_PIVOT, invert_upper, ordered_cholesky, solve_upper


def as_problem(rows: Observations) -> Problem:
    return Problem(rows.design, minus(rows.response, rows.offset), rows.weights)


@dataclass(frozen=True, eq=False)
class Products:
    """Weighted cross-products of the columns and, last, the response, all less `shift`."""

    matrix: Array
    shift: Array

    @classmethod
    def of(cls, rows: Observations, shift: Array | None = None) -> "Products":
        problem = as_problem(rows)
        shift = rough_shift(problem) if shift is None else shift
        return cls(cross_products(shift, problem), shift)

    @cached_property
    def scale(self) -> Array:
        squares = self.matrix.diagonal()
        return np.sqrt(np.where(squares > 0, squares, 1))

    @cached_property
    def unswept(self) -> "Swept":
        return Swept(self.matrix / self.scale / self.scale[:, None], np.zeros(len(self.matrix), dtype=bool))


@dataclass(frozen=True, eq=False)
class Swept:
    """Cross-products of unit scale, with the response last, swept on the `estimated` columns.

    Among those columns `matrix` is minus the inverse of their products, and among the rest it is the products of their
    residuals. Between the two it holds the slopes.
    """

    matrix: Array
    estimated: Array

    @property
    def slopes(self) -> Array:
        return np.asarray(self.matrix[-1] * self.estimated)

    @property
    def unexplained(self) -> float:
        return float(self.matrix[-1, -1])

    @property
    def inflation(self) -> float:
        """The sum of the variance inflation factors."""
        return float(-self.matrix.diagonal() @ self.estimated)

    def each_alone(self, columns: Array) -> tuple[Array, Array]:
        """How the rank and the unexplained share would change were each of these columns swept."""
        pivots = self.matrix.diagonal()[columns]
        rank = np.sign(pivots) * (np.abs(pivots) > SUSPECT_PIVOT)
        return rank, -np.square(rank * self.matrix[-1, columns]) / np.where(rank, pivots, 1)

    def together(self, columns: Array, sign: int) -> tuple[int, float]:
        """The same for columns that all enter (`sign` 1) or all leave (−1)."""
        columns, root = self._movable(columns, sign)
        return sign * len(columns), -sign * sum_of_squares(solve_upper(root, self.matrix[-1, columns], transposed=True))

    def _movable(self, columns: Array, sign: int) -> tuple[Array, Array]:
        """A column that repeats others cannot enter, and so need not leave."""
        columns = columns[sign * self.matrix.diagonal()[columns] > SUSPECT_PIVOT]
        order, root = ordered_cholesky(sign * self.matrix[columns].take(columns, axis=1))
        return columns[order], root

    def swept(self, columns: Array, sign: int) -> "Swept":
        estimated = self.estimated.copy()
        if len(columns) == 1 and sign * (pivot := self.matrix[j := columns[0], j]) > SUSPECT_PIVOT:
            row = self.matrix[j]
            matrix = blas.dger(-1 / pivot, row, row, a=self.matrix.T).T
            matrix[j] = matrix[:, j] = row / abs(pivot)
            matrix[j, j], estimated[j] = -1 / pivot, sign > 0
            return Swept(matrix, estimated)
        columns, root = self._movable(columns, sign)
        estimated[columns] = sign > 0
        rest, inverse = np.flatnonzero(estimated == self.estimated), invert_upper(root)
        half, solved = inverse.T @ self.matrix[columns].take(rest, axis=1), np.empty((len(columns), len(estimated)))
        solved[:, rest], solved[:, columns] = inverse @ half, -sign * (inverse @ inverse.T)
        matrix = np.empty_like(self.matrix)
        matrix[np.ix_(rest, rest)] = self.matrix[rest].take(rest, axis=1) - sign * (half.T @ half)
        matrix[columns], matrix[:, columns] = solved, solved.T
        return Swept(matrix, estimated)
