"""Covariances that allow for dependence over time in a panel, with Bartlett's weights over periods."""

from dataclasses import replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.core.estimates import Covariance, Estimates
from statreg.core.protocols import Parametric
from statreg.formula.periods import Positions
from statreg.inference.covariance import CovarianceChoice
from statreg.inference.lone_levels import cell_spans, lone_directions
from statreg.inference.sandwich import scores_of
from statreg.solvers.within import columns_of


def panel_estimates(fit: Parametric, positions: Positions, choice: CovarianceChoice, base: Estimates) -> Estimates:
    """ "HAC" is Newey-West inside each unit; "DK" first sums each period over the units.

    The fit's rows hold the columns as the formula gave them, and the working problem that least squares saw.
    """
    training = fit.rows("Another covariance")
    working = training.working
    assert working is not None
    residuals = scores_of(working)
    scores = [column * residuals for column in columns_of(working.conditioned)]
    periods, codes = np.unique(positions.periods, return_inverse=True)
    if len(periods) < 2:
        raise FitError(f'vcov="{choice.kind}" needs several periods.')
    lags = int(len(periods) ** 0.25) if choice.lags is None else choice.lags
    label, df = "Newey-West within units", len(codes) - working.parameters
    if choice.kind == "DK":
        scores = [np.bincount(codes, score) for score in scores]
        positions, label, df = Positions(np.zeros(len(periods), dtype=int), periods), "Driscoll-Kraay", len(periods) - 1
    meat = _bartlett_meat(np.array(scores).reshape(len(scores), len(positions.units)), positions, lags)
    ids, unit = (codes, "period") if choice.kind == "DK" else (np.arange(len(codes)), "row")
    lone = lone_directions(fit, base, cell_spans(training.design, ids), unit)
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
