"""GLMs, from a data frame to standard errors. The answer is the z statistic of the last number."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table, right_side

RESPONSES = {"binomial": "event", "poisson": "count", "negative_binomial": "spread_count"}


def table(rows, numbers, levels):
    data, rng = regression_table(rows, numbers, levels), np.random.default_rng(1)
    return data.assign(spread_count=rng.poisson(np.exp((data["y"] - 8) / 2)).astype(float))


def ours(formula, family, term, data, **options):
    fit = sr.glm(formula, data, family=family, **options)
    j = fit.estimates.names.index(term)
    return fit.coef.iloc[j] / np.sqrt(np.diag(fit.vcov))[j]


def statsmodels(formula, family, term, data):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    return smf.glm(formula, data, family=getattr(sm.families, family.title())()).fit().tvalues[term]


def glum(formula, family, term, data):
    from glum import GeneralizedLinearRegressor

    response, right = formula.split(" ~ ")
    columns = data[right.split(" + ")]
    model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True).fit(columns, data[response])
    j = list(model.feature_names_).index(term)
    errors = model.std_errors(columns, data[response], dispersion=1, robust=False, expected_information=True)
    return model.coef_[j] / errors[j + 1]


def job(family, size, rows, numbers, levels):
    formula, term = f"{RESPONSES[family]} ~ {right_side(numbers, levels)}", f"x{numbers - 1}"
    if family == "negative_binomial":
        peers = {
            "fixest": R(f"tstat(fenegbin({formula}, d, vcov = 'iid', nthreads = 0))['{term}']", ("fixest",)),
            "R": R(f"coef(summary(glm.nb({formula}, d)))['{term}', 3]", ("MASS",)),
        }
    else:
        peers = {peer.__name__: partial(peer, formula, family, term) for peer in (glum, statsmodels)}
        peers["fixest"] = R(
            f"tstat(feglm({formula}, d, '{family}', vcov = 'iid', nthreads = 0))['{term}']", ("fixest",)
        )
        peers["R"] = R(f"coef(summary(glm({formula}, {family}, d)))['{term}', 3]")
    slow = {label: peers.pop(label) for label in ("statsmodels", "R") if rows > 100_000}
    name = f"{family}, {size} rows, {numbers} numbers, factors of {' and '.join(map(str, levels))} levels"
    data = partial(table, rows, numbers, levels)
    # fixest and glum multiply the covariance by n / (n - k), and fixest takes theta's information into account.
    return Job(name, data, partial(ours, formula, family, term), peers, slow, answer_rtol=3e-2)


JOBS = [
    job("binomial", "1M", 1_000_000, 10, (70,)),
    job("poisson", "1M", 1_000_000, 10, (100, 12)),
    job("binomial", "20k", 20_000, 15, (40,)),
    job("negative_binomial", "20k", 20_000, 8, (12,)),
    job("binomial", "200", 200, 5, (4,)),
]
