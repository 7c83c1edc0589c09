"""Weighted cross-products of a design, over blocks of rows, with results that add up.

Numeric columns and narrow factors are expanded a chunk at a time and go to BLAS. A wide factor stays as codes:
its products are sums by cell.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from statreg.core.arrays import Array, product, take
from statreg.core.design import Block, Design, chunk_rows, fill_blocks
from statreg.core.memory import require_square
from statreg.core.parallel import SPAN_ROWS, for_each, in_threads, spans

# Up to this many columns, expanding a factor costs less than summing by its cells.
NARROW_FACTOR = 5
# Up to this many elements, expanding the whole design costs less than any bookkeeping.
SMALL_DESIGN = 60_000


class _Layout:
    """The design's blocks, split into those to expand (`dense`) and those to sum by cell (`grouped`)."""

    def __init__(self, design: Design) -> None:
        self.design = design
        expand_all = design.mix is not None or design.rows * design.width <= SMALL_DESIGN
        self.grouped = [] if expand_all else [b for b in design.blocks if b.by_cell and len(b.columns) > NARROW_FACTOR]
        self.dense = [block for block in design.blocks if block not in self.grouped]
        if self.grouped:
            self.columns = np.concatenate([np.arange(0), *(block.columns for block in self.dense)])
        else:
            self.columns = np.arange(design.width)
        self.starts = np.cumsum([0, *(block.cells for block in self.grouped)])
        self.chunk = min(chunk_rows(len(self.columns) if self.grouped else design.block_width), SPAN_ROWS)

    def expand(self, rows: slice) -> Array:
        """The dense columns of these rows, one column a row."""
        if not self.grouped:
            return self.design.dense(rows).T
        out = np.empty((len(self.columns), rows.stop - rows.start))
        fill_blocks(self.dense, out, rows)
        return out

    def indicators(self, rows: slice, weights: Array | None) -> Any:
        """A sparse cells × rows matrix of all grouped blocks, times the weights of these rows."""
        from scipy import sparse

        shape = (rows.stop - rows.start, len(self.grouped))
        cells, entries = np.empty(shape, dtype=np.int32), np.empty(shape)
        for i, block in enumerate(self.grouped):
            np.add(_codes(block)[rows], np.int32(self.starts[i]), out=cells[:, i], casting="unsafe")
            entry = product(weights, take(block.values, rows))
            entries[:, i] = 1.0 if entry is None else entry
        pointers = np.arange(0, cells.size + 1, shape[1], dtype=np.int32)
        return sparse.csc_array((entries.ravel(), cells.ravel(), pointers), shape=(self.starts[-1], shape[0]))

    def cell_ranges(self) -> list[tuple[Block, slice]]:
        return [(block, slice(*self.starts[i : i + 2])) for i, block in enumerate(self.grouped)]

    def assemble(self, dense: Array, cross: Array) -> Array:
        """Place the dense × dense and cells × dense products in a p × p matrix."""
        if not self.grouped:
            return dense
        result = np.zeros((self.design.width,) * 2)
        result[np.ix_(self.columns, self.columns)] = dense
        for block, cells in self.cell_ranges():
            _place(result, block.columns, self.columns, block.to_columns(cross[cells]))
        return result


def gram(design: Design, weights: Array | None = None) -> Array:
    """X'WX. The weights may have any sign."""
    require_square(design.width)
    layout = _Layout(design)
    width = len(layout.columns)
    # BLAS halves the work when it multiplies a matrix by its own transpose.
    signed = weights is not None and bool(weights.min(initial=0) < 0)

    def chunk_products(rows: slice) -> tuple[Array, Array]:
        columns, scale = layout.expand(rows), take(weights, rows)
        if scale is not None and not signed:
            scale = np.sqrt(scale)
            columns *= scale
        dense = (columns * scale if signed else columns) @ columns.T
        return dense, layout.indicators(rows, scale) @ columns.T if layout.grouped else np.empty((0, width))

    dense, cross = np.zeros((width, width)), np.zeros((layout.starts[-1], width))
    for dense_part, cross_part in in_threads(chunk_products, spans(design.rows, layout.chunk)):
        dense += dense_part
        cross += cross_part
    result = layout.assemble(dense, cross)
    pairs = list(itertools.combinations_with_replacement(layout.grouped, 2))
    _run(partial(_place_grouped_product, result, weights), pairs, design.rows)
    return result


def _place_grouped_product(result: Array, weights: Array | None, pair: tuple[Block, Block]) -> None:
    first, second = pair
    same_cells = first.codes is second.codes
    size = first.cells if same_cells else first.cells * second.cells
    sums = np.zeros(size)
    for rows in spans(len(_codes(first)), max(SPAN_ROWS, 4 * size)):
        cells = _codes(first)[rows].astype(np.intp)
        if not same_cells:
            cells *= second.cells
            cells += _codes(second)[rows]
        entries = product(take(weights, rows), take(first.values, rows), take(second.values, rows))
        sums += np.bincount(cells, entries, minlength=size)
    if first is second and first.coding is not None and first.coding.ndim == 1:
        result[first.columns, first.columns] = sums[first.coding]
        return
    table = np.diag(sums) if same_cells else sums.reshape(first.cells, second.cells)
    _place(result, second.columns, first.columns, second.to_columns(first.to_columns(table).T))


def transposed_times(design: Design, vector: Array) -> Array:
    """X'v."""
    layout = _Layout(design)

    def chunk_product(rows: slice) -> Array:
        part = np.zeros(design.width)
        part[layout.columns] = layout.expand(rows) @ vector[rows]
        for block in layout.grouped:
            entries = product(vector[rows], take(block.values, rows))
            part[block.columns] = block.to_columns(np.bincount(_codes(block)[rows], entries, minlength=block.cells))
        return part

    return sum(in_threads(chunk_product, spans(design.rows, layout.chunk)), np.zeros(design.width))


def row_quadratic_forms(design: Design, matrix: Array) -> Array:
    """x'Mx for each row x and a symmetric M: leverages, and the variances of predictions."""
    layout = _Layout(design)
    dense = matrix[np.ix_(layout.columns, layout.columns)]
    cross = [2 * block.to_cells(matrix[np.ix_(block.columns, layout.columns)]) for block in layout.grouped]
    pairs = list(itertools.combinations_with_replacement(layout.grouped, 2))
    tables = [
        (1 if first is second else 2) * first.to_cells(second.to_cells(matrix[np.ix_(second.columns, first.columns)]).T)
        for first, second in pairs
    ]
    result = np.empty(design.rows)

    def chunk_forms(rows: slice) -> None:
        columns = layout.expand(rows)
        total = np.einsum("ji,ji->i", dense @ columns, columns)
        for block, by_cell in zip(layout.grouped, cross, strict=True):
            part = np.einsum("ij,ji->i", by_cell.take(_codes(block)[rows], axis=0), columns)
            total += product(part, take(block.values, rows))
        for (first, second), table in zip(pairs, tables, strict=True):
            part = table[_codes(first)[rows], _codes(second)[rows]]
            total += product(part, take(first.values, rows), take(second.values, rows))
        result[rows] = total

    for_each(chunk_forms, spans(design.rows, layout.chunk))
    return result


def cluster_gram(design: Design, scale: Array, clusters: Array, count: int) -> Array:
    """S'S, where row g of S sums `scale × design row` over cluster g."""
    from scipy import sparse

    layout = _Layout(design)
    # In cluster order, a chunk of rows touches a run of clusters, however many there are in all.
    few = count <= layout.chunk
    order = None if few else np.argsort(clusters, kind="stable")

    def chunk_sums(rows: slice) -> tuple[int, Array]:
        chosen = rows if order is None else order[rows]
        ids = clusters[chosen]
        low, size = 0 if few else int(ids[0]), len(ids)
        shape = (count if few else int(ids[-1]) - low + 1, size)
        summing = sparse.csc_array((scale[chosen], ids - low, np.arange(size + 1)), shape=shape)
        if not layout.grouped:
            return low, summing @ design.take(chosen).dense()
        columns = np.empty((len(layout.columns), size))
        fill_blocks(layout.dense, columns, chosen)
        return low, summing @ columns.T

    sums = np.zeros((count, len(layout.columns)))
    for low, part in in_threads(chunk_sums, spans(design.rows, layout.chunk)):
        sums[low : low + len(part)] += part
    if not layout.grouped:
        result: Array = sums.T @ sums
        return result
    membership = sparse.csr_array((scale, clusters, np.arange(design.rows + 1)), shape=(design.rows, count))
    by_cell = layout.indicators(slice(0, design.rows), None).tocsr() @ membership
    if by_cell.nnz > 0.05 * by_cell.shape[0] * count:
        by_cell = by_cell.toarray()
    result = layout.assemble(sums.T @ sums, by_cell @ sums)
    for (first, above), (second, beside) in itertools.combinations_with_replacement(layout.cell_ranges(), 2):
        table = by_cell[above] @ by_cell[beside].T
        table = table.toarray() if sparse.issparse(table) else table
        _place(result, second.columns, first.columns, second.to_columns(first.to_columns(table).T))
    return result


def _codes(block: Block) -> Array:
    assert block.codes is not None
    return block.codes


def _place(matrix: Array, rows: Array, columns: Array, part: Array) -> None:
    matrix[np.ix_(rows, columns)] = part
    matrix[np.ix_(columns, rows)] = part.T


def _run(task: Callable[[Any], None], items: Sequence[Any], rows: int) -> None:
    if rows > SPAN_ROWS:
        for_each(task, items)
    else:
        for item in items:
            task(item)
