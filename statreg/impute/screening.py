"""Choose among predictors when a column has too few observed rows for them all."""

import numpy as np

from statreg.core.arrays import Array

# Coefficients in one model: beyond this, a sweep's time grows with their cube.
MOST_COEFFICIENTS = 600
ROWS_PER_LOG_ODDS = 3
# Every column may have this many predictors, if it has twice as many observed rows.
USUAL_PREDICTORS = 25


def most_predictors(rows: int, equations: int) -> int:
    """`equations` is the number of log odds that share the rows, or 0 for a linear model."""
    if not equations:
        return max(1, min(max(rows // 2, min(rows - 4, USUAL_PREDICTORS // 2)), MOST_COEFFICIENTS))
    affordable = min(rows // ROWS_PER_LOG_ODDS, MOST_COEFFICIENTS) // equations
    return max(1, affordable, min(USUAL_PREDICTORS, rows // 2, MOST_COEFFICIENTS // equations))


def strongest(gram: Array, candidates: Array, forced: Array, targets: slice, most: int) -> Array:
    """Forward selection by the targets' explained sum of squares. The `forced` columns, the intercept first, go in.

    Picking a few out of many would favour noise, so then a predictor must also lower AIC.
    """
    left, cross = gram.diagonal().copy(), gram[targets].copy()
    is_open = np.isin(np.arange(len(gram)), candidates)
    roots = np.zeros((len(forced) + most, len(gram)))
    chosen: list[int] = []
    penalty = 2 if len(candidates) > 2 * most else 0
    for turn in range(len(roots)):
        is_open &= left > 1e-8 * gram.diagonal()
        if turn < len(forced):
            column = int(forced[turn])
            if left[column] <= 1e-8 * gram[column, column]:
                continue
        else:
            gains = np.where(is_open, (cross**2).sum(axis=0) / left, 0.0)
            column = int(gains.argmax())
            if len(chosen) > most or gains[column] * (gram[0, 0] - len(chosen)) <= penalty * abs(left[targets].sum()):
                break
        roots[turn] = root = (gram[column] - roots[:turn, column] @ roots[:turn]) / np.sqrt(left[column])
        cross -= np.outer(root[targets], root)
        left -= root**2
        chosen.append(column)
    return np.union1d(chosen, forced)
