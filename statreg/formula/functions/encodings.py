"""Categories as scores, as fewer categories, or as the mean response of their rows."""

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError, is_refit, listing
from statreg.core.options import proportion, whole_number
from statreg.core.variance_ratio import variance_ratio
from statreg.formula.operators import crossed
from statreg.formula.parser import parse
from statreg.formula.registry import function
from statreg.formula.scope import CallSite, Scope
from statreg.formula.syntax import Call, Node, split
from statreg.formula.values import Factor, Matrix, Value, as_numbers, constants, label, one_number

RARE_BELOW = 10


@function("ordinal", quoted=["x"])
def ordinal(site: CallSite, x: Node, levels: Value = None) -> Array:
    """1 for the first level, 2 for the second, and so on."""
    source = site.scope.factor(x)
    if levels is None and site.scope.fitting and source.kind != "ordered":
        raise FormulaError('the order must be given, as in ordinal(size, c("small", "medium", "large")).')
    order = (
        site.learn(lambda: source.levels, levels=source)
        if levels is None
        else [label(level) for level in constants(levels)]
    )
    if len(set(order)) < len(order):
        raise FormulaError("a level is listed twice.")
    if unlisted := [level for level in source.without_unused().levels if level not in order]:
        raise FormulaError(f"the levels do not list {listing(unlisted)}. Add each in its place.")
    return source.recoded(order).lookup(np.arange(1.0, len(order) + 1))


@function("lump", "fct_lump", quoted=["x"])
def lump(
    site: CallSite, x: Node, n: Value = None, prop: Value = None, min: Value = None, other: str = "Other"
) -> Factor:
    """Keep the `n` commonest levels, and those with a share above `prop` or at least `min` rows. Merge the rest."""
    source, other = site.scope.factor(x), label(other)

    def learn() -> tuple[tuple[str, ...], bool]:
        counts = source.counts()
        least = whole_number("min", min) if min is not None else RARE_BELOW if n is None and prop is None else 1
        keep = counts >= least
        if prop is not None:
            keep &= counts > proportion("prop", prop) * counts.sum()
        if n is not None and whole_number("n (for a share, use prop=)", n) < len(counts):
            keep &= counts >= np.sort(counts)[-int(n)]
        if not keep.any() and not is_refit():
            raise FormulaError("every level is rare. Lower min or prop, or use target_mean().")
        kept = tuple(level for level, stays in zip(source.levels, keep, strict=True) if stays)
        return kept, bool(counts[~keep].any()) or other in kept

    kept, has_other = site.learn(learn)
    known = set(kept)
    # With no merged rows to learn from, a new level keeps its own name for the error that it will raise.
    labels = [level if level in known or not has_other else other for level in source.levels]
    result = source.recoded(list(dict.fromkeys([*kept, *([other] if has_other else labels)])), labels)
    return Factor(result.codes, result.levels, "factor", source.contrast)


@function("target_mean", quoted=["x"])
def target_mean(site: CallSite, x: Node, smooth: Value = None, folds: Value = 10, seed: Value = 0) -> Value:
    """The mean response of a row's level, pulled towards the overall mean by `smooth` rows' worth.

    A training row gets the means of the other folds. A new row gets those of all training rows.
    """
    scope = site.scope
    groups = crossed([scope.factor(node) for node in split(x, ":")], "\0")
    if smooth is not None and not (smooth := one_number("smooth", smooth)) >= 0:
        raise FormulaError("smooth is a number of rows, and cannot be negative.")
    if not scope.fitting:
        levels, means, names = scope.memory.state[site.node.text]
        place = pd.Index(levels).get_indexer(pd.Index(groups.levels, dtype=object))
        return _as_columns(np.vstack([means[place], np.full(len(names), np.nan)])[groups.codes], names)

    targets, weights, names = _targets(scope)
    weights = np.where(groups.codes >= 0, weights, 0.0)

    def means_of(rows: Array) -> Array:
        if not len(rows):
            raise FormulaError("too few rows have both a level and a response.")
        codes, size = groups.codes[rows].astype(np.intp), len(groups.levels)
        return np.column_stack([_shrunk_means(codes, size, y[rows], weights[rows], smooth) for y in targets])

    site.learn(lambda: (groups.levels, means_of(np.flatnonzero(weights)), names))
    fold = _cross_fitting_folds(scope.data.index, whole_number("folds", folds, 2), whole_number("seed", seed, 0))
    result = np.full((scope.rows, len(names)), np.nan)
    for k in range(fold.max() + 1):
        held = np.flatnonzero((fold == k) & (groups.codes >= 0))
        result[held] = means_of(np.flatnonzero((fold != k) & (weights > 0)))[groups.codes[held]]
    return _as_columns(result, names)


def _as_columns(values: Array, names: tuple[str, ...]) -> Value:
    return np.ascontiguousarray(values[:, 0]) if len(names) == 1 else Matrix(np.asfortranarray(values), tuple(names))


def _targets(scope: Scope) -> tuple[Array, Array, tuple[str, ...]]:
    """What to average, one row a column of the result; each row's weight, zero if the fit leaves it out; and names."""
    if scope.response is None:
        raise FormulaError("the formula needs a response.")
    texts = [scope.weights, scope.subset]
    for node in (scope.response, *(parse(text) for text in texts if text)):
        if any(isinstance(part, Call) and part.function == "target_mean" for part in node.walk()):
            raise FormulaError("it is made from the response, weights and subset, so it cannot stand in them.")
    response, weights = scope.column(scope.response), scope.row_weights()
    names: tuple[str, ...] = ("",)
    if isinstance(response, Factor):
        response = response.without_unused()
        names = response.levels[1:] or response.levels
        targets = np.array([response.lookup([level == name for level in response.levels]) for name in names])
    elif isinstance(response, Matrix) and len(response.suffixes) == 2:
        trials = response.values.sum(axis=1)
        targets, weights = (response.values[:, 0] / trials)[None], weights * trials
    else:
        targets = as_numbers(response).reshape(1, -1)
    return targets, np.where(np.isfinite(targets[0]) & (weights > 0), weights, 0.0), names


def _cross_fitting_folds(index: pd.Index, folds: int, seed: int) -> Array:
    """Copies of a row, which share an index label in a bootstrap draw, share a fold."""
    rows, labels = pd.factorize(index, use_na_sentinel=False)
    if len(labels) < min(len(index), 2 * folds):
        rows = np.arange(len(index))
    return np.asarray(np.random.default_rng(seed).permutation(rows.max() + 1)[rows] % folds)


def _shrunk_means(codes: Array, size: int, y: Array, weights: Array, smooth: float | None) -> Array:
    """A mean for each level, and then the overall mean."""
    weights = weights / weights.mean()
    overall = float(np.average(y, weights=weights))
    totals, sums = np.bincount(codes, weights, size), np.bincount(codes, weights * (y - overall), size)
    divisors = totals + (variance_ratio(codes, y, weights) if smooth is None else smooth)
    return np.append(overall + sums / np.where(divisors > 0, divisors, 1), overall)
