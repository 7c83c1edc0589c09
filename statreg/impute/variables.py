"""Between a table's columns, of any type, and the plain numbers that the chains work on."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError
from statreg.formula.columns import as_factor, from_series, to_datetimes
from statreg.formula.encoder import refuse_infinite
from statreg.formula.syntax import Name
from statreg.formula.values import Column, Dates, Factor, as_numbers, code_type

MOST_IMPUTED_LEVELS = 100
MOST_PREDICTOR_LEVELS = 500
# The indicator columns of one large factor may take this many doubles.
MOST_INDICATOR_CELLS = 50_000_000
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|key)|unnamed: 0)|.*[a-z]I[Dd]")


@dataclass(frozen=True, eq=False)
class Variable:
    """`values` are numbers, days or a factor's codes, with NaN for missing. `column` is how a formula reads them."""

    name: str
    series: pd.Series
    column: Column
    values: Array

    @classmethod
    def read(cls, name: str, series: pd.Series) -> "Variable":
        column = from_series(series)
        if isinstance(column, Factor):
            column = column.without_unused()
            return cls(name, series, column, column.lookup(np.arange(len(column.levels))))
        return cls(name, series, column, as_numbers(column))

    @property
    def levels(self) -> tuple[str, ...]:
        return self.column.levels if isinstance(self.column, Factor) else ()

    @cached_property
    def missing(self) -> Array:
        return np.flatnonzero(np.isnan(self.values))

    @cached_property
    def observed(self) -> Array:
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def distinct(self) -> Array:
        """The observed values, ascending."""
        return np.arange(float(len(self.levels))) if self.levels else np.unique(self.values[self.observed])

    @cached_property
    def whole(self) -> bool:
        return bool((self.distinct == np.rint(self.distinct)).all())

    @property
    def needs_whole(self) -> bool:
        return self.series.dtype.kind in "iu"

    @property
    def width(self) -> int:
        return len(self.levels) - 1 if self.levels else 1

    @cached_property
    def _standardising(self) -> tuple[float, float]:
        # The mean absolute deviation is less swayed by a long tail than the SD, which matters to the priors.
        known = self.values[self.observed]
        centre = float(known.mean())
        return centre, float(np.abs(known - centre).mean()) or 1.0

    def as_predictors(self, values: Array) -> Array:
        """A standardised number, or indicators of all levels but the commonest: one predictor a row."""
        if self.levels:
            return np.equal.outer(self._indicated, values).astype(float)
        centre, scale = self._standardising
        standard = (values - centre) / scale
        standard[~np.isfinite(standard)] = 0.0
        return standard[None]

    def from_predictor(self, standard: Array) -> Array:
        centre, scale = self._standardising
        return centre + scale * standard

    @cached_property
    def _indicated(self) -> Array:
        assert isinstance(self.column, Factor)
        return np.delete(self.distinct, self.column.counts().argmax())

    def nearest_observed(self, values: Array) -> Array:
        return np.asarray(self.distinct[np.searchsorted((self.distinct[1:] + self.distinct[:-1]) / 2, values)])

    def as_array(self, values: Array) -> Any:
        """For a formula to read. The chains call this often, and a Series would cost more than the rest."""
        if isinstance(self.column, Dates):
            return to_datetimes(values)
        if not isinstance(self.column, Factor):
            return values
        gaps = np.isnan(values)
        codes = np.where(gaps, -1, values).astype(code_type(len(self.levels)))
        if self.column.kind == "logical":
            return pd.arrays.BooleanArray(np.equal(self.levels, "True")[codes], gaps)
        return pd.Categorical.from_codes(codes, dtype=self._categories, validate=False)

    @cached_property
    def _categories(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.levels, getattr(self.column, "kind", "") == "ordered")

    def values_of(self, column: Column) -> Array:
        """Other rows of this variable; NaN for a level that was never observed."""
        if self.levels:
            return as_factor(column).recoded(self.levels).lookup(self.distinct)
        if isinstance(column, Factor) and column.kind != "logical" and (column.codes >= 0).any():
            raise DataError(f"Column '{self.name}' held numbers when it was imputed, but now holds text.")
        values = np.full(len(column.codes), np.nan) if isinstance(column, Factor) else as_numbers(column)
        refuse_infinite(Name(self.name), values)
        return values

    def written_into(self, series: pd.Series, rows: Array, values: Array) -> pd.Series:
        """A copy of `series` with these values, in the type that this column came in."""
        known = ~np.isnan(values)
        rows, values = rows[known], values[known]
        if not self.levels and series.dtype == self.series.dtype == np.float64:
            numbers = series.to_numpy(copy=True)
            numbers[rows] = values
            return pd.Series(numbers, series.index, name=series.name, copy=False)
        cells = self._cells(values)
        if series.dtype == cells.dtype:
            filled = series.array.copy()
            filled[rows] = cells.array
            return pd.Series(filled, series.index, series.dtype, series.name, copy=False)
        mixed = series.to_numpy(dtype=object, copy=True)
        mixed[rows] = cells.to_numpy(dtype=object)
        return pd.Series(mixed, series.index, name=series.name).infer_objects()

    def _cells(self, values: Array) -> pd.Series:
        """An observed value is copied from a cell that holds it, which keeps any type and every digit."""
        places = np.minimum(np.searchsorted(self.distinct, values), len(self.distinct) - 1)
        if (self.distinct[places] == values).all() or self.series.dtype.kind not in "fiuO" or self._is_dates:
            places = np.searchsorted(self.distinct, self.nearest_observed(values))
            return self.series.iloc[self._holders[places]]
        return pd.Series(np.rint(values) if self.needs_whole else values).astype(self.series.dtype)

    @property
    def _is_dates(self) -> bool:
        return isinstance(self.column, Dates)

    @cached_property
    def _holders(self) -> Array:
        return np.asarray(self.observed[np.unique(self.values[self.observed], return_index=True)[1]])

    def reason_to_set_aside(self) -> str | None:
        """Why this column can neither predict nor be modelled."""
        known, distinct, rows = len(self.observed), len(self.distinct), len(self.values)
        if not known:
            return "empty"
        if distinct == 1:
            return "constant"
        if not self.levels:
            refuse_infinite(Name(self.name), self.values)
            named = _IDENTIFIER_NAME.fullmatch(self.name) and distinct == known and self.whole
            return "an identifier" if named else None
        if distinct > max(known / 2, 10) or (distinct == known and known > 4):
            return "an identifier"
        affordable = distinct <= MOST_PREDICTOR_LEVELS and distinct * rows <= MOST_INDICATOR_CELLS
        if distinct > MOST_IMPUTED_LEVELS and (known < rows or not affordable):
            return f"a factor of too many levels ({distinct:,})"
        return None
