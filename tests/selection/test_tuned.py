"""What a tuned fit shows."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=["y", "a", "b", "c"])


@pytest.mark.parametrize(
    ("grid", "formula"), [({"v": ["b", "c"]}, "y ~ a + {v}"), ({"k": [1, 2]}, "y ~ a + poly(b, k)")]
)
def test_tuned_terms_get_no_test_and_the_others_keep_theirs(grid, formula, tmp_path):
    tuning = sr.tune(sr.lm("y ~ a", TABLE, context={"k": 1}), grid, formula=formula, folds=3)
    tuning.fit.save(tmp_path / "fit")
    for fit in (tuning.fit, tuning.fit.with_vcov("HC3"), sr.load(tmp_path / "fit")):
        tests = fit.tidy()[["p_value", "conf_low", "conf_high"]]
        assert tests[:2].notna().all(axis=None) and tests[2:].isna().all(axis=None)
        assert "Tuning chose" in str(fit) and "Tuning chose" in str(sr.table([fit]))
        assert fit.predict(TABLE, interval="confidence").notna().all(axis=None)


def test_a_table_takes_the_results_of_searches():
    fit = sr.lm("y ~ a + b", TABLE)
    results = [sr.step(fit, keep="a", splits=4), sr.tune(fit, {"v": ["b", "c"]}, formula="y ~ {v}", folds=3)]
    assert str(sr.table(results)) == str(sr.table([result.fit for result in results]))


def test_a_constant_hidden_by_a_column_is_refused():
    with pytest.raises(sr.StatregError, match="'c' is a column too"):
        sr.tune(sr.lm("y ~ I(a * c)", TABLE, context={"c": 1}), {"c": [1, 2]})
