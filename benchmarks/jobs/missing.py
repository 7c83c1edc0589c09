"""Multiple imputation, with a fifth of each predictor missing. The answer is the pooled R²."""

from functools import cache, partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import regression_table, right_side


def incomplete_table(rows, numbers, levels=(), *, text=False):
    table = regression_table(rows, numbers, levels, text=text).drop(columns=["event", "count"])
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


def pooled_logit(data):
    imputed = sr.mice(data.assign(y=(data["y"] > 10).astype(float)), m=2, iterations=2)
    sr.glm("y ~ .", imputed, family="binomial").tidy()


POOLED_LOGIT = """
i <- mice(transform(d, y = +(y > 10), f0 = factor(f0)), m = 2, maxit = 2, seed = 1, printFlag = FALSE)
summary(pool(lapply(complete(i, 'all'), function(x) glm(y ~ ., binomial, x)))); NULL
"""
FORMULA = f"y ~ {right_side(5, (4,))}"
POOL = f"summary(pool(lapply(0:4, function(i) lm({FORMULA}, transform(d, x0 = x0 + i * count)))))$std.error"


def pool(data):
    return sr.pool([sr.lm(FORMULA, data.assign(x0=data["x0"] + i * data["count"])) for i in range(5)]).tidy()[
        "std_error"
    ]


def gaps_by_column(data):
    return data.isna().sum().pipe(lambda counts: counts.to_frame("missing").assign(share=counts / len(data)))["missing"]


@cache
def imputers():
    """Ours and scikit-learn's, learnt from the same 20k rows."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    data = incomplete_table(20_000, 4)
    return sr.mice(data, m=2, iterations=5), IterativeImputer(sample_posterior=True, max_iter=5).fit(data)


def with_imputers(rows):
    imputers()
    return incomplete_table(rows, 4)


LONG = "nrow(complete(mice(d, m = 2, maxit = 1, seed = 1, printFlag = FALSE), 'long'))"
JOBS = [
    job("200 rows, 6 numbers", 200, 5, rtol=0.1),
    job("10k rows, 10 numbers", 10_000, 9),
    # R's time is proportional to the sweeps, and fifty would take it minutes here.
    job("10k rows, 7 numbers, factors of 2, 3 and 5 levels", 10_000, 6, (2, 3, 5), iterations=5),
    *at_each_size(
        "mice, 2 × 2 sweeps with a text column, and a pooled logit",
        partial(incomplete_table, numbers=4, levels=(4,), text=True),
        pooled_logit,
        {"R mice": R(POOLED_LOGIT, ("mice",))},
    ),
    *at_each_size(
        "mice, 2 × 1 sweeps, and long()",
        partial(incomplete_table, numbers=4),
        lambda data: len(sr.mice(data, m=2, iterations=1).long()),
        {"R mice": R(LONG, ("mice",))},
    ),
    *at_each_size(
        "An imputation's fill(), 2 copies",
        with_imputers,
        lambda data: len(imputers()[0].fill(data)),
        {"scikit-learn": lambda data: len([imputers()[1].transform(data) for _ in range(2)])},
    ),
    *at_each_size(
        "Five fits and pool", partial(regression_table, numbers=5, levels=(4,)), pool, {"R mice": R(POOL, ("mice",))}
    ),
    *at_each_size(
        "missingness, patterns of 10 numbers",
        partial(incomplete_table, numbers=9),
        lambda data: len(sr.missingness(data).patterns),
        {"pandas": lambda data: len(data.isna().value_counts())},
        slow={"R mice": R("nrow(md.pattern(d, plot = FALSE)) - 1", ("mice",))},
    ),
    *at_each_size(
        "missingness, by column",
        partial(incomplete_table, numbers=7, levels=(4, 30), text=True),
        lambda data: sr.missingness(data).tidy()["missing"],
        {"pandas": gaps_by_column, "R": R("n <- colSums(is.na(d)); data.frame(n, share = n / nrow(d))$n")},
    ),
]
