"""Shrinkage with 10-fold cross-validation over 100 penalties. The answer is the correlation of fitted and observed."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table, right_side

RESPONSES = {"gaussian": "y", "binomial": "event", "poisson": "count"}


def table(rows, numbers, levels, family):
    data = regression_table(rows, numbers, levels)
    return data.drop(columns=[name for name in RESPONSES.values() if name != RESPONSES[family]])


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


def net_job(name, rows, numbers, levels=(), *, family="gaussian", l1_ratio=0.5, right=None, slow=(), rtol=0.01):
    y = RESPONSES[family]
    matrix = "sparse.model.matrix" if levels else "model.matrix"
    columns = f"{matrix}(~ {right or right_side(numbers, levels)}, d)[, -1]" if right or levels else "as.matrix(d[-1])"
    code = f"""X <- {columns}; f <- cv.glmnet(X, d${y}, family = '{family}', alpha = {l1_ratio})
        cor(predict(f, X, s = 'lambda.min', type = 'response'), d${y})[1]"""
    peers = {"glmnet": R(code, ("glmnet", "Matrix"))}
    if family == "gaussian" and right is None:
        peers["scikit-learn"] = partial(scikit_learn, l1_ratio)
    slower = {label: peers.pop(label) for label in slow}
    model = {0: sr.ridge, 1: sr.lasso}.get(l1_ratio, partial(sr.elastic_net, l1_ratio=l1_ratio))
    fit = partial(ours, model, f"{y} ~ {right or '.'}", family=family)
    return Job(name, partial(table, rows, numbers, levels, family), fit, peers, slower, answer_rtol=rtol)


def components_job(name, model, rows, numbers):
    code = f"""f <- {"plsr" if model is sr.pls else "pcr"}(y ~ ., data = d, scale = TRUE, validation = 'CV')
        cor(f$fitted.values[, 1, which.min(f$validation$PRESS)], d$y)"""
    data = partial(table, rows, numbers, (), "gaussian")
    return Job(name, data, partial(ours, model, "y ~ ."), {"pls": R(code, ("pls",))}, answer_rtol=0.01)


JOBS = [
    net_job("Elastic net, 20k rows, 66 terms", 20_000, 66),
    net_job("Elastic net, 5k rows, 11 numbers and their interactions", 5_000, 11, right=f"({right_side(11)})^2"),
    net_job("Lasso, 200 rows, 10 terms", 200, 10, l1_ratio=1),
    net_job("Lasso, 100k rows, 20 numbers, 100 levels", 100_000, 20, (100,), l1_ratio=1, slow=["scikit-learn"]),
    net_job("Lasso, 150 rows, 2,000 terms", 150, 2000, l1_ratio=1, slow=["scikit-learn"], rtol=1),
    net_job("Ridge, 20k rows, 66 terms", 20_000, 66, l1_ratio=0),
    net_job("Logistic elastic net, 20k rows, 66 terms", 20_000, 66, family="binomial"),
    net_job("Logistic lasso, 500 rows, 20 terms", 500, 20, family="binomial", l1_ratio=1),
    net_job("Poisson lasso, 20k rows, 20 terms", 20_000, 20, family="poisson", l1_ratio=1),
    components_job("PLS, 5k rows, 66 terms", sr.pls, 5_000, 66),
    components_job("PCR, 5k rows, 66 terms", sr.pcr, 5_000, 66),
]
