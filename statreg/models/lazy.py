"""Results with a value for each row, left as Dask collections when the rows are a Dask frame's."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from statreg.core.errors import OptionError
from statreg.core.partitions import Partitions, is_partitioned

F = TypeVar("F", bound=Callable[..., Any])


def by_partition(method: F) -> F:
    """For a method that reads the training rows: a fit on partitions runs it on each."""

    @functools.wraps(method)
    def lazy(fit: Any, *args: Any, **options: Any) -> Any:
        if fit.partitions is None:
            return method(fit, *args, **options)
        bare = replace(fit, partitions=None)
        return fit.partitions.lazily(lambda training: method(replace(bare, training=training), *args, **options))

    return cast(F, lazy)


def predicts_by_partition(method: F) -> F:
    """For `predict`, which may be given a Dask frame, or nothing by a fit on one."""

    @functools.wraps(method)
    def lazy(fit: Any, new: Any = None, **options: Any) -> Any:
        if new is None and fit.partitions is not None:
            return by_partition(method)(fit, **options)
        if not is_partitioned(new):
            return method(fit, new, **options)
        if np.ndim(options.get("weights", 0)):
            raise OptionError("With a Dask frame, weights must be an expression over its columns.")
        return map_new_rows(new, functools.partial(method, without_rows(fit), **options))

    return cast(F, lazy)


def without_rows(fit: Any) -> Any:
    return replace(fit, training=None, partitions=None)


def map_new_rows(frame: Any, task: Callable[[pd.DataFrame], Any]) -> Any:
    """A row of missing values shows the result's shape, and brings out a wrong option or absent column at once."""
    names = [str(name) for name in frame.columns]
    empty = task(pd.DataFrame(np.nan, [0], names)).iloc[:0].set_axis(frame.index._meta)
    return Partitions(frame, frozenset(names)).lazily(task, empty)
