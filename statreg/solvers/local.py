"""Local regression on scikit-misc, which wraps Cleveland, Grosse and Shyu's code, behind the checks that it lacks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError, UnsupportedError, counted
from statreg.solvers.local_errors import LocalOperator

# The smoother's exact trace takes time in the square of the rows. Past this many, it hardly moves the errors.
EXACT_TRACE_ROWS = 5000
REWEIGHTINGS = 3
MOST_WORK = 5e9
MOST_ROWS = 20_000_000


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """The model is its points: `predictors` has a column for each, already on comparable scales."""

    predictors: Array
    response: Array
    weights: Array | None
    span: float
    degree: int
    robust: bool

    @property
    def neighbours(self) -> int:
        return min(len(self.response), int(len(self.response) * self.span + 1e-5))

    def _refuse_what_would_crash(self) -> None:
        rows, dimensions = self.predictors.shape
        needed = math.comb(dimensions + self.degree, self.degree) + 2
        if self.neighbours < needed:
            advice = f"Raise span to {math.ceil(100 * needed / rows) / 100:g}" if needed <= rows else "Use more rows"
            raise FitError(
                f"With span={self.span:g}, each local fit has {counted(self.neighbours, 'row')}, and needs {needed}. "
                f"{advice}, or lower degree."
            )
        if rows > MOST_ROWS or rows * 2**dimensions * 5 / self.span > MOST_WORK:
            raise FitError(f"With span={self.span:g}, {rows:,} rows are past the limit of loess. Use sr.gam.")
        if min(np.unique(x, return_counts=True)[1].max() for x in self.predictors.T) >= self.neighbours:
            tied = np.unique(self.predictors, axis=0, return_counts=True)[1].max()
            if tied >= self.neighbours:
                raise FitError(f"{tied:,} rows share one point, and fill a neighbourhood. Raise span, or use sr.gam.")

    def _fit(self, response: Array, weights: Array | None, *, statistics: bool) -> Any:
        from skmisc.loess import loess

        model = loess(
            _by_columns(self.predictors),
            response.copy(),
            None if weights is None else weights.copy(),
            span=self.span,
            degree=self.degree,
            normalize=False,
            trace_hat="exact" if statistics and len(response) <= EXACT_TRACE_ROWS else "approximate",
        )
        try:
            model.fit()
        except ValueError:
            raise self._singular() from None
        if not np.isfinite(model.outputs.fitted_values).all():
            raise self._singular()
        if statistics and not (model.outputs.one_delta > 0 and model.outputs.two_delta > 0):
            raise FitError(f"With span={self.span:g}, the fit passes through every row. Raise span, or lower degree.")
        return model

    @cached_property
    def fits(self) -> tuple[Any, Any]:
        """scikit-misc's fit of the surface, and its fit that gives the residual scale and degrees of freedom.

        Its own robust mode corrupts memory when most residuals are zero, and counts prior weights twice in the scale.
        So Cleveland's (1979) reweighting is done here, and the scale is that of a plain fit to the pseudo-values.
        """
        self._refuse_what_would_crash()
        model = self._fit(self.response, self.weights, statistics=not self.robust)
        if not self.robust:
            return model, model
        prior, discounts = 1.0 if self.weights is None else self.weights, np.ones(len(self.response))
        rounding = 1e-12 * np.abs(self.response).max() + 1e-300
        for _ in range(REWEIGHTINGS):
            sizes = np.abs(model.outputs.fitted_residuals)
            shares = sizes / (6 * max(np.median(sizes), rounding))
            discounts = np.where(shares > 0.999, 0, np.where(shares > 0.001, (1 - shares**2) ** 2, 1))
            model = self._fit(self.response, prior * discounts, statistics=False)
        residuals = np.array(model.outputs.fitted_residuals)
        sizes = np.abs(residuals) * np.sqrt(prior)
        slope = np.mean(np.sqrt(discounts) * (1 - 5 * (sizes / (6 * max(np.median(sizes), rounding))) ** 2))
        return model, self._fit(
            self.response - residuals + discounts * residuals / slope, self.weights, statistics=True
        )

    def _singular(self) -> FitError:
        return FitError(
            f"With span={self.span:g}, some neighbourhoods hold too few distinct points for a polynomial of degree "
            f"{self.degree}, or the predictors repeat each other. Raise span, lower degree, or use sr.gam."
        )

    def values(self, points: Array) -> Array:
        """At points within the predictors' ranges."""
        if not len(points):
            return np.empty(0)
        return np.array(self.fits[0].predict(_by_columns(points)).values)

    @cached_property
    def _operator(self) -> LocalOperator:
        operator = LocalOperator(self.predictors, self.weights, self.span, self.degree, self.neighbours)
        size = len(operator.vertices) * (1 + self.predictors.shape[1])
        if size**2 * (len(self.response) + 10 * size) > 100 * MOST_WORK:
            raise UnsupportedError(f"With span={self.span:g} and these rows, intervals are past the limit. Raise span.")
        return operator

    def std_errors(self, points: Array) -> Array:
        """As in R, a robust fit's come from its prior weights and its robust scale."""
        return np.asarray(self.fits[1].outputs.residual_scale * self._operator.norms(points))


def _by_columns(points: Array) -> Array:
    """scikit-misc takes a row-major array, but reads its buffer by columns."""
    return points.T.ravel().reshape(points.shape).copy()
