"""A search over terms as plain data, so that it can be saved and run again on other rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from statreg.core.errors import FitWarning, OptionError, recording, warn
from statreg.core.options import checked_seed, whole_number
from statreg.selection.candidates import Active, Candidates
from statreg.selection.engines import submodels
from statreg.selection.folds import FoldPlan, Folds
from statreg.selection.sample import Sample, only_rows, sample_of, spelt_out
from statreg.selection.submodels import Submodels


class Choice(NamedTuple):
    """`path(chosen fit)` builds the record of the search, which a search inside a fold never needs."""

    active: Active
    path: Callable[[Any], pd.DataFrame]


@dataclass(frozen=True, kw_only=True)
class Search(ABC):
    """`plan` is for the folds within the search, if it has any."""

    plan: FoldPlan | None = None

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def refit(self, start: Any, frame: pd.DataFrame) -> Any:
        """Search these rows from the spec `start`, and give the plain fit that wins."""

    def folds(self, sample: Sample) -> Folds:
        """Within a fold or a half, there may be fewer rows than the plan has folds."""
        assert self.plan is not None
        too_many = isinstance(self.plan.folds, int) and self.plan.folds > sample.rows
        return sample.folds(replace(self.plan, folds=max(sample.rows, 2)) if too_many else self.plan)


@dataclass(frozen=True, kw_only=True)
class TermSearch(Search):
    """`splits` and `seed` are for the p-values."""

    keep: tuple[str, ...] = ()
    splits: int = 50
    seed: int | None = 0

    reads_response: ClassVar[bool] = True

    def __post_init__(self) -> None:
        keep = (self.keep,) if isinstance(self.keep, str) else self.keep
        if not isinstance(keep, list | tuple) or not all(isinstance(name, str) for name in keep):
            raise OptionError('keep must be a term or a list of terms, as in keep=["dose", "sex"].')
        object.__setattr__(self, "keep", tuple(keep))
        object.__setattr__(self, "splits", whole_number("splits", self.splits, 2, 1000))
        object.__setattr__(self, "seed", checked_seed(self.seed))

    @property
    def uses_tests(self) -> bool:
        return False

    @abstractmethod
    def choose(self, models: Submodels, scope: Active, n_jobs: Any = 1) -> Choice:
        """Among the terms in `scope`."""

    def for_splitting(self, models: Submodels) -> "TermSearch":
        """Any search on one half gives valid tests on the other, so a slow one may stand a quicker one in."""
        return self

    def choose_from_all(self, sample: Sample, candidates: Candidates, n_jobs: Any) -> Choice:
        models = submodels(sample, candidates, tests=self.uses_tests)
        with models.threads():
            return self.choose(models, models.screened(sample.rows - 1), n_jobs)

    def run(self, sample: Sample, n_jobs: Any = 1) -> tuple[Any, Choice, Candidates]:
        """The chosen fit, how it was chosen, and the candidates."""
        fit = sample.fit
        start = spelt_out(fit.spec, fit)
        candidates = Candidates.of(start.formula, self.keep)
        if not candidates.terms:
            raise OptionError("The model has no terms to choose among. Fit it with every candidate first.")
        with recording(quiet=True):
            choice = self.choose_from_all(sample, candidates, n_jobs)
        return final_fit(start.with_options(formula=candidates.text(choice.active)), sample), choice, candidates

    def refit(self, start: Any, frame: pd.DataFrame) -> Any:
        return self.run(sample_of(start.fit(frame), "A search"))[0]


def final_fit(spec: Any, sample: Sample) -> Any:
    """On no more rows than the search saw, with a warning only for what the first fit did not warn of."""
    first = sample.fit
    with recording(quiet=True):
        chosen = spec.fit(sample.data)
        if chosen.counts.used > first.counts.used:
            spec, data = only_rows(spec, sample.data, first.training.positions)
            chosen = replace(spec.fit(data), counts=first.counts)
    for note in chosen.notes:
        if note not in first.notes:
            warn(note, FitWarning)
    return chosen


@dataclass(frozen=True)
class SearchRecipe:
    """What a resampling tool refits in place of a spec: the whole search."""

    start: Any
    search: Search

    @property
    def formula(self) -> str:
        return str(self.start.formula)

    @property
    def grouping(self) -> str | None:
        grouping: str | None = self.start.grouping
        return grouping

    @property
    def plan(self) -> FoldPlan | None:
        return self.search.plan

    def with_options(self, **changes: Any) -> "SearchRecipe":
        return replace(self, start=self.start.with_options(**changes))

    def fit(self, frame: pd.DataFrame) -> Any:
        return self.search.refit(self.start, frame)
