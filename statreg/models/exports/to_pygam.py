"""An additive model as pygam's own fitted object."""

import contextlib
import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pygam

from statreg.core.errors import UnsupportedError
from statreg.formula.smooths import Curve
from statreg.formula.values import as_numbers
from statreg.models.smooth.gam_fit import GamFit

_MODELS = {
    ("gaussian", "identity"): pygam.LinearGAM,
    ("binomial", "logit"): pygam.LogisticGAM,
    ("poisson", "log"): pygam.PoissonGAM,
    ("gamma", "log"): pygam.GammaGAM,
    ("inverse_gaussian", "log"): pygam.InvGaussGAM,
}


def _refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"pygam cannot express {what}. Use this fit's own predict() and curve().")


def pygam_model(fit: GamFit) -> Any:
    """X holds the parametric columns, and then each smooth's variable and any `by`."""
    training, encoder, family = fit.rows("to_pygam()"), fit.encoder, fit.family
    kind = ("gaussian", "identity") if family is None else (family.name.removeprefix("quasi"), family.link_name)
    if kind not in _MODELS:
        raise _refusal("the {} family with the {} link".format(*kind))
    if training.offset is not None or not training.design.intercept or getattr(fit.spec, "select", False):
        raise _refusal("an offset, select=True, or a model with no intercept")
    plain = [j for j in range(1, len(encoder.parametric.names)) if not np.isnan(fit.estimates.values[j])]
    columns = list(
        zip((encoder.names[j] for j in plain), training.design.select(np.array(plain, int)).dense().T, strict=True)
    )
    terms = [pygam.l(j, lam=0) for j in range(len(plain))]
    scope = encoder.scope(training.data)
    for curve, smoothing in zip(encoder.curves, fit.smoothing, strict=True):
        term = curve.smooth.term
        terms.append(_term(curve, len(columns), smoothing[0] if smoothing else 0.0))
        if term.random:
            levels = encoder.codings[term.variables[0].text].levels  # type: ignore[union-attr]
            values = scope.factor(term.variables[0]).recoded(levels).codes
        else:
            values = as_numbers(scope.column(term.variables[0])).ravel()
        columns.append((term.variables[0].label, values[training.positions]))
        if term.by is not None:
            by = (
                as_numbers(scope.column(term.by))
                if curve.level is None
                else scope.factor(term.by).recoded([curve.level]).codes + 1
            )
            columns.append((curve.label.removeprefix(f"{term.label}:"), by.ravel()[training.positions]))
    if not terms:
        raise _refusal("a model with only an intercept")
    features = np.column_stack([values for _, values in columns]).astype(float)
    model = _MODELS[kind](pygam.terms.TermList(*terms), tol=1e-8, max_iter=200)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            pygam.GAM.fit(model, features, training.response, training.weights)
        except ValueError as error:
            raise _refusal(f"this model ({error})") from None
    if np.abs(model.predict_mu(features) - training.fitted).max() > 0.02 * training.response.std():
        raise _refusal("this model: its own fit comes out differently")
    model.columns_ = pd.Index([name for name, _ in columns])
    return model


def _term(curve: Curve, feature: int, smoothing: float) -> Any:
    term = curve.smooth.term
    if term.bases == ("re",) and term.by is None:
        return pygam.f(feature, lam=smoothing, penalties="l2")
    if term.function != "s" or term.bases != ("ps",) or term.orders[1] != 2:
        raise _refusal(f"{term.call.text}, which is not a plain P-spline or random intercept")
    [margin] = curve.smooth.margins
    return pygam.s(
        feature,
        n_splines=margin.width,
        spline_order=term.orders[0] + 1,
        lam=smoothing,
        penalties="derivative",
        constraints=list(term.shapes) or None,
        by=None if term.by is None else feature + 1,
        edge_knots=margin.breaks[[0, -1]].tolist(),
    )
