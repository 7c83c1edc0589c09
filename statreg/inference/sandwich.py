"""The meat of each sandwich covariance, from the scores of any working least-squares problem."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.training import WorkingProblem
from statreg.formula.values import Factor
from statreg.solvers.crossprod import cluster_gram, gram


def scores_of(working: WorkingProblem) -> Array:
    """What multiplies each row of the design."""
    return working.residuals if working.weights is None else working.weights * working.residuals


def heteroskedastic_meat(working: WorkingProblem, kind: str, hat: Array | None) -> Array:
    """MacKinnon and White (1985), before HC1's factor. A row of leverage 1 has no residual, and adds nothing."""
    squares = scores_of(working) ** 2
    if hat is not None:
        squares /= np.where(hat < 1, 1 - hat, np.inf) ** (1 if kind == "HC2" else 2)
    return gram(working.conditioned, squares)


def ways_of(count: int) -> list[tuple[int, ...]]:
    """Each choice of one or more ways of clustering, single ones first."""
    return [ways for size in range(1, count + 1) for ways in itertools.combinations(range(count), size)]


def cluster_grams(working: WorkingProblem, clusters: Sequence[Factor]) -> list[tuple[Array, int]]:
    """For each choice of ways, the cross-products of the clusters' summed scores, and how many clusters there are."""
    scores, shared = scores_of(working), (shared_clusters([clusters[i] for i in w]) for w in ways_of(len(clusters)))
    return [(cluster_gram(working.conditioned, scores, codes, count), count) for codes, count in shared]


def cluster_meat(
    working: WorkingProblem, rows: int, grams: Sequence[tuple[Array, int]], clusters: Sequence[Factor], kind: str
) -> Array:
    """Cameron, Gelbach and Miller (2011), with sandwich's corrections, or fixest's when effects are absorbed.

    `grams` are as `cluster_grams` gives them. Only absorbed effects need the `clusters` themselves.
    """
    meat, parameters = np.zeros_like(working.bread), working.parameters
    fewest = min(count for _, count in grams)
    # Inclusion and exclusion: pairs of rows that share several clusters must count once.
    for ways, (products, count) in zip(ways_of(len(grams).bit_length()), grams, strict=True):
        groups = fewest if working.absorbed else count
        meat += (-1) ** (len(ways) + 1) * groups / (groups - 1) * products
    if kind == "HC0":
        return meat
    if working.absorbed:
        from statreg.solvers.absorb import unnested_effects

        effects = unnested_effects(working.absorbed, [factor.codes for factor in clusters])
        parameters = min(parameters, len(working.bread) + effects)
    return meat * ((rows - 1) / np.float64(rows - parameters))


def shared_clusters(factors: Sequence[Factor]) -> tuple[Array, int]:
    """Codes for the combinations that occur, without the labels that a crossed factor would spell out."""
    codes, count = factors[0].codes, len(factors[0].levels)
    for factor in factors[1:]:
        codes, distinct = pd.factorize(codes.astype(np.int64) * len(factor.levels) + factor.codes)
        count = len(distinct)
    return codes, count


def newey_west_meat(working: WorkingProblem, scores: Array, lags: int) -> Array:
    """Bartlett's weights are the cross-products of moving sums over `lags + 1` rows."""
    design, window = working.conditioned, lags + 1
    meat, carried = np.zeros_like(working.bread), np.zeros((window, design.width))
    for rows in [*design.chunks(), None]:
        chunk = np.zeros((lags, design.width)) if rows is None else design.dense(rows) * scores[rows, None]
        stacked = np.concatenate([carried, chunk])
        running = np.cumsum(stacked, axis=0)
        sums = running[window:] - running[:-window]
        meat += sums.T @ sums
        carried = stacked[-window:]
    return meat / window


def newey_west_lags(working: WorkingProblem, scores: Array) -> int:
    """Newey and West's (1994) choice, from the autocovariances of the slopes' summed scores."""
    design, rows = working.design, len(scores)
    chosen = np.zeros(design.width)
    chosen[working.conditioner.kept] = 1
    if design.intercept and chosen.sum() > 1:
        chosen[0] = 0
    series = scores * design.times(chosen)
    pilot = np.arange(min(int(4 * (rows / 100) ** (2 / 9)), rows - 1) + 1)
    autocovariances = np.array([np.einsum("i,i->", series[lag:], series[: rows - lag]) for lag in pilot])
    ratio = 2 * (pilot @ autocovariances) / (2 * autocovariances.sum() - autocovariances[0])
    return min(int(1.1447 * (ratio**2 * rows) ** (1 / 3)), rows - 2) if math.isfinite(ratio) else 0
