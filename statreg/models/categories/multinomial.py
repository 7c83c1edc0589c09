"""The multinomial logit, for a response of unordered levels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FormulaError
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.models.categories.categorical import CategoricalFit, likelihood_fields, response_factor, row_weights
from statreg.models.entry import fit_model
from statreg.models.spec import ModelSpec
from statreg.solvers.categories import MultinomialLikelihood, level_chances
from statreg.solvers.least_squares import least_squares
from statreg.tables.table import Facts

MOST_COEFFICIENTS = 4000


@public
def multinomial(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "MultinomialFit":
    """Fit the log odds of each level against the first, as `nnet::multinom` does.

    Coefficients are named `level:column`. `relevel(y, "b")` on the left side chooses another reference. `weights`
    count repeats of a row. The other options are those of `lm`.
    """
    spec = MultinomialSpec(formula=formula)
    fit: MultinomialFit = fit_model(
        spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context
    )
    return fit


@dataclass(frozen=True, kw_only=True)
class MultinomialSpec(ModelSpec):
    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "MultinomialFit":
        prepared = self.prepare(data, like)
        design, encoder, factor = prepared.design, prepared.encoder, response_factor(prepared, like)
        codes, others = factor.codes.astype(np.intp), factor.levels[1:]
        if prepared.offset is not None:
            raise FormulaError("A multinomial model takes no offset: one number cannot shift each level's odds.")
        if not 0 < len(others) * design.width <= MOST_COEFFICIENTS:
            raise FormulaError(
                f"{len(factor.levels)} levels and {design.width:,} columns make {len(others) * design.width:,} "
                f"coefficients; a multinomial model takes 1 to {MOST_COEFFICIENTS:,}."
            )
        columns = least_squares(design, codes.astype(float), prepared.frame.weights)
        weights = row_weights(prepared.frame.weights, design.rows)
        likelihood = MultinomialLikelihood(columns.conditioner.apply(design), codes, len(factor.levels), weights)
        basis = np.kron(np.eye(len(others)), columns.conditioner.restore(np.eye(columns.rank)))
        names = tuple(f"{level}:{name}" for level in others for name in encoder.names)
        terms = {
            label: tuple(k * design.width + j for k in range(len(others)) for j in own)
            for label, own in encoder.term_columns.items()
        }
        fields = likelihood_fields(prepared, likelihood, columns, basis, names, terms)
        fit = MultinomialFit(spec=self, training=None, response_levels=factor.levels, **fields)
        return replace(fit, training=prepared.training(codes.astype(float), fit.chances(design, None)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultinomialFit(CategoricalFit):
    @property
    def title(self) -> str:
        return "Multinomial logit model"

    def facts(self) -> Facts:
        return (*super().facts(), ("Reference", f"'{self.response_levels[0]}'"))

    def chances(self, design: Design, offset: Array | None) -> Array:
        return level_chances(design, self.estimates.solution.reshape(-1, design.width)).T

    def chance_gradients(self, design: Design, offset: Array | None, total: Callable[[Array], Array]) -> Array:
        chances = list(enumerate(self.chances(design, offset).T))
        return np.array(
            [np.hstack([total(own * ((k == j) - other)) for j, other in chances[1:]]) for k, own in chances]
        )

    def likelihood_at_estimates(self) -> MultinomialLikelihood:
        rows = self.rows("A robust covariance")
        design = rows.design.select(np.flatnonzero(~np.isnan(self.estimates.values[: rows.design.width])))
        weights = row_weights(rows.weights, design.rows)
        return MultinomialLikelihood(design, rows.response.astype(np.intp), len(self.response_levels), weights)

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `MNLogit` results for the same rows and columns."""
        from statreg.models.exports.to_statsmodels import multinomial_results

        return multinomial_results(self)
