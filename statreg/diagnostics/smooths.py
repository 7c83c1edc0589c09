"""Checks on an additive model's smooths: whether each basis is large enough, and concurvity."""

import itertools
import math
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.protocols import Parametric
from statreg.formula.smooths import AdditiveEncoder, Curve
from statreg.formula.values import as_numbers
from statreg.inference.smooth_tests import SmoothTest
from statreg.solvers.banded import banded_gram

CHECKED_ROWS = 5000
SHUFFLES = 400
NEIGHBOURS = 3


class Additive(Parametric, Protocol):
    @property
    def encoder(self) -> AdditiveEncoder: ...

    @property
    def smooth_tests(self) -> tuple[SmoothTest, ...]: ...

    @property
    def column_means(self) -> Array: ...


def curve_rows(fit: Additive, curve: Curve) -> tuple[Array, list[Array]]:
    """Which of the rows used a curve applies to, and its variables there."""
    training, term = fit.rows("Showing a smooth's rows"), curve.smooth.term
    scope, rows = fit.encoder.scope(training.data), np.arange(len(training.response))
    if term.by is not None and curve.level is not None:
        factor = scope.factor(term.by)
        rows = np.flatnonzero(factor.codes[training.positions] == factor.levels.index(curve.level))
    return rows, [as_numbers(scope.column(node)).ravel()[training.positions[rows]] for node in term.variables]


def k_check(fit: Additive, residuals: Array, seed: int | None) -> pd.DataFrame:
    """Pattern left in the residuals makes neighbours alike, and the index fall below 1 (Wood 2017, section 5.9)."""
    rng, records = np.random.default_rng(seed), []
    for curve, test in zip(fit.encoder.curves, fit.smooth_tests, strict=True):
        index = p_value = math.nan
        if not curve.smooth.term.random and len((found := curve_rows(fit, curve))[0]) > NEIGHBOURS:
            # Shuffling also breaks ties at random, so that the rows' order cannot pass for a pattern.
            chosen = rng.permutation(len(found[0]))[:CHECKED_ROWS]
            own, points = residuals[found[0][chosen]], np.column_stack(found[1])[chosen]
            first, second = _neighbours(points, rescale=curve.smooth.surface is None)
            draws = (rng.permutation(own) if i else own for i in range(SHUFFLES + 1))
            gaps = np.array([np.mean((draw[first] - draw[second]) ** 2) for draw in draws])
            index, p_value = gaps[0] / 2 / np.mean(own**2), float(np.mean(gaps <= gaps[0]))
        records.append((curve.label, curve.smooth.width, test.edf, index, p_value))
    return pd.DataFrame(records, columns=["term", "k", "edf", "k_index", "p_value"])


def _neighbours(points: Array, *, rescale: bool) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    if points.shape[1] == 1:
        order = np.argsort(points[:, 0], kind="stable")
        return order[:-1], order[1:]
    points = points / np.maximum(np.ptp(points, axis=0), 1e-300) if rescale else points
    nearest = KDTree(points).query(points, NEIGHBOURS + 1)[1]
    first, position = np.nonzero(nearest != np.arange(len(points))[:, None])
    return first, nearest[first, position]


def concurvity(fit: Additive, pairs: bool) -> pd.DataFrame:
    """The share of a smooth that lies in other terms' span: at worst, as fitted, and over its whole basis."""
    design = fit.rows("concurvity()").design
    gram = banded_gram(design.shifted(design.centres()) if design.intercept else design)

    def shares(curve: Curve, others: Array) -> tuple[float, float, float]:
        own, coefficients = gram[curve.columns, curve.columns], fit.estimates.solution[curve.columns]
        projected = gram[curve.columns][:, others] @ _whitening(gram[np.ix_(others, others)])
        worst = linalg.svdvals(_whitening(own).T @ projected).max(initial=0) ** 2
        observed = np.sum((coefficients @ projected) ** 2) / (coefficients @ own @ coefficients)
        return min(worst, 1.0), min(observed, 1.0), min(np.sum(projected**2) / own.trace(), 1.0)

    columns, measures = np.arange(design.width), ["worst", "observed", "estimate"]
    if pairs:
        crossed = itertools.permutations(fit.encoder.curves, 2)
        records = [(one.label, other.label, *shares(one, columns[other.columns])) for one, other in crossed]
        return pd.DataFrame(records, columns=["term", "other", *measures])
    whole = [(curve.label, *shares(curve, np.delete(columns, curve.columns))) for curve in fit.encoder.curves]
    return pd.DataFrame(whole, columns=["term", *measures])


def _whitening(gram: Array) -> Array:
    """Combinations of the columns that are orthonormal and span them all."""
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    kept = values > 1e-13 * values.max(initial=0)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None])
