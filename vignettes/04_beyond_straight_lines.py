# %% [markdown]
# # Beyond straight lines
#
# **What is the normal temperature for each day of the year in New York?** We have the daily means (°F) at three
# airports in 2013. A curve through them should follow the season and ignore the weather.

# %%
import matplotlib.pyplot as plt

import statreg as sr

days = sr.dataset("nyc_temperature")
days["day"] = days["date"].dt.day_of_year
days["fortnight"] = (days["day"] - 1) // 14
days.head(3)

# %% [markdown]
# ## Ten curves
#
# The first five are linear models on a basis. LOESS and the GAM smooth, and the last three are ensembles of trees. BART
# needs the `bart` extra.

# %%
fits = {
    "polynomial": sr.lm("temp ~ poly(day, 4)", days),
    "steps": sr.lm("temp ~ cut(day, c(0, 61, 122, 183, 244, 305, 366))", days),
    "radial bases": sr.lm("temp ~ rbf(day, k)", days, context={"k": 12}),
    "piecewise cubics": sr.lm("temp ~ piecewise(day, c(91, 182, 273), degree = 3)", days),
    "sine wave": sr.lm("temp ~ fourier(day, 365)", days),
    "LOESS": sr.loess("temp ~ day", days, span=0.5),
    "GAM": sr.gam("temp ~ s(day)", days),
    "bagging": sr.learner("temp ~ day", days, "bagging", n_estimators=100),
    "boosting": sr.learner("temp ~ day", days, "boosting"),
    "BART": sr.learner("temp ~ day", days, "bart", trees=50, draws=100),
}
year = {"day": range(1, 365)}
figure, axes = plt.subplots(2, 5, figsize=(13, 5.5), sharex=True, sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes.flat, fits.items(), strict=True):
    ax.scatter(days["day"], days["temp"], s=3, color="lightgrey")
    ax.plot(year["day"], fit.predict(year), linewidth=1.2)
    ax.set(title=name, xlabel="Day of 2013", ylabel="°F")
    ax.label_outer()

# %% [markdown]
# ## Shuffled folds reward memory

# %%
shuffled = sr.compare(fits, folds=5)
shuffled

# %% [markdown]
# Bagging seems to predict a day to within 2.6°F from its number alone. But a held-out row's own day, at another
# airport, is usually among the training rows, and so are the days beside it. The trees are recalling the weather.
#
# ## Blocks of time
#
# Holding out whole fortnights, at all three airports, asks for days whose weather the model has not seen.

# %%
blocked = sr.compare(fits, folds=5, groups="fortnight")
blocked

# %%
errors = shuffled.tidy().merge(blocked.tidy(), on="model").set_index("model")
errors = errors.rename(columns={"rmse_x": "Shuffled rows", "rmse_y": "Whole fortnights"})
errors = errors[["Shuffled rows", "Whole fortnights"]].sort_values("Whole fortnights", ascending=False)
figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
errors.plot.barh(xlabel="Held-out RMSE (°F)", ylabel="", ax=ax)
legend = ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)

# %% [markdown]
# The order changes. Bagging's error more than triples, to 8.6°F, while that of the sine wave, with three coefficients,
# hardly moves. Twelve radial bases swing wildly where a fortnight is missing. With only 26 blocks the errors are large,
# so the sine wave's lead over the polynomial and the cubics may be luck.
#
# ## The folds decide the tuning too

# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, title, groups in zip(axes, errors.columns, [None, "fortnight"], strict=True):
    tuning = sr.tune(fits["radial bases"], {"k": [3, 4, 5, 6, 8, 10, 12, 15]}, folds=5, groups=groups)
    tuning.plot(ax=ax)
    ax.set_title(title)
    print(f"{title}: {tuning.best['k']} bases")

# %% [markdown]
# Shuffled folds ask for the most bases on offer, and blocks for four. The GAM's automatic smoothing is misled in the
# same way, because it takes the rows as independent. `check` notices.

# %%
sr.check(fits["GAM"])

# %% [markdown]
# ## The season, with honest limits
#
# We keep the sine wave, add the airport, and cluster the errors by fortnight.

# %%
season = sr.lm("temp ~ fourier(day, 365) + airport", days, cluster="fortnight")
normal = sr.curve(season, "day", at=year)
normal.plot().axes[0].scatter(days["day"], days["temp"], s=3, color="lightgrey", zorder=0)
table = normal.tidy()
extremes = table.loc[[table["estimate"].idxmin(), table["estimate"].idxmax()]]
extremes[["day", "estimate", "conf_low", "conf_high"]].round(1)

# %%
sr.emmeans(season, "airport").pairs()

# %% [markdown]
# ## Conclusion
#
# A sine wave describes the season as well as anything here. It runs from 33°F on 24 January to 78°F on 25 July, each
# known to about 2°F, and a single day typically lies 7°F from it. JFK is about a degree cooler than the other two
# airports. This is one year's season, and a climate normal would need many. The flexible models won only when the folds
# let them see the answer.
