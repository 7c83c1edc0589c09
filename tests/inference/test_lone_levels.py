"""A level within one cluster or row has a robust error that is far too small, and so gets no test."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import statreg as sr


def firms(seed=0):
    """Noise alone. One firm is treated in the later years, and is the only one in its region."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"firm": np.repeat(np.arange(20), 8), "year": np.tile(np.arange(8), 20)})
    return table.assign(
        x=rng.normal(size=160),
        y=rng.normal(size=160),
        count=rng.poisson(4, 160),
        treated=((table["firm"] == 3) & (table["year"] > 3)).astype(int),
        region=np.select([table["firm"] == 3, table["firm"] < 10], ["c", "a"], "b"),
    )


def untested(formula, table, model=sr.lm, **options):
    with pytest.warns(sr.StatregWarning, match="within a single"):
        fit = model(formula, table, **options)
    tidy = fit.tidy().set_index("term")
    assert np.isfinite(tidy["std_error"]).all()
    assert tidy["p_value"].isna().equals(tidy["conf_low"].isna())
    return fit, tidy.index[tidy["p_value"].isna()].tolist()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x + region", ["region[T.c]"]),
        ('y ~ x + relevel(region, "c")', ["Intercept", *(f'relevel(region, "c")[T.{name}]' for name in "ab")]),
        ("y ~ x + treated", ["treated"]),
        ("y ~ x + I(1 - treated)", ["Intercept", "I(1 - treated)"]),
        ("y ~ x + treated | firm", ["treated"]),
        ("y ~ x + treated | firm + year", ["treated"]),
        ("y ~ x + I(treated > 0) | firm + year", ["I(treated > 0)[T.True]"]),
    ],
)
def test_only_what_rests_on_the_level_loses_its_test(formula, expected, unit):
    table = firms()
    assert untested(formula, table.assign(x=table["x"] * unit, y=table["y"] / unit), cluster="firm")[1] == expected


def test_the_same_holds_for_a_glm_and_for_one_row():
    assert untested("count ~ x + region", firms(), sr.glm, family="poisson", cluster="firm")[1] == ["region[T.c]"]
    assert untested("y ~ x + first", firms().assign(first=np.eye(160)[0]), vcov="HC1")[1] == ["first"]


@pytest.mark.parametrize("options", [{"vcov": "HAC"}, {"vcov": "bootstrap"}, {"vcov": "bootstrap", "cluster": "firm"}])
def test_the_same_holds_for_newey_west_and_the_bootstrap(options):
    table = firms().assign(kind=["rare", *["a", "b", "c"] * 53])
    with pytest.warns(sr.StatregWarning) as caught:
        tidy = sr.lm("y ~ x + kind", table, **options).tidy()
    assert sum("within a single" in str(warning.message) for warning in caught) == 1
    assert tidy["p_value"].isna().tolist() == [False] * 4 + [True]


def test_every_tool_withholds_it_even_when_pooled_or_loaded(tmp_path):
    fit, _ = untested("y ~ x + region", firms(), cluster="firm")
    fit.save(tmp_path / "fit")
    pooled = sr.pool([fit, untested("y ~ x + region", firms().assign(y=firms(1)["y"]), cluster="firm")[0]])
    for each in (fit, sr.load(tmp_path / "fit"), pooled):
        means = sr.emmeans(each, "region", at={"x": 0})
        assert means.tidy()["conf_low"].isna().tolist() == [False, False, True]
        assert means.pairs().tidy()["p_value"].isna().tolist() == [False, True, True]
        limits = each.predict({"x": [0, 0], "region": ["a", "c"]}, interval="confidence")
        assert limits["conf_low"].isna().tolist() == [False, True]
        with pytest.raises(sr.StatregError, match="within one cluster"):
            sr.hypothesis(each, "region[T.c] = 0")
        with pytest.warns(sr.StatregWarning, match="no Wald test for 'region'"):
            assert sr.anova(each, type=2)["p_value"][:2].isna().tolist() == [False, True]
    assert fit.with_vcov("classical").tidy().notna().all(axis=None)


@pytest.mark.parametrize("model", ["pooling", "within", "random"])
@pytest.mark.parametrize(("vcov", "term"), [("DK", "I(year == 2)"), ("HAC", "I(year == 2 & firm == 5)")])
def test_the_same_holds_for_a_panel_with_dependence_over_time(model, vcov, term):
    table = firms().eval("y = y + firm")
    fit, terms = untested(f"y ~ x + {term}", table, partial(sr.panel, index=("firm", "year"), model=model), vcov=vcov)
    assert terms == [f"{term}[T.True]"]
    assert not fit.with_vcov("classical").notes


def test_absorbing_does_not_hide_a_column_of_one_row():
    assert untested("y ~ x + first | firm", firms().assign(first=np.eye(160)[0]), vcov="HC1")[1] == ["first"]


@pytest.mark.parametrize("vcov", [None, "bootstrap"])
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (sr.rlm, "y ~ x + {}"),
        (partial(sr.rq, tau=0.31), "y ~ x + {}"),
        (sr.ordinal, "pmin(pmax(count, 3), 5) ~ x + {}"),
        (sr.multinomial, "pmin(pmax(count, 3), 5) ~ x + {}"),
        (sr.iv, "y ~ x + {0} | I(x + count / 9) + I(x + year / 9) + {0}"),
        (partial(sr.panel, index=("firm", "year"), model="random"), "I(y + own) ~ x + {}"),
    ],
)
def test_every_kind_sees_a_lone_reference_level(model, formula, vcov):
    fit = model(
        formula.format("place"), firms().eval("own = sin(firm)").assign(place=lambda t: t["region"].replace("c", "A"))
    )
    with pytest.warns(sr.StatregWarning) as caught:
        tidy = fit.with_vcov(vcov, cluster="firm", draws=vcov and 8).tidy()
    assert any("within a single" in str(warning.message) for warning in caught)
    assert tidy["p_value"].notna().tolist() == [term.endswith("x") for term in tidy["term"]]


def test_bootstrap_limits_are_withheld_too():
    with pytest.warns(sr.StatregWarning):
        limits = sr.lm("y ~ x + treated", firms()).confint("bootstrap", cluster="firm")
    assert limits["conf_low"].isna().tolist() == [False, False, True]


def test_absorbed_instruments_survive_one_treated_cluster():
    table = firms().eval("price = x + count + y")
    assert untested("y ~ treated + [price ~ x + count] | firm", table, sr.iv, cluster="firm")[1] == ["treated"]
