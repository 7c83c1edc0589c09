"""Covariances, tests and limits, each with its fit, from a data frame."""

from functools import partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, R, at_each_size, beside_our_fit
from benchmarks.simulate import regression_table, right_side

LARGE, PLAIN = right_side(10, (70,)), right_side(3, (4, 3))
CROSSED = f"{PLAIN} + f0:f1 + x0:f0"
LM, LOGIT = f"lm(y ~ {PLAIN}, d, weights = w)", f"glm(event ~ {PLAIN}, binomial, d)"
HYPOTHESIS = ("x0 = x1", "x2 = 0")


def table(rows):
    """Text factors, weights, a few gaps, and a panel of firms over ten years."""
    data, rng = regression_table(rows, 3, (4, 3), text=True), np.random.default_rng(1)
    data.loc[rng.choice(rows, rows // 50, replace=False), "x1"] = np.nan
    return data.assign(w=rng.uniform(0.5, 2, rows), firm=np.arange(rows) // 10, year=np.arange(rows) % 10)


def clustered_table(clusters=20_000):
    data = regression_table(1_000_000, 10, (70,))
    return data.assign(firm=np.random.default_rng(1).integers(clusters, size=len(data)))


def linear(data, right=PLAIN, **options):
    return sr.lm(f"y ~ {right}", data, weights="w", **options)


def logit(data, right=PLAIN):
    return sr.glm(f"event ~ {right}", data, family="binomial")


def error(fit):
    return np.sqrt(fit.vcov.iat[1, 1])


def welch(data):
    from scipy import stats

    first = (data["f0"] == "level00000").to_numpy()
    return stats.ttest_ind(data["y"][first], data["y"][~first], equal_var=False).statistic


def fitted_panel(rows):
    data = table(rows)
    return data, sr.panel("y ~ x0 + x1 + x2", data, index=("firm", "year"))


def panel_ols(pair):
    from linearmodels import PanelOLS

    rows = pair[0].dropna().set_index(["firm", "year"])
    return PanelOLS(rows["y"], rows[["x0", "x1", "x2"]], entity_effects=True).fit().params


def false_discovery(data):
    from statsmodels.stats import multitest

    return multitest.fdrcorrection(data["p"])[1].sum()


def in_statsmodels(kind, data, **options):
    from statsmodels.formula.api import wls

    return wls(f"y ~ {PLAIN}", data, weights=data["w"]).fit(cov_type=kind, cov_kwds=options).bse["x0"]


def in_fixest(vcov):
    return R(f"se(feols(y ~ {PLAIN}, d, weights = ~w, vcov = {vcov}, notes = FALSE, nthreads = 0))[2]", ("fixest",))


def sandwich(name, options, in_r, **others):
    peers = {"R": R(f"sqrt({in_r}[2, 2])", ("sandwich",)), **others}
    return at_each_size(f"WLS with {name}", table, lambda data: error(linear(data).with_vcov(**options)), peers)


def analysis_of_variance(kind, in_r, *packages, setup=""):
    peers = {"R": R(in_r.format(f"lm(y ~ {CROSSED}, d, weights = w)"), packages, setup)}
    return at_each_size(
        f"Type {kind} anova of a linear model",
        table,
        lambda data: sr.anova(linear(data, CROSSED), type=kind)["sum_sq"],
        peers,
    )


def cost_in_fits(model, name, clusters=20_000, **options):
    fit = partial(logit, right=LARGE) if model == "logit" else partial(sr.lm, f"y ~ {LARGE}")
    data = partial(clustered_table, clusters)
    return beside_our_fit(f"{model} and {name}, 1M rows", data, fit, lambda fit: fit.with_vcov(**options).tidy())


JOBS = [
    Job(
        "OLS with clustered errors, 1M rows, 20,000 clusters",
        clustered_table,
        lambda data: error(sr.lm(f"y ~ {LARGE}", data, cluster="firm")),
        {"fixest": R(f"se(feols(y ~ {LARGE}, d, cluster = ~firm, nthreads = 0))[2]", ("fixest",))},
    ),
    cost_in_fits("lm", "HC3", vcov="HC3"),
    cost_in_fits("lm", "20,000 clusters", cluster="firm"),
    cost_in_fits("lm", "333,000 clusters", 333_000, cluster="firm"),
    cost_in_fits("logit", "HC3", vcov="HC3"),
    cost_in_fits("logit", "20,000 clusters", cluster="firm"),
    *sandwich("HC1", {"vcov": "HC1"}, f"vcovHC({LM}, 'HC1')", fixest=in_fixest("'hetero'")),
    *sandwich("HC3", {"vcov": "HC3"}, f"vcovHC({LM})", statsmodels=partial(in_statsmodels, "HC3")),
    *sandwich("clusters", {"cluster": "firm"}, f"vcovCL({LM}, d$firm)", fixest=in_fixest("~firm")),
    *sandwich(
        "Newey-West",
        {"vcov": "HAC", "lags": 4},
        f"NeweyWest({LM}, 4, prewhite = FALSE)",
        statsmodels=partial(in_statsmodels, "HAC", maxlags=4),
    ),
    *analysis_of_variance(1, "anova({})[[2]]"),
    *analysis_of_variance(2, "Anova({})[[1]]", "car"),
    *analysis_of_variance(
        3, "Anova({}, type = 3)[-1, 1]", "car", setup="options(contrasts = c('contr.sum', 'contr.poly'))"
    ),
    *at_each_size(
        "anova of nested linear models",
        table,
        lambda data: sr.anova(linear(data), linear(data, CROSSED))["statistic"][1],
        {"R": R(f"anova({LM}, lm(y ~ {CROSSED}, d, weights = w))$F[2]")},
    ),
    *at_each_size(
        "Type 2 analysis of deviance, logit",
        table,
        lambda data: sr.anova(logit(data), type=2)["statistic"],
        {"R": R(f"Anova({LOGIT})[[1]]", ("car",))},
    ),
    *at_each_size(
        "lm and hypothesis",
        table,
        lambda data: sr.hypothesis(linear(data), *HYPOTHESIS).statistic,
        {"R": R(f"linearHypothesis({LM}, c{HYPOTHESIS})$F[2]", ("car",))},
    ),
    *at_each_size(
        "Profile limits, logit",
        table,
        lambda data: logit(data).confint("profile")["conf_low"],
        {"R": R(f"suppressMessages(confint({LOGIT}))[, 1]", ("MASS",))},
        answer_rtol=1e-3,
    ),
    *at_each_size(
        "Bootstrap limits of OLS, 999 draws",
        table,
        lambda data: np.diff(sr.lm(f"y ~ {PLAIN}", data).confint("bootstrap").iloc[1]),
        {"R": R(f"2 * 1.96 * sqrt(vcovBS(lm(y ~ {PLAIN}, d), R = 999)[2, 2])", ("sandwich",))},
        answer_rtol=0.2,
    ),
    # At 1M rows, 999 logits take minutes on either side.
    *at_each_size(
        "Bootstrap errors of a logit, 999 draws",
        table,
        lambda data: error(logit(data).with_vcov("bootstrap")),
        {"R": R(f"sqrt(vcovBS({LOGIT}, R = 999)[2, 2])", ("sandwich",))},
        answer_rtol=0.15,
        most=20_000,
    ),
    *at_each_size(
        "Welch t-test",
        lambda rows: regression_table(rows, 1, (2,)),
        lambda data: sr.t_test("y ~ f0", data).statistic,
        {"scipy": welch, "R": R("t.test(y ~ f0, d)$statistic")},
    ),
    *at_each_size(
        "p_adjust",
        lambda rows: pd.DataFrame({"p": np.random.default_rng(0).random(rows) ** 2}),
        lambda data: sr.p_adjust(data["p"], "BH").sum(),
        {"statsmodels": false_discovery, "R": R("sum(p.adjust(d$p, 'BH'))")},
    ),
    *at_each_size(
        "to_linearmodels of a within fit",
        fitted_panel,
        lambda pair: pair[1].to_linearmodels().params,
        {"linearmodels": panel_ols},
    ),
]
