"""Regressions that resist outlying rows: M-estimates, Theil-Sen and RANSAC."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from statreg.core.arrays import Array, median, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.solvers.columns import Columns
from statreg.solvers.least_squares import Problem, Solution, least_squares

MAX_ITERATIONS = 500
# The median absolute value of a standard normal, to the digits that MASS uses.
NORMAL_MAD = 0.6745
THEIL_SEN_SUBSETS, RANSAC_SUBSETS, RANSAC_JUDGES = 5000, 1000, 500
ALL_PAIRS_ROWS, MOST_COEFFICIENTS = 1000, 30
INLIER_SDS = 2.5


@dataclass(frozen=True)
class Huber:
    """Of a scaled residual, psi is that residual times its weight. The default has 95% efficiency for normal errors."""

    tuning: float = 1.345

    def weights(self, scaled: Array) -> Array:
        return np.asarray(self.tuning / np.maximum(np.abs(scaled), self.tuning))

    def psi_slopes(self, scaled: Array) -> Array:
        return np.asarray(np.abs(scaled) <= self.tuning, dtype=float)


@dataclass(frozen=True)
class Bisquare:
    tuning: float = 4.685

    def weights(self, scaled: Array) -> Array:
        return np.asarray(np.maximum(1 - (scaled / self.tuning) ** 2, 0) ** 2)

    def psi_slopes(self, scaled: Array) -> Array:
        squares = np.minimum((scaled / self.tuning) ** 2, 1)
        return np.asarray((1 - squares) * (1 - 5 * squares))


Norm = Huber | Bisquare


@dataclass(frozen=True, eq=False)
class RobustSolution:
    coefficients: Array
    scale: float
    converged: bool = True


def typical_size(values: Array) -> float:
    """The median size of those that are not zero, which neither ties nor a few vast values can move far."""
    sizes = np.abs(values[values != 0])
    return float(median(sizes)) if len(sizes) else 1.0


def m_estimate(problem: Problem, plain: Solution, norm: Norm) -> RobustSolution:
    """Reweighted least squares from `plain`, with the scale set afresh to the residuals' median size."""
    conditioner, response, prior = plain.conditioner, problem.response, problem.weights
    columns, position = Columns(conditioner.apply(problem.design)), conditioner.restate(plain.coefficients)
    root, last_size = None if prior is None else np.sqrt(prior), 0.0
    last_step = last_gradient = last_move = position
    floor = 1e-13 * typical_size(response if root is None else response * root)
    for _ in range(MAX_ITERATIONS):
        residuals = response - (fitted := columns.times(position))
        scaled = residuals if root is None else residuals * root
        if (scale := median(np.abs(scaled)) / NORMAL_MAD) <= floor:
            return RobustSolution(conditioner.restore(position)[plain.kept], 0.0)
        weights = np.asarray(product(norm.weights(scaled / scale), prior))
        gradient = columns.transposed_times(weights * residuals)
        step = columns.solver(weights)(gradient)
        # A step is measured in standard errors, which a few vast residuals cannot inflate.
        size, rounding = math.sqrt(abs(step @ gradient)), 1e-15 * math.sqrt(sum_of_squares(fitted, weights))
        if converged := size <= 1e-8 * scale + rounding:
            break
        move = step
        # Close in, the steps shrink at a steady rate, and Anderson's extrapolation skips ahead along them.
        if size < min(last_size, 0.01 * scale):
            share = (step @ (gradient - last_gradient)) / ((step - last_step) @ (gradient - last_gradient))
            move = step - share * (last_move + step - last_step) if abs(share) < 1 else step
        position, last_size, last_step, last_gradient, last_move = position + move, size, step, gradient, move
    if not weights.all() and least_squares(columns.design, response, weights).rank < plain.rank:
        raise FitError('Some term has only rows that the bisquare rejects as outlying. Use method="huber".')
    return RobustSolution(conditioner.restore(position + step)[plain.kept], scale, converged)


def theil_sen(problem: Problem, seed: int | None) -> RobustSolution:
    """Each slope is its median over exact fits to few rows. With one predictor, that is Sen's (1968) estimate."""
    design = problem.design
    if design.intercept and design.width == 2 and design.rows <= ALL_PAIRS_ROWS:
        runs, rises = (np.subtract.outer(values, values) for values in (design.dense()[:, 1], problem.response))
        coefficients = np.array([0, median(rises[runs > 0] / runs[runs > 0])])
    else:
        # With a fixed number of subsets, more rows would stop adding precision.
        coefficients = median(_exact_fits(problem, max(THEIL_SEN_SUBSETS, design.rows // design.width), seed)[0])
    residuals = problem.response - design.times(coefficients)
    if design.intercept:
        middle = median(residuals)
        coefficients[0], residuals = coefficients[0] + middle, residuals - middle
    return RobustSolution(coefficients, median(np.abs(residuals)) / NORMAL_MAD)


def ransac(problem: Problem, seed: int | None) -> RobustSolution:
    """Least squares on the rows that agree with the best exact fit, the one of least median residual."""
    design, response = problem.design, problem.response
    candidates, judges = _exact_fits(problem, RANSAC_SUBSETS, seed)
    gaps = candidates.T @ design.take(judges).dense().T
    gaps -= response[judges]
    middle = min((len(judges) + design.width) // 2, len(judges) - 1)
    np.abs(gaps, out=gaps).partition(middle)
    coefficients = candidates[:, np.argmin(gaps[:, middle])]
    gaps = np.abs(response - design.times(coefficients))
    # Rousseeuw and Leroy's allowance for the rows that an exact fit has used up.
    scale = (1 + 5 / (design.rows - design.width)) * median(gaps) / NORMAL_MAD
    floor, agreeing = 1e-12 * typical_size(response), np.zeros(design.rows, dtype=bool)
    # The variance that is left of a normal once its tails are cut off.
    kept_variance = special.chdtr(3, INLIER_SDS**2) / special.chdtr(1, INLIER_SDS**2)
    for _ in range(50):
        before, agreeing = agreeing, gaps <= max(INLIER_SDS * scale, floor)
        if (before == agreeing).all():
            break
        refit = least_squares(design, response, agreeing.astype(float)).coefficients
        if np.isnan(refit).any() or agreeing.sum() <= design.width:
            break
        coefficients, gaps = refit, np.abs(response - design.times(refit))
        scale = math.sqrt(sum_of_squares(gaps[agreeing]) / (agreeing.sum() - design.width) / kept_variance)
    return RobustSolution(coefficients, scale)


def _exact_fits(problem: Problem, count: int, seed: int | None) -> tuple[Array, Array]:
    """A column for each fit through as few rows as can be: all fits, or `count` at random. Also a sample of rows."""
    design, rng = problem.design, np.random.default_rng(seed)
    rows, width = design.rows, design.width
    if width > MOST_COEFFICIENTS:
        raise FitError(
            f"Theil-Sen and RANSAC take at most {MOST_COEFFICIENTS} coefficients, not {width:,}: almost every set of "
            'that many rows holds an outlier. Use method="huber" or "bisquare".'
        )
    # Drawing from sorted rows makes the result independent of their order.
    order = np.argsort(problem.response + design.times(np.sqrt(np.arange(2.0, width + 2))))
    judges = order if rows <= RANSAC_JUDGES else order[rng.choice(rows, RANSAC_JUDGES, replace=False)]
    if math.comb(rows, width) <= count:
        subsets = order[np.array(list(itertools.combinations(range(rows), width)))]
    else:
        subsets = order[rng.integers(rows, size=(count, width))]
    fits = _solve_subsets(design, problem.response, subsets)
    if fits.shape[1] < min(30, len(subsets) / 10):
        raise FitError(
            f"Too few sets of {width} rows determine all {width} coefficients, as happens with factors of many or "
            'rare levels. Use method="huber" or "bisquare".'
        )
    return fits, judges


def _solve_subsets(design: Design, response: Array, subsets: Array) -> Array:
    """By Gram-Schmidt on all subsets at once, since LAPACK would pay a call for each. Singular ones are left out."""
    shift, width = design.centres() * design.intercept, design.width
    chosen = Problem(design, response).augmented(np.append(shift, 0)).take(subsets.T.ravel())
    columns = chosen.dense().T.reshape(width + 1, width, len(subsets))
    sizes, multiples, regular = np.einsum("jrs,jrs->js", columns, columns), [], np.ones(len(subsets), dtype=bool)
    for j in range(width):
        products = np.einsum("jrs,rs->js", columns[j:], columns[j])
        regular &= products[0] > 1e-20 * sizes[j]
        multiples.append(products[1:] / np.where(regular, products[0], np.inf))
        for later, multiple in zip(columns[j + 1 :], multiples[j], strict=True):
            later -= multiple * columns[j]
    fits = np.empty((width, len(subsets)))
    for j in reversed(range(width)):
        fits[j] = multiples[j][-1] - np.einsum("js,js->s", multiples[j][:-1], fits[j + 1 :])
    fits[0] -= shift @ fits
    return np.compress(regular, fits, axis=1)
