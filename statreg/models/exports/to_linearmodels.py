"""Fits as linearmodels' own results. Its covariance is the nearest that it offers to the fit's."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.protocols import require_scored
from statreg.formula.model_frame import groupings
from statreg.models.econometric.iv_fit import IvFit
from statreg.models.econometric.panel_fit import PanelFit
from statreg.models.exports.shared import design_frame, library_call, response_series
from statreg.models.parametric import ParametricFit
from statreg.solvers.least_squares import least_squares

_PURPOSE = "to_linearmodels()"


def absorbing_results(fit: ParametricFit) -> Any:
    from linearmodels.iv import AbsorbingLS

    response, columns, weights = _rows(fit)
    factors = pd.DataFrame({f"f{i}": pd.Categorical(c) for i, c in enumerate(require_scored(fit, _PURPOSE).absorbed)})
    with library_call("linearmodels"):
        return AbsorbingLS(response, columns, absorb=factors, weights=weights).fit(debiased=True, **_covariance(fit))


def iv_results(fit: IvFit) -> Any:
    from linearmodels.iv import IV2SLS, IVGMM, IVLIML

    rows, (response, columns, weights) = fit.iv_rows(_PURPOSE), _rows(fit)
    kept = least_squares(rows.instruments, rows.response, rows.weights).kept
    outside = rows.instruments.select(kept[kept >= rows.design.width - len(rows.endogenous)]).dense()
    endogenous, covariance = columns.columns.isin(fit.endogenous), _covariance(fit)
    parts = columns.loc[:, ~endogenous], columns.loc[:, endogenous], pd.DataFrame(outside).add_prefix("instrument ")
    options = {"weights": weights}
    if fit.method == "gmm" and "clusters" in covariance:
        options |= {"weight_type": "clustered", "clusters": covariance["clusters"]}
    elif fit.method == "gmm" and fit.spec.covariance.is_default:
        covariance = {"cov_type": "robust"}
    estimator = {"2sls": IV2SLS, "liml": IVLIML, "gmm": IVGMM}[fit.method]
    with library_call("linearmodels"):
        model = estimator(response, *(part if part.size else None for part in parts), **options)
        return model.fit(debiased=not fit.estimates.covariance.label.startswith("HC0"), **covariance)


def panel_results(fit: PanelFit) -> Any:
    from linearmodels import panel

    rows, model, effect = fit.rows(_PURPOSE), fit.model, fit.shape.effect
    positions = fit.positions(rows.data).take(rows.used)
    index = pd.MultiIndex.from_arrays(
        [rows.frame[fit.shape.index[0]].to_numpy(), positions.periods.astype(int)], names=fit.shape.index
    )
    if effect == "time" and model != "within":
        index = pd.MultiIndex.from_arrays([positions.periods.astype(int), positions.units], names=index.names[::-1])
    response, columns, weights = (None if part is None else part.set_axis(index).sort_index() for part in _rows(fit))
    assert columns is not None
    covariance, options = _covariance(fit), {"weights": weights}
    if "clusters" in covariance:
        covariance |= {"clusters": pd.DataFrame(covariance["clusters"], index).sort_index(), "group_debias": True}
    elif fit.spec.covariance.kind == "HAC":
        # Its kernel errors are Driscoll and Kraay's. Clusters of units allow for the same dependence as ours.
        covariance = {"cov_type": "clustered", "clusters": pd.DataFrame(positions.units, index).sort_index()}
    if model == "between" and weights is not None:
        # A mean has its rows' mean weight here, and their total weight in linearmodels.
        options["weights"], covariance["reweight"] = weights / weights.groupby(level=0).transform("size"), True
    if model == "fd" and "Intercept" in columns:
        # linearmodels refuses an intercept here. A trend, once differenced, is one.
        columns["Intercept"] = columns.index.get_level_values(1).astype(float)
    if model == "within":
        options |= {"entity_effects": effect != "time", "time_effects": effect != "individual"}
    estimator = {
        "within": panel.PanelOLS,
        "random": panel.RandomEffects,
        "between": panel.BetweenOLS,
        "fd": panel.FirstDifferenceOLS,
        "pooling": panel.PooledOLS,
        "fama_macbeth": panel.FamaMacBeth,
    }[model]
    with library_call("linearmodels"):
        return estimator(response, columns, **options).fit(
            **covariance, **({"small_sample": True} if model == "random" else {})
        )


def _rows(fit: ParametricFit) -> tuple[pd.Series, pd.DataFrame, pd.Series | None]:
    rows, response = fit.rows(_PURPOSE), response_series(fit, _PURPOSE).reset_index(drop=True)
    weights = None if rows.weights is None else pd.Series(rows.weights, name="weights", copy=True)
    return response, design_frame(fit).reset_index(drop=True), weights


def _covariance(fit: ParametricFit) -> dict[str, Any]:
    choice, rows = fit.spec.covariance, fit.rows(_PURPOSE)
    if choice.cluster is not None:
        factors = groupings(fit.encoder.scope(rows.data), choice.cluster, rows.used).values()
        return {"cov_type": "clustered", "clusters": np.array([f.codes for f in factors], dtype=np.int64).T.squeeze()}
    if choice.kind in ("DK", "HAC"):
        lags = fit.estimates.covariance.label.split()[-2]
        return {"cov_type": "kernel", "bandwidth": int(lags.replace(",", ""))}
    return {"cov_type": "unadjusted" if choice.is_default else "robust"}
