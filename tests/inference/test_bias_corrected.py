"""Estimates that were moved off the likelihood's maximum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr


def test_bias_corrected_absorbed_fits_are_compared_by_wald_tests():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"unit": np.repeat(np.arange(40), 12), "x": rng.normal(size=480), "z": rng.normal(size=480)})
    table["y"] = table["x"] + rng.normal(size=480) > 0
    small, large = (sr.glm(f"y ~ {terms} | unit", table, family="binomial", link="probit") for terms in ("x", "x + z"))
    assert "bias-corrected" in str(large)
    assert sr.anova(small, large)["p_value"][1] == pytest.approx(large.tidy()["p_value"][1])
    with pytest.raises(sr.StatregError, match="does not suit"):
        sr.anova(small, large, test="chisq")


def test_firth_with_cloglog_solves_its_score_equations_far_in_the_tail():
    """Jeffreys' prior adds to each row's score half its leverage times the slope of its log working weight."""
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=60), [6.0, 9.0])
    y = rng.random(62) < -np.expm1(-np.exp(x))
    fit = sr.glm("y ~ x", {"x": x, "y": y}, family="binomial", link="cloglog", method="firth")
    design = np.column_stack([np.ones(62), x])
    rate = np.exp(design @ fit.coef.to_numpy())
    assert rate.max() > np.exp(4)
    mean = -np.expm1(-rate)
    weights = rate**2 * np.exp(-rate) / mean
    hat = weights * np.einsum("ij,ji->i", design, np.linalg.solve(design.T * weights @ design, design.T))
    scores = np.where(y, np.exp(-rate), -mean) * rate / mean + hat * (2 - rate / mean) / 2
    assert_allclose(scores @ design, 0, atol=1e-6)


@pytest.mark.parametrize("cluster", [None, "unit", "region"])
def test_the_bootstrap_of_a_conditional_logit_is_centred_on_its_estimate(cluster):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(600), 3)
    table = pd.DataFrame({"unit": unit, "region": unit // 5, "wave": np.arange(1800) % 12, "x": rng.normal(size=1800)})
    table["y"] = table["x"] + rng.normal(size=600)[unit] + rng.logistic(size=1800) > 0
    fit = sr.glm("y ~ x | unit", table, family="binomial")
    estimate, error = fit.tidy().loc[0, ["estimate", "std_error"]]
    # Rows repeated within a group would move the middle by two errors or more.
    assert fit.confint("bootstrap", 0.5, draws=30, cluster=cluster).loc["x"].mean() == pytest.approx(
        estimate, abs=error
    )
    with pytest.raises(sr.StatregError, match="biases its slopes"):
        fit.confint("bootstrap", cluster="wave")
