"""Read a data file."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from statreg.core.errors import DataError, DataWarning, warn
from statreg.core.options import public


@public
def read(path: str | os.PathLike[str], *, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Read a CSV, TSV or Parquet file. With `columns`, only those of them that the file has."""
    file = Path(path)
    if not file.is_file():
        raise DataError(f"There is no file '{file}'.")
    if file.suffix == ".parquet":
        return pd.read_parquet(file)
    frame = pd.read_csv(file, sep="\t" if ".tsv" in file.suffixes else ",", usecols=columns and columns.__contains__)
    for name in frame.select_dtypes("str"):
        marked = frame[name] == "?"
        numbers = pd.to_numeric(frame[name].mask(marked), errors="coerce")
        if marked.any() and numbers.count() == frame[name].count() - marked.sum():
            frame[name] = numbers
            warn(f"'{name}': {marked.sum():,} '?' read as missing.", DataWarning)
    return frame
