"""Plots of the data alone: densities by level, correlations and pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.options import one_of, public
from statreg.diagnostics.correlation import numeric_columns, pearson_matrix, spearman_matrix
from statreg.formula.columns import as_factor
from statreg.formula.model_frame import model_frame, term_variables
from statreg.formula.operators import crossed
from statreg.formula.scope import Memory, Scope
from statreg.formula.terms import expand, parse_formula
from statreg.formula.values import Factor
from statreg.io.frames import as_frame, visible_columns
from statreg.plots.canvas import COLOURS, canvas
from statreg.plots.distributions import boxes, density, split_by
from statreg.plots.grids import plot_correlation_matrix
from statreg.plots.labels import legend
from statreg.plots.points import scatter

MOST_PAIR_COLUMNS, MOST_MAP_COLUMNS = 10, 300


@public
def plot_density(formula: str, data: Any, *, ax: Any = None) -> Any:
    """The density of a number at each level of a factor, from "y ~ group"; "y ~ 1" draws one curve.

    More than eight levels are drawn as boxes, since so many curves cannot be told apart.
    """
    frame = as_frame(data)
    terms = expand(parse_formula(formula), visible_columns(frame))
    assert terms.response is not None
    rows = model_frame(Scope(frame, Memory()), term_variables(terms))
    groups = {node.label: as_factor(rows.values[node.text]) for node in terms.variables}
    return draw_densities(rows.numbers(terms.response, "response"), terms.response.label, groups, ax)


def draw_densities(values: Array, name: str, groups: Mapping[str, Factor], ax: Any) -> Any:
    factor = crossed(list(groups.values()), ", ").without_unused() if groups else None
    if factor is not None and len(factor.levels) > 500:
        raise FormulaError(f"There are {len(factor.levels):,} levels to draw, past the limit of 500. Try cut().")
    by = ", ".join(groups)
    with canvas(ax, size=(6, 3.8)) as (figure, (axes,)):
        parts = [values] if factor is None else split_by(values, factor.codes, len(factor.levels))
        if factor is not None and len(parts) > len(COLOURS):
            boxes(axes, parts, factor.levels)
            axes.set(xlabel=by, ylabel=name, title="Quartiles, and 5th to 95th percentiles")
            return figure
        lines = [density(axes, part, colour=colour) for part, colour in zip(parts, COLOURS, strict=False)]
        if factor is not None:
            legend(axes, lines, factor.levels, by)
        axes.set(xlabel=name, ylabel="Density", ylim=(0, None))
    return figure


@public
def plot_correlations(
    data: Any, columns: Sequence[str] | None = None, *, method: str = "pearson", ax: Any = None
) -> Any:
    """A heat map of the "pearson" or "spearman" correlations between the numeric columns."""
    one_of("method", method, ["pearson", "spearman"])
    numbers = numeric_columns(data, columns, "plot_correlations()", MOST_MAP_COLUMNS)
    values, names = list(numbers.values()), list(numbers)
    matrix = pearson_matrix(values)[0] if method == "pearson" else spearman_matrix(values)
    return plot_correlation_matrix(matrix, names, ax, scale_label=f"{method.capitalize()} correlation")


@public
def plot_pairs(data: Any, columns: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Every two numeric columns: scatter plots below the diagonal, densities on it and Pearson's correlations above."""
    numbers = numeric_columns(data, columns, "plot_pairs()", MOST_PAIR_COLUMNS)
    values, names, count = list(numbers.values()), list(numbers), len(numbers)
    correlations, side = pearson_matrix(values)[0], float(np.clip(10 / count, 1.3, 2.4))
    with canvas(ax, count**2, columns=count, size=(side, side)) as (figure, axes):
        for (row, column), panel in zip(np.ndindex(count, count), axes, strict=True):
            if row < column:
                r = correlations[row, column]
                size = 9 + 7 * np.nan_to_num(abs(r))
                panel.text(0.5, 0.5, f"{r:z.2f}", ha="center", va="center", size=size, transform=panel.transAxes)
                panel.set_axis_off()
                continue
            if row > column:
                panel.sharex(axes[column * (count + 1)])
                scatter(panel, values[column], values[row], cells=60)
                panel.locator_params(nbins=3)
            elif len(known := values[row][~np.isnan(values[row])]):
                density(panel, known)
                panel.set(yticks=[], ylim=(0, None))
                panel.locator_params("x", nbins=3)
            panel.tick_params(labelsize="x-small", labelbottom=row == count - 1, labelleft=column == 0)
            panel.xaxis.get_offset_text().set(fontsize="x-small", visible=row == count - 1)
            panel.yaxis.get_offset_text().set(fontsize="x-small", visible=column == 0)
            panel.set_xlabel(names[column] if row == count - 1 else "")
            panel.set_ylabel(names[row] if column == 0 else "")
    return figure
