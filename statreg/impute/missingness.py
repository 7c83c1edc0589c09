"""Where a table's gaps are."""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FitError, counted, listing
from statreg.core.options import one_of, public
from statreg.core.results import TestResult
from statreg.core.tabular import frame_of
from statreg.impute.little import little_test, pattern_codes
from statreg.impute.variables import Variable
from statreg.io.frames import as_frame
from statreg.tables.table import Summary, Table, Writable

LISTED_COLUMNS, LISTED_PATTERNS = 30, 8


@public
def missingness(data: Any) -> "Missingness":
    """Describe a table's gaps: their share by column, their patterns, and whether they look completely at random."""
    frame = as_frame(data)
    if not frame.size:
        raise DataError("The data has no rows or no columns.")
    if not frame.columns.is_unique:
        raise DataError(
            f"The data has several columns named {listing(set(frame.columns[frame.columns.duplicated()]))}."
        )
    return Missingness(frame)


@dataclass(frozen=True, eq=False, repr=False)
class Missingness(Writable):
    data: pd.DataFrame

    @cached_property
    def _absent(self) -> tuple[Array, Array]:
        """Where cells are missing, with one column a row, and each column's count of them."""
        absent = self.data.isna().to_numpy(dtype=bool).T
        return absent, np.array([np.count_nonzero(column) for column in absent])

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """True where a cell is missing, for the columns that have any."""
        absent, counts = self._absent
        return pd.DataFrame(absent[counts > 0].T, self.data.index, self.data.columns[counts > 0], copy=False)

    @property
    def complete_rows(self) -> int:
        return len(self.data) - int(np.count_nonzero(self._absent[0].any(axis=0)))

    @public
    def tidy(self) -> pd.DataFrame:
        """A row for each `column`, with the count `missing` and its `share` of the rows."""
        counts = self._absent[1]
        return frame_of({"column": self.data.columns.tolist(), "missing": counts, "share": counts / len(self.data)})

    @property
    def patterns(self) -> pd.DataFrame:
        """A row for each pattern, commonest first: True for each column it lacks, and last its count of `rows`."""
        absent, gappy = self._absent[0], np.flatnonzero(self._absent[1])
        codes, examples = pattern_codes(absent if len(gappy) == len(absent) else absent[gappy])
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")
        table = pd.DataFrame(absent[:, examples[order]][gappy].T, columns=self.data.columns[gappy])
        table.insert(table.shape[1], "rows", counts[order], allow_duplicates=True)
        return table

    @property
    def correlation(self) -> pd.DataFrame:
        """Between the columns' being missing, for those that are partly so."""
        partly = self.gaps.loc[:, ~self.gaps.all()]
        values = np.atleast_2d(np.corrcoef(partly.to_numpy(dtype=float).T)) if partly.size else np.empty((0, 0))
        return pd.DataFrame(values, partly.columns, partly.columns)

    @cached_property
    def test(self) -> TestResult:
        """Little's test that the gaps are completely at random, on the numbers and two-level factors."""
        variables = {}
        for name, series in self.data.items():
            with contextlib.suppress(DataError):
                variables[name] = Variable.read(name, series)
        with np.errstate(all="ignore"):
            return little_test(variables)

    @public
    def plot(self, kind: str = "matrix", *, ax: Any = None) -> Any:
        """A figure: the "matrix" of gaps, their "share" by column, or their "correlation" or "dendrogram"."""
        from statreg.impute.figures import GAP_PLOTS

        return GAP_PLOTS[one_of("kind", kind, GAP_PLOTS)](self, ax)

    def as_summary(self) -> Summary:
        """The emptiest columns, the commonest patterns and the test."""
        rows, complete = len(self.data), self.complete_rows
        facts = (
            ("Rows", f"{rows:,}, of which {complete:,} are complete ({complete / rows:.1%})"),
            ("Columns", f"{self.data.shape[1]:,}, of which {self.gaps.shape[1]:,} have gaps"),
        )
        if complete == rows:
            return Summary("Missing values", facts)
        emptiest = self.tidy().query("missing > 0").sort_values("missing", ascending=False, kind="stable")
        columns = [(row.column, f"{row.missing:,}", f"{row.share:.1%}") for row in emptiest.itertuples()]
        patterns = self.patterns
        commonest = [
            (listing(self.gaps.columns[list(lacks)], 5) or "nothing", f"{count:,}", f"{count / rows:.1%}")
            for *lacks, count in patterns.head(LISTED_PATTERNS).itertuples(index=False)
        ]
        tables = (
            Table(
                ("Column", "Missing", "Share"),
                tuple(columns[:LISTED_COLUMNS]),
                notes=more(len(columns) - LISTED_COLUMNS, "tidy()"),
            ),
            Table(
                ("Rows that lack", "Count", "Share"),
                tuple(commonest),
                notes=more(len(patterns) - LISTED_PATTERNS, "patterns"),
            ),
        )
        try:
            verdict = " ".join([f"{self.test.sentence()}, for gaps completely at random.", *self.test.notes])
        except (FitError, DataError) as reason:
            verdict = str(reason)
        return Summary("Missing values", facts, tables, (("Little's test", verdict),))


def more(count: int, whole: str) -> tuple[str, ...]:
    """The note under a table that was cut short."""
    return (f"And {counted(count, 'more row')}, in .{whole}.",) if count > 0 else ()
