"""Least squares, from a data frame to standard errors. The answer is the t statistic of the last number."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table, right_side


def ours(formula, term, data, **options):
    fit = sr.lm(formula, data, **options)
    j = fit.estimates.names.index(term)
    return fit.coef.iloc[j] / np.sqrt(np.diag(fit.vcov))[j]


def statsmodels(formula, term, data):
    import statsmodels.formula.api as smf

    return smf.ols(formula, data).fit().tvalues[term]


def pyfixest(formula, term, data):
    import pyfixest

    return pyfixest.feols(formula, data, vcov="iid").tstat()[term]


def glum(formula, term, data):
    from glum import GeneralizedLinearRegressor

    columns = data[formula.split(" ~ ")[1].split(" + ")]
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True).fit(columns, data["y"])
    j = list(model.feature_names_).index(term)
    return model.coef_[j] / model.std_errors(columns, data["y"], robust=False)[j + 1]


def job(name, rows, numbers, levels=()):
    formula, term = f"y ~ {right_side(numbers, levels)}", f"x{numbers - 1}"
    peers = {peer.__name__: partial(peer, formula, term) for peer in (glum, pyfixest, statsmodels)}
    peers["fixest"] = R(f"tstat(feols({formula}, d, vcov = 'iid', nthreads = 0))['{term}']", ("fixest",))
    peers["R"] = R(f"coef(summary(lm({formula}, d)))['{term}', 3]")
    slow = {label: peers.pop(label) for label in ("statsmodels", "R") if levels and rows > 100_000}
    data = partial(regression_table, rows, numbers, levels)
    return Job(name, data, partial(ours, formula, term), peers, slow, answer_rtol=1e-4)


JOBS = [
    job("OLS, 1M rows, 20 numbers", 1_000_000, 20),
    job("OLS, 1M rows, 10 numbers, factors of 100 and 12 levels", 1_000_000, 10, (100, 12)),
    job("OLS, 20k rows, 15 numbers, a factor of 70 levels", 20_000, 15, (70,)),
    job("OLS, 200 rows, 5 numbers, a factor", 200, 5, (4,)),
]
