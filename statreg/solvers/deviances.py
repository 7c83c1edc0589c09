"""Arithmetic that the families share, written to stay accurate in the tails."""

import numpy as np

from statreg.core.arrays import Array

TINY = 1e-150
# A row far on the wrong side of a logit has a vast working residual. Raising its weight keeps its score exact.
LARGEST_RESIDUAL = 1e8
# Below this share of an ordinary row's weight, a column resting on such rows would look aliased.
LEAST_WEIGHT = 1e-16


def weighted_sum(values: Array, weights: Array | None) -> float:
    return float((values if weights is None else values * weights).sum())


def solvable(weights: Array, scores: Array, ordinary: float) -> tuple[Array, Array]:
    """Working weights and residuals with these scores as their product, and no weight too small to solve with."""
    if weights.min(initial=ordinary) < 1e-6 * ordinary:
        weights = np.maximum(np.maximum(weights, LEAST_WEIGHT * ordinary), np.abs(scores) / LARGEST_RESIDUAL)
    return weights, scores / weights


def binomial_deviances(response: Array, mean: Array, rest: Array) -> Array:
    failures = 1 - response
    if not (response * failures).any():
        return np.asarray(-2 * np.log(response * mean + failures * rest))
    return np.asarray(2 * (relative_entropy(response, mean) + relative_entropy(failures, rest)))


def relative_entropy(observed: Array, expected: Array) -> Array:
    """observed × log(observed / expected), several times quicker than SciPy's."""
    return np.asarray(observed * np.log(np.maximum(observed / np.maximum(expected, TINY), TINY)))


def log_ratio(counts: Array, mean: Array, theta: float) -> Array:
    """log((counts + theta) / (mean + theta)), accurate both near 1 and near 0."""
    excess = (counts - mean) / (mean + theta)
    logs: Array = np.log1p(excess)
    if excess.min(initial=0) < -0.9999:
        logs = np.where(excess < -0.9999, np.log((counts + theta) / (mean + theta)), logs)
    return logs


def tally(counts: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Counts and their weights with repeats merged, where that is quick, to spare calls of slow functions."""
    if counts.max() < len(counts):
        whole = counts.astype(np.intp)
        if (whole == counts).all():
            repeats = np.bincount(whole, weights).astype(float)
            return np.arange(float(len(repeats))), repeats
    return counts, weights
