"""Short seeded runs of the studies in docs/missing-data.md. Bounds allow three Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr
from tests.impute.designs import simulate, study


@pytest.mark.parametrize("logit", [False, True])
def test_limits_cover_an_additive_model(logit):
    result = simulate(150, 300, m=5, iterations=5, logit=logit)
    assert result.coverage.mean() == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 600))
    assert (result.bias.abs() < 3 * result.sd / np.sqrt(150)).all()


@pytest.mark.parametrize(
    ("design", "term"),
    [
        ({"interaction": 1.0}, "x:z"),
        ({"interaction": 1.0, "logit": True}, "x:z"),
        ({"interaction": 1.0, "auxiliary": True}, "x:z"),
        ({"square": 1.0, "skewed": True}, "I(x^2)"),
    ],
)
def test_the_model_keeps_an_interaction_or_a_curve_whole(design, term):
    formula = f"y ~ x + z + g + {term}"
    imputed = sr.mice(study(np.random.default_rng(0), 5000, **design), m=3, model=formula)
    fit = sr.glm(formula, imputed, family="binomial" if design.get("logit") else "gaussian")
    row = fit.tidy().set_index("term").loc[term]
    assert abs(row.estimate - 1) < 3 * row.std_error < 0.3


def test_the_model_imputes_counts_and_their_predictor():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2000))
    table = pd.DataFrame({"y": rng.poisson(np.exp(0.3 * x + 0.3 * x * z)), "x": x, "z": z}).astype({"y": "Int64"})
    table = table.mask(rng.random(table.shape) < [0.3, 0.3, 0])
    fit = sr.glm("y ~ x * z", sr.mice(table, m=3, model="y ~ x * z", family="poisson"), family="poisson")
    assert (np.abs(fit.coef.to_numpy() - [0, 0.3, 0, 0.3]) < 3 * fit.tidy().std_error).all()


def test_the_model_draws_on_columns_outside_it():
    rng = np.random.default_rng(0)
    x, noise, blur = rng.normal(size=(3, 1000))
    table = pd.DataFrame({"y": x + noise, "x": x, "proxy": x + 0.3 * blur})
    table["x"] = table.x.mask(rng.random(1000) < 0.4)
    drawn = sr.mice(table, m=1, model="y ~ x").completed[0].x
    # Given both, x has precision 1 + 1 + 1 / 0.09, and a draw differs from the truth by twice that variance.
    assert (drawn - x)[table.x.isna()].std() == pytest.approx(np.sqrt(2 / (2 + 1 / 0.09)), rel=0.15)
