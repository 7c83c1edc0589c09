"""Columns that follow from others: by the user's expression, or by an exact relation in the data."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, listing
from statreg.formula.columns import to_series
from statreg.formula.parser import parse, parse_expression
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Node, quote
from statreg.impute.regressions import factor_gram
from statreg.impute.state import State
from statreg.impute.variables import Variable
from statreg.solvers.triangular import solve_upper

# A relation must hold on this many rows beyond those that would fit it by force.
SPARE_ROWS = 8


@dataclass(frozen=True, eq=False)
class Rule:
    """`name` is `node`, which reads the columns `sources`."""

    name: str
    node: Node
    sources: tuple[str, ...]
    memory: Memory

    def evaluate(self, state: State, values: Mapping[str, Array]) -> Array:
        scope = Scope(state.frame({name: values[name] for name in self.sources}), self.memory, fitting=False)
        return state.layout.variables[self.name].values_of(scope.column(self.node))


@dataclass(frozen=True, eq=False)
class Recoding:
    """`name` has one value for each level of its one source, as a code has for its label or a country for a city."""

    name: str
    sources: tuple[str]
    by_level: Array

    def evaluate(self, state: State, values: Mapping[str, Array]) -> Array:
        return np.asarray(self.by_level[values[self.sources[0]].astype(np.intp)])


def recodings(variables: Sequence[Variable], fixed: Collection[str]) -> list[Recoding]:
    """Among these incomplete variables; those named in `fixed` can only be sources."""
    found: dict[str, Recoding] = {}
    sources = set(fixed)
    for source in sorted((v for v in variables if v.levels), key=lambda v: -len(v.levels)):
        for other in variables if source.name not in found else ():
            if (
                other is source
                or other.name in sources
                or other.name in found
                or len(other.distinct) > len(source.levels)
            ):
                continue
            if _by_level(source, other, source.observed[:200]) is None:
                continue
            by_level = _by_level(source, other, source.observed)
            values = other.values[source.observed]
            # Rare values could line up with the levels by chance.
            evidence = np.unique(values[~np.isnan(values)], return_counts=True)[1]
            if (
                by_level is not None
                and not np.isnan(by_level).any()
                and evidence.sum() - evidence.max() >= len(by_level) + SPARE_ROWS
            ):
                found[other.name] = Recoding(other.name, (source.name,), by_level)
                sources.add(source.name)
    return list(found.values())


def _by_level(source: Variable, other: Variable, rows: Array) -> Array | None:
    rows = rows[~np.isnan(other.values[rows])]
    codes, by_level = source.values[rows].astype(np.intp), np.full(len(source.levels), np.nan)
    by_level[codes] = other.values[rows]
    return by_level if (by_level[codes] == other.values[rows]).all() else None


def derive(frame: pd.DataFrame, expressions: Mapping[str, str], memory: Memory) -> tuple[pd.DataFrame, list[Rule]]:
    """Add the derived columns or fill their gaps, as far as the observed cells allow. The rules come in order."""
    nodes = {name: parse_expression(text) for name, text in expressions.items()}
    try:
        order = list(TopologicalSorter({name: node.names() for name, node in nodes.items()}).static_order())
    except CycleError as cycle:
        raise OptionError(f"derived defines {listing(set(cycle.args[1]))} in a circle.") from None
    rules = []
    for name in filter(nodes.__contains__, order):
        scope = Scope(frame, memory)
        computed = to_series(scope.column(nodes[name])).set_axis(frame.index)
        if name in frame.columns and frame[name].notna().any():
            rows, source = np.flatnonzero(frame[name].isna()), Variable.read(name, frame[name])
            computed = source.written_into(frame[name], rows, source.values_of(scope.column(nodes[name]))[rows])
        frame = frame.assign(**{name: computed})
        rules.append(Rule(name, nodes[name], tuple(scope.sources(nodes[name])), memory))
    return frame, rules


def ancestors(rules: Sequence[Rule | Recoding]) -> dict[str, set[str]]:
    """For each rule's column, all that it is computed from."""
    found: dict[str, set[str]] = {}
    for rule in rules:
        found[rule.name] = set(rule.sources).union(*(found.get(name, ()) for name in rule.sources))
    return found


@dataclass(frozen=True, eq=False)
class Relation:
    """`name` = `constant` + the sum of `weights` times their columns, in every row where all are observed."""

    name: str
    constant: float
    weights: Mapping[str, float]

    @property
    def rule(self) -> Rule:
        text = " + ".join([repr(self.constant), *(f"{w!r} * {quote(name)}" for name, w in self.weights.items())])
        return Rule(self.name, parse(text), tuple(self.weights), Memory())

    def deduce(self, values: dict[str, Array]) -> None:
        """Fill each cell that is the only gap among its row's members."""
        weights = {**self.weights, self.name: -1.0}
        table = np.array([values[name] for name in weights])
        alone = np.isnan(table) & (np.isnan(table).sum(axis=0) == 1)
        rest = self.constant + np.array(list(weights.values())) @ np.nan_to_num(table)
        for (name, weight), rows in zip(weights.items(), alone, strict=True):
            values[name] = np.where(rows, -rest / weight, values[name])


def linear_relations(variables: Mapping[str, Variable], targets: Collection[str]) -> list[Relation]:
    """Those that tie a target to other numbers. Chained equations cannot move along them: each predicts the other."""
    numbers = sorted(
        (v for v in variables.values() if isinstance(v.column, np.ndarray)),
        key=lambda v: (v.name in targets, len(v.missing)),
    )
    if len(numbers) < 2:
        return []
    # A relation shows in any rows, so a few thousand are searched, and then all are checked.
    stride = max(1, len(numbers[0].values) // max(4000, 20 * len(numbers)))
    table = np.array([v.values[::stride] for v in numbers])
    known = ~np.isnan(table)
    table = np.array([v.as_predictors(row)[0] for v, row in zip(numbers, table, strict=True)])
    shared = np.logical_and.accumulate(known).sum(axis=1)
    leading = int((shared >= np.arange(1, len(numbers) + 1) + SPARE_ROWS).sum())
    found: dict[str, Relation] = {}
    for group in [list(range(leading)), *_twins(table, known)]:
        group = [i for i in group if numbers[i].name not in found]
        rows = known[group].all(axis=0)
        part = np.vstack([np.ones(rows.sum()), table[group][:, rows]])
        gram = part @ part.T
        kept, root = factor_gram(gram, np.arange(len(gram)))
        for j in np.setdiff1d(np.arange(1, len(gram)), kept):
            weights = solve_upper(root, solve_upper(root, gram[j, kept], transposed=True))
            members = [numbers[group[i - 1]] for i in kept[1:][np.abs(weights[1:]) > 1e-7]]
            target = numbers[group[j - 1]]
            if target.name in targets and members and (relation := _confirmed(target, members)):
                found[target.name] = relation
    return list(found.values())


def _twins(table: Array, known: Array) -> list[list[int]]:
    """Pairs that correlate perfectly on the rows they share, which finds them where no row is complete."""
    weights = known.astype(float)
    counts, sums = weights @ weights.T, table @ weights.T
    spreads = (table**2) @ weights.T - sums**2 / counts
    squared = (table @ table.T - sums * sums.T / counts) ** 2 / (spreads * spreads.T)
    pairs = np.argwhere(np.triu((squared > 1 - 1e-9) & (counts >= 2 + SPARE_ROWS), 1))
    return list(itertools.islice(pairs.tolist(), 10 * len(table)))


def _confirmed(target: Variable, members: Sequence[Variable]) -> Relation | None:
    table = np.array([variable.values for variable in (*members, target)])
    table = table[:, ~np.isnan(table).any(axis=0)]
    centres, spreads = table.mean(axis=1), table.std(axis=1)
    if not spreads.all():
        return None
    standard = (table - centres[:, None]) / spreads[:, None]
    solution = np.linalg.lstsq(standard[:-1].T, standard[-1])[0]
    if np.abs(standard[-1] - solution @ standard[:-1]).max() > 1e-4:
        return None
    # Rounding gives back the 1 of a sum, and the 0 of no constant.
    weights = np.array([float(f"{weight:.11g}") for weight in solution * spreads[-1] / spreads[:-1]])
    constant = float(np.median(table[-1] - weights @ table[:-1]))
    return Relation(target.name, constant, {v.name: w for v, w in zip(members, weights.tolist(), strict=True)})
