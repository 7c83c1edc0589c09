"""Weighted cross-products of a design, over blocks of rows, with results that add up.

Numeric columns and narrow factors are expanded a chunk at a time and go to BLAS. A wide factor stays as codes:
its products are sums by cell.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from statreg.core.arrays import Array, product, take
from statreg.core.design import Block, Design, chunk_rows, fill_blocks
from statreg.core.memory import require_square
from statreg.core.parallel import SPAN_ROWS, for_each, in_threads, spans

# Up to this many columns, expanding a factor costs less than summing by its cells.
NARROW_FACTOR = 8
# Up to this many elements, expanding the whole design costs less than any bookkeeping.
SMALL_DESIGN = 60_000


class _Layout:
    """The design's blocks, split into those to expand (`dense`) and those to sum by cell (`grouped`)."""

    def __init__(self, design: Design) -> None:
        self.design, self._buffers = design, threading.local()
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
        """The dense columns of these rows, one column a row. The next call overwrites them."""
        size = rows.stop - rows.start
        if not self.grouped:
            return self.design.dense(rows, self._scratch("columns", self.design.block_width, size)).T
        fill_blocks(self.dense, out := self._scratch("columns", len(self.columns), size), rows)
        return out

    def by_row(self, columns: Array) -> Array:
        """Expanded columns in the order that a sparse product reads them."""
        out = self._scratch("rows", *columns.T.shape)
        np.copyto(out, columns.T)
        return out

    def _scratch(self, name: str, height: int, width: int) -> Array:
        """A thread reuses its buffers. Dask's workers return freed memory at once, and fresh pages are slow."""
        buffers = vars(self._buffers)
        if len(buffers.get(name, ())) <= height * width:
            buffers[name] = np.empty((height + 1) * (width + 1))
        return np.asarray(buffers[name][: height * width].reshape(height, width))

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
        if not layout.grouped:
            return dense, np.empty((0, width))
        return dense, layout.indicators(rows, scale) @ layout.by_row(columns)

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


def transposed_times_each(design: Design, vectors: Array) -> Array:
    """X'V, where V has these vectors as its columns."""
    layout = _Layout(design)

    def chunk_products(rows: slice) -> Array:
        part = np.empty((design.width, len(vectors)))
        part[layout.columns] = layout.expand(rows) @ vectors[:, rows].T
        by_cell = layout.indicators(rows, None) @ vectors[:, rows].T if layout.grouped else part
        for block, cells in layout.cell_ranges():
            part[block.columns] = block.to_columns(by_cell[cells])
        return part

    return sum(in_threads(chunk_products, spans(design.rows, layout.chunk)), np.zeros((design.width, len(vectors))))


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
    sums = (_sums_by_chunk if count <= layout.chunk else _sums_by_column)(layout, scale, clusters, count)
    if not layout.grouped:
        result: Array = sums.T @ sums
        return result
    cells = layout.indicators(slice(0, design.rows), scale)
    owners = np.repeat(clusters.astype(np.int32, copy=False), len(layout.grouped))
    by_cell = sparse.coo_array((cells.data, (cells.indices, owners)), shape=(cells.shape[0], count))
    by_cell = by_cell.toarray() if by_cell.shape[0] * count <= 4 * by_cell.nnz else by_cell.tocsc()
    result, products = layout.assemble(sums.T @ sums, by_cell @ sums), by_cell @ by_cell.T
    products = products.toarray() if sparse.issparse(products) else products
    for (first, above), (second, beside) in itertools.combinations_with_replacement(layout.cell_ranges(), 2):
        _place(result, second.columns, first.columns, second.to_columns(first.to_columns(products[above, beside]).T))
    return result


def _sums_by_chunk(layout: _Layout, scale: Array, clusters: Array, count: int) -> Array:
    """Each cluster's sums of the dense columns, when the clusters are few enough for every chunk to hold them all."""
    from scipy import sparse

    def chunk_sums(rows: slice) -> Array:
        size = rows.stop - rows.start
        summing = sparse.csc_array((scale[rows], clusters[rows], np.arange(size + 1)), shape=(count, size))
        return np.asarray(summing @ layout.by_row(layout.expand(rows)))

    return sum(in_threads(chunk_sums, spans(len(scale), layout.chunk)), np.zeros((count, len(layout.columns))))


def _sums_by_column(layout: _Layout, scale: Array, clusters: Array, count: int) -> Array:
    """The same for many clusters, where only one column's sums stay within the cache."""
    design, clusters = layout.design, clusters.astype(np.intp, copy=False)
    sums = np.zeros((len(layout.columns) if layout.grouped else design.block_width, count))
    places = np.arange(design.block_width)
    if layout.grouped:
        places[layout.columns] = np.arange(len(layout.columns))

    def add_block(block: Block) -> None:
        for rows in spans(design.rows, max(2 * count, chunk_rows(len(block.columns)))):
            block.fill(columns := np.empty((len(block.columns), rows.stop - rows.start)), rows)
            columns *= scale[rows]
            for j, column in zip(places[block.columns], columns, strict=True):
                sums[j] += np.bincount(clusters[rows], column, count)

    for_each(add_block, layout.dense)
    return np.asarray(sums.T if design.mix is None else sums.T @ design.mix)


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
