"""Fitted panel models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.core.numbers import format_number
from statreg.core.options import one_of, public
from statreg.core.training import Training
from statreg.formula.encoder import NewRows
from statreg.formula.periods import Positions, locate
from statreg.formula.syntax import Name
from statreg.inference.covariance import CovarianceChoice, estimates_with
from statreg.inference.panel_covariance import panel_estimates
from statreg.models.econometric.absorbed import AbsorbedLinearFit
from statreg.models.lm import retested
from statreg.models.parametric import ParametricFit
from statreg.models.scored import estimates_on
from statreg.solvers.panel import differenced
from statreg.tables.table import Facts

_TITLES = {
    "random": "Random-effects panel model",
    "between": "Between panel model",
    "fd": "First-difference panel model",
    "pooling": "Pooled panel model",
    "fama_macbeth": "Fama-MacBeth panel model",
}


@dataclass(frozen=True)
class PanelShape:
    """`shortest` and `longest` count a unit's rows."""

    index: tuple[str, str]
    effect: str
    units: int
    periods: int
    shortest: int
    longest: int

    def describe(self) -> str:
        lengths = "balanced" if self.shortest == self.periods else f"{self.shortest:,} to {self.longest:,} rows a unit"
        return f"{self.units:,} of {self.index[0]} by {self.periods:,} of {self.index[1]}, {lengths}"


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelTraining(Training):
    """`regression` holds the rows that least squares saw: means, changes or quasi-demeaned levels."""

    regression: Training | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelFit(ParametricFit):
    model: str
    shape: PanelShape

    @property
    def assumptions(self) -> frozenset[str]:
        return super().assumptions - {"independence"}

    def facts(self) -> Facts:
        return (("Panel", self.shape.describe()), *super().facts())

    def positions(self, data: pd.DataFrame) -> Positions:
        return locate(self.encoder.scope(data), *map(Name, self.shape.index))

    def regression(self, purpose: str) -> Training:
        return self.rows(purpose)

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        sandwich = not choice.is_default and choice.kind != "bootstrap"
        rows = self.rows("Another covariance")
        if sandwich and rows.working is None:
            rows = self.regression("Another covariance")
        if choice.kind not in ("DK", "HAC"):
            estimates = estimates_on(self, rows, choice)
        elif self.model == "between":
            raise UnsupportedError(f'A between model has no time, which "{choice.kind}" needs. Use "HC1".')
        else:
            positions = self.positions(rows.data).take(rows.used)
            estimates = estimates_with(
                self, choice, partial(panel_estimates, replace(self, training=rows), positions, choice)
            )
        if choice.is_default and "sd_effects" in self.statistics:
            estimates = replace(estimates, df=np.inf)
        return retested(replace(self, estimates=estimates))

    @public
    def to_linearmodels(self) -> Any:
        """linearmodels' own results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports.to_linearmodels import panel_results

        return panel_results(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WithinFit(PanelFit, AbsorbedLinearFit):
    @property
    def title(self) -> str:
        return "Within panel model"

    def facts(self) -> Facts:
        return tuple(fact for fact in super().facts() if fact[0] != "Within R-squared")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TransformedFit(PanelFit):
    """`observations` counts the regression's rows. As in plm, those are means or changes for "between" and "fd"."""

    observations: int

    @property
    def title(self) -> str:
        return _TITLES[self.model]

    @property
    def assumptions(self) -> frozenset[str]:
        checked = {"pooling": ("mean", "variance", "normality"), "random": ("mean", "variance")}
        return frozenset(checked.get(self.model, ()))

    @property
    def nobs(self) -> int:
        return self.observations

    def regression(self, purpose: str) -> Training:
        training = self.rows(purpose)
        rows: Training | None = getattr(training, "regression", None)
        if rows is None:
            raise UnsupportedError(
                "Fama-MacBeth errors come from the spread of each period's coefficients, and have no other form. "
                'For clustered or Driscoll-Kraay errors, use model="pooling".'
            )
        # Clusters given as an array have since joined the fit's columns.
        return replace(rows, data=training.data)

    def _shown_rows(self, purpose: str) -> Training:
        return self.regression(purpose) if self.model in ("between", "fd") else self.rows(purpose)

    @property
    def fitted(self) -> pd.Series:
        """Of the means for "between", of the changes for "fd", and otherwise of the rows, without unit effects."""
        rows = self._shown_rows("fitted")
        return pd.Series(rows.fitted, self._labels(rows), name="fitted", copy=True)

    def _labels(self, rows: Training) -> pd.Index:
        return (
            pd.Index(rows.frame[self.shape.index[self.shape.effect == "time"]])
            if self.model == "between"
            else rows.index
        )

    @public
    def residuals(self, type: str = "working") -> pd.Series:
        """As in plm, those of the transformed regression. The "response" kind is observed less `fitted`."""
        transformed = one_of("type", type, ["working", "response"]) == "working" and self.model == "random"
        rows = self.regression("residuals()") if transformed else self._shown_rows("residuals()")
        return pd.Series(rows.response - rows.fitted, self._labels(rows), name="resid")

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        """For "fd", the change from the unit's row of the period before, which must be in `data` too."""
        rows = super().encode(data, lenient=lenient)
        if self.model != "fd":
            return rows
        earlier = self.positions(data).before(1)
        design = differenced(rows.design, np.arange(len(data)), earlier)
        offset = None if rows.offset is None else rows.offset - rows.offset[earlier]
        complete = rows.complete & rows.complete[earlier] & (earlier >= 0)
        return NewRows(design, offset, complete, rows.unseen, rows.scope)

    def observed_values(self, data: pd.DataFrame) -> Array:
        levels = super().observed_values(data)
        return levels - np.append(levels, np.nan)[self.positions(data).before(1)] if self.model == "fd" else levels

    def facts(self) -> Facts:
        facts, known = super().facts(), {name: format_number(value) for name, value in self.statistics.items()}
        if self.model == "random":
            spreads = "SD {sd_effects}, idiosyncratic SD {sd_idiosyncratic}, mean theta {mean_theta}"
            return (*facts, (f"{self.shape.effect.capitalize()} effects", spreads.format(**known)))
        if self.model in ("between", "fd"):
            return (*facts, ("Fitted to", f"{self.observations:,} {'changes' if self.model == 'fd' else 'means'}"))
        return facts
