import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr
from tests.conformance.suite import r_data
from tests.contract.table import contract_table

TABLE = contract_table()


@given(st.integers(-100, 100), st.floats(-1e5, 1e5), st.integers(-100, 100))
def test_units_and_origin_change_no_test(power, origin, response_power):
    moved = TABLE.assign(x=(TABLE.x + origin) * 10.0**power, y=TABLE.y * 10.0 ** (response_power // 3))
    fits = [sr.lm("y ~ x + z * g", data, vcov="HC3").tidy() for data in (TABLE, moved)]
    assert_allclose(fits[1].statistic[1:], fits[0].statistic[1:], rtol=1e-7)


@given(st.integers(0, 999))
def test_whole_weights_give_the_estimates_of_repeated_rows(seed):
    counts = np.random.default_rng(seed).integers(0, 4, len(TABLE))
    repeated = TABLE.iloc[np.repeat(np.arange(len(TABLE)), counts)]
    assert_allclose(sr.lm("y ~ x * g", TABLE, weights=counts).coef, sr.lm("y ~ x * g", repeated).coef, rtol=1e-9)


def test_large_residuals_cost_no_digits():
    """Fourth differences of any vector are orthogonal to every cubic, so the exact coefficients are all 1."""
    x = np.arange(21.0)
    noise = np.diff(np.pad(np.random.default_rng(0).integers(-(10**7), 10**7, 17), 4), 4)
    fit = sr.lm("y ~ x + I(x^2) + I(x^3)", {"x": x, "y": 1 + x + x**2 + x**3 + noise})
    assert_allclose(fit.coef, 1, rtol=1e-8)


def test_limits_hold_their_digits_far_from_the_origin():
    near, far = TABLE.assign(t=TABLE.time), TABLE.assign(t=TABLE.time + 2000)
    limits = [sr.lm("y ~ t + I(t^2)", d, cluster="unit").predict(d, interval="confidence") for d in (near, far)]
    assert_allclose(limits[1], limits[0], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
        pa.Table.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: d.astype(object),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.assign(g=pd.arrays.ArrowExtensionArray(pa.array(d.g).dictionary_encode())),
    ],
)
def test_any_table_gives_the_same_fit(convert):
    data = TABLE[["y", "x", "g", "unit"]].assign(
        x=TABLE.x.mask(TABLE.w > 1.5), flag=(TABLE.w > 0).astype("boolean").mask(TABLE.z > 8.5)
    )
    data = data.sort_values("g").assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE["count"], "D"))
    formula = "y ~ x + g + flag + day + factor(unit %% 3)"
    fit, reference = sr.lm(formula, convert(data)), sr.lm(formula, data)
    pd.testing.assert_series_equal(fit.coef, reference.coef)
    assert_allclose(fit.predict(convert(data)), reference.predict(data))


def test_edits_to_arrays_in_a_dict_do_not_reach_the_fit():
    columns = {"y": TABLE.y.to_numpy(copy=True), "x": TABLE.x.to_numpy(copy=True)}
    weights = TABLE.weight.to_numpy(copy=True)
    fit = sr.lm("y ~ x", columns, weights=weights)
    columns["x"][:], weights[:] = 0, 1
    assert_allclose(fit.augment(), sr.lm("y ~ x", TABLE, weights="weight").augment())


def test_long_codes_stay_distinct():
    data = TABLE.assign(code=2**60 + TABLE.unit % 3)
    assert_allclose(sr.lm("y ~ factor(code)", data).predict(data), sr.lm("y ~ factor(unit %% 3)", data).fitted)


def test_the_original_scale_smears_the_mean_but_not_the_prediction_limits():
    fit = sr.lm("log(positive) ~ x", TABLE)
    logged = fit.predict(TABLE, interval="prediction")
    original = fit.predict(TABLE, interval="prediction", scale="original")
    assert_allclose(original.estimate, np.exp(logged.estimate) * np.exp(fit.residuals()).mean())
    assert_allclose(original.conf_high, np.exp(logged.conf_high))
    other_base = sr.lm("log10(positive) ~ x", TABLE).predict(TABLE, scale="original")
    assert_allclose(other_base, original.estimate)
    assert_allclose(sr.lm("log(count + 1) ~ 1", TABLE).predict(TABLE, scale="original"), TABLE["count"].mean())


def test_an_empty_cell_has_no_prediction():
    with pytest.warns(sr.FitWarning, match="not estimated"):
        fit = sr.lm("mpg ~ factor(cyl) * factor(gear)", r_data("mtcars"))
    with pytest.warns(sr.FitWarning, match="NaN for 1 row"):
        predicted = fit.predict({"cyl": [8, 8], "gear": [4, 5]})
    assert_allclose(predicted, [np.nan, 15.4])


def test_array_weights_must_be_given_again_for_prediction_limits():
    fit = sr.lm("y ~ x", TABLE, weights=TABLE.weight.to_numpy())
    with pytest.raises(sr.OptionError, match="weights="):
        fit.predict(TABLE, interval="prediction")
    expected = sr.lm("y ~ x", TABLE, weights="weight").predict(TABLE, interval="prediction")
    assert_allclose(fit.predict(TABLE, interval="prediction", weights=TABLE.weight), expected)


def test_the_summary_counts_dropped_rows_and_escapes_names():
    data = r_data("airquality").rename(columns={"Solar.R": "<b>sun</b>"})
    with pytest.warns(sr.DataWarning, match="42 of 153"):
        summary = sr.lm("Ozone ~ `<b>sun</b>`", data).summary()
    assert "111 used of 153; 42 dropped for missing values (Ozone 37, <b>sun</b> 7)" in " ".join(str(summary).split())
    assert "<b>sun" not in summary._repr_html_()


def test_statsmodels_gets_the_right_fit_in_huge_units():
    fit = sr.lm("y ~ x + z", TABLE.assign(x=TABLE.x * 1e16))
    results = fit.to_statsmodels()
    assert_allclose(results.tvalues, sr.lm("y ~ x + z", TABLE).tidy().statistic)
    assert results.df_resid == len(TABLE) - 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: sr.lm("y ~ x", d.assign(x=np.nan)), "No rows are left.*x 240"),
        (lambda d: sr.lm("y ~ x", d, subset="x > 99"), "subset 'x > 99'"),
        (lambda d: sr.lm("y ~ x", d, subset="x"), "true or false"),
        (lambda d: sr.lm("y ~ x", d[:0]), "no rows"),
        (lambda d: sr.lm("y ~ I(1 / time)", d), "infinite in 30 rows"),
        (lambda d: sr.lm("y ~ I(x * 1e200)", d), "Rescale"),
        (lambda d: sr.lm("g ~ x", d), "must be numeric"),
        (lambda d: sr.lm("y ~ id", d.assign(id=[f"id{i}" for i in range(len(d))])), "identifier"),
        (lambda d: sr.lm("y ~ x", d.assign(x=d.x.astype(str))), "numbers as text"),
        (lambda d: sr.lm("y ~ x", d.assign(x=d.unit.astype(str) + " kg")), "mostly numbers"),
        (lambda d: sr.lm("y ~ x", d, weights=[1, 2]), "240 rows"),
        (lambda d: sr.lm("y ~ x", d, weights=d.weight.reset_index(drop=True)), "aligned on its index"),
        (lambda d: sr.lm("y ~ x", d, weights="0 * x"), "all zero"),
        (lambda d: sr.lm("y ~ x", d, weigths="x"), "Did you mean 'weights'"),
        (lambda d: sr.lm("y ~ x", d, vcov="HC9"), "HC3"),
        (lambda d: sr.lm("y ~ x", d.to_numpy()), "not a ndarray"),
        (lambda d: sr.lm("y ~ x", "absent.csv"), "absent.csv"),
        (lambda d: sr.lm("y ~ x", pd.concat([d, d.x], axis=1)), "2 columns named 'x'"),
        (lambda d: sr.lm("y ~ 0", d).to_statsmodels(), "no coefficients"),
        (lambda d: sr.lm("y ~ x", d).tidy(level=95), "between 0 and 1"),
        (lambda d: sr.lm("y ~ x", d).predict({"x": ["high"]}), "held numbers"),
        (lambda d: sr.lm("y ~ x", d).predict(d, scale="original"), "logged response"),
    ],
)
def test_bad_input_gets_its_cause(call, cause):
    with pytest.raises(sr.StatregError, match=cause):
        call(TABLE)


def test_a_function_that_looks_across_rows_cannot_predict_others():
    fit = sr.lm("y ~ centred(x)", TABLE, context={"centred": lambda x: x - x.mean()})
    assert_allclose(fit.predict(TABLE), fit.fitted)
    with pytest.raises(sr.FormulaError, match="depends on the other rows"):
        fit.predict(TABLE[:5])
    learnt = sr.lm("y ~ less(x, mean(x))", TABLE, context={"less": lambda x, centre: x - centre})
    assert_allclose(learnt.predict(TABLE[:5]), fit.fitted[:5])


def test_weights_may_name_any_column_and_rows_may_be_records():
    fit = sr.lm("y ~ x", TABLE.rename(columns={"weight": "the weight"}), weights="the weight")
    assert_allclose(fit.predict([{"x": 0}]), sr.lm("y ~ x", TABLE, weights="weight").coef["Intercept"])


def test_a_summary_joins_a_formulas_lines_and_has_no_empty_table():
    fit = sr.lm("mpg ~ 1\n    | cyl", sr.dataset("mtcars"))
    assert "mpg ~ 1 | cyl" in str(fit.summary()) and "Estimate" not in str(fit.summary())
    assert "mpg ~ 1 | cyl" in str(sr.cv(fit, 2))


def test_rows_are_estimable_exactly_where_their_cell_was_seen():
    """With many empty cells, whose directions are tested in mixtures."""
    grid = pd.MultiIndex.from_product([list("abcdef"), list("uvwxyz")], names=["f", "g"]).to_frame(index=False)
    rng = np.random.default_rng(0)
    seen = (rng.random(36) < 0.5) | (grid.f == "a") | (grid.g == "u")
    data = pd.concat([grid[seen]] * 3).assign(y=lambda d: rng.normal(size=len(d)))
    with pytest.warns(sr.FitWarning):
        predicted = sr.lm("y ~ f * g", data).predict(grid)
    assert (~seen).sum() > 8
    assert_allclose(predicted, data.groupby(["f", "g"]).y.mean().reindex(pd.MultiIndex.from_frame(grid)))
