"""Link functions by name.

The commonest are written here: statsmodels' log link clips means below 2e-16, its logit's slope overflows to NaN,
its probit pays for scipy.stats on every call, its cloglog's derivatives go wrong past 4, and importing it costs more
than most fits. The rest are statsmodels'.
"""

import math
from functools import cache
from typing import Any, Protocol

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.protocols import IdentityLink, Link


class GlmLink(Link, Protocol):
    """statsmodels' interface: calling it takes means to the linear predictor."""

    def __call__(self, mean: Array) -> Array: ...

    def inverse_deriv2(self, z: Array) -> Array: ...


class Identity(IdentityLink):
    def __call__(self, mean: Array) -> Array:
        return mean

    def inverse_deriv2(self, z: Array) -> Array:
        return np.zeros_like(z)


class Log:
    def __call__(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))

    def inverse(self, z: Array) -> Array:
        return np.asarray(np.exp(z))

    inverse_deriv = inverse_deriv2 = inverse


class Logit:
    def __call__(self, mean: Array) -> Array:
        return np.asarray(special.logit(mean))

    def inverse(self, z: Array) -> Array:
        return np.asarray(special.expit(z))

    def inverse_deriv(self, z: Array) -> Array:
        odds = np.exp(-np.abs(z))
        return np.asarray(odds / (1 + odds) ** 2)

    def inverse_deriv2(self, z: Array) -> Array:
        return np.asarray(-self.inverse_deriv(z) * np.tanh(z / 2))


class Probit:
    def __call__(self, mean: Array) -> Array:
        return np.asarray(special.ndtri(mean))

    def inverse(self, z: Array) -> Array:
        return np.asarray(special.ndtr(z))

    def inverse_deriv(self, z: Array) -> Array:
        return np.asarray(np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi))

    def inverse_deriv2(self, z: Array) -> Array:
        return np.asarray(-z * self.inverse_deriv(z))


class CLogLog:
    def __call__(self, mean: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-mean)))

    def inverse(self, z: Array) -> Array:
        return np.asarray(-np.expm1(-_rate(z)))

    def inverse_deriv(self, z: Array) -> Array:
        return np.asarray(_rate(z) * np.exp(-_rate(z)))

    def inverse_deriv2(self, z: Array) -> Array:
        return np.asarray((1 - _rate(z)) * self.inverse_deriv(z))


def _rate(z: Array) -> Array:
    """Short of overflow, which would turn a derivative of zero into NaN."""
    return np.asarray(np.exp(np.minimum(z, 700)))


_OWN: dict[str, type[GlmLink]] = {
    "identity": Identity,
    "log": Log,
    "logit": Logit,
    "probit": Probit,
    "cloglog": CLogLog,
}
STATSMODELS_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
    "sqrt": "Sqrt",
}


@cache
def link_named(name: str) -> GlmLink:
    link: GlmLink = _OWN[name]() if name in _OWN else statsmodels_link(name)
    return link


def statsmodels_link(name: str) -> Any:
    from statsmodels.genmod.families import links

    return getattr(links, STATSMODELS_LINKS[name])()
