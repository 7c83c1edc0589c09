"""Clustered scores when a cluster's rows may lie in any partition."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.core.training import WorkingProblem
from statreg.formula.values import Factor
from statreg.inference.sandwich import scores_of, shared_clusters, ways_of

# Clusters times coefficients: 160 MB of sums, of which a worker holds a few at once.
MOST_SUMS = 20_000_000


class ClusterSums(NamedTuple):
    """For each choice of ways, in the order of `ways_of`, the summed scores with a row for each cluster."""

    tables: list[pd.DataFrame]

    def merged(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums([_checked(pair) for pair in zip(self.tables, other.tables, strict=True)])


def cluster_sums(working: WorkingProblem, factors: list[Factor]) -> ClusterSums:
    sums = partial(_sums, working, scores_of(working))
    return ClusterSums([sums([factors[i] for i in ways]) for ways in ways_of(len(factors))])


def _sums(working: WorkingProblem, scores: Array, factors: list[Factor]) -> pd.DataFrame:
    from scipy import sparse

    design, (codes, count) = working.conditioned, shared_clusters(factors)
    _refuse_too_many(count, design.width)
    sums, member = np.zeros((count, design.width)), np.empty(count, dtype=np.intp)
    for rows in design.chunks():
        local, present = pd.factorize(codes[rows])
        sums[present] += sparse.csc_array((scores[rows], local, np.arange(len(local) + 1))) @ design.dense(rows)
    member[codes] = np.arange(len(codes))
    labels = np.add.reduce([_labels(factor)[factor.codes[member]] for factor in factors])
    return pd.DataFrame(sums, pd.Index(labels, dtype="str"))


def _labels(factor: Factor) -> Array:
    """Quoted, so that they can be joined, and are free of the null character at which pandas would cut them."""
    return np.array(list(map(repr, factor.levels)), dtype=object)


def cluster_ids(factor: Factor) -> Array:
    """For each row, a number that names its cluster alike in every partition."""
    return np.asarray(pd.util.hash_array(_labels(factor)).view(np.int64)[factor.codes])


def _checked(pair: tuple[pd.DataFrame, pd.DataFrame]) -> pd.DataFrame:
    total = pd.concat(pair).groupby(level=0, sort=False).sum()
    _refuse_too_many(*total.shape)
    return total


def _refuse_too_many(clusters: int, width: int) -> None:
    if clusters * width > MOST_SUMS:
        raise UnsupportedError(
            f"On a Dask frame, clusters times coefficients may be at most {MOST_SUMS:,}, and here there are at least "
            f"{clusters:,} clusters (with several ways, combinations) and {width:,} coefficients. Use coarser ones."
        )
