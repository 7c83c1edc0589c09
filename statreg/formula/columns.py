"""Between pandas columns, of any type, and formula values."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FormulaError
from statreg.formula.values import LOGICAL_LEVELS, Column, Dates, Factor, Matrix, Value, code_type, label, logical

_NUMERIC_OBJECTS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_DATE_OBJECTS = {"date", "datetime", "datetime64"}
_DAY = np.timedelta64(1, "D")


def from_series(series: pd.Series) -> Column:
    """A column of doubles is shared, not copied."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values: Array = series.to_numpy()
        return logical(values) if dtype.kind == "b" else values.astype(float, copy=False)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        series = series.array.__arrow_array__().to_pandas()
        dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _relabelled(series.array.codes, dtype.categories, "ordered" if dtype.ordered else "factor")
    if isinstance(dtype, pd.PeriodDtype):
        return _dates(series.dt.to_timestamp())
    inferred = "string" if isinstance(dtype, pd.StringDtype) else ""
    if dtype.kind == "O" and not inferred:
        inferred = pd.api.types.infer_dtype(series)
        # That skips None and NaN, but takes NaT for a value.
        inferred = inferred if inferred == "string" else pd.api.types.infer_dtype(series.dropna())
    if dtype.kind in "fiu" or inferred in _NUMERIC_OBJECTS:
        numbers: Array = series.to_numpy(dtype=float, na_value=np.nan)
        return numbers
    if dtype.kind == "b" or inferred == "boolean":
        return logical(series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy())
    if dtype.kind == "M" or inferred in _DATE_OBJECTS:
        return _dates(series)
    if dtype.kind == "m" or inferred == "timedelta":
        return np.asarray(pd.TimedeltaIndex(series).to_numpy() / _DAY)
    if dtype.kind == "c":
        raise DataError(f"Column '{series.name}' holds complex numbers. Take their real part or modulus first.")
    return _factorized(series, "text")


def factor_from_series(series: pd.Series) -> Factor:
    """Unlike `as_factor(from_series(...))`, this keeps every digit of a long integer code."""
    if series.dtype.kind in "fiu" and not hasattr(getattr(series.dtype, "pyarrow_dtype", None), "index_type"):
        return _factorized(series, "factor")
    return as_factor(from_series(series))


def as_factor(value: Value) -> Factor:
    """Numbers and dates ascend; text goes by code point."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, np.ndarray | Dates):
        return _factorized(to_series(value), "factor")
    raise FormulaError("a single column is needed to make a factor.")


def to_series(column: Column) -> pd.Series:
    if isinstance(column, Matrix):
        raise FormulaError("a single column is needed, not a matrix.")
    if isinstance(column, Dates):
        return pd.Series(to_datetimes(column.days))
    if not isinstance(column, Factor):
        return pd.Series(column, copy=True)
    if column.kind == "logical" and column.levels == LOGICAL_LEVELS:
        missing = column.codes < 0
        return pd.Series(pd.arrays.BooleanArray(column.codes > 0, missing) if missing.any() else column.codes > 0)
    series = pd.Series(pd.Categorical.from_codes(column.codes, column.levels, ordered=column.kind == "ordered"))
    return series.astype("str") if column.kind == "text" else series


def to_datetimes(days: Array) -> Array:
    return np.asarray(np.round(days * 86_400_000).astype("timedelta64[ms]") + np.datetime64(0, "ms"))


def parse_dates(texts: Any) -> Array:
    """Days since 1970 from ISO dates, the one spelling that cannot swap day and month."""
    try:
        return _dates(pd.to_datetime(pd.Series(list(texts), dtype="str"), format="ISO8601")).days
    except ValueError:
        raise FormulaError("text must read like 2024-03-31 to be used as a date. sr.read parses others.") from None


def rounding_noise(series: pd.Series) -> float:
    """The relative error that a type narrower than a double leaves in its values; else zero."""
    dtype = series.dtype.subtype if isinstance(series.dtype, pd.SparseDtype) else series.dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 0.0


def _dates(series: pd.Series) -> Dates:
    stamps = pd.DatetimeIndex(series).tz_localize(None).to_numpy()
    return Dates((stamps - np.datetime64(0, "D")) / _DAY)


def _factorized(series: pd.Series, kind: Literal["text", "factor"]) -> Factor:
    if series.dtype.kind in "iu" and isinstance(series.dtype, np.dtype) and len(series):
        numbers = series.to_numpy()
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < 4 * len(numbers) and high < 2**62:
            # Counting beats hashing for codes in a narrow range.
            offsets = np.subtract(numbers, low, dtype=np.intp, casting="unsafe")
            present = np.zeros(high - low + 1, dtype=bool)
            present[offsets] = True
            levels = tuple(map(str, (np.flatnonzero(present) + low).tolist()))
            return Factor((np.cumsum(present) - 1).astype(code_type(len(levels)))[offsets], levels)
    try:
        codes, uniques = series.array.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(f"Column '{series.name}' holds lists or other nested values, which no model takes.") from None
    if kind == "text" and not isinstance(series.dtype, pd.StringDtype):
        uniques = pd.array([label(item) for item in uniques.tolist()], dtype="str")
    # UTF-8's byte order, by which Arrow sorts, is code-point order. An Arrow NaN is a value, and sorts last.
    order = uniques.argsort()
    labels = uniques.take(order).tolist() if kind == "text" else _labels(uniques.take(order))
    if kind != "text" and labels[-1:] == ["nan"]:
        order, labels = order[:-1], labels[:-1]
    lookup = np.full(len(uniques) + 1, -1, dtype=code_type(len(labels)))
    lookup[order] = np.arange(len(order))
    return _merged(Factor(lookup[codes], tuple(labels), kind))


def _labels(values: Any) -> list[str]:
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    if values.dtype.kind != "f":
        return list(map(label, values.tolist()))
    numbers = values.to_numpy()
    if np.abs(numbers).max(initial=0) < 2**24 and (numbers % 1 == 0).all():
        return list(map(str, numbers.astype(int).tolist()))
    return list(map(label, numbers))


def _merged(factor: Factor) -> Factor:
    """Values with one label are one level."""
    return (
        factor if len(set(factor.levels)) == len(factor.levels) else factor.recoded(tuple(dict.fromkeys(factor.levels)))
    )


def _relabelled(codes: Array, categories: pd.Index, kind: Literal["factor", "ordered"]) -> Factor:
    return _merged(Factor(codes, tuple(_labels(categories)), kind))
