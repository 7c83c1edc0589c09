"""Run the chained equations: on a table's own gaps, or on new rows with models that those rows do not touch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array
from statreg.core.parallel import stop_if_abandoned
from statreg.impute.compatible import CompatibleStep, learn_compatible
from statreg.impute.methods import Learner, Sampler, Step
from statreg.impute.plan import Plan
from statreg.impute.state import State


@dataclass(frozen=True, eq=False)
class Chain:
    """`cells` holds the last values in each column's gaps. `trace` is iterations × steps × (mean, SD) of those.

    `separated` gives, for a column, the predictors that tell its levels almost perfectly.
    """

    cells: dict[str, Array]
    trace: Array
    separated: dict[str, set[str]]


def run_chain(plan: Plan, iterations: int, seed: np.random.SeedSequence) -> Chain:
    rng = np.random.default_rng(seed)
    state = plan.start(plan.given, plan.rows, rng)
    learner, trace = Learner(state, rng), np.full((iterations, len(plan.steps), 2), np.nan)
    splits = [_known_and_gaps(state, step) for step in plan.steps]
    # With one incomplete column, every sweep draws afresh from the same distribution.
    settled = len(plan.steps) == 1 and plan.outcome is None
    for iteration in range(iterations - 1 if settled else 0, iterations):
        for i, (step, (known, gaps)) in enumerate(zip(plan.steps, splits, strict=True)):
            stop_if_abandoned()
            if len(gaps):
                values = _learn(plan, learner, step, known, gaps)(state, gaps)
                _place(plan, state, step, gaps, values)
                mean = values.sum() / len(values)
                trace[iteration, i] = mean, np.sqrt((values - mean) @ (values - mean) / max(len(values) - 1, 1))
    variables = plan.layout.variables
    cells = {name: state.values[name][v.missing] for name, v in variables.items() if len(v.missing)}
    return Chain(cells, trace, {step.variable.name: _separators(learner, step) for step in plan.steps})


def fill_rows(
    plan: Plan, completed: State, new: Mapping[str, Array], iterations: int, seed: np.random.SeedSequence
) -> State:
    """Learn each model once from one completed table, and then sweep the new rows."""
    rng = np.random.default_rng(seed)
    learner, everything, nothing = Learner(completed, rng), np.arange(completed.rows), np.arange(0)
    state = plan.start(new, len(next(iter(new.values()))), rng)
    moves = [(step, gaps) for step in plan.steps if len(gaps := _known_and_gaps(state, step)[1])]
    samplers = [_learn(plan, learner, step, everything, nothing) for step, _ in moves]
    for _ in range(1 if len(moves) == 1 and plan.outcome is None else iterations):
        for (step, gaps), sampler in zip(moves, samplers, strict=True):
            _place(plan, state, step, gaps, sampler(state, gaps))
    return state


def _known_and_gaps(state: State, step: Step) -> tuple[Array, Array]:
    variable = step.variable
    if state.given[variable.name] is variable.values:
        return variable.observed, variable.missing
    gaps = np.isnan(state.given[variable.name])
    return np.flatnonzero(~gaps), np.flatnonzero(gaps)


def _learn(plan: Plan, learner: Learner, step: Step, rows: Array, others: Array) -> Sampler:
    if isinstance(step, CompatibleStep):
        assert plan.outcome is not None
        return learn_compatible(learner, plan.outcome, step)
    return learner.learn(step, rows, others)


def _place(plan: Plan, state: State, step: Step, gaps: Array, values: Array) -> None:
    state.set(step.variable.name, gaps, values)
    plan.follow(state, [step.variable.name])


def _separators(learner: Learner, step: Step) -> set[str]:
    posterior = learner.posteriors.get(step.variable.name)
    if posterior is None or step.encoder is not None:
        return set()
    width, held = len(step.columns), posterior.held_by_prior()
    ordinal = step.method == "ordinal" and len(step.variable.distinct) > 2
    places = held - len(posterior.mode) + width if ordinal else held % width
    return {learner.state.layout.owners[j] for j in step.columns[places]}
