"""CSV that a spreadsheet opens as data, and never as formulas."""

import csv
import io
import itertools
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from statreg.core.parallel import spans
from statreg.tables.table import Summary

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Excel also reads a number in parentheses as a negative amount.
_ACTIVE = re.compile(r"\s*[-=+@]|[\t\r]|\([\d.,]+\)$")


def inert(value: object) -> object:
    """A leading apostrophe is the spreadsheets' own mark for text."""
    return f"'{value}" if isinstance(value, str) and _ACTIVE.match(value) and not _NUMBER.fullmatch(value) else value


def frame_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Without the index. Missing values are empty cells."""
    # With its usual line ending the writer quotes a lone carriage return too, which would otherwise start a row.
    writer = csv.writer(text := io.StringIO())
    if header:
        writer.writerow(inert(str(name)) for name in frame.columns)
    columns = [_cells(column) for _, column in frame.items()]
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def _cells(column: pd.Series) -> Iterable[object]:
    if column.dtype in (np.float64, np.int64):
        # Arrow finds the shortest digits several times faster than Python.
        digits = pa.array(column.to_numpy(), from_pandas=True).cast(pa.large_string())
        return itertools.chain.from_iterable(digits[rows].to_pylist() for rows in spans(len(digits)))
    values = (column.astype("str") if column.dtype.kind in "fMm" else column).tolist()
    return (None if gap else inert(value) for value, gap in zip(values, column.isna().tolist(), strict=True))


def summary_csv(summary: Summary) -> str:
    return "\r\n".join(frame_csv(table.tidy()) for table in summary.tables)
