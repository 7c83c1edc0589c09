"""The command from a cold start, beside a script that reads the same file and prints the same result."""

import re
import shlex
import subprocess
import sys
from functools import cache, partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, at_each_size, rscript_with
from benchmarks.jobs.files import FOLDER, write_csv
from benchmarks.simulate import regression_table

X = "x0 + x1 + x2 + x3 + x4 + f0"
Y, EVENT = f"y ~ {X}", f"event ~ {X}"
LM, MATRIX = f"m <- lm({Y}, d)", f"x <- model.matrix(~ {X}, d)[, -1]"
LOAD = "m <- readRDS('model.rds')"


@cache
def prepared(rows):
    """A folder with data.csv, and a model of it as statreg and R save one."""
    folder = FOLDER / f"commands{rows}"
    folder.mkdir()
    table = regression_table(rows, 5, (4, 20), text=True).round(4).astype({"event": int, "count": int})
    table = table.assign(
        grade=np.digitize(table.y, [9, 10, 11]),
        unit=np.arange(rows) // 10,
        year=np.arange(rows) % 10,
        # On a scale at which every program prints its coefficient to four digits.
        x0=(table.x0 / table.x0.std() / 100).round(8),
    )
    write_csv(table, folder / "data.csv")
    sr.lm(Y, table).save(folder / "model")
    if save := rscript(f"saveRDS(lm({Y}, d), 'model.rds', compress = FALSE)"):
        save(folder)
    return folder


def printed(arguments, folder):
    """The answer is the coefficient of x0, where the output shows one."""
    output = subprocess.run(arguments, cwd=folder, check=True, capture_output=True, text=True).stdout
    found = re.search(r"(?m)^(?:fit_)?x0 +(-?[\d,]+\.\d+(e[-+]\d+)?) ", output)
    return found and float(found[1].replace(",", ""))


def rscript(code, *packages):
    """None if R lacks a package. The script reads the file only if it uses `d`."""
    program, lines = rscript_with((*packages, "data.table")), [f"library({name})" for name in packages]
    if re.search(r"\bd\b", code):
        lines.append("d <- data.table::fread('data.csv', stringsAsFactors = TRUE, data.table = FALSE)")
    return program and partial(printed, [program, "-e", "; ".join([*lines, code])])


def python(code):
    return partial(printed, [sys.executable, "-c", f"import pandas as pd; d = pd.read_csv('data.csv'); {code}"])


def statsmodels(fitter, formula):
    return python(f"import statsmodels.formula.api as smf; print(smf.{fitter}({formula!r}, d).fit().summary())")


def sklearn(module, estimator, shown):
    columns = "pd.get_dummies(d[['x0', 'x1', 'x2', 'x3', 'x4', 'f0']], drop_first=True, dtype=float)"
    fit = f"m = {estimator}.fit((x - x.mean()) / x.std(), d.y)"
    return python(f"from sklearn.{module} import *; x = {columns}; {fit}; print({shown})")


def fixest(call):
    return rscript(f"summary({call})", "fixest")


def glmnet(alpha):
    return rscript(f"{MATRIX}; invisible(print(coef(cv.glmnet(x, d$y, alpha = {alpha}))[, 1]))", "glmnet")


def components(model):
    return rscript(f"summary({model}({Y}, data = d, scale = TRUE, validation = 'CV'))", "pls")


def on_data(model, formula, flags=""):
    return f"{model} '{formula}' data.csv {flags}"


on_lm = partial(on_data, "lm", Y)
# The command's arguments, and its peers by name.
COMMANDS = {
    "lm": (on_lm(), {"R": rscript(f"{LM}; summary(m)"), "fixest": fixest(f"feols({Y}, d)")}),
    "lm, absorbed and clustered": (
        on_data("lm", f"{Y} | unit", "--cluster unit"),
        {"fixest": fixest(f"feols({Y} | unit, d, cluster = ~unit)")},
    ),
    "glm": (
        on_data("glm", EVENT, "--family binomial"),
        {"R": rscript(f"summary(glm({EVENT}, binomial, d))"), "fixest": fixest(f"feglm({EVENT}, d, 'logit')")},
    ),
    "gam": (
        on_data("gam", "y ~ s(x1) + s(x2) + f0"),
        {
            "bam": rscript(
                "summary(bam(y ~ s(x1, bs = 'ps', k = 20) + s(x2, bs = 'ps', k = 20) + f0, data = d, discrete = TRUE))",
                "mgcv",
            )
        },
    ),
    "loess": (on_data("loess", "y ~ x1"), {"R": rscript("loess(y ~ x1, d, trace.hat = 'approximate')")}),
    "ridge": (
        on_data("ridge", Y),
        {"glmnet": glmnet(0), "scikit-learn": sklearn("linear_model", "RidgeCV()", "m.coef_")},
    ),
    "lasso": (
        on_data("lasso", Y),
        {"glmnet": glmnet(1), "scikit-learn": sklearn("linear_model", "LassoCV(cv=10)", "m.coef_")},
    ),
    "elastic_net": (
        on_data("elastic_net", Y),
        {"glmnet": glmnet(0.5), "scikit-learn": sklearn("linear_model", "ElasticNetCV(cv=10)", "m.coef_")},
    ),
    "pls": (on_data("pls", Y), {"R pls": components("plsr")}),
    "pcr": (on_data("pcr", Y), {"R pls": components("pcr")}),
    "rlm": (on_data("rlm", Y), {"MASS": rscript(f"summary(rlm({Y}, d))", "MASS")}),
    "rq": (
        on_data("rq", Y),
        {
            "quantreg": rscript(
                f"summary(rq({Y}, data = d, method = if (nrow(d) > 5000) 'pfn' else 'br'), se = 'nid')", "quantreg"
            )
        },
    ),
    "ordinal": (
        on_data("ordinal", f"grade ~ {X}"),
        {"MASS": rscript(f"summary(polr(factor(grade) ~ {X}, d, Hess = TRUE))", "MASS")},
    ),
    "multinomial": (
        on_data("multinomial", "f0 ~ y + x1 + x2"),
        {"nnet": rscript("summary(multinom(f0 ~ y + x1 + x2, d))", "nnet")},
    ),
    "lmer": (on_data("lmer", f"{Y} + (1 | f1)"), {"lme4": rscript(f"summary(lmer({Y} + (1 | f1), d))", "lme4")}),
    "panel": (on_data("panel", Y, "--index unit,year"), {"fixest": fixest(f"feols({Y} | unit, d, 'iid')")}),
    "iv": (on_data("iv", "y ~ x0 + f0 | x1 + x2 + f0"), {"fixest": fixest("feols(y ~ f0 | x0 ~ x1 + x2, d)")}),
    "learner": (
        on_data("learner", Y, "--estimator boosting"),
        {"scikit-learn": sklearn("ensemble", "HistGradientBoostingRegressor(max_iter=500)", "m")},
    ),
    "lm --anova": (on_lm("--anova 1"), {"R": rscript(f"{LM}; anova(m)")}),
    "lm --check": (
        on_lm("--check"),
        {"R": rscript(f"{LM}; bptest(m); resettest(m); car::vif(m); summary(cooks.distance(m))", "lmtest")},
    ),
    "lm --cv": (on_lm("--cv 10"), {"R boot": rscript(f"cv.glm(d, glm({Y}, data = d), K = 10)$delta", "boot")}),
    "lm --emmeans": (on_lm("--emmeans f0 --pairs"), {"emmeans": rscript(f"{LM}; pairs(emmeans(m, 'f0'))", "emmeans")}),
    "lm --slopes": (on_lm("--slopes x1"), {"emmeans": rscript(f"{LM}; emtrends(m, ~1, 'x1')", "emmeans")}),
    # R has no such page without Pandoc, so its script makes the main parts: the tables and the diagnostic plots.
    "lm --report": (
        on_lm("--report report.html"),
        {"R": rscript(f"{LM}; summary(m); drop1(m, test = 'F'); png('report%d.png'); plot(m); termplot(m, se = TRUE)")},
    ),
    "lm --save": (
        on_lm("--save saved"),
        {"R": rscript(f"{LM}; saveRDS(m, 'saved.rds', compress = FALSE); summary(m)")},
    ),
    "predict": (
        "predict model data.csv -o predicted.csv",
        {"R": rscript(f"{LOAD}; data.table::fwrite(list(estimate = predict(m, d)), 'predicted.csv')")},
    ),
    "show": ("show model", {"R": rscript(f"{LOAD}; summary(m)")}),
    "table": ("table model --format latex", {"xtable": rscript(f"{LOAD}; xtable(m)", "xtable")}),
    "describe": ("describe data.csv --by f0", {"R": rscript("summary(d); by(d, d$f0, summary)")}),
    "lm, beside Python": (on_lm(), {"statsmodels script": statsmodels("ols", Y)}),
    "glm, beside Python": (
        on_data("glm", EVENT, "--family binomial"),
        {"statsmodels script": statsmodels("logit", EVENT)},
    ),
}


def jobs(name, arguments, peers):
    ours = partial(printed, [sys.executable, "-m", "statreg", *shlex.split(arguments)])
    for label in [label for label, peer in peers.items() if peer is None]:
        print(f"{label} is not installed, and was left out.", file=sys.stderr)
        del peers[label]
    return at_each_size(f"statreg {name}", prepared, ours, peers, answer_rtol=2e-3)


JOBS = [
    *(job for name, (arguments, peers) in COMMANDS.items() for job in jobs(name, arguments, peers)),
    Job(
        "Import, up to the first lm call",
        lambda: FOLDER,
        partial(printed, [sys.executable, "-c", "import statreg; statreg.lm"]),
        {"statsmodels": partial(printed, [sys.executable, "-c", "import statsmodels.formula.api"])},
    ),
]
