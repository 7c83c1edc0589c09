from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table
from tests.selection.tables import mixed_table, refitted_predictions

TABLE = mixed_table()
GAPPY = TABLE.assign(y=TABLE["y"].mask(TABLE["day"] < 2), e=TABLE["e"].mask(TABLE["unit"] == 3))
pytestmark = pytest.mark.filterwarnings("ignore::statreg.FitWarning")

MODELS = {
    "plain": partial(sr.lm, "y ~ a * g + b + c"),
    "weights and offset": partial(sr.lm, "y ~ a + b + offset(e)", weights="w"),
    "no intercept": partial(sr.lm, "y ~ 0 + g + b"),
    "aliased": partial(sr.lm, "y ~ a + e + total"),
    "lone level": partial(sr.lm, "y ~ a + rare"),
    "same span": partial(sr.lm, "y ~ poly(a, 3) + scale(b) * g"),
    "learnt span": partial(sr.lm, "y ~ scale(b):g + I(a > median(a))"),
    "knots": partial(sr.lm, "y ~ ns(a, 3) + impute(e)"),
    "ill-conditioned": partial(sr.lm, "y ~ poly(b, 4, raw = TRUE)"),
    "subset": partial(sr.lm, "y ~ a + e", subset="w > 0.7"),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("folds", ["fold", "loo"])
def test_the_fast_paths_equal_plain_refitting(model, folds):
    table = GAPPY if folds == "fold" else GAPPY.iloc[:40]
    predictions = sr.cv(model(table), folds).predictions
    labels = table["fold"].to_numpy() if folds == "fold" else np.arange(len(table))
    assert_allclose(predictions, refitted_predictions(model, table, labels)[predictions.index], rtol=1e-7)


def test_an_enormous_held_out_value_costs_its_fold_no_digits():
    table, model = TABLE.copy(), MODELS["plain"]
    table.loc[table.index[0], "b"] = 1e12
    assert_allclose(sr.cv(model(table), "fold").predictions, refitted_predictions(model, table, table["fold"]), 1e-7)


LEAKS = {
    "fast": MODELS["plain"],
    "preprocessing": partial(sr.lm, "y ~ ns(a, 3) + impute(e) + winsorize(b) + target_mean(g)"),
    "step": lambda table: sr.step(sr.lm("y ~ a + ns(b, 2) + c + g", table)),
    "rfe": lambda table: sr.rfe(sr.lm("y ~ a + b + c + g", table), 3, rule="min"),
    "best subset": lambda table: sr.best_subset(sr.lm("y ~ a + b + c + g", table)).fit,
    "tuning": lambda table: sr.tune(sr.lm("y ~ poly(a, k)", table, context={"k": 1}), {"k": [1, 2, 5]}, folds=3),
}


@pytest.mark.parametrize("model", LEAKS.values(), ids=LEAKS)
def test_changing_a_held_out_fold_never_changes_its_model(model):
    held = GAPPY.index[(GAPPY["fold"] == 0) & GAPPY["y"].notna()]
    witnesses, others = held[:5], held[5:]
    changed = GAPPY.copy()
    changed.loc[others, ["a", "b", "e"]] *= 7
    changed.loc[held, "y"] = 1e5 * changed.loc[held, "c"] + 50 * changed.loc[held, "a"] ** 5
    before, after = (sr.cv(model(table), "fold").predictions for table in (GAPPY, changed))
    assert_allclose(after[witnesses], before[witnesses], rtol=1e-7)
    assert not np.allclose(after.drop(held), before.drop(held))


def test_lags_are_taken_before_rows_are_held_out():
    panel = contract_table()
    made = panel.assign(before=panel.groupby("unit")["x"].shift())
    fits = (sr.panel(f"y ~ {term} + z", made, index=("unit", "time")) for term in ("lag(x)", "before"))
    assert_allclose(*(sr.cv(fit, 4, groups=False).predictions for fit in fits))


def test_a_level_seen_only_when_held_out_is_scored_as_the_commonest_and_reported():
    table = TABLE.assign(two=["only", *["usual"] * 119])
    result = sr.cv(sr.lm("y ~ a + two", table), "fold")
    assert result.augment()["unseen"].sum() == 1 and "commonest" in str(result)
    assert result.predictions.iloc[0] == pytest.approx(sr.lm("y ~ a", table[table["fold"] > 0]).predict(table).iloc[0])


def test_scores_match_scikit_learn():
    result, y = sr.cv(sr.lm("y ~ a + b", TABLE)), TABLE["y"]
    p = result.predictions
    expected = [metrics.root_mean_squared_error(y, p), metrics.mean_absolute_error(y, p), metrics.r2_score(y, p)]
    assert_allclose([result.rmse, result.mae, result.r_squared], expected)
    assert result.rmspe == pytest.approx(np.sqrt(np.mean(((y - p) / y) ** 2)))
    table = TABLE.assign(trials=1 + TABLE["unit"] % 3)
    result, y = sr.cv(sr.glm("event ~ g + rare", table, family="binomial", weights="trials")), table["event"]
    p, weights = result.predictions, {"sample_weight": table["trials"]}
    expected = [score(y, p, **weights) for score in (metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score)]
    assert_allclose([result.log_loss, result.brier, result.auc], expected)
    assert result.f1 == pytest.approx(metrics.f1_score(y, p > 0.5, **weights))


def test_standard_errors_are_the_spread_of_equal_folds_and_repeats_do_not_shrink_them():
    fit = sr.lm("y ~ a + b", TABLE)
    for repeats in (1, 3):
        result = sr.cv(fit, 6, repeats=repeats)
        assert len(result.scores) == 6 * repeats
        error = result.tidy().set_index("metric").loc["mse", "std_error"]
        assert error == pytest.approx(result.scores["mse"].std() / np.sqrt(6))


def test_the_error_of_a_leave_one_out_auc_is_near_delongs():
    result = sr.cv(sr.glm("event ~ a", TABLE, family="binomial"), "loo")
    p, event = result.predictions.to_numpy(), TABLE["event"].to_numpy() == 1
    wins = p[event][:, None] > p[~event]
    delong = np.sqrt(wins.mean(axis=1).var(ddof=1) / event.sum() + wins.mean(axis=0).var(ddof=1) / (~event).sum())
    assert result.tidy().set_index("metric").loc["auc", "std_error"] == pytest.approx(delong, rel=0.02)


def test_one_seed_gives_one_result_whatever_the_threads():
    fit = sr.lm("y ~ ns(a, 3) + b + g", TABLE)
    assert sr.cv(fit, n_jobs=2).predictions.equals(sr.cv(fit).predictions)
    assert sr.rfe(fit, 3, splits=6, n_jobs=2).tidy().equals(sr.rfe(fit, 3, splits=6).tidy())


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_can_be_validated(kind):
    fit = KINDS[kind](contract_table())
    if fit.training is None or hasattr(fit, "taus"):
        with pytest.raises(sr.UnsupportedError, match=r"needs the training rows|one quantile at a time"):
            sr.cv(fit, 2)
        return
    result = sr.cv(fit, 2)
    assert np.isfinite(result.predictions.to_numpy()).all() and fit.title in str(result)


def test_compare_pairs_the_folds_and_uses_only_shared_rows():
    fits = {"small": sr.lm("y ~ a", GAPPY), "large": sr.lm("y ~ a + b + e", GAPPY)}
    table = sr.compare(fits, folds="fold", metric="mse").tidy().set_index("model")
    complete = GAPPY.dropna()
    small, large = (sr.cv(fit.update(data=complete), "fold") for fit in fits.values())
    assert_allclose(table.loc[["small", "large"], "mse"], [small.mse, large.mse])
    table = sr.compare({name: fit.update(data=TABLE) for name, fit in fits.items()}, folds="fold", metric="mse").tidy()
    small, large = (sr.cv(fit.update(data=TABLE), "fold").scores["mse"] for fit in fits.values())
    assert_allclose(table[["gap", "gap_std_error"]], [[0, 0], [abs((small - large).mean()), (small - large).sem()]])


def test_compare_refuses_unlike_responses_and_rows():
    with pytest.raises(sr.DataError, match="different responses"):
        sr.compare(sr.lm("w ~ a", TABLE), sr.lm("log(w) ~ a", TABLE))
    with pytest.raises(sr.DataError, match="different tables"):
        sr.compare(sr.lm("y ~ a", TABLE), sr.lm("y ~ b", TABLE.iloc[1:]))


def test_the_learning_curve_scores_the_split_that_split_makes():
    curve = sr.learning_curve(sr.lm("y ~ a + b", TABLE), [0.75], repeats=1).tidy().iloc[0]
    train, test = sr.split(TABLE, 0.25)
    fit = sr.lm("y ~ a + b", train)
    expected = [90, metrics.root_mean_squared_error(test["y"], fit.predict(test)), np.std(fit.residuals())]
    assert_allclose(curve[["rows", "rmse", "train_rmse"]], expected)


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (lambda rows: sr.lm("y ~ a * g + offset(e)", rows), "rmse"),
        (lambda rows: sr.lm("y ~ a + b", rows, weights="w"), "mae"),
        (lambda rows: sr.glm("event ~ a + e", rows, family="binomial"), "log_loss"),
    ],
)
def test_a_learning_curve_scores_plain_refits(model, metric):
    table = mixed_table(300)
    fit = model(table)
    curve = sr.learning_curve(fit, [0.2, 0.7], repeats=1, metric=metric).tidy()
    for row in curve.to_dict("records"):
        train, test = sr.split(fit, 1 - row["share"])
        expected = [getattr(sr.evaluate(model(train), rows), metric) for rows in (test, train)]
        assert_allclose([row[metric], row[f"train_{metric}"]], expected, rtol=1e-7)


def test_the_folds_of_a_wide_table_keep_the_columns_that_the_options_read():
    table = mixed_table(120).rename(columns={"w": "a weight"})
    wide = table.assign(**{f"spare{i}": np.nan for i in range(40)})
    fits = (
        sr.lm("y ~ ns(a, 2) | g", rows, weights="a weight", subset="e > -1", cluster="unit") for rows in (table, wide)
    )
    narrow, padded = (sr.cv(fit, 3).rmse for fit in fits)
    assert narrow == padded


def test_a_measurement_given_as_folds_is_refused():
    with pytest.raises(sr.OptionError, match="300 values"):
        sr.rfe(sr.lm("y ~ a + b", mixed_table(300)), folds="e")


def test_unseen_absorbed_levels_are_counted():
    result = sr.cv(sr.lm("y ~ a | unit", mixed_table()), 3, groups="unit")
    assert result.augment()["unseen"].all() and "lacked" in result.notes[0]
