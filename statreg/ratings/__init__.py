"""Rating tools: fair scores from few votes, and recommendations from like-minded raters."""

from statreg.ratings.recommending import Recommender, recommender
from statreg.ratings.scores import bayesian_average, wilson_interval

__all__ = ["Recommender", "bayesian_average", "recommender", "wilson_interval"]
