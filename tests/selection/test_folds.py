import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statreg as sr
from statreg.selection.folds import FoldPlan
from tests.selection.tables import mixed_table

TABLE = mixed_table()


def folds_of(result):
    return result.augment()["fold"].reindex(TABLE.index)


@given(st.integers(2, 60), st.integers(2, 12), st.integers(0, 99))
def test_folds_are_a_partition_with_sizes_and_classes_in_balance(rows, count, seed):
    count, classes = min(count, rows), np.random.default_rng(seed).integers(2, size=rows)
    folds = list(FoldPlan(folds=count, seed=seed).make(pd.DataFrame(index=range(rows)), classes=classes))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(rows))
    assert all(sorted([*train, *test]) == list(range(rows)) for train, test in folds)
    assert np.ptp([len(test) for _, test in folds]) <= 1
    assert np.ptp([classes[test].sum() for _, test in folds]) <= 1


def test_folds_are_shuffled_and_follow_the_seed():
    fit = sr.lm("y ~ a", TABLE)
    first = folds_of(sr.cv(fit))
    assert not first.is_monotonic_increasing
    assert first.equals(folds_of(sr.cv(fit)))
    assert not first.equals(folds_of(sr.cv(fit, seed=1)))


@pytest.mark.parametrize("cluster", ["unit", "unit + unit:g"])
def test_a_clustered_fit_keeps_its_clusters_whole_unless_told_not_to(cluster):
    fit = sr.lm("y ~ a", TABLE, cluster=cluster)
    assert folds_of(sr.cv(fit)).groupby(TABLE["unit"]).nunique().max() == 1
    assert folds_of(sr.cv(fit, groups=False)).groupby(TABLE["unit"]).nunique().max() > 1
    assert len(sr.cv(fit, "loo").scores) == TABLE["unit"].nunique()


def test_arrays_serve_as_columns_do():
    fit = sr.lm("y ~ . - rare - total", TABLE)
    assert sr.cv(fit, groups=TABLE["unit"].sample(frac=1)).rmse == sr.cv(fit, groups="unit").rmse
    assert sr.cv(fit, TABLE["fold"].to_numpy()).rmse == sr.cv(fit, "fold").rmse


@pytest.mark.parametrize(("horizon", "gap"), [(None, 0), (3, 2)])
def test_forward_folds_train_on_the_past_alone(horizon, gap):
    days = TABLE["day"].to_numpy()
    folds = FoldPlan(folds=4, time="day", horizon=horizon, gap=gap).make(TABLE)
    for train, test in folds:
        assert set(train) == set(np.flatnonzero(days < days[test].min() - gap))
        assert len(set(days[test])) == (horizon or 6)
    assert days[folds[3][1]].max() == days.max()


def test_split_follows_the_same_rules():
    train, test = sr.split(TABLE, 0.25, stratify="g")
    assert len(test) == 30 and train.index.intersection(test.index).empty and list(test) == list(TABLE)
    assert (test["g"].value_counts() - TABLE["g"].value_counts() / 4).abs().max() < 1
    train, test = sr.split(sr.lm("y ~ a", TABLE, cluster="unit"))
    assert set(train["unit"]).isdisjoint(test["unit"]) and len(train) + len(test) == len(TABLE)
    dated = TABLE.assign(date=(pd.Timestamp("2020-01-25") + pd.to_timedelta(TABLE["day"], "D")).astype(str))
    train, test = sr.split(dated, time="date")
    assert train["day"].max() < test["day"].min() and len(test) == 24


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 500}, "need as many rows"),
        ({"folds": "fodl"}, "Did you mean 'fold'"),
        ({"folds": "fold", "groups": "unit"}, "cannot go with"),
        ({"time": "day", "groups": "unit"}, "cannot go with"),
        ({"time": "day", "horizon": 20}, "nothing earlier"),
        ({"time": "g"}, "date"),
        ({"folds": "loo", "repeats": 2}, "not random"),
        ({"gap": 1}, "need time"),
        ({"groups": "a * 0"}, "one group"),
    ],
)
def test_bad_rules_are_named(options, words):
    with pytest.raises(sr.StatregError, match=words):
        sr.cv(sr.lm("y ~ a", TABLE), **options)


def test_a_numeric_response_is_stratified_on_request():
    folds = folds_of(sr.cv(sr.lm("y ~ a", TABLE), 4, stratify=True))
    assert (pd.crosstab(folds, pd.qcut(TABLE["y"], 10)) == 3).all(axis=None)
    with pytest.raises(sr.OptionError, match="Name a column"):
        sr.split(TABLE, stratify=True)
