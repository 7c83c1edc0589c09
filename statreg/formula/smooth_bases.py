"""The bases of smooths and their penalties on wiggliness, after Wood (2017), chapter 5."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.parallel import in_threads, spans
from statreg.core.pieces import Pieces
from statreg.formula.functions.splines import cardinal_splines

THIN_PLATE_KNOTS = 2000
# P-splines reach this share of the range beyond the data, as mgcv's do.
EDGE = 0.001


@dataclass(frozen=True, eq=False)
class Margin:
    """A basis in one variable. `free` counts the functions that its penalty leaves alone."""

    pieces: Pieces
    penalty: Array
    free: int

    def combined(self, matrix: Array, free: int) -> "Margin":
        return Margin(self.pieces.combined(matrix), matrix.T @ self.penalty @ matrix, free)


@lru_cache(maxsize=32)
def _unit_p_spline(k: int, degree: int, differences: int) -> Margin:
    from pygam.penalties import derivative
    from pygam.terms import SplineTerm

    term = SplineTerm(0, n_splines=k, spline_order=degree, edge_knots=[0.0, 1.0])
    pieces = Pieces.from_basis(lambda x: term.build_columns(x[:, None]).toarray(), np.linspace(0, 1, k - degree + 1))
    return Margin(pieces, derivative(k, None, derivative=differences).toarray(), differences)


def p_spline(low: float, high: float, k: int, degree: int = 3, differences: int = 2) -> Margin:
    """pygam's B-splines on even knots, with its difference penalty (Eilers and Marx 1996)."""
    unit, reach = _unit_p_spline(k, degree, differences), EDGE * (high - low)
    return replace(unit, pieces=replace(unit.pieces, breaks=np.linspace(low - reach, high + reach, k - degree + 1)))


def cubic_spline(knots: Array, *, cyclic: bool) -> Margin:
    """patsy's natural or cyclic cubic splines, penalised by their squared second derivative."""
    unit = (knots - knots[0]) / np.ptp(knots)
    pieces = Pieces.from_basis(lambda x: cardinal_splines(x, unit, cyclic=cyclic), unit, cyclic=cyclic)
    return Margin(replace(pieces, breaks=knots), pieces.curvature(), 2 - cyclic)


@dataclass(frozen=True, eq=False)
class ThinPlate:
    """Radial functions about `knots`, combined by `weights`, and then the monomials; from `centre`, over `sizes`."""

    centre: Array
    knots: Array
    weights: Array
    sizes: Array

    def __call__(self, points: Array) -> Array:
        def evaluate(rows: slice) -> Array:
            shifted = points[rows] - self.centre
            columns = np.hstack([_radial(shifted, self.knots) @ self.weights, _monomials(shifted)])
            return np.asarray(columns / self.sizes)

        return np.vstack(list(in_threads(evaluate, spans(len(points), max(64, 100_000 // len(self.knots))))))


def unpenalised_monomials(dimensions: int) -> int:
    return len(_monomials(np.zeros((1, dimensions)))[0])


def _monomials(points: Array) -> Array:
    """Up to the lowest order whose penalty gives a smooth surface: planes, or quadratics in three dimensions."""
    degrees = range(2 if points.shape[1] < 3 else 3)
    choices = (c for degree in degrees for c in itertools.combinations_with_replacement(points.T, degree))
    return np.column_stack([math.prod(choice, start=np.ones(len(points))) for choice in choices])


def _radial(points: Array, knots: Array) -> Array:
    """Points and knots are centred, so squared distances can come from one product."""
    left = np.column_stack([points, np.vecdot(points, points), np.ones(len(points))])
    squares: Array = left @ np.vstack([-2 * knots.T, np.ones(len(knots)), np.vecdot(knots, knots)])
    np.abs(squares, out=squares)
    squares += 1e-300
    squares *= np.log(squares) if points.shape[1] == 2 else np.sqrt(squares)
    return squares


def _cubed_distances(x: Array) -> Any:
    """The matrix of |x − x'|³ for ascending x, as an operator that multiplies by running sums."""
    from scipy.sparse.linalg import LinearOperator

    powers = np.vander(x, 4, increasing=True).T
    binomial = powers[::-1] * np.array([[1], [-3], [3], [-1]])

    def times(vector: Array) -> Array:
        sums = np.cumsum(powers * vector.ravel(), axis=1)
        return np.asarray(np.sum(binomial * (2 * sums - sums[:, -1:]), axis=0))

    return LinearOperator((len(x), len(x)), times, dtype=float)


def thin_plate(distinct: Array, centre: Array, k: int) -> tuple[ThinPlate, Array]:
    """The best rank-k approximation to a thin plate spline on these sorted points (Wood 2003), and its penalty."""
    from scipy.sparse.linalg import eigsh

    count = min(len(distinct), max(THIN_PLATE_KNOTS, k))
    if distinct.shape[1] == 1:
        chosen = np.linspace(0, len(distinct) - 1, count).round().astype(np.intp)
    else:
        chosen = np.random.default_rng(0).choice(len(distinct), count, replace=False)
    knots = distinct[chosen] - centre
    monomials = _monomials(knots)
    if np.linalg.matrix_rank(monomials / np.abs(monomials).max(axis=0)) < monomials.shape[1]:
        raise FormulaError("the variables lie on a line or plane, so they span no surface. Smooth fewer of them.")
    if count > max(100, 5 * k):
        energy = _cubed_distances(knots[:, 0]) if knots.shape[1] == 1 else _radial(knots, knots)
        values, vectors = eigsh(energy, k, v0=np.random.default_rng(0).normal(size=count))
    else:
        values, vectors = linalg.eigh(_radial(knots, knots))
    largest = np.argsort(-np.abs(values))[:k]
    values, vectors, free = values[largest], vectors[:, largest], monomials.shape[1]
    allowed = linalg.qr(vectors.T @ monomials)[0][:, free:]
    sizes = np.sqrt(np.mean(np.hstack([(vectors * values) @ allowed, monomials]) ** 2, axis=0))
    penalty = linalg.block_diag((allowed.T * values) @ allowed, np.zeros((free, free))) / np.outer(sizes, sizes)
    return ThinPlate(centre, knots, vectors @ allowed, sizes), penalty


def thin_plate_curve(distinct: Array, centre: float, k: int) -> Margin:
    """In one variable, a thin plate spline is a natural cubic spline with a knot at every point."""
    from scipy.interpolate import CubicSpline

    low, span = distinct[0], np.ptp(distinct)
    # Points that all but coincide would make a piece too short to give a slope.
    apart = np.unique(np.round((distinct - low) / span * 1e7), return_index=True)[1]
    unit = (distinct[apart] - low) / span
    basis, penalty = thin_plate(unit[:, None], np.array([(centre - low) / span]), min(k, len(unit)))
    breaks = basis.knots[:, 0] + basis.centre
    heights = np.hstack([(_cubed_distances(basis.knots[:, 0]) @ basis.weights), _monomials(basis.knots)])
    spline = CubicSpline(breaks, heights / basis.sizes, bc_type="natural")
    return Margin(replace(Pieces.from_basis(spline, breaks), breaks=low + span * breaks), penalty, 2)


def diagonalised(penalties: list[Array], ranks: list[int], free: int) -> tuple[Array, Array]:
    """A change of basis that makes a smooth's penalties diagonal, and their diagonals. Free functions come first.

    Zeros are exact, so no smoothing parameter is ever too large for the arithmetic.
    """
    if len(penalties) == 1:
        values, vectors = linalg.eigh(penalties[0])
        values = np.maximum(values, 1e-16 * values[-1])
        values[:free] = 0
        return vectors, values[None]
    scaled = [penalty / np.trace(penalty) for penalty in penalties]
    values, vectors = linalg.eigh(sum(scaled))
    whitening = vectors[:, free:] / np.sqrt(np.maximum(values[free:], 1e-16 * values[-1]))
    # A tensor product's penalties share their eigenvectors, which any mixture in odd proportions reveals.
    mixture = sum(math.pi**-j * penalty for j, penalty in enumerate(scaled[:-1]))
    directions = whitening @ linalg.eigh(whitening.T @ mixture @ whitening)[1]
    rotation = np.hstack([vectors[:, :free], directions / np.linalg.norm(directions, axis=0)])
    diagonals = np.array([np.abs(np.sum(rotation * (penalty @ rotation), axis=0)) for penalty in scaled])
    diagonals[:, :free] = 0
    shares = diagonals / np.maximum(diagonals.sum(axis=0), 1e-300)
    for diagonal, share, rank in zip(diagonals, shares, ranks, strict=True):
        diagonal[np.argsort(share)[: len(share) - rank]] = 0
    return rotation, diagonals
