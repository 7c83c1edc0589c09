import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import statreg as sr
from statreg.formula.parser import parse
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Name

NAN = np.nan


def evaluate(expression, train, new=None, **options):
    """The expression's values on the training rows, or on new rows after learning from those."""
    memory, node = Memory(), parse(expression)
    value = Scope(pd.DataFrame(train), memory, response=Name("y"), **options).column(node)
    if new is not None:
        value = Scope(pd.DataFrame(new), memory, fitting=False).column(node)
    return [value.levels[code] if code >= 0 else None for code in value.codes] if hasattr(value, "codes") else value


@pytest.mark.parametrize(("how", "fill"), [("", 1.5), (', "mean"', 3), (', "mode"', 1), (", -7", -7), (", z", 50)])
def test_new_rows_are_filled_from_the_training_rows(how, fill):
    train = {"x": [1, 1, 2, 8, NAN], "z": 0.0}
    assert_allclose(evaluate(f"impute(x{how})", train, {"x": [NAN, 100], "z": 50.0}), [fill, 100])


def test_an_empty_unknown_or_missing_group_takes_the_overall_value():
    train = {"x": [1, 3, 8, NAN], "g": ["a", "a", "b", "c"]}
    new = {"x": NAN, "g": ["b", "a", "c", "new", None]}
    assert_allclose(evaluate('impute(x, "mean", by = g)', train, new), [8, 2, 4, 4, 4])


def test_categories_are_filled_with_a_level_that_the_new_rows_lack():
    train = {"g": ["a", "b", "b", "c", None], "h": [1, 1, 2, 1, 1]}
    assert evaluate("impute(g)", train, {"g": [None, "c"]}) == ["b", "c"]
    assert evaluate("impute(g, by = h)", train, {"g": [None, None], "h": [2, 1]}) == ["b", "a"]
    assert evaluate('impute(g, "None")', train, {"g": [NAN]}) == ["None"]


@pytest.mark.parametrize("method", ["standard", "minmax", "robust", "quantile", "normal", "yeo_johnson", "box_cox"])
def test_a_scaler_keeps_order_and_gaps_and_its_training_state(method):
    x = np.append(np.sort(np.random.default_rng(0).lognormal(size=3000)), NAN)
    scaled = evaluate(f'rescale(x, "{method}")', {"x": x})
    assert (np.diff(scaled[:-1]) > 0).all() and np.isnan(scaled[-1])
    assert_allclose(evaluate(f'rescale(x, "{method}")', {"x": x}, {"x": x[5:8]}), scaled[5:8])


@pytest.mark.parametrize("shift", [-30, -1, 0, 4])
def test_yeo_johnson_matches_scipy_on_either_side_of_zero(shift):
    x = np.random.default_rng(1).gamma(3, size=200) + shift
    power = np.clip(stats.yeojohnson_normmax(x), -5, 5)
    expected = stats.zscore(stats.yeojohnson(x, power), ddof=1)
    assert_allclose(evaluate("yeo_johnson(x)", {"x": x}), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["minmax", "robust", "quantile", "yeo_johnson"])
def test_a_column_that_is_constant_in_one_fold_does_not_end_the_run(method):
    data = grouped(20).assign(x=np.arange(20) // 19, fold=np.arange(20) % 2)
    predictions = sr.cv(sr.lm(f'y ~ rescale(x, "{method}")', data), "fold").predictions
    assert_allclose(predictions[1::2], data["y"][::2].mean())


def test_a_negative_power_of_years_keeps_its_digits():
    years = np.arange(2000.0, 2020)
    assert_allclose(evaluate("box_cox(x, -5)", {"x": years}), stats.zscore(-((years / 2000) ** -5), ddof=1))


def test_ordinal_scores_and_lumped_levels():
    train = {"g": list("aaabbcd")}
    assert_allclose(evaluate('ordinal(g, c("d", "c", "b", "a"))', train, {"g": ["a", None, "c"]}), [4, NAN, 2])
    for rule in ("2", "min = 2", "prop = 0.2"):
        assert evaluate(f"lump(g, {rule})", train, {"g": ["b", "c", "new", None]}) == ["b", "Other", "Other", None]


def grouped(rows=200):
    rng = np.random.default_rng(2)
    g = rng.integers(30, size=rows)
    return pd.DataFrame({"g": g, "y": rng.normal(size=30)[g] + rng.normal(size=rows), "w": rng.integers(1, 4, rows)})


@pytest.mark.parametrize("row", [0, 57, 199])
def test_a_row_never_sees_its_own_response(row):
    data = grouped()
    before = evaluate("target_mean(g)", data)
    data.loc[row, "y"] = 1e6
    after = evaluate("target_mean(g)", data)
    assert after[row] == before[row]
    assert (after != before).any()


def test_copies_of_a_row_do_not_see_each_other():
    data = grouped().assign(g=np.arange(200))
    doubled = pd.concat([data, data])
    assert abs(np.corrcoef(evaluate("target_mean(g)", doubled), doubled["y"])[0, 1]) < 0.35


def test_target_mean_learns_nothing_outside_the_subset():
    data = grouped().assign(train=np.arange(200) < 150)
    changed = data.assign(y=data["y"].where(data["train"], 99))
    first, second = (sr.lm("y ~ target_mean(g)", one, subset="train").predict(data) for one in (data, changed))
    assert_array_equal(first, second)


def test_new_rows_get_weighted_shrunken_means():
    train = {"g": ["a", "a", "b", "b"], "y": [0, 4, 6, 6], "w": [1.5, 0.5, 1, 1]}
    found = evaluate("target_mean(g, 2)", train, {"g": ["a", "new", None]}, weights="w")
    assert_allclose(found, [(2 + 2 * 3.5) / 4, 3.5, NAN])


def test_a_text_response_is_averaged_by_class():
    train = {"g": list("aaabbb"), "y": list("xyzzzz")}
    assert_allclose(evaluate("target_mean(g, 0)", train, {"g": ["a", "b"]}).values, [[1 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('impute(x, "meen")', "Did you mean 'mean'"),
        ('impute(g, "mean")', "categories have no mean"),
        ("impute(x, 0, by = g)", "by= goes with"),
        ("box_cox(x)", "yeo_johnson"),
        ("minmax(x * 0)", "constant"),
        ("winsorize(x, 0.6)", "below 0.5"),
        ("ordinal(g)", "order must be given"),
        ('ordinal(g, c("a", "c"))', "do not list 'b'"),
        ("lump(g)", "every level is rare"),
        ("lump(g, 0.1)", "prop="),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(sr.FormulaError, match=message):
        sr.lm(f"y ~ {term}", {"y": [1, 2, 4, 3], "x": [0, 1, NAN, 3], "g": list("aabb")})
