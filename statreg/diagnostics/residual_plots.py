"""Panels that each show one aspect of a fit's residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.core.proportions import calibration_bands
from statreg.core.protocols import Fit
from statreg.diagnostics.residuals import Residuals, sample_rows
from statreg.plots.canvas import COLOURS, GUIDE_LINE
from statreg.plots.distributions import density, normal_quantiles, qq
from statreg.plots.labels import legend, name_points
from statreg.plots.lines import calibration_dots, curve, diagonal, reference_line, thin_lines
from statreg.plots.points import scatter

TREND_ROWS, TREND_POINTS = 200_000, 500


@dataclass(frozen=True, eq=False)
class Panels(Residuals):
    """`named` is how many of the furthest rows get their labels."""

    named: int = 3

    @cached_property
    def scaled(self) -> tuple[Array, str]:
        """Residuals that are standard normal if the model holds, as nearly as its family allows, and their name."""
        if (quantile := self.quantile_residuals()) is not None:
            return quantile, "Quantile residual"
        return self.standardised, "Std. deviance residual" if self.is_generalised else "Standardised residual"

    @cached_property
    def across(self) -> tuple[Array, str]:
        return self.predictor(), "Linear predictor" if self.is_generalised else "Fitted value"

    def residuals(self, ax: Any) -> None:
        (x, x_label), weighted = self.across, self.weights is not None
        y, y_label = self.pearson, "Pearson residual" if weighted or self.is_generalised else "Residual"
        if self.scaled[1] == "Quantile residual":
            y, y_label = self.scaled
        reference_line(ax, y=0)
        scatter(ax, x, y)
        trend(ax, x, y, robust=not self.is_generalised and self.fit.outcome == "continuous")
        self._name(ax, x, y, np.abs(y))
        ax.set(title="Residuals against fitted", xlabel=x_label, ylabel=y_label)

    def qq(self, ax: Any) -> None:
        values, label = self.scaled
        ordered = np.sort(values[np.isfinite(values)])
        # Without a distribution to compare with, leaving a band would be no fault.
        banded = label == "Quantile residual" or "normality" in self.fit.assumptions
        qq(ax, ordered, level=0.95 if banded else None)
        rows = largest(np.abs(values), self.named)
        expected = normal_quantiles(np.searchsorted(ordered, values[rows]), len(ordered))
        name_points(ax, expected, values[rows], self.training.index[rows])
        ax.set(title="Normal Q-Q" + ", with a 95% band" * banded, xlabel="Normal quantile", ylabel=label)

    def scale_location(self, ax: Any) -> None:
        (x, x_label), (values, label) = self.across, self.scaled
        y = np.sqrt(np.abs(values))
        scatter(ax, x, y)
        trend(ax, x, y, robust=not self.is_generalised)
        ax.set_ylim(bottom=0)
        self._name(ax, x, y, y)
        ax.set(title="Scale against location", xlabel=x_label, ylabel=f"√|{label}|")

    def leverage(self, ax: Any) -> None:
        columns, working = self._influence(), self.working
        assert working is not None
        hat = np.where(columns["hat"] < 1, columns["hat"], np.nan)
        y = self.pearson / np.sqrt(working.dispersion * (1 - hat))
        reference_line(ax, y=0)
        scatter(ax, hat, y)
        right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
        ax.set(xlim=(-0.01 * right, right), ylim=(bottom, top))
        grid, contours = np.linspace(right / 200, min(right, 1), 200), {}
        for distance, dashes in ((0.5, ":"), (1.0, "--")):
            height = np.sqrt(distance * working.parameters * (1 - grid) / grid)
            if height[-1] < max(top, -bottom):
                contours[f"Cook's distance {distance:g}"] = ax.plot(
                    grid, np.column_stack([height, -height]), color=COLOURS[1], linewidth=0.9, linestyle=dashes
                )[0]
        if contours:
            legend(ax, list(contours.values()), list(contours))
        self._name(ax, hat, y, columns["cooks_d"])
        y_label = "Std. Pearson residual" if self.is_generalised else "Standardised residual"
        ax.set(title="Residuals against leverage", xlabel="Leverage", ylabel=y_label)
        ax.ticklabel_format(axis="x", scilimits=(-3, 3))

    def cooks(self, ax: Any) -> None:
        distances = self._influence()["cooks_d"]
        # Of a run of rows narrower than a pixel, only the tallest shows.
        starts = np.unique(np.linspace(0, self.count, 1500, endpoint=False).astype(int))
        spikes = np.outer(np.fmax.reduceat(distances, starts), [0, 1])
        thin_lines(ax, starts[:, None], spikes, color=COLOURS[0], linewidth=0.8)
        ax.set_ylim(bottom=0)
        self._name(ax, np.arange(self.count), distances, distances)
        ax.set(title="Cook's distance", xlabel="Position among the rows used", ylabel="Cook's distance")

    def density(self, ax: Any) -> None:
        values, label = self.scaled
        line = density(ax, values[np.isfinite(values)])
        grid = np.linspace(-4, 4, 200)
        normal = ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), **GUIDE_LINE)
        legend(ax, [line, *normal], ["Residuals", "Normal"])
        ax.set(title="Density of the residuals", xlabel=label, ylabel="Density", ylim=(0, None))

    def predicted(self, ax: Any) -> None:
        fitted, observed = self.training.fitted, self.training.response
        if self.fit.outcome == "binary" and self.is_zero_one:
            calibration_dots(ax, calibration_bands(fitted, observed))
        else:
            scatter(ax, fitted, observed)
            self._name(ax, fitted, observed, np.abs(self.pearson))
            ax.set(
                title="Observed against predicted", xlabel="Predicted", ylabel=f"Observed {response_label(self.fit)}"
            )
        diagonal(ax, float(fitted.mean()))

    def _influence(self) -> dict[str, Array]:
        if self.influence is None:
            raise UnsupportedError(f'This model ({self.fit.title}) has no leverages to plot. Use plot("residuals").')
        return self.influence

    def _name(self, ax: Any, x: Array, y: Array, size: Array) -> None:
        rows = largest(size, self.named)
        name_points(ax, x[rows], y[rows], self.training.index[rows])


def response_label(fit: Fit) -> str:
    response = fit.encoder.terms.response
    return "" if response is None else response.label


def largest(sizes: Array, count: int) -> Array:
    """The positions of the largest finite values."""
    count = min(count, len(sizes))
    rows = np.argpartition(np.where(np.isfinite(sizes), -sizes, np.inf), max(count - 1, 0))[:count]
    return rows[np.isfinite(sizes[rows])]


def trend(ax: Any, x: Array, y: Array, *, robust: bool = True) -> None:
    """R's lowess line. Many rows are first averaged in runs along x."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    rows = sample_rows(len(x), TREND_ROWS)
    known = np.isfinite(x[rows]) & np.isfinite(y[rows])
    x, y = x[rows][known], y[rows][known]
    if len(x) < 8 or np.ptp(x) <= 1e-10 * np.abs(x).max():
        return
    order, many = np.argsort(x), len(x) > 4 * TREND_POINTS
    x, y = x[order], y[order]
    starts = np.flatnonzero(np.diff(x, prepend=-np.inf) > 1e-9 * np.ptp(x))
    few_values = len(starts) <= 8
    if many or few_values:
        starts = starts if few_values else np.arange(TREND_POINTS) * len(x) // TREND_POINTS
        sizes = np.diff(starts, append=len(x))
        x, y = np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts) / sizes
    if not few_values:
        passes = 3 if robust and not many else 0
        x, y = lowess(y, x, frac=0.3 if many else 2 / 3, it=passes, delta=0.01 * np.ptp(x), is_sorted=True).T
    curve(ax, x, y, colour=COLOURS[1])
