"""A local regression's linear operator (Cleveland and Grosse 1991), for what scikit-misc cannot give.

Its standard errors are wrong under weights and reserve memory in the square of the rows, and it takes no span above 1.
The surface is a blend of local fits at the corners of a k-d tree's cells, so those few fits give it anywhere.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array
from statreg.core.parallel import in_threads, spans


@dataclass(frozen=True, eq=False)
class Cell:
    """A box, cut in two at `cut` along `axis` unless it has no `halves`."""

    low: Array
    high: Array
    axis: int = 0
    cut: float = 0.0
    halves: tuple["Cell", ...] = ()

    def corners(self) -> list[tuple[float, ...]]:
        own = list(itertools.product(*zip(self.low.tolist(), self.high.tolist(), strict=True)))
        return [corner for half in self.halves for corner in half.corners()] or own


def grow(points: Array, low: Array, high: Array, most: int) -> Cell:
    """Halve the points along their widest axis until a cell holds at most `most`."""
    if len(points) <= most:
        return Cell(low, high)
    axis = int(np.ptp(points, axis=0).argmax())
    points = points[np.argsort(points[:, axis])]
    x, middle = points[:, axis], (len(points) - 1) // 2
    # Tied values stay together, so the cut moves to the nearest gap between two values.
    offsets = np.flatnonzero(np.diff(x)) - middle
    offsets = offsets[np.abs(offsets) <= len(x) - 2 - middle]
    if len(offsets):
        middle += int(offsets[np.abs(offsets - 0.25).argmin()])
    if x[middle] in (low[axis], high[axis]):
        return Cell(low, high)
    cut, along = x[middle], np.arange(len(low)) == axis
    below, above = np.where(along, cut, high), np.where(along, cut, low)
    halves = grow(points[: middle + 1], low, below, most), grow(points[middle + 1 :], above, high, most)
    return Cell(low, high, axis, cut, halves)


def _hermite(x: Array, start: Array | float, end: Array | float, first: Array, second: Array, axis: int) -> Array:
    """Between two corners' values and slopes, which run along the last axis but one."""
    u, width = ((x - start) / (end - start))[:, None], np.reshape(end - start, (-1, 1))
    rise = (u * u * (3 - 2 * u))[..., None]
    result: Array = (1 - rise) * first + rise * second
    result[..., 0, :] += width * u * (1 - u) * ((1 - u) * first[..., 1 + axis, :] - u * second[..., 1 + axis, :])
    return result


@dataclass(frozen=True, eq=False)
class LocalOperator:
    predictors: Array
    weights: Array | None
    span: float
    degree: int
    neighbours: int

    @cached_property
    def tree(self) -> Cell:
        low, high = self.predictors.min(axis=0), self.predictors.max(axis=0)
        margin = 0.005 * np.maximum(high - low, 1e-10 * np.maximum(np.abs(low), np.abs(high)))
        return grow(self.predictors, low - margin, high + margin, int(len(self.predictors) * (self.span * 0.2)))

    @cached_property
    def vertices(self) -> dict[tuple[float, ...], int]:
        return {corner: i for i, corner in enumerate(dict.fromkeys(self.tree.corners()))}

    def _weighted_basis(self, vertex: tuple[float, ...], reach: float, rows: slice) -> tuple[Array, Array]:
        linear = self.predictors[rows].T - np.array(vertex)[:, None]
        # Distances are found as the reach was, or a point on the rim could get some weight by rounding.
        shares = np.minimum(np.linalg.norm(linear, axis=0) / reach, 1)
        kernel, linear = 1 - shares * shares * shares, linear / reach
        kernel *= kernel * kernel
        terms = [np.ones(len(kernel)), *(linear if self.degree else [])]
        terms += [a * b for a, b in itertools.combinations_with_replacement(linear, 2)] if self.degree == 2 else []
        return np.array(terms), kernel if self.weights is None else kernel * self.weights[rows]

    def _local_fit(self, vertex: tuple[float, ...]) -> tuple[float, Array, bool]:
        """The neighbourhood's radius, the matrix from its weighted moments to a value and slopes, and if singular."""
        distances = np.linalg.norm(self.predictors.T - np.array(vertex)[:, None], axis=0)
        reach = float(np.partition(distances, self.neighbours - 1)[self.neighbours - 1])
        reach *= max(self.span, 1) ** 0.5
        basis, weights = self._weighted_basis(vertex, reach, slice(None))
        triangle = np.linalg.qr((basis * np.sqrt(weights)).T[weights > 0], mode="r")
        # Where the points cannot determine the polynomial, R takes the shortest one in columns of unit length.
        sizes = np.linalg.norm(triangle, axis=0)
        sizes[sizes == 0] = 1
        _, values, vectors = np.linalg.svd(triangle / sizes, full_matrices=False)
        kept = values > 100 * np.finfo(float).eps * values.max(initial=0)
        root = vectors[kept].T / values[kept] / sizes[:, None]
        inverse = np.vstack([root @ root.T, np.zeros((len(vertex), len(root)))])[: 1 + len(vertex)]
        return reach, inverse / np.append(1, np.full(len(vertex), reach))[:, None], root.shape[1] < len(root)

    @cached_property
    def _local_fits(self) -> list[tuple[float, Array, bool]]:
        return list(in_threads(self._local_fit, list(self.vertices), None if len(self.predictors) > 5000 else 1))

    @property
    def is_singular(self) -> bool:
        return any(singular for *_, singular in self._local_fits)

    def _summed(self, task: Callable[[Array, slice], Array]) -> Array:
        """Over blocks of rows. `task` gets the matrix from their responses to each vertex's value and slopes."""
        fits = list(zip(self.vertices, self._local_fits, strict=True))

        def run(rows: slice) -> Array:
            parts = [inverse @ np.multiply(*self._weighted_basis(at, reach, rows)) for at, (reach, inverse, _) in fits]
            return task(np.vstack(parts), rows)

        return np.asarray(sum(in_threads(run, spans(len(self.predictors), min(8192, 1 + 2_000_000 // len(fits))))))

    def surface(self, response: Array) -> Callable[[Array], Array]:
        at_vertices = self._summed(lambda matrix, rows: matrix @ response[rows, None])
        return lambda points: self._blended(points, at_vertices)[:, 0]

    def traces(self) -> tuple[float, float, float]:
        """Of the smoother L, of (I − L)(I − L)', and of that matrix's square."""
        count, size = len(self.predictors), len(self.vertices) * (1 + self.predictors.shape[1])
        identity = np.eye(size)

        def products(matrix: Array, rows: slice) -> Array:
            factors = np.vstack([self._blended(self.predictors[rows], identity).T, matrix])
            return np.asarray(factors @ factors.T)

        # L is the product of those two thin factors, so the traces need only their cross-products.
        gram = self._summed(products)
        excess = np.block([[gram[size:, size:], -identity], [-identity, 0 * identity]]) @ gram
        return gram.trace(size), count + excess.trace(), count + 2 * excess.trace() + np.sum(excess * excess.T)

    @cached_property
    def _covariance_root(self) -> Array:
        """The vertices' values and slopes as combinations of independent errors of unit variance."""
        weights = self.weights
        covariance = self._summed(
            lambda matrix, rows: (matrix if weights is None else matrix / weights[rows]) @ matrix.T
        )
        sizes = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
        return np.asarray(sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0)))

    def norms(self, points: Array) -> Array:
        """The standard errors at these points, for noise of unit variance."""
        return self._blended(points, self._covariance_root, norms=True)[:, 0]

    def _blended(self, points: Array, table: Array, *, norms: bool = False) -> Array:
        """Each column of `table` holds every vertex's value and slopes. Gives their blends, or each row's norm."""
        table = table.reshape(len(self.vertices), -1, table.shape[1])
        result = np.empty((len(points), 1 if norms else table.shape[2]))
        pending = [(self.tree, np.arange(len(points)))]
        while pending:
            cell, inside = pending.pop()
            if cell.halves:
                below = points[inside, cell.axis] <= cell.cut
                pending += zip(cell.halves, (inside[below], inside[~below]), strict=True)
            elif len(inside):
                for some in spans(len(inside), 1 + 100_000 // table.shape[2]):
                    blend = self._blend(cell, points[inside[some]], table)
                    result[inside[some]] = np.linalg.norm(blend, axis=1, keepdims=True) if norms else blend
        return result

    def _blend(self, cell: Cell, points: Array, table: Array) -> Array:
        dimensions = points.shape[1]
        blend = table[[self.vertices[corner] for corner in cell.corners()]].reshape(
            *[2] * dimensions, 1, *table.shape[1:]
        )
        for axis in reversed(range(dimensions)):
            first, second = np.moveaxis(blend, axis, 0)
            blend = _hermite(points[:, axis], cell.low[axis], cell.high[axis], first, second, axis)
        if dimensions != 2:
            return blend[:, 0]
        # In a plane, each edge also follows the vertices that finer neighbours put on it, so that cells join smoothly.
        total, places = -blend[:, 0], np.array(list(self.vertices))
        for along, across in ((0, 1), (1, 0)):
            edges = []
            for level in (cell.low[across], cell.high[across]):
                on = np.flatnonzero(places[:, across] == level)
                on = on[(cell.low[along] <= places[on, along]) & (places[on, along] <= cell.high[along])]
                on = on[np.argsort(places[on, along])]
                after = np.clip(np.searchsorted(places[on, along], points[:, along]), 1, len(on) - 1)
                start, end = on[after - 1], on[after]
                edges.append(
                    _hermite(
                        points[:, along], places[start, along], places[end, along], table[start], table[end], along
                    )
                )
            total += _hermite(points[:, across], cell.low[across], cell.high[across], edges[0], edges[1], across)[:, 0]
        return np.asarray(total)
