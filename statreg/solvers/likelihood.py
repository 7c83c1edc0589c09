"""Maximum likelihood for a GLM: a quick start, the negative binomial's theta, and refits on some of the columns."""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from statreg.core.arrays import Array, plus, take
from statreg.core.errors import FitError
from statreg.core.parallel import in_threads, spans
from statreg.solvers.deviances import log_ratio, tally, weighted_sum
from statreg.solvers.families import Family, NegativeBinomial
from statreg.solvers.irls import CACHE_ROWS, GlmRows, IrlsResult, Iterate, Observations, Step, irls

# Beyond this, counts cannot be told from Poisson's.
LARGEST_THETA = 1e8
DEVIANCE_TOLERANCE = 1e-6


def maximum_likelihood(
    rows: GlmRows,
    family: Family,
    step: Step | None = None,
    *,
    start: Array | None = None,
    tolerance: float | None = None,
) -> IrlsResult:
    """`irls`, and also the negative binomial's theta, which comes back in the result's family."""
    if start is None and step is None:
        family, start = _pilot(rows, family)
    step, search = step or Step(), replace(family, newton=family.suits_newton)
    if isinstance(search, NegativeBinomial) and not search.known:
        start = irls(rows, search, step, start=start, tolerance=1.0).position if start is None else start
        result = _with_theta(rows, search, step, np.where(np.isnan(start), 0.0, start), tolerance)
    else:
        result = irls(rows, search, step, start=start, tolerance=tolerance)
    if not search.newton:
        return result
    # Newton's method gets there in fewer and surer steps, but the covariance is the expected information's.
    return _at_expected_information(rows, result, step)


def _with_theta(
    rows: GlmRows, family: NegativeBinomial, step: Step, start: Array, tolerance: float | None
) -> IrlsResult:
    """Theta and the coefficients are nearly orthogonal, so taking them in turn converges in a few rounds."""
    iterations = 0
    for _ in range(100):
        theta, information = _best_theta(rows, family, step, start)
        moved = math.log(theta / family.theta) ** 2
        settled = iterations > 0 and moved * min(information, 1e3) < (1e-13 if tolerance is None else tolerance)
        family, enough = replace(family, theta=theta), max(100 * moved * information, 1e-7)
        result = irls(rows, family, step, start=start, tolerance=tolerance if settled else enough)
        start, iterations = result.position, iterations + result.iterations
        if settled:
            return replace(result, iterations=iterations)
    return replace(result, iterations=iterations, converged=False)


def _at_expected_information(rows: GlmRows, result: IrlsResult, step: Step) -> IrlsResult:
    there = Iterate(rows, replace(result.family, newton=False), step, result.position)
    return replace(result, family=there.family, solution=step.solve(there)[1], working=there.held)


def _pilot(rows: GlmRows, family: Family) -> tuple[Family, Array | None]:
    """The fit to a subsample, which saves the first few passes over many rows."""
    part = rows.sample
    size = max(rows.count // 24, 100 * part.design.width, 8000)
    if rows.count < 4 * size:
        return family, None
    chosen = np.sort(np.random.default_rng(0).choice(part.count, min(size, part.count), replace=False, shuffle=False))
    # One more row of each cell, moved off the response's bounds, keeps rare levels present and finite.
    anchors = [np.arange(0)]
    for codes, cells in {id(b.codes): (b.codes, b.cells) for b in part.design.blocks if b.codes is not None}.values():
        member = np.full(cells, -1)
        member[codes] = np.arange(part.count)
        anchors.append(member[member >= 0])
    sample = part.take(np.concatenate([chosen, *anchors]))
    sample.response[len(chosen) :] = family.start(sample.response, None)[len(chosen) :]
    try:
        result = maximum_likelihood(sample, family, Step(), tolerance=10.0)
    except FitError:
        return family, None
    return result.family, result.position


def _best_theta(rows: GlmRows, family: NegativeBinomial, step: Step, position: Array) -> tuple[float, float]:
    """Newton's method on log theta, within a bracket and with the means fixed. Also gives log theta's information."""

    def means(part: Observations) -> Array:
        predictor = plus(step.predictor(part.design, position), part.offset)
        return np.minimum(family.link.inverse(predictor), 1e150)

    held = means(rows) if isinstance(rows, Observations) else None

    def derivatives(theta: float, part: Observations) -> Array:
        return _theta_derivatives(theta, part, means(part) if held is None else held)

    low, high, now = -math.inf, math.log(LARGEST_THETA), math.log(family.theta)
    for _ in range(100):
        score, curvature = rows.reduce(partial(derivatives, math.exp(now)), operator.add)
        if not math.isfinite(score + curvature) or now < -40:
            raise FitError("Theta cannot be estimated from these counts. Give theta=, or use the quasipoisson family.")
        low, high = (now, high) if score > 0 else (low, now)
        move = float(np.clip(-score / curvature, -2, 2)) if curvature < 0 else math.copysign(2, score)
        if abs(move) < 1e-5 or high - low < 1e-9:
            return math.exp(min(max(now + move, low), high)), abs(curvature)
        if now + move >= high == math.log(LARGEST_THETA):
            now = high
        else:
            now = now + move if low < now + move < high else (low + high) / 2
    return math.exp(now), abs(curvature)


def _theta_derivatives(theta: float, part: Observations, means: Array) -> Array:
    """The first two derivatives of the log-likelihood in log theta."""

    def span(rows: slice) -> Array:
        counts, mean, weights = part.response[rows], means[rows], take(part.weights, rows)
        excess = (counts - mean) / (mean + theta)
        first = log_ratio(counts, mean, theta) - excess
        return np.array([weighted_sum(first, weights), weighted_sum(excess * excess / (counts + theta), weights)])

    first, second = sum(in_threads(span, spans(part.count, CACHE_ROWS)), np.zeros(2))
    counts, repeats = tally(part.response, part.weights)
    (above, above_slope), (base, base_slope) = _digamma_less_log(counts + theta), _digamma_less_log(np.array(theta))
    first += weighted_sum(above - base, repeats)
    second += weighted_sum(above_slope - base_slope, repeats)
    return np.array([theta * first, theta * first + theta**2 * second])


def _digamma_less_log(x: Array) -> tuple[Array, Array]:
    """digamma(x) − log(x) and its slope. For large x the two cancel, so Stirling's series takes over."""
    r = 1 / x
    value = np.where(
        x < 100, special.digamma(x) - np.log(x), -r * (1 / 2 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252)))
    )
    slope = np.where(x < 100, special.zeta(2, x) - r, r * r * (1 / 2 + r * (1 / 6 - r * r / 30)))
    return value, slope


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A fitted GLM's rows and family, for tools that refit it on other columns. `coefficients` are the fit's."""

    rows: Observations
    family: Family
    coefficients: Array
    dispersion: float
    trials: Array | None = None

    def refit(self, columns: Array, *, start: Array | None = None, rows: Observations | None = None) -> IrlsResult:
        """On these design columns, for the deviance and estimates. `rows` replaces the fit's, and `start` covers
        `columns`. A negative binomial's theta is estimated afresh, unless it was given."""
        rows = rows or self.rows
        chosen = replace(rows, design=rows.design.select(np.asarray(columns, dtype=np.intp)))
        return maximum_likelihood(chosen, self.family, start=start, tolerance=DEVIANCE_TOLERANCE)

    def log_likelihood(self, result: IrlsResult) -> float:
        """Of a refit on the fit's own rows. NaN for a family that has none."""
        if not result.family.has_likelihood:
            return math.nan
        rows = self.rows
        return result.family.log_likelihood(
            rows.response, result.working.mean, rows.weights, result.deviance, self.trials
        )

    def criterion(self, result: IrlsResult, per_parameter: float = 2.0) -> float:
        """AIC, or with log(rows) per parameter BIC."""
        parameters = int(result.solution.rank) + result.family.extra_parameters
        return -2 * self.log_likelihood(result) + per_parameter * parameters


def likelihood_of(fit: object) -> Likelihood | None:
    """None unless the fit is an unpenalised GLM that holds its rows."""
    likelihood: Likelihood | None = getattr(fit, "likelihood", None)
    return likelihood
