"""The search for the maximum: hard starts, edges, separation, many rows and partitions."""

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import statreg as sr
from statreg.solvers import irls
from statreg.solvers.families import family_named
from statreg.solvers.likelihood import maximum_likelihood
from tests.conformance.suite import r_data
from tests.contract.table import contract_table


def separable(columns, response, counts):
    """Whether some direction moves rows only towards their own bound: a linear programme (Konis, 2007)."""
    basis, sizes, _ = np.linalg.svd(columns / np.maximum(np.abs(columns).max(axis=0), 1e-300), full_matrices=False)
    basis, side = basis[:, sizes > 1e-10], np.where(response == 0, -1.0, 0.0 if counts else 1.0)
    pushes, still = basis * side[:, None], basis * (side == 0)[:, None]
    zeros = np.zeros(len(side))
    return -linprog(-pushes.sum(axis=0), -pushes, zeros, still, zeros, bounds=(-1, 1)).fun > 1e-6


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("binomial", "logit"),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", "log"),
        ("negative_binomial", "log"),
    ],
)
def test_separation_is_reported_exactly_when_a_linear_programme_finds_it(family, link):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(25):
        n = rng.choice([20, 60])
        x, g = rng.standard_t(3, n), rng.permutation(np.resize(list("abbcccc"), n))
        signal = rng.choice([0.5, 4]) * np.tanh(x) + rng.normal()
        y = rng.poisson(np.exp(signal / 2 - 0.5)) if link == "log" else signal + rng.logistic(size=n) > 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sr.StatregWarning)
            fit = sr.glm("y ~ x + g", {"y": y, "x": x * 1e4, "g": g}, family=family, link=link)
        truth = separable(fit.training.design.dense(), y, link == "log")
        assert any("separation" in note for note in fit.notes) == truth == fit.tidy()["p_value"].isna().any()
        verdicts.add(truth)
    assert verdicts == {True, False}


@pytest.fixture(scope="module")
def separated():
    """The reference level has only zero counts."""
    data = r_data("warpbreaks")
    data.loc[data["tension"] == "H", "breaks"] = 0
    with pytest.warns(sr.StatregWarning, match="separation by 'tension': 18 of 54"):
        return data, sr.glm("breaks ~ wool + tension", data, family="poisson")


@pytest.mark.parametrize("vcov", [None, "HC0"])
def test_what_stays_finite_is_what_the_other_rows_give(separated, vcov):
    data, fit = separated
    fit, rest = (
        fit.with_vcov(vcov),
        sr.glm("breaks ~ wool + tension", data, family="poisson", subset="tension != 'H'", vcov=vcov),
    )
    assert fit.tidy()["p_value"].notna().tolist() == [False, True, False, False]
    assert_allclose(fit.tidy().iloc[1, 1:].astype(float), rest.tidy().iloc[1, 1:].astype(float), rtol=1e-5)
    contrast = sr.hypothesis(fit, "tension[T.M] - tension[T.L]")
    assert_allclose([contrast.estimate, contrast.std_error], rest.tidy().iloc[2, 1:3].astype(float), rtol=1e-4)
    assert fit.predict(data[data["tension"] == "H"], interval="confidence")["conf_high"].eq(np.inf).all()
    with pytest.raises(sr.StatregError, match="infinite"):
        sr.hypothesis(fit, "tension[T.M] = 0")


@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "cloglog"), ("negative_binomial", "log")]
)
def test_many_rows_with_pure_levels_give_the_fit_to_the_rest(family, link):
    data = contract_table(units=1500)
    data["y"] = (
        data["count" if link == "log" else "event"].mask(data["time"] == 0, 0).mask(data["time"] == 5, link != "log")
    )
    data["y"] = data["y"].astype(float)
    with pytest.warns(sr.StatregWarning, match="3,000 of 12,000"):
        fit = sr.glm("y ~ x + g + factor(time)", data, family=family, link=link)
    rest = sr.glm("y ~ x + g + factor(time)", data, family=family, link=link, subset="!(time %in% c(0, 5))")
    assert_allclose(*(one.tidy()[["estimate", "std_error"]][1:4] for one in (fit, rest)), rtol=1e-6)
    assert_allclose(fit.glance()["deviance"], rest.glance()["deviance"], rtol=1e-7)


def test_a_profile_gives_the_one_finite_limit_of_an_infinite_estimate():
    with pytest.warns(sr.StatregWarning, match="separation"):
        fit = sr.glm("y ~ 0 + g", {"y": [0] * 10 + [1, 2], "g": ["a"] * 10 + ["b"] * 2}, family="poisson")
    # Ten zeros have the deviance 20 × mean.
    assert_allclose(fit.confint("profile").iloc[0], [-np.inf, np.log(3.841458820694124 / 20)], rtol=1e-5)


def test_a_far_outlying_row_is_not_separation():
    data = r_data("birthwt")
    outlier = pd.concat([data, data[:1].assign(lwt=1e6, low=0)])
    fits = [sr.glm("low ~ lwt", rows, family="binomial").tidy() for rows in (data, outlier)]
    assert_allclose(*(table[["estimate", "std_error"]] for table in fits), rtol=1e-6)


def test_a_maximum_at_the_edge_warns():
    data = {"y": [0, 0, 1, 0, 1, 1, 1, 1], "x": range(8)}
    with pytest.warns(sr.StatregWarning, match="edge"):
        fit = sr.glm("y ~ x", data, family="binomial", link="log")
    assert 0.999 < fit.fitted.max() <= 1


def test_running_out_of_iterations_warns(monkeypatch):
    monkeypatch.setattr(irls, "MAX_ITERATIONS", 2)
    with pytest.warns(sr.StatregWarning, match="did not converge in 2"):
        sr.glm("am ~ wt", r_data("mtcars"), family="binomial")


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_many_rows_with_rare_levels_give_each_level_its_mean(family):
    rng = np.random.default_rng(0)
    g = np.concatenate([rng.integers(2, 20, 70_000), [0, 0, 0, 1, 1]])
    y = rng.random(len(g)) < g / 25 if family == "binomial" else rng.poisson(rng.gamma(2, 1 + g))
    y = np.append(y[:-5], [0, 1, 1, 0, 1])
    fit = sr.glm("y ~ factor(g)", {"y": y, "g": g}, family=family)
    means, sizes = np.bincount(g, y) / np.bincount(g), np.bincount(g)
    assert_allclose(fit.fitted, means[g], rtol=1e-8)
    weight = (
        means[0] * (1 - means[0])
        if family == "binomial"
        else 1 / (1 / means[0] + 1 / fit.glance().get("theta", np.inf))
    )
    assert_allclose(fit.vcov.iloc[0, 0], 1 / (sizes[0] * weight), rtol=1e-5)


@dataclass
class Partitions:
    parts: list

    @property
    def count(self):
        return sum(part.count for part in self.parts)

    @property
    def sample(self):
        return self.parts[0]

    def reduce(self, task, combine):
        return functools.reduce(combine, map(task, self.parts))


@pytest.mark.parametrize("family", ["quasipoisson", "negative_binomial"])
def test_partitions_give_the_fit_in_memory(family):
    fit = sr.glm("count ~ x + g + offset(w / 5)", contract_table(), family=family, weights="weight")
    parts = Partitions([fit.likelihood.rows.take(slice(start, start + 80)) for start in (0, 80, 160)])
    result = maximum_likelihood(parts, family_named(family))
    assert_allclose(result.position, fit.coef, rtol=1e-7)
    assert_allclose(result.deviance, fit.glance()["deviance"], rtol=1e-7)
