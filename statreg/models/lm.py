"""Ordinary and weighted least squares."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import sum_of_squares
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitWarning, counted, warn
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.inference.covariance import CovarianceChoice, classical
from statreg.inference.wald import columns_test
from statreg.models.entry import fit_model
from statreg.models.gaussian import GaussianFit, unlog_for
from statreg.models.parametric import named_estimates
from statreg.models.spec import ModelSpec
from statreg.solvers.least_squares import least_squares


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
    """
    spec = LinearSpec(formula=formula)
    fit: LinearFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class LinearSpec(ModelSpec):
    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "LinearFit":
        prepared = self.prepare(data, like)
        design, weights, offset = prepared.design, prepared.frame.weights, prepared.offset
        response = prepared.numeric_response()
        solution = least_squares(design, response if offset is None else response - offset, weights)
        fitted = solution.predict(design)
        if offset is not None:
            fitted += offset
        residuals = response - fitted
        statistics = linear_statistics(
            rows=design.rows,
            parameters=solution.rank,
            tested=solution.rank - design.intercept,
            explained=sum_of_squares(solution.effects[int(design.intercept) :]),
            unexplained=sum_of_squares(residuals, weights),
            log_weights=0.0 if weights is None else float(np.log(weights).sum()),
        )
        if statistics["df_resid"] and statistics["deviance"] <= 1e-29 * sum_of_squares(fitted, weights):
            warn("The fit is exact to rounding error, so its standard errors and tests mean nothing.", FitWarning)
        working = WorkingProblem(
            design, weights, residuals, solution.conditioner, solution.bread, solution.rank, statistics["sigma"] ** 2
        )
        return LinearFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=prepared.training(response, fitted, working),
            estimates=named_estimates(prepared.encoder, solution, classical(working), statistics["df_resid"]),
            unlog=unlog_for(prepared.response_node, residuals),
        )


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(GaussianFit):
    @property
    def title(self) -> str:
        return "Linear model" if self.spec.weights is None else "Weighted linear model"

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        """The test of all terms follows the covariance too."""
        fit = super().with_covariance(choice)
        if "statistic" not in self.statistics:
            return fit
        slopes = np.arange(int(self.encoder.terms.intercept), len(self.estimates.names))
        statistic, p_value = columns_test(fit.estimates, slopes)
        return replace(fit, statistics={**self.statistics, "statistic": statistic, "p_value": p_value})

    def profile_limits(self, level: float) -> Any:
        """A linear model's profile limits are its Wald limits."""
        return self.wald_limits(level)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports import linear_results

        return linear_results(self)
