"""Wald tests and limits, from estimates alone."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.distributions import f_p_value, t_critical, t_p_value
from statreg.core.errors import FitWarning, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import proportion
from statreg.core.protocols import Parametric
from statreg.core.tabular import frame_of
from statreg.solvers.triangular import solve_upper


def wald_columns(values: Array, errors: Array, df: float | Array, level: float) -> dict[str, Array]:
    """The columns that every table of estimates shares. An infinite error gives no test."""
    statistic = np.where(np.isinf(errors), np.nan, values / errors)
    margin = t_critical(proportion("level", level), df) * errors
    return {
        "estimate": values,
        "std_error": errors,
        "statistic": statistic,
        "p_value": t_p_value(statistic, df),
        "conf_low": values - margin,
        "conf_high": values + margin,
    }


def coefficient_table(estimates: Estimates, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
    """As in broom, `exponentiate` changes the estimate and its limits, and leaves the error on the link scale."""
    covariance, df = estimates.covariance, estimates.df
    if covariance.understated is not None:
        df = np.where(covariance.testable(np.eye(len(estimates.values))), df, np.nan)
    columns = wald_columns(estimates.values, covariance.std_errors, df, level)
    if exponentiate:
        columns |= {name: np.exp(columns[name]) for name in ("estimate", "conf_low", "conf_high")}
    return frame_of({"term": estimates.names, **columns})


def joint_test(estimates: Estimates, combinations: Array, targets: Array | float = 0.0) -> tuple[float, float]:
    """F and its p-value for `combinations @ coefficients = targets`, with independent rows.

    NaN when the covariance has too low a rank for them, as with fewer clusters than restrictions.
    """
    covariance, count = estimates.covariance, len(combinations)
    gaps = combinations @ estimates.solution - targets
    scale = np.sqrt(np.abs(covariance.inner.diagonal()))
    finite = len(scale) and np.isfinite(scale).all() and np.isfinite(gaps).all()
    if not (count and finite and _has_test(covariance, combinations)):
        return np.nan, np.nan
    scale[scale == 0] = 1
    rows = covariance.conditioner.apply_to_rows(combinations) * scale
    involved = np.flatnonzero(rows.any(axis=0))
    rows, scale = rows[:, involved], scale[involved]
    inner = covariance.inner[involved[:, None], involved] / np.outer(scale, scale)
    # An orthonormal basis for the restrictions keeps the design's conditioning out of the inverse.
    if len(involved) > count:
        basis, triangle = np.linalg.qr(rows.T)
        rows, inner = triangle.T, basis.T @ inner @ basis
    if len(involved) < count:
        return np.nan, np.nan
    (gaps, singular), (root, indefinite) = lapack.dgesv(rows, gaps)[2:], lapack.dpotrf(inner)
    if singular or indefinite or lapack.dpocon(root, lapack.dlange("1", inner))[0] <= 1e-13:
        return np.nan, np.nan
    statistic = sum_of_squares(solve_upper(root, gaps, transposed=True)) / count
    return statistic, float(f_p_value(statistic, count, float(np.min(estimates.df))))


def _has_test(covariance: Covariance, combinations: Array) -> bool:
    return bool(covariance.bounded(combinations).all() and covariance.testable(combinations).all())


class Wald(NamedTuple):
    """`statistic` is chi-squared unless `is_f`."""

    statistic: float
    df_denominator: float
    p_value: float
    is_f: bool


def wald_test(fit: Parametric, combinations: Array, targets: Array | float = 0.0) -> Wald:
    """The test that suits the fit. One that is pooled supplies its own F and denominator df."""
    estimates, count = fit.estimates, len(combinations)
    own: Any = getattr(fit, "joint_test", None)
    if own is not None:
        statistic, df = own(combinations, targets)
    else:
        statistic = joint_test(estimates, combinations, targets)[0]
        involved = np.broadcast_to(np.asarray(estimates.df, dtype=float), len(estimates.values))[
            combinations.any(axis=0)
        ]
        df = float(np.nanmin(involved, initial=np.inf))
    if not _has_test(estimates.covariance, combinations):
        statistic = np.nan
    is_f = own is not None or not np.isinf(df)
    return Wald(statistic if is_f else statistic * count, df, float(f_p_value(statistic, count, df)), is_f)


def warn_if_chi_squared_misleads(df: Array | float, df_resid: float) -> None:
    """car's tests on a GLM take its estimated dispersion as known, which matters only with few rows."""
    size = np.max(f_p_value(special.chdtri(df, 0.05) / df, df, df_resid), initial=0, where=np.greater(df, 0))
    if size > 0.07:
        warn(
            f"As in R, this chi-squared test takes the dispersion as known, but it rests on {df_resid:g} df, so a "
            f'test at 5% rejects about {size:.0%} of true nulls. Pass test="F".',
            FitWarning,
        )


def why_untestable(estimates: Estimates) -> str:
    """The likely cause of a Wald test that is NaN."""
    if estimates.covariance.unbounded is not None:
        return "an estimate or its error is infinite"
    if estimates.covariance.understated is not None:
        return "a level lies within one cluster or row, where the robust covariance sees no error"
    if estimates.covariance.model is not None:
        return "the robust covariance has too low a rank, as when there are fewer clusters than coefficients tested"
    return "the fit leaves no error to test against"


def columns_test(estimates: Estimates, columns: Array) -> tuple[float, float]:
    """The joint test that these coefficients, aliased ones aside, are zero."""
    tested = columns[~np.isnan(estimates.values[columns])]
    return joint_test(estimates, np.equal.outer(tested, np.arange(len(estimates.values))).astype(float))
