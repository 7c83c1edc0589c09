from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import statreg as sr
from tests.conformance.suite import r_data


def least_check_loss(x, y, weights, tau):
    """By the simplex method, on the dual programme."""
    bounds = np.column_stack([(tau - 1) * weights, tau * weights])
    return -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([12, 150, 4000]), st.floats(0.02, 0.98), st.booleans())
@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
def test_a_quantile_fit_reaches_the_least_loss(seed, rows, tau, tied):
    rng = np.random.default_rng(seed)
    x, weights = rng.lognormal(size=rows), rng.uniform(0.1, 3, rows)
    d = pd.DataFrame({"x": x, "rare": np.arange(rows) < 3, "y": x * (1 + rng.standard_t(2, rows))})
    d = d.round() if tied else d
    loss = sr.rq("y ~ x + rare", d, tau=tau, weights=weights).glance()["check_loss"]
    assert_allclose(loss, least_check_loss(np.column_stack([np.ones(rows), d.x, d.rare]), d.y, weights, tau), rtol=1e-8)


def test_a_quantile_fit_with_many_levels_reaches_the_least_loss():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(2000, 1, 900), "g": pd.Categorical(np.arange(900) % 180)})
    d["y"] = d.x + rng.normal(size=180)[d.g.cat.codes] + rng.standard_t(2, 900) + 1e7 * (d.g == 7)
    columns = np.column_stack([d.x - 2000, pd.get_dummies(d.g)])
    loss = sr.rq("y ~ x + g", d, tau=0.3).glance()["check_loss"]
    assert_allclose(loss, least_check_loss(columns, d.y - 2000 - 1e7 * (d.g == 7), np.ones(900), 0.3), rtol=1e-8)


@pytest.mark.parametrize("model", [sr.rq, sr.rlm])
@pytest.mark.parametrize("rows", [101, 5001])
@pytest.mark.parametrize("fill", [999_999_999, 1e20, -9.97e36])
def test_how_far_out_an_outlier_lies_changes_nothing(model, rows, fill):
    rng = np.random.default_rng(0)
    x, noise, wild = *rng.normal(size=(2, rows)), np.arange(rows) % 25 == 0
    near, far = (model("y ~ x", {"x": x, "y": np.where(wild, y, x + noise)}) for y in (100 * np.sign(fill), fill))
    assert_allclose(far.tidy()[["estimate", "std_error"]], near.tidy()[["estimate", "std_error"]], rtol=1e-6)
    assert_allclose(far.fitted, near.fitted, atol=1e-7)


def test_quantile_errors_from_few_rows_are_called_too_small():
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 16))).add_prefix("x")
    with pytest.warns(sr.StatregWarning, match="too small"):
        sr.rq("x0 ~ .", d, tau=0.9)


@pytest.mark.parametrize("seed", range(6))
def test_a_robust_scale_that_falls_to_zero_is_called_zero(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    with pytest.warns(sr.StatregWarning, match="scale is zero"):
        assert sr.rlm("y ~ x", {"x": x, "y": x * (rng.random(200) < 0.1)}).glance()["sigma"] == 0


def test_several_quantiles_are_the_single_fits(tmp_path):
    d = r_data("engel")
    several, single = sr.rq("foodexp ~ income", d, tau=[0.25, 0.75]), sr.rq("foodexp ~ income", d, tau=0.75)
    assert_allclose(several.tidy().query("tau == 0.75").std_error, single.tidy().std_error)
    assert_allclose(several.predict(d)[0.75], single.predict(d))
    assert_allclose(several.with_vcov("HC1")[0.75].vcov, single.with_vcov("HC1").vcov)
    figure = several.plot()
    assert [ax.get_title() for ax in figure.axes] == ["Intercept", "income"]
    assert_allclose(figure.axes[1].lines[0].get_ydata(), several.coef.loc["income"])
    plt.close(figure)


@pytest.mark.parametrize("method", ["bisquare", "theil_sen", "ransac"])
def test_a_tenth_of_wild_rows_leaves_the_slopes_alone(method):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": 1e4 * rng.normal(size=120), "b": rng.normal(2000, 1, 120)})
    d["y"] = 1e-4 * d.a - 2 * d.b + rng.normal(0, 0.3, 120) + 30 * (np.arange(120) < 12)
    slopes = sr.rlm("y ~ a + b", d, method=method).tidy()[1:]
    assert ((slopes.estimate - [1e-4, -2]).abs() < 3 * slopes.std_error).all()
    assert (slopes.std_error < [1e-5, 0.1]).all()


def test_theil_sen_errors_hold_the_chance_in_its_subsets():
    """Of m slopes between random pairs of standard normals, which are Cauchy, the median has variance pi² / 4m."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 10_000))
    error = sr.rlm("y ~ x", {"x": x / 1000, "y": x + noise}, method="theil_sen").tidy().std_error[1] / 1000
    of_all_pairs = np.pi**2 / 9 / 10_000
    assert_allclose(error, np.sqrt(np.pi**2 / 4 / 5000 + of_all_pairs), rtol=0.1)


@pytest.mark.parametrize("spread", [1, 1000])
def test_the_degrees_of_freedom_hold_when_groups_differ_far_more_than_their_rows(spread):
    rng, (part, reading) = np.random.default_rng(0), np.divmod(np.arange(3000), 300)
    y = spread * rng.normal(size=10)[part] + rng.normal(size=3000)
    fit = sr.lmer("y ~ x + (1 | part)", {"y": y, "x": reading - reading.mean(), "part": part})
    assert_allclose(fit.estimates.df, [10 - 1, 3000 - 10 - 1], rtol=2e-3)


@pytest.mark.filterwarnings("ignore:The fit is singular")
def test_lines_that_fan_out_from_one_point_give_the_t_test_of_their_slopes():
    rng, (line, x) = np.random.default_rng(0), np.divmod(np.arange(400), 50)
    x = 10 + x / 50
    y = 100 * rng.normal(size=8)[line] * x + rng.normal(size=400)
    slopes = np.polyfit(x[:50], y.reshape(8, 50).T, 1)[0]
    found = sr.lmer("y ~ x + (x | line)", {"y": y, "x": x, "line": line}).tidy().iloc[1]
    assert_allclose(found.p_value, stats.ttest_1samp(slopes, 0).pvalue, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
@pytest.mark.parametrize("model", [sr.rq, sr.rlm])
def test_robust_errors_that_do_not_exist_are_refused(model):
    y = [0] * 12 + [1, -1, -50, 50] if model is sr.rq else [*np.linspace(-1, 1, 14), -50, 50]
    with pytest.raises(sr.StatregError, match="no robust error"):
        model("y ~ pair", {"y": y, "pair": np.arange(16) >= 14}, vcov="HC1")


def test_balanced_groups_give_the_classical_degrees_of_freedom():
    d = r_data("sleepstudy")
    assert_allclose(sr.lmer("Reaction ~ Days + (Days | Subject)", d).estimates.df, [17, 17], rtol=1e-4)
    assert_allclose(sr.lmer("Reaction ~ Days + (1 | Subject)", d).estimates.df[1], 180 - 18 - 1, rtol=1e-4)


def test_a_new_group_is_predicted_as_the_population():
    d = r_data("sleepstudy")
    fit = sr.lmer("Reaction ~ Days + (Days | Subject)", d)
    assert_allclose(fit.predict(d.assign(Subject=1)), fit.predict(d[["Days"]], random=False))
    spread = fit.predict({"Days": [0]}, random=False, interval="prediction").std_error[0]
    assert_allclose(spread**2, fit.vcov.iloc[0, 0] + fit.variance_components().variance.iloc[[0, -1]].sum())


def test_many_nested_groups_match_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    room = np.repeat(np.arange(600), 4)
    d = pd.DataFrame({"school": room // 3, "room": room % 3})
    d["y"] = 300 * rng.normal(size=200)[room // 3] + rng.normal(size=600)[room] + rng.normal(size=2400)
    rooms = d.groupby(["school", "room"]).y
    noise, among = rooms.var().mean(), rooms.mean().groupby("school").var().mean()
    expected = [among - noise / 4, d.groupby("school").y.mean().var() - among / 3, noise]
    assert_allclose(sr.lmer("y ~ (1 | school/room)", d).variance_components().variance, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        sr.rlm,
        sr.ordinal,
        sr.multinomial,
        lambda f, d: sr.rq(f, d, tau=0.3),
        lambda f, d: sr.lmer(f + " + (w | firm)", d),
    ],
)
def test_units_and_aliased_columns_change_no_test(model):
    d = r_data("firms").assign(grade=lambda d: d.grade if model in (sr.ordinal, sr.multinomial) else d.y)
    plain = model("grade ~ x + w", d).tidy()
    with pytest.warns(sr.StatregWarning, match="Aliased.*twice"):
        moved = model("grade ~ x + twice + w", d.assign(x=1e9 * d.x, twice=2 * d.x, w=d.w + 1e6)).tidy()
    assert moved[moved.term.str.endswith("twice")].estimate.isna().all()
    assert_allclose(*(t[t.term.str.contains("(?:^|:)[xw]$")].statistic for t in (moved, plain)), rtol=1e-5)


def test_separation_spares_the_estimates_that_are_finite():
    d = r_data("firms").assign(top=lambda d: (d.grade == 4) & (d.z3 > 1))
    with pytest.warns(sr.StatregWarning, match=r"Separation.*of 'top\[T.True\]' are"):
        table = sr.ordinal("grade ~ x + top", d).tidy().set_index("term")
    assert table.p_value.isna().tolist() == [False, True, False, False, False]
    assert_allclose(table.estimate["x"], sr.ordinal("grade ~ x", d[~d.top]).coef["x"], rtol=1e-6)


@pytest.mark.parametrize("model", [sr.ordinal, sr.multinomial])
def test_the_gradients_of_chances_match_differences(model):
    fit = model("grade ~ x + kind", r_data("firms"))
    design, values = fit.training.design, fit.estimates.values

    def totals(change):
        return replace(fit, estimates=replace(fit.estimates, values=values + change)).chances(design, None).sum(axis=0)

    expected = [(totals(step) - totals(-step)) / 2e-5 for step in 1e-5 * np.eye(len(values))]
    found = fit.chance_gradients(design, None, lambda v: v[None] @ design.dense())
    assert_allclose(found[:, 0].T, expected, atol=1e-6)


def test_an_order_can_be_given_in_the_formula():
    d = r_data("housing")
    fit = sr.ordinal('factor(Sat, levels = c("Low", "Medium", "High")) ~ Infl', d)
    assert list(fit.thresholds.index) == ["Low|Medium", "Medium|High"]
    assert (fit.predict(d, type="class") == fit.predict(d).idxmax(axis=1)).all()


@pytest.mark.parametrize(
    ("call", "rtol"),
    [
        (lambda d: sr.rlm("y ~ x + w", d, weights="wt"), 1e-4),
        (lambda d: sr.rq("y ~ x + w", d, tau=0.3, weights="wt"), 1e-3),
        (lambda d: sr.multinomial("grade ~ x + kind", d), 1e-8),
        (lambda d: sr.lmer("y ~ x + (w | firm)", d), 1e-5),
        (lambda d: sr.lmer("y ~ x + (1 | industry/firm)", d), 1e-5),
    ],
)
def test_statsmodels_agrees(call, rtol):
    fit = call(r_data("firms"))
    assert_allclose(np.ravel(fit.to_statsmodels().params, order="F")[: len(fit.coef)], fit.coef, rtol=rtol)


@pytest.mark.parametrize("link", ["logit", "loglog", "cauchit"])
def test_statsmodels_finds_no_better_ordinal_fit(link):
    fit = sr.ordinal("grade ~ x + kind", r_data("firms"), link=link)
    exported = fit.to_statsmodels()
    assert_allclose(exported.llf, fit.glance()["log_lik"], rtol=1e-10)
    assert_allclose(exported.bse.iloc[:4], fit.tidy().std_error[:4], rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: sr.rq("y ~ x", d, tau=50), "between 0 and 1"),
        (lambda d: sr.cv(sr.rq("y ~ x", d, tau=[0.21, 0.71])), r"fit\[0.21\]"),
        (lambda d: sr.rlm("y ~ x", d, method="ransac", weights="wt"), "no tuning or weights"),
        (lambda d: sr.rlm("y ~ factor(firm)", d, method="theil_sen"), "at most 30"),
        (lambda d: sr.rlm("y ~ x", d, vcov="HC3"), "HC1"),
        (lambda d: sr.ordinal("factor(kind) ~ x", d), "order"),
        (lambda d: sr.multinomial("y ~ x", d), "distinct values"),
        (lambda d: sr.lmer("y ~ x", d), "sr.lm"),
        (lambda d: sr.lmer("y ~ x + (1 | firm:year)", d), "more rows than effects"),
        (lambda d: sr.lmer("y ~ x + (factor(year) | kind)", d), "limit is 36"),
        (lambda d: sr.lmer("size ~ x + (1 | firm)", d), "exactly"),
        (lambda d: sr.lmer("y ~ x + (1 | firm) + (1 | year)", d).to_statsmodels(), "crossed"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call(r_data("firms"))
