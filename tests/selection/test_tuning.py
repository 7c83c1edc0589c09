import numpy as np
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.selection.tables import mixed_table

TABLE = mixed_table().assign(bump=lambda d: np.exp(-((d["a"] - 0.6) ** 2) / 0.5) + d["e"] / 100)
FIT = sr.lm("y ~ poly(a, k)", TABLE, context={"k": 1})


def test_each_setting_scores_as_its_own_cross_validation():
    tuning = sr.tune(FIT, {"k": range(1, 4), "basis": ["poly", "ns"]}, formula="y ~ {basis}(a, k) + g", folds=4)
    table = tuning.tidy()
    formulas = [f"y ~ {row.basis}(a, {row.k}) + g" for row in table.itertuples()]
    assert_allclose(table["rmse"], [sr.cv(sr.lm(formula, TABLE), 4).rmse for formula in formulas])
    assert len(table) == 6 and table["rmse"].is_monotonic_increasing
    assert_allclose(tuning.fit.fitted, sr.lm(formulas[0], TABLE).fitted)


def test_a_models_option_can_be_tuned():
    fit = sr.glm("event ~ a", TABLE, family="binomial")
    table = sr.tune(fit, {"link": ["logit", "cloglog"]}, folds=3).tidy().set_index("link")
    assert table.loc["cloglog", "log_loss"] == pytest.approx(sr.cv(fit.update(link="cloglog"), 3).log_loss)


def test_the_honest_score_tunes_again_in_each_fold():
    grid, errors = {"k": [1, 2, 3]}, []
    for label in range(4):
        held, train = TABLE[TABLE["fold"] == label], TABLE[TABLE["fold"] != label]
        errors += list(held["y"] - sr.tune(FIT.update(data=train), grid, folds="fold").fit.predict(held))
    assert sr.tune(FIT, grid, folds="fold").score == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_refining_finds_the_parameters_that_made_the_data():
    fit = sr.lm("bump ~ I(exp(-(a - centre)^2 / width))", TABLE, context={"centre": 0, "width": 1})
    grid = {"centre": sr.between(-2, 2), "width": sr.between(0.05, 5, log=True)}
    tuning = sr.tune(fit, grid, method="refine", draws=40, folds=3)
    assert len(tuning.tidy()) == 40
    assert_allclose(list(tuning.best.values()), [0.6, 0.5], atol=0.15)


def test_random_draws_never_repeat():
    assert sorted(sr.tune(FIT, {"k": [1, 2, 3]}, method="random", folds=2).tidy()["k"]) == [1, 2, 3]


def test_a_setting_that_cannot_be_fitted_is_reported_and_loses():
    with pytest.warns(sr.FitWarning, match="1 setting could not be scored. With k = 0"):
        assert sr.tune(FIT, {"k": [0, 1]}, folds=2).best == {"k": 1}


def test_a_tuned_fit_can_be_saved(tmp_path):
    fit = sr.tune(FIT, {"k": sr.between(1, 3, whole=True)}, folds=2).fit
    fit.save(tmp_path / "tuned")
    assert sr.load(tmp_path / "tuned").predict(TABLE).equals(fit.predict(TABLE))


@pytest.mark.parametrize(
    ("grid", "options", "words"),
    [
        ({"kk": [1]}, {}, "no option 'kk'"),
        ({"k": 3}, {}, "list of values"),
        ({"k": [1]}, {"formula": "y ~ {f}(a)"}, "gives no values"),
        ({"f": ["abs"]}, {"formula": "{f}(y) ~ a"}, "left side"),
        ({"n": [1, 2]}, {"formula": "y ~ lag(a, {n})"}, "cannot be tuned"),
        ({"k": range(200), "formula": ["y ~ a"] * 200}, {}, "past the limit"),
        ({"k": [0]}, {}, "No setting could be scored"),
    ],
)
def test_bad_searches_are_named(grid, options, words):
    with pytest.raises(sr.StatregError, match=words):
        sr.tune(FIT, grid, **options)
