"""Quantile regression by an interior-point method, after setting aside the rows whose side of the fit is plain.

Both ideas are from Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array, median
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.solvers.columns import Columns
from statreg.solvers.crossprod import row_quadratic_forms
from statreg.solvers.deviances import weighted_sum
from statreg.solvers.least_squares import Problem, least_squares
from statreg.solvers.robust import typical_size

MAX_STEPS = 200
# In units of the residuals' scale.
FAR = 1e5


@dataclass(frozen=True, eq=False)
class QuantileSolution:
    """`coefficients` are in the basis of the least-squares solution's conditioner."""

    coefficients: Array
    unique: bool


class QuantileSolver:
    """Works on the conditioned columns of `plain`, a least-squares solution, and on its residuals over `scale`."""

    def __init__(self, problem: Problem) -> None:
        # A fill value such as 1e20 would throw that solution so far out that its residuals had no digits left.
        middle = median(problem.response)
        spread = typical_size(problem.response - middle)
        clipped = np.clip(problem.response, middle - FAR / 100 * spread, middle + FAR / 100 * spread)
        self.plain = plain = least_squares(problem.design, clipped, problem.weights)
        if not 0 < plain.rank < problem.count:
            raise FitError("A quantile fit needs at least one coefficient, and more rows than coefficients.")
        self.columns = Columns(plain.conditioner.apply(problem.design))
        self.weights = np.ones(problem.count) if problem.weights is None else problem.weights / problem.weights.mean()
        self.origin = plain.conditioner.restate(plain.coefficients)
        residuals = problem.response - self.columns.times(self.origin)
        self.scale = min(float(np.abs(residuals).mean()), spread) or 1.0
        self.residuals = residuals / self.scale

    def solve(self, tau: float, near: QuantileSolution | None = None) -> QuantileSolution:
        """`near` is the solution at a close quantile."""
        design = self.columns.design
        size = max(int(((design.width + 1) * design.rows) ** (2 / 3)), 1000)
        position = None if near is None else (near.coefficients - self.origin) / self.scale
        while 2 * size < design.rows:
            if position is None:
                rows = np.sort(np.random.default_rng(0).choice(design.rows, size, replace=False))
                pilot, response = Columns(design.take(rows)), np.clip(self.residuals[rows], -FAR, FAR)
                position = _interior_point(pilot, response, self.weights[rows], tau, 1e-4)[0]
            if (found := self._by_banding(tau, position, size)) is not None:
                return QuantileSolution(self.origin + self.scale * found[0], found[1])
            size, position = 2 * size, None
        position, unique = _exact_solution(self.columns, self.residuals, self.weights, tau)
        return QuantileSolution(self.origin + self.scale * position, unique)

    @cached_property
    def _reach(self) -> Array:
        """In proportion to how far each row's fitted value can be out."""
        squares = row_quadratic_forms(self.columns.design, self.plain.bread)
        return np.sqrt(np.maximum(squares, 1e-12 * float(squares.mean())))

    def _by_banding(self, tau: float, position: Array, size: int) -> tuple[Array, bool] | None:
        """Rows far above the pilot fit become one row, as do those far below. That is exact if none changes side."""
        distances = (self.residuals - self.columns.times(position)) / self._reach
        share, sample = 0.4 * size / len(distances), distances[:: 1 + len(distances) // (2 * size)]
        low, high = np.quantile(sample, np.clip([tau - share, tau + share], 0, 1))
        below, above = distances < low, distances > high
        for _ in range(6):
            rows = np.flatnonzero(~(below | above))
            sides = [self.weights * side for side in (below, above) if side.any()]
            totals = np.array([side.sum() for side in sides])
            sums = np.reshape([self.columns.transposed_times(side) for side in sides], (len(sides), len(position)))
            band = _Band(self.columns.design.take(rows), sums / totals[:, None])
            response = np.append(self.residuals[rows], [side @ self.residuals for side in sides] / totals)
            position, unique = _exact_solution(band, response, np.append(self.weights[rows], totals), tau)
            residuals = self.residuals - self.columns.times(position)
            crossed = (below & (residuals > 0)) | (above & (residuals < 0))
            if not crossed.any():
                return position, unique
            if crossed.sum() > size / 2:
                break
            below, above = below & ~crossed, above & ~crossed
        return None


class _Band(Columns):
    """The design's rows, and after them the `merged` ones."""

    def __init__(self, design: Design, merged: Array) -> None:
        super().__init__(design)
        self.merged, self.count, self.indicators = merged, design.rows, np.arange(0)

    def times(self, coefficients: Array) -> Array:
        return np.concatenate([super().times(coefficients), self.merged @ coefficients])

    def transposed_times(self, vector: Array) -> Array:
        return np.asarray(super().transposed_times(vector[: self.count]) + vector[self.count :] @ self.merged)

    def gram(self, weights: Array) -> Array:
        return np.asarray(super().gram(weights[: self.count]) + self.merged.T * weights[self.count :] @ self.merged)


def _exact_solution(columns: Columns, response: Array, weights: Array, tau: float) -> tuple[Array, bool]:
    """Puts the fit exactly through the rows that the interior point is nearly on. Also says if it is unique."""
    # Only the side of a far row matters, and its size would cost the others their digits.
    for limit in (FAR, np.inf):
        clipped = np.clip(response, -limit, limit)
        position, on = _interior_point(columns, clipped, weights, tau, 1e-11)
        residuals = clipped - columns.times(position)
        if ((residuals / clipped)[clipped != response] > 0.5).all():
            break
    rows = np.flatnonzero(on[: columns.design.rows])
    if len(rows) < len(position):
        return position, False
    through = least_squares(columns.design.take(rows), residuals[rows])
    correction = np.nan_to_num(through.coefficients)
    better = check_loss(residuals - columns.times(correction), weights, tau) <= check_loss(residuals, weights, tau)
    return position + better * correction, through.rank == len(position)


def _interior_point(
    columns: Columns, response: Array, weights: Array, tau: float, tolerance: float
) -> tuple[Array, Array]:
    """Mehrotra's predictor and corrector. Also marks the rows that the fit passes through.

    A residual is `over - under`. Its multiplier `held` lies between zero and its weight, short of that by `free`.
    """
    position = np.zeros(columns.design.width)
    held, free = (1 - tau) * weights, tau * weights
    margin = 0.5 * max(1.0, median(np.abs(response)))
    over, under = np.maximum(response, 0) + margin, np.maximum(-response, 0) + margin
    target = columns.transposed_times(held)
    for _ in range(MAX_STEPS):
        gap = held @ under + free @ over
        if gap < tolerance * len(response) * min(tau, 1 - tau):
            break
        pull = 1 / (over / free + under / held)
        solve, lift_under, lift_over = columns.solver(pull), -under, -over
        for corrector in (False, True):
            right = lift_under - lift_over
            step = solve(columns.transposed_times(pull * right + held) - target)
            d_held = pull * (right - columns.times(step))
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
        raise FitError("The quantile fit did not converge. Look for a response or weights of extreme size.")
    return position, np.minimum(held, free) / weights > over + under


def check_loss(residuals: Array, weights: Array | None, tau: float) -> float:
    return weighted_sum(residuals * (tau - (residuals < 0)), weights)
