import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table

TABLE = contract_table()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def drawn_text(figure):
    stream = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream, format="svg")
    return stream.getvalue()


def test_the_four_panels_show_what_r_shows():
    fit = sr.lm("y ~ x + g", TABLE)
    table, axes = fit.augment(), fit.plot().axes
    expected = [
        (table.fitted, table.resid),
        (stats.norm.ppf((np.arange(240) + 0.5) / 240), np.sort(table.std_resid)),
        (table.fitted, table.std_resid.abs() ** 0.5),
        (table.hat, table.std_resid),
    ]
    for ax, pair in zip(axes, expected, strict=True):
        np.testing.assert_allclose(points(ax), np.transpose(pair), atol=1e-12)
    assert {text.get_text() for text in axes[3].texts} == set(table.cooks_d.nlargest(3).index.astype(str))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("event ~ x", "binomial"),
        ("cbind(k, 4 - k) ~ x", "binomial"),
        ("count ~ x", "poisson"),
        ("clumped ~ x", "negative_binomial"),
        ("size ~ x", "gamma"),
    ],
)
def test_a_sound_glm_has_a_straight_qq_plot(formula, family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    chance, size = stats.logistic.cdf(x), rng.gamma(2, np.exp(x) / 2)
    table = {"x": x, "event": rng.binomial(1, chance), "k": rng.binomial(4, chance), "count": rng.poisson(np.exp(x))}
    table |= {"clumped": rng.poisson(size), "size": size}
    fit = sr.glm(formula, table, family=family, link=None if family == "binomial" else "log")
    assert stats.kstest(points(fit.plot("qq").axes[0])[:, 1], "norm").pvalue > 0.01


@pytest.mark.parametrize("kind", ["lm-weighted-clustered", "glm-poisson-clustered"])
def test_the_added_variable_slope_is_the_coefficient(kind):
    fit = KINDS[kind](TABLE)
    x, y = points(fit.plot("added_variable", terms="x").axes[0]).T
    assert x @ y / (x @ x) == pytest.approx(fit.coef["x"])


def test_partial_residuals_are_the_term_plus_the_residual():
    fit = sr.lm("y ~ x + z * g", TABLE)
    [ax] = fit.plot("partial_residual").axes
    np.testing.assert_allclose(points(ax).T, [TABLE.x, fit.coef["x"] * (TABLE.x - TABLE.x.mean()) + fit.residuals()])


def test_coefficients_follow_the_covariance_and_the_scale():
    fit = sr.glm("event ~ x + g", TABLE, family="binomial", cluster="unit")
    [ax] = fit.plot("coefficients", exponentiate=True, per_sd=True, level=0.9).axes
    limits = fit.tidy(0.9)[["conf_low", "conf_high"]][1:] * np.array([[TABLE.x.std()], [1], [1]])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], np.exp(limits))


def test_a_density_is_the_kernel_estimate():
    x, y = sr.plot_density("y ~ 1", TABLE).axes[0].lines[0].get_data()
    width = 0.9 * min(TABLE.y.std(), stats.iqr(TABLE.y) / 1.34) * 240**-0.2
    np.testing.assert_allclose(y, stats.gaussian_kde(TABLE.y, width / TABLE.y.std())(x), atol=1e-3)


def test_many_rows_draw_few_marks_and_keep_a_lone_outlier():
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    noise[7] = 30
    axes = sr.lm("y ~ x", {"x": x, "y": x + noise}).plot().axes
    assert max(len(points(ax)) for ax in axes) < 3000
    assert points(axes[0])[:, 1].max() == pytest.approx(30, abs=0.1)


def test_names_stay_text():
    name, level = "$a^$ _b", "_$c_$"
    table = pd.DataFrame({name: TABLE.x, "y": TABLE.y, "g": TABLE.g.replace("b", level)})
    fit = sr.lm(f"y ~ `{name}` + g", table.replace({"g": {"a": "A"}}))
    figures = [fit.plot(kind) for kind in ("coefficients", "added_variable", "partial_residual")]
    assert all(name in text and level in text for text in map(drawn_text, figures))
    assert level in drawn_text(fit.plot("response"))
    assert name in drawn_text(fit.plot("partial_residual", terms=name, ax=plt.subplots()[1]))
    assert all(name in drawn_text(plot(table)) for plot in (sr.plot_pairs, sr.plot_correlations))


@pytest.mark.parametrize("kind", ["residuals", "qq", "scale_location", "leverage", "cooks", "density", "predicted"])
def test_a_plot_draws_on_the_axes_given(kind):
    figure, (used, spare) = plt.subplots(1, 2)
    assert sr.glm("event ~ x", TABLE, family="binomial").plot(kind, ax=used) is figure
    assert used.has_data()
    assert not spare.has_data()


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_has_a_plot(kind):
    assert KINDS[kind](TABLE).plot().axes[0].has_data()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "qqq"}, "Did you mean 'qq'"),
        ({"kind": "qq", "colour": "red"}, "no argument 'colour'"),
        ({"kind": "coefficients", "terms": "xx"}, "Did you mean 'x'"),
        ({"kind": "partial_residual", "terms": "z"}, "outside the interactions"),
        ({"ax": []}, "4 panel"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(sr.OptionError, match=message):
        sr.lm("y ~ x + z * g", TABLE).plot(**options)


def test_a_model_of_categories_shows_its_mean_probabilities_by_observed_level():
    fit = sr.ordinal("grade ~ x + g", TABLE)
    shown = fit.plot("predicted").axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, fit.predict(TABLE).groupby(TABLE.grade).mean())
