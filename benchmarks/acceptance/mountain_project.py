"""The Bayesian average of a climbing route's stars, from its grade, place and logged ascents."""

import statreg as sr
from benchmarks.acceptance.figures import at_most, noted

NUMBERS = """impute(grade) + log(Length) + log(`Num Tickers`) + log(`Num Ticks` / `Num Tickers`) + `Area Latitude`
    + `Area Longitude` + impute(`Lead Ratio`) + impute(`OS Ratio`) + log(impute(`Repeat Sender Ratio`))
    + log(impute(`Mean Attempts To RP`))"""
TERMS = f"{NUMBERS} + `Route Type` + is.na(Risk)"
LETTERS = {"a": 0, "a/b": 0.5, "-": 0.5, "b": 1, "b/c": 1.5, "": 1.5, "c": 2, "c/d": 2.5, "+": 2.5, "d": 3}


def grades(rating):
    """Steps up the Yosemite scale, which has one for each number to 5.9 and four for each from 5.10."""
    parts = rating.str.extract(r"^5\.(\d+)(.*)$")
    number, letter = parts[0].astype(float), parts[1].map(LETTERS)
    return (number + (letter - 1.5) / 4).where(number < 10, 10 + 4 * (number - 10) + letter)


def run(folder):
    routes = sr.read(folder / "mountain_project_routes.csv.gz")
    routes = routes.query("`SP/MP` == 'SP' and `Route Type` in ['Trad', 'Sport'] and `Num Tickers` >= 5")
    # A route with no rating has -1 stars.
    routes = routes[routes["Avg Stars"] >= 0]
    routes = routes.assign(
        grade=grades(routes["Rating"]), stars=sr.ratings.bayesian_average(routes["Avg Stars"], routes["Num Tickers"])
    )
    linear, curved = sr.lm(f"stars ~ {TERMS}", routes), sr.lm(f"stars ~ quadratic({TERMS})", routes)
    yield noted("Routes", linear.nobs)
    yield noted("5-fold RMSE, the mean", sr.cv(linear.update(". ~ 1"), 5).rmse)
    yield at_most("5-fold RMSE, linear", sr.cv(linear, 5).rmse, 0.345)
    yield noted("5-fold RMSE, linear, over ten shuffles", sr.cv(linear, 5, repeats=10).rmse)
    yield at_most("5-fold RMSE, quadratic", sr.cv(curved, 5).rmse, 0.316)
    yield noted("5-fold RMSE, quadratic, crags kept whole", sr.cv(curved, 5, groups="Location").rmse)
