"""Units and periods: where each row stands in a panel, and which row lies some periods before it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, counted, listing
from statreg.formula.columns import parse_dates, to_datetimes
from statreg.formula.scope import Scope
from statreg.formula.syntax import Node
from statreg.formula.values import Column, Dates, Factor, as_numbers, is_number

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d.*)?")


@dataclass(frozen=True)
class Clock:
    """Turns times into whole periods: `(reading - origin) / step`, where `scale` says how a time is read."""

    scale: str
    origin: float = 0.0
    step: float = 1.0
    levels: tuple[str, ...] = ()

    def periods(self, times: Column) -> Array:
        """NaN where the time is missing or falls between periods."""
        if self.levels and isinstance(times, Factor):
            return times.recoded(self.levels).lookup(np.arange(len(self.levels)))
        exact = (_readings(_as_time(times), self.scale) - self.origin) / self.step
        return np.where(np.abs(exact - np.rint(exact)) < 0.02, np.rint(exact), np.nan)


def learn_clock(node: Node, times: Column) -> Clock:
    """The step is the longest that every time keeps to: a year, two years, a month, a week or a weekday."""
    times = _as_time(times)
    if isinstance(times, Factor):
        sortable = all(re.match(r"\d{4}", level) and len(level) == len(times.levels[0]) for level in times.levels)
        if times.kind == "text" and not sortable:
            raise DataError(
                f"The time '{node.label}' is text such as {listing(times.levels, 3)}, whose order is unknown. "
                "Give it as numbers, dates or a categorical."
            )
        return Clock("levels", levels=times.levels)
    seen = np.sort(pd.Series(as_numbers(times)).dropna().unique())
    scale = _calendar(seen) if isinstance(times, Dates) else "numbers"
    readings = np.unique(_readings(Dates(seen), scale))
    gaps = np.diff(readings)
    if not len(gaps):
        return Clock(scale, float(readings.sum()))
    step = float(np.gcd.reduce(gaps.astype(np.int64)) if (gaps == np.rint(gaps)).all() else gaps.min())
    span = readings[-1] - readings[0]
    # Taken over the whole span, a step such as 1/12 keeps its digits.
    clock = Clock(scale, float(readings[0]), span / np.rint(np.rint(gaps / step).sum()))
    if np.isnan(clock.periods(Dates(seen))).any():
        raise DataError(f"The time '{node.label}' moves in no regular step. Number the periods 1, 2, 3, ...")
    return clock


def _as_time(times: Column) -> Column:
    """Labels that spell numbers or dates are those, so that a gap among them shows."""
    if isinstance(times, Factor) and all(map(is_number, times.levels)):
        return times.lookup([float(level) for level in times.levels])
    if isinstance(times, Factor) and all(map(_ISO_DATE.fullmatch, times.levels)):
        return Dates(times.lookup(parse_dates(times.levels)))
    return times


def _calendar(days: Array) -> str:
    if (days != np.rint(days)).any():
        return "seconds"
    gaps = np.diff(days)
    # Dates a month or more apart count months, unless they keep to a cycle of four weeks.
    if gaps.min(initial=np.inf) >= 26 and (gaps % 28).any():
        return "months"
    return "weekdays" if np.is_busday(to_datetimes(days).astype("datetime64[D]")).all() else "numbers"


def _readings(times: Column, scale: str) -> Array:
    numbers = as_numbers(times)
    if scale in ("numbers", "seconds"):
        return numbers if scale == "numbers" else np.rint(numbers * 86_400)
    dates = to_datetimes(np.nan_to_num(numbers)).astype("datetime64[D]")
    counts = dates.astype("datetime64[M]").astype(float) if scale == "months" else np.busday_count("1970-01-01", dates)
    return np.where(np.isnan(numbers), np.nan, counts)


@dataclass(frozen=True, eq=False)
class Positions:
    """Each row's unit, or -1, and its period, or NaN."""

    units: Array
    periods: Array

    def take(self, rows: Array | None) -> "Positions":
        return self if rows is None else Positions(self.units[rows], self.periods[rows])

    def before(self, steps: int) -> Array:
        """For each row, the row of its unit that many periods earlier, or -1."""
        known = np.flatnonzero((self.units >= 0) & ~np.isnan(self.periods))
        found = np.full(len(self.units), -1)
        if len(known):
            periods = self.periods[known].astype(np.int64)
            keys = self.units[known].astype(np.int64) * (np.ptp(periods) + abs(steps) + 1) + periods
            order = np.argsort(keys, kind="stable")
            ordered = keys[order]
            at = np.minimum(np.searchsorted(ordered, ordered - steps), len(keys) - 1)
            found[known[order]] = np.where(ordered[at] == ordered - steps, known[order[at]], -1)
        return found

    def refuse_repeats(self, unit: Node | None, time: Node) -> None:
        first = self.before(0)
        if repeats := int(np.count_nonzero((first >= 0) & (first != np.arange(len(first))))):
            index = listing(node.label for node in (unit, time) if node is not None)
            hint = " If the data holds several series, name them with unit=." if unit is None else ""
            raise DataError(
                f"{counted(repeats, 'row')} of the data repeat another's {index}. Each must be unique.{hint}"
            )


def locate(scope: Scope, unit: Node | None, time: Node) -> Positions:
    """The clock is learnt from the training rows, so that a period is as long in new rows."""
    times, key = scope.column(time), f"(clock) {time.text}"
    if key not in scope.memory.state:
        scope.memory.state[key] = learn_clock(time, times)
    units = np.zeros(scope.rows, dtype=np.intp) if unit is None else scope.factor(unit).codes
    return Positions(units, scope.memory.state[key].periods(times))
