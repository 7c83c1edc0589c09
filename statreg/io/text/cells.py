"""What a column of text cells holds: numbers, logicals, dates or text, and which cells are missing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataWarning, counted, listing, warn
from statreg.io.options import ReadOptions, folded
from statreg.io.text.dates import date_orders, looks_like_date, parse_dates
from statreg.io.text.numbers import decimal_marks, looks_numeric, parse_numbers

# Missing in any column.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", "\\N")
# Missing among numbers, dates and logicals. Among text, each may be a real level.
MARKERS = ("?", ".", "..", "-", "--", "\u2013", "\u2014", "na", "n.a.", "n/a", "nan", "nat", "none", "null", "missing")
SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?", "#nv")
_LOGICALS = (("true", "false"), ("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso"))
_PADDING = " \t\r\n\0\u00a0\u200b\ufeff"
# Lines that are all bare numbers with this mark, and one whose mark cannot be a thousands separator.
_NUMBERS = {
    mark: re.compile(rf"(?:[-+]?(?=[{mark}]?[0-9])[0-9]*+[{mark}]?[0-9]*+(?:[eE][-+]?[0-9]+)? *\n)*+") for mark in ".,"
}
_PLAIN_DECIMAL = {mark: re.compile(rf"[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}})[eE \n]") for mark in ".,"}
_CODE = re.compile(r"\n(0[0-9]+|[0-9]{19,})\n")
TEXT = pa.large_string()
_MARKER_CELLS = pa.array(MARKERS + SPREADSHEET_ERRORS, TEXT)
_TYPED_WORDS = {*MARKERS, *SPREADSHEET_ERRORS, *itertools.chain(*_LOGICALS), "t", "f"}


@dataclass(frozen=True)
class Conventions:
    """What the file's first rows say of its decimal mark and date order, for a column that cannot tell by itself."""

    options: ReadOptions
    sample: Sequence[Sequence[str]] = ()
    separator: str | None = None

    @cached_property
    def _cells(self) -> set[str]:
        return {cell.strip() for cell in itertools.islice(itertools.chain.from_iterable(self.sample), 5000)}

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(self._cells)

    def decimal(self, seen: str = ".") -> str | None:
        """The decimal mark for a column in which the mark `seen` could be either kind; None if nothing says."""
        if self.options.decimal or len(self._marks) == 1:
            return self.options.decimal or next(iter(self._marks))
        # A file separated by commas has decimal points, and one separated by semicolons may well not.
        return "." if self.separator == "," or (seen == "." and self.separator != ";") else None

    def dates(self) -> str | None:
        orders = date_orders(self._cells)
        return orders.pop() if len(orders) == 1 else None

    @property
    def missing(self) -> tuple[str, ...]:
        return MISSING if self.options.na is None else ("", *self.options.na)

    @cached_property
    def missing_cells(self) -> pa.Array:
        return pa.array(self.missing, TEXT)

    def plainly_decimal(self, name: str, sample: Sequence[str], mark: str = ".") -> bool:
        """Whether the first cells show a column that Arrow's own parser reads right, if it reads it at all."""
        lines = "\n".join(set(sample).difference(self.missing)) + "\n"
        if mark not in lines or self.options.decimal not in (None, mark) or self.options.keeps_as_text(name):
            return False
        if (
            not _NUMBERS[mark].fullmatch(lines)
            or _CODE.search(f"\n{lines}")
            or (".10\n" in lines and _are_labels(sample))
        ):
            return False
        return bool(_PLAIN_DECIMAL[mark].search(lines)) or self.decimal(mark) == mark


def convert(name: str, column: pa.ChunkedArray, conventions: Conventions) -> pa.ChunkedArray:
    """From cells of text, none of them null."""
    as_text = conventions.options.keeps_as_text(name)
    if not as_text and (whole := _plain_integers(column, conventions)) is not None:
        return whole
    # Most columns repeat a few values, so the work is done on the distinct ones.
    repeats = len(column[:2000].unique()) < 0.9 * min(len(column), 2000)
    coded = column.dictionary_encode().chunks if repeats else []
    distinct = coded[-1].dictionary if repeats else column.combine_chunks()
    cells = pc.utf8_trim(distinct, _PADDING)
    cells = _blanked(cells, pc.is_in(cells, conventions.missing_cells))
    values = None
    if not as_text and any(map(_may_be_typed, cells.drop_null()[:8].to_pylist())):
        marker = pc.is_in(pc.ascii_lower(cells), _MARKER_CELLS)
        values = _typed(name, _blanked(cells, marker), conventions)
        if values is not None and marker.true_count:
            count = pc.sum(pc.is_in(column, distinct.filter(marker))).as_py()
            marks = listing(pc.unique(cells.filter(marker)), 4)
            warn(f"In '{name}', {marks} was read as missing in {counted(count, 'row')}.", DataWarning)
    if values is None:
        values = _as_text(name, cells)
        if values.equals(distinct):
            return column
    return pa.chunked_array([values.take(chunk.indices) for chunk in coded] or [values])


def _may_be_typed(cell: str) -> bool:
    return looks_numeric(cell) or looks_like_date(cell) or cell.lower() in _TYPED_WORDS or "inf" in cell.lower()


def _blanked(cells: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, None, cells) if mask.true_count else cells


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
        chunks = (_blanked(c, pc.is_in(c, conventions.missing_cells)) if blanks else c for c in column.chunks)
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so each chunk gets its own and the first failure ends the attempt.
            return pa.chunked_array([chunk.cast(pa.int64()) for chunk in chunks], pa.int64())
    return None


def _typed(name: str, cells: pa.Array, conventions: Conventions) -> pa.Array | None:
    """None for text."""
    present = cells.drop_null()
    if not len(present):
        return None
    sample = present[:500].to_pylist()
    words = {cell.lower() for cell in sample[:50]}
    for pair in _LOGICALS:
        if words <= set(pair) and set(pc.unique(pc.ascii_lower(present)).to_pylist()) <= set(pair):
            return pc.equal(pc.ascii_lower(cells), pair[0])
    if words <= {"t", "f"} and set(pc.unique(present).to_pylist()) == {"T", "F"}:
        return pc.equal(cells, "T")
    if _are_labels(sample):
        return None
    if conventions.plainly_decimal(name, sample):
        with suppress(pa.ArrowInvalid):
            return pc.cast(cells, pa.float64())
    numbers = parse_numbers(name, cells, conventions.options.decimal, conventions.decimal)
    return parse_dates(name, cells, conventions.options.dates, conventions.dates) if numbers is None else numbers


def _are_labels(cells: Sequence[str]) -> bool:
    """Grades or sections that count 5.8, 5.9, 5.10, 5.11, where 5.10 is not 5.1."""
    wholes = {cell[:-2] for cell in cells if cell[-3:] == ".10"}
    if not any(f"{whole}1" in cells and f"{whole}9" in cells for whole in wholes):
        return False
    return not any(re.fullmatch(r"-?[0-9]+\.(0[0-9]|[3-9][0-9])", cell) for cell in cells)


def _as_text(name: str, cells: pa.Array) -> pa.Array:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.float64())
    if pc.string_is_ascii(cells).false_count:
        # Spaces that do not break look like any other, and come with text copied from a page.
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFC"), "[\u00a0\u202f]", " ")
    # Excel's way of protecting a code's leading zeros.
    if pc.starts_with(cells, '="').true_count:
        cells = pc.replace_substring_regex(cells, '^="(.*)"$', r"\1")
    if len(cells) <= 20_000:
        levels = pc.unique(cells).drop_null()
        # Titles and names, which hardly repeat, are not levels.
        if len(levels) <= max(100, 0.9 * (len(cells) - cells.null_count)):
            _point_out_levels(name, levels.to_pylist())
    return cells


def _point_out_levels(name: str, levels: Sequence[str]) -> None:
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
