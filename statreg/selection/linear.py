"""Least squares on any set of terms from one matrix of cross-products, without touching the rows again."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, rows_by_group, sum_of_squares
from statreg.selection.candidates import Active, reads_response
from statreg.selection.columns import Columns, ColumnSubmodels
from statreg.selection.folds import FoldPlan, Folds
from statreg.selection.metrics import METRICS, Metric
from statreg.selection.sample import Sample
from statreg.selection.submodels import Moves, Submodel, Submodels
from statreg.selection.sweeps import Products, Swept, as_problem
from statreg.solvers.least_squares import QR_ABOVE, Problem, Solution, solve

# Below this share of the whole, a sum of squares found by subtraction has lost too many digits.
LEAST_SHARE = 1e-4
LEAST_RESIDUAL_SHARE = 1e-7
# Many rows are dealt into this many piles, of at least so many rows, and a random half of the piles makes a half.
PILES, LEAST_PILE = 32, 100


class LinearSolution(NamedTuple):
    """`tangled` are the terms whose removal would free an aliased column."""

    products: Products
    swept: Swept
    tangled: Active

    @property
    def combination(self) -> Array:
        """The weights that turn the shifted columns and response into residuals."""
        scale = self.products.scale
        combination = self.swept.slopes * (-scale[-1] / scale)
        combination[-1] = 1
        return np.asarray(combination)

    @property
    def coefficients(self) -> Array:
        combination = self.combination
        coefficients = -combination[:-1]
        coefficients[:1] += self.products.shift @ combination
        return coefficients


class _Piles(NamedTuple):
    """A row of each pile, and the piles' cross-products."""

    members: Array
    matrices: Array

    def total(self, rows: Array) -> Array:
        """Of the piles that make up these rows."""
        present = rows.take(np.searchsorted(rows, self.members), mode="clip") == self.members
        return np.tensordot(present.astype(float), self.matrices, 1)


@dataclass(frozen=True, eq=False)
class LinearSubmodels(ColumnSubmodels):
    """`approximates` marks the working problem of a GLM, which is scored by its weighted squares."""

    approximates: bool = False
    known: tuple[Products, Products] | None = field(default=None, kw_only=True)
    piles: _Piles | None = field(default=None, kw_only=True)

    @cached_property
    def products(self) -> Products:
        return Products.of(self.columns.rows) if self.known is None else self.known[0]

    def for_splitting(self, plan: FoldPlan) -> tuple[Submodels, Folds]:
        design = self.columns.source.design
        # The piles' products may take as much memory as the design does.
        least = PILES * max(LEAST_PILE, design.width**2 // len(design.blocks))
        if self.sample.rows < least or reads_response(self.sample.fit.encoder):
            return super().for_splitting(plan)
        dealt = self.sample.folds(replace(plan, folds=PILES, repeats=1))
        rows, shift = rows_by_group(dealt.assignment[0]), self.products.shift
        matrices = np.array([Products.of(self.columns.take(pile).rows, shift).matrix for pile in rows])
        halves = replace(plan, groups=False).hold_out(0.5, pd.DataFrame(index=range(dealt.count)))
        models = replace(self, shared=True, piles=_Piles(np.array([pile[0] for pile in rows]), matrices))
        return models, replace(halves, assignment=halves.assignment.take(dealt.assignment[0], axis=1))

    def _on(self, training: Sample, held: Sample, columns: Columns, held_columns: Columns) -> Self:
        known = None
        if columns.source is self.columns.source and self.sample.rows == training.rows + held.rows:
            # The smaller part is read, and the larger is what remains.
            if held.rows <= 1.5 * training.rows:
                known = self._parted(held_columns)
            elif both := self._parted(columns):
                known = both[1], both[0]
        return replace(super()._on(training, held, columns, held_columns), known=known, piles=None)

    def _parted(self, columns: Columns) -> tuple[Products, Products] | None:
        """The products of the other rows, and of these. None if subtraction would lose too many digits."""
        whole = self.products
        if self.piles is None or columns.positions is None:
            part = Products.of(columns.rows, whole.shift)
        else:
            part = Products(self.piles.total(columns.positions), whole.shift)
        rest = whole.matrix - part.matrix
        spread = rest.diagonal().copy()
        if columns.source.design.intercept:
            spread[1:] -= rest[0, 1:] ** 2 / rest[0, 0]
        return (Products(rest, whole.shift), part) if (spread >= LEAST_SHARE * whole.matrix.diagonal()).all() else None

    def is_accurate(self, rank: float | None = None) -> bool:
        """Whether cross-products resolve the full model, and find the `rank` that the solver did."""
        full = self._full
        if rank is not None and rank != full.rank:
            return False
        if full.rank >= self.sample.rows - 1:
            return rank is not None
        swept = full.solution.swept
        return bool(swept.inflation <= QR_ABOVE and swept.unexplained > LEAST_RESIDUAL_SHARE)

    def full_model(self, rank: float) -> Submodel | None:
        return self._full if self.is_accurate() and self._full.rank == rank else None

    @cached_property
    def _full(self) -> Submodel:
        return self._solve(self.candidates.everything)

    def fit(self, active: Active) -> Submodel:
        return self._full if active == self.candidates.everything else self._solve(active)

    def _solve(self, active: Active) -> Submodel:
        layout = self.columns.layout
        swept, tangled = self.products.unswept.swept(chosen := layout.chosen(active), 1), Active()
        aliased = chosen[~swept.estimated[chosen] & (self.products.matrix.diagonal()[chosen] > 0)]
        if len(aliased):
            involved = swept.estimated & (np.abs(swept.matrix[aliased]).max(axis=0) > 1e-7)
            involved[aliased] = True
            tangled = Active(layout.owners[involved[:-1]].tolist()) - {-1}
        return self._model(active, swept, tangled)

    def _model(self, active: Active, swept: Swept, tangled: Active) -> Submodel:
        deviance = max(swept.unexplained * self.products.scale[-1] ** 2, 1e-300)
        rank, misfit = int(np.count_nonzero(swept.estimated)), self.sample.rows * math.log(deviance)
        return Submodel(active, rank, deviance, misfit, LinearSolution(self.products, swept, tangled))

    def moved(self, model: Submodel, term: int) -> Submodel:
        (_, swept, tangled), columns = model.solution, self.columns.layout.by_term[term]
        active, adding = model.active ^ {term}, term not in model.active
        # A model that fits exactly has too few digits to be swept back.
        if term in tangled or (not adding and self._full.rank >= self.sample.rows - 1):
            return self._solve(active)
        swept = swept.swept(columns, 1 if adding else -1)
        if adding and not swept.estimated[columns].all():
            return self._solve(active)
        return self._model(active, swept, tangled)

    def moves(self, model: Submodel, terms: Sequence[int]) -> Moves:
        (_, swept, tangled), layout = model.solution, self.columns.layout
        # First as if each term were one column, which most are.
        df, change = swept.each_alone(layout.firsts.take(terms))
        for term in (layout.wide | tangled).intersection(terms):
            i = terms.index(term)
            if term in tangled:
                other = self._solve(model.active - {term})
                df[i], change[i] = other.rank - model.rank, other.solution.swept.unexplained - swept.unexplained
            else:
                df[i], change[i] = swept.together(layout.by_term[term], -1 if term in model.active else 1)
        deviance = np.maximum((swept.unexplained + change) * self.products.scale[-1] ** 2, 1e-300)
        return Moves(model, terms, model.rank + df, deviance, self.sample.rows * np.log(deviance))

    def weakest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        moves = self.moves(model, terms[::-1])
        # Tail areas are slow, and of the terms with one df only the one that explains least needs its own.
        single = moves.df == 1
        moves = moves.take(
            np.flatnonzero(~single | (moves.deviance == moves.deviance.min(where=single, initial=np.inf)))
        )
        log_p = self.log_p(moves)
        return moves.terms[first := int(log_p.argmax())], float(log_p[first])

    def metric(self, name: str | None) -> Metric:
        return METRICS["mse"] if self.approximates else super().metric(name)

    def sums(self, models: Iterable[Submodel], metric: Metric) -> Array:
        if metric.name not in ("rmse", "mse") or not (self.approximates or self.columns.source.weights is None):
            return super().sums(models, metric)
        combinations = np.array([model.solution.combination for model in models])
        squares = np.maximum(np.einsum("ij,ij->i", combinations @ self._scored.matrix, combinations), 0)
        return np.column_stack([np.full(len(squares), (self.held or self.sample).rows), squares])

    @cached_property
    def _scored(self) -> Products:
        if self.held_columns is None:
            return self.products
        return self.known[1] if self.known else Products.of(self.held_columns.rows, self.products.shift)

    @cached_property
    def _null(self) -> Submodel:
        return self._solve(Active())

    def adjusted_r_squared(self, model: Submodel) -> float:
        rows = self.sample.rows
        return float(
            1 - np.divide(model.deviance, rows - model.rank) / (self._null.deviance / (rows - self._null.rank))
        )

    def _estimated(self, columns: Array) -> tuple[Solution, Array, float, float]:
        rows, both = _UnreadRows(self.columns.select(columns), self.sample.rows), np.append(columns, -1)
        solution = solve(rows, (self.products.shift[both], self.products.matrix[both].take(both, axis=1)))
        df, squares = rows.count - solution.rank, solution.unexplained
        if squares is None:
            squares = rows.reduce(
                lambda part: sum_of_squares(part.response - solution.predict(part.design), part.weights)
            )
        return solution, solution.coefficients, squares / df if df else math.nan, df


@dataclass(frozen=True, eq=False)
class _UnreadRows:
    """For the solver, which reads them only if their cross-products will not do."""

    columns: Columns
    count: int

    @cached_property
    def sample(self) -> Problem:
        return as_problem(self.columns.source)

    def reduce(self, task: Callable[[Problem], Any], combine: Any = None) -> Any:
        return task(as_problem(self.columns.rows))
