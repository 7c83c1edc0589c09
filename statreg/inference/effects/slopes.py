"""Average slopes: how the prediction changes with a predictor, averaged over the rows used."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, Rows
from statreg.core.errors import DataError, OptionError, did_you_mean, listing
from statreg.core.options import proportion, public
from statreg.core.protocols import is_parametric
from statreg.core.tabular import array_of
from statreg.formula.columns import factor_from_series, from_series
from statreg.formula.values import as_numbers, label
from statreg.inference.effects.derivative import FIRST_STEP, WIDE_STEP, refine
from statreg.inference.effects.levels import level_effects
from statreg.inference.effects.means import response_name
from statreg.inference.effects.predictors import Axis, Predictors, crossing
from statreg.inference.effects.result import Effects, free_name, is_identity, with_categories
from statreg.inference.effects.sums import Groups, Model, Predicted, Sums, effects_fit, link_for, refuse_too_many
from statreg.inference.effects.uncertainty import measure
from statreg.tables.frames import label_text

# Rows × the values that they are predicted at.
MOST_PREDICTIONS = 2_000_000_000


@public
def slopes(
    fit: Any,
    x: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    scale: str = "response",
    level: float = 0.95,
    draws: int | None = None,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Effects:
    """The change in the prediction for a unit of `x`, averaged over the rows used. By default, for each predictor.

    A factor gives each level's average difference from the first. `by` averages within groups of rows, and `at`
    first sets predictors to each of your values in every row. `scale` is "response", "link", or "original" to undo
    a log on the left side. `draws` asks for bootstrap limits.
    """
    fit = effects_fit(fit, "slopes()")
    predictors = Predictors(fit, "slopes()")
    rows = predictors.parts[0].rows("slopes()")
    names = _names(predictors, x)
    chosen, by_names = predictors.chosen(at), predictors.listed(by, "by")
    columns = (name if name in rows.data.columns else _by_column(predictors, name) for name in by_names)
    grouping = _Grouping.of(predictors, [name for name in dict.fromkeys(columns) if name not in chosen])
    targets, settings = [_Target.of(predictors, name) for name in names], list(chosen.values())
    count = math.prod(map(len, settings)) * sum(len(target.contrasts) for target in targets)
    refuse_too_many(fit, count * grouping.count)
    if count * fit.counts.used > MOST_PREDICTIONS:
        raise OptionError(
            f"That needs {count:,} predictions for each of {fit.counts.used:,} rows. Ask for fewer values."
        )
    link, stepwise = link_for(fit, scale), set[str]()

    def compute(part: Any) -> Sums:
        model, sums = Model(part, link_for(part, scale)), []
        frame, groups = _model_rows(part), grouping.groups(part.training.frame)
        for setting in zip(*crossing(settings), strict=True) if settings else [()]:
            changes = {axis.column: _repeated(axis, i, len(frame)) for axis, i in zip(settings, setting, strict=True)}
            averager = _Averager(model, frame.assign(**changes) if changes else frame, groups, predictors, stepwise)
            sums += [one for target in targets for one in averager.effects(target)]
        # Each of these runs through the categories, if any, and within them through the groups.
        order = np.arange(sum(len(one.values) for one in sums))
        grid = order.reshape(math.prod(map(len, settings)), count // math.prod(map(len, settings)), -1, groups.count)
        return Sums.stack(sums)[grid.transpose(2, 1, 3, 0).ravel()]

    quantities = measure(fit, compute, draws=draws, seed=seed, n_jobs=n_jobs)
    labels, units = _labels(targets, settings, grouping)
    absorbed = bool(fit.absorbed) and not is_identity(link)
    total, response = len(quantities.units), response_name(fit, scale)
    return Effects(
        kind="slopes",
        title=f"Average effects on {response}",
        measure=f"change in {response}",
        labels=with_categories(fit, labels, len(units), total),
        compared=tuple(labels)[2:],
        quantities=replace(quantities, units=np.resize(units, total), unknown=np.full(total, absorbed)),
        level=proportion("level", level),
        continuous=tuple(name for name, axis in zip(list(labels)[2:], settings, strict=False) if axis.continuous),
        notes=_notes(fit.counts.used, predictors, grouping, stepwise),
    ).announced()


def _names(predictors: Predictors, x: str | Sequence[str] | None) -> list[str]:
    usual = (name for name in predictors.modelled if name in predictors.current - predictors.absorbed)
    if not (names := list(dict.fromkeys(usual if x is None else predictors.listed(x, "x")))):
        raise OptionError("This model has no predictors, so it has no slopes.")
    return names


def _notes(rows: int, predictors: Predictors, grouping: "_Grouping", stepwise: set[str]) -> tuple[str, ...]:
    notes = [f"Averaged over the {rows:,} rows used{', within each group' if grouping.columns else ''}."]
    if predictors.lagged:
        notes.append("Lags and leads are held as observed, so these are effects within the period.")
    if stepwise:
        notes.append(f"The model moves in steps of {listing(sorted(stepwise))}: slopes span ±{WIDE_STEP} SD.")
    return tuple(notes)


def _by_column(predictors: Predictors, name: str) -> str:
    if "(" not in name:
        hint = did_you_mean(name, predictors.parts[0].training.data.columns)
        raise OptionError(f"by names '{name}', which is not a column of the data.{hint}")
    return predictors.column_of(name)


@dataclass(frozen=True, eq=False)
class _Target:
    """A factor has `levels`, with the reference first. A number has a `size`, that of its furthest value."""

    column: str
    levels: Axis | None = None
    size: float = 1.0

    @classmethod
    def of(cls, predictors: Predictors, name: str) -> "_Target":
        column = predictors.column_of(name)
        predictors.refuse_absorbed([column])
        if column not in predictors.current:
            raise OptionError(f"'{column}' enters only through a lag or lead, so it has no effect within the period.")
        levels = predictors.levels(column) if predictors.is_factor(column) else predictors.steps(column)
        if levels is None and name != column:
            raise OptionError(f"'{column}' enters the model in other ways than '{name}'. Compare values by emmeans.")
        if levels is None:
            values = predictors.numbers(column)
            return cls(column, None, float(max(-values.min(), values.max())) or 1.0)
        if len(levels) < 2:
            raise DataError(f"'{column}' has one level in the rows used, so it has no effect to estimate.")
        codings = [predictors.encoder.codings.get(node.text) for node in predictors.readers(column)]
        base = getattr(getattr(codings[0], "contrast", None), "base", None)
        order = np.argsort([label(value) != base for value in levels.labels.tolist()], kind="stable")
        return cls(column, levels.take(order))

    @property
    def contrasts(self) -> list[str]:
        if self.levels is None:
            return ["slope"]
        first, *others = map(label_text, self.levels.labels.tolist())
        return [f"{other} - {first}" for other in others]


@dataclass(frozen=True, eq=False)
class _Grouping:
    """The combinations of the `by` columns that occur, with the first varying fastest. A gap is a group too."""

    columns: list[str]
    labels: dict[str, Any]
    count: int = 1

    @classmethod
    def of(cls, predictors: Predictors, columns: list[str]) -> "_Grouping":
        if not columns:
            return cls(columns, {})
        distinct = pd.DataFrame({name: predictors.series(name).array for name in columns}).drop_duplicates()
        order = np.lexsort([factor_from_series(distinct[name]).codes.astype(np.uint32) for name in columns])
        return cls(columns, {name: distinct[name].take(order) for name in columns}, len(order))

    def groups(self, frame: pd.DataFrame) -> Groups:
        codes, own = np.zeros(len(frame), dtype=np.intp), np.zeros(self.count, dtype=np.intp)
        for name in self.columns:
            known = factor_from_series(self.labels[name])
            width = len(known.levels) + 1
            cells, own = np.unique(own * width + known.codes + 1, return_inverse=True)
            codes = np.searchsorted(
                cells, codes * width + factor_from_series(frame[name]).recoded(known.levels).codes + 1
            )
        return Groups(np.argsort(own)[codes], self.count, np.ones(len(frame)))


def _labels(targets: list[_Target], settings: list[Axis], grouping: _Grouping) -> tuple[dict[str, Any], Array]:
    """The `at` values vary fastest, then the groups, then the terms."""
    terms = [(target.column, contrast, target.size) for target in targets for contrast in target.contrasts]
    shape = len(terms), grouping.count, math.prod(map(len, settings))
    term, group, setting = np.indices(shape).reshape(3, -1)
    names, contrasts, units = zip(*terms, strict=True)
    labels = {"term": pd.array(names, dtype="str").take(term), "contrast": pd.array(contrasts, dtype="str").take(term)}
    for axis, positions in zip(settings, crossing(settings), strict=True):
        labels[free_name(axis.name, labels)] = axis.labels.take(positions[setting])
    for name in grouping.columns:
        labels[free_name(name, labels)] = Axis.of(name, array_of(grouping.labels[name])).labels.take(group)
    return labels, np.array(units)[term]


def _model_rows(fit: Any) -> pd.DataFrame:
    """The rows used, with text as categories so that it is not coded again at each prediction."""
    frame, kinds = fit.rows("slopes()").frame, fit.encoder.memory.columns
    text = [name for name, kind in kinds.items() if kind == "text" and name in frame and len(frame) > 5000]
    return frame.astype(dict.fromkeys(text, "category")) if text else frame


def _repeated(axis: Axis, position: int, rows: int) -> Any:
    one = axis.values[position : position + 1]
    return (pd.Categorical(one) if one.dtype == "str" else one).take(np.zeros(rows, dtype=np.intp))


@dataclass(eq=False)
class _Averager:
    """Average effects over one table of rows. Columns in whose steps the model moves are added to `stepwise`."""

    model: Model
    frame: pd.DataFrame
    groups: Groups
    predictors: Predictors
    stepwise: set[str]

    @cached_property
    def here(self) -> Predicted:
        return self.model.predict(self.frame)

    def _means(self, counts: Array | None = None) -> Groups:
        """Rows that the model cannot predict as they stand, such as a loess's beyond its range, do not count."""
        known: Any = ~np.isnan(self.here.values.reshape(len(self.frame), -1)).any(axis=1)
        known = known if counts is None else known & counts
        sizes = self.groups.totals(known)
        weights = known / np.maximum(sizes, 1)[self.groups.codes]
        # A group with no row left has no mean.
        weights[(sizes == 0)[self.groups.codes]] = np.nan
        return replace(self.groups, weights=weights)

    @cached_property
    def means(self) -> Groups:
        return self._means()

    def _with(self, column: str, values: Any, rows: Rows = slice(None)) -> Predicted:
        return self.model.predict(self.frame.iloc[rows].assign(**{column: values}))

    def effects(self, target: _Target) -> list[Sums]:
        column, levels = target.column, target.levels
        if levels is None:
            alone = self.model.linear and column not in self.predictors.interacting
            plain = alone and [node.label for node in self.predictors.readers(column)] == [column]
            own: Sequence[int] = self.model.fit.estimates.terms.get(column, ()) if plain else ()
            return [self._coefficient_slope(own[0]) if len(own) == 1 else self._secant_slope(target)]
        rows = len(self.frame)
        if self.model.linear and self.predictors.only_codes(column):
            each = self._with(column, levels.values, np.zeros(len(levels), dtype=np.intp))
            return level_effects(self.model, self._with(column, _repeated(levels, 0, rows)), each.design, self.means)
        first, *others = (
            self.model.sums(self._with(column, _repeated(levels, i, rows)), self.means) for i in range(len(levels))
        )
        return [other - first for other in others]

    @cached_property
    def _rates(self) -> tuple[Array, Array]:
        """Each group's mean rate of the inverse link, and its gradient."""
        link, here, means = self.model.link, self.here, self.means
        if is_identity(link):
            return np.ones(means.count), np.zeros((means.count, here.design.width))
        values = here.values
        if hasattr(link, "inverse_deriv2"):
            bend = link.inverse_deriv2(values)
        else:
            bend = (link.inverse_deriv(values + 1e-5) - link.inverse_deriv(values - 1e-5)) / 2e-5
        return means.totals(link.inverse_deriv(values)), means.design_totals(here.design, bend)

    def _coefficient_slope(self, position: int) -> Sums:
        """A column that is one term and no more: every such slope comes from the same pass over the rows."""
        coefficient, (rates, bends) = self.model.fit.estimates.solution[position], self._rates
        gradients = coefficient * bends
        gradients[:, position] += rates
        return Sums(coefficient * rates, gradients)

    def _secant_slope(self, target: _Target) -> Sums:
        column = target.column
        x = as_numbers(from_series(self.frame[column]))

        def held(values: Array) -> Array:
            return as_numbers(from_series(pd.Series(self.predictors.from_numbers(column, values), copy=False)))

        def moved(values: Array, rows: Rows = slice(None)) -> Predicted:
            return self._with(column, self.predictors.from_numbers(column, values), rows)

        seen, dated = self.predictors.numbers(column), self.predictors.encoder.memory.columns[column] == "dates"
        spread = float(seen.std()) or target.size
        # A date is held to the millisecond.
        least = 1e-7 if dated else max(1e-9 * spread, 1e-11 * target.size)
        step, wide = max(FIRST_STEP * spread, least), WIDE_STEP * spread
        low, high, undefined = x - step, x + step, np.zeros(len(x), dtype=bool)
        if self._moves_in_steps(column, x, moved, least, wide):
            low, high = np.maximum(x - wide, np.minimum(x, seen.min())), np.minimum(x + wide, np.maximum(x, seen.max()))
            low, high = np.where(high > low, low, x - step), np.where(high > low, high, x + step)
            self.stepwise.add(column)
        below, above, secants = moved(low), moved(high), None
        if column not in self.stepwise:
            ends = below.values, self.here.values, above.values
            secants = refine(lambda rows, values: moved(values, rows).values, x, step, *ends)
        if secants is not None:
            undefined = secants.undefined
            low, high = np.where(undefined, x, secants.low), np.where(undefined, x, secants.high)
            below, above = moved(low), moved(high)
        means = self._means(~np.isnan(x)) if np.isnan(x).any() else self.means
        per_unit = replace(means, weights=np.where(means.weights == 0, 0.0, means.weights / (held(high) - held(low))))
        per_unit.weights[undefined] = np.nan
        return self.model.differences(above, below, per_unit)

    def _moves_in_steps(
        self, column: str, x: Array, moved: Callable[[Array, Rows], Predicted], least: float, wide: float
    ) -> bool:
        """As trees and round(x) do: flat at nearly every row, and yet not flat."""
        if any(reader.calls("quantile_scale") for reader in self.predictors.readers(column)):
            # Its slope is one over the gap between neighbouring values, whose mean is far too large.
            return True
        rows = slice(None, None, max(1, len(x) // 2000))

        def changed(step: float) -> float:
            below, above = (moved(x[rows] + sign * step, rows).values for sign in (-1, 1))
            return float(np.mean(np.abs(above - below) > 0))

        if changed(least) > 0.01:
            return False
        # A model with coefficients may be a hinge that few rows have passed, whose slope is exact as it is.
        return changed(wide) > (0.2 if is_parametric(self.model.fit) else 0)
