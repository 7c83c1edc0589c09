"""Evaluate an expression against a table."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FormulaError, did_you_mean, holding, listing
from statreg.core.partitions import as_partition, in_partition
from statreg.formula import operators
from statreg.formula.columns import as_factor, factor_from_series, from_series, parse_dates, rounding_noise
from statreg.formula.context import ACROSS_ROWS, ContextCall, constant_from, fingerprint
from statreg.formula.functions import find_function, function_names
from statreg.formula.learning import Ledger, level_rows, over_rows, stacked
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary, ungroup
from statreg.formula.values import (
    Column,
    Dates,
    Factor,
    Value,
    as_numbers,
    is_column,
    is_logical,
    is_number,
    missing_rows,
)
from statreg.io.frames import HIDDEN, known_columns

T = TypeVar("T")

# Functions that read other rows than their own.
SHIFTS = ("lag", "diff", "lead")
CONSTANTS = {"pi": math.pi, "T": True, "F": False}
CONSTANTS |= {f"np.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")}


@dataclass(eq=False)
class Memory:
    """What evaluating a formula on the training rows learnt. All but `context` is plain data.

    `state` is keyed by a call's text. `columns` holds each column's kind, or a categorical's levels, so that new
    data can be read the same way. `settings` are the model's facts that a function may need, such as a panel's index.
    """

    context: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str | tuple[str, tuple[str, ...]]] = field(default_factory=dict)


@dataclass(frozen=True)
class CallSite:
    """What a formula function may know about the call that reached it."""

    scope: "Scope"
    node: Call

    def learn(
        self, compute: Callable[[], T], part: str = "", *, merges: bool = False, levels: Factor | None = None
    ) -> T:
        """`compute()` when fitting, and the same value ever after. It must give plain data, and not one item a row.

        A call that learns several things names each with `part`. A Dask frame is refused unless `compute` reads the
        rows only through `formula.learning`, and so `merges`, or reads nothing but the `levels` of a factor.
        """
        state, key, ledger = self.scope.memory.state, self.node.text + part, self.scope.ledger
        if key in state:
            pass
        elif not in_partition():
            state[key] = compute()
        elif ledger is None or not (merges or levels):
            raise FormulaError("this cannot be learnt from a Dask frame's partitions. Compute the column beforehand.")
        else:
            with ledger.learning(key):
                state[key] = compute() if levels is None else self._from_levels(levels)[key]
        learnt: T = state[key]
        return learnt

    def _from_levels(self, factor: Factor) -> dict[str, Any]:
        """What this call learns from a table with a row of each level of every partition."""
        scope = self.scope
        rows = over_rows(
            lambda: scope.data[scope.sources(self.node)].take(level_rows(factor).to_numpy()),
            lambda first, second: stacked(first, second).drop_duplicates(),
        )
        memory = Memory(scope.memory.context, state=dict(scope.memory.state))
        with as_partition(False), holding():
            Scope(rows, memory).evaluate(self.node)
        return memory.state


class _LocatedError(FormulaError):
    """Already names the part of the formula at fault."""


@dataclass(eq=False)
class Scope:
    """`fitting` is True for a model's own rows, whose `response` is known, and False for rows to predict."""

    data: pd.DataFrame
    memory: Memory
    fitting: bool = True
    response: Node | None = None
    subset: str | None = None
    weights: str | None = None
    ledger: Ledger | None = None
    _values: dict[str, Value] = field(default_factory=dict)
    _series: dict[str, pd.Series] = field(default_factory=dict)

    @cached_property
    def rows(self) -> int:
        return len(self.data)

    @cached_property
    def column_names(self) -> frozenset[str]:
        return frozenset(self.data.columns.tolist())

    def series(self, name: str) -> pd.Series:
        if name not in self._series:
            series = self.data[name]
            if series.ndim > 1:
                raise DataError(f"The data has {series.shape[1]} columns named '{name}'. Rename all but one.")
            self._series[name] = series
        return self._series[name]

    def sources(self, node: Node) -> list[str]:
        """The columns that an expression reads."""
        return [name for name in node.names() if name in self.column_names]

    def noise(self, node: Node) -> float:
        return max((rounding_noise(self.series(name)) for name in self.sources(node)), default=0.0)

    def column(self, node: Node) -> Column:
        """A value for each row; a lone constant is repeated."""
        value = self.evaluate(node)
        if isinstance(value, int | float):
            return np.full(self.rows, float(value))
        if not is_column(value):
            raise FormulaError(f"'{node.text}' does not give a value for each row.")
        column: Column = value
        return column

    def remember(self, node: Node) -> None:
        """Evaluate an expression now, for later use."""
        self._values[node.text] = self.evaluate(node)

    def subset_rows(self) -> Array:
        """Which rows lie within the model's subset."""
        if self.subset is None:
            return np.ones(self.rows, dtype=bool)
        value = self.evaluate(parse(self.subset))
        if not is_logical(value):
            raise FormulaError(f"subset must be true or false for each row, as in \"x > 0\"; '{self.subset}' is not.")
        return np.broadcast_to(as_numbers(value) == 1, self.rows).copy()

    def row_weights(self) -> Array:
        """The model's weights, with zero outside its subset or where the weight is missing."""
        weights = 1.0 if self.weights is None else as_numbers(self.column(parse(self.weights)))
        return np.where(self.subset_rows() & ~np.isnan(weights), weights, 0.0)

    def factor(self, node: Node) -> Factor:
        """Any column or expression as a grouping."""
        node = ungroup(node)
        if isinstance(node, Name) and node.name in self.column_names and self.series(node.name).dtype.kind in "fiu":
            self.memory.columns.setdefault(node.name, "any")
            return factor_from_series(self.series(node.name))
        return as_factor(self.column(node))

    def evaluate(self, node: Node) -> Value:
        if isinstance(node, Literal):
            return node.value
        if node.text in self._values:
            return self._values[node.text]
        if isinstance(node, Name):
            value = self._values[node.text] = self._look_up(node.name)
            return value
        try:
            if isinstance(node, Call):
                return self._call(node)
            if isinstance(node, Group):
                return self.evaluate(node.children[0])
            if isinstance(node, Unary):
                return operators.unary(node.operator, self.evaluate(node.children[0]))
            if not isinstance(node, Chain):
                raise _LocatedError("'.' stands for the other columns only as a term, not inside an expression.")
            value = self.evaluate(node.children[0])
            for operator, operand in zip(node.operators, node.children[1:], strict=True):
                value = operators.binary(operator, value, self.evaluate(operand))
            return value
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, _LocatedError | DataError):
                raise
            raise _LocatedError(f"In {node.text}: {error}") from error

    def _look_up(self, name: str) -> Value:
        if name in self.memory.columns:
            if name not in self.column_names:
                hint = did_you_mean(name, known_columns(self.data))
                raise DataError(f"The data has no column '{name}', which the model needs.{hint}")
            return self._like_training(name, from_series(self.series(name)))
        # A name that was a constant when fitting stays one, whatever columns the new rows bring.
        if name in self.column_names and (self.fitting or not (name in self.memory.context or name in CONSTANTS)):
            column = from_series(self.series(name))
            self.memory.columns[name] = _kind(column)
            return column
        if name in self.memory.context:
            return constant_from(self.memory.context[name], name)
        if name in CONSTANTS:
            return CONSTANTS[name]
        columns = known_columns(self.data)
        hint = did_you_mean(name, columns) or f" The columns are {listing(columns, 12) or 'none'}."
        if name in self.data.index.names:
            hint = " It is in the index, so call .reset_index() first."
        elif HIDDEN.fullmatch(name):
            hint = f" The fit's {name.strip('(=)').split()[0]} came as an array, so other data needs its own."
        elif "file" in self.data.attrs and "Did you" not in hint:
            hint += " If the file's column names are in another row, give it as header=."
        raise _LocatedError(f"There is no column '{name}' in the data.{hint}")

    def _like_training(self, name: str, column: Column) -> Column:
        """Read a column as the training rows were read."""
        trained, found = self.memory.columns[name], _kind(column)
        if trained == "any" and self.fitting:
            self.memory.columns[name] = trained = found
        if trained in (found, "any"):
            return column
        if isinstance(trained, tuple) or trained == "text":
            factor = as_factor(column)
            known: tuple[str, ...] = trained[1] if isinstance(trained, tuple) else tuple(sorted(factor.levels))
            kind: Any = trained[0] if isinstance(trained, tuple) else "text"
            levels = tuple(dict.fromkeys([*known, *factor.levels]))
            return Factor(factor.recoded(levels).codes, levels, kind)
        if missing_rows(column).all():
            blank = np.full(self.rows, np.nan)
            return (
                Dates(blank)
                if trained == "dates"
                else operators.binary("!=", blank, 0)
                if trained == "logical"
                else blank
            )
        if trained == "dates" and isinstance(column, Factor):
            return Dates(column.lookup(parse_dates(column.levels)))
        if trained == "logical" and isinstance(column, np.ndarray) and np.isin(column[~np.isnan(column)], (0, 1)).all():
            return as_factor(operators.binary("!=", column, 0))
        if trained == "numbers" and isinstance(column, Factor):
            if column.kind == "logical":
                return column.lookup([0, 1])
            if all(map(is_number, column.levels)):
                return column.lookup([float(level) for level in column.levels])
        shown = f"values such as {listing(column.levels, 3)}" if isinstance(column, Factor) else found
        raise DataError(f"Column '{name}' held {trained} when the model was fitted, but now holds {shown}.")

    def _call(self, node: Call) -> Value:
        if callable(self.memory.context.get(node.function)):
            return self._call_context(node)
        function = find_function(node.function)
        if function is None:
            hint = did_you_mean(node.function, function_names())
            raise _LocatedError(f"'{node.function}' is not a formula function.{hint} Pass your own in context={{...}}.")
        if node.function in SHIFTS and in_partition():
            raise FormulaError("the row that it needs may lie in another partition. Compute the column beforehand.")
        extra, named = [], {}
        for parameter, argument in zip(function.match(node.keywords), node.children, strict=True):
            value = argument if parameter in function.quoted else self.evaluate(argument)
            if parameter is None:
                extra.append(value)
            else:
                named[parameter] = value
        site = [CallSite(self, node)] if function.wants_site else []
        return function.implementation(*site, *extra, **named)

    def _call_context(self, node: Call) -> Value:
        call = ContextCall(self.memory.context[node.function], node, [self.evaluate(child) for child in node.children])
        result, key = call.result(self.rows), node.text + ACROSS_ROWS
        if self.fitting and not call.goes_by_row(result, self.rows):
            self.memory.state[key] = fingerprint(result)
        elif key in self.memory.state and not self.fitting and self.memory.state[key] != fingerprint(result):
            raise FormulaError(
                "a row's value depends on the other rows, so these rows would not be treated as the training rows "
                f"were. Pass in what it should learn, as in {node.function}(x, mean(x))."
            )
        return result


def _kind(column: Column) -> str | tuple[str, tuple[str, ...]]:
    if isinstance(column, Factor):
        return column.kind if column.kind in ("text", "logical") else (column.kind, column.levels)
    return "dates" if isinstance(column, Dates) else "numbers"
