"""Read a data file, whatever wrote it."""

import os
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from statreg.core.errors import DataError, DataWarning, OptionError, StatregError, did_you_mean, recording, warn
from statreg.core.files import as_path
from statreg.core.options import public
from statreg.io import formats
from statreg.io.contents import UNPACKERS
from statreg.io.delimited import read_delimited
from statreg.io.options import ReadOptions

_READERS = {
    **dict.fromkeys([".parquet", ".pq"], formats.read_parquet),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], formats.read_feather),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], formats.read_json),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], formats.read_excel),
    **dict.fromkeys([".sav", ".zsav"], formats.read_spss),
    ".dta": formats.read_stata,
    ".rds": formats.read_rds,
}
# The other formats leave nothing open.
_OPTIONS: dict[object, tuple[str, ...]] = {
    read_delimited: ("sep", "decimal", "encoding", "header", "dates", "na"),
    formats.read_excel: ("decimal", "header", "dates", "na", "sheet"),
    formats.read_json: ("decimal", "encoding", "dates", "na"),
}


@public
def read(
    path: str | os.PathLike[str],
    *,
    columns: Collection[str] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | bool | None = None,
    dates: str | None = None,
    na: Collection[str] | None = None,
    text: Collection[str] = (),
    sheet: str | int | None = None,
    empty_rows: bool = False,
) -> pd.DataFrame:
    """Read a CSV or other delimited file, a spreadsheet, or a Parquet, Feather, JSON Lines, Stata, SPSS or RDS file.

    The layout and the types are worked out from the file. Where it is ambiguous, the error names one of these:
    `sep`, `decimal` ("." or ","), `encoding`, `header` (the names' row from 1, or False), `dates` ("dmy", "mdy" or
    "ymd"), `na` (the cells that are missing in any column), `text` (columns to keep as written) and `sheet` (a name,
    or a position from 1). `columns` limits the reading to those of these names that the file has. Empty rows are
    skipped; with `empty_rows`, those above the last row of data stay as missing values.
    """
    options = ReadOptions(columns, sep, decimal, encoding, header, dates, na, text, sheet, empty_rows)
    file = as_path(path)
    try:
        # The libraries' own warnings are about their internals. Ours are held back, and raised below.
        with recording(quiet=True) as notes, warnings.catch_warnings(action="ignore"):
            frame = _read(file, options)
    except DataError as error:
        raise DataError(f"Cannot read '{file}': {error}") from None
    except StatregError:
        raise
    except Exception as error:
        # Each format's parser fails in its own way on a damaged file.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else f"{error}"[:300]
        raise DataError(f"Cannot read '{file}': it is damaged or not what its name says ({cause}).") from error
    for note in notes:
        warn(note, DataWarning)
    frame.attrs["file"] = file.name
    if options.unread:
        frame.attrs["unread"] = tuple(options.unread)
    return frame


def _read(file: Path, options: ReadOptions) -> pd.DataFrame:
    reader = _reader(file)
    for name in ("sep", "decimal", "encoding", "header", "dates", "na", "sheet"):
        if getattr(options, name) is not None and name not in _OPTIONS.get(reader, ()):
            raise OptionError(f"{name}= does not apply to a file of the format of '{file.name}'. Leave it out.")
    return reader(file, options)


def _reader(file: Path) -> Callable[[Path, ReadOptions], pd.DataFrame]:
    if not file.exists():
        siblings = [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else []
        raise DataError(f"there is no such file.{did_you_mean(file.name, siblings[:5000])}")
    if file.is_dir():
        if not any(file.rglob("*.parquet")):
            raise DataError("it is a folder with no Parquet files.")
        return formats.read_parquet
    name = Path(file.stem) if file.suffix.lower() in UNPACKERS else file
    return _READERS.get(name.suffix.lower(), read_delimited)
