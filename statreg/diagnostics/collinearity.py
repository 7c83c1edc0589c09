"""Variance inflation and the condition number."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, UnsupportedError, listing, warn
from statreg.core.estimates import Covariance
from statreg.core.options import public
from statreg.core.protocols import Parametric, fit_within, is_parametric, require_parametric
from statreg.core.tabular import frame_of


@public
def vif(fit: Any) -> pd.DataFrame:
    """How much the other terms inflate each term's variance, as `car::vif` gives it.

    For a term of several columns, `vif` is Fox and Monette's generalised VIF. `adjusted` is `vif ** (1 / (2 * df))`,
    the factor by which standard errors grow. A term that is wholly aliased gets infinity.
    """
    estimates = (fit := _parametric(fit, "vif()")).estimates
    if not estimates.terms:
        raise UnsupportedError("vif() needs a model with at least one term.")
    if sum(map(len, estimates.terms.values())) == len(estimates.names) and not fit.encoder.terms.intercept:
        warn("The model has no intercept, so these VIFs also reflect how far the columns lie from zero.", FitWarning)
    covariance = _design_covariance(fit).matrix
    known = np.isfinite(covariance.diagonal()).tolist()
    groups = {term: [j for j in columns if known[j]] for term, columns in estimates.terms.items()}
    if aliased := [term for term, columns in estimates.terms.items() if len(groups[term]) < len(columns)]:
        warn(f"Aliased columns of {listing(aliased)} are left out of these VIFs.", FitWarning)
    df = np.array([len(group) for group in groups.values()])
    order, members = np.argsort(-df)[: np.count_nonzero(df)], list(groups.values())
    columns, widest = np.array([j for i in order for j in members[i]], dtype=int), df.max()
    scale = np.sqrt(covariance.diagonal()[columns])
    matrix, logs = covariance[columns[:, None], columns] / scale / scale[:, None], np.full(len(df), np.inf)
    with contextlib.suppress(np.linalg.LinAlgError):
        rest, across = matrix[widest:, widest:], matrix[:widest, widest:]
        given = rest - across.T @ np.linalg.solve(matrix[:widest, :widest], across)
        logs[order] = inflation(rest, given, df[order[1:]].tolist())
    return frame_of({"term": list(groups), "vif": np.exp(logs), "df": df, "adjusted": np.exp(logs / (2 * df))})


def inflation(rest: Array, given: Array, widths: Sequence[int]) -> Array:
    """The log GVIF of a first term, and then of each term of these `widths`, against all the others.

    `rest` is the later terms' block of the cross-products, or of their inverse, and `given` its Schur complement
    once the first term is taken out. So a factor of many levels, put first, is never inverted.
    """
    inverse, stops = np.linalg.inv(given), np.cumsum(widths, dtype=int)
    logs = np.log(np.abs(rest.diagonal() * inverse.diagonal()))[stops - 1]
    for i in (i for i, width in enumerate(widths) if width > 1):
        own = slice(stops[i] - widths[i], stops[i])
        logs[i] = np.linalg.slogdet(rest[own, own])[1] + np.linalg.slogdet(inverse[own, own])[1]
    return np.maximum([np.linalg.slogdet(rest)[1] - np.linalg.slogdet(given)[1], *logs], 0)


@public
def condition_number(fit: Any, *, center: bool = False) -> float:
    """Belsley's condition number: that of the weighted design with its columns scaled to unit length.

    Above about 30, small changes in the data can move the coefficients far. With `center` the predictors are centred
    first, which leaves out their collinearity with the intercept.
    """
    estimates = (fit := _parametric(fit, "condition_number()")).estimates
    covariance = _design_covariance(fit)
    if len(covariance.inner) < len(estimates.names):
        return np.inf
    if not (covariance.inner.diagonal() > 0).all():
        raise UnsupportedError("This fit's standard errors are zero or unknown. Use sr.condition_number on sr.lm's.")
    # Working with a square root of the covariance keeps half the digits that its inverse would lose.
    root = covariance.conditioner.restore(np.linalg.cholesky(covariance.inner))
    if center:
        slopes = sorted(j for columns in estimates.terms.values() for j in columns)
        root = np.linalg.qr(root[slopes].T).R.T
    if not root.size:
        return 1.0
    design_root = np.linalg.inv(root / np.linalg.norm(root, axis=1, keepdims=True))
    return float(np.linalg.cond(design_root / np.linalg.norm(design_root, axis=0)))


def _parametric(fit: Any, tool: str) -> Parametric:
    instead = "Fit the same formula with sr.lm, or look at sr.correlate(data)."
    return require_parametric(fit_within(fit), tool, instead, tests=False)


def _design_covariance(fit: Parametric) -> Covariance:
    """The inverse of X'WX up to a factor. A robust covariance would mix the errors' pattern into it."""
    if fit.is_pooled:
        return Covariance.from_matrix(np.mean([_design_covariance(one).matrix for one in fit.parts], axis=0))
    if fit.training is not None and fit.training.working is not None:
        working = fit.training.working
        return Covariance(working.bread, working.conditioner)
    return fit.estimates.covariance.model or fit.estimates.covariance


def has_robust_errors(fit: Any) -> bool:
    return is_parametric(fit) and fit.estimates.covariance.model is not None
