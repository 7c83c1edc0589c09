"""Local regression on scikit-misc, which wraps Cleveland, Grosse and Shyu's code, behind the checks that it lacks."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.errors import FitError, UnsupportedError, counted
from statreg.solvers.local_operator import LocalOperator

# The smoother's exact trace takes time in the square of the rows. Past this many, it hardly moves the errors.
EXACT_TRACE_ROWS = 5000
REWEIGHTINGS = 3
MOST_WORK = 5e9
MOST_ROWS = 20_000_000
# To predict, the library reserves a number for each pair of a row and a point, and ends the process if it cannot.
_MOST_PAIRS = 100_000_000
_WARNINGS = ("condition number", "near singularities", "trL<k")


class Surface(NamedTuple):
    """`traces` are those of `LocalOperator`. `singular` says that some local polynomial was undetermined."""

    fitted: Array
    predict: Callable[[Array], Array]
    traces: tuple[float, float, float]
    singular: bool


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """The model is its points: `predictors` has a column for each, already on comparable scales."""

    predictors: Array
    response: Array
    weights: Array | None
    span: float
    degree: int
    robust: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """The fits cannot be pickled, and are made again."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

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
        ends = np.sort(self.predictors, axis=0)
        if (ends[self.neighbours - 1 :] == ends[: rows - self.neighbours + 1]).any(axis=0).all():
            tied = np.unique(self.predictors, axis=0, return_counts=True)[1].max()
            if tied >= self.neighbours:
                raise FitError(f"{tied:,} rows share one point, and fill a neighbourhood. Raise span, or use sr.gam.")

    def _fit(self, response: Array, weights: Array | None, *, statistics: bool) -> Surface:
        surface = None if self.span > 1 else self._library_fit(response, weights, statistics)
        if surface is None or surface.singular:
            # The library takes no wide span, and can miss a singularity by rounding and give slopes of any size.
            operator = self._operator if weights is self.weights else self._operator_for(weights)
            traces = surface.traces if surface else operator.traces() if statistics else (math.nan,) * 3
            predict = operator.surface(response)
            surface = Surface(predict(self.predictors), predict, traces, operator.is_singular)
        if not np.isfinite(surface.fitted).all():
            raise self._too_narrow()
        if statistics and not (surface.traces[1] > 1e-9 and surface.traces[2] > 1e-9):
            raise FitError(f"With span={self.span:g}, the fit passes through every row. Raise span, or lower degree.")
        return surface

    def _library_fit(self, response: Array, weights: Array | None, statistics: bool) -> Surface:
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
        singular = False
        try:
            model.fit()
        except ValueError as error:
            # It raises these only after finishing the fit.
            if not (singular := any(words in str(error) for words in _WARNINGS)):
                raise self._too_narrow() from None
        own = cache(lambda: self._operator_for(weights).surface(response))

        def predict(points: Array) -> Array:
            if len(points) * len(response) <= _MOST_PAIRS:
                # Among tied values, it can take a point within the data for one beyond it.
                with contextlib.suppress(ValueError):
                    return np.array(model.predict(_by_columns(points)).values)
            return own()(points)

        traces = model.outputs.trace_hat, model.outputs.one_delta, model.outputs.two_delta
        return Surface(np.array(model.outputs.fitted_values), predict, traces, singular)

    @cached_property
    def fits(self) -> tuple[Surface, tuple[float, float, float], float]:
        """The surface, and the traces and residual scale that go with it.

        The library's robust mode corrupts memory when most residuals are zero, and counts prior weights twice in the
        scale. So Cleveland's (1979) reweighting is done here, and the scale is that of a plain fit to pseudo-values.
        """
        self._refuse_what_would_crash()
        surface = self._fit(self.response, self.weights, statistics=not self.robust)
        if not self.robust:
            return surface, surface.traces, self._scale(self.response, surface)
        prior, discounts = 1.0 if self.weights is None else self.weights, np.ones(len(self.response))
        rounding = 1e-12 * np.abs(self.response).max() + 1e-300
        for _ in range(REWEIGHTINGS):
            sizes = np.abs(self.response - surface.fitted)
            shares = sizes / (6 * max(np.median(sizes), rounding))
            discounts = np.where(shares > 0.999, 0, np.where(shares > 0.001, (1 - shares**2) ** 2, 1))
            surface = self._fit(self.response, prior * discounts, statistics=False)
        residuals = self.response - surface.fitted
        sizes = np.abs(residuals) * np.sqrt(prior)
        slope = np.mean(np.sqrt(discounts) * (1 - 5 * (sizes / (6 * max(np.median(sizes), rounding))) ** 2))
        pseudo_values = surface.fitted + discounts * residuals / slope
        plain = self._fit(pseudo_values, self.weights, statistics=True)
        return surface, plain.traces, self._scale(pseudo_values, plain)

    def _scale(self, response: Array, surface: Surface) -> float:
        return math.sqrt(sum_of_squares(response - surface.fitted, self.weights) / surface.traces[1])

    def _too_narrow(self) -> FitError:
        return FitError(
            f"With span={self.span:g}, some neighbourhoods hold too few points for a polynomial of degree "
            f"{self.degree}. Raise span, lower degree, or use sr.gam."
        )

    def values(self, points: Array) -> Array:
        """At points within the predictors' ranges."""
        return self.fits[0].predict(points) if len(points) else np.empty(0)

    @cached_property
    def _operator(self) -> LocalOperator:
        return self._operator_for(self.weights)

    def _operator_for(self, weights: Array | None) -> LocalOperator:
        return LocalOperator(self.predictors, weights, self.span, self.degree, self.neighbours)

    def std_errors(self, points: Array) -> Array:
        """As in R, a robust fit's come from its prior weights and its robust scale."""
        size = len(self._operator.vertices) * (1 + self.predictors.shape[1])
        if size**2 * (len(self.response) + 10 * size) > 100 * MOST_WORK:
            raise UnsupportedError(f"With span={self.span:g} and these rows, intervals are past the limit. Raise span.")
        return np.asarray(self.fits[2] * self._operator.norms(points))


def _by_columns(points: Array) -> Array:
    """scikit-misc takes a row-major array, but reads its buffer by columns."""
    return points.T.ravel().reshape(points.shape).copy()
