"""Functions that learn from the training rows: summaries, scaling and polynomials. Missing values are skipped."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError, is_refit
from statreg.core.options import whole_number
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.terms import MAX_COLUMNS
from statreg.formula.values import Matrix, Value, as_numbers, constants, elementwise, is_column, number_column


def observed(value: Value) -> Array:
    """The numbers that are not missing; there must be some, and all finite."""
    numbers = as_numbers(value).ravel()
    if not np.isfinite(numbers).all():
        numbers = numbers[~np.isnan(numbers)]
        if np.isinf(numbers).any():
            raise FormulaError("some values are infinite.")
    if not numbers.size:
        raise FormulaError("every value is missing.")
    return numbers


def _variance(x: Array) -> float:
    return float(np.square(x - x.mean()).sum() / np.float64(len(x) - 1))


_SUMMARIES: dict[tuple[str, ...], Callable[[Array], Any]] = {
    ("mean", "np.mean"): np.mean,
    ("median", "np.median"): np.median,
    ("sum", "np.sum"): np.sum,
    ("var",): _variance,
    ("sd",): lambda x: math.sqrt(_variance(x)),
    ("np.var",): np.var,
    ("np.std",): np.std,
    ("IQR",): lambda x: np.diff(np.quantile(x, [0.25, 0.75]))[0],
    ("mad",): lambda x: 1.4826 * np.median(np.abs(x - np.median(x))),
}


def _summary(summarise: Callable[[Array], Any]) -> Callable[..., float]:
    return lambda site, x, *, na_rm=True: site.learn(lambda: float(summarise(observed(x))))


def _extreme(summarise: Callable[[Any], Any]) -> Callable[..., float]:
    return lambda site, *values, na_rm=True: site.learn(
        lambda: float(summarise([summarise(observed(value)) for value in values]))
    )


for _names, _summarise in _SUMMARIES.items():
    function(*_names)(_summary(_summarise))
function("min", "np.min")(_extreme(np.min))
function("max", "np.max")(_extreme(np.max))


@function("range")
def range_(site: CallSite, x: Value, *, na_rm: bool = True) -> Value:
    return site.learn(lambda: (float(observed(x).min()), float(observed(x).max())))


@function("quantile")
def quantile(site: CallSite, x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True) -> Value:
    values = site.learn(lambda: tuple(np.quantile(observed(x), constants(probs)).tolist()))
    return values if isinstance(probs, tuple) else values[0]


@function("scale")
def scale(site: CallSite, x: Value, center: Value = True, scale: Value = True) -> Value:
    return _scaled(site, x, center, scale, ddof=1)


@function("center")
def center(site: CallSite, x: Value) -> Value:
    return _scaled(site, x, True, False, ddof=0)


@function("standardize")
def standardize(site: CallSite, x: Value, center: bool = True, rescale: bool = True, ddof: int = 0) -> Value:
    """patsy's spelling, which divides by n and takes the spread about the mean even when it does not centre."""
    spread = site.learn(lambda: float(observed(x).std(ddof=whole_number("ddof", ddof, 0))), "spread")
    return _scaled(site, x, center, spread if rescale else False, ddof)


def _scaled(site: CallSite, x: Value, center: Value, scale: Value, ddof: int) -> Value:
    def learn_one(column: Array) -> tuple[float, float]:
        seen = observed(column)
        middle = float(seen.mean()) if center is True else float(constants(center)[0])
        if scale is True and seen.min() == seen.max() and (center is True or seen[0] == middle):
            if is_refit():
                return middle, 1.0
            raise FormulaError("the column is constant, so it cannot be scaled.")
        spread = math.sqrt(np.square(seen - middle).sum() / max(len(seen) - ddof, 1)) if scale is True else scale
        return middle, 1.0 if scale is False else float(constants(spread)[0])

    columns = list(x.values.T) if isinstance(x, Matrix) else [number_column(x)]
    middles, spreads = np.array(site.learn(lambda: tuple(map(learn_one, columns)))).T
    return elementwise(lambda x: (x - middles) / spreads, x)


@function("poly", "polym")
def poly(site: CallSite, *arguments: Value, degree: Value = 1, raw: bool = False, x: Value = None) -> Value:
    """Orthogonal or raw polynomials. With several columns, all products up to that total degree."""
    given = [*arguments] if x is None else [x, *arguments]
    if len(given) == 2 and not is_column(given[1]):
        given, degree = given[:1], given[1]
    columns = [c for value in given for c in (value.values.T if isinstance(value, Matrix) else [number_column(value)])]
    order = whole_number("The degree", degree, 1, 100)
    if not columns or math.comb(len(columns) + order, order) > MAX_COLUMNS:
        raise FormulaError(f"it needs a column, and may give at most {MAX_COLUMNS:,}.")
    bases = [
        np.array([column**k for k in range(1, order + 1)]).T if raw else _orthogonal(site, column, order, str(i))
        for i, column in enumerate(columns)
    ]
    if len(bases) == 1:
        return Matrix.numbered(bases[0])
    # Each multiset of columns is one product. R lists them with the first column's power varying fastest.
    choices = (c for k in range(1, order + 1) for c in itertools.combinations_with_replacement(range(len(bases)), k))
    powers = sorted((tuple(map(choice.count, range(len(bases)))) for choice in choices), key=lambda p: p[::-1])
    products = [math.prod(basis[:, k - 1] for basis, k in zip(bases, power, strict=True) if k) for power in powers]
    return Matrix(np.array(products).T, tuple(".".join(map(str, power)) for power in powers))


def _orthogonal(site: CallSite, x: Array, degree: int, part: str) -> Array:
    from formulaic.transforms import poly as orthogonal_polynomials

    def learn() -> dict[str, Any]:
        seen = observed(x)
        distinct = len(np.unique(seen[:1000]))
        if distinct <= degree and (distinct := len(np.unique(seen))) <= degree:
            raise FormulaError(f"the degree must be less than the number of distinct values, which is {distinct}.")
        # Standardising changes no result, and keeps high powers of large values in range.
        middle, spread = float(seen.mean()), float(seen.std())
        state: dict[str, dict[int, float]] = {}
        orthogonal_polynomials((seen - middle) / spread, degree, _state=state)
        recurrence = {key: [float(values[k]) for k in sorted(values)] for key, values in state.items()}
        return {"middle": middle, "spread": spread, "recurrence": recurrence}

    learnt = site.learn(learn, part)
    state = {key: dict(enumerate(values)) for key, values in learnt["recurrence"].items()}
    return np.asarray(orthogonal_polynomials((x - learnt["middle"]) / learnt["spread"], degree, _state=state))
