"""From sums of predictions to estimates with errors: the delta method, Rubin's rules or the bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import StatregError, UnsupportedError
from statreg.core.estimates import Estimates
from statreg.core.options import whole_number
from statreg.core.protocols import is_parametric
from statreg.inference.effects.sums import Sums
from statreg.inference.pooling import pool_values
from statreg.inference.prediction import never_negative

INESTIMABLE = "not estimable: it rests on an empty cell or an aliased coefficient"
UNDEFINED = "the model has no finite value there"
UNBOUNDED = "no finite error: it rests on a coefficient that is not finite"
UNDERSTATED = "no test: it rests on a level within one cluster or row, whose error is too small"
ABSORBED = "no error: it depends on the absorbed effects; pass draws= to bootstrap it"


@dataclass(frozen=True, eq=False)
class Figures:
    values: Array
    errors: Array
    df: Array
    reasons: Array


@dataclass(frozen=True, eq=False)
class Quantities:
    """The sums and coefficients of each imputation, or of the one fit. `draws` has a row for each resample.

    `units` are the sizes of the predictors that slopes are taken in. `unknown` marks values whose error the
    coefficients' covariance cannot give.
    """

    sums: tuple[Sums, ...]
    estimates: tuple[Estimates, ...]
    units: Array
    unknown: Array
    complete_df: float | None = None
    draws: Array | None = None
    df: float | None = None

    def differences(self, left: Array, right: Array) -> "Quantities":
        return replace(
            self,
            sums=tuple(sums[left] - sums[right] for sums in self.sums),
            units=self.units[left],
            unknown=self.unknown[left],
            draws=None if self.draws is None else self.draws[:, left] - self.draws[:, right],
        )

    def figures(self) -> Figures:
        values = np.array([sums.values for sums in self.sums])
        reasons = np.where(np.isfinite(values).all(axis=0), "", UNDEFINED).astype(object)
        errors = df = np.full(values.shape[1], np.nan)
        if self.estimates:
            pairs = [
                (sums.gradients * self.units[:, None], own) for sums, own in zip(self.sums, self.estimates, strict=True)
            ]
            estimable = [own.estimable(gradients) for gradients, own in pairs]
            reasons[~np.all(estimable, axis=0) & (reasons == "")] = INESTIMABLE
            variances = np.array([_variances(own, gradients) for gradients, own in pairs]) / self.units**2
            errors, df = np.sqrt(variances[0]), _df(self.estimates[0], self.sums[0].gradients)
            if self.complete_df is not None:
                _, errors, df = pool_values(values, variances, np.where(np.isinf(df), self.complete_df, df))
        missing = reasons != ""
        if self.draws is not None:
            errors = np.ma.masked_invalid(self.draws).std(axis=0, ddof=1).filled(np.nan)
            df = np.full_like(errors, np.inf)
        elif self.estimates:
            testable = [own.covariance.testable(gradients) for gradients, own in pairs]
            reasons[~missing & ~np.all(testable, axis=0)] = UNDERSTATED
            reasons[~missing & np.isinf(errors)] = UNBOUNDED
            reasons[~missing & self.unknown] = ABSORBED
        df = df if self.df is None else np.full_like(df, self.df)
        blank = missing | (reasons == ABSORBED)
        mean = np.where(missing, np.nan, values.mean(axis=0))
        df = np.where(blank | (reasons == UNDERSTATED), np.nan, df)
        return Figures(mean, np.where(blank, np.nan, errors), df, reasons)


def measure(
    fit: Any, compute: Callable[[Any], Sums], *, draws: int | None, seed: int | None, n_jobs: Any
) -> Quantities:
    """`compute` for the fit or for each imputation's, and for `draws` refits to resampled rows."""
    parts = fit.parts
    if draws is not None and len(parts) > 1:
        raise UnsupportedError("The effects of a pooled fit follow Rubin's rules, and take no draws=.")
    sums = tuple(map(compute, parts))
    count, resampled = len(sums[0].values), None
    if draws is not None:
        from statreg.inference.bootstrap import resample

        def statistic(refit: Any) -> Array:
            try:
                own = Quantities((compute(refit),), _estimates([refit]), np.ones(count), np.zeros(count, dtype=bool))
            except StatregError:
                return np.full(count, np.nan)
            return own.figures().values

        resampled = resample(fit, statistic=statistic, draws=whole_number("draws", draws, 20), seed=seed, n_jobs=n_jobs)
    complete_df = getattr(getattr(fit, "estimates", None), "complete_df", None)
    return Quantities(sums, _estimates(parts), np.ones(count), np.zeros(count, dtype=bool), complete_df, resampled)


def _estimates(fits: Any) -> tuple[Estimates, ...]:
    """A column that absorbed effects repeat is aliased with them, along `null_slopes`."""
    return tuple(
        replace(fit.estimates, null_space=fit.null_slopes[:, None])
        if np.any(getattr(fit, "null_slopes", 0))
        else fit.estimates
        for fit in fits
        if is_parametric(fit)
    )


def _variances(estimates: Estimates, gradients: Array) -> Array:
    from scipy import sparse

    covariance = estimates.covariance
    rows = covariance.conditioner.apply_to_rows(gradients)
    # A mean of one level among thousands rests on a handful of the coefficients.
    left = sparse.csr_array(rows) if np.count_nonzero(rows) < rows.size / 50 else rows
    variances = np.einsum("ij,ij->i", left @ covariance.inner, rows)
    variances = never_negative(variances, np.einsum("ij,ij,j->i", rows, rows, covariance.inner.diagonal()))
    return np.where(covariance.bounded(gradients), variances, np.inf)


def _df(estimates: Estimates, gradients: Array) -> Array:
    """The model's own rule for a combination, or else the fewest df among the coefficients in it."""
    if hasattr(estimates, "df_of"):
        return np.asarray(estimates.df_of(np.nan_to_num(gradients)))
    if np.ndim(estimates.df) == 0:
        return np.full(len(gradients), estimates.df, dtype=float)
    sizes = np.nan_to_num(np.abs(gradients) * estimates.covariance.std_errors)
    involved = sizes > 1e-6 * sizes.max(axis=1, keepdims=True)
    return np.asarray(np.where(involved, estimates.df, np.nanmax(estimates.df)).min(axis=1), dtype=float)
