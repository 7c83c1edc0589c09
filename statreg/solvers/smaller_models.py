"""Many GLMs at once, each lacking a few of one fit's columns. They share its information matrix, so none forms its own.

The steps are Newton's in that matrix, with the lengths of Barzilai and Borwein (1988).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import chunk_rows
from statreg.core.parallel import in_threads, spans
from statreg.solvers.families import Family
from statreg.solvers.irls import CACHE_ROWS, Observations

MOST_ROUNDS = 12
# Of the deviance that a model has still to lose, as a share of the dispersion plus its gap to the reference.
TOLERANCE = 1e-10
# Expanding factors into more columns than this for each model costs more than separate fits.
MOST_COLUMNS_EACH = 12


def fits_without(
    rows: Observations, family: Family, position: Array, inverse: Array, reference: float, groups: Sequence[Array]
) -> tuple[Array, Array]:
    """The deviance and coefficients without each group of columns. A deviance of NaN needs a fit of its own.

    `position` is near the coefficients with all columns, and `inverse` their covariance before any dispersion.
    `reference` is the deviance that the models are to be compared with.
    """
    found, positions = np.full(len(groups), np.nan), np.tile(position, (len(groups), 1))
    if rows.design.width - len(rows.design.blocks) > MOST_COLUMNS_EACH * len(groups):
        return found, positions
    widths, columns = np.array([len(group) for group in groups]), np.concatenate(groups)
    owners = np.repeat(np.arange(len(groups)), widths)
    pulls = np.vstack([np.linalg.solve(inverse[group][:, group], inverse[group]) for group in groups])

    def constrained(vectors: Array) -> Array:
        vectors = vectors - np.add.reduceat(vectors[owners, columns, None] * pulls, widths.cumsum() - widths)
        vectors[owners, columns] = 0
        return vectors

    positions = constrained(positions)
    live, lengths = np.arange(len(groups)), np.ones(len(groups))
    deviances, scores, steps = found.copy(), np.zeros(positions.shape), np.zeros(positions.shape)
    for turn in range(MOST_ROUNDS):
        earlier_scores, earlier_steps = scores.copy(), steps
        deviances[live], scores[live] = _deviances_and_scores(rows, family, positions[live])
        steps = constrained(scores @ inverse)
        if turn:
            change = earlier_scores - scores
            lengths *= np.vecdot(earlier_steps, change) / np.vecdot(earlier_steps - steps, change)
        gains = lengths * np.vecdot(scores, steps)
        settled = np.abs(gains[live]) <= TOLERANCE * (reference / rows.count + np.abs(deviances[live] - reference))
        found[live[settled]] = (deviances - gains)[live[settled]]
        positions[live] += lengths[live, None] * steps[live]
        live = live[~settled & np.isfinite(deviances[live]) & (lengths[live] > 0.1) & (lengths[live] < 100)]
        if not len(live):
            break
    return found, positions


def _deviances_and_scores(rows: Observations, family: Family, positions: Array) -> tuple[Array, Array]:
    chunks = spans(rows.count, np.clip(CACHE_ROWS // len(positions), 512, chunk_rows(rows.design.width)))
    sums = sum(in_threads(partial(_chunk_sums, rows, family, positions), chunks), np.zeros(1))
    return sums[:, -1], sums[:, :-1]


def _chunk_sums(rows: Observations, family: Family, positions: Array, chunk: slice) -> Array:
    matrix = rows.design.dense(chunk)
    predictors = positions @ matrix.T
    if rows.offset is not None:
        predictors += rows.offset[chunk]
    at = family.linearise(np.tile(rows.response[chunk], len(positions)), predictors.ravel())
    scores, deviances = (at.weights * at.residuals).reshape(predictors.shape), at.deviances.reshape(predictors.shape)
    if rows.weights is not None:
        scores, deviances = scores * rows.weights[chunk], deviances * rows.weights[chunk]
    return np.column_stack([scores @ matrix, deviances.sum(axis=1)])
