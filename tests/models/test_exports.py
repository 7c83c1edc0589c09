"""An exported fit keeps its estimates and its kind of covariance."""

import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.conformance.suite import r_data


@pytest.mark.parametrize("model", [sr.ordinal, sr.multinomial])
def test_categorical_fits_keep_their_clusters(model):
    fit = model("grade ~ x + kind", r_data("firms"), cluster="industry")
    exported, errors = fit.to_statsmodels().bse.to_numpy().T.ravel(), fit.tidy()["std_error"]
    # Past the first threshold, statsmodels has the logs of the gaps.
    shared = 4 if model is sr.ordinal else len(errors)
    assert_allclose(exported[:shared], errors[:shared])
    if model is sr.ordinal:
        gap = sr.hypothesis(fit, f"{fit.coef.index[4]} - {fit.coef.index[3]}")
        assert exported[4] == pytest.approx(gap.std_error / gap.estimate)


def test_a_glm_keeps_its_robust_z_tests():
    fit = sr.glm("Volume ~ Girth + Height", r_data("trees"), family="gamma", link="log", vcov="HC1")
    assert_allclose(fit.to_statsmodels().pvalues, fit.tidy()["p_value"], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "rtol"),
    [
        ({"model": "between", "weights": "capital"}, 1e-7),
        ({"model": "pooling", "cluster": "firm"}, 1e-7),
        # linearmodels scales these by n / (n - p).
        ({"model": "pooling", "vcov": "DK"}, 0.015),
    ],
)
def test_an_unbalanced_panel_keeps_its_errors(options, rtol):
    table = r_data("Grunfeld").query("year < 1945 + firm")
    fit = sr.panel("inv ~ value + capital", table, index=("firm", "year"), **options)
    exported = fit.to_linearmodels()
    assert_allclose(exported.params, fit.coef)
    assert_allclose(exported.std_errors, fit.tidy()["std_error"], rtol=rtol)
