"""Climbers' ratings of routes, predicted by nearest neighbours."""

import numpy as np
from sklearn.model_selection import KFold

import statreg as sr
from benchmarks.acceptance.figures import at_most, noted


def run(folder):
    ratings = sr.read(folder / "gunks_ratings.csv")
    errors = {"the mean": [], "biases alone": [], "neighbours": []}
    # The recommender's own RMSE is the least of those it tried, so it chooses again inside each outer fold.
    for rows in KFold(5, shuffle=True, random_state=0).split(ratings):
        train, test = (ratings.take(part) for part in rows)
        errors["the mean"].append(test["rating"] - train["rating"].mean())
        for name, options in (("biases alone", {"k": 0}), ("neighbours", {})):
            model = sr.ratings.recommender(train, user="uid", item="iid", rating="rating", **options)
            errors[name].append(test["rating"] - model.predict(test))
    rmse = {name: np.sqrt(np.mean(np.concatenate(parts) ** 2)) for name, parts in errors.items()}
    yield noted("5-fold RMSE, the mean", rmse["the mean"])
    yield noted("5-fold RMSE, biases alone", rmse["biases alone"])
    yield at_most("5-fold RMSE, neighbours tuned inside each fold", rmse["neighbours"], 0.62)
