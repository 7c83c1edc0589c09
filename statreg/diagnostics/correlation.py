"""Pearson's and Spearman's correlations between every two numeric columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, did_you_mean, listing
from statreg.core.options import public
from statreg.core.parallel import SPAN_ROWS, expect_matrices, in_threads, spans
from statreg.core.tabular import frame_of
from statreg.io.frames import as_frame, visible_columns

MOST_COLUMNS = 2000
NEAR_DUPLICATE = 0.95
WIDE_GAP = 0.1
_FLAGS = np.array(["", "near-duplicate", "outliers", "curve"], dtype=object)


@public
def correlate(data: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each pair of numeric columns: `first, second, n, pearson, spearman, flag`.

    Each pair uses the `n` rows that have both. `flag` is "near-duplicate" where either correlation passes 0.95 in size,
    "curve" where Spearman's is clearly the stronger, and "outliers" where Pearson's is, or has the other sign.
    """
    numbers = numeric_columns(data, columns, "correlate()")
    values, names = list(numbers.values()), np.array(list(numbers), dtype=object)
    first, second = np.nonzero(np.arange(len(names))[:, None] < np.arange(len(names)))
    pearson, counts = (matrix[first, second] for matrix in pearson_matrix(values))
    spearman = spearman_matrix(values)[first, second]
    gap = np.abs(spearman) - np.abs(pearson)
    # Between unrelated normal columns the gap has a standard error of 0.3 / √n.
    wide = np.abs(spearman - pearson) > np.maximum(WIDE_GAP, 1.2 / np.sqrt(counts))
    reversed_by_outliers = (pearson * spearman < 0) & (np.abs(pearson) > WIDE_GAP)
    strongest = np.maximum(np.abs(pearson), np.abs(spearman))
    near = (strongest > NEAR_DUPLICATE) & (counts > 5)
    flags = _FLAGS[np.where(wide, 2 + ((gap > 0) & ~reversed_by_outliers), near)].tolist()
    figures = {"n": counts.astype(int), "pearson": pearson, "spearman": spearman, "flag": flags}
    return frame_of({"first": names[first].tolist(), "second": names[second].tolist(), **figures})


def numeric_columns(data: Any, columns: Sequence[str] | None, tool: str, most: int = MOST_COLUMNS) -> dict[str, Array]:
    """The columns named, or all that hold numbers or truth values, with NaN for what is missing or infinite."""
    frame = as_frame(data)
    known = visible_columns(frame)
    if not frame.columns.is_unique:
        raise DataError(f"The data repeats {listing(frame.columns[frame.columns.duplicated()].unique())}. Rename them.")
    names = known if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if columns is not None and (absent := [name for name in names if name not in known]):
        raise DataError(f"Column '{absent[0]}' is not in the data.{did_you_mean(str(absent[0]), known)}")
    numeric = {name: column for name in names if (column := frame[name]).dtype.kind in "biuf"}
    if columns is not None and (others := [name for name in names if name not in numeric]):
        raise DataError(f"Column '{others[0]}' does not hold numbers.")
    if not 2 <= len(numeric) <= most or not len(frame):
        raise DataError(
            f"{tool} takes from 2 to {most:,} numeric columns with some rows, and has {len(numeric):,} with "
            f"{len(frame):,}. Choose them with columns=."
        )
    arrays = {name: np.asarray(column.array, dtype=float) for name, column in numeric.items()}
    return {name: np.where(np.isinf(a), np.nan, a) if np.isinf(a).any() else a for name, a in arrays.items()}


def pearson_matrix(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Correlations over the rows that each pair shares, and the counts of those rows."""
    width, rows = len(columns), len(columns[0])
    expect_matrices(width)
    centres = np.array([np.add.reduce(column) for column in columns]) / rows
    gappy: list[int] = np.flatnonzero(np.isnan(centres)).tolist()
    for j in gappy:
        centres[j] = np.nan_to_num(np.nansum(columns[j]) / np.isfinite(columns[j]).sum())
    products, sums, squares = np.zeros((3, width, width))
    counts = np.full((width, width), float(rows))
    for part in spans(rows, max(400_000 // width, 1000)):
        block = np.array([column[part] for column in columns]) - centres[:, None]
        if gappy:
            missing = np.isnan(block[gappy])
            block[gappy] = np.where(missing, 0, block[gappy])
            present = np.ones_like(block)
            present[gappy] = ~missing
            counts += present @ present.T - block.shape[1]
            sums[:, gappy] -= block @ missing.T
            squares[:, gappy] -= block**2 @ missing.T
        products += block @ block.T
        sums += block.sum(axis=1, keepdims=True)
    squares += products.diagonal()[:, None]
    spread = squares - sums**2 / counts
    correlations = np.clip((products - sums * sums.T / counts) / np.sqrt(spread) / np.sqrt(spread.T), -1, 1)
    # Where the shared rows hold almost none of a column's spread, the subtractions above have lost its digits.
    lost = spread <= 1e-6 * products.diagonal()[:, None]
    for i, j in np.argwhere(np.triu(lost | lost.T)) if lost.any() else ():
        shared = ~np.isnan(columns[i] + columns[j])
        correlations[i, j] = correlations[j, i] = _pearson(columns[i][shared], columns[j][shared])
    return correlations, counts


def spearman_matrix(columns: Sequence[Array]) -> Array:
    """Each column is sorted once. A pair with different gaps is ranked again, on its shared rows, by counting."""
    ranked, ranks = zip(*in_threads(_ranked, columns, None if len(columns[0]) > SPAN_ROWS else 1), strict=True)
    result = pearson_matrix(ranks)[0]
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
    codes, ranks = _ranked(values)
    return np.where(codes < 0, 0.0, ranks * (2 / len(values)))


def _ranked(values: Array) -> tuple[Array, Array]:
    """Codes of 0 for the smallest value, 1 for the next and -1 for a missing one; and ranks about their mean."""
    missing = np.isnan(values)
    count = len(values) - np.count_nonzero(missing)
    # NumPy's quickest sort gives up on meeting a NaN.
    order = values.argsort() if count == len(values) else np.flatnonzero(~missing)[values[~missing].argsort()]
    ordered, steps = values[order], np.zeros(count, dtype=np.int32)
    np.add.accumulate(ordered[1:] != ordered[:-1], dtype=np.int32, out=steps[1:])
    codes, ranks = np.full(len(values), -1, dtype=np.int32), np.full(len(values), np.nan)
    codes[order], ranks[order] = steps, _mid_ranks(steps)
    return codes, ranks


def _mid_ranks(codes: Array) -> Array:
    """Ranks about their mean, with ties sharing theirs."""
    counts = np.bincount(codes)
    ranks: Array = (counts.cumsum() - (counts + len(codes)) / 2).take(codes)
    return ranks


def _unit_ranks(codes: Array) -> Array:
    ranks = _mid_ranks(codes)
    return np.asarray(ranks / np.linalg.norm(ranks))


def _pearson(first: Array, second: Array) -> float:
    varies = len(first) > 1 and np.ptp(first) > 0 and np.ptp(second) > 0
    return float(np.corrcoef(first, second)[0, 1]) if varies else np.nan
