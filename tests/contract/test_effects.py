"""Effects and tables work for every model kind, from its predictions alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.test_contract import TABLE
from tests.contract.test_contract import fitted as whole_fit

pytestmark = pytest.mark.parametrize("kind", KINDS)


def fitted(kind):
    fit = whole_fit(kind)
    return fit[fit.taus[0]] if hasattr(fit, "taus") else fit


def differenced(fit):
    return getattr(fit, "model", None) == "fd"


@pytest.mark.filterwarnings("ignore:.*loess does not extrapolate")
def test_the_slope_is_the_mean_change_in_the_predictions(kind):
    fit = fitted(kind)
    slopes = sr.slopes(fit, "x")
    if hasattr(fit, "fits") or "in steps" in repr(slopes) or differenced(fit):
        assert np.isfinite(slopes.tidy()["estimate"]).all()
        return
    rows = TABLE.loc[fit.fitted.index]
    above, below = (np.asarray(fit.predict(rows.assign(x=rows["x"] + step))) for step in (1e-5, -1e-5))
    assert_allclose(slopes.tidy()["estimate"], np.nanmean(above - below, axis=0) / 2e-5, rtol=2e-3, atol=1e-6)


def test_a_curve_has_a_band_if_the_model_has_errors(kind):
    fit = fitted(kind)
    if differenced(fit) or "lag(" in fit.formula:
        with pytest.raises(sr.UnsupportedError, match="lags and differences"):
            sr.curve(fit, "x")
        return
    curve = sr.curve(fit, "x", points=4).tidy()
    assert np.isfinite(curve["estimate"]).all()
    if hasattr(fit, "estimates") and not getattr(fit, "absorbed", ()):
        assert ((curve["conf_low"] < curve["estimate"]) & (curve["estimate"] < curve["conf_high"])).all()


def test_a_table_holds_the_coefficients(kind):
    fit = fitted(kind)
    if not hasattr(fit, "coef"):
        with pytest.raises(sr.UnsupportedError, match="no coefficients"):
            sr.table(fit)
        return
    table = sr.table(fit).tidy()
    assert_allclose(table.loc[table["statistic"] == "estimate", "(1)"].astype(float), fit.tidy()["estimate"])
