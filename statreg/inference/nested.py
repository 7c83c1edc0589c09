"""Tests between nested fits."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.distributions import chi_squared_p_value, f_p_value
from statreg.core.errors import DataError, FitWarning, OptionError, UnsupportedError, listing, warn
from statreg.core.options import one_of
from statreg.core.protocols import Parametric
from statreg.core.tabular import frame_of
from statreg.formula.terms import parse_formula
from statreg.inference.restrictions import check_nested, has_smooths, nesting, tested_terms
from statreg.inference.wald import wald_test, why_untestable

_TEST_NAMES = {"F": "F tests", "chisq": "Likelihood-ratio tests", "wald": "Wald tests"}
_R_SPELLINGS = {"Chisq": "chisq", "LRT": "chisq", "LR": "chisq", "Wald": "wald", "f": "F"}


def chosen_test(fit: Any, test: str | None) -> str:
    """One of "F" on squares or a scaled deviance, "chisq" on the likelihood, or "wald" where neither would be right."""
    statistics, family = fit.statistics, fit.family
    if fit.estimates.covariance.model is not None or fit.is_pooled or fit.is_bias_corrected:
        allowed = ["wald"]
    elif family is not None and "deviance" in statistics:
        allowed = ["chisq", "F", "wald"] if family.fixed_dispersion else ["F", "chisq", "wald"]
    elif {"r_squared", "sigma", "deviance", "log_lik"} <= statistics.keys():
        allowed = ["F", "wald"]
    else:
        allowed = ["chisq", "wald"] if "log_lik" in statistics else ["wald"]
    test = one_of("test", _R_SPELLINGS.get(str(test), test), [None, *_TEST_NAMES]) or allowed[0]
    if test not in allowed or (test == "F" and family is not None and family.fixed_dispersion):
        reason = "a fixed dispersion" if test in allowed else f"{fit.estimates.covariance.label} errors"
        raise OptionError(f'test="{test}" does not suit this fit ({fit.title}, with {reason}). Leave test= out.')
    return test


def titled(table: pd.DataFrame, title: str, test: str, fit: Parametric) -> pd.DataFrame:
    errors = f", with {fit.estimates.covariance.label} errors" if test == "wald" else ""
    table.attrs |= {"title": title, "notes": (f"{_TEST_NAMES[test]}{errors}.",)}
    return table


def deviance_columns(change: Array, df: Array, largest: Parametric, test: str) -> dict[str, Array]:
    """Tests of changes in deviance, scaled by the largest model's dispersion."""
    statistics = largest.statistics
    dispersion = statistics.get("dispersion", statistics.get("sigma", 1.0) ** 2)
    # Fits may be listed from large to small, which turns both signs.
    scaled = np.where(np.abs(df) > 1e-6, change * np.sign(df) / dispersion, np.nan)
    if test == "chisq":
        return {"statistic": scaled, "p_value": chi_squared_p_value(scaled, np.abs(df))}
    statistic = scaled / np.abs(df)
    return {"statistic": statistic, "p_value": f_p_value(statistic, np.abs(df), largest.counts.used - _size(largest))}


def compare_nested(fits: Sequence[Any], test: str | None) -> pd.DataFrame:
    """A row for each fit, tested against the one before."""
    for other in fits[1:]:
        _check_comparable(fits[0], other)
    largest = max(fits, key=_size)
    if largest.estimates.covariance.model is None and any(fit.estimates.covariance.model for fit in fits):
        raise OptionError("Nested fits are tested with the larger one's covariance. Give it the same vcov or cluster.")
    test = chosen_test(largest, test)
    if test == "wald":
        return titled(_by_wald(fits), "Nested models", test, largest)
    fits = [fit.comparable() if hasattr(fit, "comparable") else fit for fit in fits]
    for small, large in (sorted(pair, key=_size) for pair in itertools.pairwise(fits)):
        check_nested(small, large)
    df_resid = np.array([fit.counts.used - _size(fit) for fit in fits])
    df = np.append(np.nan, np.diff([_size(fit) for fit in fits]))
    table: dict[str, Any] = {"model": [fit.spec.formula for fit in fits], "df_resid": df_resid}
    family = largest.family
    if test == "F" or (family is not None and not any("theta" in fit.statistics for fit in fits)):
        deviances = np.array([fit.statistics["deviance"] for fit in fits])
        change = np.append(np.nan, -np.diff(deviances))
        names = ("rss", "sum_sq") if family is None else ("resid_deviance", "deviance")
        table |= {names[0]: deviances, "df": df, names[1]: change} | deviance_columns(change, df, largest, test)
    else:
        log_lik = np.array([fit.statistics.get("log_lik", np.nan) for fit in fits])
        statistic = np.where(df != 0, np.append(np.nan, 2 * np.diff(log_lik)) * np.sign(df), np.nan)
        p_value = chi_squared_p_value(statistic, np.abs(df))
        table |= {"log_lik": log_lik, "df": df, "statistic": statistic, "p_value": p_value}
    return titled(frame_of(table), "Nested models", test, largest)


def _size(fit: Parametric) -> float:
    """The number of parameters, up to a constant that nested fits share."""
    statistics = fit.statistics
    if hasattr(fit, "comparable") and {"aic", "log_lik"} <= statistics.keys():
        # AIC counts a mixed model's variances, and also the residual one, which a linear model's size leaves out.
        return round(statistics["aic"] / 2 + statistics["log_lik"]) - 1
    if "ref_df" in statistics:
        return statistics["ref_df"]
    if math.isfinite(df := statistics.get("df_resid", math.nan)):
        return fit.counts.used - df
    return float((~np.isnan(fit.estimates.values)).sum())


def _by_wald(fits: Sequence[Parametric]) -> pd.DataFrame:
    records = [(fits[0].spec.formula, math.nan, math.nan, math.nan, math.nan)]
    for before, fit in itertools.pairwise(fits):
        small, large = sorted((before, fit), key=_size)
        absorbed = [parse_formula(one.spec.formula).parts[1:] for one in (small, large)]
        if absorbed[0] != absorbed[1] and any(_absorbs(one) for one in (small, large)):
            raise UnsupportedError("A Wald test cannot compare fits that absorb different effects.")
        if has_smooths(large) and _smooth_terms(small) != _smooth_terms(large):
            raise UnsupportedError("A Wald test cannot compare fits with different smooths. See fit.smooths().")
        rows, targets = nesting(small, large)
        statistic, df, p_value = wald_test(large, rows, targets)[:3] if len(rows) else (math.nan,) * 3
        if len(rows) and math.isnan(statistic):
            warn(f"There is no Wald test for '{fit.spec.formula}': {why_untestable(large.estimates)}.", FitWarning)
        records.append((fit.spec.formula, df, len(rows) * (1 if large is fit else -1), statistic, p_value))
    return pd.DataFrame(records, columns=["model", "df_resid", "df", "statistic", "p_value"])


def _smooth_terms(fit: Parametric) -> set[str]:
    return fit.estimates.terms.keys() - tested_terms(fit).keys()


def _absorbs(fit: Parametric) -> bool:
    working = None if fit.training is None else fit.training.working
    return working is None or bool(working.absorbed)


def _kind(fit: Any) -> str:
    if fit.is_pooled:
        return f"{_kind(fit.parts[0])}, pooled over {len(fit.parts)} imputations"
    if (family := fit.family) is not None:
        power = f" of power {family.power:g}" if hasattr(family, "power") else ""
        return f"{family.name} family{power}, {family.link_name} link"
    gaussian = {"sigma", "log_lik"} <= fit.statistics.keys()
    return "linear model" if gaussian else str(fit.title)


def _check_comparable(first: Parametric, other: Parametric) -> None:
    one, two = first.training, other.training
    if first.counts.used != other.counts.used:
        gaps = listing({**first.counts.missing_by_column, **other.counts.missing_by_column})
        raise DataError(
            f"The fits use different rows ({first.counts.used:,} and {other.counts.used:,}), so they cannot be "
            f"compared. Fit both to the same rows{f', those with no missing value in {gaps}' if gaps else ''}."
        )
    kinds = {_kind(first), _kind(other)}
    if len(kinds) > 1 and kinds != {"linear model", "gaussian family, identity link"}:
        raise OptionError(f"The fits are of different kinds ({listing(sorted(kinds))}). Use sr.compare.")
    if one is None or two is None or not (len(one.response) and len(two.response)):
        same = first.encoder.terms.response == other.encoder.terms.response and first.spec.weights == other.spec.weights
    else:
        same = _same(one.response, two.response) and _same(one.weights, two.weights)
        same = same and (one.index.equals(two.index) or one.used is None or two.used is None)
    if not same:
        raise DataError("The fits differ in their rows, response or weights, so they cannot be compared.")


def _same(one: Array | None, two: Array | None) -> bool:
    if one is None or two is None:
        return all(values is None or (values == 1).all() for values in (one, two))
    return one is two or np.array_equal(one, two) or (one.shape == two.shape and np.allclose(one, two, 1e-12, 0))
