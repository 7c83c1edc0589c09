"""Filling missing values with one value learnt from the training rows."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError, did_you_mean, listing
from statreg.formula.functions.summaries import observed
from statreg.formula.learning import moments, quantiles
from statreg.formula.operators import crossed
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.syntax import Node, split
from statreg.formula.values import Dates, Factor, Value, code_type, constants, is_column, label, number_column

_METHODS = ("mean", "median", "mode")


@function("impute", quoted=["by"])
def impute(site: CallSite, x: Value, value: Value = None, by: Node | None = None) -> Value:
    """`value` is a method, a constant or another column. A group with nothing observed takes the overall value."""
    by_method = value is None or (isinstance(value, str) and value in _METHODS)
    if by is not None and not by_method:
        raise FormulaError(f"by= goes with one of {listing(_METHODS)}, not with a given value.")
    groups = None if by is None else crossed([site.scope.factor(node) for node in split(by, ":")], "\0")
    if isinstance(x, Factor):
        if by_method and value not in (None, "mode"):
            raise FormulaError(f'categories have no {value}. Use "mode", or a label such as "None".')
        return _fill_with_mode(site, x, groups) if by_method else _fill_with_label(x, value)
    numbers = number_column(x)
    if by_method:
        fill = _typical_numbers(site, numbers, value or "median", groups)
    elif isinstance(value, str):
        raise FormulaError(f"'{value}' is not one of {listing(_METHODS)}, or a number.{did_you_mean(value, _METHODS)}")
    else:
        fill = number_column(value) if is_column(value) else np.array(float(_single(value)))
    filled = np.where(np.isnan(numbers), fill, numbers)
    return Dates(filled) if isinstance(x, Dates) else filled


def _single(value: Value) -> Any:
    if len(constants(value)) != 1:
        raise FormulaError("one value is needed to fill in with.")
    return constants(value)[0]


def _typical_numbers(site: CallSite, x: Array, method: str, groups: Factor | None) -> Array:
    def overall() -> float:
        if method == "mode":
            return float(pd.Series(observed(x)).mode().iloc[0])
        return moments(x).mean if method == "mean" else float(quantiles(x, [0.5])[0])

    fallback = site.learn(overall, merges=method != "mode")
    if groups is None:
        return np.array(fallback)
    by_group = site.learn(lambda: _within_groups(x, method, groups), "groups")
    return np.nan_to_num(groups.lookup([by_group.get(level, fallback) for level in groups.levels]), nan=fallback)


def _within_groups(x: Array, method: str, groups: Factor) -> dict[str, float]:
    known = ~np.isnan(x) & (groups.codes >= 0)
    table = pd.DataFrame({"group": groups.codes[known], "value": x[known]})
    if method == "mode":
        # Sorted values make the first of the largest counts the smallest value.
        counts = table.groupby(["group", "value"]).size()
        pairs = counts.groupby("group").idxmax().tolist()
    else:
        pairs = table.groupby("group")["value"].agg(method).items()
    return {groups.levels[code]: float(typical) for code, typical in pairs}


def _fill_with_mode(site: CallSite, x: Factor, groups: Factor | None) -> Factor:
    # New rows may lack the level that fills them.
    known = site.learn(lambda: x.levels, "levels")
    x = x.recoded(list(dict.fromkeys([*known, *x.levels])))
    fill = _typical_numbers(site, x.lookup(np.arange(len(x.levels))), "mode", groups)
    return Factor(np.where(x.codes < 0, fill, x.codes).astype(x.codes.dtype), x.levels, x.kind, x.contrast)


def _fill_with_label(x: Factor, value: Value) -> Factor:
    """A new label becomes the last level, so the reference level stays what it was."""
    name = label(bool(value) if x.kind == "logical" and value in (0, 1) else _single(value))
    levels = tuple(dict.fromkeys([*x.levels, name]))
    codes = x.codes.astype(code_type(len(levels)))
    codes[codes < 0] = levels.index(name)
    kind = "factor" if x.kind != "text" and name not in x.levels else x.kind
    return Factor(codes, levels, kind, x.contrast)
