"""What fits with normal errors share: residual kinds, influence, prediction intervals and undoing a log."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError
from statreg.core.options import public
from statreg.core.partitions import Parts, in_partition
from statreg.core.protocols import Fit, Link, require_scored
from statreg.diagnostics.influence import influence_columns
from statreg.formula.columns import from_series
from statreg.formula.encoder import NewRows
from statreg.formula.model_frame import checked_weights
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Literal, Name, Node, ungroup
from statreg.io.frames import aligned
from statreg.models.lazy import by_partition
from statreg.models.parametric import ParametricFit

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class Unlog:
    """y = smearing × exp(rate × z) − start, with Duan's smearing factor: the mean of the unlogged residuals."""

    rate: float
    start: float
    smearing: float = 1.0

    def inverse(self, z: Array) -> Array:
        return np.asarray(self.smearing * np.exp(self.rate * z) - self.start)

    def inverse_deriv(self, z: Array) -> Array:
        return np.asarray(self.smearing * self.rate * np.exp(self.rate * z))


def unlog_for(response: Node, residuals: Array | Parts[Array]) -> Unlog | None:
    """For a response `log(y)`, `log(y + constant)`, `log1p(y)` or another base; else None."""
    call = ungroup(response)
    if not isinstance(call, Call) or (name := call.function.removeprefix("np.")) not in _LOG_BASES:
        return None
    inner, *rest = call.children
    base, start = _LOG_BASES[name], float(name == "log1p")
    if rest:
        if not isinstance(rest[0], Literal):
            return None
        base = float(rest[0].value or math.nan)
    if getattr(inner, "operators", None) == ("+",):
        start += sum(float(part.value or 0) for part in inner.children if isinstance(part, Literal))
    rate, parts = math.log(base), residuals if isinstance(residuals, Parts) else Parts(len(residuals), residuals)
    return Unlog(rate, start, parts.reduce(lambda part: float(np.exp(rate * part).sum())) / parts.count)


def whole_totals(fit: Fit) -> tuple[float, float] | None:
    """On one partition, the whole fit's residual df and deviance, by which its rows are studentised."""
    return (fit.statistics["df_resid"], fit.statistics["deviance"]) if in_partition() else None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GaussianFit(ParametricFit):
    """Its statistics hold `sigma`."""

    unlog: Unlog | None = None

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset({"mean", "variance", "normality", "independence"})

    @public
    @by_partition
    def augment(self) -> pd.DataFrame:
        """For the rows used: fitted values, residuals, leverage, Cook's distance and scaled residuals."""
        return self._augmented(self.residuals().to_numpy(), **self.row_influence())

    def row_influence(self) -> dict[str, Array]:
        return influence_columns(require_scored(self, "augment()"), totals=whole_totals(self))

    def noise_variances(self, rows: NewRows, weights: Any) -> Array | float:
        return noise_variances(self, rows, weights)

    def unlogging(self, *, mean: bool = True) -> Link:
        if self.unlog is None:
            return super().unlogging()
        return self.unlog if mean else Unlog(self.unlog.rate, self.unlog.start)


def noise_variances(fit: Fit, rows: NewRows, weights: Any) -> Array | float:
    """The variance of each new observation about its mean: sigma² over its weight."""
    variance = fit.statistics["sigma"] ** 2
    weights = fit.spec.weights if weights is None else weights
    if weights is None:
        return variance
    weights = repr(float(weights)) if isinstance(weights, int | float) else weights
    if not isinstance(weights, str):
        return variance / checked_weights(Name("weights"), from_series(aligned(rows.scope.data, weights, "weights")))
    node = parse(weights)
    if node == Name("(weights)") and node.label not in rows.scope.column_names:
        raise OptionError("The fit's weights were an array, so prediction intervals need weights= for the new rows.")
    return variance / checked_weights(node, rows.scope.column(node))
