"""Tests that residuals are normal."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.distributions import chi_squared_p_value
from statreg.core.errors import DataError, OptionError
from statreg.core.options import one_of, public
from statreg.core.protocols import is_fit, is_search_result
from statreg.core.results import TestResult
from statreg.diagnostics.residuals import residuals_to_test

MOST_SHAPIRO_ROWS = 5000


@public
def normality(fit: Any, method: str | None = None) -> TestResult:
    """Test that a fit's residuals, or a column of numbers, are normal. Also gives `skew` and `excess_kurtosis`.

    `method` is "shapiro", "anderson", "jarque_bera" or "lilliefors". The default is Shapiro-Wilk up to 5,000 rows,
    where its p-value ends, and Anderson-Darling beyond. A weighted fit's residuals are scaled to equal variance.
    """
    one_of("method", method, [None, *_METHODS])
    if is_fit(fit) or is_search_result(fit):
        instead = 'It assumes no normal errors; fit.plot("qq") shows how its residuals are distributed.'
        return normality_test(residuals_to_test(fit, "normality()", "normality", instead=instead).pearson, method)
    try:
        values = np.asarray(fit, dtype=float)
    except (TypeError, ValueError, OverflowError):
        values = np.zeros(())
    if values.ndim != 1 or np.isinf(values).any():
        raise DataError("normality() takes a fitted model, or one column of finite numbers.")
    return normality_test(values[~np.isnan(values)], method)


def normality_test(values: Array, method: str | None = None) -> TestResult:
    method = method or ("shapiro" if len(values) <= MOST_SHAPIRO_ROWS else "anderson")
    name, symbol, least, test = _METHODS[method]
    if len(values) < least or values.min() == values.max():
        raise DataError(f"The {name} test needs at least {least} values, not all equal; there are {len(values):,}.")
    scores = values - values.mean()
    scores /= math.sqrt(sum_of_squares(scores) / (len(scores) - 1))
    (statistic, p_value), (skew, excess) = test(scores), shape(scores)
    return TestResult(
        name=f"{name} test",
        null="the errors are normal",
        symbol=symbol,
        statistic=float(statistic),
        df=2 if method == "jarque_bera" else None,
        p_value=float(p_value),
        details={"skew": skew, "excess_kurtosis": excess},
    )


def shape(values: Array) -> tuple[float, float]:
    """Skew and excess kurtosis, by moments."""
    centred = values - values.mean()
    centred /= np.sqrt(sum_of_squares(centred) / len(values))
    squares = centred * centred
    return float(np.einsum("i,i->", squares, centred)) / len(values), sum_of_squares(squares) / len(values) - 3


def _shapiro(scores: Array) -> tuple[float, float]:
    from scipy import stats

    if len(scores) > MOST_SHAPIRO_ROWS:
        raise OptionError(
            f"The Shapiro-Wilk p-value holds up to {MOST_SHAPIRO_ROWS:,} rows, and there are {len(scores):,}. "
            'Use method="anderson", the default at this size.'
        )
    with warnings.catch_warnings(action="ignore"):
        statistic, p_value = stats.shapiro(scores)
    return statistic, p_value


def _anderson(scores: Array) -> tuple[float, float]:
    """The p-value is D'Agostino and Stephens's curve, held at its end as it would turn upwards."""
    count, ordered = len(scores), np.sort(scores)
    logs = special.log_ndtr(ordered) + special.log_ndtr(-ordered[::-1])
    statistic = -count - float(np.mean(np.arange(1, 2 * count, 2) * logs))
    adjusted = statistic * (1 + 0.75 / count + 2.25 / count**2)
    if adjusted < 0.34:
        curve = (-13.436, 101.14, -223.73) if adjusted < 0.2 else (-8.318, 42.796, -59.938)
        return statistic, -math.expm1(polyval(adjusted, curve))
    curve = (0.9177, -4.279, -1.38) if adjusted < 0.6 else (1.2937, -5.709, 0.0186)
    return statistic, math.exp(polyval(min(adjusted, 10), curve))


def _jarque_bera(scores: Array) -> tuple[float, float]:
    skew, excess = shape(scores)
    statistic = len(scores) * (skew**2 / 6 + excess**2 / 24)
    return statistic, float(chi_squared_p_value(statistic, 2))


# Quartics in Stephens's modified statistic, each up to its bound, for p-values above 0.1.
_LILLIEFORS_BODY = (
    (0.302, (1.0,)),
    (0.5, (2.76773, -19.828315, 80.709644, -138.55152, 81.218052)),
    (0.9, (-4.901232, 40.662806, -97.490286, 94.029866, -32.355711)),
    (1.31, (6.198765, -19.558097, 23.186922, -12.234627, 2.423045)),
    (math.inf, (0.0,)),
)


def _lilliefors(scores: Array) -> tuple[float, float]:
    """Small p-values are Dallal and Wilkinson's."""
    from statsmodels.stats._lilliefors import pval_lf

    count = len(scores)
    gaps = special.ndtr(np.sort(scores)) - np.arange(count) / count
    statistic = max(gaps.max(), 1 / count - gaps.min())
    p_value = pval_lf(statistic, count)
    if p_value > 0.1:
        modified = statistic * (math.sqrt(count) - 0.01 + 0.85 / math.sqrt(count))
        p_value = next(polyval(modified, curve) for bound, curve in _LILLIEFORS_BODY if modified <= bound)
    return statistic, p_value


_METHODS: dict[str, tuple[str, str, int, Callable[[Array], tuple[float, float]]]] = {
    "shapiro": ("Shapiro-Wilk", "W", 3, _shapiro),
    "anderson": ("Anderson-Darling", "A²", 8, _anderson),
    "jarque_bera": ("Jarque-Bera", "χ²", 4, _jarque_bera),
    "lilliefors": ("Lilliefors", "D", 5, _lilliefors),
}
