"""The profiled deviance of a linear mixed model (Bates and others 2015), from cross-products made once.

The grouping with most effects is eliminated level by level, all at once, and any others by one factorisation.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from statreg.core.arrays import Array, product
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.memory import require_memory
from statreg.solvers.crossprod import gram
from statreg.solvers.triangular import invert_upper, solve_upper
from statreg.solvers.within import columns_of

MAX_STEPS = 200
_DIFFERENCES = 2e-4, 3e-2


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """One grouping's effects. `columns` has a row for each; `sizes` splits them into sets that are uncorrelated."""

    codes: Array
    levels: int
    columns: Array
    sizes: tuple[int, ...]

    @property
    def sets(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(self.sizes, initial=0))))

    @property
    def free(self) -> Array:
        """Which entries of the relative covariance's lower triangular root are estimated."""
        return np.asarray(linalg.block_diag(*(np.tri(size) for size in self.sizes)) > 0)

    def matrix(self, weights: Array | None = None) -> Any:
        """Sparse, with the levels of one column side by side."""
        width, rows = self.columns.shape
        places = (np.arange(width)[:, None] * self.levels + self.codes).T.ravel()
        entries = np.asarray(product(self.columns, weights)).T.ravel()
        return sparse.csr_array((entries, places, np.arange(rows + 1) * width), shape=(rows, width * self.levels))


@dataclass(frozen=True, eq=False)
class MixedPoint:
    """The fit at given relative covariances, whose `roots` follow the blocks.

    `factor` is the upper Cholesky factor of what the effects leave of the fixed columns and the response.
    """

    deviance: float
    variance: float
    factor: Array
    roots: list[Array]

    @property
    def coefficients(self) -> Array:
        return solve_upper(self.factor[:-1, :-1], self.factor[:-1, -1])

    @property
    def covariance(self) -> Array:
        inverse = invert_upper(self.factor[:-1, :-1])
        return np.asarray(self.variance * (inverse @ inverse.T))


class _Reduced(NamedTuple):
    """The products that are left once the first block is eliminated.

    `first` and `coupling` are that block's own whitened products, with the fixed columns and with the other blocks.
    """

    whitener: Array
    log_det: float
    first: Array
    fixed: Array
    coupling: Any = None
    others: Any = None
    others_fixed: Any = None


class ProfiledDeviance:
    """`augmented` holds distinct, centred fixed columns and then the response. The largest block must be first."""

    def __init__(self, blocks: Sequence[RandomBlock], augmented: Design, weights: Array | None, reml: bool) -> None:
        self.blocks, self.reml, self.free = blocks, reml, [block.free for block in blocks]
        self.df = augmented.rows - (augmented.width - 1) * reml
        self.constant = 0.0 if weights is None else -float(np.log(weights).sum())
        self.fixed, first = gram(augmented, weights), blocks[0]
        weighted = [block.matrix(weights).T for block in blocks]
        across = [np.empty((augmented.width, matrix.shape[0])) for matrix in weighted]
        for j, column in enumerate(columns_of(augmented)):
            for sums, matrix in zip(across, weighted, strict=True):
                sums[j] = matrix @ column
        sizes = [[np.bincount(b.codes, product(column**2, weights)) for column in b.columns] for b in blocks]
        self.moments = [
            (sums[-1].reshape(len(own), -1), np.array(own)) for sums, own in zip(across, sizes, strict=True)
        ]
        width = len(first.columns)
        self.own = np.array([weighted[0] @ column for column in first.columns]).reshape(width, width, first.levels)
        self.first_fixed = across[0].reshape(augmented.width, width, first.levels)
        self.ends = np.cumsum([0, *(free.sum() for free in self.free)]).tolist()
        # Most points of a numerical derivative share the first block's root with the point before.
        self._last: tuple[bytes, _Reduced] | None = None
        if len(blocks) > 1:
            others = sparse.hstack([block.matrix() for block in blocks[1:]], format="csr")
            self.first_others = _dense_if_full((weighted[0] @ others).tocsr(), 0.07)
            self.others, self.others_fixed = sparse.vstack(weighted[1:]) @ others, np.hstack(across[1:]).T

    def start(self) -> list[Array]:
        """Uncorrelated effects, each as large as its levels' mean residuals suggest."""
        total, spreads = self.fixed[-1, -1] / self.df, []
        for block, (sums, sizes) in zip(self.blocks, self.moments, strict=True):
            excess = (sums**2 / np.maximum(sizes, 1e-300)).sum(axis=1) - total * block.levels
            spreads.append(np.maximum(excess / sizes.sum(axis=1), 0))
        noise = max(total - sum(spread.sum() for spread in spreads), 0.05 * total)
        return [np.diag(np.sqrt(np.maximum(spread / noise, 0.003))) for spread in spreads]

    def around(self, roots: list[Array]) -> Callable[[Array], MixedPoint]:
        """The fit as a function of a move from these roots, in coordinates that keep the deviance nearly quadratic.

        They are the inverse hyperbolic sines of a triangular root on the principal axes: linear near zero, logs when
        large, and with no narrow valley where a correlation is close to 1.
        """
        frames = []
        for block, root in zip(self.blocks, roots, strict=True):
            axes, sizes = np.zeros_like(root), np.empty(len(root))
            for own in block.sets:
                axes[own, own], sizes[own], _ = np.linalg.svd(root[own, own])
            scales = np.where(np.eye(len(root)), 1, np.hypot(1, sizes)[:, None])
            frames.append((axes, scales, np.diag(np.arcsinh(sizes))))

        def moved(move: Array) -> MixedPoint:
            roots = []
            for (axes, scales, origin), free, span in zip(
                frames, self.free, itertools.pairwise(self.ends), strict=True
            ):
                entries = origin.copy()
                entries[free] += move[slice(*span)]
                roots.append(axes @ (scales * np.sinh(entries)))
            return self.at(roots)

        return moved

    def at(self, roots: list[Array]) -> MixedPoint:
        reduced = self._reduced(roots[0])
        left, log_det = reduced.fixed, reduced.log_det
        if len(roots) > 1:
            effects, more = self._other_effects(reduced, roots)
            left, log_det = left - reduced.others_fixed.T @ effects, log_det + more
        factor, failed = lapack.dpotrf(left)
        if failed or factor[-1, -1] ** 2 < 1e-9 * self.fixed[-1, -1]:
            raise FitError("The random effects fit the response exactly, so no residual variance is left.")
        variance = float(factor[-1, -1] ** 2 / self.df)
        log_det += 2 * float(np.log(factor.diagonal()[:-1]).sum()) * self.reml
        deviance = self.constant + log_det + self.df * (1 + math.log(2 * math.pi * variance))
        return MixedPoint(deviance, variance, factor, roots)

    def rounding(self, point: MixedPoint) -> float:
        """About how large the deviance's rounding error is."""
        cancelled = self.fixed.diagonal() / point.factor.diagonal() ** 2
        return 2e-16 * float(cancelled.sum() + self.df * cancelled[-1] + abs(point.deviance))

    def effects(self, point: MixedPoint) -> list[Array]:
        """For each block, a row for each of its columns and a column for each level."""
        reduced, combination, rest = self._reduced(point.roots[0]), np.append(-point.coefficients, 1), np.zeros(0)
        whitened = combination @ reduced.first
        if len(self.blocks) > 1:
            rest = self._other_effects(reduced, point.roots)[0] @ combination
            whitened -= reduced.coupling @ rest
        own = np.einsum("ijg,ig->jg", reduced.whitener, whitened.reshape(len(reduced.whitener), -1))
        ends = np.cumsum([len(block.columns) * block.levels for block in self.blocks])[:-1]
        parts = np.split(np.append(own, rest), ends)
        return [part.reshape(-1, block.levels) for part, block in zip(parts, self.blocks, strict=True)]

    def _reduced(self, root: Array) -> _Reduced:
        if self._last is None or self._last[0] != root.tobytes():
            whitener, log_det = _whitener(root, self.own)
            first = np.einsum("ijg,cjg->cig", whitener, self.first_fixed).reshape(len(self.fixed), -1)
            rest: tuple[Any, ...] = ()
            if len(self.blocks) > 1:
                coupling = _spread([whitener]) @ self.first_others
                others = _dense_if_full(self.others - coupling.T @ coupling, 0.02)
                rest = coupling, others, self.others_fixed - coupling.T @ first.T
            self._last = root.tobytes(), _Reduced(whitener, log_det, first, self.fixed - first @ first.T, *rest)
        return self._last[1]

    def _other_effects(self, reduced: _Reduced, roots: list[Array]) -> tuple[Array, float]:
        """The other blocks' effects on each fixed column and the response, and their part of the log determinant."""
        pairs = zip(roots[1:], self.blocks[1:], strict=True)
        scaling = _spread([np.repeat(root.T[..., None], block.levels, 2) for root, block in pairs])
        solved, log_det = _solve_plus_identity(scaling @ (scaling @ reduced.others).T, scaling @ reduced.others_fixed)
        return scaling.T @ solved, log_det


def _whitener(root: Array, products: Array) -> tuple[Array, float]:
    """inverse(L) root' for each level, where LL' = root' products root + I, and the total of log det LL'."""
    width, _, levels = products.shape
    # Gaussian elimination, with each entry a vector over the levels: LAPACK would pay a call for each.
    matrix = root.T @ (root.T @ products.reshape(width, -1)).reshape(products.shape) + np.eye(width)[..., None]
    result, log_det = np.repeat(root.T[..., None], levels, axis=2), 0.0
    for j in range(width):
        pivot = matrix[j, j]
        multiples = (matrix[j + 1 :, j] / pivot)[:, None]
        matrix[j + 1 :] -= multiples * matrix[j]
        result[j + 1 :] -= multiples * result[j]
        result[j] /= np.sqrt(pivot)
        log_det += float(np.log(pivot).sum())
    return result, log_det


def _spread(blocks: Sequence[Array]) -> Any:
    """A small matrix for each level of each block, along the diagonal of one sparse matrix."""
    entries, places, pointers, size = [], [], [np.zeros(1, dtype=np.intp)], 0
    for by_level in blocks:
        width, _, levels = by_level.shape
        entries.append(by_level.transpose(0, 2, 1).ravel())
        places += [size + np.arange(width * levels).reshape(width, levels).T.ravel()] * width
        pointers.append(pointers[-1][-1] + width * np.arange(1, width * levels + 1))
        size += width * levels
    return sparse.csr_array(tuple(map(np.concatenate, (entries, places, pointers))), shape=(size, size))


def _dense_if_full(matrix: Any, share: float) -> Any:
    """Nested groupings leave their products sparse, and crossed ones fill them."""
    full = sparse.issparse(matrix) and matrix.nnz + 1000 > share * math.prod(matrix.shape)
    if full:
        require_memory(4 * math.prod(matrix.shape), "These crossed random effects", "Absorb one grouping in sr.lm.")
    return matrix.toarray() if full else matrix


def _solve_plus_identity(matrix: Any, right: Array) -> tuple[Array, float]:
    """The solution, and the log determinant."""
    size = len(right)
    if not sparse.issparse(matrix):
        matrix.flat[:: size + 1] += 1
        factor, solution, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
        return solution, math.inf if failed else 2 * float(np.log(factor.diagonal()).sum())
    from scipy.sparse.linalg import splu

    factors = splu((matrix + sparse.eye_array(size)).tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return factors.solve(right), float(np.log(np.abs(factors.U.diagonal())).sum())


@dataclass(frozen=True, eq=False)
class MixedSolution:
    """`covariance_slopes` are the derivatives of the fixed effects' covariance along directions of unit variance."""

    point: MixedPoint
    covariance_slopes: Array
    converged: bool


def minimise_deviance(profile: ProfiledDeviance) -> MixedSolution:
    """Newton's method. The deviance is even in each root, so a zero variance is no boundary."""
    point, last_gain, own_bends = profile.at(profile.start()), math.inf, np.full(profile.ends[-1], 10.0)
    for _ in range(MAX_STEPS):
        # Effects far larger than the noise cost the deviance digits, and its differences must stand clear of that.
        here, moved, rounding = point, profile.around(point.roots), profile.rounding(point)
        widths = np.clip(np.sqrt(1e4 * rounding / own_bends), *_DIFFERENCES)
        gradient, bends, sides = _expansion(moved, widths)
        own_bends = np.maximum(np.abs(bends.diagonal()), 1)
        values, vectors = np.linalg.eigh(bends)
        slopes, saddle = gradient @ vectors, values < -1e-4 * max(values[-1], 1)
        gain = math.inf if saddle.any() else float((slopes**2 / np.maximum(values, 1e-2)).sum())
        # Where the deviance bends down, a step must leave even if there is no slope.
        lengths = np.clip(np.abs(slopes) / np.maximum(np.abs(values), 1e-6), 0.05 * saddle, 1)
        step = -vectors @ np.copysign(lengths, slopes)
        trials = (moved(step / 2**halvings) for halvings in range(20))
        point = next((trial for trial in trials if trial.deviance < here.deviance + 1e-8 + 10 * rounding), here)
        # Steps that stop gaining have met the deviance's rounding error.
        if gain < 1e-8 or point is here or 0.8 * last_gain < gain < 1e-5:
            break
        last_gain = gain
    # The parameters' covariance is twice the inverse of the deviance's curvature.
    directions = vectors[:, values > 1e-4] * np.sqrt(2 / values[values > 1e-4])
    changes = np.array([above.covariance - below.covariance for above, below in sides])
    return MixedSolution(point, np.tensordot(directions.T / (2 * widths), changes, 1), gain < 1e-4)


def _expansion(
    moved: Callable[[Array], MixedPoint], widths: Array
) -> tuple[Array, Array, list[tuple[MixedPoint, MixedPoint]]]:
    """The gradient and curvature by central differences, and the points on either side along each axis."""
    count = len(widths)
    axes, (first, second) = np.eye(count), np.triu_indices(count, 1)
    diagonals = axes[first] + axes[second]
    moves = np.vstack([np.zeros(count), axes, -axes, diagonals, -diagonals])
    points, deviances = {}, np.empty(len(moves))
    for i in np.lexsort(moves.T[::-1]).tolist():
        point = moved(widths * moves[i])
        deviances[i] = point.deviance
        if i <= 2 * count:
            points[i] = point
    rises = deviances[1:] - deviances[0]
    (up, down), both = rises[: 2 * count].reshape(2, -1), rises[2 * count :].reshape(2, -1).sum(axis=0)
    own = up + down
    bends = np.diag(own)
    bends[first, second] = bends[second, first] = (both - own[first] - own[second]) / 2
    sides = [(points[1 + j], points[1 + count + j]) for j in range(count)]
    return (up - down) / (2 * widths), bends / np.outer(widths, widths), sides
