"""Every model kind, as a function from the contract table to a fit whose formula reads `x`."""

from sklearn.linear_model import LogisticRegression

import statreg as sr

INDEX = ("unit", "time")

KINDS = {
    "lm": lambda d: sr.lm("y ~ scale(x) * g + poly(z, 2)", d),
    "lm-weighted-clustered": lambda d: sr.lm("log(positive) ~ x + g + offset(w)", d, weights="weight", cluster="unit"),
    "glm-logit": lambda d: sr.glm("event ~ scale(x) * g + poly(z, 2)", d, family="binomial"),
    "glm-text-firth": lambda d: sr.glm('ifelse(y > 0, "up", "down") ~ x + g', d, family="binomial", method="firth"),
    "glm-poisson-clustered": lambda d: sr.glm("count ~ x + g + offset(w / 9)", d, family="poisson", cluster="unit"),
    "glm-gamma-weighted": lambda d: sr.glm("positive ~ x + g", d, family="gamma", link="log", weights="weight"),
    "glm-negative-binomial": lambda d: sr.glm("count ~ x + g", d, family="negative_binomial"),
    "glm-tweedie": lambda d: sr.glm("count ~ x + g", d, family="tweedie", power=1.4),
    "lm-absorbed": lambda d: sr.lm("y ~ x + g | unit + time", d, weights="weight", cluster="unit"),
    "glm-absorbed": lambda d: sr.glm("count ~ x + g | unit + time", d, family="poisson"),
    "glm-conditional-logit": lambda d: sr.glm("event ~ x + g | unit", d, family="binomial"),
    "panel-within": lambda d: sr.panel("y ~ x + g", d, index=INDEX, effect="twoways", vcov="DK"),
    "panel-random": lambda d: sr.panel("y ~ scale(x) + g", d, index=INDEX, model="random"),
    "panel-pooling": lambda d: sr.panel("y ~ x + g", d, index=INDEX, model="pooling", cluster="unit"),
    "panel-fama-macbeth": lambda d: sr.panel("y ~ x + z", d, index=INDEX, model="fama_macbeth"),
    "iv": lambda d: sr.iv("y ~ x + g | instrument + g", d),
    "iv-absorbed": lambda d: sr.iv("y ~ g + [x ~ instrument + w] | unit", d, cluster="unit"),
    "iv-gmm": lambda d: sr.iv("y ~ g + [x ~ instrument + w]", d, method="gmm", weights="weight"),
    "rlm": lambda d: sr.rlm("y ~ x + g + poly(z, 2)", d),
    "rlm-ransac": lambda d: sr.rlm("y ~ x", d, method="ransac"),
    "rq": lambda d: sr.rq("y ~ x + z", d, tau=0.31),
    "rq-several": lambda d: sr.rq("y ~ x + z", d, tau=[0.31, 0.72]),
    "ordinal": lambda d: sr.ordinal("grade ~ scale(x) + g", d),
    "multinomial": lambda d: sr.multinomial("grade ~ x + g", d),
    "lmer": lambda d: sr.lmer("y ~ x + g + (1 | unit)", d),
    "gam": lambda d: sr.gam('y ~ g + s(x) + s(z, by=g, bs="cr", k=5) + s(factor(unit), bs="re")', d, weights="weight"),
    "gam-poisson": lambda d: sr.gam('count ~ te(x, z, k=4) + s(w, bs="cc") + offset(w / 9)', d, family="poisson"),
    "loess": lambda d: sr.loess("y ~ x + z", d, weights="weight"),
    # Shuffled folds follow the rows' order, so these fits take their folds from a column.
    "lasso": lambda d: sr.lasso("y ~ x * g + poly(z, 3) + offset(w)", d, folds="time", weights="weight"),
    "ridge-poisson": lambda d: sr.ridge("count ~ x + g + yeo_johnson(z)", d, family="poisson", penalty=0.1),
    "elastic_net-logit": lambda d: sr.elastic_net("event ~ x + g + z", d, family="binomial", cluster="unit"),
    "pls": lambda d: sr.pls("y ~ x + g + winsorize(z) + impute(w, by = g)", d, folds="time"),
    "pcr": lambda d: sr.pcr("y ~ x + lump(g, 2) + minmax(z) + w", d, components=2),
    "learner": lambda d: sr.learner("y ~ x + g + z", d, "boosting", max_iter=10, max_bins=16),
    "learner-classes": lambda d: sr.learner("grade ~ x + g + z", d, LogisticRegression(tol=1e-10), scale=True),
    # Each copy has its own response, and the same predictors.
    "pooled": lambda d: sr.pool([sr.lm("y ~ x + g", d.assign(y=d.y + k * d.w)) for k in (-0.1, 0, 0.2)]),
}
