"""The quick constructors give what pandas' own do, and share nothing that a user can change."""

import numpy as np
import pandas as pd

import statreg as sr
from statreg.core.tabular import frame_of


def test_a_frame_equals_the_one_that_pandas_builds():
    columns = {"term": ["a", "b"], "estimate": np.array([0.5, np.nan]), "df": np.array([1, 2]), "low": np.ones(2) > 0}
    for index in (None, pd.Index(["p", "q"], name="row")):
        pd.testing.assert_frame_equal(frame_of(columns, index), pd.DataFrame(columns, index))


def test_editing_a_result_changes_no_later_one():
    fit = sr.lm("mpg ~ wt", sr.dataset("mtcars"))
    for make in (fit.tidy, fit.augment, fit.confint, lambda: fit.vcov):
        before, edited = make().copy(), make()
        edited.iloc[:, 1:] = 0.0
        edited.columns.name = edited.index.name = "mine"
        pd.testing.assert_frame_equal(make(), before)
