"""CSV that a spreadsheet opens as data, and never as formulas."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.parallel import spans
from statreg.tables.table import Summary

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Excel also reads a number in parentheses as a negative amount.
_ACTIVE = re.compile(r"\s*[-=+@]|[\t\r]|\([\d.,]+\)$")
_SPECIAL = re.compile(r'[",\r\n]')
_TEXT = pa.large_string()


def inert(value: object) -> object:
    """A leading apostrophe is the spreadsheets' own mark for text."""
    return f"'{value}" if isinstance(value, str) and _ACTIVE.match(value) and not _NUMBER.fullmatch(value) else value


def frame_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Without the index. Missing values are empty cells. Arrow makes the lines, several times as fast as `csv`."""
    # A line with nothing on it would be no row.
    empty, comma, end = ('""' if frame.shape[1] == 1 else "", pa.scalar(",", _TEXT), pa.scalar("\r\n", _TEXT))
    parts = [",".join(_field(str(name), empty) for name in frame.columns) + "\r\n"] * header
    columns = [_fields(column, empty) for _, column in frame.items()]
    for rows in spans(len(frame)) if frame.size else ():
        lines = pc.binary_join_element_wise(*(column[rows] for column in columns), comma)
        parts += [pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), end)[0].as_py(), "\r\n"]
    return "".join(parts)


def _fields(column: pd.Series, empty: str) -> pa.Array:
    if column.dtype in (np.float64, np.int64):
        return pa.array(column.to_numpy(), from_pandas=True).cast(_TEXT).fill_null(empty)
    values = zip((column.astype("str") if column.dtype.kind in "fMm" else column).tolist(), column.isna(), strict=True)
    return pa.array([(empty if gap else _field(value, empty)).encode(errors="replace") for value, gap in values], _TEXT)


def _field(value: object, empty: str) -> str:
    text = str(inert(value))
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL.search(text) else text or empty


def summary_csv(summary: Summary) -> str:
    return "\r\n".join(frame_csv(table.tidy()) for table in summary.tables)
