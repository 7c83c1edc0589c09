"""A fit on a Dask frame is the fit on the same rows in memory."""

import subprocess
import sys
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr
from statreg.core.partitions import Partitions
from statreg.formula import survey
from tests.partitions.frames import assert_same_fit, partitioned, quietly, simulated

TABLE = simulated()
FRAME = partitioned(TABLE)


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    """So that whatever is wrongly taken from the sample shows."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 400)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + h", {}),
        ("y ~ x * h + g + factor(k) + gappy + offset(z)", {"weights": "w", "subset": "z < 4.8"}),
        ("y ~ 0 + g + z + I(2 * z)", {"weights": "w * (g != 'c')"}),
        ("log(amount) ~ scale(gappy) + poly(z, 3) + I(x / sd(x) - mean(y)) + minmax(firm)", {}),
        ("y ~ ns(x, df=4) + bs(z, df=5) + cut(firm, 3) + I(year > median(year)) + impute(gappy)", {}),
        ("y ~ relevel(g, 'd') + factor(k, labels=c('u', 'v', 'w')) + as.numeric(factor(year))", {}),
        ("y ~ C(g, contr.sum) + interaction(h, k) + winsorize(x) + I(z / mad(z))", {}),
        ("y ~ quadratic(x, h, z)", {}),
        ("y ~ . - event - firm", {}),
        ("y ~ twice(x) + g", {"context": {"twice": lambda x: 2 * x}}),
        *(("y ~ x + g + gappy", {"vcov": kind, "weights": "w"}) for kind in ("HC0", "HC1", "HC2", "HC3")),
        ("y ~ x + I(x == max(x))", {"vcov": "HC3"}),
        *(("y ~ x + g + gappy", {"cluster": by}) for by in ("firm", "firm + year", "h:year", "g")),
    ],
)
def test_linear_models(formula, options):
    found, expected = (quietly(sr.lm, formula, data, **options) for data in (FRAME, TABLE))
    assert_same_fit(found, expected)
    assert_allclose(getattr(found.unlog, "smearing", 1), getattr(expected.unlog, "smearing", 1), rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("event ~ x + g + gappy", {"family": "binomial", "cluster": "firm"}),
        ("cbind(wins, losses) ~ x + g", {"family": "binomial", "link": "probit", "vcov": "HC3"}),
        ("count ~ x + g + offset(log(z))", {"family": "poisson"}),
        ("count ~ 0 + x + z", {"family": "quasipoisson", "weights": "w"}),
        ("count ~ x + h", {"family": "negative_binomial"}),
        ("amount ~ x + h", {"family": "gamma", "link": "log", "weights": "w"}),
        ("y ~ x + h", {"weights": "w"}),
    ],
)
def test_generalised_models(formula, options):
    assert_same_fit(*(quietly(sr.glm, formula, data, **options) for data in (FRAME, TABLE)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(z) + s(gappy, k=8) + g", {"weights": "w"}),
        ("log(amount) ~ h + s(z, by=h, k=8) + s(g, bs='re') + offset(x)", {"vcov": "HC1"}),
        ("y ~ s(x, k=6) + ti(x, z, bs='ps', fx=TRUE)", {"method": "GCV"}),
    ],
)
def test_additive_models(formula, options):
    found, expected = (quietly(sr.gam, formula, data, **options) for data in (FRAME, TABLE))
    both = [fit.predict(TABLE, interval="confidence") for fit in (found, expected)]
    assert_allclose(*both, rtol=1e-8, atol=1e-8)
    assert_allclose(found.glance(), expected.glance(), rtol=1e-8)
    assert_allclose(found.column_means, expected.column_means, atol=1e-10)


def test_knots_from_a_sample_move_a_curve_by_far_less_than_its_error():
    found, expected = (sr.gam("y ~ s(z, bs='cr')", d).predict(TABLE, interval="confidence") for d in (FRAME, TABLE))
    assert (abs(found["estimate"] - expected["estimate"]) < 0.5 * expected["std_error"]).all()


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(x > 0.5) ~ x", "binomial", "Complete separation"),
        ("I(event == 'yes' | g == 'b') ~ z + g", "binomial", "Quasi-separation by 'g'"),
        ("I(count * (g != 'b')) ~ z + g", "poisson", "Quasi-separation by 'g'"),
        ("I(event == 'yes' | firm + year == 0) ~ z + I(z * (firm + year == 0))", "binomial", "Quasi-separation"),
    ],
)
def test_separation_is_not_silent(formula, family, message):
    with pytest.warns(sr.StatregWarning, match=message):
        found = sr.glm(formula, FRAME, family=family)
    expected = quietly(sr.glm, formula, TABLE, family=family)
    assert found.notes == expected.notes
    assert_allclose(found.tidy()["p_value"], expected.tidy()["p_value"], rtol=1e-5)


@pytest.mark.parametrize("order", [None, list("cahbgfed")])
def test_partitions_may_have_other_categories(order):
    table = TABLE.assign(g=pd.Categorical(TABLE["g"], order))
    shuffled = table if order is None else table.sample(frac=1, random_state=0).sort_values("g", key=lambda g: g == "c")
    frame = partitioned(shuffled, change=lambda part: part.assign(g=part["g"].cat.remove_unused_categories()))
    assert_same_fit(sr.lm("y ~ x + g", frame), sr.lm("y ~ x + g", table))


@settings(max_examples=8, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, -0.0, 1.0]), min_size=8, max_size=30), st.floats(0, 1))
def test_quantiles_are_exact(values, share):
    table = pd.DataFrame({"x": values, "y": np.arange(len(values)) ** 2.0})
    fit = quietly(sr.lm, f"I(y + quantile(x, {share:.6f})) ~ 1", partitioned(table))
    [[found]] = fit.encoder.memory.state.values()
    assert_allclose(found, np.quantile(values, float(f"{share:.6f}")), rtol=1e-12, atol=1e-9)


def test_least_squares_reads_the_data_once(monkeypatch):
    sizes, reduce = [], Partitions.reduce
    monkeypatch.setattr(Partitions, "reduce", lambda p, *a: sizes.append(p.frame.npartitions) or reduce(p, *a))
    table = simulated(20_000).sample(frac=1, random_state=0)
    assert_same_fit(sr.lm("y ~ x + g", partitioned(table)), sr.lm("y ~ x + g", table))
    assert sizes == [1, 5]


@pytest.mark.parametrize(("response", "family"), [("I(y > median_y)", "binomial"), ("exp(y / 20)", "gamma")])
def test_a_glm_takes_few_passes_and_its_null_deviance_is_not_the_samples(response, family, monkeypatch):
    passes, reduce = [], Partitions.reduce
    monkeypatch.setattr(Partitions, "reduce", lambda *given: passes.append(1) or reduce(*given))
    table = simulated(40_000)
    options = {"family": family, "link": "log" if family == "gamma" else None, "weights": "ceiling(w)"}
    fit = partial(sr.glm, f"{response} ~ x + g", context={"median_y": table["y"].median()}, **options)
    assert_same_fit(fit(partitioned(table)), fit(table))
    assert len(passes) <= (8 if family == "binomial" else 10)


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (sr.lm, "y ~ x + g + gappy", {"weights": "w"}),
        (sr.glm, "amount ~ x + g + gappy", {"family": "gamma", "link": "log"}),
        (sr.gam, "y ~ s(z) + gappy", {}),
    ],
)
def test_results_for_each_row_stay_lazy(model, formula, options):
    found, expected = (quietly(model, formula, data, **options) for data in (FRAME, TABLE))
    for result in (lambda f: f.fitted, lambda f: f.residuals("pearson"), lambda f: f.augment(), lambda f: f.predict()):
        assert isinstance(result(found), dd.Series | dd.DataFrame)
        computed = result(found).compute()
        assert computed.index.equals(result(expected).index)
        assert_allclose(computed, result(expected), rtol=1e-7, atol=1e-8)
    for fit in (found, expected):
        lazy = fit.predict(FRAME, interval="confidence")
        assert_allclose(lazy.compute(), expected.predict(TABLE, interval="confidence"), rtol=1e-7, atol=1e-8)


def test_tools_that_need_no_rows(tmp_path):
    found, expected = (sr.lm("y ~ x + g", data).with_vcov(cluster="firm") for data in (FRAME, TABLE))
    assert_same_fit(found, expected)
    assert_same_fit(found.update(". ~ . + z"), expected.update(". ~ . + z"))
    assert_allclose(*(sr.hypothesis(fit, "x = 0.3").p_value for fit in (found, expected)), rtol=1e-8)
    assert_allclose(*(sr.anova(fit, type=2)["statistic"] for fit in (found, expected)), rtol=1e-8)
    found.save(tmp_path / "fit")
    assert repr(sr.load(tmp_path / "fit")) == repr(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.lm("y ~ box_cox(z)", FRAME), "box_cox.*cannot be learnt from a Dask"),
        (lambda: sr.lm("y ~ lag(x, time=z)", FRAME), "another partition"),
        (lambda: sr.lm("y ~ f(x)", FRAME, context={"f": lambda x: x - x.mean()}), "depends on the other rows"),
        (lambda: sr.lm("y ~ x", FRAME, cluster="cut(z, 20)"), "cannot be learnt"),
        (lambda: sr.lm("y ~ x", FRAME, weights=TABLE["w"]), "must be expressions"),
        (lambda: sr.lm("y ~ gapy", FRAME), "Did you mean 'gappy'"),
        (lambda: sr.lm("y ~ x", FRAME, subset="z > 9"), "No rows are left"),
        (lambda: sr.lm("y ~ x", partitioned(TABLE[:0])), "no rows"),
        (lambda: sr.lm("y ~ log(count)", FRAME), "infinite.*one partition"),
        (lambda: sr.glm("y ~ x", FRAME, family="poisson"), "negative.*counted in a sample"),
        (lambda: sr.lm("y ~ x", FRAME, vcov="HAC"), "in memory"),
        (lambda: sr.lm("y ~ x | firm", FRAME), "in memory"),
        (lambda: sr.glm("event ~ x", FRAME, family="binomial", method="firth"), "in memory"),
        (lambda: sr.gam("count ~ s(x)", FRAME, family="poisson"), "in memory"),
        (lambda: sr.rq("y ~ x", FRAME), "in memory"),
        (lambda: sr.lasso("y ~ x", FRAME), "in memory"),
        (lambda: sr.mice(FRAME), "in memory"),
        (lambda: sr.cv(sr.lm("y ~ x", FRAME)), "in memory"),
        (lambda: sr.check(sr.lm("y ~ x", FRAME)), "in memory"),
        (lambda: sr.lm("y ~ x", FRAME).confint("bootstrap"), "in memory"),
        (lambda: sr.lm("y ~ x", TABLE).predict(FRAME[["z"]]), "no column 'x'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call()


def test_a_table_in_memory_does_not_import_dask():
    code = "import sys, statreg as sr; sr.lm('mpg ~ wt', sr.dataset('mtcars')); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
