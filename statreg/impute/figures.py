"""Plots of a table's gaps, and of their imputation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError, listing
from statreg.impute.convergence import split_r_hat
from statreg.impute.options import column_list
from statreg.impute.variables import Variable
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.distributions import bandwidth, kernel_density
from statreg.plots.grids import plot_correlation_matrix
from statreg.plots.labels import label_ticks, legend
from statreg.plots.lines import rows_size, thin_lines
from statreg.plots.scales import date_axis, whole_number_axis

if TYPE_CHECKING:
    from statreg.impute.imputed import Imputed
    from statreg.impute.missingness import Missingness

MOST_PANELS, MOST_CHAINS, MOST_BANDS, MOST_LABELS = 6, 20, 400, 60


def plot_matrix(gaps: "Missingness", ax: Any) -> Any:
    """Past a few hundred rows, a band's shade is its share of gaps."""
    cells = gaps.gaps if gaps.data.shape[1] > MOST_LABELS and gaps.gaps.size else gaps.data.isna()
    rows, columns = cells.shape
    starts = np.unique(np.linspace(0, rows, MOST_BANDS, endpoint=False).astype(int))
    shares = np.add.reduceat(cells.to_numpy(), starts, dtype=float) / np.diff(starts, append=rows)[:, None]
    with canvas(ax, size=(min(max(5.2, 1.5 + 0.2 * columns), 14), 5)) as (figure, [axes]):
        extent = (-0.5, columns - 0.5, rows + 0.5, 0.5)
        axes.imshow(shares, cmap="Blues", vmin=-0.08, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
        label_ticks(axes.xaxis, list(cells.columns), longest=24)
        axes.set(ylabel="Row", title="Missing cells are dark")
    return figure


def plot_shares(gaps: "Missingness", ax: Any) -> Any:
    _require_columns(gaps.gaps.shape[1], 1)
    shares = gaps.gaps.mean().sort_values(ascending=False, kind="stable").head(MOST_LABELS)
    with canvas(ax, size=rows_size(len(shares))) as (figure, [axes]):
        axes.barh(np.arange(len(shares)), 100 * shares.to_numpy(), color=COLOURS[0])
        label_ticks(axes.yaxis, list(shares.index))
        cut = f", in the {len(shares)} emptiest columns" if len(shares) < gaps.gaps.shape[1] else ""
        axes.set(xlabel=f"Rows missing (%){cut}", ylim=(len(shares) - 0.4, -0.6))
    return figure


def plot_correlation(gaps: "Missingness", ax: Any) -> Any:
    table = gaps.correlation
    _require_columns(len(table), 2)
    title = "Which columns go missing together"
    return plot_correlation_matrix(table.to_numpy(), list(table.index), ax, scale_label="Correlation", title=title)


def plot_dendrogram(gaps: "Missingness", ax: Any) -> Any:
    from scipy.cluster import hierarchy

    _require_columns(gaps.gaps.shape[1], 2)
    links = hierarchy.linkage(gaps.gaps.to_numpy().T, "average", "hamming")
    links[:, 2] *= 100
    with canvas(ax, size=rows_size(gaps.gaps.shape[1])) as (figure, [axes]):
        tree = hierarchy.dendrogram(links, no_plot=True)
        # SciPy sets its leaves at 5, 15, 25 and so on.
        thin_lines(axes, np.array(tree["dcoord"]), np.array(tree["icoord"]) / 10 - 0.5, color=COLOURS[0], linewidth=1.2)
        label_ticks(axes.yaxis, [gaps.gaps.columns[j] for j in tree["leaves"]])
        axes.set(xlabel="Rows where one is missing and the other is not (%)", ylim=(len(links) + 0.6, -0.6))
    return figure


GAP_PLOTS = {
    "matrix": plot_matrix,
    "share": plot_shares,
    "correlation": plot_correlation,
    "dendrogram": plot_dendrogram,
}


def _require_columns(count: int, least: int) -> None:
    if count < least:
        raise UnsupportedError(f"This plot needs gaps in at least {least} of the columns, and {count} have some.")


def plot_traces(imputed: "Imputed", columns: str | Sequence[str] | None, ax: Any) -> Any:
    names = _chosen(imputed, columns)
    with canvas(ax, 2 * len(names), columns=2, size=(4.2, 2.1)) as (figure, axes):
        for i, name in enumerate(names):
            for j, measure in enumerate(("mean code" if imputed.variables[name].levels else "mean", "SD")):
                trace, panel = imputed.traces[name][:, :, j], axes[2 * i + j]
                marker = "o" if np.isnan(trace[0, 0]) or trace.shape[1] == 1 else ""
                panel.plot(np.arange(1, trace.shape[1] + 1), trace[:MOST_CHAINS].T, linewidth=0.9, marker=marker)
                r_hat = split_r_hat(trace)
                panel.set_title(f"{name}: {measure}" + ("" if np.isnan(r_hat) else f", R-hat {r_hat:.2f}"))
                whole_number_axis(panel.xaxis)
        for panel in axes[-2:]:
            panel.set_xlabel("Iteration")
    return figure


def plot_densities(imputed: "Imputed", columns: str | Sequence[str] | None, ax: Any) -> Any:
    names = _chosen(imputed, columns)
    with canvas(ax, len(names), size=(4.2, 3.0)) as (figure, axes):
        for name, panel in zip(names, axes, strict=True):
            variable = imputed.variables[name]
            draw = _level_shares if variable.levels or len(variable.distinct) <= 10 else _densities
            handles = draw(panel, variable, imputed.cells[name][:MOST_CHAINS])
            panel.set_title(name)
            if panel is axes[0]:
                legend(panel, handles, ["Observed", "Imputed"])
    return figure


def _densities(panel: Any, variable: Variable, cells: Array) -> list[Any]:
    """All curves have one bandwidth, so that their differences are the data's."""
    observed = variable.values[variable.observed]
    width = bandwidth(observed, max(min(len(observed), cells.shape[1]), 30))
    ends = min(observed.min(), cells.min()), max(observed.max(), cells.max())

    def line(values: Array, **style: Any) -> Any:
        places, heights = kernel_density(values, width, *ends)
        return panel.plot(variable.as_array(places), heights, **style)[0]

    imputed = [line(values, color=COLOURS[1], linewidth=0.7, alpha=0.6) for values in cells]
    panel.set_ylabel("Density")
    if panel.xaxis.have_units():
        date_axis(panel.xaxis)
    return [line(observed, color=COLOURS[0], linewidth=2.2), imputed[0]]


def _level_shares(panel: Any, variable: Variable, cells: Array) -> list[Any]:
    def shares(values: Array) -> Array:
        places = np.searchsorted(variable.distinct, variable.nearest_observed(values))
        return np.bincount(places, minlength=len(variable.distinct)) / len(values)

    places = np.arange(len(variable.distinct))
    bars = panel.bar(places, shares(variable.values[variable.observed]), color=COLOURS[0], alpha=0.5)
    dots = panel.plot(places, np.array([shares(values) for values in cells]).T, "o", color=COLOURS[1], markersize=3)
    label_ticks(panel.xaxis, variable.levels or list(map(str, variable.as_array(variable.distinct))), longest=16)
    panel.set_ylabel("Share")
    return [bars, dots[0]]


def _chosen(imputed: "Imputed", columns: str | Sequence[str] | None) -> Sequence[str]:
    """By default, the columns with most gaps."""
    if not imputed.traces:
        raise UnsupportedError("No column was imputed, so there is nothing to plot.")
    if columns is None:
        return sorted(imputed.traces, key=lambda name: -imputed.cells[name].shape[1])[:MOST_PANELS]
    names = column_list("columns", columns, imputed.data.columns.tolist())
    if not names or not imputed.traces.keys() >= set(names):
        raise OptionError(f"columns must be among those that were imputed: {listing(imputed.traces, 12)}.")
    return names
