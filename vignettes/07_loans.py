# %% [markdown]
# # Loans
#
# Lending Club graded each loan from A to G and set its rate to match. **Can an investor do better than to pick at
# random within a grade?** These are 9,857 loans from the first quarter of 2016. A loan is *bad* if it had been charged
# off, was in default or was at least three weeks late when the file was made. The others were paid off or up to date.

# %%
import numpy as np

import statreg as sr

loans = sr.dataset("lending_club")
loans = loans.assign(grade=loans["sub_grade"].str[0], bad=loans["Class"] == "bad")
train, test = sr.split(loans, 0.3, stratify="bad", seed=1)
train.groupby("grade").agg(loans=("bad", "size"), rate=("int_rate", "mean"), bad=("bad", "mean")).round(3)

# %% [markdown]
# The file has no dates, so the hold-out is random. With dates, `time=` would give the sterner test of later loans.
#
# ## The chance of going bad
#
# The rate already holds the lender's view of the risk. Do the borrower's income, use of credit and recent inquiries add
# to it? The models are compared on the training rows alone.

# %%
formula = (
    "bad ~ log(int_rate) + term + verification_status + log1p(annual_inc) + log(funded_amnt) + revol_util + all_util"
    " + inq_last_6mths + inq_last_12m + open_il_12m + delinq_2yrs"
)
fits = {
    "rate alone": sr.glm("bad ~ log(int_rate)", train, family="binomial"),
    "logit": sr.glm(formula, train, family="binomial"),
    "boosting": sr.learner(formula, train, "boosting"),
}
sr.compare(fits, folds=5)

# %%
risk = fits["logit"]
figure = risk.plot("coefficients", per_sd=True, exponentiate=True)

# %% [markdown]
# The logit is best, but its lead over the rate alone is within the noise, and boosting is worse than both. The rate
# dwarfs every other term. Now the hold-out.

# %%
scores = sr.evaluate(risk, test)
scores

# %%
figure = scores.plot()

# %% [markdown]
# An AUC of 0.75 means that a bad loan is ranked riskier than a good one three times in four. The probabilities are also
# calibrated: in each tenth of the loans, the limits of the observed share cover the prediction. That matters, because
# they are about to be multiplied by money.
#
# ## A threshold
#
# The accuracy of 95% and F1 of zero above say the same thing: no loan is more likely bad than good, so a threshold of
# 0.5 flags none. A better one is chosen on cross-validated predictions for the training rows, and then tested.

# %%
choices = sr.cv(risk).thresholds()
threshold = choices.nlargest(1, "f1")["threshold"].item()
axes = choices.plot(x="threshold", y=["precision", "recall", "f1"], xlim=(0, 0.3))
axes.axvline(threshold, color="grey", linestyle="--")
scores.thresholds(at=threshold).round(3)

# %% [markdown]
# Flagging 13% of the loans catches 39% of the bad ones, though only 15% of those flagged go bad. F1 knows nothing of
# what a mistake costs, or that risky loans pay more. An investor should rank by return.
#
# ## Expected return
#
# This file does not say what was repaid, so recovery cannot be estimated from it, nor a return checked against cash.
# We score one year instead, on an **assumption**: a good loan earns its rate, and a bad one loses half of the sum lent.
# Which loans went bad is real. The manual's acceptance study models recovery on older, finished loans,
# and checks the ranking against their payments.


# %%
def ranked(fit, loss):
    """The hold-out's returns in percent, with the better half of each grade picked."""
    chance = fit.predict(test)
    expected = (1 - chance) * test["int_rate"] - chance * loss
    picked = expected.groupby(test["grade"]).rank(pct=True) > 0.5
    return test.assign(expected=expected, scored=np.where(test["bad"], -loss, test["int_rate"]), picked=picked)


returns = ranked(risk, loss=50)
returns.groupby("picked")[["int_rate", "bad", "expected", "scored"]].mean().round(3)

# %%
by_grade = sr.lm("scored ~ grade * picked", returns, vcov="HC3")
figure = sr.emmeans(by_grade, "grade", by="picked").plot()

# %% [markdown]
# The picked half scores higher in every grade from A to F, though from D on the limits are wide. In G, with 23 loans,
# it scores lower. Absorbing the grade gives one figure for the gain, which we repeat for other losses and for the
# simpler model.


# %%
def gain(fit, loss):
    return sr.lm("scored ~ picked | grade", ranked(fit, loss), vcov="HC3")


gains = {f"Loss {loss}%": gain(risk, loss) for loss in (30, 50, 90)}
gains["Rate alone, 50%"] = gain(fits["rate alone"], 50)
sr.table(gains, show="limits", statistics=["nobs"])

# %% [markdown]
# ## Conclusion
#
# Yes, modestly. The better half of each grade paid 1.1 points more interest and yet went bad less often, 4.4% against
# 6.1%. It scored 2.3 points more than the other half (limits 1.2 to 3.3), close to the 2.1 that the model expected, and
# the gain changes little with the assumed loss. Over half of it needs only the rate. These are young loans, of which
# more will go bad, so the scores rank them but overstate what they will earn.
