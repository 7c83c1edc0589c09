"""Which rows are held out, and which train: shuffled, stratified, grouped, forward in time, or given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, OptionError, counted
from statreg.core.jobs import seeds
from statreg.core.memory import require_memory
from statreg.core.options import shown, whole_number
from statreg.formula.columns import parse_dates
from statreg.formula.model_frame import groupings
from statreg.formula.operators import crossed
from statreg.formula.parser import parse
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import quote, split
from statreg.formula.values import Dates, Factor
from statreg.io.frames import aligned

NEVER_HELD_OUT, UNUSED = -1, -2
# A numeric column with more values than this is stratified by its quantiles.
MOST_STRATA = 10
MOST_REPEATS = 10_000
# A column with more values is a measurement or an identifier, and each value would cost a whole fit or search.
MOST_GIVEN_FOLDS = 250


@dataclass(frozen=True, eq=False)
class Folds:
    """`assignment` has a row for each repeat, with each data row's fold. Item i is `(train, test)` positions.

    With `times`, fold k trains only on rows whose time is below `cutoffs[k]`. `labels` names given folds.
    `spare` places the rows that the model does not use, but that a formula may learn from: it has a fold for each
    row of the whole table, or is None where those rows must stay out.
    """

    assignment: Array
    count: int
    description: str
    labels: tuple[str, ...] | None = None
    times: Array | None = None
    cutoffs: Array | None = None
    spare: Array | None = None

    @property
    def repeats(self) -> int:
        return len(self.assignment)

    @cached_property
    def leaves_one_out(self) -> bool:
        whole = self.times is None and self.assignment.min() >= 0
        return bool(whole and self.assignment.shape == (1, self.count))

    def __len__(self) -> int:
        return self.repeats * self.count

    def __getitem__(self, i: int) -> tuple[Array, Array]:
        repeat, fold = divmod(i, self.count)
        assigned = self.assignment[repeat]
        trains = (assigned != fold) & (assigned != UNUSED)
        if self.times is not None and self.cutoffs is not None:
            trains &= self.times < self.cutoffs[fold]
        return np.flatnonzero(trains), np.flatnonzero(assigned == fold)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return map(self.__getitem__, range(len(self)))

    def within(self, positions: Array, rows: int) -> "Folds":
        """The same folds in a larger table, where these rows stand at `positions`."""
        assignment, times = np.full((self.repeats, rows), UNUSED), None
        assignment[:, positions] = self.assignment
        if self.times is not None:
            times = np.zeros(rows, dtype=np.intp)
            times[positions] = self.times
        return replace(self, assignment=assignment, times=times)


@dataclass(frozen=True, kw_only=True)
class FoldPlan:
    """The rules, as plain data. Text is an expression over the columns; None leaves the choice to the model."""

    folds: int | str = 10
    groups: str | bool | None = None
    time: str | None = None
    stratify: str | bool | None = None
    repeats: int = 1
    gap: int = 0
    horizon: int | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        if not isinstance(self.folds, str):
            object.__setattr__(self, "folds", whole_number('folds (or "loo", or a column)', self.folds, 2))
        for name, least, most in (("repeats", 1, MOST_REPEATS), ("gap", 0, 10**9), ("horizon", 1, 10**9)):
            if name != "horizon" or self.horizon is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least, most))
        if self.groups is True or isinstance(self.time, bool):
            raise OptionError('groups and time each name a column, as in groups="school".')
        if self.time is None and (self.gap or self.horizon):
            raise OptionError("gap and horizon count time steps, so they need time=.")
        if self.time is not None and (self.groups or self.stratify):
            raise OptionError("time= sets the folds alone, so it cannot go with groups= or stratify=.")
        if self.is_given and (self.groups or self.time or self.stratify):
            raise OptionError("A column of folds sets them alone, so it cannot go with groups=, time= or stratify=.")
        if self.repeats > 1 and (isinstance(self.folds, str) or self.time is not None):
            raise OptionError("These folds are not random, so repeats would only give the same ones again.")

    @property
    def is_given(self) -> bool:
        return isinstance(self.folds, str) and self.folds != "loo"

    def make(
        self,
        data: pd.DataFrame,
        used: Array | None = None,
        *,
        classes: Array | None = None,
        grouping: str | None = None,
    ) -> Folds:
        """Folds over the rows `used`. By default they are stratified by `classes` and keep `grouping` whole."""
        scope = Scope(data, Memory())
        if self.is_given:
            given = _one_grouping(scope, str(self.folds), used)
            if len(given.levels) < 2:
                raise DataError(f"'{self.folds}' has one value, so it makes no folds. It needs at least two.")
            if len(given.levels) > MOST_GIVEN_FOLDS:
                raise OptionError(
                    f"'{self.folds}' has {len(given.levels):,} values, and a column gives at most {MOST_GIVEN_FOLDS} "
                    'folds. To keep its groups whole pass it as groups=, with a count of folds or folds="loo".'
                )
            description = f"{len(given.levels):,} folds given by {self.folds}"
            everywhere = [
                scope.factor(node) for term in split(parse(str(self.folds)), "+") for node in split(term, ":")
            ]
            spare = None if used is None else crossed(everywhere).recoded(given.levels).codes
            return Folds(given.codes[None].astype(np.intp), len(given.levels), description, given.levels, spare=spare)
        if self.time is not None:
            return self._forward(_time_steps(scope, self.time, used))
        units = self._units(scope, used, classes, grouping)
        spare = np.full(len(data), NEVER_HELD_OUT) if used is not None and units.name is None else None
        if self.folds == "loo":
            return Folds(units.of_row[None], units.count, f"leave one {units.name or 'row'} out", spare=spare)
        if units.name is None and int(self.folds) > units.count:
            raise OptionError(f'{self.folds} folds need as many rows, and there are {units.count}. Use folds="loo".')
        count = min(int(self.folds), units.count)
        require_memory(4 * self.repeats * len(data), f"{self.repeats:,} repeats of the folds", "Lower repeats=.")
        assignment = np.empty((self.repeats, units.count), dtype=np.min_scalar_type(-count))
        for dealt, seed in zip(assignment, seeds(self.seed, self.repeats), strict=True):
            dealt[units.shuffled(np.random.default_rng(seed))] = np.arange(units.count) % count
        repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        description = f"{count:,} shuffled folds{units.rules}{repeated}"
        return Folds(units.by_row(assignment), count, description, spare=spare)

    def hold_out(
        self,
        share: float,
        data: pd.DataFrame,
        used: Array | None = None,
        *,
        classes: Array | None = None,
        grouping: str | None = None,
    ) -> Folds:
        """One fold for each repeat, with about this share of the rows, groups or latest times."""
        scope = Scope(data, Memory())
        if self.time is not None:
            steps = _time_steps(scope, self.time, used)
            later = np.cumsum(np.bincount(steps)[::-1])[:-1]
            horizon = self.horizon or 1 + int(np.abs(later - share * len(steps)).argmin())
            return self._windows(steps, np.array([steps.max() + 1 - horizon]))
        units = self._units(scope, used, classes, grouping)
        size = min(max(round(share * units.count), 1), units.count - 1)
        assignment = np.full((self.repeats, units.count), NEVER_HELD_OUT, dtype=np.int8)
        for held, seed in zip(assignment, seeds(self.seed, self.repeats), strict=True):
            rng = np.random.default_rng(seed)
            if units.strata is None:
                held[rng.choice(units.count, size, replace=False, shuffle=False)] = 0
                continue
            # Even steps through the strata take the same share of each.
            steps = (np.arange(size) * units.count + rng.integers(units.count)) // size
            held[units.shuffled(rng)[steps]] = 0
        return Folds(units.by_row(assignment), 1, f"random hold-outs{units.rules}")

    def _forward(self, steps: Array) -> Folds:
        total = int(steps.max()) + 1
        count = total - 1 - self.gap if self.folds == "loo" else min(int(self.folds), total)
        horizon = self.horizon or max((total - self.gap) // (count + 1), 1)
        if self.folds == "loo":
            count = max(count // horizon, 1)
        return self._windows(steps, total - horizon * np.arange(count, 0, -1))

    def _windows(self, steps: Array, starts: Array) -> Folds:
        if starts[0] <= self.gap:
            raise OptionError(
                f"'{self.time}' has {counted(int(steps.max()) + 1, 'distinct value')}, which leaves the first fold "
                "nothing earlier to train on. Ask for fewer folds, or a shorter horizon or gap."
            )
        assignment = np.searchsorted(starts, steps, side="right") - 1
        description = f"{counted(len(starts), 'fold')} forward in {self.time}"
        return Folds(assignment[None], len(starts), description, None, steps, starts - self.gap)

    def _units(self, scope: Scope, used: Array | None, classes: Array | None, grouping: str | None) -> "_Units":
        rows = scope.rows if used is None else len(used)
        if rows < 2:
            raise DataError("At least two rows are needed to hold some out.")
        strata, rules = None, ""
        if isinstance(self.stratify, str):
            strata, rules = _strata(scope, self.stratify, used), f", stratified by {self.stratify}"
        elif self.stratify and classes is None:
            raise OptionError('With no model there is no response to stratify by. Name a column: stratify="y".')
        elif self.stratify is not False and classes is not None:
            strata, rules = _binned(classes), ", stratified by the response"
        terms = grouping if self.groups is None else self.groups
        if not isinstance(terms, str):
            return _Units(np.arange(rows), rows, strata, None, rules)
        name, codes = _whole_groups(groupings(scope, terms, used))
        sizes = np.bincount(codes)
        if len(sizes) < 2:
            raise DataError(f"'{name}' has one group, so none can be held out. To split its rows, pass groups=False.")
        # Dealing groups of like size together evens out the folds.
        by_group = _binned(sizes, 4)
        if strata is not None:
            by_group = by_group + MOST_STRATA * _binned(np.bincount(codes, strata) / sizes, 4)
        return _Units(codes, len(sizes), by_group, name, f"{rules}, keeping each {name} whole")


@dataclass(frozen=True, eq=False)
class _Units:
    """What is dealt into folds: rows, or the groups called `name`."""

    of_row: Array
    count: int
    strata: Array | None
    name: str | None
    rules: str

    def by_row(self, assignment: Array) -> Array:
        return assignment if self.name is None else assignment.take(self.of_row, axis=1)

    def shuffled(self, rng: np.random.Generator) -> Array:
        order = rng.permutation(self.count)
        if self.strata is None:
            return order
        # Small integers are sorted by counting, many times quicker.
        return order[np.argsort(self.strata.astype(np.min_scalar_type(self.strata.max()))[order], kind="stable")]


def plan_folds(data: pd.DataFrame, **options: Any) -> tuple[FoldPlan, pd.DataFrame]:
    """A user's options as a plan. An array becomes a column, so that it follows the rows into nested folds."""
    for name in ("folds", "groups", "time", "stratify"):
        value = options.get(name)
        if isinstance(value, list | tuple) and len(value) != len(data) and all(isinstance(v, str) for v in value):
            options[name] = " + ".join(quote(part) if part in data.columns else part for part in value)
        elif isinstance(value, str):
            options[name] = quote(value) if value in data.columns else value
        elif hasattr(value, "__len__"):
            data = data.assign(**{f"({name}=)": aligned(data, value, name)})
            options[name] = quote(f"({name}=)")
        elif name != "folds" and not isinstance(value, bool | None):
            raise OptionError(f"{name} must name a column, or hold a value for each row, not {shown(value)}.")
    return FoldPlan(**options), data


def _one_grouping(scope: Scope, expression: str, used: Array | None) -> Factor:
    return crossed(list(groupings(scope, expression, used).values()), ":").without_unused()


def _whole_groups(factors: dict[str, Factor]) -> tuple[str, Array]:
    """Of several groupings, the one that the others nest in or, if they cross, the first."""
    name, coarsest = min(factors.items(), key=lambda item: len(item[1].levels))
    for factor in factors.values():
        owner = np.zeros(len(factor.levels), dtype=np.intp)
        owner[factor.codes] = coarsest.codes
        if (owner[factor.codes] != coarsest.codes).any():
            name, coarsest = next(iter(factors.items()))
            break
    return name, coarsest.codes.astype(np.intp)


def _binned(values: Array, bins: int = MOST_STRATA) -> Array:
    distinct = np.unique(values)
    whole = bool((distinct == np.arange(len(distinct))).all())
    edges = distinct if whole or len(distinct) <= bins else np.quantile(values, np.arange(1, bins) / bins)
    return np.searchsorted(edges, values)


def _strata(scope: Scope, expression: str, used: Array | None) -> Array:
    column = None if "+" in expression or ":" in expression else scope.column(parse(expression))
    if isinstance(column, np.ndarray):
        return _binned(np.nan_to_num(column if used is None else column[used], nan=np.finfo(float).min))
    return _one_grouping(scope, expression, used).codes


def _time_steps(scope: Scope, expression: str, used: Array | None) -> Array:
    """Each row's rank among the distinct times."""
    column = scope.column(parse(expression))
    if isinstance(column, Factor):
        # Text sorts by code point, which is the order of time only for ISO dates.
        column = column.lookup(parse_dates(column.levels) if column.kind == "text" else np.arange(len(column.levels)))
    times = column.days if isinstance(column, Dates) else column
    if not isinstance(times, np.ndarray):
        raise DataError(f"time '{expression}' must be one column of numbers or dates.")
    times = times if used is None else times[used]
    if missing := int(np.isnan(times).sum()):
        raise DataError(f"time '{expression}' is missing in {counted(missing, 'row')}. Fill it in, or leave them out.")
    distinct, steps = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise DataError(f"time '{expression}' has one value, so no rows are later than others.")
    return steps
