"""Exact subset search by branch and bound. A model fits no better once terms are dropped, which rules out most sets.

For least squares, whole batches of branches are taken at once as stacked matrices.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from statreg.core.arrays import Array
from statreg.selection.candidates import Active
from statreg.selection.linear import LinearSubmodels
from statreg.selection.submodels import Submodel, Submodels

BATCH_ELEMENTS = 400_000


def best_by_refits(models: Submodels, scope: Active, *, nested: bool) -> Iterable[Submodel]:
    """The best of each size, descending. Unless the models are `nested`, no bound holds and every set is fitted."""
    candidates = models.candidates
    best: dict[int, tuple[float, Active]] = {}

    def visit(model: Submodel, free: list[int]) -> None:
        loss = model.deviance if math.isnan(model.misfit) else model.misfit
        if loss < best.get(len(model.active), (math.inf,))[0]:
            best[len(model.active)] = loss, model.active
        for i, term in reversed(list(enumerate(free))):
            sizes = range(max(len(model.active) - len(free) + i, 1), len(model.active))
            hopeful = any(not nested or loss < best.get(size, (math.inf,))[0] for size in sizes)
            if hopeful and model.active.isdisjoint(candidates.containers[term]):
                visit(models.moved(model, term), free[i + 1 :])

    # Interactions must leave before their margins. The strongest come first, where their loss prunes the most.
    full = models.fit(scope)
    order = _elimination_order(models, full)[0][::-1] if nested else sorted(scope - candidates.kept)
    visit(full, sorted(order, key=lambda term: -len(candidates.terms[term])))
    return (models.fit(best[size][1]) for size in sorted(best, reverse=True) if size)


def _elimination_order(models: Submodels, model: Submodel) -> tuple[list[int], list[Submodel]]:
    order, passed = [], [model]
    while terms := models.candidates.droppable(model.active):
        order.append(models.best(model, terms, lambda moves: moves.deviance)[0])
        passed.append(model := models.moved(model, order[-1]))
    return order, passed


class _Branches(NamedTuple):
    """Models that hold every term not yet decided; `inverse` and `slopes` cover those terms' columns.

    Sets of terms are bits. `barred` terms cannot stay, because one of their margins was dropped.
    """

    inverse: Array
    slopes: Array
    unexplained: Array
    size: Array
    dropped: Array
    barred: Array

    def take(self, chosen: Array | slice) -> "_Branches":
        return _Branches(*(part[chosen] for part in self))


def best_by_bounds(models: LinearSubmodels, scope: Active) -> Iterable[Submodel]:
    """The model with the least residual sum of squares of each size, the largest first."""
    return _Tree(models, scope).search()


def _by_term(combine: np.ufunc, by_column: Array, widths: Array) -> Array:
    if (widths == 1).all():
        return by_column
    result = np.zeros((len(by_column), len(widths)))
    if widths.any():
        result[:, widths > 0] = combine.reduceat(by_column, (widths.cumsum() - widths)[widths > 0], axis=1)
    return result


class _Tree:
    def __init__(self, models: LinearSubmodels, scope: Active) -> None:
        self.models, self.scope = models, scope
        full = models.fit(scope)
        order, passed = _elimination_order(models, full)
        self.aliased = [term for term in order if term in full.solution.tangled]
        columns = {
            term: own[full.solution.swept.estimated[own]] for term, own in enumerate(models.columns.layout.by_term)
        }
        # The strongest terms are decided first, but before them wide factors, which swell every matrix they are in.
        self.terms = sorted((t for t in order[::-1] if t not in self.aliased), key=lambda t: len(columns[t]) <= 8)
        self.widths = np.array([len(columns[term]) for term in self.terms], dtype=np.intp)
        self.columns = np.concatenate([np.arange(0), *(columns[term] for term in self.terms)])
        self.bits = {term: 1 << i for i, term in enumerate(order)}
        self.passed = {model.active: model for model in passed}
        self.least, self.winners = np.full(len(scope) + 1, -np.inf), np.zeros(len(scope) + 1, dtype=np.int64)
        for model in passed:
            self.least[len(model.active)] = model.solution.swept.unexplained
            self.winners[len(model.active)] = self._as_bits(scope - model.active)

    def _as_bits(self, terms: Active) -> int:
        return sum(self.bits.get(term, 0) for term in terms)

    def search(self) -> list[Submodel]:
        pending = [(0, self._roots())]
        self._record(pending[0][1])
        while pending:
            depth, branches = pending.pop()
            if depth == len(self.terms):
                continue
            branches = branches.take(self._hopeful(branches, depth))
            step = max(BATCH_ELEMENTS // max(branches.slopes.shape[1], 1) ** 2, 1)
            for start in range(0, len(branches.size), step):
                pending.append((depth + 1, self._decide(branches.take(slice(start, start + step)), depth)))
        winners = self.winners[np.isfinite(self.least)].tolist()
        sets = (Active(term for term in self.scope if not self.bits.get(term, 0) & dropped) for dropped in winners)
        return [self.passed.get(active) or self.models.fit(active) for active in reversed(list(sets)) if active]

    def _roots(self) -> _Branches:
        """One for each way to drop aliased terms, after which the other terms' columns are independent."""
        containers, roots = self.models.candidates.containers, []
        for count in range(len(self.aliased) + 1):
            for gone in map(Active, itertools.combinations(self.aliased, count)):
                swept = self.models.fit(self.scope - gone).solution.swept
                barred = self._as_bits(Active().union(*(containers[term] for term in gone)))
                inverse, slopes = -swept.matrix[np.ix_(self.columns, self.columns)], swept.slopes[self.columns]
                roots.append((inverse, slopes, swept.unexplained, len(self.scope) - count, self._as_bits(gone), barred))
        return _Branches(*map(np.array, zip(*roots, strict=True)))

    def _record(self, branches: _Branches) -> None:
        valid = branches.barred & ~branches.dropped == 0
        better = np.flatnonzero(valid & (branches.unexplained < self.least[branches.size] * (1 - 1e-12)))
        # Worst first, so that the best of each size is written last.
        better = better[np.argsort(-branches.unexplained[better])]
        self.least[branches.size[better]] = branches.unexplained[better]
        self.winners[branches.size[better]] = branches.dropped[better]

    def _hopeful(self, branches: _Branches, depth: int) -> Array:
        """Dropping j more terms costs at least the j-th smallest cost of dropping one. By Gershgorin's bound, it also
        costs the j smallest together, once each is divided by the sum of its slope's absolute correlations."""
        widths = self.widths[depth:]
        errors = np.sqrt(branches.inverse.diagonal(axis1=1, axis2=2))
        alone = (branches.slopes / errors) ** 2
        shared = alone * errors / np.einsum("nij,nj->ni", np.abs(branches.inverse), 1 / errors)
        alone, shared = np.sort(_by_term(np.maximum, alone, widths)), np.sort(_by_term(np.add, shared, widths))
        sizes = branches.size[:, None] - np.arange(1, len(widths) + 1)
        beats = branches.unexplained[:, None] + np.maximum(alone, shared.cumsum(axis=1)) < self.least[sizes]
        undecided = self._as_bits(Active(self.terms[depth:]))
        return np.asarray(beats.any(axis=1) & (branches.barred & ~branches.dropped & ~undecided == 0))

    def _decide(self, branches: _Branches, depth: int) -> _Branches:
        """Each branch with the next term kept, and with it dropped."""
        term, width = self.terms[depth], int(self.widths[depth])
        inverse, slopes = branches.inverse, branches.slopes
        kept = branches._replace(inverse=inverse[:, width:, width:], slopes=slopes[:, width:])
        both = np.concatenate([slopes[:, :width, None], inverse[:, :width, width:]], axis=2)
        solved = both / inverse[:, :1, :1] if width == 1 else np.linalg.solve(inverse[:, :width, :width], both)
        change = both.mT * solved if width == 1 else both.mT @ solved
        dropped = _Branches(
            kept.inverse - change[:, 1:, 1:],
            kept.slopes - change[:, 0, 1:],
            branches.unexplained + change[:, 0, 0],
            branches.size - 1,
            branches.dropped | self.bits[term],
            branches.barred | self._as_bits(self.models.candidates.containers[term]),
        )
        self._record(dropped)
        return _Branches(*map(np.concatenate, zip(kept, dropped, strict=True)))
