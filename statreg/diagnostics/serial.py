"""Tests for correlation between the residuals of neighbouring rows."""

import math
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Design
from statreg.core.distributions import f_p_value
from statreg.core.errors import DataError, OptionError, UnsupportedError
from statreg.core.options import one_of, public, whole_number
from statreg.core.results import TestResult
from statreg.core.training import WorkingProblem
from statreg.diagnostics.auxiliary import gain
from statreg.diagnostics.residuals import Residuals, residuals_to_test
from statreg.formula.parser import parse
from statreg.formula.values import Factor, as_numbers, missing_rows
from statreg.solvers.crossprod import gram

EXACT_BELOW_ROWS = 100
MOST_EXACT_ROWS = 3000


@public
def durbin_watson(
    fit: Any, *, alternative: str = "greater", order_by: str | None = None, exact: bool | None = None
) -> TestResult:
    """Test for correlation between neighbouring residuals, as `lmtest::dwtest` does.

    `alternative` is "greater" (positive correlation), "less" or "two-sided". `order_by` gives the time order, if it is
    not the rows' own. The p-value is exact under 100 rows, and beyond that normal with the exact mean and variance.
    """
    one_of("alternative", alternative, ["greater", "less", "two-sided", "two.sided"])
    residuals, working, order = _in_time_order(fit, "durbin_watson()", order_by)
    pearson, design = residuals.pearson[order], working.conditioned.take(order)
    roots = np.ones(residuals.count) if working.weights is None else np.sqrt(working.weights[order])
    if residuals.df < 2:
        raise UnsupportedError("durbin_watson() needs at least 2 residual degrees of freedom.")
    statistic = sum_of_squares(np.diff(pearson)) / sum_of_squares(pearson)
    if exact and residuals.count > MOST_EXACT_ROWS:
        raise OptionError(f"exact=True takes at most {MOST_EXACT_ROWS:,} rows. The approximation is close beyond that.")
    if residuals.count < EXACT_BELOW_ROWS if exact is None else exact:
        gaps = _eigenvalues(design.dense() * roots[:, None]) - statistic
        below, above = _chance_positive(-gaps), _chance_positive(gaps)
    else:
        mean, variance = _moments(design, roots, working.bread)
        score = (statistic - mean) / math.sqrt(variance)
        below, above = special.ndtr(score), special.ndtr(-score)
    against = {"greater": "positive", "less": "negative"}.get(alternative, "any")
    return TestResult(
        name="Durbin-Watson test",
        null=f"neighbouring errors are uncorrelated, against {against} correlation",
        symbol="DW",
        statistic=statistic,
        p_value=float({"greater": below, "less": above}.get(alternative, min(2 * below, 2 * above, 1))),
        details={"autocorrelation": autocorrelation(pearson)},
    )


@public
def breusch_godfrey(fit: Any, order: int = 1, *, type: str = "chisq", order_by: str | None = None) -> TestResult:
    """Test for correlation between residuals up to `order` rows apart, as `lmtest::bgtest` does.

    Unlike Durbin-Watson, it holds with a lagged response among the predictors. `type` is "chisq" or "F".
    """
    one_of("type", type, ["chisq", "Chisq", "F"])
    residuals, working, rows = _in_time_order(fit, "breusch_godfrey()", order_by)
    order = whole_number("order", order, 1, max(min(int(residuals.df) - 1, 1000), 1))
    pearson, count = residuals.pearson[rows], residuals.count
    weights = None if working.weights is None else working.weights[rows]
    padded = np.concatenate([np.zeros(order), pearson])
    lags = [padded[order - lag : -lag] for lag in range(1, order + 1)]
    lags = lags if weights is None else [lag / np.sqrt(weights) for lag in lags]
    found = gain(working.design.take(rows), Design.from_columns(lags, count), residuals.values[rows], weights)
    name, null = "Breusch-Godfrey test", f"errors up to {order} apart are uncorrelated"
    if type == "F":
        df, ratio = (found.df, found.df_resid), found.f_ratio
        return TestResult(
            name=name, null=null, symbol="F", statistic=ratio, df=df, p_value=float(f_p_value(ratio, *df))
        )
    statistic = count * found.explained / sum_of_squares(pearson)
    return TestResult.chi_squared(name, null, statistic, found.df)


def autocorrelation(values: Array) -> float:
    return float(np.einsum("i,i->", values[1:], values[:-1])) / sum_of_squares(values)


def _in_time_order(fit: Any, tool: str, order_by: str | None) -> tuple[Residuals, WorkingProblem, Any]:
    residuals = residuals_to_test(fit, tool, "independence")
    if residuals.working is None or not residuals.is_ordinary:
        raise UnsupportedError(
            f"{tool} needs an lm or glm fit without absorbed effects; this is not one ({residuals.fit.title})."
        )
    if order_by is None:
        return residuals, residuals.working, slice(None)
    if not isinstance(order_by, str):
        raise OptionError(f"order_by must name a column, not be a {type(order_by).__name__}.")
    training = residuals.training
    column = residuals.fit.encoder.scope(training.data).column(parse(order_by))
    if missing_rows(column)[training.positions].any():
        raise DataError(f"order_by='{order_by}' is missing in some of the rows that the fit used.")
    times = column.codes if isinstance(column, Factor) else as_numbers(column)
    return residuals, residuals.working, np.argsort(times[training.positions], kind="stable")


def _eigenvalues(matrix: Array) -> Array:
    """Of the differencing form within the space of residuals."""
    basis = np.linalg.qr(matrix, mode="complete")[0][:, matrix.shape[1] :]
    steps = np.diff(basis, axis=0)
    return np.linalg.eigvalsh(steps.T @ steps)


def _chance_positive(weights: Array) -> float:
    """P(Σ weight × χ²₁ > 0), inverting the moment generating function through its saddlepoint for accurate tails."""
    from scipy import integrate, optimize

    if weights.max() <= 0 or weights.min() >= 0:
        return float(weights.max() > 0)
    weights = weights / (2 * weights.max())
    saddle = optimize.brentq(lambda s: np.sum(weights / (1 - 2 * s * weights)) - 1 / s, 1e-300, 1 - 1e-12)
    tilted = 2 * saddle * weights / (1 - 2 * saddle * weights)

    def integrand(t: float) -> float:
        return float((np.exp(-0.5 * np.log(1 - 1j * t * tilted).sum()) / (1 + 1j * t)).real)

    area = integrate.quad(integrand, 0, np.inf, epsabs=0, epsrel=1e-10, limit=200, full_output=True)[0]
    return min(float(np.exp(-0.5 * np.log1p(-2 * saddle * weights).sum()) * area / math.pi), 1.0)


def _moments(design: Design, roots: Array, bread: Array) -> tuple[float, float]:
    """Durbin and Watson's mean and variance of the statistic, for the form A of squared differences."""
    count, df = design.rows, design.rows - design.width
    same, apart = (_lagged_form(design, roots, lag) for lag in range(2))
    # A and A² are banded, and constant along each band but for their corners.
    ends = design.take(np.array([0, 1, count - 2, count - 1])).dense() * roots[[0, 1, -2, -1], None]
    corners = ends[::3].T @ ends[::3]
    beside = ends[::3].T @ ends[1:3]
    first = bread @ (2 * same - apart - corners)
    second = 6 * same - 4 * apart + _lagged_form(design, roots, 2) - 4 * corners + beside + beside.T
    trace = 2 * count - 2 - np.trace(first)
    square_trace = 6 * count - 8 - 2 * np.vdot(bread, second) + np.einsum("ij,ji->", first, first)
    return trace / df, 2 * (square_trace - trace**2 / df) / (df * (df + 2))


def _lagged_form(design: Design, roots: Array, lag: int) -> Array:
    """The cross-products of weighted rows `lag` apart, made symmetric."""
    if not lag:
        return gram(design, roots**2)
    earlier, later = design.take(slice(-lag)), design.take(slice(lag, None))
    weights = roots[:-lag] * roots[lag:]
    if design.mix is None:
        cross = gram(earlier.join(later), weights)[: design.width, design.width :]
    else:
        parts = ((earlier.dense(rows) * weights[rows, None]).T @ later.dense(rows) for rows in earlier.chunks())
        cross = sum(parts, np.zeros((design.width,) * 2))
    return cross + cross.T
