"""Smooth bases as piecewise cubics, so that a row needs only its piece and its position there."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from statreg.core.arrays import Array, Rows, take
from statreg.core.design import Block
from statreg.core.parallel import for_each, spans

POWERS = 4
_NODES = np.cos(np.pi * (np.arange(POWERS) + 0.5) / POWERS)
_INTERPOLATION = np.linalg.inv(np.vander(_NODES, increasing=True))


@dataclass(frozen=True, eq=False)
class Pieces:
    """Functions of one variable. `cubics[piece, power, function]` is in a position that runs from −1 to 1.

    Unless `cyclic`, the first and last pieces lie beyond `breaks`, and continue each function as a straight line.
    """

    breaks: Array
    cubics: Array
    cyclic: bool = False

    @classmethod
    def from_basis(cls, basis: Callable[[Array], Array], breaks: Array, *, cyclic: bool = False) -> "Pieces":
        """Exact for any basis that is cubic between the breaks."""
        half = np.diff(breaks)[:, None] / 2
        values = basis((breaks[:-1, None] + half * (1 + _NODES)).ravel())
        cubics = _INTERPOLATION @ values.reshape(len(half), POWERS, -1)
        if cyclic:
            return cls(breaks, cubics, True)
        before, after = np.zeros((2, 1, *cubics.shape[1:]))
        before[0, :2] = np.array([[1, -1, 1, -1], [0, 1, -2, 3]]) @ cubics[0]
        after[0, :2] = np.array([[1, 1, 1, 1], [0, 1, 2, 3]]) @ cubics[-1]
        return cls(breaks, np.concatenate([before, cubics, after]))

    @property
    def width(self) -> int:
        return int(self.cubics.shape[2])

    def combined(self, matrix: Array) -> "Pieces":
        return replace(self, cubics=self.cubics @ matrix)

    def curvature(self) -> Array:
        """The integrals of the products of second derivatives."""
        inner, half = self.cubics if self.cyclic else self.cubics[1:-1], np.diff(self.breaks) / 2
        weights = np.sqrt(np.outer((half.mean() / half) ** 3, [8, 24]))
        root = (inner[:, 2:] * weights[:, :, None]).reshape(-1, self.width)
        return np.asarray(root.T @ root)

    def locate(self, x: Array) -> tuple[Array, Array]:
        """Each value's piece, and its position there."""
        breaks, half = self.breaks, np.diff(self.breaks) / 2
        origins = np.concatenate([breaks[:1], breaks[:-1] + half, breaks[-1:]])
        scales = 1 / np.concatenate([half[:1], half, half[-1:]])
        even = np.ptp(half) < 1e-12 * half[0]
        pieces, positions = np.empty(len(x), dtype=np.int32), np.empty(len(x))

        def fill(rows: slice) -> None:
            part = breaks[0] + (x[rows] - breaks[0]) % (breaks[-1] - breaks[0]) if self.cyclic else x[rows]
            if even:
                found = np.clip((part - breaks[0]) * (scales[0] / 2) + 1, 0, len(breaks)).astype(np.intp)
            elif len(breaks) < 64 and len(part) > 2000:
                # Comparisons run in vector registers, which a binary search cannot.
                found = np.greater_equal(part, breaks[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
            else:
                found = np.searchsorted(breaks, part, side="right")
            if self.cyclic:
                found = np.clip(found, 1, len(half))
            pieces[rows], positions[rows] = found - self.cyclic, (part - origins[found]) * scales[found]

        for_each(fill, spans(len(x)))
        return pieces, positions

    def __call__(self, x: Array) -> Array:
        pieces, positions = self.locate(x)
        return np.asarray(np.einsum("ij,ijk->ik", np.vander(positions, POWERS, increasing=True), self.cubics[pieces]))


@dataclass(frozen=True, eq=False)
class PieceBlock(Block):
    """Columns that, within a cell, are polynomials in `positions`, times `values`.

    `coding` has a row for each cell and product of powers, with the last position's power varying fastest.
    """

    positions: tuple[Array, ...] = ()

    by_cell: ClassVar[bool] = False

    @classmethod
    def from_matrix(cls, matrix: Array) -> "PieceBlock":
        """Any columns, with a cell for each row."""
        rows, width = matrix.shape
        return cls(np.arange(width), None, np.arange(rows, dtype=np.int32), rows, np.ascontiguousarray(matrix))

    def take(self, rows: Rows) -> "PieceBlock":
        positions = tuple(position[rows] for position in self.positions)
        return replace(self, values=take(self.values, rows), codes=take(self.codes, rows), positions=positions)

    def powers(self, rows: Rows) -> Array:
        """Each product of powers, times `values`, one product a row."""
        assert self.codes is not None
        result = np.empty((POWERS ** len(self.positions), len(self.codes[rows])))
        result[0], done = 1.0 if self.values is None else self.values[rows], 1
        for position in reversed(self.positions):
            for start in range(done, POWERS * done, done):
                np.multiply(result[start - done : start], position[rows], out=result[start : start + done])
            done *= POWERS
        return result

    def expanded(self, rows: Rows) -> Array:
        """These rows of the columns."""
        from scipy import sparse

        assert self.codes is not None and self.coding is not None
        if not self.positions:
            chosen: Array = self.coding[self.codes[rows]]
            return chosen if self.values is None else chosen * self.values[rows, None]
        powers = self.powers(rows)
        count, size = powers.shape
        places = (self.codes[rows, None] * count + np.arange(count, dtype=np.int32)).ravel()
        pointers = np.arange(0, powers.size + 1, count, dtype=np.int32)
        return np.asarray(
            sparse.csr_array((powers.T.ravel(), places, pointers), (size, len(self.coding))) @ self.coding
        )

    def fill(self, out: Array, rows: Rows) -> None:
        out[:] = self.expanded(rows).T

    def times(self, effect: Any, rows: Rows, out: Array) -> None:
        assert self.codes is not None
        codes = self.codes[rows].astype(np.intp)
        terms = [by_cell.take(codes) for by_cell in effect.reshape(self.cells, POWERS ** len(self.positions)).T]
        for position in reversed(self.positions):
            step = functools.partial(_horner_step, position[rows])
            terms = [functools.reduce(step, terms[i : i + POWERS][::-1]) for i in range(0, len(terms), POWERS)]
        np.multiply(terms[0], 1.0 if self.values is None else self.values[rows], out=out)


def _horner_step(position: Array, total: Array, term: Array) -> Array:
    total *= position
    total += term
    return total


def tensor_block(margins: tuple[Pieces, ...], columns: list[Array]) -> PieceBlock:
    """Every product of one function from each margin, with the last margin's varying fastest."""
    located = [margin.locate(x) for margin, x in zip(margins, columns, strict=True)]
    codes, cubics = located[0][0], margins[0].cubics
    for margin, (pieces, _) in zip(margins[1:], located[1:], strict=True):
        codes, cubics = codes * np.int32(len(margin.cubics)) + pieces, np.kron(cubics, margin.cubics)
    cells, _, width = cubics.shape
    positions = tuple(position for _, position in located)
    return PieceBlock(np.arange(width), None, codes, cells, cubics.reshape(-1, width), positions=positions)
