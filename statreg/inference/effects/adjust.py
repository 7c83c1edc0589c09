"""p-values and limits that allow for a family of comparisons."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.distributions import t_critical, t_p_value
from statreg.inference.adjustment import adjust_p_values

METHODS = ("tukey", "holm", "bonferroni", "sidak", "bh", "none")
# Past this range of standard normal values, the tail area is below the smallest double.
_WIDEST = 55.0


def adjusted(method: str, statistics: Array, df: Array, level: float, count: int) -> tuple[Array, Array]:
    """The p-values of one family of tests, and the multiples of their standard errors that give limits.

    As in emmeans, the family's `count` includes comparisons that are not estimable and so have no statistic.
    """
    p_values = t_p_value(statistics, df)
    if method == "none" or count == 1:
        return p_values, t_critical(level, df)
    if method == "tukey":
        means = (1 + np.sqrt(1 + 8 * count)) / 2
        distinct, position = np.unique(df, return_inverse=True)
        critical = range_quantile(1 - level, means, distinct)[position]
        return range_p_value(np.sqrt(2) * np.abs(statistics), means, df), critical / np.sqrt(2)
    if method == "sidak":
        return -np.expm1(count * np.log1p(-p_values)), t_critical(level ** (1 / count), df)
    # Stepwise methods have no limits of their own; emmeans gives Bonferroni's too.
    whole_family = np.append(p_values, np.ones(count - len(p_values)))
    return adjust_p_values(whole_family, method)[: len(p_values)], t_critical(1 - (1 - level) / count, df)


def range_p_value(q: Array, means: float, df: Array) -> Array:
    """The upper tail of the studentized range. SciPy's takes some 10 ms a value, and loses tails below 1e-12.

    It is the tail of the range of normal values, averaged over the error's estimate s by the trapezoid rule in log s.
    """
    log_tail = _log_range_tail(float(means))
    q, df = np.minimum(q, 1e100), np.broadcast_to(df, np.shape(q))
    result = np.exp(log_tail(np.minimum(q, _WIDEST)))
    finite = np.flatnonzero(df < 1e7)
    for rows in np.array_split(finite, len(finite) // 1000 + 1) if len(finite) else ():
        nu, size = df[rows, None], q[rows, None]
        spread, peak = 1 / np.sqrt(2 * nu), -0.5 * np.log1p(size**2 / (2 * nu))
        low, high = peak - 8 * spread - 25 / nu, peak + 9 * spread
        count = int(np.max((high - low) / np.minimum(0.05, spread / 1.5))) + 2
        log_s = low + (high - low) * np.linspace(0, 1, count)
        constant = np.log(2) + nu / 2 * (np.log(nu / 2) - 1) - special.gammaln(nu / 2)
        log_density = constant + nu * (log_s - np.expm1(2 * log_s) / 2)
        terms = np.exp(log_density + log_tail(np.minimum(size * np.exp(log_s), _WIDEST)))
        result[rows] = terms.sum(axis=1) * (high - low)[:, 0] / (count - 1)
    return np.asarray(np.minimum(result, 1.0))


def range_quantile(tail: float, means: float, df: Array) -> Array:
    """By the secant method on the log of the tail, between the bounds that one test and Bonferroni's give."""
    tails = tail, tail / (means * (means - 1) / 2)
    old, new = (np.sqrt(2) * t_critical(1 - share, df) for share in tails)
    old_gap = np.log(range_p_value(old, means, df) / tail)
    for _ in range(50):
        gap = np.log(range_p_value(new, means, df) / tail)
        moving = np.abs(gap) > 1e-10
        if not moving.any():
            break
        step = np.divide(
            gap * np.log(new / old), gap - old_gap, out=np.zeros_like(gap), where=moving & (gap != old_gap)
        )
        old, old_gap, new = new, gap, new * np.exp(-np.clip(step, -1, 1))
    return np.asarray(new)


@lru_cache(maxsize=32)
def _log_range_tail(means: float) -> Callable[[Array], Array]:
    """log P(range > w): the largest value is z, and not all the others lie within w below it."""
    from scipy.interpolate import CubicSpline

    widths = np.concatenate([np.arange(0, 10, 0.025), np.arange(10, _WIDEST + 0.5, 0.25)])[:, None]
    step = 0.125
    z = widths / 2 + np.arange(-7.5, 8.5, step)
    log_below = special.log_ndtr(z)
    log_share = np.minimum(special.log_ndtr(z - widths) - log_below, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_outside = np.log(-np.expm1((means - 1) * np.log1p(-np.exp(log_share))))
    log_outside = np.where(log_share < -600, np.log(means - 1) + log_share, log_outside)
    terms = -z * z / 2 + (means - 1) * log_below + log_outside
    spline: Callable[[Array], Array] = CubicSpline(
        widths[:, 0], special.logsumexp(terms, axis=1) + np.log(means * step / np.sqrt(2 * np.pi))
    )
    return spline
