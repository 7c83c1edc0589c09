"""Generalised linear models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError, listing
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.terms import parse_formula
from statreg.inference.covariance import classical
from statreg.models.entry import fit_model
from statreg.models.fit import ModelFit
from statreg.models.generalised import GeneralisedFit, glm_statistics, glm_training, warn_of_doubts, warn_of_separation
from statreg.models.parametric import named_estimates
from statreg.models.response import prepare_with_response, trials_of
from statreg.models.spec import ModelSpec
from statreg.solvers.families import Family, family_named
from statreg.solvers.firth import FIRTH_LINKS, firth
from statreg.solvers.irls import Observations
from statreg.solvers.likelihood import Likelihood
from statreg.solvers.separation import find_separation, fit_past_pure_cells


@public
def glm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    method: str = "ml",
    power: float | None = None,
    theta: float | None = None,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "GlmFit":
    """Fit a generalised linear model, as R's `glm` and `MASS::glm.nb` do.

    `family` is "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasibinomial", "quasipoisson",
    "negative_binomial" (whose `theta` is estimated unless given) or "tweedie" (with `power`). `link` replaces the
    family's usual one. `method="firth"` reduces bias and keeps estimates finite under separation. A binomial response
    is 0 or 1, true or false, two-level text, `cbind(successes, failures)`, or a proportion with its trials as
    `weights`. The other options are those of `lm`.
    """
    spec = GlmSpec(formula=formula, family=family, link=link, method=method, power=power, theta=theta)
    fit: GlmFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class GlmSpec(ModelSpec):
    family: str = "gaussian"
    link: str | None = None
    method: str = "ml"
    power: float | None = None
    theta: float | None = None

    def __post_init__(self) -> None:
        one_of("method", self.method, ["ml", "firth"])
        family = self.make_family()
        if self.method == "firth" and family.link_name not in FIRTH_LINKS.get(family.name, ()):
            raise OptionError(
                'method="firth" takes the poisson family with the log link, or the binomial with one of '
                f"{listing(FIRTH_LINKS['binomial'])}."
            )

    def make_family(self) -> Family:
        return family_named(self.family, self.link, self.power, self.theta)

    @property
    def takes_partitions(self) -> bool:
        return self.method == "ml"

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> ModelFit:
        if len(parse_formula(self.formula).parts) > 1:
            from statreg.models.econometric.absorbed_glm import estimate_glm

            return estimate_glm(self, data, like)
        family = self.make_family()
        prepared, response = prepare_with_response(self, family, data, like)
        rows = response.rows(prepared, family)
        result = firth(rows.sample, family) if self.method == "firth" else fit_past_pure_cells(rows, family)
        separation = find_separation(rows, result)
        if separation is None:
            warn_of_doubts(result)
        else:
            curable = family.link_name in FIRTH_LINKS.get(family.name, ())
            warn_of_separation(separation, prepared.encoder, family, rows.count, firth=curable)
        # After a halved step the solution is not where the search ended.
        solution, at = result.solution, result.working
        solution = replace(solution, coefficients=np.where(np.isnan(solution.coefficients), np.nan, result.position))
        if separation is not None or result.blocked:
            # The extreme weights, and not the columns, are then what is ill-conditioned.
            solution = replace(solution, fragile=np.arange(0))
        statistics = glm_statistics(rows, result, solution.rank)
        working = WorkingProblem(
            prepared.design, at.weights, at.residuals, solution.conditioner, solution.bread, solution.rank,
            statistics["dispersion"], least_squares=False,
        )  # fmt: skip
        covariance = replace(classical(working), unbounded=None if separation is None else separation.directions)
        df = math.inf if family.fixed_dispersion else statistics["df_resid"]
        return GlmFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=glm_training(prepared, response, at.mean, working),
            estimates=named_estimates(prepared.encoder, solution, covariance, df),
            family=result.family,
            response_levels=response.levels,
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmFit(GeneralisedFit):
    @property
    def title(self) -> str:
        return "Generalised linear model" + (" with the Firth correction" if self.is_bias_corrected else "")

    @property
    def is_bias_corrected(self) -> bool:
        return getattr(self.spec, "method", None) == "firth"

    @property
    def likelihood(self) -> Likelihood | None:
        """For tools that refit on other columns."""
        return None if self.training is None or self.is_bias_corrected else self._likelihood("A refit")

    def _likelihood(self, purpose: str) -> Likelihood:
        training = self.rows(purpose)
        rows = Observations(training.design, training.response, training.weights, training.offset)
        # Without weights from the user, the prior weights are the trials.
        trials = None if self.spec.weights is None else trials_of(self.encoder, training)
        return Likelihood(rows, self.family, self.estimates.values, self.statistics["dispersion"], trials)

    def profile_limits(self, level: float) -> Array:
        """Under Firth's correction, those of the penalised likelihood."""
        from statreg.inference.profile import profile_limits

        if not self.spec.covariance.is_default:
            raise UnsupportedError(
                f"Profile limits rest on the likelihood, and would ignore this fit's errors "
                f'({self.estimates.covariance.label}). Use method="wald" or "bootstrap", or with_vcov("classical").'
            )
        return profile_limits(self._likelihood("Profiling"), self.estimates, level, firth=self.is_bias_corrected)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the same rows, family, weights and offset, less any aliased columns."""
        from statreg.models.exports.to_statsmodels import glm_results

        if self.is_bias_corrected:
            raise UnsupportedError('statsmodels has no Firth correction. Export a fit made with method="ml".')
        return glm_results(self)
