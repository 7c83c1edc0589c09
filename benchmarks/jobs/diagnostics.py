"""Diagnostics, from a data frame through the fit."""

import io
import tempfile
from functools import partial
from pathlib import Path

import statreg as sr
from benchmarks.harness import Job, R, beside_our_fit
from benchmarks.simulate import SIZES, regression_table, right_side

# Our answer, R's, and R's packages.
TESTS = {
    "vif": (lambda fit: sr.vif(fit)["vif"], "vif(f)[, 1]", "car"),
    "breusch_pagan": (lambda fit: sr.breusch_pagan(fit).statistic, "bptest(f)$statistic", "lmtest"),
    "breusch_godfrey": (lambda fit: sr.breusch_godfrey(fit, 4).statistic, "bgtest(f, 4)$statistic", "lmtest"),
    "durbin_watson": (lambda fit: sr.durbin_watson(fit).statistic, "dwtest(f)$statistic", "lmtest"),
    "reset": (lambda fit: sr.reset(fit).statistic, "resettest(f)$statistic", "lmtest"),
    "normality": (lambda fit: sr.normality(fit, "anderson").statistic, "ad.test(resid(f))$statistic", "nortest"),
    "influence": (lambda fit: sr.influence(fit)["cooks_d"].max(), "max(cooks.distance(f))", "stats"),
}


def tool_job(name, size, rows, numbers, levels):
    ours, theirs, package = TESTS[name]
    formula = f"y ~ {right_side(numbers, levels)}"
    peer = R(f"{{f <- lm({formula}, d); as.numeric({theirs})}}", (package,))
    data = partial(regression_table, rows, numbers, levels)
    return Job(f"lm and {name}, {size}", data, lambda d: ours(sr.lm(formula, d)), {"R": peer}, answer_rtol=1e-5)


def write_report(fit):
    with tempfile.TemporaryDirectory() as folder:
        sr.report(fit, Path(folder) / "report.html")


def draw(fit):
    import matplotlib.pyplot as plt

    fit.plot().savefig(io.BytesIO())
    plt.close("all")


def large_job(name, tool, response="y", **options):
    fit = partial(sr.glm if options else sr.lm, f"{response} ~ {right_side(10, (100, 12))}", **options)
    return beside_our_fit(f"{name}, 1M rows, 2 factors", partial(regression_table, 1_000_000, 10, (100, 12)), fit, tool)


def check_job(size, rows):
    """R has no such call, so it runs the usual tests one after another."""
    formula = f"y ~ {right_side(5, (4,))}"
    tests = "vif(f); bptest(f); resettest(f); bgtest(f); outlierTest(f); cooks.distance(f); ad.test(resid(f))"
    peer = R(f"f <- lm({formula}, d); {tests}; NULL", ("car", "lmtest", "nortest"))
    data = partial(regression_table, rows, 5, (4,))
    return Job(f"lm and check, {size}", data, lambda d: str(sr.check(sr.lm(formula, d))) and None, {"R": peer})


def correlate_job(size, rows, numbers):
    def data():
        return regression_table(rows, numbers).filter(like="x")

    def pandas(table):
        return [table.corr(method).iloc[0, 1] for method in ("pearson", "spearman")]

    peers = {"pandas": pandas, "R": R("c(cor(d)[1, 2], cor(d, method = 'spearman')[1, 2])")}
    return Job(f"correlate, {size}", data, lambda d: sr.correlate(d).loc[0, ["pearson", "spearman"]].tolist(), peers)


JOBS = [
    large_job("lm and check", lambda fit: sr.check(fit)),
    large_job("lm and check with faults to size", lambda fit: sr.check(fit), "count"),
    large_job("logit and check", lambda fit: sr.check(fit), "event", family="binomial"),
    large_job("lm and its four panels", draw),
    large_job("lm and report", write_report),
    beside_our_fit(
        "lm and report, 200 rows", partial(regression_table, 200, 5), partial(sr.lm, "y ~ x0 + x1"), write_report
    ),
    check_job("200 rows", 200),
    check_job("20k rows", 20_000),
    *(tool_job(name, size, rows, 5, (4,)) for name in TESTS for size, rows in SIZES.items()),
    *(correlate_job(f"{size}, 5 columns", rows, 5) for size, rows in SIZES.items()),
]
