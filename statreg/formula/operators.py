"""Arithmetic, comparison and logic inside an expression, with R's rules for missing values."""

import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.formula.columns import as_factor, parse_dates
from statreg.formula.values import (
    Dates,
    Factor,
    Value,
    as_numbers,
    code_type,
    constants,
    elementwise,
    is_column,
    is_logical,
    label,
    logical,
    one_number,
)

MAX_SEQUENCE = 1_000_000


def _power(base: Array, exponent: Array) -> Array:
    return np.asarray(np.square(base) if exponent.ndim == 0 and exponent == 2 else np.power(base, exponent))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": python.eq,
    "!=": python.ne,
    "<": python.lt,
    ">": python.gt,
    "<=": python.le,
    ">=": python.ge,
}


def unary(operator: str, operand: Value) -> Value:
    if operator == "~":
        raise FormulaError("'~' has no meaning here. For 'not', write '!'.")
    return elementwise({"-": np.negative, "+": np.positive, "!": np.logical_not}[operator], operand)


def binary(operator: str, left: Value, right: Value) -> Value:
    if operator in _ARITHMETIC:
        result = elementwise(_ARITHMETIC[operator], left, right)
        dates = isinstance(left, Dates), isinstance(right, Dates)
        moves_date = (operator == "+" and sum(dates) == 1) or (operator == "-" and dates == (True, False))
        return Dates(result) if moves_date and isinstance(result, np.ndarray) else result
    if operator in _COMPARISONS:
        return _compare(operator, left, right)
    if operator in ("&", "&&", "|", "||"):
        return _and_or(left, right, decisive=operator[0] == "|")
    if operator == "%in%":
        return _membership(left, constants(right))
    if operator == ":":
        return _colon(left, right)
    raise FormulaError("'~' has no meaning here.")


def _and_or(left: Value, right: Value, decisive: bool) -> Value:
    """One decisive operand settles the result, even if the other is missing."""

    def three_valued(a: Array, b: Array) -> Array:
        settled = ((a != 0) == decisive) & ~np.isnan(a) | ((b != 0) == decisive) & ~np.isnan(b)
        return np.where(settled, decisive, np.where(np.isnan(a) | np.isnan(b), np.nan, not decisive))

    return elementwise(lambda truth: truth != 0, elementwise(three_valued, left, right))


def _is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.kind != "logical")


def _compare(operator: str, left: Value, right: Value) -> Value:
    compare = _COMPARISONS[operator]
    if not (_is_text(left) or _is_text(right)):
        return elementwise(compare, left, right)
    if isinstance(left, Dates) or isinstance(right, Dates):
        return elementwise(compare, _as_days(left), _as_days(right))
    sides = [as_factor(side) if is_column(side) else _one_label(side) for side in (left, right)]
    labels = [side.levels if isinstance(side, Factor) else (side,) for side in sides]
    order = sorted({*labels[0], *labels[1]})
    if operator not in ("==", "!="):
        ordered = next((side for side in sides if isinstance(side, Factor) and side.kind == "ordered"), None)
        if ordered is not None and len(order) == len(ordered.levels):
            order = list(ordered.levels)
        elif not all(isinstance(side, str) or getattr(side, "kind", "") == "text" for side in (left, right)):
            raise FormulaError(
                f"'{operator}' needs two numbers, two texts, or an ordered factor and one of its levels."
            )
    rank = {level: float(i) for i, level in enumerate(order)}
    ranks = [side.lookup([rank[x] for x in side.levels]) if isinstance(side, Factor) else rank[side] for side in sides]
    return elementwise(compare, *ranks)


def _one_label(value: Value) -> str:
    if len(constants(value)) != 1:
        raise FormulaError("a column cannot be compared with c(...). To test membership, use %in%.")
    return label(constants(value)[0])


def _as_days(value: Value) -> Value:
    if isinstance(value, Factor):
        return value.lookup(parse_dates(value.levels))
    return float(parse_dates([value])[0]) if isinstance(value, str) else value


def _membership(value: Value, members: tuple[Any, ...]) -> Value:
    """As in R, a missing value is not missing here: it is a member only if NA is listed."""
    if isinstance(value, Dates):
        members = tuple(map(_as_days, members))
    wants_missing = any(member != member for member in members)
    if _is_text(value) or any(isinstance(member, str) for member in members) or not is_column(value):
        wanted = set(map(label, members))
        if not is_column(value):
            return _one_label(value) in wanted
        factor = as_factor(value)
        return logical(np.array([*(level in wanted for level in factor.levels), wants_missing])[factor.codes])
    numbers = as_numbers(value)
    return logical(np.isin(numbers, as_numbers(members)) | (wants_missing & np.isnan(numbers)))


def _colon(left: Value, right: Value) -> Value:
    if is_column(left) and is_column(right) and all(_is_text(side) or is_logical(side) for side in (left, right)):
        return crossed([left, right])
    first, last = one_number("the start", left), one_number("the end", right)
    if not abs(last - first) < MAX_SEQUENCE:
        raise FormulaError(f"a sequence may have at most {MAX_SEQUENCE:,} values.")
    steps = np.arange(int(abs(last - first) + 1e-10) + 1)
    return tuple((first + np.copysign(steps, last - first)).tolist())


def crossed(factors: list[Factor], separator: str = ":") -> Factor:
    """One level for each combination that occurs, with the last factor varying fastest."""
    result = factors[0]
    for factor in factors[1:]:
        width = len(factor.levels)
        cells = np.multiply(result.codes, width, dtype=np.int64) + factor.codes
        cells[(result.codes < 0) | (factor.codes < 0)] = -1
        codes, present = pd.factorize(cells, sort=True)
        if len(present) and present[0] < 0:
            codes, present = codes - 1, present[1:]
        pairs = zip((present // width).tolist(), (present % width).tolist(), strict=True)
        levels = [f"{result.levels[i]}{separator}{factor.levels[j]}" for i, j in pairs]
        if len(set(levels)) < len(levels):
            raise FormulaError(f"two combinations of levels get the same name when joined by '{separator}'.")
        result = Factor(codes.astype(code_type(len(levels))), tuple(levels))
    return result
