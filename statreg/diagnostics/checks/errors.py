"""Whether the errors are normal, and independent of their neighbours."""

import numpy as np

from statreg.diagnostics.checks.evidence import ALPHA, PATTERN_ROWS, Evidence, Finding, graded, passed, problem, skipped
from statreg.diagnostics.normality import normality_test, shape
from statreg.diagnostics.residuals import sample_rows
from statreg.diagnostics.serial import autocorrelation
from statreg.formula.syntax import Name

LEAST_SKEW, HEAVY_KURTOSIS, LIGHT_KURTOSIS = 0.7, 1.5, -1.0
# With this many residual df, the central limit theorem looks after tests of the coefficients.
AMPLE_DF = 200
LEAST_CORRELATION = 0.15


def check_normality(evidence: Evidence) -> Finding:
    if "normality" not in evidence.fit.assumptions:
        return skipped("it does not assume normal errors")
    if evidence.df < 8:
        return skipped("there are too few rows")
    values = evidence.standardised
    values = values[np.isfinite(values)] if np.isnan(values.sum()) else values
    skew, excess = shape(values)
    figures = f"skew {skew:z.1f}, excess kurtosis {excess:z.1f}"
    faults = {
        "have heavy tails": excess >= HEAVY_KURTOSIS,
        "have light tails or two peaks": excess <= LIGHT_KURTOSIS,
        f"are skewed to the {'right' if skew > 0 else 'left'}": abs(skew) >= LEAST_SKEW,
    }
    sample = values[sample_rows(len(values), PATTERN_ROWS)]
    if not any(faults.values()) or normality_test(sample).p_value >= ALPHA:
        return passed(f"The residuals are not clearly far from normal ({figures}).")
    seen = f"The residuals {' and '.join(fault for fault, found in faults.items() if found)} ({figures})"
    if excess >= HEAVY_KURTOSIS and (beyond := np.count_nonzero(np.abs(values) > 3) / len(values)) > 0.005:
        seen += f": {beyond:.1%} lie beyond 3 SDs, against 0.3% of normal errors"
    ample = evidence.df >= AMPLE_DF
    effect = (
        "With this many rows the coefficients' tests hold, but prediction intervals do not."
        if ample
        else "With so few rows, p-values and intervals are only rough."
    )
    severity = graded(max(abs(skew) / LEAST_SKEW, excess / HEAVY_KURTOSIS), *((3, np.inf) if ample else (0, 3)))
    return problem(severity, f"{seen}. {effect}", _shape_remedy(evidence, skew, excess))


def _shape_remedy(evidence: Evidence, skew: float, excess: float) -> str:
    response, values = evidence.fit.encoder.terms.response, evidence.training.response
    if evidence.is_zero_one:
        return 'The response is 0 or 1: use sr.glm(..., family="binomial").'
    if skew >= LEAST_SKEW and isinstance(response, Name) and values.min() > 0:
        return f'Try log({response.text}) as the response, or sr.glm(..., family="gamma", link="log").'
    if skew >= LEAST_SKEW and values.min() == 0 and (values == np.rint(values)).all():
        return 'The response looks like a count: try sr.glm(..., family="negative_binomial").'
    if excess <= LIGHT_KURTOSIS:
        return 'Look at plot("residuals") for a group that the formula leaves out.'
    return 'Compare sr.rlm or sr.rq, which resist far values, or use confint(method="bootstrap").'


def check_independence(evidence: Evidence) -> Finding:
    fit, response = evidence.fit, evidence.training.response
    if "independence" not in fit.assumptions or fit.spec.grouping is not None:
        return skipped("it allows for rows that belong together" if fit.spec.grouping else "it is not assumed")
    if evidence.df < 8:
        return skipped("there are too few rows")
    # Clipping stops two wild neighbours from passing for a pattern.
    limit = 4 * np.sqrt(np.mean(evidence.pearson[evidence.sample] ** 2))
    correlation = autocorrelation(np.clip(evidence.pearson, -limit, limit))
    # Fitting can by itself pull the correlation this far below zero, and absorbed effects do.
    drift = (evidence.count - evidence.df) / evidence.df
    size = correlation if correlation > 0 else max(-correlation - drift, 0)
    if size < max(LEAST_CORRELATION, 3.2 / np.sqrt(evidence.df)):
        return passed(f"Neighbouring residuals have no clear link (correlation {correlation:z.2f}).")
    if (steps := np.diff(response)).min() >= 0 or steps.max() <= 0:
        return skipped("the rows are sorted by the response")
    seen = f"Autocorrelation: each residual has a correlation of {correlation:.2f} with the next row's."
    if getattr(getattr(fit.spec, "covariance", None), "kind", None) == "HAC":
        return passed(f"{seen} The standard errors allow for that.")
    factor = np.sqrt((1 + correlation) / (1 - correlation))
    effect = f"up to {factor:.2g} times too small" if correlation > 0 else "too large"
    return problem(
        graded(correlation, 0.25, 0.5),
        f"{seen} Standard errors may be {effect}.",
        'If the rows are in time order, use with_vcov("HAC"); if they come in groups, with_vcov(cluster=...).',
    )
