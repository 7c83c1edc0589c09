import math
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from statreg.selection import linear, splitting
from statreg.selection.candidates import Candidates
from statreg.selection.engines import submodels
from statreg.selection.folds import FoldPlan
from statreg.selection.sample import sample_of
from statreg.selection.submodels import RefittedSubmodels
from tests.selection.tables import mixed_table, noise_table

TABLE = mixed_table(200)
SELECTION = sr.step(sr.lm("y ~ a + b + c + e + g + w", TABLE))


@pytest.mark.parametrize("run", [sr.step, partial(sr.rfe, folds=2, rule="min"), sr.best_subset])
def test_pure_noise_is_seldom_significant_though_the_naive_tests_often_are(run):
    honest = naive = 0
    for seed in range(20):
        table = noise_table(80, 12, seed)
        selection = run(sr.lm("y ~ .", table), splits=8)
        honest += (selection.tidy()["p_value"][1:] < 0.05).any()
        naive += (sr.lm(selection.formula, table).tidy()["p_value"][1:] < 0.05).any()
    assert honest <= 1 and naive >= 5


def test_a_strong_effect_is_found_with_limits_that_hold_it():
    table = noise_table(150, 15, 0).assign(y=lambda d: d["y"] + 0.8 * d["x3"])
    tidy = sr.step(sr.lm("y ~ .", table)).tidy().set_index("term")
    assert tidy.index[tidy["p_value"] < 0.05].tolist() == ["x3"]
    assert 0 < tidy.loc["x3", "conf_low"] < 0.8 < tidy.loc["x3", "conf_high"]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_a_correlate_of_a_real_term_gets_no_credit_from_the_halves_that_miss_that_term(criterion):
    false = found = 0
    for seed in range(15):
        table = noise_table(200, 4, seed)
        table = table.assign(x1=0.95 * table["x0"] + 0.3 * table["x1"], y=table["y"] + 0.9 * table["x0"])
        selection = sr.step(sr.lm("y ~ .", table), criterion=criterion)
        p_values = selection.term_tests().set_index("term")["p_value"]
        false, found = false + (p_values.drop("x0") < 0.05).any(), found + (p_values["x0"] < 0.05)
        tidy, naive = selection.tidy(), sr.lm(selection.formula, table).tidy()
        assert (tidy["p_value"] >= naive["p_value"]).all()
        assert (tidy["conf_low"] < naive["conf_low"]).all() and (tidy["conf_high"] > naive["conf_high"]).all()
    assert false <= 2 and found >= 12


def test_p_values_follow_the_paper_step_by_step():
    table, splits = TABLE[["y", "a", "b", "c", "e"]], 30
    by_split = pd.DataFrame(1.0, range(splits), ["a", "b", "c", "e"])
    for i, (first, second) in enumerate(FoldPlan(repeats=splits).hold_out(0.5, table)):
        half = sr.step(sr.lm("y ~ .", table.iloc[first]))
        tidy = sr.lm(half.formula, table.iloc[second]).tidy().iloc[1:]
        by_split.loc[i, tidy["term"]] = np.minimum(tidy["p_value"].to_numpy() * len(half.terms), 1)
    quantiles = np.arange(2, splits + 1) / splits
    least = (np.quantile(by_split, quantiles - 1e-9, axis=0, method="inverted_cdf") / quantiles[:, None]).min(axis=0)
    expected = pd.Series(np.minimum((1 - math.log(0.05)) * least, 1), by_split.columns)
    selection = sr.step(sr.lm("y ~ .", table), splits=splits)
    naive = sr.lm(selection.formula, table).tidy().set_index("term")["p_value"].reindex(expected.index, fill_value=1)
    expected = np.maximum(expected, np.minimum(4 * naive, 1))
    assert_allclose(selection.term_tests()["p_value"], expected, rtol=1e-7)
    assert_allclose(selection.fit.tidy()["p_value"][1:], expected[selection.terms], rtol=1e-7)


def test_a_limit_reaches_zero_at_the_level_of_the_p_value():
    p_value = SELECTION.tidy().set_index("term").loc["b", "p_value"]
    assert 1e-8 < p_value < 1
    assert SELECTION.fit.confint(level=1 - p_value).loc["b", "conf_high"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "model", [partial(sr.lm, "y ~ poly(a, 2) + scale(b) + g"), partial(sr.glm, "event ~ a + g", family="binomial")]
)
def test_the_fast_tests_equal_plain_refitting(model, monkeypatch):
    fast = sr.rfe(model(TABLE), 2, splits=5).tidy()
    monkeypatch.setattr(splitting, "submodels", RefittedSubmodels)
    pd.testing.assert_frame_equal(fast, sr.rfe(model(TABLE), 2, splits=5).tidy(), rtol=1e-6)


def test_clustered_noise_is_not_significant():
    table = noise_table(40, 6, 4).loc[lambda d: d.index.repeat(10)].reset_index(names="unit")
    fit = sr.lm("y ~ . - unit", table)
    assert sr.step(fit, splits=10).term_tests()["p_value"].min() < 0.05
    assert sr.step(fit.with_vcov(cluster="unit"), splits=10).term_tests()["p_value"].min() > 0.05
    assert sr.step(fit, splits=10).fit.with_vcov(cluster="unit").term_tests()["p_value"].min() > 0.05


def test_the_chosen_fit_predicts_as_the_plain_one_and_survives_saving(tmp_path):
    fit, plain = SELECTION.fit, sr.lm(SELECTION.formula, TABLE)
    assert fit.predict(TABLE).equals(plain.predict(TABLE))
    assert "p_value" not in fit.glance() and "All terms" not in str(fit)
    fit.save(tmp_path / "chosen")
    loaded = sr.load(tmp_path / "chosen")
    assert loaded.tidy().equals(fit.tidy()) and str(loaded) == str(fit)
    assert loaded.predict(TABLE).equals(plain.predict(TABLE))


@pytest.mark.parametrize("tool", [sr.anova, lambda fit: sr.hypothesis(fit, "a = 0"), lambda fit: fit.update("~ . - a")])
def test_naive_p_values_never_come_silently(tool):
    with pytest.warns(sr.FitWarning, match="ignores the search"):
        tool(SELECTION.fit)


def test_diagnostics_need_no_warning():
    assert sr.vif(SELECTION.fit).equals(sr.vif(sr.lm(SELECTION.formula, TABLE)))


def test_plots_show_the_figures_of_their_tables():
    fit = sr.lm("y ~ a + b + g", TABLE)
    rfe, tuning = sr.rfe(fit), sr.tune(fit, {"k": [1, 2, 3]}, formula="y ~ poly(a, {k})", folds=2)
    curve, comparison = sr.learning_curve(fit, [0.3, 0.6], repeats=2), sr.compare(fit, fit.update("~ a"))
    assert_allclose(rfe.plot().axes[0].lines[0].get_ydata(), rfe.path["rmse"])
    assert_allclose(SELECTION.plot().axes[0].lines[0].get_xdata(), SELECTION.path["aic"])
    assert_allclose(tuning.plot().axes[0].lines[0].get_ydata().astype(float), tuning.tidy().sort_values("k")["rmse"])
    assert_allclose(curve.plot().axes[0].lines[0].get_ydata(), curve.tidy()["rmse"])
    assert_allclose(comparison.plot().axes[0].lines[-1].get_xdata(), comparison.tidy()["gap"])
    plt.close("all")


def test_a_slope_is_judged_only_by_splits_that_hold_its_square():
    table = noise_table(300, 2, 5).assign(x0=lambda d: d["x0"] + 10, y=lambda d: d["y"] + d["x0"] ** 2 / 8)
    tidy = sr.step(sr.lm("y ~ x0 + I(x0^2) + x1", table), keep="x0").tidy().set_index("term")
    assert "I(x0^2)" in tidy.index and tidy.loc["x0", "p_value"] > 0.05


def test_a_gams_smooths_are_tested_as_whole_terms():
    table = noise_table(200, 2, 6).assign(y=lambda d: d["y"] + 2 * np.cos(2 * d["x0"]))
    fit = sr.rfe(sr.gam("y ~ s(x0, k = 8) + s(x1, k = 5)", table), 2, size=1, splits=4).fit
    assert fit.formula == "y ~ s(x0, k = 8)"
    assert fit.chosen.smooths()["p_value"][0] < fit.smooths()["p_value"][0] == fit.term_tests()["p_value"][0] < 1e-6


@pytest.mark.parametrize("groups", [None, "unit"])
def test_halves_made_of_piles_give_what_refitting_those_halves_does(groups, monkeypatch):
    monkeypatch.setattr(linear, "LEAST_PILE", 1)
    fit = sr.lm("y ~ a + b + c + g + offset(e)", mixed_table(400), weights="w")
    sample, candidates = sample_of(fit, ""), Candidates.of(fit.formula)
    models, halves = submodels(sample, candidates).for_splitting(FoldPlan(repeats=4, groups=groups))
    assert models.piles is not None and len(np.unique(halves.assignment, axis=0)) == 4
    for i, (first, second) in enumerate(halves):
        rows = sample.data.iloc[first]
        assert abs(len(first) - len(second)) <= 80
        assert groups is None or not rows["unit"].isin(sample.data["unit"].iloc[second]).any()
        estimates, plain = models.fold(halves, i).estimates(candidates.everything)[0], fit.update(data=rows)
        assert_allclose(estimates.values, plain.coef, rtol=1e-9)
        assert_allclose(estimates.covariance.matrix, plain.vcov, rtol=1e-8)


def test_limits_after_rfe_cover_though_its_rule_leaves_out_a_weak_real_term():
    covered = 0
    for seed in range(20):
        table = noise_table(4000, 2, seed)
        table = table.assign(x1=0.8 * table["x0"] + 0.6 * table["x1"])
        table["y"] += 0.5 * table["x0"] + 0.15 * table["x1"]
        limits = sr.rfe(sr.lm("y ~ .", table), 5, splits=10).fit.confint().loc["x0"]
        covered += limits["conf_low"] < 0.5 < limits["conf_high"]
    assert covered >= 18
