"""Least squares on the indicators of large factors, without forming them.

The factor with most levels is eliminated exactly, by its means. What is left is a system with a row for each level
of the other factors, which is factored when small and otherwise solved by conjugate gradients.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from statreg.core.arrays import Array, product, rough_centre, sum_of_squares
from statreg.core.design import chunk_rows
from statreg.core.errors import FitError, UnsupportedError
from statreg.core.parallel import blas_threads_for, spans
from statreg.solvers.triangular import invert_upper, ordered_cholesky

TOLERANCE = 1e-12
# The most levels, beside the largest factor's, for which a dense factorisation gives exact rank and leverage.
DENSE_LEVELS = 4000
_NOT_CONVERGED = "The absorbed effects did not converge: too few rows link their levels. Absorb fewer."

_Map = Callable[[Array], Array]
# From a right side, the length of the column behind it and a start to a solution, or None if none was reached.
_Solver = Callable[[Array, float, Array | None], Array | None]


class Absorber:
    """`codes` gives each factor's level for each row; every level from 0 up must occur.

    `earlier` is an absorber of the same factors under other weights, whose method and solutions serve as a start.
    """

    def __init__(self, codes: Sequence[Array], weights: Array | None = None, earlier: "Absorber | None" = None) -> None:
        self.codes = [np.asarray(factor, dtype=np.intp) for factor in codes]
        self.weights = weights
        self.effort: int = 0 if earlier is None else earlier.effort
        self.solutions: dict[int, tuple[float, Array]] = {} if earlier is None else dict(earlier.solutions)
        self.totals = [np.bincount(factor, weights).astype(float, copy=False) for factor in self.codes]
        self.main = int(np.argmax([len(total) for total in self.totals]))
        self.others = [i for i in range(len(codes)) if i != self.main]
        self.starts = np.cumsum([0, *(len(self.totals[i]) for i in self.others)])
        self.size = int(self.starts[-1])
        if self.others:
            self.scale = 1 / np.sqrt(np.concatenate([self.totals[i] for i in self.others]))
            self.links = self._table([self.main], self.others, len(self.totals[self.main]))
            self.overlaps = self._overlaps()
            if earlier is not None and not earlier.effort and sparse.issparse(self.links):
                # Levels that are well linked stay so, and what is redundant does not depend on the weights.
                self._solver: _Solver = _iterating(self._applying(self.links), None, 10_000)
                self._null: Array = earlier._null
                return
            self._solver, self._null = self._choose_solver()

    def absorb(self, column: Array, key: int = 0) -> tuple[Array, list[Array]]:
        """The column's residuals, and each factor's effects. `key` tells which column it was under other weights."""
        centre = rough_centre(column)
        left = column - centre
        weighted = product(left, self.weights)
        sums = [np.bincount(factor, weighted) for factor in self.codes]
        reduced = np.zeros(0)
        if self.others:
            means = sums[self.main] / self.totals[self.main]
            right = self.scale * (np.concatenate([sums[i] for i in self.others]) - self.links.T @ means)
            length = math.sqrt(sum_of_squares(left, self.weights))
            before, start = self.solutions.get(key, (math.inf, reduced))
            # The rounding error of a far larger start would outlast the tolerance.
            solved = self._solver(right, length, start / self.scale if before < 10 * length else None)
            if solved is None:
                raise FitError(_NOT_CONVERGED)
            reduced, self.solutions[key] = solved, (length, solved * self.scale)
        effects = self._effects(reduced, sums[self.main])
        for factor, effect in zip(self.codes, effects, strict=True):
            left -= effect.take(factor, mode="clip")
        effects[self.main] += centre
        return left, effects

    def null_effects(self) -> list[Array]:
        """Random effects of about unit size that add up to zero in every row, and in no inestimable combination."""
        zeros = np.zeros_like(self.totals[self.main])
        return self._effects(self._null / self.scale, zeros) if self.others else [zeros]

    def rank(self) -> int:
        """Exact, but for three or more factors that are large: then only redundancy between pairs is counted."""
        levels = [len(total) for total in self.totals]
        # If a random null vector is level within each factor, the factors share nothing but a constant.
        if all(np.ptp(effect) < 1e-7 for effect in self.null_effects()):
            return sum(levels) - len(self.others)
        if len(levels) > 2 and self.size <= DENSE_LEVELS:
            unweighted = self if self.weights is None else Absorber(self.codes, None, self)
            return levels[self.main] + len(unweighted._factored[0])
        order = [self.main, *self.others]
        return sum(levels) - sum(
            max(_components(self.codes[i], self.codes[j], levels[i], levels[j]) for i in order[:position])
            for position, j in enumerate(self.others, 1)
        )

    def leverage(self) -> Array:
        """The effects' share of each row's leverage."""
        main, totals = self.codes[self.main], self.totals[self.main]
        hat = 1 / totals[main]
        if self.size > DENSE_LEVELS:
            raise UnsupportedError(
                f"Leverage is limited to {DENSE_LEVELS:,} absorbed levels beside those of the largest factor, and "
                f'this fit has {self.size:,}. For robust errors use "HC1" or cluster=.'
            )
        if self.others:
            kept, inverse_root = self._factored
            whitened = np.zeros((self.size, len(kept)))
            whitened[kept] = self.scale[kept, None] * inverse_root
            links, order = sparse.csr_array(self.links), np.argsort(main, kind="stable")
            for span in spans(len(main), chunk_rows(len(kept))):
                rows = order[span]
                groups = slice(main[rows[0]], main[rows[-1]] + 1)
                gaps = -((links[groups] @ whitened) / totals[groups, None])[main[rows] - groups.start]
                for start, i in zip(self.starts, self.others, strict=False):
                    gaps += whitened[start + self.codes[i][rows]]
                hat[rows] += np.einsum("ij,ij->i", gaps, gaps)
        return np.asarray(product(hat, self.weights))

    def _effects(self, reduced: Array, main_sums: Array) -> list[Array]:
        if not self.others:
            return [main_sums / self.totals[self.main]]
        rest = self.scale * reduced
        effects = np.split(rest, self.starts[1:-1])
        effects.insert(self.main, (main_sums - self.links @ rest) / self.totals[self.main])
        return effects

    def _table(self, above: list[int], beside: list[int], height: int) -> Any:
        """The weight of the rows in each pair of levels: dense if that is small, else one entry a row."""
        rows, offsets = len(self.codes[0]), dict(zip(self.others, self.starts.tolist(), strict=False))
        pairs = [(i, j) for i in above for j in beside if i == self.main or i < j]
        down = [self.codes[i] + offsets[i] if offsets.get(i) else self.codes[i] for i, _ in pairs]
        across = [self.codes[j] + offsets[j] if offsets[j] else self.codes[j] for _, j in pairs]
        if height * self.size <= rows + 10_000:
            cells = (first * self.size + second for first, second in zip(down, across, strict=True))
            table = sum(np.bincount(cell, self.weights, height * self.size) for cell in cells)
            return np.reshape(table, (height, self.size)).astype(float, copy=False)
        entries = np.ones(rows * len(pairs)) if self.weights is None else np.tile(self.weights, len(pairs))
        where = np.concatenate(down, dtype=np.int32), np.concatenate(across, dtype=np.int32)
        return sparse.coo_array((entries, where), shape=(height, self.size))

    def _overlaps(self) -> Any:
        """The scaled cross-products of the other factors' indicators."""
        identity = sparse.eye_array(self.size, format="csr")
        if len(self.others) == 1:
            return identity
        scale = sparse.diags_array(self.scale)
        upper = scale @ sparse.csr_array(self._table(self.others, self.others, self.size)) @ scale
        return identity + upper + upper.T

    @cached_property
    def _merged_links(self) -> Any:
        return self.links.tocsr()

    @cached_property
    def _system(self) -> Any:
        """The reduced system, written out."""
        root = 1 / np.sqrt(self.totals[self.main])
        if not sparse.issparse(self.links):
            scaled = root[:, None] * self.links * self.scale
            return self.overlaps.toarray() - scaled.T @ scaled
        scaled = sparse.diags_array(root) @ self._merged_links @ sparse.diags_array(self.scale)
        return (self.overlaps - scaled.T.tocsr() @ scaled).tocsr()

    @cached_property
    def _factored(self) -> tuple[Array, Array]:
        with blas_threads_for(self.size):
            kept, root = ordered_cholesky(self._system.toarray() if sparse.issparse(self._system) else self._system)
            return kept, invert_upper(root)

    def _applying(self, links: Any) -> _Map:
        """The reduced system as an operator, at two passes over the links."""
        transposed, totals = links.T, self.totals[self.main]

        def times(vector: Array) -> Array:
            through_main = transposed @ (links @ (self.scale * vector) / totals)
            return np.asarray(self.overlaps @ vector - self.scale * through_main)

        return times

    def _directly(self, right: Array, length: float, start: Array | None = None) -> Array:
        kept, inverse_root = self._factored
        solution = np.zeros(self.size)
        solution[kept] = inverse_root @ (right[kept] @ inverse_root)
        return solution

    def _method(self, effort: int) -> tuple[_Map, _Map | None, int]:
        """An operator, its preconditioner and the steps to allow. Each costs more to set up than the one before."""
        if effort == 0:
            return self._applying(self.links), None, 12
        degrees = np.diff(self._merged_links.indptr).astype(float)
        if effort == 1:
            links, pairs = self._merged_links, degrees @ degrees
            # Written out, the system has an entry for each pair of levels that share one of the largest factor's.
            written = pairs <= 50 * len(self.codes[0]) and min(pairs, self.size**2) <= 3 * links.nnz
            through_main = self.scale**2 * (links.power(2).T @ (1 / self.totals[self.main]))
            diagonal = np.maximum(1 - through_main, 1e-6)
            steps = 80 if self.size <= DENSE_LEVELS and pairs <= 50 * len(self.codes[0]) else 500
            return self._system.__matmul__ if written else self._applying(links), lambda v: v / diagonal, steps
        # Levels linked only in long chains defeat iteration, and are the ones that factor with little fill.
        nudged = (self._system + 1e-10 * sparse.eye_array(self.size)).tocsc()
        factors = sparse_linalg.splu(nudged, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return self._system.__matmul__, factors.solve, 100

    def _choose_solver(self) -> tuple[_Solver, Array]:
        """The cheapest method that recovers random effects. What it cannot recover of them is a null vector."""
        trial = np.random.default_rng(0).normal(size=self.size) / self.scale
        length = math.sqrt(sum_of_squares(trial))
        right = self._applying(self.links)(trial)
        if not sparse.issparse(self.links):
            return self._directly, (trial - self._directly(right, length)) * self.scale
        for self.effort in range(self.effort, 3):  # noqa: B020
            operator, preconditioner, steps = self._method(self.effort)
            solved = _iterating(operator, preconditioner, steps)(right, length, None)
            if solved is not None:
                return _iterating(operator, preconditioner, 10 * steps), (trial - solved) * self.scale
        raise FitError(_NOT_CONVERGED)


def _iterating(times: _Map, precondition: _Map | None, steps: int) -> _Solver:
    def solve(right: Array, length: float, start: Array | None) -> Array | None:
        operator = partial(sparse_linalg.LinearOperator, (len(right),) * 2, dtype=float)
        inverse = precondition and operator(precondition)
        solution, failed = sparse_linalg.cg(
            operator(times), right, start, rtol=0, atol=TOLERANCE * length, maxiter=steps, M=inverse
        )
        return None if failed else solution

    return solve


def _components(first: Array, second: Array, first_levels: int, second_levels: int) -> int:
    """Into how many sets the levels fall that no row links."""
    anchors = np.empty(first_levels, dtype=np.intp)
    anchors[first] = second
    others = anchors[first]
    apart = others != second
    graph = sparse.coo_array((np.ones(np.count_nonzero(apart)), (second[apart], others[apart])), (second_levels,) * 2)
    return int(csgraph.connected_components(graph, directed=False)[0])


def unnested_effects(absorbed: Sequence[Array], clusters: Sequence[Array]) -> int:
    """The effects that count against clustered errors: a constant, and those of factors that lie in no cluster."""
    count = 1
    for factor in absorbed:
        levels = int(factor.max()) + 1
        if not any(_lies_within(factor, levels, cluster) for cluster in clusters):
            count += levels - 1
    return count


def _lies_within(factor: Array, levels: int, cluster: Array) -> bool:
    owner = np.empty(levels, dtype=cluster.dtype)
    owner[factor] = cluster
    return np.array_equal(owner[factor], cluster)
