"""Fits as other libraries' own objects."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import minus
from statreg.models.generalised import GeneralisedFit
from statreg.models.library import library_call
from statreg.models.parametric import ParametricFit


def design_frame(fit: ParametricFit) -> pd.DataFrame:
    """The estimated columns of the design. Aliased ones are left out: statsmodels would split their effect."""
    training = fit.rows("Exporting a fit")
    kept = np.flatnonzero(~np.isnan(fit.estimates.values))
    return pd.DataFrame(training.design.select(kept).dense(), training.index, [fit.estimates.names[j] for j in kept])


def linear_results(fit: ParametricFit) -> Any:
    from statsmodels.regression.linear_model import OLS, WLS

    training, columns = fit.rows("to_statsmodels()"), design_frame(fit)
    assert fit.encoder.terms.response is not None
    values = minus(training.response, training.offset)
    response = pd.Series(values, training.index, name=fit.encoder.terms.response.label, copy=True)
    options = {"hasconst": fit.encoder.terms.intercept}
    if training.weights is None:
        model = OLS(response, columns, **options)
    else:
        model = WLS(response, columns, training.weights.copy(), **options)
    # statsmodels' pseudo-inverse and its rank test both fail on columns in large units; its QR does not.
    results = model.fit(method="qr")
    if model.rank < columns.shape[1]:
        model.rank = columns.shape[1]
        model.df_model, model.df_resid = model.rank - model.k_constant, len(columns) - model.rank
        results = model.fit(method="qr")
    return with_our_covariance(results, fit)


def glm_results(fit: GeneralisedFit) -> Any:
    from statsmodels.genmod.generalized_linear_model import GLM

    training, columns, family = fit.rows("to_statsmodels()"), design_frame(fit), fit.family
    assert fit.encoder.terms.response is not None
    values, weights = training.response, None if training.weights is None else training.weights.copy()
    response = pd.Series(values, training.index, name=fit.encoder.terms.response.label, copy=True)
    if family.outcome == "binary" and weights is not None and (values * (1 - values)).any():
        # Only as two columns do trials reach statsmodels' likelihood.
        response, weights = pd.DataFrame({"successes": response * weights, "failures": (1 - response) * weights}), None
    offset = None if training.offset is None else training.offset.copy()
    with library_call("statsmodels"):
        model = GLM(response, columns, family.to_statsmodels(), offset, var_weights=weights)
        model.df_model, model.df_resid = columns.shape[1] - 1, len(columns) - columns.shape[1]
        results = model.fit(
            start_params=fit.coef.dropna().to_numpy(),
            scale=fit.statistics["dispersion"],
            use_t=not family.fixed_dispersion,
            wls_method="qr",
        )
    return with_our_covariance(results, fit)


def with_our_covariance(results: Any, fit: ParametricFit) -> Any:
    """Carry a robust covariance over, so that the exported tests equal the fit's."""
    if not fit.spec.covariance.is_default:
        covariance, inner = fit.estimates.covariance, results._results
        kept = covariance.conditioner.kept
        inner.cov_params_default = covariance.matrix[np.ix_(kept, kept)]
        inner.cov_type = covariance.label
        inner.cov_kwds = {"description": f"Standard errors are {covariance.label}."}
        inner.df_resid_inference = float(np.min(fit.estimates.df))
        for name in ("bse", "tvalues", "pvalues"):
            inner._cache.pop(name, None)
    return results
