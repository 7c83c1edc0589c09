"""A learnt formula: the one path from evaluated variables to a design, for training rows and new rows alike."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, product
from statreg.core.design import Block, Design
from statreg.core.errors import DataError, FormulaError, counted, listing
from statreg.core.memory import require_columns
from statreg.formula.coding import Coding, FactorCoding, NumberCoding
from statreg.formula.columns import as_factor
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Node
from statreg.formula.terms import MAX_COLUMNS, Term, Terms
from statreg.formula.values import Column, Factor, Matrix, as_numbers, code_type

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class _TermLayout:
    """`positions` has a row for each product of numeric columns, and a column for each of `coding`'s columns."""

    numbers: tuple[Node, ...]
    factors: tuple[Node, ...]
    coding: Array | None
    positions: Array
    suffixes: list[tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class NewRows:
    """New data as a design. Rows that are not `complete` hold placeholders, and must be given NaN.

    `unseen` marks rows whose unknown level was replaced.
    """

    design: Design
    offset: Array | None
    complete: Array
    unseen: Array
    scope: Scope


@dataclass(frozen=True, eq=False)
class Encoder:
    """`codings` is keyed by each variable's text."""

    terms: Terms
    codings: Mapping[str, Coding]
    memory: Memory

    @cached_property
    def names(self) -> tuple[str, ...]:
        for attribute in ("label", "text"):
            names = [INTERCEPT] if self.terms.intercept else []
            for term, layout in zip(self.terms.terms, self._layouts, strict=True):
                stems = [getattr(variable, attribute) for variable in term]
                names += [":".join(map(str.__add__, stems, suffixes)) for suffixes in layout.suffixes]
            if len(set(names)) == len(names):
                return tuple(names)
        return tuple(name if name not in names[:j] else f"{name} #{j}" for j, name in enumerate(names))

    @cached_property
    def term_columns(self) -> dict[str, tuple[int, ...]]:
        layouts = zip(self.terms.labels, self._layouts, strict=True)
        return {label: tuple(sorted(layout.positions.ravel().tolist())) for label, layout in layouts}

    @cached_property
    def _layouts(self) -> list[_TermLayout]:
        layouts, start = [], int(self.terms.intercept)
        for label, term, full in zip(self.terms.labels, self.terms.terms, self._fully_coded(), strict=True):
            codings = [self.codings[variable.text] for variable in term]
            widths = [
                coding.width(variable in full) if isinstance(coding, FactorCoding) else len(coding.suffixes)
                for variable, coding in zip(term, codings, strict=True)
            ]
            if start + math.prod(widths) > MAX_COLUMNS:
                raise FormulaError(
                    f"With '{label}' and its {counted(math.prod(widths), 'column')}, the formula expands past the "
                    f'limit of {MAX_COLUMNS:,} columns. A large factor can be absorbed: "y ~ x | group".'
                )
            layouts.append(_lay_out(term, codings, full, widths, start))
            start += math.prod(widths)
        return layouts

    def _fully_coded(self) -> list[set[Node]]:
        """R's rule: a factor gets contrasts when the rest of its term lies within an earlier term.

        Without an intercept, the first factor met gets a column for every level.
        """
        result: list[set[Node]] = []
        holders: dict[Node, set[int]] = {}
        needs_constant = not self.terms.intercept
        for position, term in enumerate(self.terms.terms):
            full = set()
            for variable in term:
                if isinstance(self.codings[variable.text], FactorCoding):
                    rest = [holders.get(other, set()) for other in term if other is not variable]
                    if needs_constant or (rest and not set.intersection(*rest)):
                        full.add(variable)
                    needs_constant = False
            result.append(full)
            for variable in term:
                holders.setdefault(variable, set()).add(position)
        return result

    def design(self, values: Mapping[str, Column], rows: int, noise: Mapping[str, float] | None = None) -> Design:
        """From complete variables whose factors have the learnt levels."""
        require_columns(rows, sum(len(layout.positions) for layout in self._layouts if len(layout.numbers) > 1))
        blocks = [Block(np.array([0]))] if self.terms.intercept else []
        crossed: dict[tuple[Node, ...], tuple[Array | None, int]] = {(): (None, 1)}
        for layout in self._layouts:
            if layout.factors not in crossed:
                crossed[layout.factors] = _cells([as_factor(values[node.text]) for node in layout.factors])
            codes, cells = crossed[layout.factors]
            numbers = [as_numbers(values[node.text]) for node in reversed(layout.numbers)]
            products = itertools.product(*(matrix.T if matrix.ndim == 2 else [matrix] for matrix in numbers))
            for columns, factors in zip(layout.positions, products, strict=True):
                blocks.append(Block(columns, product(*factors), codes, cells, layout.coding))
        by_column = None
        if noise and any(noise.values()):
            by_column = np.zeros(len(self.names))
            for layout in self._layouts:
                by_column[layout.positions] = sum(noise.get(node.text, 0.0) for node in layout.numbers)
        return Design(rows, tuple(blocks), by_column)

    def scope(self, data: pd.DataFrame) -> Scope:
        """For evaluating expressions on new rows with what was learnt."""
        memory = Memory(self.memory.context, self.memory.settings, dict(self.memory.state), dict(self.memory.columns))
        return Scope(data, memory, fitting=False)

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        """An unknown level is an error or, if `lenient`, stands in as the training rows' commonest."""
        scope = self.scope(data)
        complete, unseen = np.ones(scope.rows, dtype=bool), np.zeros(scope.rows, dtype=bool)

        def finite(node: Node) -> Array:
            numbers = as_numbers(scope.column(node))
            known = np.isfinite(numbers)
            if known.all():
                return numbers
            refuse_infinite(node, numbers)
            np.logical_and(complete, known if known.ndim == 1 else known.all(axis=1), out=complete)
            return np.where(known, numbers, 0.0)

        values: dict[str, Column] = {}
        for node in self.terms.variables:
            coding = self.codings[node.text]
            if isinstance(coding, NumberCoding):
                numbers = finite(node)
                values[node.text] = Matrix(numbers, coding.suffixes) if numbers.ndim == 2 else numbers
                continue
            found = scope.factor(node)
            codes = with_levels(node, found, coding.levels, lenient=lenient).codes
            if codes.min(initial=0) < 0:
                complete &= found.codes >= 0
                unseen |= (codes < 0) & (found.codes >= 0)
                codes = np.where(codes < 0, np.array(coding.commonest, dtype=code_type(len(coding.levels))), codes)
            values[node.text] = Factor(codes, coding.levels)
        offset = functools.reduce(np.add, map(finite, self.terms.offsets)) if self.terms.offsets else None
        return NewRows(self.design(values, scope.rows), offset, complete, unseen, scope)


def with_levels(node: Node, factor: Factor, levels: tuple[str, ...], *, lenient: bool = False) -> Factor:
    """Recode to the training levels. Rows of any other level are an error or, if `lenient`, become missing."""
    known = set(levels)
    if not lenient and not known.issuperset(factor.levels):
        unknown = [level for level in factor.without_unused().levels if level not in known]
        if unknown:
            raise DataError(
                f"'{node.label}' has {listing(unknown)}, which the model was not fitted on. It knows "
                f"{listing(levels)}. Drop those rows, or set their value to missing."
            )
    return factor.recoded(levels)


def refuse_infinite(node: Node, numbers: Array) -> None:
    infinite = np.isinf(numbers)
    if count := int((infinite if infinite.ndim == 1 else infinite.any(axis=1)).sum()):
        hint = " The log of zero is infinite; log1p() takes zeros." if "log" in node.text else ""
        raise DataError(f"'{node.label}' is infinite in {counted(count, 'row')}.{hint} Mend or leave out those rows.")


def _cells(factors: list[Factor]) -> tuple[Array, int]:
    """Each row's combination of levels, with the first factor varying fastest."""
    codes, cells = factors[0].codes, len(factors[0].levels)
    for factor in factors[1:]:
        size = cells * len(factor.levels)
        codes = np.multiply(factor.codes, cells, dtype=code_type(size), casting="unsafe") + codes
        cells = size
    return codes, cells


def _lay_out(term: Term, codings: list[Coding], full: set[Node], widths: list[int], start: int) -> _TermLayout:
    """Number a term's columns as R does, with its first variable varying fastest."""
    if len(term) == 1 and isinstance(codings[0], NumberCoding):
        columns = np.arange(start, start + widths[0])[:, None]
        return _TermLayout(term, (), None, columns, [(suffix,) for suffix in codings[0].suffixes])
    coding: Array | None = None
    cells, suffixes = 1, []
    for variable, own in zip(term, codings, strict=True):
        if isinstance(own, NumberCoding):
            suffixes.append(list(own.suffixes))
            continue
        columns, names = own.columns(variable in full)
        suffixes.append(names)
        if coding is None:
            coding = columns
        elif coding.ndim == columns.ndim == 1:
            coding = (columns[:, None] * cells + coding).ravel()
        else:
            coding = np.kron(_as_matrix(columns, len(own.levels)), _as_matrix(coding, cells))
        cells *= len(own.levels)
    numbers = [i for i, own in enumerate(codings) if isinstance(own, NumberCoding)]
    factors = [i for i, own in enumerate(codings) if isinstance(own, FactorCoding)]
    positions = np.arange(start, start + math.prod(widths)).reshape(widths, order="F").transpose(numbers + factors)
    return _TermLayout(
        tuple(term[i] for i in numbers),
        tuple(term[i] for i in factors),
        coding,
        positions.reshape((math.prod(widths[i] for i in numbers), -1), order="F"),
        [combination[::-1] for combination in itertools.product(*reversed(suffixes))],
    )


def _as_matrix(coding: Array, cells: int) -> Array:
    return coding if coding.ndim == 2 else np.equal.outer(np.arange(cells), coding).astype(float)
