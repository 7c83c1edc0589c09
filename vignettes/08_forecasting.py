# %% [markdown]
# # Forecasting daily demand
#
# **How many people will enter Chicago's Clark and Lake station on each day of the next six weeks?** That far ahead the
# weather and yesterday's count are unknown, so a forecast has little but the calendar. We set a regression on the
# calendar beside a random forest.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from pandas.tseries.holiday import USFederalHolidayCalendar

import statreg as sr

days = sr.dataset("chicago_ridership")
holidays = USFederalHolidayCalendar().holidays("2001", "2017", return_name=True)
date = days["date"].dt
days["special"] = days["date"].map(holidays).replace({"Birthday of Martin Luther King, Jr.": "King's Birthday"})
days.loc[days["special"].shift(1) == "Thanksgiving Day", "special"] = "Day after Thanksgiving"
days["special"] = days["special"].fillna("Ordinary")
days["weekend"] = date.day_of_week >= 5
days["year_end"] = (date.month == 12) & (date.day >= 24) | (date.day_of_year <= 2)
# 52 weeks back is the same day of the week.
days["last_year"] = days["ridership"].shift(364)

train, test = sr.split(days[days["date"] >= "2010-01-01"], time="date", horizon=42)
figure, axes = plt.subplots(figsize=(10, 3), layout="constrained")
axes.set(ylabel="Thousands of riders")
lines = axes.plot("date", "ridership", data=train.tail(730), linewidth=0.7)

# %% [markdown]
# The station serves offices: weekends have about a third of a weekday's riders, and holidays cut deep. The models learn
# from 2010 on, and the last six weeks are set aside.
#
# ## Models
#
# Calendar effects multiply, so the regression has a log link. Weekends get their own trend and seasons. The forest gets
# the same facts, and finds the shapes itself. Most of its columns mark rare holidays, so each split may look at all of
# them. Two naive forecasts show what the models add.

# %%
calendar = sr.glm(
    """ridership ~ factor(weekday(date)) + relevel(special, "Ordinary") + year_end
    + date + factor(month(date)) + as.numeric(weekend):(date + ns(yday(date), 4))""",
    train,
    family="quasipoisson",
    vcov="HAC",
)
forest = sr.learner(
    "ridership ~ weekday(date) + special + year_end + date + yday(date)", train, "random_forest", max_features=1.0
)
fits = {
    "calendar": calendar,
    "forest": forest,
    "weekday's mean": sr.lm("ridership ~ factor(weekday(date))", train),
    "same day last year": sr.lm("ridership ~ 0 + offset(last_year)", train),
}

# %% [markdown]
# ## A backtest
#
# Shuffled folds would let a model see the days on each side of the one that it predicts. With `time=`, each of nine
# folds trains on the past alone and forecasts the next 42 days, which together cover a year.

# %%
backtest = {"folds": 9, "time": "date", "horizon": 42}
comparison = sr.compare(fits, **backtest)
comparison

# %%
figure = comparison.plot()

# %% [markdown]
# Both models have under half the error of either naive forecast. The forest misses by about 900 riders a day and
# the regression by 1,100, a gap of a little over twice its standard error. The regression's worst days show what it
# lacks.

# %%
past = train.assign(forecast=sr.cv(calendar, **backtest).predictions).dropna(subset="forecast")
past["ratio"] = past["ridership"] / past["forecast"]
worst = (past["ridership"] - past["forecast"]).abs().nlargest(5).index
past.loc[worst, ["date", "ridership", "forecast"]].round({"forecast": 1})

# %% [markdown]
# Three are the days before Christmas and Thanksgiving, when people leave early. The other two are crowded weekend days,
# in March and October, that a list of the city's events might have foreseen.
#
# What the regression offers in return is an account of its forecast, with limits. These allow for the likeness of
# neighbouring days, through `vcov="HAC"`. Christmas and New Year's Day also bear the `year_end` effect.

# %%
workday = {"weekend": False, "year_end": False, "date": "2016-06-15"}
holiday_ratios = sr.emmeans(calendar, "special", at=workday).pairs(control="Ordinary")
figure = holiday_ratios.plot()

# %% [markdown]
# ## The last six weeks
#
# A forecast needs a range. Limits for the mean would be far too narrow, so the band comes from the backtest: the middle
# 90% of its ratios of observed to forecast, for weekdays and weekends apart.

# %%
limits = past.groupby("weekend")["ratio"].quantile([0.05, 0.95]).unstack()
forecast = calendar.predict(test)
low, high = (forecast * test["weekend"].map(limits[share]) for share in limits)
print(f"The band holds {test['ridership'].between(low, high).sum()} of {len(test)} days.")

figure, axes = plt.subplots(figsize=(10, 3.5), layout="constrained")
axes.set(ylabel="Thousands of riders")
axes.fill_between(test["date"], low, high, alpha=0.2)
axes.plot(test["date"], forecast, label="calendar, with 90% band")
axes.plot(test["date"], forest.predict(test), label="forest")
axes.plot(test["date"], test["ridership"], "k.", label="observed")
legend = figure.legend(loc="outside upper center", ncols=3, frameon=False)

# %%
scores = {name: sr.evaluate(fit, test) for name, fit in fits.items()}
pd.DataFrame({name: {"RMSE": one.rmse, "RMSPE": one.rmspe} for name, one in scores.items()}).T.round(2)

# %% [markdown]
# ## Conclusion
#
# Six weeks ahead, the calendar alone forecasts a day to within about 1,000 riders, where a weekday has over 20,000. The
# forest is the more accurate, in the backtest and again in the last six weeks. The regression is close behind and can
# say why: Thanksgiving keeps a sixth of the riders, and Columbus Day five sixths.
#
# The last six weeks hold no holiday, and in them even last year's count beats the regression. One window would have
# misled us; the backtest over a whole year is the better guide.
