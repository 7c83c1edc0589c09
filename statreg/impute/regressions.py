"""Posterior draws for small regressions. Matrices have one predictor a row, with the intercept first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from statreg.core.arrays import Array
from statreg.core.design import chunk_rows
from statreg.core.parallel import spans
from statreg.solvers.triangular import ordered_cholesky, solve_upper

# Normal priors on the log odds keep separated levels finite. A slope is per level, or per mean absolute deviation.
SLOPE_PRIOR_SD, INTERCEPT_PRIOR_SD = 2.5, 10.0
# The squared length of a last Newton step, in posterior SDs. What remains after it is far shorter.
CLOSE_ENOUGH = 0.1
# How far the log odds may move before the curvature must be found again.
STALE_DISTANCE = 0.1
MOST_STEPS = 50

Curvature = Callable[[], Array]
Likelihood = Callable[[Array], tuple[float, Array, Curvature]]


@dataclass(frozen=True, eq=False)
class LinearDraw:
    """Least-squares `estimates`, and `coefficients` and `sigma` from the posterior, over all the Gram's columns."""

    estimates: Array
    coefficients: Array
    sigma: float
    estimated_sigma: float


def factor_gram(gram: Array, columns: Array) -> tuple[Array, Array]:
    """Those of the columns that do not repeat earlier ones, and the Cholesky factor of their cross-products."""
    columns = columns[gram.diagonal()[columns] > 1e-9]
    block = gram.take(columns, axis=0).take(columns, axis=1)
    scale = np.sqrt(block.diagonal())
    block /= scale
    block /= scale[:, None]
    kept, root = ordered_cholesky(block)
    return columns[kept], root * scale[kept]


def draw_linear(gram: Array, columns: Array, target: int, rng: np.random.Generator) -> LinearDraw:
    """Under the usual flat prior. `gram[0, 0]` counts the rows."""
    kept, root = factor_gram(gram, columns)
    effects = solve_upper(root, gram[target, kept], transposed=True)
    unexplained, df = max(gram[target, target] - effects @ effects, 0.0), max(gram[0, 0] - len(kept), 1)
    sigma = float(np.sqrt(unexplained / rng.chisquare(df)))
    estimates, coefficients = np.zeros((2, len(gram)))
    estimates[kept] = solve_upper(root, effects)
    coefficients[kept] = solve_upper(root, effects + sigma * rng.standard_normal(len(kept)))
    return LinearDraw(estimates, coefficients, sigma, float(np.sqrt(unexplained / df)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The normal approximation at the `mode`; `root` is the Cholesky factor of its precision."""

    mode: Array
    root: Array
    prior_precision: Array

    def draw(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.mode + solve_upper(self.root, rng.standard_normal(len(self.mode))))

    def held_by_prior(self) -> Array:
        """The large slopes that the data does little to bound: the mark of separation."""
        large = np.flatnonzero((np.abs(self.mode) > SLOPE_PRIOR_SD) & (self.prior_precision == SLOPE_PRIOR_SD**-2))
        columns = solve_upper(self.root, np.equal.outer(np.arange(len(self.mode)), large) * 1.0, transposed=True)
        return np.asarray(large[(columns**2).sum(axis=0) * self.prior_precision[large] > 0.1])


def _maximise(likelihood: Likelihood, start: Array, precision: Array) -> Posterior:
    """Newton's method. A curvature serves for several steps while they shrink quickly, as after a warm start."""

    def penalised(position: Array) -> tuple[float, Array, Curvature]:
        value, gradient, curvature = likelihood(position)
        return value - precision @ position**2 / 2, gradient - precision * position, curvature

    position, anchor, root, last = start, start, np.empty(0), 0.0
    value, gradient, curvature = penalised(position)
    for _ in range(MOST_STEPS):
        scaled = solve_upper(root, gradient, transposed=True) if root.size else gradient
        stale = not root.size or np.linalg.norm(position - anchor) > STALE_DISTANCE
        if stale or scaled @ scaled > max(last / 50, CLOSE_ENOUGH):
            anchor, root = position, linalg.cholesky(curvature() + np.diag(precision), check_finite=False)
            scaled = solve_upper(root, gradient, transposed=True)
        step, last = solve_upper(root, scaled), float(scaled @ scaled)
        if last < CLOSE_ENOUGH:
            return Posterior(position + step, root, precision)
        for _ in range(30):
            if (trial := penalised(position + step))[0] >= value:
                break
            step /= 2
        else:
            break
        position, (value, gradient, curvature) = position + step, trial
    return Posterior(position, root, precision)


def multinomial_log_chances(coefficients: Array, predictors: Array) -> Array:
    """A row for each class. The first class is the reference."""
    scores = coefficients.reshape(-1, len(predictors)) @ predictors
    return np.asarray(special.log_softmax(np.vstack([np.zeros(scores.shape[1]), scores]), axis=0))


def fit_multinomial(predictors: Array, shares: Array, start: Array | None = None) -> Posterior:
    """`shares` has a row for each class but the reference: indicators, or chances. Two classes give a logit."""
    (width, rows), classes = predictors.shape, len(shares)
    totals = (shares @ predictors.T).ravel()
    chunks = spans(rows, chunk_rows(width * classes * 4))

    def likelihood(position: Array) -> tuple[float, Array, Curvature]:
        chances = position.reshape(classes, width) @ predictors
        top = np.maximum(chances.max(axis=0), 0) if chances.max() > 500 else 0.0
        chances -= top
        np.exp(chances, out=chances)
        sums = chances.sum(axis=0) + np.exp(-top)
        chances /= sums

        def curvature() -> Array:
            result = np.zeros((classes * width,) * 2)
            for part in chunks:
                block = predictors[:, part]
                if classes == 1:
                    scaled = block * np.sqrt(chances[0, part] * (1 - chances[0, part]))
                    result += scaled @ scaled.T
                    continue
                scaled = (chances[:, None, part] * block).reshape(classes * width, -1)
                result -= scaled @ scaled.T
                result += linalg.block_diag(*(scaled @ block.T).reshape(classes, width, width))
            return result

        value = totals @ position - np.log(sums).sum() - np.sum(top)
        return float(value), totals - (chances @ predictors.T).ravel(), curvature

    if start is None:
        counts = shares.sum(axis=1)
        start = np.zeros(classes * width)
        start[::width] = np.log((counts + 0.5) / (rows - counts.sum() + 0.5))
    precision = np.tile([INTERCEPT_PRIOR_SD**-2, *[SLOPE_PRIOR_SD**-2] * (width - 1)], classes)
    return _maximise(likelihood, start, precision)


def ordinal_log_chances(coefficients: Array, predictors: Array) -> Array:
    """A row for each class. The coefficients are the thresholds and then the slopes."""
    count = len(coefficients) - len(predictors) + 1
    below = special.expit(np.sort(coefficients[:count])[:, None] - coefficients[count:] @ predictors[1:])
    return np.asarray(np.log(np.diff(below, axis=0, prepend=0, append=1)))


def fit_ordinal(predictors: Array, codes: Array, classes: int, start: Array | None = None) -> Posterior:
    """Proportional odds. Every class must occur."""
    slopes, count = predictors[1:], classes - 1

    def by_class(values: Array) -> Array:
        return np.bincount(codes, values, classes)

    def likelihood(position: Array) -> tuple[float, Array, Curvature]:
        if (np.diff(position[:count]) <= 0).any():
            return -np.inf, position, lambda: position
        edges, odds = np.exp(-np.r_[-np.inf, position[:count], np.inf]), np.exp(position[count:] @ slopes)
        upper, lower = 1 / (1 + odds * edges[1:][codes]), 1 / (1 + odds * edges[:-1][codes])
        # The chance is upper × (1 − lower) × gap, and the gap reads the thresholds alone.
        ratio = edges[1:] / edges[:-1]
        sizes = np.bincount(codes, minlength=classes)
        value = np.log(upper * (1 - lower)).sum() + sizes @ np.log1p(-ratio)
        pull = sizes * ratio / (1 - ratio)
        thresholds = (by_class(1 - upper) + pull)[:-1] - (by_class(lower) + pull)[1:]

        def curvature() -> Array:
            above, below, stiffness = upper * (1 - upper), lower * (1 - lower), pull / (1 - ratio)
            corner = np.diag((by_class(above) + stiffness)[:-1] + (by_class(below) + stiffness)[1:])
            corner -= np.diag(stiffness[1:-1], 1) + np.diag(stiffness[1:-1], -1)
            members = np.equal.outer(np.arange(classes), codes)
            across = -(members[:-1] * above + members[1:] * below) @ slopes.T
            scaled = slopes * np.sqrt(above + below)
            return np.block([[corner, across], [across.T, scaled @ scaled.T]])

        return float(value), np.r_[thresholds, slopes @ (upper + lower - 1)], curvature

    if start is None or (np.diff(start[:count]) <= 0).any():
        shares = np.cumsum(np.bincount(codes, minlength=classes) + 0.5) / (len(codes) + classes / 2)
        start = np.r_[special.logit(shares[:-1]), np.zeros(len(slopes))]
    precision = np.r_[np.full(count, INTERCEPT_PRIOR_SD**-2), np.full(len(slopes), SLOPE_PRIOR_SD**-2)]
    return _maximise(likelihood, start, precision)


def choose(log_weights: Array, rng: np.random.Generator) -> Array:
    """For each column, a row drawn in proportion to its weight."""
    running = np.cumsum(np.exp(log_weights - log_weights.max(axis=0)), axis=0)
    return np.asarray((running < rng.random(running.shape[1]) * running[-1]).sum(axis=0))
