import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import lars_path

import statreg as sr
from statreg.solvers import penalised_glm
from tests.contract.table import contract_table

TABLE = contract_table().assign(fold=np.arange(240) % 4)
RESPONSES = {"gaussian": "y", "binomial": "event", "poisson": "count"}


def simulated(rows, width, family="gaussian", seed=0):
    rng = np.random.default_rng(seed)
    standard = rng.normal(size=(rows, width)) + rng.uniform(0, 3) * rng.normal(size=(rows, 1))
    signal = standard[:, 0] - standard[:, 1]
    y = {
        "gaussian": signal + 0.3 * rng.normal(size=rows),
        "binomial": signal > np.median(signal),
        "poisson": rng.poisson(np.exp(1 + signal / 2)),
    }[family]
    return pd.DataFrame((standard + 5) * 10 ** rng.uniform(-3, 3, width)).add_prefix("x").assign(y=y * 1.0)


@settings(max_examples=60, deadline=None)
@given(
    family=st.sampled_from(list(RESPONSES)),
    shape=st.sampled_from([(60, 4), (60, 30), (20, 25), (15, 60)]),
    l1_ratio=st.sampled_from([0, 0.05, 0.5, 1]),
    penalty=st.sampled_from([1e-3, 0.03, 1.0]),
    seed=st.integers(0, 1000),
)
def test_the_fit_meets_the_conditions_for_a_minimum(family, shape, l1_ratio, penalty, seed):
    data = simulated(*shape, family, seed).assign(copy=lambda d: 2 * d["x0"])
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(data))
    fit = sr.elastic_net("y ~ .", data, family=family, l1_ratio=l1_ratio, penalty=penalty, weights=weights)
    columns, shares = data.drop(columns="y").to_numpy(), weights / weights.sum()
    centred = columns - shares @ columns
    spread = np.sqrt(shares @ centred**2)
    slopes, residuals = fit.coef.to_numpy()[1:] * spread, shares * fit.residuals().to_numpy()
    pull = residuals @ centred / spread - penalty * (1 - l1_ratio) * slopes
    assert abs(residuals.sum()) < 1e-8
    assert_allclose(pull[slopes != 0], penalty * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-8)
    assert (np.abs(pull) <= penalty * l1_ratio + 1e-8).all()


@pytest.mark.parametrize("shape", [(80, 10), (80, 60), (30, 90)])
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_every_step_of_a_path_is_a_minimum_as_columns_enter_and_leave(shape, l1_ratio):
    data = simulated(*shape, seed=3).assign(copy=lambda d: -d["x1"])
    path = sr.elastic_net("y ~ .", data, l1_ratio=l1_ratio, folds=2).coef_path
    columns, penalties = data.drop(columns="y").to_numpy(), path.index.to_numpy()[:, None]
    slopes, spread = path.to_numpy()[:, 1:], columns.std(axis=0)
    residuals = data["y"].to_numpy() - path.to_numpy()[:, :1] - slopes @ columns.T
    pull = residuals @ (columns - columns.mean(axis=0)) / spread / len(data) / penalties
    pull -= (1 - l1_ratio) * slopes * spread
    assert_allclose(pull[slopes != 0], l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-6)
    assert (np.abs(pull) <= l1_ratio + 1e-6).all()


def refitted_error(model, formula, data, **options):
    """The weighted mean deviance of plain refits, fold by fold."""
    total = 0.0
    for fold in range(4):
        held = data[data["fold"] == fold]
        fit = model(formula, data[data["fold"] != fold], weights="weight", **options)
        deviances = fit.spec.distribution.deviances(fit.observed_values(held), fit.predict(held).to_numpy())
        total += deviances @ held["weight"]
    return total / data["weight"].sum()


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("right", ["x * g + z + offset(w / 4)", "yeo_johnson(x) + target_mean(unit) + winsorize(z)"])
def test_the_inner_error_equals_plain_refitting(family, right):
    formula, penalties = f"{RESPONSES[family]} ~ {right}", [0.1, 0.01]
    fit = sr.elastic_net(formula, TABLE, family=family, penalty=penalties, folds="fold", weights="weight")
    expected = [refitted_error(sr.elastic_net, formula, TABLE, family=family, penalty=one) for one in penalties]
    assert_allclose(fit.path["cv_error"], expected, rtol=1e-9 if family == "gaussian" else 1e-4)


@pytest.mark.parametrize("model", [sr.lasso, sr.ridge, sr.pls, sr.pcr])
@pytest.mark.parametrize("width", [30, 70])
def test_the_inner_error_equals_refitting_with_many_columns_and_an_outlier(model, width):
    data = simulated(40, width).assign(fold=np.arange(40) % 4, weight=np.linspace(1, 2, 40))
    data.loc[3, "x1"] *= 1e3
    formula = "y ~ . - fold - weight"
    path = model(formula, data, folds="fold", weights="weight").path
    name = path.columns[0]
    expected = refitted_error(model, formula, data, **{name: path[name].iloc[5]})
    assert path["cv_error"].iloc[5] == pytest.approx(expected, rel=1e-7)


def test_a_design_kept_as_codes_gives_the_same_fit(monkeypatch):
    data = contract_table(units=260)
    options = {"family": "poisson", "penalty": [0.1, 0.01], "folds": 3}
    expanded = sr.lasso("count ~ x + factor(time) * g", data, **options)
    monkeypatch.setattr(penalised_glm, "_SPARSE_COLUMNS_A_BLOCK", 0)
    assert_allclose(sr.lasso("count ~ x + factor(time) * g", data, **options).coef, expanded.coef, atol=1e-8)


def test_clusters_stop_the_folds_from_rewarding_memory():
    rng = np.random.default_rng(0)
    copies = pd.DataFrame(rng.normal(size=(30, 26))).add_prefix("x").loc[np.repeat(np.arange(30), 5)]
    assert sr.lasso("x0 ~ .", copies).glance()["cv_error"] < 0.5 * copies["x0"].var()
    clustered = sr.lasso("x0 ~ .", copies, cluster=copies.index.to_numpy())
    assert clustered.glance()["cv_error"] > 0.7 * copies["x0"].var()


@pytest.mark.parametrize("model", [sr.lasso, sr.ridge, sr.elastic_net])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_default_path_reaches_a_good_fit_in_any_units(model, unit):
    data = simulated(300, 5).assign(y=lambda d: d["y"] * unit)
    assert model("y ~ .", data).glance()["cv_error"] < 1.1 * sr.lm("y ~ .", data).glance()["sigma"] ** 2


def test_a_sparse_signal_is_found_among_more_columns_than_rows():
    largest = sr.lasso("y ~ .", simulated(50, 200)).tidy().set_index("term")["standardised"].dropna()
    assert (largest.idxmax(), largest.idxmin()) == ("x0", "x1")


@pytest.mark.parametrize("shape", [(60, 6), (12, 40)])
def test_the_lars_path_has_scikit_learns_knots(shape):
    data = simulated(*shape)
    standard = (data - data.mean()) / data.std(ddof=0)
    knots, _, slopes = lars_path(standard.drop(columns="y").to_numpy(), standard["y"].to_numpy(), method="lasso")
    path = sr.lasso("y ~ .", standard, path="lars").coef_path
    assert_allclose(path.index[:6], knots[:6], rtol=1e-7)
    assert_allclose(path.iloc[:6, 1:], slopes.T[:6], atol=1e-7)


def test_no_shrinkage_is_least_squares_or_maximum_likelihood():
    exact = sr.lm("y ~ x * g", TABLE, weights="weight").coef
    for model, options in ((sr.ridge, {"penalty": 0}), (sr.lasso, {"penalty": 0}), (sr.pls, {"components": 5})):
        assert_allclose(model("y ~ x * g", TABLE, weights="weight", **options).coef, exact, rtol=1e-8)
    logit = sr.lasso("event ~ x + offset(w)", TABLE, family="binomial", penalty=0)
    reference = sr.glm("event ~ x + offset(w)", TABLE, family="binomial")
    assert_allclose(logit.coef, reference.coef, rtol=1e-7)
    assert logit.glance()["null_deviance"] == pytest.approx(reference.glance()["null_deviance"])


def test_a_generalised_fit_with_no_intercept_and_distant_columns_converges():
    data = simulated(100, 6, "poisson")
    data = (data / data.std() + 1000).assign(y=data["y"])
    fit = sr.ridge("y ~ . - 1", data, family="poisson", penalty=0)
    assert_allclose(fit.fitted, sr.glm("y ~ . - 1", data, family="poisson").fitted, rtol=1e-6)


def test_a_fold_with_no_events_does_not_end_the_run():
    fit = sr.lasso("top ~ x + z", TABLE[:40].eval("top = x == x.max()"), family="binomial", steps=10, rule="1se")
    assert fit.fitted.mean() == pytest.approx(1 / 40)


def test_separation_without_a_penalty_warns():
    with pytest.warns(sr.StatregWarning, match="Raise the penalty"):
        sr.ridge("I(x > 5) ~ x", TABLE, family="binomial", penalty=0)


def test_an_outer_fold_chooses_its_own_penalty_and_never_sees_its_rows():
    changed = TABLE.assign(y=TABLE["y"].where(TABLE["fold"] != 0, 50 * TABLE["z"]))
    first, second = (sr.cv(sr.lasso("y ~ x + z + g", one), "fold").predictions for one in (TABLE, changed))
    assert_array_equal(first[TABLE["fold"] == 0], second[TABLE["fold"] == 0])


def test_term_importance_ignores_units_and_keeps_factors_whole():
    plain, scaled = (sr.ridge("y ~ x + g + w", one).term_importance() for one in (TABLE, TABLE.eval("w = w / 1e9")))
    assert scaled == pytest.approx(plain)
    assert plain["x"] > plain["g"] > plain["w"]


def test_a_generalised_fit_names_its_family():
    fit = sr.lasso("count ~ x + w", TABLE, family="poisson", penalty=0.1)
    assert (fit.family.name, fit.family.link_name) == ("poisson", "log")


def test_there_are_no_tests_of_coefficients():
    fit = sr.lasso("y ~ x + w", TABLE)
    assert list(fit.tidy()) == ["term", "estimate", "standardised"]
    with pytest.raises(sr.UnsupportedError, match=r"sr\.cv"):
        sr.hypothesis(fit, "x = 0")


def test_a_given_penalty_is_marked_on_the_whole_path():
    figure = sr.lasso("y ~ x + g", TABLE, penalty=0.05).plot()
    assert [len(ax.lines[-2].get_xdata()) for ax in figure.axes] == [100, 100]
    assert figure.axes[1].lines[-1].get_xdata()[0] == 0.05
    plt.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.lasso("y ~ x", TABLE, penalty=-1), "at least 0"),
        (lambda: sr.lasso("y ~ x", TABLE, alpha=1), "no argument 'alpha'"),
        (lambda: sr.lasso("event ~ x", TABLE, family="binomial", path="lars"), "Gaussian lasso only"),
        (lambda: sr.elastic_net("y ~ x", TABLE, l1_ratio=2), "from 0 to 1"),
        (lambda: sr.ridge("y ~ 1", TABLE), "no terms"),
        (lambda: sr.ridge("I(0 * y + 0.1) ~ x", TABLE), "constant"),
        (lambda: sr.lasso("I(0 * y) ~ x", TABLE, family="binomial"), "constant"),
        (lambda: sr.pls("y ~ x + z", TABLE, components=3), "at most 2 components"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call()
