"""Partial least squares and principal-components regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, counted, is_refit
from statreg.core.options import one_of, public, whole_number
from statreg.core.protocols import Fit
from statreg.models.response import Response
from statreg.models.shrinkage.shrunken import ShrunkenFit, ShrunkenSpec, fit_shrunken, trace_least_squares
from statreg.models.spec import Prepared
from statreg.solvers.components import partial_least_squares, principal_components
from statreg.solvers.standardised import FoldedLeastSquares, Sample
from statreg.tables.table import Facts

# PLS reaches the least-squares fit long before this.
MOST_PLS_TRIED = 50
_METHODS = {"pls": partial_least_squares, "pcr": principal_components}


@public
def pls(
    formula: str,
    data: Any,
    *,
    components: int | None = None,
    rule: str = "min",
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "ComponentsFit":
    """Partial least squares: regress on the combinations of standardised columns that covary most with the response.

    Without `components`, cross-validation chooses their number. The other options are those of `sr.elastic_net`.
    """
    spec = ComponentsSpec(formula=formula, method="pls", components=components, rule=rule)
    fit: ComponentsFit = fit_shrunken(spec, data, folds, groups, time, seed, weights, subset, cluster, context)
    return fit


@public
def pcr(
    formula: str,
    data: Any,
    *,
    components: int | None = None,
    rule: str = "min",
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "ComponentsFit":
    """Regress on the leading principal components of the standardised columns. The options are those of `sr.pls`."""
    spec = ComponentsSpec(formula=formula, method="pcr", components=components, rule=rule)
    fit: ComponentsFit = fit_shrunken(spec, data, folds, groups, time, seed, weights, subset, cluster, context)
    return fit


@dataclass(frozen=True, kw_only=True)
class ComponentsSpec(ShrunkenSpec):
    method: str = "pls"
    components: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("method", self.method, _METHODS)
        if self.components is not None:
            object.__setattr__(self, "components", whole_number("components", self.components, 0))

    def sample(self, data: pd.DataFrame, like: Fit | None) -> tuple[Prepared, Response, Sample]:
        """As in R, the columns are centred even if the formula drops the intercept."""
        prepared, response, sample = super().sample(data, like)
        return prepared, response, replace(sample, intercept=True)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "ComponentsFit":
        prepared, response, sample = self.sample(data, like)
        folds = self.folds(prepared, sample) if self.components is None else None
        folded = FoldedLeastSquares(sample, self.shared_splits(prepared, folds))
        problem, extract = folded.whole, _METHODS[self.method]
        most = min(sample.design.width, sample.design.rows) - 1
        if self.components is not None:
            if self.components > most and not is_refit():
                raise OptionError(f"These rows and columns give at most {counted(most, 'component')}.")
            most = min(most, self.components)
        elif self.method == "pls":
            most = min(most, MOST_PLS_TRIED)
        whole, path = extract(problem, most), None
        count = len(whole.variances)
        if folds is not None:
            trace = partial(trace_least_squares, lambda own, _: extract(own, count).path(count))
            path = self.validated(prepared, folded, folds, np.arange(count + 1), trace)
            count = path.choice(self.rule)
        coefficients = problem.restore(whole.path(most)[[count]])[0]
        loadings = whole.loadings[:count]
        shares = whole.variances[:count] * (loadings**2).sum(axis=1) / np.isfinite(problem.scale).sum()
        shared = self.fit_fields(
            prepared, response, folded, coefficients, path, {"components": count}, problem.variance
        )
        return ComponentsFit(**shared, component_loadings=loadings.copy(), variance_shares=shares)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComponentsFit(ShrunkenFit):
    spec: ComponentsSpec
    component_loadings: Array
    variance_shares: Array

    step_name = "components"

    @property
    def title(self) -> str:
        return "Partial least squares" if self.spec.method == "pls" else "Principal-components regression"

    @property
    def components(self) -> int:
        """As given, or as cross-validation chose it."""
        return len(self.variance_shares)

    @property
    def loadings(self) -> pd.DataFrame:
        """A row for each standardised column, and a column for each component."""
        return pd.DataFrame(self.component_loadings.T, self.column_names, self.explained.index, copy=True)

    @property
    def explained(self) -> pd.Series:
        """Each component's share of the standardised columns' variance."""
        numbers = pd.RangeIndex(1, self.components + 1, name="component")
        return pd.Series(self.variance_shares, numbers, name="explained", copy=True)

    def facts(self) -> Facts:
        share = f"{self.variance_shares.sum():.1%} of the variance of {counted(len(self.scales), 'column')}"
        return (("Components", f"{self.components}, with {share}"),)
