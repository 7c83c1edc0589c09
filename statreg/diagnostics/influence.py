"""How much each row moves the fit."""

import numpy as np

from statreg.core.arrays import Array
from statreg.core.training import WorkingProblem
from statreg.inference.covariance import leverage


def influence_columns(
    working: WorkingProblem, deviance_residuals: Array | None = None, *, fixed_dispersion: bool = False
) -> dict[str, Array]:
    """R's hatvalues, cooks.distance, rstandard and rstudent. For least squares the residuals are Pearson's."""
    hat = leverage(working)
    pearson = working.residuals if working.weights is None else np.sqrt(working.weights) * working.residuals
    deviance = pearson if deviance_residuals is None else deviance_residuals
    # A row of leverage 1 is fitted exactly, and says nothing of the error.
    room = np.where(hat < 1, 1 - hat, np.nan)
    studentised = np.sign(deviance) * np.sqrt(deviance**2 + hat * pearson**2 / room)
    if not fixed_dispersion:
        df = np.float64(len(hat) - working.parameters - 1)
        studentised /= np.sqrt((np.sum(deviance**2) - deviance**2 / room) / df)
    return {
        "hat": hat,
        "cooks_d": (pearson / room) ** 2 * hat / (working.dispersion * working.parameters),
        "std_resid": deviance / np.sqrt(working.dispersion * room),
        "student_resid": studentised,
    }
