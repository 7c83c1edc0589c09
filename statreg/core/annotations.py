"""What a public call's annotations say about its arguments."""

import numbers
import sys
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

_WORDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a string", type(None): "None"}
_PLURALS = {bool: "True or False", int: "whole numbers", float: "numbers", str: "strings"}


def alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def takes_list(annotation: Any) -> bool:
    origin = typing.get_origin(annotation)
    return isinstance(origin, type) and issubclass(origin, Iterable) and not issubclass(origin, Mapping)


def is_real(value: object) -> typing.TypeGuard[numbers.Real]:
    """A number that a double can hold."""
    return isinstance(value, numbers.Real) and not (isinstance(value, int) and abs(value) > sys.float_info.max)


def suits(annotation: Any, value: Any) -> bool:
    """Whether the value is of that type, with NumPy's scalars as good as Python's. An unknown type takes anything."""
    return any(_suits(option, value) for option in alternatives(annotation))


def _suits(annotation: Any, value: Any) -> bool:
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is bool:
        return isinstance(value, numbers.Integral | np.bool_) and value in (0, 1)
    if annotation in (int, float):
        return is_real(value) and (annotation is float or float(value).is_integer())
    if origin is Mapping:
        return isinstance(value, Mapping) and all(suits(inner[0], k) and suits(inner[1], v) for k, v in value.items())
    if takes_list(annotation):
        listed = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
        return listed and getattr(value, "ndim", 1) == 1 and all(suits(inner[0], item) for item in value)
    if annotation is None or annotation in _WORDS:
        return isinstance(value, annotation or type(None))
    return isinstance(value, origin) if isinstance(origin, type) else True


def in_words(annotation: Any) -> str:
    """A string or a list of strings."""

    def words(option: Any) -> str:
        inner = typing.get_args(option)
        if typing.get_origin(option) is Mapping:
            return "a dict by name" + ("" if inner[1] is Any else f" (each value {in_words(inner[1])})")
        if takes_list(option):
            return f"a list of {_PLURALS.get(alternatives(inner[0])[0], 'items')}"
        return _WORDS.get(option) or f"a {getattr(option, '__name__', option)}"

    return " or ".join(words(option) for option in alternatives(annotation) if option is not type(None)) or "None"
