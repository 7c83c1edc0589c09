"""Whether the residuals still hold a curve."""

from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, take
from statreg.core.design import Design
from statreg.core.distributions import chi_squared_p_value, f_p_value
from statreg.diagnostics.checks.evidence import ALPHA, FITTED, Evidence, Finding, graded, passed, problem, skipped
from statreg.formula.model_frame import groupings
from statreg.formula.syntax import quote
from statreg.solvers.crossprod import gram
from statreg.solvers.triangular import ordered_cholesky, solve_upper

LEAST_SHARE = 0.01
LEAST_LINK_SHIFT = 0.2
_FEW_ROWS = 200
_BATCH = 30


@dataclass(frozen=True)
class _Curve:
    """`share` is of the residual variance, and `shift` the root mean square change in the linear predictor."""

    name: str
    share: float
    shift: float


def check_curvature(evidence: Evidence) -> Finding:
    if "mean" not in evidence.fit.assumptions:
        return skipped("its residuals need not average zero at each value of the predictors")
    names = [name for name in evidence.ranks if name != FITTED or evidence.working is not None]
    if not names:
        return skipped("there is no numeric predictor")
    if evidence.design.rows - evidence.design.width < 8:
        return skipped("there are too few rows")
    batches = (names[start : start + _BATCH] for start in range(0, len(names), _BATCH))
    curves = [curve for batch in batches for curve in _curves(evidence, batch, len(names))]
    if not curves:
        return passed("No clear curve is left in the residuals.")
    curves.sort(key=lambda curve: -curve.share)
    named = [curve for curve in curves if curve.name != FITTED]
    # With one predictor the fitted value is that predictor, and the two tie.
    worst = named[0] if named and named[0].share > 0.7 * curves[0].share else curves[0]
    size = f"a curve would take {worst.share:.0%} of their variance"
    if evidence.is_generalised:
        size = f"a curve would move the linear predictor by about {worst.shift:.2g}"
    others = [curve.name for curve in curves if curve is not worst and curve.name != FITTED]
    also = f" They also bend with {', '.join(others[:3])}{' and others' * (len(others) > 3)}." if others else ""
    advice = (
        "Try " + ("another link" if evidence.is_generalised else "transforming the response") + ", or interactions."
    )
    if named:
        column = quote(named[0].name[1:-1])
        bend = f"ns({column}, df = 4) or log({column})" if _log_bends(evidence, named[0]) else f"ns({column}, df = 4)"
        advice = f"Try {bend} in the formula." if worst is named[0] else f"{advice} Or put {bend} in the formula."
    return problem(
        graded(max(worst.share, worst.shift / 5 if _has_unitless_link(evidence) else 0), 0.03, 0.1),
        f"The residuals bend with {worst.name}: {size}.{also} Estimates and predictions are biased where they bend.",
        advice,
    )


def _log_bends(evidence: Evidence, curve: _Curve) -> bool:
    """Over a narrow range, as of years, a log is a straight line."""
    name = curve.name[1:-1]
    if name not in evidence.fit.encoder.term_columns:
        return False
    return bool(0 < 2 * np.nanmin(evidence.numbers[name]) < np.nanmax(evidence.numbers[name]))


def _has_unitless_link(evidence: Evidence) -> bool:
    return evidence.is_generalised and evidence.link_name in ("log", "logit", "probit", "cloglog")


def _curves(evidence: Evidence, names: list[str], tried: int) -> list[_Curve]:
    """Score tests for adding each variable's curve alone, from one matrix of cross-products."""
    rows, weights = evidence.design.rows, take(evidence.weights, evidence.sample)
    values = evidence.values[evidence.sample]
    bases = [_basis(evidence.axes[name], evidence.ranks[name]) for name in names]
    base = evidence.design.with_intercept()
    base = base.shifted(base.centres())
    products = gram(base.join(Design.from_columns([*(c for basis in bases for c in basis), values], rows)), weights)
    total_weight, scale = products[0, 0], np.sqrt(products.diagonal())
    scale[scale == 0] = 1
    products /= np.outer(scale, scale)
    kept, root = ordered_cholesky(products[: base.width, : base.width])
    across = solve_upper(root, products[kept, base.width :], transposed=True)
    left = products[base.width :, base.width :] - across.T @ across
    found = []
    for i, (name, basis) in enumerate(zip(names, bases, strict=True)):
        own = np.arange(i * len(basis), (i + 1) * len(basis))
        sizes, directions = np.linalg.eigh(left[np.ix_(own, own)])
        directions = directions[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6])
        explained, df = float(np.sum((left[-1, own] @ directions) ** 2)), directions.shape[1]
        df_resid = rows - len(kept) - df
        curve = _Curve(name, explained / left[-1, -1], scale[-1] * np.sqrt(explained / total_weight))
        large = curve.share >= LEAST_SHARE or (_has_unitless_link(evidence) and curve.shift >= LEAST_LINK_SHIFT)
        ratio = curve.share / np.float64(max(1 - curve.share, 0)) * df_resid / max(df, 1)
        if not (df and large and tried * f_p_value(ratio, df, df_resid) < 2 * ALPHA):
            continue
        slopes = np.zeros((base.width, len(own)))
        slopes[kept] = solve_upper(root, across[:, own]) / scale[kept, None]
        parts = [
            column / scale[base.width + j] - base.times(b) for column, j, b in zip(basis, own, slopes.T, strict=True)
        ]
        scores = (np.array(parts).T @ directions) * (values if weights is None else values * weights)[:, None]
        if _robust_p_value(evidence, scores) < 0.1:
            found.append(curve)
    return found


def _basis(values: Array, ranks: Array) -> list[Array]:
    """The square finds a bend, and the ranks a flattening tail. More rows can afford to look for waves too."""
    body = values[(np.abs(ranks) <= 0.98) & np.isfinite(values)]
    body = body if len(body) else np.zeros(1)
    centred = np.nan_to_num(np.clip(values, body.min(), body.max()) - body.mean())
    basis = [np.square(centred / (np.ptp(body) or 1)), ranks]
    return basis if len(ranks) <= _FEW_ROWS else [*basis, ranks * ranks, ranks * ranks * ranks]


def _robust_p_value(evidence: Evidence, scores: Array) -> float:
    """Unequal variance, one wild row or a few clusters can each pass for a curve; a sandwich test sees through them."""
    if (grouping := evidence.fit.spec.grouping) is not None:
        training = evidence.training
        scope = evidence.fit.encoder.scope(training.data)
        factors = groupings(scope, grouping, training.positions[evidence.sample]).values()
        codes = max(factors, key=lambda factor: len(factor.levels)).codes
        scores = np.array([np.bincount(codes, column) for column in scores.T]).T
    statistic = scores.sum(axis=0) @ np.linalg.lstsq(scores, np.ones(len(scores)))[0]
    return float(chi_squared_p_value(statistic, scores.shape[1]))
