"""The choice of covariance, and a fit's estimates under it."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FitError, FitWarning, OptionError, UnsupportedError, counted, listing, recording, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import one_of, whole_number
from statreg.core.partitions import Parts
from statreg.core.protocols import Parametric, require_scored
from statreg.core.training import Training, WorkingProblem
from statreg.formula.encoder import Encoder
from statreg.formula.model_frame import groupings
from statreg.formula.parser import parse
from statreg.formula.scope import Scope
from statreg.formula.values import Factor
from statreg.inference.lone_levels import cell_spans, lone_directions
from statreg.inference.partition_clusters import cluster_ids, cluster_sums
from statreg.inference.sandwich import (
    cluster_grams,
    cluster_meat,
    heteroskedastic_meat,
    newey_west_lags,
    newey_west_meat,
    scores_of,
)
from statreg.solvers.crossprod import gram, row_quadratic_forms

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "bootstrap")
FEW_CLUSTERS = 10
MOST_WAYS = 6


@dataclass(frozen=True)
class CovarianceChoice:
    """`kind` None is the default: classical, or with `cluster` the model's usual correction."""

    kind: str | None = None
    cluster: str | None = None
    lags: int | None = None
    draws: int | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        if self.kind is not None:
            one_of("vcov", self.kind, KINDS)
            if self.cluster is not None and self.kind not in ("HC0", "HC1", "bootstrap"):
                raise OptionError(f'vcov="{self.kind}" takes no cluster. Use "HC0", "HC1" or "bootstrap", or no vcov.')
        for name, least, kinds in (("lags", 0, ("HAC", "DK")), ("draws", 2, ("bootstrap",))):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
                if self.kind not in kinds:
                    raise OptionError(f"{name} applies only to vcov {listing(kinds)}.")
        if self.seed != 0 and self.kind != "bootstrap":
            raise OptionError("seed applies only to vcov 'bootstrap'.")

    @property
    def is_default(self) -> bool:
        return self.kind in (None, "classical") and self.cluster is None


def classical(working: WorkingProblem) -> Covariance:
    return Covariance(working.dispersion * working.bread, working.conditioner)


def leverage(working: WorkingProblem) -> Array:
    """The diagonal of the hat matrix. It is shared between tools, and so cannot be written to."""
    if "leverage" not in working.cache:
        hat = row_quadratic_forms(working.conditioned, working.bread)
        if working.weights is not None:
            hat *= working.weights
        if working.absorbed:
            from statreg.solvers.absorb import Absorber

            hat += Absorber(working.absorbed, working.weights).leverage()
        # A row with a coefficient to itself has leverage 1, which rounding would blur.
        hat[hat > 1 - 1e-9] = 1.0
        hat.flags.writeable = False
        working.cache["leverage"] = hat
    return working.cache["leverage"]


def model_estimates(fit: Parametric) -> Estimates:
    """The fit's estimates with the model's own covariance and degrees of freedom."""
    estimates = fit.estimates
    if estimates.covariance.model is None:
        return estimates
    df, family = estimates.df, fit.family
    if np.ndim(df) == 0 and (np.isfinite(df) or (family is not None and not family.fixed_dispersion)):
        df = fit.statistics.get("df_resid", df)
    return replace(estimates, covariance=estimates.covariance.model, df=df)


def estimates_with(
    fit: Parametric, choice: CovarianceChoice, own: Callable[[Estimates], Estimates] | None = None
) -> Estimates:
    """The fit's estimates with this covariance and its df. A model may give its `own` way from the classical ones."""
    base = model_estimates(fit)
    if choice.is_default:
        return base
    with recording(quiet=True) as notes:
        robust = _robust_estimates(fit, base, choice) if own is None else own(base)
    for note in dict.fromkeys(notes):
        warn(note, FitWarning)
    return replace(robust, covariance=replace(robust.covariance, notes=tuple(dict.fromkeys(notes))))


def _robust_estimates(fit: Parametric, base: Estimates, choice: CovarianceChoice) -> Estimates:
    if choice.kind == "DK":
        raise UnsupportedError('Driscoll-Kraay errors need the periods of sr.panel. For one series, use "HAC".')
    if choice.kind == "bootstrap":
        from statreg.inference.bootstrap import bootstrap_estimates

        return bootstrap_estimates(fit, base, choice)
    rows = scored_rows(fit)
    working, df, unbounded = rows.sample, base.df, base.covariance.unbounded
    if rows.count <= working.parameters:
        raise FitError("A robust covariance is built from the residuals, and this fit has no residual df.")
    if fit.family is not None and not (working.least_squares or working.absorbed):
        # A GLM's sandwich uses no dispersion, so there is none to allow for: z tests, as R's coeftest gives.
        df = math.inf
    if choice.cluster is not None:
        kind = choice.kind or ("HC1" if working.least_squares or working.absorbed else "HC0")
        meat, sizes, lone = _clustered(fit, base, rows, choice.cluster, kind)
        label = f"clustered by {_describe(sizes)}"
        if working.least_squares or (working.absorbed and np.isfinite(df)):
            df = min(sizes.values()) - 1.0
    elif choice.kind == "HAC":
        scores = scores_of(require_scored(fit, "A Newey-West covariance"))
        lags = newey_west_lags(working, scores) if choice.lags is None else choice.lags
        whole_number(f"With {counted(len(scores), 'row')}, lags", lags, 0, len(scores) - 2)
        if choice.lags is None and 4 * lags > len(scores):
            warn(
                f"The automatic choice is {lags:,} lags for {len(scores):,} rows. With so many, Newey-West errors are "
                "far too small. Give lags=, or model the trend or pattern that the residuals hold.",
                FitWarning,
            )
        meat, label = newey_west_meat(working, scores, lags), f"Newey-West, {counted(lags, 'lag')}"
        lone = lone_directions(fit, base, cell_spans(fit.rows("HAC").design, np.arange(rows.count)), "row")
    else:
        label = str(choice.kind)
        meat, spans, moves = rows.reduce(
            partial(_by_row, label, None if fit.training is None else fit.training.design), _add_by_row
        )
        if label == "HC1":
            meat = meat * (rows.count / np.float64(rows.count - working.parameters))
        lone = lone_directions(fit, base, spans, "row")
        if moves.shape[1]:
            unbounded = _set_by_single_rows(base, rows, moves, label)
    inner = working.bread @ meat @ working.bread
    understated = np.transpose(lone) if lone else None
    covariance = Covariance(inner, working.conditioner, label, unbounded, base.covariance, understated=understated)
    if choice.cluster is not None and len(sizes) > 1:
        covariance = _without_negative_variances(covariance)
    return replace(base, covariance=covariance, df=df)


def scored_rows(fit: Parametric) -> Parts[WorkingProblem]:
    """The working problem of a fit, in memory or on partitions."""
    partitions: Parts[Training] | None = getattr(fit, "partitions", None)
    if partitions is not None:
        return partitions.map(lambda training: training.working)
    working = require_scored(fit, "A robust covariance", 'Use with_vcov("bootstrap").')
    return Parts(working.design.rows, working)


def _by_row(kind: str, design: Design | None, working: WorkingProblem) -> tuple[Array, list[Array], Array]:
    """The meat; the spans of the design or, where leverage is known, how each row of leverage 1 moves the fit."""
    if kind in ("HC0", "HC1"):
        # Each row is a cluster, and a partition numbers its rows from a start of its own.
        ids = np.arange(working.design.rows) + (zlib.crc32(working.residuals[:99].tobytes()) << 30)
        return heteroskedastic_meat(working, kind, None), cell_spans(design or working.design, ids), np.empty((0, 0))
    hat = leverage(working)
    rows = np.flatnonzero(hat == 1)
    moves = working.bread @ working.conditioned.take(rows).dense().T if len(rows) else working.bread[:, :0]
    return (
        heteroskedastic_meat(working, kind, hat),
        [],
        moves * (1 if working.weights is None else working.weights[rows]),
    )


def _add_by_row(first: Any, second: Any) -> Any:
    return first[0] + second[0], list(map(np.maximum, first[1], second[1])), np.hstack([first[2], second[2]])


def _clustered(
    fit: Any, base: Estimates, rows: Parts[WorkingProblem], terms: str, kind: str
) -> tuple[Array, dict[str, int], list[Array]]:
    """The meat, the number of clusters of each way, and the directions of levels within one cluster."""
    encoder, working = fit.encoder, rows.sample
    if rows.source is None:
        clusters = clusters_of(fit, terms)
        factors, sizes = list(clusters.values()), {name: len(factor.levels) for name, factor in clusters.items()}
        grams, spans = cluster_grams(working, factors), [cell_spans(fit.training.design, way.codes) for way in factors]
    else:

        def sums(training: Training) -> Any:
            found, own = _groups(encoder, training, terms), training.working
            assert own is not None
            spans = [cell_spans(training.design, cluster_ids(factor)) for factor in found.values()]
            return list(found), cluster_sums(own, list(found.values())), spans

        def merged(first: Any, second: Any) -> Any:
            spans = [list(map(np.maximum, *pair)) for pair in zip(first[2], second[2], strict=True)]
            return first[0], first[1].merged(second[1]), spans

        names, total, spans = fit.partitions.reading(parse(terms).names()).reduce(sums, merged)
        grams = [(table.to_numpy().T @ table.to_numpy(), len(table)) for table in total.tables]
        factors, sizes = [], {name: count for name, (_, count) in zip(names, grams, strict=False)}
        _check_cluster_counts(sizes)
    lone = [
        d
        for name, own in zip(sizes, spans, strict=True)
        for d in lone_directions(fit, base, own, f"cluster of '{name}'")
    ]
    return cluster_meat(working, rows.count, grams, factors, kind), sizes, lone


def _groups(encoder: Encoder, training: Training, terms: str) -> dict[str, Factor]:
    found = groupings(Scope(training.data, encoder.scope(training.data).memory), terms, training.used)
    if len(found) > MOST_WAYS:
        raise OptionError(f"cluster lists {len(found)} terms, and the limit is {MOST_WAYS}.")
    return found


def clusters_of(fit: Parametric, terms: str) -> dict[str, Factor]:
    """Each way of clustering the rows used, by the name that a summary shows."""
    found, clusters = _groups(fit.encoder, fit.rows("Clustering"), terms), {}
    for name, factor in found.items():
        if name.startswith("(cluster "):
            name = "the array given" if len(found) == 1 else f"array {name[9:-1]}"
        clusters[name] = factor
    _check_cluster_counts({name: len(factor.levels) for name, factor in clusters.items()})
    return clusters


def _check_cluster_counts(sizes: Mapping[str, int]) -> None:
    for name, size in sizes.items():
        if size < 2:
            raise FitError(f"'{name}' has one cluster in the rows used. Clustered errors need several.")
        if size < FEW_CLUSTERS:
            warn(
                f"'{name}' has only {size} clusters. With so few, clustered errors are unsteady and "
                "tend to be too small.",
                FitWarning,
            )


def describe_clusters(clusters: Mapping[str, Factor]) -> str:
    return _describe({name: len(factor.levels) for name, factor in clusters.items()})


def _describe(sizes: Mapping[str, int]) -> str:
    return " and ".join(f"{name} ({size:,})" for name, size in sizes.items())


def _set_by_single_rows(estimates: Estimates, rows: Parts[WorkingProblem], moves: Array, kind: str) -> Array | None:
    """The directions in which rows of leverage 1 move the coefficients, beside any already unbounded."""
    moves = rows.sample.conditioner.restore(moves)
    moves[np.isnan(moves)] = 0
    # Each row's own fitted value moves by 1, so a column whose share of that is far smaller is rounding error.
    shares = np.abs(moves) * np.sqrt(rows.reduce(lambda part: gram(part.design).diagonal()) / rows.count)[:, None]
    moves[shares < 1e-9] = 0
    earlier = estimates.covariance.unbounded
    if not moves.any():
        return earlier
    warn(
        f"{counted(moves.shape[1], 'row')} of leverage 1 must be fitted exactly, so {kind} has no error for "
        f"{listing(estimates.names[j] for j in np.flatnonzero(moves.any(axis=1)))}, which is shown as infinite. "
        "Merge levels that have one row.",
        FitWarning,
    )
    return moves if earlier is None else np.hstack([earlier, moves])


def _without_negative_variances(covariance: Covariance) -> Covariance:
    """Multi-way clustering subtracts matrices. Its numbers stand unless a coefficient's variance is negative."""
    scale = np.sqrt(np.abs(covariance.inner.diagonal()))
    scale[scale == 0] = 1
    if np.linalg.eigvalsh(covariance.inner / np.outer(scale, scale)).min(initial=0) > -1e-8:
        return covariance
    start = "The multi-way clustered covariance is not positive semi-definite"
    matrix, kept = replace(covariance, unbounded=None).matrix, covariance.conditioner.kept
    if (matrix.diagonal()[kept] >= 0).all():
        warn(f"{start}, so some contrasts and joint tests have no valid error. Cluster one way for those.", FitWarning)
        return covariance
    warn(f"{start}. Its negative eigenvalues were set to zero, which makes the errors larger.", FitWarning)
    values, vectors = np.linalg.eigh(matrix[np.ix_(kept, kept)])
    root = np.zeros((len(matrix), len(kept)))
    root[kept] = vectors * np.sqrt(np.maximum(values, 0))
    root = covariance.conditioner.restate(root)
    return replace(covariance, inner=root @ root.T)
