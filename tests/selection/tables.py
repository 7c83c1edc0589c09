"""Simulated tables for the selection tests."""

import numpy as np
import pandas as pd


def mixed_table(rows=120, seed=0):
    """Mixed units, a factor, an exact alias (`total`) and a level that one row alone has (`rare`)."""
    rng = np.random.default_rng(seed)
    a, b, c, e = rng.normal(size=(4, rows)) + rng.normal(size=rows) / 2
    g = rng.choice(["p", "q", "r"], rows)
    signal = 0.8 * a - 0.4 * b + 0.6 * (g == "q") + 0.3 * a * c
    return pd.DataFrame(
        {
            "y": signal + rng.normal(size=rows),
            "event": (signal + rng.logistic(size=rows) > 0).astype(int),
            "count": rng.poisson(np.exp(0.5 + signal / 3) * rng.gamma(3, 1 / 3, rows)),
            "a": a,
            "b": 1000 * b + 2e4,
            "c": c / 1000,
            "e": e,
            "total": a + e,
            "g": g,
            "rare": ["only", *rng.choice(["s", "t"], rows - 1)],
            "w": rng.uniform(0.5, 2, rows),
            "unit": rng.integers(20, size=rows),
            "day": rng.permutation(rows) // 4,
            "fold": np.arange(rows) % 4,
        },
        index=rng.permutation(rows) + 500,
    )


def noise_table(rows, terms, seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(terms, rows)) + rng.normal(size=rows) / 2
    return pd.DataFrame({"y": rng.normal(size=rows), **{f"x{j}": column for j, column in enumerate(columns)}})


def refitted_predictions(model, table, labels):
    """Out-of-fold predictions by the plainest route."""
    predictions = pd.Series(np.nan, table.index)
    for label in np.unique(labels):
        held = table[labels == label]
        predictions[held.index] = model(table[labels != label]).predict_values(held, lenient=True)
    return predictions
