"""A fit that a search chose. It is the plain fit in all that the search does not bias."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, UnsupportedError, counted, recording, warn
from statreg.core.numbers import digits_to_resolve, format_number, format_p
from statreg.core.options import proportion, public
from statreg.inference.coefficients import coefficient_sentence
from statreg.selection.candidates import Candidates
from statreg.selection.sample import sample_of
from statreg.selection.search import Search, SearchRecipe, TermSearch
from statreg.selection.splitting import SplitTests, combined, naive_p_values, split_tests
from statreg.selection.submodels import smooth_owners
from statreg.tables.table import Summary, Table

# These give the plain fit's p-values, or a fit that has forgotten the search.
_NAIVE = ("update", "to_statsmodels", "to_pygam", "to_linearmodels", "diagnostics")


@dataclass(frozen=True, eq=False, repr=False)
class SearchedFit:
    """`chosen` is the plain fit, and `start` the spec that the search began from. Validation repeats the search."""

    chosen: Any
    start: Any
    search: Search

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "chosen":
            raise AttributeError(name)
        return getattr(self.chosen, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.chosen)})

    def resampling(self) -> tuple[SearchRecipe, pd.DataFrame, Array | None]:
        training = self.chosen.rows("Validation")
        used = self.chosen.resampling()[2] if self.chosen.is_pooled else training.used
        return SearchRecipe(self.start, self.search), training.data, used

    def summary(self, *arguments: Any, **options: Any) -> Summary:
        """The plain fit's, with how it was chosen."""
        summary: Summary = self.chosen.summary(*arguments, **options)
        return replace(summary, above=(*summary.above, ("Search", self.search.description)))

    @public
    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write one file that `sr.load` opens. It holds the training rows only with `rows=True`."""
        self.chosen.save_within(self._complete(), path, rows)

    def _complete(self) -> Self:
        return self

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True, eq=False, repr=False)
class SelectedFit(SearchedFit):
    """Its p-values and limits allow for the search. They are computed on first use; a saved fit has them in `tests`.

    A half that misses a real term credits its effect to any correlate. So no result may be stronger than the chosen
    model's own, with a Bonferroni factor for the candidates.
    """

    search: TermSearch
    tests: SplitTests | None = None
    n_jobs: Any = 1

    searched = True

    def __getattr__(self, name: str) -> Any:
        member = super().__getattr__(name)
        if name not in _NAIVE:
            return self._smooths if name == "smooths" else member

        def naive(*arguments: Any, **options: Any) -> Any:
            warn(f"{name}() ignores the search that chose these terms, so its p-values are too small.", FitWarning)
            return member(*arguments, **options)

        return naive

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates.of(self.start.formula, self.search.keep)

    @cached_property
    def _tests(self) -> SplitTests:
        if self.tests is not None:
            return self.tests
        with recording(quiet=True), np.errstate(all="ignore"):
            sample = sample_of(self.start.fit(self.chosen.rows("tidy()").data), "tidy()")
            return split_tests(sample, self.search, self.chosen, self._candidates, self.n_jobs)

    def _complete(self) -> Self:
        return replace(self, tests=self._tests, n_jobs=1)

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient. `p_value` and the limits allow for the search, and hold for all rows at once.

        `estimate`, `std_error` and `statistic` are those of the chosen formula fitted to all rows.
        """
        tried = max(len(self._tests.terms), 1)
        table: pd.DataFrame = self.chosen.tidy(1 - (1 - proportion("level", level)) / tried, exponentiate)
        estimates = self.chosen.estimates
        low, high = self._tests.limits(level, estimates.values)
        if exponentiate:
            low, high = np.exp(low), np.exp(high)
        p_values = np.where(np.isnan(estimates.values), np.nan, self._tests.p_values)
        found = pd.DataFrame({"p_value": p_values, "conf_low": low, "conf_high": high}, list(estimates.names))
        found = found.reindex(table["term"]).set_axis(table.index)
        return table.assign(
            p_value=np.fmax(found["p_value"], np.minimum(table["p_value"] * tried, 1)),
            conf_low=np.fmin(found["conf_low"], table["conf_low"]),
            conf_high=np.fmax(found["conf_high"], table["conf_high"]),
        )

    @public
    def term_tests(self) -> pd.DataFrame:
        """A row for each candidate: whether it was chosen, in what share of the splits, and its p-value (else 1)."""
        with recording(quiet=True), np.errstate(all="ignore"):
            tests, chosen = self._tests, naive_p_values(self.chosen)
        least = np.array([chosen.get(key, 1.0) for key in self._candidates.positions]) * len(tests.terms)
        columns = {
            "term": list(tests.terms),
            "chosen": [key in chosen for key in self._candidates.positions],
            "chosen_share": tests.picked.mean(axis=0),
            "p_value": np.fmax(combined(tests.term_p_values), np.minimum(least, 1)),
        }
        return pd.DataFrame(columns)

    def _smooths(self) -> pd.DataFrame:
        """A GAM's smooths, each with the p-value of its whole term, which allows for the search."""
        p_values = self.term_tests().set_index("term")["p_value"]
        return self.chosen.smooths().assign(p_value=p_values[smooth_owners(self.chosen)].to_numpy())

    @public
    def sentence(self, term: str, level: float = 0.95, exponentiate: bool = False) -> str:
        """One coefficient as a paper would print it."""
        return f"{coefficient_sentence(self, term, level, exponentiate)} (CI and p adjusted for selection)"

    @public
    def confint(self, method: str = "split", level: float = 0.95) -> pd.DataFrame:
        """Limits that allow for the search. They are infinite for a term that the splits seldom chose."""
        if method != "split":
            raise UnsupportedError(
                f'method="{method}" would ignore the search that chose these terms. Leave it out, or refit the chosen '
                "formula for the naive limits."
            )
        return self.tidy(level).set_index("term").rename_axis(None)[["conf_low", "conf_high"]]

    @public
    def glance(self) -> pd.Series:
        """The plain fit's statistics, less the test of all terms, which the search inflates."""
        return self.chosen.glance().drop(["statistic", "p_value", "df"], errors="ignore")

    @public
    def with_vcov(self, vcov: str | None = None, **options: Any) -> "SelectedFit":
        """The same terms, tested in each split with this covariance."""
        chosen = self.chosen.with_vcov(vcov, **options)
        start = self.start.with_options(covariance=chosen.spec.covariance)
        return SelectedFit(chosen, start, self.search, None, self.n_jobs)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """The plain fit's plots. That of the coefficients shows the limits that allow for the search."""
        from statreg.diagnostics.figures import plot_fit

        by_default = kind is None and (self.chosen.training is None or self.chosen.outcome == "categories")
        if kind == "coefficients" or by_default:
            return plot_fit(self, "coefficients", **options)
        return self.chosen.plot(kind, **options)

    @public
    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        plain, tests = super().summary(), self._tests
        below = tuple(fact for fact in plain.below if fact[0] != "All terms")
        tables = self._coefficient_table(level, exponentiate), self._term_table()
        failed = f"{counted(tests.failed, 'split')} had too few rows to fit, and counted as p = 1."
        return replace(plain, tables=tables, below=below, warnings=(*plain.warnings, *[failed][: tests.failed]))

    def _coefficient_table(self, level: float, exponentiate: bool) -> Table:
        tidy, rows = self.tidy(level, exponentiate), []
        for row in tidy.itertuples():
            digits = digits_to_resolve(row.estimate, row.std_error)
            figures = [format_number(value, digits) for value in (row.estimate, row.conf_low, row.conf_high)]
            rows.append(
                (row.term, *(("aliased", "", "", "") if np.isnan(row.estimate) else (*figures, format_p(row.p_value))))
            )
        percent = f"{100 * level:g}%"
        header = ("Term", "Exp(estimate)" if exponentiate else "Estimate", f"{percent} low", f"{percent} high", "p")
        return Table(header, tuple(rows), data=tidy)

    def _term_table(self) -> Table:
        tests = self.term_tests()
        shown = tests[tests["chosen"]]
        rows = tuple((row.term, f"{row.chosen_share:.0%}", format_p(row.p_value)) for row in shown.itertuples())
        note = (
            f"Limits and p-values allow for the search and for testing many terms: in each of {self.search.splits} "
            "splits, half the rows chose the terms and the other half tested them."
        )
        return Table(("Whole term", "Chosen in", "p"), rows, notes=(note,), data=shown)
