import statreg as sr

KINDS = {
    "glm-logit": lambda d: sr.glm("event ~ scale(x) * g + poly(z, 2)", d, family="binomial"),
    "glm-text-firth": lambda d: sr.glm('ifelse(y > 0, "up", "down") ~ x + g', d, family="binomial", method="firth"),
    "glm-poisson-clustered": lambda d: sr.glm("count ~ x + g + offset(w / 9)", d, family="poisson", cluster="unit"),
    "glm-gamma-weighted": lambda d: sr.glm("positive ~ x + g", d, family="gamma", link="log", weights="weight"),
    "glm-negative-binomial": lambda d: sr.glm("count ~ x + g", d, family="negative_binomial"),
    "glm-tweedie": lambda d: sr.glm("count ~ x + g", d, family="tweedie", power=1.4),
}
