"""Small work runs on one BLAS thread, wide work and libraries on all, and the user's setting comes back."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from threadpoolctl import ThreadpoolController

import statreg as sr
from statreg.core.parallel import WIDE

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not BLAS.lib_controllers, reason="This BLAS has no threads to set.")
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"y": RNG.normal(size=3 * WIDE), "x": RNG.normal(size=3 * WIDE), "g": np.arange(3 * WIDE) % WIDE})


def threads():
    return {library.num_threads for library in BLAS.lib_controllers}


@pytest.fixture(autouse=True)
def two_threads():
    with BLAS.limit(limits=2):
        yield
        assert threads() == {2}


@pytest.mark.parametrize(("formula", "expected"), [("y ~ spy(x)", {1}), ("y ~ spy(x) + factor(g)", {2})])
def test_a_call_on_a_fit_has_threads_only_if_it_is_wide(formula, expected):
    seen = []
    fit = sr.lm(formula, DATA, context={"spy": lambda x: seen.append(threads()) or x})
    fit.predict(DATA)
    assert seen[0] == {1}
    assert seen[-1] == expected


def test_a_library_keeps_its_threads():
    seen = []

    class Spy(LinearRegression):
        def fit(self, columns, response):
            seen.append(threads())
            return super().fit(columns, response)

    sr.learner("y ~ x", DATA, Spy())
    assert seen == [{2}]


def test_an_error_restores_the_threads():
    with pytest.raises(sr.FormulaError):
        sr.lm("y ~ absent", DATA)
    assert threads() == {2}
