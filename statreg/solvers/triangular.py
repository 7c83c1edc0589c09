"""Triangular factors that keep the columns in order and leave out those that repeat earlier ones, as R does."""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.memory import require_square

# A share of a column's sum of squares that cross-products cannot tell from zero.
SUSPECT_PIVOT = 1e-9
# Past this many columns, the recursive panels of geqrt beat geqrf, since they run at matrix-product speed.
NARROW = 48


def solve_upper(triangle: Array, right: Array, *, transposed: bool = False) -> Array:
    if not triangle.size or not right.size:
        return np.zeros(right.shape)
    solution: Array = lapack.dtrtrs(triangle, right, trans=int(transposed))[0]
    return solution


def invert_upper(triangle: Array) -> Array:
    inverse: Array = lapack.dtrtri(triangle)[0] if triangle.size else triangle
    return inverse


def qr_triangle(matrix: Array) -> Array:
    """The square R of a QR decomposition, with zero rows below where the matrix is wide. Overwrites the matrix."""
    rows, width = matrix.shape
    require_square(width)
    triangle = np.zeros((width, width))
    if rows:
        factor = lapack.dgeqrf if width <= NARROW else partial(lapack.dgeqrt, min(32, rows, width))
        factored = factor(matrix, overwrite_a=True)[0]
        triangle[: min(rows, width)] = np.triu(factored[:width])
    return triangle


def ordered_cholesky(gram: Array) -> tuple[Array, Array]:
    """The columns kept and their upper Cholesky factor, for cross-products scaled to a unit diagonal."""
    width = len(gram)
    if not width:
        return np.arange(0), gram
    if len(live := np.flatnonzero(gram.diagonal() > SUSPECT_PIVOT)) < width:
        # Each of the others would cost several factorisations that fail.
        kept, root = ordered_cholesky(gram[np.ix_(live, live)])
        return live[kept], root
    root, failed = lapack.dpotrf(gram)
    if not failed and root.diagonal().min() ** 2 > SUSPECT_PIVOT:
        return np.arange(width), root
    if width == 1:
        return np.arange(0), np.empty((0, 0))
    half = width // 2
    first, top = ordered_cholesky(gram[:half, :half])
    across = solve_upper(top, gram[first, half:], transposed=True)
    second, bottom = ordered_cholesky(gram[half:, half:] - across.T @ across)
    root = np.block([[top, across[:, second]], [np.zeros((len(second), len(first))), bottom]])
    return np.concatenate([first, half + second]), root


def drop_aliased(triangle: Array, slack: Array, ceiling: Array) -> tuple[Array, Array]:
    """Walk the columns of a QR triangle, skipping each that rounding error alone separates from earlier ones.

    `slack` bounds each column's rounding error, and nothing further than `ceiling` from the earlier columns is skipped,
    unless a column within its own ceiling was kept: its error then spreads to all after it. Columns past `len(slack)`
    are carried along. Returns the columns kept, and the rotated matrix with a row for each of them.
    """
    matrix = triangle.copy()
    kept: list[int] = []
    norms, spread = np.linalg.norm(triangle, axis=0), 0.0
    for column in range(len(slack)):
        rank = len(kept)
        below = matrix[rank : column + 1, column]
        distance = np.linalg.norm(below)
        if distance <= slack[column]:
            continue
        if distance <= max(ceiling[column], spread * norms[column]):
            multiples = solve_upper(matrix[:rank, kept], matrix[:rank, column])
            if distance <= slack[column] + np.abs(multiples) @ slack[kept]:
                continue
            spread = max(spread, slack[column] / distance)
        if len(below) > 1:
            reflector = below.copy()
            reflector[0] += np.copysign(distance, below[0])
            reflector /= np.linalg.norm(reflector)
            trailing = matrix[rank : column + 1, column:]
            trailing -= np.outer(2 * reflector, reflector @ trailing)
            below[1:] = 0
        kept.append(column)
    return np.array(kept, dtype=np.intp), matrix[: len(kept)]
