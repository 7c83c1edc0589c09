"""Generalised linear models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.terms import parse_formula
from statreg.inference.covariance import classical
from statreg.models.entry import fit_model
from statreg.models.fit import ModelFit
from statreg.models.generalised import GeneralisedFit, glm_statistics, glm_training, warn_of_doubts
from statreg.models.parametric import named_estimates
from statreg.models.response import prepare_with_response
from statreg.models.spec import ModelSpec
from statreg.solvers.families import Family, family_named
from statreg.solvers.irls import Observations
from statreg.solvers.likelihood import Likelihood, maximum_likelihood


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
        self.make_family()

    def make_family(self) -> Family:
        return family_named(self.family, self.link, self.power, self.theta)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> ModelFit:
        if len(parse_formula(self.formula).parts) > 1:
            from statreg.models.absorbed import estimate_glm

            return estimate_glm(self, data, like)
        family = self.make_family()
        prepared, response = prepare_with_response(self, family, data, like)
        rows = response.observations(prepared)
        result = maximum_likelihood(rows, family)
        warn_of_doubts(result)
        solution, at = result.solution, result.working
        statistics = glm_statistics(rows, response, result, solution.rank)
        working = WorkingProblem(
            rows.design, at.weights, at.residuals, solution.conditioner, solution.bread, solution.rank,
            statistics["dispersion"], least_squares=False,
        )  # fmt: skip
        df = math.inf if family.fixed_dispersion else statistics["df_resid"]
        return GlmFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=glm_training(prepared, response, at.mean, working),
            estimates=named_estimates(prepared.encoder, solution, classical(working), df),
            family=result.family,
            response_levels=response.levels,
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmFit(GeneralisedFit):
    @property
    def title(self) -> str:
        return "Generalised linear model"

    @property
    def likelihood(self) -> Likelihood | None:
        """For tools that refit on other columns."""
        if (training := self.training) is None:
            return None
        rows = Observations(training.design, training.response, training.weights, training.offset)
        return Likelihood(rows, self.family, self.estimates.values, self.statistics["dispersion"])
