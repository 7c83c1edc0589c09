"""Whether the errors vary as much as the model says, everywhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.distributions import f_p_value
from statreg.core.errors import UnsupportedError
from statreg.diagnostics.checks.evidence import ALPHA, FITTED, Evidence, Finding, graded, passed, problem, skipped
from statreg.diagnostics.collinearity import has_robust_errors
from statreg.diagnostics.variance import dispersion_test, has_testable_dispersion
from statreg.formula.syntax import Name
from statreg.inference.covariance import CovarianceChoice, estimates_with

WIDE_SD_RATIO, NARROW_SD_RATIO, LEAST_ERROR_RATIO = 1.5, 1.2, 1.15
LEAST_DISPERSION = 1.25
LEAST_GROUP = 8


@dataclass(frozen=True, eq=False)
class _Pattern:
    """`spreads` are the residuals' SDs, up to a factor, in the `ordered` bands of a number or a factor's levels."""

    name: str
    ordered: bool
    spreads: Array
    p_value: float

    @cached_property
    def ratio(self) -> float:
        # Among many levels, the two extremes owe too much to chance.
        low, high = np.quantile(self.spreads, [0.1, 0.9] if len(self.spreads) > 10 else [0, 1])
        return min(float(high / low), 99)

    @property
    def verb(self) -> str:
        slope = np.corrcoef(np.arange(len(self.spreads)), self.spreads)[0, 1]
        verb = "grows with" if slope > 0.75 else "falls with" if slope < -0.75 else "changes with"
        return verb if self.ordered else "differs between levels of"


def check_variance(evidence: Evidence) -> Finding:
    if "variance" not in evidence.fit.assumptions:
        return skipped("it does not assume a pattern of variance")
    if evidence.family in ("binomial", "poisson") or (evidence.fit.outcome == "binary" and evidence.is_zero_one):
        return skipped("its variance is set by its mean")
    patterns = _patterns(evidence)
    if not patterns:
        return skipped("there are too few rows, or no predictor")
    real = [one for one in patterns if one.p_value * len(patterns) < ALPHA and one.ratio >= NARROW_SD_RATIO]
    if not real:
        return passed("There is no clear sign of unequal variance.")
    worst = max(real, key=lambda one: one.ratio ** (1.3 if one.name == FITTED else 1))
    seen = f"Unequal variance: it {worst.verb} {worst.name}, and the residual SD differs {worst.ratio:.2g}-fold."
    if has_robust_errors(evidence.fit):
        return passed(f"{seen} The standard errors allow for that; prediction intervals do not.")
    ratios = _error_ratios(evidence)
    change = 1.0 if ratios is None else max(ratios.max(), 1 / ratios.min())
    if worst.ratio < WIDE_SD_RATIO and change < LEAST_ERROR_RATIO:
        return passed("The variance changes too little to matter.")
    remedy = _variance_remedy(evidence, worst)
    if ratios is None:
        return problem(graded(worst.ratio, 2, 4), f"{seen} Standard errors and intervals may be off.", f"Try {remedy}.")
    if change < 1.1:
        message = f"{seen} HC3 errors are within 10% of these, so tests stand, but prediction intervals do not."
        return problem("low", message, f'Try {remedy}; with_vcov("HC3") makes the tests safe.')
    size = (
        f"up to {ratios.max():.2g} times larger" if ratios.max() >= 1.1 else f"as little as {ratios.min():.0%} of these"
    )
    return problem(
        graded(change, 1.1, 1.3), f"{seen} HC3 errors are {size}.", f'Use with_vcov("HC3"), or try {remedy}.'
    )


def _variance_remedy(evidence: Evidence, pattern: _Pattern) -> str:
    response = evidence.fit.encoder.terms.response
    if evidence.family != "gaussian":
        return "another family"
    if evidence.is_zero_one:
        return 'sr.glm(..., family="binomial")'
    if pattern.verb == "grows with" and isinstance(response, Name) and evidence.training.response.min() > 0:
        return f"log({response.text}) as the response"
    return "weights= in inverse proportion to the variance"


def _patterns(evidence: Evidence) -> list[_Pattern]:
    """Levene's test between the levels of each factor, and between bands of each number."""
    residuals = evidence.pearson[evidence.sample]
    if evidence.influence is not None:
        residuals = residuals / np.sqrt(1 - evidence.influence["hat"][evidence.sample])
    known = slice(None) if np.isfinite(residuals.sum()) else np.isfinite(residuals)
    residuals = residuals[known]
    # Sizes are steadier than squares, but follow the variance only where the errors keep one shape. Taking out their
    # slope on the residual stops skew from distorting the test (Im, 2000).
    one_shape = evidence.family in ("gaussian", "gamma")
    sizes = np.abs(residuals) - np.sign(residuals).mean() * residuals if one_shape else residuals**2
    bands = 3 if len(sizes) < 150 else 5
    groups = {name: ((ranks + 1) * (bands / 2)).astype(int) for name, ranks in evidence.ranks.items()}
    terms = {columns[0]: term for term, columns in evidence.term_columns.items()}
    factors = {
        f"'{terms[block.columns[0]]}'": block.codes
        for block in evidence.design.blocks
        if block.codes is not None and block.values is None and block.columns[0] in terms
    }
    squared, found = sizes**2, []
    for name, codes in (groups | factors).items():
        counts, sums, squares = (np.bincount(codes[known], weights) for weights in (None, sizes, squared))
        # Levene's test errs a little in each small group, and over many groups that adds up.
        enough = counts >= max(LEAST_GROUP, 2 * len(counts) ** 0.5)
        counts, sums, squares = counts[enough], sums[enough], squares[enough]
        if len(counts) > 1:
            means, rows = sums / counts, counts.sum()
            between, within = counts @ (means - sums.sum() / rows) ** 2, squares.sum() - sums @ means
            df = len(counts) - 1, rows - len(counts)
            p_value = float(f_p_value(between / df[0] / (within / df[1]), *df))
            found.append(_Pattern(name, name not in factors, means if one_shape else np.sqrt(means), p_value))
    return found


def _error_ratios(evidence: Evidence) -> Array | None:
    """HC3 errors over the fit's own, for the coefficients of its terms."""
    fit: Any = evidence.fit
    if evidence.influence is None:
        return None
    # A row with a coefficient to itself leaves HC3 undefined.
    kind = "HC3" if evidence.influence["hat"].max() < 1 else "HC1"
    try:
        robust = estimates_with(fit, CovarianceChoice(kind))
    except UnsupportedError:
        return None
    columns = [j for own in fit.estimates.terms.values() for j in own]
    ratios = (robust.covariance.std_errors / fit.estimates.covariance.std_errors)[columns]
    return ratios[np.isfinite(ratios)] if np.isfinite(ratios).any() else None


def check_dispersion(evidence: Evidence) -> Finding | None:
    if evidence.family not in ("binomial", "poisson") or not has_testable_dispersion(evidence):
        return None
    test = dispersion_test(evidence)
    ratio = float(test.estimate or 0)
    over = ratio >= LEAST_DISPERSION and test.p_value < ALPHA
    under = ratio <= 1 / LEAST_DISPERSION**2 and 1 - test.p_value < ALPHA
    if not (over or under):
        return passed(f"The dispersion of {ratio:.2f} is not clearly far from 1.")
    seen = f"{'Over' if over else 'Under'}dispersion: the variance is {ratio:.3g} times what the family allows."
    if has_robust_errors(evidence.fit):
        return passed(f"{seen} The standard errors allow for that.")
    families = f'family="quasi{evidence.family}"' + ' or "negative_binomial"' * (over and evidence.family == "poisson")
    return problem(
        graded(ratio, LEAST_DISPERSION, 2),
        f"{seen} Standard errors should be about {ratio**0.5:.2g} times as large.",
        f'Use {families}, or with_vcov("HC3").',
    )


def check_zeros(evidence: Evidence) -> Finding | None:
    if evidence.family not in ("poisson", "negative_binomial") or not evidence.is_generalised:
        return None
    mean = evidence.training.fitted
    if evidence.family == "poisson":
        chances = np.exp(-mean)
    else:
        theta = evidence.fit.statistics["theta"]
        chances = np.exp(-theta * np.log1p(mean / theta))
    seen, expected = int(np.count_nonzero(evidence.training.response == 0)), float(chances.sum())
    # The 2 keeps one or two zeros from looking impossible where none is expected.
    score = (seen - expected) / np.sqrt(expected - chances @ chances + 2)
    excess = abs(seen - expected) / evidence.count
    counts = f"The counts hold {seen:,} zeros, and the model expects {expected:,.0f}."
    # Means fitted from a few rows each are too spread out, which inflates the zeros expected.
    if abs(score) < 3.5 or excess < 0.02 + 0.1 * (1 - evidence.df / evidence.count):
        return passed(counts)
    advice = 'Model "y > 0" by a binomial fit, and the positive counts apart.'
    if evidence.family == "poisson" and seen > expected:
        advice = f'Try family="negative_binomial". If zeros remain: {advice[0].lower()}{advice[1:]}'
    return problem(graded(excess, 0.05, 0.15), f"{counts} The chance of a zero is misjudged.", advice)
