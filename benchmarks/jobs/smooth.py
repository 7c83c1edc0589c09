"""Additive models, local regression and spline bases. The answer is the fitted values of the first rows."""

from functools import partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, R

SHOWN = 50
CURVES = " + ".join(f's(x{j}, bs="ps", k=20)' for j in range(4))
MIXED = 'g + s(x0, bs="cr", k=12) + s(x1, bs="tp") + te(x2, x3, k=8)'


def curved_table(rows):
    """Uneven, related predictors with a wave, a bend, a bump and no effect."""
    rng = np.random.default_rng(0)
    shared = rng.random(rows)
    x = [0.3 * shared + 0.7 * rng.beta(1 + j / 2, 1.5, rows) for j in range(4)]
    g = rng.integers(12, size=rows)
    signal = np.sin(7 * x[0]) + np.exp(x[1]) + 1.5 * np.exp(-40 * (x[2] - 0.4) ** 2) - 2.3 + 0.03 * g
    responses = {"y": signal + rng.normal(size=rows), "event": (signal + rng.logistic(size=rows) > 0).astype(float)}
    return pd.DataFrame(responses | {f"x{j}": x[j] * 10**j for j in range(4)} | {"g": pd.Categorical(g.astype(str))})


def ours(formula, family, data):
    fit = sr.gam(formula, data, family=family)
    fit.smooths()
    return fit.fitted.iloc[:SHOWN]


def pygam_search(response, data):
    import pygam

    columns, kind = (
        data[[f"x{j}" for j in range(4)]].to_numpy(),
        pygam.LinearGAM if response == "y" else pygam.LogisticGAM,
    )
    kind().gridsearch(columns, data[response].to_numpy(), progress=False)


def gam_job(name, rows, family="gaussian", right=CURVES):
    response = "y" if family == "gaussian" else "event"
    formula = f"{response} ~ {right}"

    def mgcv(function, options):
        # On a surface, rounding the predictors moves bam's fit too far from its own exact one to compare.
        shown = 0 if "discrete" in options and "te(" in right else SHOWN
        return R(f"head(fitted({function}({formula}, {family}, d, {options})), {shown})", ("mgcv",))

    peers = {
        f"bam(discrete, {threads} threads)": mgcv("bam", f"discrete = TRUE, nthreads = {threads}") for threads in (1, 2)
    }
    slow = {}
    (peers if rows <= 5000 else slow)["bam"] = mgcv("bam", "method = 'fREML'")
    if rows <= 100_000:
        others = peers if rows < 1000 or (family == "gaussian" and right == CURVES) else slow
        others["mgcv::gam"] = mgcv("gam", "method = 'REML'")
        others |= {"pygam": partial(pygam_search, response)} if right == CURVES else {}
    # bam rounds its predictors, and smooths a working model in place of the likelihood.
    return Job(name, partial(curved_table, rows), partial(ours, formula, family), peers, slow, answer_rtol=0.05)


def fitted(model, formula, data):
    return getattr(sr, model)(formula, data).fitted.iloc[:SHOWN]


def job(name, rows, model, formula, options=""):
    peer = R(f"fitted({model}({formula}, d{options}))[1:{SHOWN}]", ("splines",))
    return Job(name, partial(curved_table, rows), partial(fitted, model, formula), {"R": peer})


JOBS = [
    gam_job("GAM, 300 rows, 4 smooths", 300),
    gam_job("GAM, 100k rows, 4 smooths", 100_000),
    gam_job("GAM, 1M rows, 4 smooths", 1_000_000),
    gam_job("GAM, 20k rows, a factor, 2 smooths and a surface", 20_000, right=MIXED),
    gam_job("Binomial GAM, 5k rows, 4 smooths", 5000, "binomial"),
    gam_job("Binomial GAM, 100k rows, 4 smooths", 100_000, "binomial"),
    gam_job("Binomial GAM, 1M rows, 4 smooths", 1_000_000, "binomial"),
    job("OLS on bs() and ns(), 1M rows", 1_000_000, "lm", "y ~ bs(x0, df=10) + ns(x2, df=6)"),
    job("LOESS, 500 rows", 500, "loess", "y ~ x0"),
    job("LOESS, 3k rows, 2 predictors", 3000, "loess", "y ~ x0 + x2"),
    job("LOESS, 200k rows", 200_000, "loess", "y ~ x0", ", statistics = 'none'"),
]
