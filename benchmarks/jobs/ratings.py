"""An item-based recommender, with k chosen by 5-fold cross-validation. The answer is the least RMSE."""

from functools import partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job

COUNTS = [10, 20, 40, 80]


def rating_table(users, items, ratings, seed=0):
    rng = np.random.default_rng(seed)
    user, item = (rng.choice(n, ratings, p=(w := rng.lognormal(size=n)) / w.sum()) for n in (users, items))
    tastes, traits = rng.normal(size=(users, 3)), rng.normal(size=(items, 3))
    score = 3 + 0.4 * tastes[user, 0] + 0.6 * traits[item, 0] + 0.4 * (tastes[user, 1:] * traits[item, 1:]).sum(axis=1)
    rating = np.clip(np.round(score + rng.normal(0, 0.6, ratings)), 1, 5)
    return pd.DataFrame({"user": user, "item": item, "rating": rating}).drop_duplicates(["user", "item"])


def ours(data):
    return sr.ratings.recommender(data, kind="item", k=COUNTS).rmse


def surprise(data):
    from surprise import Dataset, KNNBaseline, Reader
    from surprise.model_selection import GridSearchCV

    options = {"name": ["pearson_baseline"], "user_based": [False]}
    search = GridSearchCV(
        KNNBaseline, {"k": COUNTS, "sim_options": options, "verbose": [False]}, ["rmse"], 5, refit=True
    )
    search.fit(Dataset.load_from_df(data, Reader(rating_scale=(1, 5))))
    return search.best_score["rmse"]


JOBS = [
    Job(
        f"Recommender, {name} ratings",
        partial(rating_table, *size),
        ours,
        {"scikit-surprise": surprise},
        answer_rtol=0.1,
    )
    for name, size in (("3k", (300, 80, 3000)), ("50k", (2000, 700, 55_000)))
]
