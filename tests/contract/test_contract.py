"""The promises that every model kind keeps."""

import dataclasses
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table

pytestmark = pytest.mark.parametrize("kind", KINDS)
TABLE = contract_table()


@cache
def fitted(kind):
    return KINDS[kind](TABLE)


def test_training_rows_predict_their_fitted_values(kind):
    fit = fitted(kind)
    assert_allclose(fit.predict(TABLE).loc[fit.fitted.index], fit.fitted, rtol=1e-7, atol=1e-8)


def test_one_row_predicts_as_it_does_in_a_batch(kind):
    fit = fitted(kind)
    assert_allclose(fit.predict(TABLE.iloc[[17]]), fit.predict(TABLE).iloc[[17]], rtol=1e-9, atol=1e-10)


def test_a_missing_predictor_gives_nan_in_its_own_row(kind):
    new = TABLE.iloc[:3].assign(x=[5.0, np.nan, 6.0])
    missing = np.isnan(np.asarray(fitted(kind).predict(new), dtype=float)).reshape(3, -1)
    assert missing.all(axis=1).tolist() == missing.any(axis=1).tolist() == [False, True, False]


def test_row_order_is_irrelevant(kind):
    shuffled = KINDS[kind](TABLE.sample(frac=1, random_state=1))
    assert_allclose(shuffled.predict(TABLE), fitted(kind).predict(TABLE), rtol=1e-4, atol=1e-4)


def test_the_data_is_untouched_and_later_edits_do_not_reach_the_fit(kind):
    table = contract_table()
    fit = KINDS[kind](table)
    pd.testing.assert_frame_equal(table, TABLE)
    table.loc[:, ["x", "y"]] = 0.0
    assert_allclose(fit.predict(), fitted(kind).predict())


def test_the_fit_is_immutable(kind):
    with pytest.raises(dataclasses.FrozenInstanceError):
        fitted(kind).spec = None


def test_the_summary_names_the_formula_and_glance_counts_the_rows(kind):
    fit = fitted(kind)
    assert fit.formula.split("~")[0] in str(fit.summary())
    assert fit.title in fit._repr_html_()
    assert fit.glance()["nobs"] == fit.nobs


def test_the_traits_agree_with_the_fit(kind):
    fit = fitted(kind)
    assert fit.chosen is fit and not fit.searched
    assert fit.is_pooled == (kind == "pooled")
    assert all(part.parts == (part,) and part.family == fit.family for part in fit.parts)
    if fit.response_levels and len(fit.response_levels) > 2:
        assert tuple(fit.predict(TABLE).columns) == fit.response_levels


def test_a_usual_member_is_there_or_its_absence_is_explained(kind):
    fit = fitted(kind)
    for name in ("coef", "vcov", "tidy", "confint", "with_vcov", "to_statsmodels", "to_pygam", "to_linearmodels"):
        if not hasattr(fit, name):
            with pytest.raises(sr.UnsupportedError, match=f"has no '{name}'"):
                getattr(fit, name)
    assert not hasattr(fit, "unheard_of")


def test_intervals_at_a_level_are_given_or_their_absence_is_explained(kind):
    try:
        outcome = " ".join(map(str, fitted(kind).predict(TABLE.iloc[:3], interval="confidence", level=0.9).columns))
    except sr.StatregError as error:
        outcome = str(error)
    assert "conf_low" in outcome or "intervals" in outcome


def test_the_first_argument_of_tidy_is_the_level(kind):
    fit = fitted(kind)
    if hasattr(fit, "coef"):
        assert_allclose(fit.tidy(0.9)["estimate"], fit.tidy()["estimate"])
