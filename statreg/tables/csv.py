"""CSV that a spreadsheet opens as data, and never as formulas."""

import re

import pandas as pd

from statreg.tables.table import Summary

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Excel also reads a number in parentheses as a negative amount.
_ACTIVE = re.compile(r"\s*[-=+@]|[\t\r]|\([\d.,]+\)$")


def inert(value: object) -> object:
    """A leading apostrophe is the spreadsheets' own mark for text."""
    return f"'{value}" if isinstance(value, str) and _ACTIVE.match(value) and not _NUMBER.fullmatch(value) else value


def frame_csv(frame: pd.DataFrame) -> str:
    """Without the index. Missing values are empty cells."""
    columns = {
        j: column.array if column.dtype.kind in "fiubMm" else pd.array(list(map(inert, column.tolist())), dtype=object)
        for j, (_, column) in enumerate(frame.items())
    }
    header = [inert(str(name)) for name in frame.columns]
    # With this line ending the writer quotes a lone carriage return too, which would otherwise start a row.
    return str(pd.DataFrame(columns).to_csv(index=False, header=header, lineterminator="\r\n"))


def summary_csv(summary: Summary) -> str:
    return "\r\n".join(frame_csv(table.tidy()) for table in summary.tables)
