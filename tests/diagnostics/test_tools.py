import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statreg as sr
from tests.contract.table import contract_table

TABLE = contract_table()


@settings(max_examples=15)
@given(st.floats(-6, 6), st.floats(-1e5, 1e5))
def test_units_and_origins_do_not_matter(power, origin):
    moved = TABLE.assign(x=(TABLE.x + origin) * 10**power, y=(TABLE.y - origin) * 10**-power)
    plain, other = (sr.lm("y ~ x + z + g", table) for table in (TABLE, moved))
    for test in (sr.breusch_pagan, sr.white, sr.durbin_watson, sr.breusch_godfrey, sr.reset, sr.outlier_test):
        assert test(other).p_value == pytest.approx(test(plain).p_value, rel=1e-6)
    np.testing.assert_allclose(sr.vif(other).vif, sr.vif(plain).vif)


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(2, 40), st.floats(0, 0.6))
def test_correlate_agrees_with_pandas_through_ties_and_gaps(seed, rows, gaps):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, [2, 5, 1000, 1000], (rows, 4)) + 0.1, columns=list("abcd"))
    table = table.mask(rng.random(table.shape) < [gaps, gaps, gaps, 0])
    pairs = sr.correlate(table)
    for method in ("pearson", "spearman"):
        np.testing.assert_allclose(pairs[method], table.corr(method).to_numpy()[np.triu_indices(4, 1)], atol=1e-10)


def test_correlate_keeps_its_digits_when_the_shared_rows_are_a_narrow_band():
    table = {"a": [1e12, 1.0, 2.0, 4.0], "b": [np.nan, 1.0, 2.0, 4.0]}
    assert sr.correlate(table).pearson[0] == pytest.approx(1)


def test_correlate_flags_duplicates_curves_and_outliers():
    rng = np.random.default_rng(0)
    x, apart, other = rng.normal(size=(3, 500))
    apart[0] = other[0] = 40
    table = {"x": x, "copy": x + rng.normal(0, 0.05, 500), "bent": np.exp(2 * x), "apart": apart, "other": other}
    flags = sr.correlate(table | {"text": ["a"] * 500}).set_index(["first", "second"]).flag
    expected = {("x", "copy"): "near-duplicate", ("x", "bent"): "curve", ("copy", "bent"): "curve"}
    assert flags[flags != ""].to_dict() == expected | {("apart", "other"): "outliers"}


@pytest.mark.parametrize("far", [17, 25, 100])
def test_correlate_flags_a_sign_that_one_row_reverses(far):
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    (pair,) = sr.correlate({"x": [*x, far], "y": [*(noise / 2 - x), far]}).itertuples()
    assert pair.spearman < -0.7 and pair.pearson > 0.3 and pair.flag == "outliers"


def test_dfbetas_is_the_change_on_leaving_a_row_out():
    fit, without = sr.lm("y ~ x + g", TABLE), sr.lm("y ~ x + g", TABLE.iloc[1:])
    errors = np.sqrt(np.diag(fit.vcov)) * without.glance().sigma / fit.glance().sigma
    np.testing.assert_allclose(sr.dfbetas(fit).iloc[0], (fit.coef - without.coef) / errors)
    assert list(sr.dfbetas(fit, "x")) == ["x"]


def test_absorbed_effects_give_the_numbers_of_their_dummies():
    absorbed, dummies = sr.lm("y ~ x + z | unit", TABLE), sr.lm("y ~ x + z + factor(unit)", TABLE)
    np.testing.assert_allclose(sr.dfbetas(absorbed), sr.dfbetas(dummies, ["x", "z"]), atol=1e-8)
    assert sr.reset(absorbed).p_value == pytest.approx(sr.reset(dummies).p_value)


def test_an_aliased_term_has_an_infinite_vif():
    with pytest.warns(sr.FitWarning, match="Aliased"):
        fit = sr.lm("y ~ x + z + I(x + z)", TABLE)
    with pytest.warns(sr.FitWarning, match="left out"):
        assert sr.vif(fit).vif.tolist() == pytest.approx([*sr.vif(sr.lm("y ~ x + z", TABLE)).vif, np.inf])
    assert sr.condition_number(fit) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.normality(sr.glm("event ~ x", TABLE, family="binomial")), "no normal errors"),
        (lambda: sr.breusch_pagan(sr.glm("count ~ x", TABLE, family="poisson")), "overdispersion"),
        (lambda: sr.overdispersion(sr.glm("event ~ x", TABLE, family="binomial")), "several trials"),
        (lambda: sr.breusch_pagan(sr.lm("y ~ 1", TABLE)), "predictor that varies"),
        (lambda: sr.breusch_pagan(sr.lm("y ~ x", TABLE), by="zz"), "no column 'zz'"),
        (lambda: sr.white(sr.lm("y ~ factor(unit) * x + factor(time) * z", TABLE)), "breusch_pagan"),
        (lambda: sr.reset(sr.lm("y ~ g", TABLE)), "nothing to test"),
        (lambda: sr.reset(sr.lm("y ~ x", TABLE), power=1), "power"),
        (lambda: sr.durbin_watson(sr.lm("y ~ x | unit", TABLE)), "absorbed|does not apply"),
        (lambda: sr.breusch_godfrey(sr.lm("y ~ x", TABLE), order=500), "order"),
        (lambda: sr.normality(np.arange(5001.0), "shapiro"), "anderson"),
        (lambda: sr.normality(TABLE), "one column"),
        (lambda: sr.vif(TABLE), "fitted model"),
        (lambda: sr.dfbetas(sr.lm("y ~ x", TABLE), "xx"), "Did you mean 'x'"),
        (lambda: sr.correlate(TABLE, ["x", "g"]), "'g' does not hold numbers"),
        (lambda: sr.correlate(TABLE[["x", "g"]]), "from 2"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call()
