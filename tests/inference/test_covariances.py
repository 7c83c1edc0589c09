"""Robust and bootstrap covariances: their guards, and properties that follow from their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statreg as sr
from statreg.inference import reweighting
from statreg.inference.bootstrap import resample
from tests.contract.table import contract_table

TABLE = contract_table()
FITS = {
    "lm": lambda: sr.lm("y ~ poly(x, 2) + g + offset(w)", TABLE, weights="weight", subset="z < 8"),
    "logit": lambda: sr.glm("event ~ scale(x) + g", TABLE, family="binomial"),
    "gamma": lambda: sr.glm("positive ~ x + offset(w / 9)", TABLE, family="gamma", link="log", weights="weight"),
}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": "HC9"}, "HC3"),
        ({"vcov": "HC3", "cluster": "unit"}, "takes no cluster"),
        ({"vcov": "HC3", "lags": 2}, "lags applies"),
        ({"vcov": "HAC", "lags": 10**9}, "lags must be"),
        ({"vcov": "HC1", "seed": 3}, "seed applies"),
        ({"vcov": "bootstrap", "draws": 10**9}, "draws must be"),
        ({"vcov": "DK"}, "sr.panel"),
        ({"cluster": np.ones(len(TABLE))}, "one cluster"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sr.StatregError, match=message):
        FITS["lm"]().with_vcov(**options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cluster": "time"}, "only 8 clusters"),
        ("y ~ x + factor(unit)", {"cluster": "unit"}, r"'factor\(unit\)' lies within a single cluster"),
        ("y ~ x + I(z == max(z))", {"vcov": "HC1"}, "within a single row"),
    ],
)
def test_errors_that_are_too_small_warn(formula, options, message):
    with pytest.warns(sr.StatregWarning, match=message):
        fit = sr.lm(formula, TABLE, **options)
    assert fit.notes and not fit.with_vcov("classical").notes


@pytest.mark.parametrize("kind", FITS)
def test_classical_restores_the_first_fit(kind):
    fit = FITS[kind]()
    assert fit.with_vcov(cluster="unit").with_vcov("HC3").with_vcov("classical").tidy().equals(fit.tidy())


def test_clusters_of_one_row_are_hc1_and_no_lags_is_hc0():
    fit = FITS["lm"]()
    clustered = fit.with_vcov(cluster=np.arange(len(TABLE)))
    assert_allclose(clustered.vcov, fit.with_vcov("HC1").vcov)
    assert "clustered by the array given" in str(clustered)
    assert_allclose(fit.with_vcov("HAC", lags=0).vcov, fit.with_vcov("HC0").vcov)


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("cluster", [None, "unit"])
@pytest.mark.parametrize("batched", [True, False])
def test_reweighted_draws_equal_refits_with_the_state_held(kind, cluster, batched, monkeypatch):
    if not batched:
        monkeypatch.setattr(reweighting, "SMALL_PRODUCTS", 0)
    fit = FITS[kind]()
    refits = resample(fit, lambda refit: refit.coef, draws=12, cluster=cluster, seed=4)
    quick = fit.with_vcov("bootstrap", cluster=cluster, draws=12, seed=4)
    assert_allclose(quick.tidy()["std_error"], refits.std(axis=0, ddof=1), rtol=1e-3)


def test_the_seed_and_not_the_threads_decides_the_draws():
    fit = FITS["logit"]()
    first, threaded = (fit.confint("bootstrap", draws=300, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(first, threaded)
    assert not first.equals(fit.confint("bootstrap", draws=300, seed=1))


def test_a_draw_without_the_reference_level_does_not_redefine_the_others():
    g = np.repeat(["a", "b", "c"], [2, 30, 30])
    y = np.random.default_rng(0).normal(size=62) + 1000 * (g == "a")
    with pytest.warns(sr.StatregWarning, match="not estimable"):
        limits = sr.lm("y ~ g", {"y": y, "g": g}).confint("bootstrap", draws=200)
    assert_allclose(limits, [[1000] * 2, [-1000] * 2, [-1000] * 2], atol=3)


def test_methods_that_would_ignore_the_covariance_refuse():
    with pytest.raises(sr.StatregError, match="serial correlation"):
        FITS["lm"]().with_vcov("HAC").confint("bootstrap")
    with pytest.raises(sr.StatregError, match="would ignore"):
        FITS["logit"]().with_vcov("HC3").confint("profile")
    with pytest.raises(sr.StatregError, match="does not suit"):
        sr.anova(FITS["logit"]().with_vcov("HC3"), test="chisq")


def test_a_group_drawn_twice_is_two_groups_to_a_mixed_model():
    fit = sr.lmer("y ~ x + (1 | unit)", TABLE)
    assert_array_equal(resample(fit, lambda refit: refit.training.data["unit"].nunique(), draws=3), [[30]] * 3)
