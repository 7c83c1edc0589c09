"""What a model needs to be fitted on a Dask frame, and to keep its per-row results there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import DataError, StatregError, holding
from statreg.core.partitions import Partitions, Parts
from statreg.core.training import Training, WorkingProblem
from statreg.formula.encoder import Encoder
from statreg.formula.model_frame import ModelFrame, check_rows_left, model_frame, term_variables
from statreg.formula.parser import parse
from statreg.formula.scope import Memory, Scope
from statreg.formula.survey import Survey, Surveyor, refuse_unless_by_row
from statreg.formula.syntax import Node
from statreg.formula.terms import Terms
from statreg.models.spec import ModelSpec, Plan, Prepared, SampleTraining


def prepare_partitions(spec: ModelSpec, data: Any, terms: Terms, extra: Sequence[Node], plan: Plan | None) -> Prepared:
    """A sample's design, learnt from all partitions, with the `parts` that give each partition's.

    A plan's sum needs the levels that the first pass is there to find. It goes along all the same, with the levels of
    the first partition, and is kept if those prove to be all.
    """
    # `quadratic()` squares a factor too, until the sample shows it to be one.
    variables = [node for node in (*term_variables(terms), *extra) if node not in terms.squares]
    nodes = [*variables, *(parse(text) for text in (spec.weights, spec.subset) if text is not None)]
    source = Partitions(data, frozenset(name for node in nodes for name in node.names()))
    assert terms.response is not None
    ranged = [terms.response, *extra, *(square.children[0].children[0] for square in terms.squares)]
    surveyor = Surveyor(variables, ranged, spec.weights, spec.subset, spec.context)

    def on_sample(survey: Survey) -> Prepared:
        counts = survey.counts
        selected = counts.total - counts.outside_subset
        check_rows_left(selected, selected - counts.missing, counts.missing_by_column, spec.subset)
        return spec.prepare_table(survey.sample(), Memory(spec.context, state=dict(survey.state)), terms, extra)

    guess = key = None
    if plan is not None:
        with suppress(StatregError), holding():
            first = on_sample(surveyor.survey(Partitions(source.columns.partitions[:1], source.names)))
            if not (first.encoder.memory.state or terms.squares):
                guess, (key, task) = first.encoder, plan(first)
                surveyor = replace(surveyor, task=partial(_if_encodable, task, first.encoder))
    survey = surveyor.survey(source)
    with holding() as held:
        sample = on_sample(survey)
        refuse_unless_by_row(sample.frame.scope.data, sample.encoder.memory, nodes)
    source.relay(held)
    build = partial(_prepare_part, spec, sample.encoder, [*term_variables(sample.encoder.terms), *extra])
    came = guess is not None and survey.extra is not None and _layout(guess) == _layout(sample.encoder)
    return replace(
        sample,
        frame=replace(sample.frame, counts=survey.counts),
        parts=Parts(survey.counts.used, sample, source, build),
        log_weights=survey.log_weights,
        ahead=(key, survey.extra) if came else None,
    )


def _layout(encoder: Encoder) -> list[Any]:
    return [encoder.names, *(getattr(coding, "levels", None) for coding in encoder.codings.values())]


def _encoded(encoder: Encoder, frame: ModelFrame) -> Prepared:
    return Prepared(frame, encoder, frame.design(encoder), frame.offset(encoder.terms))


def _if_encodable(task: Callable[[Prepared], Any], encoder: Encoder, frame: ModelFrame) -> Any:
    try:
        return task(_encoded(encoder, frame))
    except (DataError, ValueError):
        return None


def _prepare_part(spec: ModelSpec, encoder: Encoder, variables: Sequence[Node], part: pd.DataFrame) -> Prepared | None:
    scope = Scope(part, encoder.scope(part).memory, subset=spec.subset, weights=spec.weights)
    frame = model_frame(scope, variables)
    return _encoded(encoder, frame) if frame.counts.used else None


def with_partitions(fit: Any) -> Any:
    """Swap the sample's training rows for a way to make each partition's."""
    from statreg.solvers.families import family_named

    training: SampleTraining = fit.training
    assert training.working is not None
    blank = replace(training.working, design=training.design.take(np.arange(0)), weights=None, residuals=np.empty(0))
    family, levels = fit.family or family_named("gaussian"), fit.response_levels
    coefficients = np.where(np.isnan(fit.estimates.values), 0.0, fit.estimates.values)
    parts = training.parts.map(partial(_training, family, levels, coefficients, blank))
    return replace(fit, training=None, partitions=parts)


def _training(family: Any, levels: Any, coefficients: Any, blank: WorkingProblem, prepared: Prepared) -> Training:
    from statreg.models.generalised import glm_training
    from statreg.models.response import code_response
    from statreg.solvers.irls import linearise

    response = code_response(prepared, family, levels)
    at = linearise(response.observations(prepared), family, prepared.design.times(coefficients))
    weights = response.weights if blank.least_squares else at.weights
    working = replace(blank, design=prepared.design, weights=weights, residuals=at.residuals)
    return glm_training(prepared, response, at.mean, working)
