"""Panels as plain matplotlib and R's base graphics draw them."""

import numpy as np
from scipy import ndimage


def laid_out(figure):
    figure.tight_layout()
    figure.set_layout_engine(None)
    return figure


def trend(ax, part):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    ax.plot(part["x"], part["y"], ".", alpha=0.5)
    ax.plot(*lowess(part["y"], part["x"], delta=0.01 * np.ptp(part["x"])).T)


def band(ax, part):
    ax.fill_between(part["x"], part["low"], part["high"], alpha=0.2)
    ax.plot(part["x"], part["y"])


def smooth(ax, part):
    band(ax, part[part["x"].notna()])
    ax.plot(part["rug"], np.zeros(len(part)), "|", transform=ax.get_xaxis_transform())


def dots(ax, part):
    ax.hlines(range(len(part)), part["low"], part["high"])
    ax.plot(part["y"], range(len(part)), "o")
    ax.set_yticks(range(len(part)), part["x"])


def lines(ax, part):
    for name, line in part.groupby("group"):
        ax.plot(line["x"], line["y"], label=name)
    ax.legend()


def densities(ax, part):
    for name, values in part.groupby("group")["y"]:
        width = 0.9 * values.std() * len(values) ** -0.2
        heights, edges = np.histogram(values, 512, (values.min() - 3 * width, values.max() + 3 * width), density=True)
        heights = ndimage.gaussian_filter1d(heights, width / (edges[1] - edges[0]))
        ax.fill_between(edges[1:], heights, alpha=0.15)
        ax.plot(edges[1:], heights, label=name)
    ax.legend()


def boxes(ax, part):
    names, groups = zip(*part.groupby("group")["y"], strict=True)
    ax.boxplot(groups, tick_labels=names, whis=(5, 95), showfliers=False)


def correlations(ax, part):
    ax.figure.colorbar(ax.imshow(matrix := part.corr(), aspect="auto"), label="Correlation")
    ax.set_xticks(range(len(matrix)), matrix.columns)
    ax.set_yticks(range(len(matrix)), matrix.columns)
    for i, j in zip(*np.tril_indices(len(matrix), -1), strict=True):
        ax.text(j, i, f"{matrix.iloc[i, j]:.2f}")


def surface(ax, part):
    grid = [np.linspace(part[name].min(), part[name].max(), 70) for name in ("x0", "x1")]
    filled = ax.contourf(*grid, part["y"].to_numpy()[: 70 * 70].reshape(70, 70), 12)
    ax.contour(filled, colors="0.3")
    ax.plot(part["x0"], part["x1"], ",")
    ax.figure.colorbar(filled, label="Effect")


R_BAND = "plot(p$x, p$y, type = 'l'); polygon(c(p$x, rev(p$x)), c(p$low, rev(p$high)), col = '#00000030')"
# How matplotlib and R draw each kind of panel, from the rows `p`.
PANELS = {
    "points": (lambda ax, part: ax.plot(part["x"], part["y"], ".", alpha=0.5), "plot(p$x, p$y)"),
    "trend": (trend, "plot(p$x, p$y); lines(lowess(p$x, p$y))"),
    "spikes": (lambda ax, part: ax.vlines(part["x"], 0, part["y"]), "plot(p$x, p$y, type = 'h')"),
    "band": (band, R_BAND),
    "smooth": (smooth, f"r <- na.omit(p$rug); p <- p[!is.na(p$x), ]; {R_BAND}; rug(r)"),
    "dots": (dots, "dotchart(p$y, p$x); segments(p$low, seq_along(p$y), p$high)"),
    "lines": (lines, "plot(p$x, p$y, type = 'n'); for (g in split(p, p$group)) lines(g$x, g$y)"),
    "densities": (
        densities,
        "k <- lapply(split(p$y, p$group), density); plot(k[[1]]); lapply(k, lines); legend('top', names(k), lty = 1)",
    ),
    "boxes": (boxes, "boxplot(y ~ group, p, outline = FALSE)"),
    "surface": (
        surface,
        "unit <- function(x) (x - min(x, na.rm = TRUE)) / diff(range(x, na.rm = TRUE)); "
        "filled.contour(matrix(p$y[1:4900], 70), plot.axes = points(unit(p$x0), unit(p$x1), pch = '.'))",
    ),
    "correlations": (correlations, "m <- cor(p); image(m); text((row(m) - 1) / 4, (col(m) - 1) / 4, round(m, 2))"),
    "cells": (lambda ax, part: ax.imshow(part.isna(), aspect="auto"), "image(t(is.na(p)), useRaster = TRUE)"),
}
