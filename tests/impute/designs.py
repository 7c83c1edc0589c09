"""Simulated studies with known coefficients, in which a number and a factor are each 35% missing at random."""

import numpy as np
import pandas as pd
from scipy.special import expit

import statreg as sr


def study(rng, rows, *, logit=False, interaction=0.0, square=0.0, skewed=False, auxiliary=False):
    """y = 0.5 x + 0.5 z + 0.8 [g = b] − 0.5 [g = c] and the further terms. The gaps depend on y and z."""
    z = rng.normal(size=rows)
    noise = rng.exponential(size=rows) - 1 if skewed else rng.normal(size=rows)
    g = np.argmax(rng.gumbel(size=(rows, 3)) + np.outer(z, [0, 0.4, -0.4]), axis=1)
    x = 0.4 * z + 0.3 * (g == 1) + noise
    mean = 0.5 * x + 0.5 * z + np.array([0, 0.8, -0.5])[g] + interaction * x * z + square * x**2
    y = (rng.random(rows) < expit(mean)).astype(float) if logit else mean + rng.normal(size=rows)
    table = pd.DataFrame({"y": y, "x": x, "z": z, "g": np.array(["a", "b", "c"])[g]})
    cause = (y - y.mean()) / y.std()
    if auxiliary:
        table["proxy"] = x + rng.normal(size=rows)
        cause = cause * (table["proxy"] > 0)
    table["x"] = table["x"].mask(rng.random(rows) < expit(-0.7 + 0.7 * cause + 0.3 * z))
    table["g"] = table["g"].mask(rng.random(rows) < expit(-0.7 - 0.6 * cause + 0.4 * z))
    return table


def simulate(draws, rows, *, m, iterations=10, compatible=False, seed=0, **design):
    """Each coefficient's coverage by 95% limits, its bias, and the SD of its estimates."""
    truth = {"x": 0.5, "z": 0.5, "g[T.b]": 0.8, "g[T.c]": -0.5}
    further = {"x:z": design.get("interaction"), "I(x^2)": design.get("square")}
    further = {term: value for term, value in further.items() if value}
    formula, truth = " + ".join(["y ~ x + z + g", *further]), pd.Series(truth | further)
    rng, tables = np.random.default_rng(seed), []
    for draw in range(draws):
        table = study(rng, rows, **design)
        imputed = sr.mice(table, m=m, iterations=iterations, seed=draw, model=formula if compatible else None)
        fit = sr.glm(formula, imputed, family="binomial") if design.get("logit") else sr.lm(formula, imputed)
        tables.append(fit.tidy().set_index("term").loc[truth.index])
    estimates, low, high = (np.array([t[name] for t in tables]) for name in ("estimate", "conf_low", "conf_high"))
    covered = (low <= truth.to_numpy()) & (truth.to_numpy() <= high)
    return pd.DataFrame({"coverage": covered.mean(0), "bias": estimates.mean(0) - truth, "sd": estimates.std(0)})
