"""A linear model's or GLM's coefficients in bootstrap draws, from its design with the repeats as weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array, plus
from statreg.core.errors import FitError, StatregError
from statreg.core.estimates import Estimates
from statreg.core.parallel import single_threaded_blas
from statreg.core.training import WorkingProblem
from statreg.solvers.least_squares import least_squares
from statreg.solvers.likelihood import DEVIANCE_TOLERANCE, Likelihood, maximum_likelihood
from statreg.solvers.separation import find_separation

# Up to this many products of pairs of columns, a batch of draws is solved at once.
SMALL_PRODUCTS = 1_000_000
BATCH_ITERATIONS = 8


def one_by_one(task: Callable[[Array], Array], repeats: Array) -> list[Array | str]:
    """`task` of each draw's repeats, or the reason that it failed."""
    results: list[Array | str] = []
    for draw in repeats:
        try:
            results.append(task(draw) if draw.any() else "no rows were drawn.")
        except StatregError as error:
            results.append(str(error))
    return results


def with_their_meaning(values: Array, null_space: Array | None, original: Array) -> Array:
    """When a draw lacks a level, others may take its place and change their meaning. Those become NaN too."""
    if null_space is None or np.isnan(values).sum() == np.isnan(original).sum():
        return values
    new = ~np.isnan(original[np.isnan(values)])
    vectors = null_space[:, new] if null_space.shape[1] == len(new) else null_space
    return np.where(vectors.any(axis=1), np.nan, values)


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Without a `likelihood` the fit is least squares, and a draw adds the coefficients of its residuals."""

    working: WorkingProblem
    estimates: Estimates
    likelihood: Likelihood | None

    def __call__(self, repeats: Array) -> list[Array | str]:
        design, family = self.working.design, None if self.likelihood is None else self.likelihood.family
        small = 0 < design.rows * len(self.working.bread) ** 2 <= SMALL_PRODUCTS
        if not small or self.estimates.covariance.unbounded is not None or not getattr(family, "known", True):
            return one_by_one(self._alone, repeats)
        with single_threaded_blas():
            values, settled = self._together(repeats)
        others = iter(one_by_one(self._alone, repeats[~settled]))
        return [row if done else next(others) for row, done in zip(values, settled, strict=True)]

    def _alone(self, repeats: Array) -> Array:
        drawn, original = np.flatnonzero(repeats), self.estimates.values
        prior = self.working.weights if self.likelihood is None else self.likelihood.rows.weights
        weights = repeats[drawn] * (1.0 if prior is None else prior[drawn])
        if self.likelihood is None:
            solution = least_squares(self.working.design.take(drawn), self.working.residuals[drawn], weights)
            return with_their_meaning(original + solution.coefficients, solution.null_space, original)
        rows = replace(self.likelihood.rows.take(drawn), weights=weights)
        result = maximum_likelihood(rows, self.likelihood.family, start=original, tolerance=DEVIANCE_TOLERANCE)
        separation = find_separation(rows, result)
        if separation is None and not result.converged:
            raise FitError("the fit did not converge.")
        values = np.where(np.isnan(result.solution.coefficients), np.nan, result.position)
        if separation is not None:
            values[separation.columns] *= np.inf
        return with_their_meaning(values, result.solution.null_space, original)

    @cached_property
    def _whitened(self) -> tuple[Array, Array, Array]:
        """Columns orthonormal in the fit's weights, their products in pairs, and the way back to the user's."""
        root = np.linalg.cholesky(self.working.bread)
        columns = self.working.conditioned.dense() @ root
        pairs = (columns[:, :, None] * columns[:, None, :]).reshape(len(columns), -1)
        return columns, pairs, self.working.conditioner.restore(root)

    def _together(self, repeats: Array) -> tuple[Array, Array]:
        """Plain scoring steps for all draws at once, and which draws they settled. The rest need the full solver."""
        columns, pairs, back = self._whitened
        count, width = len(repeats), columns.shape[1]
        changes, settled, active = np.zeros((count, width)), np.zeros(count, dtype=bool), np.arange(count)
        weights = repeats * (1.0 if self.working.weights is None else self.working.weights)
        residuals = self.working.residuals
        for _ in range(BATCH_ITERATIONS):
            information = (weights @ pairs).reshape(-1, width, width)
            sound = np.isfinite(information).all(axis=(1, 2))
            information[~sound] = np.eye(width)
            # The ridge only lets a singular draw be factored, and so be seen to be singular.
            size = np.maximum(information.max(axis=(1, 2)), 1)
            pivots = np.linalg.cholesky(information + 1e-9 * size[:, None, None] * np.eye(width))
            sound &= np.diagonal(pivots, axis1=1, axis2=2).min(axis=1) ** 2 > 1e-5 * size
            scores = ((weights * residuals) @ columns)[sound]
            active, steps = active[sound], np.linalg.solve(information[sound], scores[:, :, None])[:, :, 0]
            changes[active] += steps
            if self.likelihood is None:
                settled[active] = True
                break
            settled[active] = np.einsum("ij,ij->i", steps, steps) < DEVIANCE_TOLERANCE * self.working.dispersion
            if not len(active := active[~settled[active]]):
                break
            weights, residuals = self._linearised(self.likelihood, changes[active] @ columns.T, repeats[active])
        return self.estimates.values + changes @ back.T, settled

    def _linearised(self, likelihood: Likelihood, moves: Array, repeats: Array) -> tuple[Array, Array]:
        rows = likelihood.rows
        predictor = plus(rows.design.times(self.estimates.solution), rows.offset)
        unit = likelihood.family.linearise(rows.response, predictor + moves)
        weights = unit.weights * repeats * (1.0 if rows.weights is None else rows.weights)
        weights[np.isnan(unit.deviances).any(axis=1)] = np.nan
        return weights, unit.residuals
