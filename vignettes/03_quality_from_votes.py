# %% [markdown]
# # Predicting quality from votes
#
# **How much of a film's standing can be told from its genre, its age and its audience, without reading one rating?**
# The data are 100,004 ratings of 9,066 films by 671 users of MovieLens (Harper and Konstan, 2015).

# %%
import matplotlib.pyplot as plt

import statreg as sr

ratings = sr.dataset("movielens_ratings")
ratings["activity"] = ratings.groupby("userId")["rating"].transform("size")
ratings["rated"] = ratings["date"].dt.year + ratings["date"].dt.day_of_year / 366
audience = ratings.groupby("movieId").agg(
    stars=("rating", "mean"),
    votes=("rating", "size"),
    activity=("activity", "median"),  # How many films its typical voter has rated.
    rated=("rated", "mean"),  # When it was rated.
    spread=("rated", "std"),  # Over how many years; missing for a single vote.
)
films = sr.dataset("movielens_movies").set_index("movieId").join(audience)
genres = ["Action", "Animation", "Children", "Comedy", "Crime", "Documentary", "Drama", "Horror", "Thriller"]
films = films.join(films["genres"].str.get_dummies("|")[genres])
films.nlargest(3, "stars")[["title", "stars", "votes"]]

# %% [markdown]
# ## A response worth predicting
#
# The best mean ratings belong to films that hardly anyone saw. A Bayesian average adds a few votes of the overall mean
# to each film, so a high score must be earned. We add five.

# %%
films["quality"] = sr.ratings.bayesian_average(films["stars"], films["votes"], prior_count=5)
films.nlargest(3, "quality")[["title", "stars", "votes", "quality"]].round(2)

# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, score, title in zip(axes, ["stars", "quality"], ["Mean rating", "Bayesian average"], strict=True):
    ax.scatter(films["votes"], films[score], s=4, alpha=0.3)
    ax.set(xscale="log", xlabel="Votes", ylabel="Stars", title=title)

# %% [markdown]
# ## What carries information?
#
# Mutual information ranks each term alone, and sees a relation of any shape.

# %%
kinds = " + ".join(genres)
plain = sr.lm(f"quality ~ votes + activity + rated + impute(year) + impute(spread) + {kinds}", films)
sr.mutual_information(plain).round(3)

# %% [markdown]
# `votes` leads by far, but partly by construction: few votes hold the score near the mean, and allow it only a few
# values. Information about a response's spread does not help to predict its mean, so we let cross-validation judge.
#
# ## Tune the preprocessing
#
# A third of the films have no `spread`, and `votes` and `activity` are very skewed. Imputation and scaling are part of
# the formula, so each fold learns them again and they can be tuned like anything else.

# %%
template = (
    'quality ~ rescale(votes, "{scaler}") + rescale(activity, "{scaler}") + rated + impute(year)'
    " + impute(spread, {fill}) + " + kinds
)
choices = {"scaler": ["standard", "quantile", "yeo_johnson"], "fill": ["'mean'", "'median'", 0]}
tuning = sr.tune(plain, choices, formula=template, folds=5)
tuning

# %% [markdown]
# Plain standardising wins, and the fill hardly matters. The scalers that remove skew do harm here: they squeeze the
# long tail of `votes`, where the best films lie.
#
# ## Interactions
#
# `quadratic` adds every square and every product of two terms. Forward selection then takes them one at a time while
# BIC falls, and never takes a product before its parts.

# %%
numbers = 'scale(votes) + scale(activity) + scale(rated) + scale(impute(year)) + scale(impute(spread, "mean"))'
formula = f"quality ~ quadratic({numbers} + {kinds})"
quadratic = sr.lm(formula, films)
forward = sr.step(quadratic, direction="forward", criterion="bic")
print(f"{len(forward.terms)} of {len(forward.terms) + len(forward.dropped)} terms were chosen.")
forward.plot()

# %% [markdown]
# The first interaction to enter is easier to see than to read. The curves are from the model with every term.

# %%
sr.curve(quadratic, ["year", "rated"], at={"year": range(1930, 2001), "rated": [2001, 2015]}).plot()

# %% [markdown]
# Older films score higher, perhaps because only the good ones are still watched. A film of 2000 does better when it is
# rated fifteen years on.
#
# ## Select, shrink or resist?
#
# PLS and the elastic net keep the terms and shrink them. Huber's regression gives less weight to films far from the
# fit. Every choice, from the scaler to the penalty, is made again inside each fold.

# %%
fits = {
    "mean": plain.update(". ~ 1"),
    "tuned, no interactions": tuning,
    "quadratic": quadratic,
    "forward selection": forward,
    "PLS": sr.pls(formula, films, folds=5),
    "elastic net": sr.elastic_net(formula, films, folds=5),
    "Huber": sr.rlm(formula, films),
}
comparison = sr.compare(fits, folds=5)
comparison

# %%
validation = sr.cv(quadratic, folds=5)
print(f"Held-out R² is {validation.r_squared:.2f}.")
validation.plot()

# %% [markdown]
# The plain model gives each genre's difference in stars, among films that are alike in the other terms.

# %%
plain.plot("coefficients", terms=genres)

# %% [markdown]
# ## Conclusion
#
# About a third of the variance in quality can be predicted: the error falls from 0.316 stars to 0.257. Much-rated and
# older films score higher, as do documentaries, animations and dramas; action and children's films score lower.
# Interactions give a quarter of the gain. How they are fitted hardly matters with 9,066 films, and forward selection
# loses little with 41 of the 110 terms.
#
# Part of this success is built in, since only a film with many votes can score far from the mean. The model also
# overshoots for the most-rated films, and one prediction passes five stars.
