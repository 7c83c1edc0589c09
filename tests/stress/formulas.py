"""Random formulas: sensible ones for each model, calls of every function on odd arguments, and token soup."""

import inspect

import statreg as sr
from statreg.formula.functions import find_function, function_names
from tests.stress.frames import clean_frame, random_frame

TERMS = [
    *["x", "x", "x", "z", "z", "g", "g", "w"] * 3,
    *("x:g", "x * g", "x:z", "g:grade", "g / x", "(x + z + g)^2", "factor(unit)", "factor(unit):x", "I(x^2)", "log(z)"),
    *("poly(x, 2)", "ns(z, 3)", "bs(x, df = 5)", "scale(x)", "cut(z, 3)", "offset(w)", "C(g, sum)", "I(x > 5)"),
    *("impute(x)", "lump(g, 2)", "winsorize(z)", "yeo_johnson(x)", "target_mean(g)", "lag(x)", "0", "1", "."),
]
SMOOTHS = [
    *("s(x, k = 5)", "s(z)", 's(x, bs = "cr", k = 4)', 's(z, bs = "tp", k = 5)', 's(z, bs = "cc", k = 5)'),
    *("s(z, by = g, k = 4)", "s(z, by = x, k = 4)", 's(g, bs = "re")', "te(x, z, k = 3)"),
]
ATOMS = [
    *["x", "z", "g", "y", "grade", "unit", "event"] * 3,
    *("0", "1", "2", "3", "-1", "0.5", "1e9", "1e308", "1e-308", "Inf", "NA", "NaN", "NULL", "TRUE", "FALSE", "."),
    *('"a"', '""', '"2020-01-01"', '"cr"', "c()", "c(1, 5)", "c(5, 1, 1)", "c(1, NA)", 'c("a", "b")', "1:3", "1:1e6"),
    *("poly(x, 2)", "x > 5", "x * 0", "x / 0", "x * NA", "as.Date(z)", "sum", "absent"),
]
OPERATORS = [*"+-*/^:|&<>~", "**", "==", "!=", "<=", "%in%", "%%", "%/%", "&&", "||"]
TOKENS = [*OPERATORS, *ATOMS, *"()[]{},=!`'\"\\$@#;?\n\0é", "(", ")", "I(", "log(", "np.", "1e", "0x1F", "5L", " "]


def right_side(rng, terms=TERMS):
    return " + ".join(rng.choices(terms, k=rng.choice([1, 1, 2, 2, 3])))


def expression(rng, depth=0):
    draw = rng.random() + depth / 3
    if draw > 1:
        return rng.choice(ATOMS)
    if draw > 0.85:
        left, right = expression(rng, depth + 1), expression(rng, depth + 1)
        return rng.choice([f"({left} {rng.choice(OPERATORS)} {right})", f"{left}[{right}]", f"(!{left})", f"(-{left})"])
    names = sorted(function_names())
    return call(rng, rng.choice(names if rng.random() < 0.1 else [n for n in names if "np." not in n]), depth)


def call(rng, name, depth=0):
    parameters = [p for p in inspect.signature(find_function(name).implementation).parameters if p != "site"]
    arguments = [rng.choice(["x", "x", "z", "g"]) if rng.random() < 0.7 else expression(rng, depth + 1)]
    for _ in range(rng.choice([0, 1, 1, 2, 3]) if len(parameters) > 1 or rng.random() < 0.3 else 0):
        keyword = f"{rng.choice(parameters[1:] or ['k', 'bs', 'by'])} = " if rng.random() < 0.6 else ""
        arguments.append(keyword + expression(rng, depth + 2))
    return f"{name}({', '.join(arguments)})"


def formula_case(rng, judge, folder):
    """One odd formula, fitted and then asked to predict on other rows."""
    frame, notes = random_frame(rng) if rng.random() < 0.3 else (clean_frame(), "clean")
    draw = rng.random()
    if draw < 0.15:
        formula = rng.choice(["y ~ ", "y ~ x ", ""]) + "".join(rng.choices(TOKENS, k=rng.randint(1, 9)))
    else:
        term = expression(rng)
        formula = rng.choice(
            [*[f"y ~ {term}"] * 5, f"y ~ I({term})", f"y ~ g * {term}", f"{term} ~ w", f"y ~ w | {term}"]
        )
    model = sr.gam if formula.startswith(("y ~ s(", "y ~ te(", "y ~ ti(")) else sr.lm
    fit = judge(f"{formula!r} on {notes}", model, formula, frame)
    if fit is not None:
        new, odd = random_frame(rng)
        judge(f"{formula!r} on {notes}, predicting {odd}", fit.predict, new)
