"""Covariances that allow for dependence over time in a panel, with Bartlett's weights over periods."""

from dataclasses import replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.core.estimates import Covariance, Estimates
from statreg.core.partitions import Parts
from statreg.core.training import Training
from statreg.formula.periods import Positions
from statreg.inference.covariance import CovarianceChoice
from statreg.inference.lone_levels import cell_sizes, cell_spans, lone_in_clusters, lone_in_rows
from statreg.inference.sandwich import scores_of
from statreg.solvers.within import columns_of


def panel_estimates(training: Training, positions: Positions, choice: CovarianceChoice, base: Estimates) -> Estimates:
    """ "HAC" is Newey-West inside each unit; "DK" first sums each period over the units.

    `training` holds the columns as the formula gave them, and the working problem that least squares saw.
    """
    working = training.working
    assert working is not None
    rows, residuals = Parts(working.design.rows, working), scores_of(working)
    scores = [column * residuals for column in columns_of(working.conditioned)]
    periods, codes = np.unique(positions.periods, return_inverse=True)
    if len(periods) < 2:
        raise FitError(f'vcov="{choice.kind}" needs several periods.')
    lags = int(len(periods) ** 0.25) if choice.lags is None else choice.lags
    label, df = "Newey-West within units", rows.count - working.parameters
    if choice.kind == "DK":
        scores = [np.bincount(codes, score) for score in scores]
        positions, label, df = Positions(np.zeros(len(periods), dtype=int), periods), "Driscoll-Kraay", len(periods) - 1
    meat = _bartlett_meat(np.array(scores).reshape(len(scores), len(positions.units)), positions, lags)
    if choice.kind == "DK":
        lone = lone_in_clusters(base, rows, cell_spans(working, codes), meat, "period", (training.design, codes))
    else:
        lone = lone_in_rows(base, rows, cell_sizes(working), meat, training.design)
    covariance = Covariance(
        working.bread @ meat @ working.bread, working.conditioner, f"{label}, {lags} lags", model=base.covariance,
        understated=np.transpose(lone) if lone else None,
    )  # fmt: skip
    return replace(base, covariance=covariance, df=float(df))


def _bartlett_meat(scores: Array, positions: Positions, lags: int) -> Array:
    meat: Array = scores @ scores.T
    for lag in range(1, min(lags, int(np.ptp(positions.periods))) + 1):
        earlier = positions.before(lag)
        products = scores[:, earlier >= 0] @ scores[:, earlier[earlier >= 0]].T
        meat += (1 - lag / (lags + 1)) * (products + products.T)
    return meat
