"""Every model on random tables, and every tool on the fits, with sound options and with wrong ones."""

import inspect
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import statreg as sr
from statreg.diagnostics import figures
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table
from tests.stress.formulas import SMOOTHS, TERMS, right_side
from tests.stress.frames import clean_frame, random_frame

TREE = DecisionTreeRegressor(max_depth=3)
INDEX = ("unit", "time")
ROBUST = {"vcov": ["HC1", "HC3"], "cluster": ["unit", "unit + time"]}
# A model, its formula with {} for random terms, its fixed options, and options to draw from.
MODELS = [
    ("lm", "y ~ {}", {}, ROBUST),
    ("lm", "log(positive) ~ {}", {}, ROBUST),
    ("lm", "y ~ {} | unit + time", {}, ROBUST),
    ("glm", "event ~ {}", {"family": "binomial"}, {"method": ["firth"], "link": ["probit", "log"], **ROBUST}),
    ("glm", "cbind(count, event) ~ {}", {"family": "quasibinomial"}, {}),
    ("glm", "count ~ {}", {"family": "poisson"}, {"family": ["negative_binomial", "quasipoisson"], "link": ["sqrt"]}),
    ("glm", "positive ~ {}", {"family": "gamma"}, {"family": ["inverse_gaussian", "gaussian"], "link": ["log"]}),
    ("glm", "count ~ {}", {"family": "tweedie", "power": 1.5}, ROBUST),
    ("glm", "count ~ {} | unit", {"family": "poisson"}, ROBUST),
    ("glm", "event ~ {} | unit", {"family": "binomial"}, {}),
    ("gam", "y ~ {}", {}, {"method": ["GCV"], "select": [True]}),
    ("gam", "event ~ {}", {"family": "binomial"}, {"family": ["poisson"]}),
    ("loess", "y ~ x", {}, {"robust": [True], "span": [0.1, 1], "degree": [0, 1]}),
    ("loess", "y ~ x + z", {}, {"robust": [True], "degree": [1]}),
    ("ridge", "y ~ {}", {"folds": 3, "steps": 8}, {"penalty": [0, 0.1]}),
    ("lasso", "y ~ {}", {"folds": 3, "steps": 8}, {"penalty": [0, 0.1], "path": ["lars"]}),
    ("elastic_net", "event ~ {}", {"family": "binomial", "folds": 3, "steps": 5}, {"family": ["poisson"]}),
    ("pls", "y ~ {}", {"folds": 3}, {"components": [1, 2]}),
    ("pcr", "y ~ {}", {"folds": 3}, {"components": [1, 2]}),
    ("rlm", "y ~ {}", {}, {"method": ["bisquare", "ransac", "theil_sen"], **ROBUST}),
    ("rq", "y ~ {}", {}, {"tau": [0.01, [0.25, 0.75]], **ROBUST}),
    ("ordinal", "grade ~ {}", {}, {"link": ["probit", "cloglog"], **ROBUST}),
    ("multinomial", "grade ~ {}", {}, ROBUST),
    ("lmer", "y ~ {} + (1 | unit)", {}, {"reml": [False]}),
    ("lmer", "y ~ {} + (x | unit) + (1 | time)", {}, {}),
    ("panel", "y ~ {}", {"index": INDEX}, {"model": ["random", "between", "fd", "fama_macbeth"], "vcov": ["DK"]}),
    ("iv", "y ~ x + {0} | instrument + {0}", {}, {"method": ["gmm", "liml"], **ROBUST}),
    ("learner", "y ~ {}", {"estimator": TREE}, {"estimator": ["svr", "kernel_ridge", "gaussian_process"]}),
    ("learner", "grade ~ {}", {"estimator": "svm"}, {"estimator": [DecisionTreeClassifier()]}),
]
PLOTS = sorted(figures._KINDS)
ODD_VALUES = [
    *(None, True, False, 0, 1, 2, -1, 0.5, 1.5, 10**12, 10**400, 1e300, np.nan, np.inf, 1j, np.int64(2), b"x", object),
    *("", "x", "g", "absent", "x +", "~ g", [], [1, 2], ["x"], ["x", "g"], [None], [[1], [1, 2]], (0.5,), {"x"}),
    *({}, {"x": 1}, {"x": "a"}, {1: None}, {"g": []}, np.arange(60), np.ones((2, 2)), np.array(1), np.array([])),
    *(pd.Series(["a", "b"]), pd.DataFrame({"x": [1.0]}), pd.DataFrame(), range(3)),
]


def methods(value):
    """The names of its public calls."""
    return [name for name in dir(type(value)) if name[0] != "_" and is_public(getattr(type(value), name))]


def is_public(member):
    return inspect.isfunction(member) and hasattr(member, "__wrapped__") and member.__module__.startswith("statreg")


def fit_tools(rng, fit, frame, new, folder):
    """Each tool's function and sound arguments. Those that are slow come once, and the others thrice."""
    plain = "vif condition_number normality white breusch_pagan durbin_watson breusch_godfrey reset influence dfbetas"
    plain += " outlier_test overdispersion anova check mutual_information table"
    quick = [(getattr(sr, name), [fit], {}) for name in plain.split()]
    members = {name: (getattr(fit, name), [], {}) for name in methods(fit)}
    quick += [tool for name, tool in members.items() if not name.startswith(("plot", "to_", "importance"))]
    quick += [
        (repr, [fit], {}),
        (sr.anova, [fit], {"type": 2}),
        (sr.anova, [fit], {"type": 3}),
        (sr.anova, [fit, fit], {}),
        (sr.hausman, [fit, fit], {}),
        (sr.pool, [[fit, fit]], {}),
        (sr.hypothesis, [fit, "x = 1"], {}),
        (sr.emmeans, [fit, "g"], {}),
        (sr.emmeans, [fit], {}),
        (sr.slopes, [fit], {}),
        (sr.slopes, [fit, "x"], {"by": "g"}),
        (sr.curve, [fit, "x"], {"points": 5}),
        (sr.prune, [fit], {"vif": 2}),
        (sr.cv, [fit], {"folds": 3}),
        (fit.predict, [new], {}),
        (fit.predict, [new], {"interval": "confidence"}),
        (fit.predict, [frame], {"interval": "prediction"}),
        (fit.update, [". ~ . + w"], {}),
        (fit.save, [folder / "model"], {}),
        (partial(round_trip, fit, frame), [folder / "model"], {"rows": True}),
        (partial(round_trip, fit, frame), [folder / "model"], {"rows": False}),
    ]
    slow = [
        (sr.cv, [fit], {"folds": "loo"}),
        (sr.cv, [fit], {"folds": 2, "time": "time"}),
        (sr.compare, [[fit, fit]], {"folds": 2}),
        (sr.learning_curve, [fit], {"shares": [0.5, 0.8], "repeats": 2}),
        (sr.tune, [fit, {"k": [1, 2]}], {"formula": "y ~ poly(x, k)", "folds": 2}),
        (sr.step, [fit], {"splits": 2}),
        (sr.rfe, [fit], {"folds": 2, "splits": 2}),
        (sr.best_subset, [fit], {"splits": 2}),
        *(tool for tool in members.values() if tool not in quick),
        *((fit.plot, [kind], {}) for kind in rng.sample(PLOTS, 2)),
    ]
    if hasattr(fit, "with_vcov"):
        quick += [(fit.with_vcov, ["HC3"], {}), (fit.with_vcov, [], {"cluster": "g"})]
        quick += [(fit.with_vcov, ["HAC"], {"lags": 2})]
    if hasattr(fit, "confint"):
        slow += [(fit.confint, [], {"method": "profile"}), (fit.confint, [], {"method": "bootstrap", "draws": 20})]
    return quick * 3 + slow


def data_tools(frame):
    return [
        (sr.describe, [frame], {}),
        (sr.describe, [frame], {"by": "g", "tests": True}),
        (sr.missingness, [frame], {}),
        (sr.correlate, [frame], {}),
        (sr.split, [frame], {}),
        (sr.split, [frame], {"stratify": "g"}),
        (sr.split, [frame], {"groups": "unit"}),
        (sr.split, [frame], {"time": "time"}),
        (sr.t_test, ["y ~ event", frame], {}),
        (sr.t_test, ["y - x ~ 1", frame], {}),
        (sr.p_adjust, [frame.iloc[:, 2]], {}),
        (sr.between, [1, 2], {}),
        (sr.dataset, ["mtcars"], {}),
        (sr.mice, [frame], {"m": 2, "iterations": 2}),
        (sr.mice, [frame], {"m": 2, "iterations": 2, "model": "y ~ x * g"}),
        (imputed_fit, [frame], {}),
        (sr.mice, [frame], {"m": 2, "iterations": 2, "model": "count ~ x + z", "family": "poisson"}),
        (sr.mice, [frame], {"m": 2, "iterations": 2, "model": "event ~ x * g", "family": "binomial"}),
        (sr.ratings.recommender, [frame, "unit", "time", "y"], {"k": 2, "folds": 2}),
        (sr.ratings.bayesian_average, [frame["y"], frame["count"]], {}),
        (sr.ratings.wilson_interval, [frame["event"], frame["count"]], {}),
    ]


def plot_tools(frame):
    return [
        (sr.plot_correlations, [frame], {}),
        (sr.plot_density, ["y ~ g", frame], {}),
        (sr.plot_pairs, [frame], {"columns": ["x", "y"]}),
    ]


def round_trip(fit, frame, path, rows):
    fit.save(path, rows=rows)
    return sr.load(path).predict(frame)


def imputed_fit(frame):
    return sr.lm("y ~ x + g", sr.mice(frame, m=2, iterations=2))


def spoil(rng, function, arguments, options):
    """Give one argument an odd value."""
    signature = inspect.signature(function)
    names = [name for name, p in signature.parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    choices = [*range(len(arguments)), *(name for name in names[len(arguments) :])]
    if not choices or function is repr or not hasattr(function, "__wrapped__"):
        return arguments, options, ""
    which, value = rng.choice(choices), rng.choice(ODD_VALUES)
    note = f" with {which}={value!r:.40}"
    if isinstance(which, str):
        return arguments, {**options, which: value}, note
    return [value if i == which else argument for i, argument in enumerate(arguments)], options, note


def run_tool(rng, judge, label, tool, spoilt, follow=True):
    """Call a tool, then show its result and call one of the result's own methods."""
    function, arguments, options = tool
    label = f"{label} -> {getattr(function, '__name__', 'round_trip')}{options or ''}"
    if spoilt:
        arguments, options, note = spoil(rng, function, arguments, options)
        label += note
    result = judge(label, function, *arguments, **options)
    if type(result).__module__.startswith("statreg"):
        judge(f"{label} -> repr", repr, result)
        names = [name for name in methods(result) if not name.startswith(("plot", "imp")) or rng.random() < 0.2]
        names += ["_repr_html_"] * hasattr(result, "_repr_html_")
        if names and follow:
            run_tool(rng, judge, label, (getattr(result, rng.choice(names)), [], {}), rng.random() < 0.3, False)
    return result


def random_model(rng):
    name, formula, options, drawn = rng.choice(MODELS)
    drawn = {"weights": ["weight", "count"], "subset": ["z > 3", 'g != "a"'], **drawn}
    options = options | {key: rng.choice(values) for key, values in drawn.items() if rng.random() < 0.2}
    return name, formula.format(right_side(rng, TERMS + SMOOTHS * 8 if name == "gam" else TERMS)), options


def model_case(rng, judge, folder):
    """A random model on a flawed table, and then some tools with sound options."""
    (frame, notes), (new, odd) = random_frame(rng), random_frame(rng)
    name, formula, options = random_model(rng)
    label = f"{name}({formula!r}, {options}) on {notes}"
    fit = judge(label, getattr(sr, name), formula, frame, **options)
    if fit is not None:
        for tool in rng.sample(fit_tools(rng, fit, frame, new, folder), 8):
            run_tool(rng, judge, label + (f" (new: {odd})" if any(a is new for a in tool[1]) else ""), tool, False)
        if rng.random() < 0.01:
            judge(f"{label} -> report", sr.report, fit, folder / "report.html")


def table_case(rng, judge, folder):
    """A tool that takes a table, on a flawed one."""
    frame, notes = random_frame(rng)
    run_tool(rng, judge, notes, rng.choice(plot_tools(frame) if rng.random() < 0.05 else data_tools(frame)), False)


@cache
def contract_fit(kind):
    return KINDS[kind](contract_table(units=14))


def option_case(rng, judge, folder):
    """A sound call, but for one argument."""
    frame, draw = clean_frame(), rng.random()
    if draw < 0.3:
        name, formula, options = random_model(rng)
        run_tool(rng, judge, formula, (getattr(sr, name), [formula, frame], options), True)
    elif draw < 0.45:
        frame.loc[frame.index[::7], "x"] = np.nan
        run_tool(rng, judge, "gaps", rng.choice(plot_tools(frame) if draw < 0.31 else data_tools(frame)), True)
    else:
        kind = rng.choice(list(KINDS))
        if (fit := judge(kind, contract_fit, kind)) is not None:
            tools = fit_tools(rng, fit, frame, frame, folder)
            run_tool(rng, judge, kind, rng.choice([tool for tool in tools if tool[2].get("folds") != "loo"]), True)
