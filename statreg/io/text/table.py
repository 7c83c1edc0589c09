"""From columns of cells to a data frame: the rows that are not data go, and each column gets its type."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataWarning, counted, warn
from statreg.core.parallel import SPAN_ROWS, in_threads
from statreg.io.text.cells import TEXT, Conventions, convert
from statreg.io.text.numbers import looks_numeric

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt\w*|mean|average):?")
_NOTE = re.compile(r"^(#|\*|```)|: |(\S+ ){3}|\brows?\b")
_FOOTER_ROWS = 12

Columns = dict[int, pa.ChunkedArray]


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def blank_rows(columns: Columns) -> np.ndarray:
    """The positions of rows with nothing in any of these columns."""
    return _rows_where(
        sorted(columns, key=lambda j: columns[j].null_count if columns[j].type != TEXT else np.inf),
        columns,
        lambda _, cells: pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == TEXT else cells.is_null(),
    )


def _rows_where(order: Sequence[int], columns: Columns, test: Callable[[int, pa.ChunkedArray], Any]) -> np.ndarray:
    """The rows that pass the test in every column. Each column sees only those that passed in the ones before."""
    rows = np.flatnonzero(test(order[0], columns[order[0]]).to_numpy())
    for j in order[1:]:
        if len(rows):
            rows = rows[test(j, columns[j].take(rows)).to_numpy()]
    return rows


def build_frame(columns: Columns, names: Sequence[str], conventions: Conventions) -> pd.DataFrame:
    """`columns` is keyed by position in `names`. Those of text are converted; the others are already numbers."""
    blank = blank_rows(columns)
    if conventions.options.empty_rows:
        blank = blank[blank == row_count(columns) - np.arange(len(blank), 0, -1)]
    columns = _without_footer(_without_rows(columns, blank), len(names))
    columns = _without_rows(columns, _repeated_headers(columns, names))
    wanted = [j for j in columns if conventions.options.wants(names[j]) or j == 0 == len(names[0])]

    def typed(j: int) -> pa.ChunkedArray:
        return (
            convert(names[j] or f"column {j + 1}", columns[j], conventions) if columns[j].type == TEXT else columns[j]
        )

    rows = row_count(columns)
    converted = dict(zip(wanted, in_threads(typed, wanted, None if rows > SPAN_ROWS else 1), strict=True))
    converted = {j: column for j, column in converted.items() if names[j] or column.null_count < rows}
    index = None
    if 0 in converted and not names[0] and len(names) > 1:
        labels = converted[0].to_pandas()
        if labels.is_unique and not labels.hasnans and labels.dtype.kind not in "fM":
            del converted[0]
            index = None if labels.dtype.kind == "i" and (np.diff(labels) == 1).all() else pd.Index(labels)
    named = _distinct_names(converted, names)
    frame = arrow_to_frame(pa.table(named)) if named else pd.DataFrame(index=range(rows))
    return frame if index is None else frame.set_axis(index)


def arrow_to_frame(table: pa.Table) -> pd.DataFrame:
    """Logicals with gaps stay logical, and long integer codes with gaps keep their digits."""
    frame = table.to_pandas(date_as_object=False, use_threads=table.num_rows > SPAN_ROWS)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type in (pa.bool_(), pa.int64()) and name in frame.columns:
            if frame[name].dtype.kind == "O":
                frame[name] = pd.BooleanDtype().__from_arrow__(column)
            elif frame[name].dtype.kind == "f" and frame[name].abs().max() >= 2**53:
                frame[name] = pd.Int64Dtype().__from_arrow__(column)
    return frame


def _without_rows(columns: Columns, rows: np.ndarray) -> Columns:
    if not len(rows):
        return columns
    keep = np.ones(row_count(columns), dtype=bool)
    keep[rows] = False
    return {j: column.filter(keep) for j, column in columns.items()}


def _repeated_headers(columns: Columns, names: Sequence[str]) -> np.ndarray:
    """As left by joining files end to end."""
    if len(columns) < 2 or any(column.type != TEXT and not looks_numeric(names[j]) for j, column in columns.items()):
        return np.arange(0)
    rows = _rows_where(
        sorted(columns, key=lambda j: columns[j].type != TEXT),
        columns,
        lambda j, cells: pc.equal(pc.utf8_trim(cells.cast(TEXT), " \ufeff"), names[j]).fill_null(False),
    )
    if len(rows):
        warn(f"The header is repeated in {counted(len(rows), 'row')}, which were skipped.", DataWarning)
    return rows


def _without_footer(columns: Columns, width: int) -> Columns:
    """Drop notes and totals below the data."""
    count = stop = row_count(columns)
    while width > 1 and stop > max(2, count - _FOOTER_ROWS):
        cells = _row_text(columns, stop - 1)
        if not (_is_note(cells) or _is_total(columns, cells, stop - 1)):
            break
        label = next(cell for cell in cells if cell and not looks_numeric(cell))
        warn(f"The row '{label}' below the data is a note or a total, and was skipped.", DataWarning)
        stop -= 1
    return columns if stop == count else {j: column[:stop] for j, column in columns.items()}


def may_end_in_footer(columns: Columns, last_fields: Sequence[str]) -> bool:
    """From some of a file's columns, the first among them, and all the fields of its last line."""
    has_total = any(_TOTAL.fullmatch(field.strip(' "')) for field in last_fields)
    return has_total or (row_count(columns) > 0 and _is_note(_row_text(columns, -1)))


def _row_text(columns: Columns, row: int) -> list[str]:
    return ["" if (cell := column[row].as_py()) is None else str(cell).strip() for column in columns.values()]


def _is_note(cells: Sequence[str]) -> bool:
    return not any(cells[1:]) and _NOTE.search(cells[0]) is not None and not looks_numeric(cells[0])


def _is_total(columns: Columns, cells: list[str], row: int) -> bool:
    """A label such as Total that no row above has. For labels that might be a level, the sums must bear it out."""
    for cell, column in zip(cells, columns.values(), strict=True):
        if _TOTAL.fullmatch(cell) and not pc.any(pc.equal(pc.utf8_trim_whitespace(column[:row]), cell)).as_py():
            return cell.lower().rstrip(":") not in ("mean", "average") or any(
                _averages(c, row) for c in columns.values()
            )
    return False


def _averages(column: pa.ChunkedArray, row: int) -> bool:
    numbers = pd.to_numeric(column[: row + 1].to_pandas(), errors="coerce")
    return bool(abs(numbers[:row].mean() - numbers[row]) < 0.01 * numbers[:row].std())


def _distinct_names(columns: Columns, names: Sequence[str]) -> Mapping[str, pa.ChunkedArray]:
    """Columns that share a name are all renamed, so that a formula cannot silently get the wrong one."""
    groups: dict[str, list[pa.ChunkedArray]] = {}
    order = []
    for j, column in columns.items():
        name = names[j] or f"V{j + 1}"
        if not any(column.equals(other) for other in groups.setdefault(name, [])):
            groups[name].append(column)
            order.append((name, column))
    named, seen = {}, Counter[str]()
    for name, column in order:
        unique = name
        while len(groups[name]) > 1 and (unique in groups or unique in named):
            seen[name] += 1
            unique = f"{name}.{seen[name]}"
        named[unique] = column
    for name in seen:
        warn(
            f"{len(groups[name])} columns are named '{name}'. They are now '{name}.1', '{name}.2' and so on.",
            DataWarning,
        )
    return named
