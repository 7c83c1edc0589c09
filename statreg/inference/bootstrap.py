"""The case and cluster bootstrap, for any fit."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from statreg.core.arrays import Array
from statreg.core.distributions import t_critical
from statreg.core.errors import FitError, FitWarning, UnsupportedError, listing, warn
from statreg.core.estimates import Estimates
from statreg.core.jobs import run_jobs, seeds
from statreg.core.options import proportion, whole_number
from statreg.core.protocols import Fit, Parametric, Spec
from statreg.formula.parser import parse
from statreg.formula.scope import SHIFTS
from statreg.formula.syntax import Name, quote, split
from statreg.formula.terms import parse_formula
from statreg.formula.values import Factor, label
from statreg.inference.covariance import FEW_CLUSTERS, CovarianceChoice, clusters_of, describe_clusters
from statreg.inference.lone_levels import cell_spans, lone_directions
from statreg.inference.reweighting import Reweighting, one_by_one, with_their_meaning
from statreg.solvers.likelihood import likelihood_of

DRAWS = 999
SMALL_GROUP = 25
MOST_DRAWS = 1_000_000
# Draws share a job, and its random stream, in batches of about this many rows in all.
BATCH_ELEMENTS = 40_000

# From a batch's repeats to each draw's values, or to why it has none.
Task = Callable[[Array], Sequence[Array | str]]

_jobs: ContextVar[Any] = ContextVar("bootstrap_jobs", default=1)


@contextmanager
def using_jobs(n_jobs: Any) -> Iterator[None]:
    """Where the draws for a covariance run. It is no part of a `CovarianceChoice`, which is saved with the fit."""
    token = _jobs.set(n_jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


def resample(
    fit: Fit,
    statistic: Callable[[Any], Any],
    *,
    draws: int = DRAWS,
    cluster: str | None = None,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Array:
    """`statistic(refit)` as a row for each draw, NaN where the refit failed.

    Whole groups are drawn if `cluster` is given or the fit has groups of its own. Knots, scaling and levels stay the
    fit's. The result does not depend on `n_jobs`.
    """
    sampler = _Sampler.of(fit, cluster)
    return sampler.run(_refitting(fit, sampler, statistic), draws, seed, n_jobs)


def bootstrap_estimates(fit: Parametric, base: Estimates, choice: CovarianceChoice) -> Estimates:
    """`base` with the covariance of its draws."""
    sampler, conditioner = _Sampler.of(fit, choice.cluster), base.covariance.conditioner
    values = sampler.run(_coefficients(fit, sampler), choice.draws or DRAWS, choice.seed, _jobs.get())
    usable = np.isfinite(values)
    _warn_of_losses(base, usable, "infinite or not estimable")
    counts = usable.sum(axis=0)
    deviations = np.where(usable, values - np.where(usable, values, 0).sum(axis=0) / np.maximum(counts, 1), 0)
    # Scaling each coefficient by its own count of draws keeps the matrix positive semi-definite.
    root = conditioner.restate((deviations / np.sqrt(np.maximum(counts - 1, 1))).T)
    unbounded = base.covariance.unbounded
    if (lost := (counts < 2) & ~np.isnan(base.values)).any():
        unbounded = np.hstack([np.eye(len(lost))[:, lost], *([] if unbounded is None else [unbounded])])
    title = f"bootstrap, {len(values):,} draws" + (f" of {sampler.label}" if sampler.ways else "")
    covariance = replace(base.covariance, inner=root @ root.T, label=title, unbounded=unbounded, model=base.covariance)
    covariance = replace(covariance, understated=sampler.lone_levels(fit))
    clustered = sampler.ways and np.ndim(base.df) == 0 and np.isfinite(base.df)
    return replace(base, covariance=covariance, df=sampler.units - 1.0 if clustered else base.df)


def bootstrap_limits(fit: Parametric, level: float, choice: CovarianceChoice, n_jobs: Any = 1) -> Array:
    """Percentile limits, widened for the number of rows or clusters as a t interval is (Hesterberg, 2015)."""
    sampler, draws = _Sampler.of(fit, choice.cluster), choice.draws or DRAWS
    if (draws + 1) * (1 - proportion("level", level)) < 2 - 1e-9:
        raise FitError(f"Limits at level {level:g} need at least {math.ceil(2 / (1 - level) - 1.000001):,} draws.")
    values = sampler.run(_coefficients(fit, sampler), draws, choice.seed, n_jobs)
    _warn_of_losses(fit.estimates, ~np.isnan(values), "not estimable")
    units = sampler.units
    df = units - 1 if sampler.ways else max(fit.statistics.get("df_resid", units - 1), 1)
    tail = special.ndtr(-math.sqrt(units / df) * t_critical(level, df))
    # Order statistics, with no interpolation, so that infinite draws keep their place.
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    low = np.maximum(np.rint((counts + 1) * tail).astype(int) - 1, 0)
    limits = np.take_along_axis(ordered, np.array([low, np.maximum(counts - 1 - low, 0)]), axis=0).T
    limits[np.isinf(fit.estimates.covariance.std_errors)] = -np.inf, np.inf
    if (lone := sampler.lone_levels(fit)) is not None:
        limits[lone.any(axis=1)] = np.nan
    return limits


def _warn_of_losses(estimates: Estimates, usable: Array, why: str) -> None:
    lost = np.where(np.isfinite(estimates.covariance.std_errors), 1 - usable.mean(axis=0), 0)
    if lost.max(initial=0) > 0.01:
        names = listing(estimates.names[j] for j in np.flatnonzero(lost > 0.01))
        warn(
            f"Up to {lost.max():.0%} of the bootstrap draws left {names} {why}. Those draws are left out, which may "
            "understate the error. Rare levels and rare events cause this.",
            FitWarning,
        )


@dataclass(frozen=True, eq=False)
class _Sampler:
    rows: int
    ways: Sequence[Factor] = ()
    label: str = ""

    @classmethod
    def of(cls, fit: Any, cluster: str | None) -> "_Sampler":
        rows, terms = len(fit.rows("The bootstrap").positions), cluster or fit.spec.grouping
        if terms is None:
            # A row drawn twice would pass for agreement within its group, and push a binary model's slopes outwards.
            sizes = {":".join(map(quote, names)): codes.max() + 1 for names, codes in _binary_groups(fit).items()}
            terms = max(sizes, key=sizes.__getitem__) if max(sizes.values(), default=0) > FEW_CLUSTERS else None
        if terms is None:
            return cls(rows)
        clusters = clusters_of(fit, terms)
        return cls(rows, list(clusters.values()), describe_clusters(clusters))

    @property
    def units(self) -> int:
        return min((len(factor.levels) for factor in self.ways), default=self.rows)

    def lone_levels(self, fit: Parametric) -> Array | None:
        """A level within one cluster or row is the same in every draw that has it."""
        design, unit = fit.rows("The bootstrap").design, "cluster" if self.ways else "row"
        ways = [way.codes for way in self.ways] or [np.arange(self.rows)]
        lone = [found for ids in ways for found in lone_directions(fit, fit.estimates, cell_spans(design, ids), unit)]
        return np.transpose(lone) if lone else None

    def repeats(self, generator: np.random.Generator, draws: int) -> Array:
        """How often each row is drawn, a draw to a row. Crossed groupings are drawn separately (Owen, 2007)."""

        def drawn(count: int) -> Array:
            chosen = generator.integers(count, size=(draws, count)) + count * np.arange(draws)[:, None]
            return np.bincount(chosen.ravel(), minlength=draws * count).reshape(draws, count)

        by_way = [drawn(len(factor.levels))[:, factor.codes] for factor in self.ways]
        return reduce(np.multiply, by_way) if by_way else drawn(self.rows)

    def run(self, task: Task, draws: int, seed: int | None, n_jobs: Any) -> Array:
        draws, most = whole_number("draws", draws, 2, MOST_DRAWS), min(100, max(1, BATCH_ELEMENTS // self.rows))
        sizes = [min(most, draws - start) for start in range(0, draws, most)]
        batches = list(zip(seeds(seed, len(sizes)), sizes, strict=True))
        done = run_jobs(partial(self._batch, task), batches, n_jobs=n_jobs, label="Bootstrap")
        results = [result for batch in done for result in batch]
        failures = [result for result in results if isinstance(result, str)]
        if 2 * len(failures) >= draws:
            raise FitError(f"{len(failures):,} of {draws:,} bootstrap draws could not be fitted: {failures[0]}")
        blank = np.full_like(next(result for result in results if not isinstance(result, str)), np.nan)
        return np.array([blank if isinstance(result, str) else result for result in results])

    def _batch(self, task: Task, batch: tuple[np.random.SeedSequence, int]) -> Sequence[Array | str]:
        return task(self.repeats(np.random.default_rng(batch[0]), batch[1]))


def _binary_groups(fit: Fit) -> dict[tuple[str, ...], Array]:
    """The columns and row codes of each factor that a binary model absorbs, where a draw can relabel them."""
    if fit.outcome != "binary" or not fit.absorbed:
        return {}
    frame, terms = fit.rows("The bootstrap").frame, split(parse_formula(fit.spec.formula).parts[1], "+")
    factors = (term for term in terms if {getattr(node, "function", "factor") for node in term.walk()} == {"factor"})
    plain = (term.names() for term in factors if set(term.names()) <= set(frame))
    return {tuple(names): frame.groupby(names, dropna=False).ngroup().to_numpy() for names in plain}


def _drawn_whole(fit: Fit, sampler: _Sampler) -> list[str]:
    """The columns of a binary model's absorbed groups that each lie within a cluster."""
    working, groups = fit.rows("The bootstrap").working, _binary_groups(fit)
    if fit.outcome != "binary" or working is None or not working.absorbed:
        return []
    whole = {
        names: codes.max() + 1
        for names, codes in groups.items()
        if sampler.ways and all(pd.Series(way.codes).groupby(codes).nunique().max() == 1 for way in sampler.ways)
    }
    most = max(codes.max() + 1 for codes in working.absorbed)
    if most not in whole.values() and most > max(FEW_CLUSTERS, sampler.rows / SMALL_GROUP):
        raise UnsupportedError(
            "These draws would repeat rows within the small groups that this model absorbs, which biases its slopes. "
            "Absorb plain columns and cluster by them, or use with_vcov(cluster=) without the bootstrap."
        )
    shared = {name for names in groups.keys() - whole.keys() for name in names}
    return [name for names in whole for name in names if name not in shared]


def _refitting(fit: Fit, sampler: _Sampler, statistic: Callable[[Any], Any]) -> Task:
    """Refit from the data, by the fit's own recipe."""
    spec = fit.spec.with_options(covariance=CovarianceChoice())
    for node in parse(spec.formula).calls(*SHIFTS):
        raise UnsupportedError(f"Resampling would break the row order that {node} reads. Make it a column first.")
    if getattr(spec, "subset", None) is not None:
        spec = spec.with_options(subset=None)
    groups = [] if spec.grouping is None else split(parse(spec.grouping), "+")
    fixed = {name for variable in fit.encoder.terms.variables for name in variable.names()}
    renamed = [node.name for term in groups for node in split(term, ":") if isinstance(node, Name)]
    renamed += _drawn_whole(fit, sampler)
    frame = fit.rows("The bootstrap").frame
    labels = {name: pd.factorize(frame[name]) for name in dict.fromkeys(renamed) if name not in fixed}
    return partial(one_by_one, partial(_refit, spec, fit, frame, labels, statistic))


def _refit(
    spec: Spec, fit: Fit, frame: pd.DataFrame, groups: dict[str, Any], statistic: Callable[[Any], Any], repeats: Array
) -> Array:
    rows = np.repeat(np.arange(len(repeats)), repeats)
    sample = frame.take(rows).reset_index(drop=True)
    # To a model with groups of its own, a group drawn twice must be two groups.
    copies = np.arange(len(rows)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    for name, (codes, levels) in groups.items():
        distinct, recoded = np.unique(copies * len(levels) + codes[rows], return_inverse=True)
        names = [label(levels[code % len(levels)]) + " (again)" * (code // len(levels)) for code in distinct.tolist()]
        sample[name] = pd.Categorical.from_codes(recoded, names)
    return np.asarray(statistic(spec.fit(sample, like=fit)), dtype=float).ravel()


def _coefficients(fit: Parametric, sampler: _Sampler) -> Task:
    """Plain linear models and GLMs are refitted on their design, with the repeats as weights."""
    likelihood, working = likelihood_of(fit), fit.rows("The bootstrap").working
    if working is not None and (likelihood is not None or fit.is_least_squares):
        return Reweighting(working, fit.estimates, likelihood)
    return _refitting(fit, sampler, partial(_refit_coefficients, fit.estimates.values))


def _refit_coefficients(original: Array, refit: Parametric) -> Array:
    estimates = refit.estimates
    if len(estimates.values) != len(original):
        raise FitError("a draw lacked a level of the response.")
    values = with_their_meaning(estimates.values, estimates.null_space, original)
    return np.where(np.isinf(estimates.covariance.std_errors), values * np.inf, values)
