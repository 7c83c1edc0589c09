"""Quantile regression by an interior-point method, after setting aside the rows whose side of the fit is plain.

Both ideas are from Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise".
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.solvers.crossprod import row_quadratic_forms, transposed_times
from statreg.solvers.deviances import weighted_sum
from statreg.solvers.least_squares import Problem, Solution

MAX_STEPS = 200
_NOT_CONVERGED = "The quantile fit did not converge. Look for a response or weights of extreme size."


@dataclass(frozen=True, eq=False)
class QuantileSolution:
    """`coefficients` are in the basis of the least-squares solution's conditioner."""

    coefficients: Array
    unique: bool


class QuantileSolver:
    """Works on the residuals of `plain`, the least-squares solution, with its columns made orthonormal."""

    def __init__(self, problem: Problem, plain: Solution) -> None:
        self.plain, self.design = plain, replace(plain.conditioner, mix=None).apply(problem.design)
        self.weights = np.ones(problem.count) if problem.weights is None else problem.weights / problem.weights.mean()
        self.residuals = problem.response - plain.predict(problem.design)
        self.basis = plain.inverse_root * np.sqrt(problem.count if problem.weights is None else problem.weights.sum())

    def solve(self, tau: float, near: QuantileSolution | None = None) -> QuantileSolution:
        """`near` is the solution at a close quantile."""
        rows, conditioner = self.design.rows, self.plain.conditioner
        origin = conditioner.restate(self.plain.coefficients)
        to_inner = self.basis if conditioner.mix is None else np.linalg.solve(conditioner.mix, self.basis)
        size = max(int(((self.design.width + 1) * rows) ** (2 / 3)), 1000)
        position = None if near is None else np.linalg.solve(to_inner, near.coefficients - origin)
        while 2 * size < rows:
            if position is None:
                sample = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
                position = _interior_point(*self._rows(sample), tau, 1e-4)[0]
            if (found := self._by_banding(tau, position, size)) is not None:
                return QuantileSolution(origin + to_inner @ found[0], found[1])
            size, position = 2 * size, None
        position, unique = _interior_point(*self._rows(np.arange(rows)), tau)
        return QuantileSolution(origin + to_inner @ position, unique)

    @cached_property
    def _reach(self) -> Array:
        """In proportion to how far each row's fitted value can be out."""
        return np.sqrt(np.maximum(row_quadratic_forms(self.design, self.basis @ self.basis.T), 1e-12))

    def _rows(self, rows: Array) -> tuple[Array, Array, Array]:
        return self.basis.T @ self.design.take(rows).dense().T, self.residuals[rows], self.weights[rows]

    def _by_banding(self, tau: float, position: Array, size: int) -> tuple[Array, bool] | None:
        """Rows far above the pilot fit become one row, as do those far below. That is exact if none changes side."""
        distances = (self.residuals - self.design.times(self.basis @ position)) / self._reach
        share = 0.4 * size / len(distances)
        low, high = np.quantile(distances, np.clip([tau - share, tau + share], 0, 1))
        below, above = distances < low, distances > high
        for _ in range(6):
            columns, response, weights = self._rows(np.flatnonzero(~(below | above)))
            for side in (self.weights * side for side in (below, above) if side.any()):
                columns = np.column_stack([columns, transposed_times(self.design, side) @ self.basis / side.sum()])
                response, weights = (
                    np.append(response, side @ self.residuals / side.sum()),
                    np.append(weights, side.sum()),
                )
            position, unique = _interior_point(columns, response, weights, tau)
            residuals = self.residuals - self.design.times(self.basis @ position)
            crossed = (below & (residuals > 0)) | (above & (residuals < 0))
            if not crossed.any():
                return position, unique
            if crossed.sum() > size / 2:
                break
            below, above = below & ~crossed, above & ~crossed
        return None


def _interior_point(
    columns: Array, response: Array, weights: Array, tau: float, tolerance: float = 1e-11
) -> tuple[Array, bool]:
    """Mehrotra's predictor and corrector. `columns` has a row for each column. Also says if the solution is unique.

    A residual is `over - under`. Its multiplier `held` lies between zero and its weight, short of that by `free`.
    """
    scale = float(np.median(np.abs(response - np.median(response)))) or float(np.abs(response).mean()) or 1.0
    response, position = response / scale, np.zeros(len(columns))
    held, free = (1 - tau) * weights, tau * weights
    over, under = np.maximum(response, 0) + 0.5, np.maximum(-response, 0) + 0.5
    target = columns @ held
    for _ in range(MAX_STEPS):
        gap = held @ under + free @ over
        if gap < tolerance * len(response) * min(tau, 1 - tau):
            break
        pull = 1 / (over / free + under / held)
        rooted = columns * np.sqrt(pull)
        normal = rooted @ rooted.T
        # SciPy's wrappers would cost more than the small solves themselves.
        factor, failed = lapack.dpotrf(normal + np.diag(1e-14 * normal.diagonal() + 1e-20 * normal.trace()))
        if failed:
            raise FitError(_NOT_CONVERGED)
        lift_under, lift_over, slack = -under, -over, columns @ held - target
        for corrector in (False, True):
            right = lift_under - lift_over
            step = lapack.dpotrs(factor, columns @ (pull * right) + slack)[0]
            d_held = pull * (right - step @ columns)
            by_held, by_free = d_held / held, d_held / free
            d_under, d_over = lift_under - under * by_held, lift_over + over * by_free
            dual = 0.99995 / max(0.99995, -by_held.min(), by_free.max())
            primal = 0.99995 / max(0.99995, -(d_under / under).min(), -(d_over / over).min())
            if not corrector:
                reached = gap + dual * (d_held @ (under - over)) + primal * (held @ d_under + free @ d_over)
                reached += dual * primal * (d_held @ (d_under - d_over))
                centre = (reached / gap) ** 3 * gap / (2 * len(response))
                lift_under = centre / held - under - by_held * d_under
                lift_over = centre / free - over + by_free * d_over
        held, free = held + dual * d_held, free - dual * d_held
        position, under, over = position + primal * step, under + primal * d_under, over + primal * d_over
    else:
        raise FitError(_NOT_CONVERGED)
    # The fit passes through the rows whose multiplier ends inside its range. Put it through them exactly.
    on = np.minimum(held, free) / weights > over + under
    correction, _, rank, _ = np.linalg.lstsq(columns[:, on].T, (response - position @ columns)[on], 1e-9)
    choices = position + correction, position
    best = min(choices, key=lambda choice: check_loss(response - choice @ columns, weights, tau))
    return best * scale, rank == len(columns)


def check_loss(residuals: Array, weights: Array | None, tau: float) -> float:
    return weighted_sum(residuals * (tau - (residuals < 0)), weights)
