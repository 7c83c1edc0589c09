"""Log-likelihoods of a categorical response, with exact derivatives on the cross-product kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import special

from statreg.core.arrays import Array, plus, take
from statreg.core.design import Block, Design
from statreg.core.memory import require_columns
from statreg.core.parallel import in_threads, spans
from statreg.core.partitions import add_each
from statreg.solvers.columns import Columns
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
_SPAN_ROWS = 16_384


def thresholds_with_ends(thresholds: Array) -> Array:
    return np.concatenate([[-_FAR], thresholds, [_FAR]])


@dataclass(frozen=True, eq=False)
class LevelLikelihood(ABC):
    """`codes` give each row's level. Derivatives are summed over spans of rows, which stay within the cache."""

    design: Design
    codes: Array
    levels: int
    weights: Array

    @abstractmethod
    def start(self) -> Array: ...

    @abstractmethod
    def scores(self, position: Array) -> Array:
        """A row for each parameter, before weights."""

    @abstractmethod
    def _derivatives(self, position: Array, rows: slice) -> Derivatives: ...

    def derivatives(self, position: Array) -> Derivatives:
        # Each span makes a whole information matrix, so a wide design needs long ones.
        size = max(_SPAN_ROWS, 100 * self.design.width)
        parts = in_threads(partial(self._derivatives, position), spans(self.design.rows, size))
        return reduce(lambda total, part: Derivatives(*add_each(total, part)), parts)


@dataclass(frozen=True, eq=False)
class CumulativeLikelihood(LevelLikelihood):
    """P(level ≤ j) = F(threshold j − row × slopes). A position holds the slopes and then the thresholds."""

    offset: Array | None
    latent: Latent

    def start(self) -> Array:
        shares = np.cumsum(np.bincount(self.codes, self.weights))[:-1] / self.weights.sum()
        shift = 0.0 if self.offset is None else self.offset.mean()
        return np.append(np.zeros(self.design.width), self.latent.quantile(shares) + shift)

    def _parts(self, position: Array, design: Design, rows: slice) -> tuple[Array, Array, Array, Array, Array]:
        """Each row's chance, the distances to its two thresholds, and the densities there over that chance."""
        predictor = plus(design.times(position[: design.width]), take(self.offset, rows))
        edges, codes = thresholds_with_ends(position[design.width :]), self.codes[rows]
        low, high = edges[codes] - predictor, edges[1:][codes] - predictor
        chance = self.latent.between(low, high)
        return chance, low, high, self.latent.density(low) / chance, self.latent.density(high) / chance

    def _derivatives(self, position: Array, rows: slice) -> Derivatives:
        design, codes, weights = self.design.take(rows), self.codes[rows], self.weights[rows]
        chance, low, high, at_low, at_high = self._parts(position, design, rows)
        width, every = design.width, np.arange(self.levels)
        indicators = Design(design.rows, (Block(every, None, codes, self.levels, every),))
        columns = Columns(design.join(indicators))
        both = weights * at_low * at_high
        bend_low = weights * at_low * (at_low + self.latent.log_slope(low))
        bend_high = weights * at_high * (at_high - self.latent.log_slope(high))
        # Level j has threshold j above it and threshold j - 1 below it.
        lower, upper = columns.gram(bend_low - both), columns.gram(bend_high - both)
        cross = -(upper[:width, width:-1] + lower[:width, width + 1 :])
        by_level = [
            np.bincount(codes, x, self.levels) for x in (bend_low, bend_high, both, weights * at_low, weights * at_high)
        ]
        own = (
            np.diag(by_level[0][1:] + by_level[1][:-1]) - np.diag(by_level[2][1:-1], 1) - np.diag(by_level[2][1:-1], -1)
        )
        information = np.block([[(lower + upper)[:width, :width], cross], [cross.T, own]])
        gradient = np.append(
            columns.transposed_times(weights * (at_low - at_high))[:width], by_level[4][:-1] - by_level[3][1:]
        )
        return Derivatives(weighted_sum(np.log(chance), weights), gradient, information)

    def scores(self, position: Array) -> Array:
        require_columns(self.design.rows, len(position))
        *_, at_low, at_high = self._parts(position, self.design, slice(None))
        above = np.arange(self.levels - 1)[:, None]
        by_threshold = (self.codes == above) * at_high - (self.codes == above + 1) * at_low
        return np.vstack([self.design.dense().T * (at_low - at_high), by_threshold])


def level_chances(design: Design | Columns, coefficients: Array) -> Array:
    """A row for each level, from a row of coefficients for each level but the first."""
    others = list(map(design.times, coefficients))
    chances = np.array([np.zeros_like(others[0]), *others])
    chances -= chances.max(axis=0)
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=0)
    return chances


@dataclass(frozen=True, eq=False)
class MultinomialLikelihood(LevelLikelihood):
    """A position holds the coefficients of each level but the first, in turn."""

    def start(self) -> Array:
        return np.zeros((self.levels - 1) * self.design.width)

    def _chances(self, position: Array, design: Design | Columns, codes: Array) -> tuple[Array, Array]:
        chances = level_chances(design, position.reshape(self.levels - 1, -1))
        return chances, (codes == np.arange(1, self.levels)[:, None]) - chances[1:]

    def _derivatives(self, position: Array, rows: slice) -> Derivatives:
        columns, codes, weights = Columns(self.design.take(rows)), self.codes[rows], self.weights[rows]
        chances, residuals = self._chances(position, columns, codes)
        width, others = self.design.width, self.levels - 1
        information, own = np.empty((others, width, others, width)), np.zeros((self.levels, width, width))
        for j in range(others):
            # A level's own block is the sum of those it shares with the others, so nothing cancels.
            shared = columns.grams(chances[: j + 1] * (weights * chances[j + 1]))
            own[: j + 1] += shared
            own[j + 1] += shared.sum(axis=0)
            information[:j, :, j] = information[j, :, :j].transpose(1, 0, 2)[:] = -shared[1:]
        information[range(others), :, range(others)] = own[1:]
        gradient = np.concatenate([columns.transposed_times(row) for row in residuals * weights])
        value = weighted_sum(np.log(chances[codes, np.arange(len(codes))]), weights)
        return Derivatives(value, gradient, information.reshape(len(gradient), -1))

    def scores(self, position: Array) -> Array:
        require_columns(self.design.rows, len(position))
        residuals = self._chances(position, self.design, self.codes)[1]
        return np.asarray((residuals[:, None] * self.design.dense().T).reshape(len(position), -1))
