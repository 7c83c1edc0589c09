"""Where the table is in a file or sheet: its separator, and the row of column names."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from statreg.core.errors import DataError, DataWarning, listing, warn
from statreg.io.options import ReadOptions
from statreg.io.text.dates import looks_like_date
from statreg.io.text.numbers import looks_numeric

SEPARATORS = ("\t", ";", "|", ",", " ")
SAMPLE_ROWS = 120
MOST_TITLE_ROWS = 40

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`names` has an entry for each field, empty where the header has none. Data starts at row `start`, from 0."""

    names: tuple[str, ...]
    start: int


def split_rows(content: bytes, separator: str) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(head: bytes) -> str:
    """The separator that gives the most rows the same number of fields, and a header."""
    best, best_score = "\x1f", (0.5, False)
    for separator in SEPARATORS:
        if separator.encode() not in head:
            continue
        try:
            rows = [row for row in itertools.islice(split_rows(head, separator), SAMPLE_ROWS) if not _is_blank(row)]
        except csv.Error:
            continue
        widths = Counter(len(row) for row in rows[len(rows) // 3 :] if len(row) > 1)
        if not widths:
            continue
        width = widths.most_common(1)[0][0]
        table = rows[next(i for i, row in enumerate(rows) if len(row) >= width) :]
        named = not all(map(looks_numeric, filter(None, table[0])))
        # A lone column of decimal commas, or of words, only seems to split.
        if separator == "," and not named and len(table) < len(rows) and width == 2:
            continue
        if separator == " " and (
            best_score[0] > 0.5 or len(table) < len(rows) - 1 or not any(map(looks_numeric, table[-1]))
        ):
            continue
        lengths = np.array(list(map(len, table)))
        share = float(np.mean(lengths > 1) * (1 + np.mean(lengths == width)) / 2)
        score = (round(share - 0.1 * (not named) - 0.001 * (len(rows) - len(table)), 3), named)
        if score > best_score:
            best, best_score = separator, score
    return best


def find_header(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """From the first rows of a file or sheet."""
    filled = [i for i, row in enumerate(rows) if not _is_blank(row)]
    if not filled:
        raise DataError("it is empty.")
    if options.header is False:
        width = max(map(len, rows))
        return Layout(tuple(f"V{j + 1}" for j in range(width)), filled[0])
    body = [rows[i] for i in filled[len(filled) // 3 + 1 :]]
    numeric = [j for j, cells in enumerate(itertools.zip_longest(*body, fillvalue="")) if _mostly_numeric(cells)]
    if options.header is None:
        header = _guess_header(rows, filled, numeric)
    elif (header := int(options.header) - 1) >= len(rows):
        raise DataError(f"header={options.header} is past the rows that were found.")
    names, start = [_clean_name(cell) for cell in rows[header]], header + 1
    if start < len(rows) - 3 and _is_units_row(rows[start], numeric, body):
        warn(
            f"The row below the column names holds units ({listing(filter(None, rows[start]), 3)}) and was skipped.",
            DataWarning,
        )
        start += 1
    data = [row for row in rows[start:] if not _is_blank(row)]
    # R's write.table gives the row names no field in the header.
    longer = all(len(row) == len(names) + 1 for row in data) and any(row[-1].strip() for row in data)
    if longer and len({row[0] for row in data}) == len(data):
        names.insert(0, "")
    return Layout(tuple(names), start)


def _guess_header(rows: Sequence[Row], filled: list[int], numeric: list[int]) -> int:
    def numbers(row: Row) -> list[str]:
        return [row[j] for j in numeric if j < len(row) and looks_numeric(row[j])]

    # A blank first cell is the heading of row names.
    breadth = {i: _filled(rows[i]) + (not rows[i][0].strip()) for i in filled}
    widest = max(breadth.values())
    wide = [
        i for i in filled[:MOST_TITLE_ROWS] if 2 * breadth[i] > widest and not rows[i][0].startswith(("# ", "sep="))
    ]
    wide = wide or filled[:1]
    leading = list(itertools.takewhile(lambda i: not numbers(rows[i]), wide))
    if numeric and not any(rows[i] and _filled(rows[i]) >= widest - 1 for i in leading):
        # Details above the table can hold numbers too.
        full = [i for i in wide if not numbers(rows[i]) and breadth[i] == widest and _labels(rows[i], numeric)]
        leading = full[:1] or leading
    if leading:
        header = max(leading, key=lambda i: len({cell.strip() for cell in rows[i][1:]} - {""}))
        below = header + 1
        # Names under a row of group names: the second row is fuller, and its cells are not repeats or units.
        if below in leading and _filled(rows[below]) > _filled(rows[header]) and _labels(rows[below], numeric):
            header = below
        # A block of details ends with an empty row; the table is what follows it.
        after_gap = [i for i in leading if i > header and not _filled(rows[i - 1]) and breadth[i] >= breadth[header]]
        return after_gap[0] if after_gap and numeric else header
    found = numbers(rows[wide[0]])
    if all(cell.strip().isdecimal() for cell in found) and len(found) > 1:
        steps = {int(b) - int(a) for a, b in itertools.pairwise(found)}
        if min(steps) > 0 and (
            len(found) < len(numeric) or int(found[0]) > 1800 or (steps == {1} and int(found[0]) == 0)
        ):
            return wide[0]
    if 2 * len(found) < len(numeric):
        return wide[0]
    raise DataError(
        f"its first row, {listing(rows[wide[0]], 4)}, looks like data and not column names. Pass header=False to "
        f"name the columns V1, V2, ..., or header={wide[0] + 1} if these are the names."
    )


def _labels(row: Row, numeric: list[int]) -> bool:
    """Whether each numeric column has a word here, and not a marker of a missing value."""
    return len({row[j].strip() for j in numeric if j < len(row)} - {"", "NA", "N/A", "?", ".", "-"}) == len(numeric)


def _is_units_row(row: Row, numeric: list[int], body: list[Row]) -> bool:
    """Words or dashes over every numeric column, and nothing that the rows below also hold."""
    cells = [cell.strip() for cell in row]
    over_numbers = [cells[j] for j in numeric if j < len(cells)]
    if not over_numbers or any(looks_numeric(cell) or looks_like_date(cell) for cell in cells):
        return False
    words = [cell for cell in over_numbers if not re.fullmatch(r"(?i)|#?n/?a|nan|null|none|missing|[?.]|#.*[!?]", cell)]
    seen = {cell.strip() for other in body for cell in other} - {"", "-"}
    # With one numeric column, a lone word beside a row's own label is a spoilt value.
    enough = len(words) > 1 or all(cell in ("", "-") or cell in words for cell in cells)
    return bool(words) and enough and seen.isdisjoint(cells)


def _mostly_numeric(cells: Sequence[str]) -> bool:
    present = list(itertools.islice((cell for cell in cells if cell.strip() not in ("", "NA")), 9))
    return 2 * sum(map(looks_numeric, present)) > len(present)


def _is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _clean_name(cell: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())
    return "" if re.fullmatch(r"Unnamed: \d+", name) else name
