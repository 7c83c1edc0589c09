"""Quantile regression, at one quantile or several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from statreg.core.arrays import Array, minus, product
from statreg.core.criteria import information_criteria
from statreg.core.design import Design
from statreg.core.errors import FitError, FitWarning, OptionError, warn
from statreg.core.estimates import Covariance
from statreg.core.options import proportion, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.models.entry import fit_model
from statreg.models.fit import ModelFit
from statreg.models.parametric import named_estimates
from statreg.models.robust.quantile_set import QuantileSet
from statreg.models.scored import ScoredFit
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.crossprod import gram
from statreg.solvers.least_squares import Problem, least_squares
from statreg.solvers.quantile import QuantileSolver, check_loss


@public
def rq(
    formula: str,
    data: Any,
    *,
    tau: float | Sequence[float] = 0.5,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Fit the `tau` quantile of the response, as `quantreg::rq` does.

    Standard errors are Hendricks and Koenker's, which allow for unequal spread. With several `tau`, the result holds
    a fit for each, as `fit[0.25]`, and plots the coefficients across them. The other options are those of `lm`.
    """
    spec = QuantileSpec(formula=formula, tau=tau)
    return fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)


@dataclass(frozen=True, kw_only=True)
class QuantileSpec(ModelSpec):
    tau: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        taus = sorted({proportion("tau", tau) for tau in np.ravel(self.tau).tolist()})
        if not taus:
            raise OptionError("tau must hold at least one quantile.")
        object.__setattr__(self, "tau", tuple(taus) if len(taus) > 1 else taus[0])

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> ModelFit:
        prepared = self.prepare(data, like)
        response = prepared.numeric_response()
        target = minus(response, prepared.offset)
        problem = Problem(prepared.design, target, prepared.frame.weights)
        plain = least_squares(problem.design, target, problem.weights)
        if not 0 < plain.rank < problem.count:
            raise FitError("A quantile fit needs at least one coefficient, and more rows than coefficients.")
        solver = QuantileSolver(problem, plain)
        fits = tuple(self._at(tau, prepared, problem, solver) for tau in np.ravel(self.tau).tolist())
        return fits[0] if len(fits) == 1 else QuantileSet.of(self, fits)

    def _at(self, tau: float, prepared: Prepared, problem: Problem, solver: QuantileSolver) -> "QuantileFit":
        conditioner, weights, rows = solver.plain.conditioner, problem.weights, problem.count
        columns, solution, width = conditioner.apply(problem.design), solver.solve(tau), _bandwidth(tau, rows)
        if not solution.unique:
            warn(f"At tau = {tau:g} several solutions fit equally well. One from amid them is shown.", FitWarning)
        upper, lower = (solver.solve(tau + shift, solution).coefficients for shift in (width, -width))
        sparsity, residuals = (upper - lower) / (2 * width), problem.response - columns.times(solution.coefficients)
        bread = _bread(columns, sparsity, residuals, weights, tau)
        inner = tau * (1 - tau) * bread @ gram(columns, product(weights, weights)) @ bread
        covariance = Covariance(inner, conditioner, "Hendricks-Koenker")
        named = replace(solver.plain, coefficients=conditioner.restore(solution.coefficients))
        loss, response = check_loss(residuals, weights, tau), prepared.numeric_response()
        # An asymmetric Laplace likelihood serves to rank models, but gives no valid likelihood-ratio test.
        log_lik = rows * (math.log(tau * (1 - tau)) - 1 - float(np.log(loss / rows)))
        return QuantileFit(
            spec=replace(self, tau=tau),
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics={
                "tau": tau,
                "check_loss": loss,
                **information_criteria(log_lik, named.rank, rows),
                "df_resid": float(rows - named.rank),
            },
            training=prepared.training(response, response - residuals),
            estimates=named_estimates(prepared.encoder, named, covariance, float(rows - named.rank)),
            bread=bread,
        )


def _bandwidth(tau: float, rows: int) -> float:
    """Hall and Sheather's (1988), halved until it stays between 0 and 1."""
    z = special.ndtri(tau)
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    width = float(special.ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * z * z + 1) / rows) ** (1 / 3)
    while width >= min(tau, 1 - tau):
        width /= 2
    return float(width)


def _bread(columns: Design, sparsity: Array, residuals: Array, weights: Array | None, tau: float) -> Array:
    """Each row's density at its quantile is one over how fast that quantile rises. Where it falls, the row is void."""
    rises = columns.times(sparsity)
    rising = rises > 1e-7 * np.abs(residuals).mean()
    information = gram(columns, product(np.where(rising, 1 / rises, 0), weights))
    scale = np.sqrt(information.diagonal())
    if not scale.all() or np.linalg.eigvalsh(information / scale / scale[:, None])[0] < 1e-12:
        warn(
            f"At tau = {tau:g} the quantiles on either side coincide for some rows, as with many ties or few rows, so "
            'there are no standard errors. Use vcov="bootstrap".',
            FitWarning,
        )
        return np.full_like(information, np.nan)
    return np.asarray(np.linalg.inv(information / scale / scale[:, None]) / scale / scale[:, None])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileFit(ScoredFit):
    """`bread` is the inverse of the cross-products weighted by each row's density, in the covariance's basis."""

    bread: Array

    @property
    def title(self) -> str:
        return f"Quantile regression at tau = {self.statistics['tau']:g}"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset()

    def score_problem(self) -> WorkingProblem:
        rows = self.rows("A robust covariance")
        residuals = rows.response - rows.fitted
        signs = self.statistics["tau"] - (residuals < -1e-9 * np.abs(residuals).mean())
        conditioner = self.estimates.covariance.conditioner
        return WorkingProblem(rows.design, rows.weights, signs, conditioner, self.bread, len(self.bread), 1.0)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `QuantReg` results for the same rows and columns, with this fit's covariance."""
        from statreg.models.exports.to_statsmodels import quantile_results

        return quantile_results(self)
