"""Rubin's rules: one set of estimates, and its tests, from those of several imputations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitError, FitWarning, listing, warn
from statreg.core.estimates import Conditioner, Covariance, Estimates
from statreg.inference.wald import joint_test


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledEstimates(Estimates):
    """`covariance` is the total. `between` is the part of it that the missing values add, in the same basis."""

    between: Array
    imputations: int
    complete_df: float

    @property
    def fmi(self) -> Array:
        """Each coefficient's fraction of missing information."""
        share = _coefficient_shares(self.between, self.covariance)
        return np.asarray(share + (1 - share) * 2 / (self.df + 3))

    def df_of(self, combinations: Array) -> Array:
        """The degrees of freedom of each row of `combinations @ coefficients`."""
        rows = self.covariance.conditioner.apply_to_rows(combinations)
        between, total = (np.einsum("ij,ij->i", rows @ part, rows) for part in (self.between, self.covariance.inner))
        return barnard_rubin(_share(between, total), self.imputations, self.complete_df)

    def d1_test(self, combinations: Array, targets: Array | float = 0.0) -> tuple[float, float, float]:
        """F, its denominator df and its p-value for `combinations @ coefficients = targets`.

        Li, Raghunathan and Rubin's (1991) statistic. With one row it is the square of the coefficient table's t.
        """
        count, within = len(combinations), replace(self.covariance, inner=self.covariance.inner - self.between)
        statistic = joint_test(replace(self, covariance=within), combinations, targets)[0]
        if np.isnan(statistic):
            return np.nan, np.nan, np.nan
        scale = np.sqrt(np.abs(within.inner.diagonal()))
        scale[scale == 0] = 1
        basis = np.linalg.qr((within.conditioner.apply_to_rows(combinations) * scale).T)[0] / scale[:, None]
        increase = (
            float(np.linalg.solve(basis.T @ within.inner @ basis, basis.T @ self.between @ basis).trace()) / count
        )
        statistic /= 1 + increase
        df = _d1_df(increase, count, self.imputations, self.complete_df)
        return statistic, df, float(f_p_value(statistic, count, df))


def pool_estimates(parts: Sequence[Estimates], complete_df: float | None = None) -> PooledEstimates:
    """`complete_df` is what the df would be with nothing missing; by default, the parts' own."""
    first, count = parts[0], len(parts)
    if any(part.names != first.names for part in parts):
        raise FitError("The imputations give different terms, so they cannot be pooled. Fit one model to each.")
    values = np.array([part.values for part in parts])
    mean, absent = values.mean(axis=0), np.isnan(values)
    if len(unsteady := np.flatnonzero(absent.any(axis=0) & ~absent.all(axis=0))):
        names = listing(first.names[j] for j in unsteady)
        warn(f"Estimable in only some imputations, and so not pooled: {names}. Merge the rare levels.", FitWarning)
    conditioner, within, deviations = _common_basis([part.covariance for part in parts], values - mean)
    between = (1 + 1 / count) / (count - 1) * (deviations @ deviations.T)
    total = Covariance(
        within + between,
        conditioner,
        first.covariance.label,
        unbounded=_all_directions([part.covariance.unbounded for part in parts]),
        model=Covariance(within, conditioner),
        understated=_all_directions([part.covariance.understated for part in parts]),
    )
    own_df = np.mean([np.broadcast_to(part.df, len(mean)) for part in parts], axis=0)
    by_coefficient = own_df if complete_df is None else np.where(np.isinf(own_df), complete_df, own_df)
    share = _coefficient_shares(between, total)
    return PooledEstimates(
        first.names,
        mean,
        total,
        barnard_rubin(share, count, by_coefficient),
        first.terms,
        next((parts[i].null_space for i in np.argsort(-absent.sum(axis=1))), None),
        between=between,
        imputations=count,
        complete_df=float(np.nanmin(by_coefficient, initial=np.inf)),
    )


def _all_directions(parts: Sequence[Array | None]) -> Array | None:
    present = [part for part in parts if part is not None]
    return np.hstack(present) if present else None


def pool_values(values: Array, variances: Array, complete_df: float | Array) -> tuple[Array, Array, Array]:
    """Estimates, standard errors and df for quantities taken singly, from arrays with a row for each imputation."""
    between = (1 + 1 / len(values)) * values.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    return values.mean(axis=0), np.sqrt(total), barnard_rubin(_share(between, total), len(values), complete_df)


def pool_r_squared(values: Array) -> float:
    """The mean on Fisher's scale (Harel, 2009), which an adjusted value below zero or a perfect fit lacks."""
    if not ((values >= 0) & (values < 1)).all():
        return float(values.mean())
    return float(np.tanh(np.arctanh(np.sqrt(values)).mean()) ** 2)


def pool_chi_squared(statistics: Array, df: float) -> tuple[float, float]:
    """F and its p-value from test statistics alone: the D2 of Li, Meng, Raghunathan and Rubin (1991)."""
    count = len(statistics)
    increase = (1 + 1 / count) * np.sqrt(statistics).var(ddof=1)
    statistic = max(float((statistics.mean() / df - (count + 1) / (count - 1) * increase) / (1 + increase)), 0.0)
    denominator = df ** (-3 / count) * (count - 1) * (1 + 1 / increase) ** 2 if increase else np.inf
    return statistic, float(f_p_value(statistic, df, denominator))


def barnard_rubin(share: Array, imputations: int, complete_df: float | Array) -> Array:
    """Barnard and Rubin's (1999) df, from the share of the variance that the missing values add."""
    # As in R's mice, some information always counts as missing.
    share = np.maximum(share, 1e-4)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = _observed_df(complete_df) * (1 - share)
        return np.asarray(1 / (share**2 / (imputations - 1) + np.where(np.isinf(complete_df), 0, 1 / observed)))


def _observed_df(complete_df: float | Array) -> Array:
    return np.asarray(complete_df * (1 - 2 / (complete_df + 3)))


def _coefficient_shares(between: Array, total: Covariance) -> Array:
    return _share(*(Covariance(inner, total.conditioner).matrix.diagonal() for inner in (between, total.inner)))


def _share(between: Array, total: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(total == 0, 0.0, np.clip(between / total, 0, 1))


def _d1_df(increase: float, count: int, imputations: int, complete_df: float) -> float:
    share, t = increase / (1 + increase), count * (imputations - 1)
    if count == 1:
        return float(barnard_rubin(np.array(share), imputations, complete_df))
    observed = float(_observed_df(complete_df))
    if t > 4 and np.isfinite(observed):
        # Reiter (2007), wherever the sample is large enough for his expansion to exist.
        a = increase * t / (t - 2)
        near, far = observed - 2 * (1 + a), observed - 4 * (1 + a)
        if far > 0:
            series = near / (1 + a) ** 2 + 8 * near / ((1 + a) * far) + 4 / (1 + a) + 4 / near
            series += 16 * near / far**2 + 8 / far
            return 4 + far / (1 + a**2 * series / (t - 4))
    if not increase:
        return observed
    large = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2 if t > 4 else t * (1 + 1 / count) / (2 * share**2)
    return 1 / (1 / large + 1 / (observed * (1 - share)))


def _common_basis(covariances: Sequence[Covariance], deviations: Array) -> tuple[Conditioner, Array, Array]:
    """The first's basis, with the mean covariance and the deviations (one a column) restated in it."""
    conditioner = covariances[0].conditioner
    kept = conditioner.kept
    alike = all(np.array_equal(part.conditioner.kept, kept) and np.isfinite(part.inner).all() for part in covariances)
    if not alike or not len(kept) or not np.isfinite(deviations[:, kept]).all():
        plain = Covariance.from_matrix(np.mean([replace(part, unbounded=None).matrix for part in covariances], axis=0))
        return plain.conditioner, plain.inner, deviations[:, plain.conditioner.kept].T
    within = np.zeros((len(kept), len(kept)))
    for part in covariances:
        change = conditioner.restate(part.conditioner.restore(np.eye(len(kept))))
        within += change @ part.inner @ change.T
    return conditioner, within / len(covariances), conditioner.restate(deviations.T)
