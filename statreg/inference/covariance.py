"""Sandwich covariances, from the scores and bread of any working least-squares problem."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError, OptionError
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import one_of, whole_number
from statreg.core.protocols import Parametric, require_scored
from statreg.core.training import WorkingProblem
from statreg.formula.model_frame import groupings
from statreg.formula.operators import crossed
from statreg.formula.scope import Scope
from statreg.formula.values import Factor
from statreg.solvers.crossprod import cluster_gram, gram, row_quadratic_forms

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")


@dataclass(frozen=True)
class CovarianceChoice:
    """`kind` None is the default: classical, or with `cluster` the model's usual correction."""

    kind: str | None = None
    cluster: str | None = None
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.kind is not None:
            one_of("vcov", self.kind, KINDS if self.cluster is None else ("HC0", "HC1"))
        if self.lags is not None:
            whole_number("lags", self.lags, 0)
            if self.kind != "HAC":
                raise OptionError('lags applies only to "HAC".')

    @property
    def is_default(self) -> bool:
        return self.kind in (None, "classical") and self.cluster is None


def classical(working: WorkingProblem) -> Covariance:
    return Covariance(working.dispersion * working.bread, working.conditioner)


def leverage(working: WorkingProblem) -> Array:
    """The diagonal of the hat matrix."""
    hat = row_quadratic_forms(working.conditioned, working.bread)
    if working.weights is not None:
        hat *= working.weights
    # A row with a coefficient to itself has leverage 1, which rounding would blur.
    hat[hat > 1 - 1e-9] = 1.0
    return hat


def estimates_with(fit: Parametric, choice: CovarianceChoice) -> Estimates:
    """The fit's estimates with this covariance, and the degrees of freedom that go with it."""
    working = require_scored(fit, "A robust covariance")
    training = fit.rows("A robust covariance")
    df = float(working.design.rows - working.parameters) if np.isfinite(fit.estimates.df).all() else np.inf
    if choice.is_default:
        return replace(fit.estimates, covariance=classical(working), df=df)
    scores = working.residuals if working.weights is None else working.weights * working.residuals
    if choice.cluster is not None:
        clusters = groupings(
            Scope(training.data, fit.encoder.scope(training.data).memory), choice.cluster, training.used
        )
        meat = _cluster_meat(working, scores, clusters, choice.kind or ("HC1" if working.least_squares else "HC0"))
        label = "clustered by " + " and ".join(f"{name} ({len(f.levels):,})" for name, f in clusters.items())
        if working.least_squares:
            df = min(len(factor.levels) for factor in clusters.values()) - 1.0
    elif choice.kind == "HAC":
        lags = int(4 * (len(scores) / 100) ** (2 / 9)) if choice.lags is None else choice.lags
        meat, label = _newey_west_meat(working, scores, lags), f"Newey-West, {lags} lags"
    else:
        meat, label = _heteroskedastic_meat(working, scores, str(choice.kind)), str(choice.kind)
    inner = working.bread @ meat @ working.bread
    return replace(fit.estimates, covariance=Covariance(inner, working.conditioner, label), df=df)


def _heteroskedastic_meat(working: WorkingProblem, scores: Array, kind: str) -> Array:
    squares = scores**2
    if kind == "HC1":
        squares *= len(scores) / np.float64(len(scores) - working.parameters)
    elif kind != "HC0":
        squares /= (1 - leverage(working)) ** (1 if kind == "HC2" else 2)
    return gram(working.conditioned, squares)


def _cluster_meat(working: WorkingProblem, scores: Array, clusters: Mapping[str, Factor], kind: str) -> Array:
    for name, factor in clusters.items():
        if len(factor.levels) < 2:
            raise FitError(f"'{name}' has one cluster in the rows used. Clustered errors need several.")
    meat = np.zeros_like(working.bread)
    # Inclusion and exclusion: pairs of rows that share several clusters must count once.
    for size in range(1, len(clusters) + 1):
        for chosen in itertools.combinations(clusters.values(), size):
            factor = crossed(list(chosen), "\0")
            count = len(factor.levels)
            meat += (
                (-1) ** (size + 1)
                * count
                / (count - 1)
                * cluster_gram(working.conditioned, scores, factor.codes, count)
            )
    return meat * ((len(scores) - 1) / np.float64(len(scores) - working.parameters) if kind == "HC1" else 1)


def _newey_west_meat(working: WorkingProblem, scores: Array, lags: int) -> Array:
    """Bartlett's weights are the cross-products of moving sums over `lags + 1` rows."""
    design, window = working.conditioned, lags + 1
    meat, carried = np.zeros_like(working.bread), np.zeros((window, design.width))
    for rows in [*design.chunks(), None]:
        chunk = np.zeros((lags, design.width)) if rows is None else design.dense(rows) * scores[rows, None]
        stacked = np.concatenate([carried, chunk])
        running = np.cumsum(stacked, axis=0)
        sums = running[window:] - running[:-window]
        meat += sums.T @ sums
        carried = stacked[-window:]
    return meat / window
