"""Choices, tests for missing values, and conversions between types."""

import numpy as np

from statreg.core.errors import FormulaError
from statreg.formula import operators
from statreg.formula.columns import as_factor
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.syntax import Node
from statreg.formula.values import (
    Dates,
    Factor,
    Value,
    constants,
    elementwise,
    is_column,
    is_logical,
    is_number,
    label,
    logical,
    missing_rows,
    number_column,
)


@function("ifelse", "if_else", "np.where")
def ifelse(test: Value, yes: Value, no: Value) -> Value:
    branches = [branch for branch in (yes, no) if not (isinstance(branch, float) and np.isnan(branch))]
    if any(isinstance(branch, str | Factor) and not is_logical(branch) for branch in branches):
        return _choose_text(test, yes, no)
    chosen = elementwise(
        lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no)), test, yes, no
    )
    if branches and all(map(is_logical, branches)):
        return operators.binary("!=", chosen, 0)
    return Dates(chosen) if branches and all(isinstance(branch, Dates) for branch in branches) else chosen


def _choose_text(test: Value, yes: Value, no: Value) -> Factor:
    """A factor in a branch gives its labels."""
    branches = [as_factor(branch) if is_column(branch) else constants(branch)[0] for branch in (yes, no)]
    labels = [b.levels if isinstance(b, Factor) else () if b != b else (label(b),) for b in branches]
    levels = sorted({*labels[0], *labels[1]})
    codes = [
        branch.recoded(levels).codes if isinstance(branch, Factor) else levels.index(own[0]) if own else -1
        for branch, own in zip(branches, labels, strict=True)
    ]
    truth = number_column(test)
    return Factor(np.where(np.isnan(truth), -1, np.where(truth != 0, codes[0], codes[1])), tuple(levels), "text")


@function("is.na", "np.isnan")
def is_missing(x: Value) -> Value:
    return logical(missing_rows(x)) if is_column(x) else x != x


@function("xor")
def xor(x: Value, y: Value) -> Value:
    return elementwise(np.logical_xor, x, y)


@function("as.numeric", "as.double")
def as_numeric(site: CallSite, x: Value) -> Value:
    """As in R, text is read as numbers and a factor gives its codes."""
    if not isinstance(x, Factor) or x.kind == "logical":
        return elementwise(np.positive, x)
    if x.kind == "text":
        if site.scope.fitting and not any(map(is_number, x.levels)):
            raise FormulaError("the text holds no numbers. For level codes, use as.numeric(factor(...)).")
        return x.lookup([float(level) if is_number(level) else np.nan for level in x.levels])
    levels = site.learn(lambda: x.levels, levels=x)
    return x.recoded(levels).lookup(np.arange(1.0, len(levels) + 1))


@function("as.integer")
def as_integer(site: CallSite, x: Value) -> Value:
    return elementwise(np.trunc, as_numeric(site, x))


@function("as.logical")
def as_logical(x: Value) -> Value:
    return elementwise(lambda x: x != 0, x)


@function("as.character", quoted=["x"])
def as_character(site: CallSite, x: Node) -> Factor:
    factor = site.scope.factor(x)
    levels = tuple(sorted(factor.levels))
    return Factor(factor.recoded(levels).codes, levels, "text")
