"""Absorbed effects. With clustered errors, the answer is the t statistic of the last number."""

from functools import partial

import numpy as np

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import regression_table, right_side

NUMBERS = 5
TERM = f"x{NUMBERS - 1}"


def crossed_table(rows, levels):
    table = regression_table(rows, NUMBERS, levels)
    return table.assign(**{f"f{j}": table[f"f{j}"].cat.codes.astype(int) for j in range(len(levels))})


def careers_table(workers, firms, *, years=10, moving=0.03, reach=None):
    """Workers (f0) who rarely change firm (f1). With `reach`, they move only among neighbouring firms."""
    rng = np.random.default_rng(0)
    jumps = (
        rng.integers(firms, size=(workers, years))
        if reach is None
        else rng.integers(-reach, reach + 1, (workers, years))
    )
    moves = np.cumsum(jumps * (rng.random((workers, years)) < moving), axis=1)
    firm = ((rng.integers(firms, size=(workers, 1)) + moves) % firms).ravel()
    worker, table = np.repeat(np.arange(workers), years), regression_table(workers * years, NUMBERS)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    return table.assign(f0=worker, f1=firm, y=table["y"] + effects, **{TERM: table[TERM] + table[TERM].std() * effects})


def ours(formula, family, data):
    fit = sr.glm(formula, data, family=family, cluster="f0") if family else sr.lm(formula, data, cluster="f0")
    return fit.coef[TERM] / np.sqrt(fit.vcov.loc[TERM, TERM])


def pyfixest(formula, family, data):
    import pyfixest

    return (pyfixest.fepois if family else pyfixest.feols)(formula, data, vcov={"CRV1": "f0"}).tstat()[TERM]


def contenders(factors=2, family=None):
    formula = f"{'count' if family else 'y'} ~ {right_side(NUMBERS)} | {right_side(0, range(factors))}"
    call = f"tstat({'fepois' if family else 'feols'}({formula}, d, cluster = ~f0, nthreads = 0))['{TERM}']"
    return partial(ours, formula, family), {
        "fixest": R(call, ("fixest",)),
        "pyfixest": partial(pyfixest, formula, family),
    }


def job(name, data, factors=2, slow=()):
    contender, peers = contenders(factors)
    slow = {label: peers.pop(label) for label in slow}
    return Job(name, data, contender, peers, slow, answer_rtol=1e-3)


def sized_table(rows, text=False):
    levels = (rows // 50, min(rows // 20, 500))
    return regression_table(rows, NUMBERS, levels, text=True) if text else crossed_table(rows, levels)


def with_members(data):
    fit = sr.lm(WEIGHTED, data, weights="count + 1")
    fit.absorbed_effects()
    return fit.predict(data)[:100]


def conditional(data):
    return sr.glm(f"event ~ {right_side(NUMBERS)} | unit", data, family="binomial").tidy()["estimate"]


def short_panel(rows):
    return regression_table(rows, NUMBERS).assign(unit=np.arange(rows) // 8)


WEIGHTED = f"y ~ {right_side(NUMBERS)} + x0:x1 | f0 + f1"
MEMBERS = f"""m <- feols({WEIGHTED}, d, weights = ~ I(count + 1), fixef.rm = 'none', nthreads = 0)
fixef(m); predict(m, d)[1:100]"""
CLOGIT = f"coef(summary(clogit(event ~ {right_side(NUMBERS)} + strata(unit), d)))[, 1]"

JOBS = [
    *at_each_size("Absorbed, two factors", sized_table, *contenders(), answer_rtol=1e-3),
    *at_each_size("Absorbed Poisson, two factors", sized_table, *contenders(family="poisson"), answer_rtol=1e-3),
    *at_each_size(
        "Absorbed, text factors, weights, the effects and predict",
        partial(sized_table, text=True),
        with_members,
        {"fixest": R(MEMBERS, ("fixest",))},
        answer_rtol=1e-5,
    ),
    *at_each_size(
        "Conditional logit, 8 rows a group", short_panel, conditional, {"survival": R(CLOGIT, ("survival",))}
    ),
    job(
        "Absorbed, 1M rows, 100,000 workers who rarely change among 10,000 firms",
        partial(careers_table, 100_000, 10_000),
        slow=["pyfixest"],
    ),
    job(
        "Absorbed, 200k rows, workers who move only to nearby firms",
        partial(careers_table, 20_000, 2000, reach=10),
        slow=["pyfixest"],
    ),
    job("Absorbed, 100k rows, 5,000, 300 and 20 levels", partial(crossed_table, 100_000, (5000, 300, 20)), 3),
]
