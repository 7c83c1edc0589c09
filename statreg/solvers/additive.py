"""Fit an additive model: penalised least squares or IRLS, within a search for the smoothing parameters."""

import contextlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statreg.core.arrays import Array, plus, rough_centre, sum_of_squares
from statreg.solvers.banded import banded_gram, banded_quadratic_forms, banded_transposed_times, expanded_if_small
from statreg.solvers.families import Family, NegativeBinomial
from statreg.solvers.irls import IrlsResult, Iterate, Observations, irls, linearise
from statreg.solvers.least_squares import Rows
from statreg.solvers.likelihood import LARGEST_THETA, maximum_likelihood
from statreg.solvers.penalised import IndefiniteError, Inverse, PenalisedStep, Quadratic
from statreg.solvers.saturated import saturated_likelihood
from statreg.solvers.smoothing import Criterion, Penalised, Score, minimise

# Past this many rows, smoothing the working model at each step of IRLS gives a start that saves most passes.
MANY_ROWS = 1500
# Past this much work, the weights' small share of REML's Hessian is left out. The optimum does not depend on it.
EXACT_HESSIAN_WORK = 2e8


@dataclass(frozen=True, eq=False)
class AdditiveSolution:
    """`score` is at the chosen smoothing, before any shape bounds. `held` are the bounds that bind `coefficients`."""

    coefficients: Array
    log_smoothing: Array
    score: Score
    quadratic: Quadratic
    converged: bool
    held: Array | None = None
    result: IrlsResult | None = None


def _balanced(quadratic: Quadratic, penalties: Array) -> Array:
    """Log smoothing parameters at which each penalty weighs about as much as its columns' data."""
    information = (penalties > 0) @ quadratic.gram.diagonal()
    return np.asarray(np.log(np.maximum(information, 1e-100) / penalties.sum(axis=1)))


def _smooth(
    quadratic: Quadratic, penalties: Array, criterion: Criterion, start: Array | None, tolerance: float
) -> tuple[Array, Score, bool]:
    def evaluate(log_smoothing: Array, before: Score | None, step: Array | None) -> Score:
        scaled = penalties * np.exp(log_smoothing)[:, None]
        coefficients, inverse = quadratic.solve(scaled.sum(axis=0))
        return criterion(Penalised(scaled, coefficients, quadratic.squares_at(coefficients), inverse, inverse))

    centre = _balanced(quadratic, penalties)
    return minimise(evaluate, centre if start is None else start, centre, tolerance)


def solve_gaussian(rows: Rows, penalties: Array, method: str, bounds: Array | None = None) -> AdditiveSolution:
    """One pass over the rows, wherever they are held; more only when the fit is almost exact."""
    design = rows.sample.design
    anchor, sample = np.zeros(design.width), rows.sample
    anchor[:1] = rough_centre(sample.response) if design.intercept else 0
    floor = max(1e-30 * sum_of_squares(sample.response, sample.weights) * rows.count / sample.count, 1e-280)
    criterion = Criterion(method, rows.count, False)
    for _ in range(3):
        quadratic = Quadratic.of(rows, penalties.sum(axis=0) > 0, anchor)
        quadratic = replace(quadratic, floor=(floor := max(floor, 1e-21 * quadratic.squares)))
        log_smoothing, score, converged = _smooth(quadratic, penalties, criterion, None, 1e-6)
        anchor = score.point.coefficients
        if score.point.deviance > 1e-6 * quadratic.squares:
            break
    coefficients, held = (anchor, None) if bounds is None else quadratic.solve_within(score.point.diagonal, bounds)
    return AdditiveSolution(coefficients, log_smoothing, score, quadratic, converged, held)


@dataclass(frozen=True, eq=False)
class _Weights:
    """The observed weights at a fit, and their derivatives in the linear predictor."""

    rows: Observations
    result: IrlsResult

    @property
    def canonical(self) -> bool:
        family = self.result.family
        return (family.name.removeprefix("quasi"), family.link_name) in (("binomial", "logit"), ("poisson", "log"))

    @cached_property
    def derivatives(self) -> tuple[Array, Array, Array, Array]:
        """The observed weights, their first and second derivatives, and the expected weights' first."""
        family, at = self.result.family, self.result.working
        if self.canonical and family.link_name == "log":
            return at.weights, at.weights, at.weights, at.weights
        if self.canonical:
            slope = at.weights * (1 - 2 * at.mean)
            return at.weights, slope, at.weights * (1 - 6 * at.mean * (1 - at.mean)), slope
        # Five-point differences of the score serve every family and link.
        step: Array | float = 2e-3
        if family.link_name in ("identity", "sqrt", "inverse", "inverse_squared"):
            step = step * np.abs(plus(at.predictor, self.rows.offset))
        near = [linearise(self.rows, family, at.predictor + j * step) if j else at for j in range(-2, 3)]
        scores = np.array([rows.weights * rows.residuals for rows in near])
        return (
            np.array([-1, 8, 0, -8, 1]) @ scores / (12 * step),
            np.array([1, -16, 30, -16, 1]) @ scores / (12 * step**2),
            np.array([1, -2, 0, 2, -1]) @ scores / (2 * step**3),
            (near[3].weights - near[1].weights) / (2 * step),
        )

    def trace_gradient(self, matrix: Array, *, expected: bool = False) -> Array:
        forms = banded_quadratic_forms(self.rows.design, matrix)
        return banded_transposed_times(self.rows.design, forms * self.derivatives[3 if expected else 1])

    def determinant_curvature(self, point: Penalised) -> Array | float:
        design, (count, width) = self.rows.design, point.penalties.shape
        if not 0 < count * width**2 * (design.rows + width) <= EXACT_HESSIAN_WORK:
            return 0.0
        covariance, (_, slope, bend, _) = point.inverse.matrix, self.derivatives
        matrix = design.dense()
        moves = point.slopes @ matrix.T
        changes = np.array([covariance @ ((matrix.T * (slope * move)) @ matrix) for move in moves])
        mixed = point.penalties @ np.einsum("kab,ab->ak", changes, covariance)
        leverage, lifted = np.sum(matrix @ covariance * matrix, axis=1), matrix @ (covariance @ point.weight_gradient)
        result = (moves * (leverage * bend - lifted * slope)) @ moves.T + point.along_second_slopes(
            point.weight_gradient
        )
        return np.asarray(result - mixed - mixed.T - np.tensordot(changes, changes, ([1, 2], [2, 1])))


@dataclass(frozen=True, eq=False)
class _Search:
    rows: Observations
    family: Family
    penalties: Array
    method: str

    @property
    def tolerance(self) -> float:
        """On the gradient of a log-likelihood, where 1 would be a difference of note."""
        return min(max(1e-7 * self.rows.count, 1e-5), 5e-3)

    @cached_property
    def criterion(self) -> Criterion:
        saturated = saturated_likelihood(self.family, self.rows.response, self.rows.weights)
        return Criterion(self.method, self.rows.count, self.family.fixed_dispersion, saturated)

    def start(self, tolerance: float) -> tuple[Array, Array | None, Array]:
        """Log smoothing parameters and coefficients to search from, and the centre of the search."""
        rows, log_smoothing, position = self.rows, None, None
        step, size = PenalisedStep(self.penalties.sum(axis=0)), max(rows.count // 16, 60 * rows.design.width)
        if rows.count > 4 * size:
            chosen = np.sort(np.random.default_rng(0).integers(rows.count, size=size))
            log_smoothing, position, _ = replace(self, rows=rows.take(chosen)).start(0.05)
        working = Criterion(self.method, rows.count, self.family.fixed_dispersion)
        here = Iterate(rows, self.family, step, position)
        if position is not None and not here.held.deviance < math.inf:
            here = Iterate(rows, self.family, step, None)
        for _ in range(8):
            quadratic = step.quadratic(here)
            centre = _balanced(quadratic, self.penalties)
            if rows.count <= MANY_ROWS:
                return centre, None, centre
            log_smoothing, score, _ = _smooth(quadratic, self.penalties, working, log_smoothing, max(tolerance, 1e-3))
            position = score.point.coefficients
            move = position - quadratic.anchor
            # Newton's steps shrink quadratically, so one this short in standard errors leaves little to do.
            if here.position is not None and move @ quadratic.gram @ move < 10 * score.point.deviance / rows.count:
                break
            there = Iterate(rows, self.family, step, position)
            if not there.held.deviance < (1.5 * here.held.deviance if here.position is not None else math.inf):
                return centre, None, centre
            here = there
        assert log_smoothing is not None
        return log_smoothing, position, centre

    def score(self, log_smoothing: Array, start: Array | None, *, value_only: bool = False) -> Score:
        scaled = self.penalties * np.exp(log_smoothing)[:, None]
        diagonal = scaled.sum(axis=0)
        result = irls(self.rows, self.family, PenalisedStep(diagonal), start=start, tolerance=self.tolerance**2)
        weights, quadratic = _Weights(self.rows, result), result.solution
        inverse = expected = Inverse.of(quadratic.gram, diagonal, quadratic.kept)
        if not weights.canonical:
            # At the edge of the valid means the observed information may be indefinite, and the expected stands in.
            with contextlib.suppress(IndefiniteError):
                inverse = Inverse.of(banded_gram(self.rows.design, weights.derivatives[0]), diagonal, quadratic.kept)
        point = Penalised(scaled, result.position, max(result.deviance, 1e-280), inverse, expected, weights)
        return replace(self.criterion(replace(point, weights=None) if value_only else point), source=result)

    def best(self, log_smoothing: Array, position: Array | None, centre: Array) -> tuple[Array, Score, bool]:
        def evaluate(there: Array, before: Score | None, step: Array | None) -> Score:
            if before is None or step is None:
                return self.score(there, position)
            # Exact for a coefficient that its penalty dominates, and to first order for the others.
            shares = np.where(step > 0, -np.expm1(-step), step)
            return self.score(there, before.point.coefficients + shares @ before.point.slopes)

        return minimise(evaluate, log_smoothing, centre, self.tolerance)

    def theta_step(self, log_smoothing: Array, score: Score) -> float:
        """Newton's step for REML in the log of a negative binomial's theta."""
        assert isinstance(self.family, NegativeBinomial)
        rows, values, width = self.rows, [], 0.02
        for shift in (-width, 0.0, width):
            family = replace(self.family, theta=self.family.theta * math.exp(shift))
            search, start = replace(self, family=family), score.point.coefficients
            near = search.score(log_smoothing, start, value_only=True) if shift else score
            values.append(near.value - family.log_likelihood(rows.response, rows.response, rows.weights, 0.0))
        slope, bend = (values[2] - values[0]) / (2 * width), (values[0] - 2 * values[1] + values[2]) / width**2
        if abs(slope) < 10 * self.tolerance:
            return 0.0
        return float(np.clip(-slope / bend, -2, 2)) if bend > 0 else -math.copysign(2, slope)


def solve_generalised(
    rows: Observations, family: Family, penalties: Array, method: str, bounds: Array | None = None
) -> AdditiveSolution:
    """The criterion is the model's own, not that of a working model: for REML, its Laplace approximation."""
    search = _Search(replace(rows, design=expanded_if_small(rows.design)), family, penalties, method)
    log_smoothing, position, centre = search.start(search.tolerance)
    if isinstance(family, NegativeBinomial) and not family.known and position is not None:
        # With many rows, the likelihood's theta is close to REML's, and far cheaper.
        step = PenalisedStep(np.exp(log_smoothing) @ penalties)
        family = maximum_likelihood(search.rows, family, step, start=position, tolerance=1.0).family
        search = replace(search, family=family)
        log_smoothing, position, centre = search.start(search.tolerance)
    for _ in range(40):
        log_smoothing, score, converged = search.best(log_smoothing, position, centre)
        position = score.point.coefficients
        if not isinstance(family, NegativeBinomial) or family.known or family.theta >= LARGEST_THETA:
            break
        # Theta and the smoothing are nearly orthogonal, so they are taken in turn.
        move = search.theta_step(log_smoothing, score)
        if abs(move) < 1e-4:
            break
        family = replace(family, theta=min(family.theta * math.exp(move), LARGEST_THETA))
        search = replace(search, family=family)
    result, held = score.source, None
    quadratic = result.solution
    if bounds is not None:
        diagonal = score.point.diagonal
        # Starting within the bounds keeps every halved step within them.
        start = quadratic.solve_within(diagonal, bounds)[0]
        result = irls(search.rows, result.family, PenalisedStep(diagonal, bounds), start=start)
        held = result.solution.solve_within(diagonal, bounds)[1]
    return AdditiveSolution(result.position, log_smoothing, score, quadratic, converged, held, result)
