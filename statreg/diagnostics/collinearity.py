"""Variance inflation and the condition number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, UnsupportedError, listing, warn
from statreg.core.estimates import Covariance
from statreg.core.options import public
from statreg.core.protocols import Parametric, fit_within, is_parametric, require_parametric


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
    known = np.isfinite(covariance.diagonal())
    groups = {term: [j for j in columns if known[j]] for term, columns in estimates.terms.items()}
    if aliased := [term for term, columns in estimates.terms.items() if len(groups[term]) < len(columns)]:
        warn(f"Aliased columns of {listing(aliased)} are left out of these VIFs.", FitWarning)
    factors, df = inflation(covariance, list(groups.values())), np.array([len(group) for group in groups.values()])
    with np.errstate(over="ignore"):
        columns = {"vif": np.exp(factors), "df": df, "adjusted": np.exp(factors / (2 * df))}
    return pd.DataFrame({"term": list(groups), **columns})


def inflation(matrix: Array, groups: Sequence[Sequence[int]]) -> Array:
    """Each group's log GVIF against the others. A matrix of cross-products and its inverse give the same."""
    columns = [j for group in groups for j in group]
    scale = np.sqrt(matrix.diagonal()[columns])
    correlation = matrix[np.ix_(columns, columns)] / np.outer(scale, scale)
    try:
        inverse = np.linalg.inv(correlation)
    except np.linalg.LinAlgError:
        return np.full(len(groups), np.inf)
    logs, start = np.full(len(groups), np.inf), 0
    for i, group in enumerate(groups):
        own = slice(start, start := start + len(group))
        if group:
            logs[i] = max(np.linalg.slogdet(correlation[own, own])[1] + np.linalg.slogdet(inverse[own, own])[1], 0)
    return logs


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
