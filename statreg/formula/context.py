"""The user's own constants and functions, from `context=`."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import FormulaError
from statreg.formula.columns import from_series, to_series
from statreg.formula.syntax import Call
from statreg.formula.values import Factor, Matrix, Value, as_numbers, is_column, take_rows

# Ends the key under which a fit remembers that a function looks at more than one row.
ACROSS_ROWS = " across rows"
PROBE_ROWS = 200


@dataclass(frozen=True)
class ContextCall:
    """The function gets pandas Series, and gives back a constant or a value for each row."""

    function: Callable[..., Any]
    node: Call
    arguments: Sequence[Value]

    def result(self, rows: int) -> Value:
        pairs = list(zip(self.node.keywords, map(_for_python, self.arguments), strict=True))
        result = self.function(*(value for key, value in pairs if key is None), **{k: v for k, v in pairs if k})
        if np.ndim(result) == 0 or not any(map(is_column, self.arguments)):
            return constant_from(result, self.node.function)
        if len(result) != rows:
            raise FormulaError(f"the function gave {len(result):,} values for {rows:,} rows.")
        if np.ndim(result) == 2:
            return Matrix.numbered(np.array(result, dtype=float))
        return from_series(pd.Series(result, name=self.node.text))

    def goes_by_row(self, result: Value, rows: int) -> bool:
        """Whether some of the rows, taken alone, get the values that they got among all."""
        if rows < 2 or not any(map(is_column, self.arguments)):
            return True
        some = np.random.default_rng(0).choice(rows, min(1 + rows // 3, PROBE_ROWS), replace=False)
        arguments = [take_rows(value, some) if is_column(value) else value for value in self.arguments]
        try:
            alone = replace(self, arguments=arguments).result(len(some))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return False
        among = take_rows(result, some) if is_column(result) else result
        if isinstance(alone, Factor) and isinstance(among, Factor):
            return np.array_equal(alone.recoded(among.levels).codes, among.codes)
        if isinstance(alone, Factor | str) or isinstance(among, Factor | str):
            return bool(alone == among)
        alone, among = as_numbers(alone), as_numbers(among)
        return alone.shape == among.shape and np.allclose(alone, among, rtol=1e-10, atol=0, equal_nan=True)


def fingerprint(value: Value) -> int:
    if not is_column(value):
        return zlib.crc32(repr(value).encode())
    return zlib.crc32((value.codes if isinstance(value, Factor) else as_numbers(value)).tobytes())


def constant_from(value: Any, name: str) -> Value:
    plain = value.tolist() if hasattr(value, "tolist") else value
    several = isinstance(plain, list | tuple | range)
    items = [item.item() if isinstance(item, np.generic) else item for item in (plain if several else [plain])]
    if not all(isinstance(item, bool | int | float | str | None) for item in items):
        raise FormulaError(f"'{name}' in context must give a number, a text, or a list of those.")
    return tuple(items) if several else items[0]


def _for_python(value: Value) -> Any:
    return value.values.copy() if isinstance(value, Matrix) else to_series(value) if is_column(value) else value
