import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, unit = rng.normal(size=rows).round(1), rng.integers(20, size=rows)
    event = rng.random(rows) < 1 / (1 + np.exp(1 - x))
    columns = {"y": x + rng.normal(size=rows), "state": np.where(event, "lost", "kept"), "w": unit % 3 + 1}
    return pd.DataFrame({"x": x, "unit": unit, "event": event, "g": np.where(unit < 14, "a", "b"), **columns})


TRAIN, TEST = table(), table(300, 1)
LOGIT = sr.glm("state ~ x", TRAIN, family="binomial")
CHANCES = LOGIT.predict(TEST)


def error_of(result, metric):
    return result.tidy().set_index("metric").loc[metric, "std_error"]


def test_a_mean_loss_has_the_usual_error_of_a_mean():
    fit = sr.lm("y ~ x", TRAIN)
    squares, result = (TEST["y"] - fit.predict(TEST)) ** 2, sr.evaluate(fit, TEST)
    assert_allclose([result.mse, error_of(result, "mse")], [squares.mean(), squares.sem()])
    assert_allclose(result.r_squared, metrics.r2_score(TEST["y"], fit.predict(TEST)))


@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_scores_its_own_predictions(kind):
    rows = contract_table()
    fit = KINDS[kind](rows)
    if hasattr(fit, "taus"):
        with pytest.raises(sr.UnsupportedError, match="one quantile at a time"):
            sr.evaluate(fit, rows)
        return
    result = sr.evaluate(fit, rows)
    assert np.isfinite(result.tidy()["estimate"][:2]).all() and fit.title in str(result)
    if fit.outcome != "categories" and getattr(fit.spec, "weights", None) is None:
        errors = fit.observed_values(rows) - fit.predict_values(rows, lenient=True)
        assert_allclose(result.rmse, np.sqrt(np.nanmean(errors**2)))


def test_errors_follow_the_fits_clusters():
    fit = sr.lm("y ~ x", TRAIN, cluster="unit")
    balanced = TEST.assign(unit=np.arange(300) % 10)
    squares = (balanced["y"] - fit.predict(balanced)) ** 2
    assert_allclose(error_of(sr.evaluate(fit, balanced), "mse"), squares.groupby(balanced["unit"]).mean().sem())
    assert_allclose(error_of(sr.evaluate(fit, balanced, groups=False), "mse"), squares.sem())


def test_auc_has_delongs_error():
    result = sr.evaluate(LOGIT, TEST)
    wins = (np.sign(np.subtract.outer(*(CHANCES[TEST["event"] == side].to_numpy() for side in (1, 0)))) + 1) / 2
    assert_allclose(result.auc, metrics.roc_auc_score(TEST["event"], CHANCES))
    delong = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    # The jackknife's factor is (n - 1) / n where DeLong's has each class's own count.
    assert_allclose(error_of(result, "auc"), delong, rtol=0.01)


def test_thresholds_with_ties_and_weights_match_scikit_learn():
    fit = LOGIT.update(weights="w")
    chances, result = fit.predict(TEST), sr.evaluate(fit, TEST)
    precision, recall, cuts = metrics.precision_recall_curve(TEST["event"], chances, sample_weight=TEST["w"])
    assert_allclose(result.thresholds()[["threshold", "precision", "recall"]].T, [cuts, precision[:-1], recall[:-1]])
    middle, top = result.thresholds(at=[0.3, 1]).itertuples()
    assert_allclose(middle.f1, metrics.f1_score(TEST["event"], chances >= 0.3, sample_weight=TEST["w"]))
    assert_allclose(middle.specificity, metrics.recall_score(~TEST["event"], chances < 0.3, sample_weight=TEST["w"]))
    assert (top.flagged, top.recall, top.f1) == (0, 0, 0) and np.isnan(top.precision)


def test_counts_of_trials_score_as_their_rows_do():
    def counts(rows):
        return rows.groupby("x")["event"].agg(k="sum", n="size").reset_index()

    grouped = sr.evaluate(sr.glm("cbind(k, n - k) ~ x", counts(TRAIN), family="binomial"), counts(TEST))
    single = sr.evaluate(LOGIT, TEST)
    assert_allclose(grouped.tidy()["estimate"][:5], single.tidy()["estimate"][:5], rtol=1e-6)
    assert_allclose(grouped.thresholds(), single.thresholds(), rtol=1e-6, atol=1e-12)


def test_calibration_bands_hold_each_row_once_however_many_repeats():
    bands = sr.evaluate(LOGIT, TEST).calibration(2)
    lower = TEST["event"][CHANCES.le(CHANCES.median())]
    limits = stats.binomtest(lower.sum(), len(lower)).proportion_ci(method="wilson")
    assert_allclose(bands.iloc[0], [len(lower), CHANCES[lower.index].mean(), lower.mean(), *limits])
    assert_allclose(sr.cv(LOGIT, 3, repeats=3).calibration()["count"].sum(), len(TRAIN))


def test_gaps_and_new_levels_are_counted_aloud():
    fit = sr.lm("y ~ x + g", TRAIN)
    with pytest.warns(sr.DataWarning, match="leave out 2 held-out rows"):
        gappy = sr.evaluate(fit, TEST.assign(x=TEST["x"].mask(TEST.index == 0), y=TEST["y"].mask(TEST.index == 1)))
    assert_allclose(gappy.tidy()["estimate"], sr.evaluate(fit, TEST[2:]).tidy()["estimate"])
    with pytest.warns(sr.DataWarning, match="300 held-out rows had a level"):
        assert sr.evaluate(fit, TEST.assign(g="new")).rmse == sr.evaluate(fit, TEST.assign(g="a")).rmse


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.evaluate(LOGIT, TEST.drop(columns="state")), "state"),
        (lambda: sr.evaluate(LOGIT, TEST.assign(state="gone")), "gone"),
        (lambda: sr.evaluate(LOGIT, TEST[:1]), "two rows"),
        (
            lambda: sr.evaluate(LOGIT.update(data=TRAIN.assign(state=1 * TRAIN["event"])), TEST.assign(state=2)),
            "between 0 and 1",
        ),
        (lambda: sr.evaluate(LOGIT.update(weights=TRAIN["w"].to_numpy()), TEST), "array"),
        (lambda: sr.evaluate(LOGIT, TEST).thresholds(at=30), "from 0 to 1"),
        (lambda: sr.evaluate(sr.lm("y ~ x", TRAIN), TEST).thresholds(), "two classes"),
        (lambda: sr.evaluate(sr.lm("y ~ x", TRAIN), TEST).calibration(), "classes"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sr.StatregError, match=message):
        call()
