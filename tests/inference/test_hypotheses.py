"""Reading hypotheses, and identities among anova, hypothesis and t_test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr
from tests.contract.table import contract_table

TABLE = contract_table()
AWKWARD = TABLE.assign(g=TABLE["g"].map({"a": "0-4", "b": "5-9, or = 10", "c": ">10 (x)"}), **{"x-z": TABLE["w"]})
FIT = sr.lm("y ~ x * z + I(x^2) + g + `x-z` + poly(time, 2)", AWKWARD)


@given(st.lists(st.integers(-5, 5), min_size=10, max_size=10).filter(any))
def test_any_sum_of_coefficients_is_read_whatever_their_names(multipliers):
    text = " + ".join(f"{k} * {name}" for k, name in zip(multipliers, FIT.coef.index, strict=True))
    test = sr.hypothesis(FIT, f"{text} = 1.5")
    assert_allclose(test.estimate, FIT.coef @ multipliers)
    assert_allclose(test.statistic, (FIT.coef @ multipliers - 1.5) ** 2 / (multipliers @ FIT.vcov @ multipliers))


@pytest.mark.parametrize(
    ("text", "name"),
    [("(Intercept)", "Intercept"), ("z:x == 0", "x:z"), ("poly(time,2)2", "poly(time, 2)[2]"), ("`x-z`", "x-z")],
)
def test_other_spellings(text, name):
    assert_allclose(sr.hypothesis(FIT, text).p_value, FIT.tidy().set_index("term")["p_value"][name])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("xx = 0", "'xx'.*Did you mean 'x'"),
        ("log(x) = 0", r"'log\(x\)'"),
        ("x * z = 0", "not a linear"),
        ("x / z = 1", "not a linear"),
        ("x>0", "one-sided"),
        ("x = x", "does not restrict"),
        ("x = 1, 2 x = 3", "contradict"),
        ("__import__('os')", "not one of"),
    ],
)
def test_bad_hypotheses_are_explained(text, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.hypothesis(FIT, text)


def test_an_aliased_coefficient_is_tested_only_in_an_estimable_sum():
    with pytest.warns(sr.StatregWarning, match="Aliased"):
        fit = sr.lm("y ~ x + I(2 * x)", TABLE)
    with pytest.raises(sr.StatregError, match="aliased"):
        sr.hypothesis(fit, "I(2 * x) = 0")
    assert_allclose(sr.hypothesis(fit, "x + 2 * I(2 * x)").p_value, sr.lm("y ~ x", TABLE).tidy()["p_value"][1])


@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "unit"}])
def test_every_route_to_a_term_gives_one_test(options):
    small, large = (sr.lm(formula, TABLE, **options) for formula in ("y ~ x", "y ~ x + g"))
    by_type = [sr.anova(large, type=kind)["p_value"][1] for kind in (1, 2, 3)]
    assert_allclose([*by_type, sr.anova(small, large)["p_value"][1]], sr.hypothesis(large, "g").p_value)


def test_a_robust_sequential_test_is_of_the_slope_with_later_terms_left_out():
    fit = sr.lm("y ~ w + x", TABLE.assign(y=TABLE["y"] + 1e3 * TABLE["x"]), vcov="HC3")
    across = sr.lm("x ~ w", TABLE).coef["w"]
    assert_allclose(sr.anova(fit)["statistic"][0], sr.hypothesis(fit, f"w + {across:.17f} * x").statistic)


def test_sums_of_squares_keep_their_digits_on_a_cubic_far_from_zero():
    data = TABLE.assign(year=200 + TABLE["z"])
    raw, centred = (sr.anova(sr.lm(f"y ~ {v} + I({v}^2) + I({v}^3) + g", data)) for v in ("year", "z"))
    assert_allclose(raw["sum_sq"], centred["sum_sq"], rtol=1e-5)


def test_a_saved_fit_gives_the_same_tables(tmp_path):
    for options in ({}, {"vcov": "HC3"}):
        fit = sr.lm("y ~ x * g", TABLE, **options)
        fit.save(tmp_path / "fit")
        for kind in (1, 2, 3):
            assert_allclose(*(sr.anova(one, type=kind)["statistic"] for one in (fit, sr.load(tmp_path / "fit"))))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: sr.lm("w ~ x + g", TABLE), "response"),
        (lambda: sr.lm("count ~ x + g", TABLE, weights="weight"), "weights"),
        (lambda: sr.glm("count ~ x + g", TABLE, family="poisson"), "different kinds"),
        (lambda: sr.lm("count ~ z + g", TABLE), "not a special case"),
    ],
)
def test_fits_that_cannot_be_compared(other, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.anova(sr.lm("count ~ x", TABLE), other())


def test_the_pooled_t_test_is_the_regression_on_the_group():
    test, row = sr.t_test("y ~ event", TABLE, equal_var=True), sr.lm("y ~ event", TABLE).tidy().iloc[1]
    assert_allclose([test.statistic, test.conf_low], [-row["statistic"], -row["conf_high"]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ g", "has 3"), ("y ~ event + x", "sr.lm"), ("y - y ~ 1", "constant"), ("y ~ I(z == max(z))", "one row")],
)
def test_t_tests_that_cannot_be_done(formula, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.t_test(formula, TABLE)


def test_adjusting_a_fit_adds_a_column():
    table = sr.p_adjust(FIT, "bonferroni")
    assert_allclose(table["p_adjusted"], np.minimum(10 * table["p_value"], 1))


def test_a_level_stays_text_in_html():
    page = sr.t_test("y ~ g", TABLE.assign(g=np.where(TABLE["event"], "<script>", "b")))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("model", ["multinomial", "ordinal"])
def test_type_3_does_not_depend_on_the_coding_for_several_outcomes(model):
    tables = [sr.anova(getattr(sr, model)(f"grade ~ w * {g}", TABLE), type=3) for g in ("g", "C(g, contr.helmert)")]
    slopes = sr.anova(getattr(sr, model)("grade ~ w * C(g, contr.sum)", TABLE), type=3)
    for table in tables:
        assert_allclose(table["statistic"], slopes["statistic"], rtol=1e-4)
