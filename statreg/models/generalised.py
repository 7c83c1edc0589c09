"""What fits with a family and a link share: residual kinds, influence, and the statistics of the whole fit."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.criteria import information_criteria
from statreg.core.design import Design
from statreg.core.errors import FitWarning, counted, listing, warn
from statreg.core.options import one_of, public
from statreg.core.partitions import changed, parts_of
from statreg.core.protocols import Link, require_scored
from statreg.core.training import Training, WorkingProblem
from statreg.diagnostics.influence import influence_columns
from statreg.formula.encoder import Encoder
from statreg.models.gaussian import whole_totals
from statreg.models.lazy import by_partition
from statreg.models.parametric import ParametricFit, partial_residuals
from statreg.models.response import Response, observed_response
from statreg.models.spec import Prepared
from statreg.solvers.deviances import weighted_sum
from statreg.solvers.families import Family, NegativeBinomial
from statreg.solvers.irls import GlmRows, IrlsResult, Observations, WorkingRows, fitted_rows, irls, linearise
from statreg.solvers.likelihood import DEVIANCE_TOLERANCE, LARGEST_THETA
from statreg.solvers.separation import Separation
from statreg.tables.table import Facts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralisedFit(ParametricFit):
    """`response_levels` are a text response's: the non-event, then the event."""

    family: Family
    response_levels: tuple[str, ...] | None = None

    @property
    def link(self) -> Link:
        return self.family.link

    @property
    def outcome(self) -> str:
        return self.family.outcome

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset(
            {"mean", "variance", "independence", *(["normality"] if self.family.name == "gaussian" else [])}
        )

    def observed_values(self, data: pd.DataFrame) -> Array:
        return observed_response(self.encoder, data, self.response_levels)

    def facts(self) -> Facts:
        power = f", power {self.family.power:g}" if hasattr(self.family, "power") else ""
        facts = [("Family", f"{self.family.name}{power}, {self.family.link_name} link")]
        if self.response_levels is not None:
            facts.append(("Event", "'{1}', against '{0}'".format(*self.response_levels)))
        return tuple(facts)

    @public
    @by_partition
    def residuals(self, type: str = "deviance") -> Any:
        """For the rows used: "deviance", "pearson", "working", "response", or "partial" with a column a term."""
        if one_of("type", type, ["deviance", "pearson", "working", "response", "partial"]) == "partial":
            return partial_residuals(self)
        training = self.rows("residuals()")
        values = gaps = training.response - training.fitted
        if type != "response":
            working = require_scored(self, "residuals()")
            values = working.residuals
            if type == "pearson":
                values = np.copysign(values, gaps) * np.sqrt(_ones(working.weights))
            elif type == "deviance":
                deviances = np.maximum(self.family.deviances(training.response, training.fitted), 0)
                values = np.copysign(np.sqrt(deviances * _ones(training.weights)), gaps)
        return pd.Series(values, training.index, name="resid", copy=True)

    @public
    @by_partition
    def augment(self) -> pd.DataFrame:
        """For the rows used: fitted means, deviance residuals, leverage, Cook's distance and scaled residuals."""
        measures = self.row_influence()
        return self._augmented(measures.pop("resid"), **measures)

    def row_influence(self) -> dict[str, Array]:
        residuals, working = self.residuals().to_numpy(), require_scored(self, "augment()")
        # R studentises by a leave-one-out dispersion in all but these two families.
        fixed = self.family.name in ("binomial", "poisson")
        measures = influence_columns(working, residuals, fixed_dispersion=fixed, totals=whole_totals(self))
        return {"resid": residuals} | measures


def _ones(weights: Array | None) -> Array | float:
    return 1.0 if weights is None else weights


def glm_training(prepared: Prepared, response: Response, fitted: Array, working: WorkingProblem | None) -> Training:
    """Its weights are the prior weights, which hold a binomial's trials."""
    return replace(prepared.training(response.values, fitted, working), weights=response.weights)


def glm_statistics(rows: GlmRows, result: IrlsResult, parameters: float, *, constant: bool = False) -> dict[str, float]:
    """R's summary.glm, logLik, AIC and BIC. `parameters` is the rank, or the effective degrees of freedom.

    With `constant`, the null model has an intercept even if the design has none.
    """
    null_rows = changed(rows, only_intercept) if constant else rows
    family, deviance, df = result.family, result.deviance, rows.count - parameters
    by_row, sample = family.name == "gaussian", rows.sample
    at_hand = _totals(sample)
    guess = at_hand[1:2] / at_hand[0]
    has_shares = not (by_row or family.fixed_dispersion or sample.weights is None)
    size = parts_of(rows).reduce(_totals)[0] if has_shares else rows.count

    def sums(pair: tuple[Observations, WorkingRows]) -> Array:
        part, at = pair
        # With its share of the deviance, a part has the dispersion of the whole, and the likelihoods add up.
        totals = _totals(part)
        share, known = deviance * (totals[0] if has_shares else part.count) / size, family.has_likelihood and part.whole
        return np.array([
            0.0 if family.fixed_dispersion else sum_of_squares(at.residuals, at.weights),
            family.log_likelihood(part.response, at.mean, part.weights, share, part.trials) if known else 0.0,
            _null_sum(only_intercept(part) if constant else part, family, guess),
            *totals,
        ])  # fmt: skip

    pearson, log_lik, null_sum, total, responses, fractional = fitted_rows(rows, result).reduce(sums)
    dispersion = 1.0 if family.fixed_dispersion else pearson / df if df > 0 else math.nan
    if df <= 0 and not family.fixed_dispersion:
        warn(f"With {counted(rows.count, 'row')}, nothing is left to estimate the dispersion.", FitWarning)
    statistics = {}
    if family.has_likelihood and not fractional:
        count = parameters + family.extra_parameters
        statistics = {"log_lik": log_lik, **information_criteria(log_lik, count, rows.count)}
    null = _null_deviance(null_rows, family, np.array([responses / total]), guess, null_sum, total)
    statistics |= {"deviance": deviance, "null_deviance": null, "dispersion": dispersion}
    if isinstance(family, NegativeBinomial):
        statistics["theta"] = family.theta
    return {name: float(value) for name, value in (statistics | {"df_resid": df}).items()}


def _totals(part: Observations) -> Array:
    total = part.count if part.weights is None else part.weights.sum()
    return np.array([total, weighted_sum(part.response, part.weights), not part.whole])


def _null_sum(part: Observations, family: Family, mean: Array) -> float:
    """The deviance about `mean` or, where that takes a search, the sum of the exposures."""
    if not part.design.intercept:
        return linearise(part, family, np.zeros(part.count)).deviance
    terms = family.deviances(part.response, mean) if part.offset is None else np.exp(part.offset)
    return weighted_sum(terms, part.weights)


def only_intercept(part: Observations) -> Observations:
    return replace(part, design=Design.constant(part.count))


def _null_deviance(rows: GlmRows, family: Family, mean: Array, guess: Array, null_sum: float, total: float) -> float:
    """With only the offset, and the intercept if the design has one."""
    if rows.sample.design.intercept and mean[0] in family.bounds:
        return 0.0
    if not rows.sample.design.intercept:
        return null_sum
    if rows.sample.offset is None:
        # As with squares, the deviance about a guess is that about the mean plus the mean's own about the guess.
        return null_sum - total * float(family.deviances(mean, guess)[0])
    start = family.link(mean) - (np.log(null_sum / total) if family.link_name == "log" else 0)
    constant = changed(rows, only_intercept)
    return irls(constant, family, start=start, tolerance=DEVIANCE_TOLERANCE).deviance


def warn_of_doubts(result: IrlsResult) -> None:
    """Say so when the search did not end at an ordinary maximum."""
    family = result.family
    if result.blocked:
        warn(
            f"The fit stopped at the edge of the means that the {family.name} family allows, so its standard errors "
            f"do not hold. The {'logit' if family.outcome == 'binary' else 'log'} link has no such edge.",
            FitWarning,
        )
    elif not result.converged:
        warn(
            f"The fit did not converge in {counted(result.iterations, 'iteration')}, so its numbers are not final. "
            "Look for outlying rows, or try another link.",
            FitWarning,
        )
    if isinstance(family, NegativeBinomial) and not family.known and family.theta > 0.99 * LARGEST_THETA:
        warn('Theta is infinite: the counts vary no more than Poisson counts do. Use family="poisson".', FitWarning)


def warn_of_separation(
    separation: Separation, encoder: Encoder, family: Family, rows: int, *, firth: bool = False
) -> None:
    term_of = {column: term for term, columns in encoder.term_columns.items() for column in columns}
    terms = listing(dict.fromkeys(term_of[j] for j in separation.columns if j in term_of))
    perfect = separation.rows
    kind = "Complete separation" if perfect == rows else "Quasi-separation"
    what = "predicted perfectly" if family.outcome == "binary" else "all zero, and fitted as exactly zero"
    cause = f"by {terms}: {perfect:,} of {rows:,} rows are {what}" if terms else "since the response never varies"
    remedy = 'Use method="firth", or merge' if firth else "Merge"
    warn(
        f"{kind} {cause}. There is no finite estimate, and so no Wald test, for "
        f"{listing(encoder.names[j] for j in separation.columns)}. {remedy} or leave out the levels or terms at fault.",
        FitWarning,
    )
