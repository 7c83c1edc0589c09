import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import statreg as sr
from tests.conformance.suite import r_data

INDEX = ("firm", "year")
CLOCKS = {
    "every other year": lambda year: 2 * year,
    "quarters as fractions": lambda year: 2000 + (year - 2001) / 4,
    "months as rounded fractions": lambda year: (2000 + (year - 2001) / 12).round(4),
    "month ends": lambda year: pd.date_range("2020-01-31", periods=10, freq="ME")[year - 2001],
    "year starts": lambda year: pd.to_datetime(year.astype(str)),
    "weeks": lambda year: pd.date_range("2020-01-05", periods=10, freq="W")[year - 2001],
    "weekdays": lambda year: pd.bdate_range("2020-01-01", periods=10)[year - 2001],
    "hours": lambda year: pd.date_range("2020-01-01", periods=10, freq="h")[year - 2001],
    "numbers as text": lambda year: (year - 2000).astype(str),
    "dates as text": lambda year: year.astype(str) + "-06-30",
    "periods": lambda year: pd.period_range("2020Q1", periods=10, freq="Q")[year - 2001],
}


def with_lag_by_merging(d):
    return d.merge(
        d[["firm", "year", "x"]].assign(year=d.year + 1), how="left", on=list(INDEX), suffixes=("", "_before")
    )


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.filterwarnings("ignore:.*rows were dropped")
def test_lag_respects_a_period_that_no_unit_has(clock):
    d = r_data("firms").query("year != 2005")
    expected = sr.lm("y ~ x_before | firm", with_lag_by_merging(d))
    fit = sr.panel("y ~ lag(x)", d.assign(year=CLOCKS[clock](d.year)), index=INDEX)
    assert fit.nobs == expected.nobs
    assert_allclose(fit.coef, expected.coef)


@pytest.mark.filterwarnings("ignore:.*rows were dropped")
def test_lags_outlast_the_rows_they_came_from():
    d = r_data("firms")
    fit = sr.lm("y ~ lag(x, unit = firm, time = year)", d)
    assert_allclose(fit.coef, sr.lm("y ~ x_before", with_lag_by_merging(d)).coef)
    assert_allclose(fit.predict(), fit.fitted)
    assert_allclose(fit.predict(d).loc[fit.fitted.index], fit.fitted)
    assert list(d.columns) == list(r_data("firms").columns)


def test_first_differences_predict_changes():
    d = r_data("Grunfeld")
    fit = sr.panel("inv ~ value", d, index=INDEX, model="fd")
    assert_allclose(fit.predict(d), fit.coef["Intercept"] + fit.coef["value"] * d.groupby("firm").value.diff())
    assert_allclose(fit.fitted + fit.residuals(), d.groupby("firm").inv.diff().dropna())


def test_weighted_random_effects_are_generalised_least_squares():
    d = r_data("firms").dropna()
    fit = sr.panel("y ~ x", d, index=INDEX, model="random", weights="wt")
    spreads, x = fit.glance(), np.column_stack([np.ones(len(d)), d.x])
    errors = np.diag(spreads["sd_idiosyncratic"] ** 2 / d.wt) + spreads["sd_effects"] ** 2 * np.equal.outer(
        *[d.firm.values] * 2
    )
    weighted = np.linalg.solve(errors, x)
    assert_allclose(fit.coef, np.linalg.solve(weighted.T @ x, weighted.T @ d.y))


def test_the_index_may_be_the_frames_own():
    d = r_data("Grunfeld")
    assert_allclose(sr.panel("inv ~ .", d.set_index(list(INDEX)), index=INDEX).coef, [0.1101238, 0.3100653], rtol=1e-6)


@pytest.mark.parametrize("model", ["within", "random", "between", "fd", "pooling", "fama_macbeth"])
def test_linearmodels_agrees(model):
    fit = sr.panel("inv ~ value + capital", r_data("Grunfeld").sample(frac=1, random_state=0), index=INDEX, model=model)
    exported = fit.to_linearmodels()
    assert_allclose(exported.params, fit.coef)
    assert_allclose(exported.std_errors, fit.tidy().std_error)


@pytest.mark.parametrize("options", [{}, {"method": "liml"}, {"method": "gmm"}, {"method": "gmm", "cluster": "firm"}])
def test_linearmodels_agrees_on_instruments(options):
    fit = sr.iv("y ~ w + kind + [x ~ z1 + z2]", r_data("firms"), weights="wt", **options)
    exported = fit.to_linearmodels()
    assert_allclose(exported.params[fit.coef.index], fit.coef)
    assert_allclose(exported.std_errors[fit.coef.index], fit.tidy().std_error)


def test_linearmodels_agrees_on_absorbed_effects():
    fit = sr.lm("y ~ x + w | firm + year", r_data("firms"), weights="wt")
    assert_allclose(fit.to_linearmodels().params, fit.coef, rtol=1e-6)


@pytest.mark.parametrize("method", ["2sls", "liml", "gmm"])
def test_instruments_do_not_mind_units(method):
    d, formula = r_data("firms"), "y ~ x + w | w + z1 + z2"
    moved = d.assign(x=1e9 * d.x, w=d.w + 1e5, z1=1e-8 * d.z1)
    assert_allclose(*(sr.iv(formula, one, method=method).tidy().statistic[1:] for one in (moved, d)), rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ . + [x ~ z1]", "y ~ . | x | z1", "y ~ . - z1 | . - x + z1"])
def test_a_dot_stands_for_the_exogenous_columns(formula):
    d = r_data("firms")[["y", "x", "w", "z1"]]
    assert_allclose(sr.iv(formula, d).coef.sort_index(), sr.iv("y ~ x + w | z1 + w", d).coef.sort_index())


@pytest.mark.parametrize("model", ["within", "random", "between", "fd"])
def test_clusters_may_be_given_later_as_an_array(model):
    d = r_data("firms")
    later = sr.panel("y ~ x", d, index=INDEX, model=model).with_vcov(cluster=d.industry)
    assert_allclose(later.vcov, sr.panel("y ~ x", d, index=INDEX, model=model, cluster="industry").vcov)


@pytest.mark.parametrize("options", [{"vcov": "HC1"}, {"cluster": "firm"}])
def test_robust_errors_bring_hansens_test(options):
    d, formula = r_data("firms"), "y ~ w + [x ~ z1 + z2]"
    tests = sr.iv(formula, d, **options).diagnostics()
    assert_allclose(
        tests.statistic["Hansen's J"], sr.iv(formula, d, method="gmm", **options).to_linearmodels().j_stat.stat
    )
    weak = tests.loc["Weak instruments"]
    assert_allclose(weak.p_value, stats.f.sf(weak.statistic, weak.df, weak.df_denominator))


def test_absorbed_instruments_are_those_with_indicators():
    d = r_data("firms")
    absorbed, plain = (sr.iv(f"y ~ [x ~ z1 + z2] {end}", d, method="liml") for end in ("| firm", "+ factor(firm)"))
    assert_allclose(absorbed.tidy().iloc[0, 1:].astype(float), plain.tidy().iloc[1, 1:].astype(float))
    assert_allclose(absorbed.glance()[["r_squared", "sigma"]], plain.glance()[["r_squared", "sigma"]])


def test_instruments_that_cannot_tell_two_terms_apart_are_weak():
    d = r_data("firms").assign(twin=lambda d: d.x + d.wt)
    with pytest.warns(sr.StatregWarning, match="Cragg-Donald"):
        sr.iv("y ~ x + twin | z1 + z2", d)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: sr.panel("y ~ x", d, index="firm"), "unit and time"),
        (lambda d: sr.panel("y ~ x", d, index=("frim", "year")), "Did you mean 'firm'"),
        (lambda d: sr.panel("y ~ x", d, index=INDEX, model="random", effect="twoways"), "sr.lmer"),
        (lambda d: sr.panel("y ~ x", d, index=INDEX, model="between", vcov="DK"), "no time"),
        (lambda d: sr.panel("y ~ x", d, index=INDEX, model="fama_macbeth", cluster="firm"), "pooling"),
        (lambda d: sr.panel("y ~ lag(x)", d.assign(year="t" + d.year.astype(str)), index=INDEX), "order is unknown"),
        (lambda d: sr.lm("y ~ lag(x)", d), "time = "),
        (lambda d: sr.lm("y ~ lag(x, time = year)", d), "unit="),
        (lambda d: sr.hausman(sr.lm("y ~ x", d), sr.lm("y ~ x", d)), "two fits from sr.panel"),
        (
            lambda d: sr.hausman(sr.panel("y ~ x", d, index=INDEX), sr.panel("y ~ w", d, index=INDEX, model="random")),
            "same",
        ),
        (lambda d: sr.iv("y ~ x", d), "instruments once"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call(r_data("firms"))


def test_rows_lost_to_lags_are_not_sent_for_imputation():
    with pytest.raises(sr.DataError, match=r"No rows are left.* shorter lags"):
        sr.panel("packpc ~ lag(avgprs, 11)", sr.dataset("cigarettes"), index=("state", "year"))
