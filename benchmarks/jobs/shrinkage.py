"""Shrinkage with 10-fold cross-validation over 100 penalties. The answer is the correlation of fitted and observed."""

from functools import lru_cache, partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import regression_table, right_side

RESPONSES = {"gaussian": "y", "binomial": "event", "poisson": "count"}
GLMNET = ("glmnet", "Matrix")


def table(numbers, levels, family, rows):
    data = regression_table(rows, numbers, levels)
    return data.drop(columns=[name for name in RESPONSES.values() if name != RESPONSES[family]])


def untidy_table(rows):
    """Text factors, weights and missing values."""
    data, rng = regression_table(rows, 5, (8, 3), text=True), np.random.default_rng(1)
    return data.assign(w=rng.uniform(0.5, 2, rows), x1=data["x1"].mask(rng.random(rows) < 0.05))


def agreement(fitted, observed):
    return np.corrcoef(fitted, observed)[0, 1]


def ours(model, formula, data, **options):
    fit = model(formula, data, **options)
    return agreement(fit.fitted, fit.training.response)


def scikit_learn(l1_ratio, data):
    import pandas as pd
    from sklearn.linear_model import ElasticNetCV, RidgeCV
    from sklearn.preprocessing import scale

    columns = scale(pd.get_dummies(data.drop(columns="y"), drop_first=True, dtype=float).to_numpy())
    if l1_ratio:
        model = ElasticNetCV(l1_ratio=l1_ratio, cv=10, eps=1e-4 if len(data) > columns.shape[1] else 1e-2)
    else:
        model = RidgeCV(np.geomspace(1e-6, 1e3, 100) * len(data))
    return agreement(model.fit(columns, data["y"]).predict(columns), data["y"])


def glmnet(columns, y, options):
    code = f"""{columns}; f <- cv.glmnet(X, d${y}, {options}); p <- predict(f, X, s = 'lambda.min', type = 'response')
        if (nrow(X) > ncol(X)) cor(p, d${y})[1]"""
    return R(code, GLMNET)


def net(name, numbers, levels=(), *, rows=None, family="gaussian", l1_ratio=1, slow=()):
    """At `rows`, or else at each size."""
    y = RESPONSES[family]
    columns = f"sparse.model.matrix(~ {right_side(numbers, levels)}, d)[, -1]" if levels else "as.matrix(d[-1])"
    peers = {"glmnet": glmnet(f"X <- {columns}", y, f"family = '{family}', alpha = {l1_ratio}")}
    if family == "gaussian":
        peers["scikit-learn"] = partial(scikit_learn, l1_ratio)
    options = {"slow": {label: peers.pop(label) for label in slow}, "answer_rtol": 0.02}
    model = {0: sr.ridge, 1: sr.lasso}.get(l1_ratio, partial(sr.elastic_net, l1_ratio=l1_ratio))
    fit, data = partial(ours, model, f"{y} ~ .", family=family), partial(table, numbers, levels, family)
    if rows is None:
        return at_each_size(name, data, fit, peers, **options)
    return [Job(name, partial(data, rows), fit, peers, **options)]


def untidy_net():
    right = "x0 * f0 + x1 + x2 + x3 + x4 + f1"
    peer = glmnet(f"d <- na.omit(d); X <- model.matrix(~ {right}, d)[, -1]", "y", "weights = d$w, alpha = 0.5")
    fit = partial(ours, sr.elastic_net, f"y ~ {right}", weights="w")
    name = "Elastic net with text, gaps, weights and an interaction"
    return at_each_size(name, untidy_table, fit, {"glmnet": peer}, answer_rtol=0.02)


def components(name, model, numbers):
    code = f"""f <- {"plsr" if model is sr.pls else "pcr"}(y ~ ., data = d, scale = TRUE, validation = 'CV')
        cor(f$fitted.values[, 1, which.min(f$validation$PRESS)], d$y)"""
    data, peers = partial(table, numbers, (), "gaussian"), {"pls": R(code, ("pls",))}
    return at_each_size(name, data, partial(ours, model, "y ~ ."), peers, answer_rtol=0.02)


@lru_cache(1)
def fitted_lasso():
    return sr.lasso("y ~ .", table(10, (8,), "gaussian", 2000), penalty=0.01)


def predicted(data):
    fitted_lasso().predict(data)


PREDICT = R(
    "predict(f, model.matrix(~ . - y, d)[, -1]); NULL",
    GLMNET,
    "f <- glmnet(model.matrix(~ . - y, head(d, 2000))[, -1], head(d$y, 2000), lambda = 0.01)",
)

JOBS = [
    *net("Lasso, 10 terms", 10, slow=["scikit-learn"]),
    *net("Ridge, 10 terms", 10, l1_ratio=0),
    *untidy_net(),
    *net("Logistic lasso, 10 terms", 10, family="binomial"),
    *components("PLS, 20 terms", sr.pls, 20),
    *components("PCR, 20 terms", sr.pcr, 20),
    *at_each_size("A lasso's predict", partial(table, 10, (8,), "gaussian"), predicted, {"glmnet": PREDICT}),
    *net("Elastic net, 20k rows, 66 terms", 66, rows=20_000, l1_ratio=0.5),
    *net("Lasso, 20k rows, 5 numbers, 1,000 levels", 5, (1000,), rows=20_000, slow=["scikit-learn"]),
    *net("Lasso, 3k rows, 1,000 terms", 1000, rows=3000, slow=["scikit-learn"]),
    # With more columns than rows, the fit depends on the folds, which differ, so answers are not compared.
    *net("Lasso, 150 rows, 2,000 terms", 2000, rows=150, slow=["scikit-learn"]),
    *net("Logistic lasso, 150 rows, 2,000 terms", 2000, rows=150, family="binomial"),
    *net("Logistic ridge, 150 rows, 2,000 terms", 2000, rows=150, family="binomial", l1_ratio=0),
    *net("Logistic lasso, 500 rows, 20 terms", 20, rows=500, family="binomial"),
    *net("Logistic lasso, 20k rows, 5 numbers, 200 levels", 5, (200,), rows=20_000, family="binomial"),
    *net("Poisson lasso, 20k rows, 20 terms", 20, rows=20_000, family="poisson"),
]
