"""Cross-products of a design that holds smooths, without expanding them.

Within a pair of cells, the product of two blocks is a small table of weighted moments of their positions. Summing those
takes 16 multiplications a row for two curves, however many knots they have.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from statreg.core.arrays import Array, take
from statreg.core.design import Block, Design, fill_blocks
from statreg.core.parallel import for_each, in_threads, spans
from statreg.core.pieces import POWERS, PieceBlock
from statreg.solvers.crossprod import NARROW_FACTOR

CHUNK_ROWS = 16_384
# Up to this many elements, BLAS on the whole matrix costs less than the bookkeeping.
SMALL_DESIGN = 120_000


@dataclass(frozen=True, eq=False)
class _Part:
    """A block summed by its cells or, with `cells` None, any blocks expanded to plain columns."""

    blocks: tuple[Block, ...]
    cells: int | None = None

    @cached_property
    def columns(self) -> Array:
        return np.concatenate([np.arange(0), *(block.columns for block in self.blocks)])

    @cached_property
    def depth(self) -> int:
        """How many numbers a row holds."""
        return len(self.columns) if self.cells is None else POWERS ** len(getattr(self.blocks[0], "positions", ()))

    @property
    def size(self) -> int:
        return (self.cells or 1) * self.depth

    def numbers(self, rows: slice) -> Array:
        block = self.blocks[0]
        if isinstance(block, PieceBlock) and len(self.blocks) == 1:
            return block.expanded(rows).T if self.cells is None else block.powers(rows)
        out = np.ones((self.depth, rows.stop - rows.start))
        if self.cells is None:
            fill_blocks(self.blocks, out, rows)
        elif block.values is not None:
            out[0] = block.values[rows]
        return out

    def to_columns(self, sums: Array) -> Array:
        return sums if self.cells is None else self.blocks[0].to_columns(sums)

    def to_cells(self, matrix: Array) -> Array:
        return matrix if self.cells is None else self.blocks[0].to_cells(matrix)


class _Chunk:
    """Each part's numbers on some rows, worked out once."""

    def __init__(self, rows: slice) -> None:
        self.rows, self.count = rows, rows.stop - rows.start
        self._numbers: dict[_Part, Array] = {}
        self._by_row: dict[_Part, Array] = {}
        self._pointers = np.arange(self.count + 1, dtype=np.int32)

    def numbers(self, part: _Part) -> Array:
        if part not in self._numbers:
            self._numbers[part] = part.numbers(self.rows)
        return self._numbers[part]

    def by_row(self, part: _Part) -> Array:
        if part not in self._by_row:
            self._by_row[part] = np.ascontiguousarray(self.numbers(part).T)
        return self._by_row[part]

    def scatterers(self, parts: list[_Part], entries: Array, *, transposed: bool = False) -> Iterator[Any]:
        """For each row of `entries`, a sparse matrix that puts them in the parts' joint cells."""
        codes, cells = np.zeros(self.count, dtype=np.int32), 1
        for part in parts:
            if part.cells is not None:
                codes *= part.cells
                codes += take(part.blocks[0].codes, self.rows)
                cells *= part.cells
        kind, shape = (sparse.csr_array, (self.count, cells)) if transposed else (sparse.csc_array, (cells, self.count))
        matrix = kind((entries[0], codes, self._pointers), shape)
        for row in entries:
            matrix.data = row
            yield matrix


def _parts(design: Design) -> list[_Part]:
    assert design.mix is None
    rows, plain, parts = min(design.rows, CHUNK_ROWS), [], []
    for block in design.blocks:
        part = _Part((block,), block.cells)
        few_cells = part.depth > 1 and block.cells * max(part.depth, 16) < rows
        worth_cells = len(block.columns) > NARROW_FACTOR if block.by_cell else few_cells
        if worth_cells and design.rows * design.width > SMALL_DESIGN:
            parts.append(part)
        else:
            plain.append(block)
    return [_Part(tuple(plain)), *parts] if plain else parts


def _pairs(design: Design) -> list[tuple[_Part, _Part]]:
    """The shallower part comes first. Where a pair has too many joint cells, its narrower part is expanded."""
    parts, pairs = _parts(design), []
    expanded = {part: _Part(part.blocks) for part in parts}
    for first, second in itertools.combinations_with_replacement(parts, 2):
        narrow, wide = sorted((first, second), key=lambda part: len(part.columns))
        roomy = max(16 * min(design.rows, CHUNK_ROWS), 4 * len(narrow.columns) * len(wide.columns))
        if first is not second and first.cells and second.cells and first.size * second.size > roomy:
            narrow = expanded[narrow]
        pairs.append((narrow, wide) if narrow.depth <= wide.depth else (wide, narrow))
    return pairs


def _chunks(design: Design, pairs: list[tuple[_Part, _Part]]) -> list[slice]:
    deepest = max(second.depth for _, second in pairs)
    return spans(design.rows, min(CHUNK_ROWS, max(2048, 64 * CHUNK_ROWS // deepest)))


def banded_gram(design: Design, weights: Array | None = None) -> Array:
    """X'WX, for weights of any sign."""
    pairs = _pairs(design)

    def moments(rows: slice) -> list[Array]:
        chunk, tables, weighted = _Chunk(rows), [], {}
        for first, second in pairs:
            if first not in weighted:
                weighted[first] = chunk.numbers(first) if weights is None else chunk.numbers(first) * weights[rows]
            if first.cells is None and second.cells is None:
                tables.append(weighted[first] @ chunk.numbers(second).T)
                continue
            scatterers = chunk.scatterers([first] if first is second else [first, second], weighted[first])
            tables.append(np.array([scatter @ chunk.by_row(second) for scatter in scatterers]))
        return tables

    by_chunk = in_threads(moments, _chunks(design, pairs))
    totals = next(by_chunk)
    for tables in by_chunk:
        for total, table in zip(totals, tables, strict=True):
            total += table
    result = np.empty((design.width, design.width))
    for (first, second), table in zip(pairs, totals, strict=True):
        if first is second and first.cells is not None:
            coding = first.to_cells(np.eye(len(first.columns))).reshape(first.cells, first.depth, -1)
            product = first.to_columns((table.swapaxes(0, 1) @ coding).reshape(first.size, -1))
        else:
            table = table.reshape(first.depth, first.cells or 1, -1).swapaxes(0, 1).reshape(first.size, -1)
            product = second.to_columns(first.to_columns(table).T).T
        result[first.columns[:, None], second.columns] = product
        result[second.columns[:, None], first.columns] = product.T
    return result


def banded_transposed_times(design: Design, vector: Array) -> Array:
    """X'v."""
    parts = _parts(design)

    def sums(rows: slice) -> Array:
        chunk, result = _Chunk(rows), np.empty(design.width)
        for part in parts:
            if part.cells is None:
                result[part.columns] = chunk.numbers(part) @ vector[rows]
            else:
                by_cell = [scatter @ vector[rows] for scatter in chunk.scatterers([part], chunk.numbers(part))]
                result[part.columns] = part.to_columns(np.ravel(by_cell, order="F"))
        return result

    return sum(in_threads(sums, spans(design.rows, CHUNK_ROWS)), np.zeros(design.width))


def column_means(design: Design) -> Array:
    return banded_transposed_times(design, np.full(design.rows, 1 / design.rows))


def banded_quadratic_forms(design: Design, matrix: Array) -> Array:
    """x'Mx for each row x and a symmetric M."""
    pairs, tables = _pairs(design), []
    for first, second in pairs:
        table = first.to_cells(second.to_cells(matrix[second.columns[:, None], first.columns]).T)
        table = table.reshape(first.cells or 1, first.depth, second.cells or 1, second.depth)
        table = np.einsum("cicj->icj", table) if first is second else 2 * table.swapaxes(0, 1)
        tables.append(np.ascontiguousarray(table).reshape(first.depth, -1, second.depth))
    result = np.zeros(design.rows)

    def forms(rows: slice) -> None:
        chunk, partial = _Chunk(rows), {}
        for (first, second), table in zip(pairs, tables, strict=True):
            if second not in partial:
                partial[second] = np.zeros((chunk.count, second.depth))
            if first.cells is None and second.cells is None:
                partial[second] += chunk.numbers(first).T @ table[:, 0]
                continue
            parts = [first] if first is second else [first, second]
            for gather, by_cell in zip(
                chunk.scatterers(parts, chunk.numbers(first), transposed=True), table, strict=True
            ):
                partial[second] += gather @ by_cell
        for part, total in partial.items():
            result[rows] += np.einsum("ij,ij->i", total, chunk.by_row(part))

    for_each(forms, _chunks(design, pairs))
    return result


def expanded_if_small(design: Design) -> Design:
    """For a design that will be passed over many times."""
    if design.rows * design.width > SMALL_DESIGN:
        return design
    return Design(design.rows, (PieceBlock.from_matrix(design.dense()),))
