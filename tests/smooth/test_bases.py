import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pygam.terms import SplineTerm

import statreg as sr
from statreg.formula.smooth_bases import cubic_spline, p_spline

RNG = np.random.default_rng(0)
DAYS = np.sort(RNG.choice(900, 120, replace=False))
TABLE = pd.DataFrame({"x": DAYS * 1.0, "date": pd.Timestamp("1970-01-01") + pd.to_timedelta(DAYS, "D")})
TABLE["y"] = np.sin(TABLE.x / 60) + RNG.normal(size=120)
TERMS = [
    "bs({}, df=6)",
    "ns({}, 4)",
    "cut({}, 4)",
    "cr({}, df=5, constraints='center')",
    "cc({}, df=5, constraints='center')",
    "piecewise({}, c(300, 600))",
    "piecewise({}, 450.5, degree=2, continuity=-1)",
    "rbf({}, 5)",
    "fourier({}, 365.25, 2)",
]


@pytest.mark.parametrize("term", TERMS)
def test_dates_count_as_days_and_new_rows_reuse_the_knots(term):
    fit = sr.lm(f"y ~ {term.format('date')}", TABLE)
    assert_allclose(fit.fitted, sr.lm(f"y ~ {term.format('x')}", TABLE).fitted, atol=1e-9)
    new = TABLE.iloc[[5, 6, 7]].assign(date=lambda d: d.date.where(d.index != 6))
    assert_allclose(fit.predict(new), [fit.fitted[5], np.nan, fit.fitted[7]])


def test_knots_may_be_written_as_dates():
    dated = sr.lm("y ~ ns(date, knots=c('1971-01-01', '1972-01-01'))", TABLE)
    assert_allclose(dated.coef, sr.lm("y ~ ns(x, knots=c(365, 730))", TABLE).coef)


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=6, include_intercept=True, lower_bound=-5)",
        "cr(x, df=5)",
        "cc(x, knots=[100, 500], upper_bound=1000)",
        "te(cr(x, df=3), cc(y, df=3), constraints='center')",
    ],
)
def test_patsy_spellings_give_patsy_columns(term):
    design = sr.lm(f"I(x * y) ~ 0 + {term}", TABLE).training.design.dense()
    assert_allclose(design, patsy.dmatrix(f"0 + {term}", TABLE), atol=1e-12)


def test_intervals_are_named_as_in_r():
    fit = sr.lm("y ~ 0 + cut(x, c(0, 100.04, 2000), include.lowest=TRUE)", TABLE)
    assert [name.split(")[")[1][:-1] for name in fit.coef.index] == ["[0,100]", "(100,2e+03]"]


def test_a_wave_seen_only_at_its_zeros_is_aliased():
    with pytest.warns(sr.StatregWarning, match="sin2"):
        fit = sr.lm("y ~ fourier(x, 4, 2)", TABLE)
    assert_allclose(fit.fitted, TABLE.groupby(TABLE.x % 4).y.transform("mean"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, df=2)", "df must be a whole number from 3"),
        ("bs(x, knots=5000)", "within the boundary"),
        ("ns(pmin(x, 200), 4)", "tied"),
        ("ns(0 * x, 2)", "constant"),
        ("cut(x, c(1, 1, 2))", "not distinct"),
        ("cr(x)", "df or knots"),
        ("te(x, y)", "sr.gam"),
        ("s(x)", "sr.gam"),
        ("rbf(x, 5, 0)", "positive"),
        ("fourier(x, 'year')", "for dates"),
        ("piecewise(x, 100, continuity=1)", "continuity"),
    ],
)
def test_bad_arguments_are_named(term, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.lm(f"y ~ {term}", TABLE)


@settings(max_examples=15)
@given(st.integers(4, 30), st.floats(-1e3, 1e3), st.floats(0.1, 1e4))
def test_pieces_equal_the_libraries_bases_within_and_beyond_the_knots(k, low, span):
    x = low + span * np.linspace(-0.5, 1.5, 2100)
    edges = [low - span / 1000, low + span * 1.001]
    expected = SplineTerm(0, n_splines=k, edge_knots=edges).build_columns(x[:, None]).toarray()
    assert_allclose(p_spline(low, low + span, k).pieces(x), expected, atol=1e-6)
    knots = low + span * np.linspace(0, 1, k) ** 1.5
    for cyclic, basis in ((False, patsy.cr), (True, patsy.cc)):
        expected = basis(x, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
        assert_allclose(cubic_spline(knots, cyclic=cyclic).pieces(x), expected, atol=1e-6)
