"""Running another library's code, so that its warnings and errors reach the user as ours."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from statreg.core.errors import FitError, FitWarning, StatregError, StatregWarning, warn
from statreg.core.parallel import expect_matrices

_caught: ContextVar[list[Warning] | None] = ContextVar("caught", default=None)


class _Catcher:
    """Python's warning filters are global, so threads share one `catch_warnings`, which the last to leave ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                show = warnings.showwarning

                def route(message: Any, *details: Any, **options: Any) -> None:
                    if (caught := _caught.get()) is not None:
                        caught.append(message)
                    elif isinstance(message, StatregWarning):
                        show(message, *details, **options)

                self._stack.enter_context(warnings.catch_warnings(action="always"))
                warnings.showwarning = route
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._stack.close()


_catcher = _Catcher()


@contextmanager
def foreign(name: str, *, ignore: tuple[type[Warning], ...] = ()) -> Iterator[None]:
    """Within this block, an exception becomes a FitError and a warning a FitWarning, each led by `name`."""
    expect_matrices()
    caught: list[Warning] = []
    token = _caught.set(caught)
    try:
        with _catcher:
            yield
    except StatregError:
        raise
    except Exception as error:
        raise FitError(f"{name} failed: {error}") from error
    finally:
        _caught.reset(token)
    doubts = (message for message in caught if not isinstance(message, (DeprecationWarning, FutureWarning, *ignore)))
    for text in dict.fromkeys(" ".join(str(message).split("\n\n")[0].split()) for message in doubts):
        warn(f"{name}: {text}", FitWarning)
