import statreg as sr

KINDS = {
    "gam": lambda d: sr.gam('y ~ g + s(x) + s(z, by=g, bs="cr", k=5) + s(factor(unit), bs="re")', d, weights="weight"),
    "gam-poisson": lambda d: sr.gam('count ~ te(x, z, k=4) + s(w, bs="cc") + offset(w / 9)', d, family="poisson"),
    "loess": lambda d: sr.loess("y ~ x + z", d, weights="weight"),
}
