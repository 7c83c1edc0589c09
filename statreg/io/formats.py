"""Files that carry their own types: spreadsheets, Arrow's formats, JSON, and other statistics programs'."""

import datetime
import io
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

from statreg.core.errors import DataError, DataWarning, listing, warn
from statreg.core.options import optional_import
from statreg.io.delimited import encoding_of, file_bytes
from statreg.io.options import ReadOptions
from statreg.io.text.cells import TEXT, Conventions, convert
from statreg.io.text.layout import SAMPLE_ROWS, find_header
from statreg.io.text.table import arrow_to_frame, build_frame, columns_from_rows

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

    content = file_bytes(path).to_pybytes()
    text = content.decode(options.encoding or encoding_of(content)).removeprefix("\ufeff").strip()
    try:
        table = pyarrow.json.read_json(io.BytesIO(text.encode()))
    except pa.ArrowInvalid:
        # Arrow takes only lines whose fields keep one type.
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
        if column.type in (pa.string(), TEXT)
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
            widths = {name: sheet.width for name in names if (sheet := book.get_sheet_by_name(name)).height}
            # A cover sheet is one column of notes.
            chosen = max(widths, key=lambda name: widths[name] > 1, default=names[0])
            if others := [name for name in widths if name != chosen]:
                warn(f"Sheet '{chosen}' was read. For {listing(others)}, pass sheet=.", DataWarning)
        else:
            chosen = str(options.sheet)
            if chosen not in names and chosen.isdecimal() and 1 <= int(chosen) <= len(names):
                chosen = names[int(chosen) - 1]
            if chosen not in names:
                raise DataError(f"it has no sheet {options.sheet!r}. Its sheets, from 1, are {listing(names, 20)}.")
        values = book.get_sheet_by_name(chosen).to_python(skip_empty_area=False)
    rows = [[_cell(value) for value in row] for row in values]
    layout = find_header(rows[: SAMPLE_ROWS + int(options.header or 0)], options)
    typed_in = [[value for value in row if isinstance(value, str)] for row in values[layout.start : SAMPLE_ROWS]]
    conventions = Conventions(options, typed_in)
    if (options.decimal or conventions.decimal()) == ",":
        # Cells that are numbers must agree with the text cells about the mark.
        rows = [
            [_cell(value).replace(".", ",") if isinstance(value, float) else _cell(value) for value in row]
            for row in values
        ]
    return build_frame(columns_from_rows(rows, layout), layout.names, conventions)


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
    frame = frame[list(filter(options.wants, frame.columns))]
    for name in frame.columns:
        column, labels = frame[name], dict(sorted(values.get(name, {}).items()))
        if isinstance(column.dtype, pd.StringDtype):
            # These programs have no other missing value for text.
            frame[name] = column = column.mask(column == "")
        present = set(column.dropna().unique()) if labels else set()
        if labels and present <= labels.keys():
            frame[name] = pd.Categorical(
                column.map(labels), list(dict.fromkeys(labels.values())), ordered=name in ordered
            )
        elif used := [
            f"{code:g} = {text}" for code, text in labels.items() if code in present and not isinstance(code, str)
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
    return frame[list(filter(options.wants, frame.columns))]
