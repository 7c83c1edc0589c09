"""Validation and tuning, from a data frame to the score, with the first fit."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import R, at_each_size
from benchmarks.jobs.selection import NUMBERS, TERMS, mixed_table, standardised, table

FORMULA = f"y ~ {TERMS}"
LM = f"f <- lm({FORMULA}, d)"
SCORES = """
y <- f$model$y; e <- y - predict(f, d)[complete.cases(d)]; n <- length(y)
parts <- cbind(e^2, abs(e), y, y^2, (e / y)^2); sums <- matrix(colSums(parts), n, 5, byrow = TRUE)
scores <- function(m) cbind(sqrt(m[, 1]), m[, 1], m[, 2], 1 - m[, 1] / (m[, 4] - m[, 3]^2), sqrt(m[, 5]))
c(scores(t(colMeans(parts))), apply(scores((sums - parts) / (n - 1)), 2, sd) * (n - 1) / sqrt(n))
"""
BY_FOLD = "d <- na.omit(d); p <- d$y; for (k in 0:4) {{ at <- d$fold == k; p[at] <- {} }}; sqrt(mean((d$y - p)^2))"


def pipeline(numbers=NUMBERS):
    from sklearn import compose, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), numbers), (preprocessing.OneHotEncoder(drop="first"), ["f0"])
    )
    return make_pipeline(columns, linear_model.LinearRegression())


def held_out(model, columns, response, folds, method="predict"):
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    return cross_val_predict(model, columns, response, cv=PredefinedSplit(folds), method=method)


def least_squares_rmse(data, degree=1):
    from sklearn import linear_model, preprocessing

    columns = standardised(data)
    if degree > 1:
        columns = preprocessing.scale(np.hstack([columns[:, 1:], columns[:, :1] ** np.arange(1, degree + 1)]))
    return (
        np.mean((held_out(linear_model.LinearRegression(), columns, data["y"], data["fold"]) - data["y"]) ** 2) ** 0.5
    )


def logit_loss(data):
    from sklearn import linear_model, metrics

    model = linear_model.LogisticRegression(C=np.inf)
    chances = held_out(model, standardised(data), data["event"], data["fold"], "predict_proba")
    return metrics.log_loss(data["event"], chances)


def cross_validated(model, formula, score, data, **options):
    return getattr(sr.cv(model(formula, data, **options), "fold"), score)


def tuned_degree(data):
    fit = sr.lm("y ~ poly(x0, k) + . - x0 - event - count - fold", data, context={"k": 1})
    return sr.tune(fit, {"k": sr.between(1, 6, whole=True)}, folds="fold").tidy()["rmse"][0]


def compare(data):
    fits = [sr.lm(formula, data) for formula in (FORMULA, f"{FORMULA} - x4")]
    return sr.compare(*fits, folds="fold").tidy()["rmse"].min()


def compare_pipelines(data):
    data = data.dropna()
    errors = [held_out(m, data, data["y"], data["fold"]) - data["y"] for m in (pipeline(), pipeline(NUMBERS[:4]))]
    return np.square(errors).mean(axis=1).min() ** 0.5


def learning_curve(data):
    sr.learning_curve(sr.lm(FORMULA, data), (0.27, 0.54, 0.9), repeats=5)


def learning_curve_of_pipeline(data):
    from sklearn.model_selection import ShuffleSplit, learning_curve

    data, splits = data.dropna(), ShuffleSplit(5, test_size=0.1, random_state=0)
    learning_curve(pipeline(), data, data["y"], train_sizes=[0.3, 0.6, 1.0], cv=splits)


def train_test_split(data, stratify=None):
    from sklearn.model_selection import train_test_split

    return len(train_test_split(data, test_size=0.2, random_state=0, stratify=stratify and data[stratify])[1])


def scored(data):
    return sr.evaluate(sr.lm(FORMULA, data), data).tidy()[["estimate", "std_error"]].to_numpy().T


def best_f1(data):
    fit = sr.glm(f"event ~ {TERMS}", data, family="binomial")
    return sr.evaluate(fit, data).thresholds()["f1"].max()


def calibration(data):
    fit = sr.glm(f"event ~ {TERMS}", data, family="binomial")
    sr.evaluate(fit, data).calibration()


CALIBRATION = f"""
f <- glm(event ~ {TERMS}, binomial, d); p <- na.omit(predict(f, d, type = "response"))
band <- cut(p, quantile(p, 0:10 / 10), include.lowest = TRUE); rowsum(cbind(1, p, f$y), band); NULL
"""
BEST_F1 = f"""
f <- glm(event ~ {TERMS}, binomial, d); p <- na.omit(predict(f, d, type = "response"))
caught <- cumsum(f$y[order(-p)]); max(2 * caught / (seq_along(p) + sum(f$y)))
"""
KNOTS = "y ~ ns(x0, 4) + x1 * f0 + x2"

JOBS = [
    *at_each_size(
        "cv, 5 folds, 12 terms",
        partial(table, numbers=12),
        partial(cross_validated, sr.lm, "y ~ . - event - count - fold", "rmse"),
        {"scikit-learn": least_squares_rmse},
    ),
    *at_each_size(
        "cv, 5 folds, logit, 20 terms",
        partial(table, numbers=20),
        partial(cross_validated, sr.glm, "event ~ . - y - count - fold", "log_loss", family="binomial"),
        {"scikit-learn": logit_loss},
        answer_rtol=1e-3,
    ),
    *at_each_size(
        "cv, 5 folds, weights, knots and an interaction",
        mixed_table,
        lambda data: cross_validated(sr.lm, KNOTS, "rmse", data.dropna(), weights="w"),
        {"R": R(BY_FOLD.format(f"predict(lm({KNOTS}, d[!at, ], weights = w), d[at, ])"), ("splines",))},
    ),
    *at_each_size(
        "cv, leave one out",
        mixed_table,
        lambda data: sr.cv(sr.lm(FORMULA, data), "loo").rmse,
        {"R": R(f"{LM}; sqrt(mean(rstandard(f, type = 'predictive')^2))")},
    ),
    *at_each_size(
        "tune, 6 degrees, 5 folds, 10 terms",
        partial(table, numbers=10),
        tuned_degree,
        {"scikit-learn": lambda data: min(least_squares_rmse(data, degree) for degree in range(1, 7))},
    ),
    *at_each_size("Two fits and compare", mixed_table, compare, {"scikit-learn": compare_pipelines}),
    *at_each_size("lm and learning_curve", mixed_table, learning_curve, {"scikit-learn": learning_curve_of_pipeline}),
    *at_each_size("lm and evaluate, five scores with errors", mixed_table, scored, {"R": R(f"{LM}; {SCORES}")}),
    *at_each_size("logit, evaluate and thresholds", mixed_table, best_f1, {"R": R(BEST_F1)}),
    *at_each_size("logit, evaluate and calibration", mixed_table, calibration, {"R": R(CALIBRATION)}),
    *at_each_size("split", mixed_table, lambda data: len(sr.split(data)[1]), {"scikit-learn": train_test_split}),
    *at_each_size(
        "split, stratified",
        mixed_table,
        lambda data: len(sr.split(data, stratify="f0")[1]),
        {"scikit-learn": partial(train_test_split, stratify="f0")},
    ),
]
