import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({name: RNG.random(40) for name in ("x", "z", "v", "y")}).assign(w=RNG.uniform(1, 9, 40))


@pytest.mark.parametrize(("right", "degree"), [("x", 0), ("x", 2), ("x + z", 1), ("round(9 * x) + z + v", 1)])
def test_errors_are_those_of_the_linear_operator(right, degree):
    def fit(response):
        return sr.loess(f"y ~ {right}", TABLE.assign(y=response), weights="w", degree=degree)

    operator, whole = np.column_stack([fit(unit).fitted for unit in np.eye(40)]), fit(TABLE.y)
    expected = whole.glance().sigma * np.sqrt(operator**2 @ (1 / TABLE.w.to_numpy()))
    assert_allclose(whole.predict(interval="confidence").std_error, expected, rtol=1e-8)


def test_intervals_on_many_rows_shrink_as_the_root_of_their_number():
    def error(rows):
        fit = sr.loess("y ~ x", {"x": np.linspace(0, 1, rows), "y": (-1.0) ** np.arange(rows)})
        return fit.predict({"x": [0.1, 0.5]}, interval="confidence").std_error * np.sqrt(rows)

    assert_allclose(error(40_000), error(1000), rtol=0.01)


def test_a_large_fit_predicts_as_many_rows():
    x = np.random.default_rng(0).random(50_000)
    fit = sr.loess("y ~ x", {"x": x, "y": np.sin(9 * x)})
    assert_allclose(fit.predict(), fit.fitted, atol=1e-12)


def test_beyond_the_data_is_nan_but_validation_scores_every_row():
    fit = sr.loess("y ~ x", TABLE)
    with pytest.warns(sr.StatregWarning, match="1 row beyond"):
        assert np.isnan(fit.predict({"x": [0.5, 2]})).tolist() == [False, True]
    assert np.isfinite(fit.predict_values(pd.DataFrame({"x": [2.0]}), lenient=True)).all()
    assert fit.predict(TABLE[:0], interval="prediction").shape == (0, 4)


def test_a_robust_fit_ignores_an_outlier_on_an_exact_line():
    fit = sr.loess("y ~ x", TABLE.assign(y=TABLE.x + (TABLE.index == 7)), robust=True, degree=1)
    assert_allclose(fit.fitted, TABLE.x, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Some neighbourhoods hold too few distinct")
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3, 4, 5, 12, 60]), st.integers(1, 4), st.booleans())
def test_awkward_tables_fit_or_are_refused(seed, rows, predictors, robust):
    rng = np.random.default_rng(seed)
    table = {f"x{j}": rng.normal(size=rows).round(rng.integers(3)) for j in range(predictors)}
    table["y"] = rng.standard_cauchy(rows) * (rng.random(rows) < rng.random())
    try:
        fit = sr.loess("y ~ .", table, span=rng.choice([0.01, 0.3, 1, 3]), degree=rng.integers(3), robust=robust)
    except sr.StatregError:
        return
    assert np.isfinite(fit.predict(interval="confidence")).all(axis=None)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x", {"span": 0.05}, "Raise span to 0.13"),
        ("x", {"span": 0}, "above 0"),
        ("I(x > 0.5)", {}, "numeric"),
        ("I(0 * x)", {}, "the same"),
        ("round(x)", {"span": 0.3}, "share one point"),
        ("x + z + v + w + log(w)", {}, "1 to 4"),
    ],
)
def test_bad_input_is_named(right, options, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.loess(f"y ~ {right}", TABLE, **options)


def test_a_very_wide_span_gives_the_global_polynomial():
    fit, plain = sr.loess("y ~ x", TABLE, span=1e6, weights="w"), sr.lm("y ~ poly(x, 2)", TABLE, weights="w")
    assert_allclose(fit.fitted, plain.fitted, rtol=1e-7)
    assert fit.glance().edf == pytest.approx(3)


def test_too_few_distinct_values_warn_and_give_their_means():
    table = TABLE.assign(x=np.arange(40) % 3)
    with pytest.warns(sr.StatregWarning, match="too few distinct points"):
        fit = sr.loess("y ~ x", table)
    assert_allclose(fit.fitted, table.groupby("x").y.transform("mean"))


@pytest.mark.parametrize("seed", [29, 31])
def test_predictions_among_tied_values_are_the_fitted_values(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(np.floor(rng.beta(1.3, 2, (32, 3)) * [3, 8, 20])).add_prefix("x").assign(y=TABLE.y)
    fit = sr.loess("y ~ .", table, span=0.3, degree=0)
    assert_allclose(fit.predict(table), fit.fitted)


@pytest.mark.parametrize("span", [0.75, 2])
def test_a_fit_can_be_pickled(span):
    fit = sr.loess("y ~ x", TABLE, span=span)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(TABLE), fit.fitted)


def test_the_plot_draws_the_prediction():
    fit = sr.loess("y ~ x", TABLE)
    figure = fit.plot()
    x, y = figure.axes[0].lines[-1].get_data()
    assert_allclose(y, fit.predict({"x": x}))
    plt.close(figure)
