"""Changes of scale and shape that are learnt from the training rows. Missing values stay missing."""

from collections.abc import Callable

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError, is_refit
from statreg.core.options import one_of
from statreg.formula.functions.summaries import observed, scale
from statreg.formula.learning import extremes, quantiles
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.values import Value, as_numbers, constants, number_column, one_number

MAX_QUANTILES = 1000
MAX_POWER = 5


def _varying(x: Array) -> Array:
    """In a fold a column may be constant by chance, and then comes out as a constant."""
    seen = observed(x)
    if seen.min() == seen.max() and not is_refit():
        raise FormulaError("the column is constant, so it cannot be scaled.")
    return seen


@function("minmax")
def minmax(site: CallSite, x: Value) -> Array:
    """The training rows span 0 to 1; new rows may fall outside."""
    numbers = number_column(x)
    low, high = site.learn(lambda: tuple(_varying(extremes(numbers)).tolist()), merges=True)
    return np.asarray((numbers - low) / (high - low or 1))


@function("robust_scale")
def robust_scale(site: CallSite, x: Value) -> Array:
    """Less the median, over the interquartile range."""
    numbers = number_column(x)

    def learn() -> tuple[float, float]:
        seen = _varying(numbers)
        low, middle, high = np.quantile(seen, [0.25, 0.5, 0.75])
        # A column that is mostly one value has no interquartile range, yet must still lose its units.
        return float(middle), float(high - low or (seen - middle).std() or 1)

    middle, spread = site.learn(learn)
    return (numbers - middle) / spread


@function("quantile_scale")
def quantile_scale(site: CallSite, x: Value, to: str = "uniform") -> Array:
    """Each value's place among the training rows, from 0 to 1 or as a normal score. Ties share their middle place."""
    one_of("to", to, ["uniform", "normal"])
    numbers = number_column(x)

    def learn() -> tuple[Array, Array, int]:
        ordered = np.sort(_varying(numbers))
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), MAX_QUANTILES)).astype(int)])
        places = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right") - 1) / 2
        return knots, places, len(ordered)

    knots, places, count = site.learn(learn)
    place: Array = np.interp(numbers, knots, places)
    if to == "uniform":
        return place / max(count - 1, 1)
    from scipy.special import ndtri

    return np.asarray(ndtri((place + 0.5) / count))


@function("winsorize", "winsorise")
def winsorize(site: CallSite, x: Value, probs: Value = 0.05) -> Array:
    """Clip at the training rows' quantiles: a share for each tail, or the two probabilities."""
    given = as_numbers(constants(probs)).tolist()
    limits = (given[0], 1 - given[0]) if len(given) == 1 else given
    if len(limits) != 2 or not 0 <= limits[0] < limits[1] <= 1:
        raise FormulaError("probs must be a share below 0.5 for each tail, or two limits such as c(0.01, 0.99).")
    numbers = number_column(x)
    low, high = site.learn(lambda: tuple(quantiles(numbers, limits).tolist()), merges=True)
    return np.asarray(np.clip(numbers, low, high))


@function("box_cox", "boxcox")
def box_cox(site: CallSite, x: Value, lambda_: float | None = None) -> Array:
    numbers = number_column(x)
    if (numbers <= 0).any():
        raise FormulaError(f"values must be above zero, and the least is {np.nanmin(numbers):g}. Use yeo_johnson().")
    return _power_scaled(site, np.log(numbers), lambda_, drop=0)


@function("yeo_johnson", "yeojohnson")
def yeo_johnson(site: CallSite, x: Value, lambda_: float | None = None) -> Array:
    numbers = number_column(x)
    return _power_scaled(site, np.copysign(np.log1p(np.abs(numbers)), numbers), lambda_, drop=2)


def _power_scaled(site: CallSite, logs: Array, power: float | None, drop: int) -> Array:
    """Standardised after the transformation, whose power is by default the likeliest under a normal model.

    As a function of the log t, either transformation has slope exp(rate × t), where the rate is the power, less
    `drop` below zero. Integrating from the middle of the data keeps the digits that x^power − 1 loses for years.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import exprel

    def log_slope(t: Array | float, power: float) -> Array:
        return np.asarray(power * t - drop * np.minimum(t, 0))

    def transformed(t: Array, power: float, middle: float) -> Array:
        total = np.zeros(len(t))
        for side, rate in ((np.maximum, power), (np.minimum, power - drop)):
            start = side(middle, 0)
            if (length := side(t, 0) - start).any():
                total += np.exp(rate * start - log_slope(middle, power)) * length * exprel(rate * length)
        return total

    def learn() -> dict[str, float]:
        seen = _varying(logs)
        middle = float(np.median(seen))

        def misfit(power: float) -> float:
            jacobian = log_slope(seen, power).mean() - log_slope(middle, power)
            return float(np.log(transformed(seen, power, middle).var()) / 2 - jacobian)

        best = None if power is None else one_number("lambda", power)
        if best is None:
            best = minimize_scalar(misfit, bounds=(-MAX_POWER, MAX_POWER), options={"xatol": 1e-8}).x
        values = transformed(seen, best, middle)
        spread = float(values.std(ddof=1)) if len(values) > 1 else 0.0
        return {"power": float(best), "middle": middle, "mean": float(values.mean()), "sd": spread}

    learnt = site.learn(learn)
    return (transformed(logs, learnt["power"], learnt["middle"]) - learnt["mean"]) / (learnt["sd"] or 1)


_SCALERS: dict[str, Callable[[CallSite, Value], Value]] = {
    "none": lambda site, x: number_column(x),
    "standard": scale,
    "minmax": minmax,
    "robust": robust_scale,
    "quantile": quantile_scale,
    "normal": lambda site, x: quantile_scale(site, x, "normal"),
    "yeo_johnson": yeo_johnson,
    "box_cox": box_cox,
}


@function("rescale")
def rescale(site: CallSite, x: Value, method: str = "minmax") -> Value:
    """Any scaler by name, so that the choice can be tuned."""
    return _SCALERS[one_of("method", method, _SCALERS)](site, x)
