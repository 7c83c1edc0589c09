"""Element-wise mathematics, and vectors of constants."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from statreg.core.errors import FormulaError
from statreg.core.options import whole_number
from statreg.formula.operators import MAX_SEQUENCE
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.values import (
    Dates,
    Matrix,
    Value,
    as_numbers,
    constants,
    elementwise,
    is_column,
    label,
    one_number,
)

_SAME_NAME = "abs sign sqrt exp expm1 log2 log10 log1p floor trunc sin cos tan sinh cosh tanh"
_ONE_ARGUMENT: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ceiling": np.ceil,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "plogis": special.expit,
    "qlogis": special.logit,
    "logit": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}


def _register(name: str, ufunc: Callable[..., Any], count: int) -> None:
    # A further positional argument would be NumPy's `out`.
    if count == 1:
        function(name)(lambda x: elementwise(ufunc, x))
    elif count == 2:
        function(name)(lambda x, y: elementwise(ufunc, x, y))


for _name, _implementation in _ONE_ARGUMENT.items():
    _register(_name, _implementation, 1)
_register("atan2", np.arctan2, 2)
for _name, _ufunc in vars(np).items():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nout == 1 and _ufunc.signature is None:
        _register(f"np.{_name}", _ufunc, _ufunc.nin)


@function("I", "offset")
def identity(x: Value) -> Value:
    return x


@function("log")
def log(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    if isinstance(base, int | float) and base in (2, 10):
        return elementwise(np.log2 if base == 2 else np.log10, x)
    return elementwise(lambda x, base: np.log(x) / np.log(base), x, base)


@function("round", "np.round")
def round_(x: Value, digits: Value = 0) -> Value:
    places = whole_number("digits", digits, -300, 300)

    def nearest(x: Any) -> Any:
        # Scaling can turn a value just off the midpoint, as 0.15 is in binary, into a tie. So compare distances.
        scale = 10.0**places
        floor = np.floor(x * scale)
        below, above = floor / scale, np.ceil(x * scale) / scale
        up = (above - x < x - below) | ((above - x == x - below) & (floor % 2 == 1))
        return np.where(np.isfinite(floor), np.where(up, above, below), x)

    return elementwise(nearest if places > 0 else lambda x: np.round(x, places), x)


@function("np.clip")
def clip(x: Value, a_min: Value, a_max: Value) -> Value:
    return elementwise(np.clip, x, -np.inf if a_min is None else a_min, np.inf if a_max is None else a_max)


def _across(ufunc: np.ufunc, values: tuple[Value, ...]) -> Value:
    result = elementwise(lambda *arrays: functools.reduce(ufunc, arrays), *values)
    return Dates(result) if isinstance(values[0], Dates) else result


@function("pmin")
def pmin(*values: Value, na_rm: bool = False) -> Value:
    return _across(np.fmin if na_rm else np.minimum, values)


@function("pmax")
def pmax(*values: Value, na_rm: bool = False) -> Value:
    return _across(np.fmax if na_rm else np.maximum, values)


@function("c", "[")
def combine(*values: Value) -> Value:
    items = tuple(item for value in values if value is not None for item in constants(value))
    if any(isinstance(item, str) for item in items):
        return tuple(item if item != item else label(item) for item in items)
    return items


@function("seq")
def sequence(from_: float, to: float, by: float | None = None, length_out: int | None = None) -> Value:
    start, stop = one_number("from", from_), one_number("to", to)
    if length_out is not None:
        return tuple(np.linspace(start, stop, whole_number("length.out", length_out, 1, MAX_SEQUENCE)).tolist())
    step = np.copysign(1.0, stop - start) if by is None else one_number("by", by)
    if not 0 <= (stop - start) / step < MAX_SEQUENCE:
        raise FormulaError(f"'by' must lead from the start to the end in at most {MAX_SEQUENCE:,} steps.")
    return tuple((start + step * np.arange(int((stop - start) / step + 1e-10) + 1)).tolist())


@function("cbind")
def cbind(site: CallSite, *values: Value, **named: Value) -> Matrix:
    if not any(map(is_column, [*values, *named.values()])):
        raise FormulaError("columns are needed.")
    columns, suffixes = [], []
    unnamed = iter(values)
    for keyword, node in zip(site.node.keywords, site.node.children, strict=True):
        value, name = (next(unnamed), node.label) if keyword is None else (named[keyword], keyword)
        numbers = as_numbers(value if is_column(value) else one_number(f"'{name}', if not a column,", value))
        columns += list(numbers.T) if isinstance(value, Matrix) else [np.broadcast_to(numbers, site.scope.rows)]
        suffixes += [f"{name}[{suffix}]" for suffix in value.suffixes] if isinstance(value, Matrix) else [name]
    return Matrix(np.array(columns).T, tuple(suffixes))
