"""An odd index, column type or unit changes no result."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table
from tests.stress.calls import MODELS, TREE
from tests.stress.frames import TABLE_FLAWS

pytestmark = pytest.mark.filterwarnings("ignore::statreg.StatregWarning")

UNITS = [1e-30, 1e30]
# A user's own estimator gets the values as they are.
OWN_MODELS = [model for model in MODELS if model[2].get("estimator") is not TREE]
TYPES = {"x": "Float64", "z": pd.ArrowDtype(pa.float64()), "w": object, "count": "Int16", "g": object, "unit": "uint8"}


def with_gaps():
    frame = contract_table(units=16)
    return frame.assign(y=frame["y"].mask(np.arange(len(frame)) % 11 == 3))


@pytest.mark.parametrize("kind", KINDS)
def test_index_and_column_types(kind):
    frame = with_gaps()
    plain = KINDS[kind](frame)
    for flaw in ("repeated index", "two-level index"):
        odd = TABLE_FLAWS[flaw](frame).astype(TYPES)
        fit = KINDS[kind](odd)
        predicted = fit.predict(odd)
        assert predicted.index.equals(odd.index)
        np.testing.assert_allclose(predicted, plain.predict(frame), rtol=1e-9)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("name", "formula", "options", "_"), OWN_MODELS)
def test_the_unit_of_a_predictor(name, formula, options, _, unit):
    frame, model = contract_table(units=16), getattr(sr, name)
    formula = formula.format("s(x, k = 5) + z" if name == "gam" else "z" if name == "iv" else "x + z")
    scaled = frame.assign(x=frame["x"] * unit)
    np.testing.assert_allclose(
        model(formula, scaled, **options).predict(scaled), model(formula, frame, **options).predict(frame), atol=1e-4
    )


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("name", "formula", "options", "_"), [m for m in OWN_MODELS if m[1].startswith("y ~")])
def test_the_unit_of_the_response(name, formula, options, _, unit):
    frame, model = contract_table(units=16), getattr(sr, name)
    formula = formula.format("s(x, k = 5) + z" if name == "gam" else "z" if name == "iv" else "x + z")
    scaled, plain = (model(formula, table, **options) for table in (frame.assign(y=frame["y"] * unit), frame))
    np.testing.assert_allclose(scaled.predict(frame) / unit, plain.predict(frame), atol=1e-4)
    if hasattr(plain, "tidy") and "p_value" in plain.tidy():
        np.testing.assert_allclose(scaled.tidy()["p_value"], plain.tidy()["p_value"], atol=1e-4)


@pytest.mark.parametrize("estimator", ["random_forest", "bagging"])
@pytest.mark.parametrize("formula", ["y ~ I(x * 1e-9)", "y ~ I(x + 1e9)", "I(y * 1e-9) ~ x", "I(y + 1e9) ~ x"])
def test_trees_see_small_differences(estimator, formula):
    x = np.linspace(-1, 1, 200)
    fit = sr.learner(formula, {"x": x, "y": np.sign(x)}, estimator, n_estimators=10)
    assert np.corrcoef(fit.fitted, np.sign(x))[0, 1] > 0.97
