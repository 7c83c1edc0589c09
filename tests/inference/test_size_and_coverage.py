"""Seeded simulations: 5% tests reject a true null, and 95% limits miss the truth, about one time in twenty."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import signal, stats

import statreg as sr

RUNS = 300


def assert_nominal(trial, *, too_often=()):
    """`trial` says, by method, whether it erred. Each rate must lie in the central 99.8% of its binomial."""
    rng, errors = np.random.default_rng(0), Counter()
    for _ in range(RUNS):
        errors.update({name: int(erred) for name, erred in trial(rng).items()})
    low, high = stats.binom.interval(0.998, RUNS, 0.05)
    assert {name for name, count in errors.items() if not low <= count <= high} == set(too_often), errors
    assert all(errors[name] > high for name in too_often)


def misses(limits, truth):
    low, high = limits.to_numpy()[1]
    return not low <= truth <= high


def test_under_unequal_variance():
    def trial(rng):
        x = rng.normal(size=120)
        fit = sr.lm("y ~ x", {"x": x, "y": x + rng.normal(size=120) * (0.3 + np.abs(x))})
        return {
            "classical": misses(fit.confint(), 1),
            "HC3": sr.hypothesis(fit.with_vcov("HC3"), "x = 1").p_value < 0.05,
            "bootstrap": misses(fit.confint("bootstrap", draws=199, seed=int(rng.integers(1e9))), 1),
        }

    assert_nominal(trial, too_often=["classical"])


def test_within_clusters():
    unit = np.repeat(np.arange(40), 5)

    def trial(rng):
        x, y = rng.normal(size=(2, 40))[:, unit] + 0.7 * rng.normal(size=(2, 200))
        data = pd.DataFrame({"x": x, "y": y, "unit": unit})
        fit = sr.lm("y ~ x", data, cluster="unit")
        return {
            "classical": misses(fit.with_vcov("classical").confint(), 0),
            "clustered": misses(fit.confint(), 0),
            "bootstrap": misses(fit.confint("bootstrap", draws=199, seed=int(rng.integers(1e9))), 0),
            "logit": misses(sr.glm("I(y > 0) ~ x", data, family="binomial", cluster="unit").confint(), 0),
        }

    assert_nominal(trial, too_often=["classical"])


def test_under_serial_correlation():
    def trial(rng):
        x, y = signal.lfilter([1], [1, -0.6], rng.normal(size=(2, 1500)))
        fit = sr.lm("y ~ x", {"x": x, "y": y})
        return {"classical": misses(fit.confint(), 0), "HAC": misses(fit.with_vcov("HAC").confint(), 0)}

    assert_nominal(trial, too_often=["classical"])


def test_in_a_logit():
    def trial(rng):
        x = rng.normal(size=100)
        data = pd.DataFrame({"x": x, "y": 0.8 * x + rng.logistic(size=100) > 0.5})
        fit = sr.glm("y ~ x", data, family="binomial")
        return {
            "wald": misses(fit.confint(), 0.8),
            "profile": misses(fit.confint("profile"), 0.8),
            "firth": misses(fit.update(method="firth").confint(), 0.8),
        }

    assert_nominal(trial)


def test_for_overdispersed_counts():
    def trial(rng):
        data = pd.DataFrame({"x": rng.integers(3, size=150), "y": rng.poisson(rng.gamma(2, 3, 150))})
        fits = {name: sr.glm("y ~ x", data, family=name) for name in ("poisson", "quasipoisson", "negative_binomial")}
        return {name: sr.anova(fit, type=2)["p_value"][0] < 0.05 for name, fit in fits.items()}

    assert_nominal(trial, too_often=["poisson"])


def test_in_an_unbalanced_layout():
    a, b = np.repeat([0, 0, 1, 1], [4, 16, 12, 8]), np.repeat([0, 1, 0, 1], [4, 16, 12, 8])

    def trial(rng):
        # The interaction is strong, and each factor's effect averages to zero over the other.
        data = pd.DataFrame({"a": a == 1, "b": b == 1, "y": 2.0 * (a == b) + rng.normal(size=40)})
        spread = data.assign(y=rng.normal(size=40) * np.where(b, 1, 4))
        return {
            "type 3": sr.anova(sr.lm("y ~ a * b", data), type=3)["p_value"][0] < 0.05,
            "welch": sr.t_test("y ~ b", spread).p_value < 0.05,
        }

    assert_nominal(trial)
