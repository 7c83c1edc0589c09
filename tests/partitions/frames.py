"""A table whose partitions differ in every way that they may, and the comparison of two fits."""

import itertools
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def simulated(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    x, z = np.sort(random.normal(size=rows)), random.uniform(1, 5, rows)
    # Sorted, so that most partitions lack most levels, and the first lacks the reference level.
    g = np.array(list("hgfedcba"))[np.sort(random.integers(8, size=rows))]
    k = np.sort(random.choice([2, 10, 33], rows))[::-1]
    mean = 0.3 * x + 0.2 * np.sin(2 * z) + 0.2 * (g == "c")
    trials = random.integers(0, 6, rows)
    wins = random.binomial(trials, 1 / (1 + np.exp(-mean)))
    frame = pd.DataFrame({"x": x, "z": z, "g": g, "k": k, "wins": wins, "losses": trials - wins}).assign(
        y=mean + random.normal(size=rows) * z / 3,
        event=np.where(random.logistic(size=rows) < mean, "yes", "no"),
        count=random.negative_binomial(3, 3 / (3 + z * np.exp(mean))),
        amount=random.gamma(3, np.exp(mean)),
        w=random.choice([0, 0.5, 1, 2], rows),
        firm=random.integers(60, size=rows),
        year=random.integers(25, size=rows),
        h=random.choice(["p", "q"], rows),
        gappy=np.where((random.random(rows) < 0.03) | (np.arange(rows) < rows // 10), np.nan, random.normal(size=rows)),
    )
    frame.index = frame.index * 2 + 5
    return frame


def partitioned(frame, edges=(0, 0.1, 0.1, 0.45, 0.451, 1), change=lambda part: part):
    """One partition is empty, one is tiny, and the first has no complete row if `gappy` is used."""
    cuts = [int(edge * len(frame)) for edge in edges]
    parts = [change(frame.iloc[a:b]) for a, b in itertools.pairwise(cuts)]
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=parts[0].iloc[:0], enforce_metadata=False)


def quietly(model, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return model(*arguments, **options)


def assert_same_fit(found, expected):
    assert found.counts == expected.counts
    assert list(found.coef.index) == list(expected.coef.index)
    errors = np.sqrt(np.diag(expected.vcov))
    assert_allclose(found.coef / errors, expected.coef / errors, rtol=1e-8, atol=1e-8)
    assert_allclose(np.sqrt(np.diag(found.vcov)), errors, rtol=1e-8)
    assert_allclose(found.estimates.df, expected.estimates.df, rtol=1e-8)
    names = [name for name in expected.glance().index if name != "p_value"]
    assert_allclose(found.glance()[names], expected.glance()[names], rtol=1e-8)
    assert found.notes == expected.notes
