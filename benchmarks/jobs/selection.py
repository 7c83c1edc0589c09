"""Validation and selection, from a data frame to the choice, with the first fit. Only printing makes split p-values."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, beside_our_fit
from benchmarks.simulate import regression_table, right_side


def table(rows, numbers, levels=()):
    """Every other number is shuffled into noise, so that a search has something to drop."""
    data, rng = regression_table(rows, numbers, levels), np.random.default_rng(1)
    noise = {f"x{j}": rng.permutation(data[f"x{j}"].to_numpy()) for j in range(1, numbers, 2)}
    return data.assign(**noise, fold=np.arange(rows) % 5)


def standardised(data):
    """scikit-learn ranks by the size of coefficients, which means something only in common units."""
    columns = data.filter(regex=r"^x").to_numpy()
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def rfecv(logit, data):
    from sklearn.feature_selection import RFECV
    from sklearn.linear_model import LinearRegression, LogisticRegression

    model, loss = (LogisticRegression(C=np.inf), "log_loss") if logit else (LinearRegression(), "mean_squared_error")
    RFECV(model, cv=5, scoring=f"neg_{loss}").fit(standardised(data), data["event" if logit else "y"])


def rfe_job(name, rows, numbers, *, logit=False):
    model = partial(sr.glm, family="binomial") if logit else sr.lm

    def ours(data):
        fit = model(f"{'event' if logit else 'y'} ~ {right_side(numbers)}", data)
        assert len(sr.rfe(fit, folds=5).path) == numbers

    return Job(f"rfe, 5 folds, {name}", partial(table, rows, numbers), ours, {"RFECV": partial(rfecv, logit)})


def printed_rfe_job(name, rows, numbers):
    """Its p-values repeat the whole search on fifty halves of the rows, which no peer offers."""
    fit = partial(sr.lm, f"y ~ {right_side(numbers)}")
    return beside_our_fit(f"lm and a printed rfe, {name}", partial(table, rows, numbers), fit, lambda f: str(sr.rfe(f)))


def step_job(name, rows, numbers, levels=(), *, logit=False):
    formula = f"{'event' if logit else 'y'} ~ {right_side(numbers, levels)}"
    model = partial(sr.glm, family="binomial") if logit else sr.lm
    call = f"glm({formula}, binomial, d)" if logit else f"lm({formula}, d)"

    def ours(data):
        return sr.step(model(formula, data)).fit.statistics["aic"]

    peers = {"R": R(f"AIC(step({call}, trace = 0))")}
    return Job(f"step, {name}", partial(table, rows, numbers, levels), ours, peers)


def subset_job(name, rows, numbers, response="y"):
    formula = f"{response} ~ {right_side(numbers)}"

    def data():
        return table(rows, numbers).assign(noise=np.random.default_rng(2).normal(size=rows))

    def ours(data):
        return sr.best_subset(sr.lm(formula, data)).path["rss"].to_numpy()

    leaps = R(f"summary(regsubsets({formula}, d, nvmax = {numbers}))$rss", ("leaps",))
    return Job(f"best_subset, {name}", data, ours, {"leaps": leaps})


def cross_val_predict(data, degree=1):
    from sklearn import linear_model, model_selection, preprocessing

    columns = standardised(data)
    columns = columns if degree == 1 else np.hstack([columns[:, 1:], columns[:, :1] ** np.arange(1, degree + 1)])
    folds = model_selection.PredefinedSplit(data["fold"])
    scaled = preprocessing.scale(columns) if degree > 1 else columns
    predicted = model_selection.cross_val_predict(linear_model.LinearRegression(), scaled, data["y"], cv=folds)
    return np.sqrt(np.mean((predicted - data["y"]) ** 2))


def cv_job(name, rows, numbers):
    def ours(data):
        return sr.cv(sr.lm(f"y ~ {right_side(numbers)}", data), "fold").rmse

    return Job(f"cv, 5 folds, {name}", partial(table, rows, numbers), ours, {"scikit-learn": cross_val_predict})


def logit_cv(data):
    from sklearn import linear_model, metrics, model_selection

    model, folds = linear_model.LogisticRegression(C=np.inf), model_selection.PredefinedSplit(data["fold"])
    chances = model_selection.cross_val_predict(
        model, standardised(data), data["event"], cv=folds, method="predict_proba"
    )
    return metrics.log_loss(data["event"], chances)


def tuned_degree(data):
    fit = sr.lm(f"y ~ poly(x0, k) + {right_side(10).removeprefix('x0 + ')}", data, context={"k": 1})
    return sr.tune(fit, {"k": range(1, 7)}, folds="fold").tidy()["rmse"][0]


JOBS = [
    rfe_job("20k rows, 66 terms", 20_000, 66),
    rfe_job("300 rows, 12 terms", 300, 12),
    rfe_job("logit, 20k rows, 20 terms", 20_000, 20, logit=True),
    printed_rfe_job("20k rows, 66 terms", 20_000, 66),
    step_job("20k rows, 66 terms", 20_000, 66),
    step_job("300 rows, 10 numbers and 2 factors", 300, 10, (4, 7)),
    step_job("logit, 5k rows, 16 terms", 5_000, 16, logit=True),
    subset_job("2k rows, 25 terms", 2_000, 25),
    subset_job("2k rows, 25 terms of pure noise", 2_000, 25, "noise"),
    cv_job("1M rows, 12 terms", 1_000_000, 12),
    cv_job("20k rows, 12 terms", 20_000, 12),
    cv_job("300 rows, 12 terms", 300, 12),
    Job(
        "cv, 5 folds, logit, 50k rows, 20 terms",
        partial(table, 50_000, 20),
        lambda data: sr.cv(sr.glm(f"event ~ {right_side(20)}", data, family="binomial"), "fold").log_loss,
        {"scikit-learn": logit_cv},
        answer_rtol=1e-4,
    ),
    Job(
        "tune, 6 degrees, 5 folds, 20k rows, 10 terms",
        partial(table, 20_000, 10),
        tuned_degree,
        {"scikit-learn": lambda data: min(cross_val_predict(data, degree) for degree in range(1, 7))},
    ),
]
