"""Let a formula function learn from the rows of every partition.

It asks for sums through `over_rows`. In memory they are computed at once. On a partition, a sum that is not yet known
is noted and the evaluation stops; the notes of all partitions are merged, and the next pass gets further.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.partitions import in_partition
from statreg.formula.values import Factor, Value, as_numbers

T = TypeVar("T")
_DIGIT_BITS = 16


class PendingError(Exception):
    """A sum over all partitions is needed first."""


@dataclass(eq=False)
class Ledger:
    """`totals` are over all partitions. `wanted` holds this one's share of each further sum, and how to merge it."""

    totals: dict[tuple[str, int], Any]
    wanted: dict[tuple[str, int], tuple[Any, Callable[[Any, Any], Any]]] = field(default_factory=dict)

    @contextmanager
    def learning(self, key: str) -> Iterator[None]:
        token = _open.set((self, key, itertools.count()))
        try:
            yield
        finally:
            _open.reset(token)


_open: ContextVar[tuple[Ledger, str, Iterator[int]]] = ContextVar("ledger")


def over_rows(compute: Callable[[], T], combine: Callable[[T, T], T] = operator.add) -> T:
    """`compute()` as if on all rows. For use within `site.learn(..., merges=True)`."""
    if not in_partition():
        return compute()
    ledger, name, steps = _open.get()
    if (key := (name, next(steps))) not in ledger.totals:
        if key not in ledger.wanted:
            ledger.wanted[key] = compute(), combine
        raise PendingError
    total: T = ledger.totals[key]
    return total


def present(value: Value) -> Array:
    """The numbers that are not missing, which must be finite."""
    numbers = as_numbers(value).ravel()
    if not np.isfinite(numbers).all():
        numbers = numbers[~np.isnan(numbers)]
        if np.isinf(numbers).any():
            raise FormulaError("some values are infinite.")
    return numbers


class Moments(NamedTuple):
    """`squares` are about the mean."""

    size: int
    total: float
    squares: float
    least: float
    most: float

    @property
    def mean(self) -> float:
        return self.total / max(self.size, 1)

    def variance(self, ddof: int = 1) -> float:
        return float(self.squares / np.float64(self.size - ddof))

    def merged(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque (1979)."""
        size = self.size + other.size
        squares = self.squares + other.squares + (self.mean - other.mean) ** 2 * self.size * other.size / max(size, 1)
        return Moments(
            size, self.total + other.total, squares, min(self.least, other.least), max(self.most, other.most)
        )


def moments(value: Value) -> Moments:
    """Of the numbers that are not missing; there must be some."""

    def own() -> Moments:
        x = present(value)
        total = float(x.sum())
        squares = float(np.square(x - total / max(len(x), 1)).sum())
        return Moments(len(x), total, squares, float(x.min(initial=math.inf)), float(x.max(initial=-math.inf)))

    # A constant is the same on every partition, and counts once.
    found = own() if isinstance(value, int | float | tuple) else over_rows(own, Moments.merged)
    if not found.size:
        raise FormulaError("every value is missing.")
    return found


def extremes(value: Value) -> Array:
    """The least and the greatest."""
    return np.array(moments(value)[-2:])


def quantiles(value: Value, probabilities: Any) -> Array:
    """R's type 7, exactly. On partitions, each pass finds the next 16 bits of the order statistics by counting."""
    if not in_partition() or isinstance(value, int | float | tuple):
        if not len(x := present(value)):
            raise FormulaError("every value is missing.")
        return np.asarray(np.quantile(x, probabilities))
    if not len(shares := np.asarray(probabilities, dtype=float)):
        return shares
    if not ((shares >= 0) & (shares <= 1)).all():
        raise FormulaError("probabilities must lie between 0 and 1.")
    places = shares * (moments(value).size - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(np.int64)
    found = np.zeros(len(ranks), dtype=np.uint64)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):

        def tally(shift: int = shift, prefixes: Array = found) -> pd.Series:
            leading = _sortable(present(value)) >> shift
            return pd.Series(leading[np.isin(leading >> _DIGIT_BITS, prefixes)]).value_counts()

        counts = over_rows(tally, lambda a, b: a.add(b, fill_value=0)).sort_index()
        leading, below = counts.index.to_numpy(np.uint64), np.append(0, counts.to_numpy(np.int64).cumsum())
        ranks = ranks + below[np.searchsorted(leading, found << _DIGIT_BITS)]
        at = np.searchsorted(below, ranks, "right") - 1
        found, ranks = leading[at], ranks - below[at]
    low, high = np.where(found >> 63, found ^ np.uint64(1 << 63), ~found).view(float).reshape(2, -1)
    return np.asarray(low + (high - low) * (places % 1))


def _sortable(x: Array) -> Array:
    """Whole numbers in the order of these doubles."""
    bits = np.ascontiguousarray(x).view(np.uint64)
    return np.where(bits >> 63, ~bits, bits | np.uint64(1 << 63))


def level_rows(factor: Factor) -> pd.Series:
    """The position of a row of each level that occurs, by level."""
    rows = factor.example_rows()
    return pd.Series(rows, pd.Index(factor.levels, dtype=object))[rows >= 0]


def stacked(*frames: pd.DataFrame) -> pd.DataFrame:
    """The rows of all. A categorical keeps every frame's categories, and the order that each gives them."""
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            types = [frame[name].dtype for frame in frames]
            orders = [each.categories.tolist() for each in types if isinstance(each, pd.CategoricalDtype)]
            if len(orders) == len(frames) and any(order != orders[0] for order in orders):
                order = functools.reduce(_interleaved, orders)
                frames = tuple(frame.assign(**{name: frame[name].cat.set_categories(order)}) for frame in frames)
    return pd.concat(frames)


def _interleaved(first: list[Any], second: list[Any]) -> list[Any]:
    """Sorted if both are. Otherwise the first's order, with each new item before the known one that follows it."""
    if first == sorted(first, key=_sort_key) and second == sorted(second, key=_sort_key):
        return sorted({*first, *second}, key=_sort_key)
    before: dict[Any, list[Any]] = {item: [] for item in first}
    waiting: list[Any] = []
    for item in second:
        if item in before:
            before[item], waiting = waiting, []
        else:
            waiting.append(item)
    return [each for item, earlier in before.items() for each in (*earlier, item)] + waiting


def _sort_key(item: Any) -> tuple[bool, Any]:
    return isinstance(item, str), item
