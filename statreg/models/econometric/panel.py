"""Linear models for units observed over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, plus, rows_by_group, sum_of_squares, take
from statreg.core.errors import FitError, FitWarning, OptionError, counted, listing, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import Training
from statreg.formula.periods import Positions, locate
from statreg.formula.syntax import Name, quote
from statreg.inference.covariance import classical
from statreg.models.econometric.absorbed import within_fields
from statreg.models.econometric.panel_fit import PanelFit, PanelShape, PanelTraining, TransformedFit, WithinFit
from statreg.models.entry import fit_model
from statreg.models.groups import as_factors, learn_grouping
from statreg.models.lm import least_squares_statistics, regress, retested
from statreg.models.parametric import named_estimates
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.least_squares import Problem, least_squares
from statreg.solvers.panel import first_differences, group_means, quasi_demeaned

MODELS = ("within", "random", "between", "fd", "pooling", "fama_macbeth")
_SYNONYMS = {"pooled": "pooling", "first_difference": "fd", "unit": "individual", "twoway": "twoways"}


@public
def panel(
    formula: str,
    data: Any,
    *,
    index: Sequence[str],
    model: str = "within",
    effect: str = "individual",
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> PanelFit:
    """Fit a linear panel model, as R's `plm` does.

    `index` names the unit and time columns. `model` is "within", "random", "between", "fd" (first differences),
    "pooling" or "fama_macbeth". `effect` is "individual", "time" or, for "within", "twoways". In the formula, `lag`,
    `lead` and `diff` stay inside a unit and respect gaps in time. `vcov` may also be "DK" (Driscoll-Kraay), and
    "HAC" is Newey-West inside each unit. The other options are those of `lm`.
    """
    if isinstance(index, str) or not isinstance(index, Sequence) or len(set(map(str, index))) != 2:
        raise OptionError(f'index must name the unit and time columns, as in index=("firm", "year"), not {index!r}.')
    if isinstance(data, pd.DataFrame):
        levels = [name for name in index if name in data.index.names and name not in data.columns]
        data = data.assign(**{name: data.index.get_level_values(name) for name in levels}) if levels else data
    model, effect = (_SYNONYMS.get(str(word), word) for word in (model, effect))
    spec = PanelSpec(formula=formula, index=(str(index[0]), str(index[1])), model=model, effect=effect)
    fit: PanelFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class PanelSpec(ModelSpec):
    index: tuple[str, str]
    model: str = "within"
    effect: str = "individual"

    def __post_init__(self) -> None:
        one_of("model", self.model, MODELS)
        one_of("effect", self.effect, ["individual", "time", "twoways"])
        if self.effect == "twoways" and self.model != "within":
            raise OptionError(
                f'effect="twoways" needs model="within". Add factor({quote(self.index[1])}) to the terms, or fit '
                "crossed random effects with sr.lmer."
            )
        if self.effect == "time" and self.model not in ("within", "random", "between"):
            raise OptionError(f'model="{self.model}" takes no effect="time".')

    @property
    def grouping(self) -> str | None:
        return self.covariance.cluster or quote(self.index[0])

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> PanelFit:
        unit, time = map(Name, self.index)
        terms = self.terms(data.drop(columns=list(self.index), errors="ignore"))
        prepared = self.prepare(
            data,
            like,
            terms=replace(terms, intercept=True) if self.model == "within" else terms,
            extra=as_factors([(unit, time)]),
            settings={"index": (unit.text, time.text)},
        )
        (_, units), (_, times) = (learn_grouping(prepared.frame, (node,)) for node in (unit, time))
        # A resample repeats rows on purpose.
        if like is None:
            Positions(units, times.astype(float)).refuse_repeats(unit, time)
        sizes = np.bincount(units)
        shape = PanelShape(
            self.index, self.effect, len(sizes), int(times.max()) + 1, int(sizes.min()), int(sizes.max())
        )
        if self.model == "within":
            absorbed = {"individual": [(unit,)], "time": [(time,)], "twoways": [(unit,), (time,)]}[self.effect]
            fields = within_fields(prepared, absorbed)
            # As in plm, R-squared is of what the effects leave.
            statistics, df = fields["statistics"], fields["statistics"]["df_resid"]
            statistics["r_squared"] = statistics["within_r_squared"]
            statistics["adj_r_squared"] = 1 - (1 - statistics["r_squared"]) * (len(units) - 1) / (df or np.nan)
            return WithinFit(spec=self, model=self.model, shape=shape, **fields)
        response = prepared.numeric_response()
        target = minus(response, prepared.offset)
        problem = Problem(prepared.design, target, prepared.frame.weights)
        groups = (times if self.effect == "time" or self.model == "fama_macbeth" else units).astype(np.intp)
        if self.model == "fama_macbeth":
            estimates, statistics, regression = *_fama_macbeth(prepared, problem, groups), None
        else:
            estimates, statistics, regression = self._transformed(prepared, problem, groups)
        fitted = plus(prepared.design.times(estimates.solution), prepared.offset)
        working = regression.working if regression is not None and self.model in ("pooling", "random") else None
        fit = TransformedFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics,
            training=PanelTraining(**vars(prepared.training(response, fitted, working)), regression=regression),
            estimates=estimates,
            shape=shape,
            model=self.model,
            observations=len(response if regression is None else regression.response),
        )
        return retested(fit)

    def _transformed(
        self, prepared: Prepared, problem: Problem, groups: Array
    ) -> tuple[Estimates, dict[str, float], Training]:
        """Least squares on the model's own rows: means, changes, or levels less a share of their means."""
        data, used, variances = prepared.frame.scope.data, prepared.frame.used, {}
        positions = np.arange(len(data)) if used is None else used
        if self.model == "between":
            problem = group_means(problem, groups)
            weights = None if self.weights is None else np.asarray(problem.weights) / np.bincount(groups)
            problem, member = replace(problem, weights=weights), np.empty(problem.count, dtype=np.intp)
            member[groups] = positions
            used = member
        elif self.model == "fd":
            earlier = locate(prepared.frame.scope, *map(Name, self.index)).take(used).before(1)
            later = np.flatnonzero(earlier >= 0)
            if not len(later):
                raise FitError("No unit has rows in two successive periods, so there are no differences to fit.")
            problem, used = first_differences(problem, later, earlier[later]), positions[later]
        elif self.model == "random":
            quasi = quasi_demeaned(problem, groups)
            if quasi.group_variance < 0:
                warn(
                    "The effects' variance came out negative and is taken as zero: this is the pooled fit.", FitWarning
                )
            problem = quasi.problem
            variances = {
                "sd_effects": max(quasi.group_variance, 0) ** 0.5,
                "sd_idiosyncratic": quasi.noise_variance**0.5,
                "mean_theta": float(quasi.shares.mean()),
            }
        solution, working = regress(problem.design, problem.response, problem.weights)
        fitted, constant = problem.response - working.residuals, int(prepared.encoder.terms.intercept)
        explained = sum_of_squares(solution.effects[constant:])
        statistics = least_squares_statistics(
            fitted, working.residuals, problem.weights, solution.rank, solution.rank - constant, explained
        )
        df = statistics["df_resid"]
        if self.model == "random":
            # The transformed rows have no likelihood, and their intercept is no constant.
            statistics = {name: value for name, value in statistics.items() if name not in ("log_lik", "aic", "bic")}
            if constant and solution.rank > 1:
                moments = np.cov(fitted, problem.response, aweights=problem.weights)
                r_squared = float(moments[0, 1] ** 2 / moments.diagonal().prod())
                statistics |= {"r_squared": r_squared, "adj_r_squared": 1 - (1 - r_squared) * (len(fitted) - 1) / df}
        regression = Training(
            data=data, used=used, design=problem.design, response=problem.response, fitted=fitted,
            weights=problem.weights, working=working,
        )  # fmt: skip
        estimates = named_estimates(prepared.encoder, solution, classical(working), np.inf if variances else df)
        return estimates, statistics | variances, regression


def _fama_macbeth(prepared: Prepared, problem: Problem, periods: Array) -> tuple[Estimates, dict[str, float]]:
    """The mean of each period's own coefficients, and the covariance of that mean."""
    names = prepared.encoder.names
    paths = np.array([
        least_squares(problem.design.take(rows), problem.response[rows], take(problem.weights, rows)).coefficients
        for rows in rows_by_group(periods)
    ])  # fmt: skip
    never = np.isnan(paths).all(axis=0)
    if never.any():
        warn(f"Aliased in every period, and so not estimated: {listing(np.array(names)[never], 12)}.", FitWarning)
    complete = ~np.isnan(paths[:, ~never]).any(axis=1)
    if complete.sum() < 2:
        raise FitError("Fama-MacBeth needs at least two periods whose own rows can estimate every coefficient.")
    if not complete.all():
        warn(
            f"Left out {counted(int((~complete).sum()), 'period')} that cannot estimate every coefficient.", FitWarning
        )
    paths = paths[complete]
    covariance = Covariance.from_matrix(np.atleast_2d(np.cov(paths.T)) / len(paths), "Fama-MacBeth")
    estimates = Estimates(names, paths.mean(axis=0), covariance, len(paths) - 1.0, prepared.encoder.term_columns)
    return estimates, {"df_resid": len(paths) - 1.0}
