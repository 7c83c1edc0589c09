"""What a column of text cells holds: numbers, logicals, dates or text, and which cells are missing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataWarning, counted, listing, warn
from statreg.io.options import ReadOptions, folded
from statreg.io.text.dates import date_orders, parse_dates
from statreg.io.text.numbers import decimal_marks, parse_numbers

# Missing in any column.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", "\\N")
# Missing among numbers, dates and logicals. Among text, each may be a real level.
MARKERS = ("?", ".", "..", "-", "--", "\u2013", "\u2014", "na", "n.a.", "n/a", "nan", "nat", "none", "null", "missing")
SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?", "#nv")
_LOGICALS = (("true", "false"), ("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso"))
_PADDING = " \t\r\n\0\u00a0\u200b\ufeff"
_PLAIN_DECIMAL = re.compile(r"(?m)^-?[0-9]*\.([0-9]{1,2}|[0-9]{4,})([eE][-+]?[0-9]+)?$")
_CODE = re.compile(r"(?m)^(0[0-9]+|[0-9]{19,})$")
TEXT = pa.large_string()
_MARKER_CELLS = pa.array(MARKERS + SPREADSHEET_ERRORS, TEXT)


@dataclass(frozen=True)
class Conventions:
    """What the file's first rows say of its decimal mark and date order, for a column that cannot tell by itself."""

    options: ReadOptions
    sample: Sequence[Sequence[str]] = ()
    separator: str | None = None

    @cached_property
    def _cells(self) -> set[str]:
        return {cell.strip() for cell in itertools.islice(itertools.chain.from_iterable(self.sample), 5000)}

    def decimal(self, seen: str = ".") -> str | None:
        """The decimal mark for a column in which the mark `seen` could be either kind; None if nothing says."""
        marks = decimal_marks(self._cells)
        if len(marks) == 1:
            return marks.pop()
        # A file separated by commas has decimal points, and one separated by semicolons may well not.
        return "." if self.separator == "," or (seen == "." and self.separator != ";") else None

    def dates(self) -> str | None:
        orders = date_orders(self._cells)
        return orders.pop() if len(orders) == 1 else None

    @property
    def missing(self) -> tuple[str, ...]:
        return MISSING if self.options.na is None else ("", *self.options.na)

    def plainly_decimal(self, name: str, sample: Sequence[str]) -> bool:
        """Whether the first cells show a column that Arrow's own parser reads right, if it reads it at all."""
        if self.options.decimal == "," or self.options.keeps_as_text(name):
            return False
        lines = "\n".join(sample)
        return bool(_PLAIN_DECIMAL.search(lines)) and not _CODE.search(lines) and not _are_labels(set(sample))


def convert(name: str, column: pa.ChunkedArray, conventions: Conventions) -> pa.ChunkedArray:
    """From cells of text, none of them null."""
    as_text = conventions.options.keeps_as_text(name)
    if not as_text and (whole := _plain_integers(column, conventions)) is not None:
        return whole
    # Most columns repeat a few values, so the work is done on the distinct ones.
    repeats = len(pc.unique(column[:2000])) < 0.9 * min(len(column), 2000)
    distinct = pc.unique(column) if repeats else column.combine_chunks()
    cells = pc.utf8_trim(distinct, _PADDING)
    cells = _blanked(cells, pc.is_in(cells, pa.array(conventions.missing, TEXT)))
    marker = pc.is_in(pc.utf8_lower(cells), _MARKER_CELLS)
    values = None if as_text else _typed(name, _blanked(cells, marker), conventions)
    if values is None:
        values = _as_text(name, cells)
        _point_out_swallowed_rows(name, cells, conventions)
        if values.equals(distinct):
            return column
    elif pc.any(marker).as_py():
        found = distinct.filter(marker)
        count = pc.sum(pc.is_in(column, found)).as_py()
        marks = listing(pc.unique(cells.filter(marker)), 4)
        warn(
            f"In '{name}', {marks} was read as missing in {counted(count, 'row')}.",
            DataWarning,
        )
    return pc.take(values, pc.index_in(column, distinct)) if repeats else pa.chunked_array([values])


def _blanked(cells: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


def _plain_integers(column: pa.ChunkedArray, conventions: Conventions) -> pa.ChunkedArray | None:
    """The quick way for the commonest kind of column."""
    first = column[:20].to_pylist()
    if not all(cell.lstrip("-").isdecimal() or cell in conventions.missing for cell in first):
        return None
    for chunk in column.chunks:
        offsets = np.frombuffer(chunk.buffers()[1], np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
        if offsets[-1] > offsets[0]:
            starts = np.frombuffer(chunk.buffers()[2], np.uint8).take(offsets[:-1], mode="clip")
            if ((starts == ord("0")) & (np.diff(offsets) > 1)).any():
                return None
    for blanks in (False, True) if conventions.options.na is None and "" not in first else (True,):
        cells = _blanked(column, pc.is_in(column, pa.array(conventions.missing, TEXT))) if blanks else column
        try:
            # A failing cast is slow, so each chunk gets its own and the first failure ends the attempt.
            return pa.chunked_array([pc.cast(chunk, pa.int64()) for chunk in cells.chunks], pa.int64())
        except pa.ArrowInvalid:
            continue
    return None


def _typed(name: str, cells: pa.Array, conventions: Conventions) -> pa.Array | None:
    """None for text."""
    present = cells.drop_null()
    if not len(present):
        return None
    options, lower = conventions.options, pc.utf8_lower(present[:50])
    for true, false in _LOGICALS:
        if set(lower.to_pylist()) <= {true, false} and set(pc.unique(pc.utf8_lower(present)).to_pylist()) <= {
            true,
            false,
        }:
            return pc.equal(pc.utf8_lower(cells), true)
    if set(lower.to_pylist()) <= {"t", "f"} and set(pc.unique(present).to_pylist()) == {"T", "F"}:
        return pc.equal(cells, "T")
    if _are_labels(set(present[:500].to_pylist())):
        return None
    numbers = parse_numbers(name, cells, options.decimal, conventions.decimal)
    return parse_dates(name, cells, options.dates, conventions.dates) if numbers is None else numbers


def _are_labels(cells: set[str]) -> bool:
    """Grades or sections that count 5.8, 5.9, 5.10, 5.11, where 5.10 is not 5.1."""
    tenths = [cell for cell in cells if cell.endswith(".10") and cell[:-1] in cells]
    if not any(cell[:-2] + "9" in cells for cell in tenths):
        return False
    return not any(re.fullmatch(r"-?[0-9]+\.(0[0-9]|[3-9][0-9])", cell) for cell in cells)


def _as_text(name: str, cells: pa.Array) -> pa.Array:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.float64())
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Spaces that do not break look like any other, and come with text copied from a page.
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFC"), "[\u00a0\u202f]", " ")
    # Excel's way of protecting a code's leading zeros.
    if pc.any(pc.starts_with(cells, '="')).as_py():
        cells = pc.replace_substring_regex(cells, '^="(.*)"$', r"\1")
    if len(cells) <= 20_000:
        levels = pc.unique(cells).drop_null()
        # Titles and names, which hardly repeat, are not levels.
        if len(levels) <= max(100, 0.9 * (len(cells) - cells.null_count)):
            point_out_levels(name, levels.to_pylist())
    return cells


def _point_out_swallowed_rows(name: str, cells: pa.Array, conventions: Conventions) -> None:
    """Two stray quotes make one cell of all the rows between them, and that cell has a row's separators a line."""
    if conventions.separator in (None, " ") or not conventions.sample:
        return
    cells = cells.filter(pc.match_substring(cells, "\n"))
    breaks, found = (pc.count_substring(cells, mark).to_numpy() for mark in ("\n", conventions.separator))
    swallowed = (found == breaks * (len(conventions.sample[0]) - 1)) & (found >= 2) & (breaks + found >= 4)
    # Many cells with line breaks are just text, among which some have that count by chance.
    if swallowed.any() and swallowed.mean() > 0.5:
        warn(
            f"In '{name}', the cell that starts {cells.filter(swallowed)[0].as_py()[:40]!r} holds what looks like "
            f"other rows ({breaks[swallowed].sum():,} in all). If its quote is a stray one, remove it from the file.",
            DataWarning,
        )


def point_out_levels(name: str, levels: Sequence[str]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        spellings[folded(level).replace(" ", "")].append(level)
    if alike := [group for group in spellings.values() if len(group) > 1]:
        more = f", and {counted(len(alike) - 3, 'more set')}" if len(alike) > 3 else ""
        shown = "; ".join(listing(group, 4) for group in alike[:3])
        warn(
            f"'{name}' has levels that differ only by case or spacing, and were kept apart: {shown}{more}.", DataWarning
        )
    marks = [level for level in levels if level in ("?", ".", "-")]
    if marks and "+" not in levels:
        warn(f"'{name}' is text, so {listing(marks)} was kept as a level. If it means missing, pass na=.", DataWarning)
