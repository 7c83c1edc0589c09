"""Robust covariances for fits whose scores are not those of a least-squares problem on their own rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statreg.core.errors import UnsupportedError, recording
from statreg.core.estimates import Estimates
from statreg.core.training import Training, WorkingProblem
from statreg.inference.covariance import CovarianceChoice, classical, estimates_with
from statreg.inference.wald import columns_test
from statreg.models.parametric import ParametricFit
from statreg.solvers.least_squares import Solution


def estimates_on(fit: ParametricFit, training: Training, choice: CovarianceChoice) -> Estimates:
    """The fit's estimates, with a sandwich from these rows' working problem. A bootstrap refits the fit's own rows."""
    return estimates_with(fit if choice.kind == "bootstrap" else replace(fit, training=training), choice)


def trailing_test(
    fit: ParametricFit, training: Training, solution: Solution, first: int, choice: CovarianceChoice
) -> tuple[float, int, float, float]:
    """F, its two degrees of freedom and its p-value, for the columns from `first` on in an auxiliary regression.

    `training.working` is that regression's, and `fit` lends its columns for any clusters.
    """
    working = training.working
    assert working is not None
    names = tuple(map(str, range(len(solution.coefficients))))
    df = float(working.design.rows - working.parameters)
    plain = Estimates(names, solution.coefficients, classical(working), df, {})
    if choice.kind == "bootstrap":
        choice = CovarianceChoice("HC1", choice.cluster)
    # Doubts about the clusters have been raised for the fit itself.
    with recording(quiet=True):
        estimates = estimates_with(
            replace(fit, estimates=plain, training=replace(training, design=working.design)), choice
        )
    statistic, p_value = columns_test(estimates, np.arange(first, len(names)))
    return statistic, int(np.count_nonzero(solution.kept >= first)), float(np.min(estimates.df)), p_value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoredFit(ParametricFit):
    """Its `training` has no working problem, because leverage and residual tests would mean nothing."""

    @abstractmethod
    def score_problem(self) -> WorkingProblem:
        """Only its scores and its bread are read."""

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        if choice.is_default or choice.kind == "bootstrap":
            return super().with_covariance(choice)
        if choice.kind in ("HC2", "HC3"):
            raise UnsupportedError(
                f'This model ({self.title}) has no leverage, which "{choice.kind}" needs. Use "HC1".'
            )
        training = replace(self.rows("A robust covariance"), working=self.score_problem())
        return replace(self, estimates=estimates_on(self, training, choice))
