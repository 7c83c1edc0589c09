"""The rows that a model uses, and its variables on those rows."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import DataError, DataWarning, FormulaError, StatregError, counted, holding, listing, warn
from statreg.core.memory import require_columns
from statreg.core.parallel import SPAN_ROWS, in_threads
from statreg.core.partitions import in_partition
from statreg.core.training import RowCounts
from statreg.formula.coding import FactorCoding, learn_coding, refuse_numbers_as_text
from statreg.formula.columns import as_factor
from statreg.formula.encoder import Encoder, refuse_infinite, with_levels
from statreg.formula.operators import crossed
from statreg.formula.parser import parse
from statreg.formula.scope import SHIFTS, Memory, Scope
from statreg.formula.syntax import Call, Name, Node, split
from statreg.formula.terms import Terms
from statreg.formula.values import Column, Factor, Matrix, as_numbers, missing_rows, take_rows

WARN_DROPPED_SHARE = 0.25
PROBE_ROWS = 2000
SMALLEST_VALUE, LARGEST_VALUE = 1e-150, 1e150


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """`values` holds each variable by its text. `used` is the rows' positions, or None for all of them."""

    scope: Scope
    used: Array | None
    counts: RowCounts
    values: Mapping[str, Column]
    weights: Array | None

    def encoder(self, terms: Terms) -> Encoder:
        codings = {node.text: learn_coding(node, self.values[node.text]) for node in terms.variables}
        return Encoder(terms, codings, self.scope.memory)

    def design(self, encoder: Encoder) -> Design:
        values, noise = dict(self.values), {}
        for node in encoder.terms.variables:
            coding = encoder.codings[node.text]
            if isinstance(coding, FactorCoding):
                values[node.text] = with_levels(node, as_factor(values[node.text]), coding.levels)
            else:
                noise[node.text] = self.scope.noise(node)
        return encoder.design(values, self.counts.used, noise)

    def numbers(self, node: Node, role: str) -> Array:
        """A variable that must be one numeric column, such as a response or an offset."""
        column = self.values[node.text]
        if isinstance(column, Factor) and column.kind != "logical":
            if column.kind == "text":
                refuse_numbers_as_text(node, column)
            raise DataError(f"The {role} '{node.label}' must be numeric, but holds {listing(column.levels, 3)}.")
        if isinstance(column, Matrix) and len(column.suffixes) > 1:
            raise FormulaError(f"The {role} '{node.label}' must be one column, not {len(column.suffixes)}.")
        return as_numbers(column).ravel()

    def offset(self, terms: Terms) -> Array | None:
        offsets = [self.numbers(node, "offset") for node in terms.offsets]
        return functools.reduce(np.add, offsets) if offsets else None


def model_frame(scope: Scope, variables: Sequence[Node]) -> ModelFrame:
    """Evaluate the variables on all rows, as R does, and then keep the complete rows within the scope's subset."""
    if not scope.rows:
        raise DataError("The data has no rows.")
    weight_node = None if scope.weights is None else parse(scope.weights)
    nodes = list(dict.fromkeys([*variables, *([] if weight_node is None else [weight_node])]))
    columns = [scope.column(node) for node in nodes]
    workers = None if scope.rows > SPAN_ROWS else 1
    flawed = [i for i, clean in enumerate(in_threads(_is_clean, columns, workers)) if not clean]

    keep = scope.subset_rows()
    selected = int(np.count_nonzero(keep))
    gaps = {nodes[i]: gap for i in flawed if (gap := missing_rows(columns[i]) & keep).any()}
    for gap in gaps.values():
        keep &= ~gap
    complete = int(np.count_nonzero(keep))
    by_column = _missing_by_column(scope, gaps)
    if not in_partition():
        # The first periods of a lag go by design, so they raise no doubt unless nothing is left.
        shifted = [gap for node, gap in gaps.items() if _is_shift(node)]
        by_design = int(np.count_nonzero(np.any(shifted, axis=0))) if shifted and complete else 0
        check_rows_left(selected - by_design, complete, by_column, scope.subset)

    used = None if complete == scope.rows else np.flatnonzero(keep)
    columns = list(in_threads(functools.partial(_on_rows, used), columns, workers))
    weight_values = None
    if weight_node is not None:
        weight_values = checked_weights(weight_node, columns[nodes.index(weight_node)])
        # These rows go after the levels are learnt, so that a level with no weight is aliased, as in R.
        if not weight_values.all():
            positive = np.flatnonzero(weight_values)
            if not len(positive) and not in_partition():
                raise DataError(f"No rows are left: the weights '{weight_node.label}' are all zero.")
            columns = [take_rows(column, positive) for column in columns]
            weight_values, used = weight_values[positive], positive if used is None else used[positive]
    for i in flawed:
        _refuse_extreme(nodes[i], columns[i])
    count = scope.rows if used is None else len(used)
    counts = RowCounts(scope.rows, count, scope.rows - selected, selected - complete, complete - count, by_column)
    values = {node.text: column for node, column in zip(nodes, columns, strict=True)}
    return ModelFrame(scope, used, counts, values, weight_values)


def without_idle_squares(terms: Terms, scope: Scope) -> Terms:
    """Drop the squares that `quadratic()` made of factors, bases and two-valued numbers, which add nothing."""

    def has_curve(square: Node) -> bool:
        base = scope.column(square.children[0].children[0])
        if isinstance(base, Factor | Matrix):
            return False
        numbers = as_numbers(base)
        return bool(((numbers > np.fmin.reduce(numbers)) & (numbers < np.fmax.reduce(numbers))).any())

    idle = {square for square in terms.squares if scope.rows and not has_curve(square)}
    kept = tuple(term for term in terms.terms if idle.isdisjoint(term))
    return replace(terms, terms=kept, removed=tuple(node for node in terms.removed if node not in idle), squares=())


def refuse_wide_products(terms: Terms, scope: Scope) -> None:
    """Take the width of a product of bases from a sample, so that its refusal need not wait for them to be built."""
    if scope.rows <= SPAN_ROWS:
        return
    products = [calls for term in terms.terms if len(calls := [v for v in term if isinstance(v, Call)]) > 1]
    if not products:
        return
    memory = Memory(scope.memory.context, scope.memory.settings)
    sample, widths = Scope(scope.data.iloc[:: scope.rows // PROBE_ROWS], memory), {}
    for call in dict.fromkeys(itertools.chain(*products)):
        # What the sample cannot give is left for all the rows to show.
        with holding(), suppress(StatregError):
            if isinstance(column := sample.column(call), Matrix):
                widths[call] = len(column.suffixes)
    width = max(math.prod(widths.get(call, 1) for call in calls) for calls in products)
    require_columns(int(np.count_nonzero(scope.subset_rows())), width)


def term_variables(terms: Terms) -> list[Node]:
    """Every variable whose missing rows a fit of these terms drops."""
    return [*([] if terms.response is None else [terms.response]), *terms.variables, *terms.offsets, *terms.removed]


def checked_weights(node: Node, column: Column) -> Array:
    if isinstance(column, Matrix) or (isinstance(column, Factor) and column.kind != "logical"):
        raise DataError(f"The weights '{node.label}' must be one column of numbers.")
    weights = as_numbers(column)
    if negative := int(np.count_nonzero(weights < 0)):
        raise DataError(
            f"The weights '{node.label}' are negative in {counted(negative, 'row')}. None may be below zero."
        )
    return weights


def groupings(scope: Scope, terms: str, rows: Array | None) -> dict[str, Factor]:
    """A factor on these rows for each term of "a + b:c". Each row must have a value."""
    result = {}
    for term in split(parse(terms), "+"):
        parts = [scope.factor(node) for node in split(term, ":")]
        factor = crossed([part if rows is None else replace(part, codes=part.codes[rows]) for part in parts], "\0")
        if missing := int(np.count_nonzero(factor.codes < 0)):
            raise DataError(
                f"'{term.label}' is missing in {counted(missing, 'row')} used by the fit, so their group is unknown. "
                "Fill it in, or leave those rows out with subset=."
            )
        result[term.label] = factor.without_unused()
    return result


def _is_shift(node: Node) -> bool:
    return isinstance(node, Call) and node.function in SHIFTS


def _is_clean(column: Column) -> bool:
    """One quick pass that finds missing, infinite, enormous and vanishing values alike."""
    if isinstance(column, Factor):
        return bool(column.codes.min(initial=0) >= 0)
    numbers = as_numbers(column).ravel(order="K")
    squares = sum_of_squares(numbers)
    return squares < LARGEST_VALUE**2 and (squares > SMALLEST_VALUE**2 or in_partition() or not numbers.any())


def _on_rows(used: Array | None, column: Column) -> Column:
    column = column if used is None else take_rows(column, used)
    return column.without_unused() if isinstance(column, Factor) else column


def _refuse_extreme(node: Node, column: Column) -> None:
    if not _is_clean(column):
        numbers = as_numbers(column)
        refuse_infinite(node, numbers)
        power = math.floor(math.log10(np.abs(numbers).max()))
        raise DataError(
            f"'{node.label}' has values near 1e{power}, too {'large' if power > 0 else 'small'} to square. Rescale it."
        )


def _missing_by_column(scope: Scope, gaps: Mapping[Node, Array]) -> dict[str, int]:
    """Lay each gap to the columns that are missing there, or else to the expression that made it."""
    masks: dict[str, Array] = {}
    for node, gap in gaps.items():
        unexplained = gap
        for name in scope.sources(node):
            blank = gap if isinstance(node, Name) else gap & scope.series(name).isna().to_numpy()
            if blank.any():
                masks[name] = masks[name] | blank if name in masks else blank
                unexplained = unexplained & ~blank
        if count := int(np.count_nonzero(unexplained)):
            masks[node.label] = unexplained
            if not _is_shift(node):
                warn(
                    f"'{node.label}' has no value for {counted(count, 'row')} of data, so they are dropped.",
                    DataWarning,
                )
    counts = {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}
    return dict(sorted(counts.items(), key=lambda item: -item[1]))


def describe_missing(by_column: Mapping[str, int], most: int = 8) -> str:
    """Ozone 37, Solar.R 7."""
    shown = [f"{name} {count:,}" for name, count in list(by_column.items())[:most]]
    return ", ".join(shown) + (f" and {len(by_column) - most:,} more columns" if len(by_column) > most else "")


def check_rows_left(selected: int, complete: int, by_column: Mapping[str, int], subset: str | None) -> None:
    if not selected:
        raise DataError(f"No rows are left: none meets the subset '{subset}'.")
    if selected - complete > WARN_DROPPED_SHARE * selected:
        advice = "Leave out the emptiest columns, or impute them with sr.mice."
        if by_column and all(name.startswith(tuple(f"{shift}(" for shift in SHIFTS)) for name in by_column):
            advice = "Those rows have no period to take a value from; shorter lags and leads keep more."
        cause = f"({describe_missing(by_column)}). {advice}"
        if not complete:
            raise DataError(f"No rows are left: all {selected:,} have a missing value {cause}")
        warn(f"{selected - complete:,} of {selected:,} rows were dropped for missing values {cause}", DataWarning)
