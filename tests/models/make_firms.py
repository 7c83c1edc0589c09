"""Write tests/conformance/data/firms.csv: a simulated, unbalanced panel with gaps and missing values."""

import numpy as np
import pandas as pd

from tests.conformance.suite import FOLDER


def firms_table(firms=60, years=10):
    rng = np.random.default_rng(7)
    n = firms * years
    firm, year = np.repeat(np.arange(firms), years), np.tile(np.arange(years), firms)
    effect, (z1, z2, z3, w, shock) = rng.normal(size=firms)[firm], rng.normal(size=(5, n))
    x = 0.5 * effect + z1 + 0.6 * z2 + 0.5 * shock + rng.normal(size=n)
    kind = rng.choice(["a", "b", "c"], n)
    signal = 0.6 * x - 0.4 * w + 0.5 * (kind == "b") + effect + rng.normal(0, 0.5, years)[year]
    signal += rng.normal(0, 0.4, firms)[firm] * w + rng.normal(0, 0.8, 12)[firm // 5]
    latent = signal + rng.logistic(size=n)
    table = pd.DataFrame(
        {
            "firm": firm + 1,
            "year": year + 2001,
            "industry": np.char.add("i", (firm // 5 + 10).astype(str)),
            "size": rng.uniform(1, 9, firms)[firm],
            "kind": kind,
            "x": np.where(rng.random(n) < 0.03, np.nan, x),
            "x2": z3 - 0.5 * z1 + 0.4 * shock + rng.normal(size=n),
            "w": w,
            "z1": z1,
            "z2": np.where(rng.random(n) < 0.02, np.nan, z2),
            "z3": z3,
            "wt": rng.uniform(0.5, 3, n),
            "times": rng.integers(1, 4, n),
            "y": signal + shock * np.exp(w / 3),
            "event": (latent > 0).astype(int),
            "grade": np.digitize(latent, [-1.5, 0, 2]) + 1,
            "count": rng.poisson(np.exp(signal / 2 - 1) * rng.gamma(2, 0.5, n)),
            "cost": rng.gamma(4, np.exp(signal / 3)),
        }
    )
    return table[rng.random(n) < rng.uniform(0.6, 1.05, firms)[firm]].sample(frac=1, random_state=1)


if __name__ == "__main__":
    firms_table().to_csv(FOLDER / "data" / "firms.csv", index=False, float_format="%.5f")
