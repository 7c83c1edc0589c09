"""GLMs on any set of terms, each started from a neighbour's estimates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.errors import FitError
from statreg.core.parallel import spans
from statreg.selection.candidates import Active
from statreg.selection.columns import Columns, ColumnSubmodels
from statreg.selection.linear import LinearSubmodels
from statreg.selection.submodels import Loss, Moves, Submodel, Submodels, scales_deviance
from statreg.solvers.families import Family
from statreg.solvers.irls import IrlsResult, Observations, linearise
from statreg.solvers.least_squares import QR_ABOVE, Solution
from statreg.solvers.likelihood import Likelihood, maximum_likelihood
from statreg.solvers.smaller_models import fits_without

# With this many rows for each column, a Wald or score statistic is a fair guide to the change in deviance.
ROWS_TO_APPROXIMATE = 20
LEAST_ROWS = 500
# A move is refitted if it could win were its approximate statistic wrong by this factor.
SAFETY = 3.0
# Near ties for the weakest term are many, and either test would order them fairly.
SAFETY_OF_WEAKEST = 1.1
ADDED_AT_ONCE = 24


class _Position(NamedTuple):
    """A fit is not `settled` if its last step still moved some row far, as under separation."""

    coefficients: Array
    family: Family
    converged: bool
    settled: bool


@dataclass(frozen=True, eq=False)
class GeneralisedSubmodels(ColumnSubmodels):
    likelihood: Likelihood = field(kw_only=True)

    @property
    def known_dispersion(self) -> bool:
        return self.likelihood.family.fixed_dispersion

    @property
    def skips_moves(self) -> bool:
        return self.sample.rows >= max(LEAST_ROWS, ROWS_TO_APPROXIMATE * self.columns.source.design.width)

    def _on_response_scale(self, predictor: Array) -> Array:
        return np.asarray(self.likelihood.family.link.inverse(predictor))

    @cached_property
    def _fits(self) -> dict[Active, Submodel]:
        return {}

    def fit(self, active: Active, start: Array | None = None) -> Submodel:
        if active not in self._fits:
            chosen, rows = self.columns.layout.chosen(active), self.columns.rows
            result = self.likelihood.refit(chosen, start=None if start is None else start[chosen], rows=rows)
            self._fits[active] = self._model(active, result)
        return self._fits[active]

    def full_model(self, rank: float) -> Submodel | None:
        try:
            result = maximum_likelihood(self.columns.rows, self.likelihood.family, start=self.likelihood.coefficients)
        except FitError:
            return None
        model = self._model(self.candidates.everything, result)
        return model if model.solution.settled and not result.blocked and model.rank == rank else None

    def _model(self, active: Active, result: IrlsResult) -> Submodel:
        chosen, rows = self.columns.layout.chosen(active), self.columns.rows
        coefficients = np.zeros(self.columns.source.design.width)
        coefficients[chosen] = result.position
        misfit = result.deviance
        if result.family.extra_parameters or not self.known_dispersion:
            misfit = -2 * replace(self.likelihood, rows=rows, trials=None).log_likelihood(result)
        moved = 0.0 if result.drift is None else np.abs(rows.design.select(chosen).times(result.drift)).max()
        position = _Position(coefficients, result.family, result.converged, result.converged and moved < 0.1)
        rank, dispersion = result.solution.rank, None
        if scales_deviance(result.family):
            dispersion = _pearson_dispersion(result)
        return Submodel(active, rank, result.deviance, misfit, position, dispersion)

    def moved(self, model: Submodel, term: int) -> Submodel:
        return self.neighbours(model, [term])[0]

    def neighbours(self, model: Submodel, terms: Sequence[int]) -> list[Submodel]:
        if model.solution.settled and (new := [term for term in terms if model.active ^ {term} not in self._fits]):
            linear, start = self._linearised(model)
            entering = [term for term in new if term not in model.active]
            self._fit_within(model, start, [model.active - {term} for term in new if term in model.active])
            for run in (entering[part] for part in spans(len(entering), ADDED_AT_ONCE) if len(entering) > 1):
                self._fit_within(model, reduce(linear.moved, run, start), [model.active | {term} for term in run])
            for term in new:
                if model.active ^ {term} not in self._fits:
                    self.fit(model.active ^ {term}, linear.moved(start, term).solution.coefficients)
        return [self.fit(model.active ^ {term}) for term in terms]

    def _fit_within(self, model: Submodel, larger: Submodel, sets: Sequence[Active]) -> None:
        """Fit these all at once from a `larger` linearised model, if the deviance is the whole likelihood."""
        (products, swept, _), layout, family = larger.solution, self.columns.layout, model.solution.family
        chosen, plain = layout.chosen(larger.active), self.known_dispersion and not family.extra_parameters
        if not (sets and plain and larger.rank == len(chosen) > 1 and swept.inflation < QR_ABOVE):
            return
        rows, shift, scale = self.columns.rows, products.shift[chosen], products.scale[chosen]
        rows = replace(rows, design=rows.design.select(chosen).shifted(shift))
        position, inverse = (
            larger.solution.coefficients[chosen],
            -swept.matrix[chosen][:, chosen] / np.outer(scale, scale),
        )
        position[0] += shift @ position
        groups = [chosen.searchsorted(layout.of_terms(larger.active - active)) for active in sets]
        deviances, positions = fits_without(rows, family, position, inverse, model.deviance, groups)
        coefficients = np.zeros((len(sets), len(layout.owners)))
        coefficients[:, chosen] = positions
        coefficients[:, 0] -= positions @ shift
        for active, group, deviance, own in zip(sets, groups, deviances.tolist(), coefficients, strict=True):
            if not math.isnan(deviance):
                solution = _Position(own, family, True, True)
                self._fits[active] = Submodel(active, larger.rank - len(group), deviance, deviance, solution)

    @cached_property
    def _latest(self) -> dict[Active, tuple[LinearSubmodels, Submodel]]:
        return {}

    def _linearised(self, model: Submodel) -> tuple[LinearSubmodels, Submodel]:
        """The weighted least-squares problem at a model's estimates, and that model within it."""
        if model.active not in self._latest:
            rows = self.columns.rows
            at = linearise(rows, model.solution.family, rows.design.times(model.solution.coefficients))
            source = Observations(rows.design, at.predictor + at.residuals, at.weights)
            columns = Columns(source, None, self.columns.layout)
            linear = LinearSubmodels(self.sample, self.candidates, columns, shared=True, approximates=True)
            self._latest.clear()
            self._latest[model.active] = linear, linear.fit(model.active)
        return self._latest[model.active]

    def for_screening(self) -> Submodels:
        full = self.fit(self.candidates.everything, self.likelihood.coefficients)
        sound = full.solution.converged if self.skips_moves else full.solution.settled
        return self._linearised(full)[0] if sound else self

    def best(self, model: Submodel, terms: Sequence[int], loss: Loss, *, thorough: bool = False) -> tuple[int, float]:
        if thorough or not (self.skips_moves and model.solution.converged):
            return super().best(model, terms, loss)
        return self._best_of_hopeful(model, terms, loss, SAFETY)

    def weakest(self, model: Submodel, terms: Sequence[int]) -> tuple[int, float]:
        if not (self.skips_moves and model.solution.converged):
            return super().weakest(model, terms)
        term, loss = self._best_of_hopeful(model, terms[::-1], lambda moves: -self.log_p(moves), SAFETY_OF_WEAKEST)
        return term, -loss

    def _best_of_hopeful(self, model: Submodel, terms: Sequence[int], loss: Loss, safety: float) -> tuple[int, float]:
        linear, start = self._linearised(model)
        rough = linear.moves(start, terms)
        dispersion = 1.0 if self.known_dispersion else model.deviance / self.sample.rows

        def losses(factor: float) -> Array:
            change = (rough.deviance - start.deviance) * np.where(rough.adding, factor, 1 / factor)
            deviance = np.maximum(model.deviance + change, 1e-300)
            return np.fmin(loss(Moves(model, terms, rough.rank, deviance, model.misfit + change / dispersion)), np.inf)

        # First those that could beat the best guess, and then any that could beat the best of them.
        bounds, least = losses(safety), losses(1).min()
        for _ in range(2):
            hopeful = np.flatnonzero(bounds <= max(least, bounds.min())).tolist()
            term, least = super().best(model, [terms[i] for i in hopeful], loss)
        return term, least

    def _estimated(self, columns: Array) -> tuple[Solution, Array, float, float]:
        rows = self.columns.select(columns).rows
        result = maximum_likelihood(rows, self.likelihood.family)
        if self.known_dispersion:
            return result.solution, result.position, 1.0, math.inf
        return result.solution, result.position, _pearson_dispersion(result), rows.count - result.solution.rank


def _pearson_dispersion(result: IrlsResult) -> float:
    df = len(result.working.mean) - result.solution.rank
    return sum_of_squares(result.working.residuals, result.working.weights) / df if df else math.nan
