"""CSV, TSV and their kin."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from statreg.core.errors import DataError, DataWarning, counted, listing, warn
from statreg.core.parallel import spans
from statreg.io.contents import utf8_contents
from statreg.io.options import ReadOptions
from statreg.io.text.cells import TEXT, Conventions
from statreg.io.text.layout import SAMPLE_ROWS, Layout, Row, find_header, find_separator, split_rows
from statreg.io.text.numbers import looks_numeric
from statreg.io.text.table import Columns, blank_rows, build_frame, may_end_in_footer, row_count

MAX_FIELDS = 100_000
_HEAD_BYTES = 2**17
# Arrow gives each thread a block, and pays for each column in each block: a wide file needs larger ones.
_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 2**20, 2**12
_CELLS_AT_ONCE = 20_000
_LINE_END = re.compile(r"\r\n?|\n")


def read_delimited(path: Path, options: ReadOptions) -> pd.DataFrame:
    content = utf8_contents(path, options.encoding)
    if content[-2:].to_pybytes() in (b"\n\x1a", b"\r\x1a"):
        # DOS's end-of-file mark, which `copy` still appends when it joins files.
        content = content[:-1]
    head = _first_lines(content)
    if head.count(0) > len(head) // 10:
        raise DataError('it is not a text table. If it is UTF-16 without a mark, pass encoding="utf-16-le".')
    separator = options.sep or find_separator(head)
    rows = list(itertools.islice(split_rows(head, separator), SAMPLE_ROWS + int(options.header or 0)))
    if max(map(len, rows), default=0) > MAX_FIELDS:
        raise DataError(f"it has over {MAX_FIELDS:,} columns.")
    layout = find_header(rows, options)
    conventions = Conventions(options, rows[layout.start :], separator)
    columns = None
    # Arrow cannot pass over spaces before a field's opening quote. A doubled quote before text is inside a field.
    spaced_quote = rf'{re.escape(separator)} +"(?!"[^{re.escape(separator)}\r\n])'.encode()
    if len(rows) > layout.start and separator != " " and not re.search(spaced_quote, head):
        skipped = sum(1 + len(_LINE_END.findall(" ".join(row))) for row in rows[: layout.start])
        columns = _parse_regular(content, layout.names, conventions, skipped)
    if columns is None:
        columns = _parse_uneven(content.to_pybytes(), separator, layout)
    if separator != " ":
        _point_out_swallowed_rows(columns, layout.names, separator)
    return build_frame(columns, layout.names, conventions)


def _first_lines(content: pa.Buffer) -> bytes:
    size = _HEAD_BYTES
    while size < content.size:
        head = bytes(content[:size])
        if head.count(b"\n") > 20 or head.count(b"\r") > 20:
            return head[: max(head.rfind(b"\n"), head.rfind(b"\r"))]
        size *= 2
    return bytes(content)


def _line_count(content: pa.Buffer) -> int:
    """Down to the last line that holds anything."""
    tail = bytes(content[-_HEAD_BYTES:])
    codes = np.frombuffer(content, np.uint8)[: content.size - len(tail) + len(tail.rstrip())]
    end = ord("\n" if b"\n" in tail else "\r")
    return 1 + sum(int(np.count_nonzero(codes[part] == end)) for part in spans(len(codes), 2**18))


def _parse_regular(
    content: pa.Buffer, names: tuple[str, ...], conventions: Conventions, skipped: int
) -> Columns | None:
    """Arrow's parser, if all the rows below the `skipped` lines have the header's fields; else None."""
    options, separator = conventions.options, str(conventions.separator)
    body = [row for row in conventions.sample if len(row) == len(names)]
    mark = "," if separator != "," and conventions.decimal(",") == "," else "."
    block = min(max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * len(names)), 2**27)
    multiline = any("\n" in "".join(row) for row in body)
    keeps_empty = options.empty_rows and len(names) == 1

    def parse(positions: Sequence[int], as_numbers: Collection[int], *, breaks: bool) -> Columns | None:
        reading = pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(len(names)))),
            skip_rows=skipped,
            block_size=block,
            use_threads=content.size > block,
        )
        # Looking for line breaks within quotes is slow. Without it, Arrow fails where one falls between blocks.
        parsing = pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=breaks, ignore_empty_lines=not keeps_empty
        )
        converting = pyarrow.csv.ConvertOptions(
            include_columns=list(map(str, positions)),
            column_types={str(j): pa.float64() if j in as_numbers else TEXT for j in positions},
            null_values=conventions.missing,
            decimal_point=mark,
            check_utf8=False,
        )
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        return dict(zip(positions, table.columns, strict=True))

    def in_doubt(columns: Columns) -> bool:
        """Only the whole of a row, as it was written, tells data from a blank row, a footer or a stray quote's work."""
        if len(columns) == len(names):
            return any(column.type != TEXT for column in columns.values()) and len(blank_rows(columns)) > 0
        footer = may_end_in_footer(columns, last_line.split(separator))
        return footer or _line_count(content) > skipped + row_count(columns) or len(blank_rows(columns)) > 0

    # The first column comes along, since totals, notes and row names show there.
    wanted = [j for j, name in enumerate(names) if j == 0 or options.wants(name) or multiline]
    samples = list(zip(*body, strict=True))
    decimals = {j for j in wanted if body and conventions.plainly_decimal(names[j], samples[j], mark)}
    last_line = bytes(content[-_HEAD_BYTES:]).rstrip().rpartition(b"\n")[2].rpartition(b"\r")[2].decode(errors="ignore")
    # What the first rows promised may not hold further down.
    columns = parse(wanted, decimals, breaks=multiline) or parse(wanted, (), breaks=True)
    if columns is not None and in_doubt(columns):
        columns = parse(range(len(names)), (), breaks=True)
    if columns is None or last_line.endswith('"'):
        return columns
    # A quote that is never closed takes the rest of the file into the last cell.
    return None if any("\n" in str(cell) for cell in columns[max(columns)][-1:].to_pylist()) else columns


def _parse_uneven(content: bytes, separator: str, layout: Layout) -> Columns:
    """A short row ends in missing values; a long one is an error."""
    rows, width = _even_rows(content, separator, layout), len(layout.names)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(itertools.islice(rows, max(_CELLS_AT_ONCE // width, 200))):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, TEXT))
    return {j: pa.chunked_array([pa.chunked_array(column, TEXT).combine_chunks()]) for j, column in enumerate(chunks)}


def _even_rows(content: bytes, separator: str, layout: Layout) -> Iterator[Row]:
    width, short, number, row = len(layout.names), [], 0, [""]
    try:
        for number, row in enumerate(split_rows(content, separator), 1):
            if number <= layout.start:
                continue
            if len(row) == width:
                yield row
            elif any(map(str.strip, row[width:])):
                raise DataError(
                    f"row {number:,} has {len(row)} fields where the header has {width}: {listing(row[-3:])} end it. "
                    "A value that holds the separator must be in quotes. For another layout, pass sep= or header=."
                )
            elif any(map(str.strip, row)):
                if 1 < len(row) < width or (len(row) == 1 and looks_numeric(row[0])):
                    short.append(number)
                yield row[:width] + [""] * (width - len(row))
    except csv.Error:
        raise DataError(f"a quote in row {number + 1:,} is never closed.") from None
    if row and "\n" in row[-1] and not content.rstrip().endswith(b'"'):
        raise DataError(f"a quote in row {number:,} is never closed.")
    if short:
        warn(
            f"Row {short[0]:,} has fewer fields than the header ({counted(len(short), 'row')} in all), so its last "
            "columns are missing. Check that the file was not cut short.",
            DataWarning,
        )


def _point_out_swallowed_rows(columns: Columns, names: tuple[str, ...], separator: str) -> None:
    """Two stray quotes make one cell of all the rows between them, and that cell has a row's separators a line."""
    for j, column in columns.items():
        chunks = (chunk for chunk in column.chunks if chunk.type == TEXT and b"\n" in bytes(chunk.buffers()[2] or b""))
        if (cells := next(chunks, None)) is None:
            continue
        cells = cells.filter(pc.match_substring(cells, "\n"))
        breaks, found = (pc.count_substring(cells, mark).to_numpy() for mark in ("\n", separator))
        swallowed = (found == breaks * (len(names) - 1)) & (found >= 2) & (breaks + found >= 4)
        # Many cells with line breaks are just text, among which some have that count by chance.
        if swallowed.any() and swallowed.mean() > 0.5:
            warn(
                f"In '{names[j]}', the cell that starts {cells.filter(swallowed)[0].as_py()[:40]!r} holds what looks "
                f"like other rows ({breaks[swallowed].sum():,} or more). If its quote is a stray one, remove it.",
                DataWarning,
            )
