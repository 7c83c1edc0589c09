"""The first stage of an instrumented regression, and linearmodels' LIML and GMM on well-conditioned columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.estimates import Conditioner
from statreg.core.training import WorkingProblem
from statreg.solvers.crossprod import gram
from statreg.solvers.least_squares import Solution, least_squares
from statreg.solvers.within import column_of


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

    def cragg_donald(self) -> float:
        """The first-stage F of the combination of endogenous columns that the instruments move least."""
        moved = np.array([solution.effects[-self.excluded :] for solution in self.solutions])
        noise = gram(Design.from_columns(self.errors, self.instruments.rows), self.weights)
        df = self.instruments.rows - self.solutions[0].rank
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
    """From the working problem of two-stage least squares, LIML's own, and its kappa."""
    from linearmodels.iv import IVLIML

    results, residuals = _library_fit(IVLIML, stage, design, working)
    whole, projected = (gram(working.conditioner.apply(part), stage.weights) for part in (design, stage.projected))
    bread = np.linalg.inv(whole - results.kappa * (whole - projected))
    return replace(working, residuals=residuals, bread=bread), float(results.kappa)


def gmm(
    stage: FirstStage, design: Design, working: WorkingProblem, clusters: Array | None
) -> tuple[WorkingProblem, float]:
    """From the working problem of two-stage least squares, two-step GMM's own, and Hansen's J."""
    from linearmodels.iv import IVGMM

    basis, options = _orthonormal(stage), {}
    if clusters is not None:
        if clusters.max() < basis.width:
            raise FitError('Clustered GMM needs more clusters than instruments. Use method="2sls".')
        options = {"weight_type": "clustered", "clusters": clusters.astype(np.int64)}
    results, residuals = _library_fit(IVGMM, stage, design, working, **options)
    conditioner, instruments, columns = working.conditioner, basis.dense(), working.conditioner.apply(design).dense()
    moments = instruments.T @ (columns if stage.weights is None else columns * stage.weights[:, None])
    optimal = np.asarray(results.weight_matrix) @ moments
    # The optimal instruments hold no constant, so the centring becomes part of a general change of basis.
    mix = conditioner.restore(np.eye(len(conditioner.kept)))[conditioner.kept]
    spread = np.zeros((basis.width, design.width))
    spread[:, conditioner.kept] = np.linalg.solve(mix.T, optimal.T).T
    scored = replace(
        working,
        design=Design.from_columns(spread.T @ instruments.T, design.rows),
        residuals=residuals,
        conditioner=Conditioner(design.width, conditioner.kept, None, mix),
        bread=np.linalg.inv(moments.T @ optimal),
    )
    return scored, float(results.j_stat.stat)


def _orthonormal(stage: FirstStage) -> Design:
    solution = stage.solutions[0]
    return replace(replace(solution.conditioner, mix=None).apply(stage.instruments), mix=solution.inverse_root)


def _library_fit(
    estimator: Any, stage: FirstStage, design: Design, working: WorkingProblem, **options: Any
) -> tuple[Any, Array]:
    """Its results, and the residuals. Orthonormal columns spare the library's inverses any trouble with units."""
    root = np.ones(design.rows) if stage.weights is None else np.sqrt(stage.weights)
    instruments = _orthonormal(stage).dense() * root[:, None]
    exogenous, outside = np.hsplit(instruments, [instruments.shape[1] - stage.excluded])
    endogenous = design.select(np.intersect1d(stage.endogenous, working.conditioner.kept)).dense() * root[:, None]
    endogenous = np.linalg.qr(endogenous - exogenous @ (exogenous.T @ endogenous))[0]
    # Both estimators give the same residuals from an earlier fit's residuals as from the response.
    scale = sum_of_squares(working.residuals, stage.weights) ** 0.5
    model = estimator(
        working.residuals * root / scale, exogenous if exogenous.size else None, endogenous, outside, **options
    )
    results = model.fit(cov_type="unadjusted")
    return results, np.asarray(results.resids) * scale / root
