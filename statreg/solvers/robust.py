"""Regressions that resist outlying rows: M-estimates, Theil-Sen and RANSAC."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.solvers.least_squares import Problem, least_squares

MAX_ITERATIONS = 500
# The median absolute value of a standard normal, to the digits that MASS uses.
NORMAL_MAD = 0.6745
THEIL_SEN_SUBSETS, RANSAC_SUBSETS, RANSAC_JUDGES = 5000, 1000, 500
ALL_PAIRS_ROWS, MOST_COEFFICIENTS = 1000, 30
INLIER_SDS = 2.5


def norm_named(method: str, tuning: float | None) -> Any:
    """statsmodels' weights and psi function. Their default constants give 95% efficiency under normal errors."""
    from statsmodels.robust import norms

    return {"huber": norms.HuberT, "bisquare": norms.TukeyBiweight}[method](*([] if tuning is None else [tuning]))


@dataclass(frozen=True, eq=False)
class RobustSolution:
    coefficients: Array
    scale: float
    converged: bool = True


def m_estimate(problem: Problem, start: Array, norm: Any) -> RobustSolution:
    """Reweighted least squares, with the scale set afresh to the residuals' median size. Columns must be distinct."""
    design, response = problem.design, problem.response
    root = None if problem.weights is None else np.sqrt(problem.weights)
    coefficients, residuals = start, np.asarray(product(response - design.times(start), root))
    floor = 1e-13 * math.sqrt(sum_of_squares(response, problem.weights) / design.rows)
    for _ in range(MAX_ITERATIONS):
        scale = float(np.median(np.abs(residuals))) / NORMAL_MAD
        if scale <= floor:
            return RobustSolution(coefficients, 0.0)
        coefficients = least_squares(
            design, response, product(norm.weights(residuals / scale), problem.weights)
        ).coefficients
        if np.isnan(coefficients).any():
            raise FitError('Some term has only rows that the bisquare rejects as outlying. Use method="huber".')
        before, residuals = residuals, np.asarray(product(response - design.times(coefficients), root))
        # A step is measured in standard errors, which a few vast residuals cannot inflate.
        if math.sqrt(sum_of_squares(residuals - before)) <= 1e-8 * scale + floor * math.sqrt(design.rows):
            return RobustSolution(coefficients, scale)
    return RobustSolution(coefficients, scale, converged=False)


def theil_sen(problem: Problem, seed: int | None) -> RobustSolution:
    """Each slope is its median over exact fits to few rows. With one predictor, that is Sen's (1968) estimate."""
    design = problem.design
    if design.intercept and design.width == 2 and design.rows <= ALL_PAIRS_ROWS:
        runs, rises = (np.subtract.outer(values, values) for values in (design.dense()[:, 1], problem.response))
        coefficients = np.array([0, np.median(rises[runs > 0] / runs[runs > 0])])
    else:
        coefficients = np.median(_exact_fits(problem, THEIL_SEN_SUBSETS, seed)[0], axis=0)
    residuals = problem.response - design.times(coefficients)
    if design.intercept:
        middle = np.median(residuals)
        coefficients[0], residuals = coefficients[0] + middle, residuals - middle
    return RobustSolution(coefficients, float(np.median(np.abs(residuals))) / NORMAL_MAD)


def ransac(problem: Problem, seed: int | None) -> RobustSolution:
    """Least squares on the rows that agree with the best exact fit, the one of least median residual."""
    design, response = problem.design, problem.response
    candidates, judges = _exact_fits(problem, RANSAC_SUBSETS, seed)
    gaps = np.abs(response[judges] - candidates @ design.take(judges).dense().T)
    middle = min((len(judges) + design.width) // 2, len(judges) - 1)
    coefficients = candidates[np.argmin(np.partition(gaps, middle, axis=1)[:, middle])]
    gaps = np.abs(response - design.times(coefficients))
    # Rousseeuw and Leroy's allowance for the rows that an exact fit has used up.
    scale = (1 + 5 / (design.rows - design.width)) * float(np.median(gaps)) / NORMAL_MAD
    floor, agreeing = 1e-12 * float(np.median(np.abs(response))), np.zeros(design.rows, dtype=bool)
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
    """Fits through as many rows as there are columns: all of them, or `count` at random. Also a sample of the rows."""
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
    if len(fits) < min(30, len(subsets) / 10):
        raise FitError(
            f"Too few sets of {width} rows determine all {width} coefficients, as happens with factors of many or "
            'rare levels. Use method="huber" or "bisquare".'
        )
    return fits, judges


def _solve_subsets(design: Design, response: Array, subsets: Array) -> Array:
    """Singular subsets are left out."""
    shift = design.centres() * design.intercept
    matrices = design.shifted(shift).take(subsets.ravel()).dense().reshape(*subsets.shape, design.width)
    sizes = np.maximum(np.abs(matrices).max(axis=1), 1e-300)
    matrices /= sizes[:, None]
    regular = np.abs(np.linalg.det(matrices)) > 1e-12
    fits = np.linalg.solve(matrices[regular], response[subsets[regular], None])[..., 0] / sizes[regular]
    fits[:, 0] -= fits @ shift
    return np.asarray(fits)
