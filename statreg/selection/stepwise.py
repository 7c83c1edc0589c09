"""Stepwise selection by AIC, BIC, p-values or cross-validation."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError
from statreg.core.jobs import run_jobs
from statreg.core.options import one_of, proportion, public
from statreg.selection.candidates import Active
from statreg.selection.metrics import Metric, choose_metric
from statreg.selection.result import Selection, select
from statreg.selection.sample import searchable
from statreg.selection.search import Choice, TermSearch
from statreg.selection.submodels import Moves, RefittedSubmodels, Submodel, Submodels

# A gain in AIC no larger than this is rounding error.
LEAST_GAIN = 1e-7

# Each set of terms that a search visits, with its criterion.
Steps = Iterator[tuple[Active, float]]


@public
def step(
    fit: Any,
    direction: str = "both",
    criterion: str = "aic",
    *,
    keep: str | Sequence[str] = (),
    alpha: float | None = None,
    folds: Any = None,
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    splits: int = 50,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Selection:
    """Drop or add one whole term at a time while the criterion improves, as R's `step` does.

    The fit's terms are the candidates. "both" and "backward" start from them all, and "forward" from those in
    `keep`. `criterion` is "aic", "bic", "p" (terms enter below `alpha`, 0.05 by default, and leave above it) or
    "cv" (with `folds`, `metric`, `groups` and `time` as in `cv`). `splits` is for the p-values.
    """
    one_of("direction", direction, ["both", "backward", "forward"])
    criterion = "p" if criterion == "p_value" else one_of("criterion", criterion, ["aic", "bic", "p", "cv"])
    if alpha is not None and criterion != "p":
        raise OptionError('alpha applies only to criterion="p".')
    if criterion != "cv" and any(option is not None for option in (folds, metric, time)):
        raise OptionError('folds, metric and time apply only to criterion="cv".')
    plan, sample = searchable(fit, "step()").planned(
        folds=10 if folds is None else folds, groups=groups, time=time, seed=seed
    )
    if criterion in ("aic", "bic"):
        require_likelihood(fit, criterion)
    search = Stepwise(
        plan=plan,
        direction=direction,
        criterion=criterion,
        alpha=0.05 if alpha is None else proportion("alpha", alpha),
        metric=choose_metric(metric, sample.outcome).name,
        keep=keep,  # type: ignore[arg-type]
        splits=splits,
        seed=seed,
    )
    return select(sample, search, n_jobs)


def require_likelihood(fit: Any, criterion: str) -> None:
    if math.isnan(fit.statistics.get("log_lik", math.nan)):
        raise UnsupportedError(
            f'This model ({fit.title}) has no likelihood, and so no {criterion.upper()}. Use criterion="cv".'
        )


def price_of_a_parameter(criterion: str, rows: int) -> float:
    return 2.0 if criterion == "aic" else math.log(rows)


def on_the_fits_scale(values: Array, at: int, chosen: Any, criterion: str) -> Array:
    """A criterion known up to a constant, moved so that the chosen model's is the one its summary shows."""
    shown = chosen.statistics.get(criterion, math.nan)
    return values if math.isnan(shown) or getattr(chosen.spec, "reml", False) else values - values[at] + shown


@dataclass(frozen=True, kw_only=True)
class Stepwise(TermSearch):
    direction: str = "both"
    criterion: str = "aic"
    alpha: float = 0.05
    metric: str | None = None

    @property
    def description(self) -> str:
        criterion = {"p": f"p < {self.alpha:g}", "cv": "cross-validation"}.get(self.criterion, self.criterion.upper())
        return f"{'two-way' if self.direction == 'both' else self.direction} steps by {criterion}"

    @property
    def uses_tests(self) -> bool:
        return self.criterion == "p"

    def for_splitting(self, models: Submodels) -> TermSearch:
        return SCREENING if self.criterion == "cv" or isinstance(models, RefittedSubmodels) else self

    def choose(self, models: Submodels, scope: Active, n_jobs: Any = 1) -> Choice:
        first = models.candidates.kept if self.direction == "forward" else scope
        by_cv = partial(self._by_cv, n_jobs=n_jobs)
        walks: dict[str, Callable[[Submodels, Active, Active], Steps]] = {"p": self._by_p, "cv": by_cv}
        sets, values = zip(*walks.get(self.criterion, self._by_information)(models, scope, first), strict=True)
        name = {"p": "p_value", "cv": models.metric(self.metric).name}.get(self.criterion, self.criterion)

        def path(chosen: Any) -> pd.DataFrame:
            moves = [
                f"{'+' if after > before else '-'} {models.candidates.named(after ^ before)[0]}"
                for before, after in itertools.pairwise(sets)
            ]
            shown = np.array(values)
            if name in ("aic", "bic"):
                shown = on_the_fits_scale(shown, -1, chosen, name)
            return pd.DataFrame(
                {"step": range(len(sets)), "move": ["start", *moves], "size": map(len, sets), name: shown}
            )

        return Choice(sets[-1], path)

    def _allowed(self, models: Submodels, scope: Active, active: Active) -> tuple[list[int], list[int]]:
        """The terms that may leave, and those that may enter."""
        leaving = [] if self.direction == "forward" else models.candidates.droppable(active)
        return leaving, [] if self.direction == "backward" else models.candidates.addable(active, scope)

    def _by_information(self, models: Submodels, scope: Active, first: Active) -> Steps:
        price = price_of_a_parameter(self.criterion, models.sample.rows)

        def loss(moves: Moves) -> Array:
            change = moves.misfit_change + price * (moves.rank - moves.model.rank)
            if moves.df.all():
                return np.asarray(change)
            # As in R, a wholly aliased term leaves before any other, the last of them first, and never enters.
            return np.where(moves.df > 0, change, np.where(moves.adding, np.inf, -1e200 * (1 + np.array(moves.terms))))

        models = models.by_maximum_likelihood()
        model, before = models.fit(first), math.inf
        while True:
            yield model.active, (value := model.misfit + price * model.rank)
            leaving, entering = self._allowed(models, scope, model.active)
            # A move chosen by scaled deviance can raise the criterion itself, and R then stops.
            if not (terms := leaving + entering) or value > before + LEAST_GAIN * max(abs(before), 1):
                return
            term, change = models.best(model, terms, loss)
            if change >= -LEAST_GAIN and models.skips_moves:
                term, change = models.best(model, terms, loss, thorough=True)
            if change >= -LEAST_GAIN:
                return
            model, before = models.moved(model, term), value

    def _by_p(self, models: Submodels, scope: Active, first: Active) -> Steps:
        model, log_p, visited = models.fit(first), math.nan, set()
        while model.active not in visited:
            visited.add(model.active)
            yield model.active, math.exp(log_p)
            leaving, entering = self._allowed(models, scope, model.active)
            term, log_p = models.weakest(model, leaving) if leaving else (-1, -math.inf)
            if log_p <= math.log(self.alpha):
                term, log_p = models.strongest(model, entering) if entering else (-1, 0.0)
                if log_p >= math.log(self.alpha):
                    return
            model = models.moved(model, term)

    def _by_cv(self, models: Submodels, scope: Active, first: Active, n_jobs: Any) -> Steps:
        folds, metric = self.folds(models.sample), models.metric(self.metric)
        within = run_jobs(partial(models.fold, folds), range(len(folds)))

        def scores(active: Active, terms: Sequence[int]) -> Array:
            sums = run_jobs(partial(_neighbour_sums, metric, active, terms), within, n_jobs=n_jobs, label="Folds")
            return metric.of_sums(np.sum(sums, axis=0))

        active, [score] = first, scores(first, [])
        while True:
            yield active, score
            leaving, entering = self._allowed(models, scope, active)
            if not (terms := leaving + entering):
                return
            tried = scores(active, terms)
            best = int(np.nan_to_num(metric.sign * tried, nan=np.inf).argmin())
            # A tie goes to the smaller model.
            margin = abs(score) * (1e-11 if terms[best] in active else -1e-10)
            if not metric.sign * (tried[best] - score) < margin:
                return
            active, score = active ^ {terms[best]}, tried[best]


# On each half that is split off for p-values, this stands in for a slower search.
SCREENING = Stepwise(direction="backward", criterion="p")


def _neighbour_sums(metric: Metric, active: Active, terms: Sequence[int], models: Submodels) -> Array:
    """Of the models one move away or, with no `terms`, of the model itself."""
    model: Submodel = models.fit(active)
    return models.sums(models.neighbours(model, terms) if terms else [model], metric)
