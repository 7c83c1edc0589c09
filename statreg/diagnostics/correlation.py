"""Pearson's and Spearman's correlations between every two numeric columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, did_you_mean, listing
from statreg.core.options import public
from statreg.core.parallel import expect_matrices, spans
from statreg.io.frames import as_frame, visible_columns

MOST_COLUMNS = 2000
NEAR_DUPLICATE = 0.95
WIDE_GAP = 0.1


@public
def correlate(data: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each pair of numeric columns: `first, second, n, pearson, spearman, flag`.

    Each pair uses the `n` rows that have both. `flag` is "near-duplicate" where either correlation passes 0.95 in size,
    "curve" where Spearman's is clearly the stronger, and "outliers" where Pearson's is, or has the other sign.
    """
    numbers = numeric_columns(data, columns, "correlate()")
    first, second = np.triu_indices(len(numbers), 1)
    values = list(numbers.values())
    pearson, counts = (matrix[first, second] for matrix in pearson_matrix(values))
    spearman = spearman_matrix(values)[first, second]
    gap = np.abs(spearman) - np.abs(pearson)
    # Between unrelated normal columns the gap has a standard error of 0.3 / √n.
    wide = np.abs(spearman - pearson) > np.maximum(WIDE_GAP, 1.2 / np.sqrt(counts))
    reversed_by_outliers = (pearson * spearman < 0) & (np.abs(pearson) > WIDE_GAP)
    strongest = np.maximum(np.abs(pearson), np.abs(spearman))
    flag = np.select(
        [wide & (gap > 0) & ~reversed_by_outliers, wide, (strongest > NEAR_DUPLICATE) & (counts > 5)],
        ["curve", "outliers", "near-duplicate"],
        "",
    )
    names = np.array(list(numbers), dtype=object)
    figures = {"n": counts.astype(int), "pearson": pearson, "spearman": spearman, "flag": flag}
    return pd.DataFrame({"first": names[first], "second": names[second], **figures})


def numeric_columns(data: Any, columns: Sequence[str] | None, tool: str, most: int = MOST_COLUMNS) -> dict[str, Array]:
    """The columns named, or all that hold numbers or truth values, with NaN for what is missing or infinite."""
    frame = as_frame(data)
    known = visible_columns(frame)
    if not frame.columns.is_unique:
        raise DataError(f"The data repeats {listing(frame.columns[frame.columns.duplicated()].unique())}. Rename them.")
    numeric = [name for name in known if frame[name].dtype.kind in "biuf"]
    names = numeric if columns is None else [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    for name in (name for name in names if name not in numeric):
        cause = "does not hold numbers." if name in known else f"is not in the data.{did_you_mean(str(name), known)}"
        raise DataError(f"Column '{name}' {cause}")
    if not 2 <= len(names) <= most or not len(frame):
        raise DataError(
            f"{tool} takes from 2 to {most:,} numeric columns with some rows, and has {len(names):,} with "
            f"{len(frame):,}. Choose them with columns=."
        )
    arrays = {name: frame[name].to_numpy(dtype=float, na_value=np.nan) for name in names}
    return {name: np.where(np.isinf(a), np.nan, a) if np.isinf(a).any() else a for name, a in arrays.items()}


def pearson_matrix(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Correlations over the rows that each pair shares, and the counts of those rows."""
    width, rows = len(columns), len(columns[0])
    expect_matrices(width)
    centres = np.array([column.mean() for column in columns])
    gappy: list[int] = np.flatnonzero(np.isnan(centres)).tolist()
    centres[gappy] = [np.nan_to_num(np.nansum(columns[j]) / np.isfinite(columns[j]).sum()) for j in gappy]
    products, sums, squares = np.zeros((3, width, width))
    counts = np.full((width, width), float(rows))
    for part in spans(rows, max(400_000 // width, 1000)):
        block = np.array([column[part] for column in columns]) - centres[:, None]
        missing = np.isnan(block[gappy])
        block[gappy] = np.where(missing, 0, block[gappy])
        products += block @ block.T
        sums += block.sum(axis=1, keepdims=True)
        if gappy:
            present = np.ones_like(block)
            present[gappy] = ~missing
            counts += present @ present.T - block.shape[1]
            sums[:, gappy] -= block @ missing.T
            squares[:, gappy] -= block**2 @ missing.T
    squares += products.diagonal()[:, None]
    spread = squares - sums**2 / counts
    correlations = np.clip((products - sums * sums.T / counts) / np.sqrt(spread) / np.sqrt(spread.T), -1, 1)
    # Where the shared rows hold almost none of a column's spread, the subtractions above have lost its digits.
    lost = spread <= 1e-6 * products.diagonal()[:, None]
    lost |= np.array([np.fmin.reduce(column) == np.fmax.reduce(column) for column in columns])[:, None]
    for i, j in np.argwhere(np.triu(lost | lost.T)):
        shared = ~np.isnan(columns[i] + columns[j])
        correlations[i, j] = correlations[j, i] = _pearson(columns[i][shared], columns[j][shared])
    return correlations, counts


def spearman_matrix(columns: Sequence[Array]) -> Array:
    """Each column is sorted once. A pair with different gaps is ranked again, on its shared rows, by counting."""
    ranked = [_dense_ranks(column) for column in columns]
    result = pearson_matrix([np.where(codes < 0, np.nan, _mid_ranks(codes + 1, skip=1)) for codes in ranked])[0]
    patterns: dict[bytes, list[int]] = {}
    for j, codes in enumerate(ranked):
        patterns.setdefault(np.packbits(codes < 0).tobytes(), []).append(j)
    groups = list(patterns.values())
    for position, left in enumerate(groups):
        for right in groups[:position]:
            shared = np.flatnonzero((ranked[left[0]] >= 0) & (ranked[right[0]] >= 0))
            ours, theirs = (np.array([_unit_ranks(ranked[j][shared]) for j in side]) for side in (left, right))
            block = np.clip(ours @ theirs.T, -1, 1) if len(shared) else np.full((len(left), len(right)), np.nan)
            result[np.ix_(left, right)], result[np.ix_(right, left)] = block, block.T
    return result


def centred_ranks(values: Array) -> Array:
    """Ranks spread over (−1, 1), with a missing value in the middle."""
    codes = _dense_ranks(values)
    return np.where(codes < 0, 0.0, _mid_ranks(codes + 1, skip=1) * (2 / len(values)))


def _dense_ranks(values: Array) -> Array:
    """0 for the smallest value, 1 for the next, and -1 for a missing one."""
    missing = np.isnan(values)
    # NumPy's quickest sort gives up on meeting a NaN.
    order = np.argsort(np.where(missing, np.inf, values) if missing.any() else values)
    ordered, codes = values[order], np.zeros(len(values), dtype=np.int32)
    codes[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1], dtype=np.int32)
    codes[missing] = -1
    return codes


def _mid_ranks(codes: Array, skip: int = 0) -> Array:
    """Ranks about their mean, with ties sharing theirs. The first `skip` codes take no part."""
    counts = np.bincount(codes)
    counts[:skip] = 0
    ranks: Array = (np.cumsum(counts) - (counts + counts.sum()) / 2)[codes]
    return ranks


def _unit_ranks(codes: Array) -> Array:
    ranks = _mid_ranks(codes)
    return np.asarray(ranks / np.linalg.norm(ranks))


def _pearson(first: Array, second: Array) -> float:
    varies = len(first) > 1 and np.ptp(first) > 0 and np.ptp(second) > 0
    return float(np.corrcoef(first, second)[0, 1]) if varies else np.nan
