"""Whether the rows hold enough information for the coefficients."""

from typing import Any

import numpy as np

from statreg.core.arrays import take
from statreg.core.design import Design
from statreg.core.errors import listing
from statreg.core.protocols import is_parametric
from statreg.diagnostics.auxiliary import unit_cholesky
from statreg.diagnostics.checks.evidence import Evidence, Finding, graded, passed, problem, skipped
from statreg.diagnostics.collinearity import inflation
from statreg.solvers.crossprod import gram

LEAST_VIF = 10.0


def check_collinearity(evidence: Evidence) -> Finding:
    fit: Any = evidence.fit
    if not is_parametric(fit):
        return skipped("it has no standard errors to inflate")
    groups = _main_effects(evidence)
    if len(groups) < 2:
        return skipped("there are fewer than two predictors")
    design, working = evidence.design, evidence.working
    if working is not None and working.design is not evidence.training.design and working.design.width == design.width:
        design = working.design.take(evidence.sample)
    # The widest term goes first, so that all that is needed of it lies in a small corner of the factor.
    by_width = sorted(groups, key=lambda name: -len(groups[name]))
    columns = [j for name in by_width for j in groups[name]]
    design = Design.constant(design.rows).join(design.select(np.array(columns)))
    kept, root, _ = unit_cholesky(gram(design.shifted(design.centres()), take(evidence.weights, evidence.sample)))
    position = {columns[j - 1]: i for i, j in enumerate(kept[1:])}
    groups = {name: own for name in by_width if (own := [position[j] for j in groups[name] if j in position])}
    widest, *others = [len(own) for own in groups.values()] or [0]
    # Past its first row and column, the factor is that of the centred columns.
    whole, corner = root[1:, 1 + widest :], root[1 + widest :, 1 + widest :]
    logs = inflation(whole.T @ whole, corner.T @ corner, others)
    factors = {name: float(np.exp(log / len(groups[name]))) for name, log in zip(groups, logs, strict=False)}
    high = sorted((name for name in factors if factors[name] >= LEAST_VIF), key=lambda name: -factors[name])
    largest = max(factors.values(), default=1.0)
    if not high:
        return passed(f"The predictors are distinct enough (largest VIF {largest:.2g}).")
    return problem(
        graded(largest, 25, 100),
        f"Collinearity: the other predictors nearly determine {listing(high, 4)}. A VIF of {largest:,.0f} makes "
        f"standard errors {largest**0.5:,.1f} times what they would be otherwise. Predictions are unharmed.",
        "See sr.vif(fit) and sr.correlate(data). Drop or combine terms, or test them together with sr.hypothesis.",
    )


def _main_effects(evidence: Evidence) -> dict[str, list[int]]:
    """Design columns by the data they read. That x resembles its own square or interaction is no fault."""
    encoder = evidence.fit.encoder
    groups: list[tuple[set[str], list[str], list[int]]] = []
    for term, label in zip(encoder.terms.terms, encoder.terms.labels, strict=True):
        if len(term) == 1 and label in evidence.term_columns:
            names, labels, own = set(term[0].names()), [label], evidence.term_columns[label].tolist()
            for other in [group for group in groups if group[0] & names]:
                groups.remove(other)
                names, labels, own = names | other[0], other[1] + labels, other[2] + own
            groups.append((names, labels, own))
    return {" + ".join(labels): columns for _, labels, columns in groups}


def check_events(evidence: Evidence) -> Finding | None:
    if (events := evidence.events) is None:
        return None
    binary = evidence.fit.outcome == "binary"
    lead = f"The rarer outcome occurs {events:,.0f} times" if binary else f"The counts add up to {events:,.0f}"
    seen = f"{lead}, or {events / evidence.slopes:,.1f} for each coefficient."
    if not evidence.is_sparse or evidence.fit.is_bias_corrected:
        return passed(seen)
    return problem(
        "moderate",
        f"{seen} With so few, estimates are too far from zero and Wald tests are unreliable.",
        "Use fewer terms." if evidence.family == "negative_binomial" else 'Use method="firth", or fewer terms.',
    )
