"""Absorbed effects on imputed data."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr


def firms():
    """The slope is 1 within firms, and negative between them. Half the responses are missing."""
    rng = np.random.default_rng(0)
    firm = rng.integers(20, size=1000)
    level = rng.normal(size=20)[firm]
    x = level + rng.normal(size=1000)
    y = x - 4 * level + rng.normal(size=1000)
    return pd.DataFrame({"y": np.where(rng.random(1000) < 0.5, np.nan, y), "x": x, "firm": firm})


def test_responses_imputed_without_the_absorbed_effects_are_left_out():
    table = firms()
    with pytest.warns(sr.StatregWarning, match=r"did not allow for 'factor\(firm\)'"):
        fit = sr.lm("y ~ x | firm", sr.mice(table, m=3, iterations=2, seed=0))
    assert fit.coef["x"] == pytest.approx(sr.lm("y ~ x | firm", table.dropna()).coef["x"])


@pytest.mark.parametrize(("kind", "model"), [("category", None), ("int", "y ~ x + factor(firm)")])
def test_an_imputer_that_knows_them_keeps_every_row(kind, model):
    fit = sr.lm("y ~ x | firm", sr.mice(firms().astype({"firm": kind}), m=3, iterations=2, model=model, seed=0))
    assert fit.nobs == 1000
    assert fit.coef["x"] == pytest.approx(1, abs=0.2)
