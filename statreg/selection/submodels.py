"""Models on some of the terms, for one set of training rows. Every search is written once on top of this."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.distributions import f_p_value
from statreg.core.errors import StatregError, UnsupportedError
from statreg.core.estimates import Estimates
from statreg.core.protocols import is_parametric
from statreg.inference.wald import columns_test
from statreg.selection.candidates import Active, Candidates, coding_is_stable, reads_response
from statreg.selection.folds import FoldPlan, Folds
from statreg.selection.metrics import Metric, choose_metric
from statreg.selection.sample import Sample
from statreg.solvers.families import Family
from statreg.solvers.likelihood import likelihood_of


@dataclass(frozen=True, eq=False)
class Submodel:
    """`misfit` is −2 log-likelihood, up to a constant. `solution` is whatever its maker needs to predict.

    `dispersion` is Pearson's, for the families whose neighbouring models R compares by scaled deviance.
    """

    active: Active
    rank: float
    deviance: float
    misfit: float
    solution: Any
    dispersion: float | None = None


@dataclass(frozen=True, eq=False)
class Moves:
    """The models that dropping or adding each of `terms` would give, beside the `model` at hand."""

    model: Submodel
    terms: Sequence[int]
    rank: Array
    deviance: Array
    misfit: Array

    def take(self, chosen: Array) -> "Moves":
        terms = [self.terms[i] for i in chosen]
        return Moves(self.model, terms, self.rank[chosen], self.deviance[chosen], self.misfit[chosen])

    @property
    def adding(self) -> Array:
        return np.array([term not in self.model.active for term in self.terms])

    @property
    def misfit_change(self) -> Array:
        model = self.model
        return (
            self.misfit - model.misfit
            if model.dispersion is None
            else (self.deviance - model.deviance) / model.dispersion
        )

    @property
    def df(self) -> Array:
        return np.asarray(np.abs(self.rank - self.model.rank))


# Ranks moves, the best lowest.
Loss = Callable[[Moves], Array]


@dataclass(frozen=True, eq=False)
class Submodels(ABC):
    """`held` is the fold's held-out rows, if these are a fold's training rows."""

    sample: Sample
    candidates: Candidates
    held: Sample | None = field(default=None, kw_only=True)

    @abstractmethod
    def fit(self, active: Active) -> Submodel: ...

    @abstractmethod
    def fold(self, folds: Folds, i: int) -> "Submodels":
        """The same models on a fold's training rows, with all that the formula learns learnt again."""

    @abstractmethod
    def predictions(self, models: Sequence[Submodel]) -> tuple[Array, Sequence[Array]]:
        """The response of the held-out rows, or else of the training rows, and each model's predictions of it."""

    @abstractmethod
    def estimates(self, active: Active) -> tuple[Estimates, Mapping[str, float]]:
        """Coefficients that mean what they do on all rows, and any smooths' p-values, by the candidates' labels."""

    @property
    def known_dispersion(self) -> bool:
        return False

    def threads(self) -> AbstractContextManager[None]:
        """The limit on BLAS's threads that suits a search of these models."""
        return nullcontext()

    def metric(self, name: str | None) -> Metric:
        return choose_metric(name, self.sample.outcome)

    def for_splitting(self, plan: FoldPlan) -> tuple["Submodels", Folds]:
        """Random halves, and models whose folds may share what was learnt from the predictors, as tests do."""
        return self, self.sample.hold_out(plan, 0.5)

    def for_screening(self) -> "Submodels":
        """Cheaper models that choose nearly the same terms."""
        return self

    def by_maximum_likelihood(self) -> "Submodels":
        """Models whose likelihoods can be compared across terms, as restricted ones cannot."""
        return self

    @property
    def skips_moves(self) -> bool:
        """Whether `best` passes over moves that look hopeless."""
        return False

    def adjusted_r_squared(self, model: Submodel) -> float:
        return math.nan

    @property
    def _batch(self) -> int:
        """How many models to hold and predict from at once."""
        return 1

    def sums(self, models: Iterable[Submodel], metric: Metric) -> Array:
        """The metric's sums on the held-out rows, or else on the training rows, with a row for each model."""
        weights, pending, sums = (self.held or self.sample).weights, iter(models), []
        while batch := list(itertools.islice(pending, self._batch)):
            observed, predicted = self.predictions(batch)
            sums += [metric.sums(observed, one, weights) for one in predicted]
        return np.array(sums)

    def moved(self, model: Submodel, term: int) -> Submodel:
        """With this term dropped or added."""
        return self.fit(model.active ^ {term})

    def neighbours(self, model: Submodel, terms: Sequence[int]) -> Iterable[Submodel]:
        return (self.moved(model, term) for term in terms)

    def moves(self, model: Submodel, terms: Sequence[int]) -> Moves:
        figures = [(other.rank, other.deviance, other.misfit) for other in self.neighbours(model, terms)]
        return Moves(model, terms, *np.array(figures).T)

    def best(self, model: Submodel, terms: Sequence[int], loss: Loss, *, thorough: bool = False) -> tuple[int, float]:
        """The first move with the least loss, and that loss. Unless `thorough`, hopeless moves may be skipped."""
        losses = np.fmin(loss(self.moves(model, terms)), np.inf)
        return terms[first := int(losses.argmin())], float(losses[first])

    def log_p(self, moves: Moves) -> Array:
        """Of each term, by the likelihood-ratio test or, with a dispersion to estimate, the F test."""
        df, model = moves.df, moves.model
        if self.known_dispersion:
            return log_f_tail(np.abs(moves.misfit - model.misfit) / df, df, np.inf)
        df_resid = self.sample.rows - np.maximum(moves.rank, model.rank)
        variance = np.minimum(moves.deviance, model.deviance) / df_resid
        return log_f_tail(np.abs(moves.deviance - model.deviance) / df / variance, df, df_resid)

    def weakest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        """The term with the largest p-value, and the log of that. Of terms that tie, the last."""
        term, loss = self.best(model, terms[::-1], lambda moves: -self.log_p(moves))
        return term, -loss

    def strongest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        return self.best(model, terms, self.log_p)

    def screened(self, most: float) -> Active:
        """Every term if the full model has at most this rank; else the first to enter, up to half the rows."""
        everything = self.candidates.everything
        if not self.fit(everything).rank > most:
            return everything
        model = self.fit(self.candidates.kept)
        while terms := self.candidates.addable(model.active, everything):
            larger = self.moved(model, self.strongest(model, terms)[0])
            if larger.rank > self.sample.rows / 2 and model.active:
                break
            model = larger
        return model.active


def scales_deviance(family: Family) -> bool:
    return not family.fixed_dispersion and family.name != "gaussian"


def log_f_tail(statistic: Array, df: Array, df_resid: Array | float) -> Array:
    """Zero where there is no test. Past the smallest double it follows chi-squared's tail, which keeps the order."""
    result = np.log(np.fmin(f_p_value(statistic, df, df_resid), 1.0))
    if result.min(initial=0) < -700:
        half = np.minimum(statistic * df / 2, 1e300)
        far = (df / 2 - 1) * np.log(half) - half - special.gammaln(df / 2)
        result = np.where(result < -700, np.minimum(far, 0) - 700, result)
    return np.where(df > 0, result, 0.0)


@dataclass(frozen=True, eq=False)
class RefittedSubmodels(Submodels):
    """For any model: each set of terms is a new formula and a plain refit. `whole` is on the rows of the first fit."""

    whole: "RefittedSubmodels | None" = None

    def _spec(self, active: Active) -> Any:
        return self.sample.recipe.with_options(formula=self.candidates.text(active))

    @cached_property
    def _latest(self) -> dict[Active, Submodel]:
        return {}

    def fit(self, active: Active) -> Submodel:
        if (model := self._latest.get(active)) is None:
            # A refit holds arrays as long as the data, so few are kept.
            for oldest in list(self._latest)[:-2]:
                self._latest.pop(oldest, None)
            model = self._latest[active] = self._refit(active)
        return model

    def _refit(self, active: Active) -> Submodel:
        try:
            refit = self.sample.refit(self._spec(active))
        except StatregError:
            if active or is_parametric(self.sample.fit):
                raise
            # A learner needs a predictor, so the mean stands in for it.
            return Submodel(active, math.nan, math.nan, math.nan, None)
        statistics = refit.statistics
        misfit = -2 * statistics.get("log_lik", math.nan)
        rank = (statistics.get("aic", math.nan) - misfit) / 2
        if self._tests_by_deviance or not math.isfinite(rank):
            rank = self.sample.rows - statistics.get("df_resid", math.nan)
        likelihood = likelihood_of(refit)
        dispersion = likelihood.dispersion if likelihood and scales_deviance(likelihood.family) else None
        return Submodel(active, rank, statistics.get("deviance", math.nan), misfit, refit, dispersion)

    def fold(self, folds: Folds, i: int) -> "RefittedSubmodels":
        training, held = self.sample.split(folds, i)
        return RefittedSubmodels(training, self.candidates, self.whole or self, held=held)

    def predictions(self, models: Sequence[Submodel]) -> tuple[Array, Sequence[Array]]:
        rows = self.held or self.sample.take(np.arange(self.sample.rows))
        predicted = [
            self._mean(rows) if model.solution is None else rows.predicted(model.solution, self.sample)
            for model in models
        ]
        return rows.observed(models[-1].solution), predicted

    def by_maximum_likelihood(self) -> Submodels:
        if not getattr(self.sample.recipe, "reml", False):
            return self
        return replace(self, sample=replace(self.sample, recipe=self.sample.recipe.with_options(reml=False)))

    def _mean(self, rows: Sample) -> Array:
        response = self.sample.response
        if self.sample.outcome != "categories":
            return np.full(rows.rows, response.mean())
        shares = np.bincount(response.astype(np.intp), minlength=len(rows.class_names)) / len(response)
        return np.tile(shares, (rows.rows, 1))

    def estimates(self, active: Active) -> tuple[Estimates, Mapping[str, float]]:
        # Scaling and levels come from all rows, unless that would bring their responses along.
        shares = self.whole is not None and not reads_response(self.sample.fit.encoder)
        like = self.whole.fit(active).solution if self.whole and shares else None
        refit = self._spec(active).fit(self.sample.frame, like)
        labels, located = self.candidates.labels, self.candidates.located(refit.encoder)
        terms = {labels[i]: refit.estimates.terms.get(own, ()) for i, own in located.items()}
        smooths = {labels[i]: p_value for i, p_value in self._smooth_p_values(refit).items()}
        return replace(refit.estimates, terms=terms), smooths

    def _smooth_p_values(self, refit: Any) -> dict[int, float]:
        """A term with a curve for each group gets the least of their p-values, times their number."""
        if not hasattr(refit, "smooths"):
            return {}
        by_term = refit.smooths()["p_value"].fillna(1).groupby(smooth_owners(refit))
        p_values = (by_term.min() * by_term.size()).clip(upper=1)
        return {self.candidates.labels.index(label): p_value for label, p_value in p_values.items()}

    def adjusted_r_squared(self, model: Submodel) -> float:
        return float(model.solution.statistics.get("adj_r_squared", math.nan))

    @cached_property
    def _tests_by_deviance(self) -> bool:
        fit = self.sample.fit
        plain = fit.is_least_squares or likelihood_of(fit) is not None
        return bool(plain and self.sample.recipe.covariance.is_default)

    @property
    def known_dispersion(self) -> bool:
        likelihood = likelihood_of(self.sample.fit)
        return likelihood is not None and likelihood.family.fixed_dispersion

    def weakest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        # For least squares the Wald test is the F test, unless a drop would free or recode other columns.
        refit = model.solution
        same = refit.is_least_squares and refit.estimates.null_space is None and coding_is_stable(refit.encoder)
        if self._tests_by_deviance and not same:
            return super().weakest(model, terms)
        evidence = self._evidence(model, terms)
        term = max(reversed(terms), key=evidence.__getitem__)
        return term, evidence[term]

    def strongest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        if self._tests_by_deviance:
            return super().strongest(model, terms)
        evidence = {term: self._evidence(self.moved(model, term), [term])[term] for term in terms}
        term = min(terms, key=evidence.__getitem__)
        return term, evidence[term]

    def _evidence(self, model: Submodel, terms: Sequence[int]) -> Mapping[int, float]:
        """Each term's log p-value under the fit's own covariance or, with no tests, minus its importance."""
        refit = model.solution
        labels = self.candidates.located(refit.encoder)
        if hasattr(refit, "term_importance"):
            importance = refit.term_importance()
            return {term: -float(importance[labels[term]]) for term in terms}
        if not is_parametric(refit):
            raise UnsupportedError(
                f'This model ({refit.title}) cannot rank its terms. Use sr.step(fit, criterion="cv").'
            )
        plain = wald_log_p(refit.estimates, [refit.estimates.terms[labels[term]] for term in terms])
        smooth = {term: math.log(max(p_value, 1e-300)) for term, p_value in self._smooth_p_values(refit).items()}
        return dict(zip(terms, plain.tolist(), strict=True)) | smooth


def smooth_owners(fit: Any) -> Array:
    """The term of each row of a GAM's `smooths()`."""
    return np.array([curve.smooth.term.call.label for curve in fit.encoder.curves], dtype=object)


def wald_log_p(estimates: Estimates, groups: Sequence[Sequence[int]]) -> Array:
    """For each group of coefficients, of the test that all are zero."""
    covariance, estimated = estimates.covariance, ~np.isnan(estimates.values)
    alone = np.square(estimates.values / np.where(covariance.std_errors > 0, covariance.std_errors, np.nan))
    statistics = [
        alone[group[0]]
        if len(group) == 1 and covariance.understated is None
        else columns_test(estimates, np.array(group, dtype=np.intp))[0]
        for group in groups
    ]
    df = [sum(estimated[j] for j in group) for group in groups]
    return log_f_tail(np.array(statistics), np.array(df), float(np.min(estimates.df)))
