"""Mutual information by nearest neighbours (Kraskov, Stögbauer and Grassberger, 2004; Ross, 2014), or by counts."""

import numpy as np
from scipy import special

from statreg.core.arrays import Array

NEIGHBOURS = 3
# In standard deviations: noise that breaks ties, and a gap between classes that no neighbour crosses.
JITTER, CLASS_GAP = 1e-9, 1e6


def information(x: Array, y: Array, rng: np.random.Generator) -> float:
    """In nats. An array of integers holds the codes of classes."""
    x, y = sorted((x, y), key=_has_classes, reverse=True)
    if _has_classes(y):
        return max(_entropy(x) + _entropy(y) - _entropy(x * (y.max() + 1) + y), 0.0)
    from scipy.spatial import KDTree

    neighbours = np.full(len(x), NEIGHBOURS)
    if _has_classes(x):
        # A row that is alone in its class has no neighbours.
        sizes = np.bincount(x)[x]
        x, y, neighbours = x[sizes > 1], y[sizes > 1], np.minimum(sizes[sizes > 1] - 1, NEIGHBOURS)
    if not len(x):
        return 0.0
    axes = [own * CLASS_GAP if _has_classes(own) else _jittered(own, rng) for own in (x, y)]
    tree, radii = KDTree(np.column_stack(axes), balanced_tree=False), np.empty(len(x))
    # Queries in the tree's own order stay within the cache.
    distances = tree.query(tree.data[tree.indices], NEIGHBOURS + 1, p=np.inf)[0]
    radii[tree.indices] = distances[np.arange(len(x)), neighbours[tree.indices]]
    margins = sum(special.digamma(_closer(axis, radii)).mean() for axis in axes)
    return max(float(special.digamma(len(x)) + special.digamma(neighbours).mean() - margins), 0.0)


def _has_classes(values: Array) -> bool:
    return values.dtype.kind == "i"


def _entropy(codes: Array) -> float:
    return float(special.entr(np.unique(codes, return_counts=True)[1] / len(codes)).sum())


def _jittered(values: Array, rng: np.random.Generator) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1) + rng.normal(0, JITTER, len(values)))


def _closer(values: Array, radii: Array) -> Array:
    """How many values, itself included, lie strictly within each one's radius. In any order."""
    values, radii = values[order := np.argsort(values)], radii[order]
    radii = np.maximum(radii - 4 * np.spacing(np.abs(values) + radii), 0)
    return np.asarray(values.searchsorted(values + radii, "right") - values.searchsorted(values - radii))
