import ast
import json
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import statreg as sr
from tests.conformance.suite import FOLDER, cases, r_data

AREAS = sorted(path.stem for path in (FOLDER / "cases").glob("*.toml"))
CASES = [pytest.param(area, name, case, id=f"{area}/{name}") for area in AREAS for name, case in cases(area).items()]


@cache
def answers(area):
    return json.loads((FOLDER / "expected" / f"{area}.json").read_text("utf-8"))


def run(case):
    program = ast.parse(case["py"])
    program.body[-1] = ast.Assign([ast.Name("result", ast.Store())], program.body[-1].value)
    names = {"sr": sr, "np": np, "pd": pd, "d": r_data(case["data"])}
    exec(compile(ast.fix_missing_locations(program), "case", "exec"), names)
    return names["result"]


def assert_matches(result, expected, case):
    for key, values in expected.items() if isinstance(expected, dict) else [(None, expected)]:
        if key is None:
            found = result
        else:
            found = result[key] if isinstance(result, dict | pd.DataFrame | pd.Series) else getattr(result, key)
        np.testing.assert_allclose(
            np.asarray(found, dtype=float).ravel(),
            np.asarray(values, dtype=float).ravel(),
            rtol=case.get("rtol", 1e-6) * (10 if key == "p_value" else 1),
            atol=case.get("atol", 1e-9),
            err_msg=key or "",
            strict=True,
        )


@pytest.mark.parametrize(("area", "name", "case"), CASES)
def test_agrees_with_r(area, name, case):
    assert case.keys() & {"r", "raises", "warns"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sr.StatregWarning)
        if "raises" in case:
            with pytest.raises(sr.StatregError, match="(?is)" + case["raises"]):
                run(case)
            return
        result = run(case)
        if "r" in case:
            assert_matches(result, answers(area)[name], case)
    if "warns" in case:
        assert any(re.search("(?is)" + case["warns"], str(warning.message)) for warning in caught)
