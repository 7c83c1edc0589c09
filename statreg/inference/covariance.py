"""The choice of covariance, and a fit's estimates under it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError, FitWarning, OptionError, UnsupportedError, counted, listing, recording, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import one_of, whole_number
from statreg.core.protocols import Parametric, require_scored
from statreg.core.training import WorkingProblem
from statreg.formula.model_frame import groupings
from statreg.formula.scope import Scope
from statreg.formula.values import Factor
from statreg.inference.sandwich import cluster_meat, heteroskedastic_meat, newey_west_lags, newey_west_meat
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
    df = estimates.df
    if np.ndim(df) == 0 and np.isfinite(df):
        df = fit.statistics.get("df_resid", df)
    return replace(estimates, covariance=estimates.covariance.model, df=df)


def estimates_with(fit: Parametric, choice: CovarianceChoice) -> Estimates:
    """The fit's estimates with this covariance, and the degrees of freedom that go with it."""
    base = model_estimates(fit)
    if choice.is_default:
        return base
    with recording(quiet=True) as notes:
        robust = _robust_estimates(fit, base, choice)
    for note in notes:
        warn(note, FitWarning)
    return replace(robust, covariance=replace(robust.covariance, notes=tuple(notes)))


def _robust_estimates(fit: Parametric, base: Estimates, choice: CovarianceChoice) -> Estimates:
    if choice.kind == "DK":
        raise UnsupportedError('Driscoll-Kraay errors need the periods of sr.panel. For one series, use "HAC".')
    if choice.kind == "bootstrap":
        from statreg.inference.bootstrap import bootstrap_estimates

        return bootstrap_estimates(fit, base, choice)
    working = require_scored(fit, "A robust covariance", 'Use with_vcov("bootstrap").')
    if working.design.rows <= working.parameters:
        raise FitError("A robust covariance is built from the residuals, and this fit has no residual df.")
    scores = working.residuals if working.weights is None else working.weights * working.residuals
    df, unbounded = base.df, base.covariance.unbounded
    if choice.cluster is not None:
        clusters = clusters_of(fit, choice.cluster)
        kind = choice.kind or ("HC1" if working.least_squares or working.absorbed else "HC0")
        meat = cluster_meat(working, scores, list(clusters.values()), kind)
        label = f"clustered by {describe_clusters(clusters)}"
        if working.least_squares:
            df = min(len(factor.levels) for factor in clusters.values()) - 1.0
        for name, factor in clusters.items():
            _warn_of_lone_cells(base, working, factor.codes, f"cluster of '{name}'")
    elif choice.kind == "HAC":
        lags = newey_west_lags(working, scores) if choice.lags is None else choice.lags
        whole_number(f"With {counted(len(scores), 'row')}, lags", lags, 0, len(scores) - 2)
        meat, label = newey_west_meat(working, scores, lags), f"Newey-West, {counted(lags, 'lag')}"
    else:
        label, hat = str(choice.kind), leverage(working) if choice.kind in ("HC2", "HC3") else None
        meat = heteroskedastic_meat(working, scores, label, hat)
        if hat is None:
            _warn_of_lone_cells(base, working, None, "row")
        elif (hat == 1).any():
            unbounded = _set_by_single_rows(base, working, np.flatnonzero(hat == 1), label)
    inner = working.bread @ meat @ working.bread
    covariance = Covariance(inner, working.conditioner, label, unbounded=unbounded, model=base.covariance)
    if choice.cluster is not None and len(clusters) > 1:
        covariance = _without_negative_variances(covariance)
    return replace(base, covariance=covariance, df=df)


def clusters_of(fit: Parametric, terms: str) -> dict[str, Factor]:
    """Each way of clustering the rows used, by the name that a summary shows."""
    training = fit.rows("Clustering")
    found = groupings(Scope(training.data, fit.encoder.scope(training.data).memory), terms, training.used)
    if len(found) > MOST_WAYS:
        raise OptionError(f"cluster lists {len(found)} terms, and the limit is {MOST_WAYS}.")
    clusters = {}
    for name, factor in found.items():
        if name.startswith("(cluster "):
            name = "the array given" if len(found) == 1 else f"array {name[9:-1]}"
        if len(factor.levels) < 2:
            raise FitError(f"'{name}' has one cluster in the rows used. Clustered errors need several.")
        if len(factor.levels) < FEW_CLUSTERS:
            warn(
                f"'{name}' has only {len(factor.levels)} clusters. With so few, clustered errors are unsteady and "
                "tend to be too small.",
                FitWarning,
            )
        clusters[name] = factor
    return clusters


def describe_clusters(clusters: Mapping[str, Factor]) -> str:
    return " and ".join(f"{name} ({len(factor.levels):,})" for name, factor in clusters.items())


def _warn_of_lone_cells(estimates: Estimates, working: WorkingProblem, clusters: Array | None, unit: str) -> None:
    """Residuals sum to zero in each cell of a factor, so a cell within one cluster seems to have no error."""
    lone: set[int] = set()
    for block in working.design.blocks:
        if block.codes is None or block.values is not None or working.design.mix is not None:
            continue
        sizes = np.bincount(block.codes, minlength=block.cells)
        if clusters is None:
            alone = sizes == 1
        else:
            member = np.zeros(block.cells, dtype=clusters.dtype)
            member[block.codes] = clusters
            alone = sizes > 0
            alone[block.codes[member[block.codes] != clusters]] = False
        if alone.any():
            lone.update(block.columns.tolist())
    if terms := [term for term, columns in estimates.terms.items() if lone.intersection(columns)]:
        warn(
            f"Some level of {listing(terms)} lies within a single {unit}, so robust errors for comparisons with that "
            "level are far too small. Other terms are not affected.",
            FitWarning,
        )


def _set_by_single_rows(estimates: Estimates, working: WorkingProblem, rows: Array, kind: str) -> Array | None:
    """The directions in which rows of leverage 1 move the coefficients, beside any already unbounded."""
    moves = working.conditioner.restore(working.bread @ working.conditioned.take(rows).dense().T)
    moves[np.isnan(moves)] = 0
    if working.weights is not None:
        moves *= working.weights[rows]
    # Each row's own fitted value moves by 1, so a column whose share of that is far smaller is rounding error.
    shares = np.abs(moves) * np.sqrt(gram(working.design).diagonal() / working.design.rows)[:, None]
    moves[shares < 1e-9] = 0
    earlier = estimates.covariance.unbounded
    if not moves.any():
        return earlier
    warn(
        f"{counted(len(rows), 'row')} of leverage 1 must be fitted exactly, so {kind} has no error for "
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
