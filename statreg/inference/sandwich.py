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


def heteroskedastic_meat(working: WorkingProblem, scores: Array, kind: str, hat: Array | None) -> Array:
    """MacKinnon and White (1985). A row of leverage 1 has no residual to inflate, and adds nothing."""
    squares = scores**2
    if kind == "HC1":
        squares *= len(scores) / np.float64(len(scores) - working.parameters)
    elif hat is not None:
        squares /= np.where(hat < 1, 1 - hat, np.inf) ** (1 if kind == "HC2" else 2)
    return gram(working.conditioned, squares)


def cluster_meat(working: WorkingProblem, scores: Array, clusters: Sequence[Factor], kind: str) -> Array:
    """Cameron, Gelbach and Miller (2011), with sandwich's corrections, or fixest's when effects are absorbed."""
    meat, parameters = np.zeros_like(working.bread), working.parameters
    fewest = min(len(factor.levels) for factor in clusters)
    # Inclusion and exclusion: pairs of rows that share several clusters must count once.
    for size in range(1, len(clusters) + 1):
        for chosen in itertools.combinations(clusters, size):
            codes, count = _shared_clusters(chosen)
            groups = fewest if working.absorbed else count
            meat += (-1) ** (size + 1) * groups / (groups - 1) * cluster_gram(working.conditioned, scores, codes, count)
    if kind == "HC0":
        return meat
    if working.absorbed:
        from statreg.solvers.absorb import unnested_effects

        effects = unnested_effects(working.absorbed, [factor.codes for factor in clusters])
        parameters = min(parameters, len(working.bread) + effects)
    return meat * ((len(scores) - 1) / np.float64(len(scores) - parameters))


def _shared_clusters(factors: Sequence[Factor]) -> tuple[Array, int]:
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
