"""Covariances that allow for dependence over time in a panel, with Bartlett's weights over periods."""

import numpy as np

from statreg.core.arrays import Array, product
from statreg.core.errors import FitError
from statreg.core.estimates import Covariance
from statreg.core.training import WorkingProblem
from statreg.formula.periods import Positions
from statreg.solvers.within import columns_of


def panel_covariance(
    working: WorkingProblem, positions: Positions, kind: str, lags: int | None
) -> tuple[Covariance, float]:
    """With its degrees of freedom. "HAC" is Newey-West inside each unit; "DK" first sums each period over the units."""
    residuals = product(working.residuals, working.weights)
    scores = [column * residuals for column in columns_of(working.conditioned)]
    periods, codes = np.unique(positions.periods, return_inverse=True)
    if len(periods) < 2:
        raise FitError(f'vcov="{kind}" needs several periods.')
    lags = int(len(periods) ** 0.25) if lags is None else lags
    label, df = "Newey-West within units", working.design.rows - working.parameters
    if kind == "DK":
        scores = [np.bincount(codes, score) for score in scores]
        positions, label, df = Positions(np.zeros(len(periods), dtype=int), periods), "Driscoll-Kraay", len(periods) - 1
    meat = _bartlett_meat(np.array(scores).reshape(len(scores), len(positions.units)), positions, lags)
    return Covariance(working.bread @ meat @ working.bread, working.conditioner, f"{label}, {lags} lags"), float(df)


def _bartlett_meat(scores: Array, positions: Positions, lags: int) -> Array:
    meat: Array = scores @ scores.T
    for lag in range(1, min(lags, int(np.ptp(positions.periods))) + 1):
        earlier = positions.before(lag)
        products = scores[:, earlier >= 0] @ scores[:, earlier[earlier >= 0]].T
        meat += (1 - lag / (lags + 1)) * (products + products.T)
    return meat
