import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statreg as sr
from statreg.io.estimators import estimator_from_bytes, estimator_to_bytes
from statreg.models.learners.named_learners import NAMED
from tests.contract.table import contract_table

TABLE = contract_table()
QUICK = {
    "random_forest": {"n_estimators": 20},
    "bagging": {"n_estimators": 20},
    "bart": {"trees": 20, "draws": 20, "burn_in": 20},
}


def curved(rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, rows))
    y = np.sin(2 * a) + b**2 / 2 + 0.1 * rng.normal(size=rows)
    return pd.DataFrame({"a": 1e6 * a + 1e7, "b": b / 1e3, "y": 1e5 * y + 1e6, "kind": np.where(y > 0.6, "hi", "lo")})


@pytest.mark.parametrize("name", NAMED)
def test_a_named_learner_fits_a_curve_in_awkward_units_and_is_saved(name, tmp_path):
    if name == "bart":
        pytest.importorskip("stochtree")
    train, test = curved(150, 0), curved(200, 1)
    fit = sr.learner("y ~ a + b", train, name, **QUICK.get(name, {}))
    assert np.mean((fit.predict(test) - test["y"]) ** 2) < 0.25 * test["y"].var()
    assert_array_equal(fit.update().predict(test), fit.predict(test))
    fits = [fit]
    if NAMED[name].classifies:
        fits.append(fit.update("kind ~ ."))
        assert np.mean((fits[1].predict(test) > 0.5) == (test["kind"] == "lo")) > 0.8
    for one in fits:
        one.save(tmp_path / "model")
        assert_allclose(sr.load(tmp_path / "model").predict(test), one.predict(test))


@pytest.mark.parametrize("estimator", [LinearRegression(), make_pipeline(StandardScaler(), LinearRegression())])
def test_weights_offsets_and_factors_reach_the_estimator(estimator):
    formula = "y ~ x * g + offset(w)"
    expected = sr.lm(formula, TABLE, weights="weight").fitted
    assert_allclose(sr.learner(formula, TABLE, estimator, weights="weight", scale=True).fitted, expected)


def test_the_users_estimator_is_seeded_and_left_alone():
    forest = RandomForestRegressor(5)
    first, second = (sr.learner("y ~ x", TABLE, forest) for _ in range(2))
    assert_array_equal(first.fitted, second.fitted)
    assert (first.update(seed=1).fitted != first.fitted).any()
    assert forest.random_state is None and not hasattr(forest, "estimators_")


def test_options_reach_the_estimator_through_the_spec():
    fit = sr.learner("y ~ x", TABLE, "kernel_ridge", alpha=2)
    refit = fit.spec.with_options(gamma=3).fit(TABLE)
    assert (refit.estimator.alpha, refit.estimator.gamma) == (2, 3)


def test_a_fold_without_a_class_still_has_its_column():
    data = TABLE.assign(kind=np.where(np.arange(240) == 0, "a", TABLE["g"].replace("a", "b")))
    predictions = sr.cv(sr.learner("kind ~ x", data, LogisticRegression()), 3).predictions
    assert list(predictions) == ["a", "b", "c"] and predictions.iloc[0, 0] == 0


def test_importance_is_by_term_and_gives_noise_nothing():
    fit = sr.learner("y ~ x + g + noise", TABLE.assign(noise=np.sin(np.arange(240) ** 2)), n_estimators=20)
    table = fit.importance(folds=3).set_index("term")
    assert table.index[0] == "x" and set(table.index) == {"x", "g", "noise"}
    assert table.loc["noise", "importance"] < 2 * table.loc["noise", "std_error"]
    pd.testing.assert_frame_equal(fit.importance(folds=3, n_jobs=2).set_index("term"), table)


def test_importance_of_a_linear_term_is_twice_its_variance():
    data = contract_table(units=500)
    fit = sr.learner("I(3 * w) ~ w + z", data, LinearRegression())
    found = fit.importance(data, metric="mse")["importance"]
    assert_allclose(found, [2 * 9 * data["w"].var(), 0], rtol=0.05, atol=1e-9)


def test_calibration_mends_an_overconfident_classifier():
    formula = "event ~ x + I(2 * x) + I(3 * x) + I(4 * x) + I(5 * x)"
    plain, mended = (sr.learner(formula, TABLE, GaussianNB(), calibrate=how) for how in (None, "sigmoid"))
    assert sr.cv(mended, 3).log_loss < 0.9 * sr.cv(plain, 3).log_loss
    figure = mended.plot("calibration")
    assert figure.axes[0].get_xlabel() == "Held-out probability"
    plt.close(figure)


def test_a_librarys_warning_becomes_ours_and_threads_leave_the_filters_alone():
    filters = list(warnings.filters)
    with pytest.warns(sr.StatregWarning, match="LogisticRegression: lbfgs"):
        fit = sr.learner("event ~ x + z", TABLE, LogisticRegression(max_iter=1))
    sr.cv(fit, n_jobs=2)
    assert warnings.filters == filters


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.learner("y ~ x", TABLE, "random_forrest"), "Did you mean 'random_forest'"),
        (lambda: sr.learner("y ~ x", TABLE, max_dept=2), "Did you mean 'max_depth'"),
        (lambda: sr.learner("y ~ x", TABLE, max_depth=-2), "max_depth"),
        (lambda: sr.learner("y ~ x", TABLE, LinearRegression), "brackets"),
        (lambda: sr.learner("g ~ x", TABLE, LinearRegression()), "not classes"),
        (lambda: sr.learner("y ~ x", TABLE, LogisticRegression()), "240 classes"),
        (lambda: sr.learner("y ~ x", TABLE, KNeighborsRegressor(), weights="weight"), "takes no weights"),
        (lambda: sr.learner("y ~ x", TABLE, calibrate="sigmoid"), "numeric"),
        (lambda: sr.learner("y ~ x", contract_table(700), "gaussian_process"), "at most 5,000"),
        (lambda: sr.FormulaRegressor("log(z) ~ x").fit(TABLE, TABLE["z"]), "another scale"),
        (lambda: sr.FormulaRegressor("~ x", "laso").fit(TABLE, TABLE["y"]), "Did you mean 'lasso'"),
        (lambda: sr.FormulaRegressor("~ x", penalty=1).fit(TABLE, TABLE["y"]), "no argument 'penalty'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call()


def test_a_formula_regressor_cross_validates_as_statreg_does():
    formula, data = "y ~ winsorize(x) * g", TABLE.assign(fold=np.arange(240) // 60)
    found = cross_val_predict(clone(sr.FormulaRegressor(formula)), data, data["y"], cv=KFold(4))
    assert_allclose(found, sr.cv(sr.lm(formula, data), "fold").predictions)


def test_a_grid_searches_formulas_and_options_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), sr.FormulaRegressor(model="lasso", penalty=1))
    grid = {"formularegressor__formula": ["~ x0", "~ x1"], "formularegressor__penalty": [0.01, 5]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(TABLE[["w", "x"]], TABLE["y"])
    assert list(search.best_params_.values()) == ["~ x1", 0.01]


def test_the_dot_leaves_out_a_response_that_x_holds():
    fit = sr.FormulaRegressor("y ~ .").fit(TABLE[["y", "x"]], TABLE["y"]).fit_
    assert list(fit.coef.index) == ["Intercept", "x"]


@pytest.mark.filterwarnings("ignore:.*'C' was deprecated")  # its successor is not in every supported version
@pytest.mark.parametrize("model", [None, LogisticRegression(C=1e12, tol=1e-10, max_iter=1000)])
@pytest.mark.parametrize("labels", [TABLE["event"] * 8 + 2, TABLE["grade"].astype(str)])
def test_a_formula_classifier_orders_its_classes_as_scikit_learn_does(model, labels):
    ours = sr.FormulaClassifier("~ x + z", model).fit(TABLE, labels)
    theirs = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(TABLE[["x", "z"]], labels)
    assert_allclose(ours.predict_proba(TABLE), theirs.predict_proba(TABLE[["x", "z"]]), atol=1e-5)
    assert_array_equal(ours.predict(TABLE), theirs.predict(TABLE[["x", "z"]]))


def test_an_estimator_saved_before_an_option_existed_gets_its_default():
    older = make_pipeline(StandardScaler(), LogisticRegression()).fit(TABLE[["x"]], TABLE["event"])
    del older[-1].tol
    assert estimator_from_bytes(estimator_to_bytes(older))[-1].get_params() == LogisticRegression().get_params()
