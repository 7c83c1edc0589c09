"""Quantile regression, at one quantile or several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from statreg.core.arrays import Array, median, minus, plus, product
from statreg.core.criteria import information_criteria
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
from statreg.solvers.least_squares import Problem
from statreg.solvers.newton import definite_inverse
from statreg.solvers.quantile import QuantileSolution, QuantileSolver, check_loss
from statreg.solvers.robust import typical_size

# With more coefficients, and fewer rows for each between the neighbouring quantiles, those quantiles barely part for
# some rows. Hendricks and Koenker's densities are then vast, and their 95% limits cover as little as 60%.
FEW_COEFFICIENTS, ROWS_A_COEFFICIENT = 10, 8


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
        solver = QuantileSolver(problem)
        fits = tuple(self._at(tau, prepared, problem, solver) for tau in np.ravel(self.tau).tolist())
        return fits[0] if len(fits) == 1 else QuantileSet.of(self, fits)

    def _at(self, tau: float, prepared: Prepared, problem: Problem, solver: QuantileSolver) -> "QuantileFit":
        conditioner, weights, rows = solver.plain.conditioner, problem.weights, problem.count
        columns, solution = solver.columns, solver.solve(tau)
        if not solution.unique:
            warn(f"At tau = {tau:g} several solutions fit equally well. One from amid them is shown.", FitWarning)
        fitted = columns.times(solution.coefficients)
        residuals = problem.response - fitted
        bread, label, doubt = _bread(solver, solution, residuals, weights, tau)
        if doubt and self.covariance.kind != "bootstrap":
            warn(f'At tau = {tau:g} {doubt}. Use vcov="bootstrap".', FitWarning)
        inner = tau * (1 - tau) * bread @ gram(columns.design, product(weights, weights)) @ bread
        covariance = Covariance(inner, conditioner, label)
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
            training=prepared.training(response, plus(fitted, prepared.offset)),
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


def _bread(
    solver: QuantileSolver, solution: QuantileSolution, residuals: Array, weights: Array | None, tau: float
) -> tuple[Array, str, str]:
    """The inverse of the cross-products weighted by each row's density at its quantile, its method, and any doubt."""
    rows, rank, columns = len(residuals), solver.plain.rank, solver.columns
    width, tiny, prior = _bandwidth(tau, rows), 1e-7 * solver.scale, 1.0 if weights is None else weights
    upper, lower = (solver.solve(tau + shift, solution).coefficients for shift in (width, -width))
    # The density is one over how fast the quantile rises. Where it falls, the row is void.
    rises = columns.times(upper - lower) / (2 * width)
    if (bread := definite_inverse(columns.gram(np.where(rises > tiny, prior / rises, 0)))) is not None:
        thin = rank > FEW_COEFFICIENTS and 2 * width * rows < ROWS_A_COEFFICIENT * rank
        doubt = f"the standard errors are too small, with so few rows for {rank:,} coefficients"
        return bread, "Hendricks-Koenker", doubt if thin else ""
    # A kernel serves where a level has too few rows. With ties, it would find a density where there is none.
    scaled = residuals * prior
    spread = min(scaled.std(ddof=1), np.ptp(np.quantile(scaled, [0.25, 0.75])) / 1.34)
    if np.count_nonzero(np.abs(residuals) <= tiny) <= 2 * rank and spread > tiny * np.mean(prior):
        reach = (special.ndtri(tau + width) - special.ndtri(tau - width)) * spread
        densities = np.exp(-((scaled / reach) ** 2) / 2) / (reach * math.sqrt(2 * math.pi))
        if (bread := definite_inverse(columns.gram(densities * prior**2))) is not None:
            return bread, "Powell's kernel", ""
    doubt = "the fit passes through too many rows, as with a tied response, so there are no standard errors"
    return np.full((rank, rank), np.nan), "not computed", doubt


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
        if np.isnan(self.bread).any():
            raise FitError('With so many ties, this quantile has no robust errors. Use vcov="bootstrap".')
        residuals = rows.response - rows.fitted
        rounding = 1e-9 * min(np.abs(residuals).mean(), typical_size(rows.response - median(rows.response)))
        signs = self.statistics["tau"] - (residuals < -rounding)
        conditioner = self.estimates.covariance.conditioner
        return WorkingProblem(rows.design, rows.weights, signs, conditioner, self.bread, len(self.bread), 1.0)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `QuantReg` results for the same rows and columns, with this fit's covariance."""
        from statreg.models.exports.to_statsmodels import quantile_results

        return quantile_results(self)
