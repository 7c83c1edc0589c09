"""Diagnostics, from a data frame through the fit. The peer of `check` and `report` is the plain fit alone."""

import io
import tempfile
from functools import partial
from pathlib import Path

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table, right_side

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


def beside_the_fit(name, tool, response="y", **options):
    formula = f"{response} ~ {right_side(10, (100, 12))}"
    model = sr.glm if options else sr.lm

    def run(tool, data):
        tool(model(formula, data, **options))

    data = partial(regression_table, 1_000_000, 10, (100, 12))
    return Job(f"{name}, 1M rows, 2 factors", data, partial(run, tool), {"the fit alone": partial(run, id)})


def correlate_job(size, rows, numbers):
    def data():
        return regression_table(rows, numbers).filter(like="x")

    def pandas(table):
        return [table.corr(method).iloc[0, 1] for method in ("pearson", "spearman")]

    peers = {"pandas": pandas, "R": R("c(cor(d)[1, 2], cor(d, method = 'spearman')[1, 2])")}
    return Job(f"correlate, {size}", data, lambda d: sr.correlate(d).loc[0, ["pearson", "spearman"]].tolist(), peers)


JOBS = [
    beside_the_fit("lm and check", lambda fit: sr.check(fit)),
    beside_the_fit("lm and check with faults to size", lambda fit: sr.check(fit), "count"),
    beside_the_fit("logit and check", lambda fit: sr.check(fit), "event", family="binomial"),
    beside_the_fit("lm and its four panels", draw),
    beside_the_fit("lm and report", write_report),
    *(tool_job(name, "100k rows, a factor of 40 levels", 100_000, 10, (40,)) for name in TESTS),
    *(tool_job(name, "200 rows", 200, 5, (4,)) for name in ("vif", "breusch_pagan", "durbin_watson", "reset")),
    correlate_job("200k rows, 20 columns", 200_000, 20),
]
