"""Learn a formula from every partition: its state, where the rows went, and a sample that holds every level.

The sample then takes the road of any table in memory, so levels, codings and checks are the same code's.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FormulaError
from statreg.core.partitions import Partitions
from statreg.core.training import RowCounts
from statreg.formula.context import ACROSS_ROWS
from statreg.formula.learning import Ledger, PendingError, level_rows, stacked
from statreg.formula.model_frame import ModelFrame, model_frame
from statreg.formula.parser import parse
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Call, Node
from statreg.formula.terms import MAX_COLUMNS
from statreg.formula.values import Column, Factor, Matrix, as_numbers

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Survey:
    """The rows of `drawn` with the least `tickets` are a uniform sample of the rows used.

    `witnesses` has a row for each of `claims`: a level of a variable, or (with None) an extreme of one.
    `extra` is the result of a task that came along on the same pass.
    """

    counts: RowCounts
    state: dict[str, Any]
    drawn: list[pd.DataFrame]
    tickets: Array
    witnesses: pd.DataFrame
    claims: list[tuple[str, str] | None]
    log_weights: float
    extra: Any

    def merged(self, other: "Survey") -> "Survey":
        ours, theirs = vars(self.counts), vars(other.counts)
        missing = Counter(self.counts.missing_by_column) + Counter(other.counts.missing_by_column)
        sums = {name: ours[name] + theirs[name] for name in ours if name != "missing_by_column"}
        tickets = np.append(self.tickets, other.tickets)
        drawn, known = self.drawn + other.drawn, set(self.claims) - {None}
        if len(tickets) > 5 * SAMPLE_ROWS:
            drawn, tickets = _thinned(drawn, tickets)
        new = [i for i, claim in enumerate(other.claims) if claim not in known]
        claims = [*self.claims, *(other.claims[i] for i in new)]
        _refuse_many_levels(Counter(claim[0] for claim in claims if claim))
        return Survey(
            RowCounts(**sums, missing_by_column=dict(missing.most_common())),
            self.state,
            drawn,
            tickets,
            stacked(self.witnesses, other.witnesses.take(new)),
            claims,
            self.log_weights + other.log_weights,
            None if self.extra is None or other.extra is None else self.extra + other.extra,
        )

    def sample(self) -> pd.DataFrame:
        [drawn], _ = _thinned(self.drawn, self.tickets)
        rows = stacked(drawn, self.witnesses)
        repeated = rows.duplicated().to_numpy() & (np.arange(len(rows)) >= len(drawn))
        return rows[~repeated]


@dataclass(frozen=True, eq=False)
class Surveyor:
    """`ranged` are the variables whose extremes the sample must hold, and `task` gives a survey's `extra`."""

    variables: Sequence[Node]
    ranged: Sequence[Node]
    weights: str | None
    subset: str | None
    context: Mapping[str, Any]
    task: Callable[[ModelFrame], Any] | None = None
    totals: dict[tuple[str, int], Any] = field(default_factory=dict)

    def survey(self, partitions: Partitions) -> Survey:
        """One pass, after as many as the formula's functions need to learn."""
        # With many partitions, few of any one's rows stay in the sample, so drawing more would be waste.
        most = min(SAMPLE_ROWS, max(SAMPLE_ROWS // 100, 2 * SAMPLE_ROWS // partitions.frame.npartitions))
        found = partitions.reduce(partial(self._visit, most), _merged)
        if found is None:
            raise DataError("The data has no rows.")
        if isinstance(found, Survey):
            return found
        totals = {key: total for key, (total, _) in found.items()}
        return replace(self, totals=self.totals | totals).survey(partitions)

    def _visit(self, most: int, part: pd.DataFrame) -> Any:
        ledger = Ledger(self.totals)
        scope = Scope(part, Memory(self.context), subset=self.subset, weights=self.weights, ledger=ledger)
        options = [parse(text) for text in (self.weights, self.subset) if text is not None]
        # Each call gets as far as it can, so that independent ones share their passes.
        for node in (*self.variables, *options):
            if any(isinstance(inner, Call) for inner in node.walk()):
                with suppress(PendingError):
                    scope.remember(node)
        if ledger.wanted:
            return ledger.wanted
        frame = complete = model_frame(scope, self.variables)
        if frame.counts.zero_weight:
            # A level with no weight is still a level.
            complete = model_frame(replace(scope, weights=None), [*self.variables, options[0]])
        factors = {text: column for text, column in complete.values.items() if isinstance(column, Factor)}
        _refuse_many_levels({text: len(factor.levels) for text, factor in factors.items()})
        claims: list[tuple[str, str] | None] = []
        rows = [np.arange(0)]
        for text, factor in factors.items():
            found = level_rows(factor)
            claims += [(text, level) for level in found.index]
            rows.append(_positions(complete, found.to_numpy()))
        count = frame.counts.used
        for node in self.ranged if count else ():
            if not isinstance(column := frame.values[node.text], Factor):
                rows.append(_positions(frame, _spanning_rows(column)))
                claims += [None] * len(rows[-1])
        # The least few of `count` uniform numbers, drawn without the others.
        random, size = np.random.default_rng(count), most if count > SAMPLE_ROWS else count
        gaps = random.exponential(size=size).cumsum()
        tickets = gaps / (gaps[-1:] + random.gamma(count + 1 - size))
        return Survey(
            frame.counts,
            scope.memory.state,
            [part.take(_positions(frame, random.choice(count, size, replace=False)))],
            tickets,
            part.take(np.concatenate(rows)),
            claims,
            0.0 if frame.weights is None else float(np.log(frame.weights).sum()),
            None if self.task is None else self.task(frame) if count else 0.0,
        )


def _thinned(drawn: list[pd.DataFrame], tickets: Array) -> tuple[list[pd.DataFrame], Array]:
    chosen = np.argsort(tickets, kind="stable")[:SAMPLE_ROWS]
    return [stacked(*drawn).take(chosen)], tickets[chosen]


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, Survey):
        return first.merged(second)
    return {key: (combine(share, second[key][0]), combine) for key, (share, combine) in first.items()}


def _positions(frame: ModelFrame, rows: Array) -> Array:
    return rows if frame.used is None else frame.used[rows]


def _spanning_rows(column: Column) -> Array:
    """The rows of the least and greatest value and, if there is one, of a value between."""
    rows = []
    for x in column.values.T if isinstance(column, Matrix) else [as_numbers(column)]:
        low, high = x.argmin(), x.argmax()
        rows += [low, high, ((x > x[low]) & (x < x[high])).argmax()]
    return np.unique(rows)


def _refuse_many_levels(sizes: Mapping[str, int]) -> None:
    for text, size in sizes.items():
        if size > MAX_COLUMNS:
            raise DataError(f"'{text}' has more than {MAX_COLUMNS:,} levels, which is the limit. Leave it out.")


def refuse_unless_by_row(sample: pd.DataFrame, memory: Memory, nodes: Sequence[Node]) -> None:
    """A function from `context` sees one partition at a time, so a row's value must not depend on the other rows."""
    scope = Scope(sample, replace(memory, state=dict(memory.state)))
    for node in nodes if memory.context else ():
        scope.evaluate(node)
    for key in scope.memory.state:
        if key.endswith(ACROSS_ROWS):
            raise FormulaError(
                f"In {key.removesuffix(ACROSS_ROWS)}: a row's value depends on the other rows, and each partition of a "
                "Dask frame would get its own. Compute that column beforehand."
            )
