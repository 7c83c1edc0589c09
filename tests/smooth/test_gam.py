import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import statreg as sr
from statreg.inference.smooth_tests import mixture_p_value
from statreg.solvers import additive, banded


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({name: rng.random(rows) for name in ("x", "z", "v")})
    d["g"], d["unit"] = rng.choice(list("abc"), rows), rng.choice(list("ABCDEFGHIJKL"), rows)
    d["truth"] = np.sin(2 * np.pi * d.x) + d.v
    d["y"] = d.truth + 0.7 * rng.normal(size=rows)
    d["event"], d["count"] = 1 * (d.truth + rng.logistic(size=rows) > 0), rng.poisson(np.exp(d.truth))
    return d.assign(w=rng.uniform(0.5, 2, rows))


TABLE = simulated(300)


@pytest.mark.parametrize(
    "right",
    [
        "s(x) + s(z, bs='cc') + unit * v",
        "g + s(x, by=g, bs='cr') + s(z, by=v) + s(unit, bs='re') + s(unit, v, bs='re')",
        "te(x, z, k=8) + ti(z, v, k=8) + s(v, bs='tp') + s(sqrt(x), w, k=12)",
    ],
)
def test_banded_products_equal_dense_ones(right, monkeypatch):
    design = sr.gam(f"y ~ {right}", TABLE).training.design.take(np.arange(6000) % 300)
    monkeypatch.setattr(banded, "CHUNK_ROWS", 2500)
    rng, matrix = np.random.default_rng(0), design.dense()
    weights, inner = rng.normal(size=design.rows), np.cov(rng.normal(size=(design.width, 9)))
    assert_allclose(banded.banded_gram(design, weights), (matrix.T * weights) @ matrix, atol=1e-9)
    assert_allclose(banded.banded_transposed_times(design, weights), weights @ matrix, atol=1e-9)
    assert_allclose(banded.banded_quadratic_forms(design, inner), np.sum(matrix @ inner * matrix, axis=1), atol=1e-9)
    assert_allclose(design.times(inner[0]), matrix @ inner[0], atol=1e-10)


@pytest.mark.parametrize("df", [np.inf, 1, 7, 1e6])
@pytest.mark.parametrize("count", [1, 2, 9, 400])
def test_equal_weights_give_chi_squared_and_f_tails(count, df):
    law = stats.chi2(count) if np.isinf(df) else stats.f(count, df, scale=count)
    for statistic in count * np.array([1e-4, 0.5, 0.99, 1.01, 1.5, 3]):
        assert mixture_p_value(3 * statistic, np.full(count, 3.0), df) == pytest.approx(law.sf(statistic), rel=1e-6)


def test_unequal_weights_give_the_tail_of_two_exponentials():
    for x in (0.3, 5, 400):
        expected = (3 * np.exp(-x / 6) - np.exp(-x / 2)) / 2
        assert mixture_p_value(x, np.array([3.0, 3, 1, 1]), np.inf) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("df", [3, 50])
def test_one_large_weight_among_many_small_ones_gives_the_simulated_tail(df):
    rng = np.random.default_rng(0)
    draws = (rng.chisquare(1, 10**5) + 0.01 * rng.chisquare(400, 10**5)) / (rng.chisquare(df, 10**5) / df)
    for tail in (0.01, 0.1, 0.5, 0.9):
        found = mixture_p_value(np.quantile(draws, 1 - tail), np.append(1, np.full(400, 0.01)), df)
        assert found == pytest.approx(tail, abs=4 * np.sqrt(tail * (1 - tail) / 10**5))


def test_null_smooths_are_rejected_at_the_nominal_rate_and_bands_cover():
    rejected, covered = [], []
    for seed in range(200):
        d = simulated(150, seed)
        fit = sr.gam("y ~ s(x) + s(z) + v + s(unit, bs='re')", d)
        band = fit.predict(interval="confidence")
        rejected.append(fit.smooths().p_value[1:] < 0.05)
        covered.append(d.truth.between(band.conf_low, band.conf_high).mean())
    # Three binomial standard errors about 0.05.
    assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.046)
    assert 0.93 < np.mean(covered) < 0.98


def test_the_quick_start_on_many_rows_reaches_the_same_fit(monkeypatch):
    d, formula = simulated(6000), "event ~ s(x, k=10) + s(v, k=6)"
    quick = sr.gam(formula, d, family="binomial")
    monkeypatch.setattr(additive, "MANY_ROWS", 10**9)
    assert_allclose(quick.fitted, sr.gam(formula, d, family="binomial").fitted, atol=1e-4)


def test_without_penalties_it_is_a_glm():
    fit = sr.gam("count ~ g + s(x, bs='cr', k=5, fx=TRUE)", TABLE, family="poisson", vcov="HC3")
    plain = sr.glm("count ~ g + cr(x, df=4, constraints='center')", TABLE, family="poisson", vcov="HC3")
    assert_allclose(fit.coef, plain.coef, rtol=1e-6)
    assert_allclose(fit.vcov, plain.vcov, atol=1e-6)
    assert fit.glance().aic == pytest.approx(plain.glance().aic)
    assert fit.smooths().statistic[0] == pytest.approx(sr.anova(plain, type=2).statistic[1], rel=1e-5)


def test_a_balanced_random_effect_gets_the_analysis_of_variance():
    d = TABLE.assign(unit=np.tile(list("ABCDEF"), 50), y=TABLE.y + np.tile(np.arange(6) / 8, 50))
    expected = stats.f_oneway(*(part for _, part in d.groupby("unit").y))
    [test] = sr.gam("y ~ s(unit, bs='re')", d).smooths().itertuples()
    assert test.edf == pytest.approx(5 * (1 - 1 / expected.statistic), rel=1e-5)
    assert test.p_value == pytest.approx(expected.pvalue, rel=1e-3)


def test_a_new_level_of_a_random_effect_is_the_mean_of_the_levels():
    fit = sr.gam("I(y + (unit == 'A')) ~ s(x) + s(unit, bs='re')", TABLE)
    with pytest.warns(sr.StatregWarning, match="effect of zero"):
        values = fit.predict({"x": [0.5] * 13, "unit": list("ABCDEFGHIJKLZ")})
    assert values[12] == pytest.approx(values[:12].mean())


def test_an_exact_line_stays_a_line():
    with pytest.warns(sr.StatregWarning, match="exact"):
        fit = sr.gam("I(2 + 3 * x) ~ s(x)", TABLE)
    assert fit.smooths().edf[0] == pytest.approx(1, abs=0.01)
    assert_allclose(fit.predict({"x": [-5, 9]}), [-13, 29])


def test_units_and_origins_do_not_matter():
    fit = sr.gam("y ~ s(x) + te(z, v) + w + I(w^2)", TABLE)
    moved = TABLE.assign(y=1e9 + 1e3 * TABLE.y, x=1e15 + 1e12 * TABLE.x, z=1e-9 * TABLE.z, w=2000 + TABLE.w)
    with pytest.warns(sr.StatregWarning, match="Almost"):
        other = sr.gam("y ~ s(x) + te(z, v) + w + I(w^2)", moved)
    assert_allclose((other.fitted - 1e9) / 1e3, fit.fitted, atol=1e-5)


def test_little_noise_is_measured_well():
    d = TABLE.assign(y=TABLE.x**3 + 1e-8 * np.random.default_rng(0).normal(size=300))
    assert sr.gam("y ~ s(x)", d).glance().sigma == pytest.approx(1e-8, rel=0.1)


def test_few_rows_few_values_and_near_twins_fit():
    d = TABLE.assign(few=(TABLE.z * 3).astype(int), near=TABLE.x + 1e-4 * TABLE.z)
    for formula, rows in (("y ~ s(x) + s(z) + s(v)", 30), ("y ~ s(x) + s(few)", 300), ("y ~ s(x) + s(near)", 300)):
        assert np.corrcoef(sr.gam(formula, d[:rows]).fitted, d.truth[:rows])[0, 1] > 0.85


def test_a_repeated_line_is_reported_and_changes_no_fitted_value():
    with pytest.warns(sr.StatregWarning, match="straight-line part of 's\\(x\\)'"):
        fit = sr.gam("y ~ x + s(x)", TABLE)
    assert_allclose(fit.fitted, sr.gam("y ~ s(x)", TABLE).fitted, atol=1e-6)


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_of_zero_counts_gets_no_test(level):
    with pytest.warns(sr.StatregWarning, match="separation by 'g'"):
        fit = sr.gam("count ~ g + s(x)", TABLE.assign(count=TABLE["count"] * (TABLE.g != level)), family="poisson")
    assert np.isnan(fit.tidy().p_value[2]) and fit.smooths().p_value[0] < 1e-6


def test_a_monotone_fit_is_the_constrained_optimum():
    fit = sr.gam("y ~ s(x, k=8, fx=TRUE, constraints='decreasing')", TABLE)
    steps = fit.encoder.smooths[0].margins[0](TABLE.x.to_numpy()) @ np.tri(8)
    best = optimize.lsq_linear(steps, TABLE.y, (-np.inf, [np.inf] + [0] * 7), method="bvls")
    assert_allclose(fit.fitted, steps @ best.x, atol=1e-8)
    assert fit.glance().edf == pytest.approx(np.count_nonzero(best.active_mask == 0))


def test_shapes_hold_in_a_glm():
    curve = sr.gam("event ~ s(x, constraints=c('decreasing', 'convex'))", TABLE, family="binomial").curve().estimate
    assert np.diff(curve).max() < 1e-9 and np.diff(curve, 2).min() > -1e-9 and np.ptp(curve) > 0.5


def test_the_checks_find_a_small_basis_and_a_stand_in():
    d = TABLE.assign(y=np.sin(40 * TABLE.x) + TABLE.y / 3, z=(TABLE.x - 0.5) ** 2 + TABLE.z / 100)
    assert sr.gam("y ~ s(x, k=5)", d).k_check().p_value[0] < 0.01 < sr.gam("y ~ s(x, k=40)", d).k_check().p_value[0]
    pairs = sr.gam("y ~ s(x) + s(z) + s(v)", d).concurvity(pairs=True).set_index(["term", "other"]).worst
    assert pairs["s(z)", "s(x)"] > 0.95 and pairs["s(v)", "s(x)"] < 0.5


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial"), ("count", "poisson")])
def test_pygam_refits_the_same_model(response, family):
    fit = sr.gam(f"{response} ~ v + s(x)", TABLE, family=family)
    model = fit.to_pygam()
    assert_allclose(model.predict_mu(TABLE[model.columns_]), fit.fitted, atol=1e-4)
    with pytest.raises(sr.StatregError, match="cannot express te"):
        fit.update(". ~ te(x, z)").to_pygam()


def test_the_plot_draws_each_smooth_as_curve_tabulates_it():
    fit = sr.gam("y ~ s(x) + te(z, v) + s(unit, bs='re')", TABLE)
    figure = fit.plot(residuals=True)
    figure.canvas.draw()
    assert [ax.get_title().split(", edf")[0] for ax in figure.axes[:3]] == list(fit.smooths().term)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), fit.curve("s(x)", points=200).estimate)
    plt.close(figure)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("s(g)", {}, "holds categories"),
        ("s(event)", {}, "2 distinct values"),
        ("s(count, bs='cr', k=90)", {}, "number of distinct values"),
        ("s(count, bs='re')", {}, "factor\\(count\\)"),
        ("s(x):g", {}, "by=g"),
        ("s(x, sp=1)", {}, "no argument 'sp'"),
        ("s(x, z, bs='cr')", {}, "use te"),
        ("te(x, z, k=200)", {}, "limit"),
        ("s(x, I(2 * x))", {}, "span no surface"),
        ("s(x)", {"knots": {"z": (0, 1)}}, "no smooth has"),
        ("s(x)", {"knots": {"x": (0, 0.5)}}, "enclose"),
        ("s(x)", {"method": "ML"}, "REML"),
    ],
)
def test_bad_input_is_named(right, options, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.gam(f"y ~ {right}", TABLE, **options)


@pytest.mark.parametrize(("right", "message"), [("s(x, by=g)", "share one mean"), ("s(1 / x^2)", "evenly spaced")])
def test_likely_mistakes_warn(right, message):
    with pytest.warns(sr.StatregWarning, match=message):
        sr.gam(f"y ~ {right}", TABLE)
