"""How much each row moves the fit."""

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.parallel import for_each, spans
from statreg.core.training import WorkingProblem
from statreg.inference.covariance import leverage


def influence_columns(
    working: WorkingProblem,
    deviance_residuals: Array | None = None,
    *,
    fixed_dispersion: bool = False,
    totals: tuple[float, float] | None = None,
) -> dict[str, Array]:
    """R's hatvalues, cooks.distance, rstandard and rstudent. For least squares the residuals are Pearson's.

    `totals` are the residual df and the deviance, for when these rows are only some of the fit's.
    """
    hat = leverage(working)
    pearson = working.residuals if working.weights is None else np.sqrt(working.weights) * working.residuals
    deviance = pearson if deviance_residuals is None else deviance_residuals
    df_resid, total = totals or (len(hat) - working.parameters, sum_of_squares(deviance))
    df = np.float64(df_resid - 1)
    columns = {name: np.empty(len(hat)) for name in ("cooks_d", "std_resid", "student_resid")}

    def fill(rows: slice) -> None:
        # A row of leverage 1 is fitted exactly, and says nothing of the error.
        room = np.where(hat[rows] < 1, 1 - hat[rows], np.nan)
        pull, squares = hat[rows] * pearson[rows] ** 2 / room, deviance[rows] ** 2
        variance = 1.0 if fixed_dispersion else (total - squares / room) / df
        columns["cooks_d"][rows] = pull / (room * (working.dispersion * working.parameters))
        columns["std_resid"][rows] = deviance[rows] / np.sqrt(working.dispersion * room)
        columns["student_resid"][rows] = np.sign(deviance[rows]) * np.sqrt((squares + pull) / variance)

    for_each(fill, spans(len(hat)))
    return {"hat": hat} | columns
