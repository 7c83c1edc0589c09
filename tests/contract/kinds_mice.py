import statreg as sr

# Each copy has its own response, and the same predictors.
KINDS = {"pooled": lambda d: sr.pool([sr.lm("y ~ x + g", d.assign(y=d.y + k * d.w)) for k in (-0.1, 0, 0.2)])}
