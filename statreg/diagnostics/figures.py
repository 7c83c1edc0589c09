"""The plots that `fit.plot(kind)` draws for any model."""

from collections.abc import Callable
from typing import Any

from statreg.core.errors import OptionError, UnsupportedError, did_you_mean, listing
from statreg.core.options import public, whole_number
from statreg.core.protocols import Fit
from statreg.diagnostics import term_plots
from statreg.diagnostics.data_plots import draw_densities
from statreg.diagnostics.residual_plots import Panels
from statreg.diagnostics.residuals import plain_fits, residuals_to_test
from statreg.formula.coding import FactorCoding
from statreg.formula.model_frame import groupings
from statreg.plots.canvas import canvas
from statreg.plots.grids import heat_map

_PANELS = ("residuals", "qq", "scale_location", "leverage", "cooks", "density")


def plot_fit(fit: Fit, kind: str | None = None, **options: Any) -> Any:
    if kind is None:
        has_residuals = fit.outcome != "categories" and plain_fits(fit, "plot()")[0].training is not None
        kind = "diagnostics" if has_residuals else "coefficients" if hasattr(fit, "coef") else "predicted"
    name = str(kind).replace("-", "_")
    if name not in _KINDS:
        raise OptionError(
            f"There is no plot '{kind}'.{did_you_mean(name, _KINDS)} The kinds are {listing(_KINDS, 20)}."
        )
    # Residuals belong to one set of rows, so a pooled fit shows its first imputation's.
    return public(_KINDS[name])(fit if name == "coefficients" else plain_fits(fit, "plot()")[0], **options)


def usual_panels(fit: Fit, named: int = 3) -> list[Callable[[Any], None]]:
    """R's four panels, or for a model without leverages those of them that apply."""
    panels = _panels(fit, named)
    if panels.influence is not None:
        return [panels.residuals, panels.qq, panels.scale_location, panels.leverage]
    if "variance" in fit.assumptions:
        return [panels.residuals, panels.qq, panels.scale_location, panels.predicted]
    return [panels.predicted, panels.residuals]


def diagnostics(fit: Fit, *, named: int = 3, ax: Any = None) -> Any:
    drawings = usual_panels(fit, named)
    with canvas(ax, len(drawings), size=(4.8, 3.6)) as (figure, axes):
        for draw, panel in zip(drawings, axes, strict=True):
            draw(panel)
    return figure


def response(fit: Fit, *, by: str | None = None, ax: Any = None) -> Any:
    """The response's density at each level of `by`, which is by default the model's first factor."""
    training, encoder = fit.rows("This plot"), fit.encoder
    if fit.outcome == "categories" or encoder.terms.response is None:
        raise UnsupportedError(f"This model ({fit.title}) has no numeric response to draw the density of.")
    factors = (node.text for node in encoder.terms.variables if isinstance(encoder.codings[node.text], FactorCoding))
    by = by or next(factors, None)
    groups = {} if by is None else groupings(encoder.scope(training.data), by, training.used)
    return draw_densities(training.response, encoder.terms.response.label, groups, ax)


def predicted(fit: Fit, *, named: int = 3, ax: Any = None) -> Any:
    """For a model of categories, the mean predicted probabilities within each observed level."""
    if fit.outcome != "categories":
        return _single("predicted")(fit, named=named, ax=ax)
    model: Any = fit
    observed = fit.rows("This plot").response.astype(int)
    chances = model.fitted.groupby(observed).mean()
    levels = list(map(str, chances.columns))
    with canvas(ax) as (figure, (axes,)):
        rows = [levels[code] for code in chances.index]
        heat_map(axes, chances.to_numpy(), rows, levels, limits=(0, 1), scale_label="Mean probability")
        axes.set(title="Observed against predicted", xlabel="Predicted level", ylabel="Observed level")
    return figure


def _panels(fit: Fit, named: int) -> Panels:
    return Panels(fit, residuals_to_test(fit, "This plot").training, whole_number("named", named, 0, 100))


def _single(name: str) -> Callable[..., Any]:
    def plot(fit: Fit, *, named: int = 3, ax: Any = None) -> Any:
        panels = _panels(fit, named)
        with canvas(ax) as (figure, (axes,)):
            getattr(panels, name)(axes)
        return figure

    return plot


_KINDS: dict[str, Callable[..., Any]] = {
    "diagnostics": diagnostics,
    **{name: _single(name) for name in _PANELS},
    "predicted": predicted,
    "response": response,
    "coefficients": term_plots.coefficients,
    "added_variable": term_plots.added_variable,
    "partial_residual": term_plots.partial_residual,
}
