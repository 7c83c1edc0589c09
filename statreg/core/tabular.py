"""Results as pandas objects, without the type inference that would cost as much as a small model's fit."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks

_TEXT = pd.api.types.pandas_dtype("str")


def frame_of(columns: Mapping[str, Any], index: pd.Index | None = None) -> pd.DataFrame:
    """From NumPy's or pandas' arrays, which are copied, and lists of text, all of one length."""
    blocks = [(_block(values), np.array([j])) for j, values in enumerate(columns.values())]
    rows = pd.RangeIndex(blocks[0][0].shape[-1]) if index is None else index.view()
    return create_dataframe_from_blocks(blocks, rows, labels(columns))


def _block(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values[None].copy()
    return values.copy() if isinstance(values, ExtensionArray) else pd.array(values, dtype=_TEXT)


def array_of(series: pd.Series) -> Any:
    """A column's values, of its own type, as `frame_of` takes them."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def labels(names: Iterable[str]) -> pd.Index:
    """An index of text. It is a view, so naming it changes no other."""
    return _index(tuple(names)).view()


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype="str")
