"""How one variable becomes columns: a factor's levels and contrasts, or a matrix's column names."""

import re
from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import DataError, DataWarning, FormulaError, is_refit, listing, warn
from statreg.formula.syntax import Call, Node
from statreg.formula.values import LOGICAL_LEVELS, Column, Contrast, Factor, Matrix

MAX_CONTRAST_LEVELS = {"poly": 95, "sum": 5000, "helmert": 5000, "diff": 5000}
_NUMBER_LIKE = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d, ]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*[%€]?\s*")
_WITH_UNIT = re.compile(r"([-+]?\d[\d,]*\.?\d*) ?([^\d\s]{1,10})")
MOST_AMOUNTS = 12
_CODE = re.compile(r"-?\d+")


@dataclass(frozen=True)
class NumberCoding:
    suffixes: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class FactorCoding:
    levels: tuple[str, ...]
    contrast: Contrast
    commonest: int

    def width(self, full: bool) -> int:
        return len(self.levels) if full else min(len(self.levels) - 1, self.contrast.columns or len(self.levels))

    def columns(self, full: bool) -> tuple[Array, list[str]]:
        """A `Block` coding and the columns' suffixes: an indicator for each level if `full`, else contrasts."""
        levels, kind, width = self.levels, self.contrast.kind, self.width(full)
        if full:
            return np.arange(width), [f"[{level}]" for level in levels]
        if kind in ("treatment", "sas"):
            base = len(levels) - 1 if kind == "sas" else levels.index(str(self.contrast.base or levels[0]))
            others = [i for i in range(len(levels)) if i != base][:width]
            return np.array(others), [f"[T.{levels[i]}]" for i in others]
        from formulaic.transforms import contrasts

        scheme, names = {
            "sum": (contrasts.SumContrasts, [f"S.{level}" for level in levels]),
            "helmert": (contrasts.HelmertContrasts, [f"H.{level}" for level in levels[1:]]),
            "diff": (contrasts.DiffContrasts, [f"D.{level}" for level in levels[1:]]),
            "poly": (contrasts.PolyContrasts, [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(levels)))]),
        }[kind]
        matrix = np.asarray(scheme().get_coding_matrix(list(range(len(levels)))), dtype=float)
        return matrix[:, :width], [f"[{name}]" for name in names[:width]]


Coding = NumberCoding | FactorCoding


def learn_coding(node: Node, column: Column) -> Coding:
    """`column` covers the rows used, and a factor has lost the levels that they lack."""
    if isinstance(column, Matrix):
        return NumberCoding(tuple(f"[{suffix}]" for suffix in column.suffixes))
    if not isinstance(column, Factor):
        return NumberCoding()
    # As in R, a logical that never varies gives an aliased column and not an error.
    levels = LOGICAL_LEVELS if column.kind == "logical" else column.levels
    if len(levels) < 2 and is_refit():
        return FactorCoding((*levels, f"not {levels[0]}"), Contrast(), 0)
    if len(levels) < 2:
        raise DataError(
            f"'{node.label}' has only one level, {listing(levels)}, in the rows used, so it has no effect to estimate. "
            "Remove it from the formula."
        )
    if not is_refit():
        _refuse_false_factor(node, column)
    contrast = column.contrast
    if len(levels) > MAX_CONTRAST_LEVELS.get(contrast.kind, len(levels)):
        raise FormulaError(f"In {node.text}: these contrasts take at most {MAX_CONTRAST_LEVELS[contrast.kind]} levels.")
    if contrast.base is not None:
        base = dict(enumerate(levels, 1)).get(contrast.base) if isinstance(contrast.base, int) else contrast.base
        if base not in levels and is_refit():
            base = None
        elif base not in levels:
            raise FormulaError(f"In {node.text}: the base {contrast.base!r} is not among the levels {listing(levels)}.")
        contrast = Contrast(contrast.kind, base, contrast.columns)
    return FactorCoding(levels, contrast, levels.index(column.levels[int(column.counts().argmax())]))


def _refuse_false_factor(node: Node, column: Factor) -> None:
    if column.kind == "text" and not (isinstance(node, Call) and node.function == "as.character"):
        refuse_numbers_as_text(node, column)
    if len(column.levels) > max(100, 0.9 * len(column.codes)):
        raise DataError(
            f"'{node.label}' has {len(column.levels):,} levels in {len(column.codes):,} rows, so it is an identifier "
            f'and not a factor. Leave it out, as in "y ~ . - {node.text}".'
        )


def refuse_numbers_as_text(node: Node, column: Factor) -> None:
    """A numeric column spoilt by a marker or a unit would silently become a factor."""
    levels = column.levels
    odd = [level for level in levels if not _NUMBER_LIKE.fullmatch(level)]
    if 2 * len(odd) >= len(levels):
        # A few doses or terms, such as "36 months", are levels; many amounts with one unit are measurements.
        units = {match[2] if (match := _WITH_UNIT.fullmatch(level)) else level for level in odd}
        if len(units) > 1 or len(levels) <= MOST_AMOUNTS:
            return
    remedy = f"Convert it, read the file with sr.read, or write factor({node.text}) if these are categories."
    if odd:
        raise DataError(f"'{node.label}' is mostly numbers, but is text because of {listing(odd)}. {remedy}")
    if not all(map(_CODE.fullmatch, levels)):
        raise DataError(f"'{node.label}' holds numbers as text, such as {listing(levels, 3)}. {remedy}")
    # Whole numbers as text are a usual way to mark codes.
    if len(levels) > max(20, len(column.codes) / 50):
        warn(
            f"'{node.label}' holds numbers as text, so it is a factor of {len(levels):,} levels. {remedy}", DataWarning
        )
