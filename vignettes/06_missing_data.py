# %% [markdown]
# # Missing data
#
# Only a biopsy shows whether liver disease has reached cirrhosis. **Which blood and urine tests point to it?** The Mayo
# Clinic followed 418 patients with primary biliary cholangitis, but only the 312 who joined its drug trial had the full
# set of tests. This analysis keeps them all, by multiple imputation.

# %%
import numpy as np

import statreg as sr

pbc = sr.dataset("pbc")
# Imputation is linear, so skewed measurements go on the scale that the model will use.
patients = pbc[["age", "sex", "edema", "hepato", "albumin", "platelet", "protime"]].assign(
    log2_bilirubin=np.log2(pbc["bili"]),
    log2_copper=np.log2(pbc["copper"]),
    log2_cholesterol=np.log2(pbc["chol"]),
    cirrhosis=pbc["stage"].eq(4).astype(float).mask(pbc["stage"].isna()),
)
gaps = sr.missingness(patients)
gaps

# %%
figure = gaps.plot("matrix")

# %% [markdown]
# The gaps come in a block: the last 106 patients were outside the trial. Little's test rejects the idea that the
# complete rows are a random sample, and a table shows one way in which they differ: they are about three years younger.

# %%
is_complete = patients.notna().all(axis=1)
sr.describe(patients.assign(complete=is_complete), by="complete", columns=["age", "albumin", "cirrhosis"], tests=True)

# %% [markdown]
# ## Dropping the incomplete rows
#
# By default a model leaves out any row with a gap. Here that is a third of the patients, so statreg warns.

# %%
formula = "cirrhosis ~ age + albumin + I(platelet / 100) + protime + log2_bilirubin + log2_copper + log2_cholesterol"
complete = sr.glm(formula, patients, family="binomial")

# %% [markdown]
# ## Imputing them
#
# `mice` fills the gaps 30 times over, each time with fresh random draws. It is given the response too: without it, the
# filled values would be unrelated to cirrhosis and would dilute their effects. Sex, oedema and an enlarged liver
# (`hepato`) are not in the model, but help to predict what is missing.

# %%
imputed = sr.mice(patients, m=30, seed=1)
imputed

# %%
figure = imputed.plot("trace", columns=["log2_copper", "log2_cholesterol"])

# %%
figure = imputed.plot("density", columns=["log2_copper", "log2_cholesterol"])

# %% [markdown]
# The chains mix with no trend, and the imputed values have the range and shape of the observed ones. Passed in place of
# a table, the imputations give one pooled fit.

# %%
pooled = sr.glm(formula, imputed, family="binomial")
sr.table({"Complete rows": complete, "Imputed": pooled}, exponentiate=True, drop="Intercept")

# %%
before, after = (fit.tidy().set_index("term").drop("Intercept") for fit in (complete, pooled))
after[["fmi"]].assign(error_ratio=after["std_error"] / before["std_error"]).round(2)

# %% [markdown]
# The odds ratios move little, but age, albumin, platelets and clotting time (`protime`) have errors about a fifth
# smaller, because 140 patients' measurements are no longer thrown away. Cholesterol gains nothing: imputation cannot
# supply what was never measured, and `fmi`, the fraction of missing information, is highest there.
#
# Effects and tests pool in the same way. Here is the chance of cirrhosis by albumin, with the other tests at their
# means.

# %%
figure = sr.curve(pooled, "albumin").plot()

# %% [markdown]
# ## An interaction needs its own imputation
#
# Does copper matter more at some levels of bilirubin? The draws above assumed not, and would flatten any such effect.
# statreg refuses to fit it to them.

# %%
crossed = formula + " + log2_bilirubin:log2_copper"
try:
    sr.glm(crossed, imputed, family="binomial")
except sr.StatregError as error:
    print(error)

# %%
compatible = sr.mice(patients, m=20, model=crossed, family="binomial", seed=1)
interacting = sr.glm(crossed, compatible, family="binomial")
print(interacting.sentence("log2_bilirubin:log2_copper", exponentiate=True))
figure = sr.curve(interacting, ["log2_copper", "log2_bilirubin"], at={"log2_bilirubin": [-1, 3]}).plot()

# %% [markdown]
# Copper goes with cirrhosis where bilirubin is low, and not where it is high.
#
# ## What if the gaps are not at random?
#
# All of this assumes that unmeasured patients resemble measured ones with the same other results. The data cannot test
# that, but we can see how much rests on it. Suppose that in patients with cirrhosis the unmeasured copper was really
# half, or double, what was imputed.


# %%
def refit_with_copper(doublings):
    shift = doublings * (patients["log2_copper"].isna() & patients["cirrhosis"].eq(1))
    tables = [table.assign(log2_copper=table["log2_copper"] + shift) for table in imputed.completed]
    return sr.pool([sr.glm(formula, table, family="binomial") for table in tables])


scenarios = {"Half": refit_with_copper(-1), "As imputed": pooled, "Double": refit_with_copper(1)}
sr.table(scenarios, exponentiate=True, drop="Intercept")

# %% [markdown]
# ## Conclusion
#
# Low albumin, high bilirubin, slow clotting and low cholesterol each point to cirrhosis, given the other tests. One
# more g/dl of albumin goes with 0.28 times the odds, and a doubling of bilirubin with about 1.5 times. Age matters too,
# which the complete rows were too few to show. All five hold in each scenario.
#
# Copper is unsettled. Its odds ratio runs from 0.9 to 1.5 with what we assume of the unmeasured patients, and its
# interaction with bilirubin is a lead for another study.
