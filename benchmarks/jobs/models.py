"""Panel, instrumented, robust, quantile, categorical and mixed models, beside their Python library and R.

The answer is the coefficient of x4. Every contender also computes standard errors.
"""

from functools import cache, partial

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.harness import Job, R
from benchmarks.simulate import regression_table, right_side

TERMS = right_side(5)
INDEX = ("unit", "time")
INSTRUMENTED = f"y ~ {TERMS} | {right_side(4)} + z0 + z1"


@cache
def table(rows):
    rng, data = np.random.default_rng(1), regression_table(rows, 5)
    unit, time, standard = *np.divmod(np.arange(rows), 20), (data["x4"] - data["x4"].mean()) / data["x4"].std()
    y = data["y"] + rng.normal(size=rows)[unit] + rng.normal(0, 0.1, rows)[unit] * time
    z0, z1 = standard.to_numpy() + rng.normal(size=(2, rows))
    return data.assign(y=y, unit=unit, time=time, z0=z0, z1=z1, grade=pd.qcut(y, 4, labels=False))


def ours(model, formula, options, data):
    fit = getattr(sr, model)(formula, data, **options)
    return fit.tidy()["estimate"][fit.estimates.names.index("1:x4" if model == "multinomial" else "x4")]


def answer(results):
    _ = results.bse if hasattr(results, "bse") else results.std_errors
    return np.ravel(results.params.loc["x4"])[0]


def linearmodels_panel(name, terms, options, data):
    from linearmodels import panel

    return answer(
        getattr(panel, name).from_formula(f"y ~ {terms}", data.set_index(list(INDEX), drop=False)).fit(**options)
    )


def linearmodels_iv(name, data):
    from linearmodels import iv

    return answer(getattr(iv, name).from_formula(f"y ~ 1 + {right_side(4)} + [x4 ~ z0 + z1]", data).fit())


def statsmodels(name, response, options, fitting, data):
    import statsmodels.formula.api as smf

    return answer(getattr(smf, name)(f"{response} ~ {TERMS}", data, **options).fit(**fitting))


def ordered_model(data):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    # Its optimiser does not converge on columns in their own units.
    columns = data[TERMS.split(" + ")]
    results = OrderedModel(data["grade"], (columns - columns.mean()) / columns.std(), distr="logit").fit(
        method="bfgs", disp=False
    )
    return answer(results) / columns["x4"].std()


def hausman_job(rows, size):
    def ours(data):
        return sr.hausman(
            *(sr.panel(f"y ~ {TERMS}", data, index=INDEX, model=m) for m in ("within", "random"))
        ).statistic

    peer = R(f"phtest(y ~ {TERMS}, d, index = c('unit', 'time'))$statistic", ("plm",))
    return Job(f"Two panel fits and hausman, {size}", partial(table, rows), ours, {"plm": peer}, answer_rtol=2e-3)


def jobs(rows, size):
    def job(name, model, formula, options, library, r, *, slow=False):
        fast = {} if r is None else {r.packages[0]: r}
        contender = partial(ours, model, formula, options)
        peers, rest = (fast, library) if slow and rows > 1000 else (fast | library, {})
        return Job(f"{name}, {size}", partial(table, rows), contender, peers, rest, answer_rtol=2e-3)

    def summary(call, package, more=""):
        return R(f"coef(summary({call}{more}))['x4', 1]", (package,))

    def panel(model, name, terms, **options):
        library = {"linearmodels": partial(linearmodels_panel, name, terms, options)}
        r = summary(f"plm(y ~ {TERMS}, d, index = c('unit', 'time'), model = '{model}')", "plm")
        if model == "fama_macbeth":
            r = R(f"coef(pmg(y ~ {TERMS}, d, index = c('time', 'unit')))['x4']", ("plm",))
        return job(f"Panel, {model}", "panel", f"y ~ {TERMS}", {"index": INDEX, "model": model}, library, r)

    def iv(method, name, r=None):
        library = {"linearmodels": partial(linearmodels_iv, name)}
        return job(f"Instruments, {method}", "iv", INSTRUMENTED, {"method": method}, library, r)

    def library(name, response="y", options=None, **fitting):
        return {"statsmodels": partial(statsmodels, name, response, options or {}, fitting)}

    mixed, algorithm = f"y ~ {TERMS} + (time | unit)", "pfn" if rows > 1000 else "br"
    multinom = (
        f"summary(multinom(grade ~ {TERMS}, d, trace = FALSE, reltol = 1e-16, maxit = 1000))$coefficients[1, 'x4']"
    )
    every = [
        panel("within", "PanelOLS", f"{TERMS} + EntityEffects"),
        panel("random", "RandomEffects", f"1 + {TERMS}", small_sample=True),
        iv("2sls", "IV2SLS", summary(f"ivreg({INSTRUMENTED}, data = d)", "AER")),
        job("Huber", "rlm", f"y ~ {TERMS}", {}, library("rlm"), summary(f"rlm(y ~ {TERMS}, d)", "MASS")),
        job(
            "Median",
            "rq",
            f"y ~ {TERMS}",
            {},
            library("quantreg", q=0.5),
            summary(f"rq(y ~ {TERMS}, 0.5, d, method = '{algorithm}')", "quantreg", ", se = 'nid'"),
            slow=True,
        ),
        job(
            "Ordinal",
            "ordinal",
            f"grade ~ {TERMS}",
            {},
            {"statsmodels": ordered_model},
            summary(f"polr(factor(grade) ~ {TERMS}, d, Hess = TRUE)", "MASS"),
        ),
        job(
            "Multinomial",
            "multinomial",
            f"grade ~ {TERMS}",
            {},
            library("mnlogit", "grade", disp=False),
            R(multinom, ("nnet",)) if rows <= 1000 else None,
        ),
        job(
            "Mixed, a random slope",
            "lmer",
            mixed,
            {},
            library("mixedlm", options={"groups": "unit", "re_formula": "~time"}),
            summary(f"lmer({mixed}, d)", "lme4"),
            slow=True,
        ),
    ]
    rarer = [
        panel("between", "BetweenOLS", f"1 + {TERMS}"),
        panel("fd", "FirstDifferenceOLS", f"time + {TERMS}"),
        panel("fama_macbeth", "FamaMacBeth", f"1 + {TERMS}"),
        iv("liml", "IVLIML"),
        iv("gmm", "IVGMM"),
    ]
    return [*every, hausman_job(rows, size)] + rarer * (rows > 1000)


JOBS = [*jobs(100_000, "100k rows"), *jobs(400, "400 rows")]
