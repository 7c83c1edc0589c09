"""Functions that learn from the training rows: summaries and scaling. Missing values are skipped."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError, is_refit
from statreg.core.options import whole_number
from statreg.formula.learning import extremes, moments, present, quantiles
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.values import Matrix, Value, constants, elementwise, number_column, one_number


def observed(value: Value) -> Array:
    """The numbers that are not missing; there must be some, and all finite."""
    numbers = present(value)
    if not numbers.size:
        raise FormulaError("every value is missing.")
    return numbers


def _median(x: Value) -> float:
    return float(quantiles(x, [0.5])[0])


_SUMMARIES: dict[tuple[str, ...], Callable[[Value], Any]] = {
    ("mean", "np.mean"): lambda x: moments(x).mean,
    ("median", "np.median"): _median,
    ("sum", "np.sum"): lambda x: moments(x).total,
    ("var",): lambda x: moments(x).variance(),
    ("sd",): lambda x: math.sqrt(moments(x).variance()),
    ("np.var",): lambda x: moments(x).variance(0),
    ("np.std",): lambda x: math.sqrt(moments(x).variance(0)),
    ("IQR",): lambda x: np.diff(quantiles(x, [0.25, 0.75]))[0],
    ("mad",): lambda x: 1.4826 * _median(elementwise(lambda x, middle: np.abs(x - middle), x, _median(x))),
}


def _summary(summarise: Callable[[Value], Any]) -> Callable[..., float]:
    return lambda site, x, *, na_rm=True: site.learn(lambda: float(summarise(x)), merges=True)


def _extreme(summarise: Callable[[Any], Any]) -> Callable[..., float]:
    return lambda site, *values, na_rm=True: site.learn(
        lambda: float(summarise([extremes(value) for value in values])), merges=True
    )


for _names, _summarise in _SUMMARIES.items():
    function(*_names)(_summary(_summarise))
function("min", "np.min")(_extreme(np.min))
function("max", "np.max")(_extreme(np.max))


@function("range")
def range_(site: CallSite, x: Value, *, na_rm: bool = True) -> Value:
    return site.learn(lambda: tuple(extremes(x).tolist()), merges=True)


@function("quantile")
def quantile(site: CallSite, x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True) -> Value:
    values = site.learn(lambda: tuple(quantiles(x, constants(probs)).tolist()), merges=True)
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
    spread = site.learn(lambda: math.sqrt(moments(x).variance(whole_number("ddof", ddof, 0))), "spread", merges=True)
    return _scaled(site, x, center, spread if rescale else False, ddof)


def _scaled(site: CallSite, x: Value, center: Value, scale: Value, ddof: int) -> Value:
    def learn_one(column: Array) -> tuple[float, float]:
        seen = moments(column)
        middle = seen.mean if center is True else one_number("center", center)
        if scale is True and seen.least == seen.most and (center is True or seen.least == middle):
            if is_refit():
                return middle, 1.0
            raise FormulaError("the column is constant, so it cannot be scaled.")
        squares = seen.squares + seen.size * (seen.mean - middle) ** 2
        spread = math.sqrt(squares / max(seen.size - ddof, 1)) if scale is True else scale
        return middle, 1.0 if scale is False else float(constants(spread)[0])

    columns = list(x.values.T) if isinstance(x, Matrix) else [number_column(x)]
    middles, spreads = np.array(site.learn(lambda: tuple(map(learn_one, columns)), merges=True)).T
    return elementwise(lambda x: (x - middles) / spreads, x)
