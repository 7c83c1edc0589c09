"""Random formulas and R's answers to them.

`python -m tests.formula.random_formulas COUNT SEED FILE` records a set. It needs Rscript with jsonlite.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

NUMBERS = [
    *["x", "z", "my.var", "`two words`", "k", "gappy"] * 3,
    *["log(z)", "sqrt(z)", "I(x^2)", "I(-x^2 + 2^-z)", "I(x * z / 3)", "scale(x)", "poly(z, 2)", "exp(-z)"],
    *["pmin(x, 5)", "pmax(x, z, 4)", "I(k %% 3)", "I(k %/% 2 * x)", "abs(x - 5)", "round(z, 1)", "log(z, base = 3)"],
    *["poly(x, 2, raw = TRUE)", "ifelse(x > 5, z, 0)", "I(x - mean(x))", "scale(gappy, center = FALSE)"],
    *["as.numeric(g)", "cbind(x, z)", "poly(x, z, degree = 2)", "as.numeric(flag)", "I((z - min(z)) / sd(z))"],
]
FACTORS = [
    *["f", "g", "h", "flag"] * 4,
    *["factor(k %% 3)", 'relevel(g, ref = "q")', "C(g, contr.sum)", "C(h, contr.helmert)", "C(g, contr.poly)"],
    *["I(x > 5)", "(z < 4)", 'I(g == "p" | gappy > 0)', "I(!flag & z > 3)", 'I(g %in% c("p", "r"))', "is.na(gappy)"],
    *['ifelse(z > 5, "hi", "lo")', 'factor(g, levels = c("r", "p", "q"))', "C(g, base = 2)", "interaction(f, flag)"],
    *["I(k %in% 2:4)", "C(g, contr.SAS)", 'factor(f, labels = c("one", "two"))', "I(gappy > 0 & x > 5)"],
]
RESPONSES = ["y"] * 5 + ["log(y)", "y - x", "100 / y", "I(y > 20)", "scale(y)", "sqrt(y) * 2"]


def table():
    rng, n = np.random.default_rng(7), 400
    frame = pd.DataFrame(
        {
            "y": rng.gamma(9, 2.5, n),
            "x": rng.normal(5, 2, n),
            "z": rng.uniform(1, 9, n),
            "my.var": rng.normal(size=n),
            "two words": rng.normal(-30, 10, n),
            "k": rng.integers(1, 8, n),
            "gappy": np.where(rng.random(n) < 0.08, np.nan, rng.normal(size=n)),
            "f": rng.choice(["a", "B"], n),
            "g": pd.Categorical(rng.choice(["p", "q", "r"], n)),
            "h": rng.choice(["u", "v", "w", None], n, p=[0.4, 0.3, 0.26, 0.04]),
            "flag": rng.random(n) < 0.5,
        }
    )
    return frame.round(6)


def right_side(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(rng.choice([NUMBERS, FACTORS]))
    operator = rng.choice(["+"] * 5 + ["*", "*", ":", ":", "/", "-", "%in%", "^"])
    left = right_side(rng, depth - 1)
    if operator == "^":
        return f"({left} + {right_side(rng, 0)})^{rng.choice([2, 2, 3])}"
    sides = [f"({side})" if rng.random() < 0.5 else side for side in (left, right_side(rng, depth - 1))]
    return f" {operator} ".join(sides)


def random_case(rng):
    opening = rng.choice([""] * 12 + ["0 + ", "-1 + ", "1 + ", ". + ", ". - "])
    closing = rng.choice([""] * 12 + [" - 1", " + 0", " + offset(z / 2)", " - 0", " - (1)", " + (x - 1)", " - x"])
    return {
        "formula": f"{rng.choice(RESPONSES)} ~ {opening}{right_side(rng, rng.choice([1, 2, 2, 3]))}{closing}",
        "weights": rng.choice([None, None, None, "z", "k - 1"]),
        "subset": rng.choice([None, None, None, None, "k > 1", "gappy < 1"]),
    }


R_PROGRAM = """
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- read.csv("table.csv", check.names = FALSE, na.strings = "", stringsAsFactors = TRUE)
d$flag <- d$flag == "True"
answer <- function(case) {
  options <- lapply(Filter(Negate(is.null), case[c("weights", "subset")]), str2lang)
  fit <- do.call(lm, c(list(as.formula(case$formula), quote(d)), options))
  degrees <- I(attr(terms(fit), "order"))
  c(case, list(degrees = degrees, coef = I(unname(coef(fit))), sigma = sigma(fit), nobs = nobs(fit)))
}
cases <- jsonlite::read_json("cases.json")
answers <- lapply(cases, function(case) tryCatch(suppressWarnings(answer(case)), error = function(e) NULL))
jsonlite::write_json(Filter(Negate(is.null), answers), "answers.json",
                     auto_unbox = TRUE, digits = I(10), na = "null", null = "null")
"""


def record(count, seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table().to_csv(folder / "table.csv", index=False)
        (folder / "cases.json").write_text(json.dumps([random_case(rng) for _ in range(count)]))
        subprocess.run(["Rscript", "-"], input=R_PROGRAM, text=True, cwd=folder, check=True)
        return [case for case in json.loads((folder / "answers.json").read_text()) if len(case["coef"]) <= 60]


if __name__ == "__main__":
    lines = map(json.dumps, record(int(sys.argv[1]), int(sys.argv[2])))
    Path(sys.argv[3]).write_text("\n".join(lines) + "\n")
