"""The remaining tools and the members of a fit, each at three sizes. A job on a fit includes making that fit."""

import io
from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import SIZES, regression_table, right_side

TERMS = right_side(5, (4,))
NUMBERS = right_side(5).split(" + ")
FORMULA = f"y ~ {TERMS}"
LM = f"f <- lm({FORMULA}, d)"


def table(rows):
    data = regression_table(rows, 5, (4,))
    return data.assign(fold=np.arange(rows) % 5, p=np.random.default_rng(1).random(rows) ** 4, trials=data["count"] + 1)


def jobs(name, ours, peers, *, most=1_000_000, rtol=1e-5):
    return [
        Job(f"{name}, {size}", partial(table, rows), ours, peers, answer_rtol=rtol)
        for size, rows in SIZES.items()
        if rows <= most
    ]


def on_fit(name, tool, in_r, *packages, **options):
    peers = {"R": R(f"{LM}; {in_r}", packages)}
    return jobs(f"lm and {name}", lambda data: tool(sr.lm(FORMULA, data), data), peers, **options)


def statsmodels_fit(data):
    import statsmodels.formula.api as smf

    return smf.ols(FORMULA, data).fit()


def pipeline(logit=False, numbers=NUMBERS):
    from sklearn import compose, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), numbers), (preprocessing.OneHotEncoder(drop="first"), ["f0"])
    )
    return make_pipeline(
        columns, linear_model.LogisticRegression(C=np.inf) if logit else linear_model.LinearRegression()
    )


def compare(data):
    fits = [sr.lm(formula, data) for formula in (FORMULA, f"{FORMULA} - x4")]
    return sr.compare(*fits, folds="fold").tidy()["rmse"].min()


def compare_pipelines(data):
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    models, folds = [pipeline(), pipeline(numbers=NUMBERS[:4])], PredefinedSplit(data["fold"])
    return min(np.mean((cross_val_predict(m, data, data["y"], cv=folds) - data["y"]) ** 2) for m in models) ** 0.5


def learning_curve(data):
    from sklearn.model_selection import ShuffleSplit, learning_curve

    splits = ShuffleSplit(5, test_size=0.1, random_state=0)
    learning_curve(pipeline(), data, data["y"], train_sizes=[0.3, 0.6, 1.0], cv=splits)


def mutual_information(data):
    from sklearn.feature_selection import mutual_info_regression

    mutual_info_regression(data[NUMBERS].assign(f0=data["f0"].cat.codes), data["y"], discrete_features=[5])


def train_test_split(data):
    from sklearn.model_selection import train_test_split

    return len(train_test_split(data, test_size=0.2, random_state=0)[1])


def wilson(data):
    from statsmodels.stats.proportion import proportion_confint

    return proportion_confint(data["event"], data["trials"], method="wilson")[0]


def shrunken_mean(data):
    return (data["y"] * data["trials"] + 10.0 * 5) / (data["trials"] + 5)


def saved(figure):
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), dpi=100)
    plt.close("all")


def heat_map(data):
    import matplotlib.pyplot as plt

    (figure, ax), correlations = plt.subplots(), data[NUMBERS].corr()
    figure.colorbar(ax.imshow(correlations))
    for (i, j), value in np.ndenumerate(correlations):
        ax.text(j, i, f"{value:.2f}")
    saved(figure)


def drawn(code):
    return R(f"png(tempfile(), 800, 600); {code}; dev.off(); NULL")


def nothing(_):
    """For a call whose answer is random, or has no counterpart to compare."""


WHITE = f"~ ({TERMS})^2 + {' + '.join(f'I({name}^2)' for name in NUMBERS)}"
GRID = "data.frame(x0 = seq(min(d$x0), max(d$x0), length = 100), t(colMeans(d[paste0('x', 1:4)])), f0 = d$f0[1])"
PRUNE = "while (max(v <- vif(f)[, 3]^2) > 1.15) f <- update(f, paste('~ . -', names(which.max(v)))); length(coef(f))"
PEARSON = f"sum(resid(glm(count ~ {TERMS}, poisson, d), 'pearson')^2)"
COPIES = "lapply(0:4, function(i) lm({}, transform(d, x0 = x0 + i * fold)))"
MIDDLING = SIZES["20k rows"]

JOBS = [
    *on_fit("tidy", lambda fit, _: fit.tidy()["conf_low"], "coef(summary(f)); confint(f)[, 1]"),
    *on_fit("residuals", lambda fit, _: fit.residuals().max(), "max(resid(f))", most=200),
    *on_fit("glance", lambda fit, _: fit.glance()["aic"], "summary(f); BIC(f); AIC(f)", most=200),
    *on_fit("augment", lambda fit, _: fit.augment()["student_resid"].max(), "cooks.distance(f); max(rstudent(f))"),
    *on_fit("update", lambda fit, _: fit.update(". ~ . - x4").coef["x0"], "coef(update(f, ~ . - x4))['x0']", most=200),
    *on_fit(
        "condition_number",
        lambda fit, _: sr.condition_number(fit),
        "X <- qr.R(f$qr); kappa(scale(X, FALSE, sqrt(colSums(X^2))), exact = TRUE)",
    ),
    *on_fit("dfbetas", lambda fit, _: sr.dfbetas(fit)["x0"].max(), "max(dfbetas(f)[, 'x0'])"),
    *on_fit("outlier_test", lambda fit, _: sr.outlier_test(fit).statistic, "outlierTest(f)$rstudent[1]", "car"),
    *on_fit("white", lambda fit, _: sr.white(fit).statistic, f"bptest(f, {WHITE}, data = d)$statistic", "lmtest"),
    *on_fit(
        "hypothesis",
        lambda fit, _: sr.hypothesis(fit, "x0 = x1", "x2 = 0").statistic,
        "linearHypothesis(f, c('x0 = x1', 'x2 = 0'))$F[2]",
        "car",
    ),
    *on_fit(
        "curve",
        lambda fit, _: np.ptp(sr.curve(fit, "x0").tidy()["estimate"]),
        f"diff(range(predict(f, {GRID}, interval = 'confidence')[, 1]))",
    ),
    *on_fit("prune", lambda fit, _: len(sr.prune(fit, vif=1.15).fit.coef), PRUNE, "car"),
    *on_fit(
        "evaluate",
        lambda fit, data: sr.evaluate(fit, data).tidy()["estimate"][0],
        "sqrt(mean((d$y - predict(f, d))^2))",
    ),
    *jobs(
        "lm and to_statsmodels",
        lambda data: sr.lm(FORMULA, data).to_statsmodels().rsquared,
        {"statsmodels": lambda data: statsmodels_fit(data).rsquared},
    ),
    *jobs(
        "Poisson and overdispersion",
        lambda data: sr.overdispersion(sr.glm(f"count ~ {TERMS}", data, family="poisson"), method="pearson").statistic,
        {"R": R(PEARSON)},
    ),
    *jobs(
        "Five fits and pool",
        lambda d: sr.pool([sr.lm(FORMULA, d.assign(x0=d["x0"] + i * d["fold"])) for i in range(5)]).tidy()["std_error"],
        {"R mice": R(f"summary(pool({COPIES.format(FORMULA)}))$std.error", ("mice",))},
        most=MIDDLING,
    ),
    *jobs("Two fits and compare", compare, {"scikit-learn": compare_pipelines}, most=MIDDLING),
    *jobs(
        "lm and learning_curve",
        lambda data: nothing(sr.learning_curve(sr.lm(FORMULA, data), (0.27, 0.54, 0.9), repeats=5)),
        {"scikit-learn": learning_curve},
        most=MIDDLING,
    ),
    *jobs(
        "lm and mutual_information",
        lambda data: nothing(sr.mutual_information(sr.lm(FORMULA, data))),
        {"scikit-learn": mutual_information},
        most=MIDDLING,
    ),
    *jobs(
        "FormulaRegressor",
        lambda data: (
            sr.FormulaRegressor(f"~ {TERMS}").fit(data[[*NUMBERS, "f0"]], data["y"]).predict(data[[*NUMBERS, "f0"]])
        ),
        {"scikit-learn": lambda data: pipeline().fit(data, data["y"]).predict(data)},
    ),
    *jobs(
        "FormulaClassifier",
        lambda data: (
            sr.FormulaClassifier(f"~ {TERMS}")
            .fit(data[[*NUMBERS, "f0"]], data["event"])
            .predict_proba(data[[*NUMBERS, "f0"]])
        ),
        {"scikit-learn": lambda data: pipeline(logit=True).fit(data, data["event"]).predict_proba(data)},
        rtol=1e-2,
    ),
    *jobs("split", lambda data: len(sr.split(data)[1]), {"scikit-learn": train_test_split}),
    *jobs("p_adjust", lambda data: sr.p_adjust(data["p"], "BH").sum(), {"R": R("sum(p.adjust(d$p, 'BH'))")}),
    *jobs(
        "wilson_interval",
        lambda data: sr.ratings.wilson_interval(data["event"], data["trials"])["conf_low"],
        {"statsmodels": wilson},
    ),
    *jobs(
        "bayesian_average",
        lambda data: sr.ratings.bayesian_average(data["y"], data["trials"], prior_mean=10, prior_count=5),
        {"pandas arithmetic": shrunken_mean},
    ),
    *jobs(
        "lm and plot, as a PNG",
        lambda data: saved(sr.lm(FORMULA, data).plot()),
        {"R": drawn(f"{LM}; par(mfrow = c(2, 2)); plot(f)")},
        most=MIDDLING,
    ),
    *jobs(
        "plot_correlations, as a PNG", lambda data: saved(sr.plot_correlations(data, NUMBERS)), {"matplotlib": heat_map}
    ),
    *jobs(
        "plot_density, as a PNG",
        lambda data: saved(sr.plot_density("y ~ f0", data)),
        {"R": drawn("plot(density(d$y), type = 'n'); lapply(split(d$y, d$f0), function(y) lines(density(y)))")},
    ),
    *jobs(
        "plot_pairs, as a PNG",
        lambda data: saved(sr.plot_pairs(data, NUMBERS[:3])),
        {"R": drawn("pairs(d[c('x0', 'x1', 'x2')])")},
        most=MIDDLING,
    ),
]
