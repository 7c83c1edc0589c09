"""Every plot, saved as a PNG, and the report. Fitting is not timed.

The peers are plain matplotlib and R's base graphics. Both are handed the finished numbers of a fit or a search, and
draw every row. matplotlib makes room for its labels with one `tight_layout`, the cheapest way that it has.
"""

import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

import statreg as sr
from benchmarks.harness import R, at_each_size
from benchmarks.plain_plots import PANELS, laid_out
from benchmarks.simulate import SIZES, regression_table, right_side

TERMS = right_side(5, (4,))
NUMBERS = right_side(5).split(" + ")
SMALL = SIZES["20k rows"]
# What the job that is running draws. The harness passes only a table.
_held = {}


def table(rows):
    data = regression_table(rows, 5, (4,), text=True)
    return data.assign(x4=data["x4"].mask(np.arange(rows) % 50 == 7))


def gappy(rows):
    return (data := regression_table(rows, 5)[NUMBERS]).mask(np.random.default_rng(1).random(data.shape) < 0.1)


def linear(rows):
    return sr.lm(f"y ~ {TERMS}", table(rows))


def saved(figure):
    figure.savefig(io.BytesIO(), dpi=100)
    plt.close("all")


def plot_jobs(name, subject, draw, kinds, numbers, *, most=None):
    """`numbers(subject)` gives a table for each of the `kinds` of panel, which reach R as one."""
    kinds = kinds.split()

    def prepare(rows):
        with warnings.catch_warnings(action="ignore"):
            _held["subject"] = subject(rows)
            _held["parts"] = [pd.DataFrame(part) for part in numbers(_held["subject"])]
        return pd.concat([part.assign(panel=i) for i, part in enumerate(_held["parts"])])

    def ours(_):
        saved(figure := draw(_held["subject"]))
        _held["size"] = figure.get_size_inches()

    columns = int(np.ceil(len(kinds) ** 0.5))
    shape = -(-len(kinds) // columns), columns

    def plain(_):
        figure = plt.figure(figsize=_held["size"])
        for i, (kind, part) in enumerate(zip(kinds, _held["parts"], strict=True)):
            PANELS[kind][0](figure.add_subplot(*shape, i + 1, xlabel="Across", ylabel="Up"), part)
        saved(laid_out(figure))

    steps = "; ".join(f"p <- parts[[{i + 1}]]; {PANELS[kind][1]}" for i, kind in enumerate(kinds))
    code = f"png(tempfile(), {500 * shape[1]}, {370 * shape[0]}); par(mfrow = c{shape}); {steps}; dev.off(); NULL"
    in_r = R(code, setup="parts <- split(d[names(d) != 'panel'], d$panel)")
    return at_each_size(name, prepare, ours, {"matplotlib": plain, "R": in_r}, most=most)


def residual_panels(fit):
    rows = fit.augment()
    quantiles = special.ndtri((np.arange(len(rows)) + 0.5) / len(rows))
    return [
        {"x": rows["fitted"], "y": rows["resid"]},
        {"x": quantiles, "y": np.sort(rows["std_resid"])},
        {"x": rows["fitted"], "y": rows["std_resid"].abs() ** 0.5},
        {"x": rows["hat"], "y": rows["std_resid"]},
    ]


def with_limits(tidy, x, y="estimate"):
    """Where a table has no limits, the peers draw some of no width."""
    limits = {"low": tidy.get("conf_low", tidy[y]), "high": tidy.get("conf_high", tidy[y])}
    return {"x": tidy[x], "y": tidy[y], **limits}


def against(fit, names):
    return [{"x": fit.training.frame[name], "y": fit.residuals()} for name in names]


def grouped(data):
    return [{"group": data["f0"], "y": data["y"]}]


def pairs(data):
    return [{"x": data[x], "y": data[y], "group": 0} for y, x in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)]]


def path(fit):
    steps, slopes = np.log(fit.trace.steps), pd.DataFrame(fit.trace.coefficients[:, 1:])
    errors = pd.DataFrame({"x": steps, "estimate": fit.trace.errors})
    return [slopes.assign(x=steps).melt("x", var_name="group", value_name="y"), with_limits(errors, "x")]


def traces(imputed):
    parts = (pd.DataFrame(imputed.traces[name][:, :, j].T) for name in NUMBERS[:2] for j in range(2))
    return [part.reset_index(names="x").melt("x", var_name="group", value_name="y") for part in parts]


def filled(imputed):
    def sets(name):
        return pd.DataFrame(imputed.cells[name].T).melt(var_name="group", value_name="y")

    return [
        pd.concat([sets(name), pd.DataFrame({"group": -1, "y": imputed.data[name].dropna()})]) for name in NUMBERS[:2]
    ]


def plot(result):
    return result.plot()


def of_fit(kind, panels, numbers, **options):
    return plot_jobs(f"{kind} plot", linear, lambda fit: fit.plot(kind, **options), panels, numbers)


def of_result(name, make, kind, x, y="estimate", **options):
    def numbers(result):
        return [with_limits(result.tidy(), x, y)]

    return plot_jobs(f"{name} plot", lambda rows: make(linear(rows)), plot, kind, numbers, **options)


def of_gaps(kind, panel, numbers):
    return plot_jobs(f"missingness {kind} plot", gappy, lambda data: sr.missingness(data).plot(kind), panel, numbers)


def model(function, formula, **options):
    return lambda rows: function(formula, table(rows), **options)


def recommender(rows):
    data = regression_table(rows, 1, (rows // 10, 20)).drop_duplicates(["f0", "f1"])
    return sr.ratings.recommender(data, user="f0", item="f1", rating="y")


def write_report(data):
    with tempfile.TemporaryDirectory() as folder:
        sr.report(sr.lm(f"y ~ {TERMS}", data), Path(folder) / "report.html")


def plain_report(data):
    """statsmodels' tables and tests, and as many figures as the report has."""
    import statsmodels.formula.api as smf
    from statsmodels.stats import api as tests

    fit = smf.ols(f"y ~ {TERMS}", data).fit()
    data.describe().to_html(), fit.summary().as_html(), tests.anova_lm(fit, typ=2).to_html()
    tests.het_breuschpagan(fit.resid, fit.model.exog), tests.linear_reset(fit), tests.acorr_breusch_godfrey(fit, 1)
    rows = pd.DataFrame({"x": fit.fittedvalues, "y": fit.resid, "hat": fit.get_influence().hat_matrix_diag})
    limits = pd.DataFrame({"x": fit.params.index, "y": fit.params}).join(
        fit.conf_int().set_axis(["low", "high"], axis=1)
    )
    line = pd.DataFrame(dict.fromkeys(["x", "y", "low", "high"], np.arange(100.0)))
    panels = [
        ("dots", limits[1:]),
        *[("trend", rows), ("points", rows)] * 2,
        *[("band", line)] * 5,
        ("dots", limits[:4]),
    ]
    for kind, part in panels:
        figure = plt.figure(figsize=(4.8, 3.5))
        PANELS[kind][0](ax := figure.add_subplot(xlabel="Across", ylabel="Up"), part)
        ax.lines[0].set_rasterized(len(part) > 500)
        with plt.rc_context({"svg.fonttype": "none"}):
            laid_out(figure).savefig(io.StringIO(), format="svg", dpi=160)
    plt.close("all")


R_REPORT = f"""
f <- lm(y ~ {TERMS}, d)
capture.output(summary(d), summary(f), confint(f), Anova(f), vif(f), bptest(f), resettest(f), bgtest(f), outlierTest(f))
drawn <- function(code) {{ svg(tempfile(), 4.8, 3.5); code; dev.off() }}
drawn(dotchart(coef(f)[-1]))
for (i in c(1, 2, 3, 5)) drawn(plot(f, i))
for (i in 1:6) drawn(termplot(f, terms = i, se = TRUE))
NULL
"""
FOUR = "trend points trend points"
IMPUTED = {"subject": lambda rows: sr.mice(gappy(rows), m=5), "most": SMALL}

# `most=SMALL` marks a plot whose model takes many seconds at 1M rows.
JOBS = [
    *of_fit("diagnostics", FOUR, residual_panels),
    *plot_jobs(
        "logit diagnostics plot", model(sr.glm, f"event ~ {TERMS}", family="binomial"), plot, FOUR, residual_panels
    ),
    *of_fit("cooks", "spikes", lambda fit: [{"x": np.arange(fit.nobs), "y": fit.augment()["cooks_d"]}]),
    *of_fit("density", "densities", lambda fit: [{"group": 0, "y": fit.residuals()}]),
    *of_fit("predicted", "points", lambda fit: [{"x": fit.fitted, "y": fit.fitted + fit.residuals()}]),
    *of_fit("response", "densities", lambda fit: grouped(fit.training.frame)),
    *of_fit("coefficients", "dots", lambda fit: [with_limits(fit.tidy()[1:], "term")]),
    *of_fit("added_variable", "points points", partial(against, names=NUMBERS[:2]), terms=NUMBERS[:2]),
    *of_fit("partial_residual", "trend trend", partial(against, names=NUMBERS[:2]), terms=NUMBERS[:2]),
    *plot_jobs("plot_density", table, partial(sr.plot_density, "y ~ f0"), "densities", grouped),
    *plot_jobs(
        "plot_density of 40 levels",
        partial(regression_table, numbers=1, levels=(40,), text=True),
        partial(sr.plot_density, "y ~ f0"),
        "boxes",
        grouped,
    ),
    *plot_jobs(
        "plot_correlations", lambda rows: gappy(rows).fillna(0), sr.plot_correlations, "correlations", lambda d: [d]
    ),
    *plot_jobs(
        "plot_pairs",
        lambda rows: table(rows)[NUMBERS[:3]].set_axis(range(3), axis=1),
        sr.plot_pairs,
        "densities points densities points points densities",
        pairs,
    ),
    *plot_jobs(
        "GAM plot",
        model(sr.gam, "y ~ s(x0) + s(x1)"),
        plot,
        "smooth smooth",
        lambda fit: [
            with_limits(fit.curve(f"s({name})"), name) | {"rug": fit.training.data[name]} for name in NUMBERS[:2]
        ],
    ),
    *plot_jobs(
        "GAM surface plot",
        model(sr.gam, "y ~ te(x0, x1)"),
        plot,
        "surface",
        lambda fit: [{"y": fit.curve(points=70)["estimate"], **fit.training.data[NUMBERS[:2]]}],
    ),
    *plot_jobs("loess plot", model(sr.loess, "y ~ x0"), plot, "trend", partial(against, names=["x0"]), most=SMALL),
    *plot_jobs("lasso plot", model(sr.lasso, f"y ~ {TERMS}"), plot, "lines band", path),
    *plot_jobs(
        "rq plot",
        model(sr.rq, "y ~ x0", tau=[0.25, 0.5, 0.75]),
        plot,
        "band band",
        lambda fit: [with_limits(part, "tau") for _, part in fit.tidy().groupby("term")],
        most=SMALL,
    ),
    *of_result("curve", lambda fit: sr.curve(fit, "x0"), "band", "x0"),
    *of_result("emmeans", lambda fit: sr.emmeans(fit, "f0"), "dots", "f0"),
    *of_result("slopes", sr.slopes, "dots", "term"),
    *of_result("learning_curve", partial(sr.learning_curve, repeats=3), "band", "share", "rmse", most=SMALL),
    *of_result("compare", lambda fit: sr.compare(fit, fit.update(". ~ . - x0")), "dots", "model", "gap"),
    *plot_jobs(
        "rfe plot", lambda rows: sr.rfe(linear(rows)), plot, "band", lambda r: [with_limits(r.path, "size", "rmse")]
    ),
    *plot_jobs(
        "step plot", lambda rows: sr.step(linear(rows)), plot, "dots", lambda r: [with_limits(r.path, "move", "aic")]
    ),
    *plot_jobs(
        "cv plot",
        lambda rows: sr.cv(linear(rows)),
        plot,
        "points",
        lambda result: [result.augment().iloc[:, -2:].set_axis(["x", "y"], axis=1)],
    ),
    *of_result(
        "tune",
        lambda fit: sr.tune(fit, {"k": [1, 2, 3]}, formula="y ~ poly(x0, {k})", folds=3),
        "band",
        "k",
        "rmse",
        most=SMALL,
    ),
    *plot_jobs(
        "best_subset plot",
        lambda rows: sr.best_subset(linear(rows)),
        plot,
        "band",
        lambda r: [with_limits(r.path, "size", "rss")],
    ),
    *plot_jobs(
        "recommender plot", recommender, plot, "band", lambda r: [with_limits(r.tidy(), "k", "rmse")], most=SMALL
    ),
    *of_gaps("matrix", "cells", lambda data: [data]),
    *of_gaps("share", "dots", lambda data: [with_limits(sr.missingness(data).tidy(), "column", "share")]),
    *of_gaps("correlation", "correlations", lambda data: [data.isna().astype(float)]),
    *of_gaps("dendrogram", "dots", lambda data: [with_limits(sr.missingness(data).tidy(), "column", "share")]),
    *plot_jobs(
        "mice trace plot", draw=lambda i: i.plot("trace", NUMBERS[:2]), kinds="lines " * 4, numbers=traces, **IMPUTED
    ),
    *plot_jobs(
        "mice density plot",
        draw=lambda i: i.plot("density", NUMBERS[:2]),
        kinds="densities " * 2,
        numbers=filled,
        **IMPUTED,
    ),
    *at_each_size(
        "lm and report",
        table,
        write_report,
        {"statsmodels and matplotlib": plain_report, "R": R(R_REPORT, ("car", "lmtest"), "d$f0 <- factor(d$f0)")},
    ),
]
