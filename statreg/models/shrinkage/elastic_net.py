"""Ridge, lasso and elastic net, for Gaussian, binomial and Poisson responses."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, OptionError
from statreg.core.numbers import format_number
from statreg.core.options import one_of, public, whole_number
from statreg.core.protocols import Fit
from statreg.models.shrinkage.shrunken import ShrunkenFit, ShrunkenSpec, fit_shrunken, trace_least_squares
from statreg.solvers.active_set import elastic_net_path, lars_knots
from statreg.solvers.families import Family, family_named
from statreg.solvers.penalised_glm import PenalisedGlm
from statreg.solvers.standardised import FoldedLeastSquares, Sample
from statreg.tables.table import Facts


@public
def elastic_net(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    penalty: float | Sequence[float] | None = None,
    l1_ratio: float = 0.5,
    steps: int = 100,
    rule: str = "min",
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "ElasticNetFit":
    """Minimise half the mean deviance plus `penalty × (l1_ratio × |b|₁ + (1 − l1_ratio) × |b|² / 2)`.

    The penalty falls on the coefficients of standardised columns, and results are in the data's units. `family` is
    "gaussian", "binomial" or "poisson". Without `penalty`, cross-validation chooses among `steps` values; given a
    list, among those. `rule` is "min" for the least error, or "1se" for the simplest fit within a standard error
    of it. `folds`, `groups`, `time` and `seed` are as in `sr.cv`, and the folds keep each `cluster` whole.
    """
    spec = ElasticNetSpec(formula=formula, family=family, penalty=penalty, l1_ratio=l1_ratio, steps=steps, rule=rule)
    fit: ElasticNetFit = fit_shrunken(spec, data, folds, groups, time, seed, weights, subset, cluster, context)
    return fit


@public
def ridge(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    penalty: float | Sequence[float] | None = None,
    steps: int = 100,
    rule: str = "min",
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "ElasticNetFit":
    """Shrink all coefficients towards zero: `sr.elastic_net` with `l1_ratio=0`."""
    spec = ElasticNetSpec(formula=formula, family=family, penalty=penalty, l1_ratio=0.0, steps=steps, rule=rule)
    fit: ElasticNetFit = fit_shrunken(spec, data, folds, groups, time, seed, weights, subset, cluster, context)
    return fit


@public
def lasso(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    penalty: float | Sequence[float] | None = None,
    path: str = "grid",
    steps: int = 100,
    rule: str = "min",
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "ElasticNetFit":
    """Shrink the coefficients and set some to zero: `sr.elastic_net` with `l1_ratio=1`.

    With `path="lars"`, a Gaussian path steps through the exact penalties at which a column enters or leaves.
    """
    spec = ElasticNetSpec(formula=formula, family=family, penalty=penalty, path=path, steps=steps, rule=rule)
    fit: ElasticNetFit = fit_shrunken(spec, data, folds, groups, time, seed, weights, subset, cluster, context)
    return fit


@dataclass(frozen=True, kw_only=True)
class ElasticNetSpec(ShrunkenSpec):
    family: str = "gaussian"
    penalty: float | Sequence[float] | None = None
    l1_ratio: float = 1.0
    path: str = "grid"
    steps: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("family", self.family, ["gaussian", "binomial", "poisson"])
        object.__setattr__(self, "steps", whole_number("steps", self.steps, 2, 10_000))
        if not (isinstance(self.l1_ratio, numbers.Real) and 0 <= self.l1_ratio <= 1):
            raise OptionError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}. sr.tune can choose it.")
        if one_of("path", self.path, ["grid", "lars"]) == "lars" and (self.family, self.l1_ratio) != ("gaussian", 1):
            raise OptionError('path="lars" is for the Gaussian lasso only.')
        if self.penalty is not None:
            given: list[Any] = np.ravel(np.array(self.penalty, dtype=object)).tolist()
            if not given or not all(isinstance(one, numbers.Real) and 0 <= float(one) < math.inf for one in given):
                raise OptionError(f"penalty must be a number of at least 0, or a list of them, not {self.penalty!r}.")
            descending = tuple(sorted(set(map(float, given)), reverse=True))
            object.__setattr__(self, "penalty", descending if len(descending) > 1 else descending[0])

    @property
    def distribution(self) -> Family:
        return family_named(self.family)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "ElasticNetFit":
        prepared, response, sample = self.sample(data, like)
        folds = None if isinstance(self.penalty, float) else self.folds(prepared, sample)
        folded = FoldedLeastSquares(sample, self.shared_splits(prepared, folds))
        glm = None if self.family == "gaussian" else PenalisedGlm(folded, self.distribution)
        problem = folded.whole
        if glm is None:
            pull, weight, null = float(np.abs(problem.target).max(initial=0)), 1.0, problem.variance
        else:
            pull, weight, null = glm.at_null()
        if folds is not None and not pull > 1e-12 * math.sqrt(abs(null) * weight) * (null > 0):
            raise DataError("No penalty can be chosen: the response is constant, or no column varies with it.")
        lars = self.path == "lars" and self.penalty is None
        penalties = lars_knots(problem, sample.design.rows) if lars else self._penalties(sample, pull, weight)

        def trace(own: FoldedLeastSquares) -> tuple[Array, list[Array]]:
            if glm is None:
                return trace_least_squares(partial(elastic_net_path, penalties=penalties, l1_ratio=self.l1_ratio), own)
            return (glm if own is folded else PenalisedGlm(own, glm.family)).trace(penalties, self.l1_ratio)

        path = None if folds is None else self.validated(prepared, folded, folds, penalties, trace)
        chosen = -1 if path is None else path.choice(self.rule)
        coefficients = (trace(folded)[0] if path is None else path.coefficients)[chosen]
        if glm is not None:
            coefficients = glm.refined(coefficients, penalties[chosen], self.l1_ratio)
        own = {"penalty": float(penalties[chosen]), "nonzero": int(np.count_nonzero(coefficients[1:]))}
        return ElasticNetFit(**self.fit_fields(prepared, response, folded, coefficients, path, own, null_deviance=null))

    def _penalties(self, sample: Sample, pull: float, weight: float) -> Array:
        """`pull` is the least L1 penalty with no slopes; `weight` is the curvature that an L2 penalty adds to."""
        top = pull / self.l1_ratio if self.l1_ratio else math.inf
        if isinstance(self.penalty, float):
            # A few larger penalties first give each solve a start with nearly the right signs.
            warm = top * 0.6 ** np.arange(1, 20) if self.l1_ratio else np.empty(0)
            return np.append(warm[warm > self.penalty], self.penalty)
        if self.penalty is not None:
            return np.array(self.penalty)
        crowding = sample.design.width / sample.design.rows
        heaviest = 1e3 * weight * max(crowding, 1)
        depth = 1e-4 if crowding < 1 else 1e-2
        if not self.l1_ratio:
            return np.geomspace(heaviest, 1e-2 * depth * weight, self.steps)
        # The L2 part does not scale with the response, so in large units it needs a longer path to fade.
        bottom = depth * min(top, weight / (1 - self.l1_ratio) if self.l1_ratio < 1 else math.inf)
        return np.geomspace(min(top, heaviest / (1 - self.l1_ratio)) if self.l1_ratio < 1 else top, bottom, self.steps)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ElasticNetFit(ShrunkenFit):
    spec: ElasticNetSpec

    step_name = "penalty"

    @property
    def title(self) -> str:
        name = {0: "Ridge regression", 1: "Lasso"}.get(self.spec.l1_ratio, "Elastic net")  # type: ignore[call-overload]
        return str(name) if self.spec.family == "gaussian" else f"{name} ({self.spec.family})"

    @property
    def family(self) -> Family | None:  # type: ignore[override]
        """As for `lm`, a Gaussian fit has none."""
        return None if self.spec.family == "gaussian" else self.spec.distribution

    @property
    def penalty(self) -> float:
        """As given, or as cross-validation chose it."""
        return self.statistics["penalty"]

    @property
    def l1_ratio(self) -> float:
        return self.spec.l1_ratio

    def facts(self) -> Facts:
        mix = f", L1 ratio {self.l1_ratio:g}" if 0 < self.l1_ratio < 1 else ""
        least = self.trace is not None and self.penalty == self.trace.steps[-1] and self.penalty > 0
        facts = [("Penalty", format_number(self.penalty) + (" (the least tried)" if least else "") + mix)]
        if self.l1_ratio:
            facts.append(("Kept", f"{int(self.statistics['nonzero']):,} of {len(self.scales):,} columns"))
        return tuple(facts)
