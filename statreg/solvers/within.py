"""Least squares with absorbed effects: take the effects out of every column, and fit what is left."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, rough_centre, sum_of_squares
from statreg.core.design import Block, Design
from statreg.core.memory import require_columns
from statreg.core.parallel import SPAN_ROWS, in_threads
from statreg.solvers.absorb import Absorber
from statreg.solvers.least_squares import DOUBLE_NOISE, Solution, least_squares, refuse_surplus_columns

# The share of a column's spread that iterative absorbing may leave behind.
ABSORBING_NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Demeaned:
    """A design less its effects. `effects` holds a levels × columns matrix for each factor.

    A column that the effects absorb is exactly zero here. `spreads` are the columns' typical sizes beforehand.
    """

    design: Design
    effects: list[Array]
    spreads: Array


@dataclass(frozen=True, eq=False)
class WithinSolution:
    absorber: Absorber
    columns: Demeaned
    slopes: Solution
    effects: list[Array]
    response: Array
    residuals: Array

    def null_direction(self) -> tuple[Array, list[Array]]:
        """A random change to the slopes and effects that moves no training row, and moves inestimable rows by ~1."""
        change = np.zeros(self.columns.design.width)
        if (vectors := self.slopes.null_space) is not None:
            sizes = self.columns.spreads @ np.abs(vectors)
            change = vectors @ (np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1))
        pairs = zip(self.absorber.null_effects(), self.columns.effects, strict=True)
        return change, [own - by_column @ change for own, by_column in pairs]


def demean(absorber: Absorber, design: Design) -> Demeaned:
    require_columns(design.rows, design.width)
    weights, total = absorber.weights, float(absorber.totals[0].sum())

    def one(j: int) -> tuple[Array, list[Array], float, float]:
        column = column_of(design, j)
        left, effects = absorber.absorb(column, j)
        size = np.sqrt(sum_of_squares(column, weights) / total)
        sample = column[:: max(1, len(column) // 1000)]
        spread = min(size, np.abs(sample - rough_centre(sample)).max() or size)
        rounding = DOUBLE_NOISE if design.noise is None else max(DOUBLE_NOISE, design.noise[j])
        error, remaining = ABSORBING_NOISE * spread + rounding * size, np.sqrt(sum_of_squares(left, weights) / total)
        if remaining <= error:
            return np.zeros_like(left), effects, spread, 0.0
        return left, effects, spread, error / remaining

    parts = list(in_threads(one, range(design.width), None if design.rows > SPAN_ROWS else 1))
    blocks = tuple(Block(np.array([j]), part[0]) for j, part in enumerate(parts))
    effects = [
        np.array([part[1][i] for part in parts]).reshape(design.width, len(levels)).T
        for i, levels in enumerate(absorber.totals)
    ]
    noise = np.array([part[3] for part in parts])
    return Demeaned(Design(design.rows, blocks, noise), effects, np.array([part[2] for part in parts]))


def within_least_squares(absorber: Absorber, design: Design, response: Array) -> WithinSolution:
    """The design has no intercept."""
    refuse_surplus_columns(design.width, design.rows)
    both = demean(absorber, design.join(Design.from_columns([response], design.rows)))
    columns = Demeaned(
        both.design.select(np.arange(design.width)), [effect[:, :-1] for effect in both.effects], both.spreads[:-1]
    )
    left = column_of(both.design, design.width)
    slopes = least_squares(columns.design, left, absorber.weights)
    combination = np.append(-np.nan_to_num(slopes.coefficients), 1)
    effects = [effect @ combination for effect in both.effects]
    return WithinSolution(absorber, columns, slopes, effects, left, both.design.times(combination))


def column_of(design: Design, j: int) -> Array:
    """A plain numeric column is shared, not copied."""
    single = design.select(np.array([j]))
    block = single.blocks[0]
    if single.mix is None and block.codes is None and block.values is not None and not block.shift:
        return block.values
    return single.dense()[:, 0]


def columns_of(design: Design) -> Iterator[Array]:
    """One at a time, so that a large factor's indicators are never all held."""
    return (column_of(design, j) for j in range(design.width))
