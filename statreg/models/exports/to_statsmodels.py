"""Fits as statsmodels' own results, started from our estimates."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, rows_by_group
from statreg.core.errors import UnsupportedError
from statreg.models.categories.categorical import CategoricalFit
from statreg.models.exports.shared import design_frame, library_call, response_series
from statreg.models.generalised import GeneralisedFit
from statreg.models.mixed.mixed_fit import MixedFit
from statreg.models.parametric import ParametricFit

_PURPOSE = "to_statsmodels()"


def linear_results(fit: ParametricFit) -> Any:
    from statsmodels.regression.linear_model import OLS, WLS

    training, columns = fit.rows(_PURPOSE), design_frame(fit)
    response = response_series(fit, _PURPOSE)
    if not columns.shape[1]:
        raise UnsupportedError("statsmodels cannot hold a model with no coefficients.")
    options = {"hasconst": fit.encoder.terms.intercept}
    if training.weights is None:
        model = OLS(response, columns, **options)
    else:
        model = WLS(response, columns, training.weights.copy(), **options)
    # statsmodels' pseudo-inverse and its rank test both fail on columns in large units; its slower QR does not.
    results = model.fit(method="pinv" if np.linalg.cond(model.wexog.T @ model.wexog) < 1e12 else "qr")
    if model.rank < columns.shape[1]:
        model.rank = columns.shape[1]
        model.df_model, model.df_resid = model.rank - model.k_constant, len(columns) - model.rank
        results = model.fit(method="qr")
    return _with_our_covariance(results, fit)


def glm_results(fit: GeneralisedFit) -> Any:
    from statsmodels.genmod.generalized_linear_model import GLM

    training, columns, family = fit.rows(_PURPOSE), design_frame(fit), fit.family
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
    return _with_our_covariance(results, fit)


def robust_results(fit: ParametricFit, norm: Any) -> Any:
    from statsmodels.robust.robust_linear_model import RLM

    with library_call("statsmodels"):
        results = RLM(*_scaled_rows(fit, 0.5), norm).fit(start_params=fit.coef.dropna().to_numpy())
    return _with_our_covariance(results, fit)


def quantile_results(fit: ParametricFit) -> Any:
    from statsmodels.regression.quantile_regression import QuantReg

    with library_call("statsmodels"):
        results = QuantReg(*_scaled_rows(fit, 1.0)).fit(fit.statistics["tau"], max_iter=5000)
    kept = fit.estimates.covariance.conditioner.kept
    results._results.normalized_cov_params = fit.estimates.covariance.matrix[np.ix_(kept, kept)]
    return _with_our_covariance(results, fit)


def ordinal_results(fit: CategoricalFit, link: str) -> Any:
    from scipy import stats
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    rows = _unweighted_rows(fit)
    distribution = {"cloglog": stats.gumbel_l, "loglog": stats.gumbel_r, "cauchit": stats.cauchy}.get(link, link)
    slopes, thresholds = np.split(fit.estimates.values, [rows.design.width - 1])
    columns = _columns(fit, 1 + np.flatnonzero(~np.isnan(slopes)))
    start = np.concatenate([slopes[~np.isnan(slopes)], thresholds[:1], np.log(np.diff(thresholds))])
    with library_call("statsmodels"):
        model = OrderedModel(_levels(fit), columns if columns.size else None, rows.offset, distribution)
        results = model.fit(start, method="bfgs", disp=False)
    # statsmodels holds the first threshold and the logs of the gaps.
    change, gaps = np.eye(len(start)), np.arange(len(start) - len(thresholds) + 1, len(start))
    change[gaps] = (change[gaps] - change[gaps - 1]) / np.diff(thresholds)[:, None]
    return _with_our_covariance(results, fit, change)


def multinomial_results(fit: CategoricalFit) -> Any:
    from statsmodels.discrete.discrete_model import MNLogit

    width, values = _unweighted_rows(fit).design.width, fit.estimates.values
    columns = _columns(fit, np.flatnonzero(~np.isnan(values[:width])))
    with library_call("statsmodels"):
        results = MNLogit(_levels(fit), columns).fit(values[~np.isnan(values)], disp=False)
    return _with_our_covariance(results, fit)


def mixed_results(fit: MixedFit) -> Any:
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

    rows = _unweighted_rows(fit)
    outer, *inner = sorted(fit.random_terms, key=lambda term: (len(term.grouping.levels), -len(term.covariance)))
    scope = fit.encoder.scope(rows.frame)
    groups = outer.grouping.locate(scope, lenient=False)[0]
    by_group = rows_by_group(groups)
    matrices = []
    for term in inner:
        codes, column = term.grouping.locate(scope, lenient=False)[0], term.encoder.encode(rows.frame).design.dense()
        matrices.append([np.equal.outer(codes[own], np.unique(codes[own])) * column[own, :1] for own in by_group])
        if column.shape[1] > 1 or sum(matrix.shape[1] for matrix in matrices[-1]) > len(term.grouping.levels):
            raise UnsupportedError("statsmodels has no crossed random effects, nor correlated ones within a nesting.")
    names = [f"{term.grouping.label} {term.encoder.names[0]}" for term in inner]
    column_names = [[list(map(str, range(matrix.shape[1]))) for matrix in own] for own in matrices]
    random = pd.DataFrame(outer.encoder.encode(rows.frame).design.dense(), rows.index, list(outer.encoder.names))
    variance = fit.statistics["sigma"] ** 2
    # statsmodels starts from a Cholesky factor, which a singular covariance lacks.
    start = MixedLMParams.from_components(
        fit.coef.dropna().to_numpy(),
        outer.covariance / variance + 1e-10 * np.eye(len(outer.covariance)),
        vcomp=np.array([term.covariance.item() / variance + 1e-10 for term in inner]),
    )
    with library_call("statsmodels"):
        labels = np.array(outer.grouping.level_names)[groups]
        order = np.argsort(outer.grouping.level_names)
        components = VCSpec(names, *([[own[i] for i in order] for own in part] for part in (column_names, matrices)))
        model = MixedLM(
            response_series(fit, _PURPOSE), design_frame(fit), labels, random, components if inner else None
        )
        return model.fit(start, reml=fit.reml)


def _with_our_covariance(results: Any, fit: ParametricFit, change: Array | None = None) -> Any:
    """Carry a robust covariance over, so that the tests equal the fit's. `change` takes our parameters to theirs."""
    if not fit.spec.covariance.is_default:
        covariance, inner = fit.estimates.covariance, results._results
        matrix = covariance.matrix[np.ix_(covariance.conditioner.kept, covariance.conditioner.kept)]
        inner.cov_params_default = matrix if change is None else change @ matrix @ change.T
        inner.cov_type = covariance.label
        inner.cov_kwds = {"description": f"Standard errors are {covariance.label}."}
        inner.df_resid_inference = float(np.min(fit.estimates.df))
        inner.use_t = bool(np.isfinite(inner.df_resid_inference))
        for name in ("bse", "tvalues", "pvalues"):
            inner._cache.pop(name, None)
    return results


def _scaled_rows(fit: ParametricFit, power: float) -> tuple[pd.Series, pd.DataFrame]:
    """These models take no weights, so the rows are multiplied by a power of them."""
    weights = fit.rows(_PURPOSE).weights
    scale = 1.0 if weights is None else weights**power
    return response_series(fit, _PURPOSE) * scale, design_frame(fit).mul(scale, axis=0)


def _unweighted_rows(fit: ParametricFit) -> Any:
    if fit.rows(_PURPOSE).weights is not None:
        raise UnsupportedError(f"statsmodels takes no weights in this model ({fit.title}).")
    return fit.training


def _columns(fit: ParametricFit, kept: Any) -> pd.DataFrame:
    rows = fit.rows(_PURPOSE)
    return pd.DataFrame(rows.design.select(kept).dense(), rows.index, [fit.encoder.names[j] for j in kept])


def _levels(fit: CategoricalFit) -> pd.Series:
    rows = fit.rows(_PURPOSE)
    levels = pd.Categorical.from_codes(rows.response.astype(int), fit.response_levels, ordered=True)
    return pd.Series(levels, rows.index, name=str(fit.encoder.terms.response))
