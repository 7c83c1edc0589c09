"""What a search over terms gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import listing, recording
from statreg.core.options import public
from statreg.core.protocols import is_parametric
from statreg.selection.candidates import Candidates
from statreg.selection.sample import Sample, spelt_out
from statreg.selection.search import Choice, TermSearch
from statreg.selection.searched import SearchedFit, SelectedFit
from statreg.tables.table import Summary, Writable


def select(sample: Sample, search: TermSearch, n_jobs: Any = 1) -> "Selection":
    chosen, choice, candidates = search.run(sample, n_jobs)
    start = spelt_out(sample.fit.spec, sample.fit)
    if search.reads_response and is_parametric(chosen):
        return Selection(SelectedFit(chosen, start, search, None, n_jobs), choice, candidates)
    return Selection(SearchedFit(chosen, start, search), choice, candidates)


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Writable):
    """`fit` is the chosen model, on the rows that the full model used."""

    fit: SearchedFit
    _choice: Choice
    _candidates: Candidates

    @property
    def terms(self) -> list[str]:
        """The chosen terms, in the formula's order."""
        return self._candidates.named(self._choice.active)

    @property
    def dropped(self) -> list[str]:
        return self._candidates.named(self._candidates.everything - self._choice.active)

    @property
    def formula(self) -> str:
        return str(self.fit.formula)

    @cached_property
    def _path(self) -> pd.DataFrame:
        with recording(quiet=True), np.errstate(all="ignore"):
            return self._choice.path(self.fit.chosen)

    @property
    def path(self) -> pd.DataFrame:
        """A row for each size, or for each step taken."""
        return self._path.copy()

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """The chosen model's coefficients, with p-values that allow for the search. For a learner, its terms."""
        if is_parametric(self.fit):
            return self.fit.tidy(level, exponentiate)
        return self.fit.tidy() if hasattr(self.fit, "tidy") else pd.DataFrame({"term": self.terms})

    @public
    def term_tests(self) -> pd.DataFrame:
        """A row for each candidate term, with its p-value and the share of splits that chose it."""
        if not isinstance(self.fit, SelectedFit):
            chosen = [term in self._choice.active for term in range(len(self._candidates.terms))]
            return pd.DataFrame({"term": list(self._candidates.labels), "chosen": chosen})
        return self.fit.term_tests()

    def as_summary(self) -> Summary:
        summary = self.fit.summary()
        title = f"{summary.title}: {len(self.terms)} of {len(self._candidates.terms)} terms"
        return replace(summary, title=title, above=(*summary.above, ("Left out", listing(self.dropped, 12) or "none")))

    @public
    def plot(self, *, ax: Any = None) -> Any:
        """The criterion along the path, with the choice marked."""
        from statreg.selection.figures import plot_path

        return plot_path(self._path, len(self.terms), ax)
