# %% [markdown]
# # Getting started
#
# **On what kind of day is ozone high?** New York's ozone was measured through the summer of 1973, along with the
# temperature (°F), the wind (mph) and the sunlight (langleys). We fit a model, read it, check it, mend it and report
# it.

# %%
import statreg as sr

air = sr.dataset("airquality")
columns = ["Temp", "Wind", "Solar.R", "Ozone"]
sr.describe(air, columns=columns)

# %% [markdown]
# Any data frame would do, or the path of a file. Ozone, in parts per billion, is missing on 37 days and sunlight on 7.
# A model would drop those days and say so. We drop them here, which is sound if a gap does not depend on the ozone
# itself.

# %%
air = air.dropna()
sr.plot_pairs(air, columns)

# %% [markdown]
# ## Fit and read
#
# The bottom row shows ozone rising with heat and falling with wind. The formula is R's.

# %%
linear = sr.lm("Ozone ~ Temp + Wind + Solar.R", air)
linear.summary()

# %% [markdown]
# Each estimate compares days that are alike in the other terms: a day one degree warmer has 1.65 ppb more ozone, with
# 95% limits of 1.15 and 2.15. That reading holds only if the model does.
#
# ## Check

# %%
sr.check(linear)

# %%
linear.plot()

# %% [markdown]
# The plots agree with the findings. The residuals bend, they have a long upper tail, and some days are predicted to
# have negative ozone.
#
# ## Mend
#
# Ozone is positive and skewed, so we take the advice to fit a gamma model with a log link. Its effects multiply.

# %%
gamma = sr.glm("Ozone ~ Temp + Wind + Solar.R", air, family="gamma", link="log")
sr.check(gamma)

# %%
gamma.plot()

# %% [markdown]
# No check fails, though the cleanest days still scatter a little more than the model expects. Does it also predict days
# that it has not seen? `compare` scores both models on the same folds.

# %%
sr.compare({"linear": linear, "gamma": gamma})

# %% [markdown]
# Its error is 19.4 ppb against 21.6. That gap is just under twice its standard error, so the checks make the stronger
# case.
#
# ## Say what it means
#
# Exponentiated, the coefficients are ratios of mean ozone.

# %%
gamma.summary(exponentiate=True)

# %%
sr.curve(gamma, ["Temp", "Wind"]).plot()

# %% [markdown]
# The limits below are for the mean of all such days. Single days vary far more.

# %%
days = {"Temp": [70, 90], "Wind": [14, 5], "Solar.R": [200, 200]}
gamma.predict(days, interval="confidence").round(1)

# %% [markdown]
# ## Report
#
# A sentence for a paper, a table for LaTeX, and one web page with the estimates, checks and plots.

# %%
print(gamma.sentence("Temp", exponentiate=True))
sr.table({"Linear": linear, "Gamma": gamma}).save("ozone.tex")
print(sr.report(gamma, "ozone.html", title="Ozone in New York, summer 1973"))

# %% [markdown]
# ## Conclusion
#
# Ozone is high on hot, still, sunny days. It is 4.4% higher for each degree (limits 3.2% to 5.6%) and 6.4% lower for
# each mile an hour of wind (3.5% to 9.1%). A hot, still day averages about 83 ppb, and a mild, breezy one about 19.
# These are associations in 111 days of one summer.
