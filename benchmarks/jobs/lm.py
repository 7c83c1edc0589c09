"""Least squares, from a data frame to standard errors. The answer is the first number's t statistic."""

from functools import partial

import numpy as np
import polars as pl

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import SIZES, regression_table, right_side

MILLION = 1_000_000


def ours(formula, weights, data):
    fit = sr.lm(formula, data, weights=weights)
    return fit.coef["x0"] / fit.estimates.covariance.std_errors[fit.estimates.names.index("x0")]


def statsmodels(formula, weights, data):
    import statsmodels.formula.api as smf

    model = smf.ols(formula, data) if weights is None else smf.wls(formula, data, weights=data[weights])
    return model.fit().tvalues["x0"]


def pyfixest(formula, weights, data):
    import pyfixest

    return pyfixest.feols(formula, data, vcov="iid", weights=weights).tstat()["x0"]


def glum(formula, weights, data):
    from glum import GeneralizedLinearRegressor

    terms = formula.split(" ~ ")[1]
    plain = set(terms.split(" + ")) <= set(data.columns)
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True, formula=None if plain else terms)
    data = data.to_pandas() if isinstance(data, pl.DataFrame) else data.dropna() if data["x0"].hasnans else data
    data = data.astype(dict.fromkeys(data.select_dtypes("str"), "category"))
    columns, rows = data[terms.split(" + ")] if plain else data, {"sample_weight": data[weights] if weights else None}
    model.fit(columns, data["y"], **rows)
    j = list(model.feature_names_).index("x0")
    errors = model.std_errors(columns, data["y"], robust=False, **rows)
    # glum's errors carry the small-sample factor n / (n - p) twice, and it takes weights as counts.
    return None if weights else model.coef_[j] / errors[j + 1] * np.sqrt(len(data) / (len(data) - len(errors)))


def job(name, data, terms, *, weights=None, fast=("glum", "pyfixest", "fixest"), without=()):
    """Peers outside `fast` run only under --all."""
    formula = f"y ~ {terms}"
    in_r = formula.replace("**", "^"), "" if weights is None else f", weights = d${weights}"
    peers = {peer.__name__: partial(peer, formula, weights) for peer in (glum, pyfixest, statsmodels)}
    peers["fixest"] = R("tstat(feols({}, d, vcov = 'iid', nthreads = 0{}))['x0']".format(*in_r), ("fixest",))
    if "year" in terms:
        # fixest's cross-products lose the cubic, whose coefficients it gets wrong by half, so only its time counts.
        peers["fixest"] = R(f"{peers['fixest'].code}; NULL", ("fixest",))
    peers["R"] = R("coef(summary(lm({}, d{})))['x0', 3]".format(*in_r), ("splines",))
    peers = {label: peer for label, peer in peers.items() if label not in without}
    slow = {label: peers.pop(label) for label in list(peers) if label not in fast}
    return Job(name, data, partial(ours, formula, weights), peers, slow, answer_rtol=1e-4)


def plain(name, rows, numbers, levels=(), **options):
    return job(name, partial(regression_table, rows, numbers, levels), right_side(numbers, levels), **options)


def sized(name, table, terms, *, on_many=("glum",), **options):
    """At each size. R is the one to beat on few rows, and the peers in `on_many` on many."""
    fast = {200: ("pyfixest", *on_many) if "R" in options.get("without", ()) else ("R",), 20_000: ("R", *on_many)}
    return [
        job(f"{name}, {size}", partial(table, rows), terms, fast=fast.get(rows, on_many), **options)
        for size, rows in SIZES.items()
    ]


def with_gaps(rows):
    table = regression_table(rows, 10, (30,))
    gaps = np.random.default_rng(1).random((3, rows)) < 0.03
    return table.assign(**{f"x{j}": table[f"x{j}"].mask(gaps[j]) for j in range(3)})


def with_weights(rows):
    return regression_table(rows, 10, (12,)).assign(w=np.random.default_rng(1).uniform(0.5, 2, rows))


def with_years(rows, levels=12):
    return regression_table(rows, 8, (levels,)).assign(year=1950.0 + np.arange(rows) % 70)


def fitted(rows):
    import statsmodels.formula.api as smf

    data, formula = regression_table(rows, 10, (12,)), f"y ~ {right_side(10, (12,))}"
    return data, sr.lm(formula, data), smf.ols(formula, data).fit()


def after_fit(name, rows, call, in_statsmodels, in_r):
    """A call on a fit that each side has already made."""
    fits = {}

    def data():
        table, fits["ours"], fits["statsmodels"] = fitted(rows)
        return table

    peers = {
        "statsmodels": lambda table: in_statsmodels(fits["statsmodels"], table),
        "R": R(in_r, setup=f"fit <- lm(y ~ {right_side(10, (12,))}, d); one <- d[1, ]"),
    }
    return Job(name, data, lambda table: call(fits["ours"], table), peers)


CUBIC = f"{right_side(8, (12,))} + year + I(year**2) + I(year**3)"
ALL = ("glum", "pyfixest", "fixest", "statsmodels", "R")
JOBS = [
    plain("OLS, 1M rows, 20 numbers", MILLION, 20, fast=ALL),
    plain("OLS, 1M rows, 10 numbers, factors of 100 and 12 levels", MILLION, 10, (100, 12)),
    plain("OLS, 20k rows, 15 numbers, a factor of 70 levels", 20_000, 15, (70,), fast=["glum", "fixest", "R"]),
    plain("OLS, 200 rows, 5 numbers, a factor", 200, 5, (4,), fast=ALL),
    plain("OLS, 10M rows, 5 numbers", 10 * MILLION, 5, fast=["glum"], without=ALL[1:]),
    plain("OLS, 20k rows, 1,000 numbers", 20_000, 1000, fast=["glum"], without=["pyfixest", "statsmodels"]),
    plain("OLS, 2k rows, 1,000 numbers", 2000, 1000, fast=["glum", "R"], without=["pyfixest", "statsmodels"]),
    plain("OLS, 20k rows, a factor of 5,000 levels", 20_000, 5, (5000,), fast=["glum"], without=ALL[1:]),
    plain("OLS, 1M rows, a factor of 5,000 levels", MILLION, 5, (5000,), fast=["glum"], without=ALL[1:]),
    *sized(
        "OLS, factors as text", partial(regression_table, numbers=5, levels=(12, 6), text=True), right_side(5, (12, 6))
    ),
    *sized("OLS, 9% incomplete", with_gaps, right_side(10, (30,)), on_many=("glum", "fixest")),
    *sized("WLS", with_weights, right_side(10, (12,)), weights="w", on_many=("glum", "fixest")),
    *sized(
        "OLS, factor × number and factor × factor",
        lambda rows: regression_table(rows, 3, (12, 6) if rows > 200 else (4, 3)),
        "x0 + x1 * f0 + x2 + f0 * f1",
    ),
    *sized(
        "OLS, a cubic in the year (QR path)",
        with_years,
        CUBIC,
        on_many=("fixest", "R"),
        without=["glum", "statsmodels"],
    ),
    job(
        "OLS, a cubic in the year and 300 levels (QR path), 100k rows",
        partial(with_years, 100_000, 300),
        CUBIC,
        fast=["fixest", "R"],
        without=["glum", "statsmodels"],
    ),
    *sized(
        "OLS, two B-splines",
        partial(regression_table, numbers=3),
        "x0 + bs(x1, df=10) + bs(x2, df=10)",
        on_many=("R",),
        without=["fixest", "glum"],
    ),
    *sized(
        "OLS, two orthogonal polynomials",
        partial(regression_table, numbers=3),
        "x0 + poly(x1, 4) + poly(x2, 4)",
        on_many=("R",),
        without=["glum", "statsmodels"],
    ),
    *sized(
        "OLS, Polars input",
        lambda rows: pl.from_pandas(regression_table(rows, 10, (12,))),
        right_side(10, (12,)),
        without=["R", "fixest", "statsmodels"],
    ),
    after_fit(
        "predict, one row",
        200,
        lambda fit, d: fit.predict(d[:1]),
        lambda fit, d: fit.predict(d[:1]),
        "predict(fit, one)",
    ),
    *(
        after_fit(
            f"predict with limits, {size}",
            rows,
            lambda fit, d: fit.predict(d, interval="confidence").conf_low.iloc[0],
            lambda fit, d: fit.get_prediction(d).conf_int()[0, 0],
            "predict(fit, d, interval = 'confidence')[1, 2]",
        )
        for size, rows in SIZES.items()
    ),
    *(
        after_fit(
            f"predict, {size}",
            rows,
            lambda fit, d: fit.predict(d).iloc[0],
            lambda fit, d: fit.predict(d).iloc[0],
            "predict(fit, d)[1]",
        )
        for size, rows in SIZES.items()
    ),
    *(
        after_fit(
            f"summary as text, {size}",
            rows,
            lambda fit, _: str(fit.summary()) and None,
            lambda fit, _: str(fit.summary()) and None,
            "capture.output(summary(fit)); NULL",
        )
        for size, rows in SIZES.items()
    ),
]
