"""Array aliases and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = slice | Array


def take(values: Array | None, rows: Rows) -> Array | None:
    return None if values is None else values[rows]


def product(*factors: Array | None) -> Array | None:
    """Multiply element-wise, where None stands for all ones."""
    result = None
    for factor in factors:
        if factor is not None:
            result = factor if result is None else result * factor
    return result


def plus(values: Array, offset: Array | None) -> Array:
    """With no offset, `values` itself and not a copy."""
    return values if offset is None else values + offset


def minus(values: Array, offset: Array | None) -> Array:
    """With no offset, `values` itself and not a copy."""
    return values if offset is None else values - offset


def sum_of_squares(values: Array, weights: Array | None = None) -> float:
    # einsum leaves BLAS threads asleep; once woken they spin against ours.
    if weights is None:
        return float(np.einsum("i,i->", values, values))
    return float(np.einsum("i,i,i->", values, values, weights))


def distinct_integers(values: Array) -> Array:
    """In order. `np.unique` hashes integers, which is a hundred times slower than this when most are distinct."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def rows_by_group(codes: Array, groups: int = 0) -> list[Array]:
    """The positions of each group's rows, in order. `groups` counts trailing groups that may be empty."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=groups))[:-1])


def rough_centre(values: Array) -> float:
    """The mean of a few hundred rows: near enough to take the cancellation out of a cross-product."""
    sample = values[:: max(1, len(values) // 509)]
    return float(np.add.reduce(sample)) / len(sample)


def median(values: Array) -> Any:
    """Along the last axis, of values with no NaN. `np.median` selects several ranks, at eight times the cost of one."""
    half = values.shape[-1] // 2
    parted = np.partition(values, half)
    return parted[..., half][()] if values.shape[-1] % 2 else (parted[..., :half].max(axis=-1) + parted[..., half]) / 2
