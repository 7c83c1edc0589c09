"""What an expression evaluates to.

A column of numbers is a 1-D array of doubles, with NaN for missing. A constant is a Python scalar, and a vector of
constants, as from `c()`, is a tuple.
"""

import datetime
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from statreg.core.arrays import Array, Rows
from statreg.core.errors import FormulaError, listing

LOGICAL_LEVELS = ("False", "True")


@dataclass(frozen=True)
class Contrast:
    """`base` is the reference level's label or its position from 1; `columns` keeps only the first few."""

    kind: str = "treatment"
    base: str | int | None = None
    columns: int | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """Integer codes into `levels`, with -1 for missing. Levels are labels, so 3, 3.0 and "3" are one level."""

    codes: Array
    levels: tuple[str, ...]
    kind: Literal["text", "factor", "ordered", "logical"] = "factor"
    contrast: Contrast = Contrast()

    def counts(self) -> Array:
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.levels) + 1)[1:]

    def example_rows(self) -> Array:
        """The position of a row of each level, or -1 for a level that has none."""
        rows = np.full(len(self.levels) + 1, -1)
        rows[self.codes] = np.arange(len(self.codes))
        return rows[:-1]

    def recoded(self, levels: Sequence[str], labels: Sequence[str] | None = None) -> "Factor":
        """With these levels, in this order; rows of any other level become missing. `labels` renames ours first."""
        labels = self.levels if labels is None else labels
        if tuple(labels) == tuple(levels):
            return replace(self, levels=tuple(levels))
        position = {level: i for i, level in enumerate(levels)}
        lookup = np.array([*(position.get(label, -1) for label in labels), -1], dtype=code_type(len(levels)))
        return replace(self, codes=lookup[self.codes], levels=tuple(levels))

    def without_unused(self) -> "Factor":
        # A few of many rows usually show every level.
        if (stride := len(self.codes) // 4001) > 1 and replace(self, codes=self.codes[::stride]).counts().all():
            return self
        present = self.counts() > 0
        if present.all():
            return self
        levels = tuple(itertools.compress(self.levels, present.tolist()))
        lookup = np.append(np.cumsum(present) - 1, -1).astype(code_type(len(levels)))
        return replace(self, codes=lookup[self.codes], levels=levels)

    def lookup(self, by_level: Sequence[float] | Array) -> Array:
        """A number for each row, from a number for each level."""
        numbers: Array = np.append(np.asarray(by_level, dtype=float), np.nan)[self.codes]
        return numbers


@dataclass(frozen=True, eq=False)
class Dates:
    """Days since 1970, with any time of day as the fraction."""

    days: Array

    def __post_init__(self) -> None:
        if not isinstance(self.days, np.ndarray) or self.days.ndim != 1:
            raise FormulaError("dates must be one column, not a matrix.")


@dataclass(frozen=True, eq=False)
class Matrix:
    """Several numeric columns, best in Fortran order. Column j is named `variable[suffixes[j]]`."""

    values: Array
    suffixes: tuple[str, ...]

    @classmethod
    def numbered(cls, values: Array) -> "Matrix":
        return cls(np.asfortranarray(values), tuple(str(j + 1) for j in range(values.shape[1])))


Column = Array | Factor | Dates | Matrix
Value = Any


def is_column(value: Value) -> bool:
    return isinstance(value, np.ndarray | Factor | Dates | Matrix)


def code_type(levels: int) -> type[np.signedinteger[Any]]:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def label(value: object) -> str:
    """A value as a level's name. Numbers show 15 digits, as in R, so that 0.1 + 0.2 and 0.3 are one level."""
    if isinstance(value, float | np.floating):
        number = float(str(value)) if isinstance(value, np.float32 | np.float16) else float(value)
        return str(int(number)) if number.is_integer() and abs(number) <= 2**53 else f"{number:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return str(value)


def logical(truth: Array, missing: Array | None = None) -> Factor:
    codes = truth.astype(np.int8)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, LOGICAL_LEVELS, "logical")


def is_logical(value: Value) -> bool:
    return isinstance(value, bool) or (isinstance(value, Factor) and value.kind == "logical")


def as_numbers(value: Value) -> Array:
    """Doubles: 0-D for a constant, 2-D for a matrix. Dates count days and logicals are 0 or 1."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Dates):
        return value.days
    if isinstance(value, Matrix):
        return value.values
    if isinstance(value, Factor):
        if value.kind == "logical":
            return value.lookup([level == "True" for level in value.levels])
        odd = [level for level in value.levels if not is_number(level)] or value.levels
        raise FormulaError(f"numbers are needed, but it has text or categories such as {listing(odd, 3)}.")
    if not all(isinstance(item, int | float) for item in constants(value)):
        raise FormulaError(f"numbers are needed, not {value!r}.")
    return np.array(value, dtype=float)


def number_column(value: Value) -> Array:
    """One column of numbers."""
    numbers = as_numbers(value)
    if not is_column(value) or numbers.ndim != 1:
        raise FormulaError("one column of numbers is needed.")
    return numbers


def constants(value: Value) -> tuple[Any, ...]:
    if is_column(value):
        raise FormulaError("a constant or c(...) is needed, not a column.")
    return value if isinstance(value, tuple) else (value,)


def one_number(name: str, value: Value) -> float:
    items = () if is_column(value) else constants(value)
    if len(items) != 1 or not isinstance(items[0], int | float):
        raise FormulaError(f"{name} must be one number.")
    return float(items[0])


def is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False


def elementwise(function: Callable[..., Any], *operands: Value) -> Value:
    """Apply a NumPy function across columns, matrices and constants. A true-or-false result is logical."""
    columns = any(map(is_column, operands))
    if columns and any(isinstance(operand, tuple) and len(operand) != 1 for operand in operands):
        raise FormulaError("a column cannot be combined with c(...). To test membership, use %in%.")
    if len({len(operand) for operand in operands if isinstance(operand, tuple)} - {1}) > 1:
        raise FormulaError("the vectors differ in length.")
    arrays = [as_numbers(operand) for operand in operands]
    matrix = next((operand for operand in operands if isinstance(operand, Matrix)), None)
    if matrix is not None:
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    result = np.asarray(function(*arrays))
    if result.dtype == bool:
        missing = np.zeros(result.shape, dtype=bool)
        for array in arrays:
            missing |= np.isnan(array)
        if columns and matrix is None:
            return logical(result, missing)
        if columns or missing.any():
            result = np.where(missing, np.nan, result)
    if matrix is not None:
        return Matrix(result, matrix.suffixes)
    return result.astype(float, copy=False) if columns else tuple(result.tolist()) if result.ndim else result.item()


def missing_rows(column: Column) -> Array:
    missing: Array = column.codes < 0 if isinstance(column, Factor) else np.isnan(as_numbers(column))
    return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))


def take_rows(column: Column, rows: Rows) -> Column:
    if isinstance(column, Factor):
        return replace(column, codes=column.codes[rows])
    if isinstance(column, Dates):
        return Dates(column.days[rows])
    if isinstance(column, Matrix):
        values = column.values[rows] if isinstance(rows, slice) else column.values.T.take(rows, axis=1).T
        return Matrix(values, column.suffixes)
    return column[rows]
