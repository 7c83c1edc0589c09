"""Daily sales of 1,115 stores, forecast for June and July 2015 from the calendar and planned promotions."""

import numpy as np

import statreg as sr
from benchmarks.acceptance.figures import equal, noted, under

FORMULA = "log(Sales) ~ 1 | Store:DayOfWeek:Promo + Store:year(Date) + day(Date) + month(Date)"


def run(folder):
    days = sr.read(folder / "rossmann_train.csv.gz", text="StateHoliday")
    # A day without sales has neither a log nor a percentage error.
    days = days[(days["Open"] == 1) & (days["Sales"] > 0)]
    early = days["Date"] < "2015-06-01"
    train, test = days[early], days[~early]
    fit = sr.lm(FORMULA, train)
    mean, median = fit.predict(test, scale="original"), np.exp(fit.predict(test))
    yield equal("Test days without a forecast", mean.isna().sum(), 0)
    yield under("RMSPE of the mean forecast", rmspe(mean, test["Sales"]), 0.135)
    yield noted("RMSPE of the median forecast", rmspe(median, test["Sales"]))


def rmspe(forecast, sales):
    return np.sqrt(np.mean((1 - forecast / sales) ** 2))
