"""The terms that a search may choose among, and the hierarchy between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from statreg.core.errors import OptionError, did_you_mean, recording
from statreg.formula.coding import FactorCoding
from statreg.formula.encoder import Encoder
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Node, is_random_effect, split
from statreg.formula.terms import Formula, Term, Terms, expand, parse_formula, term_label, term_text
from statreg.selection.sample import learning_calls

# Terms, by their positions among the candidates.
Active = frozenset[int]

# With a term's margins in the model, what these learn changes its columns but not the space that they span.
_KEEP_SPAN = {"scale", "center", "standardize", "poly", "polym", "minmax", "robust_scale"}


@dataclass(frozen=True, eq=False)
class Candidates:
    """Random effects, `[x ~ z]`, offsets and the parts after `|` are in every model. So are the terms in `kept`."""

    formula: Formula
    whole: Terms
    terms: tuple[Term, ...]
    kept: Active = frozenset()

    @classmethod
    def of(cls, text: str, keep: Sequence[str] = ()) -> "Candidates":
        formula = parse_formula(text)
        with recording(quiet=True):
            whole = expand(formula)
        fixed = {v for v in whole.variables if is_random_effect(v) or (isinstance(v, Call) and v.function == "[")}
        candidates = cls(formula, whole, tuple(term for term in whole.terms if fixed.isdisjoint(term)))
        kept = [i for name in keep for i in candidates._named(name)]
        return replace(candidates, kept=frozenset(kept).union(*(candidates.margins[i] for i in kept)))

    def _named(self, name: str) -> list[int]:
        if name in self.labels:
            return [self.labels.index(name)]
        found = [self.positions.get(term_key(split(term, ":"))) for term in split(parse(name), "+")]
        if None in found:
            raise OptionError(f"keep: '{name}' is not a term of the model.{did_you_mean(name, self.labels)}")
        return [i for i in found if i is not None]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(term_label, self.terms))

    @cached_property
    def everything(self) -> Active:
        return frozenset(range(len(self.terms)))

    @cached_property
    def positions(self) -> dict[frozenset[str], int]:
        return {term_key(term): i for i, term in enumerate(self.terms)}

    @cached_property
    def margins(self) -> list[Active]:
        """For each term, the terms within it: a and b for a:b."""
        holders: dict[str, list[frozenset[str]]] = {}
        for key in self.positions:
            holders.setdefault(min(key), []).append(key)
        return [
            Active(self.positions[other] for name in key for other in holders.get(name, ()) if other < key)
            for key in self.positions
        ]

    @cached_property
    def containers(self) -> list[Active]:
        above: list[set[int]] = [set() for _ in self.terms]
        for i, margins in enumerate(self.margins):
            for j in margins:
                above[j].add(i)
        return list(map(frozenset, above))

    @cached_property
    def kin(self) -> list[Active]:
        """For each term, those that read all the columns that it does: a:b and I(a^2) for a."""
        columns = [{name for variable in term for name in variable.names()} for term in self.terms]
        return [Active(i for i, other in enumerate(columns) if own <= other) for own in columns]

    @cached_property
    def _contained(self) -> Active:
        return Active().union(*self.margins)

    def droppable(self, active: Active) -> list[int]:
        held = [i for i in self._contained & active if not active.isdisjoint(self.containers[i])]
        return sorted(active.difference(self.kept, held))

    def addable(self, active: Active, scope: Active) -> list[int]:
        return [i for i in sorted(scope - active) if self.margins[i] <= active]

    def named(self, active: Iterable[int]) -> list[str]:
        return [self.labels[i] for i in sorted(active)]

    def text(self, active: Active) -> str:
        """The formula with only these. A term that is its own instrument leaves the instruments too."""
        gone = {self.terms[i] for i in self.everything - active}
        first = self.whole.keeping(set(self.whole.terms) - gone).right_text
        texts = set(map(term_text, gone))
        others = [[term.text for term in split(part, "+") if term.text not in texts] for part in self.formula.parts[1:]]
        assert self.formula.response is not None
        return f"{self.formula.response.text} ~ " + " | ".join([first, *(" + ".join(part) or "1" for part in others)])

    def located(self, encoder: Encoder) -> dict[int, str]:
        """The label that a refit gives each of its candidates. It may write a:b as b:a."""
        pairs = zip(encoder.terms.terms, encoder.terms.labels, strict=True)
        return {self.positions[key]: label for term, label in pairs if (key := term_key(term)) in self.positions}


def term_key(variables: Iterable[Node]) -> frozenset[str]:
    return frozenset(variable.label for variable in variables)


def coding_is_stable(encoder: Encoder) -> bool:
    """Whether leaving a term out leaves the other terms' columns as they were."""
    terms = encoder.terms
    keys = set(map(frozenset, terms.terms))
    for i, term in enumerate(terms.terms):
        for variable in term:
            if isinstance(encoder.codings.get(variable.text), FactorCoding):
                rest = frozenset(term) - {variable}
                if not terms.intercept or (rest and rest not in keys and any(rest <= set(t) for t in terms.terms[:i])):
                    return False
    return True


def span_is_learnt(encoder: Encoder, weights: str | None) -> bool:
    """Whether the model fitted to some of the rows needs a design of its own, as knots and imputed values do."""
    terms, memory = encoder.terms, encoder.memory
    if not memory.state and not any(map(callable, memory.context.values())):
        return False
    others = [*filter(None, [terms.response, parse(weights) if weights else None]), *terms.offsets]
    if any(learning_calls(node, memory) for node in others):
        return True
    keys = {*map(frozenset, terms.terms), *([frozenset()] if terms.intercept else [])}
    for variable in terms.variables:
        if calls := learning_calls(variable, memory):
            plain = calls == [variable] and isinstance(variable, Call) and variable.function not in memory.context
            if not (plain and calls[0].function in _KEEP_SPAN):
                return True
            if any(frozenset(term) - {variable} not in keys for term in terms.terms if variable in term):
                return True
    return False


def reads_response(encoder: Encoder) -> bool:
    """Whether some predictor is made from the response."""
    return any(variable.calls("target_mean") for variable in encoder.terms.variables)
