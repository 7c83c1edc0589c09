"""Find estimates that are infinite: separation in a binomial model, and cells of all-zero counts."""

from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array, plus, take
from statreg.solvers.crossprod import gram
from statreg.solvers.families import Family
from statreg.solvers.irls import NEGLIGIBLE_STEP, GlmRows, IrlsResult, Observations, WorkingRows, fitted_rows
from statreg.solvers.least_squares import Problem, least_squares, solve
from statreg.solvers.likelihood import maximum_likelihood

# Below this many rows, walking an estimate out towards infinity costs less than looking ahead.
MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Separation:
    """This many `rows` are fitted exactly in the limit. The others say nothing of the coefficients along `directions`.

    `columns` are the coefficients involved, those that carry most of the divergence first.
    """

    rows: int
    directions: Array
    columns: Array


def find_separation(rows: GlmRows, result: IrlsResult) -> Separation | None:
    """For a plain least-squares `Step`.

    Newton's steps stay long only along a direction in which the likelihood rises for ever (Albert and Anderson,
    1984). The rows that such a step pushes towards their own response are the candidates. The proof is that the
    remaining rows leave some coefficients undetermined.
    """
    family = result.family
    if result.drift is None or not family.reaches_bounds or family.link_name in ("identity", "sqrt"):
        return None
    drift, kept, fitted = result.drift, result.solution.kept, fitted_rows(rows, result)
    scale = 1.0 if family.outcome == "binary" else float(rows.sample.response.mean()) or 1.0

    def perfect(pair: tuple[Observations, WorkingRows]) -> Array:
        part, gaps = pair[0], np.abs(pair[0].response - pair[1].mean)
        close = np.flatnonzero(gaps < 1e-3 * scale)
        side = (part.response[close] == family.bounds[1]).astype(float) - (part.response[close] == family.bounds[0])
        pushed = side * part.design.take(close).times(drift) * (-1 if family.link_name == "inverse" else 1)
        # A row that has already arrived is pushed no further.
        return np.compress((pushed > 1e-3) | ((side != 0) & (gaps[close] < 1e-13 * scale)), close)

    def problem(part: Observations, chosen: Array) -> Problem:
        return Problem(part.design.select(kept).take(chosen), np.zeros(len(chosen)), take(part.weights, chosen))

    def others(pair: tuple[Observations, WorkingRows]) -> Problem | None:
        chosen = np.delete(np.arange(pair[0].count), perfect(pair))
        return problem(pair[0], chosen) if len(chosen) else None

    if not (count := fitted.reduce(lambda pair: len(perfect(pair)))):
        return None
    vectors: Array | None = np.eye(len(kept))
    if count < rows.count:
        sample = others(fitted.sample) or problem(rows.sample, np.arange(1))
        vectors = solve(replace(fitted.map(others, sample), count=rows.count - count)).null_space
    if vectors is None:
        return None
    # Spreads only order and scale the directions, so the rows at hand serve.
    part, design = rows.sample, rows.sample.design.select(kept)
    spreads = np.sqrt(gram(design.shifted(design.centres())).diagonal() / design.rows)
    if count == rows.count:
        vectors = vectors / np.where(spreads > 0, spreads, 1)
    directions = np.zeros((part.design.width, vectors.shape[1]))
    directions[kept] = vectors
    order = np.argsort(-np.abs(result.drift[kept]) * spreads, kind="stable")
    return Separation(count, directions, kept[order[vectors[order].any(axis=1)]])


def fit_past_pure_cells(rows: GlmRows, family: Family) -> IrlsResult:
    """`maximum_likelihood`, with a short cut for the commonest separation: a level whose responses all lie on a bound.

    The search would take some twenty ill-conditioned steps to fit such rows. Here it starts with them fitted.
    """
    if not isinstance(rows, Observations) or (sides := _pure_cells(rows, family)) is None or sides.all():
        return maximum_likelihood(rows, family)
    along = least_squares(rows.design, sides)
    if np.abs(along.predict(rows.design) - sides).max() > 1e-9:
        return maximum_likelihood(rows, family)
    rest, pure = maximum_likelihood(rows.take(np.flatnonzero(sides == 0)), family), rows.take(np.flatnonzero(sides))
    gap = max(0.1 * NEGLIGIBLE_STEP / pure.count, 1e-15) * min(1.0, float(rows.response.mean()))
    wanted = family.link(np.where(pure.response == 0, gap, 1 - max(gap, 1e-15)))
    reached = plus(pure.design.times(rest.position), pure.offset)
    start = rest.position + ((wanted - reached) / sides[sides != 0]).max() * np.nan_to_num(along.coefficients)
    return maximum_likelihood(rows, rest.family, start=start, tolerance=NEGLIGIBLE_STEP)


def _pure_cells(rows: Observations, family: Family) -> Array | None:
    """For each row, the factors in whose cell every response is 1, less those in whose cell every one is 0."""
    if rows.count < MANY_ROWS or not family.reaches_bounds or family.has_edge or family.link_name == "cauchit":
        return None
    sides = None
    for block in rows.design.blocks:
        if block.codes is not None and block.values is None:
            codes = block.codes.astype(np.intp)
            sizes, sums = np.bincount(codes), np.bincount(codes, rows.response)
            by_cell = ((sums == sizes) & (family.outcome == "binary")).astype(float) - (sums == 0)
            if by_cell[sizes > 0].any():
                sides = by_cell[codes] if sides is None else sides + by_cell[codes]
    return sides
