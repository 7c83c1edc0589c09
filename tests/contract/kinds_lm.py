import statreg as sr

KINDS = {
    "lm": lambda d: sr.lm("y ~ scale(x) * g + poly(z, 2)", d),
    "lm-weighted-clustered": lambda d: sr.lm("log(positive) ~ x + g + offset(w)", d, weights="weight", cluster="unit"),
}
