"""The first stage of an instrumented regression, and the steps from two-stage least squares to LIML and GMM."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.estimates import Conditioner
from statreg.core.training import WorkingProblem
from statreg.solvers.crossprod import cluster_gram, gram, transposed_times
from statreg.solvers.least_squares import Solution, least_squares
from statreg.solvers.newton import definite_inverse
from statreg.solvers.within import column_of

_UNWEIGHTABLE = (
    "GMM cannot weight these instruments: it needs more clusters than instruments, and no factor level within a "
    'single row or cluster. Use method="2sls".'
)


@dataclass(frozen=True, eq=False)
class FirstStage:
    """`instruments` starts with the `included` exogenous columns. `solutions` and `errors` follow `endogenous`."""

    instruments: Design
    included: int
    endogenous: Array
    solutions: list[Solution]
    errors: list[Array]
    projected: Design
    weights: Array | None

    @property
    def excluded(self) -> int:
        """The instruments from outside that are not aliased."""
        return int(np.count_nonzero(self.solutions[0].kept >= self.included)) if self.solutions else 0

    def cragg_donald(self, absorbed: int) -> float:
        """The first-stage F of the combination of endogenous columns that the instruments move least."""
        moved = np.array([solution.effects[-self.excluded :] for solution in self.solutions])
        noise = gram(Design.from_columns(self.errors, self.instruments.rows), self.weights)
        df = self.instruments.rows - self.solutions[0].rank - absorbed
        return float(df / self.excluded / linalg.eigvalsh(noise, moved @ moved.T)[-1])


def first_stage(design: Design, exogenous: Array, outside: Design, weights: Array | None) -> FirstStage:
    """A column that the instruments reproduce is exogenous too, whatever its name."""
    instruments, stages = design.select(exogenous).join(outside), {}
    for j in np.setdiff1d(np.arange(design.width), exogenous).tolist():
        column = column_of(design, j)
        solution = least_squares(instruments, column, weights)
        error = column - solution.predict(instruments)
        if sum_of_squares(error, weights) > 1e-22 * sum_of_squares(column, weights):
            stages[j] = solution, error
    known = np.setdiff1d(np.arange(design.width), list(stages))
    if len(known) > len(exogenous):
        return first_stage(design, known, outside, weights)
    endogenous = np.array(list(stages), dtype=np.intp)
    solutions, errors = [stage[0] for stage in stages.values()], [stage[1] for stage in stages.values()]
    fitted = [column_of(design, j) - error for j, (_, error) in stages.items()]
    projected = design.select(exogenous).join(Design.from_columns(fitted, design.rows))
    projected = projected.select(np.argsort(np.concatenate([exogenous, endogenous])))
    return FirstStage(instruments, len(exogenous), endogenous, solutions, errors, projected, weights)


def liml(stage: FirstStage, design: Design, working: WorkingProblem) -> tuple[WorkingProblem, float]:
    """From the working problem of two-stage least squares, LIML's own, and its kappa.

    LIML depends on cross-products alone, so linearmodels gets a few rows that have the same ones.
    """
    from linearmodels.iv import IVLIML

    weights, kept = stage.weights, np.isin(stage.endogenous, working.conditioner.kept)
    own = least_squares(stage.instruments, working.residuals, weights)
    errors = [*itertools.compress(stage.errors, kept), working.residuals - own.predict(stage.instruments)]
    moved = np.array([part.effects[-stage.excluded :] for part in [*itertools.compress(stage.solutions, kept), own]]).T
    noise = gram(Design.from_columns(errors, design.rows), weights)
    scale = np.sqrt(noise.diagonal())
    values, vectors = np.linalg.eigh(noise / scale / scale[:, None])
    if not values[0] > 1e-12:
        raise FitError('LIML needs first-stage errors that are not collinear. Use method="2sls".')
    rows = np.vstack([moved / scale, (vectors * np.sqrt(values)).T])
    results = IVLIML(rows[:, -1], None, rows[:, :-1], np.eye(len(rows), stage.excluded)).fit(cov_type="unadjusted")
    change = np.asarray(results.params) * scale[-1] / scale[:-1]
    residuals = working.residuals - design.select(stage.endogenous[kept]).times(change)
    exogenous = stage.instruments.select(np.arange(stage.included))
    residuals -= least_squares(exogenous, residuals, weights).predict(exogenous)
    whole, projected = (gram(working.conditioner.apply(part), weights) for part in (design, stage.projected))
    bread = np.linalg.inv(whole - results.kappa * (whole - projected))
    return replace(working, residuals=residuals, bread=bread), float(results.kappa)


class SecondStep:
    """Two-step GMM, from the working problem of two-stage least squares."""

    def __init__(self, stage: FirstStage, design: Design, working: WorkingProblem, clusters: Array | None) -> None:
        self.working, self.columns = working, working.conditioner.apply(design).unmixed()
        self.instruments = instruments = stage.solutions[0].conditioner.apply(stage.instruments).unmixed()
        scores = np.asarray(product(working.residuals, stage.weights))
        if clusters is None:
            spread = gram(instruments, scores**2)
        else:
            spread = cluster_gram(instruments, scores, clusters, int(clusters.max()) + 1)
        if (weighting := definite_inverse(spread)) is None:
            raise FitError(_UNWEIGHTABLE)
        moments = gram(instruments.join(self.columns), stage.weights)[: instruments.width, instruments.width :]
        self.optimal, gaps = weighting @ moments, transposed_times(instruments, scores)
        if (bread := definite_inverse(moments.T @ self.optimal)) is None:
            raise FitError(_UNWEIGHTABLE)
        self.bread = bread
        self.change = self.bread @ (gaps @ self.optimal)
        gaps -= moments @ self.change
        self.hansen_j = float(gaps @ weighting @ gaps)

    def working_problem(self) -> WorkingProblem:
        # The optimal instruments hold no constant, so the centring becomes part of a general change of basis.
        width, kept = self.working.conditioner.width, self.working.conditioner.kept
        mix = self.working.conditioner.restore(np.eye(len(kept)))[kept]
        combinations = np.zeros((self.instruments.width, width))
        combinations[:, kept] = np.linalg.solve(mix.T, self.optimal.T).T
        return replace(
            self.working,
            design=replace(self.instruments, mix=combinations, noise=None).unmixed(),
            residuals=self.working.residuals - self.columns.times(self.change),
            conditioner=Conditioner(width, kept, None, mix),
            bread=self.bread,
        )
