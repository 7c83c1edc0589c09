"""Profile-likelihood limits: where the deviance, minimised over the other coefficients, has risen by z²."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from statreg.core.arrays import Array, plus
from statreg.core.errors import FitError, FitWarning, listing, warn
from statreg.core.estimates import Estimates
from statreg.core.options import proportion
from statreg.solvers.firth import FirthStep
from statreg.solvers.irls import Iterate, Observations, Step, irls
from statreg.solvers.likelihood import Likelihood

# The signed root of the deviance is matched to this, and one more Newton step then polishes the limit.
ROOT_TOLERANCE = 1e-3


def profile_limits(likelihood: Likelihood, estimates: Estimates, level: float, *, firth: bool = False) -> Array:
    """A row for each coefficient. A limit that the likelihood never reaches is infinite; theta is held fixed."""
    critical = float(special.ndtri(0.5 + proportion("level", level) / 2))
    kept = np.flatnonzero(~np.isnan(estimates.values))
    rows = replace(likelihood.rows, design=likelihood.rows.design.select(kept))
    family = replace(likelihood.family, newton=likelihood.family.suits_newton)
    profile = _Profile(replace(likelihood, rows=rows, family=family, coefficients=estimates.values[kept]), firth)
    covariance = replace(estimates.covariance, unbounded=None).matrix[np.ix_(kept, kept)]
    unbounded = np.isinf(estimates.covariance.std_errors[kept])
    limits = np.full((len(estimates.values), 2), np.nan)
    if not np.isfinite(covariance).all():
        return limits
    least = profile.least()
    for j, column in enumerate(kept):
        for side, sign in enumerate((-1, 1)):
            reach, heading = critical * math.sqrt(covariance[j, j]), covariance[j] / covariance[j, j]
            if unbounded[j]:
                # An infinite estimate's standard error is no guide to the scale.
                reach = 4 / float(np.abs(profile.column(j)).max())
            distance = _crossing(profile.walker(j, sign * heading, least), critical, reach, endless=unbounded[j])
            limits[column, side] = estimates.values[column] + sign * distance
    if failed := [estimates.names[j] for j in kept if np.isnan(limits[j]).any()]:
        warn(f"The profile of {listing(failed)} could not be followed to its limit, which is NaN.", FitWarning)
    return limits


@dataclass(frozen=True, eq=False)
class _Profile:
    likelihood: Likelihood
    firth: bool

    def column(self, j: int) -> Array:
        return self.likelihood.rows.design.select(np.array([j])).times(np.ones(1))

    def step(self, rows: Observations) -> Step:
        return FirthStep(rows, self.likelihood.family, self.likelihood.rows.design) if self.firth else Step()

    def least(self) -> float:
        rows, best = self.likelihood.rows, self.likelihood.coefficients
        step = self.step(rows)
        return Iterate(rows, self.likelihood.family, step, best).held.deviance + step.penalty(best)

    def walker(self, j: int, heading: Array, least: float) -> Callable[[float], tuple[float, float]]:
        """From a distance along coefficient j to the root of the rise in deviance there, and that root's slope."""
        full, family, best = self.likelihood.rows, self.likelihood.family, self.likelihood.coefficients
        column, others = self.column(j), np.delete(np.arange(len(best)), j)
        design, dispersion = full.design.select(others), self.likelihood.dispersion
        at, found = 0.0, best[others]

        def root(distance: float) -> tuple[float, float]:
            nonlocal at, found
            held = (best[j] + heading[j] * distance) * column
            rows = replace(full, design=design, offset=plus(held, full.offset))
            step = self.step(rows)
            try:
                result = irls(rows, family, step, start=found + heading[others] * (distance - at), tolerance=1e-6)
                if not result.converged or result.solution.rank < len(others):
                    result = min(result, irls(rows, family, step, tolerance=1e-6), key=lambda fit: fit.deviance)
            except FitError:
                return math.inf, math.nan
            at, found = distance, result.position
            scores = result.working.weights * result.working.residuals
            if isinstance(step, FirthStep):
                scores = step.adjusted_scores(Iterate(rows, family, step, found))[0]
            height = np.sqrt(max(result.deviance + step.penalty(found) - least, 0) / dispersion)
            return float(height), float(-heading[j] * np.einsum("i,i->", scores, column) / (dispersion * height))

        return root


def _crossing(
    root: Callable[[float], tuple[float, float]], critical: float, distance: float, *, endless: bool
) -> float:
    """Newton's method for root(distance) = critical, kept within a bracket that at most doubles."""
    inside, outside, first = 0.0, math.inf, distance
    for _ in range(80):
        height, slope = root(distance)
        newton = distance + (critical - height) / slope if slope > 0 else math.nan
        if abs(height - critical) < ROOT_TOLERANCE and abs(newton - distance) < 0.01 * distance:
            return newton
        inside, outside = (distance, outside) if height < critical else (inside, distance)
        if outside - inside < 1e-9 * inside:
            return inside
        if math.isinf(outside):
            if distance > 1000 * first and (endless or not slope * distance > 1e-3):
                return math.inf
            distance = newton if distance < newton < 2 * distance else 2 * distance
        else:
            distance = newton if inside < newton < outside else (inside + outside) / 2
    return math.nan
