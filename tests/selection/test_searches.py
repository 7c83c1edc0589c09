import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statreg as sr
from statreg.selection import search
from statreg.selection.submodels import RefittedSubmodels
from statreg.solvers.likelihood import Likelihood
from tests.selection.tables import mixed_table, noise_table

TABLE = mixed_table()
pytestmark = pytest.mark.filterwarnings("ignore::statreg.FitWarning")

MODELS = {
    "interactions": partial(sr.lm, "y ~ a * (c + g) + b"),
    "weights and offset": partial(sr.lm, "y ~ a + b + g + offset(e)", weights="w"),
    "aliased and rare": partial(sr.lm, "y ~ a + e + total + rare"),
    "knots": partial(sr.lm, "y ~ ns(a, 3) + poly(b, 2) + e"),
    "no intercept": partial(sr.lm, "y ~ 0 + a + b + e"),
    "logit": partial(sr.glm, "event ~ a + g + e", family="binomial"),
    "gamma": partial(sr.glm, "w ~ a + g + e", family="gamma", link="log"),
    "negative binomial": partial(sr.glm, "count ~ a + e", family="negative_binomial"),
}
SEARCHES = {
    "rfe": partial(sr.rfe, folds=3),
    "aic": sr.step,
    "forward bic": partial(sr.step, direction="forward", criterion="bic"),
    "p": partial(sr.step, criterion="p"),
    "cv": partial(sr.step, criterion="cv", folds=2),
    "best subset": sr.best_subset,
}


def by_refitting(monkeypatch):
    monkeypatch.setattr(search, "submodels", lambda sample, candidates, tests: RefittedSubmodels(sample, candidates))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SEARCHES)
def test_the_fast_paths_equal_plain_refitting(model, name, monkeypatch):
    fit = MODELS[model](TABLE)
    fast = SEARCHES[name](fit)
    path = fast.path
    by_refitting(monkeypatch)
    plain = SEARCHES[name](fit)
    assert_allclose(fast.fit.fitted, plain.fit.fitted)
    if model != "aliased and rare" or name in ("rfe", "aic", "p"):
        # IRLS stops at a set tolerance; and sets of aliased terms tie, so only their fits must agree.
        pd.testing.assert_frame_equal(path, plain.path, rtol=1e-8 if MODELS[model].func is sr.lm else 1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_skipping_hopeless_moves_changes_no_step(family, monkeypatch):
    fit = sr.glm("event ~ a * c + b + e + g + exp(2 * total)", mixed_table(600), family=family)
    searches = (sr.step, partial(sr.step, direction="forward"), partial(sr.rfe, folds=2))
    fast = [run(fit).path for run in searches]
    by_refitting(monkeypatch)
    for path, run in zip(fast, searches, strict=True):
        pd.testing.assert_frame_equal(path, run(fit).path, rtol=1e-4)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(["a + b + c + e + g + w", "a * g + b * c", "a + e + total + g + b"]))
def test_best_subset_equals_trying_every_subset(seed, right):
    table = mixed_table(25, seed)
    fit, least = sr.lm(f"y ~ {right}", table), {}
    for size in range(1, len(labels := fit.encoder.terms.labels) + 1):
        subsets = itertools.combinations(labels, size)
        allowed = (terms for terms in subsets if all(part in terms for term in terms for part in term.split(":")))
        least[size] = min(sr.lm(f"y ~ {' + '.join(terms)}", table).statistics["deviance"] for terms in allowed)
    assert sr.best_subset(fit).path.set_index("size")["rss"].to_dict() == pytest.approx(least)


def test_too_many_terms_for_an_exact_search_are_refused():
    with pytest.raises(sr.UnsupportedError, match="up to 25 terms"):
        sr.best_subset(sr.lm("y ~ .", noise_table(100, 26, 0)))


@pytest.mark.parametrize("name", SEARCHES)
def test_hierarchy_and_kept_terms_hold_and_units_do_not_matter(name):
    formula = "y ~ (a + c + e)^2 + b + w"
    selection = SEARCHES[name](sr.lm(formula, TABLE), keep="e:c")
    assert {"c", "e", "c:e", "a"} <= set(selection.terms)
    assert all(part in selection.terms for term in selection.terms for part in term.split(":"))
    rescaled = TABLE.assign(a=TABLE["a"] / 1e9, e=TABLE["e"] * 1e9)
    assert SEARCHES[name](sr.lm(formula, rescaled), keep="e:c").terms == selection.terms


def test_the_one_standard_error_rule_takes_the_smallest_size_within_reach():
    fit = sr.lm("y ~ a + b + c + e + g + w", TABLE)
    path = sr.rfe(fit).path
    best = path.loc[path["rmse"].idxmin()]
    assert len(sr.rfe(fit, rule="min").terms) == best["size"]
    assert len(sr.rfe(fit).terms) == path["size"][path["rmse"] <= best["rmse"] + best["std_error"]].min()
    three = sr.rfe(fit, size=3).fit
    expected = [np.std(three.residuals()), three.glance()["adj_r_squared"]]
    assert_allclose(path.loc[2, ["train_rmse", "adj_r_squared"]].astype(float), expected)


def test_every_submodel_keeps_to_the_full_models_rows():
    table = TABLE.assign(w=TABLE["w"].mask(TABLE["unit"] < 3))
    selection = sr.step(sr.lm("y ~ a + b + w", table), criterion="bic")
    assert selection.dropped == ["w"]
    assert_allclose(selection.fit.coef, sr.lm("y ~ a + b", table.dropna()).coef)


def test_elimination_follows_the_fits_own_covariance():
    fit = sr.lm("y ~ b + c + e + w", TABLE, cluster="unit")
    first = sr.step(fit, "backward", "p").path.iloc[1]
    tidy = fit.tidy().iloc[1:].set_index("term")["p_value"]
    assert (first["move"], first["p_value"]) == (f"- {tidy.idxmax()}", pytest.approx(tidy.max()))


@pytest.mark.parametrize("run", [sr.rfe, partial(sr.step, direction="forward", criterion="bic")])
def test_more_terms_than_rows(run):
    table = noise_table(40, 60, 1).assign(y=lambda d: d["y"] + 4 * d["x55"])
    selection = run(sr.lm("y ~ .", table))
    assert selection.term_tests().query("p_value < 0.05")["term"].tolist() == ["x55"]


def test_mutual_information_sees_a_curve_that_a_slope_misses():
    table = noise_table(400, 4, 2).assign(y=lambda d: d["y"] / 3 + np.cos(2 * d["x2"]), g=["p", "q"] * 200)
    fit = sr.lm("y ~ x0 + poly(x1, 2) + x2 + x3 + g", table)
    assert sr.mutual_information(fit)["term"][0] == "x2"
    assert sr.rfe(fit, rank="mutual_information", size=1).terms == ["x2"]


def test_mutual_information_of_two_normals_is_known():
    table = noise_table(4000, 1, 3).assign(y=lambda d: d["y"] + d["x0"])
    information = sr.mutual_information(sr.lm("y ~ x0", table))["mutual_information"][0]
    assert information == pytest.approx(np.log(1 + 1.25) / 2, abs=0.04)


def test_pruning_drops_what_repeats_and_keeps_ordinary_p_values():
    table = TABLE.assign(
        near=TABLE["a"] + TABLE["w"] / 5, like_g=TABLE["g"].map({"p": 0, "q": 1, "r": 0.1}) + TABLE["c"]
    )
    fit = sr.lm("y ~ a + b + near", table)
    pruned = sr.prune(fit)
    [dropped] = pruned.dropped
    others = " + ".join(pruned.terms)
    assert pruned.path["vif"][0] == pytest.approx(1 / (1 - sr.lm(f"{dropped} ~ {others}", table).glance()["r_squared"]))
    assert pruned.tidy().equals(sr.lm(pruned.formula, table).tidy())
    assert sr.prune(sr.lm("y ~ a + e + total", table)).dropped == ["total"]
    pruned = sr.prune(sr.lm("y ~ a + g + like_g", table), correlation=0.9, keep="g")
    assert pruned.dropped == ["like_g"]
    assert pruned.path["correlation"][0] ** 2 == pytest.approx(sr.lm("like_g ~ g", table).glance()["r_squared"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: sr.step(fit, keep="aa"), "not a term"),
        (lambda fit: sr.step(fit, folds=5), "only to criterion"),
        (lambda fit: sr.rfe(fit, size=9), "from 1 to 2"),
        (lambda fit: sr.rfe(fit, metric="auc"), "does not score"),
        (lambda fit: sr.step(sr.step(fit).fit), "came from a search"),
        (lambda fit: sr.step(fit.update("~ 1")), "no terms"),
        (lambda fit: sr.step(TABLE), "takes a fitted model"),
        (lambda fit: sr.step(sr.glm("count ~ a", TABLE, family="quasipoisson")), "no likelihood"),
    ],
)
def test_bad_searches_are_named(call, words):
    with pytest.raises(sr.StatregError, match=words):
        call(sr.lm("y ~ a + b", TABLE))


def test_mixed_models_are_compared_by_full_likelihood_and_keep_their_random_effects():
    selection = sr.step(sr.lmer("y ~ a + w + (1 | unit)", TABLE), criterion="bic")
    assert selection.formula == "y ~ a + (1 | unit)"
    expected = [sr.lmer(f"y ~ {right} + (1 | unit)", TABLE, reml=False).glance()["bic"] for right in ("a + w", "a")]
    assert_allclose(selection.path["bic"], expected)


def test_a_term_that_is_its_own_instrument_leaves_both_parts():
    assert sr.rfe(sr.iv("y ~ a + w | total + w", TABLE), 2, size=1).formula == "y ~ a | total"


def test_a_learner_drops_its_least_important_terms():
    from sklearn.tree import DecisionTreeRegressor

    table = noise_table(200, 3, 7).assign(y=lambda d: d["y"] / 4 + abs(d["x1"]))
    assert sr.rfe(sr.learner("y ~ .", table, DecisionTreeRegressor(max_depth=3)), 2).terms == ["x1"]


def test_quadratic_offers_only_the_squares_that_it_fitted():
    selection = sr.step(sr.lm("y ~ quadratic(a + g)", TABLE))
    assert {*selection.terms, *selection.dropped} == {"a", "g", "I(a^2)", "a:g"}


def test_a_large_glm_refits_few_of_its_neighbours(monkeypatch):
    table = noise_table(1000, 20, 8).assign(y=lambda d: d["y"] + d["x0"] > 0)
    fit, refits, refit = sr.glm("y ~ .", table, family="binomial"), [], Likelihood.refit
    monkeypatch.setattr(Likelihood, "refit", lambda *given, **named: refits.append(1) or refit(*given, **named))
    steps = len(sr.step(fit).path)
    assert steps > 10 and len(refits) < 20 * steps / 3


def test_mutual_information_of_a_factor_that_gives_the_class_is_its_entropy():
    table = TABLE.assign(event=TABLE["g"] == "p", name=TABLE["g"], sign=TABLE["a"] > 0)
    information = sr.mutual_information(sr.glm("event ~ b + name + sign", table, family="binomial"))
    share = table["event"].mean()
    assert information["term"][0] == "name"
    assert information["mutual_information"][0] == pytest.approx(
        -share * np.log(share) - (1 - share) * np.log1p(-share)
    )


def test_each_pruned_vif_is_that_of_a_refit():
    table = noise_table(150, 6, 1)
    table = table.assign(**table.filter(like="x").cumsum(axis=1), g=pd.qcut(table["x0"], 4, labels=list("pqrs")))
    fit = sr.lm("y ~ .", table)
    path = sr.prune(fit, vif=1.1).path
    assert len(path) > 3
    for move, inflation in zip(path["move"], path["vif"], strict=True):
        found = sr.vif(fit).set_index("term")["adjusted"] ** 2
        assert (move, inflation) == (f"- {found.idxmax()}", pytest.approx(found.max()))
        fit = fit.update(f"~ . {move}")


@pytest.mark.parametrize("response", ["y", "event"])
def test_mutual_information_equals_scikit_learns(response):
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    table = mixed_table(500).assign(rare=lambda d: ["one", "two", "two", *d["g"][3:]])
    fit = sr.glm(f"{response} ~ a + b + c + g + rare", table, family="gaussian" if response == "y" else "binomial")
    columns = table[["a", "b", "c"]].assign(g=table["g"].factorize()[0], rare=table["rare"].factorize()[0])
    estimate = mutual_info_regression if response == "y" else mutual_info_classif
    expected = estimate(columns, table[response], discrete_features=[3, 4], random_state=0)
    found = sr.mutual_information(fit).set_index("term")["mutual_information"]
    assert_allclose(found[columns.columns], expected, atol=1e-9)


def test_mutual_information_with_ties_on_both_sides_is_that_of_the_counts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(4, size=20_000), "z": rng.integers(4, size=20_000)})
    found = sr.mutual_information(sr.lm("I(x %% 2 + z) ~ x", table))["mutual_information"][0]
    # The sum has chances (1, 2, 2, 2, 1) / 8, and four equal ones given x.
    assert found == pytest.approx(np.log(8) / 4 + 0.75 * np.log(4) - np.log(4), abs=0.02)
