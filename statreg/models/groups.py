"""Groupings whose levels each get an effect, absorbed or random, and are looked up again for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from statreg.core.arrays import Array
from statreg.formula.encoder import with_levels
from statreg.formula.model_frame import ModelFrame
from statreg.formula.operators import crossed
from statreg.formula.scope import Scope
from statreg.formula.syntax import Call, Name, Node
from statreg.formula.terms import Term, term_label
from statreg.formula.values import Factor

_JOINER = "\0"


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations of `variables` that the training rows hold."""

    variables: Term
    levels: tuple[str, ...]

    @property
    def label(self) -> str:
        return term_label(self.variables)

    @property
    def level_names(self) -> list[str]:
        return [level.replace(_JOINER, ":") for level in self.levels]

    def locate(self, scope: Scope, *, lenient: bool) -> tuple[Array, Array]:
        """Each row's level, or -1, and whether the row names any. An unknown level is an error unless `lenient`."""
        found = crossed([scope.factor(node) for node in self.variables], _JOINER)
        codes = found.recoded(self.levels).codes
        if not lenient and ((codes < 0) & (found.codes >= 0)).any():
            shown = Factor(found.codes, tuple(Grouping(self.variables, found.levels).level_names))
            with_levels(Name(self.label), shown, tuple(self.level_names))
        return codes, found.codes >= 0


def as_factors(terms: Sequence[Term]) -> list[Node]:
    """What to pass to `prepare` as `extra`, so that rows with no group are dropped."""
    return [Call("as.factor", (node,)) for term in terms for node in term]


def learn_grouping(frame: ModelFrame, term: Term) -> tuple[Grouping, Array]:
    """The grouping, and each used row's level. The frame must hold `as_factors([term])`."""
    parts = [frame.values[node.text] for node in as_factors([term])]
    factor = crossed([part for part in parts if isinstance(part, Factor)], _JOINER)
    if frame.counts.zero_weight:
        factor = factor.without_unused()
    return Grouping(term, factor.levels), factor.codes
