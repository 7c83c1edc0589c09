"""One simulated table that every model kind can be fitted to."""

import numpy as np
import pandas as pd


def contract_table(units=30, periods=8, seed=0):
    rng = np.random.default_rng(seed)
    n = units * periods
    unit = np.repeat(np.arange(units), periods)
    instrument, w = rng.normal(size=(2, n))
    x, z, g = 5 + instrument + rng.normal(size=n), rng.uniform(1, 9, n), rng.choice(["a", "b", "c"], n)
    signal = 0.5 * (x - 5) + np.sin(z / 2) + 0.6 * (g == "b") + rng.normal(0, 0.5, units)[unit]
    latent = signal + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "y": signal + rng.normal(size=n),
            "positive": rng.gamma(5, np.exp(signal / 2) / 5),
            "event": (latent > 0.5).astype(int),
            "count": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(4, 1 / 4, n)),
            "grade": pd.cut(latent, [-np.inf, -0.5, 1.5, np.inf], labels=["low", "middle", "high"]),
            "x": x,
            "z": z,
            "w": w,
            "instrument": instrument,
            "g": g,
            "weight": rng.uniform(0.5, 2, n),
            "unit": unit,
            "time": np.tile(np.arange(periods), units),
        },
        index=rng.permutation(n) + 1000,
    )
