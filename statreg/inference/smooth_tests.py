"""Tests that a smooth is zero (Wood 2013a), and that a random effect has no variance (Wood 2013b)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.distributions import f_p_value

_STEP = 0.08
_CONTOUR = np.arange(0, 40, _STEP)


@dataclass(frozen=True)
class SmoothTest:
    """`statistic` is F where the dispersion is estimated, and chi-squared where it is known."""

    term: str
    edf: float
    ref_df: float
    statistic: float
    p_value: float


def mixture_p_value(statistic: float, weights: Array, df_resid: float) -> float:
    """The chance that a weighted sum of χ²(1) variables, over an estimated scale, exceeds `statistic`.

    Inverting the moment generating function along a contour through its saddlepoint keeps tiny tails accurate.
    """
    if not 1e-14 * weights.sum() < statistic < 1e100:
        return math.nan if math.isnan(statistic) else float(statistic < 1e100)
    upper, shift, dfs = statistic > weights.sum(), statistic / weights.max(), np.ones(len(weights))
    weights = weights / weights.max()
    if math.isfinite(df_resid):
        weights, dfs, shift = np.append(weights, -shift / df_resid), np.append(dfs, df_resid), 0.0
    low, high = (0.0, 0.5) if upper else (-(len(weights) + 2) / shift if shift else 0.5 / weights[-1], 0.0)
    for _ in range(60):
        point = (low + high) / 2
        terms = weights / (1 - 2 * weights * point)
        slope, width = dfs @ terms - shift - 1 / point, (2 * dfs @ terms**2 + point**-2) ** -0.5
        if high - low < 0.2 * width:
            break
        low, high = (low, point) if slope > 0 else (point, high)
    # A bent path damps the integrand sooner, unless it climbs on the way. A straight one never climbs.
    for bend in (0.5, -0.5, 0.15, -0.15, 0.0):
        path = point + width * (bend * (np.cosh(_CONTOUR) - 1) + 1j * np.sinh(_CONTOUR))
        logs = -0.5 * np.log(1 - 2 * np.outer(path, weights)) @ dfs - path * shift - np.log(path)
        if np.diff(logs.real)[logs.real[1:] > logs.real[0] - 25].max(initial=0) <= 0:
            break
    heights = (np.exp(logs) * width * (bend * np.sinh(_CONTOUR) + 1j * np.cosh(_CONTOUR))).imag
    area = _STEP * (heights.sum() - heights[0] / 2) / math.pi
    return float(np.clip(area if upper else 1 + area, 0, 1))


def smooth_test(
    coefficients: Array, covariance: Array, gram: Array, rank: float, df_resid: float
) -> tuple[float, float, float]:
    """The reference df, statistic and p-value of a Wald test on the smooth's values, at any fractional rank."""
    sizes, directions = linalg.eigh(gram)
    root = (directions * np.sqrt(np.maximum(sizes, 0))).T
    variances, vectors = linalg.eigh(root @ covariance @ root.T)
    variances, vectors = variances[::-1], vectors[:, ::-1]
    usable = int(np.count_nonzero(variances > 1e-14 * variances[0]))
    if not usable:
        return rank, math.nan, math.nan
    # Each direction is signed to agree with the first basis function, which settles the statistic that is shown.
    vectors = vectors[:, :usable] * np.where(root[:, 0] @ vectors[:, :usable] < 0, -1, 1)
    scores = (root @ coefficients) @ vectors / np.sqrt(variances[:usable])
    rank = min(max(rank, 1.0), usable)
    whole, fraction = int(rank), rank % 1
    statistic = float(scores[:whole] @ scores[:whole])
    if fraction < 1e-9:
        p_value = float(f_p_value(statistic / whole, whole, df_resid))
    else:
        statistic += fraction * scores[whole] ** 2
        cross = math.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
        larger = (1 + fraction + math.sqrt(1 - fraction**2)) / 2
        weights = np.append(np.ones(whole - 1), [larger, 1 + fraction - larger])
        # The sign of the cross term is arbitrary, so both are tested.
        p_value = sum(mixture_p_value(statistic + sign * cross, weights, _whole(df_resid)) for sign in (1, -1)) / 2
        statistic += cross
    return rank, statistic / (rank if math.isfinite(df_resid) else 1), p_value


def random_effect_test(
    coefficients: Array, posterior: Array, sampling: Array, df_resid: float
) -> tuple[float, float, float]:
    """For a term whose penalty leaves nothing free, from its estimates' Bayesian and frequentist covariances."""
    sizes = np.sqrt(posterior.diagonal())
    root = linalg.cholesky(posterior / sizes / sizes[:, None], lower=True) * sizes[:, None]
    scores = linalg.solve_triangular(root, coefficients, lower=True)
    half = linalg.solve_triangular(root, sampling, lower=True)
    weights = linalg.eigvalsh(linalg.solve_triangular(root, half.T, lower=True))
    weights, statistic = weights[weights > 3e-13 * weights[-1]], float(scores @ scores)
    if not len(weights):
        return 0.0, math.nan, math.nan
    p_value = mixture_p_value(statistic, weights, _whole(df_resid))
    return len(weights), statistic / (len(weights) if math.isfinite(df_resid) else 1), p_value


def _whole(df: float) -> float:
    return max(1, round(df)) if math.isfinite(df) else df
