"""Instrumental variables: two-stage least squares, LIML and two-step GMM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.errors import FitError, FitWarning, FormulaError, counted, listing, warn
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.model_frame import groupings, term_variables
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Dot, split
from statreg.formula.terms import Formula, Terms, expand, parse_formula, update_formula
from statreg.inference.covariance import classical
from statreg.io.frames import visible_columns
from statreg.models.entry import fit_model
from statreg.models.iv_fit import IvFit, IvTraining
from statreg.models.parametric import named_estimates
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.instruments import FirstStage, first_stage, gmm, liml
from statreg.solvers.least_squares import least_squares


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
    "y ~ w | x | z". `method` is "2sls", "liml" or "gmm". The other options are those of `lm`.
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
        terms, listed = _stages(parse_formula(self.formula), visible_columns(data))
        prepared = self.prepare(data, like, terms=terms, extra=term_variables(listed))
        design, weights, response = prepared.design, prepared.frame.weights, prepared.numeric_response()
        target = response if prepared.offset is None else response - prepared.offset
        stage = _identified_stage(prepared, listed)
        solution = least_squares(stage.projected, target, weights)
        if solution.rank < design.width and solution.rank < least_squares(design, target, weights).rank:
            raise FitError(
                "The model is not identified: the instruments do not move each of "
                f"{listing(prepared.encoder.names[j] for j in stage.endogenous)} apart from the other terms."
            )
        df = design.rows - solution.rank
        # The scores are the projected columns times the structural residuals.
        residuals = target - solution.predict(design)
        working = WorkingProblem(
            stage.projected, weights, residuals, solution.conditioner, solution.bread, solution.rank, 1.0
        )
        extras: dict[str, float] = {}
        if self.method != "2sls" and stage.excluded > len(stage.endogenous):
            if self.method == "liml":
                working, extras["kappa"] = liml(stage, design, working)
            else:
                working, extras["hansen_j"] = gmm(stage, design, working, self._clusters(prepared))
            exact = least_squares(design, target - working.residuals, weights)
            solution = replace(solution, coefficients=exact.coefficients)
        deviance = sum_of_squares(working.residuals, weights)
        working = replace(working, dispersion=deviance / df if df else np.nan)
        r_squared = 1 - np.divide(
            deviance, sum_of_squares(target - design.intercept * np.average(target, weights=weights), weights)
        )
        statistics = {
            "r_squared": float(r_squared),
            "adj_r_squared": float(1 - (1 - r_squared) * (design.rows - design.intercept) / np.float64(df)),
            "sigma": working.dispersion**0.5,
            **({"statistic": 0.0, "p_value": 1.0, "df": solution.rank - design.intercept} if terms.terms else {}),
            "deviance": deviance,
            "df_resid": float(df),
        }
        rows = prepared.training(response, response - working.residuals)
        fit = IvFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics=statistics | extras,
            training=IvTraining(
                **vars(rows), instruments=stage.instruments, endogenous=stage.endogenous, scores=working
            ),
            estimates=named_estimates(prepared.encoder, solution, classical(working), float(df)),
            method=self.method,
            endogenous=tuple(prepared.encoder.names[j] for j in stage.endogenous),
            tests=(),
        )
        # `fit` makes the tests with any other covariance itself.
        return fit.with_tests(stage, self.covariance) if self.covariance.is_default else fit

    def _clusters(self, prepared: Prepared) -> Array | None:
        if self.covariance.cluster is None:
            return None
        factors = list(groupings(prepared.frame.scope, self.covariance.cluster, prepared.frame.used).values())
        if len(factors) > 1:
            raise FitError('GMM weights its moments by one clustering only. For several, use method="2sls".')
        return factors[0].codes


def _stages(formula: Formula, columns: list[str]) -> tuple[Terms, Terms]:
    """The regressors and the full list of instruments, from any of the three spellings."""
    first, *rest = (part.text for part in formula.parts)
    brackets = [node for node in formula.parts[0].walk() if isinstance(node, Call) and node.function == "["]
    pairs = {node.text: sides for node in brackets if node.children and len(sides := split(node.children[0], "~")) == 2}
    if (pairs or len(rest) == 2) and _has_dot(formula):
        named = {name for sides in pairs.values() for side in sides for name in side.names()}
        first = expand(formula, [name for name in columns if name not in named]).right_text
    if len(pairs) == 1 and not rest:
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
    return expand(main, columns), expand(listed)


def _has_dot(formula: Formula) -> bool:
    return any(isinstance(node, Dot) for node in formula.parts[0].walk())


def _identified_stage(prepared: Prepared, listed: Terms) -> FirstStage:
    encoder, names = prepared.frame.encoder(listed), prepared.encoder.names
    shared = np.isin(names, encoder.names)
    outside = prepared.frame.design(encoder).select(np.flatnonzero(~np.isin(encoder.names, names)))
    stage = first_stage(prepared.design, np.flatnonzero(shared), outside, prepared.frame.weights)
    if not len(stage.endogenous):
        warn("Every term is among the instruments, so this is ordinary least squares.", FitWarning)
    if stage.excluded < len(stage.endogenous):
        raise FitError(
            f"The model is not identified: it has {counted(stage.excluded, 'instrument')} from outside for "
            f'{listing(names[j] for j in stage.endogenous)}. After "|", list the exogenous terms again too.'
        )
    return stage
