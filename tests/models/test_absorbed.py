import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import statreg as sr
from statreg.solvers.absorb import Absorber
from tests.conformance.suite import r_data

FIXEST = json.loads(Path(__file__).with_name("fixest.json").read_text())["cases"]


@pytest.mark.parametrize("case", FIXEST, ids=lambda case: " ".join(case["call"].values()))
def test_robust_errors_are_fixests(case):
    model = sr.glm if "family" in case["call"] else sr.iv if "[" in case["call"]["formula"] else sr.lm
    fit = model(data=r_data("firms"), **case["call"])
    assert fit.nobs == case["nobs"]
    for name in ("estimate", "std_error", "p_value"):
        assert_allclose(fit.tidy()[name], case[name], rtol=1e-5 if name == "p_value" else 1e-6)


def indicators(codes):
    return np.hstack([np.equal.outer(factor, np.arange(factor.max() + 1)) for factor in codes]).astype(float)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.lists(st.integers(1, 150), min_size=1, max_size=3), st.integers(5, 400), st.booleans())
def test_absorbing_is_least_squares_on_indicators(seed, levels, rows, weighted):
    rng = np.random.default_rng(seed)
    codes = [np.unique(rng.integers(count, size=rows), return_inverse=True)[1] for count in levels]
    weights, column = rng.uniform(0.2, 5, rows) if weighted else None, rng.normal(size=rows)
    root = np.ones(rows) if weights is None else np.sqrt(weights)
    basis, sizes, _ = np.linalg.svd(indicators(codes) * root[:, None], full_matrices=False)
    basis, absorber = basis[:, sizes > 1e-9], Absorber(codes, weights)
    assert_allclose(absorber.absorb(column)[0], column - basis @ (basis.T @ (root * column)) / root, atol=1e-8)
    assert absorber.rank() == basis.shape[1]
    assert_allclose(absorber.leverage(), (basis**2).sum(axis=1), atol=1e-8)
    assert_allclose(indicators(codes) @ np.concatenate(absorber.null_effects()), 0, atol=1e-7)


def chain_of_firms(firms=1500):
    """Each worker spends two years at one firm and two at the next: the worst connection there is."""
    rng = np.random.default_rng(0)
    worker = np.repeat(np.arange(2 * firms), 4)
    firm = worker // 2 + np.tile([0, 0, 1, 1], 2 * firms)
    x = rng.normal(size=len(worker)) + firm / 100
    return pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": 2 * x + np.sqrt(firm) + rng.normal(size=len(x))})


def test_a_chain_of_levels_is_solved_exactly():
    d = chain_of_firms()
    fit = sr.lm("y ~ x | worker + firm", d)
    # Each pair of workers is a small two-way layout of its own, once the chain's free links are counted.
    pairs = d.assign(link=d.worker // 2, later=d.firm - d.worker // 2)
    same = sr.lm("y ~ x | worker + link:later", pairs)
    assert_allclose(fit.tidy().iloc[0, 1:].astype(float), same.tidy().iloc[0, 1:].astype(float), rtol=1e-8)
    assert fit.df_resid == len(d) - 1 - (3000 + 1501 - 1)
    assert_allclose(fit.residuals().groupby(d.firm).sum(), 0, atol=1e-7)
    assert_allclose(fit.predict(d), fit.fitted, atol=1e-7)


def test_rows_that_no_chain_links_are_not_predicted():
    d = chain_of_firms(30).query("worker // 2 != 15")
    fit = sr.lm("y ~ x | worker + firm", d)
    with pytest.warns(sr.StatregWarning, match="no chain"):
        predicted = fit.predict({"x": [0.0, 0.0], "worker": [0, 0], "firm": [10, 20]})
    assert predicted.isna().tolist() == [False, True]


def test_a_change_to_an_absorbed_column_is_not_predicted():
    d = r_data("firms").dropna()
    with pytest.warns(sr.StatregWarning, match="'size'"):
        fit = sr.lm("y ~ x + size | firm", d)
    assert_allclose(fit.predict(d), fit.fitted)
    with pytest.warns(sr.StatregWarning, match="absorb"):
        assert fit.predict(d.assign(size=d["size"] + 1)).isna().all()


def test_a_large_mean_costs_no_accuracy():
    d = r_data("firms")
    plain = sr.lm("y ~ x | firm + year", d).coef
    assert_allclose(sr.lm("y ~ x | firm + year", d.assign(x=d.x + 1e8)).coef, plain, rtol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: sr.lm("y ~ x | firm:year", d), "effect of its own"),
        (lambda d: sr.lm("y ~ x | firm | z1", d), "sr.iv"),
        (lambda d: sr.lm("y ~ x | 1", d), "factors to absorb"),
        (lambda d: sr.lm("y ~ x | firm", d).predict(d.assign(firm=99)), "'99'.*not fitted"),
        (lambda d: sr.lm("y ~ x | firm", d).predict(d, interval="confidence"), r"factor\(firm\)"),
        (lambda d: sr.glm("event ~ x | firm", d, family="binomial", method="firth"), "no absorbed"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call(r_data("firms"))


def test_a_count_model_on_sparse_links_is_the_model_with_indicators():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": rng.integers(150, size=1500), "b": rng.integers(100, size=1500), "x": rng.normal(size=1500)})
    d = d.assign(y=1 + rng.poisson(np.exp(d.x / 2 + d.a / 100)), x=1e9 * d.x)
    fit, plain = (sr.glm(f, d, family="poisson") for f in ("y ~ x | a + b", "y ~ x + factor(a) + factor(b)"))
    assert_allclose(fit.tidy().iloc[0, 1:4].astype(float), plain.tidy().iloc[1, 1:4].astype(float), rtol=1e-7)
    assert_allclose(fit.predict(d.assign(b=0)), plain.predict(d.assign(b=0)), rtol=1e-7)
    assert_allclose(fit.glance()[plain.glance().index], plain.glance(), rtol=1e-9)


def binary_panel(units, periods, link):
    rng = np.random.default_rng(1)
    unit = np.repeat(np.arange(units), periods)
    effect = rng.normal(0, 0.7, units)[unit]
    x = 0.5 * effect + rng.normal(size=len(unit))
    chance = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda z: -np.expm1(-np.exp(z))}[link](
        x + effect
    )
    return pd.DataFrame({"unit": unit, "x": x, "y": (rng.random(len(x)) < chance).astype(int)})


@pytest.mark.parametrize(
    ("link", "periods", "estimator"),
    [
        ("logit", 2, "conditional"),
        ("logit", 4, "conditional"),
        ("probit", 10, "corrected"),
        ("cloglog", 10, "corrected"),
    ],
)
def test_few_rows_a_group_do_not_bias_a_binomial_slope(link, periods, estimator):
    fit = sr.glm("y ~ x | unit", binary_panel(16_000 // periods, periods, link), family="binomial", link=link)
    assert estimator in str(fit.summary())
    assert abs(fit.coef["x"] - 1) < 3 * fit.tidy().std_error[0] < 0.15


def test_a_bias_that_cannot_be_mended_is_refused():
    with pytest.raises(sr.StatregError, match="conditional logit"):
        sr.glm("y ~ x | unit", binary_panel(200, 4, "probit"), family="binomial", link="probit")


def test_a_group_of_zero_counts_is_left_out_and_predicted_as_zero():
    d = r_data("firms").dropna()
    d = d.assign(count=np.where(d.firm == 1, 0, d["count"] + 1))
    fit = sr.glm("count ~ x | firm", d, family="poisson")
    assert fit.nobs == (d.firm != 1).sum()
    assert "infinite effect" in str(fit.summary())
    assert ((fit.predict(d) == 0) == (d.firm == 1)).all()


def test_a_separating_term_is_named_and_not_estimated():
    d = r_data("firms").dropna()
    d = d.assign(flag=(d.z3 > 1.5) * 1.0, count=np.where(d.z3 > 1.5, 0, d["count"]))
    with pytest.warns(sr.StatregWarning) as caught:
        fit = sr.glm("count ~ x + flag | industry", d, family="poisson")
    assert "Separation: 'flag'" in str(caught[0].message)
    assert np.isnan(fit.coef["flag"])
    assert_allclose(fit.coef["x"], sr.glm("count ~ x + industry", d[d.flag == 0], family="poisson").coef["x"])
