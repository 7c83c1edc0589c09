"""Five imputations of ten iterations, with a fifth of each predictor missing. The answer is the pooled R²."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table


def incomplete_table(rows, numbers, levels):
    table = regression_table(rows, numbers, levels).drop(columns=["event", "count"])
    gaps = np.random.default_rng(1).random(table.shape) < 0.2
    gaps[:, 0] = False
    return table.mask(gaps)


def ours(data, **options):
    return sr.lm("y ~ .", sr.mice(data, m=5, iterations=10, **options)).glance()["r_squared"]


def statsmodels(data):
    from statsmodels.api import OLS, add_constant
    from statsmodels.imputation.mice import MICEData

    shares = []
    for _ in range(5):
        chain = MICEData(data, k_pmm=5)
        chain.update_all(10)
        shares.append(OLS(chain.data["y"], add_constant(chain.data.drop(columns="y"))).fit().rsquared)
    return np.mean(shares)


MICE = R(
    "i <- mice(d, m = 5, maxit = 10, seed = 1, printFlag = FALSE);"
    "mean(sapply(complete(i, 'all'), function(x) summary(lm(y ~ ., x))$r.squared))",
    ("mice",),
)


def job(name, rows, numbers, levels=(), rtol=0.02):
    # R takes minutes on the largest tables. statsmodels takes no factors.
    peers, slow = ({}, {"R mice": MICE}) if rows > 10_000 else ({"R mice": MICE}, {})
    slow |= {} if levels else {"statsmodels": statsmodels}
    return Job(name, partial(incomplete_table, rows, numbers, levels), ours, peers, slow, answer_rtol=rtol)


def patterns(data):
    return len(sr.missingness(data).patterns)


JOBS = [
    job("mice, 200 rows, 6 numbers", 200, 5, rtol=0.1),
    job("mice, 10k rows, 10 numbers", 10_000, 9),
    job("mice, 10k rows, 7 numbers, factors of 2, 3 and 5 levels", 10_000, 6, (2, 3, 5)),
    job("mice, 100k rows, 10 numbers", 100_000, 9),
    job("mice, 100k rows, 7 numbers, factors of 2, 3 and 5 levels", 100_000, 6, (2, 3, 5)),
    Job(
        "missingness patterns, 100k rows, 10 numbers",
        partial(incomplete_table, 100_000, 9, ()),
        patterns,
        {
            "pandas": lambda data: len(data.isna().value_counts()),
            "R mice": R("nrow(md.pattern(d, plot = FALSE)) - 1", ("mice",)),
        },
    ),
]
