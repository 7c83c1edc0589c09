"""The linear predictor and its variance for new rows."""

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FitWarning, counted, warn
from statreg.core.estimates import Covariance, Estimates, orthogonal_rows
from statreg.core.protocols import Link
from statreg.formula.encoder import NewRows
from statreg.solvers.crossprod import row_quadratic_forms


def linear_predictor(estimates: Estimates, new: NewRows, *, lenient: bool = False) -> Array:
    """NaN for incomplete rows and, unless `lenient`, for rows on which the training data is silent."""
    predictor = new.design.times(estimates.solution)
    if new.offset is not None:
        predictor += new.offset
    predictor[~new.complete] = np.nan
    if estimates.null_space is not None and not lenient:
        unknown = ~orthogonal_rows(new.design, estimates.null_space) & new.complete
        if unknown.any():
            predictor[unknown] = np.nan
            warn(
                f"The prediction is NaN for {counted(int(unknown.sum()), 'row')}, where it would depend on an aliased "
                "coefficient: the training rows hold no such combination of values.",
                FitWarning,
            )
    return predictor


def predictor_variances(covariance: Covariance, design: Design) -> Array:
    variances = row_quadratic_forms(covariance.conditioner.apply(design), covariance.inner)
    if (variances < 0).any():
        diagonal = row_quadratic_forms(covariance.conditioner.apply(design), np.diag(covariance.inner.diagonal()))
        variances = never_negative(variances, diagonal)
    if covariance.unbounded is not None:
        variances[~orthogonal_rows(design, covariance.unbounded)] = np.inf
    return variances


def never_negative(variances: Array, diagonal: Array) -> Array:
    """Rounding can take a variance of zero just below it. Multi-way clustering can take it much further, to give NaN.

    `diagonal` holds the variances that the covariance's diagonal alone would give.
    """
    return np.where(variances < -1e-8 * diagonal, np.nan, np.maximum(variances, 0))


def testable_rows(covariance: Covariance, design: Design) -> Array:
    """Which rows' means have a variance that can give limits."""
    if covariance.understated is None:
        return np.ones(design.rows, dtype=bool)
    return orthogonal_rows(design, covariance.understated)


def response_limits(link: Link, predictor: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Limits on the link scale, carried to the response's."""
    if getattr(link, "power", 1) != 1:
        # A power link folds or has a pole at zero, so the limits stop there.
        low, high = (
            np.where(predictor > 0, np.maximum(low, 0), low),
            np.where(predictor > 0, high, np.minimum(high, -0.0)),
        )
    ends = link.inverse(low), link.inverse(high)
    return np.minimum(*ends), np.maximum(*ends)
