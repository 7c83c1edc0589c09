"""Submodels that are columns of one design, so that no formula is evaluated again."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from statreg.core.arrays import Array, rows_by_group, take
from statreg.core.estimates import Covariance, Estimates
from statreg.core.parallel import blas_threads_for
from statreg.selection.candidates import Active, Candidates, reads_response, span_is_learnt
from statreg.selection.folds import FoldPlan, Folds
from statreg.selection.sample import Sample
from statreg.selection.submodels import Submodel, Submodels
from statreg.solvers.irls import Observations
from statreg.solvers.least_squares import Solution


@dataclass(frozen=True, eq=False)
class Layout:
    """`owners` gives each column's candidate, or −1."""

    owners: Array
    names: tuple[str, ...]

    @cached_property
    def by_term(self) -> list[Array]:
        return rows_by_group(self.owners + 1)[1:]

    @cached_property
    def firsts(self) -> Array:
        return np.array([columns[0] for columns in self.by_term], dtype=np.intp)

    @cached_property
    def wide(self) -> Active:
        return Active(term for term, columns in enumerate(self.by_term) if len(columns) > 1)

    def of_terms(self, terms: Active) -> Array:
        return np.concatenate([self.by_term[term] for term in sorted(terms)])

    def chosen(self, active: Active) -> Array:
        wanted = np.zeros(len(self.by_term) + 1, dtype=bool)
        wanted[[*active, -1]] = True
        return np.flatnonzero(wanted[self.owners])


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of a fit's design, taken on first use."""

    source: Observations
    positions: Array | None
    layout: Layout

    @classmethod
    def of(cls, fit: Any, candidates: Candidates) -> "Columns":
        training, encoder = fit.training, fit.encoder
        owners = np.full(training.design.width, -1)
        for term, label in candidates.located(encoder).items():
            owners[list(encoder.term_columns[label])] = term
        source = Observations(training.design, training.response, training.weights, training.offset)
        return cls(source, None, Layout(owners, encoder.names))

    @cached_property
    def rows(self) -> Observations:
        return self.source if self.positions is None else self.source.take(self.positions)

    def take(self, positions: Array) -> "Columns":
        return Columns(self.source, positions if self.positions is None else self.positions[positions], self.layout)

    def select(self, columns: Array) -> "Columns":
        layout = Layout(self.layout.owners[columns], tuple(self.layout.names[j] for j in columns))
        return Columns(replace(self.source, design=self.source.design.select(columns)), self.positions, layout)

    @cached_property
    def _cell_counts(self) -> list[tuple[Array, Array]]:
        factors = {id(block.codes): block.codes for block in self.source.design.blocks if block.codes is not None}
        return [(own, np.bincount(own)) for codes in factors.values() if (own := take(codes, self._which)) is not None]

    @property
    def _which(self) -> Array | slice:
        return slice(None) if self.positions is None else self.positions

    def loses_a_level(self, kept: Array) -> bool:
        """Whether these rows lack a level, or a combination of levels, that ours hold."""
        return any(
            np.count_nonzero(np.bincount(codes[kept])) < np.count_nonzero(counts) for codes, counts in self._cell_counts
        )


@dataclass(frozen=True, eq=False)
class ColumnSubmodels(Submodels):
    """A `Submodel.solution` here has `coefficients` for every column, with zeros for those left out.

    A fold takes rows of our design, unless the formula would learn another from its rows. `shared` says to take
    them even so.
    """

    columns: Columns
    held_columns: Columns | None = None
    shared: bool = False

    @abstractmethod
    def _estimated(self, columns: Array) -> tuple[Solution, Array, float, float]:
        """For these columns: the last least-squares solution, the coefficients, the dispersion and its df."""

    @abstractmethod
    def full_model(self, rank: float) -> Submodel | None:
        """With every term, as a plain refit would find it. None if it might not, or if it lacks this rank."""

    @property
    def _batch(self) -> int:
        return min(max(4_000_000 // (self.held or self.sample).rows, 1), 64)

    def threads(self) -> AbstractContextManager[None]:
        return blas_threads_for(self.columns.source.design.width)

    def _on_response_scale(self, predictor: Array) -> Array:
        return predictor

    @cached_property
    def _span_is_learnt(self) -> bool:
        return span_is_learnt(self.sample.fit.encoder, self.sample.recipe.weights)

    def for_splitting(self, plan: FoldPlan) -> tuple[Submodels, Folds]:
        return replace(self, shared=not reads_response(self.sample.fit.encoder)), self.sample.hold_out(plan, 0.5)

    def sharing(self, training: Sample, held: Sample) -> Self | None:
        """On a fold's rows of our own design, if that serves."""
        if not self.shared and (self._span_is_learnt or self.columns.loses_a_level(training.places)):
            return None
        return self._on(training, held, self.columns.take(training.places), self.columns.take(held.places))

    def fold(self, folds: Folds, i: int) -> Self:
        training, held = self.sample.split(folds, i)
        if within := self.sharing(training, held):
            return within
        refit = training.refit()
        columns, new = Columns.of(refit, self.candidates), refit.encoder.encode(held.frame, lenient=True)
        offset = new.offset
        if not new.complete.all():
            offset = np.where(new.complete, 0.0 if offset is None else offset, np.nan)
        unseen = Observations(new.design, held.observed(refit), held.weights, offset)
        return self._on(training, held, columns, replace(columns, source=unseen))

    def _on(self, training: Sample, held: Sample, columns: Columns, held_columns: Columns) -> Self:
        return replace(self, sample=training, held=held, columns=columns, held_columns=held_columns)

    def on_training_rows(self) -> Self:
        return replace(self, held=None, held_columns=None)

    def predictions(self, models: Sequence[Submodel]) -> tuple[Array, Sequence[Array]]:
        rows = (self.held_columns or self.columns).rows
        design, coefficients = rows.design, np.array([model.solution.coefficients for model in models])
        if len(models) < 4:
            predictors = np.array([design.times(row) for row in coefficients])
        else:
            predictors = np.hstack([coefficients @ design.dense(chunk).T for chunk in design.chunks()])
        if rows.offset is not None:
            predictors += rows.offset
        return rows.response, list(self._on_response_scale(predictors))

    def estimates(self, active: Active) -> tuple[Estimates, Mapping[str, float]]:
        layout = self.columns.layout
        solution, values, dispersion, df = self._estimated(chosen := layout.chosen(active))
        places = {term: tuple(chosen.searchsorted(layout.by_term[term]).tolist()) for term in active}
        estimates = Estimates(
            tuple(layout.names[j] for j in chosen),
            np.where(np.isnan(solution.coefficients), np.nan, values),
            Covariance(dispersion * solution.bread, solution.conditioner),
            df,
            {self.candidates.labels[term]: own for term, own in places.items()},
            solution.null_space,
        )
        return estimates, {}
