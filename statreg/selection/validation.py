"""Cross-validation and hold-outs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from statreg.core.errors import DataWarning, warn
from statreg.core.options import proportion, public
from statreg.core.protocols import is_fit
from statreg.io.frames import as_frame, visible_columns
from statreg.selection.evaluation import Evaluation, unscored_note
from statreg.selection.folds import Folds, plan_folds
from statreg.selection.metrics import metrics_for
from statreg.selection.sample import Sample, sample_of
from statreg.selection.scores import held_out


@public
def cv(
    fit: Any,
    folds: Any = 10,
    *,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    horizon: int | None = None,
    gap: int = 0,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> "CrossValidation":
    """Cross-validate any fit. Each fold relearns the whole formula, and repeats any search or imputation behind it.

    `folds` is a count, "loo", or a column of fold labels. `groups` keeps groups whole, and is by default the fit's
    clusters, panel units or random effects; False splits them. `time` trains on the past alone, with `horizon` time
    steps in each fold, `gap` steps after the training rows. `stratify` is a column, by default a response of classes.
    """
    plan, sample = sample_of(fit, "cv()").planned(
        folds=folds, groups=groups, time=time, stratify=stratify, repeats=repeats, horizon=horizon, gap=gap, seed=seed
    )
    made = sample.folds(plan)
    held = held_out(sample, made, n_jobs)
    if lost := int(np.count_nonzero(~held.known)):
        warn(unscored_note(lost), DataWarning)
    formula = " ".join(getattr(sample.recipe, "start", sample.fit.spec).formula.split())
    facts = (("Formula", formula), ("Folds", made.description))
    return CrossValidation(sample.fit, held.where(held.known), lost, facts, sample, made)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Evaluation):
    """The scores of every fold's held-out rows together, and those rows' predictions."""

    _sample: Sample
    _folds: Folds

    _title: ClassVar[str] = "Cross-validation"

    @property
    def predictions(self) -> pd.Series | pd.DataFrame:
        """For the rows used: the mean over any repeats, and NaN for a row that was never held out."""
        held, sample = self._held, self._sample
        columns = np.atleast_2d(held.predicted.T)
        with np.errstate(invalid="ignore"):
            means = [
                np.bincount(held.rows, column, sample.rows) / np.bincount(held.rows, None, sample.rows)
                for column in columns
            ]
        if held.predicted.ndim == 1:
            return pd.Series(means[0], sample.index, name="estimate")
        return pd.DataFrame(np.transpose(means), sample.index, sample.class_names)

    def _naming(self, blocks: Any) -> dict[str, Any]:
        repeat, fold = np.divmod(blocks, self._folds.count)
        labels = self._folds.labels
        return {"repeat": repeat + 1, "fold": fold + 1 if labels is None else np.array(labels)[fold]}

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each fold."""
        blocks, rows = np.unique(self._held.blocks, return_counts=True)
        scores = {metric.name: self._held.by_fold(metric) for metric in metrics_for(self._sample.outcome)}
        return pd.DataFrame({**self._naming(blocks), "rows": rows, **scores})

    @public
    def augment(self) -> pd.DataFrame:
        """A row for each prediction, with its fold, the response, and whether it had an unseen level."""
        held = self._held
        names = ["estimate"] if held.predicted.ndim == 1 else [f"p_{name}" for name in self._sample.class_names]
        observed = held.observed if held.predicted.ndim == 1 else self._sample.class_names[held.observed.astype(int)]
        predicted = dict(zip(names, np.atleast_2d(held.predicted.T), strict=True))
        columns = {**self._naming(held.blocks), "observed": observed, **predicted, "unseen": held.unseen}
        return pd.DataFrame(columns, self._sample.index.take(held.rows))


@public
def split(
    data: Any,
    test: float = 0.2,
    *,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    horizon: int | None = None,
    gap: int = 0,
    seed: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and a hold-out of about the share `test`, by the rules of `cv`.

    Given a fit in place of data, it splits the rows used, keeping the fit's groups whole and its classes in balance.
    """
    share = proportion("test", test)
    options = {"groups": groups, "time": time, "stratify": stratify, "horizon": horizon, "gap": gap, "seed": seed}
    if is_fit(data):
        plan, sample = sample_of(data, "split()").planned(**options)
        frame, made = data.rows("split()").data.take(sample.used), sample.hold_out(plan, share)
        frame = frame[visible_columns(frame)]
    else:
        frame = as_frame(data)
        plan, extended = plan_folds(frame, **options)
        made = plan.hold_out(share, extended)
    train, held = made[0]
    return frame.take(train), frame.take(held)
