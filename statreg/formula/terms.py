"""R's term algebra: from a formula's syntax to its ordered terms."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from statreg.core.errors import FormulaError, FormulaWarning, recording, warn
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Chain, Dot, Group, Literal, Name, Node, Unary, split, ungroup

MAX_COLUMNS = 20_000

Term = tuple[Node, ...]


@dataclass(frozen=True)
class Formula:
    """`response ~ parts[0] | parts[1] ...`."""

    response: Node | None
    parts: tuple[Node, ...]

    @property
    def text(self) -> str:
        right = " | ".join(part.text for part in self.parts)
        return f"~ {right}" if self.response is None else f"{self.response.text} ~ {right}"


def parse_formula(text: str, *, needs_response: bool = True) -> Formula:
    if not isinstance(text, str):
        raise FormulaError(f'The formula must be a string such as "y ~ x", not a {type(text).__name__}.')
    node = parse(text)
    sides = split(node, "~")
    if len(sides) == 2:
        return Formula(sides[0], split(sides[1], "|"))
    if len(sides) == 1 and not needs_response and isinstance(node, Unary) and node.operator == "~":
        return Formula(None, split(node.children[0], "|"))
    raise FormulaError(f"'{text}' needs one '~' with the response on its left, as in \"y ~ x\".")


@dataclass(frozen=True)
class Terms:
    """A formula with its algebra worked out. Each term is a tuple of variables, and terms are in R's order.

    `removed` holds variables that the formula names and then takes away. As in R, their missing rows are dropped.
    `squares` are those that `quadratic()` added, until the data shows which of them mean something.
    """

    response: Node | None
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Node, ...] = ()
    removed: tuple[Node, ...] = ()
    squares: tuple[Node, ...] = ()

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """The distinct variables of the terms."""
        return tuple(dict.fromkeys(itertools.chain.from_iterable(self.terms)))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        labels = tuple(term_label(term) for term in self.terms)
        return labels if len(set(labels)) == len(labels) else tuple(term_text(term) for term in self.terms)

    @property
    def right_text(self) -> str:
        right = " + ".join([*map(term_text, self.terms), *(offset.text for offset in self.offsets)])
        return (right or "1") if self.intercept else f"{right} - 1" if right else "0"

    @property
    def text(self) -> str:
        return Formula(self.response, (parse(self.right_text),)).text

    def keeping(self, terms: Collection[Term]) -> "Terms":
        wanted = set(terms)
        return replace(self, terms=tuple(term for term in self.terms if term in wanted))


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


def term_text(term: Term) -> str:
    return ":".join(variable.text for variable in term)


def expand(formula: Formula, columns: Sequence[str] = (), part: int = 0) -> Terms:
    """The terms of one part. `.` stands for the columns that the response and the other parts do not read."""
    right = formula.parts[part]
    dot: tuple[str, ...] = ()
    if has_dot(right):
        others = [formula.response, *formula.parts[:part], *formula.parts[part + 1 :]]
        taken = {name for node in others if node is not None for name in node.names()}
        dot = tuple(column for column in columns if column not in taken)
    terms, doubts = _expand(formula.response, right, dot)
    for doubt in doubts:
        warn(doubt, FormulaWarning)
    return terms


def update_formula(old: Formula, change: str, columns: Sequence[str] = (), fitted: Terms | None = None) -> str:
    """Apply a formula in which `.` stands for what was there. Parts after `|` stay unless the change has them.

    `fitted` are the terms that a fit of `old` used, which tell which of `quadratic()`'s squares it kept.
    """
    new = parse_formula(change, needs_response=False)
    response = old.response
    if new.response is not None and old.response is not None:
        response = _substitute(new.response, old.response)
    parts = list(old.parts)
    with recording(quiet=True):
        terms = expand(old, columns)
    idle = set() if fitted is None else set(terms.squares) - set(fitted.variables)
    parts[0] = parse(terms.keeping([term for term in terms.terms if idle.isdisjoint(term)]).right_text)
    for i, part in enumerate(new.parts):
        before = Group(parts[i] if i < len(parts) else Literal(1))
        parts[i : i + 1] = [parse(expand(Formula(response, (_substitute(part, before),))).right_text)]
    return Formula(response, tuple(parts)).text


def _substitute(node: Node, value: Node) -> Node:
    """Put `value` wherever `.` stands."""

    def rewrite(node: Node, wrap: bool) -> Node:
        if isinstance(node, Dot):
            return Group(value) if wrap and isinstance(value, Chain | Unary) else value
        children = tuple(rewrite(child, isinstance(node, Chain | Unary)) for child in node.children)
        match node:
            case Call():
                return Call(node.function, children, node.keywords)
            case Chain():
                return Chain(node.operators, children)
            case Unary():
                return Unary(node.operator, children[0])
            case Group():
                return Group(children[0])
        return node

    return rewrite(node, False)


@lru_cache(maxsize=256)
def has_dot(node: Node) -> bool:
    return any(isinstance(child, Dot) for child in node.walk())


@lru_cache(maxsize=256)
def _expand(response: Node | None, right: Node, dot: tuple[str, ...]) -> tuple[Terms, tuple[str, ...]]:
    algebra = _Algebra(dot, response)
    sets = algebra.terms(right, True)
    variables = list(algebra.positions)
    offsets = {i for i, node in enumerate(variables) if isinstance(node, Call) and node.function == "offset"}
    if response is not None and frozenset([0]) in sets:
        del sets[frozenset([0])]
        algebra.doubts.append(f"The response '{response.label}' is also on the right side, and was dropped there.")
    ordered = sorted((term for term in sets if not term & offsets), key=len)
    in_use = set().union(*ordered, offsets, [] if response is None else [0])
    # A column taken from impute(.) is never read, so its gaps cost no rows.
    in_use.update(*algebra.wrapped, *itertools.chain.from_iterable(algebra.wrapped.values()))
    terms = Terms(
        response,
        tuple(tuple(variables[i] for i in sorted(term)) for term in ordered),
        algebra.intercept,
        tuple(variables[i] for i in sorted(offsets) if any(i in term for term in sets)),
        tuple(node for i, node in enumerate(variables) if i not in in_use),
        tuple(algebra.squares),
    )
    return terms, tuple(algebra.doubts)


# An ordered set of terms, each a set of variable positions.
_Sets = dict[frozenset[int], None]


class _Algebra:
    def __init__(self, dot: tuple[str, ...], response: Node | None) -> None:
        self.dot = dot
        self.positions: dict[Node, int] = {} if response is None else {ungroup(response): 0}
        self.intercept = True
        self.doubts: list[str] = []
        self.squares: list[Node] = []
        # The terms that calls such as log(.) made of each column, by that column's own term.
        self.wrapped: dict[frozenset[int], list[frozenset[int]]] = {}

    def terms(self, node: Node, adding: bool) -> _Sets:
        """`adding` is False below an odd number of minus signs, where 0 and 1 swap their meanings."""
        match node:
            case Dot():
                return self.collect(self.variable(Name(column)) for column in self.dot)
            case Literal(value=0 | 1):
                self.intercept = bool(node.value) == adding
                return {}
            case Literal():
                hint = f"For a column, write {Name(node.value).text}." if isinstance(node.value, str) else "Use I()."
                raise FormulaError(f"{node.text} cannot be a term: only 0 and 1 can. For arithmetic or names: {hint}")
            case Group() | Unary(operator="+"):
                return self.terms(node.children[0], adding)
            case Unary(operator="-"):
                self.terms(node.children[0], not adding)
                return {}
            case Call(function="quadratic"):
                return self.quadratic(node)
            case Call() if has_dot(node):
                return self.for_each_column(node)
            case Chain(operators=("^",)):
                return self.power(node, adding)
            case Chain() if set(node.operators) <= {"+", "-", "*", "/", ":", "%in%"}:
                result = self.terms(node.children[0], adding)
                for operator, operand in zip(node.operators, node.children[1:], strict=True):
                    result = self.combine(result, operator, self.terms(operand, adding != (operator == "-")))
                return result
            case Chain() | Unary():
                # A comparison or a (slope | group) term keeps its brackets, so that its text can be read back.
                node = Group(node)
        return {self.variable(node): None}

    def variable(self, node: Node) -> frozenset[int]:
        return frozenset([self.positions.setdefault(node, len(self.positions))])

    def for_each_column(self, call: Call) -> _Sets:
        made = [self.variable(_substitute(call, Name(column))) for column in self.dot]
        for column, term in zip(self.dot, made, strict=True):
            self.wrapped.setdefault(self.variable(Name(column)), []).append(term)
        return self.collect(made)

    def combine(self, left: _Sets, operator: str, right: _Sets) -> _Sets:
        if operator == "-":
            for term in right:
                for taken in (term, *self.wrapped.get(term, ())):
                    left.pop(taken, None)
            return left
        if operator == "+":
            return self.collect(right, left)
        if operator == "%in%":
            outer = frozenset().union(*right)
            return self.collect(term | outer for term in left)
        if operator == "/":
            outer = frozenset().union(*left)
            return self.collect((outer | term for term in right), left)
        if len(left) * len(right) > 50 * MAX_COLUMNS:
            raise _too_many()
        crossed = self.collect(a | b for a in left for b in right)
        return crossed if operator == ":" else self.collect(itertools.chain(right, crossed), left)

    def power(self, node: Chain, adding: bool) -> _Sets:
        base, exponent = node.children[0], ungroup(node.children[1])
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, int | float) or not math.isfinite(order) or order < 1 or order != int(order):
            raise FormulaError(f"In '{node.text}', ^ crosses terms and needs a whole number. For a power: I({node}).")
        terms = result = self.terms(base, adding)
        if len(terms) == 1 and order > 1 and not isinstance(base, Dot):
            self.doubts.append(f"In a formula '{node}' is just '{base}', as in R. For the power, write I({node}).")
        if all(len(term) == 1 for term in terms):
            sizes = (math.comb(len(terms), k) for k in range(1, min(int(order), len(terms), 16) + 1))
            if sum(sizes) > MAX_COLUMNS:
                raise _too_many()
        for _ in range(int(order) - 1):
            before, result = result, self.combine(terms, ":", result)
            if list(result) == list(before):
                break
        return result

    def quadratic(self, node: Call) -> _Sets:
        """The terms, their squares and their pairwise interactions."""
        if not node.children or any(node.keywords):
            raise FormulaError(f"In {node}: list the terms, as in quadratic(a + b + c).")
        terms = self.collect(term for child in node.children for term in self.terms(child, True))
        variables = list(self.positions)
        singles = [variables[min(term)] for term in terms if len(term) == 1]
        squares = [Call("I", (Chain(("^",), (variable, Literal(2))),)) for variable in singles]
        self.squares.extend(squares)
        return self.collect([*map(self.variable, squares), *self.combine(terms, ":", terms)], dict(terms))

    @staticmethod
    def collect(terms: Iterable[frozenset[int]], into: _Sets | None = None) -> _Sets:
        result = {} if into is None else into
        for term in terms:
            result[term] = None
            if len(result) > MAX_COLUMNS:
                raise _too_many()
        return result


def _too_many() -> FormulaError:
    return FormulaError(f"The formula expands past the limit of {MAX_COLUMNS:,} columns. Ask for fewer interactions.")
