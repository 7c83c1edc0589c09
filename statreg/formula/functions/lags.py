"""`lag`, `lead` and `diff`, which stay inside a unit and count periods, never rows."""

from dataclasses import replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.options import whole_number
from statreg.formula.columns import from_series, to_series
from statreg.formula.parser import parse
from statreg.formula.periods import locate
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.syntax import Node
from statreg.formula.values import Column, Dates, Factor, Matrix, Value, as_numbers, constants, elementwise

MOST_SHIFTS = 500


@function("lag", quoted=["x", "unit", "time"])
def lag(site: CallSite, x: Node, k: Value = 1, *, unit: Node | None = None, time: Node | None = None) -> Column:
    """Several `k` give a column each."""
    return _shifts(site, x, k, 1, unit, time)


@function("lead", quoted=["x", "unit", "time"])
def lead(site: CallSite, x: Node, k: Value = 1, *, unit: Node | None = None, time: Node | None = None) -> Column:
    return _shifts(site, x, k, -1, unit, time)


@function("diff", quoted=["x", "unit", "time"])
def diff(site: CallSite, x: Node, lag: Value = 1, *, unit: Node | None = None, time: Node | None = None) -> Value:
    return elementwise(np.subtract, site.scope.column(x), _shifts(site, x, lag, 1, unit, time))


def _shifts(site: CallSite, x: Node, k: Value, sign: int, unit: Node | None, time: Node | None) -> Column:
    if time is None and "index" not in site.scope.memory.settings:
        raise FormulaError(
            f"outside sr.panel it needs the time column: {site.node.function}({x.text}, time = year), with "
            "unit = firm too if the data holds several series."
        )
    if time is None:
        own_unit, time = map(parse, site.scope.memory.settings["index"])
        unit = unit or own_unit
    if len(constants(k)) > MOST_SHIFTS:
        raise FormulaError(f"it gives a column for each number of periods, and at most {MOST_SHIFTS}.")
    steps = [whole_number("The number of periods", each, -(10**6), 10**6) for each in constants(k)]
    columns = [_shifted(site, x, sign * each, unit, time) for each in steps]
    if len(columns) == 1:
        return columns[0]
    return Matrix(np.array([as_numbers(column) for column in columns]).T, tuple(map(str, steps)))


def _shifted(site: CallSite, x: Node, steps: int, unit: Node | None, time: Node) -> Column:
    """The result rides along with the training rows, so that it outlasts the rows it was read from."""
    scope, name = site.scope, f"(lag {steps} of {x.text} by {unit} and {time})"
    if name in scope.column_names:
        return from_series(scope.series(name))
    positions = locate(scope, unit, time)
    positions.refuse_repeats(unit, time)
    column = _from_rows(scope.column(x), positions.before(steps))
    if scope.fitting and not isinstance(column, Matrix):
        scope.data = scope.data.assign(**{name: to_series(column).array})
    return column


def _from_rows(column: Column, rows: Array) -> Column:
    """Row -1 is missing."""
    if isinstance(column, Factor):
        return replace(column, codes=np.append(column.codes, np.int8(-1))[rows])
    numbers = as_numbers(column)[rows]
    numbers[rows < 0] = np.nan
    if isinstance(column, Matrix):
        return Matrix(np.asfortranarray(numbers), column.suffixes)
    return Dates(numbers) if isinstance(column, Dates) else numbers
