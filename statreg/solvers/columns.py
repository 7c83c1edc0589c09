"""A design for a search that multiplies it, and solves its weighted cross-products, again and again."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.design import CHUNK_ELEMENTS, Design
from statreg.core.errors import FitError
from statreg.solvers import crossprod

# From this many indicators, eliminating them costs less than factoring them.
MANY_LEVELS = 150
FEW_COLUMNS = 16


class Columns:
    """The columns must be distinct and well conditioned, as a `Conditioner` leaves them.

    What the kernel would expand as one chunk is expanded once, as `matrix`, with a row for each column.
    """

    def __init__(self, design: Design) -> None:
        self.design, blocks = design, design.blocks if design.mix is None else ()
        wide = [block for block in blocks if block.by_cell and len(block.columns) > crossprod.NARROW_FACTOR]
        most = crossprod.SMALL_DESIGN if wide else CHUNK_ELEMENTS
        self.matrix = design.dense().T if design.rows * design.width <= most else None
        indicators = (block.columns for block in wide if block.coding is not None and block.coding.ndim == 1)
        self.indicators = max(indicators, key=len, default=np.arange(0))

    def times(self, coefficients: Array) -> Array:
        return self.design.times(coefficients) if self.matrix is None else np.asarray(coefficients @ self.matrix)

    def transposed_times(self, vector: Array) -> Array:
        return crossprod.transposed_times(self.design, vector) if self.matrix is None else self.matrix @ vector

    def gram(self, weights: Array) -> Array:
        return crossprod.gram(self.design, weights) if self.matrix is None else self.matrix * weights @ self.matrix.T

    def grams(self, weights: Array) -> Array:
        """One for each row of weights. For a few columns, they are all one product with the pairs of columns."""
        if self.matrix is None or len(self.matrix) > FEW_COLUMNS:
            return np.array([self.gram(row) for row in weights])
        pairs, places = self._pairs
        return np.asarray((weights @ pairs.T)[:, places])

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        assert self.matrix is not None
        order = np.arange(len(self.matrix))
        starts = np.cumsum(order)
        pairs = np.empty((starts[-1] + len(order), self.design.rows))
        for j, start in enumerate(starts):
            np.multiply(self.matrix[: j + 1], self.matrix[j], out=pairs[start : start + j + 1])
        return pairs, starts[np.maximum.outer(order, order)] + np.minimum.outer(order, order)

    def solver(self, weights: Array) -> Callable[[Array], Array]:
        """Solves X'WX for a step. Along a direction that has almost no weight, the step is cut short."""
        products, own = self.gram(weights), self.indicators
        diagonal = products.diagonal() + 1e-300
        if len(own) < MANY_LEVELS:
            return _damped_solver(products, diagonal)
        # One factor's indicators have diagonal cross-products, so only the other columns need a factorisation.
        rest = np.setdiff1d(np.arange(len(products)), own)
        across = products[np.ix_(rest, own)]
        scaled = across / diagonal[own]
        solve_rest = _damped_solver(products[np.ix_(rest, rest)] - scaled @ across.T, diagonal[rest])

        def solve(right: Array) -> Array:
            step = right / diagonal
            if len(rest):
                step[rest] = solve_rest(right[rest] - scaled @ right[own])
                step[own] -= step[rest] @ scaled
            return step

        return solve


def _damped_solver(products: Array, sizes: Array) -> Callable[[Array], Array]:
    for damping in (1e-14, 1e-12, 1e-10):
        # SciPy's wrappers would cost more than a small solve itself.
        factor, failed = lapack.dpotrf(products + np.diag(damping * sizes))
        if not failed:
            return lambda right: np.asarray(lapack.dpotrs(factor, right)[0])
    raise FitError("The fit did not converge. Look for a response or weights of extreme size.")
