from sklearn.linear_model import LogisticRegression

import statreg as sr

# Shuffled folds follow the rows' order, so these fits take their folds from a column.
KINDS = {
    "lasso": lambda d: sr.lasso("y ~ x * g + poly(z, 3) + offset(w)", d, folds="time", weights="weight"),
    "ridge-poisson": lambda d: sr.ridge("count ~ x + g + yeo_johnson(z)", d, family="poisson", penalty=0.1),
    "elastic_net-logit": lambda d: sr.elastic_net("event ~ x + g + z", d, family="binomial", cluster="unit"),
    "pls": lambda d: sr.pls("y ~ x + g + winsorize(z) + impute(w, by = g)", d, folds="time"),
    "pcr": lambda d: sr.pcr("y ~ x + lump(g, 2) + minmax(z) + w", d, components=2),
    "learner": lambda d: sr.learner("y ~ x + g + z", d, "boosting", max_iter=10, max_bins=16),
    "learner-classes": lambda d: sr.learner("grade ~ x + g + z", d, LogisticRegression(tol=1e-10), scale=True),
}
