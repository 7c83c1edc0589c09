"""The profiled deviance of a linear mixed model (Bates and others 2015), from cross-products made once.

The grouping with most effects is eliminated level by level, all at once, and any others by one factorisation.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from statreg.core.arrays import Array, product
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.solvers.crossprod import gram
from statreg.solvers.within import columns_of

_DIFFERENCE = 2e-4


@dataclass(frozen=True, eq=False)
class RandomBlock:
    """One grouping's effects. `columns` has a row for each; `sizes` splits them into sets that are uncorrelated."""

    codes: Array
    levels: int
    columns: Array
    sizes: tuple[int, ...]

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
    """The fit at given relative covariances, whose lower triangular `roots` and `effects` follow the blocks."""

    deviance: float
    variance: float
    coefficients: Array
    covariance: Array
    roots: list[Array]
    effects: Callable[[], list[Array]]


class ProfiledDeviance:
    """`augmented` holds distinct, centred fixed columns and then the response. The largest block must be first."""

    def __init__(self, blocks: Sequence[RandomBlock], augmented: Design, weights: Array | None, reml: bool) -> None:
        self.blocks, self.reml, self.free = blocks, reml, [block.free for block in blocks]
        self.df = augmented.rows - (augmented.width - 1) * reml
        self.constant = 0.0 if weights is None else -float(np.log(weights).sum())
        self.fixed, first, columns = gram(augmented, weights), blocks[0], columns_of(augmented)
        weighted = [block.matrix(weights).T for block in blocks]
        across = [np.array([matrix @ column for column in columns]) for matrix in weighted]
        sizes = [[np.bincount(b.codes, product(column**2, weights)) for column in b.columns] for b in blocks]
        self.moments = [
            (sums[-1].reshape(len(own), -1), np.array(own)) for sums, own in zip(across, sizes, strict=True)
        ]
        width = len(first.columns)
        self.own = np.array([weighted[0] @ column for column in first.columns]).reshape(width, width, first.levels)
        self.first_fixed = across[0].reshape(len(columns), width, first.levels)
        if len(blocks) > 1:
            others = sparse.hstack([block.matrix() for block in blocks[1:]], format="csr")
            self.first_others, self.others = (weighted[0] @ others).tocsr(), sparse.vstack(weighted[1:]) @ others
            self.others_fixed = np.hstack(across[1:]).T

    def start(self) -> Array:
        """Uncorrelated effects, each as large as its levels' mean residuals suggest."""
        total, spreads = self.fixed[-1, -1] / self.df, []
        for block, (sums, sizes) in zip(self.blocks, self.moments, strict=True):
            excess = (sums**2 / np.maximum(sizes, 1e-300)).sum(axis=1) - total * block.levels
            spreads.append(np.maximum(excess / sizes.sum(axis=1), 0))
        noise = max(total - sum(spread.sum() for spread in spreads), 0.05 * total)
        roots = [np.diag(np.sqrt(np.maximum(spread / noise, 0.003))) for spread in spreads]
        return np.concatenate([np.arcsinh(root[free]) for root, free in zip(roots, self.free, strict=True)])

    def at(self, parameters: Array) -> MixedPoint:
        """The parameters are the inverse hyperbolic sines of the roots' entries: linear near zero, logs when large."""
        roots = [np.zeros(free.shape) for free in self.free]
        parts = np.split(np.sinh(parameters), np.cumsum([free.sum() for free in self.free])[:-1])
        for root, free, values in zip(roots, self.free, parts, strict=True):
            root[free] = values
        whitener, log_det = _whitener(roots[0], self.own)
        first = np.einsum("ijg,cjg->cig", whitener, self.first_fixed).reshape(len(self.fixed), -1)
        left = self.fixed - first @ first.T
        if len(roots) > 1:
            coupling = _spread(whitener) @ self.first_others
            pairs = zip(roots[1:], self.blocks[1:], strict=True)
            scaling = sparse.block_diag([_spread(np.repeat(r[..., None], b.levels, 2)) for r, b in pairs], format="csr")
            right = scaling.T @ (self.others_fixed - coupling.T @ first.T)
            solved, more = _solve_plus_identity(scaling.T @ (self.others - coupling.T @ coupling) @ scaling, right)
            left, log_det = left - right.T @ solved, log_det + more
        factor, failed = lapack.dpotrf(left, lower=True)
        if failed or factor[-1, -1] ** 2 < 1e-9 * self.fixed[-1, -1]:
            raise FitError("The random effects fit the response exactly, so no residual variance is left.")
        inverse, variance = np.linalg.inv(factor[:-1, :-1]), factor[-1, -1] ** 2 / self.df
        coefficients = factor[-1, :-1] @ inverse
        log_det += 2 * np.log(factor.diagonal()[:-1]).sum() * self.reml
        deviance = self.constant + log_det + self.df * (1 + math.log(2 * math.pi * variance))

        def effects() -> list[Array]:
            combination, rest = np.append(-coefficients, 1), np.zeros(0)
            whitened = combination @ first
            if len(roots) > 1:
                rest = scaling @ (solved @ combination)
                whitened -= coupling @ rest
            own = np.einsum("ijg,ig->jg", whitener, whitened.reshape(len(whitener), -1))
            ends = np.cumsum([len(block.columns) * block.levels for block in self.blocks])[:-1]
            parts = np.split(np.append(own, rest), ends)
            return [part.reshape(-1, block.levels) for part, block in zip(parts, self.blocks, strict=True)]

        return MixedPoint(float(deviance), variance, coefficients, variance * inverse.T @ inverse, roots, effects)


def _whitener(root: Array, products: Array) -> tuple[Array, float]:
    """inverse(L) root' for each level, where LL' = root' products root + I, and the total of log det LL'."""
    width, _, levels = products.shape
    # Gaussian elimination, with each entry a vector over the levels: LAPACK would pay a call for each.
    matrix = (np.kron(root.T, root.T) @ products.reshape(-1, levels)).reshape(products.shape) + np.eye(width)[..., None]
    result, log_det = np.repeat(root.T[..., None], levels, axis=2), 0.0
    for j in range(width):
        pivot = matrix[j, j]
        multiples = (matrix[j + 1 :, j] / pivot)[:, None]
        matrix[j + 1 :] -= multiples * matrix[j]
        result[j + 1 :] -= multiples * result[j]
        result[j] /= np.sqrt(pivot)
        log_det += float(np.log(pivot).sum())
    return result, log_det


def _spread(by_level: Array) -> Any:
    """A small matrix for each level, as one sparse matrix."""
    width, _, levels = by_level.shape
    places = np.tile(np.arange(width * levels).reshape(width, levels).T.ravel(), width)
    entries = by_level.transpose(0, 2, 1).ravel()
    return sparse.csr_array((entries, places, np.arange(width * levels + 1) * width), shape=(width * levels,) * 2)


def _solve_plus_identity(matrix: Any, right: Array) -> tuple[Array, float]:
    """The solution, and the log determinant. Nested groupings leave the matrix sparse, and crossed ones fill it."""
    size = len(right)
    if size < 100 or matrix.nnz > 0.02 * size**2:
        dense = matrix.toarray()
        dense[np.diag_indices(size)] += 1
        factor = linalg.cho_factor(dense, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, right, check_finite=False), 2 * float(np.log(factor[0].diagonal()).sum())
    factors = splu((matrix + sparse.eye_array(size)).tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return factors.solve(right), float(np.log(np.abs(factors.U.diagonal())).sum())


@dataclass(frozen=True, eq=False)
class MixedSolution:
    """`covariance_slopes` are the derivatives of the fixed effects' covariance along directions of unit variance."""

    point: MixedPoint
    covariance_slopes: Array
    converged: bool


def minimise_deviance(profile: ProfiledDeviance) -> MixedSolution:
    """Newton's method in a trust region. The deviance is even in each root, so a zero variance is no boundary."""

    @lru_cache(maxsize=4)
    def expansion(*where: float) -> tuple[MixedPoint, Array, Array, Array]:
        centre, steps = np.array(where), _DIFFERENCE * np.eye(len(where))
        here, ups, downs = profile.at(centre), *([profile.at(centre + s * step) for step in steps] for s in (1, -1))
        up, down = (np.array([point.deviance - here.deviance for point in side]) for side in (ups, downs))
        bends = np.diag(up + down)
        for i, j in itertools.combinations(range(len(where)), 2):
            both = sum(profile.at(centre + s * (steps[i] + steps[j])).deviance - here.deviance for s in (1, -1))
            bends[i, j] = bends[j, i] = (both - bends[i, i] - bends[j, j]) / 2
        slopes = np.array([above.covariance - below.covariance for above, below in zip(ups, downs, strict=True)])
        return here, (up - down) / (2 * _DIFFERENCE), bends / _DIFFERENCE**2, slopes / (2 * _DIFFERENCE)

    def stop_when_settled(where: Array) -> None:
        if _remaining_gain(*expansion(*where)[1:3]) < 1e-10:
            raise StopIteration

    found = optimize.minimize(
        lambda where: expansion(*where)[0].deviance,
        profile.start(),
        jac=lambda where: expansion(*where)[1],
        hess=lambda where: expansion(*where)[2],
        method="trust-exact",
        callback=stop_when_settled,
        options={"gtol": 1e-8, "initial_trust_radius": 0.5, "max_trust_radius": 2.0, "maxiter": 200},
    )
    point, gradient, bends, slopes = expansion(*found.x)
    values, vectors = np.linalg.eigh(bends)
    # The parameters' covariance is twice the inverse of the deviance's curvature.
    directions = vectors[:, values > 1e-4] * np.sqrt(2 / values[values > 1e-4])
    return MixedSolution(point, np.einsum("pk,pij->kij", directions, slopes), _remaining_gain(gradient, bends) < 1e-4)


def _remaining_gain(gradient: Array, bends: Array) -> float:
    """By how much a Newton step would lower the deviance. Infinite at a saddle."""
    values, vectors = np.linalg.eigh(bends)
    if values[0] < -1e-4 * max(values[-1], 1):
        return math.inf
    return float(((gradient @ vectors) ** 2 / np.maximum(values, 1e-2)).sum())
