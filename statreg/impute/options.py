"""The options of `mice`, checked and held as plain data."""

import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from statreg.core.errors import OptionError, did_you_mean
from statreg.core.options import one_of

METHODS = ("pmm", "normal", "stochastic", "logistic", "multinomial", "ordinal", "forest", "none")
_R_SPELLINGS = {
    "norm": "normal",
    "norm.nob": "stochastic",
    "logreg": "logistic",
    "polyreg": "multinomial",
    "polr": "ordinal",
    "rf": "forest",
    "": "none",
    None: "none",
}


@dataclass(frozen=True, kw_only=True)
class Imputer:
    """The recipe, with no data. `method` serves the columns that it suits and that `methods` does not name."""

    m: int = 20
    iterations: int = 10
    seed: int = 0
    model: str | None = None
    family: str | None = None
    link: str | None = None
    method: str | None = None
    methods: Mapping[str, str] = field(default_factory=dict)
    formulas: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    indicators: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    donors: int = 5

    def __post_init__(self) -> None:
        if self.model is None and (self.family or self.link):
            raise OptionError("family and link describe the formula in model=, so give that too.")


def method_named(name: object) -> str:
    return str(one_of("method", _R_SPELLINGS.get(name, name) if isinstance(name, str | None) else name, METHODS))


def column_list(option: str, names: Any, columns: Collection[str]) -> tuple[str, ...]:
    if not isinstance(names, Collection | None):
        raise OptionError(f"{option} must list names of columns, not {names!r}.")
    listed = (names,) if isinstance(names, str) else () if names is None else tuple(map(str, names))
    for name in listed:
        if name not in columns:
            raise OptionError(f"{option} names '{name}', which is not a column.{did_you_mean(name, columns)}")
    return listed


def by_column(option: str, given: Any, columns: Collection[str] | None, example: str) -> dict[str, Any]:
    """`columns` None lets the keys be new columns."""
    if not isinstance(given, Mapping | None):
        raise OptionError(f"{option} must be a dict keyed by column, such as {example}.")
    if columns is not None:
        column_list(option, given, columns)
    return {str(name): value for name, value in (given or {}).items()}


def texts(option: str, given: dict[str, Any]) -> dict[str, str]:
    for name, text in given.items():
        if not isinstance(text, str):
            raise OptionError(f"{option}['{name}'] must be a string, not {text!r}.")
    return given


def limits(name: str, pair: Any) -> tuple[float, float]:
    if isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(x, numbers.Real | None) for x in pair):
        low, high = (-math.inf if pair[0] is None else float(pair[0]), math.inf if pair[1] is None else float(pair[1]))
        if low < high:
            return low, high
    raise OptionError(f"bounds['{name}'] must be (low, high), with None for an open end, not {pair!r}.")
