"""Whether the residuals still hold a curve."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, take
from statreg.core.distributions import chi_squared_p_value, f_p_value
from statreg.diagnostics.auxiliary import unit_cholesky
from statreg.diagnostics.checks.evidence import ALPHA, FITTED, Evidence, Finding, graded, passed, problem, skipped
from statreg.formula.model_frame import groupings
from statreg.formula.syntax import quote
from statreg.solvers.crossprod import gram, transposed_times_each
from statreg.solvers.triangular import solve_upper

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
    curves = list(_curves(evidence, names))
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


def _curves(evidence: Evidence, names: list[str]) -> Iterator[_Curve]:
    """Score tests for adding each variable's curve alone."""
    rows, weights = evidence.design.rows, take(evidence.weights, evidence.sample)
    roots = np.ones(rows) if weights is None else np.sqrt(weights)
    base = evidence.design.with_intercept()
    base = base.shifted(base.centres())
    kept, root, scale = unit_cholesky(gram(base, weights))

    def projections(vectors: Array) -> Array:
        """Of weighted vectors, on an orthonormal basis of the weighted design."""
        products = transposed_times_each(base, vectors * roots)
        return solve_upper(root, products[kept] / scale[:, None], transposed=True)

    values = evidence.values[evidence.sample] * roots
    along = projections(values[None])[:, 0]
    left = values @ values - along @ along
    for batch in (names[start : start + _BATCH] for start in range(0, len(names), _BATCH)):
        bases = np.array([_basis(evidence.axes[name], evidence.ranks[name]) for name in batch]) * roots
        bases /= np.maximum(np.sqrt(np.einsum("ijk,ijk->ij", bases, bases)), 1e-300)[..., None]
        across = projections(bases.reshape(-1, rows)).T.reshape(*bases.shape[:2], -1)
        sizes, directions = np.linalg.eigh(bases @ bases.mT - across @ across.mT)
        new = sizes > 1e-6
        directions *= np.where(new, np.abs(sizes) ** -0.5, 0)[:, None]
        explained = np.sum(np.einsum("ij,ijk->ik", bases @ values - across @ along, directions) ** 2, axis=1)
        shares, shifts, df = explained / left, np.sqrt(explained / (roots @ roots)), new.sum(axis=1)
        large = (shares >= LEAST_SHARE) | (_has_unitless_link(evidence) & (shifts >= LEAST_LINK_SHIFT))
        df_resid = rows - len(kept) - df
        p_values = f_p_value(shares / np.maximum(1 - shares, 0) * df_resid / df, df, df_resid)
        for i in np.flatnonzero(large & (len(names) * p_values < 2 * ALPHA)):
            slopes = np.zeros((base.width, len(bases[i])))
            slopes[kept] = solve_upper(root, across[i].T) / scale[:, None]
            parts = bases[i] - [roots * base.times(column) for column in slopes.T]
            if _robust_p_value(evidence, parts.T @ directions[i][:, new[i]] * values[:, None]) < 0.1:
                yield _Curve(batch[i], shares[i], shifts[i])


def _basis(values: Array, ranks: Array) -> list[Array]:
    """The square finds a bend, and the ranks a flattening tail. More rows can afford to look for waves too."""
    body = values[(np.abs(ranks) <= 0.98) & np.isfinite(values)]
    body = body if len(body) else np.zeros(1)
    low, high = body.min(), body.max()
    centred = (np.minimum(np.maximum(values, low), high) - body.mean()) / (high - low or 1)
    basis = [np.fmax(centred * centred, 0), ranks]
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
