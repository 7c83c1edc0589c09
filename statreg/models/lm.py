"""Ordinary and weighted least squares."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.core.criteria import information_criteria
from statreg.core.design import Design
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitWarning, counted, warn
from statreg.core.options import public
from statreg.core.partitions import Parts
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.terms import parse_formula
from statreg.inference.covariance import CovarianceChoice, classical
from statreg.inference.wald import columns_test
from statreg.models.entry import fit_model
from statreg.models.gaussian import GaussianFit, unlog_for
from statreg.models.parametric import ParametricFit, named_estimates
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.least_squares import Problem, Solution, cross_products, least_squares, rough_shift, solve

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

    `data` is a pandas, Polars or Arrow table, a dict of columns, a file's path or a Dask frame. `weights`
    (inverse variances) and `subset` are expressions over the columns, or arrays. `vcov` is "HC0" to "HC3" or "HAC",
    and `cluster` lists the terms to cluster by. `context` gives the formula further constants and functions.
    Factors after a bar are absorbed: "y ~ x | firm + year".
    """
    spec = LinearSpec(formula=formula)
    fit: LinearFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class LinearSpec(ModelSpec):
    @property
    def takes_partitions(self) -> bool:
        return True

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "LinearFit":
        if len(parse_formula(self.formula).parts) > 1:
            from statreg.models.econometric.absorbed import estimate_linear

            return estimate_linear(self, data, like)
        prepared = self.prepare(data, like, plan=_plan_products)
        rows = prepared.rows(_problem)
        design, weights, response = prepared.design, prepared.frame.weights, prepared.numeric_response()
        solution = solve(rows, prepared.ahead)
        residuals = rows.sample.response - solution.predict(design)
        fitted = response - residuals
        all_residuals: Array | Parts[Array] = residuals
        tested, explained = solution.rank - design.intercept, sum_of_squares(solution.effects[int(design.intercept) :])
        totals = None
        if isinstance(rows, Parts):
            all_residuals = rows.map(lambda part: part.response - solution.predict(part.design))
            unexplained = solution.unexplained or rows.reduce(
                lambda part: sum_of_squares(part.response - solution.predict(part.design), part.weights)
            )
            totals = rows.count, unexplained, prepared.log_weights
        statistics = least_squares_statistics(fitted, residuals, weights, solution.rank, tested, explained, totals)
        variance = statistics["deviance"] / statistics["df_resid"] if statistics["df_resid"] else math.nan
        working = _working(design, weights, residuals, solution, variance)
        return LinearFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=prepared.training(response, fitted, working),
            estimates=named_estimates(prepared.encoder, solution, classical(working), statistics["df_resid"]),
            unlog=unlog_for(prepared.response_node, all_residuals),
        )


def _problem(prepared: Prepared) -> Problem:
    response, offset = prepared.numeric_response(), prepared.offset
    return Problem(prepared.design, minus(response, offset), prepared.frame.weights)


def _plan_products(first: Prepared) -> tuple[Array, Callable[[Prepared], Array]]:
    shift = rough_shift(_problem(first))
    return shift, lambda part: cross_products(shift, _problem(part))


def _working(design: Design, weights: Array | None, residuals: Array, fit: Solution, variance: float) -> WorkingProblem:
    return WorkingProblem(design, weights, residuals, fit.conditioner, fit.bread, fit.rank, variance)


def regress(design: Design, response: Array, weights: Array | None) -> tuple[Solution, WorkingProblem]:
    """A bare least-squares fit, for models that are built from several."""
    solution = least_squares(design, response, weights)
    residuals = response - solution.predict(design)
    df = design.rows - solution.rank
    variance = sum_of_squares(residuals, weights) / df if df else math.nan
    return solution, _working(design, weights, residuals, solution, variance)


def least_squares_statistics(
    fitted: Array,
    residuals: Array,
    weights: Array | None,
    parameters: int,
    tested: int,
    explained: float,
    totals: tuple[int, float, float] | None = None,
) -> dict[str, float]:
    """`linear_statistics` from the rows or, if they are a sample, the `totals`: rows, unexplained and log weights."""
    rows, unexplained, log_weights = totals or (
        len(residuals),
        sum_of_squares(residuals, weights),
        0.0 if weights is None else float(np.log(weights).sum()),
    )
    statistics = linear_statistics(
        rows=rows,
        parameters=parameters,
        tested=tested,
        explained=explained,
        unexplained=unexplained,
        log_weights=log_weights,
    )
    if statistics["df_resid"] and unexplained / rows <= 1e-29 * sum_of_squares(fitted, weights) / len(fitted):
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
        **information_criteria(log_lik, parameters + 1, rows),
        "deviance": unexplained,
        "df_resid": df,
    }
    return {name: float(value) for name, value in statistics.items()}


def retested(fit: P) -> P:
    """With the test of all terms made by the fit's present covariance: F, or chi-squared beside z tests."""
    if "statistic" not in fit.statistics:
        return fit
    statistic, p_value = columns_test(fit.estimates, np.concatenate(list(fit.estimates.terms.values())))
    statistic *= fit.statistics["df"] if np.isinf(fit.estimates.df).all() else 1
    return replace(fit, statistics={**fit.statistics, "statistic": statistic, "p_value": p_value})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(GaussianFit):
    @property
    def title(self) -> str:
        return "Linear model" if self.spec.weights is None else "Weighted linear model"

    @property
    def is_least_squares(self) -> bool:
        return True

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        return retested(super().with_covariance(choice))

    def profile_limits(self, level: float) -> Any:
        """A linear model's profile limits are its Wald limits."""
        return self.wald_limits(level)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports.to_statsmodels import linear_results

        return linear_results(self)
