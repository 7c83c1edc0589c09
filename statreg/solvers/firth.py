"""Firth's (1993) correction: the likelihood times Jeffreys' prior, whose maximum is finite under separation."""

from dataclasses import replace
from typing import Any

import numpy as np

from statreg.core.arrays import Array, plus
from statreg.core.design import Design
from statreg.solvers.crossprod import row_quadratic_forms
from statreg.solvers.families import Family
from statreg.solvers.irls import IrlsResult, Iterate, Observations, Step, irls, linearise
from statreg.solvers.least_squares import Problem, Rows, Solution, least_squares

FIRTH_LINKS = {"binomial": ("logit", "probit", "cloglog", "cauchit"), "poisson": ("log",)}


class FirthStep(Step):
    """The penalty is −log det X'WX for the `full` design, which outlasts a profile's dropping of a column."""

    def __init__(self, rows: Observations, family: Family, full: Design) -> None:
        self.rows, self.family, self.full = rows, family, full
        self._latest: tuple[Array | None, Solution | None] = None, None

    def _information(self, position: Array | None, weights: Array) -> Solution:
        known, solution = self._latest
        if solution is None or known is not position:
            solution = least_squares(self.full, np.zeros(self.full.rows), weights)
            self._latest = position, solution
        return solution

    def penalty(self, position: Array) -> float:
        weights = linearise(self.rows, self.family, self.rows.design.times(position)).weights
        if not np.isfinite(weights).all():
            return np.inf
        information = self._information(position, weights)
        if information.rank < self.full.width:
            return 1e300
        return float(-2 * np.log(np.abs(information.root.diagonal())).sum())

    def adjusted_scores(self, iterate: Iterate) -> tuple[Array, Array]:
        """Each row's score in the penalised likelihood, and its leverage."""
        at, link = iterate.held, self.family.link
        information = self._information(iterate.position, at.weights)
        hat = at.weights * row_quadratic_forms(information.conditioner.apply(self.full), information.bread)
        # The slope of the log working weight in the predictor.
        if self.family.link_name in ("log", "logit"):
            slope = 1 - 2 * at.mean if self.family.link_name == "logit" else np.ones_like(hat)
        else:
            predictor = plus(at.predictor, self.rows.offset)
            first = link.inverse_deriv(predictor)
            slope = 2 * link.inverse_deriv2(predictor) / first - first * (1 - 2 * at.mean) / (at.mean * (1 - at.mean))
            slope[~np.isfinite(slope)] = 0
        return at.weights * at.residuals + hat * slope / 2, hat

    def solve(self, working: Rows) -> tuple[Array, Any]:
        if not isinstance(working, Iterate):
            return super().solve(working)
        scores, hat = self.adjusted_scores(working)
        # In a binomial model the prior acts as `hat` more trials, and steps that ignored them would overshoot.
        weights = working.held.weights
        if self.family.outcome == "binary":
            weights = weights * (1 + (hat if self.rows.weights is None else hat / self.rows.weights))
        return super().solve(Problem(self.rows.design, working.held.predictor + scores / weights, weights))


def firth(rows: Observations, family: Family) -> IrlsResult:
    """Its solution holds the expected information at the estimates."""
    kept = least_squares(rows.design, rows.response, rows.weights).kept
    result = irls(rows, family, FirthStep(rows, family, rows.design.select(kept)))
    solution = least_squares(rows.design, result.working.predictor, result.working.weights)
    return replace(result, solution=solution, drift=None)
