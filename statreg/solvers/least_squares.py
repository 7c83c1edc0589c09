"""Weighted least squares: Cholesky on centred cross-products where that is accurate, blocked QR where it is not."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array, product, rough_centre, sum_of_squares
from statreg.core.design import Block, Design
from statreg.core.errors import FitError
from statreg.core.estimates import Conditioner, is_few
from statreg.core.parallel import blas_threads_for
from statreg.solvers.blocked_qr import design_triangle, stack_triangles
from statreg.solvers.crossprod import gram, transposed_times
from statreg.solvers.triangular import drop_aliased, invert_upper, ordered_cholesky, solve_upper

T = TypeVar("T")

# The relative error allowed for in a column of doubles: values written with 15 digits, then arithmetic on them.
DOUBLE_NOISE = 1e-12
R_TOLERANCE = 1e-7
# "Inflation" is the sum of the columns' variance inflation factors. Cross-products lose that factor in accuracy.
REFINE_ABOVE, QR_ABOVE = 1e5, 1e8
# Up to this many multiplications, QR costs less than deciding whether it is needed.
SMALL_QR = 400_000
# Up to this many elements, a QR solution is polished with residuals in extended precision.
SMALL_POLISH = 200_000
# With more columns than rows, the surplus is aliased as in R. Past this many, finding that out would take minutes.
MOST_COLUMNS_PAST_ROWS = 5000


class Rows(Protocol):
    """Rows of a least-squares problem, wherever they are held. The solver only ever reduces over them."""

    @property
    def count(self) -> int: ...

    @property
    def sample(self) -> "Problem":
        """Some of the rows, in memory."""

    def reduce(self, task: Callable[["Problem"], T], combine: Callable[[T, T], T]) -> T:
        """Run `task` on each part and combine the results in order."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows in memory."""

    design: Design
    response: Array
    weights: Array | None = None

    @property
    def count(self) -> int:
        return self.design.rows

    @property
    def sample(self) -> "Problem":
        return self

    def reduce(self, task: Callable[["Problem"], T], combine: Callable[[T, T], T]) -> T:
        return task(self)

    def augmented(self, shift: Array) -> Design:
        """The design with the response as a last column, all less `shift`."""
        response = Block(np.array([self.design.width]), self.response, shift=shift[-1])
        return Design(self.design.rows, (*self.design.shifted(shift).blocks, response))


@dataclass(frozen=True, eq=False)
class Solution:
    """`root` is the upper triangle with root'root = X'WX for the kept columns less `shift`.

    `effects` are the response's coordinates along the orthogonalised kept columns: their squares are the
    sequential sums of squares, the intercept's aside. `fragile` lists kept columns that R's tolerance would drop.
    `unexplained` is the residual sum of squares, where the cross-products give it to about 11 digits.
    """

    coefficients: Array
    kept: Array
    shift: Array | None
    root: Array
    inverse_root: Array
    inflation: float
    effects: Array
    null_space: Array | None
    fragile: Array
    unexplained: float | None = None

    @property
    def rank(self) -> int:
        return len(self.kept)

    @cached_property
    def _mixing(self) -> tuple[Array | None, Array]:
        """What makes the columns well conditioned, and the inverse of their root after it."""
        if self.inflation > REFINE_ABOVE:
            identity, squares = np.eye(self.rank), np.einsum("ij,ij->j", self.root, self.root)
            faulty = self.root.diagonal() ** 2 < 1e-3 * squares
            if faulty.any() and is_few(faulty.sum(), self.rank):
                inverse = invert_upper(np.where(faulty, identity, self.root))
                if _inflation(inverse, np.where(faulty, 1, squares)) <= QR_ABOVE / 100:
                    return np.where(faulty, self.inverse_root, identity), inverse
            if self.inflation > QR_ABOVE:
                return self.inverse_root, identity
        return None, self.inverse_root

    @cached_property
    def conditioner(self) -> Conditioner:
        return Conditioner(len(self.coefficients), self.kept, self.shift, self._mixing[0])

    @cached_property
    def bread(self) -> Array:
        """The inverse of X'WX in the conditioner's basis."""
        if not self.rank:
            return np.eye(0)
        with blas_threads_for(self.rank):
            upper: Array = lapack.dlauum(self._mixing[1])[0]
        symmetric: Array = upper + upper.T
        np.fill_diagonal(symmetric, upper.diagonal())
        return symmetric

    def predict(self, design: Design) -> Array:
        return design.times(np.where(np.isnan(self.coefficients), 0.0, self.coefficients))


def _inflation(inverse_root: Array, squares: Array) -> float:
    return float(np.einsum("ij,ij->i", inverse_root, inverse_root) @ squares)


def refuse_surplus_columns(width: int, rows: int) -> None:
    if width > max(rows, MOST_COLUMNS_PAST_ROWS):
        raise FitError(
            f"The formula makes {width:,} columns, and {rows:,} rows cannot determine them. Ask for fewer terms, or "
            "fit with sr.ridge, sr.lasso or sr.pls."
        )


def least_squares(design: Design, response: Array, weights: Array | None = None) -> Solution:
    return solve(Problem(design, response, weights))


def rough_shift(sample: Problem) -> Array:
    """What to take from each column and the response, so that their cross-products do not cancel."""
    shift = np.zeros(sample.design.width + 1)
    if sample.design.intercept:
        shift[:-1], shift[-1] = sample.design.centres(), rough_centre(sample.response)
    return shift


def solve(rows: Rows, known: tuple[Array, Array] | None = None) -> Solution:
    """Solve for the columns in order; one that repeats earlier columns gets a NaN coefficient.

    `known` is a shift and the rows' `cross_products` with it, which saves a pass.
    """
    design, shift = rows.sample.design, rough_shift(rows.sample)
    refuse_surplus_columns(design.width, rows.count)
    with blas_threads_for(design.width):
        solution = None
        if rows.count * design.width**2 > SMALL_QR:
            known = known or (shift, rows.reduce(partial(cross_products, shift), operator.add))
            solution = _by_cholesky(rows, *known)
        return solution or _by_qr(rows, shift)


@dataclass(frozen=True, eq=False)
class _Factored:
    """The kept columns' triangle; `rotated` holds every column and then the response in the same coordinates."""

    design: Design
    shift: Array
    kept: Array
    rotated: Array
    norms: Array
    centred_norms: Array

    @cached_property
    def root(self) -> Array:
        return self.rotated[:, :-1] if len(self.kept) == self.design.width else self.rotated[:, self.kept]

    @cached_property
    def inverse_root(self) -> Array:
        return invert_upper(self.root)

    @cached_property
    def inflation(self) -> float:
        return _inflation(self.inverse_root, self.centred_norms[self.kept] ** 2)

    @cached_property
    def slack(self) -> Array:
        noise = self.design.noise
        slack: Array = self.norms * (DOUBLE_NOISE if noise is None else np.maximum(noise, DOUBLE_NOISE))
        return slack

    @cached_property
    def ceiling(self) -> Array:
        """No column further than this from the earlier ones is aliased. For doubles it is R's own tolerance."""
        noise = 0.0 if self.design.noise is None else self.design.noise.max(initial=0)
        return self.norms * max(R_TOLERANCE, 1000 * noise)

    def kept_columns_are_distinct(self) -> bool:
        distance = np.abs(self.root.diagonal())
        if (distance > self.ceiling[self.kept]).all():
            return True
        return bool(distance.all() and (self.slack[self.kept] @ np.abs(self.inverse_root) < 1).all())

    def null_vectors(self) -> Array:
        """For each aliased column, the combination of shifted columns that vanishes."""
        aliased = np.setdiff1d(np.arange(self.design.width), self.kept)
        vectors = np.zeros((self.design.width, len(aliased)))
        vectors[self.kept] = -self.inverse_root @ self.rotated[:, aliased]
        vectors[aliased, np.arange(len(aliased))] = 1
        return vectors

    def correction(self, gradient: Array) -> Array:
        step = np.zeros(self.design.width + 1)
        step[self.kept] = self.inverse_root @ (gradient[self.kept] @ self.inverse_root)
        return step

    def combination(self) -> Array:
        """The weights that turn the shifted columns and response into residuals."""
        combination = np.zeros(self.design.width + 1)
        combination[self.kept], combination[-1] = -solve_upper(self.root, self.rotated[:, -1]), 1
        return combination

    def solution(self, combination: Array, count: int) -> Solution:
        width, kept = self.design.width, self.kept
        coefficients = np.full(width, np.nan)
        coefficients[kept] = 0.0 - combination[kept]
        if self.design.intercept:
            coefficients[0] += self.shift @ combination
        null_space = None
        if len(kept) < width:
            null_space = self.null_vectors()
            null_space[0] -= self.shift[:-1] @ null_space
            # Rounding leaves specks on columns that play no part in the aliasing.
            share = np.abs(null_space) * self.norms[:, None]
            null_space[(share < 1e-3 * (self.ceiling @ np.abs(null_space))) & (self.norms[:, None] > 0)] = 0
            size = share.sum(axis=0) / np.sqrt(count)
            null_space /= np.where(size > 0, size, 1)
        fragile = kept[np.abs(self.root.diagonal()) < R_TOLERANCE * self.norms[kept]]
        shift = self.shift[kept] if self.design.intercept else None
        effects = self.rotated[:, -1]
        return Solution(
            coefficients, kept, shift, self.root, self.inverse_root, self.inflation, effects, null_space, fragile
        )


def _norms(squares: Array, sums: Array, shift: Array) -> Array:
    """The columns' norms before shifting, from their shifted sums of squares and products with the intercept."""
    norms: Array = np.sqrt(np.maximum(squares + shift * (2 * sums + shift * sums[:1].sum()), 0))
    return norms


def cross_products(shift: Array, part: Problem) -> Array:
    return gram(part.augmented(shift), part.weights)


def _residual_products(shift: Array, combination: Array, part: Problem) -> Array:
    """X'Wr and then r'Wr, for r the given combination of the shifted columns and response."""
    augmented = part.augmented(shift)
    residuals = augmented.times(combination)
    weighted = product(residuals, part.weights)
    assert weighted is not None
    return np.append(transposed_times(augmented, weighted)[:-1], sum_of_squares(residuals, part.weights))


def _by_cholesky(rows: Rows, shift: Array, products: Array) -> Solution | None:
    """None when cross-products cannot give an accurate answer or a sure rank."""
    design = rows.sample.design
    squares = products.diagonal()[:-1].copy()
    norms, centred_norms = _norms(squares, products[0, :-1], shift[:-1]), np.sqrt(squares)
    scale = np.append(np.where(squares > 0, centred_norms, 1), 1)
    products /= scale
    products /= scale[:, None]
    kept, root = ordered_cholesky(products[:-1, :-1])
    others = np.setdiff1d(np.arange(design.width + 1), kept)
    rotated = np.empty((len(kept), design.width + 1), order="F")
    rotated[:, kept] = root
    rotated[:, others] = solve_upper(root, products[np.ix_(kept, others)], transposed=True)
    rotated *= scale
    factored = _Factored(design, shift, kept, rotated, norms, centred_norms)
    if not (factored.inflation <= QR_ABOVE and factored.kept_columns_are_distinct()):
        return None
    if squares[others[:-1]].any() and not _truly_aliased(rows, factored):
        return None
    combination = factored.combination()
    if factored.inflation > REFINE_ABOVE:
        combination -= factored.correction(rows.reduce(partial(_residual_products, shift, combination), operator.add))
    unexplained = float(products[-1, -1] - sum_of_squares(rotated[:, -1]))
    cancelled = (np.abs(combination) @ np.append(centred_norms, np.sqrt(products[-1, -1]))) ** 2
    solution = factored.solution(combination, rows.count)
    return replace(solution, unexplained=unexplained) if unexplained > 1e-4 * cancelled else solution


def _truly_aliased(rows: Rows, factored: _Factored) -> bool:
    """Check on the rows that the skipped columns repeat the others. One random mixture of them tests them all."""
    vectors = factored.null_vectors()
    aliased = np.setdiff1d(np.arange(len(vectors)), factored.kept)
    allowed = np.minimum(factored.slack @ np.abs(vectors), factored.ceiling[aliased])
    vectors, allowed = vectors[:, allowed > 0], allowed[allowed > 0]
    mixture = np.append(vectors @ (np.random.default_rng(0).uniform(0.5, 1, len(allowed)) / allowed), 0)
    for _ in range(2):
        products = rows.reduce(partial(_residual_products, factored.shift, mixture), operator.add)
        if products[-1] <= len(allowed):
            return True
        step = factored.correction(products)
        if step @ products < products[-1] / 2:
            # Most of what is left lies outside the kept columns.
            return False
        mixture -= step
    return False


def _by_qr(rows: Rows, shift: Array) -> Solution:
    design = rows.sample.design
    triangle = rows.reduce(lambda part: design_triangle(part.augmented(shift), part.weights), stack_triangles)
    squares = np.einsum("ij,ij->j", triangle, triangle)[:-1]
    norms, centred_norms = _norms(squares, triangle[0, 0] * triangle[0, :-1], shift[:-1]), np.sqrt(squares)
    factored = _Factored(design, shift, np.arange(design.width), triangle[:-1], norms, centred_norms)
    if not factored.kept_columns_are_distinct():
        kept, rotated = drop_aliased(triangle, factored.slack, factored.ceiling)
        factored = _Factored(design, shift, kept, rotated, norms, centred_norms)
    combination = factored.combination()
    if isinstance(rows, Problem) and factored.inflation > 100 and rows.count * design.width <= SMALL_POLISH:
        combination = _polish(rows, factored, combination)
    return factored.solution(combination, rows.count)


def _polish(problem: Problem, factored: _Factored, combination: Array) -> Array:
    """Two Newton steps with the gradient in long double, which removes the error that large residuals cause."""
    matrix = problem.augmented(np.zeros(len(combination))).dense().astype(np.longdouble) - factored.shift
    precise = combination.astype(np.longdouble)
    for _ in range(2):
        gradient = (matrix @ precise * (1 if problem.weights is None else problem.weights)) @ matrix
        precise -= factored.correction(gradient.astype(float))
    return precise
