"""Type 2 tests with empty cells equal the comparisons of models that define them, in any units."""

import numpy as np
import pandas as pd
import pytest

import statreg as sr


def residual_sum_and_rank(table, terms):
    """From an indicator for every cell, by NumPy's SVD."""
    columns = [np.ones((len(table), 1))]
    for term in terms:
        cells = table[sorted(term - {"x"})].assign(all="").sum(axis=1)
        columns.append(pd.get_dummies(cells).to_numpy(float) * (table[["x"]].to_numpy() if "x" in term else 1))
    design = np.hstack(columns)
    coefficients, _, rank, _ = np.linalg.lstsq(design, table["y"], 1e-10)
    return np.array([np.sum((table["y"] - design @ coefficients) ** 2), -rank])


@pytest.mark.parametrize("seed", range(12))
def test_type_2_equals_comparing_models(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.choice(list("pqrs"), 40, p=[0.5, 0.3, 0.13, 0.07]), rng.choice(list("uvw"), 40, p=[0.6, 0.3, 0.1])
    table = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=40), "y": rng.normal(5, 1, 40)})
    moved = table.assign(x=(table["x"] + rng.choice([0, 5, 300])) * 10.0 ** rng.integers(-9, 10))
    with pytest.warns(sr.StatregWarning, match="Aliased"):
        found = sr.anova(sr.lm("y ~ a * b * x", moved), type=2)[:-1]
    terms, expected = [set(term.split(":")) for term in found["term"]], []
    for term in terms:
        others = [other for other in terms if not term <= other]
        expected.append(residual_sum_and_rank(table, others) - residual_sum_and_rank(table, [*others, term]))
    np.testing.assert_allclose(found[["sum_sq", "df"]].fillna(0), expected, rtol=1e-6, atol=1e-8)
