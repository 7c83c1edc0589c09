"""Find estimates that are infinite: separation in a binomial model, and cells of all-zero counts."""

from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, take
from statreg.solvers.crossprod import gram
from statreg.solvers.irls import IrlsResult, Observations
from statreg.solvers.least_squares import least_squares


@dataclass(frozen=True, eq=False)
class Separation:
    """`rows` are fitted exactly in the limit. The other rows say nothing of the coefficients along `directions`.

    `columns` are the coefficients involved, those that carry most of the divergence first.
    """

    rows: Array
    directions: Array
    columns: Array


def find_separation(part: Observations, result: IrlsResult) -> Separation | None:
    """For a plain least-squares `Step`.

    Newton's steps stay long only along a direction in which the likelihood rises for ever (Albert and Anderson,
    1984). The rows that such a step pushes towards their own response are the candidates. The proof is that the
    remaining rows leave some coefficients undetermined.
    """
    family = result.family
    if result.drift is None or not family.reaches_bounds or family.link_name in ("identity", "sqrt"):
        return None
    scale = 1.0 if family.outcome == "binary" else float(part.response.mean()) or 1.0
    gaps = np.abs(part.response - result.working.mean)
    close = np.flatnonzero(gaps < 1e-3 * scale)
    side = (part.response[close] == family.bounds[1]).astype(float) - (part.response[close] == family.bounds[0])
    pushed = side * part.design.take(close).times(result.drift) * (-1 if family.link_name == "inverse" else 1)
    perfect = np.zeros(part.count, dtype=bool)
    # A row that has already arrived is pushed no further.
    perfect[close] = (pushed > 1e-3) | ((side != 0) & (gaps[close] < 1e-13 * scale))
    if not perfect.any():
        return None
    kept, others = result.solution.kept, np.flatnonzero(~perfect)
    design = part.design.select(kept)
    vectors: Array | None = np.eye(len(kept))
    if len(others):
        vectors = least_squares(design.take(others), np.zeros(len(others)), take(part.weights, others)).null_space
    if vectors is None:
        return None
    spreads = np.sqrt(gram(design.shifted(design.centres())).diagonal() / design.rows)
    if not len(others):
        vectors = vectors / np.where(spreads > 0, spreads, 1)
    directions = np.zeros((part.design.width, vectors.shape[1]))
    directions[kept] = vectors
    order = np.argsort(-np.abs(result.drift[kept]) * spreads, kind="stable")
    return Separation(np.flatnonzero(perfect), directions, kept[order[vectors[order].any(axis=1)]])
