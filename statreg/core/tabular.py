"""Results as pandas objects, without the type inference that would cost as much as a small model's fit."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from statreg.core.arrays import Array


def frame_of(columns: Mapping[str, Array | Sequence[str]], index: pd.Index | None = None) -> pd.DataFrame:
    """From arrays of numbers, which are copied, and lists of text, all of one length."""
    blocks = [
        (values[None].copy() if isinstance(values, np.ndarray) else pd.array(values, dtype="str"), np.array([j]))
        for j, values in enumerate(columns.values())
    ]
    rows = pd.RangeIndex(blocks[0][0].shape[-1]) if index is None else index.view()
    return create_dataframe_from_blocks(blocks, rows, labels(columns))


def labels(names: Iterable[str]) -> pd.Index:
    """An index of text. It is a view, so naming it changes no other."""
    return _index(tuple(names)).view()


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype="str")
