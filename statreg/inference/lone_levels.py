"""Levels that lie within one cluster or row, whose noise neither a sandwich nor the bootstrap can see.

Residuals sum to zero in each level, so such a level seems to have no error. A column that departs from 0, or from 1,
in one cluster only is such a level too.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Block, Design
from statreg.core.errors import FitWarning, listing, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.partitions import Parts
from statreg.solvers.least_squares import Problem, solve

PROBED_ROWS = 2000


def cell_spans(design: Design, clusters: Array) -> list[Array]:
    """For each cell of each candidate, the greatest cluster and the complement of the least: both merge as maxima."""

    def span(block: Block, base: float, clusters: Array) -> Array:
        rows = slice(None) if block.values is None else block.values != base
        ids, found = clusters[rows], np.full((2, block.cells), np.iinfo(clusters.dtype).min, dtype=clusters.dtype)
        codes = np.zeros(len(ids), dtype=np.intp) if block.codes is None else block.codes[rows]
        np.maximum.at(found[0], codes, ids)
        np.maximum.at(found[1], codes, ~ids)
        return found

    # A few rows clear nearly every cell.
    probe, spans = slice(None, None, 1 + design.rows // PROBED_ROWS), []
    for block, base in _candidates(design):
        found = span(block.take(probe), base, clusters[probe])
        spans.append(found if probe.step == 1 or (found[0] > ~found[1]).all() else span(block, base, clusters))
    return spans


def lone_directions(fit: Any, estimates: Estimates, spans: Sequence[Array], unit: str) -> list[Array]:
    """How lone levels move the coefficients, if any do. `spans` are of the fit's design, over all its rows."""
    alone = [most == ~least for most, least in spans]
    if not any(cells.any() for cells in alone):
        return []
    trainings: Parts[Any] = fit.partitions or Parts(fit.training.design.rows, fit.training)
    encoder = getattr(fit.encoder, "parametric", fit.encoder)
    # One arbitrary mix of the cells stands for them all: only what none of them moves is orthogonal to it.
    generator = np.random.default_rng(0)
    shifts = [cells * generator.uniform(1, 2, len(cells)) for cells in alone]
    problems = trainings.map(partial(_shifted, shifts, len(encoder.names) if estimates.terms else None))
    solution = solve(problems if problems.source else problems.sample)
    size, left = problems.reduce(
        lambda part: np.array([sum_of_squares(part.response - v) for v in (0, solution.predict(part.design))])
    )
    rounding = 1e-14 * size * Covariance(solution.bread, solution.conditioner).matrix.diagonal()
    direction = np.where(solution.coefficients**2 > rounding, solution.coefficients, 0)
    if estimates.terms:
        direction = _by_term(direction, encoder, estimates)
    direction[np.isnan(estimates.values)] = 0
    terms = [term for term, own in estimates.terms.items() if direction[list(own)].any()]
    if left > 1e-9 * size or (estimates.terms and not terms):
        return []
    warn(
        f"Some level of {listing(terms)} lies within a single {unit}, so robust errors for comparisons with that "
        "level are far too small, and get no p-value or limits. Other terms are not affected.",
        FitWarning,
    )
    return [direction]


def _candidates(design: Design) -> list[tuple[Block, float]]:
    """Each block, with the value that it has outside a lone level."""
    blocks = [block for block in design.blocks if block.by_cell and design.mix is None]
    numbers = [block for block in blocks if block.codes is None and block.values is not None]
    return [*((block, 0) for block in blocks if block.codes is not None), *((b, v) for b in numbers for v in (0, 1))]


def _shifted(shifts: Sequence[Array], width: int | None, training: Any) -> Problem:
    """The regression of a shift in the lone cells on the formula's first `width` columns."""
    design, shift = training.design, np.zeros(training.design.rows)
    # Absorbed effects hold the formula's intercept.
    absorbs = width is not None and design.width < width
    for (block, base), by_cell in zip(_candidates(design), shifts, strict=True):
        if by_cell.any() and (width is None or block.columns[0] < width):
            shift += by_cell[0 if block.codes is None else block.codes] * (
                1 if block.values is None else block.values - base
            )
    return Problem(design.with_intercept() if absorbs else design.select(np.arange(width or design.width)), shift, None)


def _by_term(by_column: Array, encoder: Any, estimates: Estimates) -> Array:
    """A model may have each column once for each outcome, and thresholds or nothing in place of the intercept."""
    direction = np.full(len(estimates.values), by_column[0] * encoder.terms.intercept)
    for term, own in estimates.terms.items():
        columns = list(encoder.term_columns.get(term, ()))
        direction[sorted(own)] = np.resize(by_column[columns], len(own))
    return direction
