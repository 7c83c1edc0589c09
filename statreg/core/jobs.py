"""Many refits at once, with a progress bar on a terminal."""

import contextvars
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import numpy as np

from statreg.core.annotations import is_real
from statreg.core.errors import recording
from statreg.core.options import checked_seed, whole_number
from statreg.core.parallel import cores, in_threads, one_thread

T = TypeVar("T")
U = TypeVar("U")

_has_bar: contextvars.ContextVar[bool] = contextvars.ContextVar("has_bar", default=False)


def run_jobs(task: Callable[[T], U], items: Sequence[T], *, n_jobs: Any = 1, label: str = "") -> list[U]:
    """`task(item)` for each item, in order, with the refits' warnings kept quiet.

    `n_jobs` is a number of threads, -1 for every core, or a Dask client. Give each item its own seed from
    `seeds`, so that the result does not depend on `n_jobs`.
    """
    from tqdm import tqdm

    job = partial(_quietly, task)
    if hasattr(n_jobs, "scheduler_info"):
        results = _on_cluster(n_jobs, job, items)
    else:
        every_core = is_real(n_jobs) and float(n_jobs) == -1
        results = in_threads(job, items, cores() if every_core else whole_number("n_jobs (or -1)", n_jobs, 1, 1024))
    # After Ctrl-C a notebook keeps this frame, so the workers cannot be left to the garbage collector.
    with closing(results):
        # disable=None hides the bar unless the stream is a terminal.
        return list(tqdm(results, label, len(items), leave=False, delay=1, disable=_has_bar.get() or None))


def seeds(seed: int | None, count: int) -> list[np.random.SeedSequence]:
    """Independent streams for `np.random.default_rng`."""
    return np.random.SeedSequence(checked_seed(seed)).spawn(count)


def _quietly(task: Callable[[T], U], item: T) -> U:
    token = _has_bar.set(True)
    try:
        with recording(quiet=True), np.errstate(all="ignore"):
            return task(item)
    finally:
        _has_bar.reset(token)


def _apply(item: T, job: Callable[[T], U]) -> U:
    with one_thread():
        return job(item)


def _on_cluster(client: Any, job: Callable[[T], U], items: Sequence[T]) -> Generator[U, None, None]:
    import dask
    from distributed.protocol import pickle

    # The job holds the data, so it travels to each worker once. Unlike scattered data, it outlives a lost worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        shared = client.submit(pickle.loads, pickle.dumps(job), pure=False)
    futures = [client.submit(partial(_apply, item), shared, pure=False) for item in items]
    try:
        for future in futures:
            yield future.result()
    finally:
        client.cancel([*futures, shared])
