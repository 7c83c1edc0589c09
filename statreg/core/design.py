"""The design matrix, held as the columns and factor codes it is made from and expanded a few rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from statreg.core.arrays import Array, Rows, rough_centre, take
from statreg.core.memory import require_columns
from statreg.core.parallel import for_each, spans

# Elements in a buffer of expanded rows: large enough to amortise Python's overhead, small enough for the cache.
CHUNK_ELEMENTS = 400_000


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of the form `(values - shift) × coding[codes]`. Either part may be absent; the intercept has neither.

    `codes` gives each row's cell out of `cells`. `coding` is a cells × columns matrix or, for indicator columns,
    the cell that each column stands for.
    """

    columns: Array
    values: Array | None = None
    codes: Array | None = None
    cells: int = 1
    coding: Array | None = None
    shift: float = 0.0

    # False for a subclass whose rows are more than a cell's coding times a value.
    by_cell: ClassVar[bool] = True

    def take(self, rows: Rows) -> "Block":
        values, codes = take(self.values, rows), take(self.codes, rows)
        return Block(self.columns, values, codes, self.cells, self.coding, self.shift)

    def to_columns(self, by_cell: Array) -> Array:
        """Turn sums with a row for each cell into sums with a row for each column."""
        assert self.coding is not None
        result: Array = by_cell[self.coding] if self.coding.ndim == 1 else self.coding.T @ by_cell
        return result

    def to_cells(self, by_column: Array) -> Array:
        """Turn coefficients with a row for each column into effects with a row for each cell."""
        assert self.coding is not None
        if self.coding.ndim == 2:
            effects: Array = self.coding @ by_column
            return effects
        effects = np.zeros((self.cells, *by_column.shape[1:]))
        effects[self.coding] = by_column
        return effects

    def times(self, effect: Any, rows: slice, out: Array) -> None:
        """Write these rows' product with the coefficients, given as `to_cells` gives them or as one number."""
        if self.codes is not None:
            np.take(effect, self.codes[rows], out=out, mode="clip")
            if self.values is not None:
                out *= self.values[rows]
        elif self.values is None:
            out.fill(effect)
        elif self.shift:
            np.subtract(self.values[rows], self.shift, out=out)
            out *= effect
        else:
            np.multiply(self.values[rows], effect, out=out)

    def fill(self, out: Array, rows: Rows) -> None:
        """Write these rows into `out`, which has a row for each of the block's columns."""
        if self.codes is None or self.coding is None:
            if self.values is None:
                out[0] = 1.0
            else:
                np.subtract(self.values[rows], self.shift, out=out[0])
            return
        codes = self.codes[rows]
        if self.coding.ndim == 1:
            # Comparing single bytes is three times quicker than widening the codes.
            cells = self.coding.astype(codes.dtype) if self.cells < 2**7 else self.coding
            out[:] = (cells[:, None] == codes).view(np.uint8)
        else:
            np.take(self.coding.T, codes, axis=1, out=out, mode="clip")
        if self.values is not None:
            out *= self.values[rows]


@dataclass(frozen=True, eq=False)
class Design:
    """An n × p matrix. An intercept, if there is one, is column 0.

    `noise` is each column's relative rounding error, which sets the rank tolerance; None means doubles.
    With `mix`, the matrix is the blocks' columns times `mix`.
    """

    rows: int
    blocks: tuple[Block, ...]
    noise: Array | None = None
    mix: Array | None = None

    @classmethod
    def from_columns(cls, columns: Sequence[Array] | Array, rows: int, *, intercept: bool = False) -> "Design":
        """From vectors of doubles, such as the transpose of a matrix."""
        vectors: list[Array | None] = [*([None] if intercept else []), *columns]
        return cls(rows, tuple(Block(np.array([j]), values) for j, values in enumerate(vectors)))

    @classmethod
    def constant(cls, rows: int) -> "Design":
        """An intercept alone."""
        return cls.from_columns([], rows, intercept=True)

    @cached_property
    def block_width(self) -> int:
        return sum(len(block.columns) for block in self.blocks)

    @property
    def width(self) -> int:
        return self.block_width if self.mix is None else int(self.mix.shape[1])

    @property
    def intercept(self) -> bool:
        return self.mix is None and any(block.values is None and block.codes is None for block in self.blocks[:1])

    def take(self, rows: Rows) -> "Design":
        """A slice of the rows, or the rows at these positions."""
        count = len(range(*rows.indices(self.rows))) if isinstance(rows, slice) else len(rows)
        return Design(count, tuple(block.take(rows) for block in self.blocks), self.noise, self.mix)

    @cached_property
    def _owners(self) -> Array:
        """The block that holds each column."""
        owners = np.repeat(np.arange(len(self.blocks)), [len(block.columns) for block in self.blocks])
        return owners if self._stacking is None else owners[self._stacking]

    def select(self, columns: Array) -> "Design":
        """The columns at these distinct positions, in this order."""
        if self.mix is not None:
            return replace(self, mix=self.mix[:, columns])
        position = np.full(self.width, -1)
        position[columns] = np.arange(len(columns))
        blocks = []
        for block in (self.blocks[i] for i in sorted(set(self._owners[columns].tolist()))):
            moved = position[block.columns]
            stays = moved >= 0
            coding = None if block.coding is None else block.coding[..., stays]
            blocks.append(replace(block, columns=moved[stays], coding=coding))
        return Design(self.rows, tuple(blocks), take(self.noise, columns))

    def join(self, other: "Design") -> "Design":
        """These columns, then the other's."""
        assert self.mix is None and other.mix is None
        moved = (replace(block, columns=block.columns + self.width) for block in other.blocks)
        noise = None
        if self.noise is not None or other.noise is not None:
            noise = np.concatenate(
                [np.zeros(part.width) if part.noise is None else part.noise for part in (self, other)]
            )
        return Design(self.rows, (*self.blocks, *moved), noise)

    def with_intercept(self) -> "Design":
        return self if self.intercept else Design.constant(self.rows).join(self)

    def without_intercept(self) -> "Design":
        return self.select(np.arange(1, self.width)) if self.intercept else self

    def unmixed(self) -> "Design":
        """With any `mix` multiplied out, for code that must join or read the columns."""
        return self if self.mix is None else Design.from_columns(self.dense().T, self.rows)

    def remade(self, columns: Array, mix: Array) -> "Design":
        """With these columns replaced by the matrix times those of `mix`."""
        stays = np.delete(np.arange(self.width), columns)
        kept = (replace(block, columns=stays[block.columns]) for block in self.select(stays).blocks)
        return Design(self.rows, (*kept, *(Block(np.array([j]), self.times(mix[:, j])) for j in columns)))

    def centres(self) -> Array:
        """Roughly the mean of each plain numeric column, and zero for the others."""
        centres = np.zeros(self.width)
        for block in self.blocks:
            if block.codes is None and block.values is not None:
                centres[block.columns[0]] = rough_centre(block.values) - block.shift
        return centres

    def shifted(self, shift: Array) -> "Design":
        """With `shift` taken from the plain numeric columns."""
        blocks = tuple(
            block
            if block.codes is not None or block.values is None
            else Block(block.columns, block.values, shift=block.shift + shift[block.columns[0]])
            for block in self.blocks
        )
        return Design(self.rows, blocks, self.noise, self.mix)

    @cached_property
    def _stacking(self) -> Array | None:
        """Where each column sits when the blocks are stacked in turn; None when that is its own place."""
        order = [j for block in self.blocks for j in block.columns.tolist()]
        return None if order == sorted(order) else np.argsort(order)

    def dense(self, rows: slice = slice(None), scratch: Array | None = None) -> Array:
        """Expand these rows to a Fortran-ordered matrix. For many rows, loop over `chunks()`."""
        count = len(range(*rows.indices(self.rows)))
        require_columns(count, self.block_width)
        stacked = np.empty((self.block_width, count)) if scratch is None else scratch
        fill_blocks(self.blocks, stacked, rows)
        transposed = stacked if self._stacking is None else stacked[self._stacking]
        return (transposed if self.mix is None else self.mix.T @ transposed).T

    def chunks(self) -> Iterator[slice]:
        return iter(spans(self.rows, chunk_rows(self.block_width)))

    def times(self, coefficients: Array) -> Array:
        """The matrix times a vector."""
        if self.mix is not None:
            coefficients = self.mix @ coefficients
        effects = [
            coefficients[block.columns[0]] if block.codes is None else block.to_cells(coefficients[block.columns])
            for block in self.blocks
        ]
        result = np.zeros(self.rows)

        def add_blocks(rows: slice) -> None:
            total = result[rows]
            part = np.empty_like(total)
            for block, effect in zip(self.blocks, effects, strict=True):
                block.times(effect, rows, part)
                total += part

        for_each(add_blocks, spans(self.rows))
        return result


def chunk_rows(width: int) -> int:
    """How many rows of this width to expand at once."""
    return max(CHUNK_ELEMENTS // max(width, 1), 2048)


def fill_blocks(blocks: Sequence[Block], out: Array, rows: Rows) -> None:
    """Stack the blocks' columns as the leading rows of `out`."""
    start = 0
    for block in blocks:
        stop = start + len(block.columns)
        block.fill(out[start:stop], rows)
        start = stop
