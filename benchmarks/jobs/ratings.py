"""Scores from few votes, and an item-based recommender with k chosen by 5-fold cross-validation."""

from functools import lru_cache

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, at_each_size

COUNTS = [10, 20, 40, 80]


def rating_table(ratings):
    """A few of the ratings are repeats, and are dropped."""
    rng, users, items = np.random.default_rng(0), int(ratings**0.7), min(int(3 * ratings**0.5), 1500)
    user, item = (rng.choice(n, ratings, p=(w := rng.lognormal(size=n)) / w.sum()) for n in (users, items))
    tastes, traits = rng.normal(size=(users, 3)), rng.normal(size=(items, 3))
    score = 3 + 0.4 * tastes[user, 0] + 0.6 * traits[item, 0] + 0.4 * (tastes[user, 1:] * traits[item, 1:]).sum(axis=1)
    rating = np.clip(np.round(score + rng.normal(0, 0.6, ratings)), 1, 5)
    return pd.DataFrame({"user": user, "item": item, "rating": rating}).drop_duplicates(["user", "item"])


def ours(data):
    """The least RMSE. With few ratings it is not comparable, as the folds differ and the biases shrink differently."""
    rmse = sr.ratings.recommender(data, kind="item", k=COUNTS, damping=0).rmse
    return rmse if len(data) > 1000 else None


def surprise(data):
    from surprise import Dataset, KNNBaseline, Reader
    from surprise.model_selection import GridSearchCV

    options = {"name": ["pearson_baseline"], "user_based": [False]}
    search = GridSearchCV(
        KNNBaseline, {"k": COUNTS, "sim_options": options, "verbose": [False]}, ["rmse"], 5, refit=True
    )
    search.fit(Dataset.load_from_df(data, Reader(rating_scale=(1, 5))))
    return search.best_score["rmse"]


@lru_cache(1)
def recommenders():
    """Ours and scikit-surprise's, from the same 20k ratings."""
    from surprise import Dataset, KNNBaseline, Reader

    data = rating_table(20_000)
    theirs = KNNBaseline(40, sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False)
    theirs.fit(Dataset.load_from_df(data, Reader(rating_scale=(1, 5))).build_full_trainset())
    return sr.ratings.recommender(data, kind="item", k=40, damping=0), theirs, data


def pairs(rows):
    known = recommenders()[2]
    return pd.DataFrame({name: np.random.default_rng(j).choice(known[name], rows) for j, name in enumerate(known)})


def surprise_predictions(data):
    model = recommenders()[1]
    return np.mean([model.predict(*pair).est for pair in zip(data["user"], data["item"], strict=True)])


def surprise_recommendations(data):
    model, unseen = recommenders()[1], set(data["item"]) - set(data["item"][data["user"] == 7])
    sorted(unseen, key=lambda item: -model.predict(7, item).est)[:10]


def pandas_similar_users(data):
    wide = data.pivot(index="item", columns="user", values="rating")
    wide.corrwith(wide[7]).nlargest(10)


def vote_table(rows):
    rng = np.random.default_rng(0)
    trials = rng.geometric(0.05, rows)
    return pd.DataFrame({"trials": trials, "likes": rng.binomial(trials, 0.6), "stars": rng.uniform(1, 5, rows)})


def wilson(data):
    from statsmodels.stats.proportion import proportion_confint

    return proportion_confint(data["likes"], data["trials"], method="wilson")[0]


JOBS = [
    *at_each_size(
        "wilson_interval",
        vote_table,
        lambda data: sr.ratings.wilson_interval(data["likes"], data["trials"])["conf_low"],
        {"statsmodels": wilson},
    ),
    *at_each_size(
        "bayesian_average",
        vote_table,
        lambda data: sr.ratings.bayesian_average(data["stars"], data["trials"], prior_mean=3, prior_count=5),
        {"pandas arithmetic": lambda data: (data["stars"] * data["trials"] + 3 * 5) / (data["trials"] + 5)},
    ),
    *at_each_size("Recommender", rating_table, ours, {"scikit-surprise": surprise}, answer_rtol=0.1),
    *at_each_size(
        "A recommender's predict",
        pairs,
        lambda data: recommenders()[0].predict(data).mean(),
        {"scikit-surprise": surprise_predictions},
        answer_rtol=0.02,
    ),
    Job(
        "recommend, from 20k ratings",
        lambda: recommenders()[2],
        lambda _: recommenders()[0].recommend(7).empty or None,
        {"scikit-surprise": surprise_recommendations},
    ),
    Job(
        "similar_items, from 20k ratings",
        lambda: recommenders()[2],
        lambda _: recommenders()[0].similar_items(7).empty or None,
        {"scikit-surprise": lambda _: recommenders()[1].get_neighbors(7, 10) and None},
    ),
    Job(
        "similar_users, from 20k ratings",
        lambda: recommenders()[2],
        lambda _: recommenders()[0].similar_users(7).empty or None,
        {"pandas": pandas_similar_users},
    ),
]
