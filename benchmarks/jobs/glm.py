"""GLMs, from a data frame to standard errors. The answer is the z statistic of the last number."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import SIZES, regression_table, right_side

RESPONSES = {"binomial": "event", "poisson": "count", "negative_binomial": "spread_count"}


def table(rows, numbers, levels):
    data, rng = regression_table(rows, numbers, levels), np.random.default_rng(1)
    spread_count, cost = rng.poisson(np.exp((data["y"] - 8) / 2)).astype(float), np.exp(data["y"] / 4)
    return data.assign(spread_count=spread_count, cost=cost, claim=cost * data["event"], w=rng.uniform(0.5, 2, rows))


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
    slow = {label: peers.pop(label) for label in ("statsmodels", "R") if label in peers and rows * numbers >= 1e6}
    name = f"{family}, {size} rows, {numbers:,} numbers"
    name += f", factors of {' and '.join(f'{count:,}' for count in levels)} levels" if levels else ""
    data = partial(table, rows, numbers, levels)
    # fixest and glum multiply the covariance by n / (n - k), and fixest takes theta's information into account.
    rtol = 3e-2 + (numbers + sum(levels)) / rows
    return Job(name, data, partial(ours, formula, family, term), peers, slow, answer_rtol=rtol)


def other(name, formula, in_r, *packages, in_glum=None, **options):
    """A less common family, link or input, at each size. The answer is the coefficient of x4."""

    def own(data):
        return sr.glm(formula, data, **options).tidy().set_index("term")["estimate"]["x4"]

    def by_glum(data):
        from glum import GeneralizedLinearRegressor

        response, right = formula.split(" ~ ")
        model = GeneralizedLinearRegressor(alpha=0, drop_first=True, formula=right, **in_glum).fit(data, data[response])
        model.std_errors(data, data[response], robust=False, expected_information=True)
        return model.coef_[list(model.feature_names_).index("x4")]

    peers = {"R": R(f"coef(summary(glm({formula}, data = d, {in_r})))['x4', 1]", packages)}
    peers |= {"glum": by_glum} if in_glum else {}
    return at_each_size(name, partial(table, numbers=5, levels=(4,)), own, peers, answer_rtol=1e-2)


TERMS = right_side(5, (4,))
JOBS = [
    job("binomial", "1M", 1_000_000, 10, (70,)),
    job("binomial", "20k", 20_000, 15, (40,)),
    job("binomial", "200", 200, 5, (4,)),
    job("binomial", "20k", 20_000, 1000, ()),
    job("binomial", "200k", 200_000, 5, (2000,)),
    job("poisson", "1M", 1_000_000, 10, (100, 12)),
    job("poisson", "20k", 20_000, 15, (40,)),
    job("poisson", "200", 200, 5, (4,)),
    *(job("negative_binomial", size.split()[0], rows, 8, (12,)) for size, rows in SIZES.items()),
    *other("probit", f"event ~ {TERMS}", "binomial('probit')", family="binomial", link="probit"),
    *other(
        "gamma, log link",
        f"cost ~ {TERMS}",
        "Gamma('log')",
        in_glum={"family": "gamma"},
        family="gamma",
        link="log",
    ),
    *other(
        "tweedie",
        f"claim ~ {TERMS}",
        "tweedie(1.5, 0)",
        "statmod",
        in_glum={"family": "tweedie (1.5)"},
        family="tweedie",
        power=1.5,
    ),
    *other(
        "quasipoisson, weights and an offset",
        f"count ~ {TERMS} + offset(log(w))",
        "quasipoisson, weights = w",
        family="quasipoisson",
        weights="w",
    ),
    *other(
        "binomial, a spline and factor × number",
        "event ~ x4 + bs(x0, df=6) + x1 * f0",
        "binomial",
        "splines",
        family="binomial",
    ),
    *other(
        "binomial, Firth's correction",
        f"event ~ {TERMS}",
        "binomial, method = 'brglmFit'",
        "brglm2",
        family="binomial",
        method="firth",
    ),
]
