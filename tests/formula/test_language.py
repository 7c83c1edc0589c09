"""Syntax, safety, limits, and the functions that R's random formulas do not reach."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr
from statreg.formula.parser import parse
from statreg.formula.scope import Memory, Scope
from statreg.formula.terms import expand, parse_formula, update_formula
from statreg.formula.values import as_numbers
from tests.formula.random_formulas import table

TABLE = table()
SMALL = pd.DataFrame(
    {
        "x": [1.0, np.nan, 3.0],
        "g": ["a", "b", None],
        "day": pd.to_datetime(["2024-02-29", None, "2023-12-31"]),
        "size": pd.Categorical(["small", "large", "medium"], ["small", "medium", "large"], ordered=True),
    }
)
NA = np.nan


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("-x^2", [-1, NA, -9]),
        ("2^-x", [0.5, NA, 0.125]),
        ("2^x^2", [2, NA, 512]),
        ("x ** 2 - -1", [2, NA, 10]),
        ("-x %% 2", [1, NA, 1]),
        ("!x > 2", [1, NA, 0]),
        ("x > 2 | TRUE", [1, 1, 1]),
        ("x > 2 & FALSE", [0, 0, 0]),
        ("x > 2 | g == 'a'", [1, NA, 1]),
        ("x %in% c(1, NA)", [1, 1, 0]),
        ("g %in% ['b']", [0, 1, 0]),
        ("size >= 'medium'", [0, 1, 1]),
        ("pmin(x, 2, na.rm = TRUE)", [1, 2, 2]),
        ("round(x * 0.15, 1)", [0.1, NA, 0.4]),
        ("np.maximum(x, np.pi)", [np.pi, NA, np.pi]),
        ("year(day) + month(day) / 100", [2024.02, NA, 2023.12]),
        ("day(day) * 10 + weekday(day)", [294, NA, 317]),
        ("day >= '2024-01-01'", [1, NA, 0]),
        ("day - as.Date('2023-12-01')", [90, NA, 30]),
        ("as.numeric(size)", [1, 3, 2]),
        ("standardize(x)", [-1, NA, 1]),
    ],
)
def test_expressions(expression, values):
    with np.errstate(all="ignore"):
        assert_allclose(as_numbers(Scope(SMALL, Memory()).column(parse(expression))), values)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + * z", "y ~ x \\+ \\* z\n {12}\\^"),
        ("y ~ log(x", "never closed"),
        ("y ~ two words", "backticks"),
        ("y ~ d$x", "column alone"),
        ("y + x", "needs one '~'"),
        ("y ~ x + 2", "cannot be a term"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ gapy", "Did you mean 'gappy'"),
        ("y ~ lg(z)", "Did you mean 'log'"),
        ("y ~ log(g)", r"In log\(g\): numbers are needed"),
        ("y ~ log(z, bass = 2)", "no argument 'bass'"),
        ("y ~ I(k == c(1, 2))", "%in%"),
        ("y ~ relevel(factor(k + 1), 3)", "Quote the level"),
        ("y ~ (1 | g)", "lmer"),
        ("y ~ np.load('a')", "not a formula function"),
        ("y ~ np.add(x, z, y)", "too many arguments"),
        ("y ~ x.__class__", "no column"),
        ("y ~ eval('1')", "not a formula function"),
        ("y ~ I(x + TABLE)", "no column 'TABLE'"),
        ("y ~ " + "(" * 101 + "x" + ")" * 101, "over 100 deep"),
        ("y ~ " + "-" * 5000 + "x", "over 100 deep"),
        ("y ~ (" + " + ".join(f"I(x + {i})" for i in range(60)) + ")^9", "20,000 columns"),
        ("y ~ " + " * ".join(f"I(x + {i})" for i in range(40)), "20,000 columns"),
        ("y ~ " + ":".join(f"factor(k + {i})" for i in range(9)), "20,000 columns"),
        ("y ~ I(k %in% 1:1e12)", "at most"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(formula, message):
    with pytest.raises(sr.FormulaError, match=message):
        sr.lm(formula, TABLE)


def test_the_limits_leave_room():
    deep = sr.lm("y ~ " + "abs(0 + " * 100 + "z" + ")" * 100, TABLE)
    assert_allclose(deep.coef, sr.lm("y ~ z", TABLE).coef)
    assert len(expand(parse_formula("y ~ " + " + ".join(f"x{i}" for i in range(5000)))).terms) == 5000


def test_names():
    fit = sr.lm("y ~ `two words` + x:f + flag + poly(z, 2) + C(g, Sum)", TABLE)
    assert list(fit.coef.index) == [
        *["Intercept", "two words", "flag[T.True]", "poly(z, 2)[1]", "poly(z, 2)[2]"],
        *["C(g, Sum)[S.p]", "C(g, Sum)[S.q]", "x:f[B]", "x:f[a]"],
    ]


@pytest.mark.parametrize("name", ["(lag time)", "(cluster id)", "(time)", "(groups)", "(folds)", "(weights in kg)"])
def test_a_dot_takes_a_column_named_in_brackets(name):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["y", "x", name])
    fit = sr.lm("y ~ .", data, weights=np.arange(1, 21), cluster=np.arange(20) % 10)
    assert fit.coef.index.tolist() == fit.update(". ~ .").coef.index.tolist() == ["Intercept", "x", name]


def test_quadratic_squares_only_what_can_curve():
    fit = sr.lm("y ~ quadratic(x + f + I(1 * flag))", TABLE)
    assert_allclose(fit.fitted, sr.lm("y ~ (x + f + flag)^2 + I(x^2)", TABLE).fitted)
    assert len(fit.update(". ~ . + z").coef) == len(fit.coef) + 1


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a * b", ". ~ . - a:b", "y ~ a + b"),
        ("y - 1 ~ a - 1", "log(.) ~ .:b", "log(y - 1) ~ a:b - 1"),
        ("y - 1 ~ a", ". * 2 ~ 1", "(y - 1) * 2 ~ 1"),
        ("y ~ a | firm", "~ . + b", "y ~ a + b | firm"),
        ("y ~ a + (a | g) + offset(w)", ". ~ . - a", "y ~ (a | g) + offset(w)"),
    ],
)
def test_update(old, change, new):
    assert update_formula(parse_formula(old), change) == new


PIECES = st.sampled_from(
    [*"xzgfk.01()(),+-*/:^|&!~=<[]", "2.5", "'p'", "%in%", "TRUE", "NA", "NULL", "`", "flag", "gappy"]
    + [
        f"{name}("
        for name in [
            "log",
            "poly",
            "factor",
            "C",
            "I",
            "c",
            "ifelse",
            "scale",
            "relevel",
            "cbind",
            "offset",
            "pmin",
            "year",
            "seq",
            "quantile",
        ]
    ]
)


@settings(max_examples=400)
@given(st.lists(PIECES, max_size=9).map(" ".join))
@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
def test_any_text_gives_a_fit_or_our_error(text):
    with contextlib.suppress(sr.StatregError):
        node = parse(text)
        assert parse(node.text).text == node.text
        assert sr.lm(f"y ~ {text}", TABLE).nobs > 0


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("y ~ impute(.) - note", "y ~ impute(a) + impute(b)"),
        ("y ~ impute(.) - impute(note) - b + log(b)", "y ~ impute(a) + log(b)"),
        (
            "log(y) ~ (scale(impute(., 'mean')) - note)^2",
            "log(y) ~ scale(impute(a, 'mean')) * scale(impute(b, 'mean'))",
        ),
    ],
)
def test_a_dot_within_a_call_gives_a_term_for_each_column(short, long, tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 3)), columns=["y", "a", "b"])
    data = data.assign(a=data["a"].mask(data.index < 5), note=["kept out", None] * 20)
    fit, expected = sr.lm(short, data), sr.lm(long, data)
    assert fit.nobs == 40 and fit.coef.equals(expected.coef) and fit.update("~ .").coef.equals(expected.coef)
    assert sr.cv(fit).rmse == sr.cv(expected).rmse and sr.step(fit).terms == sr.step(expected).terms
    fit.save(tmp_path / "fit")
    assert sr.load(tmp_path / "fit").predict(data[["a", "b"]]).equals(expected.predict(data))
