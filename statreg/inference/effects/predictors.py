"""The data columns that a model reads, and the values at which effects hold them."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, StatregError, UnsupportedError, did_you_mean, listing
from statreg.core.tabular import array_of, frame_of
from statreg.formula.coding import FactorCoding
from statreg.formula.columns import factor_from_series, from_series, parse_dates, to_datetimes
from statreg.formula.parser import parse, parse_expression
from statreg.formula.scope import SHIFTS
from statreg.formula.syntax import Node
from statreg.formula.values import LOGICAL_LEVELS, Factor, as_numbers, label

# A column that is both a number and a factor, as a date is in `date + factor(weekday(date))`, is averaged over
# this many of its values at most.
MOST_DISTINCT = 2000
# These read a column of numbers as labels.
_AS_FACTOR = {"factor", "as.factor", "ordered", "as.ordered", "C", "relevel", "droplevels", "interaction"}
_AS_FACTOR |= {"as.character", "lump", "fct_lump", "ordinal", "target_mean"}


@dataclass(frozen=True, eq=False)
class Axis:
    """Arrays of `values` for one data column, and of the `labels` that a table shows under the heading `name`."""

    name: str
    column: str
    values: Any
    labels: Any
    continuous: bool = False

    @classmethod
    def of(cls, column: str, values: Any, *, continuous: bool = False) -> "Axis":
        values = array_of(pd.Series(values)) if isinstance(values, list | tuple) else values
        labels = values.astype(values.categories.dtype) if isinstance(values, pd.Categorical) else values
        return cls(column, column, values, labels, continuous)

    def take(self, positions: Any) -> "Axis":
        return replace(self, values=self.values.take(positions), labels=self.labels.take(positions))

    def __len__(self) -> int:
        return len(self.values)


def predictor_names(fit: Any) -> list[str]:
    """The data columns that the model's terms read, in the formula's order."""
    encoder = fit.encoder
    read = (name for node in encoder.terms.variables for name in node.names())
    return [name for name in dict.fromkeys(read) if name in encoder.memory.columns]


def crossing(axes: Sequence[Axis]) -> list[Array]:
    """Each axis's positions in every combination. As in R, the first varies fastest."""
    sizes = [len(axis) for axis in axes]
    return list(np.unravel_index(np.arange(math.prod(sizes)), sizes, order="F")) if axes else []


def is_two_valued(values: Array) -> bool:
    """Or constant."""
    return len(set(values[:100].tolist())) <= 2 and bool(np.isin(values, (values.min(), values.max())).all())


class Predictors:
    """For a pooled fit, values and means come from the rows of all imputations together."""

    def __init__(self, fit: Any, tool: str) -> None:
        self.parts, self.tool, self.encoder = fit.parts, tool, fit.encoder
        self.modelled = predictor_names(fit)
        in_offsets = (name for node in self.encoder.terms.offsets for name in self.sources(node))
        self.names = list(dict.fromkeys([*self.modelled, *in_offsets]))
        self._series: dict[str, pd.Series] = {}
        self._coded: dict[str, Factor] = {}
        self._readers: dict[str, list[Node]] = {}
        for node in (*self.encoder.terms.variables, *self.encoder.terms.offsets):
            for name in dict.fromkeys(node.names()):
                self._readers.setdefault(name, []).append(node)

    def sources(self, node: Node) -> list[str]:
        return [name for name in node.names() if name in self.encoder.memory.columns]

    @cached_property
    def linked(self) -> list[set[str]]:
        """The columns of each term and offset."""
        terms = [*self.encoder.terms.terms, *((offset,) for offset in self.encoder.terms.offsets)]
        return [{name for node in term for name in self.sources(node)} for term in terms]

    @cached_property
    def interacting(self) -> set[str]:
        return {name for term in self.linked if len(term) > 1 for name in term}

    @cached_property
    def absorbed(self) -> set[str]:
        """Columns whose own effects have no coefficients, and so no errors."""
        labels = self.parts[0].absorbed
        return {name for text in labels for name in ([text] if text in self.names else self._names_in(text))}

    def _names_in(self, text: str) -> list[str]:
        try:
            return parse(text).names()
        except StatregError:
            return text.split(":")

    @cached_property
    def lagged(self) -> bool:
        """Whether the formula reads other periods. The rows used carry those values along, so they stay as observed."""
        return any(variable.calls(*SHIFTS) for variable in self.encoder.terms.variables)

    @cached_property
    def current(self) -> set[str]:
        """The columns that are read in the row's own period."""
        pending, names = [*self.encoder.terms.variables, *self.encoder.terms.offsets], set[str]()
        while pending:
            function = getattr(node := pending.pop(), "function", "")
            names.update([] if node.children else node.names())
            pending += node.children[: {"lag": 0, "lead": 0, "diff": 1}.get(function)]
        return names

    def refuse_absorbed(self, columns: Iterable[str]) -> None:
        for column in self.absorbed.intersection(columns):
            raise UnsupportedError(
                f"The effects of '{column}' are absorbed, so {self.tool} cannot compare its values. Write "
                f"factor({column}) before the bar, or use it in sr.slopes(fit, by=...)."
            )

    def series(self, column: str) -> pd.Series:
        """Over the rows used."""
        if column not in self._series:
            trainings = [part.rows(self.tool) for part in self.parts]
            parts = [
                one.data[column] if one.used is None else pd.Series(one.data[column].array.take(one.used), copy=False)
                for one in trainings
            ]
            self._series[column] = parts[0] if len(parts) == 1 else pd.concat(parts)
        return self._series[column]

    @cached_property
    def weights(self) -> Array | None:
        """The user's own, over the rows used. A binomial response's trials are not among them."""
        if (text := self.parts[0].spec.weights) is None:
            return None
        trainings = [part.rows(self.tool) for part in self.parts]
        whole = ((as_numbers(self.encoder.scope(one.data).column(parse(text))), one.positions) for one in trainings)
        return np.concatenate([weights[used] for weights, used in whole])

    def _factor(self, column: str) -> Factor:
        if column not in self._coded:
            self._coded[column] = factor_from_series(self.series(column))
        return self._coded[column]

    def numbers(self, column: str) -> Array:
        """The values that are not missing; dates count days."""
        values = as_numbers(from_series(self.series(column)))
        return values[~np.isnan(values)] if math.isnan(values.sum()) else values

    def from_numbers(self, column: str, values: Any) -> Array:
        values = np.asarray(values, dtype=float)
        return to_datetimes(values) if self.encoder.memory.columns.get(column) == "dates" else values

    def column_of(self, name: str) -> str:
        """A column's name, or the one column behind a variable of the formula such as `factor(cyl)`."""
        if name in self.names:
            return name
        node = self._variable(name)
        if node is None or len(self.sources(node)) != 1:
            raise OptionError(
                f"'{name}' is not a predictor of this model.{did_you_mean(name, self.names)} "
                f"Its predictors are {listing(self.names, 12) or 'none'}."
            )
        column = self.sources(node)[0]
        if not isinstance(self.encoder.codings[node.text], FactorCoding):
            raise OptionError(f"Effects are in the data's own units, so name the column '{column}' and not '{name}'.")
        return column

    def listed(self, value: Any, option: str) -> list[str]:
        """From a name, names joined by `+`, `*` or `:`, or a list of names."""
        if value is None:
            return []
        if isinstance(value, str):
            return self._split(value)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise OptionError(f"{option} must be a column's name or a list of names, not a {type(value).__name__}.")
        return [name for item in value for name in self._split(item)]

    def _split(self, text: str) -> list[str]:
        training = self.parts[0].training
        if text in self.names or (training is not None and text in training.data.columns):
            return [text]
        try:
            pending, names = [parse_expression(text)], []
        except StatregError:
            return [text]
        while pending:
            node = pending.pop(0)
            if set(getattr(node, "operators", "?")) <= {"+", "*", ":"}:
                pending[:0] = node.children
            else:
                names.append(node.label)
        return names

    def _variable(self, name: str) -> Node | None:
        return next((node for node in self.encoder.terms.variables if node.label == name), None)

    def readers(self, column: str) -> list[Node]:
        return self._readers.get(column, [])

    def _factors(self, column: str) -> dict[Node, FactorCoding]:
        codings = {node: self.encoder.codings.get(node.text) for node in self.readers(column)}
        return {node: coding for node, coding in codings.items() if isinstance(coding, FactorCoding)}

    def only_codes(self, column: str) -> bool:
        """Whether each variable that reads this column is a factor of it alone."""
        factors = self._factors(column)
        return all(node in factors and self.sources(node) == [column] for node in self.readers(column))

    def is_factor(self, column: str) -> bool:
        """Whether the model knows only the values that it has seen: text, or a number inside `factor()`."""
        if self.encoder.memory.columns[column] not in ("numbers", "dates", "any"):
            return True
        calls = (call for reader in self.readers(column) for call in reader.calls(*_AS_FACTOR))
        return any(child.label == column for call in calls for child in call.children)

    def levels(self, column: str) -> Axis:
        """The distinct values in the rows used, in the model's order."""
        own = [(node, coding) for node, coding in self._factors(column).items() if node.label == column]
        if own and (self.parts[0].training is None or own[0][1].levels != LOGICAL_LEVELS):
            levels, kind = own[0][1].levels, self.encoder.memory.columns[column]
            if kind == "text" or self.parts[0].training is None:
                return Axis.of(column, [False, True] if kind == "logical" else levels)
        rows = self._factor(column).example_rows()
        distinct = array_of(self.series(column)).take(rows[rows >= 0])
        factors = [node for node in self._factors(column) if self.sources(node) == [column]]
        if len(factors) == 1 and not own and self.is_factor(column):
            distinct = distinct.take(np.argsort(self._codes(factors[0], column, distinct), kind="stable"))
        return Axis.of(column, distinct)

    def _codes(self, node: Node, column: str, values: Any) -> Array:
        found = self.encoder.scope(frame_of({column: values})).factor(node)
        codes: Array = found.recoded(self._factors(column)[node].levels).codes
        return codes

    def steps(self, column: str) -> Axis | None:
        """A value for each level of the one factor through which a column enters, such as `cut(x, 3)`."""
        readers, factors = self.readers(column), self._factors(column)
        if len(readers) != 1 or not factors or self.sources(readers[0]) != [column] or readers[0].label == column:
            return None
        distinct = array_of(self.series(column).drop_duplicates().dropna())
        codes, first = np.unique(self._codes(readers[0], column, distinct), return_index=True)
        labels = pd.array(factors[readers[0]].levels, dtype="str").take(codes[codes >= 0])
        return Axis(readers[0].label, column, distinct.take(first[codes >= 0]), labels)

    def axis(self, name: str, at: Mapping[str, Axis], *, shown: bool = False) -> Axis:
        """As in emmeans: a factor takes its levels, a number with two values both, and any other its mean."""
        column = self.column_of(name)
        if column in at:
            return at[column]
        factors, is_factor = self._factors(column), self.is_factor(column)
        cuts = any(coding.levels != LOGICAL_LEVELS for coding in factors.values())
        if name != column or (cuts and not (shown and is_factor)):
            if (steps := self.steps(column)) is not None:
                return steps
            if name != column and not is_factor:
                raise OptionError(f"'{column}' enters the model in other ways than '{name}'. Give its values in at=.")
        if is_factor:
            return self.levels(column)
        values = self.numbers(column)
        if cuts:
            values = np.unique(values)
            # A random choice, since every seventh date would be one weekday.
            chosen = np.random.default_rng(0).permutation(len(values))[:MOST_DISTINCT]
            return Axis.of(column, self.from_numbers(column, values[np.sort(chosen)]))
        if is_two_valued(values):
            return self.levels(column)
        return Axis.of(column, self.from_numbers(column, [values.sum() / len(values)]), continuous=True)

    def chosen(self, at: Any) -> dict[str, Axis]:
        """The user's `at`, checked."""
        if at is None:
            return {}
        if not isinstance(at, Mapping):
            raise OptionError('at must be a dict of values for predictors, such as {"age": [30, 50]}.')
        return {(column := self.column_of(str(name))): self._chosen(column, values) for name, values in at.items()}

    def _chosen(self, column: str, given: Any) -> Axis:
        values = list(
            dict.fromkeys(pd.Series(list(given) if pd.api.types.is_list_like(given) else [given], dtype=object))
        )
        if not values:
            raise OptionError(f"at gives no value for '{column}'.")
        if self.is_factor(column):
            if self.parts[0].training is None and column not in self.encoder.codings:
                return Axis.of(column, values)
            levels = self.levels(column)
            known = [label(value) for value in levels.labels.tolist()]
            if unknown := [value for value in values if label(value) not in known]:
                raise OptionError(f"In at, '{column}' has no level {listing(unknown)}. It has {listing(known, 12)}.")
            return levels.take([known.index(label(value)) for value in values])
        if self.encoder.memory.columns[column] == "dates":
            return Axis.of(column, to_datetimes(parse_dates(map(label, values))), continuous=True)
        if odd := [value for value in values if not isinstance(value, numbers.Real) or not np.isfinite(float(value))]:
            raise OptionError(f"In at, '{column}' takes finite numbers, not {listing(odd)}.")
        return Axis.of(column, values, continuous=True)

    def positions(self, axis: Axis) -> Array:
        """Where each row used falls on the axis, or -1."""
        if axis.name != axis.column:
            return self._codes(self.readers(axis.column)[0], axis.column, array_of(self.series(axis.column)))
        own = factor_from_series(pd.Series(axis.values, copy=False))
        return self._factor(axis.column).recoded([own.levels[code] for code in own.codes]).codes
