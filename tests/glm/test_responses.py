"""What a GLM accepts as a response and as options, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.conformance.suite import r_data

CARS = r_data("mtcars")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("factor(cyl) ~ wt", {"family": "binomial"}, "two levels.*multinomial"),
        ("gear ~ wt", {"family": "binomial"}, "'gear' runs from 3"),
        ("cbind(am, vs - 1) ~ wt", {"family": "binomial"}, "negative"),
        ("cbind(am, vs, gear) ~ wt", {"family": "binomial"}, "two columns"),
        ("cbind(am, vs) ~ wt", {"family": "poisson"}, "one column"),
        ("am ~ wt", {"family": "gamma"}, "zero in 19 rows.*tweedie"),
        ("am ~ wt", {"family": "tweedie", "power": 2.5}, "zero in 19 rows"),
        ("-mpg ~ wt", {"link": "log"}, "never positive"),
        ("am ~ wt", {"family": "logistic"}, "binomial"),
        ("am ~ wt", {"family": "poisson", "link": "logit"}, "no link"),
        ("mpg ~ wt", {"family": "tweedie"}, "power="),
        ("mpg ~ wt", {"family": "gamma", "power": 2}, "only to"),
        ("carb ~ wt", {"family": "negative_binomial", "theta": 0}, "positive"),
        ("mpg ~ wt", {"family": "gamma", "method": "firth"}, "firth"),
    ],
)
def test_bad_input_names_its_cause(formula, options, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.glm(formula, CARS, **options)


def test_a_categorical_response_has_its_second_level_as_the_event():
    gearbox = pd.Categorical.from_codes(1 - CARS["am"], ["manual", "automatic"])
    fit = sr.glm("gearbox ~ wt", CARS.assign(gearbox=gearbox), family="binomial")
    assert_allclose(fit.coef, -sr.glm("am ~ wt", CARS, family="binomial").coef)
    assert "'automatic', against 'manual'" in str(fit)
    assert_allclose(fit.observed_values(pd.DataFrame({"gearbox": ["automatic", None]})), [1, np.nan])


@pytest.mark.parametrize(("formula", "family"), [("mpg ~ wt", "poisson"), ("mpg / 40 ~ wt", "binomial")])
def test_fractions_warn_and_give_no_likelihood(formula, family):
    with pytest.warns(sr.StatregWarning, match="whole counts"):
        fit = sr.glm(formula, CARS, family=family)
    assert "aic" not in fit.glance()
    assert_allclose(fit.coef, sr.glm(formula, CARS, family=f"quasi{family}").coef, rtol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "quasipoisson", "inverse_gaussian"])
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_units_of_the_response_move_only_the_intercept(family, unit):
    plain, scaled = (
        sr.glm("mpg ~ wt + hp", CARS.assign(mpg=CARS["mpg"] * k), family=family, link="log").tidy() for k in (1, unit)
    )
    assert_allclose(scaled["estimate"] - plain["estimate"], [np.log(unit), 0, 0], atol=1e-7)
    assert_allclose(scaled["std_error"], plain["std_error"], rtol=1e-6)


def test_limits_under_the_inverse_link_do_not_wrap_past_its_pole():
    fit = sr.glm("mpg ~ wt", CARS, family="gamma")
    edge = -fit.coef["Intercept"] / fit.coef["wt"]
    row = fit.predict({"wt": [edge + 0.01]}, interval="confidence").iloc[0]
    assert 0 < row["conf_low"] < row["estimate"] < row["conf_high"] == np.inf


def test_underdispersed_counts_give_the_poisson_fit_and_say_so():
    with pytest.warns(sr.StatregWarning, match="Theta is infinite"):
        fit = sr.glm("gear ~ wt", CARS, family="negative_binomial")
    poisson = sr.glm("gear ~ wt", CARS, family="poisson")
    assert_allclose(fit.tidy()["std_error"], poisson.tidy()["std_error"], rtol=1e-6)
    assert_allclose(fit.glance()["log_lik"], poisson.glance()["log_lik"], rtol=1e-6)
