"""Cumulative link models for an ordered response."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from statreg.core.arrays import Array, plus
from statreg.core.design import Design
from statreg.core.errors import DataError, listing
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.formula.syntax import Call, Node, ungroup
from statreg.formula.values import Factor, is_number
from statreg.models.categories.categorical import CategoricalFit, likelihood_fields, response_factor, row_weights
from statreg.models.entry import fit_model
from statreg.models.spec import ModelSpec
from statreg.solvers.categories import LATENTS, CumulativeLikelihood, thresholds_with_ends
from statreg.solvers.least_squares import least_squares
from statreg.tables.table import Facts


@public
def ordinal(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "OrdinalFit":
    """Fit a proportional-odds model, or another cumulative link model, as `MASS::polr` does.

    The response is an ordered categorical, numbers, or `factor(y, levels = c(...))`. A positive coefficient moves
    it towards higher levels, and the thresholds follow the slopes. `link` is "logit", "probit", "cloglog", "loglog"
    or "cauchit". `weights` count repeats of a row. The other options are those of `lm`.
    """
    spec = OrdinalSpec(formula=formula, link="logit" if link == "logistic" else link)
    fit: OrdinalFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class OrdinalSpec(ModelSpec):
    link: str = "logit"

    def __post_init__(self) -> None:
        one_of("link", self.link, LATENTS)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "OrdinalFit":
        # The thresholds take the intercept's place.
        prepared = self.prepare(data, like, terms=replace(self.terms(data), intercept=True))
        design, encoder, factor = prepared.design, prepared.encoder, response_factor(prepared, like)
        if isinstance(prepared.frame.values[prepared.response_node.text], Factor):
            _require_order(prepared.response_node, factor)
        codes, cuts = factor.codes.astype(np.intp), len(factor.levels) - 1
        columns = least_squares(design, codes.astype(float), prepared.frame.weights)
        slopes = columns.conditioner.apply(design).select(np.arange(1, columns.rank)).unmixed()
        weights, offset = row_weights(prepared.frame.weights, design.rows), prepared.offset
        likelihood = CumulativeLikelihood(slopes, codes, cuts + 1, weights, offset, LATENTS[self.link])
        # Centring the columns moved every threshold by what it would have added to an intercept.
        restored = columns.conditioner.restore(np.eye(columns.rank))[:, 1:]
        basis = linalg.block_diag(np.nan_to_num(restored[1:]), np.eye(cuts))
        basis[-cuts:, :-cuts] = -restored[0]
        basis[:-cuts][np.isnan(columns.coefficients[1:])] = np.nan
        names = (*encoder.names[1:], *map("|".join, itertools.pairwise(factor.levels)))
        terms = {label: tuple(j - 1 for j in own) for label, own in encoder.term_columns.items()}
        fields = likelihood_fields(prepared, likelihood, columns, basis, names, terms)
        fit = OrdinalFit(spec=self, training=None, response_levels=factor.levels, **fields)
        return replace(fit, training=prepared.training(codes.astype(float), fit.chances(design, offset)))


def _require_order(node: Node, factor: Factor) -> None:
    """The order of text, or of an unordered categorical, may be no more than alphabetical."""
    call = ungroup(node)
    listed = isinstance(call, Call) and (call.function == "cut" or len(call.children) > 1)
    numeric = all(map(is_number, factor.levels)) and list(factor.levels) == sorted(factor.levels, key=float)
    chosen = listed or (factor.kind == "factor" and numeric) or factor.kind in ("ordered", "logical")
    if not chosen:
        example = ", ".join(f'"{level}"' for level in factor.levels[:4])
        raise DataError(
            f"The order of the levels {listing(factor.levels)} of '{node.label}' is not known. Give it, lowest first, "
            f"as in factor({node.text}, levels = c({example})), or use an ordered categorical or numbers."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrdinalFit(CategoricalFit):
    spec: OrdinalSpec

    @property
    def title(self) -> str:
        return f"Ordinal model with {self.spec.link} link"

    @property
    def thresholds(self) -> pd.Series:
        """The last of `coef`: polr's `zeta`."""
        return self.coef.iloc[1 - len(self.response_levels) :]

    def facts(self) -> Facts:
        return (("Levels", " < ".join(self.response_levels)),)

    def _edges(self, design: Design, offset: Array | None) -> Array:
        """How far each threshold, and each infinite end, lies above each row's predictor."""
        slopes, thresholds = np.split(self.estimates.solution, [design.width - 1])
        predictor = plus(design.times(np.append(0, slopes)), offset)
        return np.asarray(thresholds_with_ends(thresholds) - predictor[:, None])

    def chances(self, design: Design, offset: Array | None) -> Array:
        edges = self._edges(design, offset)
        return LATENTS[self.spec.link].between(edges[:, :-1], edges[:, 1:])

    def chance_gradients(self, design: Design, offset: Array | None, total: Callable[[Array], Array]) -> Array:
        densities = LATENTS[self.spec.link].density(self._edges(design, offset)[:, 1:-1])
        pairs = zip(map(total, densities.T), np.eye(densities.shape[1]), strict=True)
        cumulative = [np.hstack([-sums[:, 1:], np.outer(sums[:, 0], threshold)]) for sums, threshold in pairs]
        return np.diff(cumulative, axis=0, prepend=0, append=0)

    def likelihood_at_estimates(self) -> CumulativeLikelihood:
        rows = self.rows("A robust covariance")
        slopes = rows.design.select(1 + np.flatnonzero(~np.isnan(self.estimates.values[: rows.design.width - 1])))
        weights, offset = row_weights(rows.weights, slopes.rows), rows.offset
        return CumulativeLikelihood(
            slopes, rows.response.astype(np.intp), len(self.response_levels), weights, offset, LATENTS[self.spec.link]
        )

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `OrderedModel` results. It gives the thresholds after the first as log increments."""
        from statreg.models.exports.to_statsmodels import ordinal_results

        return ordinal_results(self, self.spec.link)
