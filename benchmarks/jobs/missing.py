"""Multiple imputation, with a fifth of each predictor missing. The answer is the pooled R²."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import SIZES, regression_table


def incomplete_table(rows, numbers, levels):
    table = regression_table(rows, numbers, levels).drop(columns=["event", "count"])
    gaps = np.random.default_rng(1).random(table.shape) < 0.2
    gaps[:, 0] = False
    return table.mask(gaps)


def ours(m, iterations, data):
    return sr.lm("y ~ .", sr.mice(data, m=m, iterations=iterations)).glance()["r_squared"]


def statsmodels(m, iterations, data):
    from statsmodels.api import OLS, add_constant
    from statsmodels.imputation.mice import MICEData

    shares = []
    for _ in range(m):
        chain = MICEData(data, k_pmm=5)
        chain.update_all(iterations)
        shares.append(OLS(chain.data["y"], add_constant(chain.data.drop(columns="y"))).fit().rsquared)
    return np.mean(shares)


def job(name, rows, numbers, levels=(), *, m=5, iterations=10, rtol=0.02):
    code = (
        f"i <- mice(d, m = {m}, maxit = {iterations}, seed = 1, printFlag = FALSE);"
        "mean(sapply(complete(i, 'all'), function(x) summary(lm(y ~ ., x))$r.squared))"
    )
    # statsmodels takes no factors.
    slow = {} if levels else {"statsmodels": partial(statsmodels, m, iterations)}
    name, data = f"mice, {name}, {m} × {iterations} sweeps", partial(incomplete_table, rows, numbers, levels)
    return Job(name, data, partial(ours, m, iterations), {"R mice": R(code, ("mice",))}, slow, answer_rtol=rtol)


def patterns_job(size, rows):
    peers = {"pandas": lambda data: len(data.isna().value_counts())}
    slow = {"R mice": R("nrow(md.pattern(d, plot = FALSE)) - 1", ("mice",))}
    data = partial(incomplete_table, rows, 9, ())
    return Job(f"missingness, {size}, 10 numbers", data, lambda d: len(sr.missingness(d).patterns), peers, slow)


JOBS = [
    job("200 rows, 6 numbers", 200, 5, rtol=0.1),
    job("10k rows, 10 numbers", 10_000, 9),
    # R's time is proportional to the sweeps, and fifty would take it minutes here.
    job("10k rows, 7 numbers, factors of 2, 3 and 5 levels", 10_000, 6, (2, 3, 5), iterations=5),
    job("100k rows, 10 numbers", 100_000, 9, m=2, iterations=5),
    job("100k rows, 7 numbers, factors of 2, 3 and 5 levels", 100_000, 6, (2, 3, 5), m=2, iterations=2),
    *(patterns_job(size, rows) for size, rows in SIZES.items()),
]
