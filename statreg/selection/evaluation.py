"""Scores of predictions for rows that the model has not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, distinct_integers, product
from statreg.core.errors import DataError, DataWarning, OptionError, UnsupportedError, counted, warn
from statreg.core.options import public, whole_number
from statreg.core.proportions import calibration_bands
from statreg.core.protocols import is_fit, require_fit
from statreg.core.tabular import frame_of
from statreg.formula.model_frame import checked_weights
from statreg.formula.parser import parse
from statreg.formula.values import Matrix
from statreg.io.frames import as_frame
from statreg.selection.folds import plan_folds
from statreg.selection.metrics import METRICS, metrics_for, standard_error
from statreg.selection.scores import HeldOut, unseen_levels
from statreg.tables.frames import frame_table
from statreg.tables.table import Summary, Writable


@public
def evaluate(fit: Any, new: Any, *, groups: Any = None) -> "Evaluation":
    """Score a fit on new rows that hold the response, with the metrics of `cv`. Nothing is refitted.

    Standard errors treat `groups` as independent: by default the fit's clusters, panel units or random effects, and
    otherwise, or with False, the rows.
    """
    fit = require_fit(fit if is_fit(fit) else getattr(fit, "fit", fit), "evaluate()")
    frame = as_frame(new, fit.encoder.memory.columns)
    observed, predicted = fit.observed_values(frame), fit.predict_values(frame, lenient=True)
    if fit.outcome == "binary" and ((observed < 0) | (observed > 1)).any():
        raise DataError(f"'{fit.encoder.terms.response.label}' must lie between 0 and 1, as it did in the fit.")
    rows = np.arange(len(frame))
    held = HeldOut(rows, rows, observed, predicted, unseen_levels(fit, frame), _class_weights(fit, frame))
    known = held.known if held.weights is None else held.known & (held.weights > 0)
    if known.sum() < 2:
        raise DataError("evaluate() needs at least two rows that have the response and every predictor.")
    plan, frame = plan_folds(frame, folds="loo", groups=groups)
    units = plan.make(frame, rows[known], grouping=fit.spec.grouping)
    held = replace(held.where(known), blocks=units.assignment[0])
    facts = (("Formula", fit.spec.formula), ("Errors", f"jackknife, {units.description}"))
    result = Evaluation(fit, held, len(frame) - len(held.rows), facts)
    for note in result.notes:
        warn(note, DataWarning)
    return result


def _class_weights(fit: Any, frame: pd.DataFrame) -> Array | None:
    """Each row's trials times its weight. A row of a numeric response counts once, as in `cv`."""
    if fit.outcome not in ("binary", "categories"):
        return None
    scope, weights = fit.encoder.scope(frame), None
    if fit.spec.weights is not None:
        node = parse(fit.spec.weights)
        if node.label == "(weights)":
            raise OptionError("The fit's weights were an array, so new rows have none. Fit it with a column's name.")
        weights = checked_weights(node, scope.column(node))
    response = scope.column(fit.encoder.terms.response)
    is_counts = isinstance(response, Matrix) and len(response.suffixes) > 1
    return product(weights, response.values.sum(axis=1) if is_counts else None)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Writable):
    """Each metric, such as `rmse` or `auc`, is an attribute, pooled over the rows. `tidy()` adds standard errors."""

    _fit: Any
    _held: HeldOut
    _unscored: int
    _facts: tuple[tuple[str, str], ...]

    _title: ClassVar[str] = "Evaluation on new rows"

    def __getattr__(self, name: str) -> float:
        if name not in METRICS:
            raise AttributeError(f"This result has no '{name}'")
        if METRICS[name] not in metrics_for(self._fit.outcome):
            raise AttributeError(f"'{name}' does not score this response ({self._fit.outcome}). See tidy().")
        return METRICS[name](self._held.observed, self._held.predicted, self._held.weights)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(metric.name for metric in metrics_for(self._fit.outcome))]

    @cached_property
    def _pooled(self) -> pd.DataFrame:
        metrics = metrics_for(self._fit.outcome)
        scores = ((value, standard_error(influences)) for value, influences in map(self._held.score, metrics))
        values, errors = np.array(list(scores)).T
        return frame_of({"metric": [metric.name for metric in metrics], "estimate": values, "std_error": errors})

    @public
    def tidy(self) -> pd.DataFrame:
        """A row for each metric, with a standard error from the jackknife."""
        return self._pooled.copy()

    @public
    def calibration(self, bands: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """For classes: the observed share in `bands` of predicted probability, up to 10 by default, with limits."""
        if self._fit.outcome not in ("binary", "categories"):
            raise UnsupportedError("calibration() is of the probabilities of classes. For numbers, use plot().")
        held = self._held
        observed, predicted, trials = held.observed, held.predicted, self._trials
        if predicted.ndim == 2:
            classes = predicted.shape[1]
            observed, trials = (observed[:, None] == np.arange(classes)).ravel(), trials.repeat(classes)
        count = None if bands is None else whole_number("bands", bands, most=len(observed))
        return calibration_bands(predicted.ravel(), observed, trials, count, level)

    @public
    def thresholds(self, at: Any = None) -> pd.DataFrame:
        """For two classes: how well it does to flag the rows whose probability is at least each threshold.

        By default every distinct prediction is a threshold; `at` gives one or several.
        """
        if self._fit.outcome != "binary":
            raise UnsupportedError(f"thresholds() needs a response of two classes, not this one ({self._fit.outcome}).")
        values, ranks = np.unique(self._held.predicted, return_inverse=True)
        cuts = values if at is None else _probabilities(at)
        first = np.searchsorted(values, cuts)
        # Each is a sum over the rows at or above a value, and ends in the zero that lies above them all.
        rows, events = (
            np.bincount(ranks, part, len(values) + 1)[::-1].cumsum()[::-1]
            for part in (self._trials, self._trials * self._held.observed)
        )
        flagged, caught = rows[first], events[first]
        with np.errstate(invalid="ignore"):
            columns = {
                "flagged": flagged / rows[0],
                "precision": caught / flagged,
                "recall": caught / events[0],
                "specificity": 1 - (flagged - caught) / (rows[0] - events[0]),
                "f1": 2 * caught / (flagged + events[0]),
            }
        return frame_of({"threshold": cuts, **columns})

    @cached_property
    def _trials(self) -> Array:
        """Repeats predict the same rows again, and so share each row's count."""
        held = self._held
        return (np.ones(len(held.rows)) if held.weights is None else held.weights) / held.repeats

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [unscored_note(self._unscored)] if self._unscored else []
        if unseen := int(self._held.unseen.sum()):
            notes.append(
                f"{counted(unseen, 'held-out row')} had a level that the training rows lacked. It was scored as "
                f"their {'typical' if self._fit.absorbed else 'commonest'} level."
            )
        return tuple(notes)

    def as_summary(self) -> Summary:
        table = self._pooled
        named = table.assign(metric=[METRICS[name].label for name in table["metric"]])
        facts = (
            ("Model", self._fit.title),
            *self._facts,
            ("Rows", f"{len(distinct_integers(self._held.rows)):,} scored"),
        )
        return Summary(self._title, facts, (frame_table(named.rename(columns={"metric": "Metric"}), notes=self.notes),))

    @public
    def plot(self, *, ax: Any = None) -> Any:
        """The response against its held-out predictions or, for classes, their calibration."""
        from statreg.selection.figures import plot_held_out

        bands = self.calibration() if self._fit.outcome in ("binary", "categories") else None
        return plot_held_out(self._held, bands, self._fit.encoder.terms.response.label, ax)


def unscored_note(count: int) -> str:
    return f"The scores leave out {counted(count, 'held-out row')} that the model could not predict or score."


def _probabilities(at: Any) -> Array:
    values = np.ravel(at)
    if values.dtype.kind not in "fiu" or not ((values >= 0) & (values <= 1)).all():
        raise OptionError("at must hold probabilities, from 0 to 1.")
    return values.astype(float)
