"""Scores of predictions. Each is a function of sums over rows, so that folds add up and give standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, listing

# Bounds the cost of one row that was given no chance, as when its class is absent from the training rows.
LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    """`parts(observed, predicted, weights)` gives figures for each row, and `combine` takes their weighted means.

    For categories, `observed` holds codes and `predicted` has a column for each. A `ranked` metric compares rows
    with each other, so a row's parts depend on which rows are scored with it.
    """

    name: str
    label: str
    parts: Callable[[Array, Array, Array | None], Sequence[Array]]
    combine: Callable[..., Array] = np.asarray
    larger_is_better: bool = False
    ranked: bool = False

    @property
    def sign(self) -> int:
        """Multiplies the score into a loss."""
        return -1 if self.larger_is_better else 1

    def sums(
        self, observed: Array, predicted: Array, weights: Array | None = None, blocks: Array | None = None
    ) -> Array:
        """The total weight and then each part's sum: for all rows, or with a row for each block."""
        with np.errstate(all="ignore"):
            parts = self.parts(observed, predicted, weights)
        parts = [np.ones(len(observed)), *parts] if weights is None else [weights, *(part * weights for part in parts)]
        return np.array([part.sum() if blocks is None else np.bincount(blocks, part) for part in parts]).T

    def of_sums(self, sums: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.combine(*np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0))

    def __call__(self, observed: Array, predicted: Array, weights: Array | None = None) -> float:
        return float(self.of_sums(self.sums(observed, predicted, weights)))

    @np.errstate(all="ignore")
    def pooled(self, sums: Array, repeats: int = 1) -> tuple[Array, Array]:
        """From sums by fold, along the first axis: the score of all rows, and each fold's influence on it.

        The influences come from the delete-a-fold jackknife, scaled so that `standard_error` is their norm. Repeats
        hold out the same rows again, and so do not shrink it.
        """
        total, count = sums.sum(axis=0), len(sums)
        without = self.of_sums(total - sums)
        scale = np.sqrt(repeats * (count - 1) / count) * (2 if self.ranked else 1)
        return self.of_sums(total), scale * (without.mean(axis=0) - without)


def standard_error(influences: Array) -> Array:
    """Of a score from its folds' influences, or of a gap from the difference of two scores' influences."""
    # Scaled first, since the squares of a mean squared error's influences may overflow.
    largest = np.abs(influences).max(axis=0, initial=0)
    scale = np.where((largest > 0) & np.isfinite(largest), largest, 1)
    return np.asarray(scale * np.sqrt(np.square(influences / scale).sum(axis=0)))


def _r_squared_parts(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    centred = observed - observed.mean()
    return (observed - predicted) ** 2, centred, centred**2


def _r_squared(error: Array, mean: Array, square: Array) -> Array:
    variance = square - mean**2
    return np.where(variance > 1e-12 * square, 1 - error / variance, np.nan)


def _percentage_parts(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    """Rows whose response is zero have no percentage error, and are left out."""
    return np.where(observed != 0, (1 - predicted / observed) ** 2, 0), observed != 0


def _poisson_deviance(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    ratio = np.where(observed > 0, observed / np.maximum(predicted, LEAST_PROBABILITY), 1)
    return (2 * (observed * np.log(ratio) - observed + predicted),)


def _chance_of_observed(observed: Array, predicted: Array) -> Array:
    return np.asarray(predicted[np.arange(len(observed)), observed.astype(np.intp)])


def _log_loss(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    def surprise(chance: Array) -> Array:
        return np.asarray(-np.log(np.clip(chance, LEAST_PROBABILITY, 1)))

    if predicted.ndim == 2:
        return (surprise(_chance_of_observed(observed, predicted)),)
    return (observed * surprise(predicted) + (1 - observed) * surprise(1 - predicted),)


def _brier(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    if predicted.ndim == 2:
        return (np.square(predicted).sum(axis=1) - 2 * _chance_of_observed(observed, predicted) + 1,)
    return (observed * (1 - predicted) ** 2 + (1 - observed) * predicted**2,)


def _accuracy(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    if predicted.ndim == 2:
        return (predicted.argmax(axis=1) == observed,)
    return (np.where(predicted > 0.5, observed, 1 - observed),)


def _f1_parts(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    return 2.0 * observed * (predicted > 0.5), observed + (predicted > 0.5) * 1.0


def _placements(observed: Array, predicted: Array, weights: Array | None) -> Sequence[Array]:
    """The share of the other class that each row outranks, with ties as halves (DeLong and others, 1988)."""
    ranks = np.unique(predicted, return_inverse=True)[1]

    def share_below(members: Array) -> Array:
        counts = np.bincount(ranks, members if weights is None else members * weights)
        return np.asarray(((counts.cumsum() - counts / 2) / counts.sum())[ranks])

    others = 1 - observed
    return observed * share_below(others), observed, others * (1 - share_below(observed)), others


def _auc(events_above: Array, events: Array, others_below: Array, others: Array) -> Array:
    return np.asarray((events_above / events + others_below / others) / 2)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("rmse", "RMSE", lambda y, p, _: ((y - p) ** 2,), np.sqrt),
        Metric("mse", "MSE", lambda y, p, _: ((y - p) ** 2,)),
        Metric("mae", "MAE", lambda y, p, _: (np.abs(y - p),)),
        Metric("r_squared", "R-squared", _r_squared_parts, _r_squared, larger_is_better=True),
        Metric("rmspe", "RMSPE", _percentage_parts, lambda error, share: np.sqrt(error / share)),
        Metric("poisson_deviance", "Poisson deviance", _poisson_deviance),
        Metric("log_loss", "Log loss", _log_loss),
        Metric("brier", "Brier score", _brier),
        Metric("auc", "AUC", _placements, _auc, larger_is_better=True, ranked=True),
        Metric("f1", "F1", _f1_parts, np.divide, larger_is_better=True),
        Metric("accuracy", "Accuracy", _accuracy, larger_is_better=True),
    )
}

# The first of each is the default.
_BY_OUTCOME = {
    "continuous": ("rmse", "mse", "mae", "r_squared", "rmspe"),
    "count": ("rmse", "mse", "mae", "r_squared", "rmspe", "poisson_deviance"),
    "binary": ("log_loss", "brier", "auc", "f1", "accuracy", "rmse"),
    "categories": ("log_loss", "brier", "accuracy"),
}


def metrics_for(outcome: str) -> list[Metric]:
    return [METRICS[name] for name in _BY_OUTCOME[outcome]]


def choose_metric(name: str | None, outcome: str) -> Metric:
    """The metric of this name, or the outcome's default."""
    names = _BY_OUTCOME[outcome]
    if name is not None and name not in names:
        raise OptionError(f"metric={name!r} does not score this response ({outcome}). Use one of {listing(names)}.")
    return METRICS[name or names[0]]
