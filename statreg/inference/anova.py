"""Analysis of variance and of deviance, term by term."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.distributions import f_p_value
from statreg.core.errors import FitWarning, OptionError, listing, recording, warn
from statreg.core.estimates import Covariance
from statreg.core.options import one_of, public
from statreg.core.protocols import Parametric, require_parametric
from statreg.core.tabular import frame_of
from statreg.inference import restrictions
from statreg.inference.nested import chosen_test, compare_nested, deviance_columns, titled
from statreg.inference.pooling import PooledEstimates
from statreg.inference.wald import wald_test, warn_if_chi_squared_misleads, why_untestable
from statreg.solvers.families import NegativeBinomial
from statreg.solvers.irls import IrlsResult
from statreg.solvers.likelihood import Likelihood, likelihood_of
from statreg.solvers.smaller_models import fits_without

# From groups of coefficients to the deviance and rank of the model that lacks each.
Without = Callable[[Sequence[Array]], list[tuple[float, int]]]
# Of a sequence of shrinking models, this many lean on the fit of the first.
RUN = 25


@public
def anova(*fits: Any, type: int = 1, test: str | None = None) -> pd.DataFrame:
    """Test each term of one fit, or each of several nested fits against the one before.

    `type` 1 adds the terms in order. Type 2 tests each after all that do not contain it. Type 3 tests each after all
    others, as if every factor had sum-to-zero contrasts. Linear models get F tests, and GLMs tests on the deviance.
    Other fits, and any with robust errors, get Wald tests. `test` may force "wald", or for a GLM "F" or "chisq".
    """
    type = one_of("type", {"I": 1, "II": 2, "III": 3}.get(str(type), type), [1, 2, 3])
    fits = tuple(fits[0]) if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    if not fits:
        raise OptionError("anova() needs a fit, or several nested fits.")
    checked = [require_parametric(fit, "anova()", "Compare such fits with sr.compare.") for fit in fits]
    if len(checked) > 1:
        if type != 1:
            raise OptionError("type applies to the terms of one fit, and not to a comparison of several.")
        return compare_nested(checked, test)
    [fit], likelihood = checked, likelihood_of(checked[0])
    test, asked = chosen_test(fit, test), test
    # Without interactions, types 2 and 3 test the same hypotheses.
    kind = 2 if type == 3 and not any(map(len, restrictions.containing(fit).values())) else type
    if restrictions.has_smooths(fit):
        return titled(_with_smooths(fit, max(kind, 2)), f"Tests of terms, type {max(type, 2)}", "wald", fit)
    if test != "wald" and (without := _refitting(fit, likelihood, kind)) is not None:
        # With an estimated dispersion, R's sequential table has F tests and car's have chi-squared.
        as_in_car = asked is None and test == "F" and type > 1
        test = "chisq" if as_in_car else test
        table = _by_deviance(fit, without, kind, test)
        if as_in_car:
            warn_if_chi_squared_misleads(table["df"].to_numpy(), fit.statistics["df_resid"])
        return titled(table, f"Analysis of deviance, type {type}", test, fit)
    if test == "F" and likelihood is None and "sigma" in fit.statistics:
        return titled(_by_squares(fit, kind), f"Analysis of variance, type {type}", test, fit)
    return titled(_with_residuals(_by_wald(fit, kind), fit), f"Tests of terms, type {type}", "wald", fit)


def _restrictions(fit: Parametric, kind: int, metric: Covariance) -> dict[str, Array]:
    terms = restrictions.tested_terms(fit)
    if kind == 1:
        return restrictions.sequential(fit.estimates, terms, metric)
    if kind == 3:
        return {term: restrictions.orthonormal(rows, metric) for term, rows in restrictions.sum_coded(fit).items()}
    beyond = restrictions.containing(fit)
    return {term: restrictions.marginal(fit.estimates, own, beyond[term], metric) for term, own in terms.items()}


def _by_squares(fit: Parametric, kind: int) -> pd.DataFrame:
    """A term's sum of squares is its squared length in the metric of X'WX, so nothing is refitted."""
    covariance, variance = fit.estimates.covariance, fit.statistics["sigma"] ** 2
    working = None if fit.training is None else fit.training.working
    metric = replace(covariance, inner=covariance.inner / variance if working is None else working.bread)
    rows = {term: rows for term, rows in _restrictions(fit, kind, metric).items() if len(rows) or kind != 1}
    df = np.array([*map(len, rows.values()), fit.statistics["df_resid"]])
    effects = (part @ fit.estimates.solution for part in rows.values())
    squares = np.array([*(part @ part if len(part) else np.nan for part in effects), fit.statistics["deviance"]])
    statistic = np.append(squares[:-1] / df[:-1] / variance, np.nan)
    columns = {"df": df.astype(int), "sum_sq": squares, "mean_sq": squares / df, "statistic": statistic}
    return frame_of({"term": [*rows, "Residuals"], **columns, "p_value": f_p_value(statistic, df, df[-1])})


def _by_wald(fit: Parametric, kind: int) -> pd.DataFrame:
    """Type 2 sets the interactions aside in the fit's own covariance, as car does, since it takes them to be zero.

    Type 1 assumes nothing of the later terms, so there the design alone must say what is tested.
    """
    covariance = fit.estimates.covariance
    metric = covariance if kind == 2 else covariance.model or covariance
    if kind == 1 and isinstance(fit.estimates, PooledEstimates):
        metric = replace(covariance, inner=covariance.inner - fit.estimates.between)
    by_term = _restrictions(fit, kind, metric)
    if kind == 2 and covariance.model is not None and any(np.isnan(rows).any() for rows in by_term.values()):
        fallback = _restrictions(fit, kind, covariance.model)
        by_term = {term: fallback[term] if np.isnan(rows).any() else rows for term, rows in by_term.items()}
    records = []
    for term, rows in by_term.items():
        if len(rows) and np.isfinite(rows).all():
            records.append((term, len(rows), *wald_test(fit, rows)[:3]))
        elif len(rows) or kind != 1:
            records.append((term, len(rows), math.nan, math.nan, math.nan))
    table = pd.DataFrame(records, columns=["term", "df", "statistic", "df_resid", "p_value"])
    if len(untested := table["term"][table["statistic"].isna() & (table["df"] > 0)]):
        warn(f"There is no Wald test for {listing(untested)}: {why_untestable(fit.estimates)}.", FitWarning)
    return table[["term", "df", "df_resid", "statistic", "p_value"]]


def _with_residuals(table: pd.DataFrame, fit: Parametric) -> pd.DataFrame:
    """As in car, a linear model's table has the same rows under every covariance."""
    if fit.is_least_squares:
        table.loc[len(table)] = ["Residuals", int(fit.statistics["df_resid"]), math.nan, math.nan, math.nan]
    return table


def _with_smooths(fit: Any, kind: int) -> pd.DataFrame:
    """Under a penalty the terms have no order, so the smooths bring their own tests."""
    smooths = fit.smooths().rename(columns={"ref_df": "df"}).assign(df_resid=float(np.nanmin(fit.estimates.df)))
    table = _by_wald(fit, kind)
    return pd.concat([table, smooths[table.columns]], ignore_index=True) if len(table) else smooths[table.columns]


def _refitting(fit: Parametric, likelihood: Likelihood | None, kind: int) -> Without | None:
    """None for a fit whose terms are tested without refitting it."""
    if likelihood is not None:
        # As in R, a negative binomial's theta stays the full model's.
        if isinstance(likelihood.family, NegativeBinomial):
            likelihood = replace(likelihood, family=replace(likelihood.family, known=True))
        return _Refits(fit, likelihood, kind).without
    if fit.outcome == "categories" and fit.training is not None and kind != 3:
        return lambda groups: [_refit_formula(fit, dropped) for dropped in groups]
    return None


def _refit_formula(fit: Any, dropped: Array) -> tuple[float, int]:
    if len(dropped):
        terms, columns, training = fit.encoder.terms, restrictions.tested_terms(fit), fit.training
        staying = [
            term for term, label in zip(terms.terms, terms.labels, strict=True) if columns[label][0] not in dropped
        ]
        used = np.zeros(len(training.data), dtype=bool)
        used[training.positions] = True
        with recording(quiet=True):
            fit = fit.update(terms.keeping(staying).text, subset=used)
    return -2 * fit.statistics["log_lik"], int((~np.isnan(fit.estimates.values)).sum())


def _by_deviance(fit: Parametric, without: Without, kind: int, test: str) -> pd.DataFrame:
    terms, count = restrictions.tested_terms(fit), fit.counts.used
    if kind == 1:
        later = [np.concatenate([np.arange(0), *list(terms.values())[i:]]) for i in range(len(terms) + 1)]
        deviances, ranks = np.array(without(later)).T
        df, change = np.append(np.nan, np.diff(ranks)), np.append(np.nan, -np.diff(deviances))
        table: dict[str, Any] = {"term": ["NULL", *terms], "df": df, "deviance": np.maximum(change, 0)}
        table |= {"df_resid": (count - ranks).astype(int), "resid_deviance": deviances}
    else:
        beyond = restrictions.containing(fit) if kind == 2 else dict.fromkeys(terms, np.arange(0))
        smaller = without([np.concatenate([beyond[term], own]) for term, own in terms.items()] + [*beyond.values()])
        change, lost = np.subtract(*np.reshape(smaller, (2, -1, 2))).T
        table = {"term": list(terms), "df": (0 - lost).astype(int), "deviance": np.maximum(change, 0)}
    return frame_of(table | deviance_columns(table["deviance"], table["df"], fit, test))


class _Refits:
    """The deviance and rank of the model without some columns, each found once."""

    def __init__(self, fit: Parametric, likelihood: Likelihood, kind: int) -> None:
        self.estimates, self.likelihood, self.kind = fit.estimates, likelihood, kind
        self.working: Any = fit.rows("anova()").working
        self.found = {frozenset[int](): (fit.statistics["deviance"], int((~np.isnan(fit.estimates.values)).sum()))}
        if kind == 3:
            restrictions.refuse_aliased(fit.estimates)
            design = restrictions.sum_coded_design(fit.encoder, likelihood.rows.design)
            self.likelihood = replace(likelihood, rows=replace(likelihood.rows, design=design))

    def without(self, groups: Sequence[Array]) -> list[tuple[float, int]]:
        keys = [frozenset(group.tolist()) for group in groups]
        ordered = sorted({frozenset[int](), *keys}, key=len)
        size = RUN if self.kind == 1 else len(ordered)
        for first in range(0, len(ordered), size):
            self._lean_on(ordered[first], ordered[first + 1 : first + size])
        for key in ordered:
            if key not in self.found:
                self._refit(key)
        return [self.found[key] for key in keys]

    def _lean_on(self, larger: frozenset[int], smaller: Sequence[frozenset[int]]) -> None:
        """Aliasing, separation and near-aliasing leave each model to its own fit."""
        estimates, rows = self.estimates, self.likelihood.rows
        if estimates.null_space is not None or estimates.covariance.unbounded is not None or len(smaller) < 3:
            return
        columns, solved, position = np.arange(len(estimates.values)), self.working, estimates.values
        if larger or self.kind == 3:
            columns, result = self._refit(larger)
            solved, position = result.solution, result.position
        conditioner, (least, rank) = solved.conditioner, self.found[larger]
        if len(conditioner.kept) < len(columns) or conditioner.mix is not None:
            return
        rows = replace(rows, design=conditioner.apply(rows.design.select(columns)))
        groups = [columns.searchsorted(sorted(key - larger)) for key in smaller]
        family, position = self.likelihood.family, conditioner.restate(position)
        deviances, _ = fits_without(rows, family, position, solved.bread, least, groups)
        for key, group, deviance in zip(smaller, groups, deviances.tolist(), strict=True):
            if not math.isnan(deviance):
                self.found[key] = deviance, rank - len(group)

    def _refit(self, key: frozenset[int]) -> tuple[Array, IrlsResult]:
        dropped = np.array(sorted(key), dtype=np.intp)
        columns = np.delete(np.arange(len(self.estimates.values)), dropped)
        result = self.likelihood.refit(columns, start=self._start(dropped, columns))
        if not result.converged:
            warn("A smaller model did not converge, so its deviance may be too large.", FitWarning)
        self.found.setdefault(key, (result.deviance, result.solution.rank))
        return columns, result

    def _start(self, dropped: Array, columns: Array) -> Array | None:
        """The estimates given that the dropped ones are zero, if the normal approximation reaches that far."""
        estimates = self.estimates
        covariance = estimates.covariance.matrix
        if self.kind == 3 or not np.isfinite(covariance).all():
            return None
        pull = np.linalg.lstsq(covariance[np.ix_(dropped, dropped)], estimates.values[dropped])[0]
        if pull @ estimates.values[dropped] > 0.05 * self.likelihood.rows.count:
            return None
        return np.asarray(estimates.values[columns] - covariance[np.ix_(columns, dropped)] @ pull)
