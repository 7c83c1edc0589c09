"""Single rows that are wild, far out, or in charge of a coefficient."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.distributions import t_critical, t_p_value
from statreg.core.errors import counted
from statreg.diagnostics.checks.evidence import ALPHA, Evidence, Finding, graded, name_rows, passed, problem, skipped
from statreg.diagnostics.outliers import unit_pulls
from statreg.diagnostics.residuals import KNOWN_DISPERSION

LEAST_RESIDUAL = 4.0
LEAST_PULL, COMMANDING_LEVERAGE = 1.0, 0.7
LEAST_GAP, WIDE_GAP, LEAST_SDS = 3.0, 3.5, 10.0
TAIL_ROWS, MOST_STRAYS = 50, 3
MOST_ROWS = 100


def check_outliers(evidence: Evidence) -> Finding:
    if "variance" not in evidence.fit.assumptions:
        return skipped("it does not say how far a row may lie")
    if evidence.fit.outcome == "binary" and evidence.is_zero_one:
        return skipped("a 0 or 1 cannot lie far out")
    if evidence.df < 3:
        return skipped("there are too few rows")
    student = _studentised(evidence)
    limit = max(LEAST_RESIDUAL, float(t_critical(1 - ALPHA / evidence.count, _reference_df(evidence))))
    far = np.flatnonzero(np.abs(student) > limit)
    if not len(far):
        return passed("No row lies further from the fit than chance allows.")
    far = far[np.argsort(-np.abs(student[far]))]
    labels, worst = evidence.labels(far[:MOST_ROWS]), far[0]
    training, share = evidence.training, float(np.sum(evidence.pearson[far] ** 2) / np.sum(evidence.pearson**2))
    lead = f"{counted(len(far), 'row')} lie" if len(far) > 1 else "1 row lies"
    return problem(
        graded(share, 0.05, 0.25),
        f"{lead} further from the fit than chance allows, holding {share:.1%} of the residual variance. The worst is "
        f"{name_rows(labels[:1])}, at {abs(student[worst]):.1f} SDs: {_plain(training.response[worst])} observed, "
        f"{_plain(training.fitted[worst])} fitted.",
        f"Look for mistakes in {'them' if len(far) > 1 else 'it'}"
        + ("; sr.outlier_test(fit) lists them" if len(far) > 1 and evidence.influence is not None else "")
        + (". sr.rlm gives such rows less weight." if evidence.family == "gaussian" else "."),
        labels,
    )


def check_influence(evidence: Evidence) -> Finding:
    if evidence.influence is None:
        return skipped("it has no leverages")
    if evidence.df < 3:
        return skipped("there are too few rows")
    hat, student = evidence.influence["hat"], _studentised(evidence)
    # DFFITS bounds every DFBETAS, so only these rows need expanding.
    odds = hat / (1 - hat)
    rows = np.flatnonzero(student**2 * odds >= LEAST_PULL**2)
    # In a small sample some row always has pull. Bonferroni's allowance goes mostly to those placed to have it.
    allowance = ALPHA * np.minimum(odds[rows], 1) ** 2 / (np.sum(np.minimum(odds, 1) ** 2) if len(rows) else 1)
    # A row that mostly sets its own fitted value hides its residual, so its pull alone must speak.
    allowance[hat[rows] > max(COMMANDING_LEVERAGE, 5 * hat.mean())] = 1
    rows = rows[t_p_value(student[rows], _reference_df(evidence)) < allowance]
    rows = rows[np.argsort(-(student[rows] ** 2) * odds[rows])][:MOST_ROWS]
    pulls = np.nan_to_num(np.abs(unit_pulls(evidence, rows))) if len(rows) else np.empty((0, 1))
    pulls *= (np.abs(student[rows]) / np.sqrt(1 - hat[rows]))[:, None]
    fit: Any = evidence.fit
    if pulls.shape[1] > 1 and evidence.training.design.intercept:
        pulls[:, 0] = 0
    largest = pulls.max(axis=1, initial=0)
    order = np.argsort(-largest)[: np.count_nonzero(largest >= LEAST_PULL)]
    if not len(order):
        return passed("No row moves a coefficient further than chance allows.")
    labels, name = evidence.labels(rows[order]), fit.estimates.names[pulls[order[0]].argmax()]
    more = f" Others that move a coefficient by over 1: {name_rows(labels[1:])}." if len(labels) > 1 else ""
    return problem(
        graded(largest.max(), LEAST_PULL, 2),
        f"Influential {name_rows(labels[:1])} alone moves '{name}' by {largest.max():.1f} standard errors "
        f"(Cook's distance {evidence.influence['cooks_d'][rows[order[0]]]:.2g}).{more}",
        "Refit without such rows to see what stands; sr.dfbetas(fit) gives every row's pull.",
        labels,
    )


def _reference_df(evidence: Evidence) -> float:
    return np.inf if evidence.family in KNOWN_DISPERSION else evidence.df - 1


def _studentised(evidence: Evidence) -> Array:
    student = evidence.standardised if evidence.influence is None else evidence.influence["student_resid"]
    if evidence.family in ("binomial", "poisson") and not evidence.is_zero_one:
        # Overdispersion is one finding, not a hundred outliers.
        return np.asarray(student / np.sqrt(max(evidence.fit.statistics["deviance"] / evidence.df, 1)))
    return student


def check_extremes(evidence: Evidence) -> Finding:
    if not evidence.numbers:
        return skipped("there is no numeric predictor")
    sentences, furthest = [], 0.0
    labels: list[Hashable] = []
    for name, values in evidence.numbers.items():
        if (found := _strays(values, values[evidence.sample])) is not None:
            rows, neighbour, distance = found
            own = evidence.labels(rows)
            shown = " and ".join(dict.fromkeys(_plain(value) for value in values[rows]))
            sentences.append(f"'{name}' is {shown} in {name_rows(own)}, and the next furthest is {_plain(neighbour)}.")
            labels, furthest = labels + own, max(furthest, distance)
    if not sentences:
        return passed("No predictor has a value far from all its others.")
    more = f" The same holds in {counted(len(sentences) - 4, 'more column')}." if len(sentences) > 4 else ""
    # A value this many SDs out holds this share of its column's sum of squares.
    share = furthest**2 / (furthest**2 + evidence.count)
    return problem(
        graded(share, 0.02, 0.25),
        f"{' '.join(sentences[:4])}{more} Such a value has great leverage, and is often a typing mistake or a code "
        "for missing.",
        "Mend it, or leave the row out with subset=.",
        list(dict.fromkeys(labels)),
    )


def _strays(values: Array, sample: Array) -> tuple[Array, float, float] | None:
    """The few values that stand apart from even a long tail: their rows, the next value, and their distance in SDs."""
    sample = sample[np.isfinite(sample)]
    if len(sample) < 15:
        return None
    centre = np.partition(sample, half := len(sample) // 2)[half]
    near = np.partition(np.abs(sample - centre), -MOST_STRAYS)[:-MOST_STRAYS]
    spread = np.sqrt(near @ near / len(near))
    if not max(np.fmax.reduce(values) - centre, centre - np.fmin.reduce(values)) > LEAST_SDS * spread > 0:
        return None
    distances = np.nan_to_num(np.abs(values - centre), posinf=0)
    size = min(TAIL_ROWS, len(values) // 2)
    top = np.argpartition(distances, -size)[-size:]
    top = top[np.argsort(-distances[top])]
    top = top[distances[top] > 0]
    # In a power-law tail these scaled gaps are independent and exponential; lighter tails give smaller first gaps.
    gaps = -np.diff(np.log(distances[top]))
    scaled = gaps * np.arange(1, len(top))
    for count in range(min(MOST_STRAYS, len(gaps) - 5), 0, -1):
        rest = scaled[count:]
        p_value = (1 + scaled[count - 1] / rest.sum()) ** -len(rest)
        apart = gaps[count - 1] >= np.log(LEAST_GAP) and distances[top[count - 1]] > LEAST_SDS * spread
        # Ties make that p-value lumpy, so one value across a wide gap needs less of it.
        if apart and p_value < (0.1 if count == 1 and gaps[0] >= np.log(WIDE_GAP) else 0.005):
            return top[:count], values[top[count]], distances[top[0]] / spread
    return None


def _plain(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
