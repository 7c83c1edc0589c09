"""Additive models and local regression. The answer is the fitted values of the first rows."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import SIZES

SHOWN = 50
CURVES = " + ".join(f's(x{j}, bs="ps", k=20)' for j in range(4))
SURFACE = "s(x0, I(x1 / 10))"
MIXED = 'g + s(x0, bs="cr", k=12) + s(x1, bs="tp") + te(x2, x3, k=8)'


def curved_table(rows):
    """Uneven, related predictors with a wave, a bend, a bump and no effect."""
    rng = np.random.default_rng(0)
    shared = rng.random(rows)
    x = [0.3 * shared + 0.7 * rng.beta(1 + j / 2, 1.5, rows) for j in range(4)]
    g, unit = rng.integers(12, size=rows), rng.integers(min(rows // 10, 500), size=rows)
    signal = np.sin(7 * x[0]) + np.exp(x[1]) + 1.5 * np.exp(-40 * (x[2] - 0.4) ** 2) - 2.3 + 0.03 * g
    labels = {"g": pd.Categorical(g.astype(str)), "unit": pd.Categorical(unit.astype(str))}
    responses = {"y": signal + rng.normal(size=rows), "event": (signal + rng.logistic(size=rows) > 0).astype(float)}
    return pd.DataFrame(responses | {f"x{j}": x[j] * 10**j for j in range(4)} | labels)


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
        shown = 0 if "discrete" in options and (right in (MIXED, SURFACE)) else SHOWN
        return R(f"head(fitted({function}({formula}, {family}, d, {options})), {shown})", ("mgcv",))

    peers = {"bam(discrete)": mgcv("bam", "discrete = TRUE")}
    slow = {"bam(discrete, 2 threads)": mgcv("bam", "discrete = TRUE, nthreads = 2")}
    others = {"bam": mgcv("bam", "method = 'fREML'"), "mgcv::gam": mgcv("gam", "method = 'REML'")}
    others |= {"pygam": partial(pygam_search, response)} if right == CURVES else {}
    (peers if rows < 1000 else slow).update(others if rows <= 100_000 else {})
    # bam rounds its predictors, and smooths a working model in place of the likelihood.
    return Job(name, partial(curved_table, rows), partial(ours, formula, family), peers, slow, answer_rtol=0.05)


def gam_jobs(name, *arguments):
    return [gam_job(f"{name}, {size}", rows, *arguments) for size, rows in SIZES.items()]


@lru_cache(2)
def fitted(model, formula):
    return model(formula, curved_table(3000))


def new_rows(rows):
    """Within the range of the rows that were fitted."""
    return curved_table(3000).sample(rows, replace=True, random_state=0, ignore_index=True)


def predictions(name, model, formula, in_r, **options):
    """From fits to 3,000 rows. R has only the new ones, so its fit and its answers differ."""

    def ours(data):
        fitted(model, formula).predict(data, **options)

    fit, call = in_r
    peer = R(f"{call}; NULL", ("mgcv",), f"e <- d[rep_len(seq_len(nrow(d)), 3000), ]; f <- {fit}")
    return at_each_size(name, new_rows, ours, {"R": peer})


def gam_summary(_):
    str(fitted(sr.gam, f"y ~ {CURVES}").summary())


def exported(data):
    fitted(sr.gam, f"y ~ {CURVES}").to_pygam()


def pygam_fit(data):
    import pygam

    pygam.LinearGAM().fit(data[[f"x{j}" for j in range(4)]].to_numpy(), data["y"].to_numpy())


def scikit_misc(names, data):
    from skmisc.loess import loess

    points, trace = data[names].to_numpy(), "exact" if len(data) <= 5000 else "approximate"
    model = loess(points.T.ravel().reshape(points.shape).copy(), data["y"].to_numpy(copy=True), trace_hat=trace)
    model.fit()
    return model.outputs.fitted_values[:SHOWN]


def loess_job(name, rows, names):
    """Past 5,000 rows, all three approximate the smoother's trace."""
    formula, trace = f"y ~ {' + '.join(names)}", "exact" if rows <= 5000 else "approximate"
    peers = {
        "R": R(f"fitted(loess({formula}, d, trace.hat = '{trace}'))[1:{SHOWN}]"),
        "scikit-misc": partial(scikit_misc, names),
    }
    return Job(name, partial(curved_table, rows), lambda data: sr.loess(formula, data).fitted.iloc[:SHOWN], peers)


BAM = f"bam(y ~ {CURVES}, data = e, discrete = TRUE)"

JOBS = [
    *gam_jobs("GAM, 4 smooths"),
    *gam_jobs("Binomial GAM, 4 smooths", "binomial"),
    gam_job("GAM, 4 smooths, 100k rows", 100_000),
    gam_job("Binomial GAM, 4 smooths, 100k rows", 100_000, "binomial"),
    gam_job("GAM, a factor, 2 smooths and a tensor, 20k rows", 20_000, right=MIXED),
    gam_job("GAM, a thin plate surface, 20k rows", 20_000, right=SURFACE),
    gam_job("GAM, a curve for each of 12 levels, 20k rows", 20_000, right='g + s(x0, bs="ps", k=20, by=g)'),
    gam_job("GAM, a curve and 500 random effects, 20k rows", 20_000, right='s(x0, bs="cr") + s(unit, bs="re")'),
    *predictions(
        "A GAM's predict with limits",
        sr.gam,
        f"y ~ {CURVES}",
        (BAM, "predict(f, d, se.fit = TRUE)"),
        interval="confidence",
    ),
    # A summary's work does not depend on the number of rows.
    Job(
        "A GAM's summary as text",
        partial(curved_table, 3000),
        gam_summary,
        {"R": R("capture.output(summary(f)); NULL", ("mgcv",), f"e <- d; f <- {BAM}")},
    ),
    Job("to_pygam, 3k rows", partial(curved_table, 3000), exported, {"pygam": pygam_fit}),
    *(loess_job(f"LOESS, {size}", rows, ["x0"]) for size, rows in SIZES.items()),
    loess_job("LOESS, 2 predictors, 3k rows", 3000, ["x0", "x2"]),
    *predictions("LOESS's predict", sr.loess, "y ~ x0", ("loess(y ~ x0, e)", "predict(f, d)")),
]
