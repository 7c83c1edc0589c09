"""CSV, TSV and their kin, plain or compressed."""

import bz2
import csv
import gzip
import itertools
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from statreg.core.errors import DataError, listing
from statreg.io.options import ReadOptions
from statreg.io.text.cells import TEXT, Conventions
from statreg.io.text.layout import SAMPLE_ROWS, Layout, Row, find_header, find_separator, split_rows
from statreg.io.text.table import Columns, blank_rows, build_frame, columns_from_rows

MAX_UNPACKED_BYTES = 16 * 2**30
MAX_FIELDS = 100_000
_HEAD_BYTES = 2**17
# Arrow gives each thread a block of this size, so threads do nothing for a smaller file but wait.
_THREADED_BYTES = 2**20


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise DataError(f"it must hold one file, and has {listing(names) or 'none'}. Unpack the one to read.")
        return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def file_bytes(path: Path) -> pa.Buffer:
    unpack = UNPACKERS.get(path.suffix.lower())
    if unpack is None:
        # A pipe cannot be mapped.
        return pa.memory_map(str(path)).read_buffer() if path.is_file() else pa.py_buffer(path.read_bytes())
    content = bytearray()
    with unpack(path) as stream:
        while part := stream.read(2**24):
            content += part
            if len(content) > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"it unpacks to over {MAX_UNPACKED_BYTES // 2**30} GB. Convert it to Parquet and use Dask."
                )
    return pa.py_buffer(content)


def encoding_of(content: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, preemptive_behaviour=False)
    encodings = [name for candidate in match for name in candidate.could_be_from_charset]
    for name in ("utf_8", "utf_16", "cp1252"):
        if name in encodings:
            return name
    raise DataError("it is not text in UTF-8, UTF-16 or Windows-1252. If it is text, pass encoding=.")


def read_delimited(path: Path, options: ReadOptions) -> pd.DataFrame:
    content = file_bytes(path)
    if content[-2:].to_pybytes() in (b"\n\x1a", b"\r\x1a"):
        # DOS's end-of-file mark, which `copy` still appends when it joins files.
        content = content[:-1]
    head = _whole_lines(content)
    encoding = options.encoding or encoding_of(head)
    text = head.decode(encoding).removeprefix("\ufeff")
    if text.count("\0") > len(text) // 10:
        raise DataError('it is not a text table. If it is UTF-16 without a mark, pass encoding="utf-16-le".')
    separator = options.sep or find_separator(text)
    rows = list(itertools.islice(split_rows(text, separator), SAMPLE_ROWS + int(options.header or 0)))
    if max(map(len, rows), default=0) > MAX_FIELDS:
        raise DataError(f"it has over {MAX_FIELDS:,} columns.")
    layout = find_header(rows, options)
    conventions = Conventions(options, rows[layout.start :], separator)
    columns = None
    if (
        separator != " "
        and f'{separator} "' not in text
        and not any("\n" in cell for row in rows[: layout.start] for cell in row)
    ):
        columns = _parse_regular(content, encoding, separator, layout, rows, conventions)
    if columns is None:
        whole = content.to_pybytes()
        text = whole.decode(options.encoding or encoding_of(whole)).removeprefix("\ufeff")
        columns = columns_from_rows(_all_rows(text, separator), layout)
    return build_frame(columns, layout.names, conventions)


def _whole_lines(content: pa.Buffer) -> bytes:
    """The start of the file, cut at a line's end: on an even byte, which suits UTF-16 in either order."""
    size = _HEAD_BYTES
    while size < content.size:
        head: bytes = content[:size].to_pybytes()
        if max(head.count(b"\n"), head.count(b"\r")) > 20:
            end = max(head.rfind(b"\n"), head.rfind(b"\r"))
            return head[: end + end % 2]
        size *= 8
    return bytes(content.to_pybytes())


def _all_rows(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(split_rows(text, separator))
    except csv.Error:
        raise DataError(f"a quote in row {len(rows) + 1:,} is never closed.") from None
    if rows and rows[-1] and "\n" in rows[-1][-1] and not text.rstrip().endswith('"'):
        raise DataError(f"a quote in row {len(rows):,} is never closed.")
    return rows


def _parse_regular(
    content: pa.Buffer, encoding: str, separator: str, layout: Layout, sample: list[Row], conventions: Conventions
) -> Columns | None:
    """Arrow's parser, for rows that all have the header's fields; None for any other file."""
    names, options = layout.names, conventions.options
    body = [row for row in sample[layout.start :] if len(row) == len(names)]
    decimals = {j for j, cells in enumerate(zip(*body, strict=True)) if conventions.plainly_decimal(names[j], cells)}

    multiline = any("\n" in cell for row in body for cell in row)
    lone = options.empty_rows and len(names) == 1

    def parse(positions: list[int], as_numbers: set[int]) -> Columns:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(names)))),
                skip_rows=layout.start,
                encoding=encoding,
                use_threads=content.size > _THREADED_BYTES,
            ),
            # A line break within quotes then shows as an uneven row, where it falls between two blocks.
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=multiline, ignore_empty_lines=not lone),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, positions)),
                column_types={str(j): TEXT for j in positions if j not in as_numbers},
                null_values=conventions.missing,
            ),
        )
        columns = dict(zip(positions, table.columns, strict=True))
        # A column that turned out not to be plain numbers is text, with its cells as they were written.
        if odd := [j for j in positions if columns[j].type not in (TEXT, pa.float64())]:
            columns |= {j: columns[j].cast(TEXT) for j in odd if columns[j].type == pa.string()}
            columns |= parse(again, set()) if (again := [j for j in odd if columns[j].type != TEXT]) else {}
        return columns

    everything = list(range(len(names)))
    try:
        # The first column comes along, since totals, notes and row names show there.
        columns = parse([j for j in everything if j == 0 or options.wants(names[j])], decimals)
        if len(columns) < len(names) and (len(blank_rows(columns)) or _ends_with_gap(columns)):
            columns = parse(everything, decimals)
        if len(blank_rows(columns)) and any(column.type != TEXT for column in columns.values()):
            # NA and a blank cell are one null here, and only a row of blanks may be dropped.
            columns = parse(everything, set())
    except (pa.ArrowInvalid, UnicodeError):
        return None
    unclosed = any(len(c) and c.type == TEXT and "\n" in c[-1].as_py() for c in columns.values())
    return None if unclosed else columns


def _ends_with_gap(columns: Columns) -> bool:
    """Only the whole of such a last row tells a note or a total from data."""
    return any(len(column) and column[-1].as_py() in ("", None) for column in columns.values())
