"""The QR triangle of a weighted design, over blocks of rows, with results that stack."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array, product, take
from statreg.core.design import Block, Design, chunk_rows
from statreg.core.parallel import in_threads, spans
from statreg.solvers.triangular import qr_triangle

# Up to this many multiplications, expanding a factor costs less than projecting it out.
SMALL_EXPANSION = 3_000_000


def design_triangle(design: Design, weights: Array | None) -> Array:
    """R with R'R = X'WX, to the accuracy of Householder's method."""
    roots = None if weights is None else np.sqrt(weights)
    factors = [block for block in design.blocks if block.by_cell and block.codes is not None]
    widest = max(factors, key=lambda block: len(block.columns), default=None)
    large = design.rows * design.width**2 > SMALL_EXPANSION and design.rows > 2 * design.width
    if widest is None or not large or 3 * len(widest.columns) < max(design.width, 48):
        return _chunked_triangle(design, functools.partial(_weighted_rows, design, roots))
    return qr_triangle(_rows_by_cell(design, roots, widest))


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


def _rows_by_cell(design: Design, roots: Array | None, factor: Block) -> Array:
    """A matrix with the design's cross-products: a row for each cell of the factor, and a triangle for the rest.

    A factor's cells are orthogonal already, so the other columns are projected on them by sums within each cell.
    """
    assert factor.codes is not None
    others = np.setdiff1d(np.arange(design.width), factor.columns)
    rest, codes, entries = design.select(others), factor.codes.astype(np.intp), product(roots, factor.values)
    norms = np.sqrt(np.bincount(codes, product(entries, entries), factor.cells))
    basis = product(entries, np.divide(1, norms, out=np.zeros(factor.cells), where=norms > 0)[codes])
    along = np.zeros((len(others), factor.cells))

    def residuals(rows: slice) -> Array:
        matrix = _weighted_rows(rest, roots, rows)
        matrix -= (along.take(codes[rows], axis=1) * take(basis, rows)).T
        return matrix

    def projections(rows: slice) -> Array:
        return np.array([np.bincount(codes[rows], x, factor.cells) for x in residuals(rows).T * take(basis, rows)])

    # The second round takes out what rounding left of the first.
    for _ in range(2):
        along = along + sum(in_threads(projections, _chunks(rest)))
    matrix = np.zeros((factor.cells + len(others), design.width), order="F")
    matrix[: factor.cells, factor.columns] = factor.to_cells(np.eye(len(factor.columns))) * norms[:, None]
    matrix[:, others] = np.vstack([along.T, _chunked_triangle(rest, residuals)])
    return matrix
