"""Jobs past a limit are refused before the work starts, by a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr
from statreg.core import memory
from tests.stress.frames import clean_frame


def noise(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(columns))])


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "machine_memory", lambda: 2**27)


def test_an_identifier_among_a_million_rows():
    frame = noise(1_000_000, 1).assign(id=lambda d: "u" + d.index.astype(str))
    with pytest.raises(sr.DataError, match=r"'id' has 1,000,000 levels .* identifier"):
        sr.lm("y ~ .", frame)


@pytest.mark.parametrize(("columns", "cause"), [(40, "limit of 20,000 columns"), (14, "14,913 columns, and 200 rows")])
def test_all_interactions_of_nine(columns, cause):
    with pytest.raises(sr.StatregError, match=cause):
        sr.lm("y ~ .^9", noise(200, columns))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ factor(g)", r"cross-products of 2,00\d columns"),
        ("y ~ factor(g) | x0 > 0", "40,000 rows by 2,000 columns"),
        ("y ~ ns(x0, 500)", "40,000 rows by 500 columns"),
        ("y ~ poly(x0, x1, degree = 30)", "40,000 rows by 495 columns"),
        ("y ~ poly(x0, 20):poly(x1, 20)", "40,000 rows by 400 columns"),
        ("y ~ te(cr(x0, 20), cr(x1, 20))", "40,000 rows by 400 columns"),
    ],
)
def test_more_columns_than_memory_holds(small_machine, formula, cause):
    with pytest.raises(sr.FitError, match=f"{cause} would need about .* there is 0.1 GB"):
        sr.lm(formula, noise(40_000, 2).assign(g=np.arange(40_000) % 2000))


def test_a_product_of_bases_is_refused_before_they_are_built(small_machine):
    sizes = []

    def basis(x):
        sizes.append(len(x))
        return np.tile(x.to_numpy()[:, None], 30)

    with pytest.raises(sr.FitError, match="100,000 rows by 900 columns would need"):
        sr.lm("y ~ basis(x0):basis(x1)", noise(100_000, 2), context={"basis": basis})
    assert max(sizes) < 5000


def test_a_dense_export_or_many_imputations_past_memory(small_machine):
    frame = noise(40_000, 2).assign(g=np.arange(40_000) % 400)
    with pytest.raises(sr.FitError, match="40,000 rows by 400 columns"):
        sr.lm("y ~ factor(g)", frame).to_statsmodels()
    with pytest.raises(sr.FitError, match="5,000 imputations of 4,000 gaps"):
        sr.mice(frame.assign(y=frame["y"].mask(frame.index < 4000)), m=5000)


def test_the_machine_has_some_memory():
    assert memory.machine_memory() > memory.ALWAYS_FITS


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d, fit: sr.gam("y ~ s(x, k = 1e9)", d), "k must"),
        (lambda d, fit: sr.lm("as.Date(poly(x, 2)) ~ z", d), "dates must be one column"),
        (lambda d, fit: sr.gam("y ~ 0", d), "nothing to estimate"),
        (lambda d, fit: sr.lm("y ~ poly(x, 1e9)", d), "degree must"),
        (lambda d, fit: sr.lm("y ~ bs(x, df = 1e9)", d), "df must"),
        (lambda d, fit: sr.cv(fit, folds=10**9), "folds need as many rows"),
        (lambda d, fit: sr.cv(fit, repeats=10**9), "repeats must"),
        (lambda d, fit: sr.learning_curve(fit, repeats=10**9), "repeats must"),
        (lambda d, fit: sr.mice(d, m=10**9), "m must"),
        (lambda d, fit: fit.confint(method="bootstrap", draws=10**9), "draws must"),
        (lambda d, fit: sr.slopes(fit, "x", draws=10**9), "draws must"),
        (lambda d, fit: sr.learner("y ~ x", d, "svr").importance(repeats=10**9), "repeats must"),
        (lambda d, fit: sr.lm("y ~ I(x * 1e-200)", d), "too small to square"),
        (lambda d, fit: sr.lm("I(y * 1e200) ~ x", d), "too large to square"),
        (lambda d, fit: sr.lm("target_mean(g) ~ x", d), "made from the response"),
        (lambda d, fit: sr.lm('y ~ poly(x, 2, raw = "no")', d), "raw must be TRUE or FALSE"),
        (lambda d, fit: fit.tidy(exponentiate="no"), "exponentiate must be True or False, not 'no'"),
        (lambda d, fit: sr.describe(d, columns=3), "columns must be a list of strings"),
        (lambda d, fit: sr.cv(fit, time=1.5), "time must name a column"),
        (lambda d, fit: sr.read("~$locked.xlsx"), "no such file"),
    ],
)
def test_an_argument_out_of_range_or_of_the_wrong_type(call, cause):
    frame = clean_frame()
    with pytest.raises(sr.StatregError, match=cause):
        call(frame, sr.lm("y ~ x", frame))


def test_an_index_of_names_serves_as_a_list():
    frame = clean_frame()
    by_index, by_list = (sr.correlate(frame, columns=names) for names in (pd.Index(["x", "z"]), ["x", "z"]))
    assert repr(by_index) == repr(by_list)
