"""Instrumental variables: two-stage least squares, LIML and two-step GMM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError, FitWarning, FormulaError, counted, listing, warn
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.model_frame import groupings, term_variables
from statreg.formula.parser import parse
from statreg.formula.syntax import Dot, split
from statreg.formula.terms import Formula, Term, Terms, expand, parse_formula, update_formula
from statreg.inference.covariance import classical
from statreg.io.frames import visible_columns
from statreg.models.econometric.absorbed import absorbed_terms, count_parameters, effect_fields, slope_estimates
from statreg.models.econometric.iv_fit import AbsorbedIvFit, IvFit, IvTraining
from statreg.models.entry import fit_model
from statreg.models.groups import as_factors, learn_grouping
from statreg.models.parametric import named_estimates
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.absorb import Absorber
from statreg.solvers.instruments import FirstStage, SecondStep, first_stage, liml
from statreg.solvers.least_squares import Solution, least_squares
from statreg.solvers.within import demean, within_least_squares


@public
def iv(
    formula: str,
    data: Any,
    *,
    method: str = "2sls",
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> IvFit:
    """Fit a linear model with instruments, as `AER::ivreg` does.

    For an endogenous x, an exogenous w and an instrument z, write "y ~ x + w | z + w", "y ~ w + [x ~ z]" or
    "y ~ w | x | z". With the brackets, factors after a bar are absorbed: "y ~ w + [x ~ z] | firm + year". `method` is
    "2sls", "liml" or "gmm". The other options are those of `lm`.
    """
    spec = IvSpec(formula=formula, method=method)
    fit: IvFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class IvSpec(ModelSpec):
    method: str = "2sls"

    def __post_init__(self) -> None:
        one_of("method", self.method, ["2sls", "liml", "gmm"])

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> IvFit:
        terms, listed, absorbed = _stages(self, data)
        prepared = self.prepare(data, like, terms=terms, extra=[*term_variables(listed), *as_factors(absorbed)])
        weights, response = prepared.frame.weights, prepared.numeric_response()
        whole = minus(response, prepared.offset)
        encoder, names = prepared.frame.encoder(listed), prepared.encoder.names
        outside = prepared.frame.design(encoder).select(np.flatnonzero(~np.isin(encoder.names, names)))
        design, target, effects, codes = prepared.design, whole, 0, ()
        if absorbed:
            prepared, names = replace(prepared, design=design.without_intercept()), names[1:]
            factors, codes = zip(*(learn_grouping(prepared.frame, term) for term in absorbed), strict=True)
            within = within_least_squares(Absorber(codes, weights), prepared.design, whole)
            design, target, outside = within.columns.design, within.response, demean(within.absorber, outside).design
            effects = count_parameters(within, factors) - within.slopes.rank
        stage = first_stage(design, np.flatnonzero(np.isin(names, encoder.names)), outside, weights)
        solution = _second_stage(stage, design, target, names)
        # The scores are the projected columns times the structural residuals.
        working = WorkingProblem(
            stage.projected, weights, target - solution.predict(design), solution.conditioner, solution.bread,
            solution.rank + effects, 1.0, absorbed=codes,
        )  # fmt: skip
        extras: dict[str, float] = {}
        if self.method != "2sls" and stage.excluded > len(stage.endogenous) > 0:
            if self.method == "liml":
                working, extras["kappa"] = liml(stage, design, working)
            else:
                second = SecondStep(stage, design, working, self._clusters(prepared))
                working, extras["hansen_j"] = second.working_problem(), second.hansen_j
            exact = least_squares(design, target - working.residuals, weights)
            solution = replace(solution, coefficients=exact.coefficients)
        statistics = _statistics(working, whole, terms.intercept) | extras
        working, df = replace(working, dispersion=statistics["sigma"] ** 2), statistics["df_resid"]
        fields: dict[str, Any] = {
            "spec": self,
            "encoder": prepared.encoder,
            "counts": prepared.frame.counts,
            "statistics": statistics,
            "training": IvTraining(
                **vars(prepared.training(response, response - working.residuals)),
                columns=design,
                instruments=stage.instruments,
                endogenous=stage.endogenous,
                scores=working,
            ),
            "method": self.method,
            "endogenous": tuple(names[j] for j in stage.endogenous),
            "tests": (),
        }
        if absorbed:
            values = within.absorber.absorb(whole - solution.predict(prepared.design), design.width)[1]
            estimates = slope_estimates(prepared.encoder, solution.coefficients, working, df)
            fit: IvFit = AbsorbedIvFit(estimates=estimates, **fields, **effect_fields(factors, within, values))
        else:
            fit = IvFit(estimates=named_estimates(prepared.encoder, solution, classical(working), df), **fields)
        # `fit` makes the tests with any other covariance itself.
        return fit.with_tests(stage, self.covariance) if self.covariance.is_default else fit

    def _clusters(self, prepared: Prepared) -> Array | None:
        if self.covariance.cluster is None:
            return None
        factors = list(groupings(prepared.frame.scope, self.covariance.cluster, prepared.frame.used).values())
        if len(factors) > 1:
            raise FitError('GMM weights its moments by one clustering only. For several, use method="2sls".')
        return factors[0].codes


def _stages(spec: ModelSpec, data: pd.DataFrame) -> tuple[Terms, Terms, tuple[Term, ...]]:
    """The regressors, the full list of instruments and any absorbed factors, from any of the three spellings."""
    formula, columns = parse_formula(spec.formula), visible_columns(data)
    first, *rest = (part.text for part in formula.parts)
    brackets = formula.parts[0].calls("[")
    pairs = {node.text: sides for node in brackets if node.children and len(sides := split(node.children[0], "~")) == 2}
    if (pairs or len(rest) == 2) and _has_dot(formula):
        named = {name for sides in pairs.values() for side in sides for name in side.names()}
        first = expand(formula, [name for name in columns if name not in named]).right_text
    if len(pairs) == 1 and len(rest) < 2:
        [(bracket, sides)] = pairs.items()
        regressors, instruments = (first.replace(bracket, f"({side.text})") for side in sides)
    elif len(rest) == 2 and not pairs:
        regressors, instruments = (f"{part} + {first}" for part in rest)
    elif len(rest) == 1 and not pairs:
        regressors, instruments = first, rest[0]
    else:
        raise FormulaError(
            'iv needs its instruments once, as in "y ~ x + w | z + w" or "y ~ w + [x ~ z]", where z instruments x.'
        )
    main = Formula(formula.response, (parse(regressors),))
    listed = Formula(formula.response, (parse(instruments),))
    if _has_dot(listed):
        listed = parse_formula(update_formula(main, f"~ {instruments}", columns))
    terms, instrument_terms = expand(main, columns), expand(listed)
    if pairs and rest:
        return replace(terms, intercept=True), replace(instrument_terms, intercept=True), absorbed_terms(spec, data)[1]
    return terms, instrument_terms, ()


def _has_dot(formula: Formula) -> bool:
    return any(isinstance(node, Dot) for node in formula.parts[0].walk())


def _second_stage(stage: FirstStage, design: Design, response: Array, names: tuple[str, ...]) -> Solution:
    endogenous = listing(names[j] for j in stage.endogenous)
    if not endogenous:
        warn("Every term is among the instruments, so this is ordinary least squares.", FitWarning)
    if stage.excluded < len(stage.endogenous):
        raise FitError(
            f"The model is not identified: it has {counted(stage.excluded, 'instrument')} from outside for "
            f'{endogenous}. In "y ~ x + w | z + w", the exogenous terms are listed again after the bar.'
        )
    solution = least_squares(stage.projected, response, stage.weights)
    if solution.rank < design.width and solution.rank < least_squares(design, response, stage.weights).rank:
        raise FitError(
            f"The model is not identified: the instruments do not move each of {endogenous} apart from the other terms."
        )
    return solution


def _statistics(working: WorkingProblem, response: Array, intercept: bool) -> dict[str, float]:
    """The test of all terms is left blank, for the covariance to fill."""
    weights, df = working.weights, np.float64(len(response) - working.parameters)
    deviance = np.float64(sum_of_squares(working.residuals, weights))
    unexplained = deviance / sum_of_squares(response - intercept * np.average(response, weights=weights), weights)
    tested = len(working.bread) - (intercept and not working.absorbed)
    statistics = {
        "r_squared": 1 - unexplained,
        "adj_r_squared": 1 - unexplained * (len(response) - intercept) / df,
        "sigma": np.sqrt(deviance / df) if df else np.nan,
        **({"statistic": np.nan, "p_value": np.nan, "df": tested} if tested else {}),
        "deviance": deviance,
        "df_resid": df,
    }
    return {name: float(value) for name, value in statistics.items()}
