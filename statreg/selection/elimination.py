"""Recursive elimination of terms, and the choice of a size by cross-validation."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitError, OptionError
from statreg.core.jobs import run_jobs
from statreg.core.options import one_of, public, whole_number
from statreg.selection.candidates import Active
from statreg.selection.filters import term_information
from statreg.selection.folds import Folds
from statreg.selection.metrics import Metric, choose_metric, standard_error
from statreg.selection.result import Selection, select
from statreg.selection.sample import searchable
from statreg.selection.search import Choice, TermSearch
from statreg.selection.stepwise import SCREENING
from statreg.selection.submodels import Submodel, Submodels

RULES = {"1se": "the one-standard-error rule", "min": "the least error"}


@public
def rfe(
    fit: Any,
    folds: Any = 10,
    *,
    rule: str = "1se",
    size: int | None = None,
    rank: str = "model",
    keep: str | Sequence[str] = (),
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    splits: int = 50,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Selection:
    """Drop the weakest term again and again, inside each fold, and keep the number of terms that predicts best.

    The weakest has the largest p-value or, for a learner, the least importance; `rank="mutual_information"` ranks
    by that instead. `rule` takes the smallest size within one standard error of the best ("1se") or the best
    ("min"), and `size` overrides it. Terms in `keep` stay. The folds are as in `cv`; `splits` is for the p-values.
    """
    plan, sample = searchable(fit, "rfe()").planned(
        folds=folds, groups=groups, time=time, stratify=stratify, repeats=repeats, seed=seed
    )
    search = Elimination(
        plan=plan,
        metric=choose_metric(metric, sample.outcome).name,
        rule=one_of("rule", rule, RULES),
        size=None if size is None else whole_number("size", size),
        rank=one_of("rank", rank, ["model", "mutual_information"]),
        keep=keep,  # type: ignore[arg-type]
        splits=splits,
        seed=seed,
    )
    return select(sample, search, n_jobs)


class Curve(NamedTuple):
    """The held-out score at each size, ascending."""

    scores: Array
    errors: Array


@dataclass(frozen=True, kw_only=True)
class SizeSearch(TermSearch):
    """Finds one model of each size, and then chooses the size."""

    metric: str | None = None
    rule: str = "1se"
    size: int | None = None

    @abstractmethod
    def descending(self, models: Submodels, scope: Active) -> Iterator[Submodel]:
        """From all of `scope` down to one term, or to those that must stay."""

    def for_splitting(self, models: Submodels) -> TermSearch:
        return SCREENING if self.size is None else Elimination(size=self.size)

    def curve(self, models: Submodels, scope: Active, n_jobs: Any) -> Curve:
        folds, metric = self.folds(models.sample), models.metric(self.metric)
        task = partial(self._fold_sums, models, scope, folds, metric)
        sums = run_jobs(task, range(len(folds)), n_jobs=n_jobs, label="Folds")
        sizes = min(map(len, sums))
        scores, influences = metric.pooled(np.array([part[:sizes] for part in sums]), folds.repeats)
        return Curve(scores, standard_error(influences))

    def _fold_sums(self, models: Submodels, scope: Active, folds: Folds, metric: Metric, i: int) -> Array:
        within = models.fold(folds, i)
        # A scope that was screened on all our rows has seen the held-out ones, so each fold screens its own.
        most = within.sample.rows - 1 if scope == models.candidates.everything else within.sample.rows / 2
        return within.sums(self.descending(within, within.screened(most)), metric)[::-1]

    def position(self, sets: Sequence[Active], curve: Callable[[], Curve], metric: Metric) -> int:
        """Among the `sets`, which ascend in size."""
        if self.size is not None:
            if not len(sets[0]) <= self.size <= len(sets[-1]):
                raise OptionError(f"size must be from {len(sets[0])} to {len(sets[-1])} terms, not {self.size}.")
            return self.size - len(sets[0])
        scores, errors = curve()
        losses = metric.sign * scores[: len(sets)]
        if np.isnan(losses).all():
            raise FitError(
                f"The {metric.label} of the held-out rows is not defined. Use fewer folds, or another metric."
            )
        best = int(np.nanargmin(losses))
        allowed = losses[best] + (np.nan_to_num(errors[best]) if self.rule == "1se" else 0)
        return int(np.argmax(losses <= allowed))


def curve_columns(curve: Curve, metric: Metric) -> dict[str, pd.Series]:
    return {metric.name: pd.Series(curve.scores), "std_error": pd.Series(curve.errors)}


@dataclass(frozen=True, kw_only=True)
class Elimination(SizeSearch):
    rank: str = "model"

    @property
    def description(self) -> str:
        by = " by mutual information" if self.rank != "model" else ""
        how = f"to {self.size} terms" if self.size else f"with cross-validation and {RULES[self.rule]}"
        return f"recursive elimination{by}, {how}"

    @property
    def uses_tests(self) -> bool:
        return self.rank == "model"

    def descending(self, models: Submodels, scope: Active) -> Iterator[Submodel]:
        candidates, information = models.candidates, None
        if self.rank != "model":
            information = term_information(models.sample.refit(), candidates, self.seed)
        model = models.fit(scope)
        yield model
        while len(model.active) > 1 and (terms := candidates.droppable(model.active)):
            term = models.weakest(model, terms)[0] if information is None else min(terms, key=information.__getitem__)
            model = models.moved(model, term)
            yield model

    def choose(self, models: Submodels, scope: Active, n_jobs: Any = 1) -> Choice:
        metric = models.metric(self.metric)
        sets: list[Active] = []
        adjusted: list[float] = []

        def noted() -> Iterator[Submodel]:
            for model in self.descending(models, scope):
                sets.insert(0, model.active)
                adjusted.insert(0, models.adjusted_r_squared(model))
                yield model

        training = metric.of_sums(models.sums(noted(), metric)[::-1])
        curve = cache(partial(self.curve, models, scope, n_jobs))

        def path(chosen: Any) -> pd.DataFrame:
            added = [larger - smaller for smaller, larger in zip([Active(), *sets], sets, strict=False)]
            table = pd.DataFrame(
                {"size": map(len, sets), "term": [" + ".join(models.candidates.named(new)) for new in added]}
            )
            table = table.assign(**curve_columns(curve(), metric), **{f"train_{metric.name}": training})
            return table if np.isnan(adjusted).all() else table.assign(adj_r_squared=adjusted)

        return Choice(sets[self.position(sets, curve, metric)], path)
