"""Fits with absorbed effects, random effects or smooths are compared only if they are nested."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr


def panel_table():
    rng = np.random.default_rng(0)
    firm, year = np.repeat(np.arange(20), 6), np.tile(np.arange(6), 20)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["x", "z", "u"]).assign(firm=firm, year=year)
    y = np.sin(2 * table["x"]) + rng.normal(size=20)[firm] + rng.normal(size=6)[year] + rng.normal(size=120)
    return table.assign(y=y, region=firm // 5, size=firm**2)


TABLE = panel_table()


@pytest.mark.parametrize(
    ("model", "small", "large"),
    [
        (sr.lm, "y ~ x | firm", "y ~ z + u | firm"),
        (sr.lm, "y ~ x | year", "y ~ x | firm"),
        (sr.lm, "y ~ x + year", "y ~ x | firm"),
        (sr.lm, "y ~ x | year", "y ~ x + factor(firm)"),
        (sr.lmer, "y ~ x + (1 | firm)", "y ~ x + z + (1 | year)"),
        (sr.gam, "y ~ z", "y ~ s(x) + u"),
    ],
)
def test_fits_that_are_not_nested_are_refused(model, small, large):
    with pytest.raises(sr.StatregError, match="not a special case"):
        sr.anova(model(small, TABLE), model(large, TABLE))


@pytest.mark.parametrize(
    ("small", "large"),
    [("x | region", "x + z | firm"), ("x + size", "x | firm"), ("I(x + z) | year", "x + z | firm + year")],
)
def test_nested_absorbed_fits_equal_those_with_indicators(small, large):
    def spelt(right):
        terms, _, absorbed = right.partition(" | ")
        return " + ".join([terms, *(f"factor({name})" for name in absorbed.split(" + ") if name)])

    absorbed, plain = (sr.anova(*(sr.lm(f"y ~ {way(f)}", TABLE) for f in (small, large))) for way in (str, spelt))
    assert absorbed["p_value"][1] == pytest.approx(plain["p_value"][1])
