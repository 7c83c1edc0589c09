import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table


def simulate(rows, seed=0):
    rng = np.random.default_rng([seed, rows])
    x, z, g = rng.normal(50, 5, rows), rng.uniform(0, 1, rows), rng.integers(0, 3, rows)
    mean, noise = 0.1 * (x - 50) + z + 0.4 * (g == 1), rng.normal(size=rows)
    columns = {
        "y": mean + noise,
        "event": rng.random(rows) < special.expit(mean - 0.5),
        "count": rng.poisson(np.exp(mean)),
        "clumped": rng.poisson(np.exp(mean) * rng.gamma(2, 0.5, rows)),
        "positive": rng.gamma(3, np.exp(mean) / 3),
    }
    return pd.DataFrame(columns | {"x": x, "z": z, "g": pd.Categorical(g), "mean": mean, "noise": noise})


SOUND = {
    "lm": lambda d: sr.lm("y ~ x + z + g", d),
    "square-and-interaction": lambda d: sr.lm("y ~ x * g + I(x^2) + z", d),
    "weighted": lambda d: sr.lm("I(mean + noise * exp(2 * z)) ~ x + z + g", d, weights="exp(-4 * z)"),
    "logit": lambda d: sr.glm("event ~ x + z + g", d, family="binomial"),
    "poisson": lambda d: sr.glm("count ~ x + z + g", d, family="poisson"),
    "negative-binomial": lambda d: sr.glm("clumped ~ x + z + g", d, family="negative_binomial"),
    "gamma": lambda d: sr.glm("positive ~ x + z + g", d, family="gamma", link="log"),
}


def problems(fit):
    return {finding.check: finding for finding in sr.check(fit).findings}


@pytest.mark.parametrize(("rows", "draws"), [(80, 30), (1000, 10), (100_000, 1)])
def test_sound_models_get_clean_reports(rows, draws):
    clean = [sr.check(model(simulate(rows, seed))).ok for seed in range(draws) for model in SOUND.values()]
    assert np.mean(clean) >= 0.96


@pytest.mark.filterwarnings("ignore::statreg.FitWarning")
def test_sparse_counts_are_named_as_such_and_raise_no_other_alarm():
    tables = (simulate(60, seed) for seed in range(40))
    tables = (d.assign(few=np.random.default_rng(i).poisson(np.exp(d["mean"] - 4))) for i, d in enumerate(tables))
    found = [set(problems(sr.glm("few ~ x + z + g", d, family="poisson"))) for d in tables if d["few"].sum() > 1]
    assert all("events" in checks for checks in found)
    assert sum(bool(checks - {"events", "fitting"}) for checks in found) <= 1


def test_many_small_groups_raise_no_false_alarm():
    for seed in range(4):
        table = simulate(3000, seed).assign(trio=np.arange(3000) // 3, dozen=np.arange(3000) // 12)
        assert sr.check(sr.lm("y ~ x + z + g + factor(dozen)", table)).ok
        assert sr.check(sr.lm("y ~ x + z + g | trio", table)).ok


def test_faults_too_small_to_matter_pass_although_every_test_rejects():
    table = simulate(400_000)
    noise = (table.noise + 0.02 * table.noise**2 + 0.03 * np.roll(table.noise, 1)) * (1 + table.z / 20)
    fit = sr.lm("y ~ x + z + g", table.assign(y=table["mean"] + 0.001 * (table.x - 50) ** 2 + noise))
    assert max(test(fit).p_value for test in (sr.breusch_pagan, sr.normality, sr.reset, sr.breusch_godfrey)) < 1e-6
    assert sr.check(fit).ok


@pytest.mark.parametrize(
    ("errors", "name", "words"),
    [
        (lambda d: d.noise * np.exp(d["mean"]), "variance", "grows with the fitted value.*times larger.*HC3"),
        (lambda d: d.noise * (1 + 2 * (d.g == 1)), "variance", "levels of 'g'"),
        (lambda d: d.noise + 8 * (d.z - 0.5) ** 2, "curvature", r"bend with 'z'.*ns\(z, df = 4\)"),
        (lambda d: np.sinh(d.noise), "normality", "heavy tails"),
        (lambda d: -np.exp(d.noise / 2), "normality", "skewed to the left"),
        (lambda d: signal.lfilter([1], [1, -0.5], d.noise), "independence", "correlation of 0.[45].*HAC"),
        (lambda d: d.noise + 9 * (d.index == 17), "outliers", "row 17"),
    ],
)
def test_each_fault_is_named_with_its_remedy(errors, name, words):
    table = simulate(2000)
    finding = problems(sr.lm("y ~ x + z + g", table.assign(y=table["mean"] + errors(table))))[name]
    assert pd.Series([f"{finding.message} {finding.advice}"]).str.contains(words).item()


def test_the_stated_error_ratio_is_that_of_hc3_and_using_it_settles_the_matter():
    fit = sr.lm("I(mean + noise * exp(mean)) ~ x + z", simulate(2000))
    robust = fit.with_vcov("HC3")
    ratio = (robust.tidy().std_error / fit.tidy().std_error)[1:].max()
    assert f"up to {ratio:.2g} times" in problems(fit)["variance"].message
    assert "variance" not in problems(robust)


def test_unequal_variance_is_not_mistaken_for_a_curve():
    fits = (sr.lm("I(mean + noise * exp(3 * z)) ~ x + z + g", simulate(300, seed)) for seed in range(30))
    assert sum("curvature" in problems(fit) for fit in fits) <= 1


@pytest.mark.parametrize("term", ["rooms", "poly(rooms, 2)"])
def test_a_mistyped_predictor_is_found_even_if_it_does_not_move_the_fit(term):
    table = simulate(20_000).rename(lambda row: f"house {row}")
    table["rooms"] = np.random.default_rng(1).poisson(1.2, len(table)) + 2
    table.loc["house 5", "rooms"] = 33
    finding = problems(sr.lm(f"y ~ x + z + g + {term}", table))["extreme values"]
    assert finding.rows == ("house 5",)
    assert "'rooms' is 33" in finding.message


def test_a_row_in_charge_of_a_coefficient_is_found():
    table = simulate(100)
    table.loc[3, "z"] = 6
    finding = problems(sr.lm("y ~ x + z + g", table))["influence"]
    assert finding.rows == (3,)
    assert "moves 'z'" in finding.message


def test_collinear_terms_are_named():
    table = simulate(500)
    assert (
        "'twin'"
        in problems(sr.lm("y ~ x + z + g + twin", table.assign(twin=table.x + table.event)))["collinearity"].message
    )


def test_faults_of_glms():
    table = simulate(3000)
    assert "quasipoisson" in problems(sr.glm("clumped ~ x + z + g", table, family="poisson"))["dispersion"].advice
    assert "zeros" in problems(sr.glm("I(count * (noise > -0.5)) ~ x + z + g", table, family="poisson"))
    assert "curvature" in problems(sr.glm("I(noise < 12 * (z - 0.5)^2 - 1) ~ x + z", table, family="binomial"))
    assert "variance" in problems(sr.glm("positive ~ x + z + g", table, family="quasipoisson"))
    assert "events" in problems(sr.glm("I(noise > 2.6) ~ poly(x, 3) + poly(z, 3) + g", table, family="binomial"))


def test_warnings_of_the_fit_are_findings_and_an_exact_fit_is_not_examined():
    with pytest.warns(sr.FitWarning, match="exact"):
        fit = sr.lm("I(2 * x) ~ x", simulate(50))
    checkup = sr.check(fit)
    assert [finding.check for finding in checkup.findings] == ["fitting"]
    assert "the fit is exact" in checkup.not_run


@pytest.mark.parametrize("rows", [3, 4, 6, 10])
def test_tiny_fits_are_checked_as_far_as_they_can_be(rows):
    assert set(sr.check(sr.lm("y ~ x", simulate(rows))).tidy().status) <= {"passed", "skipped"}


def test_a_wide_factor_is_never_expanded():
    table = simulate(100_000).assign(site=pd.Categorical(np.arange(100_000) % 500))
    fit = sr.lm("I(y * exp(z)) ~ x + z + site", table)
    tracemalloc.start()
    found = problems(fit)
    sr.durbin_watson(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "HC3" in found["variance"].advice
    assert peak < 100_000 * 500 * 8 / 5


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_is_checked_or_told_why_not(kind):
    table = sr.check(KINDS[kind](contract_table())).tidy()
    assert {"curvature", "variance", "normality", "outliers", "collinearity"} <= set(table.check)
    assert table.message.str.len().min() > 10
    assert not table.message.str.contains(r"\bnan\b|\binf\b").any()


@pytest.mark.parametrize(("start", "advised"), [(1, True), (1900, False)])
def test_a_log_is_advised_only_where_it_bends(start, advised):
    x = np.linspace(0, 100, 300)
    data = {"x": start + x, "y": np.sqrt(x) + np.random.default_rng(0).normal(0, 0.3, 300)}
    (advice,) = [found.advice for found in sr.check(sr.lm("y ~ x", data)).findings if found.check == "curvature"]
    assert "ns(x" in advice and ("log(x)" in advice) == advised
