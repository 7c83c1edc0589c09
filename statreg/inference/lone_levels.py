"""Levels that lie within one cluster or row, whose noise a sandwich covariance cannot see.

Residuals sum to zero in each level, so such a level seems to have no error.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Block, Design
from statreg.core.errors import FitWarning, listing, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.partitions import Parts
from statreg.core.training import WorkingProblem
from statreg.solvers.crossprod import transposed_times

PROBED_ROWS = 2000


def cell_sizes(working: WorkingProblem) -> list[Array]:
    return [np.bincount(codes, minlength=block.cells) for block, codes in _factor_blocks(working)]


def cell_spans(working: WorkingProblem, clusters: Array) -> list[Array]:
    """For each factor's cells, the greatest cluster and the complement of the least: both merge as maxima."""
    spans = []
    for block, codes in _factor_blocks(working):
        span = np.full((2, block.cells), np.iinfo(clusters.dtype).min, dtype=clusters.dtype)
        np.maximum.at(span[0], codes, clusters)
        np.maximum.at(span[1], codes, ~clusters)
        spans.append(span)
    return spans


def lone_in_rows(
    estimates: Estimates, rows: Parts[WorkingProblem], sizes: Sequence[Array], meat: Array, before: Design | None
) -> list[Array]:
    """The directions in which one-row levels move the coefficients. `before` is the design, if since demeaned."""
    known = [] if before is None else _columns_within_one(before, np.arange(rows.count))
    return _understated_directions(estimates, rows, [size == 1 for size in sizes], meat, "row", known)


def lone_in_clusters(
    estimates: Estimates,
    rows: Parts[WorkingProblem],
    spans: Sequence[Array],
    meat: Array,
    unit: str,
    before: tuple[Design, Array] | None,
) -> list[Array]:
    """The same for levels within one cluster. `before` then holds the clusters too."""
    known = [] if before is None else _columns_within_one(*before)
    return _understated_directions(estimates, rows, [most == ~least for most, least in spans], meat, unit, known)


def _columns_within_one(design: Design, clusters: Array) -> list[int]:
    """Those that are zero outside one cluster. Absorbing effects spreads such a column, and hides it."""

    def is_lone(column: Array, ids: Array) -> bool:
        own = ids[column != 0]
        return bool((own == own[:1]).all())

    # A few rows clear nearly every column.
    probe = np.arange(0, design.rows, 1 + design.rows // PROBED_ROWS)
    suspects = [j for j, column in enumerate(design.take(probe).dense().T) if is_lone(column, clusters[probe])]
    return [j for j in suspects if is_lone(design.select(np.array([j])).times(np.ones(1)), clusters)]


def _understated_directions(
    estimates: Estimates,
    rows: Parts[WorkingProblem],
    alone: Sequence[Array],
    meat: Array,
    unit: str,
    known: Sequence[int],
) -> list[Array]:
    """`alone` marks each factor's lone cells, and `known` lists any columns already found to be lone."""
    working = rows.sample
    columns = np.union1d(_lone_columns(estimates, working, meat), np.array(known, dtype=int))
    columns = columns[~np.isnan(estimates.values[columns])]
    directions = list(np.equal.outer(columns, np.arange(len(estimates.values))).astype(float))
    lone = set(columns.tolist())
    for i, ((block, _), cells) in enumerate(zip(_factor_blocks(working), alone, strict=False)):
        if cells.any() and (direction := _direction(rows, i, cells)) is not None:
            directions.append(direction)
            lone.update(block.columns.tolist())
    if terms := [term for term, own in estimates.terms.items() if lone.intersection(own)]:
        warn(
            f"Some level of {listing(terms)} lies within a single {unit}, so robust errors for comparisons with that "
            "level are far too small, and get no p-value or limits. Other terms are not affected.",
            FitWarning,
        )
    return directions


def _factor_blocks(working: WorkingProblem) -> list[tuple[Block, Array]]:
    blocks = working.design.blocks if working.design.mix is None else ()
    return [(block, block.codes) for block in blocks if block.codes is not None and block.values is None]


def _lone_columns(estimates: Estimates, working: WorkingProblem, meat: Array) -> Array:
    """Other columns, such as a 0 or 1 for one treated cluster, show themselves by scores that vanish."""
    conditioner = working.conditioner
    if conditioner.width != len(estimates.values):
        return np.arange(0)
    other = np.isfinite(estimates.covariance.std_errors)
    for block, _ in _factor_blocks(working):
        other[block.columns] = False
    columns = np.flatnonzero(other)
    units = conditioner.restate(np.equal.outer(np.arange(conditioner.width), columns).astype(float))
    inverse = Covariance(working.bread, conditioner).matrix.diagonal()[columns]
    # Under the model, each product is at least the dispersion, which the trace estimates.
    products = np.einsum("ij,ij->j", units, meat @ units) * inverse
    return np.asarray(columns[np.abs(products) * len(meat) < 1e-11 * np.sum(working.bread * meat)])


def _direction(rows: Parts[WorkingProblem], factor: int, cells: Array) -> Array | None:
    """How the coefficients follow a shift in these cells, or None if they cannot, as under a penalty."""
    # One arbitrary mix of the cells stands for them all: only what none of them moves is orthogonal to it.
    shifts = cells * np.random.default_rng(0).uniform(1, 2, len(cells))
    sums = rows.reduce(partial(_shifted_sums, factor, shifts))
    moves = rows.sample.bread @ sums[1:]
    if abs(moves @ sums[1:] - sums[0]) > 1e-6 * sums[0]:
        return None
    return np.nan_to_num(rows.sample.conditioner.restore(np.where(_material(rows.sample, moves, sums[0]), moves, 0)))


def _material(working: WorkingProblem, moves: Array, size: float) -> Array:
    """Which moves are more than rounding error, whatever their columns' units."""
    return np.asarray(moves**2 > 1e-16 * size * working.bread.diagonal())


def _shifted_sums(factor: int, shifts: Array, working: WorkingProblem) -> Array:
    """The shift's weighted sum of squares, then its products with the columns."""
    shift = shifts[_factor_blocks(working)[factor][1]]
    weighted = shift if working.weights is None else shift * working.weights
    return np.append(weighted @ shift, transposed_times(working.conditioned, weighted))
