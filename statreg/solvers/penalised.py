"""Least squares with a diagonal penalty, on cross-products that add up over rows."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.solvers.banded import banded_gram
from statreg.solvers.irls import Step
from statreg.solvers.least_squares import Problem, Rows
from statreg.solvers.triangular import invert_upper, ordered_cholesky


class IndefiniteError(FitError):
    """The penalty is too slight to determine the coefficients."""


@dataclass(frozen=True, eq=False)
class Inverse:
    """The inverse of penalised cross-products, as `root @ root.T`. Columns not kept have zero rows."""

    root: Array
    log_determinant: float

    @classmethod
    def of(cls, gram: Array, penalty: Array, kept: Array) -> "Inverse":
        whole = len(kept) == len(gram)
        matrix = gram.copy() if whole else gram[np.ix_(kept, kept)]
        matrix.flat[:: len(kept) + 1] += penalty[kept]
        triangle, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed or not np.isfinite(triangle.diagonal()).all():
            raise IndefiniteError("These rows cannot determine the smooths. Lower k, or use fewer terms.")
        root = invert_upper(triangle)
        if not whole:
            root, part = np.zeros((len(gram), len(kept))), root
            root[kept] = part
        return cls(root, 2 * float(np.log(triangle.diagonal()).sum()))

    @cached_property
    def matrix(self) -> Array:
        return np.asarray(self.root @ self.root.T)

    def times(self, vector: Array) -> Array:
        return np.asarray(self.root @ (vector @ self.root))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The weighted sum of squares as a function of the coefficients. `score` and `squares` are taken at `anchor`.

    `kept` leaves out the unpenalised columns that repeat earlier ones; their coefficients stay at the anchor's.
    A sum of squares below `floor` is rounding error.
    """

    gram: Array
    score: Array
    squares: float
    anchor: Array
    kept: Array
    floor: float = 1e-280

    @classmethod
    def of(cls, rows: Rows, penalised: Array, anchor: Array | None = None) -> "Quadratic":
        """One pass over the rows."""
        products = rows.reduce(partial(_cross_products, anchor), operator.add)
        gram, free = np.ascontiguousarray(products[:-1, :-1]), np.flatnonzero(~penalised)
        sizes = np.sqrt(np.maximum(gram.diagonal()[free], 1e-300))
        kept = penalised.copy()
        kept[free[ordered_cholesky(gram[free[:, None], free] / sizes / sizes[:, None])[0]]] = True
        anchor = np.zeros(len(gram)) if anchor is None else anchor
        return cls(gram, products[-1, :-1], float(products[-1, -1]), anchor, np.flatnonzero(kept))

    def moved(self, anchor: Array) -> "Quadratic":
        score = self.score - self.gram @ (anchor - self.anchor)
        return replace(self, score=score, squares=self.squares_at(anchor), anchor=anchor)

    def squares_at(self, coefficients: Array) -> float:
        move = coefficients - self.anchor
        return max(float(self.squares - move @ (2 * self.score - self.gram @ move)), 1e-15 * self.squares, self.floor)

    def solve(self, penalty: Array) -> tuple[Array, Inverse]:
        inverse = Inverse.of(self.gram, penalty, self.kept)
        coefficients = self.anchor + inverse.times(self.score - penalty * self.anchor)
        # A second step removes what cancels when a heavy penalty pulls a coefficient from its anchor to zero.
        gradient = self.score - self.gram @ (coefficients - self.anchor) - penalty * coefficients
        return coefficients + inverse.times(gradient), inverse

    def solve_within(self, penalty: Array, bounds: Array) -> tuple[Array, Array]:
        """The minimum subject to `bounds @ coefficients >= 0`, and the bounds that hold it back."""
        from scipy.optimize import nnls

        coefficients, inverse = self.solve(penalty)
        # The dual of a least-distance problem is non-negative least squares (Lawson and Hanson 1974, chapter 23).
        whitened = bounds @ inverse.root
        sizes = np.linalg.norm(whitened, axis=1)
        gaps = -(bounds @ coefficients) / sizes
        if gaps.max() <= 0:
            return coefficients, bounds[:0]
        system = np.vstack([whitened.T / sizes, gaps / gaps.max()])
        target = np.eye(len(system))[-1]
        multipliers = nnls(system, target, maxiter=100 * len(bounds))[0]
        active = multipliers > 0
        move = linalg.lstsq(system[:-1, active].T, gaps[active])[0]
        return coefficients + inverse.root @ move, bounds[active]


def _cross_products(anchor: Array | None, part: Problem) -> Array:
    response = part.response if anchor is None else part.response - part.design.times(anchor)
    return banded_gram(part.design.join(Design.from_columns([response], part.count)), part.weights)


class PenalisedStep(Step):
    """A step of IRLS at fixed smoothing, within `bounds` if there are any. It keeps its working problem."""

    def __init__(self, diagonal: Array, bounds: Array | None = None) -> None:
        self.diagonal, self.bounds = diagonal, bounds

    def quadratic(self, working: Rows) -> Quadratic:
        quadratic, position = Quadratic.of(working, self.diagonal > 0), getattr(working, "position", None)
        return quadratic if position is None else quadratic.moved(position)

    def solve(self, working: Rows) -> tuple[Array, Quadratic]:
        quadratic = self.quadratic(working)
        if self.bounds is None:
            return quadratic.solve(self.diagonal)[0], quadratic
        return quadratic.solve_within(self.diagonal, self.bounds)[0], quadratic

    def penalty(self, position: Array) -> float:
        return float(self.diagonal @ position**2)
