"""Panel, instrumented, robust, quantile, categorical and mixed models, beside their Python library and R.

The answer is the coefficient of x4. Every contender also computes standard errors.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import regression_table, right_side

NUMBERS = right_side(5)
TERMS = f"{NUMBERS} + f0"
INDEX = ("unit", "time")
INSTRUMENTED = f"y ~ {TERMS} | {right_side(4)} + f0 + z0 + z1"
MIXED = f"y ~ {TERMS} + (time | unit)"
# R's optimisers stop early, and its panel variances differ a little.
RTOL = 2e-3
DRAWS = 200


@cache
def table(rows, levels=(4,), grades=4):
    """Units of 20 periods in schools of 10 units, with factors as text."""
    rng, data = np.random.default_rng(1), regression_table(rows, 5, levels, text=True)
    unit, time, standard = *np.divmod(np.arange(rows), 20), (data["x4"] - data["x4"].mean()) / data["x4"].std()
    y = data["y"] + rng.normal(size=rows)[unit] + rng.normal(0, 0.1, rows)[unit] * time
    z0, z1 = standard.to_numpy() + rng.normal(size=(2, rows))
    grade, w = pd.qcut(y, grades, labels=False), rng.uniform(0.5, 2, rows)
    return data.assign(y=y, unit=unit, school=unit // 10, time=time, z0=z0, z1=z1, grade=grade, w=w)


@cache
def incomplete_table(rows):
    return table(rows).assign(x0=lambda data: data["x0"].mask(data.index % 31 == 7))


def ours(model, formula, members=(), /, **options):
    def run(data):
        fit = getattr(sr, model)(formula, data, **options)
        for member in members:
            getattr(fit, member)(*[data] * (member == "predict"))
        tidy = fit.tidy()
        return tidy["estimate"].to_numpy()[tidy["term"].to_numpy() == ("1:x4" if model == "multinomial" else "x4")]

    return run


def answer(results):
    _ = results.bse if hasattr(results, "bse") else results.std_errors
    return np.ravel(results.params.loc["x4"])[0]


def in_r(call, package, then="NULL", se=""):
    return R(f"m <- {call}; {then}; coef(summary(m{se}))['x4', 1]", (package,))


def sized(name, data, contender, peers, *, slow=()):
    """The peers named in `slow` are well behind another from 20k rows, and run there only under --all."""
    jobs = at_each_size(name, data, contender, peers, answer_rtol=RTOL)
    fast = {label: peer for label, peer in peers.items() if label not in slow}
    return [jobs[0], *(replace(job, peers=fast, slow={label: peers[label] for label in slow}) for job in jobs[1:])]


def statsmodels(name, formula, data, then=None, fitting=(), **options):
    import statsmodels.formula.api as smf

    results = getattr(smf, name)(formula, data, missing="drop", **options).fit(**dict(fitting))
    _ = then and then(results, data)
    return answer(results)


def linearmodels_panel(name, terms, data, **options):
    from linearmodels import panel

    indexed = data.set_index(list(INDEX), drop=False)
    return answer(getattr(panel, name).from_formula(f"y ~ {terms}", indexed).fit(**options))


def panel_jobs():
    def jobs(model, name, terms, **options):
        r = in_r(f"plm(y ~ {NUMBERS}, d, index = c('unit', 'time'), model = '{model}')", "plm")
        if model == "fama_macbeth":
            r = R(f"coef(pmg(y ~ {NUMBERS}, d, index = c('time', 'unit')))['x4']", ("plm",))
        peers = {"plm": r, "linearmodels": partial(linearmodels_panel, name, terms, **options)}
        if model == "within":
            peers["fixest"] = R(f"coeftable(feols(y ~ {NUMBERS} | unit, d, nthreads = 0))['x4', 1]", ("fixest",))
        contender = ours("panel", f"y ~ {NUMBERS}", index=INDEX, model=model)
        return sized(f"Panel, {model}", table, contender, peers, slow=["plm", *["linearmodels"] * ("fixest" in peers)])

    def hausman(data):
        fits = (sr.panel(f"y ~ {NUMBERS}", data, index=INDEX, model=model) for model in ("within", "random"))
        return sr.hausman(*fits).statistic

    phtest = R(f"phtest(y ~ {NUMBERS}, d, index = c('unit', 'time'))$statistic", ("plm",))
    kraay = f"coeftable(feols(y ~ {NUMBERS} | unit + time, d, vcov = DK ~ time, nthreads = 0))['x4', 1]"
    return [
        *jobs("within", "PanelOLS", f"{NUMBERS} + EntityEffects"),
        *jobs("random", "RandomEffects", f"1 + {NUMBERS}", small_sample=True),
        *jobs("pooling", "PooledOLS", f"1 + {NUMBERS}"),
        *jobs("between", "BetweenOLS", f"1 + {NUMBERS}"),
        *jobs("fd", "FirstDifferenceOLS", f"time + {NUMBERS}"),
        *jobs("fama_macbeth", "FamaMacBeth", f"1 + {NUMBERS}"),
        *sized(
            "Panel, two-way, Driscoll-Kraay errors",
            table,
            ours("panel", f"y ~ {NUMBERS}", index=INDEX, effect="twoways", vcov="DK"),
            {"fixest": R(kraay, ("fixest",))},
        ),
        *sized("Two panel fits and hausman", table, hausman, {"plm": phtest}),
    ]


def linearmodels_iv(name, data):
    from linearmodels import iv

    return answer(getattr(iv, name).from_formula(f"y ~ 1 + {right_side(4)} + f0 + [x4 ~ z0 + z1]", data).fit())


def instrument_jobs():
    def jobs(method, name, **peers):
        peers["linearmodels"] = partial(linearmodels_iv, name)
        slow = ["linearmodels"] * (method == "2sls")
        contender = ours("iv", INSTRUMENTED, method=method)
        return sized(f"Instruments, {method}", incomplete_table, contender, peers, slow=slow)

    ivreg = partial(in_r, f"ivreg({INSTRUMENTED}, data = d)", "AER")
    feols = f"m <- feols(y ~ {right_side(4)} + f0 | x4 ~ z0 + z1, d, nthreads = 0); {{}}coeftable(m)['fit_x4', 1]"
    tests = R(feols.format("fitstat(m, ~ ivf + wh + sargan); "), ("fixest",))
    return [
        *jobs("2sls", "IV2SLS", AER=ivreg(), fixest=R(feols.format(""), ("fixest",))),
        *jobs("liml", "IVLIML"),
        *jobs("gmm", "IVGMM"),
        *sized(
            "Instruments and diagnostics()",
            incomplete_table,
            ours("iv", INSTRUMENTED, ["diagnostics"]),
            {"AER": ivreg(se=", diagnostics = TRUE"), "fixest": tests},
            slow=["AER"],
        ),
    ]


def resampled(name, data):
    """scikit-learn's estimators have no errors, so they are bootstrapped as ours are. Their definitions differ."""
    from sklearn import linear_model

    rng, columns, y = np.random.default_rng(0), data[NUMBERS.split(" + ")].to_numpy(), data["y"].to_numpy()
    for rows in [slice(None), *rng.integers(len(y), size=(DRAWS, len(y)))]:
        getattr(linear_model, name)(random_state=0).fit(columns[rows], y[rows])


def robust_jobs():
    def m_estimate(method, norm):
        def library(data):
            from statsmodels.robust import norms

            return statsmodels("rlm", f"y ~ {TERMS}", data, M=getattr(norms, norm)())

        peers = {"MASS": in_r(f"rlm(y ~ {TERMS}, d, psi = psi.{method})", "MASS"), "statsmodels": library}
        contender = ours("rlm", f"y ~ {TERMS}", method=method)
        return sized(method.capitalize(), incomplete_table, contender, peers, slow=["statsmodels"])

    def by_subsets(title, method, name):
        contender, peers = ours("rlm", f"y ~ {NUMBERS}", method=method), {"scikit-learn": partial(resampled, name)}
        *smaller, largest = sized(f"{title} and its bootstrap", table, contender, peers)
        # On 1M rows, scikit-learn's Theil-Sen runs out of memory and its 200 RANSAC fits are not waited for.
        return [*smaller, replace(largest, peers={})]

    def quantreg(terms, tau=0.5, more="", method="if (nrow(d) > 1000) 'pfn' else 'br'"):
        return in_r(f"rq(y ~ {terms}, {tau}, d{more}, method = {method})", "quantreg", se=", se = 'nid'")

    def library(data):
        """It only approaches the solution, so its answer is not compared."""
        statsmodels("quantreg", f"y ~ {TERMS}", data)

    deciles = f"sapply(1:9 / 10, function(tau) {{{quantreg(TERMS, 'tau').code}}})"
    crossed = f"{NUMBERS} + f0 * x1 + f0 * f1"
    return [
        *m_estimate("huber", "HuberT"),
        *m_estimate("bisquare", "TukeyBiweight"),
        Job(
            "Huber, 20k rows, weights, a factor of 600 levels",
            partial(table, 20_000, (600,)),
            ours("rlm", f"y ~ {TERMS}", weights="w"),
            {"MASS": in_r(f"rlm(y ~ {TERMS}, d, weights = w)", "MASS")},
            answer_rtol=RTOL,
        ),
        *by_subsets("Theil-Sen", "theil_sen", "TheilSenRegressor"),
        *by_subsets("RANSAC", "ransac", "RANSACRegressor"),
        *sized(
            "Median",
            incomplete_table,
            ours("rq", f"y ~ {TERMS}"),
            {"quantreg": quantreg(TERMS), "statsmodels": library},
        ),
        Job(
            "Nine deciles, 20k rows",
            partial(table, 20_000),
            ours("rq", f"y ~ {TERMS}", tau=np.arange(1, 10) / 10),
            {"quantreg": R(deciles, ("quantreg",))},
            answer_rtol=RTOL,
        ),
        Job(
            "Quantile 0.7, 20k rows, a factor of 600 levels",
            partial(table, 20_000, (600,)),
            ours("rq", f"y ~ {TERMS}", tau=0.7),
            # Some levels are too small for its errors, so it is spared any.
            {"quantreg": R(f"coef(rq(y ~ {TERMS}, 0.7, d, method = 'sfn'))[6]", ("quantreg",))},
            answer_rtol=RTOL,
        ),
        Job(
            "Quantile 0.9, 100k rows, weights and interactions",
            partial(table, 100_000, (12, 8)),
            ours("rq", f"y ~ {crossed}", tau=0.9, weights="w"),
            # Its sparse method drops the coefficients' names.
            {"quantreg": R(quantreg(crossed, 0.9, ", weights = w", "'sfn'").code.replace("'x4'", "6"), ("quantreg",))},
            answer_rtol=RTOL,
        ),
    ]


def ordered_model(data):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    # Its optimiser does not converge on columns in their own units.
    data = data.dropna()
    columns = pd.get_dummies(data[TERMS.split(" + ")], drop_first=True, dtype=float)
    results = OrderedModel(data["grade"], (columns - columns.mean()) / columns.std(), distr="logit").fit(
        method="bfgs", disp=False
    )
    results.predict()
    return answer(results) / columns["x4"].std()


def category_jobs():
    formula = f"grade ~ {TERMS}"
    ordinal = {
        "ordinal": in_r(
            f"clm(level ~ {TERMS}, data = transform(d, level = factor(grade)))", "ordinal", "predict(m, d)"
        ),
        "MASS": in_r(f"polr(factor(grade) ~ {TERMS}, d, Hess = TRUE)", "MASS", "predict(m, d, 'probs')"),
        "statsmodels": ordered_model,
    }
    library = partial(statsmodels, "mnlogit", formula, fitting={"disp": False})
    multinom = f"m <- multinom({formula}, d, trace = FALSE, reltol = 1e-12, maxit = 1000); predict(m, d, 'probs')"
    multinomial = {
        "statsmodels": partial(library, then=lambda results, data: results.predict(data)),
        "nnet": R(f"{multinom}; summary(m)$coefficients[1, 'x4']", ("nnet",)),
    }
    return [
        *sized(
            "Ordinal and predict",
            incomplete_table,
            ours("ordinal", formula, ["predict"]),
            ordinal,
            slow=["MASS", "statsmodels"],
        ),
        *sized(
            "Multinomial and predict",
            incomplete_table,
            ours("multinomial", formula, ["predict"]),
            multinomial,
            slow=["nnet"],
        ),
        Job(
            "Multinomial, 20k rows, 40 levels",
            partial(table, 20_000, grades=40),
            ours("multinomial", formula),
            {"statsmodels": library},
            answer_rtol=RTOL,
        ),
    ]


def mixed_jobs():
    def job(name, data, random):
        formula = f"y ~ {NUMBERS} + {random}"
        peers = {"lme4": in_r(f"lmer({formula}, d)", "lme4")}
        return Job(f"Mixed, {name}", data, ours("lmer", formula), peers, answer_rtol=RTOL)

    members = ["variance_components", "random_effects", "predict"]
    then = "VarCorr(m); ranef(m, condVar = FALSE); predict(m, d)"
    return [
        *sized(
            "Mixed, a random slope, its effects and predict",
            incomplete_table,
            ours("lmer", MIXED, members),
            {"lme4": in_r(f"lmer({MIXED}, d)", "lme4", then)},
        ),
        job("100k rows, nested", partial(table, 100_000), "(1 | school/unit)"),
        job(
            "70k rows, 3,000 and 1,100 levels crossed",
            partial(regression_table, 70_000, 5, (3000, 1100)),
            "(1 | f0) + (1 | f1)",
        ),
        job("20k rows, crossed slopes", partial(table, 20_000, (100,)), "(time | unit) + (time | f0)"),
    ]


JOBS = [*panel_jobs(), *instrument_jobs(), *robust_jobs(), *category_jobs(), *mixed_jobs()]
