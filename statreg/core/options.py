"""Checks on the arguments of public calls."""

import functools
import importlib
import inspect
import numbers
from collections.abc import Callable, Collection
from types import ModuleType
from typing import ParamSpec, TypeVar

import numpy as np

from statreg.core.errors import OptionError, UnsupportedError, did_you_mean, listing

P = ParamSpec("P")
T = TypeVar("T")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a call that users make: a wrong argument is an OptionError, and NumPy's warnings stay inside."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            with np.errstate(all="ignore"):
                return function(*args, **kwargs)
        except TypeError:
            _explain_arguments(function, args, kwargs)
            raise

    return checked


def _explain_arguments(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as problem:
        known = [name for name in signature.parameters if name != "self"]
        unknown = [name for name in kwargs if name not in known]
        cause = f"has no argument '{unknown[0]}'.{did_you_mean(unknown[0], known)}" if unknown else f"call: {problem}."
        raise OptionError(f"{function.__name__}() {cause} It takes {listing(known, 30) or 'none'}.") from None


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if not isinstance(value, str | numbers.Real | None) or value not in choices:
        raise OptionError(f"{name}={value!r} is not known. Use one of {listing(choices, 30)}.")
    return value


def proportion(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise OptionError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value).is_integer():
        number = int(float(value))
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    shown = "a column" if isinstance(value, np.ndarray) else repr(value)
    raise OptionError(f"{name} must be a whole number {bounds}, not {shown}.")


def optional_import(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UnsupportedError(
            f"{purpose} needs the '{extra}' extra. In statreg's folder, run: pip install \".[{extra}]\""
        ) from None
