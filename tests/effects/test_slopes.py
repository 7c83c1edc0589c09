"""Slopes beside their derivatives worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import statreg as sr

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=300),
        "skewed": np.exp(RNG.normal(0, 5, 300)),
        "whole": RNG.integers(0, 7, 300),
        "year": RNG.integers(1990, 2020, 300),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 700, 300), "D"),
        "g": RNG.choice(["a", "b", "c"], 300),
        "flag": RNG.random(300) < 0.4,
        "y": RNG.normal(size=300),
        "event": RNG.integers(0, 2, 300),
    }
)
X, SKEWED, WHOLE, YEAR = (DATA[name].to_numpy(float) for name in ("x", "skewed", "whole", "year"))


@pytest.mark.parametrize(
    ("right", "column", "derivatives"),
    [
        ("log(skewed)", "skewed", [np.mean(1 / SKEWED)]),
        ("log1p(skewed) + skewed", "skewed", [np.mean(1 / (1 + SKEWED)), 1]),
        ("sqrt(skewed) + scale(skewed)", "skewed", [np.mean(0.5 / np.sqrt(SKEWED)), 1 / SKEWED.std(ddof=1)]),
        ("I(1/skewed)", "skewed", [np.mean(-1 / SKEWED**2)]),
        ("year + I(year^2)", "year", [1, 2 * YEAR.mean()]),
        ("sin(200 * x)", "x", [np.mean(200 * np.cos(200 * X))]),
        ("whole + I(whole > 3)", "whole", [1, 0]),
        ("whole + ifelse(whole >= 3, 5, 0)", "whole", [1, 0]),
        ("pmax(whole - 3, 0)", "whole", [np.mean(np.sign(WHOLE - 3) + 1) / 2]),
        ("I(whole^1.5)", "whole", [np.mean(1.5 * np.sqrt(WHOLE))]),
        ("date + factor(weekday(date))", "date", [1, 0, 0, 0, 0, 0, 0]),
        ("x:flag", "x", [1 - DATA["flag"].mean(), DATA["flag"].mean()]),
    ],
)
def test_the_slope_is_the_mean_derivative(right, column, derivatives):
    fit = sr.lm(f"y ~ {right}", DATA)
    gradient, slope = np.array([0, *derivatives]), sr.slopes(fit, column).tidy().iloc[0]
    assert_allclose(slope["estimate"], gradient @ fit.coef, rtol=1e-4)
    assert_allclose(slope["std_error"], np.sqrt(gradient @ fit.vcov @ gradient), rtol=1e-4)


def test_an_infinite_slope_is_nan_with_its_reason():
    with pytest.warns(sr.FitWarning, match="no finite value"):
        assert np.isnan(sr.slopes(sr.lm("y ~ sqrt(whole)", DATA)).tidy()["estimate"][0])


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_the_slope_of_an_aliased_column_is_nan_in_any_units(unit):
    with pytest.warns(sr.FitWarning, match="Aliased"):
        fit = sr.lm("y ~ a + b + whole", DATA.assign(a=X * unit, b=2 * X * unit))
    with pytest.warns(sr.FitWarning, match="not estimable"):
        assert sr.slopes(fit).tidy()["estimate"].isna().tolist() == [True, True, False]


@settings(max_examples=15, deadline=None)
@given(st.integers(-8, 8), st.sampled_from([0, 1, 1000]))
def test_a_change_of_units_only_rescales_the_slope(power, origin):
    formula, unit = "event ~ poly(x, 3) * g", 10.0**power
    plain, moved = (
        sr.slopes(sr.glm(formula, data, family="binomial"), "x").tidy()[["estimate", "std_error"]]
        for data in (DATA, DATA.assign(x=(X + origin) * unit))
    )
    assert_allclose(moved * unit, plain, rtol=1e-5)


def test_a_factor_is_compared_with_its_reference_level():
    fit = sr.lm('y ~ relevel(g, "b") + flag + cut(x, c(-9, 0, 1, 9)) + factor(whole)', DATA)
    slopes = sr.slopes(fit).tidy()
    assert slopes["contrast"].tolist()[:3] == ["a - b", "c - b", "True - False"]
    assert_allclose(slopes[["estimate", "std_error"]], fit.tidy()[["estimate", "std_error"]][1:])


def test_by_and_at_cross_and_are_labelled_rightly():
    data = DATA.assign(part=np.where(X > 1, None, np.where(WHOLE > 2, "high", "low")))
    fit = sr.glm("event ~ x * year + g", data, family="binomial")
    result = sr.slopes(fit, ["x", "g"], by=["part", "flag"], at={"year": [1995, 2015]}).tidy()
    assert len(result) == 3 * 6 * 2
    for row in result.itertuples():
        rows = data[(data["part"].isna() if pd.isna(row.part) else data["part"] == row.part) & (data.flag == row.flag)]
        rows = rows.assign(year=row.year)
        if row.term == "x":
            p = fit.predict(rows)
            expected = p * (1 - p) * (fit.coef["x"] + fit.coef["x:year"] * row.year)
        else:
            expected = fit.predict(rows.assign(g=row.contrast[0])) - fit.predict(rows.assign(g="a"))
        assert_allclose(row.estimate, expected.mean(), rtol=1e-6)


def test_scales():
    fit = sr.glm("event ~ x", DATA, family="binomial")
    assert_allclose(sr.slopes(fit, scale="link").tidy()["estimate"], fit.coef["x"])
    rate = special.expit(fit.coef["Intercept"]) * special.expit(-fit.coef["Intercept"])
    assert_allclose(sr.slopes(fit, at={"x": 0}).tidy()["estimate"], rate * fit.coef["x"])
    logged = sr.lm("log(skewed) ~ x", DATA)
    expected = logged.predict(scale="original").mean() * logged.coef["x"]
    assert_allclose(sr.slopes(logged, scale="original").tidy()["estimate"], expected)


def test_rows_where_the_predictor_was_imputed_do_not_dilute_its_slope():
    fit = sr.lm("y ~ impute(x)", DATA.assign(x=np.where(WHOLE == 0, np.nan, X)))
    assert_allclose(sr.slopes(fit).tidy()["estimate"], fit.coef.iloc[1])


def test_trees_have_a_slope_and_bootstrap_limits_on_request():
    from sklearn.tree import DecisionTreeRegressor

    fit = sr.learner("y ~ x", DATA.assign(y=2 * X + DATA["y"] / 10), DecisionTreeRegressor(random_state=0))
    assert sr.slopes(fit).tidy()[["std_error", "conf_low"]].isna().all(axis=None)
    result = sr.slopes(fit, draws=30).tidy().iloc[0]
    assert 1.8 < result["conf_low"] < result["estimate"] < result["conf_high"] < 2.2


def test_absorbed_effects_withhold_an_error_that_would_ignore_them():
    fit = sr.glm("whole ~ x | g", DATA, family="poisson")
    slope = sr.slopes(fit).tidy().iloc[0]
    assert_allclose(slope["estimate"], fit.coef["x"] * WHOLE.mean())
    assert np.isnan(slope["std_error"]) and "absorbed" in slope["note"]
    assert_allclose(sr.slopes(fit, scale="link").tidy()["std_error"], fit.tidy()["std_error"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "xx"}, "not a predictor.*'x'"),
        ({"x": "log(skewed)"}, "name the column 'skewed'"),
        ({"by": "gg"}, "not a column"),
        ({"at": {"g": "z"}}, "no level 'z'"),
        ({"at": {"x": "one"}}, "finite numbers"),
        ({"at": [1]}, "dict"),
        ({"level": 95}, "between 0 and 1"),
        ({"scale": "logit"}, "scale"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sr.OptionError, match=message):
        sr.slopes(sr.lm("y ~ x + g + log(skewed)", DATA), **options)


def test_rounding_does_not_hide_a_slope():
    fit = sr.lm("y ~ round(10 * x)", DATA)
    assert_allclose(sr.slopes(fit).tidy()["estimate"], 10 * fit.coef.iloc[1], rtol=0.03)


def test_a_column_that_the_effects_absorb_has_no_slope():
    data = DATA.assign(fixed=DATA["g"].map({"a": 1.0, "b": 5.0, "c": 2.0}))
    with pytest.warns(sr.FitWarning):
        fit = sr.lm("y ~ fixed + flag + x:g | g", data)
        slopes = sr.slopes(fit).tidy().set_index("term")["estimate"]
        pairs = sr.emmeans(fit, "flag").pairs(reverse=True).tidy()
    assert slopes.isna().to_dict() == {"fixed": True, "flag": False, "x": False}
    assert_allclose([slopes["flag"], pairs["estimate"][0]], fit.coef["flag[T.True]"])
    with pytest.raises(sr.UnsupportedError, match="absorbed"):
        sr.slopes(fit, "g")


def test_panels_with_differences_and_lags():
    data, index = DATA.assign(unit=np.arange(300) // 10, time=np.arange(300) % 10), ("unit", "time")
    changes = sr.panel("y ~ log(year) + flag", data, index=index, model="fd")
    assert_allclose(sr.slopes(changes).tidy()["estimate"], changes.coef.iloc[-2:] * [np.mean(1 / YEAR), 1], rtol=1e-6)
    lagged = sr.panel("y ~ x + lag(x) + flag + lag(year)", data, index=index)
    assert_allclose(sr.slopes(lagged).tidy()["estimate"], lagged.coef[["x", "flag[T.True]"]])


def test_the_slopes_of_a_multinomial_with_two_levels_are_a_logit_s():
    both = sr.slopes(sr.multinomial("event ~ x * flag", DATA), by="g").tidy()
    logit = sr.slopes(sr.glm("event ~ x * flag", DATA, family="binomial"), by="g").tidy()
    figures = ["estimate", "std_error"]
    assert_allclose(both.loc[both["event"] == "1", figures], logit[figures], rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("right", ["g", "flag * C(g, contr.sum) + x", "0 + g:x + flag:g", "g * poly(x, 2) * flag"])
def test_level_contrasts_are_differences_of_mean_predictions(right, family):
    fit = sr.glm(f"event ~ {right}", DATA, family=family)

    def mean_and_gradient(level):
        design = fit.encode(DATA.assign(g=level)).design.dense()
        predictor = design @ fit.coef.to_numpy()
        return np.append(fit.link.inverse(predictor).mean(), fit.link.inverse_deriv(predictor) @ design / len(DATA))

    gaps = np.array([mean_and_gradient(level) - mean_and_gradient("a") for level in "bc"])
    found = sr.slopes(fit, "g").tidy()
    assert_allclose(found["estimate"], gaps[:, 0])
    assert_allclose(found["std_error"] ** 2, np.diag(gaps[:, 1:] @ fit.vcov @ gaps[:, 1:].T))


def test_a_rank_transform_has_the_slope_of_its_trend():
    """The ranks of values spread evenly over 0 to 10 rise by a tenth for each unit."""
    fit = sr.lm("y ~ quantile_scale(x)", DATA.assign(x=np.random.default_rng(0).uniform(0, 10, 300)))
    ranks = fit.training.design.dense()[:, 1]
    assert_allclose(sr.slopes(fit).tidy()["estimate"], fit.coef.iloc[1] * np.ptp(ranks) / 10, rtol=0.1)
