"""Exponential families: statsmodels' variances, deviances and likelihoods, under R's conventions.

A subclass overrides statsmodels only where that clips a value it should not, or slows the commonest fits.
"""

import math
import numbers
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, listing
from statreg.core.options import one_of
from statreg.solvers.deviances import (
    TINY,
    binomial_deviances,
    log_ratio,
    relative_entropy,
    solvable,
    tally,
    weighted_sum,
)
from statreg.solvers.links import GlmLink, link_named, statsmodels_link


class Linearised(NamedTuple):
    """For each row, before prior weights: its mean, working weight, working residual and deviance."""

    mean: Array
    weights: Array
    residuals: Array
    deviances: Array


@dataclass(frozen=True)
class Family:
    """A distribution and a link, as plain data. Make one with `family_named`.

    With `newton`, working weights are the observed information and not the expected. Only a search sets it.
    """

    name: str
    link_name: str
    newton: bool = field(default=False, kw_only=True)

    # The first link is the default.
    links: ClassVar[tuple[str, ...]] = ("identity", "log", "inverse", "sqrt")
    statsmodels_name: ClassVar[str] = "Gaussian"
    outcome: ClassVar[str] = "continuous"
    # Means lie strictly between these bounds; a response may lie on one only if `reaches_bounds`.
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    @property
    def link(self) -> GlmLink:
        return link_named(self.link_name)

    @property
    def reaches_bounds(self) -> bool:
        return self.outcome != "continuous"

    @property
    def has_edge(self) -> bool:
        """Whether some values of the predictor give no valid mean."""
        return self.link_name in ("identity", "sqrt", "inverse", "inverse_squared") or (
            self.link_name,
            self.outcome,
        ) == ("log", "binary")

    @property
    def fixed_dispersion(self) -> bool:
        return self.outcome != "continuous" and not self.name.startswith("quasi")

    @property
    def has_likelihood(self) -> bool:
        return not self.name.startswith("quasi")

    @property
    def extra_parameters(self) -> int:
        """Those that AIC counts beside the coefficients."""
        return int(not self.fixed_dispersion)

    @property
    def suits_newton(self) -> bool:
        """Whether the observed information is positive in every row, and differs from the expected."""
        return False

    def overdispersion(self, mean: Array) -> Array | float:
        """By how much the power of the mean at which the variance grows exceeds 1."""
        return 0.0

    def to_statsmodels(self, **options: float) -> Any:
        from statsmodels.genmod import families

        return getattr(families, self.statsmodels_name)(statsmodels_link(self.link_name), check_link=False, **options)

    @cached_property
    def _library(self) -> Any:
        return self.to_statsmodels()

    def variance(self, mean: Array) -> Array:
        return np.asarray(self._library.variance(mean))

    def deviances(self, response: Array, mean: Array) -> Array:
        """Each row's deviance, before its prior weight."""
        return np.asarray(self._library.resid_dev(response, mean) ** 2)

    def start(self, response: Array, weights: Array | None) -> Array:
        """Means near the response at which the link is finite."""
        if self.link_name == "identity" and not self.reaches_bounds:
            return response
        if self.link_name == "inverse" and self.bounds[0] < 0 and response.all():
            return response
        typical = float(np.abs(response).mean()) or 1.0
        return np.maximum(response, 0) + 0.1 * typical

    def linearise(self, response: Array, predictor: Array) -> Linearised:
        """The deviance is NaN where the predictor gives no valid mean."""
        mean = self.link.inverse(predictor)
        if self.link_name == "log" and self.bounds == (0, math.inf):
            return self._linearise_logged(response, mean)
        slope = mean if self.link_name == "log" else self.link.inverse_deriv(predictor)
        deviances = self.deviances(response, mean)
        valid = (mean > self.bounds[0]) & (mean < self.bounds[1])
        deviances[~(valid & (predictor > 0) if self.link_name == "sqrt" else valid)] = np.nan
        return Linearised(mean, slope * (slope / self.variance(mean)), (response - mean) / slope, deviances)

    def _linearise_logged(self, response: Array, mean: Array) -> Linearised:
        """Under the log link, where a mean may sink towards zero."""
        extreme = mean.min(initial=1) < TINY or mean.max(initial=1) > 1 / TINY
        if extreme:
            mean = np.clip(mean, TINY, 1 / TINY)
        variance = self.variance(mean)
        weights, scores = mean, response - mean
        if variance is not mean:
            ratio = mean / variance
            weights, scores = mean * ratio, scores * ratio
        if self.newton:
            weights = weights + scores * self.overdispersion(mean)
        typical = np.array([response.sum() / response.size + TINY])
        weights, residuals = solvable(weights, scores, float((typical * typical / self.variance(typical))[0]))
        deviances = self.deviances(response, mean)
        if extreme:
            # Finite, so that a step which goes this far is halved without being taken for a boundary.
            deviances[((mean == TINY) & (response > 0)) | (mean == 1 / TINY)] = 1 / TINY
        return Linearised(mean, weights, residuals, deviances)

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        """As in R: weights count as repeats, and the dispersion is the mean deviance."""
        dispersion = 1.0 if self.fixed_dispersion else deviance / (len(mean) if weights is None else weights.sum())
        return weighted_sum(self._library.loglike_obs(response, mean, scale=dispersion), weights)


@dataclass(frozen=True)
class Gaussian(Family):
    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def deviances(self, response: Array, mean: Array) -> Array:
        return np.asarray((response - mean) ** 2)

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        """Here weights are inverse variances."""
        log_weights = 0.0 if weights is None else np.log(weights).sum()
        return float(0.5 * (log_weights - len(mean) * (np.log(2 * math.pi * deviance / len(mean)) + 1)))


@dataclass(frozen=True)
class Binomial(Family):
    """The response is a proportion, and the prior weights hold the trials."""

    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    statsmodels_name = "Binomial"
    outcome = "binary"
    bounds = (0.0, 1.0)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def deviances(self, response: Array, mean: Array) -> Array:
        return binomial_deviances(response, mean, 1 - mean)

    def start(self, response: Array, weights: Array | None) -> Array:
        trials = 1.0 if weights is None else np.clip(weights, 1, 1e6)
        return np.asarray((trials * response + 0.5) / (trials + 1))

    def linearise(self, response: Array, predictor: Array) -> Linearised:
        if self.link_name in ("log", "identity"):
            return super().linearise(response, predictor)
        mean, rest = self._tails(predictor)
        gaps = response * rest - (1 - response) * mean
        if self.link_name == "logit":
            scores, weights = gaps, mean * rest
        else:
            slope = np.maximum(self.link.inverse_deriv(predictor), TINY)
            ratio = slope / (mean * rest)
            scores, weights = gaps * ratio, slope * ratio
        return Linearised(mean, *solvable(weights, scores, 1.0), binomial_deviances(response, mean, rest))

    def _tails(self, predictor: Array) -> tuple[Array, Array]:
        """The chances of success and of failure, each accurate however small it is."""
        if self.link_name == "logit":
            odds = np.exp(np.clip(predictor, -345, 345))
            rest = 1 / (1 + odds)
            return odds * rest, rest
        if self.link_name == "cloglog":
            hazard = np.exp(predictor)
            mean, rest = -np.expm1(-hazard), np.exp(-hazard)
        else:
            mean, rest = self.link.inverse(predictor), self.link.inverse(-predictor)
        return np.maximum(mean, TINY), np.maximum(rest, TINY)

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        """Without `trials`, the weights are the trials."""
        mixed = np.flatnonzero(response * (1 - response))
        if not len(mixed):
            return -deviance / 2
        if weights is None:
            return math.nan
        share, size = response[mixed], (weights if trials is None else trials)[mixed]
        successes, failures = size * share, size * (1 - share)
        ways = -np.log1p(size) - special.betaln(successes + 1, failures + 1)
        saturated = ways + successes * np.log(share) + failures * np.log1p(-share)
        return weighted_sum(saturated, weights[mixed] / size) - deviance / 2


@dataclass(frozen=True)
class Poisson(Family):
    links = ("log", "identity", "sqrt")
    statsmodels_name = "Poisson"
    outcome = "count"
    bounds = (0.0, math.inf)

    def variance(self, mean: Array) -> Array:
        return mean

    def deviances(self, response: Array, mean: Array) -> Array:
        return np.asarray(2 * (relative_entropy(response, mean) - (response - mean)))

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        counts, repeats = tally(response, weights)
        return (
            weighted_sum(special.xlogy(counts, counts) - counts - special.gammaln(counts + 1), repeats) - deviance / 2
        )


@dataclass(frozen=True)
class Gamma(Family):
    links = ("inverse", "log", "identity", "sqrt")
    statsmodels_name = "Gamma"
    bounds = (0.0, math.inf)

    @property
    def suits_newton(self) -> bool:
        return self.link_name == "log"

    def overdispersion(self, mean: Array) -> Array | float:
        return 1.0

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * mean)

    def deviances(self, response: Array, mean: Array) -> Array:
        """statsmodels clips the ratio at 2e-16, which very skewed responses fall below."""
        ratio = response / mean
        return np.asarray(2 * (ratio - 1 - np.log(ratio)))

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        total = len(mean) if weights is None else weights.sum()
        shape = total / np.float64(deviance)
        constant = shape * np.log(shape) - shape - special.gammaln(shape) - 0.5
        return float(total * constant) - weighted_sum(np.log(response), weights)


@dataclass(frozen=True)
class InverseGaussian(Family):
    links = ("inverse_squared", "inverse", "log", "identity")
    statsmodels_name = "InverseGaussian"
    bounds = (0.0, math.inf)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """The variance is mean + mean² / theta. `maximum_likelihood` estimates theta unless it is `known`."""

    theta: float = 1.0
    known: bool = False

    links = ("log", "identity", "sqrt")
    statsmodels_name = "NegativeBinomial"
    outcome = "count"
    bounds = (0.0, math.inf)

    @property
    def extra_parameters(self) -> int:
        return int(not self.known)

    @property
    def suits_newton(self) -> bool:
        return self.link_name == "log"

    def overdispersion(self, mean: Array) -> Array | float:
        return np.asarray(mean / (mean + self.theta))

    def to_statsmodels(self, **options: float) -> Any:
        return super().to_statsmodels(alpha=1 / self.theta)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean + mean * mean / self.theta)

    def deviances(self, response: Array, mean: Array) -> Array:
        """statsmodels' form loses its digits as theta grows."""
        spread = (response + self.theta) * log_ratio(response, mean, self.theta)
        return np.asarray(2 * (relative_entropy(response, mean) - spread))

    def log_likelihood(
        self, response: Array, mean: Array, weights: Array | None, deviance: float, trials: Array | None = None
    ) -> float:
        (counts, repeats), theta = tally(response, weights), self.theta
        ways = -np.log(counts + theta) - special.betaln(counts + 1, theta)
        saturated = ways + special.xlogy(counts, counts / (counts + theta)) - theta * np.log1p(counts / theta)
        return weighted_sum(saturated, repeats) - deviance / 2


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is dispersion × mean ^ power."""

    power: float = 1.5

    links = ("log", "identity", "sqrt", "inverse")
    statsmodels_name = "Tweedie"
    bounds = (0.0, math.inf)

    @property
    def reaches_bounds(self) -> bool:
        return self.power < 2

    @property
    def has_likelihood(self) -> bool:
        return False

    @property
    def suits_newton(self) -> bool:
        return self.link_name == "log" and 1 < self.power <= 2

    def overdispersion(self, mean: Array) -> Array | float:
        return self.power - 1

    def to_statsmodels(self, **options: float) -> Any:
        return super().to_statsmodels(var_power=self.power)


FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}
_R_SPELLINGS = {"Gamma": "gamma", "inverse.gaussian": "inverse_gaussian", "1/mu^2": "inverse_squared"}


def family_named(name: str, link: str | None = None, power: float | None = None, theta: float | None = None) -> Family:
    """Check a user's options and make their family."""
    name = one_of("family", _R_SPELLINGS.get(str(name), name), FAMILIES)
    kind = FAMILIES[name]
    link = kind.links[0] if link is None else _R_SPELLINGS.get(str(link), link)
    if link not in kind.links:
        raise OptionError(f"The {name} family has no link={link!r}. Use one of {listing(kind.links)}.")
    for option, value, owner in (("power", power, "tweedie"), ("theta", theta, "negative_binomial")):
        if value is not None and name != owner:
            raise OptionError(f'{option} applies only to family="{owner}".')
    if kind is Tweedie:
        if not (isinstance(power, numbers.Real) and 1 <= float(power) < math.inf):
            raise OptionError("The tweedie family needs power= of at least 1; between 1 and 2 it allows exact zeros.")
        return Tweedie(name, link, float(power))
    if theta is None:
        return kind(name, link)
    if not (isinstance(theta, numbers.Real) and 0 < float(theta) < math.inf):
        raise OptionError(f"theta must be a positive number, not {theta!r}. Leave it out to estimate it.")
    return NegativeBinomial(name, link, float(theta), known=True)
