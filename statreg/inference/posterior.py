"""What follows from an additive model's solution: its Bayesian covariance, degrees of freedom and tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.formula.smooths import Curve
from statreg.inference.smooth_tests import SmoothTest, random_effect_test, smooth_test
from statreg.solvers.additive import AdditiveSolution

# Past this much work, AIC's allowance for the uncertain smoothing is of first order only.
SECOND_ORDER_WORK = 2e10


@dataclass(frozen=True, eq=False)
class Posterior:
    """The solver works where penalties are diagonal. `places` are the curves' columns there."""

    solution: AdditiveSolution
    curves: Sequence[Curve]
    places: Sequence[slice]

    def turned(self, values: Array) -> Array:
        """From the solver's coefficients, along the first axis, to the smooths' own."""
        values = values.copy()
        for curve, place in zip(self.curves, self.places, strict=True):
            if curve.smooth.rotation is not None:
                values[place] = curve.smooth.rotation @ values[place]
        return values

    @cached_property
    def bread(self) -> Array:
        """The covariance, before it is scaled by the dispersion."""
        root = self.turned(self.solution.score.point.expected_inverse.root)
        return np.asarray(root @ root.T)

    @cached_property
    def influence(self) -> Array:
        """The matrix that takes unpenalised estimates to penalised ones."""
        return np.asarray(self.solution.score.point.expected_inverse.matrix @ self.solution.quadratic.gram)

    @cached_property
    def edf(self) -> Array:
        """Of each coefficient. A bound on the shape that binds takes its share away."""
        held, inverse = self.solution.held, self.solution.score.point.expected_inverse
        if held is None or not len(held):
            return self.influence.diagonal()
        lost = inverse.root @ linalg.orth((held @ inverse.root).T)
        return np.asarray(self.influence.diagonal() - np.sum(lost * (self.solution.quadratic.gram @ lost), axis=1))

    @cached_property
    def unbiased_edf(self) -> Array:
        """With the smoothing bias taken out: the ranks for tests."""
        return np.asarray(2 * self.influence.diagonal() - np.sum(self.influence * self.influence.T, axis=1))

    def smoothing_edf(self, dispersion: float) -> float:
        """The allowance in AIC for having estimated the smoothing by REML (Wood, Pya and Säfken 2016)."""
        score, gram = self.solution.score, self.solution.quadratic.gram
        penalties = score.point.penalties
        if math.isnan(score.dispersion) or not len(penalties):
            return 0.0
        curvatures, directions = np.linalg.eigh(score.hessian)
        moves = (directions.T @ score.point.slopes)[curvatures > 0]
        added = np.sum(moves @ gram * moves, axis=1) @ (1 / curvatures[curvatures > 0]) / dispersion
        if len(penalties) * len(gram) ** 3 <= SECOND_ORDER_WORK:
            # The covariance's triangular root moves with the smoothing too. A weak prior keeps this term finite.
            root = score.point.expected_inverse.root
            root = root @ linalg.rq(self.turned(root), mode="economic")[1].T
            information = root.T @ gram @ root
            for penalty in (directions / np.sqrt(np.maximum(curvatures, 0) + 0.1)).T @ penalties:
                change = np.triu((root.T * penalty) @ root)
                change.flat[:: len(change) + 1] /= 2
                added += np.sum(change * (information @ change))
        return min(float(added), float(self.unbiased_edf.sum() - self.influence.trace()))

    def tests(self, dispersion: float, df_resid: float) -> tuple[SmoothTest, ...]:
        """A smooth with bounds on its shape is tested without them."""
        point, gram, tests = self.solution.score.point, self.solution.quadratic.gram, []
        for curve, place in zip(self.curves, self.places, strict=True):
            coefficients, covariance = (
                point.coefficients[place],
                dispersion * point.expected_inverse.matrix[place, place],
            )
            rank, rotation = float(self.unbiased_edf[place].sum()), curve.smooth.rotation
            if not (dispersion > 0 and df_resid > 0):
                result = rank, math.nan, math.nan
            elif point.diagonal[place].all():
                result = random_effect_test(coefficients, covariance, dispersion * self._sampling(place), df_resid)
            else:
                back = np.eye(len(covariance)) if rotation is None else np.linalg.inv(rotation)
                covariance, own = dispersion * self.bread[place, place], back.T @ gram[place, place] @ back
                result = smooth_test(self.turned(point.coefficients)[place], covariance, own, rank, df_resid)
            tests.append(SmoothTest(curve.label, float(self.edf[place].sum()), *result))
        return tuple(tests)

    def _sampling(self, place: slice) -> Array:
        """The covariance of these estimates over new noise, and new draws of any other random effects."""
        point = self.solution.score.point
        sampling: Array = self.influence[place] @ point.expected_inverse.matrix[:, place]
        for curve, other in zip(self.curves, self.places, strict=True):
            if curve.smooth.term.random and other != place and point.diagonal[other].all():
                sampling += (self.influence[place, other] / point.diagonal[other]) @ self.influence[place, other].T
        return sampling
