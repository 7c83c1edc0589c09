"""A learner, from a data frame to predictions, beside the same estimator in a scikit-learn pipeline."""

from functools import partial

import statreg as sr
from benchmarks.harness import Job
from benchmarks.simulate import regression_table, right_side


def ours(formula, estimator, data):
    return sr.learner(formula, data, estimator()).fitted


def pipeline(formula, estimator, data):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    *numbers, factor = formula.split(" ~ ")[1].split(" + ")
    encoder = OneHotEncoder(drop="first", sparse_output=False)
    model = make_pipeline(make_column_transformer(("passthrough", numbers), (encoder, [factor])), estimator())
    return model.fit(data, data["y"]).predict(data)


def boosting():
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(max_iter=50, random_state=0)


def job(rows):
    formula = f"y ~ {right_side(10, (8,))}"
    data, peers = partial(regression_table, rows, 10, (8,)), {"scikit-learn": partial(pipeline, formula, boosting)}
    return Job(f"Boosting behind a formula, {rows:,} rows", data, partial(ours, formula, boosting), peers)


JOBS = [job(500), job(100_000)]
