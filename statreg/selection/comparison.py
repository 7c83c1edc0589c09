"""Many fits on the same folds, and one fit on more and more of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import DataError, OptionError, counted
from statreg.core.jobs import run_jobs
from statreg.core.options import proportion, public
from statreg.core.protocols import fit_within
from statreg.selection.metrics import Metric, choose_metric, standard_error
from statreg.selection.sample import Sample, sample_of
from statreg.selection.scores import held_and_training_scores, held_out
from statreg.tables.frames import frame_table
from statreg.tables.table import Summary, Writable


@public
def compare(
    *fits: Any,
    folds: Any = 10,
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    horizon: int | None = None,
    gap: int = 0,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> "Comparison":
    """Cross-validate fits of one response on the same folds, and give each gap to the best its own standard error.

    Pass the fits one by one, as a list, or as a dict by name. Only rows that every fit used take part. The folds
    are as in `cv`, and keep whole the groups of the first fit that has any.
    """
    samples = {name: sample_of(fit, "compare()") for name, fit in _by_name(fits).items()}
    shared = _shared_rows(samples)
    leader = next((name for name, sample in samples.items() if _has_rules(sample)), next(iter(samples)))
    common = samples[leader].take(shared[leader], samples[leader].spare)
    plan, common = common.planned(
        folds=folds, groups=groups, time=time, stratify=stratify, repeats=repeats, horizon=horizon, gap=gap, seed=seed
    )
    made, chosen = common.folds(plan), choose_metric(metric, common.outcome)
    held = [held_out(sample, made.within(shared[name], sample.rows), n_jobs) for name, sample in samples.items()]
    known = np.logical_and.reduce([one.known for one in held])
    scores, influences = map(np.array, zip(*(one.where(known).score(chosen) for one in held), strict=True))
    order = np.argsort(chosen.sign * scores, kind="stable")
    table = {
        "model": list(samples),
        chosen.name: scores,
        "std_error": standard_error(influences.T),
        "gap": np.abs(scores - scores[order[0]]),
        "gap_std_error": standard_error((influences - influences[order[0]]).T),
    }
    notes = ["A gap under twice its standard error may be noise."]
    if (lost := max(sample.rows for sample in samples.values()) - common.rows) > 0:
        notes.append(f"Left out: {counted(lost, 'row')} that not every fit used.")
    if not known.all():
        notes.append(f"Left out: {counted(int((~known).sum()), 'held-out row')} that some fit could not predict.")
    return Comparison(pd.DataFrame(table).take(order).reset_index(drop=True), chosen, made.description, tuple(notes))


def _has_rules(sample: Sample) -> bool:
    plan = getattr(sample.recipe, "plan", None)
    return bool(sample.recipe.grouping or (plan and (plan.groups or plan.time)))


def _by_name(fits: tuple[Any, ...]) -> Mapping[str, Any]:
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if len(given) < 2:
        raise OptionError("compare() needs at least two fits. For one, use sr.cv.")
    if isinstance(given, Mapping):
        return {str(name): fit for name, fit in given.items()}
    models = [fit_within(fit) for fit in given]
    marks = [" (searched)" if hasattr(fit, "search") else "" for fit in models]
    titles, formulas = (
        [f"{getattr(fit, name, '')}{mark}" for fit, mark in zip(models, marks, strict=True)]
        for name in ("title", "formula")
    )
    names = next(
        (names for names in (formulas, titles) if len(set(names)) == len(names)),
        [f"{i}. {title}: {formula}" for i, (title, formula) in enumerate(zip(titles, formulas, strict=True), 1)],
    )
    return dict(zip(names, given, strict=True))


def _shared_rows(samples: Mapping[str, Sample]) -> dict[str, Any]:
    """Where the rows that all use stand in each sample."""
    (first_name, first), *others = samples.items()
    for name, sample in others:
        if not sample.data.index.equals(first.data.index):
            raise DataError(f"'{name}' and '{first_name}' were fitted on different tables. Fit them on the same rows.")
    uses = np.bincount(np.concatenate([sample.used for sample in samples.values()]), minlength=len(first.data))
    shared = {name: np.flatnonzero(uses[sample.used] == len(samples)) for name, sample in samples.items()}
    if not len(shared[first_name]):
        raise DataError("The fits have no rows in common.")
    response = first.response[shared[first_name]]
    for name, sample in others:
        if not np.allclose(sample.response[shared[name]], response, rtol=1e-9, atol=0):
            raise DataError(
                f"'{name}' and '{first_name}' have different responses, so their errors cannot be compared. "
                "Give every fit the same left side."
            )
    return shared


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Writable):
    _table: pd.DataFrame
    _metric: Metric
    _folds: str
    notes: tuple[str, ...]

    @property
    def best(self) -> str:
        """The name of the fit with the best score."""
        return str(self._table["model"].iloc[0])

    @public
    def tidy(self) -> pd.DataFrame:
        """A row for each fit, the best first. `gap` is how far it falls behind the best on the same rows."""
        return self._table.copy()

    def as_summary(self) -> Summary:
        table = self._table.set_axis(["Model", self._metric.label, "std_error", "Gap", "Gap's error"], axis=1)
        return Summary(
            "Comparison by cross-validation", (("Folds", self._folds),), (frame_table(table, notes=self.notes),)
        )

    @public
    def plot(self, *, ax: Any = None) -> Any:
        """Each gap to the best, with two standard errors either side."""
        from statreg.selection.figures import plot_gaps

        return plot_gaps(self._table, self._metric, ax)


@public
def learning_curve(
    fit: Any,
    shares: Sequence[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    *,
    repeats: int | None = None,
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> "LearningCurve":
    """The error on the other rows, and its spread over `repeats` splits (20), when each share of the rows trains.

    With `time`, the earliest rows train, and there is one split for each share.
    """
    if np.ndim(shares) != 1 or not len(shares):
        raise OptionError("shares must be a list of numbers between 0 and 1.")
    repeats = (20 if time is None else 1) if repeats is None else repeats
    plan, sample = sample_of(fit, "learning_curve()").planned(groups=groups, time=time, stratify=stratify, seed=seed)
    plan = replace(plan, repeats=1 if plan.time and time is None else repeats)
    chosen, rows = choose_metric(metric, sample.outcome), []
    scores = held_and_training_scores(sample, chosen)
    for share in sorted(proportion("Each share", share) for share in shares):
        folds = sample.hold_out(plan, 1 - share)
        task = partial(scores, folds)
        count, test, train = np.array(run_jobs(task, range(len(folds)), n_jobs=n_jobs, label=f"{share:.0%}")).T
        spread = test.std(ddof=1) if len(test) > 1 else np.nan
        rows.append((share, round(count.mean()), test.mean(), spread, *np.quantile(test, [0.1, 0.9]), train.mean()))
    names = ["share", "rows", chosen.name, "sd", "low", "high", f"train_{chosen.name}"]
    return LearningCurve(pd.DataFrame(rows, columns=names), chosen, plan.repeats)


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Writable):
    _table: pd.DataFrame
    _metric: Metric
    _repeats: int

    @public
    def tidy(self) -> pd.DataFrame:
        """For each share: the mean held-out score, its `sd` and middle 80% over the splits, and the training score."""
        return self._table.copy()

    def as_summary(self) -> Summary:
        label = self._metric.label
        names = ["Training share", "Rows", f"Held-out {label}", "SD", "10%", "90%", f"Training {label}"]
        facts = (("Splits", f"{self._repeats} for each share"),)
        return Summary("Learning curve", facts, (frame_table(self._table.set_axis(names, axis=1)),))

    @public
    def plot(self, *, ax: Any = None) -> Any:
        """The held-out and training scores against the training share."""
        from statreg.selection.figures import plot_learning

        return plot_learning(self._table, self._metric, ax)
