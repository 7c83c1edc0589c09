"""A known sparse signal in a wide table with scattered blanks."""

import numpy as np

import statreg as sr
from benchmarks.acceptance.figures import equal, noted

STRONG = np.array([2.0, -2.0, 1.5, -1.5, 1.0, -1.0, 0.5, -0.5])
NOISE_SD = 1.0


def run(folder):
    table = sr.read(folder / "codetest_test.txt")
    numbers = table.select_dtypes("number")
    rng = np.random.default_rng(0)
    active = rng.choice(numbers.columns, len(STRONG), replace=False)
    truth = ((numbers - numbers.mean()) / numbers.std())[active].to_numpy()
    # A blank hides a real value, so the response gets a draw for it that no model can see.
    truth = np.where(np.isnan(truth), rng.normal(size=truth.shape), truth)
    table["y"] = truth @ STRONG + rng.normal(0, NOISE_SD, len(table))
    fit = sr.lasso("y ~ impute(.)", table, rule="1se")

    yield equal("Rows used", fit.nobs, 1000)
    effects = fit.tidy().set_index("term")["standardised"].drop("Intercept")
    names = [f"impute({name})" for name in active]
    largest = effects.abs().nlargest(len(STRONG)).index
    found = np.isin(names, largest) & (np.sign(effects[names]) == np.sign(STRONG))
    yield equal("Positive effects among the 8 largest, with their sign", found[STRONG > 0].sum(), 4)
    yield equal("Negative effects among the 8 largest, with their sign", found[STRONG < 0].sum(), 4)
    yield noted("Other columns kept", (effects.drop(names) != 0).sum())
    yield noted("Largest of their effects", effects.drop(names).abs().max())
