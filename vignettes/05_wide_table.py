# %% [markdown]
# # A wide, messy table
#
# **Can the yield of a drug's manufacture be predicted, and from which measurements?** There are 176 runs and 57
# predictors: 12 describe the raw material, and 45 the process (Kuhn and Johnson, 2013). With three rows for each
# column, the danger is to fit noise.

# %%
import statreg as sr

runs = sr.dataset("chem_proc_yield")
gaps = sr.missingness(runs)
print(f"{runs.isna().any(axis=1).sum()} runs have a gap, though only {runs.isna().to_numpy().mean():.0%} of cells do.")
gaps.plot()

# %% [markdown]
# Dropping incomplete rows would cost one run in seven, most of them at the two ends of the file.
#
# ## Collinear pairs

# %%
sr.plot_correlations(runs, method="spearman")

# %%
pairs = sr.correlate(runs)
pairs.query("flag == 'near-duplicate'").round(2)

# %% [markdown]
# The raw material's measurements rise together, and three pairs are near copies. A model can hardly tell such columns
# apart.
#
# ## Pearson against Spearman
#
# Pearson's correlation follows the values and Spearman's only their order. Where they part, a few rows are at work.

# %%
pairs["gap"] = (pairs["pearson"] - pairs["spearman"]).abs()
pairs.nlargest(5, "gap").round(2)

# %%
sr.plot_pairs(runs, ["man_proc_25", "man_proc_26", "man_proc_31"])

# %% [markdown]
# One run reads zero where all the others read far above it, which turns weak and even negative relations into
# correlations near 1. That looks like a blank typed as zero. We treat a zero as missing in any column that has just
# one, and whose other values lie over ten standard deviations above it.

# %%
nonzero = runs.mask(runs == 0)
suspect = runs.columns[((runs == 0).sum() == 1) & (nonzero.mean() > 10 * nonzero.std())]
runs[suspect] = nonzero[suspect]
print(", ".join(suspect))
sr.plot_pairs(runs, ["man_proc_25", "man_proc_26", "man_proc_31"])

# %% [markdown]
# ## A lasso
#
# Runs with the same raw-material readings share a batch, and are not independent. `cluster` keeps each batch within one
# fold. `impute(.)` fills each predictor with its median, which each fold learns again.

# %%
runs["batch"] = runs.groupby(list(runs.filter(like="bio_"))).ngroup()
formula = "yield ~ impute(.) - batch"
lasso = sr.lasso(formula, runs, cluster="batch", rule="1se")
lasso.summary()

# %%
lasso.plot()

# %% [markdown]
# The penalty is the largest within one standard error of the best, which keeps the list short.
#
# ## Nested cross-validation
#
# The error on that path helped to choose the penalty, so it cannot also judge it. `cv` and `compare` choose the penalty
# again inside each of their own folds.

# %%
least_squares = sr.lm(formula, runs)
fits = {
    "lasso, 1 SE": lasso,
    "lasso, least error": sr.lasso(formula, runs, cluster="batch"),
    "least squares": least_squares,
    "mean": sr.lm("yield ~ 1", runs),
}
print(f"On its own rows, least squares has an R² of {least_squares.glance()['r_squared']:.2f}.")
sr.compare(fits)

# %% [markdown]
# The warning finds what no pair could show: `man_proc_21` is exactly `man_proc_17` less `man_proc_13`. Least squares
# fits its own rows well and predicts badly. The two lassos differ by no more than noise.

# %%
nested = sr.cv(lasso)
print(f"The lasso's held-out R² is {nested.r_squared:.2f}.")
nested.plot()

# %% [markdown]
# ## Save it, and predict to a file
#
# To rehearse real use, we fit on four fifths of the batches and write the rest to a file without their yields. The
# saved model holds its coefficients and medians, and no rows.

# %%
past, new = sr.split(runs, 0.2, groups="batch")
sr.lasso(formula, past, cluster="batch", rule="1se").save("yield.statreg")
new.drop(columns=["yield", "batch"]).to_csv("new_runs.csv", index=False)

# %%
model = sr.load("yield.statreg")
model.predict("new_runs.csv").to_csv("predictions.csv", index=False)
predictions = sr.read("predictions.csv")
print(f"{len(predictions)} predictions for {len(new)} runs, of which {new.isna().any(axis=1).sum()} have a gap.")
predictions.head(3)

# %% [markdown]
# From a shell, `statreg predict yield.statreg new_runs.csv` does the same.
#
# ## Conclusion
#
# Yield can be predicted to about 1.2 points in a batch that the model has not seen, against 1.9 for the mean and 1.5
# for least squares. Six process measurements are enough, led by `man_proc_32` and `man_proc_09`, and none of the raw
# material's is kept. A lasso picks one of several correlated columns, so these are good predictors, and not proof of
# what to change in the plant.
