import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import statreg as sr


def slow_little(values):
    """Maximise the likelihood directly, and sum over the patterns as the paper does."""
    width, lower = values.shape[1], np.tril_indices(values.shape[1])
    seen = ~np.isnan(values)
    groups = [(p, values[(seen == p).all(axis=1)][:, p]) for p in np.unique(seen, axis=0) if p.any()]

    def parameters(at):
        root = np.zeros((width, width))
        root[lower] = at[width:]
        return at[:width], root @ root.T

    def loss(at):
        mean, cov = parameters(at)
        return -sum(np.sum(stats.multivariate_normal.logpdf(x, mean[p], cov[p][:, p])) for p, x in groups)

    mean, cov = parameters(
        optimize.minimize(loss, np.r_[np.zeros(width), np.eye(width)[lower]], method="SLSQP", tol=1e-11).x
    )
    gaps = [(p, len(x), x.mean(axis=0) - mean[p]) for p, x in groups]
    return sum(n * gap @ np.linalg.solve(cov[p][:, p], gap) for p, n, gap in gaps), sum(
        p.sum() for p, _ in groups
    ) - width


def test_littles_test_follows_its_definition():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 3)) + rng.normal(size=(200, 1))
    values[rng.random(values.shape) < 0.25] = np.nan
    table = pd.DataFrame(values * [1, 1e6, 1e-3] + 50, columns=list("abc"))
    test = sr.missingness(table.assign(twice=2 * table.a, one=1, text=rng.choice(list("xyz"), 200))).test
    assert (test.statistic, test.df) == pytest.approx(slow_little(values), rel=1e-4)


def test_littles_test_finds_gaps_that_depend_on_another_column():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    assert sr.missingness({"x": x, "y": np.where(x > 0.5, np.nan, y)}).test.p_value < 1e-6


def test_shares_patterns_and_correlation():
    gaps = sr.missingness({"a": [1, None, None, 4], "b": ["u", None, None, None], "c": [1, 2, 3, 4]})
    assert gaps.tidy().share.tolist() == [0.5, 0.75, 0]
    assert gaps.patterns.to_numpy().tolist() == [[True, True, 2], [False, False, 1], [False, True, 1]]
    assert gaps.correlation.a.b == pytest.approx(3**-0.5)
    assert "1 are complete" in repr(gaps)


def test_a_complete_table_is_described_too():
    gaps = sr.missingness(sr.dataset("mtcars"))
    assert gaps.patterns.rows.tolist() == [32] and "100.0%" in repr(gaps)
    with pytest.raises(sr.UnsupportedError, match="gaps"):
        gaps.plot("dendrogram")


@pytest.mark.parametrize("kind", ["matrix", "share", "correlation", "dendrogram"])
def test_plots_name_the_columns(kind):
    ax = sr.missingness(sr.dataset("airquality")).plot(kind).axes[0]
    assert {"Ozone", "Solar.R"} <= {label.get_text() for label in [*ax.get_xticklabels(), *ax.get_yticklabels()]}
