"""The QR triangle of a weighted design, over blocks of rows, with results that stack."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array, product
from statreg.core.design import Block, Design, chunk_rows
from statreg.core.parallel import in_threads, spans
from statreg.solvers.triangular import qr_triangle

# Up to this many multiplications, expanding a factor costs less than projecting it out.
SMALL_EXPANSION = 3_000_000


def design_triangle(design: Design, weights: Array | None) -> Array:
    """R with R'R = X'WX, to the accuracy of Householder's method."""
    roots = None if weights is None else np.sqrt(weights)
    by_factor: dict[int, list[Block]] = {}
    for block in design.blocks:
        if block.by_cell and block.codes is not None:
            by_factor.setdefault(id(block.codes), []).append(block)
    widest = max(by_factor.values(), key=_width, default=[])
    large = design.rows * design.width**2 > SMALL_EXPANSION and design.rows > 2 * design.width
    if large and 3 * _width(widest) >= max(design.width, 48 * len(widest)):
        return qr_triangle(_rows_by_cell(design, roots, widest))
    return _chunked_triangle(design, functools.partial(_weighted_rows, design, roots))


def _width(blocks: list[Block]) -> int:
    return sum(len(block.columns) for block in blocks)


def stack_triangles(upper: Array, lower: Array) -> Array:
    """The triangle of two sets of rows together."""
    width = len(upper)
    stacked: Array = lapack.dtpqrt(width, min(32, width), upper, lower)[0]
    return stacked


def _chunks(design: Design) -> list[slice]:
    return spans(design.rows, max(chunk_rows(design.width) // 2, 4 * design.width))


def _chunked_triangle(design: Design, matrix_of: Callable[[slice], Array]) -> Array:
    return functools.reduce(stack_triangles, in_threads(lambda rows: qr_triangle(matrix_of(rows)), _chunks(design)))


def _weighted_rows(design: Design, roots: Array | None, rows: slice) -> Array:
    matrix = design.dense(rows)
    if roots is not None:
        matrix *= roots[rows, None]
    return matrix


class _CellBases:
    """Vectors that are orthonormal within each cell of a factor. Each stands for a column a cell."""

    def __init__(self, codes: Array, cells: int) -> None:
        self.codes, self.cells = codes.astype(np.intp), cells
        self.vectors: list[Array] = []

    def coordinates(self, columns: Array, rows: slice = slice(None)) -> Array:
        """Vectors × columns × cells, of columns that are given one a row."""
        sums = [np.bincount(self.codes[rows], x * q[rows], self.cells) for q in self.vectors for x in columns]
        return np.reshape(sums, (len(self.vectors), len(columns), self.cells))

    def less(self, columns: Array, coordinates: Array, rows: slice = slice(None)) -> Array:
        for q, along in zip(self.vectors, coordinates, strict=True):
            columns = columns - along.take(self.codes[rows], axis=1) * q[rows]
        return columns

    def add(self, vector: Array) -> Array:
        """Extend the bases to span this vector, and give its coordinates."""
        left, along = vector[None], np.zeros((len(self.vectors), 1, self.cells))
        for _ in range(2):
            found = self.coordinates(left)
            left, along = self.less(left, found), along + found
        norms, before = (np.sqrt(np.bincount(self.codes, x * x, self.cells)) for x in (left[0], vector))
        # In a cell where only rounding error is left, that has no direction.
        norms[norms <= 1e-15 * before] = 0
        self.vectors.append(left[0] * np.divide(1, norms, out=np.zeros(self.cells), where=norms > 0)[self.codes])
        return np.vstack([along[:, 0], norms])


def _rows_by_cell(design: Design, roots: Array | None, blocks: list[Block]) -> Array:
    """A matrix with the design's cross-products: rows for each cell of the blocks' factor, and a triangle.

    Cells are orthogonal already, so Gram-Schmidt needs only sums within each. It is run twice, as accuracy asks.
    """
    assert blocks[0].codes is not None
    bases = _CellBases(blocks[0].codes, blocks[0].cells)
    others = np.setdiff1d(np.arange(design.width), np.concatenate([block.columns for block in blocks]))
    matrix = np.zeros((len(blocks) * bases.cells + len(others), design.width), order="F")
    for block in blocks:
        own = bases.add(np.asarray(product(np.ones(design.rows), roots, block.values)))
        coding = block.to_cells(np.eye(len(block.columns)))
        matrix[: own.size, block.columns] = (own[:, :, None] * coding).reshape(own.size, -1)
    rest, along = design.select(others), np.zeros((len(blocks), len(others), bases.cells))

    def residuals(rows: slice) -> Array:
        return bases.less(_weighted_rows(rest, roots, rows).T, along, rows).T

    for _ in range(2):
        along = along + sum(in_threads(lambda rows: bases.coordinates(residuals(rows).T, rows), _chunks(rest)))
    matrix[:, others] = np.vstack([*along.transpose(0, 2, 1), _chunked_triangle(rest, residuals)])
    return matrix
