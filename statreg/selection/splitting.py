"""p-values that survive a search, by repeated sample splitting (Meinshausen, Meier and Bühlmann, 2009).

One half of the rows chooses the terms and the other tests them, with a Bonferroni factor for their number. A term
that was not chosen gets p = 1. The quantiles of each term's p-values over the splits are then combined.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.distributions import t_p_value
from statreg.core.errors import StatregError
from statreg.core.estimates import Estimates
from statreg.core.jobs import run_jobs
from statreg.selection.candidates import Active, Candidates
from statreg.selection.engines import submodels
from statreg.selection.folds import NEVER_HELD_OUT, FoldPlan, Folds
from statreg.selection.sample import Sample
from statreg.selection.search import TermSearch
from statreg.selection.submodels import Submodels, smooth_owners, wald_log_p

# The least quantile that is tried, and the price of trying all those above it.
LEAST_QUANTILE = 0.05
PRICE = 1 - math.log(LEAST_QUANTILE)


@dataclass(frozen=True, eq=False)
class SplitTests:
    """Each array has a row for each split. `values` and `errors` have a column for each of the chosen model's
    coefficients, NaN where that split did not estimate it; `term_p_values` and `picked` have one for each of `terms`.

    `tested` counts the coefficients that a split tested, and `failed` the splits whose halves could not be fitted.
    """

    terms: tuple[str, ...]
    values: Array
    errors: Array
    df: Array
    tested: Array
    term_p_values: Array
    picked: Array
    failed: int

    @property
    def p_values(self) -> Array:
        return combined(t_p_value(self.values / self.errors, self.df[:, None]) * self.tested[:, None])

    def limits(self, level: float, estimates: Array) -> tuple[Array, Array]:
        """Simultaneous limits: the values that the combined test does not reject, widened to hold the estimates.

        A value is rejected once, for some k, k splits reject it at a level that grows with k.
        """
        splits, known = len(self.values), np.isfinite(self.errors)
        low, high = np.full(len(estimates), -np.inf), np.full(len(estimates), np.inf)
        for k in _ranks(splits).tolist():
            tail = (1 - level) * k / splits / PRICE / self.tested / 2
            critical = -np.where(np.isinf(self.df), special.ndtri(tail), special.stdtrit(self.df, tail))
            margin = np.where(known, critical[:, None] * self.errors, np.inf)
            values = np.where(known, self.values, 0)
            high = np.fmin(high, np.sort(values + margin, axis=0)[k - 1])
            low = np.fmax(low, -np.sort(margin - values, axis=0)[k - 1])
        return np.minimum(np.minimum(low, high), estimates), np.maximum(np.maximum(low, high), estimates)


def _ranks(splits: int) -> Array:
    return np.arange(math.floor(LEAST_QUANTILE * splits) + 1, splits + 1)


def combined(p_values: Array) -> Array:
    """One p-value from a column of them, however they depend on each other. NaN counts as 1."""
    ranks = _ranks(len(p_values))
    ordered = np.sort(np.fmin(p_values, 1.0), axis=0)[ranks - 1]
    return np.asarray(np.minimum(PRICE * (ordered * len(p_values) / ranks[:, None]).min(axis=0), 1.0))


class _Split(NamedTuple):
    active: Active
    estimates: Estimates
    term_p_values: dict[int, float]
    tested: int


def split_tests(sample: Sample, search: TermSearch, chosen: Any, candidates: Candidates, n_jobs: Any = 1) -> SplitTests:
    """`sample` is the full model's."""
    groups = None if search.plan is None else search.plan.groups
    plan = FoldPlan(groups=groups or None, repeats=search.splits, seed=search.seed)
    searching, halves = submodels(sample, candidates).for_splitting(plan)
    testing = searching if sample.recipe.covariance.is_default else submodels(sample, candidates, tests=True)
    task = partial(_one_split, search.for_splitting(searching), searching, testing, halves)
    with searching.threads():
        results = run_jobs(task, range(search.splits), n_jobs=n_jobs, label="Splits")

    final = Active(candidates.positions[key] for key in Candidates.of(chosen.formula).positions)
    names = {_in_any_order(name): j for j, name in enumerate(chosen.estimates.names)}
    values, errors = np.full((2, search.splits, len(chosen.estimates.names)), np.nan)
    df, tested = np.ones((2, search.splits))
    term_p_values = np.ones((search.splits, len(candidates.terms)))
    picked = np.zeros(term_p_values.shape, dtype=bool)
    for i, result in enumerate(results):
        if result is None:
            continue
        estimates = result.estimates
        sound = ~np.isnan(estimates.values) if estimates.null_space is None else ~estimates.null_space.any(axis=1)
        sound &= _comparable(result, final, candidates)
        own_errors = estimates.covariance.std_errors
        for j in np.flatnonzero(sound):
            if (at := names.get(_in_any_order(estimates.names[j]))) is not None:
                values[i, at], errors[i, at] = estimates.values[j], own_errors[j]
        df[i], tested[i] = np.min(np.append(estimates.df, np.inf)), max(result.tested, 1)
        picked[i, list(result.active)] = True
        term_p_values[i, list(result.term_p_values)] = np.array([*result.term_p_values.values()]) * len(result.active)
    return SplitTests(candidates.labels, values, errors, df, tested, term_p_values, picked, results.count(None))


def _comparable(split: _Split, final: Active, candidates: Candidates) -> Array:
    """Which coefficients mean what the final model's do. An intercept needs all its terms, and any other
    those that bend or cross its own."""
    comparable = np.full(len(split.estimates.names), final <= split.active)
    for term in split.active:
        columns = list(split.estimates.terms.get(candidates.labels[term], ()))
        comparable[columns] = candidates.kin[term] & final <= split.active
    return comparable


def _in_any_order(name: str) -> tuple[str, ...]:
    return tuple(sorted(name.split(":")))


def _one_split(search: TermSearch, searching: Submodels, testing: Submodels, halves: Folds, i: int) -> _Split | None:
    mirrored = replace(halves, assignment=NEVER_HELD_OUT - halves.assignment[i : i + 1])
    try:
        first = searching.fold(halves, i).for_screening()
        # With more columns than half its rows, a search could not tell terms apart nor the other half test them.
        scope = first.screened(first.sample.rows / 2)
        active = search.choose(first, scope).active
        estimates, smooths = testing.fold(mirrored, 0).estimates(active)
    except (StatregError, np.linalg.LinAlgError):
        return None
    p_values = _term_p_values(estimates, smooths, searching.candidates, active)
    tested = sum(1 if label in smooths else len(columns) for label, columns in estimates.terms.items())
    return _Split(active, estimates, p_values, tested)


def naive_p_values(fit: Any) -> dict[frozenset[str], float]:
    """Each term's p-value in the fit itself, by its key among the candidates."""
    own = Candidates.of(fit.formula)
    smooths = fit.smooths()["p_value"].groupby(smooth_owners(fit)).min().to_dict() if hasattr(fit, "smooths") else {}
    p_values = _term_p_values(fit.estimates, smooths, own, own.everything)
    return {key: p_values[term] for key, term in own.positions.items()}


def _term_p_values(
    estimates: Estimates, smooths: Mapping[str, float], candidates: Candidates, active: Active
) -> dict[int, float]:
    # Tested together with the interactions that hold it, a term's test does not depend on the coding.
    terms = [term for term in active if candidates.labels[term] not in smooths]
    families = (candidates.named([term, *(candidates.containers[term] & active)]) for term in terms)
    log_p = wald_log_p(estimates, [[j for name in names for j in estimates.terms.get(name, ())] for names in families])
    curved = {term: smooths[candidates.labels[term]] for term in active.difference(terms)}
    return dict(zip(terms, np.exp(log_p).tolist(), strict=True)) | curved
