import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.formula.random_formulas import table

TABLE = table()
CASES = [json.loads(line) for line in Path(__file__).with_name("random_formulas.jsonl").read_text().splitlines()]


@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_agrees_with_r(case):
    fit = sr.lm(case["formula"], TABLE, weights=case["weights"], subset=case["subset"])
    assert [len(term) for term in fit.encoder.terms.terms] == case["degrees"]
    assert fit.nobs == case["nobs"]
    assert_allclose(fit.coef, np.array(case["coef"], dtype=float), rtol=1e-6, atol=1e-8)
    assert_allclose(fit.glance()["sigma"], case["sigma"], rtol=1e-7, atol=1e-10)
    assert_allclose(fit.predict(TABLE.loc[fit.fitted.index[:3]]), fit.fitted[:3], rtol=1e-7, atol=1e-7)
