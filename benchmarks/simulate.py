"""Data for the benchmarks: mixed units, non-zero means, correlated columns and uneven factors."""

import numpy as np
import pandas as pd

SIZES = {"200 rows": 200, "20k rows": 20_000, "1M rows": 1_000_000}


def regression_table(rows, numbers, levels=(), *, seed=0, text=False):
    """Columns x0, x1, ..., factors f0, f1, ..., and the responses y, event and count."""
    rng = np.random.default_rng(seed)
    shared, signal, columns = rng.normal(size=rows), np.zeros(rows), {}
    for j in range(numbers):
        standard = 0.5 * shared + rng.normal(size=rows)
        signal += rng.normal() * standard / np.sqrt(numbers)
        columns[f"x{j}"] = (standard + rng.uniform(1, 8)) * 10 ** rng.uniform(-2, 3)
    for j, count in enumerate(levels):
        shares = rng.uniform(1, 4, count)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        signal += rng.normal(0, 0.3, count)[codes]
        factor = pd.Categorical.from_codes(codes, [f"level{i:05}" for i in range(count)])
        columns[f"f{j}"] = pd.Series(factor).astype("str") if text else factor
    responses = {
        "y": 10 + signal + rng.normal(size=rows),
        "event": (signal + rng.logistic(size=rows) > 0.5).astype(float),
        "count": rng.poisson(np.exp(0.5 + signal / 2)).astype(float),
    }
    return pd.DataFrame(responses | columns)


def right_side(numbers, levels=()):
    return " + ".join([*(f"x{j}" for j in range(numbers)), *(f"f{j}" for j in range(len(levels)))])
