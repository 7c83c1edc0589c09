"""Regression on a few linear combinations of the standardised columns."""

from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array
from statreg.solvers.standardised import Standardised


@dataclass(frozen=True, eq=False)
class Components:
    """A row for each component: what it adds to the coefficients, its loadings, and the variance of its scores."""

    increments: Array
    loadings: Array
    variances: Array

    def path(self, most: int) -> Array:
        """Coefficients for 0 to `most` components. Components past the rank add nothing."""
        path = np.zeros((most + 1, self.increments.shape[1]))
        path[1 : len(self.increments) + 1] = self.increments
        return np.cumsum(path, axis=0)


def principal_components(problem: Standardised, most: int) -> Components:
    values, vectors = problem.curvature.spectrum()
    values, loadings = values[:most], vectors.T[:most]
    # An eigenvector's sign is arbitrary; make its largest loading positive.
    loadings = loadings * np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1))
    return Components(loadings * (loadings @ problem.target / values)[:, None], loadings, values)


def partial_least_squares(problem: Standardised, most: int) -> Components:
    """The kernel algorithm of Dayal and MacGregor (1997), which needs only products with G."""
    remaining = problem.target.copy()
    directions, loadings = np.zeros((2, most, len(remaining)))
    slopes, variances = np.zeros((2, most))
    found, negligible = 0, 1e-26 * remaining.dot(remaining)
    while found < most and (squares := remaining.dot(remaining)) > negligible:
        direction = remaining / squares**0.5
        # The second pass restores the orthogonality that rounding takes from the first.
        for _ in range(2):
            direction -= loadings[:found].dot(direction).dot(directions[:found])
        covariances = problem.curvature.times(direction)
        variance = direction.dot(covariances)
        if variance <= 1e-14 * len(direction) * direction.dot(direction):
            break
        directions[found], loadings[found] = direction, covariances / variance
        slopes[found], variances[found] = direction.dot(remaining) / variance, variance
        remaining -= slopes[found] * covariances
        found += 1
    return Components((directions * slopes[:, None])[:found], loadings[:found], variances[:found])
