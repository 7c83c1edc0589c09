"""Threads over blocks of rows. The blocks depend on the data alone, so any number of cores gives the same sums."""

import contextvars
import itertools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, Self, TypeVar

T = TypeVar("T")
U = TypeVar("U")

SPAN_ROWS = 65_536
# Below this order of matrix, NumPy's and SciPy's BLAS threads lose more in waiting for each other than they save.
WIDE = 1200

_in_worker: contextvars.ContextVar[bool] = contextvars.ContextVar("in_worker", default=False)
_abandoned: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("abandoned", default=None)
_call_limit: contextvars.ContextVar[ExitStack | None] = contextvars.ContextVar("call_limit", default=None)


def cores() -> int:
    """The threads to use: every core this process may run on, or OMP_NUM_THREADS if that is fewer."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(wanted)) if wanted.isdecimal() and int(wanted) else available


def spans(rows: int, size: int = SPAN_ROWS) -> list[slice]:
    """Nearly equal slices of at most `size` rows that cover them all."""
    count = max(1, -(-rows // size))
    return [slice(*edges) for edges in itertools.pairwise(rows * i // count for i in range(count + 1))]


@cache
def _blas_libraries(with_scipy: bool) -> list[Any]:
    """SciPy ships a BLAS of its own, which is found only once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimit:
    """Holds BLAS to one thread while any caller needs that, so that its threads and ours do not fight."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[tuple[Any, int]] = []

    def __call__(self) -> Self:
        return self

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                libraries = _blas_libraries("scipy.linalg" in sys.modules)
                self._before = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for library, threads in self._before:
                    library.set_num_threads(threads)


single_threaded_blas = _BlasLimit()


@contextmanager
def one_blas_thread_until_wide() -> Iterator[None]:
    """Around each public call. On a busy machine, a small product can wait tens of milliseconds for BLAS's threads."""
    # A call that has not loaded SciPy's LAPACK does little algebra, and should not pay to find the libraries.
    if _call_limit.get() is not None or "scipy.linalg" not in sys.modules:
        yield
        return
    with ExitStack() as limit:
        limit.enter_context(single_threaded_blas())
        token = _call_limit.set(limit)
        try:
            yield
        finally:
            _call_limit.reset(token)


def expect_matrices(order: float = math.inf) -> None:
    """If they are wide, or of a size that only a library knows, BLAS gets its threads for the rest of the call."""
    if order >= WIDE and not _in_worker.get() and (limit := _call_limit.get()) is not None:
        limit.close()


def blas_threads_for(order: int) -> AbstractContextManager[None]:
    """For work that also runs outside a public call, as in a worker process or a fit's lazy attribute."""
    expect_matrices(order)
    return single_threaded_blas() if order < WIDE else nullcontext()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task of another scheduler, which already keeps the cores busy."""
    token = _in_worker.set(True)
    try:
        with single_threaded_blas():
            yield
    finally:
        _in_worker.reset(token)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so a long task must look whether its result is still awaited."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise KeyboardInterrupt


def in_threads(task: Callable[[T], U], items: Sequence[T], workers: int | None = None) -> Generator[U, None, None]:
    """Yield `task(item)` in order, with few results held at once. Inside a task, further calls run serially."""
    stop_if_abandoned()
    workers = 1 if len(items) < 2 or _in_worker.get() else min(workers or cores(), len(items))
    if workers == 1:
        yield from map(task, items)
        return

    abandoned = threading.Event()

    def run(item: T) -> U:
        _in_worker.set(True)
        _abandoned.set(abandoned)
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
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def for_each(task: Callable[[T], object], items: Sequence[T]) -> None:
    """Run tasks that write their own results."""
    deque(in_threads(task, items), maxlen=0)
