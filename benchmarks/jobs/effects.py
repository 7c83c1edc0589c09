"""Marginal means, slopes and curves. Fitting is timed only where a job's name has the model in front."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size, beside_our_fit
from benchmarks.simulate import regression_table, right_side

_fits = {}


def once(fit, formula, data):
    """The first run pays for the fit, and the best run counts."""
    if _fits.get("key") != (fit, formula) or _fits["data"] is not data:
        _fits.update(key=(fit, formula), data=data, fit=fit(formula, data))
    return _fits["fit"]


def logit(formula, data):
    return sr.glm(formula, data, family="binomial")


def library_logit(formula, data):
    import statsmodels.formula.api as smf

    return smf.logit(formula, data).fit(disp=False)


def pairs_contenders(levels):
    formula = f"y ~ {right_side(3, levels)}"

    def ours(data):
        return sr.emmeans(once(sr.lm, formula, data), "f0").pairs().tidy()["conf_low"]

    code = "summary(pairs(emmeans(m, 'f0')), infer = TRUE)$lower.CL"
    return ours, {"emmeans": R(code, ("emmeans",), f"m <- lm({formula}, d)")}


def means_contenders(formula):
    def ours(data):
        return sr.emmeans(once(logit, formula, data), "f0", by="f1").tidy()["conf_low"]

    code = "summary(emmeans(m, 'f0', by = 'f1', type = 'response'))$asymp.LCL"
    return ours, {"emmeans": R(code, ("emmeans",), f"m <- glm({formula}, binomial, d)")}


def slopes_contenders(terms, **options):
    def ours(data):
        return np.sort(sr.slopes(once(logit, f"event ~ {terms}", data)).tidy()["std_error"])

    def statsmodels(data):
        return np.sort(once(library_logit, f"event ~ {terms}", data).get_margeff(**options).margeff_se)

    return ours, {"statsmodels": statsmodels}


def curve(data):
    return np.ptp(sr.curve(sr.lm(CURVED, data), "x0").tidy()["estimate"].to_numpy())


def untidy_table(rows):
    data = regression_table(rows, 2, (4, 3), text=True)
    return data.assign(x1=data["x1"].mask(np.arange(rows) % 37 == 0))


def table(numbers, levels=(), **options):
    return partial(regression_table, numbers=numbers, levels=levels, **options)


CURVED = f"y ~ {right_side(5, (4,))}"
GRID = "data.frame(x0 = seq(min(d$x0), max(d$x0), length = 100), t(colMeans(d[paste0('x', 1:4)])), f0 = d$f0[1])"
R_CURVE = R(f"diff(range(predict(lm({CURVED}, d), {GRID}, interval = 'confidence')[, 1]))")
SPLINED = "event ~ ns(x0, 4) * f1 + x1 + x2 + x3 + f0"

JOBS = [
    *at_each_size("Tukey pairs of 4 levels", table(3, (4, 3)), *pairs_contenders((4, 3)), answer_rtol=1e-4),
    Job(
        "Tukey pairs of 40 levels, 20k rows",
        partial(table(3, (40, 12)), 20_000),
        *pairs_contenders((40, 12)),
        answer_rtol=1e-4,
    ),
    *at_each_size(
        "Means of a logit with an interaction, text and gaps",
        untidy_table,
        *means_contenders("event ~ x0 * f1 + x1 + f0"),
        answer_rtol=1e-4,
    ),
    *at_each_size("Average slopes of a logit", table(5), *slopes_contenders(right_side(5)), answer_rtol=1e-4),
    *at_each_size(
        "Average slopes of a logit with a text factor",
        table(3, (2,), text=True),
        *slopes_contenders(right_side(3, (2,)), dummy=True),
        answer_rtol=1e-4,
    ),
    # No peer here differentiates through a spline: emtrends does so only at chosen values.
    beside_our_fit(
        "logit and a slope through a spline, 1M rows",
        partial(table(4, (50, 3), text=True), 1_000_000),
        partial(logit, SPLINED),
        lambda fit: sr.slopes(fit, "x0").tidy(),
    ),
    *at_each_size("lm and curve", table(5, (4,)), curve, {"R": R_CURVE}),
]
