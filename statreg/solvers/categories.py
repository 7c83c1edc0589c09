"""Log-likelihoods of a categorical response, with exact derivatives on the cross-product kernel."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.design import Block, Design
from statreg.core.memory import require_columns
from statreg.solvers.crossprod import gram, transposed_times
from statreg.solvers.deviances import weighted_sum
from statreg.solvers.newton import Derivatives

_Curve = Callable[[Array], Array]


@dataclass(frozen=True)
class Latent:
    """A distribution for the error behind an ordered response. `log_slope` is the derivative of its log density."""

    below: _Curve
    above: _Curve
    density: _Curve
    log_slope: _Curve
    quantile: _Curve

    def between(self, low: Array, high: Array) -> Array:
        """From the nearer tail, where the difference keeps its digits."""
        return np.where(low > 0, self.above(low) - self.above(high), self.below(high) - self.below(low))

    def mirrored(self) -> "Latent":
        return Latent(
            lambda z: self.above(-z),
            lambda z: self.below(-z),
            lambda z: self.density(-z),
            lambda z: -self.log_slope(-z),
            lambda p: -self.quantile(1 - p),
        )


def _symmetric(below: _Curve, density: _Curve, log_slope: _Curve, quantile: _Curve) -> Latent:
    return Latent(below, lambda z: below(-z), density, log_slope, quantile)


_CLOGLOG = Latent(
    lambda z: -np.expm1(-np.exp(z)),
    lambda z: np.exp(-np.exp(z)),
    lambda z: np.exp(z - np.exp(z)),
    lambda z: -np.expm1(np.minimum(z, 700)),
    lambda p: np.log(-np.log1p(-p)),
)
LATENTS = {
    "logit": _symmetric(special.expit, lambda z: 0.25 / np.cosh(z / 2) ** 2, lambda z: -np.tanh(z / 2), special.logit),
    "probit": _symmetric(special.ndtr, lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi), np.negative, special.ndtri),
    "cloglog": _CLOGLOG,
    "loglog": _CLOGLOG.mirrored(),
    "cauchit": _symmetric(
        lambda z: np.arctan2(1, -z) / np.pi,
        lambda z: 1 / (np.pi * (1 + z * z)),
        lambda z: -2 * z / (1 + z * z),
        lambda p: np.tan(np.pi * (p - 0.5)),
    ),
}
# Stands for an infinite threshold, without the NaN of infinity times zero.
_FAR = 1e100


def thresholds_with_ends(thresholds: Array) -> Array:
    return np.concatenate([[-_FAR], thresholds, [_FAR]])


@dataclass(frozen=True, eq=False)
class CumulativeLikelihood:
    """P(level ≤ j) = F(threshold j − row × slopes). A position holds the slopes and then the thresholds."""

    design: Design
    codes: Array
    levels: int
    weights: Array
    offset: Array | float
    latent: Latent

    def start(self) -> Array:
        shares = np.cumsum(np.bincount(self.codes, self.weights))[:-1] / self.weights.sum()
        return np.append(np.zeros(self.design.width), self.latent.quantile(shares) + np.mean(self.offset))

    def _parts(self, position: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Each row's chance, the distances to its two thresholds, and the densities there over that chance."""
        slopes, thresholds = np.split(position, [self.design.width])
        predictor, edges = self.design.times(slopes) + self.offset, thresholds_with_ends(thresholds)
        low, high = edges[self.codes] - predictor, edges[1:][self.codes] - predictor
        chance = self.latent.between(low, high)
        return chance, low, high, self.latent.density(low) / chance, self.latent.density(high) / chance

    @cached_property
    def _with_levels(self) -> Design:
        every = np.arange(self.levels)
        return self.design.join(Design(self.design.rows, (Block(every, None, self.codes, self.levels, every),)))

    def derivatives(self, position: Array) -> Derivatives:
        chance, low, high, at_low, at_high = self._parts(position)
        weights, width = self.weights, self.design.width
        both = weights * at_low * at_high
        bend_low = weights * at_low * (at_low + self.latent.log_slope(low))
        bend_high = weights * at_high * (at_high - self.latent.log_slope(high))
        # Level j has threshold j above it and threshold j - 1 below it.
        lower, upper = gram(self._with_levels, bend_low - both), gram(self._with_levels, bend_high - both)
        cross = -(upper[:width, width:-1] + lower[:width, width + 1 :])
        by_level = [
            np.bincount(self.codes, x) for x in (bend_low, bend_high, both, weights * at_low, weights * at_high)
        ]
        own = (
            np.diag(by_level[0][1:] + by_level[1][:-1]) - np.diag(by_level[2][1:-1], 1) - np.diag(by_level[2][1:-1], -1)
        )
        information = np.block([[(lower + upper)[:width, :width], cross], [cross.T, own]])
        gradient = np.append(
            transposed_times(self.design, weights * (at_low - at_high)), by_level[4][:-1] - by_level[3][1:]
        )
        return Derivatives(weighted_sum(np.log(chance), weights), gradient, information)

    def scores(self, position: Array) -> Array:
        """A row for each parameter, before weights."""
        require_columns(self.design.rows, len(position))
        *_, at_low, at_high = self._parts(position)
        above = np.arange(self.levels - 1)[:, None]
        by_threshold = (self.codes == above) * at_high - (self.codes == above + 1) * at_low
        return np.vstack([self.design.dense().T * (at_low - at_high), by_threshold])


def level_chances(design: Design, coefficients: Array) -> Array:
    """A row for each level, from a row of coefficients for each level but the first."""
    return np.asarray(special.softmax([np.zeros(design.rows), *map(design.times, coefficients)], axis=0))


@dataclass(frozen=True, eq=False)
class MultinomialLikelihood:
    """A position holds the coefficients of each level but the first, in turn."""

    design: Design
    codes: Array
    levels: int
    weights: Array

    def start(self) -> Array:
        return np.zeros((self.levels - 1) * self.design.width)

    def _chances(self, position: Array) -> tuple[Array, Array]:
        chances = level_chances(self.design, position.reshape(self.levels - 1, -1))
        return chances, (self.codes == np.arange(1, self.levels)[:, None]) - chances[1:]

    def derivatives(self, position: Array) -> Derivatives:
        (chances, residuals), width, others = self._chances(position), self.design.width, self.levels - 1
        information = np.empty((others, width, others, width))
        for j, k in itertools.combinations_with_replacement(range(others), 2):
            block = gram(
                self.design, self.weights * chances[j + 1] * (1 - chances[k + 1] if j == k else chances[k + 1])
            )
            information[j, :, k] = information[k, :, j] = block if j == k else -block
        gradient = np.concatenate([transposed_times(self.design, self.weights * row) for row in residuals])
        value = weighted_sum(np.log(chances[self.codes, np.arange(len(self.codes))]), self.weights)
        return Derivatives(value, gradient, information.reshape(len(gradient), -1))

    def scores(self, position: Array) -> Array:
        """A row for each parameter, before weights."""
        require_columns(self.design.rows, len(position))
        return np.asarray((self._chances(position)[1][:, None] * self.design.dense().T).reshape(len(position), -1))
