"""Least squares on any set of terms from one matrix of cross-products, without touching the rows again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array, minus, rough_centre, sum_of_squares
from statreg.selection.candidates import Active
from statreg.selection.columns import Columns, ColumnSubmodels
from statreg.selection.metrics import METRICS, Metric
from statreg.selection.sample import Sample
from statreg.selection.submodels import Moves, Submodel
from statreg.solvers.crossprod import gram
from statreg.solvers.irls import Observations
from statreg.solvers.least_squares import QR_ABOVE, Problem, Solution, least_squares
from statreg.solvers.triangular import SUSPECT_PIVOT, invert_upper, ordered_cholesky, solve_upper

# Below this share of the whole, a sum of squares found by subtraction has lost too many digits.
LEAST_SHARE = 1e-4
LEAST_RESIDUAL_SHARE = 1e-7


@dataclass(frozen=True, eq=False)
class Products:
    """Weighted cross-products of the columns and, last, the response, all less `shift`."""

    matrix: Array
    shift: Array

    @classmethod
    def of(cls, rows: Observations, shift: Array | None = None) -> "Products":
        problem = _problem(rows)
        if shift is None:
            shift = np.zeros(rows.design.width + 1)
            if rows.design.intercept:
                shift[:-1], shift[-1] = rows.design.centres(), rough_centre(problem.response)
        return cls(gram(problem.augmented(shift), rows.weights), shift)

    @cached_property
    def scale(self) -> Array:
        squares = self.matrix.diagonal()
        return np.sqrt(np.where(squares > 0, squares, 1))

    @cached_property
    def unit(self) -> Array:
        return np.asarray(self.matrix / self.scale / self.scale[:, None])


@dataclass(frozen=True, eq=False)
class Swept:
    """A solution in the unit scale, over all columns, with zeros for those left out or aliased.

    `tangled` are the terms whose removal would free an aliased column.
    """

    products: Products
    slopes: Array
    inverse: Array
    estimated: Array
    unexplained: float
    tangled: Active = frozenset()

    @property
    def combination(self) -> Array:
        """The weights that turn the shifted columns and response into residuals."""
        scale = self.products.scale
        return np.append(-self.slopes * scale[-1] / scale[:-1], 1)

    @property
    def coefficients(self) -> Array:
        combination = self.combination
        coefficients = -combination[:-1]
        coefficients[:1] += self.products.shift @ combination
        return coefficients


@dataclass(frozen=True, eq=False)
class LinearSubmodels(ColumnSubmodels):
    """`approximates` marks the working problem of a GLM, which is scored by its weighted squares."""

    approximates: bool = False
    known: tuple[Products, Products] | None = field(default=None, kw_only=True)

    @cached_property
    def products(self) -> Products:
        return Products.of(self.columns.rows) if self.known is None else self.known[0]

    def _on(self, training: Sample, held: Sample, columns: Columns, held_columns: Columns) -> Self:
        known = None
        if columns.source is self.columns.source and self.sample.rows == training.rows + held.rows <= 2 * training.rows:
            whole = self.products
            part = Products.of(held_columns.rows, whole.shift)
            rest = whole.matrix - part.matrix
            spread = rest.diagonal() - (rest[0] ** 2 / rest[0, 0] if columns.source.design.intercept else 0)
            if (spread[1:] >= LEAST_SHARE * whole.matrix.diagonal()[1:]).all() and rest[
                0, 0
            ] > LEAST_SHARE * whole.matrix[0, 0]:
                known = Products(rest, whole.shift), part
        return replace(self, sample=training, held=held, columns=columns, held_columns=held_columns, known=known)

    def is_accurate(self, rank: float | None = None) -> bool:
        """Whether cross-products resolve the full model, and find the `rank` that the solver did."""
        full = self.fit(self.candidates.everything)
        if rank is not None and rank != full.rank:
            return False
        if full.rank >= self.sample.rows - 1:
            return rank is not None
        return bool(full.solution.inverse.trace() <= QR_ABOVE and full.solution.unexplained > LEAST_RESIDUAL_SHARE)

    def full_model(self, rank: float) -> Submodel | None:
        return self._full if self.is_accurate() and self._full.rank == rank else None

    @cached_property
    def _full(self) -> Submodel:
        return self._solve(self.candidates.everything)

    def fit(self, active: Active) -> Submodel:
        return self._full if active == self.candidates.everything else self._solve(active)

    def _solve(self, active: Active) -> Submodel:
        unit, chosen = self.products.unit, self.columns.chosen(active)
        chosen = chosen[unit.diagonal()[chosen] > 0]
        order, root = ordered_cholesky(unit[chosen][:, chosen])
        kept, width = chosen[order], len(unit) - 1
        spread = np.zeros((width, len(kept)))
        spread[kept] = invert_upper(root)
        effects = solve_upper(root, unit[kept, -1], transposed=True)
        estimated = np.zeros(width, dtype=bool)
        estimated[kept] = True
        inverse, tangled = spread @ spread.T, Active()
        if len(kept) < len(chosen):
            aliased = chosen[~estimated[chosen]]
            involved = np.abs(inverse @ unit[:-1, aliased]).max(axis=1) > 1e-7
            involved[aliased] = True
            tangled = Active(self.columns.owners[involved].tolist()) - {-1}
        unexplained = unit[-1, -1] - effects @ effects
        return self._model(active, Swept(self.products, spread @ effects, inverse, estimated, unexplained, tangled))

    def _model(self, active: Active, swept: Swept) -> Submodel:
        deviance = max(swept.unexplained, 1e-300) * self.products.scale[-1] ** 2
        rank = int(np.count_nonzero(swept.estimated))
        return Submodel(active, rank, deviance, self.sample.rows * math.log(max(deviance, 1e-300)), swept)

    def moved(self, model: Submodel, term: int) -> Submodel:
        swept: Swept = model.solution
        if term not in model.active or term in swept.tangled or self._full.rank >= self.sample.rows - 1:
            return self._solve(model.active ^ {term})
        slopes, inverse, unexplained = swept.slopes, swept.inverse, swept.unexplained
        estimated = swept.estimated.copy()
        for j in self.columns.by_term[term].tolist():
            if estimated[j]:
                ratios = inverse[j] / inverse[j, j]
                unexplained += slopes[j] ** 2 / inverse[j, j]
                slopes, inverse = slopes - ratios * slopes[j], inverse - ratios[:, None] * inverse[j]
                estimated[j], inverse[:, j] = False, 0
        return self._model(
            model.active - {term}, Swept(swept.products, slopes, inverse, estimated, unexplained, swept.tangled)
        )

    @cached_property
    def _firsts(self) -> Array:
        return np.array([columns[0] for columns in self.columns.by_term], dtype=np.intp)

    @cached_property
    def _wide(self) -> Active:
        return Active(term for term, columns in enumerate(self.columns.by_term) if len(columns) > 1)

    def moves(self, model: Submodel, terms: Sequence[int]) -> Moves:
        swept: Swept = model.solution
        firsts = self._firsts[terms]
        # First as if each term were one column, which most are.
        present = swept.estimated[firsts]
        change = np.where(present, swept.slopes[firsts] ** 2 / swept.inverse.diagonal()[firsts], 0)
        df = -present.astype(float)
        if not model.active.issuperset(terms):
            entering = np.array([term not in model.active for term in terms])
            across, covariances = self._partial(swept, firsts[entering])
            left = self.products.unit.diagonal()[firsts[entering]] - np.einsum(
                "ij,ij->j", across, swept.inverse @ across
            )
            change[entering] = np.where(left > SUSPECT_PIVOT, -(covariances**2) / left, 0)
            df[entering] = left > SUSPECT_PIVOT
        if self._wide or swept.tangled:
            for i, term in enumerate(terms):
                if term in swept.tangled:
                    other = self._solve(model.active - {term})
                    df[i], change[i] = other.rank - model.rank, other.solution.unexplained - swept.unexplained
                elif term in self._wide:
                    df[i], change[i] = (self._dropping if term in model.active else self._adding)(swept, term)
        deviance = np.maximum(swept.unexplained + change, 1e-300) * self.products.scale[-1] ** 2
        return Moves(model, terms, model.rank + df, deviance, self.sample.rows * np.log(deviance))

    def _partial(self, swept: Swept, columns: Array) -> tuple[Array, Array]:
        """These columns' products with all columns, and with the model's residuals."""
        unit = self.products.unit
        across = unit[:-1, columns]
        return across, unit[-1, columns] - swept.slopes @ across

    def _dropping(self, swept: Swept, term: int) -> tuple[int, float]:
        columns = self.columns.by_term[term]
        columns = columns[swept.estimated[columns]]
        if not len(columns):
            return 0, 0.0
        slopes = swept.slopes[columns]
        return -len(columns), slopes @ lapack.dposv(swept.inverse[columns][:, columns], slopes)[1]

    def _adding(self, swept: Swept, term: int) -> tuple[int, float]:
        columns = self.columns.by_term[term]
        across, covariances = self._partial(swept, columns)
        kept, root = ordered_cholesky(across[columns] - across.T @ swept.inverse @ across)
        return len(kept), -sum_of_squares(solve_upper(root, covariances[kept], transposed=True))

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
        problem = _problem(self.columns.rows)
        design = problem.design.select(columns)
        solution = least_squares(design, problem.response, problem.weights)
        df = design.rows - solution.rank
        squares = sum_of_squares(problem.response - solution.predict(design), problem.weights)
        return solution, solution.coefficients, squares / df if df else math.nan, df


def _problem(rows: Observations) -> Problem:
    return Problem(rows.design, minus(rows.response, rows.offset), rows.weights)
