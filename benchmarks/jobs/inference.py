"""Covariances, tests and limits, each with its fit, from a data frame."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, beside_our_fit
from benchmarks.simulate import SIZES, regression_table, right_side

LARGE, MIDDLING, SMALL = right_side(10, (70,)), right_side(6, (12, 4)), right_side(3, (4,))


def clustered_table(clusters=20_000):
    data = regression_table(1_000_000, 10, (70,))
    return data.assign(firm=np.random.default_rng(1).integers(clusters, size=len(data)))


def error(formula, data, **options):
    return sr.lm(formula, data, **options).tidy()["std_error"].iloc[1]


def logit(right, data):
    return sr.glm(f"event ~ {right}", data, family="binomial")


def welch(data):
    from scipy import stats

    first = (data["f0"] == "level00000").to_numpy()
    return stats.ttest_ind(data["y"][first], data["y"][~first], equal_var=False).statistic


def covariance_job(model, name, clusters=20_000, **options):
    fit = partial(logit, LARGE) if model == "logit" else partial(sr.lm, f"y ~ {LARGE}")
    data = partial(clustered_table, clusters)
    return beside_our_fit(f"{model} and {name}, 1M rows", data, fit, lambda fit: fit.with_vcov(**options).tidy())


def t_test_job(size, rows):
    peers = {"scipy": welch, "R": R("t.test(y ~ f0, d)$statistic")}
    data = partial(regression_table, rows, 1, (2,))
    return Job(f"Welch t-test, {size}", data, lambda data: sr.t_test("y ~ f0", data).statistic, peers)


middling, small = partial(regression_table, 20_000, 6, (12, 4)), partial(regression_table, 200, 3, (4,))

JOBS = [
    Job(
        "OLS with clustered errors, 1M rows, 20,000 clusters",
        clustered_table,
        partial(error, f"y ~ {LARGE}", cluster="firm"),
        {"fixest": R(f"se(feols(y ~ {LARGE}, d, cluster = ~firm, nthreads = 0))[2]", ("fixest",))},
    ),
    covariance_job("lm", "HC3", vcov="HC3"),
    covariance_job("lm", "20,000 clusters", cluster="firm"),
    covariance_job("lm", "333,000 clusters", 333_000, cluster="firm"),
    covariance_job("logit", "HC3", vcov="HC3"),
    covariance_job("logit", "20,000 clusters", cluster="firm"),
    Job(
        "OLS with HC3, 200 rows",
        small,
        partial(error, f"y ~ {SMALL}", vcov="HC3"),
        {"R": R(f"sqrt(vcovHC(lm(y ~ {SMALL}, d))[2, 2])", ("sandwich",))},
    ),
    Job(
        "OLS with HC3, 20k rows",
        middling,
        partial(error, f"y ~ {MIDDLING}", vcov="HC3"),
        {"R": R(f"sqrt(vcovHC(lm(y ~ {MIDDLING}, d))[2, 2])", ("sandwich",))},
    ),
    Job(
        "Type 2 anova of a linear model, 20k rows",
        middling,
        lambda data: sr.anova(sr.lm(f"y ~ {MIDDLING} + f0:f1", data), type=2)["statistic"][:-1],
        {"R": R(f"head(Anova(lm(y ~ {MIDDLING} + f0:f1, d))[[3]], -1)", ("car",))},
    ),
    Job(
        "Type 1 anova of a linear model, 200 rows",
        small,
        lambda data: sr.anova(sr.lm(f"y ~ {SMALL}", data))["sum_sq"],
        {"R": R(f"anova(lm(y ~ {SMALL}, d))[[2]]")},
    ),
    Job(
        "Type 1 anova of a linear model, 1M rows",
        partial(regression_table, 1_000_000, 3, (4,)),
        lambda data: sr.anova(sr.lm(f"y ~ {SMALL}", data))["sum_sq"],
        {"R": R(f"anova(lm(y ~ {SMALL}, d))[[2]]")},
    ),
    Job(
        "Type 2 analysis of deviance, logit, 20k rows",
        middling,
        lambda data: sr.anova(logit(MIDDLING, data), type=2)["statistic"],
        {"R": R(f"Anova(glm(event ~ {MIDDLING}, binomial, d))[[1]]", ("car",))},
    ),
    Job(
        "Profile limits, logit, 200 rows",
        small,
        lambda data: logit(SMALL, data).confint("profile")["conf_low"],
        {"R": R(f"suppressMessages(confint(glm(event ~ {SMALL}, binomial, d)))[, 1]", ("MASS",))},
        answer_rtol=1e-3,
    ),
    Job(
        "Bootstrap of OLS, 999 draws, 200 rows",
        small,
        partial(error, f"y ~ {SMALL}", vcov="bootstrap"),
        {"R": R(f"sqrt(vcovBS(lm(y ~ {SMALL}, d), R = 999)[2, 2])", ("sandwich",))},
        answer_rtol=0.15,
    ),
    Job(
        "Bootstrap of a logit, 999 draws, 200 rows",
        small,
        lambda data: logit(SMALL, data).with_vcov("bootstrap").tidy()["std_error"].iloc[1],
        {"R": R(f"sqrt(vcovBS(glm(event ~ {SMALL}, binomial, d), R = 999)[2, 2])", ("sandwich",))},
        answer_rtol=0.15,
    ),
    *(t_test_job(size, rows) for size, rows in SIZES.items()),
]
