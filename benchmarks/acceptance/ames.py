"""Several models of log sale price on the same ten folds."""

import statreg as sr
from benchmarks.acceptance.figures import equal, noted, under

SIZES = ["LotArea", "GrLivArea", "1stFlrSF"]


def term(column):
    name = f"`{column.name}`"
    if column.name in SIZES:
        return f"log({name})"
    if column.name == "MSSubClass":
        return f"factor({name})"
    if not column.hasnans:
        return name
    # In this file a missing category means that the house has none.
    return f'impute({name}, "None")' if column.dtype == "str" else f"impute({name})"


def run(folder):
    houses = sr.read(folder / "ames_train.csv")
    formula = "log(SalePrice) ~ " + " + ".join(term(houses[name]) for name in houses.columns.drop(["Id", "SalePrice"]))
    fits = {
        "ridge": sr.ridge(formula, houses),
        "lasso": sr.lasso(formula, houses),
        "boosting": sr.learner(formula, houses, "boosting"),
    }
    yield equal("Rows used", min(fit.nobs for fit in fits.values()), 1460)
    scores = sr.compare(fits, folds=10, n_jobs=-1).tidy()
    for row in scores.itertuples():
        yield noted(f"10-fold RMSE, {row.model}", row.rmse)
    yield under("10-fold RMSE, the best", scores["rmse"].min(), 0.135)
