"""A GLM's analysis of deviance fits its smaller models together, and must give what plain fits do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from statreg.inference import anova
from statreg.solvers.likelihood import Likelihood

ROWS, TERMS = 400, ["year", "a", "b", "g", "c", "d"]


def table():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd"))
    data = data.assign(
        year=rng.integers(1990, 2020, ROWS), g=rng.choice(list("pqrs"), ROWS), t=rng.integers(1, 4, ROWS)
    )
    signal = 1.5 * data["a"] - 0.3 * data["b"] + 0.5 * (data["g"] == "q")
    mean = np.exp(signal / 2)
    event = (signal + rng.logistic(size=ROWS) > 0).astype(float)
    return data.assign(event=event, count=rng.poisson(mean * data["t"]), size=mean * rng.gamma(3, 1, ROWS))


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("event ~ 1", {"family": "binomial", "weights": "t"}),
        ("event ~ 1", {"family": "binomial", "link": "cauchit"}),
        ("count ~ offset(log(t))", {"family": "quasipoisson"}),
        ("count ~ 1", {"family": "negative_binomial", "theta": 2}),
        ("size ~ 1", {"family": "gamma", "link": "log"}),
        ("I(size + 3) ~ 1", {"family": "gamma"}),
    ],
)
def test_deviances_equal_those_of_plain_fits(start, options, monkeypatch):
    def fit(terms):
        return sr.glm(" + ".join([start, *terms]), data, **options)

    monkeypatch.setattr(anova, "RUN", 4)
    data = table()
    full = fit(TERMS)
    growing = [fit(TERMS[:size]).statistics["deviance"] for size in range(len(TERMS) + 1)]
    assert_allclose(sr.anova(full)["resid_deviance"], growing, rtol=1e-9)
    lacking = [fit([other for other in TERMS if other != term]).statistics["deviance"] for term in TERMS]
    assert_allclose(sr.anova(full, type=2)["deviance"], np.subtract(lacking, growing[-1]), rtol=1e-7, atol=1e-8)


def test_the_smaller_models_need_no_fits_of_their_own(monkeypatch):
    fit, refits, refit = sr.glm(f"event ~ {' + '.join(TERMS)}", table(), family="binomial"), [], Likelihood.refit
    monkeypatch.setattr(Likelihood, "refit", lambda *given, **named: refits.append(1) or refit(*given, **named))
    sr.anova(fit, type=2)
    assert not refits
