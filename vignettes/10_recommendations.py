# %% [markdown]
# # Recommendations
#
# **Which films are best, and which should one viewer see next?** The data are 100,004 ratings, from half a star to
# five, by 671 users of MovieLens.

# %%
import numpy as np
import pandas as pd

import statreg as sr

ratings = sr.dataset("movielens_ratings")
titles = sr.dataset("movielens_movies").set_index("movieId")["title"]
train, test = sr.split(ratings, 0.2, stratify="factor(userId)")

films = train.assign(liked=train["rating"] >= 4).groupby("movieId")
films = films.agg(mean=("rating", "mean"), votes=("rating", "size"), likes=("liked", "sum")).join(titles)
perfect = films[films["mean"] == 5]
print(f"{len(perfect)} films have a perfect mean, and none of them has over {perfect['votes'].max()} votes.")

# %% [markdown]
# A fifth of each user's ratings is set aside.
#
# ## The best films
#
# Ranking by the mean rewards films that almost nobody saw. A Bayesian average adds some imaginary middling votes to
# each film. How many? A mixed model answers: the variance of votes within a film, over the variance between films.

# %%
spread = sr.lmer("rating ~ 1 + (1 | movieId)", train)
between, within = spread.variance_components()["variance"]
prior = {"prior_mean": spread.coef["Intercept"], "prior_count": within / between}
print(f"Add {prior['prior_count']:.1f} votes of {prior['prior_mean']:.2f} stars.")
films["bayesian"] = sr.ratings.bayesian_average(films["mean"], films["votes"], **prior)
films.nlargest(5, "bayesian")[["title", "votes", "mean", "bayesian"]].round(2)

# %%
axes = films.plot.scatter("votes", "mean", s=6, color="0.7", logx=True, label="mean")
axes = films.plot.scatter("votes", "bayesian", s=6, ax=axes, label="Bayesian average", ylabel="Stars")

# %% [markdown]
# Films with few votes are pulled to the middle, and the rest hardly move. For yes-or-no votes, the lower Wilson limit
# does the same job. Here a vote is yes at four stars or more.

# %%
films["surely_liked"] = sr.ratings.wilson_interval(films["likes"], films["votes"])["conf_low"]
films.nlargest(5, "surely_liked")[["title", "votes", "likes", "surely_liked"]].round(2)

# %% [markdown]
# ## The best films for one viewer
#
# The recommender starts from how generous the user is and how well liked the film is. It then adds how the `k` most
# similar users felt about that film. Cross-validation chooses `k`, where zero means no neighbours.

# %%
columns = {"user": "userId", "item": "movieId", "rating": "rating"}
model = sr.ratings.recommender(train, **columns)
print(f"k = {model.k}, with a cross-validated RMSE of {model.rmse:.3f}")
figure = model.plot()

# %% [markdown]
# The hold-out shows what each step is worth. A film with no training votes gets the middling value.

# %%
predictions = {
    "overall mean": train["rating"].mean(),
    "film's mean": test["movieId"].map(films["mean"]).fillna(prior["prior_mean"]),
    "Bayesian average": test["movieId"].map(films["bayesian"]).fillna(prior["prior_mean"]),
    "biases": sr.ratings.recommender(train, **columns, k=0).predict(test),
    "neighbours": model.predict(test),
}
squares = pd.DataFrame({name: (test["rating"] - values) ** 2 for name, values in predictions.items()})
np.sqrt(squares.mean()).round(3).to_frame("RMSE")

# %% [markdown]
# The last step is small. Is it real? Each user's errors are related, so the paired test is clustered by user.

# %%
gain = sr.lm("biases - neighbours ~ 1", squares, cluster=test["userId"])
print(gain.sentence("Intercept"))

# %% [markdown]
# It is. Here are one user's favourites, and then the best films that the user has not rated in the training rows.
# `min_ratings` keeps out those of which too little is known.

# %%
user = 15
train[train["userId"] == user].nlargest(5, "rating").join(titles, on="movieId")[["title", "rating"]]

# %%
model.recommend(user, n=5, min_ratings=20).join(titles, on="movieId").round(2)

# %%
model.similar_users(user, n=3).round(2)

# %% [markdown]
# The same model finds films that are liked by the same people. It knows nothing of titles or genres, yet for *Star
# Wars* it finds the sequels.

# %%
star_wars = titles.index[titles == "Star Wars: Episode IV - A New Hope"].item()
model.similar_items(star_wars, n=5).join(titles, on="movieId").round(2)

# %% [markdown]
# ## Conclusion
#
# *The Shawshank Redemption* and *The Godfather* lead by either fair ranking. In predicting one viewer's rating, the
# error falls from 1.05 stars to 0.88 once we know how generous the viewer is and how well liked the film. Neighbours
# take it to 0.87: a real gain, but a small one. These scores cover only films that people chose to rate, so they do not
# show how a viewer would like one picked for them.
