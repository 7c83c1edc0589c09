"""Absorbed effects, as in `y ~ x | firm + year`: what linear and generalised fits share, and the linear fit."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitError, FitWarning, FormulaError, UnsupportedError, counted, listing, warn
from statreg.core.estimates import Estimates
from statreg.core.numbers import format_number
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.encoder import Encoder, NewRows
from statreg.formula.parser import parse
from statreg.formula.syntax import Chain, Name, split
from statreg.formula.terms import Formula, Term, Terms, expand, parse_formula
from statreg.inference.covariance import classical
from statreg.io.frames import visible_columns
from statreg.models.gaussian import unlog_for
from statreg.models.groups import Grouping, as_factors, learn_grouping
from statreg.models.lm import LinearFit, least_squares_statistics
from statreg.models.parametric import ParametricFit
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.absorb import Absorber
from statreg.solvers.within import WithinSolution, within_least_squares
from statreg.tables.table import Facts


@dataclass(frozen=True, eq=False)
class Effect:
    """One absorbed factor. `typical` is its mean effect over the rows; `null` is its part of `null_slopes`."""

    grouping: Grouping
    values: Array
    typical: float
    null: Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedFit(ParametricFit):
    """The encoder has an intercept, for the sake of contrasts. The design and the estimates go without it.

    `null_slopes` with each effect's `null` is a change that moves only rows on which the training data is silent.
    """

    effects: tuple[Effect, ...]
    null_slopes: Array

    @property
    def absorbed(self) -> tuple[str, ...]:
        return tuple(effect.grouping.label for effect in self.effects)

    @public
    def absorbed_effects(self) -> pd.DataFrame:
        """A row for each level. The first factor carries the constant, and each other's first level is zero."""
        tables = [
            pd.DataFrame({"term": label, "level": effect.grouping.level_names, "estimate": effect.values})
            for label, effect in zip(self.absorbed, self.effects, strict=True)
        ]
        return pd.concat(tables, ignore_index=True)

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        """The effects go into the offset. If `lenient`, a level with no finite effect gets the typical one."""
        rows = self.encoder.encode(data, lenient=lenient)
        design, complete, unseen = rows.design.without_intercept(), rows.complete, rows.unseen
        offset = np.zeros(design.rows) if rows.offset is None else rows.offset.copy()
        moved = design.times(self.null_slopes)
        for effect in self.effects:
            codes, named = effect.grouping.locate(rows.scope, lenient=lenient)
            values = np.where(np.isinf(effect.values), effect.typical, effect.values) if lenient else effect.values
            offset += np.append(values, effect.typical)[codes]
            moved += effect.null[codes]
            complete, unseen = complete & named, unseen | (named & (codes < 0))
        unknown = complete & np.isfinite(offset) & ~(np.abs(moved) < 1e-4)
        if unknown.any() and not lenient:
            complete = complete & ~unknown
            warn(
                f"The prediction is NaN for {counted(int(unknown.sum()), 'row')}: no chain of training rows links "
                "their absorbed levels, or they change a column that the effects absorb.",
                FitWarning,
            )
        return NewRows(design, offset, complete, unseen, rows.scope)

    @public
    def predict(self, new: Any = None, *, interval: str | None = None, **options: Any) -> pd.Series | pd.DataFrame:
        """One value for each row of `new`, with its groups' effects. `scale` is as for any other fit."""
        if interval is not None:
            raise UnsupportedError(
                "Absorbed effects have no standard errors, so predictions have no intervals. For those, put "
                f"factor({self.effects[0].grouping.variables[0].text}) among the terms of sr.lm or sr.glm."
            )
        return super().predict(new, **options)

    def facts(self) -> Facts:
        sizes = (f"{effect.grouping.label} ({len(effect.values):,})" for effect in self.effects)
        return (*super().facts(), ("Absorbed", ", ".join(sizes)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedLinearFit(AbsorbedFit, LinearFit):
    @property
    def title(self) -> str:
        return f"{super().title} with absorbed effects"

    @property
    def is_least_squares(self) -> bool:
        return False

    def facts(self) -> Facts:
        return (*super().facts(), ("Within R-squared", format_number(self.statistics["within_r_squared"])))

    @public
    def to_statsmodels(self) -> Any:
        """Not available: see `to_linearmodels`."""
        raise UnsupportedError("statsmodels has no absorbed effects. Use to_linearmodels().")

    @public
    def to_linearmodels(self) -> Any:
        """linearmodels' `AbsorbingLS` results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports.to_linearmodels import absorbing_results

        return absorbing_results(self)


def estimate_linear(spec: ModelSpec, data: pd.DataFrame, like: Fit | None) -> AbsorbedLinearFit:
    terms, absorbed = absorbed_terms(spec, data)
    prepared = spec.prepare(data, like, terms=terms, extra=as_factors(absorbed))
    return AbsorbedLinearFit(spec=spec, **within_fields(prepared, absorbed))


def absorbed_terms(spec: ModelSpec, data: pd.DataFrame) -> tuple[Terms, tuple[Term, ...]]:
    """The terms before the bar, and the factors after it."""
    formula = parse_formula(spec.formula)
    if len(formula.parts) > 2:
        raise FormulaError('One "|" sets off the absorbed effects: "y ~ x | firm + year". For instruments, use sr.iv.')
    # fixest spells an interaction firm^year.
    parts = [
        Chain((":",), part.children) if len(split(part, "^")) == 2 and isinstance(part.children[1], Name) else part
        for part in split(formula.parts[1], "+")
    ]
    absorbed = expand(Formula(None, (parse(" + ".join(part.text for part in parts)),)))
    if not absorbed.terms or absorbed.offsets:
        raise FormulaError('After "|" go the factors to absorb, and nothing else: "y ~ x | firm + year".')
    return replace(expand(formula, visible_columns(data)), intercept=True), absorbed.terms


def within_fields(prepared: Prepared, absorbed: Sequence[Term]) -> dict[str, Any]:
    """Every field of an `AbsorbedLinearFit` but its spec."""
    prepared = replace(prepared, design=prepared.design.without_intercept())
    groupings, codes = zip(*(learn_grouping(prepared.frame, term) for term in absorbed), strict=True)
    weights, response = prepared.frame.weights, prepared.numeric_response()
    target = minus(response, prepared.offset)
    within = within_least_squares(Absorber(codes, weights), prepared.design, target)
    slopes, rows, fitted = within.slopes, len(response), response - within.residuals
    parameters = count_parameters(within, groupings)
    total = sum_of_squares(target - np.average(target, weights=weights), weights)
    explained = total - sum_of_squares(within.residuals, weights)
    statistics = least_squares_statistics(fitted, within.residuals, weights, parameters, parameters - 1, explained)
    by_slopes, variance = sum_of_squares(slopes.effects), statistics["sigma"] ** 2
    statistics = {name: value for name, value in statistics.items() if name not in ("statistic", "p_value", "df")}
    statistics["within_r_squared"] = float(np.divide(by_slopes, by_slopes + statistics["deviance"]))
    if slopes.rank:
        statistic = float(np.divide(by_slopes / slopes.rank, variance))
        p_value = float(f_p_value(statistic, slopes.rank, rows - parameters))
        statistics |= {"statistic": statistic, "p_value": p_value, "df": float(slopes.rank)}
    working = WorkingProblem(
        within.columns.design, weights, within.residuals, slopes.conditioner, slopes.bread, parameters, variance,
        absorbed=tuple(within.absorber.codes),
    )  # fmt: skip
    return {
        "encoder": prepared.encoder,
        "counts": prepared.frame.counts,
        "statistics": statistics,
        "training": prepared.training(response, fitted, working),
        "estimates": slope_estimates(prepared.encoder, slopes.coefficients, working, rows - parameters),
        "unlog": unlog_for(prepared.response_node, within.residuals),
        **effect_fields(groupings, within, within.effects),
    }


def count_parameters(within: WithinSolution, groupings: Sequence[Grouping]) -> int:
    effects, rows = within.absorber.rank(), len(within.residuals)
    if effects >= rows:
        raise FitError(
            f"Absorbing {listing(grouping.label for grouping in groupings)} gives each of the {rows:,} rows an effect "
            'of its own, so nothing is left to estimate. Everything after "|" is a factor; instruments go in sr.iv.'
        )
    return effects + within.slopes.rank


def slope_estimates(encoder: Encoder, values: Array, working: WorkingProblem, df: float) -> Estimates:
    """Name the coefficients after the intercept, and warn of those that are aliased."""
    names = encoder.names[1:]
    if aliased := list(itertools.compress(names, np.isnan(values))):
        warn(
            f"Aliased with the absorbed effects or with earlier columns, and so not estimated: {listing(aliased, 12)}.",
            FitWarning,
        )
    terms = {label: tuple(j - 1 for j in columns) for label, columns in encoder.term_columns.items()}
    return Estimates(names, values, classical(working), float(df), terms)


def effect_fields(groupings: Sequence[Grouping], within: WithinSolution, values: Sequence[Array]) -> dict[str, Any]:
    """The fields that `AbsorbedFit` adds."""
    values = [values[0] + sum(other[0] for other in values[1:]), *(other - other[0] for other in values[1:])]
    null_slopes, nulls = within.null_direction()
    parts = zip(groupings, values, within.absorber.totals, nulls, strict=True)
    effects = (
        Effect(grouping, own, float(np.average(own, weights=sizes)), null) for grouping, own, sizes, null in parts
    )
    return {"effects": tuple(effects), "null_slopes": null_slopes}
