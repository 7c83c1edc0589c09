import statreg as sr

INDEX = ("unit", "time")

KINDS = {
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
}
