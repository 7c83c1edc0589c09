"""A GLM's folds start from the whole fit, and must predict as plain refits do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from statreg.core.errors import recording

ROWS = 240


def table():
    rng = np.random.default_rng(5)
    x, t, fold = rng.normal(size=ROWS), rng.uniform(1, 3, ROWS), np.arange(ROWS) % 4
    event = (x + rng.logistic(size=ROWS) > 0).astype(float)
    # Without fold 0, this marks only events.
    rare = np.zeros(ROWS)
    rare[np.flatnonzero((event == 1) & (fold > 0))[:4]] = rare[np.flatnonzero((event == 0) & (fold == 0))[:2]] = 1
    responses = {"event": event, "count": rng.poisson(t * np.exp(x / 2) * rng.gamma(2, 0.5, ROWS))}
    columns = {"x": x, "t": t, "g": rng.choice(list("abc"), ROWS), "rare": rare, "fold": fold}
    return pd.DataFrame(responses | columns | {"size": np.exp(x / 2) * rng.gamma(3, 1, ROWS)})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("event ~ x * g", {"family": "binomial"}),
        ("event ~ x + rare", {"family": "binomial"}),
        ("event ~ poly(x, 2) + g", {"family": "binomial", "link": "cloglog"}),
        ("count ~ x + offset(log(t))", {"family": "poisson"}),
        ("count ~ 0 + g + x:g", {"family": "negative_binomial"}),
        ("size ~ x + I(2 * x)", {"family": "gamma", "link": "log", "weights": "t"}),
    ],
)
def test_folds_equal_plain_refits(formula, options):
    data, errors = table(), []
    with recording(quiet=True):
        for fold in range(4):
            held = data[data["fold"] == fold]
            refit = sr.glm(formula, data[data["fold"] != fold], **options)
            errors += list(held[formula.split()[0]] - refit.predict_values(held, lenient=True))
        found = sr.cv(sr.glm(formula, data, **options), "fold").rmse
    assert_allclose(found, np.sqrt(np.mean(np.square(errors))), rtol=1e-8)
