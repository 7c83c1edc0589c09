"""Effects, tables and saving, from a fitted model. Fitting is not timed."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, beside_our_fit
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


def library_ols(formula, data):
    import statsmodels.formula.api as smf

    return smf.ols(formula, data).fit()


def pairs_job(rows, levels):
    formula = f"y ~ {right_side(3, levels)}"

    def ours(data):
        return sr.emmeans(once(sr.lm, formula, data), "f0").pairs().tidy()["conf_low"]

    code = "summary(pairs(emmeans(m, 'f0')), infer = TRUE)$lower.CL"
    peers = {"emmeans": R(code, ("emmeans",), f"m <- lm({formula}, d)")}
    name = f"Tukey pairs of {levels[0]} levels, {rows:,} rows"
    return Job(name, partial(regression_table, rows, 3, levels), ours, peers, answer_rtol=1e-4)


def slopes_job(rows, numbers):
    formula = f"event ~ {right_side(numbers)}"

    def ours(data):
        return sr.slopes(once(logit, formula, data)).tidy()["std_error"]

    def statsmodels(data):
        return once(library_logit, formula, data).get_margeff().margeff_se

    peers = {"statsmodels": statsmodels}
    name, data = (
        f"Average slopes of a logit, {rows:,} rows, {numbers} numbers",
        partial(regression_table, rows, numbers),
    )
    return Job(name, data, ours, peers, answer_rtol=1e-4)


def curved_slope_job(rows):
    """No peer here differentiates through a spline: emtrends does so only at chosen values."""
    formula = "event ~ ns(x0, 4) * f1 + x1 + x2 + x3 + f0"

    name, data = (
        f"logit and a slope through a spline, {rows:,} rows",
        partial(regression_table, rows, 4, (50, 3), text=True),
    )
    return beside_our_fit(name, data, partial(logit, formula), lambda fit: sr.slopes(fit, "x0").tidy())


def describe_job(rows):
    def ours(data):
        sr.describe(data, by="f0")

    def pandas(data):
        for part in (data, data.groupby("f0")):
            part.describe()
            part["f1"].value_counts()

    return Job(f"Table 1, {rows:,} rows", partial(regression_table, rows, 8, (3, 5)), ours, {"pandas": pandas})


def table_job():
    formula = f"y ~ {right_side(10, (8,))}"

    def ours(data):
        sr.table([once(sr.lm, formula, data)] * 4, stars=True).to_latex()

    def statsmodels(data):
        from statsmodels.iolib.summary2 import summary_col

        summary_col([once(library_ols, formula, data)] * 4, stars=True).as_latex()

    return Job("Four models as LaTeX", partial(regression_table, 2000, 10, (8,)), ours, {"statsmodels": statsmodels})


def saving_job(rows):
    formula = f"y ~ {right_side(10, (20,))}"

    def round_trip(fit, load, data):
        with tempfile.TemporaryDirectory() as folder:
            fit.save(path := str(Path(folder) / "model"))
            return np.asarray(load(path).predict(data[:5]))

    def ours(data):
        return round_trip(once(sr.lm, formula, data), sr.load, data)

    def statsmodels(data):
        from statsmodels.api import load

        return round_trip(once(library_ols, formula, data), load, data)

    data = partial(regression_table, rows, 10, (20,))
    return Job(f"Save, load and predict, {rows:,} rows", data, ours, {"statsmodels": statsmodels})


JOBS = [
    pairs_job(200, (4, 3)),
    pairs_job(20_000, (40, 12)),
    pairs_job(1_000_000, (4, 3)),
    slopes_job(200, 5),
    slopes_job(20_000, 10),
    slopes_job(1_000_000, 5),
    curved_slope_job(1_000_000),
    describe_job(200),
    describe_job(20_000),
    describe_job(1_000_000),
    table_job(),
    saving_job(200),
    saving_job(20_000),
]
