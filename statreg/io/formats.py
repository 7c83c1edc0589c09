"""Files that carry their own types: spreadsheets, Arrow's formats, JSON, and other statistics programs'."""

import datetime
import json
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataError, DataWarning, listing, warn
from statreg.core.options import optional_import
from statreg.io.contents import utf8_contents
from statreg.io.options import ReadOptions
from statreg.io.text.cells import TEXT, Conventions, convert
from statreg.io.text.layout import SAMPLE_ROWS, find_header
from statreg.io.text.table import arrow_to_frame, build_frame

_READ_SAV = """
import pickle, sys, pyreadstat
pickle.dump(pyreadstat.read_sav(sys.argv[1], dates_as_pandas_datetime=True), sys.stdout.buffer)
"""


def read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    import pyarrow.parquet

    files = pyarrow.parquet.ParquetDataset(path)
    return arrow_to_frame(files.read(list(filter(options.wants, files.schema.names)), use_pandas_metadata=True))


def read_feather(path: Path, options: ReadOptions) -> pd.DataFrame:
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    return arrow_to_frame(table.select(list(filter(options.wants, table.column_names))))


def read_json(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A record a line, or one list of records."""
    import pyarrow.json

    content = utf8_contents(path, options.encoding)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(content))
    except pa.ArrowInvalid:
        # Arrow takes only lines whose fields keep one type.
        text = str(content, "utf-8").strip()
        records = (
            json.loads(text)
            if text.startswith("[")
            else [_record(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        )
        if not records or not all(isinstance(record, dict) for record in records):
            raise DataError("it must hold records, one for each row.") from None
        names = dict.fromkeys(name for record in records for name in record)
        table = pa.table({name: pa.array([_cell(record.get(name)) for record in records], TEXT) for name in names})
    conventions = Conventions(options)
    columns = {
        name.strip(): convert(name, column.cast(TEXT).fill_null(""), conventions)
        if column.type in (pa.string(), TEXT) or (options.na and column.type in (pa.int64(), pa.float64()))
        else column
        for name, column in zip(table.column_names, table.columns, strict=True)
        if options.wants(name)
    }
    return arrow_to_frame(pa.table(columns))


def _record(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise DataError(f"line {number:,} is not a JSON record ({error.msg}, at character {error.colno}).") from None


def read_excel(path: Path, options: ReadOptions) -> pd.DataFrame:
    calamine = optional_import("python_calamine", "excel", "Reading a spreadsheet")
    with calamine.CalamineWorkbook.from_path(str(path)) as book:
        names = book.sheet_names
        if options.sheet is None:
            # A cover sheet is one column of notes.
            sheets = (sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height)
            sheet = first = next(sheets, None) or book.get_sheet_by_index(0)
            if first.width < 2:
                sheet = next((other for other in sheets if other.width > 1), first)
            if others := [name for name in names if name != sheet.name and book.get_sheet_by_name(name).height]:
                warn(f"Sheet '{sheet.name}' was read. For {listing(others)}, pass sheet=.", DataWarning)
        else:
            chosen = str(options.sheet)
            if chosen not in names and chosen.isdecimal() and 1 <= int(chosen) <= len(names):
                chosen = names[int(chosen) - 1]
            if chosen not in names:
                raise DataError(f"it has no sheet {options.sheet!r}. Its sheets, from 1, are {listing(names, 20)}.")
            sheet = book.get_sheet_by_name(chosen)
        rows = sheet.to_python(skip_empty_area=False)
    layout = find_header([list(map(_cell, row)) for row in rows[: SAMPLE_ROWS + int(options.header or 0)]], options)
    body = rows[layout.start :]
    conventions = Conventions(options, [[cell for cell in row if isinstance(cell, str)] for row in body[:SAMPLE_ROWS]])
    columns = {
        j: pa.chunked_array([_sheet_column(name, [row[j] for row in body], conventions)])
        for j, name in enumerate(layout.names)
    }
    return build_frame(columns, layout.names, conventions)


def _sheet_column(name: str, values: list[Any], conventions: Conventions) -> pa.Array:
    """Numbers, if the sheet holds nothing else there; or else the cells as text."""
    options, kinds = conventions.options, {type(value) for value in values if value != ""}
    if kinds == {float} and options.na is None and not options.keeps_as_text(name):
        numbers = pa.array([None if value == "" else value for value in values], pa.float64())
        whole = pc.and_(pc.equal(pc.trunc(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
        return numbers if whole.false_count else numbers.cast(pa.int64())
    # Cells that are numbers must agree with the text cells about the mark.
    mark = (float in kinds and conventions.decimal()) or "."
    return pa.array([_cell(v).replace(".", mark) if type(v) is float else _cell(v) for v in values], TEXT)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
    return "" if value is None else value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


def read_stata(path: Path, options: ReadOptions) -> pd.DataFrame:
    with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
        frame = reader.read()
        tables = reader.value_labels()
        # pandas has no public way from a column to its table of value labels.
        labels = {
            name: tables[table] for name, table in zip(frame.columns, reader._lbllist, strict=True) if table in tables
        }
        return _with_labels(frame, labels, reader.variable_labels(), options)


def read_spss(path: Path, options: ReadOptions) -> pd.DataFrame:
    optional_import("pyreadstat", "spss", "Reading an SPSS file")
    # The library can crash on a damaged file, which must not end the user's own process.
    child = subprocess.run([sys.executable, "-P", "-c", _READ_SAV, path], capture_output=True, check=False)
    if child.returncode:
        raise ValueError((child.stderr.decode(errors="replace").splitlines() or ["its reader crashed"])[-1])
    frame, meta = pickle.loads(child.stdout)
    ordered = {name for name, measure in meta.variable_measure.items() if measure == "ordinal"}
    return _with_labels(frame, meta.variable_value_labels, meta.column_names_to_labels, options, ordered)


def _with_labels(
    frame: pd.DataFrame,
    values: Mapping[str, Mapping[Any, str]],
    columns: Mapping[str, str],
    options: ReadOptions,
    ordered: Any = (),
) -> pd.DataFrame:
    """Labelled codes become levels, in the order of the codes. The columns' own labels go in `attrs["labels"]`."""
    frame = _wanted(frame, options)
    for name, column in list(frame.items()):
        labels = dict(sorted(values.get(name, {}).items()))
        if isinstance(column.dtype, pd.StringDtype):
            # These programs have no other missing value for text.
            frame[name] = column = column.mask(column == "")
        if not labels:
            continue
        positions = pd.Index(list(labels)).get_indexer(column)
        if np.array_equal(positions < 0, column.isna()):
            levels, distinct = pd.factorize(pd.Index(list(labels.values())))
            frame[name] = pd.Categorical.from_codes(np.append(levels, -1)[positions], distinct, name in ordered)
        elif used := [
            f"{code:g} = {labels[code]}" for code in np.unique(column[positions >= 0]) if not isinstance(code, str)
        ]:
            warn(f"'{name}' stays numeric, since only some of its values have labels: {listing(used)}.", DataWarning)
    frame.attrs["labels"] = {name: label for name, label in columns.items() if label and name in frame.columns}
    return frame


def read_rds(path: Path, options: ReadOptions) -> pd.DataFrame:
    rdata = optional_import("rdata", "rds", "Reading an RDS file")

    def stamps(unit: str) -> Any:
        def construct(numbers: Any, attributes: Mapping[str, Any]) -> Any:
            times = pd.to_datetime(np.ma.filled(np.ma.asarray(numbers).astype(float), np.nan), unit=unit)
            zone = str(next(iter(attributes.get("tzone", [""]))))
            return times.tz_localize("UTC").tz_convert(zone).array if zone else times.array

        return construct

    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": stamps("D"), "POSIXct": stamps("s")}
    frame = rdata.read_rds(path, constructor_dict=constructors, default_encoding="utf_8")
    if not isinstance(frame, pd.DataFrame):
        raise DataError("it holds an R object that is not a data frame.")
    frame = frame.rename(columns=str)
    frame = frame.reset_index(drop=True) if frame.index.dtype.kind == "i" else frame
    return _wanted(frame, options)


def _wanted(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    return frame if options.columns is None else frame[list(filter(options.wants, frame.columns))]
