"""Searches over terms, from a data frame to the choice, with the first fit. Only printing makes split p-values."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size, beside_our_fit
from benchmarks.simulate import SIZES, regression_table, right_side

TERMS, NUMBERS = right_side(5, (4,)), right_side(5).split(" + ")


def table(rows, numbers, levels=()):
    """Every other number is shuffled into noise, so that a search has something to drop."""
    data, rng = regression_table(rows, numbers, levels), np.random.default_rng(1)
    noise = {f"x{j}": rng.permutation(data[f"x{j}"].to_numpy()) for j in range(1, numbers, 2)}
    return data.assign(**noise).copy().assign(fold=np.arange(rows) % 5)


def mixed_table(rows):
    """Five numbers, a factor as text, weights and a few gaps."""
    data, rng = regression_table(rows, 5, (4,), text=True), np.random.default_rng(1)
    data.loc[rng.choice(rows, rows // 50, replace=False), "x1"] = np.nan
    return data.assign(fold=np.arange(rows) % 5, w=rng.uniform(0.5, 2, rows))


def standardised(data):
    """scikit-learn ranks by the size of coefficients, which means something only in common units."""
    columns = data.filter(regex=r"^x").to_numpy()
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def rfecv(logit, data):
    from sklearn.feature_selection import RFECV
    from sklearn.linear_model import LinearRegression, LogisticRegression

    model, loss = (LogisticRegression(C=np.inf), "log_loss") if logit else (LinearRegression(), "mean_squared_error")
    RFECV(model, cv=5, scoring=f"neg_{loss}").fit(standardised(data), data["event" if logit else "y"])


def first_fit(right, data, logit=False, **options):
    if logit:
        return sr.glm(f"event ~ {right}", data, family="binomial", **options)
    return sr.lm(f"y ~ {right}", data, **options)


def rfe_jobs(name, numbers, *, logit=False):
    def ours(data):
        assert len(sr.rfe(first_fit(right_side(numbers), data, logit), folds=5).path) == numbers

    peers = {"RFECV": partial(rfecv, logit)}
    return at_each_size(f"rfe, 5 folds, {name}", partial(table, numbers=numbers), ours, peers)


def printed_job(name, rows, numbers, levels=()):
    """Its p-values repeat a search on fifty halves of the rows, which no peer offers."""
    data, fit = partial(table, rows, numbers, levels), partial(first_fit, right_side(numbers, levels))
    return beside_our_fit(f"lm and a printed rfe, {name}", data, fit, lambda fit: str(sr.rfe(fit)))


def step(right, data, logit=False, **options):
    return sr.step(first_fit(right, data.dropna(), logit, **options)).fit.statistics["aic"]


def step_in_r(call):
    return {"R": R(f"d <- na.omit(d); AIC(step({call}, trace = 0))")}


def subsets(response, numbers):
    formula = f"{response} ~ {right_side(numbers)}"

    def data(rows):
        return table(rows, numbers).assign(noise=np.random.default_rng(2).normal(size=rows))

    def ours(data):
        return sr.best_subset(sr.lm(formula, data)).path["rss"].to_numpy()

    return data, ours, {"leaps": R(f"summary(regsubsets({formula}, d, nvmax = {numbers}))$rss", ("leaps",))}


def subset_job(name, response):
    data, ours, peers = subsets(response, 25)
    return Job(f"best_subset, 2k rows, {name}", partial(data, 2000), ours, peers)


def mutual_information(data):
    return sr.mutual_information(first_fit(TERMS, data))["mutual_information"]


def mutual_info_regression(data):
    from sklearn.feature_selection import mutual_info_regression

    data = data.dropna()
    columns = data[NUMBERS].assign(f0=data["f0"].factorize()[0])
    return -np.sort(-mutual_info_regression(columns, data["y"], discrete_features=[5]))


CROSSED = f"{TERMS} + x0:f0 + x1:x2"
PRUNE = f"""
d <- na.omit(d); f <- lm(y ~ {TERMS}, d)
while (max(v <- vif(f)[, 3]^2) > 1.15) f <- update(f, paste('~ . -', names(which.max(v)))); length(coef(f))
"""

JOBS = [
    *rfe_jobs("12 terms", 12),
    *rfe_jobs("logit, 20 terms", 20, logit=True),
    rfe_jobs("66 terms", 66)[1],
    *(printed_job(f"{size}, 12 terms", rows, 10, (4, 7)) for size, rows in SIZES.items()),
    printed_job("20k rows, 66 terms", 20_000, 66),
    printed_job("20k rows, 300 terms", 20_000, 300),
    printed_job("20k rows, a factor of 600 levels", 20_000, 10, (600,)),
    *at_each_size(
        "step, weights and interactions",
        mixed_table,
        partial(step, CROSSED, weights="w"),
        step_in_r(f"lm(y ~ {CROSSED}, d, weights = w)"),
    ),
    *at_each_size(
        "step, logit with interactions",
        mixed_table,
        partial(step, CROSSED, logit=True),
        step_in_r(f"glm(event ~ {CROSSED}, binomial, d)"),
    ),
    Job(
        "step, 20k rows, 66 terms",
        partial(table, 20_000, 66),
        partial(step, right_side(66)),
        step_in_r(f"lm(y ~ {right_side(66)}, d)"),
    ),
    *at_each_size("best_subset, 15 terms", *subsets("y", 15)),
    subset_job("25 terms", "y"),
    subset_job("25 terms of pure noise", "noise"),
    *at_each_size(
        "lm and prune",
        mixed_table,
        lambda data: len(sr.prune(first_fit(TERMS, data.dropna()), vif=1.15).fit.coef),
        {"R": R(PRUNE, ("car",))},
    ),
    *at_each_size(
        "lm and mutual_information",
        mixed_table,
        mutual_information,
        {"scikit-learn": mutual_info_regression},
        answer_rtol=1e-3,
    ),
]
