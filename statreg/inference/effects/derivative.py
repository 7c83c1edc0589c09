"""For each row, two values of a predictor between which the model's secant is its slope there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, Rows

FIRST_STEP = 1e-4
WIDE_STEP = 0.25
_SHRINK, _ROUNDS = 30.0, 10


@dataclass(frozen=True, eq=False)
class Secants:
    """`undefined` marks rows whose slope is infinite or does not exist."""

    low: Array
    high: Array
    undefined: Array


def refine(
    predict: Callable[[Rows, Array], Array], x: Array, step: float, below: Array, here: Array, above: Array
) -> Secants | None:
    """None if `x ± step`, where the model gives `below` and `above`, serves every row.

    The step shrinks where the slopes on the two sides disagree, as for a log near zero. If they go on disagreeing,
    the row is at a kink and takes their mean, or at a jump or the edge of a domain and takes the side that is steady.
    """
    here = _columns(here)
    left, right = (here - _columns(below)) / step, (_columns(above) - here) / step
    sample = np.abs(right[:: max(1, len(x) // 999)])
    floor = 1e-4 * float(np.median(sample[np.isfinite(sample)])) if np.isfinite(sample).any() else 0.0

    def agree(one: Array, other: Array, rows: Rows) -> Array:
        rounding = 16 * np.finfo(float).eps * np.abs(here[rows]) / step
        gap = np.abs(one - other)
        return np.asarray((np.isfinite(gap) & (gap <= 1e-3 * np.abs(one) + floor + rounding)).all(axis=1))

    rows = np.flatnonzero(~agree(left, right, slice(None)) & np.isfinite(here).all(axis=1) & ~np.isnan(x))
    if not len(rows):
        return None
    low, high, undefined = x - step, x + step, np.zeros(len(x), dtype=bool)
    left, right, smallest = left[rows], right[rows], 1e-13 * np.abs(x)
    for _ in range(_ROUNDS):
        step /= _SHRINK
        down, up = x[rows] - step, x[rows] + step
        new_left = (here[rows] - _columns(predict(rows, down))) / (x[rows] - down)[:, None]
        new_right = (_columns(predict(rows, up)) - here[rows]) / (up - x[rows])[:, None]
        smooth = agree(new_left, new_right, rows)
        use_left, use_right = smooth | agree(new_left, left, rows), smooth | agree(new_right, right, rows)
        low[rows], high[rows] = np.where(use_left, down, x[rows]), np.where(use_right, up, x[rows])
        open_ = ~(use_left | use_right)
        undefined[rows] = open_
        open_ &= step / _SHRINK > smallest[rows]
        rows, left, right = rows[open_], new_left[open_], new_right[open_]
        if not len(rows):
            break
    return Secants(low, high, undefined)


def _columns(values: Array) -> Array:
    return values.reshape(len(values), -1)
