"""Parts of a date."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.formula.columns import parse_dates, to_datetimes
from statreg.formula.registry import function
from statreg.formula.values import Dates, Factor, Value, as_numbers, constants, is_column

_PARTS: dict[tuple[str, ...], Callable[[pd.DatetimeIndex], Any]] = {
    ("year",): lambda dates: dates.year,
    ("quarter",): lambda dates: dates.quarter,
    ("month",): lambda dates: dates.month,
    ("week", "isoweek"): lambda dates: dates.isocalendar()["week"].astype(float),
    ("day", "mday"): lambda dates: dates.day,
    ("yday",): lambda dates: dates.day_of_year,
    # ISO 8601: Monday is 1 and Sunday is 7.
    ("weekday",): lambda dates: dates.day_of_week + 1,
    ("hour",): lambda dates: dates.hour,
    ("minute",): lambda dates: dates.minute,
}


@function("as.Date")
def as_date(x: Value) -> Value:
    if isinstance(x, Factor):
        return Dates(np.floor(x.lookup(parse_dates(x.levels))))
    if is_column(x):
        return Dates(np.floor(as_numbers(x)))
    days = parse_dates(constants(x)).tolist()
    return tuple(days) if isinstance(x, tuple) else days[0]


def _date_part(extract: Callable[[pd.DatetimeIndex], Any]) -> Callable[[Value], Array]:
    def part(x: Value) -> Array:
        if not isinstance(x, Dates | Factor):
            raise FormulaError("a column of dates is needed.")
        if isinstance(x, Factor):
            return x.lookup(part(Dates(parse_dates(x.levels))))
        # Dates repeat, so work on the distinct ones.
        codes, days = pd.factorize(x.days)
        parts: Array = np.append(np.asarray(extract(pd.DatetimeIndex(to_datetimes(days))), dtype=float), np.nan)[codes]
        return parts

    return part


for _names, _extract in _PARTS.items():
    function(*_names)(_date_part(_extract))
