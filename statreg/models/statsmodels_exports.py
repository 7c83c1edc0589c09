"""Robust, quantile, categorical and mixed fits as statsmodels' own results, started from our estimates."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import rows_by_group
from statreg.core.errors import UnsupportedError
from statreg.models.categorical import CategoricalFit
from statreg.models.exports import design_frame, with_our_covariance
from statreg.models.library import library_call, response_series
from statreg.models.mixed_fit import MixedFit
from statreg.models.parametric import ParametricFit

_PURPOSE = "to_statsmodels()"


def robust_results(fit: ParametricFit, norm: Any) -> Any:
    from statsmodels.robust.robust_linear_model import RLM

    with library_call("statsmodels"):
        results = RLM(*_scaled_rows(fit, 0.5), norm).fit(start_params=fit.coef.dropna().to_numpy())
    return with_our_covariance(results, fit)


def quantile_results(fit: ParametricFit) -> Any:
    from statsmodels.regression.quantile_regression import QuantReg

    with library_call("statsmodels"):
        results = QuantReg(*_scaled_rows(fit, 1.0)).fit(fit.statistics["tau"], max_iter=5000)
    kept = fit.estimates.covariance.conditioner.kept
    results._results.normalized_cov_params = fit.estimates.covariance.matrix[np.ix_(kept, kept)]
    return with_our_covariance(results, fit)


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
        return model.fit(start, method="bfgs", disp=False)


def multinomial_results(fit: CategoricalFit) -> Any:
    from statsmodels.discrete.discrete_model import MNLogit

    width, values = _unweighted_rows(fit).design.width, fit.estimates.values
    columns = _columns(fit, np.flatnonzero(~np.isnan(values[:width])))
    with library_call("statsmodels"):
        return MNLogit(_levels(fit), columns).fit(values[~np.isnan(values)], disp=False)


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
