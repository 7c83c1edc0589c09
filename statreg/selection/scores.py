"""Every row's prediction from a model that did not see it, and the scores of those predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, take
from statreg.core.errors import FitError
from statreg.core.jobs import run_jobs
from statreg.core.protocols import is_plain
from statreg.inference.covariance import CovarianceChoice, leverage
from statreg.selection.candidates import Candidates, span_is_learnt
from statreg.selection.columns import ColumnSubmodels
from statreg.selection.engines import column_submodels
from statreg.selection.folds import Folds
from statreg.selection.metrics import Metric
from statreg.selection.sample import Sample
from statreg.selection.submodels import Submodel
from statreg.solvers.likelihood import likelihood_of

# A row with more leverage than this nearly has a coefficient to itself, and is refitted.
MOST_LEVERAGE = 1 - 1e-4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """An item for each prediction: its row within the sample, and its fold, counted on through the repeats.

    `unseen` marks rows with a level that their training rows lacked.
    """

    rows: Array
    blocks: Array
    observed: Array
    predicted: Array
    unseen: Array
    weights: Array | None = None
    repeats: int = 1

    @cached_property
    def known(self) -> Array:
        finite = np.isfinite(self.predicted)
        return np.asarray((finite if finite.ndim == 1 else finite.all(axis=1)) & np.isfinite(self.observed))

    def where(self, chosen: Array) -> "HeldOut":
        if chosen.all():
            return self
        if not chosen.any():
            raise FitError("No held-out row got a prediction, so there is nothing to score.")
        parts = (self.rows, self.blocks, self.observed, self.predicted, self.unseen)
        rows, blocks, observed, predicted, unseen = (part[chosen] for part in parts)
        return HeldOut(rows, blocks, observed, predicted, unseen, take(self.weights, chosen), self.repeats)

    def sums(self, metric: Metric) -> Array:
        sums = metric.sums(self.observed, self.predicted, self.weights, self.blocks)
        return sums if sums[:, 0].all() else np.asarray(sums[sums[:, 0] > 0])

    def score(self, metric: Metric) -> tuple[float, Array]:
        """Pooled over the rows, with each fold's influence."""
        value, influences = metric.pooled(self.sums(metric), self.repeats)
        return float(value), influences

    def by_fold(self, metric: Metric) -> Array:
        if not metric.ranked:
            return metric.of_sums(self.sums(metric))
        folds = np.split(np.arange(len(self.blocks)), np.flatnonzero(np.diff(self.blocks)) + 1)
        return np.array([metric(self.observed[at], self.predicted[at], take(self.weights, at)) for at in folds])


def held_out(sample: Sample, folds: Folds, n_jobs: Any = 1, *, refit: bool = False) -> HeldOut:
    """In order of fold, then of row. `refit` says that the recipe is no longer that of the sample's fit."""
    sample, shared = _for_predicting(sample, refit)
    if shared and sample.fit.is_least_squares and folds.leaves_one_out:
        return _leave_one_out(sample, folds, n_jobs)
    models = _full_models(sample) if shared else None
    parts = run_jobs(partial(_one_fold, sample, folds, models), range(len(folds)), n_jobs=n_jobs, label="Folds")
    rows, observed, predicted, unseen = (np.concatenate(column) for column in zip(*parts, strict=True))
    blocks = np.repeat(np.arange(len(folds)), [len(part[0]) for part in parts])
    return HeldOut(rows, blocks, observed, predicted, unseen, take(sample.weights, rows), folds.repeats)


def held_and_training_scores(sample: Sample, metric: Metric) -> Callable[[Folds, int], tuple[float, ...]]:
    """A task that gives a fold's count of training rows, and its scores on the held-out rows and on those."""
    sample, shared = _for_predicting(sample, False)
    return partial(_both_scores, sample, _full_models(sample) if shared else None, metric)


def _for_predicting(sample: Sample, refit: bool) -> tuple[Sample, bool]:
    """The sample, and whether its fit's design serves for the folds."""
    if not is_plain(sample.fit):
        return sample, False
    if not sample.recipe.covariance.is_default:
        # Predictions do not depend on the covariance, but a refit would pay for it.
        sample = replace(sample, recipe=sample.recipe.with_options(covariance=CovarianceChoice()))
    if refit and sample.fit.is_least_squares:
        sample = replace(sample, fit=sample.refit())
    fit = sample.fit
    # A GLM's folds start from the whole fit, unless that is separated or has another doubt.
    sound = fit.nobs == sample.rows if fit.is_least_squares else not refit and likelihood_of(fit) and not fit.notes
    return sample, bool(sound) and not span_is_learnt(fit.encoder, sample.recipe.weights)


def _full_models(sample: Sample) -> ColumnSubmodels | None:
    return column_submodels(sample, Candidates.of(sample.fit.encoder.terms.text))


def _on_shared_design(
    models: ColumnSubmodels | None, training: Sample, held: Sample
) -> tuple[ColumnSubmodels, Submodel] | None:
    within = models and models.sharing(training, held)
    model = within and within.full_model(training.fit.training.working.parameters)
    return (within, model) if within and model else None


def _both_scores(
    sample: Sample, models: ColumnSubmodels | None, metric: Metric, folds: Folds, i: int
) -> tuple[float, ...]:
    training, held = sample.split(folds, i)
    if found := _on_shared_design(models, training, held):
        within, model = found
        sums = [at.sums([model], metric)[0] for at in (within, within.on_training_rows())]
        return training.rows, *metric.of_sums(np.array(sums))
    refit, parts = training.refit(), (held, training.take(np.arange(training.rows)))
    return training.rows, *(metric(at.observed(refit), at.predicted(refit, training), at.weights) for at in parts)


def _one_fold(
    sample: Sample, folds: Folds, models: ColumnSubmodels | None, i: int
) -> tuple[Array, Array, Array, Array]:
    training, held = sample.split(folds, i)
    if found := _on_shared_design(models, training, held):
        observed, [predicted] = found[0].predictions([found[1]])
        return held.places, observed, predicted, np.zeros(held.rows, dtype=bool)
    refit = training.refit()
    return held.places, held.observed(refit), held.predicted(refit, training), unseen_levels(refit, held.frame)


def unseen_levels(refit: Any, frame: pd.DataFrame) -> Array:
    encoder = getattr(refit, "encoder", None)
    if encoder is None or not (refit.absorbed or any(hasattr(coding, "levels") for coding in encoder.codings.values())):
        return np.zeros(len(frame), dtype=bool)
    return np.asarray(getattr(refit, "encode", encoder.encode)(frame, lenient=True).unseen)


def _leave_one_out(sample: Sample, folds: Folds, n_jobs: Any) -> HeldOut:
    """A row's error when it is left out is its residual over one less its leverage."""
    working, [blocks] = sample.fit.training.working, folds.assignment
    hat = leverage(working)
    predicted, unseen = sample.response - working.residuals / (1 - hat), np.zeros(sample.rows, dtype=bool)
    alone = blocks[hat > MOST_LEVERAGE].tolist()
    for row, _, value, new in run_jobs(partial(_one_fold, sample, folds, None), alone, n_jobs=n_jobs, label="Folds"):
        predicted[row], unseen[row] = value, new
    order = np.argsort(blocks, kind="stable")
    return HeldOut(order, blocks[order], sample.response[order], predicted[order], unseen[order])
