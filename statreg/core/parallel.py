"""Threads over blocks of rows. The blocks depend on the data alone, so any number of cores gives the same sums."""

import contextvars
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")

SPAN_ROWS = 65_536

_in_worker: contextvars.ContextVar[bool] = contextvars.ContextVar("in_worker", default=False)


def cores() -> int:
    """The threads to use: every core this process may run on, or OMP_NUM_THREADS if that is fewer."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(wanted)) if wanted.isdecimal() and int(wanted) else available


def spans(rows: int, size: int = SPAN_ROWS) -> list[slice]:
    """Nearly equal slices of at most `size` rows that cover them all."""
    count = max(1, -(-rows // size))
    return [slice(*edges) for edges in itertools.pairwise(rows * i // count for i in range(count + 1))]


class _BlasLimit:
    """Holds BLAS to one thread while any caller needs that, so that its threads and ours do not fight."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._controller: Any = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._controller is None:
                import scipy.linalg  # noqa: F401  (SciPy ships a BLAS of its own, which must be loaded to be found)
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController().select(user_api="blas")
            if self._holders == 0:
                self._limit = self._controller.limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


single_threaded_blas = _BlasLimit()


def blas_threads_for(order: int) -> AbstractContextManager[None]:
    """One BLAS thread for matrices below about 500 square, where waking more costs more than they save."""
    return single_threaded_blas() if order < 500 else nullcontext()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task of another scheduler, which already keeps the cores busy."""
    token = _in_worker.set(True)
    try:
        with single_threaded_blas():
            yield
    finally:
        _in_worker.reset(token)


def in_threads(task: Callable[[T], U], items: Sequence[T], workers: int | None = None) -> Iterator[U]:
    """Yield `task(item)` in order, with few results held at once. Inside a task, further calls run serially."""
    workers = 1 if len(items) < 2 or _in_worker.get() else min(workers or cores(), len(items))
    if workers == 1:
        yield from map(task, items)
        return

    def run(item: T) -> U:
        _in_worker.set(True)
        return task(item)

    pending: deque[Future[U]] = deque()
    with single_threaded_blas():
        pool = ThreadPoolExecutor(workers)
        try:
            for item in items:
                pending.append(pool.submit(contextvars.copy_context().run, run, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def for_each(task: Callable[[T], object], items: Sequence[T]) -> None:
    """Run tasks that write their own results."""
    deque(in_threads(task, items), maxlen=0)
