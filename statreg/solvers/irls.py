"""Iteratively reweighted least squares, for any way of solving a step and wherever the rows are held."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from statreg.core.arrays import Array, minus, sum_of_squares, take
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.parallel import in_threads, spans
from statreg.core.partitions import Parts, add_each, parts_of
from statreg.solvers.deviances import weighted_sum
from statreg.solvers.families import Family
from statreg.solvers.least_squares import Problem, Rows, cross_products, rough_shift, solve

T = TypeVar("T")

MAX_ITERATIONS = 200
MAX_HALVINGS = 40
# A step's size is its squared length in standard errors. Below this, steps that stop shrinking end the search.
NEGLIGIBLE_STEP = 1e-8
# Rows whose temporaries stay within the cache.
CACHE_ROWS = 32_768


class GlmRows(Protocol):
    """Rows of a GLM, wherever they are held. `irls` only ever reduces over them."""

    @property
    def count(self) -> int: ...

    @property
    def sample(self) -> "Observations":
        """Some of the rows, in memory."""

    def reduce(self, task: Callable[["Observations"], T], combine: Callable[[T, T], T]) -> T: ...


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows in memory. `weights` are prior weights, and hold a binomial's trials.

    Only the likelihood reads `trials`, and whether the counts are `whole`.
    """

    design: Design
    response: Array
    weights: Array | None = None
    offset: Array | None = None
    trials: Array | None = None
    whole: bool = True

    @property
    def count(self) -> int:
        return self.design.rows

    @property
    def sample(self) -> "Observations":
        return self

    def reduce(self, task: Callable[["Observations"], T], combine: Callable[[T, T], T]) -> T:
        return task(self)

    def take(self, rows: slice | Array) -> "Observations":
        weights, offset = take(self.weights, rows), take(self.offset, rows)
        return Observations(self.design.take(rows), self.response[rows], weights, offset)


class Step:
    """Plain least squares. Subclass it to penalise the coefficients or to absorb effects.

    A position is any vector of which the predictor is a linear function, so that a step can be halved.
    """

    def solve(self, working: Rows) -> tuple[Array, Any]:
        """The position that solves the working problem, and whatever the caller wants to keep of the solution.

        `working.sample` is the whole `Problem` when the rows are in memory. Its response is less the offset.
        """
        solution = solve(working, working.ahead.pop() if isinstance(working, Iterate) and working.ahead else None)
        return np.where(np.isnan(solution.coefficients), 0.0, solution.coefficients), solution

    def predictor(self, design: Design, position: Array) -> Array:
        """Without the offset."""
        return design.times(position)

    def penalty(self, position: Array) -> float:
        """What is minimised is the deviance plus this."""
        return 0.0


class WorkingRows(NamedTuple):
    """Rows linearised at a position. `predictor` is without the offset, and `weights` include the prior ones."""

    predictor: Array
    mean: Array
    weights: Array
    residuals: Array
    deviance: float


def linearise(part: Observations, family: Family, predictor: Array) -> WorkingRows:
    """At this predictor, to which the offset is added."""

    def span(rows: slice) -> tuple[Array, Array, Array, float]:
        full = predictor[rows] if part.offset is None else predictor[rows] + part.offset[rows]
        unit, prior = family.linearise(part.response[rows], full), take(part.weights, rows)
        weights = unit.weights if prior is None else unit.weights * prior
        return unit.mean, weights, unit.residuals, weighted_sum(unit.deviances, prior)

    if part.count <= CACHE_ROWS:
        return WorkingRows(predictor, *span(slice(None)))
    mean, weights, residuals = (np.empty(part.count) for _ in range(3))

    def fill(rows: slice) -> float:
        mean[rows], weights[rows], residuals[rows], deviance = span(rows)
        return deviance

    deviance = sum(in_threads(fill, spans(part.count, CACHE_ROWS)))
    return WorkingRows(predictor, mean, weights, residuals, deviance)


@dataclass(frozen=True, eq=False)
class Iterate:
    """The working least-squares problem at one position, as `Rows`. With no position, means start near the response."""

    rows: GlmRows
    family: Family
    step: Step
    position: Array | None

    @property
    def count(self) -> int:
        return self.rows.count

    @cached_property
    def ahead(self) -> list[tuple[Array, Array]]:
        """On partitions, the cross-products that `progress` made in passing, which spare the next step a read."""
        return []

    @cached_property
    def held(self) -> WorkingRows:
        """The rows that are in memory, linearised once."""
        return _linearise_at(self.family, self.step, self.position, self.rows.sample)

    @cached_property
    def sample(self) -> Problem:
        return _problem(self.rows.sample, self.held)

    def reduce(self, task: Callable[[Problem], T], combine: Callable[[T, T], T]) -> T:
        if isinstance(self.rows, Observations):
            return task(self.sample)
        return self.rows.reduce(partial(_on_working, task, self.family, self.step, self.position), combine)

    def progress(self, before: "Iterate") -> tuple[float, float]:
        """The deviance here, and the weighted sum of squares by which the predictor has moved."""
        if isinstance(self.rows, Observations):
            return self.held.deviance, sum_of_squares(self.held.predictor - before.held.predictor, self.held.weights)
        shift = rough_shift(self.sample)
        task = partial(_progress, self.family, self.step, self.position, before.position, shift)
        deviance, movement, products = self.rows.reduce(task, add_each)
        self.ahead.append((shift, products))
        return deviance, movement


def _predictor_at(family: Family, step: Step, position: Array | None, part: Observations) -> Array:
    if position is not None:
        return step.predictor(part.design, position)
    predictor = family.link(family.start(part.response, part.weights))
    return minus(predictor, part.offset)


def _linearise_at(family: Family, step: Step, position: Array | None, part: Observations) -> WorkingRows:
    with np.errstate(all="ignore"):
        return linearise(part, family, _predictor_at(family, step, position, part))


def _problem(part: Observations, working: WorkingRows) -> Problem:
    return Problem(part.design, working.predictor + working.residuals, working.weights)


def _on_working(task: Callable[[Problem], T], family: Family, step: Step, position: Any, part: Observations) -> T:
    return task(_problem(part, _linearise_at(family, step, position, part)))


def _progress(
    family: Family, step: Step, position: Any, before: Any, shift: Array, part: Observations
) -> tuple[Any, ...]:
    working = _linearise_at(family, step, position, part)
    moved = working.predictor - _predictor_at(family, step, before, part)
    return working.deviance, sum_of_squares(moved, working.weights), cross_products(shift, _problem(part, working))


@dataclass(frozen=True, eq=False)
class IrlsResult:
    """`solution` is what the last `Step.solve` gave: a least-squares `Solution` by default.

    `working` holds the rows in memory at the final `position`. `drift` is the last step, which stays long when
    an estimate is infinite. `blocked` says that it was cut short by the range of valid means.
    """

    family: Family
    position: Array
    solution: Any
    working: WorkingRows
    deviance: float
    iterations: int
    converged: bool
    drift: Array | None = None
    blocked: bool = False


def fitted_rows(rows: GlmRows, result: IrlsResult) -> Parts[tuple[Observations, WorkingRows]]:
    """Each part of the rows, linearised where the search ended."""
    family, position = result.family, result.position
    return parts_of(rows).map(
        lambda part: (part, linearise(part, family, part.design.times(position))), (rows.sample, result.working)
    )


def irls(
    rows: GlmRows,
    family: Family,
    step: Step | None = None,
    *,
    start: Array | None = None,
    tolerance: float | None = None,
) -> IrlsResult:
    """Minimise the deviance, plus the step's penalty, by Fisher scoring with step halving.

    The search ends on a step whose squared length in standard errors is below `tolerance`. The default gives
    standard errors to about 8 digits; 1e-6 is ample when only the deviance is wanted. `start` may hold NaN for zero.
    """
    step = step or Step()
    tolerance = min(1e-16 * rows.count, 1e-10) if tolerance is None else tolerance
    with np.errstate(all="ignore"):
        here, objective, floor = _first_iterate(rows, family, step, start)
        last_size = first_deviance = math.inf
        for iteration in range(1, MAX_ITERATIONS + 1):
            target, solution = step.solve(here)
            move = _unread(here, objective, target, solution, tolerance) or _advance(here, objective, target, floor)
            # The mean deviance stands in for the dispersion.
            size = move.movement / (max(move.deviance, floor) / rows.count) / move.share**2
            first_deviance = move.deviance if iteration == 1 else first_deviance
            exact = move.deviance < min(1e-4, 1e-8 * first_deviance)
            stalled = size > last_size / 10 and (size < NEGLIGIBLE_STEP or exact)
            drift = target if here.position is None else target - here.position
            stuck = move.share < 1 and objective - move.objective <= 1e-15 * max(move.deviance, floor)
            converged = size <= tolerance or (stalled and (size >= last_size or _runs_off(here, move.iterate)))
            here, objective, last_size = move.iterate, move.objective, size
            if converged or stuck or iteration == MAX_ITERATIONS:
                break
    assert here.position is not None
    blocked = move.blocked and family.has_edge
    converged = converged or size < NEGLIGIBLE_STEP or (stuck and blocked)
    return IrlsResult(family, here.position, solution, here.held, move.deviance, iteration, converged, drift, blocked)


def _runs_off(before: Iterate, after: Iterate) -> bool:
    """Whether some rows' weights still shrink by a steady factor, though the step is negligible."""
    return after.family.reaches_bounds and bool((after.held.weights < 0.7 * before.held.weights).any())


def _first_iterate(rows: GlmRows, family: Family, step: Step, start: Array | None) -> tuple[Iterate, float, float]:
    """Where to begin, the objective there, and a deviance too small to serve as a scale."""
    here = Iterate(rows, family, step, None if start is None else np.where(np.isnan(start), 0.0, start))
    deviance = here.progress(here)[0]
    if here.position is not None and not math.isfinite(deviance):
        return _first_iterate(rows, family, step, None)
    if family.fixed_dispersion or family.outcome == "binary":
        prior = rows.sample.weights
        floor = 0.01 * rows.count * (1.0 if prior is None else min(1.0, float(prior.mean())))
    else:
        held = here.held
        floor = 1e-12 * sum_of_squares(np.abs(held.predictor) + (family.link_name == "log"), held.weights)
        floor = max(floor * rows.count / len(held.mean), 1e-300)
    return here, math.inf if here.position is None else deviance + step.penalty(here.position), floor


class _Move(NamedTuple):
    iterate: Iterate
    deviance: float
    objective: float
    movement: float
    share: float
    blocked: bool


def _unread(here: Iterate, deviance: float, target: Array, solution: Any, tolerance: float) -> _Move | None:
    """On partitions, a last step too short to change the deviance needs no pass: the solution gives its length."""
    if isinstance(here.rows, Observations) or here.position is None or here.family.has_edge:
        return None
    if type(here.step) is not Step or solution.rank < len(target) or solution.conditioner.mix is not None:
        return None
    movement = sum_of_squares(solution.root @ solution.conditioner.restate(target - here.position))
    if not movement <= min(tolerance, NEGLIGIBLE_STEP) * deviance / here.count:
        return None
    return _Move(Iterate(here.rows, here.family, here.step, target), deviance, deviance, movement, 1.0, False)


def _advance(here: Iterate, objective: float, target: Array, floor: float) -> _Move:
    """Go to the target, or the largest half, quarter, ... of the way that is valid and no worse."""
    origin, share, blocked = here.position, 1.0, False
    for _ in range(MAX_HALVINGS):
        position = target if origin is None or share == 1 else origin + share * (target - origin)
        there = Iterate(here.rows, here.family, here.step, position)
        deviance, movement = there.progress(here)
        reached = deviance + here.step.penalty(position)
        valid = math.isfinite(reached) and math.isfinite(movement)
        if origin is None and not (valid and there.held.deviance <= 100 * _level_deviance(here)):
            # The first step has nowhere to fall back to, so give it a place.
            origin = _level_position(here)
            level = Iterate(here.rows, here.family, here.step, origin).progress(here)[0] + here.step.penalty(origin)
            objective = level if math.isfinite(level) else math.inf
        # A tiny step changes the deviance by less than its rounding error, so it cannot be judged.
        if valid and (
            reached <= objective or (movement < 1e-13 * max(deviance, floor) and reached < objective + floor)
        ):
            return _Move(there, deviance, reached, movement, share, blocked)
        blocked, share = blocked or not valid, share / 2
    if here.position is None:
        raise FitError(
            f"No coefficients were found that give valid means under the {here.family.link_name} link. "
            "Try the log link, or the logit for proportions."
        )
    return _Move(here, here.progress(here)[0], objective, math.inf, share, blocked)


def _level_mean(here: Iterate) -> Array:
    part = here.rows.sample
    return np.array([np.average(here.family.start(part.response, None), weights=part.weights)])


def _level_deviance(here: Iterate) -> float:
    part = here.rows.sample
    return weighted_sum(here.family.deviances(part.response, _level_mean(here)), part.weights)


def _level_position(here: Iterate) -> Array:
    """The position nearest to giving every row the same mean, which is valid under any link."""
    part = here.rows.sample
    response = np.full(part.count, here.family.link(_level_mean(here))[0])
    response -= 0.0 if part.offset is None else part.offset
    return here.step.solve(Problem(part.design, response, part.weights))[0]
