"""The members that most fits share, and the scikit-learn estimators. A job on a fit includes making that fit."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import R, at_each_size
from benchmarks.simulate import regression_table, right_side

TERMS = right_side(5, (4,))
NUMBERS = right_side(5).split(" + ")
FORMULA = f"y ~ {TERMS}"
jobs = partial(at_each_size, table=partial(regression_table, numbers=5, levels=(4,)), answer_rtol=1e-5)


def on_fit(name, tool, in_r):
    peers = {"R": R(f"f <- lm({FORMULA}, d); {in_r}")}
    return jobs(f"lm and {name}", ours=lambda data: tool(sr.lm(FORMULA, data)), peers=peers)


def statsmodels_fit(data):
    import statsmodels.formula.api as smf

    return smf.ols(FORMULA, data).fit().rsquared


def pipeline(logit=False):
    from sklearn import compose, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), NUMBERS), (preprocessing.OneHotEncoder(drop="first"), ["f0"])
    )
    return make_pipeline(
        columns, linear_model.LogisticRegression(C=np.inf) if logit else linear_model.LinearRegression()
    )


def regressor(data):
    return sr.FormulaRegressor(f"~ {TERMS}").fit(inputs := data[[*NUMBERS, "f0"]], data["y"]).predict(inputs)


def classifier(data):
    return sr.FormulaClassifier(f"~ {TERMS}").fit(inputs := data[[*NUMBERS, "f0"]], data["event"]).predict_proba(inputs)


JOBS = [
    *on_fit("tidy", lambda fit: fit.tidy()["conf_low"], "coef(summary(f)); confint(f)[, 1]"),
    *on_fit("residuals", lambda fit: fit.residuals().max(), "max(resid(f))"),
    *on_fit("glance", lambda fit: fit.glance()["aic"], "summary(f); BIC(f); AIC(f)"),
    *on_fit("augment", lambda fit: fit.augment()["student_resid"].max(), "cooks.distance(f); max(rstudent(f))"),
    *on_fit(
        "sentence",
        lambda fit: fit.sentence("x0") and None,
        "r <- c(coef(summary(f))['x0', ], confint(f, 'x0')); paste(names(r), signif(r, 3), collapse = ', '); NULL",
    ),
    *on_fit("update", lambda fit: fit.update(". ~ . - x4").coef["x0"], "coef(update(f, ~ . - x4))['x0']"),
    *jobs(
        "lm and to_statsmodels",
        ours=lambda data: sr.lm(FORMULA, data).to_statsmodels().rsquared,
        peers={"statsmodels": statsmodels_fit},
    ),
    *jobs(
        "FormulaRegressor",
        ours=regressor,
        peers={"scikit-learn": lambda data: pipeline().fit(data, data["y"]).predict(data)},
    ),
    *jobs(
        "FormulaClassifier",
        ours=classifier,
        peers={"scikit-learn": lambda data: pipeline(logit=True).fit(data, data["event"]).predict_proba(data)},
        answer_rtol=1e-2,
    ),
]
