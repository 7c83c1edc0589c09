"""Any table in memory, as a pandas frame that later edits to the original cannot reach."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import DataError, UnsupportedError, counted
from statreg.core.partitions import is_partitioned
from statreg.io.options import folded

NEEDS_MEMORY = (
    "This needs all the rows in memory. Only sr.lm and sr.glm (without absorbed effects or Firth's correction) and a "
    "Gaussian sr.gam take a Dask frame. Call .compute() on it, or on a .sample() of it, first."
)
# Arrays given as options ride along as columns, so that they follow the rows through any resampling.
# "(weights)" is R's own name for its column; the others are spelt as no user's header would be.
HIDDEN = re.compile(r"(?s)\((weights|subset|cluster \d+|(folds|groups|time|stratify)=|lag -?\d+ of .+ by .+ and .+)\)")
# By a member that tells what was given in place of a table.
_HINTS = {"collect": " Call .collect() on it first.", "completed": " Pass one of the tables in its .completed."}


def as_frame(data: Any, names: Collection[str] = ()) -> pd.DataFrame:
    """Columns are shared where that is safe: pandas copies on write, and Arrow's buffers never change.

    `names` are those that the caller will look for. A file's header takes their spelling.
    """
    if is_partitioned(data):
        raise UnsupportedError(NEEDS_MEMORY)
    if isinstance(data, str | os.PathLike):
        from statreg.io.read import read

        frame = read(data)
    elif isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
    elif isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        frame = pd.DataFrame(data)
    elif isinstance(data, Mapping):
        frame = _from_mapping(data)
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        frame = _from_arrow(data)
    else:
        hint = next((advice for member, advice in _HINTS.items() if hasattr(type(data), member)), "")
        raise DataError(
            f"data must be a pandas, Polars or Arrow table, a dict of columns or a path, "
            f"not a {type(data).__name__}.{hint}"
        )
    if not isinstance(frame.columns.dtype, pd.StringDtype):
        frame.columns = pd.Index([str(name) for name in frame.columns], dtype="str")
    return _respelt(frame, names) if "file" in frame.attrs else frame


def _respelt(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Exports change a header's letter case, spacing and Unicode form. One column that matches is the one meant."""
    columns, renamed = frame.columns.tolist(), {}
    for name in set(names).difference(columns):
        matches = [column for column in columns if folded(column) == folded(name)]
        if len(matches) == 1 and matches[0] not in names:
            renamed[matches[0]] = name
    return frame.rename(columns=renamed) if renamed else frame


def visible_columns(frame: pd.DataFrame) -> list[str]:
    """The user's own columns."""
    return [name for name in frame.columns.tolist() if not HIDDEN.fullmatch(str(name))]


def known_columns(frame: pd.DataFrame) -> list[str]:
    """The names to offer for a misspelt one: the columns, and those of the file that were not read."""
    return [*visible_columns(frame), *frame.attrs.get("unread", ())]


def aligned(frame: pd.DataFrame, values: Any, what: str) -> pd.Series:
    """An array with a value for each row, as a column of the frame. A Series is aligned on its index."""
    if isinstance(values, pd.Series):
        if values.index.equals(frame.index):
            return values
        if not values.index.is_unique or not frame.index.is_unique:
            raise DataError(f"{what} cannot be aligned with the data: an index has repeats. Pass .to_numpy() instead.")
        if absent := int((values.index.get_indexer(frame.index) < 0).sum()):
            raise DataError(
                f"{what} is aligned on its index, which lacks {counted(absent, 'row')} of the data. "
                "To match by position, pass .to_numpy() instead."
            )
        return values.reindex(frame.index)
    nested = isinstance(values, list | tuple) and any(isinstance(item, list | tuple | np.ndarray) for item in values)
    if isinstance(values, Mapping) or nested or np.ndim(values) != 1 or len(values) != len(frame):
        raise DataError(f"{what} must be an expression, or hold one value for each of the {len(frame):,} rows.")
    return pd.Series(_plain(values), copy=True).set_axis(frame.index)


def _plain(values: Any) -> Any:
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _plain(values) for name, values in data.items()}
    try:
        return pd.DataFrame([columns] if columns and all(np.ndim(v) == 0 for v in columns.values()) else columns)
    except (ValueError, TypeError) as error:
        sizes = ", ".join(f"{name} {len(v)}" for name, v in list(columns.items())[:12] if hasattr(v, "__len__"))
        raise DataError(f"The dict's values must be columns of one length ({sizes}): {error}") from None


def _from_arrow(data: Any) -> pd.DataFrame:
    import pyarrow as pa

    try:
        table = data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
        frame = table.to_pandas(split_blocks=True, date_as_object=False)
    except (pa.ArrowException, AttributeError, TypeError) as error:
        raise DataError(f"This {type(data).__name__} cannot be read as a table: {error}") from None
    if type(data).__module__.startswith("polars"):
        # A Polars Categorical, unlike an Enum, has no order of its own.
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                frame[name] = frame[name].cat.reorder_categories(sorted(dtype.categories))
    return frame
