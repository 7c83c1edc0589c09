"""Estimated marginal means (Searle, Speed and Milliken, 1980), and curves, which are means along a number."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, take
from statreg.core.errors import FitWarning, OptionError, UnsupportedError, listing, warn
from statreg.core.numbers import format_number
from statreg.core.options import one_of, proportion, public, whole_number
from statreg.core.protocols import IdentityLink, is_parametric
from statreg.core.tabular import array_of, frame_of
from statreg.formula.values import as_numbers
from statreg.inference.effects.predictors import Axis, Predictors, crossing, is_two_valued
from statreg.inference.effects.result import Effects, free_name, is_identity, with_categories
from statreg.inference.effects.sums import (
    Groups,
    Model,
    Sums,
    effects_fit,
    is_differenced,
    is_linear,
    link_for,
    refuse_too_many,
)
from statreg.inference.effects.uncertainty import measure
from statreg.inference.restrictions import has_smooths
from statreg.tables.frames import label_text

MOST_GRID_ROWS = 2_000_000
FEW_DF = 30
_WEIGHTS = {
    "equal": "with equal weights",
    "proportional": "in proportion to their rows",
    "cells": "by their cells' rows",
}


@public
def emmeans(
    fit: Any,
    specs: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    scale: str = "response",
    level: float = 0.95,
    df: float | None = None,
    draws: int | None = None,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Effects:
    """The model's mean at each level of `specs`, within each level of `by`, as R's `emmeans` gives it.

    Other numbers are held at their means, and other factors averaged over with `weights`: "equal", "proportional"
    or "cells". `at` gives any predictor values of your own. `scale` is "response", "link", or "original" to undo a
    log on the left side. `df` replaces the fit's degrees of freedom, and `draws` asks for bootstrap limits.
    """
    fit = effects_fit(fit, "emmeans()")
    predictors = Predictors(fit, "emmeans()")
    if isinstance(specs, str) and "|" in specs and specs not in predictors.names and by is None:
        specs, by = specs.split("|", 1)
    names = [name for name in predictors.listed(specs, "specs") if name != "1" or name in predictors.names]
    grid = _Grid.of(predictors, names, predictors.listed(by, "by"), predictors.chosen(at), weights)
    result = grid.means(fit, scale, level, {"draws": draws, "seed": seed, "n_jobs": n_jobs})
    if df is not None and not (isinstance(df, int | float) and df > 0):
        raise OptionError(f"df must be a positive number, or math.inf for the normal distribution; not {df!r}.")
    # Among GLMs, R's emmeans keeps the t distribution for the Gaussian and gamma families, whatever the covariance.
    if df is None and _is_plain_glm(fit) and fit.family.name not in ("gaussian", "gamma"):
        df = math.inf
        if draws is None and (own := float(np.min(fit.estimates.df))) < FEW_DF:
            warn(
                f"As in R, these tests and limits take the dispersion as known, but it rests on {own:g} df, so they "
                f"are too hopeful. Pass df={own:g}.",
                FitWarning,
            )
    elif df is None and _is_plain_glm(fit) and np.isinf(fit.estimates.df).all():
        df = fit.df_resid
    return replace(result, quantities=replace(result.quantities, df=df)).announced()


def _is_plain_glm(fit: Any) -> bool:
    return fit.family is not None and is_parametric(fit) and not (fit.is_pooled or fit.absorbed or has_smooths(fit))


@public
def curve(
    fit: Any,
    x: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    points: int = 100,
    weights: str = "proportional",
    scale: str = "response",
    level: float = 0.95,
    draws: int | None = None,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Effects:
    """Predictions with a confidence band at `points` values over the range of `x`, or at a factor's levels.

    A second name in `x`, or `by`, gives a curve for each of its levels, or for its 10th, 50th and 90th percentiles.
    The other options are those of `emmeans`, but other factors count in proportion to their rows.
    """
    fit = effects_fit(fit, "curve()")
    predictors = Predictors(fit, "curve()")
    names, chosen = predictors.listed(x, "x") + predictors.listed(by, "by"), predictors.chosen(at)
    if not names:
        raise OptionError(f"curve() needs a predictor: one of {listing(predictors.names, 12)}.")
    count = whole_number("points", points, 2, 10_000)
    for i, name in enumerate(names):
        free = predictors.column_of(name) == name and name not in chosen and not predictors.is_factor(name)
        if free and not is_two_valued(values := predictors.numbers(name)):
            deciles = np.quantile(values, [0.1, 0.5, 0.9], method="nearest") if i else None
            spread = np.linspace(values.min(), values.max(), count) if deciles is None else np.unique(deciles)
            chosen[name] = Axis.of(name, predictors.from_numbers(name, spread), continuous=True)
    grid = _Grid.of(predictors, names[:1], names[1:], chosen, weights)
    result = grid.means(fit, scale, level, {"draws": draws, "seed": seed, "n_jobs": n_jobs})
    return replace(result, title=f"Predicted {result.measure}").announced()


@dataclass(frozen=True, eq=False)
class _Grid:
    """A mean for each combination of the `shown` axes, of which the first `compared` are the user's specs."""

    predictors: Predictors
    shown: list[Axis]
    compared: int
    others: list[Axis]
    weights: str
    mean_offset: bool

    @classmethod
    def of(
        cls, predictors: Predictors, specs: list[str], by: list[str], at: Mapping[str, Axis], weights: str
    ) -> "_Grid":
        one_of("weights", weights, _WEIGHTS)
        if predictors.lagged or is_differenced(predictors.parts[0]):
            raise UnsupportedError(
                f"{predictors.tool} predicts single rows, which lags and differences rule out. Use sr.slopes."
            )
        specs = [name for name in dict.fromkeys(specs) if name not in by]
        shown = [predictors.axis(name, at, shown=True) for name in dict.fromkeys([*specs, *by])]
        if len(columns := {axis.column for axis in shown}) < len(shown):
            raise OptionError(f"{listing([*specs, *by])} name one column twice.")
        predictors.refuse_absorbed(columns)
        others = [predictors.axis(name, at) for name in predictors.names if name not in columns]
        offsets = predictors.encoder.terms.offsets
        given = any(name in columns or name in at for offset in offsets for name in offset.names())
        mean_offset = bool(offsets) and not given and is_linear(predictors.parts[0])
        return cls(predictors, shown, len(specs), others, weights, mean_offset)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.shown))

    def means(self, fit: Any, scale: str, level: float, resampling: dict[str, Any]) -> Effects:
        link = link_for(fit, scale, mean=False)
        refuse_too_many(fit, self.size)
        frame, groups = self._rows(is_linear(fit))
        quantities = measure(fit, lambda part: _average(part, frame, groups, self.mean_offset), **resampling)
        if fit.absorbed:
            quantities = replace(quantities, unknown=np.ones_like(quantities.unknown))
        names = [free_name(axis.name) for axis in self.shown]
        columns = zip(names, self.shown, crossing(self.shown), strict=True)
        labels = {name: axis.labels.take(rows) for name, axis, rows in columns}
        response = response_name(fit, scale)
        return Effects(
            kind="means",
            title=f"Marginal means of {response}",
            measure=response,
            labels=with_categories(fit, labels, self.size, len(quantities.units)),
            compared=tuple(names[: self.compared]),
            quantities=quantities,
            level=proportion("level", level),
            link=link,
            continuous=tuple(name for name, axis in zip(names, self.shown, strict=True) if axis.continuous),
            bounds=(0, 1) if fit.outcome == "categories" else (-math.inf, math.inf),
            notes=self._notes(scale),
        )

    @cached_property
    def _nestings(self) -> list[tuple[Axis, Axis, Array]]:
        """Each factor whose levels lie within another's, that other, and which of their cells occur."""
        fit = self.predictors.parts[0]
        if fit.training is None or getattr(getattr(fit, "estimates", None), "null_space", None) is None:
            return []
        factors = [axis for axis in (*self.shown, *self.others) if len(axis) > 1 and not axis.continuous]
        positions, found = {axis: self.predictors.positions(axis) for axis in factors}, []
        for inner, outer in itertools.permutations(factors, 2):
            # A formula such as a / b declares the nesting, even if the labels of b recur in each a.
            own, others = ([t for t in self.predictors.linked if axis.column in t] for axis in (inner, outer))
            declared = inner in self.others and 0 < len(own) < len(others) and all(t in others for t in own)
            if declared or len(inner) > len(outer):
                seen = np.zeros((len(inner) + 1, len(outer) + 1), dtype=bool)
                seen[positions[inner], positions[outer]] = True
                if declared or (seen[:-1].sum(axis=1) == 1).all():
                    found.append((inner, outer, seen[:-1, :-1]))
        return found

    def _components(self, additive: bool) -> list[list[Axis]]:
        """Sets of averaged axes that share no term. A linear predictor is a sum over them, so none need be crossed."""
        averaged = {axis.column: axis for axis in self.others if len(axis) > 1}
        sets = [set(averaged)] if not additive else [{column} for column in averaged]
        nested = [{inner.column, outer.column} for inner, outer, _ in self._nestings]
        for term in [*self.predictors.linked, *nested] if additive else ():
            if touched := [columns for columns in sets if columns & term]:
                sets = [columns for columns in sets if not columns & term] + [set().union(*touched)]
        return [[axis for column, axis in averaged.items() if column in columns] for columns in sets] or [[]]

    def _rows(self, additive: bool) -> tuple[dict[str, Any], Groups]:
        """Each component varies in turn, with the others at their first values, which are then taken out again."""
        components = self._components(additive)
        total = self.size * sum(math.prod(map(len, axes)) for axes in components)
        if total > MOST_GRID_ROWS:
            raise OptionError(
                f"Averaging needs a grid of {total:,} rows; the limit is {MOST_GRID_ROWS:,}. Fix some of "
                f"{listing(axis.name for axes in components for axis in axes)} with at=."
            )
        axes = [*self.shown, *self.others]
        positions: dict[str, list[Array]] = {axis.column: [] for axis in axes}
        weights = []
        for i, component in enumerate(components):
            varied = [*self.shown, *component]
            shares = self._shares(component)
            if i:
                shares[0] -= 1
            weights.append(shares.ravel())
            crossed = dict(zip((axis.column for axis in varied), crossing(varied), strict=True))
            first = np.zeros(shares.size, dtype=np.intp)
            for column, parts in positions.items():
                parts.append(crossed.get(column, first))
        frame = {axis.column: axis.values.take(np.concatenate(positions[axis.column])) for axis in axes}
        codes = np.tile(np.arange(self.size), total // self.size)
        return frame, Groups(codes, self.size, np.concatenate(weights))

    def _shares(self, component: list[Axis]) -> Array:
        """The weight of each of the component's cells (rows) in each mean (columns)."""
        axes = [*self.shown, *component]
        counts = np.ones([len(axis) for axis in axes])
        counted = [axis for axis in (axes if self.weights == "cells" else component) if not axis.continuous]
        if self.weights != "equal" and component and counted:
            # Each axis gets a first place for the rows that lie off it.
            cells, shape = np.zeros(1, dtype=np.intp), [len(axis) + 1 for axis in counted]
            for axis in counted:
                cells = cells * (len(axis) + 1) + 1 + self.predictors.positions(axis)
            seen = np.bincount(cells, self.predictors.weights, math.prod(shape)).reshape(shape)
            counts *= seen[(slice(1, None),) * len(shape)].reshape(
                [len(axis) if axis in counted else 1 for axis in axes]
            )
        counts = counts.ravel(order="F")
        crossed = dict(zip(axes, crossing(axes), strict=True))
        for inner, outer, seen in self._nestings:
            if inner in crossed and outer in crossed and (inner in component or outer in component):
                # Each outer level keeps its weight, however many inner levels share it.
                shares = seen / np.maximum(seen.sum(axis=0), 1) if self.weights == "equal" else seen
                counts *= shares[crossed[inner], crossed[outer]]
        counts = counts.reshape(-1, self.size)
        return np.asarray(counts / counts.sum(axis=0))

    def _notes(self, scale: str) -> tuple[str, ...]:
        notes = []
        others = [axis for axis in self.others if not self.mean_offset or axis.column in self.predictors.modelled]
        if averaged := [axis.name for axis in others if len(axis) > 1]:
            weighted = self.weights != "equal" and self.predictors.parts[0].spec.weights is not None
            notes.append(f"Averaged over {_joined(averaged)} {_WEIGHTS[self.weights]}{', as weighted' * weighted}.")
        if held := [f"{axis.name} = {_shown(axis.labels[0])}" for axis in others if len(axis) == 1]:
            notes.append(f"Held at {_joined(held)}.")
        if self.mean_offset:
            notes.append("The offset is held at its mean; give its columns in at= for a rate.")
        specs = {axis.column for axis in self.shown[: self.compared]}
        partners = {column for term in self.predictors.linked if term & specs for column in term}
        if hidden := [axis.name for axis in self.others if axis.column in partners and len(axis) > 1]:
            notes.append(f"These means average over an interaction with {_joined(hidden)}; by= shows it.")
        notes += [f"{inner.name} is nested in {outer.name}." for inner, outer, _ in self._nestings]
        if scale == "original":
            notes.append("Back-transformed from logs, so these are geometric means.")
        return tuple(notes)


def response_name(fit: Any, scale: str) -> str:
    response, part = fit.encoder.terms.response, fit.parts[0]
    if scale == "original":
        return str(response.children[0].label if len(response.names()) > 1 else response.names()[0])
    if scale == "link" and not is_identity(part.link):
        return f"{response.label} (link scale)"
    levels = fit.response_levels
    event = f"{response.label} = {levels[1]}" if fit.outcome == "binary" and levels else response.label
    return f"P({event})" if fit.outcome in ("binary", "categories") else str(event)


def _average(fit: Any, columns: dict[str, Any], groups: Groups, mean_offset: bool) -> Sums:
    """Absorbed effects enter at their mean over the rows used, and so with `mean_offset` does the offset."""
    model, training, absorbs = Model(fit, IdentityLink()), fit.training, bool(fit.absorbed)
    if training is not None:
        # Columns that only the model's own encoding reads, such as its groups.
        further = [name for name in fit.encoder.memory.columns if name not in columns and name in training.data]
        first = np.full(len(groups.codes), 0 if training.used is None else training.used[0])
        columns = columns | {name: array_of(training.data[name]).take(first) for name in further}
    frame = frame_of(columns, pd.RangeIndex(len(groups.codes)))
    used = fit.rows("A mean with an offset or absorbed effects").frame if absorbs or mean_offset else frame
    predicted = model.predict(frame, lenient=absorbs)
    values = predicted.values
    if absorbs:
        assert predicted.rows is not None and predicted.rows.offset is not None
        effects = fit.encode(used).offset - _offset(fit, used)
        known, weights = np.isfinite(effects), Predictors(fit, "A mean with absorbed effects").weights
        mean = np.average(effects[known], weights=take(weights, known))
        values = values - predicted.rows.offset + _offset(fit, frame) + mean
    if mean_offset:
        values = values - _offset(fit, frame) + np.mean(_offset(fit, used))
    return model.sums(replace(predicted, values=values), groups)


def _offset(fit: Any, frame: pd.DataFrame) -> Array | float:
    scope = fit.encoder.scope(frame)
    return sum((as_numbers(scope.column(node)) for node in fit.encoder.terms.offsets), 0.0)


def _shown(value: Any) -> str:
    value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    return format_number(value) if isinstance(value, float) and value != round(value, 3) else label_text(value)


def _joined(items: list[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
