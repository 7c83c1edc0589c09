"""Generalised linear models with absorbed effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, take
from statreg.core.criteria import information_criteria
from statreg.core.errors import FitError, FitWarning, OptionError, UnsupportedError, counted, listing, warn
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.values import Factor, take_rows
from statreg.models.econometric.absorbed import (
    AbsorbedFit,
    Effect,
    absorbed_terms,
    count_parameters,
    effect_fields,
    slope_estimates,
)
from statreg.models.generalised import GeneralisedFit, glm_statistics, glm_training, warn_of_doubts
from statreg.models.glm import GlmSpec
from statreg.models.groups import Grouping, as_factors, learn_grouping
from statreg.models.response import Response, prepare_with_response
from statreg.models.spec import Prepared
from statreg.solvers.absorbed_glm import AbsorbingStep, certain_levels, mend_bias
from statreg.solvers.irls import IrlsResult
from statreg.solvers.likelihood import maximum_likelihood
from statreg.solvers.within import columns_of
from statreg.tables.table import Facts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedGlmFit(AbsorbedFit, GeneralisedFit):
    """`certain_rows` were left out because an infinite effect fits them exactly."""

    estimator: str
    certain_rows: int

    @property
    def title(self) -> str:
        return "Generalised linear model with absorbed effects"

    @property
    def is_bias_corrected(self) -> bool:
        return self.estimator.startswith("bias-corrected")

    def facts(self) -> Facts:
        left_out = f"{counted(self.certain_rows, 'row')} that an infinite effect fits exactly"
        return (*super().facts(), ("Estimator", self.estimator), *[("Left out", left_out)] * bool(self.certain_rows))

    @public
    def to_statsmodels(self) -> Any:
        """Not available: statsmodels has no absorbed effects."""
        raise UnsupportedError("statsmodels has no absorbed effects. Put factor(...) among the terms and export that.")


def estimate_glm(spec: GlmSpec, data: pd.DataFrame, like: Fit | None) -> AbsorbedGlmFit:
    if spec.method != "ml":
        raise OptionError(f'method="{spec.method}" takes no absorbed effects. Put factor(...) among the terms.')
    family, (terms, absorbed) = spec.make_family(), absorbed_terms(spec, data)
    whole, response = prepare_with_response(spec, family, data, like, terms=terms, extra=as_factors(absorbed))
    whole = replace(whole, design=whole.design.without_intercept())
    every, all_codes = zip(*(learn_grouping(whole.frame, term) for term in absorbed), strict=True)
    prepared, keep = whole, np.ones(whole.design.rows, dtype=bool)
    infinite, all_rows = [np.zeros(len(grouping.levels)) for grouping in every], response
    while True:
        if family.reaches_bounds:
            certain_levels(all_codes, all_rows.values, family.bounds, keep, infinite)
        if not keep.any():
            raise FitError("The absorbed effects or the terms predict every response exactly, so no row is left.")
        if not keep.all():
            prepared, response = _on_rows(whole, all_rows, np.flatnonzero(keep))
        groupings, codes = zip(*(learn_grouping(prepared.frame, term) for term in absorbed), strict=True)
        rows, step = response.observations(prepared), AbsorbingStep(codes)
        result = maximum_likelihood(rows, family, step)
        separated = _separated_rows(prepared, step, result)
        if not separated.any():
            break
        keep[np.flatnonzero(keep)[separated]] = False
    warn_of_doubts(result)
    parameters = count_parameters(result.solution, groupings)
    mended = mend_bias(rows, step, result)
    result, within = mended.result, mended.result.solution
    # The null model has a constant, which the effects hold.
    statistics = glm_statistics(rows, result, parameters, constant=True)
    if mended.log_liks is not None:
        (log_lik, null), count = mended.log_liks, within.slopes.rank + mended.extra_parameters
        statistics |= {"log_lik": log_lik, **information_criteria(log_lik, count, rows.count)}
        statistics |= {"deviance": -2 * log_lik, "null_deviance": -2 * null}
    working = WorkingProblem(
        within.columns.design, result.working.weights, mended.residuals, within.slopes.conditioner, mended.bread,
        parameters, statistics["dispersion"], least_squares=False, absorbed=tuple(step.codes),
    )  # fmt: skip
    slopes, values = step.split(result.position)
    slopes = np.where(np.isnan(within.slopes.coefficients), np.nan, slopes)
    fields = effect_fields(groupings, within, values)
    df = math.inf if family.fixed_dispersion else statistics["df_resid"]
    return AbsorbedGlmFit(
        spec=spec,
        encoder=prepared.encoder,
        counts=prepared.frame.counts,
        statistics=statistics,
        training=glm_training(prepared, response, result.working.mean, working),
        estimates=slope_estimates(prepared.encoder, slopes, working, df),
        family=result.family,
        response_levels=response.levels,
        effects=_with_certain_levels(fields["effects"], every, infinite),
        null_slopes=fields["null_slopes"],
        estimator=mended.name,
        certain_rows=len(keep) - rows.count,
    )


def _on_rows(prepared: Prepared, response: Response, rows: Array) -> tuple[Prepared, Response]:
    frame = prepared.frame
    values = {name: take_rows(column, rows) for name, column in frame.values.items()}
    frame = replace(
        frame,
        used=rows if frame.used is None else frame.used[rows],
        counts=replace(frame.counts, used=len(rows)),
        values={name: v.without_unused() if isinstance(v, Factor) else v for name, v in values.items()},
        weights=take(frame.weights, rows),
    )
    response = replace(
        response, values=response.values[rows], weights=take(response.weights, rows), trials=take(response.trials, rows)
    )
    return Prepared(frame, prepared.encoder, prepared.design.take(rows), take(prepared.offset, rows)), response


def _separated_rows(prepared: Prepared, step: AbsorbingStep, result: IrlsResult) -> Array:
    """Rows whose means are still running to a bound. The finite estimates are those of the other rows alone."""
    design = prepared.design
    if result.drift is None or not result.family.reaches_bounds:
        return np.zeros(design.rows, dtype=bool)
    mean, (low, high) = result.working.mean, result.family.bounds
    separated: Array = (np.abs(step.predictor(design, result.drift)) > 0.01) & (np.fmin(mean - low, high - mean) < 1e-6)
    moving = np.abs(step.split(result.drift)[0]) * [np.ptp(column) for column in columns_of(design)] > 1e-3
    if separated.any() and moving.any():
        warn(
            f"Separation: {listing(np.array(prepared.encoder.names[1:])[moving])} with the absorbed effects predicts "
            f"{counted(int(separated.sum()), 'row')} exactly, so its estimate is not finite. Those rows are left out.",
            FitWarning,
        )
    return separated


def _with_certain_levels(
    effects: Sequence[Effect], every: Sequence[Grouping], infinite: Sequence[Array]
) -> tuple[Effect, ...]:
    """Put back the levels that lost their rows. Where their effect is not infinite, it is unknown."""
    result = []
    for effect, grouping, limits in zip(effects, every, infinite, strict=True):
        kept = Factor(np.arange(len(effect.values)), effect.grouping.levels).recoded(grouping.levels).codes
        values, null = np.where(limits == 0, effect.typical, limits), np.full(len(limits), np.nan)
        values[kept], null[kept] = effect.values, effect.null
        result.append(Effect(grouping, values, effect.typical, null))
    return tuple(result)
