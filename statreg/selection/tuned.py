"""A fit that tuning chose. The terms whose form it picked get no p-values or limits."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statreg.core.errors import listing, recording
from statreg.core.options import public
from statreg.core.protocols import is_parametric
from statreg.formula.terms import expand, parse_formula
from statreg.io.frames import visible_columns
from statreg.selection.searched import SearchedFit
from statreg.tables.table import Summary

_WITH_TESTS = ("tidy", "confint", "sentence", "notes")


def shaped_terms(chosen: Any, formulas: Iterable[str], names: Collection[str]) -> tuple[str, ...]:
    """The chosen terms that some tried formula lacks, or that read a tuned constant."""
    if not is_parametric(chosen):
        return ()
    columns = visible_columns(chosen.training.data)
    with recording(quiet=True):
        shared = set.intersection(*(set(expand(parse_formula(text), columns).labels) for text in set(formulas)))
    terms, constants = chosen.encoder.terms, chosen.spec.context.keys() & names
    return tuple(
        label
        for label, term in zip(terms.labels, terms.terms, strict=True)
        if label not in shared or any(constants.intersection(variable.names()) for variable in term)
    )


@dataclass(frozen=True, eq=False, repr=False)
class TunedFit(SearchedFit):
    """The response picked the form of the terms in `shaped`, so their plain p-values would be too small."""

    shaped: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._withholding, name) if name in _WITH_TESTS else super().__getattr__(name)

    @cached_property
    def _withholding(self) -> Any:
        if not self.shaped:
            return self.chosen
        estimates, covariance = self.chosen.estimates, self.chosen.estimates.covariance
        columns = [j for term in self.shaped for j in estimates.terms.get(term, ())]
        directions = np.equal.outer(np.arange(len(estimates.names)), columns).astype(float)
        if covariance.understated is not None:
            directions = np.hstack([covariance.understated, directions])
        estimates = replace(estimates, covariance=replace(covariance, understated=directions))
        note = f"Tuning chose {listing(self.shaped)} on these rows, so plain p-values and limits for it do not hold."
        return replace(self.chosen, estimates=estimates, notes=(*self.chosen.notes, note))

    def summary(self, *arguments: Any, **options: Any) -> Summary:
        return SearchedFit(self._withholding, self.start, self.search).summary(*arguments, **options)

    @public
    def with_vcov(self, vcov: str | None = None, **options: Any) -> "TunedFit":
        """The same setting, with this covariance."""
        return replace(self, chosen=self.chosen.with_vcov(vcov, **options))

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """The plain fit's plots, with no limits for the coefficients of tuned terms."""
        return (self._withholding if kind in (None, "coefficients") else self.chosen).plot(kind, **options)
