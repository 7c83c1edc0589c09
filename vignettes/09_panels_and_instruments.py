# %% [markdown]
# # Panels and instruments
#
# **If cigarettes cost 10% more, how many fewer are sold?** The data follow 48 US states from 1985 to 1995. With sales
# and price both in logs, the slope is the elasticity.

# %%
import matplotlib.pyplot as plt
import numpy as np

import statreg as sr

raw = sr.dataset("cigarettes")
# Money is adjusted for inflation, and sales and income are for each person.
states = raw[["state", "year"]].assign(
    packs=raw["packpc"],
    price=raw["avgprs"] / raw["cpi"],
    income=raw["income"] / raw["pop"] / raw["cpi"],
    excise=raw["tax"] / raw["cpi"],
    sales_tax=(raw["taxs"] - raw["tax"]) / raw["cpi"],
)
figure, panels = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
for axes, column, label in zip(panels, ["price", "packs"], ["Real price, cents", "Packs a person"], strict=True):
    lines = states.pivot(index="year", columns="state", values=column)
    lines.plot(ax=axes, color="tab:blue", alpha=0.4, lw=0.8, legend=False, ylabel=label)

# %% [markdown]
# ## Comparing each state with itself
#
# States differ in lasting ways, and smoking fell everywhere for reasons beside price. A pooled regression credits price
# with both. The within model absorbs an effect for each state and each year, and so asks whether sales fell most where
# price rose most. A state's years are not independent, so errors are clustered by state.

# %%
demand, index = "log(packs) ~ log(price) + log(income)", ("state", "year")
pooled = sr.lm(demand, states, cluster="state")
within = sr.panel(demand, states, index=index, effect="twoways", cluster="state")
fits = {"Pooled": pooled, "Within": within, "Within, unclustered": within.with_vcov("classical")}
sr.table(fits, drop="Intercept", statistics=["nobs"])

# %% [markdown]
# The elasticity shrinks from −1.12 to −0.77. Without clustering its error would look a quarter smaller than it is.
#
# Random effects would use the differences between states too, but only if those are unrelated to price and income.
# Hausman's test casts doubt on that, so we keep the within model.

# %%
dated = demand + " + factor(year)"
sr.hausman(*(sr.panel(dated, states, index=index, model=model, cluster="state") for model in ("within", "random")))

# %% [markdown]
# ## Price is not set at random
#
# Sellers can raise prices where demand is strong, which would hide part of the effect. An instrument moves price
# without otherwise touching demand, and taxes are the usual candidates. There are two: the excise on cigarettes, and
# the part of the price that is general sales tax. The brackets say what is instrumented by what, and the effects follow
# the bar.


# %%
def instrumented(instruments):
    return sr.iv(f"log(packs) ~ log(income) + [log(price) ~ {instruments}] | state + year", states, cluster="state")


both = instrumented("excise + sales_tax")
both.summary()

# %% [markdown]
# The three tests ask, in turn:
#
# - Do taxes move prices? Strongly: the F statistic is over 200, where 10 is the usual bar.
# - Does instrumenting change the answer? Yes, by the Wu-Hausman test: if the taxes are valid, demand is more elastic.
# - Do the two taxes agree? Hansen's J finds no conflict. It could not notice if both were flawed in the same way.

# %%
fits = {"Within": within, "Both taxes": both, "Excise": instrumented("excise"), "Sales tax": instrumented("sales_tax")}
sr.table(fits, keep="log(price)", show="limits", statistics=["nobs"])

# %% [markdown]
# ## Over ten years
#
# Habits change slowly, so the response may grow with time. Taking each state's change from 1985 to 1995 removes its
# lasting traits just as absorbing them did, and leaves 48 independent rows.

# %%
logged = states.assign(**{name: np.log(states[name]) for name in ("packs", "price", "income")})
by_year = logged.set_index(["year", "state"])
changes = by_year.loc[1995] - by_year.loc[1985]
choices = {"Both taxes": "excise + sales_tax", "Excise": "excise", "Sales tax": "sales_tax"}
decade = {name: sr.iv(f"packs ~ income + [price ~ {taxes}]", changes, vcov="HC1") for name, taxes in choices.items()}
sr.table(decade, keep="price", show="limits", statistics=["nobs"])

# %%
print(f"Hansen's J: p = {decade['Both taxes'].diagnostics()['p_value'].iloc[-1]:.3f}")
axes = changes.plot.scatter("price", "packs", xlabel="Change in log price", ylabel="Change in log packs")
ends = changes["price"].agg(["min", "max"])
for name in ("Excise", "Sales tax"):
    axes.plot(ends, decade[name].predict({"price": ends, "income": changes["income"].mean()}), label=name)
legend = axes.legend(title="Instrument")

# %% [markdown]
# Now the taxes disagree, so at least one is suspect. The excise is the likelier: a state that turns against smoking may
# both raise it and smoke less. A general sales tax is set for other reasons.
#
# ## Conclusion
#
# The sales tax, the more credible instrument, gives an elasticity of −0.84 in the yearly panel (limits −1.09 to −0.59)
# and −0.94 over the decade. A price 10% higher thus cuts sales by about 8%. The excise gives more, −1.04 and −1.34, and
# may be crediting price with a change of attitude. These are sales within a state: some of the fall may be purchases
# that moved across its border, and not smoking that stopped.
