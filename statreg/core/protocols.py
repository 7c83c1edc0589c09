"""What tools may know about a model. They read these, and never ask what kind of model they hold."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, OptionError, UnsupportedError, warn
from statreg.core.estimates import Estimates
from statreg.core.training import RowCounts, Training, WorkingProblem

if TYPE_CHECKING:
    from statreg.formula.encoder import Encoder


class Link(Protocol):
    """The part of a statsmodels link that prediction needs."""

    def inverse(self, z: Array) -> Array: ...

    def inverse_deriv(self, z: Array) -> Array: ...


class IdentityLink:
    def inverse(self, z: Array) -> Array:
        return z

    def inverse_deriv(self, z: Array) -> Array:
        return np.ones_like(z)


class GlmFamily(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def link_name(self) -> str: ...

    @property
    def fixed_dispersion(self) -> bool: ...


class Spec(Protocol):
    """The frozen recipe: formula and options, no data."""

    @property
    def formula(self) -> str: ...

    @property
    def weights(self) -> str | None: ...

    @property
    def context(self) -> Mapping[str, Any]: ...

    @property
    def grouping(self) -> str | None:
        """Terms whose groups a resampling must keep whole: clusters, panel units or random effects."""

    def fit(self, data: pd.DataFrame, like: "Fit | None" = None) -> "Fit":
        """With `like`, knots, scaling and levels stay that fit's, so that each coefficient means the same."""

    def with_options(self, **changes: Any) -> Self: ...


class Fit(Protocol):
    @property
    def spec(self) -> Spec: ...

    @property
    def encoder(self) -> "Encoder": ...

    @property
    def counts(self) -> RowCounts: ...

    @property
    def statistics(self) -> Mapping[str, float]: ...

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings raised while fitting."""

    @property
    def title(self) -> str: ...

    @property
    def outcome(self) -> str:
        """What is predicted: "continuous", "count", "binary" (a probability) or "categories" (one for each level)."""

    @property
    def assumptions(self) -> frozenset[str]:
        """What `check` may test on the residuals: any of "mean", "variance", "normality" and "independence"."""

    @property
    def family(self) -> GlmFamily | None:
        """Of a GLM, which may be penalised or additive."""

    @property
    def response_levels(self) -> tuple[str, ...] | None:
        """Of a response that is not numbers."""

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The factors whose effects are not among the coefficients."""

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is nothing but least squares on its training design, which tools can refit by shortcuts."""

    @property
    def is_bias_corrected(self) -> bool:
        """Whether the estimates were moved off the likelihood's maximum, so that its ratios give no test."""

    @property
    def chosen(self) -> Any:
        """The fit itself or, if a search made it, the same model without the memory of that search."""

    @property
    def searched(self) -> bool:
        """Whether the response chose the terms, so that the plain p-values are too small."""

    @property
    def parts(self) -> tuple[Any, ...]:
        """The single fits within: one for each imputation or quantile, or else the fit itself."""

    @property
    def is_pooled(self) -> bool: ...

    def row_influence(self) -> dict[str, Array] | None:
        """The leverages and scaled residuals of `augment()`, if the model has them."""

    @property
    def training(self) -> Training | None: ...

    def rows(self, purpose: str) -> Training:
        """The training rows, or an error that says `purpose` needs them."""

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        """On the response's scale. If `lenient`, an unknown level or an inestimable row still gets a number."""

    def observed_values(self, data: pd.DataFrame) -> Array:
        """The response of these rows, coded as `Training.response` is."""

    def glance(self) -> pd.Series: ...

    def summary(self) -> Any: ...


class Parametric(Fit, Protocol):
    @property
    def estimates(self) -> Estimates: ...

    @property
    def link(self) -> Link: ...

    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame: ...


def is_fit(value: Any) -> bool:
    return not isinstance(value, pd.DataFrame | pd.Series) and hasattr(value, "predict_values")


def is_parametric(fit: Any) -> bool:
    """Whether the fit has `Estimates`, and so is a `Parametric`."""
    return hasattr(fit, "estimates")


def is_plain(fit: Fit) -> bool:
    """Neither searched nor pooled. Any other has `resampling()`, whose recipe repeats the search or imputation."""
    return fit.chosen is fit and not fit.is_pooled


def is_search_result(value: Any) -> bool:
    """Whether this is what a selection or a tuning returns, which holds the chosen model as `fit`."""
    return is_fit(getattr(value, "fit", None))


def fit_within(value: Any) -> Any:
    """A search result's fit. Any other value is left as it is."""
    return value.fit if is_search_result(value) else value


def require_fit(fit: Any, tool: str) -> Fit:
    if not is_fit(fit):
        raise OptionError(f"{tool} takes a fitted model, such as sr.lm(...) returns, not a {type(fit).__name__}.")
    checked: Fit = fit
    return checked


def require_parametric(
    fit: Any, tool: str, instead: str = "Judge it by sr.cv(fit).", *, tests: bool = True
) -> Parametric:
    """`tests` is False for a tool that shows no p-values or limits for the coefficients."""
    if require_fit(fit, tool).searched:
        if tests:
            warn(
                f"{tool} ignores the search that chose these terms, so its p-values and limits are too small. "
                "The selection's own tidy() allows for it.",
                FitWarning,
            )
        fit = fit.chosen
    if not is_parametric(fit):
        if hasattr(fit, "taus"):
            raise UnsupportedError(f"{tool} takes one quantile at a time, such as fit[{fit.taus[0]:g}].")
        raise UnsupportedError(
            f"{tool} needs coefficients with a covariance; this model ({fit.title}) has none. {instead}"
        )
    checked: Parametric = fit
    return checked


def require_scored(fit: Any, tool: str, instead: str = "") -> WorkingProblem:
    """The weighted least-squares problem behind a fit, on which robust errors and influence are built."""
    working = require_fit(fit, tool).rows(tool).working
    if working is None:
        raise UnsupportedError(
            f"{tool} needs a least-squares or GLM fit, and this is not one ({fit.title}). {instead}".strip()
        )
    return working
