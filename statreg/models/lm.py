"""Ordinary and weighted least squares."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Design
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitWarning, counted, warn
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.terms import parse_formula
from statreg.inference.covariance import CovarianceChoice, classical
from statreg.inference.wald import columns_test
from statreg.models.entry import fit_model
from statreg.models.gaussian import GaussianFit, unlog_for
from statreg.models.parametric import ParametricFit, named_estimates
from statreg.models.spec import ModelSpec
from statreg.solvers.least_squares import Solution, least_squares

P = TypeVar("P", bound=ParametricFit)


@public
def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "LinearFit":
    """Fit a linear model by least squares, as R's `lm` does.

    `data` is a pandas, Polars or Arrow table, a dict of columns, or a file's path. `weights` (inverse variances)
    and `subset` are expressions over the columns, or arrays. `vcov` is "HC0" to "HC3" or "HAC", and `cluster`
    lists the terms to cluster by. `context` gives the formula further constants and functions.
    Factors after a bar are absorbed: "y ~ x | firm + year".
    """
    spec = LinearSpec(formula=formula)
    fit: LinearFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class LinearSpec(ModelSpec):
    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "LinearFit":
        if len(parse_formula(self.formula).parts) > 1:
            from statreg.models.absorbed import estimate_linear

            return estimate_linear(self, data, like)
        prepared = self.prepare(data, like)
        design, weights, offset = prepared.design, prepared.frame.weights, prepared.offset
        response = prepared.numeric_response()
        solution, working = regress(design, response if offset is None else response - offset, weights)
        residuals, fitted = working.residuals, response - working.residuals
        tested, explained = solution.rank - design.intercept, sum_of_squares(solution.effects[int(design.intercept) :])
        statistics = least_squares_statistics(fitted, residuals, weights, solution.rank, tested, explained)
        return LinearFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=prepared.training(response, fitted, working),
            estimates=named_estimates(prepared.encoder, solution, classical(working), statistics["df_resid"]),
            unlog=unlog_for(prepared.response_node, residuals),
        )


def regress(design: Design, response: Array, weights: Array | None) -> tuple[Solution, WorkingProblem]:
    """A bare least-squares fit, for models that are built from several."""
    solution = least_squares(design, response, weights)
    residuals = response - solution.predict(design)
    df = design.rows - solution.rank
    variance = sum_of_squares(residuals, weights) / df if df else math.nan
    return solution, WorkingProblem(
        design, weights, residuals, solution.conditioner, solution.bread, solution.rank, variance
    )


def least_squares_statistics(
    fitted: Array, residuals: Array, weights: Array | None, parameters: int, tested: int, explained: float
) -> dict[str, float]:
    """`linear_statistics` for rows in memory."""
    statistics = linear_statistics(
        rows=len(residuals),
        parameters=parameters,
        tested=tested,
        explained=explained,
        unexplained=sum_of_squares(residuals, weights),
        log_weights=0.0 if weights is None else float(np.log(weights).sum()),
    )
    if statistics["df_resid"] and statistics["deviance"] <= 1e-29 * sum_of_squares(fitted, weights):
        warn("The fit is exact to rounding error, so its standard errors and tests mean nothing.", FitWarning)
    return statistics


def linear_statistics(
    *, rows: int, parameters: int, tested: int, explained: float, unexplained: float, log_weights: float = 0.0
) -> dict[str, float]:
    """R's summary.lm, logLik, AIC and BIC, from the sums of squares. `tested` coefficients make up `explained`."""
    df = rows - parameters
    if not df:
        warn(
            f"With {counted(rows, 'row')} and as many coefficients, nothing is left to estimate the error.", FitWarning
        )
    variance = np.float64(unexplained) / df if df else np.float64("nan")
    r_squared = np.float64(explained) / (explained + unexplained) if tested else np.float64(0)
    log_lik = 0.5 * (log_weights - rows * (math.log(2 * math.pi) + 1 + np.log(unexplained / rows)))
    statistics = {
        "r_squared": r_squared,
        "adj_r_squared": 1 - (1 - r_squared) * (df + tested) / df if df else np.nan,
        "sigma": np.sqrt(variance),
    }
    if tested:
        statistic = explained / tested / variance
        statistics |= {"statistic": statistic, "p_value": f_p_value(statistic, tested, df), "df": tested}
    statistics |= {
        "log_lik": log_lik,
        "aic": -2 * log_lik + 2 * (parameters + 1),
        "bic": -2 * log_lik + math.log(rows) * (parameters + 1),
        "deviance": unexplained,
        "df_resid": df,
    }
    return {name: float(value) for name, value in statistics.items()}


def retested(fit: P) -> P:
    """With the test of all terms made by the fit's present covariance."""
    if "statistic" not in fit.statistics:
        return fit
    statistic, p_value = columns_test(fit.estimates, np.concatenate(list(fit.estimates.terms.values())))
    return replace(fit, statistics={**fit.statistics, "statistic": statistic, "p_value": p_value})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(GaussianFit):
    @property
    def title(self) -> str:
        return "Linear model" if self.spec.weights is None else "Weighted linear model"

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is nothing but least squares on its training design, which tools can refit by shortcuts."""
        return True

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        return retested(super().with_covariance(choice))

    def profile_limits(self, level: float) -> Any:
        """A linear model's profile limits are its Wald limits."""
        return self.wald_limits(level)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports import linear_results

        return linear_results(self)
