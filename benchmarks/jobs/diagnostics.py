"""Diagnostics, from a data frame through the fit."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size, beside_our_fit
from benchmarks.jobs.effects import once
from benchmarks.simulate import regression_table, right_side

TERMS = right_side(5, (4,))
table = partial(regression_table, numbers=5, levels=(4,))

WHITE = f"~ ({TERMS})^2 + {' + '.join(f'I(x{j}^2)' for j in range(5))}"
# R has no such call as `check`, so it runs the usual tests one after another.
CHECKS = "vif(f); bptest(f); resettest(f); bgtest(f); outlierTest(f); cooks.distance(f); ad.test(resid(f)); NULL"
KAPPA = "X <- qr.R(f$qr); kappa(scale(X, FALSE, sqrt(colSums(X^2))), exact = TRUE)"

# Our answer, R's, and R's packages.
TOOLS = {
    "check": (lambda fit: str(sr.check(fit)) and None, CHECKS, "car lmtest nortest"),
    "vif": (lambda fit: sr.vif(fit)["vif"], "vif(f)[, 1]", "car"),
    "condition_number": (lambda fit: sr.condition_number(fit), KAPPA, ""),
    "breusch_pagan": (lambda fit: sr.breusch_pagan(fit).statistic, "bptest(f)$statistic", "lmtest"),
    "white": (lambda fit: sr.white(fit).statistic, f"bptest(f, {WHITE}, data = d)$statistic", "lmtest"),
    "breusch_godfrey": (lambda fit: sr.breusch_godfrey(fit, 4).statistic, "bgtest(f, 4)$statistic", "lmtest"),
    "durbin_watson": (lambda fit: sr.durbin_watson(fit).statistic, "dwtest(f)$statistic", "lmtest"),
    "reset": (lambda fit: sr.reset(fit).statistic, "resettest(f)$statistic", "lmtest"),
    "normality": (lambda fit: sr.normality(fit, "anderson").statistic, "ad.test(resid(f))$statistic", "nortest"),
    "influence": (
        lambda fit: sr.influence(fit)["cooks_d"].max(),
        "i <- influence(f, do.coef = FALSE); dffits(f, i); rstudent(f, i); max(cooks.distance(f, i))",
        "",
    ),
    "dfbetas": (lambda fit: sr.dfbetas(fit)["x0"].max(), "max(dfbetas(f)[, 'x0'])", ""),
    "outlier_test": (lambda fit: sr.outlier_test(fit).statistic, "outlierTest(f)$rstudent[1]", "car"),
}


def contenders(name, formula=f"y ~ {TERMS}", fit=sr.lm, in_r="lm({}, d)"):
    ours, theirs, packages = TOOLS[name]
    peer = R(f"f <- {in_r.format(formula)}; {theirs}", tuple(packages.split()))
    return lambda data: ours(fit(formula, data)), {"R": peer}


def untidy_table(rows, numbers, levels):
    """Factors as text, gaps, and weights."""
    data = regression_table(rows, numbers, levels, text=True)
    return data.assign(x1=data["x1"].mask(np.arange(rows) % 37 == 0), w=1.0 + np.arange(rows) % 3)


def untidy_job(name, label, rows, numbers, levels, *how):
    data = partial(untidy_table, rows, numbers, levels)
    formula = f"{'event' if 'logit' in label else 'y'} ~ {right_side(numbers, levels)}"
    return Job(f"{name}, {label}, text and gaps", data, *contenders(name, formula, *how), answer_rtol=1e-4)


def large_job(name, response="y", **options):
    fit = partial(sr.glm if options else sr.lm, f"{response} ~ {right_side(10, (100, 12))}", **options)
    data = partial(regression_table, 1_000_000, 10, (100, 12))
    return beside_our_fit(f"{name}, 1M rows, 2 factors", data, fit, sr.check)


def correlate(data):
    pairs = sr.correlate(data)
    return [pairs[method].to_numpy()[0] for method in ("pearson", "spearman")]


def correlate_peers(use):
    return {
        "pandas": lambda data: [data.corr(method).to_numpy()[0, 1] for method in ("pearson", "spearman")],
        "R": R(f"c(cor(d, use = '{use}')[1, 2], cor(d, use = '{use}', method = 'spearman')[1, 2])"),
    }


def numbers(rows, count=5, gaps=0.0):
    data = regression_table(rows, count).filter(like="x")
    return data.mask(np.random.default_rng(0).random(data.shape) < gaps) if gaps else data


def overdispersion(data):
    return sr.overdispersion(sr.glm(f"count ~ {TERMS}", data, family="poisson"), method="pearson").statistic


def additive_jobs(name, ours, theirs):
    """On a fit that is not timed: the first run pays for it, and the best run counts."""
    peers = {"mgcv": R(theirs, ("mgcv",), f"m <- bam({SMOOTHS}, data = d)")}
    return at_each_size(
        f"{name} of a GAM", table, lambda data: ours(once(sr.gam, SMOOTHS, data)), peers, answer_rtol=0.05
    )


SMOOTHS = "y ~ s(x0, bs = 'cr') + s(x1, bs = 'cr')"
WEIGHTED = partial(sr.lm, weights="w"), "lm({}, d, weights = w)"
LOGIT = partial(sr.glm, family="binomial"), "glm({}, binomial, d)"

JOBS = [
    large_job("lm and check"),
    large_job("lm and check with faults to size", "count"),
    large_job("logit and check", "event", family="binomial"),
    *(job for name in TOOLS for job in at_each_size(f"lm and {name}", table, *contenders(name), answer_rtol=1e-5)),
    untidy_job("check", "lm of 5k rows and 200 numbers", 5000, 200, (4,)),
    untidy_job("vif", "weighted lm of 20k rows and 600 levels", 20_000, 3, (600, 4), *WEIGHTED),
    untidy_job("influence", "logit of 20k rows and 40 levels", 20_000, 3, (40, 4), *LOGIT),
    *at_each_size(
        "Poisson and overdispersion",
        table,
        overdispersion,
        {"R": R(f"sum(resid(glm(count ~ {TERMS}, poisson, d), 'pearson')^2)")},
        answer_rtol=1e-5,
    ),
    *additive_jobs("k_check", lambda fit: fit.k_check()["k"], "k.check(m)[, 1]"),
    *additive_jobs("concurvity", lambda fit: fit.concurvity()["worst"], "concurvity(m)[1, -1]"),
    *at_each_size("correlate, 5 columns", numbers, correlate, correlate_peers("everything")),
    Job("correlate, 200 columns, 5k rows", partial(numbers, 5000, 200), correlate, correlate_peers("everything")),
    Job(
        "correlate, 20 columns with gaps, 20k rows",
        partial(numbers, 20_000, 20, 0.05),
        correlate,
        correlate_peers("pair"),
    ),
]
