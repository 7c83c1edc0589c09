"""Curves through a year of daily temperatures, scored on a fixed shuffled hold-out."""

from sklearn.model_selection import train_test_split

import statreg as sr
from benchmarks.acceptance.figures import equal, noted, under

POLYNOMIAL_ERRORS = [222.653, 55.597, 38.106, 26.386, 26.067]


def run(folder):
    days = sr.read(folder / "tucson_tavg_2023.csv")
    days["day"] = (days["DATE"] - days["DATE"].min()).dt.days
    train, test = train_test_split(days, test_size=0.2, random_state=42)

    def test_error(fit):
        return ((test["TAVG"] - fit.predict(test)) ** 2).mean()

    for degree, target in enumerate(POLYNOMIAL_ERRORS, 1):
        yield equal(f"Test MSE, degree {degree}", test_error(sr.lm(f"TAVG ~ poly(day, {degree})", train)), target, 3)
    steps = sr.lm("TAVG ~ cut(day, c(-Inf, 100, 200, 300, Inf))", train)
    yield equal("Test MSE, steps", test_error(steps), 53.23, 2)

    bumps = sr.lm("TAVG ~ rbf(day, k)", train, context={"k": 10})
    tuning = sr.tune(bumps, {"k": range(5, 61, 5)})
    yield noted("Radial bases chosen on the training rows", tuning.best["k"])
    yield under("Test MSE, tuned radial bases", test_error(tuning.fit), 22)
