"""A fit's residuals on the scales that tests and plots need, whatever the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array, Rows, sum_of_squares
from statreg.core.errors import FitError, UnsupportedError
from statreg.core.protocols import Fit, fit_within, require_fit
from statreg.core.training import Training, WorkingProblem

KNOWN_DISPERSION = ("binomial", "poisson", "negative_binomial")


@dataclass(frozen=True, eq=False)
class Residuals:
    fit: Fit
    training: Training

    @property
    def count(self) -> int:
        return len(self.training.fitted)

    @property
    def family(self) -> str:
        return "gaussian" if self.fit.family is None else self.fit.family.name

    @property
    def link_name(self) -> str:
        return "identity" if self.fit.family is None else self.fit.family.link_name

    @property
    def working(self) -> WorkingProblem | None:
        return self.training.working

    @property
    def is_generalised(self) -> bool:
        """Whether the variance, or the scale on which terms add up, depends on the mean."""
        return self.working is not None and (self.family, self.link_name) != ("gaussian", "identity")

    @property
    def is_ordinary(self) -> bool:
        """Whether the residuals are a projection on the design's own columns: no penalty, instrument or absorbing."""
        working = self.working
        return (
            working is not None
            and "mean" in self.fit.assumptions
            and working.design is self.training.design
            and working.parameters == len(working.conditioner.kept)
        )

    @cached_property
    def term_columns(self) -> dict[str, Array]:
        """Where each term lies in the training design, which may go without the formula's intercept."""
        encoder, design = self.fit.encoder, self.training.design
        shift = int(encoder.terms.intercept and not design.intercept)
        columns = {term: np.array(own, dtype=int) - shift for term, own in encoder.term_columns.items()}
        return {term: own for term, own in columns.items() if len(own) and own.max() < design.width}

    @cached_property
    def is_zero_one(self) -> bool:
        response, trials = self.training.response, self.training.weights
        return bool(((response == 0) | (response == 1)).all()) and (
            trials is None or self.fit.outcome != "binary" or bool((trials == 1).all())
        )

    @cached_property
    def values(self) -> Array:
        """On the linear predictor's scale."""
        if self.working is not None and (self.is_generalised or self.is_ordinary):
            return self.working.residuals
        return np.asarray(self.training.response - self.training.fitted)

    @property
    def weights(self) -> Array | None:
        """The inverse variances of `values`, up to the dispersion."""
        return self.working.weights if self.working is not None and self.is_generalised else self.training.weights

    @cached_property
    def pearson(self) -> Array:
        scaled = self.values if self.weights is None else self.values * np.sqrt(self.weights)
        # A falling link turns the working residuals' signs.
        return np.copysign(scaled, self.training.response - self.training.fitted) if self.is_generalised else scaled

    @cached_property
    def influence(self) -> dict[str, Array] | None:
        try:
            return None if self.working is None else self.fit.row_influence()
        except UnsupportedError:
            return None

    @cached_property
    def standardised(self) -> Array:
        """With a variance near 1. NaN for a row that is fitted exactly."""
        if self.influence is not None:
            return self.influence["std_resid"]
        return np.asarray(self.pearson / np.sqrt(sum_of_squares(self.pearson) / self.df))

    @cached_property
    def df(self) -> float:
        return float(self.fit.statistics.get("df_resid", self.count - 1))

    @cached_property
    def is_exact(self) -> bool:
        """Whether nothing but rounding error is left to examine."""
        training = self.training
        left = sum_of_squares(training.response - training.fitted)
        return not (self.df > 0 and left > 1e-27 * sum_of_squares(training.fitted))

    def predictor(self, rows: Rows = slice(None)) -> Array:
        """The fitted values, on the link's scale if there is one."""
        if not self.is_generalised:
            return self.training.fitted[rows]
        generalised: Any = self.fit
        return np.asarray(generalised.link(self.training.fitted[rows]))

    def probabilities(self, rows: Rows = slice(None)) -> tuple[Array, Array] | None:
        """P(Y < y) and P(Y ≤ y) under the fitted distribution; None where the family names no distribution."""
        response, mean = self.training.response[rows], self.training.fitted[rows]
        weights = 1.0 if self.training.weights is None else self.training.weights[rows]
        if self.family == "gamma":
            shape = weights / self.fit.statistics["dispersion"]
            below = special.gammainc(shape, shape * response / mean)
            return below, below
        if self.family == "binomial" and self.is_zero_one:
            return response * (1 - mean), 1 - mean + response * mean
        counts = response * weights if self.family == "binomial" else response
        if self.family not in KNOWN_DISPERSION or np.abs(counts - np.rint(counts)).max() > 1e-6:
            return None

        def up_to(count: Array) -> Array:
            if self.family == "binomial":
                inside = np.where(count >= weights, 1.0, special.betainc(weights - count, count + 1, 1 - mean))
            elif self.family == "poisson":
                inside = special.pdtr(count, mean)
            else:
                theta = self.fit.statistics["theta"]
                inside = special.betainc(theta, count + 1, theta / (theta + mean))
            return np.where(count < 0, 0.0, inside)

        return up_to(np.rint(counts) - 1), up_to(np.rint(counts))

    def quantile_residuals(self) -> Array | None:
        """Dunn and Smyth's randomised quantile residuals: standard normal under the model, even for 0/1 data."""
        bounds = self.probabilities() if self.is_generalised else None
        if bounds is None:
            return None
        # A stream of its own: data simulated from seed 0 must not meet the same uniforms again here.
        share = np.random.default_rng([0, 1996]).random(self.count)
        return np.asarray(special.ndtri(np.clip(bounds[0] + share * (bounds[1] - bounds[0]), 1e-16, 1 - 1e-16)))


def plain_fits(fit: Any, tool: str) -> list[Fit]:
    """The fits that have residuals of their own: a selection's chosen one, or one for each imputation."""
    return list(require_fit(fit_within(fit), tool).parts)


def residuals_of(fit: Any, tool: str) -> Residuals:
    fit, *others = plain_fits(fit, tool)
    if others:
        raise UnsupportedError(
            f"{tool} takes one set of residuals, and a pooled fit has one for each imputation. Give it one of "
            "fit.fits, or use sr.check(fit)."
        )
    training = fit.rows(tool)
    if fit.outcome == "categories":
        raise UnsupportedError(f"{tool} needs residuals, and a model of categories ({fit.title}) has none.")
    return Residuals(fit, training)


def residuals_to_test(fit: Any, tool: str, *assumptions: str, instead: str = "") -> Residuals:
    """The residuals of a fit that makes these assumptions, and has some error left to test them on."""
    residuals = residuals_of(fit, tool)
    fit = residuals.fit
    if not fit.assumptions.issuperset(assumptions):
        advice = instead or "sr.check(fit) runs the tests that apply."
        raise UnsupportedError(f"{tool} does not apply to this model ({fit.title}). {advice}")
    if residuals.is_exact:
        raise FitError(f"{tool} has no residuals to test: the fit is exact.")
    return residuals


def sample_rows(count: int, most: int) -> Rows:
    """All rows, or the same random `most` of them every time, in order."""
    if count <= most:
        return slice(None)
    # One row from each of `most` equal runs: as good as a simple random sample, without a sort.
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng([0, count]).integers(edges[:-1], edges[1:])
