"""Regression splines: R's `bs` and `ns`, and patsy's `cr`, `cc` and `te`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import DataWarning, FormulaError, counted, warn
from statreg.core.memory import require_columns
from statreg.core.options import one_of, whole_number
from statreg.core.parallel import for_each, spans
from statreg.formula.columns import parse_dates
from statreg.formula.functions.summaries import observed
from statreg.formula.learning import extremes, quantiles
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.terms import MAX_COLUMNS
from statreg.formula.values import Matrix, Value, as_numbers, constants, is_column, number_column

MAX_BASIS = 2000
_BASIS_ROWS = 8192


def places(value: Value, name: str) -> Array:
    """Knots or breaks in ascending order. Text is read as dates."""
    items = constants(value)
    numbers = parse_dates(items) if any(isinstance(item, str) for item in items) else as_numbers(items)
    if np.isnan(numbers).any():
        raise FormulaError(f"{name} must not be missing.")
    return np.sort(numbers)


def basis_matrix(x: Array, width: int, evaluate: Callable[[Array], Array]) -> Matrix:
    """Evaluate a basis a few rows at a time. A value that is missing or infinite fills its own row."""
    require_columns(len(x), width)
    result = np.empty((len(x), width), order="F")

    def fill(rows: slice) -> None:
        known = np.isfinite(x[rows])
        if known.any():
            result[rows][slice(None) if known.all() else known] = evaluate(x[rows][known])
        result[rows][~known] = x[rows][~known, None]

    for_each(fill, spans(len(x), _BASIS_ROWS))
    return Matrix.numbered(result)


def b_splines(x: Array, knots: Array, degree: int) -> Matrix:
    """Every B-spline on these knots, each continuing its end polynomial beyond them."""
    from scipy.interpolate import BSpline

    # A knot repeated at an end gives a function that is zero everywhere, and an empty piece to extrapolate from.
    first = int(np.count_nonzero(knots == knots[0])) - degree - 1
    last = int(np.count_nonzero(knots == knots[-1])) - degree - 1
    proper = knots[first : len(knots) - last]

    def evaluate(part: Array) -> Array:
        values: Array = BSpline.design_matrix(part, proper, degree, extrapolate=True).toarray()
        return np.pad(values, ((0, 0), (first, last))) if first or last else values

    return basis_matrix(x, len(knots) - degree - 1, evaluate)


def padded_knots(site: CallSite, x: Array, count: int, knots: Value, boundary: Value, degree: int) -> Array:
    """The interior knots, given or else `count` at quantiles, with each boundary `degree + 1` times."""

    def learn() -> Array:
        ends = extremes(x) if boundary is None else places(boundary, "The boundary knots")
        if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
            raise FormulaError("the column is constant." if boundary is None else "give two distinct boundary knots.")
        if knots is not None:
            inner = places(knots, "The knots")
            if len(inner) and not ends[0] <= inner[0] <= inner[-1] <= ends[1]:
                raise FormulaError(f"the knots must lie within the boundary, from {ends[0]:g} to {ends[1]:g}.")
        else:
            inside = x if boundary is None else x[(x >= ends[0]) & (x <= ends[1])]
            inner = quantiles(inside, np.linspace(0, 1, count + 2)[1:-1])
        return np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])

    return site.learn(learn, merges=True)


def warn_beyond(site: CallSite, x: Array, knots: Array) -> None:
    if count := int(np.count_nonzero((x < knots[0]) | (x > knots[-1]))):
        warn(
            f"{site.node.text} is extrapolated as a polynomial for {counted(count, 'row')} beyond its boundary knots "
            f"({knots[0]:g} to {knots[-1]:g}), which can go far astray. ns() continues as a straight line.",
            DataWarning,
        )


@function("bs")
def bs(
    site: CallSite,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: bool = False,
    boundary_knots: Value = None,
    *,
    include_intercept: bool = False,
    lower_bound: Value = None,
    upper_bound: Value = None,
) -> Matrix:
    """R's B-splines. The last three arguments are patsy's spellings."""
    values, order = number_column(x), whole_number("degree", degree, 1, 20)
    intercept = intercept or include_intercept
    if lower_bound is not None or upper_bound is not None:
        boundary_knots = site.learn(lambda: _bounds(extremes(values), lower_bound, upper_bound), "bounds", merges=True)
    least = order + intercept
    count = 0 if df is None or knots is not None else whole_number("df", df, least, MAX_BASIS) - least
    learnt = padded_knots(site, values, count, knots, boundary_knots, order)
    warn_beyond(site, values, learnt)
    basis = b_splines(values, learnt, order)
    return basis if intercept else Matrix.numbered(basis.values[:, 1:])


@function("ns")
def ns(
    site: CallSite,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: bool = False,
    boundary_knots: Value = None,
) -> Matrix:
    """R's natural cubic splines: the B-splines with no curvature at the boundary, and straight beyond it."""
    from scipy.interpolate import BSpline

    values, least = number_column(x), 1 + intercept
    count = 0 if df is None or knots is not None else whole_number("df", df, least, MAX_BASIS) - least
    learnt = padded_knots(site, values, count, knots, boundary_knots, 3)
    if learnt[4] == learnt[0] or learnt[-5] == learnt[-1]:
        raise FormulaError("a knot falls on the boundary, where many values are tied. Lower df, or give knots=.")
    ends, kept = learnt[[0, -1]], np.eye(len(learnt) - 4)[:, int(not intercept) :]
    curvature = BSpline(learnt, kept, 3)(ends, nu=2)
    spline = BSpline(learnt, kept @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], 3)
    slopes = spline(ends, nu=1)

    def evaluate(part: Array) -> Array:
        inside = np.clip(part, *ends)
        result: Array = spline(inside)
        beyond = np.flatnonzero(part != inside)
        excess = part[beyond] - inside[beyond]
        result[beyond] += excess[:, None] * slopes[(excess > 0).astype(int)]
        return result

    return basis_matrix(values, slopes.shape[1], evaluate)


def _bounds(seen: Array, lower: Value, upper: Value) -> tuple[float, float]:
    low = seen.min() if lower is None else places(lower, "lower_bound")[0]
    high = seen.max() if upper is None else places(upper, "upper_bound")[0]
    return float(low), float(high)


def cardinal_splines(x: Array, knots: Array, *, cyclic: bool) -> Array:
    """patsy's cubic splines, each 1 at its own knot and 0 at the others."""
    import patsy

    basis = patsy.cc if cyclic else patsy.cr
    return np.asarray(basis(x, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1]))


def centring(means: Array) -> Array:
    """Orthonormal combinations of the columns that have mean zero."""
    null_space: Array = np.linalg.qr(means[:, None], mode="complete").Q[:, 1:]
    return null_space


def _centred(site: CallSite, basis: Matrix, constraints: Any) -> Matrix:
    if one_of("constraints", constraints, [None, "center"]) is None:
        return basis
    means = site.learn(lambda: np.nanmean(basis.values, axis=0), "means")
    return Matrix.numbered((centring(means).T @ basis.values.T).T)


@function("cr", "cc")
def cubic(
    site: CallSite,
    x: Value,
    df: Value = None,
    knots: Value = None,
    lower_bound: Value = None,
    upper_bound: Value = None,
    constraints: Value = None,
) -> Matrix:
    """patsy's natural and cyclic cubic splines. Beside an intercept they need `constraints="center"`."""
    values, cyclic = number_column(x), site.node.function == "cc"

    def learn() -> Array:
        distinct = np.unique(observed(values))
        low, high = _bounds(distinct, lower_bound, upper_bound)
        if knots is not None:
            inner = np.unique(places(knots, "The knots"))
        elif df is None:
            raise FormulaError("df or knots must be given.")
        else:
            lost = cyclic + (constraints is not None)
            count = whole_number("df", df, max(1, 2 - lost), MAX_BASIS) + lost
            inside = observed(distinct[(distinct >= low) & (distinct <= high)])
            inner = np.quantile(inside, np.linspace(0, 1, count)[1:-1])
        chosen = np.concatenate([[low], inner, [high]])
        if not (np.diff(chosen) > 0).all():
            raise FormulaError(f"the knots must be distinct, and lie between the bounds {low:g} and {high:g}.")
        return chosen

    learnt = site.learn(learn)
    basis = basis_matrix(values, len(learnt) - cyclic, lambda part: cardinal_splines(part, learnt, cyclic=cyclic))
    return _centred(site, basis, constraints)


@function("te")
def te(site: CallSite, *bases: Value, constraints: Value = None, **smooth_options: Value) -> Matrix:
    """patsy's tensor product of bases, as in `te(cr(x, df=4), cc(z, df=3))`."""
    import patsy

    if smooth_options or not any(isinstance(basis, Matrix) for basis in bases) or not all(map(is_column, bases)):
        raise FormulaError("here te() multiplies bases, as in te(cr(x, df=4), cr(z, df=4)). For te(x, z), use sr.gam.")
    matrices = [as_numbers(basis).reshape(site.scope.rows, -1) for basis in bases]
    if math.prod(matrix.shape[1] for matrix in matrices) > MAX_COLUMNS:
        raise FormulaError(f"it may give at most {MAX_COLUMNS:,} columns.")
    require_columns(site.scope.rows, math.prod(matrix.shape[1] for matrix in matrices))
    return _centred(site, Matrix.numbered(np.asarray(patsy.te(*matrices))), constraints)


@function("s", "ti")
def misplaced_smooth(*arguments: Value, **options: Value) -> None:
    raise FormulaError("a smooth is a term of its own in sr.gam. For a curve in another model, use ns(x, df=4).")
