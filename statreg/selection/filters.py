"""Ranking terms by mutual information, and pruning those that repeat others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, OptionError, UnsupportedError
from statreg.core.jobs import seeds
from statreg.core.options import proportion, public, real_number
from statreg.core.parallel import in_threads
from statreg.core.tabular import frame_of
from statreg.core.training import Training
from statreg.formula.coding import FactorCoding
from statreg.formula.scope import Scope
from statreg.formula.terms import Term
from statreg.selection.candidates import Active, Candidates
from statreg.selection.columns import Columns, Layout
from statreg.selection.information import NEIGHBOURS, information
from statreg.selection.result import Selection, select
from statreg.selection.sample import Sample, searchable, spelt_out
from statreg.selection.search import Choice, TermSearch
from statreg.selection.submodels import RefittedSubmodels, Submodels
from statreg.selection.sweeps import Products, Swept
from statreg.solvers.irls import Observations
from statreg.solvers.least_squares import least_squares
from statreg.solvers.triangular import invert_upper, ordered_cholesky


@public
def mutual_information(fit: Any, *, seed: int | None = 0) -> pd.DataFrame:
    """The fit's terms, from the most to the least informative about the response, each taken alone. In nats.

    It sees curved and non-monotone relations. To choose terms by it, use `rfe(fit, rank="mutual_information")`.
    """
    searchable(fit, "mutual_information()")
    candidates = Candidates.of(spelt_out(fit.spec, fit).formula)
    found = term_information(fit, candidates, seed)
    order = np.argsort(-found, kind="stable")
    return frame_of({"term": [candidates.labels[i] for i in order], "mutual_information": found[order]})


def term_information(fit: Any, candidates: Candidates, seed: int | None) -> Array:
    columns, response = _columns(fit, candidates), fit.training.response.astype(float)
    if len(response) <= NEIGHBOURS:
        raise DataError(f"Mutual information needs more than {NEIGHBOURS} rows, and the fit has {len(response)}.")
    if fit.outcome in ("binary", "categories") and (response == np.round(response)).all():
        response = response.astype(np.intp)
    scope, streams = fit.encoder.scope(fit.training.data), seeds(seed, len(candidates.terms))

    def measured(i: int) -> float:
        values = _one_column(fit, scope, candidates.terms[i], columns.layout.by_term[i])
        return information(values, response, np.random.default_rng(streams[i]))

    return np.array(list(in_threads(measured, range(len(candidates.terms)))))


def _one_column(fit: Any, scope: Scope, term: Term, columns: Array) -> Array:
    """What stands for a term: numbers, or the integer codes of classes."""
    training: Training = fit.training
    design, sources = training.design.select(columns), {name for node in term for name in scope.sources(node)}
    if all(isinstance(fit.encoder.codings.get(variable.text), FactorCoding) for variable in term):
        return np.asarray(pd.factorize(design.times(np.sqrt(np.arange(len(columns)) + np.pi)))[0])
    if len(columns) == 1:
        values = design.times(np.ones(1))
    elif len(sources) == 1 and (source := training.frame[sources.pop()]).dtype.kind in "fiu" and source.notna().all():
        values = source.to_numpy(dtype=float)
    else:
        design = design.with_intercept()
        values = least_squares(design, training.response.astype(float)).predict(design)
    two_valued = len(np.unique(values[:1000])) <= 2 and len(np.unique(values)) <= 2
    return (values == values[0]).astype(np.intp) if two_valued else values


def _columns(fit: Any, candidates: Candidates) -> Columns:
    if len(candidates.located(fit.encoder)) < len(candidates.terms) or fit.training.design.width != len(
        fit.encoder.names
    ):
        raise UnsupportedError(
            f"The terms of this model ({fit.title}) are not plain columns. Use a linear model of the same variables."
        )
    return Columns.of(fit, candidates)


@public
def prune(
    fit: Any, *, vif: float | None = None, correlation: float | None = None, keep: str | Sequence[str] = ()
) -> Selection:
    """Drop terms that repeat others, until no VIF is above `vif` (10 by default) or no pair is above `correlation`.

    A term of several columns is judged by its generalised VIF to the power 1/df, or by canonical correlation.
    The response plays no part, so the chosen fit keeps its ordinary p-values.
    """
    if vif is not None and correlation is not None:
        raise OptionError("Give vif= or correlation=, not both.")
    if correlation is None:
        measure, limit = "vif", real_number("vif", 10 if vif is None else vif, above=1)
    else:
        measure, limit = "correlation", proportion("correlation", correlation)
    return select(searchable(fit, "prune()"), Pruning(measure=measure, limit=limit, keep=keep))  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Pruning(TermSearch):
    measure: str = "vif"
    limit: float = 10.0

    reads_response: ClassVar[bool] = False

    @property
    def description(self) -> str:
        return f"pruning to a {'VIF' if self.measure == 'vif' else 'correlation'} of at most {self.limit:g}"

    def choose_from_all(self, sample: Sample, candidates: Candidates, n_jobs: Any) -> Choice:
        return self.choose(RefittedSubmodels(sample, candidates), candidates.everything)

    def choose(self, models: Submodels, scope: Active, n_jobs: Any = 1) -> Choice:
        candidates = models.candidates
        columns = _columns(models.sample.fit, candidates)
        correlations = _correlations(columns)
        drops = self._by_vif if self.measure == "vif" else self._by_correlation
        dropped = list(drops(candidates, correlations, columns.layout))
        total = len(candidates.terms)
        table = {
            "step": range(1, len(dropped) + 1),
            "move": [f"- {candidates.labels[term]}" for term, _ in dropped],
            "size": range(total - 1, total - 1 - len(dropped), -1),
            self.measure: np.array([value for _, value in dropped], dtype=float),
        }
        return Choice(candidates.everything - {term for term, _ in dropped}, lambda _: pd.DataFrame(table))

    def _by_vif(self, candidates: Candidates, correlations: Array, layout: Layout) -> Iterator[tuple[int, float]]:
        active, unswept, swept = candidates.everything, Swept(correlations, np.zeros(len(correlations), bool)), None
        while terms := candidates.droppable(active):
            chosen = layout.of_terms(active)
            swept = swept or unswept.swept(chosen, 1)
            inflation = np.where(swept.estimated, -swept.matrix.diagonal(), np.inf)[layout.firsts]
            for term in layout.wide & active:
                if len(own := layout.by_term[term][swept.estimated[layout.by_term[term]]]):
                    both = np.linalg.slogdet([matrix[own][:, own] for matrix in (correlations, swept.matrix)]).logabsdet
                    inflation[term] = np.exp(both.sum() / len(own))
            # Of two terms that repeat each other, the later one goes.
            worst = terms[-1 - int(np.log(inflation[terms[::-1]]).round(9).argmax())]
            if inflation[worst] <= self.limit:
                return
            yield worst, inflation[worst]
            # A drop may free an aliased column, and a large inflation leaves too few digits to tell ties apart.
            sound = swept.estimated[chosen].all() and inflation[worst] < 1e3
            swept = swept.swept(layout.by_term[worst], -1) if sound else None
            active -= {worst}

    def _by_correlation(
        self, candidates: Candidates, correlations: Array, layout: Layout
    ) -> Iterator[tuple[int, float]]:
        pairs = _canonical(correlations, layout.by_term)
        for term, related in enumerate(candidates.margins):
            pairs[term, [term, *related]] = pairs[[term, *related], term] = 0
        active = candidates.everything
        while terms := candidates.droppable(active):
            row, partner = np.unravel_index(pairs[terms].argmax(), (len(terms), len(pairs)))
            if (largest := pairs[terms[row], partner]) <= self.limit:
                return
            # Of the closest pair, the one more like the other terms goes.
            options = sorted({terms[row], int(partner)} & set(terms), reverse=True)
            worst = max(options, key=lambda term: round(pairs[term].sum(), 9))
            yield worst, largest
            active -= {worst}
            pairs[worst] = pairs[:, worst] = 0


def _correlations(columns: Columns) -> Array:
    """Of the columns, with zeros for a constant one."""
    rows = columns.rows
    design = rows.design.with_intercept()
    added = design.width - rows.design.width
    products = Products.of(Observations(design, rows.response.astype(float), rows.weights)).unswept.matrix[:-1, :-1]
    centred = (products - np.outer(products[0], products[0]))[added:, added:]
    spread = np.where(centred.diagonal() > 1e-12, np.sqrt(np.abs(centred.diagonal())), np.inf)
    return np.asarray(centred / spread / spread[:, None])


def _canonical(correlations: Array, by_term: list[Array]) -> Array:
    """The largest correlation between any combinations of two terms' columns."""
    whitening = np.zeros(correlations.shape)
    for own in by_term:
        order, root = ordered_cholesky(correlations[np.ix_(own, own)])
        whitening[np.ix_(own[order], own[order])] = invert_upper(root)
    white = whitening.T @ correlations @ whitening
    firsts = [own[0] for own in by_term]
    pairs = np.abs(white[np.ix_(firsts, firsts)])
    for term, own in enumerate(by_term):
        if len(own) > 1:
            pairs[term] = pairs[:, term] = [np.linalg.norm(white[np.ix_(own, other)], 2) for other in by_term]
    return np.asarray(pairs)
