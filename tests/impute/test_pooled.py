"""Models and tools on imputed data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.contract.table import contract_table

TABLE = contract_table()
GAPPY = TABLE.assign(x=TABLE.x.mask(np.arange(240) % 4 == 0), g=TABLE.g.mask(np.arange(240) % 7 == 0))


@cache
def imputed(model=None, response_gaps=False):
    table = GAPPY.assign(y=GAPPY.y.mask(np.arange(240) % 5 == 0)) if response_gaps else GAPPY
    return sr.mice(table.astype({"unit": "category"}), m=3, iterations=3, model=model)


MODELS = {
    "lm": lambda d: sr.lm("y ~ x + g", d, weights=TABLE.weight, cluster="unit"),
    "absorbed": lambda d: sr.lm("y ~ x + g | unit", d),
    "glm": lambda d: sr.glm("count ~ x + g", d, family="negative_binomial"),
    "rlm": lambda d: sr.rlm("y ~ x + g", d),
    "rq": lambda d: sr.rq("y ~ x + g", d),
    "ordinal": lambda d: sr.ordinal("grade ~ x + g", d),
    "multinomial": lambda d: sr.multinomial("grade ~ x + g", d),
    "lmer": lambda d: sr.lmer("y ~ x + g + (1 | unit)", d),
    "panel": lambda d: sr.panel("y ~ x + g", d, index=("unit", "time")),
    "iv": lambda d: sr.iv("y ~ x + g | instrument + g", d),
    "lasso": lambda d: sr.lasso("y ~ x + g", d, penalty=0.05),
    "pls": lambda d: sr.pls("y ~ x + g", d, components=2),
    "loess": lambda d: sr.loess("y ~ z", d),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_model_pools_its_estimates_and_averages_its_predictions(kind):
    fit, parts = MODELS[kind](imputed()), [MODELS[kind](frame) for frame in imputed().completed]
    new = TABLE.astype({"unit": "category"})
    assert_allclose(fit.predict(new), np.mean([part.predict(new) for part in parts], axis=0), rtol=1e-5, atol=1e-6)
    assert "3 imputations" in str(fit)
    if hasattr(parts[0], "estimates"):
        values, errors = (np.array([part.tidy()[name] for part in parts]) for name in ("estimate", "std_error"))
        assert_allclose(fit.tidy().estimate, values.mean(0), rtol=1e-5)
        assert_allclose(fit.tidy().std_error ** 2, (errors**2).mean(0) + 4 / 3 * values.var(0, ddof=1), rtol=1e-5)


def test_shrunken_coefficients_and_variance_components_are_averaged():
    lasso, mixed = MODELS["lasso"](imputed()), MODELS["lmer"](imputed())
    assert_allclose(lasso.tidy().estimate, np.mean([part.coef for part in lasso.fits], axis=0))
    variances = np.mean([part.variance_components().variance for part in mixed.fits], axis=0)
    assert_allclose(mixed.variance_components().sd_or_correlation ** 2, variances)
    assert "g[T.b]" in str(lasso) and "Random effects" in str(mixed)


def test_a_gam_pools_its_smooths():
    formula = "y ~ s(x) + s(w) + g"
    fit = sr.gam(formula, imputed(formula))
    assert_allclose(sr.pool([sr.gam(formula, frame) for frame in imputed(formula).completed]).coef, fit.coef)
    assert fit.tidy().term.tolist() == ["Intercept", "g[T.b]", "g[T.c]"]
    real, noise = fit.smooths().p_value
    assert real < 0.01 < noise
    assert "s(x)" in str(fit)


def test_knots_and_scaling_are_the_first_imputations():
    formula = "y ~ ns(x, 3) + scale(x):z"
    fit = sr.lm(formula, imputed(formula))
    designs = [part.encode(TABLE).design.dense() for part in fit.fits]
    assert all((design == designs[0]).all() for design in designs)
    assert_allclose(sr.pool([sr.lm(formula, frame) for frame in imputed(formula).completed]).coef, fit.coef)


def test_pooling_keeps_its_digits_far_from_the_origin():
    frames = imputed().completed
    near, far = (sr.pool([sr.lm("y ~ x", d.assign(x=d.x + shift)) for d in frames]) for shift in (0, 1e6))
    assert sr.hypothesis(far, "Intercept + 1000005 * x = 0").p_value == pytest.approx(
        sr.hypothesis(near, "Intercept + 5 * x = 0").p_value, rel=1e-4
    )


def test_options_reach_every_imputation():
    fit = sr.lm("y ~ x + g", imputed(), weights=TABLE.weight)
    direct = sr.lm("y ~ x", imputed(), weights="weight", vcov="HC3").tidy()
    pd.testing.assert_frame_equal(fit.update(". ~ . - g").with_vcov("HC3").tidy(), direct)
    assert sr.hypothesis(fit, "x = 0").p_value == pytest.approx(fit.tidy().set_index("term").p_value["x"])
    with pytest.raises(sr.FormulaError, match="model="):
        fit.update(". ~ . + x:z")


@pytest.mark.parametrize(
    "terms", ["x * z", "x * g", "z * g", "x + I(x^2)", "poly(x, 2)", "ns(x, 3)", "log(x)", "cut(x, 3)"]
)
def test_terms_that_the_imputer_did_not_allow_for_are_refused(terms):
    with pytest.raises(sr.FormulaError, match="model="):
        sr.lm(f"y ~ {terms}", imputed())
    assert sr.lm(f"y ~ {terms}", imputed(f"y ~ {terms}")).nobs == 240


def test_allowance_goes_by_values_and_not_by_spelling():
    assert sr.lm("log(positive) ~ scale(x) + I(2 * x + z) + relevel(g, 'b')", imputed()).nobs == 240
    known = imputed("y ~ poly(x, 2) + x:z + z")
    assert sr.lm("y ~ I(x^2) + center(z):x + w", known).nobs == 240
    for formula in ("y ~ poly(x, 3)", "y ~ x * w", "positive ~ x * z"):
        with pytest.raises(sr.FormulaError, match="model="):
            sr.lm(formula, known)
    with pytest.raises(sr.FormulaError, match="model="):
        sr.gam("y ~ s(x)", imputed())
    with pytest.raises(sr.FormulaError, match="family='poisson'"):
        sr.glm("count ~ x * z", imputed("count ~ x * z"), family="poisson")


def test_an_imputed_response_does_not_dilute_a_term_that_its_imputer_lacked():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 500))
    table = pd.DataFrame({"a": a, "b": b, "y": np.where(rng.random(500) < 0.4, np.nan, a * b + noise)})
    with pytest.warns(sr.DataWarning, match="left out"):
        fit = sr.lm("y ~ a * b", sr.mice(table, m=3))
    assert_allclose(fit.coef, sr.lm("y ~ a * b", table.dropna()).coef)
    assert sr.lm("y ~ a * b", sr.mice(table, m=5, model="y ~ a * b")).coef["a:b"] == pytest.approx(1, abs=0.15)


def test_lesser_mismatches_warn():
    with pytest.warns(sr.DataWarning, match="did not allow for 'z'"):
        sr.lm("y ~ x + z", sr.mice(GAPPY, m=2, iterations=1, exclude=["z"]))
    with pytest.warns(sr.DataWarning, match="groups of 'unit'"):
        sr.lm("y ~ x", sr.mice(GAPPY, m=2, iterations=1), cluster="unit")


def test_a_prediction_fills_gaps_and_never_reads_the_response():
    fit = sr.lm("y ~ x + g", imputed())
    predicted = fit.predict(GAPPY, interval="confidence")
    pd.testing.assert_frame_equal(predicted, fit.predict(GAPPY.assign(y=0.0), interval="confidence"))
    assert_allclose(predicted.estimate, fit.predict(GAPPY.drop(columns="y")))
    assert predicted.notna().to_numpy().all()
    assert predicted.std_error[GAPPY.x.isna()].mean() > 2 * predicted.std_error[GAPPY.x.notna()].mean()


def test_limits_for_a_probability_stay_within_0_and_1():
    fit = sr.glm("event ~ x", imputed(), family="binomial")
    limits = fit.predict({"x": [-5, 5, 15]}, interval="confidence")
    assert ((limits.conf_low > 0) & (limits.conf_low < limits.estimate) & (limits.conf_high < 1)).all()


def test_validation_imputes_each_fold_without_the_held_out_response():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.1, 300), "z": rng.normal(size=300)})
    table.loc[::2, "x"], table.loc[1::30, "y"] = np.nan, np.nan
    # Half the rows have nothing to go on, so the error cannot be much below the root of a half. A leak gives 0.1.
    assert 0.62 < sr.cv(sr.lm("y ~ x + z", sr.mice(table, m=5, iterations=2)), folds=3).rmse < 0.95


def test_a_saved_fit_fills_gaps_only_with_its_rows(tmp_path):
    fit = sr.lm("y ~ x + g", imputed(response_gaps=True))
    fit.save(tmp_path / "with", rows=True)
    assert_allclose(sr.load(tmp_path / "with").predict(GAPPY), fit.predict(GAPPY))
    fit.save(tmp_path / "without")
    loaded = sr.load(tmp_path / "without")
    assert repr(loaded) == repr(fit)
    with pytest.warns(sr.DataWarning, match="rows=True"):
        assert loaded.predict(GAPPY).isna().equals(GAPPY.isna().any(axis=1))


@pytest.mark.parametrize("other", ["y ~ z", "positive ~ x"])
def test_pool_refuses_fits_of_different_models(other):
    with pytest.raises(sr.FitError, match="one model"):
        sr.pool([sr.lm("y ~ x", TABLE), sr.lm(other, TABLE)])


def test_a_tool_that_takes_one_table_points_to_the_completed_ones():
    with pytest.raises(sr.DataError, match=r"\.completed"):
        sr.correlate(sr.mice(GAPPY[["x", "z"]], m=2, iterations=1))


def test_pooled_fits_of_different_families_are_not_nested():
    small, large = (
        sr.pool([sr.glm(formula, TABLE.assign(x=TABLE.x + k * TABLE.w), family=family) for k in (0, 0.1)])
        for formula, family in (("count ~ x", "gaussian"), ("count ~ x + z", "poisson"))
    )
    with pytest.raises(sr.OptionError, match="different kinds"):
        sr.anova(small, large)
