"""Criteria for the smoothing parameters, with their derivatives, and Newton's method on them (Wood 2008, 2011).

Every penalty is diagonal, so all but the effect of changing weights is work on p × p matrices.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from statreg.core.arrays import Array
from statreg.solvers.penalised import IndefiniteError, Inverse

MAX_ITERATIONS = 200
LONGEST_STEP = 5.0


class MovingWeights(Protocol):
    """How a GLM's working weights follow its coefficients."""

    def trace_gradient(self, matrix: Array, *, expected: bool = False) -> Array:
        """The gradient of trace(matrix X'WX) in the coefficients, for the observed or the expected weights."""

    def determinant_curvature(self, point: "Penalised") -> Array | float:
        """What the weights add to the Hessian of the log determinant."""


@dataclass(frozen=True, eq=False)
class Penalised:
    """The fit at one set of smoothing parameters. Each row of `penalties` is a diagonal times its parameter.

    `inverse` is from the observed information, and `expected_inverse` from the expected.
    """

    penalties: Array
    coefficients: Array
    deviance: float
    inverse: Inverse
    expected_inverse: Inverse
    weights: MovingWeights | None = None

    @cached_property
    def diagonal(self) -> Array:
        return np.asarray(self.penalties.sum(axis=0))

    @cached_property
    def pulls(self) -> Array:
        return np.asarray(self.penalties * self.coefficients)

    @cached_property
    def slopes(self) -> Array:
        """The coefficients' derivatives, a row for each log smoothing parameter."""
        return np.asarray(-self.pulls @ self.inverse.matrix)

    @cached_property
    def weight_gradient(self) -> Array:
        return (
            np.zeros(len(self.diagonal)) if self.weights is None else self.weights.trace_gradient(self.inverse.matrix)
        )

    def along_second_slopes(self, vector: Array) -> Array:
        """`vector` times the coefficients' second derivatives, with the weights held fixed."""
        cross = (self.penalties * (self.inverse.matrix @ vector)) @ self.slopes.T
        return np.asarray(np.diag(self.slopes @ vector) - cross - cross.T)


@dataclass(frozen=True, eq=False)
class Score:
    """A criterion on the scale of a negative log-likelihood. `dispersion` is the one that REML implies."""

    point: Penalised
    value: float
    gradient: Array
    hessian: Array
    dispersion: float = math.nan
    source: Any = None


@dataclass(frozen=True, eq=False)
class Criterion:
    """REML or GCV, which is UBRE when the dispersion is `known` to be 1.

    `saturated` is the saturated log-likelihood as a function of the log dispersion, where that is not as the normal's.
    """

    method: str
    rows: int
    known: bool
    saturated: Callable[[float], float] | None = None

    def __call__(self, point: Penalised) -> Score:
        return self._reml(point) if self.method == "REML" else self._gcv(point)

    def _reml(self, point: Penalised) -> Score:
        penalties, covariance, penalised = point.penalties, point.inverse.matrix, point.diagonal > 0
        roughness = point.pulls @ point.coefficients
        free = point.inverse.root.shape[1] - int(penalised.sum())
        value, dispersion, sharpness = self._profile(point.deviance + roughness.sum(), free)
        shares = penalties[:, penalised] / point.diagonal[penalised]
        value += (point.inverse.log_determinant - np.log(point.diagonal[penalised]).sum()) / 2
        gradient = roughness / dispersion + penalties @ covariance.diagonal() - shares.sum(axis=1)
        hessian = np.diag(gradient) + shares @ shares.T - penalties @ covariance**2 @ penalties.T
        hessian += 2 * point.pulls @ point.slopes.T / dispersion
        hessian -= np.outer(roughness / dispersion, roughness / dispersion) / (2 * sharpness)
        if point.weights is not None:
            gradient += point.slopes @ point.weight_gradient
            hessian += point.weights.determinant_curvature(point)
        return Score(point, float(value), gradient / 2, hessian / 2, dispersion)

    def _profile(self, deviance: float, free: int) -> tuple[float, float, float]:
        """The terms that hold the dispersion, at its best; that dispersion; and their curvature in its log."""
        if self.known:
            return deviance / 2, 1.0, math.inf
        df = max(self.rows - free, 1)
        log_dispersion = math.log(deviance / df)
        if self.saturated is None:
            return df * (1 + log_dispersion) / 2, deviance / df, df / 2
        for _ in range(50):
            below, middle, above = (self.saturated(log_dispersion + shift) for shift in (-0.01, 0, 0.01))
            misfit = deviance / 2 / math.exp(log_dispersion)
            slope = -misfit - (above - below) / 0.02 - free / 2
            sharpness = max(misfit - (above - 2 * middle + below) / 1e-4, misfit / 10)
            if abs(slope) < 1e-9 * sharpness:
                break
            log_dispersion -= min(max(slope / sharpness, -1), 1)
        return misfit - middle - free * log_dispersion / 2, math.exp(log_dispersion), sharpness

    def _gcv(self, point: Penalised) -> Score:
        penalties, covariance, slopes = point.penalties, point.expected_inverse.matrix, point.slopes
        shrunk = (covariance * point.diagonal) @ covariance
        edf = point.inverse.root.shape[1] - point.diagonal @ covariance.diagonal()
        edf_slope = penalties @ (shrunk.diagonal() - covariance.diagonal())
        edf_bend = np.diag(edf_slope) + 2 * penalties @ (covariance * (covariance - shrunk)) @ penalties.T
        if point.weights is not None:
            edf_slope += slopes @ point.weights.trace_gradient(shrunk, expected=True)
        pull = point.pulls.sum(axis=0)
        slope = -2 * slopes @ pull
        bend = -2 * (slopes @ (point.pulls + slopes * point.diagonal).T + point.along_second_slopes(pull))
        if self.known:
            return Score(point, point.deviance / 2 + edf, slope / 2 + edf_slope, bend / 2 + edf_bend)
        deviance, left, half = point.deviance, self.rows - edf, self.rows / 2
        value = math.log(deviance) - 2 * math.log(left) if left > 0 else math.inf
        gradient = slope / deviance + 2 * edf_slope / left
        hessian = bend / deviance - np.outer(slope / deviance, slope / deviance)
        hessian += 2 * edf_bend / left + 2 * np.outer(edf_slope, edf_slope) / left**2
        return Score(point, half * value, half * gradient, half * hessian)


Evaluate = Callable[[Array, Score | None, Array | None], Score]


def minimise(evaluate: Evaluate, start: Array, centre: Array, tolerance: float) -> tuple[Array, Score, bool]:
    """The best log smoothing parameters, their score, and whether the search converged.

    `evaluate` also gets the score before and the step from there. The search stays within a wide box about `centre`.
    """
    here, score, low, high = start, evaluate(start, None, None), centre - 25, centre + 30
    for _ in range(MAX_ITERATIONS):
        gradient = np.where(np.where(score.gradient > 0, here <= low, here >= high), 0.0, score.gradient)
        if np.abs(gradient).max(initial=0) <= tolerance:
            return here, score, True
        step = _newton_step(gradient, score.hessian, np.abs(gradient) > tolerance / 10)
        for _ in range(12):
            there = np.clip(here + step, low, high)
            try:
                trial = evaluate(there, score, there - here)
                # Within rounding error of the value, only the gradient can tell better from worse.
                level = trial.value < score.value + tolerance and np.abs(trial.gradient).sum() < np.abs(gradient).sum()
                if trial.value < score.value or level:
                    break
            except IndefiniteError:
                pass
            step /= 3
        else:
            return here, score, bool(np.abs(gradient).max() < 0.05)
        here, score = there, trial
    return here, score, bool(np.abs(score.gradient).max() < 0.05)


def _newton_step(gradient: Array, hessian: Array, moving: Array) -> Array:
    values, vectors = np.linalg.eigh(hessian[moving][:, moving])
    values = np.maximum(np.abs(values), 1e-9 * np.abs(values).max() + 1e-300)
    step = np.zeros(len(gradient))
    step[moving] = -vectors @ np.clip((gradient[moving] @ vectors) / values, -LONGEST_STEP, LONGEST_STEP)
    # Towards a straight line the criterion decays exponentially, and Newton would creep there in steps of 1.
    step[(np.abs(step - 1) < 0.1) & (np.abs(gradient) < 0.02)] *= 3
    return step * min(1.0, LONGEST_STEP / np.abs(step).max())
