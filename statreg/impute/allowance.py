"""Does the imputation allow for a model's terms? An effect that it left out is pulled towards zero."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.errors import DataWarning, FormulaError, StatregError, listing, recording, warn
from statreg.formula.model_frame import model_frame
from statreg.formula.parser import parse, parse_expression
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Call, Name, Node, is_random_effect
from statreg.formula.terms import Term, Terms, expand, parse_formula, term_label
from statreg.impute.options import Imputer
from statreg.impute.plan import SMOOTHS, model_terms, own_terms, with_splines
from statreg.io.frames import visible_columns

# Enough rows to tell whether some columns span another.
SPAN_ROWS = 3000
_SPLINES = {"ns", "bs", "cr", "cc", *SMOOTHS}


@dataclass(frozen=True)
class Treatment:
    """How one column was imputed, and from which others. `implied` are further columns that it did not need."""

    method: str
    predictors: tuple[str, ...]
    implied: tuple[str, ...] = ()

    def knows(self, name: str) -> bool:
        return name in self.predictors or name in self.implied


def check_allowance(
    spec: Any, frame: pd.DataFrame, imputer: Imputer, treatments: Mapping[str, Treatment], family: str | None
) -> list[str]:
    """Refuse an interaction or curve in an imputed column, and warn of lesser mismatches. `frame` is completed.

    Returns the columns of a response whose imputed values must go unused. `family` is that of `imputer.model`.
    """
    formula = parse_formula(spec.formula)
    assert formula.response is not None
    with recording(quiet=True):
        parts = [expand(formula, visible_columns(frame), i) for i in range(len(formula.parts))]
    terms = [term for part in parts for term in part.terms if not any(map(is_random_effect, term))]
    absorbed = _absorbed_numbers(spec, frame) if len(parts) > 1 else {}
    terms = [tuple(absorbed.get(node, node) for node in term) for term in terms]
    response = [name for name in formula.response.names() if name in treatments]
    inputs = [name for name in _reads(terms) if name in frame.columns]
    imputed = [name for name in inputs if name in treatments]
    if not imputed and not response:
        return []
    known, mismatch = _known_terms(spec, formula.response, response, frame, imputer, family)
    flexible = all(treatments[name].method == "forest" for name in (*imputed, *response))
    spans = _Spans(Scope(frame, Memory(spec.context)), known)
    with recording(quiet=True):
        # An absorbed factor may have far too many levels to judge by its columns.
        wide = [term for term in terms if not set(absorbed.values()).isdisjoint(term)]
        unknown = [term for term in terms if term not in known and (term in wide or not spans.cover(term))]
        unknown = [] if flexible else unknown
    suggestion = with_splines(Terms(formula.response, tuple(terms), offsets=parts[0].offsets))
    remedy = f"Impute with sr.mice(data, model={suggestion!r}{_family_option(spec)})."
    if refused := [term for term in unknown if treatments.keys() & _reads([term])]:
        raise FormulaError(
            f"The imputation of {listing(name for name in imputed if name in _reads(refused))} did not allow for "
            f"{listing(map(term_label, refused))}{mismatch}, so the estimates would be biased. {remedy}"
        )
    drawn = [name for name in (*imputed, *response) if treatments[name].method != "derived"]
    outputs = [name for name in formula.response.names() if name in frame.columns]

    def unknown_to(columns: Sequence[str], others: Sequence[str]) -> list[str]:
        own = [(column, treatments[column]) for column in columns if column in drawn]
        lacked = (name for name in others if any(name != column and not t.knows(name) for column, t in own))
        return [name for name in lacked if name not in imputer.derived and frame[name].nunique() > 1]

    absent = [*map(term_label, unknown), *_passive_curves(spans, imputed, imputer)]
    unused = response if absent or unknown_to(response, inputs) else []
    if absent := list(dict.fromkeys([*absent, *unknown_to(drawn, inputs), *unknown_to(imputed, outputs)])):
        effect = (
            f"so the rows whose {listing(unused)} was imputed are left out"
            if unused
            else "which can bias the estimates"
        )
        warn(f"The imputation did not allow for {listing(absent)}, {effect}. {remedy}", DataWarning)
    if improper := [name for name in drawn if treatments[name].method == "stochastic"]:
        warn(
            f"Stochastic regression takes its coefficients for {listing(improper)} as known, so the standard errors "
            'are too small. Use method="normal".',
            DataWarning,
        )
    if spec.grouping and (groups := _ignored_groups(spec.grouping, frame, [treatments[name] for name in drawn])):
        warn(
            f"The imputation ignored the groups of {listing(groups)}, so it understates how alike their rows are. "
            "If they number a few hundred at most, make that column a categorical before sr.mice.",
            DataWarning,
        )
    return unused


def _absorbed_numbers(spec: Any, frame: pd.DataFrame) -> dict[Node, Node]:
    """Columns that the imputer took as numbers and the model takes as factors. Only a fit knows what it absorbs."""
    with recording(quiet=True):
        names = [name for label in spec.fit(frame).absorbed for name in parse(label).names()]
    numbers = [name for name in names if name in frame and frame[name].dtype.kind in "fiuM"]
    return {Name(name): Call("factor", (Name(name),)) for name in numbers if frame[name].nunique() > 2}


def _known_terms(
    spec: Any, left: Node, response: Sequence[str], frame: pd.DataFrame, imputer: Imputer, family: str | None
) -> tuple[list[Term], str]:
    """The terms that the imputer related to this response, and a phrase for why its `model` does not count."""
    with recording(quiet=True):
        own = [own_terms(name, imputer.formulas[name], frame) for name in response if name in imputer.formulas]
        model = None if imputer.model is None else model_terms(imputer.model, frame)
    known = [term for terms in own for term in terms.terms]
    if model is None:
        return known, ""
    if model.response != left:
        return known, f" in a model of '{left.label}'"
    if _scale(getattr(spec, "family", None) or "gaussian") != _scale(family or "gaussian") and hasattr(spec, "family"):
        return known, f" in a {spec.family} model"
    return [*known, *model.terms, *((offset,) for offset in model.offsets)], ""


def _scale(family: str) -> str:
    return (
        "binary" if "binomial" in family and "negative" not in family else "identity" if family == "gaussian" else "log"
    )


def _family_option(spec: Any) -> str:
    family = getattr(spec, "family", None)
    return f", family={family!r}" if isinstance(family, str) and _scale(family) == "log" else ""


def _reads(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for node in term for name in node.names()))


def _calls(term: Term, functions: Collection[str]) -> bool:
    return any(node.calls(*functions) for node in term)


@dataclass(frozen=True, eq=False)
class _Spans:
    """Judges terms by their values, so that `scale(x)` is a line and `poly(x, 2)` covers `I(x^2)`."""

    scope: Scope
    known: Sequence[Term]

    def cover(self, term: Term) -> bool:
        if (len(term) == 1 and isinstance(term[0], Name)) or term in self.known:
            return True
        columns = set(_reads([term])) & self.scope.column_names
        related = [own for own in self.known if columns.intersection(_reads([own]))]
        wider = [own for own in related if columns.issubset(_reads([own]))]
        if any(_calls(own, _SPLINES) for own in wider):
            return True
        if _calls(term, SMOOTHS):
            is_random_smooth = '"re"' in term[0].text
            return is_random_smooth or any(not self._within(own, [(Name(name),) for name in columns]) for own in wider)
        return self._within(term, [*((Name(name),) for name in columns), *related])

    def _within(self, term: Term, others: Sequence[Term]) -> bool:
        try:
            basis, own = self._columns(term, list(dict.fromkeys(sorted(others, key=len))))
        except StatregError:
            # The model itself will say what is wrong with the term.
            return True
        spreads = basis.std(axis=0)
        basis = (basis - basis.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
        own = own - own.mean(axis=0)
        rest = own - basis @ linalg.lstsq(basis, own, 1e-10)[0]
        return bool(((rest**2).sum(axis=0) <= 1e-10 * (own**2).sum(axis=0)).all())

    def _columns(self, term: Term, others: Sequence[Term]) -> list[Array]:
        both = [Terms(None, tuple(others)), Terms(None, (term,))]
        rows = model_frame(self.scope, [node for terms in both for node in terms.variables])
        sample = slice(None, None, max(1, rows.counts.used // SPAN_ROWS))
        return [rows.design(rows.encoder(terms)).take(sample).dense() for terms in both]


def _passive_curves(spans: _Spans, imputed: Sequence[str], imputer: Imputer) -> list[str]:
    """Derived columns that hide a product or a curve, which their sources' imputation knew nothing of."""
    known = _reads(spans.known)
    nodes = {name: parse_expression(imputer.derived[name]) for name in imputed if name in imputer.derived}
    with recording(quiet=True):
        linear = replace(spans, known=())
        return [name for name, node in nodes.items() if name not in known and not linear.cover((Call("I", (node,)),))]


def _ignored_groups(grouping: str, frame: pd.DataFrame, treatments: Sequence[Treatment]) -> list[str]:
    return [
        name
        for name in parse(grouping).names()
        if name in visible_columns(frame)
        and treatments
        and (frame[name].dtype.kind in "fiu" or any(not own.knows(name) for own in treatments))
    ]
