"""What the comparisons with R leave out: labels, large grids, unusual columns and the Tukey distribution."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import statreg as sr
from statreg.inference.effects.adjust import range_p_value, range_quantile
from tests.effects.test_slopes import DATA


@pytest.mark.parametrize(("means", "df"), [(3, 1), (3, 2.5), (4, 12), (20, 5), (200, 300), (5, np.inf)])
def test_the_studentized_range_agrees_with_scipy(means, df):
    q = np.array([0.3, 2, 4.5, 6.5])
    assert_allclose(range_p_value(q, means, np.full(4, df)), stats.studentized_range.sf(q, means, df), rtol=2e-6)
    assert_allclose(stats.studentized_range.sf(range_quantile(0.05, means, np.array([df])), means, df), 0.05, rtol=1e-6)


@pytest.mark.parametrize("df", [1, 7, 100, 1e6])
def test_the_range_of_two_means_is_a_t_test_far_into_the_tail(df):
    t = np.array([0, 1, 5, 12, 30])
    assert_allclose(range_p_value(t * np.sqrt(2), 2, np.full(5, df)), 2 * stats.t.sf(t, df), rtol=1e-6)


def test_labels_keep_the_data_s_values_and_order():
    data = DATA.assign(g=pd.Categorical(DATA["g"], ["c", "unused", "a", "b"]))
    means = sr.emmeans(sr.lm("y ~ g + flag + factor(whole)", data), "g | flag")
    assert means.tidy()[["g", "flag"]].to_numpy().tolist() == [[g, f] for f in (False, True) for g in "cab"]
    assert means.pairs().tidy()["contrast"].tolist()[:3] == ["c - a", "c - b", "a - b"]
    assert means.pairs(control="a").tidy()["contrast"].tolist()[:2] == ["c - a", "b - a"]


def test_a_factor_made_in_the_formula_can_be_named():
    fit = sr.lm("y ~ cut(x, c(-9, 0, 1, 9))", DATA)
    expected = DATA["y"].groupby(pd.cut(DATA["x"], [-9, 0, 1, 9])).mean()
    for name in ("x", "cut(x, c(-9, 0, 1, 9))"):
        assert_allclose(sr.emmeans(fit, name).tidy()["estimate"], expected)
    assert_allclose(sr.emmeans(fit).tidy()["estimate"], expected.mean())
    assert_allclose(sr.emmeans(fit, weights="proportional").tidy()["estimate"], DATA["y"].mean())


def test_many_factors_are_averaged_without_crossing_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcde"), (400, 30))).add_prefix("f").assign(y=rng.normal(size=400))
    fit = sr.lm("y ~ .", data)
    first = fit.coef["Intercept"] + fit.coef.iloc[5:].sum() / 5
    assert_allclose(sr.emmeans(fit, "f0").tidy()["estimate"], first + np.append(0, fit.coef.iloc[1:5]))


def test_the_mean_is_the_average_over_the_whole_grid():
    fit = sr.lm("y ~ g * flag + factor(whole) * x + g:x", DATA)
    grid = pd.DataFrame(itertools.product("abc", [False, True], range(7), [1.5]), columns=["g", "flag", "whole", "x"])
    expected = fit.predict(grid).groupby(grid["flag"]).mean()
    assert_allclose(sr.emmeans(fit, "flag", at={"x": 1.5}).tidy()["estimate"], expected)


def test_dates_and_curves():
    fit = sr.lm("y ~ poly(date, 2)", DATA)
    for result in (sr.emmeans(fit, "date", at={"date": ["2020-03-01", "2021-01-01"]}), sr.curve(fit, "date")):
        tidy = result.tidy()
        expected = fit.predict(tidy[["date"]], interval="confidence")
        assert_allclose(tidy[expected.columns], expected)
    assert (tidy["date"].iloc[0], tidy["date"].iloc[-1]) == (DATA["date"].min(), DATA["date"].max())


def test_columns_named_like_the_result_s_own_are_kept_apart():
    data = DATA.rename(columns={"g": "estimate", "flag": "contrast"})
    means = sr.emmeans(sr.lm("y ~ estimate * contrast", data), "estimate", by="contrast")
    assert_allclose(means.tidy()["estimate"], data.groupby(["contrast", "estimate"])["y"].mean())
    assert means.pairs().tidy().columns.is_unique


def test_a_separated_level_gets_no_test():
    with pytest.warns(sr.FitWarning):
        fit = sr.glm("event ~ g", DATA.assign(event=DATA["event"] * (DATA["g"] != "c")), family="binomial")
    assert sr.emmeans(fit, "g").pairs().tidy()["p_value"].isna().tolist() == [False, True, True]


def test_a_loaded_fit_needs_rows_only_for_the_means_of_numbers(tmp_path):
    fit = sr.lm("y ~ g + flag + x", DATA)
    fit.save(tmp_path / "fit")
    loaded = sr.load(tmp_path / "fit")
    with pytest.raises(sr.UnsupportedError, match="rows=True"):
        sr.emmeans(loaded, "g")
    pd.testing.assert_frame_equal(*(sr.emmeans(one, "g", at={"x": 1}).tidy() for one in (loaded, fit)))


def test_tukey_limits_cover_all_pairs_together():
    rng, g = np.random.default_rng(2), np.repeat(list("abcd"), 4)
    tables = [
        sr.emmeans(sr.lm("y ~ g", {"y": rng.normal(size=16), "g": g}), "g", level=0.8).pairs().tidy()
        for _ in range(150)
    ]
    covered = [((t["conf_low"] < 0) & (t["conf_high"] > 0)).all() for t in tables]
    assert covered == [(t["p_value"] > 0.2).all() for t in tables]
    assert abs(np.mean(covered) - 0.8) < 3 * np.sqrt(0.16 / 150)


@pytest.mark.parametrize("own_axes", [False, True])
def test_plot_labels_stay_text(own_axes):
    data = DATA.assign(**{"$\\y$": DATA["y"], "$\\g$": DATA["g"].map({"a": "_a", "b": "$\\b$", "c": "<c>"})})
    fit = sr.lm("`$\\\\y$` ~ `$\\\\g$` * x", data)
    means = sr.emmeans(fit, "$\\g$")
    for result in (means, means.pairs(), sr.slopes(fit, "x", by="$\\g$"), sr.curve(fit, ["x", "$\\g$"])):
        figure = result.plot(plt.subplots()[1] if own_axes else None)
        figure.canvas.draw()
        plt.close(figure)
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["$\\b$", "<c>", "_a"]


def test_pairs_refuse_what_makes_no_sense():
    fit = sr.lm("y ~ g + x", DATA)
    with pytest.raises(sr.OptionError, match="nothing to compare"):
        sr.emmeans(fit, "x").pairs()
    with pytest.raises(sr.OptionError, match="not among"):
        sr.emmeans(fit, "g").pairs(control="z")
    with pytest.raises(sr.OptionError, match="limit"):
        sr.emmeans(fit, "x", at={"x": range(5000)}).pairs()


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1 / 3, 12.345, 123456.789], ["0.3333", "12.345", "123457"]),
        ([2020.1111111, 2020.2222222], ["2020.1", "2020.2"]),
    ],
)
def test_a_legend_has_no_more_digits_than_it_needs(values, shown):
    fit = sr.lm("mpg ~ wt * hp", sr.dataset("mtcars"))
    legend = sr.curve(fit, "wt", by="hp", at={"hp": values}).plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == shown


def test_a_penalised_glm_has_means_that_are_its_predictions():
    fit = sr.lasso("carb ~ factor(cyl)", sr.dataset("mtcars"), family="poisson", penalty=0.01)
    assert_allclose(sr.emmeans(fit, "cyl").tidy()["estimate"], fit.predict({"cyl": [4, 6, 8]}))
