import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr


def test_the_bayesian_average_adds_prior_votes_and_aligns_on_the_index():
    means, counts = pd.Series([5, 4, np.nan], list("abc")), pd.Series([0, 98, 2], list("cba"))
    found = sr.ratings.bayesian_average(means, counts, prior_mean=3, prior_count=2)
    assert found.to_dict() == pytest.approx({"a": 4, "b": 3.98, "c": 3})
    assert sr.ratings.bayesian_average([1, 5], [2, 10]).tolist() == pytest.approx([17 / 7, 65 / 15])
    assert sr.ratings.bayesian_average([1, 5], [4, 20]).tolist() == pytest.approx([28 / 12, 124 / 28])


def test_no_trials_say_nothing():
    assert_allclose(sr.ratings.wilson_interval(0, 0), [[np.nan, 0, 1]])


@pytest.fixture(scope="module")
def table():
    pytest.importorskip("surprise")
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(60 * 30)[:1100], 30)
    rating = 3 + np.where(user % 2 == item % 2, 1, -1) + item / 30 + 0.3 * rng.normal(size=len(user))
    return pd.DataFrame({"user": user, "item": [f"i{i}" for i in item], "rating": rating})


@pytest.mark.parametrize("kind", ["user", "item"])
@pytest.mark.parametrize("similarity", ["pearson_baseline", "pearson", "cosine", "msd"])
def test_undamped_predictions_are_those_of_scikit_surprise(table, kind, similarity):
    from surprise import Dataset, KNNBaseline, Reader

    train, test = table[:1000], table[1000:]
    ours = sr.ratings.recommender(train, kind=kind, similarity=similarity, k=5, damping=0)
    theirs = KNNBaseline(5, sim_options={"name": similarity, "user_based": kind == "user"}, verbose=False)
    theirs.compute_baselines = lambda: tuple(bias[:-1] for bias in ours._model.biases)
    scale = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    theirs.fit(Dataset.load_from_df(train, scale).build_full_trainset())
    assert_allclose(ours.predict(test), [theirs.predict(u, i).est for u, i in zip(test.user, test.item, strict=True)])


def test_cross_validation_finds_that_neighbours_help(table):
    model = sr.ratings.recommender(table)
    assert model.k > 1 and 0.28 < model.rmse < 0.45 and model.path["rmse"][0] > 0.9
    assert "Item-based" in repr(model)


def test_noise_is_not_predicted(table):
    noise = table.assign(rating=np.random.default_rng(1).normal(size=len(table)))
    with pytest.warns(sr.StatregWarning, match="Averaged 1,100 repeated"):
        assert sr.ratings.recommender(pd.concat([noise, noise])).rmse > 0.98 * noise["rating"].std()


def test_recommendations_are_unseen_and_to_the_users_taste(table):
    best = sr.ratings.recommender(table, k=10, damping=0).recommend(7, 3)
    assert not set(best["item"]) & set(table.query("user == 7")["item"])
    assert all(int(item[1:]) % 2 for item in best["item"]) and best["estimate"].is_monotonic_decreasing


def test_similar_users_and_items_share_a_taste_whatever_the_kind(table, monkeypatch):
    by_user, by_item = (sr.ratings.recommender(table, kind=kind, k=5, damping=0) for kind in ("user", "item"))
    monkeypatch.setattr("statreg.ratings.neighbours._BLOCK", 7)
    users = by_item.similar_users(7, 5)
    assert (users["user"] % 2 == 1).all() and 7 not in set(users["user"])
    assert_allclose(users["similarity"], np.sort(by_user._model.matrix[by_user._code(0, 7)])[-2:-7:-1])
    assert not any(int(item[1:]) % 2 for item in by_user.similar_items("i4", 5)["item"])


def test_unknown_and_missing_ids(table):
    model = sr.ratings.recommender(table, k=5, damping=0)
    found = model.predict({"user": [7.0, 999, np.nan], "item": ["i1", "new", "i1"]})
    assert_allclose(found, [model.predict({"user": "7", "item": "i1"})[0], table["rating"].mean(), np.nan])


def test_zero_ratings_have_a_cosine(table):
    binary = table.assign(rating=(table["rating"] > 4) * 1)
    assert sr.ratings.recommender(binary, similarity="cosine").rmse < binary["rating"].std()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: sr.ratings.recommender(d, rating="ratings"), "Did you mean 'rating'"),
        (lambda d: sr.ratings.recommender(d.assign(rating=1)), "must vary"),
        (lambda d: sr.ratings.recommender(d, k=-1), "whole number"),
        (lambda d: sr.ratings.recommender(d, k=1).recommend("nobody"), "No rating has user 'nobody'"),
        (lambda d: sr.ratings.recommender({name: range(9000) for name in d}), "limit of 8,000"),
        (lambda d: sr.ratings.wilson_interval([3], [2]), "between 0 and trials"),
        (lambda d: sr.ratings.bayesian_average([1, 2], [1, 2, 3]), "one value for each"),
    ],
)
def test_mistakes_are_named(table, call, message):
    with pytest.raises(sr.StatregError, match=message):
        call(table)
