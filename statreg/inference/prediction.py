"""The linear predictor and its variance for new rows."""

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FitWarning, counted, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.formula.encoder import NewRows
from statreg.solvers.crossprod import row_quadratic_forms


def linear_predictor(estimates: Estimates, new: NewRows, *, lenient: bool = False) -> Array:
    """NaN for incomplete rows and, unless `lenient`, for rows on which the training data is silent."""
    predictor = new.design.times(estimates.solution)
    if new.offset is not None:
        predictor += new.offset
    predictor[~new.complete] = np.nan
    if estimates.null_space is not None and not lenient:
        unknown = ~_estimable_rows(estimates, new.design) & new.complete
        if unknown.any():
            predictor[unknown] = np.nan
            warn(
                f"The prediction is NaN for {counted(int(unknown.sum()), 'row')}, where it would depend on an aliased "
                "coefficient: the training rows hold no such combination of values.",
                FitWarning,
            )
    return predictor


def predictor_variances(covariance: Covariance, design: Design) -> Array:
    return np.maximum(row_quadratic_forms(covariance.conditioner.apply(design), covariance.inner), 0)


def _estimable_rows(estimates: Estimates, design: Design) -> Array:
    assert estimates.null_space is not None
    involved = np.flatnonzero(estimates.null_space.any(axis=1))
    part = design.select(involved)
    return np.concatenate([estimates.estimable(part.dense(rows), involved) for rows in part.chunks()])
