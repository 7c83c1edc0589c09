"""Rows that are held in the partitions of a Dask frame, and sums over them. Dask is imported only to run one."""

import functools
import operator
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from statreg.core.errors import DataError, Held, StatregError, holding, warn
from statreg.core.parallel import one_thread

P = TypeVar("P")
Q = TypeVar("Q")
T = TypeVar("T")
P_co = TypeVar("P_co", covariant=True)

FAN_IN = 8
_ROW_COUNT = re.compile(r"\d[\d,]* rows?\b")
_in_partition: ContextVar[bool] = ContextVar("in_partition", default=False)


def is_partitioned(data: object) -> bool:
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "columns")


def in_partition() -> bool:
    """Whether the rows at hand are only part of the data, so that nothing may be learnt or judged from them alone."""
    return _in_partition.get()


@contextmanager
def as_partition(flag: bool = True) -> Iterator[None]:
    token = _in_partition.set(flag)
    try:
        yield
    finally:
        _in_partition.reset(token)


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, first, second))


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask frame, of which only `names` are read. `warned` keeps a warning from coming again with each pass."""

    frame: Any
    names: frozenset[str]
    warned: set[str] = field(default_factory=set)

    @functools.cached_property
    def columns(self) -> Any:
        read = [name for name in self.frame.columns if str(name) in self.names]
        # Rows can be counted only if they have a column.
        return self.frame[read or list(self.frame.columns[:1])]

    def reduce(self, task: Callable[[pd.DataFrame], T | None], combine: Callable[[T, T], T]) -> T | None:
        """One pass. The results are combined in a fixed order, so no scheduler or lost worker changes the sum."""
        import dask

        job = _Job(partial(_run, task, [str(name) for name in self.frame.columns]))
        level = self.columns.map_partitions(job, meta=(None, object), enforce_metadata=False).to_delayed()
        merge = dask.delayed(partial(_merge, combine), name=f"statreg-sum-{job.token}")
        while len(level) > 1:
            level = [merge(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        outcome = level[0].compute()
        if outcome.error is not None:
            raise outcome.error
        self.relay(outcome.warnings, " (Rows are counted in one partition.)")
        result: T | None = outcome.value
        return result

    def relay(self, warnings: Held, remark: str = "") -> None:
        for message, category in warnings:
            if (kind := _ROW_COUNT.sub("", message)) not in self.warned:
                self.warned.add(kind)
                warn(message + (remark if kind != message else ""), category)

    def lazily(self, task: Callable[[pd.DataFrame], Any], empty: Any) -> Any:
        """A Dask series or frame like `empty`, from each partition's result."""

        def run(part: pd.DataFrame) -> Any:
            outcome = _run(task, known, part)
            if outcome.error is not None:
                raise outcome.error
            for message, category in outcome.warnings:
                if _ROW_COUNT.sub("", message) not in warned:
                    warn(message, category)
            return empty if outcome.value is None else outcome.value

        known, warned = [str(name) for name in self.frame.columns], frozenset(self.warned)
        return self.columns.map_partitions(_Job(run), meta=empty, enforce_metadata=False)


class _Job:
    """A name of its own spares Dask hashing the task."""

    def __init__(self, run: Callable[[pd.DataFrame], Any]) -> None:
        import uuid

        self.run, self.token = run, uuid.uuid4().hex

    def __call__(self, part: pd.DataFrame) -> Any:
        return self.run(part)

    def __dask_tokenize__(self) -> str:
        return self.token


@dataclass(frozen=True)
class _Outcome:
    """An error travels as a value, so that a fault in the data does not show as a worker's crash."""

    value: Any
    warnings: Held
    error: StatregError | None = None


def _run(task: Callable[[pd.DataFrame], Any], known: list[str], part: pd.DataFrame) -> _Outcome:
    if not len(part):
        return _Outcome(None, [])
    part = part.set_axis(part.columns.map(str), axis=1)
    part.attrs = {"unread": [name for name in known if name not in part.columns]}
    with as_partition(), one_thread(), holding() as held, np.errstate(all="ignore"):
        try:
            return _Outcome(task(part), held)
        except StatregError as error:
            return _Outcome(None, [], counted_in("one partition", error))


def counted_in(where: str, error: StatregError) -> StatregError:
    """The error, saying so if it gives a count of rows that is not the whole data's."""
    if isinstance(error, DataError) and _ROW_COUNT.search(str(error)):
        return DataError(f"{error} (Rows are counted in {where}.)")
    return error


def _merge(combine: Callable[[Any, Any], Any], *outcomes: _Outcome) -> _Outcome:
    for outcome in outcomes:
        if outcome.error is not None:
            return outcome
    values = [outcome.value for outcome in outcomes if outcome.value is not None]
    warnings = {_ROW_COUNT.sub("", held[0]): held for outcome in outcomes for held in outcome.warnings}
    try:
        with np.errstate(all="ignore"):
            return _Outcome(functools.reduce(combine, values) if values else None, list(warnings.values()))
    except StatregError as error:
        return _Outcome(None, [], error)


class Reducible(Protocol[P_co]):
    """Rows that can be summed over, wherever they are held."""

    @property
    def count(self) -> int: ...

    @property
    def sample(self) -> P_co: ...

    def reduce(self, task: Callable[[P_co], T], combine: Callable[[T, T], T]) -> T: ...


@dataclass(frozen=True, eq=False)
class Parts(Generic[P]):
    """`count` rows in some form, such as a design. `build` makes that form of a partition, or None if it has no rows.

    `sample` holds some of the rows in memory or, with no `source`, all of them. A task is sent to the workers, so it
    must not refer to the `Parts` itself.
    """

    count: int
    sample: P
    source: Partitions | None = None
    build: Callable[[pd.DataFrame], P | None] | None = None

    def reduce(self, task: Callable[[P], T], combine: Callable[[T, T], T] = operator.add) -> T:
        if self.source is None:
            return task(self.sample)
        result = self.source.reduce(partial(_chain, self.build, task), combine)
        if result is None:
            raise DataError("The Dask frame no longer has the rows that it had. It must give the same rows each time.")
        return result

    def map(self, change: Callable[[P], Q | None], sample: Q | None = None) -> "Parts[Q]":
        """The same rows in another form. Give `sample` if its new form is at hand."""
        changed = change(self.sample) if sample is None else sample
        assert changed is not None
        return Parts(self.count, changed, self.source, self.build and partial(_chain, self.build, change))

    def reading(self, names: Collection[str]) -> "Parts[P]":
        """With these columns too."""
        return replace(self, source=self.source and replace(self.source, names=self.source.names.union(names)))

    def lazily(self, task: Callable[[P], Any]) -> Any:
        assert self.source is not None
        return self.source.lazily(partial(_chain, self.build, task), task(self.sample).iloc[:0])


def parts_of(rows: Reducible[P]) -> Parts[P]:
    return rows if isinstance(rows, Parts) else Parts(rows.count, rows.sample)


def changed(rows: Any, change: Callable[[Any], Any]) -> Any:
    """Rows in another form. Those in memory are changed at once, and stay bare."""
    return rows.map(change) if isinstance(rows, Parts) else change(rows)


def _chain(build: Any, task: Callable[[Any], T], part: pd.DataFrame) -> T | None:
    built = build(part)
    return None if built is None else task(built)
