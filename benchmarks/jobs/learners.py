"""A learner, from a data frame to predictions, beside the same estimator in a scikit-learn pipeline."""

from functools import lru_cache, partial

import statreg as sr
from benchmarks.harness import at_each_size
from benchmarks.simulate import regression_table, right_side

FORMULA = f"y ~ {right_side(10, (8,))}"
COLUMNS = FORMULA.split(" ~ ")[1].split(" + ")
table = partial(regression_table, numbers=10, levels=(8,), text=True)


def boosting():
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(max_iter=20, random_state=0)


def ours(data):
    return sr.learner(FORMULA, data, boosting())


def pipeline(data):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(drop="first", sparse_output=False)
    columns = make_column_transformer(("passthrough", COLUMNS[:-1]), (encoder, COLUMNS[-1:]))
    return make_pipeline(columns, boosting()).fit(data[COLUMNS], data["y"])


@lru_cache(2)
def fitted(model):
    return model(table(2000))


def our_importance(data):
    fitted(ours).importance(data)


def their_importance(data):
    from sklearn.inspection import permutation_importance

    permutation_importance(fitted(pipeline), data[COLUMNS], data["y"], n_repeats=3)


JOBS = [
    *at_each_size(
        "Boosting behind a formula",
        table,
        lambda data: ours(data).fitted,
        {"scikit-learn": lambda data: pipeline(data).predict(data)},
    ),
    *at_each_size(
        "A learner's predict",
        table,
        lambda data: fitted(ours).predict(data),
        {"scikit-learn": lambda data: fitted(pipeline).predict(data)},
    ),
    *at_each_size("A learner's importance", table, our_importance, {"scikit-learn": their_importance}),
]
