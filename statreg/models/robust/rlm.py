"""Robust linear regression."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, plus, product, sum_of_squares
from statreg.core.errors import FitError, FitWarning, OptionError, UnsupportedError, warn
from statreg.core.estimates import Covariance
from statreg.core.options import checked_seed, one_of, public, real_number
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.inference.covariance import CovarianceChoice
from statreg.models.entry import fit_model
from statreg.models.parametric import named_estimates
from statreg.models.scored import ScoredFit
from statreg.models.spec import ModelSpec
from statreg.solvers.crossprod import gram
from statreg.solvers.least_squares import Problem, least_squares
from statreg.solvers.newton import definite_inverse
from statreg.solvers.robust import INLIER_SDS, Bisquare, Huber, Norm, m_estimate, ransac, theil_sen

_NAMES = {"huber": "Huber", "bisquare": "bisquare", "theil_sen": "Theil-Sen", "ransac": "RANSAC"}
_BY_SUBSETS = {"theil_sen": theil_sen, "ransac": ransac}
_BOOTSTRAP = CovarianceChoice("bootstrap", draws=200)


@public
def rlm(
    formula: str,
    data: Any,
    *,
    method: str = "huber",
    tuning: float | None = None,
    seed: int | None = 0,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "RobustFit":
    """Fit a linear model that resists outliers, as `MASS::rlm` does.

    `method` is "huber" or "bisquare", whose constants (1.345 and 4.685) `tuning` replaces, or "theil_sen" or
    "ransac", which draw subsets of rows by `seed` and take their errors from a bootstrap. The other options are
    those of `lm`.
    """
    spec = RobustSpec(formula=formula, method=str(method).replace("-", "_"), tuning=tuning, seed=seed)
    if spec.method in _BY_SUBSETS and vcov in (None, "bootstrap"):
        spec, vcov = replace(spec, covariance=replace(_BOOTSTRAP, seed=seed)), "bootstrap"
    fit: RobustFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class RobustSpec(ModelSpec):
    method: str = "huber"
    tuning: float | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        one_of("method", self.method, _NAMES)
        checked_seed(self.seed)
        if self.method in _BY_SUBSETS and (self.tuning is not None or self.weights is not None):
            raise OptionError(f'method="{self.method}" takes no tuning or weights. "huber" and "bisquare" do.')
        if self.tuning is not None:
            real_number("tuning", self.tuning, above=0)

    @property
    def norm(self) -> Norm:
        kind = Huber if self.method == "huber" else Bisquare
        return kind() if self.tuning is None else kind(self.tuning)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "RobustFit":
        prepared = self.prepare(data, like)
        design, weights, response = prepared.design, prepared.frame.weights, prepared.numeric_response()
        target = minus(response, prepared.offset)
        plain = least_squares(design, target, weights)
        problem, df = Problem(design, target, weights), design.rows - plain.rank
        if not df or not plain.rank:
            raise FitError("A robust fit needs at least one coefficient, and more rows than coefficients.")
        if self.method in _BY_SUBSETS:
            # Under one seed, every bootstrap draw would pick the same ranks, and so miss the chance in that choice.
            seed = self.seed if like is None else zlib.crc32(target.tobytes())
            robust = _BY_SUBSETS[self.method](replace(problem, design=design.select(plain.kept)), seed)
        else:
            robust = m_estimate(problem, plain, self.norm)
        coefficients, variance = plain.coefficients.copy(), np.nan
        coefficients[plain.kept] = robust.coefficients
        solution = replace(plain, coefficients=coefficients)
        fitted = plus(solution.predict(design), prepared.offset)
        residuals = response - fitted
        if not robust.converged:
            warn('The robust fit did not converge, so its numbers are not final. Try method="huber".', FitWarning)
        if not robust.scale:
            warn("Over half the rows are fitted exactly, so the scale is zero and errors mean nothing.", FitWarning)
        elif self.method not in _BY_SUBSETS:
            scaled = np.asarray(product(residuals, None if weights is None else np.sqrt(weights))) / robust.scale
            variance = robust.scale**2 * _huber_variance(scaled, self.norm, plain.rank)
        label = "not computed" if self.method in _BY_SUBSETS else "Huber's asymptotic"
        covariance = Covariance(variance * plain.bread, plain.conditioner, label)
        return RobustFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics={"sigma": robust.scale, "df_resid": float(df)},
            training=prepared.training(response, fitted),
            estimates=named_estimates(prepared.encoder, solution, covariance, float(df)),
        )


def _huber_variance(scaled: Array, norm: Norm, rank: int) -> float:
    """The multiple of the scale's square times the inverse of X'X, with Huber's (1981) small-sample factor."""
    slopes = norm.psi_slopes(scaled)
    factor = 1 + rank * slopes.var(ddof=1) / (len(scaled) * slopes.mean() ** 2)
    return float(sum_of_squares(scaled * norm.weights(scaled)) / (len(scaled) - rank) * (factor / slopes.mean()) ** 2)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(ScoredFit):
    spec: RobustSpec

    @property
    def title(self) -> str:
        return f"Robust linear model ({_NAMES[self.spec.method]})"

    def _scaled_residuals(self) -> Array:
        rows = self.rows("Robustness weights")
        residuals = product(rows.response - rows.fitted, None if rows.weights is None else np.sqrt(rows.weights))
        return np.asarray(np.nan_to_num(np.asarray(residuals) / self.statistics["sigma"]))

    @public
    def augment(self) -> pd.DataFrame:
        """For the rows used: fitted values, residuals, those over the scale, and each row's final weight."""
        table, scaled = super().augment(), self._scaled_residuals()
        if self.spec.method == "theil_sen":
            return table.assign(std_resid=scaled)
        if self.spec.method == "ransac":
            return table.assign(std_resid=scaled, weight=(np.abs(scaled) <= INLIER_SDS).astype(float))
        return table.assign(std_resid=scaled, weight=self.spec.norm.weights(scaled))

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        if self.spec.method in _BY_SUBSETS and choice.kind != "bootstrap":
            if choice.kind is not None:
                raise UnsupportedError(f'This model ({self.title}) has only vcov="bootstrap".')
            choice = replace(_BOOTSTRAP, cluster=choice.cluster)
        return super().with_covariance(choice)

    def score_problem(self) -> WorkingProblem:
        rows, conditioner = self.rows("A robust covariance"), self.estimates.covariance.conditioner
        norm, scaled = self.spec.norm, self._scaled_residuals()
        slopes = product(norm.psi_slopes(scaled), rows.weights)
        if (bread := definite_inverse(gram(conditioner.apply(rows.design), slopes))) is None:
            raise FitError('Some term has only outlying rows, so it has no robust error. Use vcov="bootstrap".')
        clipped = (rows.response - rows.fitted) * norm.weights(scaled)
        return WorkingProblem(rows.design, rows.weights, clipped, conditioner, bread, len(bread), 1.0)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `RLM` results for the same rows and columns. Weights are multiplied into them."""
        from statsmodels.robust import norms

        from statreg.models.exports.to_statsmodels import robust_results

        if self.spec.method in _BY_SUBSETS:
            raise UnsupportedError(f"statsmodels has no such model ({self.title}).")
        kind = norms.HuberT if self.spec.method == "huber" else norms.TukeyBiweight
        return robust_results(self, kind(self.spec.norm.tuning))
