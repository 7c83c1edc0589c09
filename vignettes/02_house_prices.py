# %% [markdown]
# # House prices
#
# **Which features set a house's price, and what does a model that people can read lose to one that they cannot?** The
# data are sales in Ames, Iowa, from 2006 to 2010. We keep the ordinary ones, which leaves out foreclosures, sales
# within a family and unfinished houses.

# %%
import statreg as sr

houses = sr.dataset("ames").query("Sale_Condition == 'Normal'")
states = ["Very_Poor", "Poor", "Fair", "Below_Average", "Average", "Above_Average", "Good", "Very_Good", "Excellent"]
houses["Condition"] = houses["Overall_Cond"].map(states.index) + 1
sr.plot_density("log(Sale_Price) ~ Central_Air", houses)

# %% [markdown]
# On the log scale prices are nearly symmetric, and a coefficient is about a proportional change. Houses with central
# air sell for far more, but they are also newer and larger.
#
# ## Choose the terms
#
# Recursive feature elimination drops the weakest term again and again. Cross-validation then picks the smallest model
# within a standard error of the best. Terms are ranked by their tests, so their units do not matter.

# %%
formula = """log(Sale_Price) ~ log(Gr_Liv_Area) + log(Lot_Area) + I(Total_Bsmt_SF / 1000) + I(Bsmt_Unf_SF / 1000)
    + Year_Built + Year_Remod_Add + Condition + Garage_Cars + Fireplaces + Full_Bath + Half_Bath + Bedroom_AbvGr
    + Kitchen_AbvGr + TotRms_AbvGrd + Wood_Deck_SF + Open_Porch_SF + Central_Air + Lot_Config + Mo_Sold + Year_Sold
    + Latitude + Longitude"""
full = sr.lm(formula, houses)
selection = sr.rfe(full)
selection.plot()

# %%
selection

# %% [markdown]
# ## Honest t-tests
#
# Those p-values and limits allow for the search. To see why they must, shuffle the prices so that nothing predicts
# them, search again, and test the chosen formula as if it had been planned.

# %%
naive = honest = 0
for seed in range(20):
    noise = houses.assign(Sale_Price=houses["Sale_Price"].sample(frac=1, random_state=seed).to_numpy())
    search = sr.step(sr.lm(formula, noise), splits=10)
    naive += (sr.lm(search.formula, noise).tidy()["p_value"][1:] < 0.05).any()
    honest += (search.tidy()["p_value"][1:] < 0.05).any()
print(f"Of 20 searches in pure noise, {naive} find an effect by naive tests and {honest} by honest ones.")

# %% [markdown]
# The naive tests find an effect in most searches, where there is none to find.
#
# ## How large a hold-out?
#
# From here on we use the chosen formula as an ordinary model. Each share of the rows trains it 20 times, and the rest
# score it.

# %%
chosen = sr.lm(selection.formula, houses)
curve = sr.learning_curve(chosen, [0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95])
curve.plot()

# %%
curve

# %% [markdown]
# The error is near its floor of 0.12 once a fifth of the houses train, so more rows would not help this model. What a
# small hold-out costs is certainty: with 5% held out, the middle 80% of scores run from 0.104 to 0.130 by the luck of
# the split, five times as widely as with half. Cross-validation, which scores every row, avoids the choice.
#
# ## Test the residuals

# %%
for test in (sr.breusch_pagan, sr.normality, sr.reset):
    print(test(chosen), end="\n\n")

# %% [markdown]
# With 2,413 rows every test rejects. `check` also says how much each fault matters.

# %%
sr.check(chosen)

# %%
chosen.plot()

# %% [markdown]
# The file lists neighbours together, and neighbours share whatever the model leaves out. Errors clustered by
# neighbourhood allow for that and for the unequal variance. We ask for them on the selection, so that they allow for
# the search too.

# %%
clustered = selection.fit.with_vcov(cluster="Neighborhood")
sr.table({"Independent sales": selection.fit, "Clustered": clustered}, show="limits")

# %% [markdown]
# The limits are up to three times as wide, and fireplaces are no longer clearly an effect.
#
# ## Would a black box do better?
#
# Every model gets all the candidates and the same five folds. The elimination and the choice of each penalty are
# repeated inside each fold. The learners keep their defaults, but for a smaller forest. A Gaussian process takes time
# with the cube of the rows, so all of them use a sample of 1,000 houses.

# %%
sample = houses.sample(1000, random_state=0)
linear = sr.lm(formula, sample)
fits = {
    "least squares": linear,
    "RFE": sr.rfe(linear),
    "ridge": sr.ridge(formula, sample),
    "lasso": sr.lasso(formula, sample),
    "kernel ridge": sr.learner(formula, sample, "kernel_ridge"),
    "SVR": sr.learner(formula, sample, "svr"),
    "Gaussian process": sr.learner(formula, sample, "gaussian_process"),
    "forest": sr.learner(formula, sample, "random_forest", n_estimators=100),
    "network": sr.learner(formula, sample, "neural_network"),
}
comparison = sr.compare(fits, folds=5)
comparison

# %%
comparison.plot()

# %% [markdown]
# ## Conclusion
#
# Eleven features explain 90% of the variance in log price, and predict a sale to about 12%. Living area matters most:
# 10% more goes with a price about 5.7% higher. A step up in condition, or one more garage space, adds about 6%. At a
# given area, more bedrooms go with a lower price. These compare houses that are alike in the other terms, and are not
# the returns on a renovation.
#
# Shrinkage gains nothing with so many rows for each term. The network and the Gaussian process cut the error from 0.12
# to 0.11, in keeping with the curves that `check` found. Untuned, kernel ridge, SVR and the forest do no better than
# the linear model. So the short model gives up about one point of error, and can be read.
