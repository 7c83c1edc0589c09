"""Other bases for curves: steps, piecewise polynomials, radial bumps and seasonal waves."""

import itertools
import math

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.options import whole_number
from statreg.formula.columns import to_datetimes
from statreg.formula.functions.splines import MAX_BASIS, b_splines, basis_matrix, padded_knots, places, warn_beyond
from statreg.formula.learning import extremes
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.values import Dates, Factor, Matrix, Value, code_type, constants, label, number_column

_PERIODS = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "quarter": 365.25 / 4, "year": 365.25}


@function("cut")
def cut(
    site: CallSite,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: bool = False,
    right: bool | None = None,
    dig_lab: Value = 3,
    ordered_result: bool = False,
) -> Factor | Array:
    """R's `cut`: a factor of intervals, missing outside the breaks. Dates' intervals are closed on the left."""
    values, dated = number_column(x), isinstance(x, Dates)
    right = not dated if right is None else right
    edges = site.learn(lambda: _edges(values, breaks), merges=True)
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        names = _interval_names(_edge_names(edges, whole_number("dig.lab", dig_lab, 1, 17), dated), right)
        if include_lowest and right:
            names[0] = "[" + names[0][1:]
        elif include_lowest:
            names[-1] = names[-1][:-1] + "]"
    else:
        names = [label(name) for name in constants(labels)]
        if len(names) != len(edges) - 1:
            raise FormulaError(f"there are {len(names)} labels for {len(edges) - 1} intervals.")
    factor = Factor(codes.astype(code_type(len(names))), tuple(names), "ordered" if ordered_result else "factor")
    return factor.recoded(list(dict.fromkeys(names)))


def _edges(values: Array, breaks: Value) -> Array:
    if len(constants(breaks)) > 1:
        edges = places(breaks, "The breaks")
        if len(np.unique(edges)) < len(edges):
            raise FormulaError("the breaks are not distinct.")
        return edges
    count, seen = whole_number("The number of intervals", constants(breaks)[0], 2, MAX_BASIS), extremes(values)
    if seen.min() == seen.max():
        raise FormulaError("the column is constant.")
    edges = np.linspace(seen.min(), seen.max(), count + 1)
    edges[[0, -1]] += np.array([-1, 1]) * np.ptp(seen) / 1000
    return edges


def _edge_names(edges: Array, least_digits: int, dated: bool) -> list[str]:
    """With as few digits as keep the edges apart."""
    if dated and np.isfinite(edges).all():
        choices = (np.datetime_as_string(to_datetimes(edges), unit).tolist() for unit in ("D", "m", "us"))
    else:
        choices = ([f"{e + 0:.{digits}g}".replace("inf", "Inf") for e in edges] for digits in range(least_digits, 18))
    return list(next(names for names in choices if len(set(names)) == len(names)))


def _interval_names(edges: list[str], right: bool) -> list[str]:
    return [f"({low},{high}]" if right else f"[{low},{high})" for low, high in itertools.pairwise(edges)]


@function("piecewise")
def piecewise(site: CallSite, x: Value, knots: Value, degree: Value = 1, continuity: Value = None) -> Matrix:
    """Polynomials between the knots, with `continuity` derivatives matching there: 0 joins them, and -1 lets them jump.

    Lines that join have one column for each piece, whose coefficient is that piece's slope.
    """
    values, order = number_column(x), whole_number("degree", degree, 0, 20)
    matching = order - 1 if continuity is None else whole_number("continuity", continuity, -1, order - 1)
    inner = np.unique(places(knots, "The knots"))
    learnt = padded_knots(site, values, 0, tuple(np.repeat(inner, order - matching).tolist()), None, order)
    if (order, matching) == (1, 0):
        lows, highs = np.append(-np.inf, inner), np.append(inner, np.inf)
        starts = np.append(learnt[0], inner)
        slopes = basis_matrix(values, len(lows), lambda part: np.clip(part[:, None], lows, highs) - starts)
        names = _edge_names(np.append(lows, np.inf), 6, False)
        return Matrix(slopes.values, tuple(f"{low} to {high}" for low, high in itertools.pairwise(names)))
    if order > 1:
        warn_beyond(site, values, learnt)
    return Matrix.numbered(b_splines(values, learnt, order).values[:, 1:])


@function("rbf")
def rbf(site: CallSite, x: Value, k: Value = 10, width: Value = None) -> Matrix:
    """Gaussian bumps at `k` evenly spaced centres. `width` is their standard deviation, by default their spacing."""
    values, count = number_column(x), whole_number("k", k, 2, MAX_BASIS)
    low, high = site.learn(lambda: extremes(values), merges=True)
    centres = np.linspace(low, high, count)
    if centres[0] == centres[-1]:
        raise FormulaError("the column is constant.")
    spread = centres[1] - centres[0] if width is None else _positive("width", width)
    return basis_matrix(values, count, lambda part: np.exp(-0.5 * np.square((part - centres[:, None]) / spread)).T)


@function("fourier")
def fourier(x: Value, period: Value, k: Value = 1) -> Matrix:
    """Sines and cosines of the first `k` harmonics. For dates, the period is in days, or a word such as "year"."""
    if isinstance(period, str) and not (isinstance(x, Dates) and period in _PERIODS):
        raise FormulaError(f"the period must be a number or, for dates, one of {', '.join(_PERIODS)}.")
    length = _PERIODS[period] if isinstance(period, str) else _positive("period", period)
    values, count = number_column(x), whole_number("k", k, 1, MAX_BASIS // 2)

    def waves(part: Array) -> Array:
        turns = np.arange(1, count + 1)[:, None] * (part % length) % length / length
        pairs = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=1).reshape(2 * count, -1)
        # A wave sampled only at its zeros must be aliased, and not fitted to rounding errors.
        return np.where(np.abs(pairs) < 1e-12, 0.0, pairs).T

    names = tuple(f"{wave}{harmonic}" for harmonic in range(1, count + 1) for wave in ("sin", "cos"))
    return Matrix(basis_matrix(values, 2 * count, waves).values, names)


def _positive(name: str, value: Value) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise FormulaError(f"{name} must be a positive number.")
    return float(value)
