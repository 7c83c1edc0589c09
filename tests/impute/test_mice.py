"""What imputation promises about the completed tables."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr


def numbers(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    z, noise, error = rng.normal(size=(3, rows))
    table = pd.DataFrame({"x": z + noise, "z": z})
    return table.assign(y=table.x + z + error), rng


def blanked(table, rng, names, share=0.3):
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < share) for name in names})


def logged(imputed, column):
    return " ".join(imputed.log.event[imputed.log.column == column])


def every_type(rows, rng):
    codes = rng.integers(3, size=rows)
    words = np.array(["low", "middle", "high"])[codes]
    days = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(rng.integers(900, size=rows), "D")
    columns = {
        "double": rng.normal(size=rows),
        "single": rng.normal(size=rows).astype("float32"),
        "whole": pd.array(rng.integers(9, size=rows), "UInt8"),
        "huge": pd.array(2**60 + 1001 * rng.integers(9, size=rows), "Int64"),
        "arrow": pd.array(rng.normal(size=rows), "double[pyarrow]"),
        "truth": pd.array(np.arange(rows) % 2 == 0, "boolean"),
        "text": pd.array(words, "str"),
        "objects": pd.Series(rng.permutation(words), dtype=object),
        "ordered": pd.Categorical(rng.permutation(words), ["none", "low", "middle", "high"], ordered=True),
        "coded": pd.Categorical(rng.integers(3, size=rows)),
        "stamp": days,
        "day": [datetime.date(2020, 1, 1 + int(day)) for day in rng.integers(20, size=rows)],
        "lapse": pd.to_timedelta(rng.integers(99, size=rows), "h"),
        "money": [decimal.Decimal(int(cents)) / 100 for cents in rng.integers(999, size=rows)],
    }
    return pd.DataFrame(columns).set_axis(rng.integers(rows, size=rows))


@settings(max_examples=12, deadline=None)
@given(st.integers(12, 60), st.integers(0, 999), st.sampled_from([None, "normal", "stochastic"]))
def test_observed_cells_types_and_index_come_back(rows, seed, method):
    rng = np.random.default_rng(seed)
    table = every_type(rows, rng)
    table = blanked(table, rng, table.columns, 0.2)
    before = table.copy(deep=True)
    for completed in sr.mice(table, m=2, iterations=2, method=method).completed:
        assert not completed.isna().to_numpy().any()
        assert completed.dtypes.equals(table.dtypes) and completed.index.equals(table.index)
        for name in table:
            known = table[name].notna().to_numpy()
            assert completed[name][known].tolist() == table[name][known].tolist()
            assert method or set(completed[name]) == set(table[name][known])
    pd.testing.assert_frame_equal(table, before)


def test_defaults_follow_the_type():
    rng = np.random.default_rng(0)
    table = blanked(
        every_type(80, rng)[["double", "truth", "text", "ordered"]], rng, ["double", "truth", "text", "ordered"]
    )
    assert sr.mice(table, m=1, iterations=1).tidy().method.tolist() == ["pmm", "logistic", "multinomial", "ordinal"]


def test_the_seed_alone_decides_the_result():
    table = blanked(*numbers(), ["x", "z"])
    one, two, other = (sr.mice(table, m=3, seed=s, n_jobs=n).long() for s, n in [(1, 1), (1, 2), (2, 1)])
    assert one.equals(two) and not one.equals(other)


@pytest.mark.parametrize("method", ["pmm", "normal", "stochastic", "forest"])
def test_each_method_keeps_the_spread_and_the_correlation(method):
    full, rng = numbers(2000)
    table = blanked(full, rng, ["x"], 0.5)
    drawn = sr.mice(table, m=1, method=method).completed[0][table.x.isna()]
    # x has variance 2, y has 6, and their covariance is 3.
    assert drawn.x.var() == pytest.approx(2, rel=0.12)
    assert drawn.x.corr(drawn.y) == pytest.approx(3 / 12**0.5, abs=0.04)


@pytest.mark.parametrize("method", ["ordinal", "multinomial", "forest", "pmm"])
def test_each_method_keeps_a_factor_related_to_the_rest(method):
    full, rng = numbers(2000)
    full["grade"] = pd.cut(full.pop("x"), [-9, -1, 1, 9], labels=["c", "a", "b"])
    table = blanked(full, rng, ["grade"], 0.5)
    means = sr.mice(table, m=1, method={"grade": method}).completed[0].groupby("grade").y.mean()
    assert_allclose(means, full.groupby("grade").y.mean(), atol=0.15)


@pytest.mark.parametrize("options", [{}, {"method": "normal"}, {"method": "forest"}, {"model": "y ~ x * z"}])
def test_bounds_hold_without_piling_up_at_the_edge(options):
    table = blanked(*numbers(), ["x"])
    drawn = sr.mice(table, m=2, iterations=2, bounds={"x": (0, 1.5)}, **options).completed[0].x[table.x.isna()]
    assert drawn.between(0, 1.5, inclusive="neither").all()


def test_derived_columns_stay_consistent():
    table, rng = numbers()
    table = blanked(table.assign(total=table.x + table.z**2), rng, ["x", "z"])
    table["total"] = table.total.mask(table.x.isna() | table.z.isna())
    derived = {"large": "total > 1", "total": "x + z^2"}
    for completed in sr.mice(table, m=2, derived=derived, indicators=["x"]).completed:
        assert_allclose(completed.total, completed.x + completed.z**2)
        assert completed.large.tolist() == (completed.total > 1).tolist()
        assert completed.x_missing.equals(table.x.isna())


def test_a_columns_formula_is_followed():
    table, rng = numbers(1000)
    table["bowl"] = table.z**2 + rng.normal(0, 0.1, 1000)
    table = blanked(table, rng, ["bowl", "x"])
    completed = sr.mice(table, m=1, formulas={"bowl": "I(z^2)", "x": "~ 1"}).completed[0]
    assert (completed.bowl - completed.z**2).std() < 0.2
    assert abs(completed[table.x.isna()].corr().x.y) < 0.2


def test_awkward_columns_are_logged():
    table, rng = numbers()
    table = table.assign(
        user_id=np.arange(300), name=[f"n{i}" for i in range(300)], one="a", nothing=np.nan, twice=2 * table.z,
        side=np.where(table.z > 0, "right", "left"), nested=[[i] for i in range(300)],
    )  # fmt: skip
    imputed = sr.mice(blanked(table, rng, ["x", "one", "side"]), m=2)
    words = {"user_id": "identifier", "name": "identifier", "one": "constant", "nothing": "empty", "twice": "collinear"}
    for column, word in (words | {"side": "separated", "nested": "type"}).items():
        assert word in logged(imputed, column)
    completed = imputed.completed[0]
    assert completed.columns[completed.isna().any()].tolist() == ["nothing"]
    # Flipping a coin for the 30% that are missing would leave 85% right.
    assert (completed.side == table.side).mean() > 0.95


@pytest.mark.parametrize("parts", [["x"], ["x", "z"]])
def test_columns_that_determine_each_other_do_not_freeze_the_chain(parts):
    table, rng = numbers(1000)
    table["total"] = 3 + 2 * table[parts].sum(axis=1)
    table.loc[rng.random(1000) < 0.4, ["x", "total"]] = np.nan
    table = blanked(table, rng, ["x", "total"], 0.1)
    completed = sr.mice(table, m=1).completed[0]
    assert_allclose(completed.total, 3 + 2 * completed[parts].sum(axis=1), atol=1e-8)
    assert completed.x.corr(completed.y) == pytest.approx(3 / 12**0.5, abs=0.03)


def test_a_factor_and_its_copy_do_not_freeze_the_chain():
    table, rng = numbers(3000)
    table["label"] = pd.cut(table.pop("x"), [-9, -1, 1, 9], labels=["p", "q", "r"]).astype("str")
    table["code"] = table.label.map({"p": "C", "q": "A", "r": "B"})
    expected = table.groupby("label").y.mean()
    table.loc[rng.random(3000) < 0.4, ["label", "code"]] = np.nan
    completed = sr.mice(blanked(table, rng, ["label"], 0.1), m=1).completed[0]
    assert completed.code.equals(completed.label.map({"p": "C", "q": "A", "r": "B"}))
    assert_allclose(completed.groupby("label").y.mean(), expected, atol=0.15)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 150))).add_prefix("v")
    table["x"] = table.v7 + rng.normal(0, 0.1, 60)
    imputed = sr.mice(blanked(table, rng, ["x"]), m=1, method="normal")
    assert "strongest" in logged(imputed, "x")
    assert imputed.completed[0].x.corr(table.x) > 0.95


def test_with_factors_alone_every_row_of_a_cell_can_give():
    rng = np.random.default_rng(0)
    table = blanked(pd.DataFrame({"x": rng.normal(size=400), "g": ["a", "b"] * 200}), rng, ["x"], 0.5)
    imputed = sr.mice(table, m=100)
    assert imputed.completed[0].x[table.x.isna()].nunique() > 60
    # Nothing but x's own observed rows tells of its mean, so imputing may not shrink the error below theirs.
    assert sr.lm("x ~ 1", imputed).tidy().std_error[0] == pytest.approx(table.x.sem(), rel=0.12)


@pytest.mark.parametrize("model", [None, "y ~ x + z"])
def test_new_rows_are_filled_without_a_look_at_hidden_columns(model):
    full, rng = numbers(1400)
    imputed = sr.mice(blanked(full[:400], rng, ["x"]), m=3, iterations=3, model=model, derived={"twice": "2 * y"})
    new = blanked(full[400:], rng, ["x", "z"])
    hidden, garbled = (imputed.fill(rows, hide="y")[0] for rows in (new, new.assign(y=-new.y)))
    assert hidden[["x", "z"]].equals(garbled[["x", "z"]]) and not hidden.isna().to_numpy().any()
    errors = [(filled.x - full.x[400:]).std() for filled in (imputed.fill(new)[0], hidden)]
    assert errors[0] < 0.8 * errors[1]


def test_new_rows_may_lack_a_type_or_bring_a_level():
    table, rng = numbers()
    imputed = sr.mice(table.assign(g=rng.choice(["a", "b", "c"], 300)), m=2)
    assert imputed.fill({"x": [1.0], "g": [np.nan]})[0].g[0] in "abc"
    filled = imputed.fill({"x": [None, 1.0], "g": ["new", None]})[0]
    assert filled.g[0] == "new" and not filled.isna().to_numpy().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 0}, "m must"),
        ({"method": "magic"}, "magic"),
        ({"method": {"x": "logistic"}}, "does not suit 'x'"),
        ({"method": {"xx": "pmm"}}, "Did you mean 'x'"),
        ({"bounds": {"x": (2, 1)}}, "low, high"),
        ({"bounds": {"x": (50, 60)}}, "No observed value"),
        ({"derived": {"a": "b", "b": "a"}}, "circle"),
        ({"formulas": {"x": "x + z"}}, "itself"),
        ({"formulas": {"x": "w"}}, "no column 'w'"),
        ({"model": "y ~ w"}, "no column 'w'"),
        ({"model": "y ~ x", "exclude": ["x"]}, "excluded"),
        ({"family": "poisson"}, "model="),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sr.StatregError, match=message):
        sr.mice(blanked(*numbers(), ["x"]), **options)


def test_plots_show_each_chain():
    table, rng = numbers()
    imputed = sr.mice(blanked(table.assign(g=rng.choice(["$a$", "b"], 300)), rng, ["x", "g"]), m=3)
    assert [len(ax.lines) for ax in imputed.plot().axes] == [3] * 4
    assert "R-hat" in imputed.plot(columns="x").axes[0].get_title()
    assert len(imputed.plot("density", "x").axes[0].lines) == 4
    assert imputed.plot("density", "g").axes[0].get_xticklabels()[0].get_text() == "$a$"


@pytest.mark.parametrize("method", ["pmm", "normal"])
def test_a_model_never_draws_a_value_that_its_formula_cannot_read(method):
    table, rng = numbers()
    table["x"] = np.ceil(3 * np.exp(table.x)).astype("Int64")
    assert sr.mice(blanked(table, rng, ["x"]), m=2, model="y ~ log(x) * z", method=method).long().x.min() == 1
