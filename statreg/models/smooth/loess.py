"""Local regression."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, plus, sum_of_squares
from statreg.core.errors import DataError, DataWarning, FitWarning, FormulaError, OptionError, counted, listing, warn
from statreg.core.options import one_of, public, whole_number
from statreg.core.protocols import Fit
from statreg.formula.coding import FactorCoding
from statreg.formula.encoder import NewRows
from statreg.formula.terms import Terms
from statreg.inference.wald import wald_columns
from statreg.models.entry import fit_model
from statreg.models.fit import ModelFit
from statreg.models.gaussian import noise_variances
from statreg.models.spec import ModelSpec
from statreg.reporting.summary import summarise
from statreg.solvers.local import LocalRegression
from statreg.tables.table import Summary

MOST_PREDICTORS = 4
WIDEST_SPAN = 1_000_000


@public
def loess(
    formula: str,
    data: Any,
    *,
    span: float = 0.75,
    degree: int = 2,
    robust: bool = False,
    normalize: bool = True,
    weights: Any = None,
    subset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> "LoessFit":
    """Fit a local polynomial in one to four numeric predictors, as R's `loess` does.

    `span` is the share of the rows in each neighbourhood; above 1, it evens out their weights. `degree` is 0, 1 or 2.
    `robust=True` discounts outliers, as R's `family = "symmetric"` does. `normalize=False` leaves several predictors
    in their own units, as suits coordinates. The other options are those of `lm`.
    """
    spec = LoessSpec(formula=formula, span=span, degree=degree, robust=robust, normalize=normalize)
    fit: LoessFit = fit_model(spec, data, weights=weights, subset=subset, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class LoessSpec(ModelSpec):
    span: float = 0.75
    degree: int = 2
    robust: bool = False
    normalize: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.span, numbers.Real) or not 0 < self.span <= WIDEST_SPAN:
            raise OptionError(f"span is a share of the rows, above 0 and up to {WIDEST_SPAN:,}, not {self.span!r}.")
        object.__setattr__(self, "degree", whole_number("degree", self.degree, 0, 2))
        one_of("robust", self.robust, [False, True])
        one_of("normalize", self.normalize, [False, True])

    def terms(self, data: pd.DataFrame) -> Terms:
        """As in R, only the variables count: a local fit has every interaction."""
        terms = super().terms(data)
        return Terms(terms.response, tuple((node,) for node in terms.variables), False, terms.offsets, terms.removed)

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "LoessFit":
        prepared = self.prepare(data, like)
        encoder, weights, response = prepared.encoder, prepared.frame.weights, prepared.numeric_response()
        if factors := [name for name, coding in encoder.codings.items() if isinstance(coding, FactorCoding)]:
            raise DataError(f"loess needs numeric predictors, and {listing(factors)} holds categories. Use sr.gam.")
        if not 1 <= prepared.design.width <= MOST_PREDICTORS:
            raise FormulaError(
                f"loess takes 1 to {MOST_PREDICTORS} predictors, not {prepared.design.width}. Use sr.gam."
            )
        points, offset = prepared.design.dense(), 0.0 if prepared.offset is None else prepared.offset
        scales = self._scales(points, encoder.names)
        local = LocalRegression(
            points / scales, response - offset, weights, float(self.span), self.degree, bool(self.robust)
        )
        surface, (trace, one_delta, two_delta), scale = local.fits
        if surface.singular:
            warn(
                f"Some neighbourhoods hold too few distinct points for a polynomial of degree {self.degree}, or the "
                "predictors repeat each other, so the curve between those points is arbitrary. Raise span, or lower "
                "degree.",
                FitWarning,
            )
        fitted = surface.fitted + offset
        total = sum_of_squares(response - np.average(response, weights=weights), weights)
        statistics = {
            "r_squared": 1 - sum_of_squares(response - fitted, weights) / np.float64(total),
            "sigma": scale,
            "edf": trace,
            "enp": one_delta + 2 * trace - len(response),
            "df_resid": one_delta**2 / two_delta,
        }
        return LoessFit(
            spec=self,
            encoder=encoder,
            counts=prepared.frame.counts,
            statistics={name: float(value) for name, value in statistics.items()},
            training=prepared.training(response, fitted),
            local=local,
            scales=scales,
        )

    def _scales(self, points: Array, names: tuple[str, ...]) -> Array:
        """Several predictors are divided by their standard deviations, with a tenth trimmed from each end."""
        scales = np.ones(len(names))
        if len(names) > 1 and self.normalize and len(points) > 3:
            trimmed = math.ceil(0.1 * len(points))
            middle = np.sort(points, axis=0)[trimmed:-trimmed]
            scales = np.where(middle[0] < middle[-1], middle.std(axis=0, ddof=1), 0)
        for name, column, scale in zip(names, points.T, scales, strict=True):
            low, high = column.min(), column.max()
            if not scale or high - low <= max(1e-12 * max(high, -low), 1e-100):
                raise DataError(f"'{name}' is the same in all or most rows, so it gives loess no distances.")
        return scales


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoessFit(ModelFit):
    """A local fit is made of its points, so `local` holds the predictors and response even when saved."""

    spec: LoessSpec
    local: LocalRegression
    scales: Array

    @property
    def title(self) -> str:
        return "Robust local regression" if self.spec.robust else "Local regression"

    def _located(self, rows: NewRows, *, lenient: bool = False) -> tuple[Array, Array]:
        """Which rows can be predicted, and their points. If `lenient`, one beyond the data moves to its edge."""
        points, known = rows.design.dense() / self.scales, self.local.predictors
        within = np.clip(points, known.min(axis=0), known.max(axis=0))
        beyond = (within != points).any(axis=1) & rows.complete & (not lenient)
        if beyond.any():
            warn(
                f"The prediction is NaN for {counted(int(beyond.sum()), 'row')} beyond the range of "
                f"{listing(self.encoder.names)}: loess does not extrapolate. sr.gam does.",
                DataWarning,
            )
        usable = rows.complete & ~beyond
        return usable, within[usable]

    def _values(self, rows: NewRows, usable: Array, points: Array) -> Array:
        values = np.full(len(usable), np.nan)
        values[usable] = self.local.values(points)
        return plus(values, rows.offset)

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        rows = self.encoder.encode(data)
        return self._values(rows, *self._located(rows, lenient=lenient))

    @public
    def predict(
        self, new: Any = None, *, interval: str | None = None, level: float = 0.95, weights: Any = None
    ) -> pd.Series | pd.DataFrame:
        """One value for each row of `new`, NaN where a predictor is missing or beyond the data's range.

        `interval` is "confidence" for the mean or "prediction" for a new observation; either gives a table.
        """
        if one_of("interval", interval, [None, "confidence", "prediction"]) is None:
            return super().predict(new)
        frame = self.new_frame(new)
        rows = self.encoder.encode(frame)
        (usable, points), errors = self._located(rows), np.full(len(frame), np.nan)
        errors[usable] = self.local.std_errors(points)
        if interval == "prediction":
            errors = np.sqrt(errors**2 + noise_variances(self, rows, weights))
        columns = wald_columns(self._values(rows, usable, points), errors, self.statistics["df_resid"], level)
        return pd.DataFrame(columns, frame.index)[["estimate", "std_error", "conf_low", "conf_high"]]

    @public
    def summary(self) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        smoothing = (
            f"span {self.spec.span:g}, degree {self.spec.degree}; {self.statistics['enp']:.2f} equivalent parameters"
        )
        return summarise(self, above=(("Smoothing", smoothing),))

    @public
    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """The curve with its band over the data, or a surface as contours; or any other `kind` of plot."""
        from statreg.diagnostics.smooth_plots import plot_local

        if kind is None and len(self.scales) <= 2:
            return public(plot_local)(self, self.local, self.scales, **options)
        return super().plot(kind, **options)
