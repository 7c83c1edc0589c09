"""Under their null hypotheses the tests reject as often as they claim to, and under a clear alternative they reject."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import statreg as sr

DRAWS = 300


def assert_nominal(p_values):
    low, high = stats.binom.interval(0.999, len(p_values), 0.05)
    assert low <= np.count_nonzero(np.array(p_values) < 0.05) <= high


def fits(rows, weighted):
    rng = np.random.default_rng(rows)
    x, z, g = rng.uniform(1, 5, rows), np.cumsum(rng.normal(size=rows)), rng.choice(["a", "b", "c"], rows)
    table = pd.DataFrame({"x": x, "z": z, "g": g})
    for _ in range(DRAWS):
        y = x + 0.2 * z + (g == "b") + rng.normal(size=rows) * (x if weighted else 1)
        yield sr.lm("y ~ x + z + g", table.assign(y=y), weights="1 / x^2" if weighted else None)


@pytest.mark.parametrize(("rows", "weighted"), [(60, False), (150, True)])
def test_residual_tests_have_nominal_size(rows, weighted):
    tests = [sr.breusch_pagan, sr.white, sr.durbin_watson, sr.breusch_godfrey, sr.reset, sr.outlier_test, sr.normality]
    for p_values in np.transpose([[test(fit).p_value for test in tests] for fit in fits(rows, weighted)]):
        assert_nominal(p_values)


@pytest.mark.parametrize(
    ("method", "rows"), [("anderson", 50), ("lilliefors", 200), ("jarque_bera", 2000), (None, 6000)]
)
def test_normality_tests_have_nominal_size(method, rows):
    rng = np.random.default_rng(1)
    assert_nominal([sr.normality(rng.normal(size=rows), method).p_value for _ in range(2 * DRAWS)])


@pytest.mark.parametrize(("formula", "family"), [("few ~ x", "poisson"), ("cbind(k, 3 - k) ~ x", "binomial")])
def test_overdispersion_has_nominal_size_with_small_counts(formula, family):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 400)
    draws = ({"x": x, "few": rng.poisson(np.exp(x - 1)), "k": rng.binomial(3, 0.3 + x / 5)} for _ in range(DRAWS))
    link = "identity" if family == "binomial" else None
    assert_nominal([sr.overdispersion(sr.glm(formula, d, family=family, link=link)).p_value for d in draws])


def test_each_test_finds_its_own_fault():
    rng = np.random.default_rng(3)
    x, noise = rng.uniform(1, 5, 300), rng.normal(size=300)
    faults = {
        sr.breusch_pagan: x * noise,
        sr.white: (0.2 + (x - 3) ** 2) * noise,
        sr.durbin_watson: noise + np.roll(noise, 1),
        sr.breusch_godfrey: noise - np.roll(noise, 1),
        sr.reset: x**2 + noise,
        sr.normality: np.exp(noise),
    }
    for test, errors in faults.items():
        assert test(sr.lm("y ~ x", {"x": x, "y": x + errors})).p_value < 1e-4
    counts = rng.poisson(x * rng.gamma(2, 0.5, 300))
    assert sr.overdispersion(sr.glm("y ~ log(x)", {"x": x, "y": counts}, family="poisson")).p_value < 1e-4
