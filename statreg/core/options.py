"""Checks on the arguments of public calls."""

import functools
import importlib
import inspect
import math
import numbers
import reprlib
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from statreg.core.annotations import alternatives, in_words, is_real, suits, takes_list
from statreg.core.errors import FitError, OptionError, StatregError, UnsupportedError, did_you_mean, listing
from statreg.core.parallel import expect_matrices, one_blas_thread_until_wide

P = ParamSpec("P")
T = TypeVar("T")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a call that users make: a wrong argument is an OptionError, and NumPy's warnings stay inside.

    A call's own checks speak first. Where it fails in another way, an argument of the wrong type takes the blame.
    """
    kinds = {name: alternatives(annotation) for name, annotation in function.__annotations__.items()}
    switches = {name for name, options in kinds.items() if bool in options and set(options) <= {bool, type(None)}}
    lists = {name for name, options in kinds.items() if any(map(takes_list, options))}

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in kwargs.items():
            # "no" is true to Python, so a switch cannot wait for a failure.
            if name in switches and value is not None:
                _check_type(function, name, value)
            elif name in lists and getattr(value, "ndim", 0) == 1:
                kwargs[name] = np.asarray(value).tolist()
        try:
            with np.errstate(all="ignore"), one_blas_thread_until_wide():
                expect_matrices(_width(args[0]) if args else 0)
                return function(*args, **kwargs)
        except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
            if not isinstance(error, StatregError):
                _explain_arguments(function, args, kwargs)
            raise
        except MemoryError as error:
            raise FitError(f"{function.__name__}() needs more memory than there is. {error}".strip()) from None

    return checked


def _width(subject: object) -> int:
    """The columns of a fit's design, and zero for anything else."""
    return len(getattr(getattr(subject, "__dict__", {}).get("encoder"), "names", ()))


def _check_type(function: Callable[..., object], name: str, value: object) -> None:
    annotation = function.__annotations__.get(name, Any)
    if not suits(annotation, value):
        raise OptionError(f"{name} must be {in_words(annotation)}, not {shown(value)}.") from None


def shown(value: object) -> str:
    """A value as a message shows it."""
    if np.ndim(getattr(value, "shape", 0)) and not isinstance(value, np.generic):
        return "a column" if getattr(value, "ndim", 0) == 1 else "a table or array"
    return reprlib.repr(value) if isinstance(value, int | list | tuple | dict | set) else repr(value)[:80]


def _explain_arguments(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    signature = inspect.signature(function)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as problem:
        known = [name for name in signature.parameters if name != "self"]
        unknown = [name for name in kwargs if name not in known]
        cause = f"has no argument '{unknown[0]}'.{did_you_mean(unknown[0], known)}" if unknown else f"call: {problem}."
        raise OptionError(f"{function.__name__}() {cause} It takes {listing(known, 30) or 'none'}.") from None
    for name, value in given.items():
        parameter = signature.parameters[name]
        if parameter.kind != parameter.VAR_KEYWORD:
            for item in value if parameter.kind == parameter.VAR_POSITIONAL else [value]:
                _check_type(function, name, item)


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    if not isinstance(value, str | numbers.Real | None) or value not in choices:
        raise OptionError(f"{name}={shown(value)} is not known. Use one of {listing(choices, 30)}.")
    return value


def proportion(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if not is_real(value) or not 0 < float(value) < 1:
        raise OptionError(f"{name} must be a number between 0 and 1, not {shown(value)}.")
    return float(value)


def real_number(name: str, value: object, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """A finite number, with either kind of lower bound."""
    if isinstance(value, numbers.Real) and above < (number := float(value)) and least <= number < math.inf:
        return number
    wanted = f"number of at least {least:g}" if least > -math.inf else "number"
    if above > -math.inf:
        wanted = f"number above {above:g}" if above else "positive number"
    raise OptionError(f"{name} must be a {wanted}, not {value!r}.")


def checked_seed(seed: object) -> int | None:
    """None asks for fresh randomness."""
    return None if seed is None else whole_number("seed", seed, 0)


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if is_real(value) and not isinstance(value, bool) and float(value).is_integer():
        number = int(value) if isinstance(value, numbers.Integral) else int(float(value))
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise OptionError(f"{name} must be a whole number {bounds}, not {shown(value)}.")


def optional_import(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UnsupportedError(
            f"{purpose} needs the '{extra}' extra. In statreg's folder, run: pip install \".[{extra}]\""
        ) from None
