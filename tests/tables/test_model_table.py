"""Figures are R's, from summary(lm(mpg ~ wt + factor(cyl), mtcars)) and glm(am ~ wt, binomial, mtcars)."""

import re

import numpy as np
import pandas as pd
import pytest

import statreg as sr

CARS = sr.dataset("mtcars")
FIT = sr.lm("mpg ~ wt + factor(cyl)", CARS)
LOGIT = sr.glm("am ~ wt", CARS, family="binomial")


def rows(table):
    """Each labelled row, with the cells of the row below it."""
    below = [*table.rows[1:], ("end",)]
    return {a[0]: a[1:] + (b[1:] if not b[0] else ()) for a, b in zip(table.rows, below, strict=True) if a[0]}


def test_models_stand_side_by_side():
    absorbed = sr.lm("mpg ~ wt | cyl", CARS, vcov="HC1")
    table = sr.table({"A": FIT, "B": absorbed}, stars=True, digits=2)
    assert table.header == ("", "A", "B")
    assert rows(table)["factor(cyl)[T.6]"] == ("-4.26**", "", "(1.39)", "")
    assert rows(table)["wt"][:3] == ("-3.21***", "-3.21***", "(0.75)")
    assert rows(table)["cyl effects"] == ("No", "Yes")
    assert rows(table)["Std. errors"] == ("classical", "HC1")
    assert rows(table)["R²"] == ("0.837", "0.837")


def test_keep_orders_drop_removes_and_rename_reaches_levels():
    table = sr.table(FIT, keep=["factor(cyl)", "wt"], drop=re.compile("8"), rename={"factor(cyl)": "Cylinders"})
    assert list(rows(table))[:3] == ["Cylinders: 6", "wt", "Response"]
    with pytest.raises(sr.OptionError, match="Did you mean 'wt'"):
        sr.table(FIT, keep="wtt")


def test_ratios_come_with_limits_or_an_error_on_their_own_scale():
    estimate, error = -4.023970, 1.436528
    limits = np.exp([estimate - 1.959964 * error, estimate + 1.959964 * error])
    table = sr.table([LOGIT, FIT], exponentiate=[True, False], digits=4)
    assert rows(table)["wt"][::2] == (f"{np.exp(estimate):.4f}", "[{:.4f}, {:.4f}]".format(*limits))
    assert rows(table)["Estimates"] == ("odds ratio", "coefficient")
    shown = rows(sr.table(LOGIT, exponentiate=True, show="std_error", digits=4))["wt"][1]
    assert shown == f"({np.exp(estimate) * error:.4f})"


def test_a_fit_s_warnings_travel_with_its_table():
    with pytest.warns(sr.FitWarning):
        table = sr.table(sr.lm("mpg ~ wt + I(2 * wt)", CARS))
    assert rows(table)["I(2 * wt)"] == ("aliased",)
    assert "Aliased" in table.notes[-1]


def test_sentences():
    assert FIT.sentence("wt") == "b = -3.21, 95% CI [-4.75, -1.66], t(28) = -4.25, p < 0.001"
    assert LOGIT.sentence("wt", exponentiate=True).startswith("odds ratio = 0.0179, 95% CI [0.00107, 0.299], z = -2.80")
    with pytest.raises(sr.OptionError, match="anova"):
        FIT.sentence("factor(cyl)")


def test_anova_is_a_table_too():
    assert sr.table(sr.anova(FIT), rename={"wt": "Weight"}, digits=1).rows[0][:3] == ("Weight", "1", "847.7")


def test_describe_counts_each_kind_of_column():
    data = pd.DataFrame(
        {
            "arm": ["a", "a", "a", "b", "b", None],
            "age": [1.0, 2, 6, np.nan, 5, 9],
            "sex": ["f", "m", None, "f", "f", "m"],
            "seen": pd.to_datetime(["2020-01-02", "2020-03-04", None, None, None, "2021-01-01"]),
        }
    )
    table = sr.describe(data, by="arm", digits=1)
    assert table.header == ("", "Overall", "a", "b", "arm missing")
    assert rows(table)["Rows"] == ("6", "3", "2", "1")
    assert rows(table)["Mean (SD)"] == ("4.6 (3.2)", "3.0 (2.6)", "5.0 (–)", "9.0 (–)")
    assert rows(table)["Median [Q1, Q3]"][1] == "2.0 [1.5, 4.0]"
    assert rows(table)["f"] == ("3 (60.0%)", "1 (50.0%)", "2 (100.0%)", "0 (0.0%)")
    assert rows(table)["Last"] == ("2021-01-01", "2020-03-04", "", "2021-01-01")


def test_describe_does_not_list_identifiers():
    table = sr.describe({"name": [f"person {i}" for i in range(40)]})
    assert rows(table)["Distinct values"] == ("40",)
    assert "person" not in table.to_csv()
