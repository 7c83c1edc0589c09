"""Read `s()`, `te()` and `ti()` out of a formula."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from statreg.core.errors import FormulaError, OptionError, did_you_mean, listing
from statreg.core.options import one_of, whole_number
from statreg.formula.scope import Scope
from statreg.formula.syntax import Call, Node
from statreg.formula.terms import Terms, term_text
from statreg.formula.values import constants

MAX_SMOOTH_COLUMNS = 4000
MAX_TENSOR_ELEMENTS = 50_000_000
# pygam's constraints: the order of the coefficients' differences that each bounds, and their sign.
SHAPES = {"monotonic_inc": (1, 1), "monotonic_dec": (1, -1), "convex": (2, 1), "concave": (2, -1)}
_SHAPE_SPELLINGS = {"increasing": "monotonic_inc", "decreasing": "monotonic_dec"}
_OPTIONS = ("k", "bs", "by", "fx", "m", "constraints")


def is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("s", "te", "ti")


def _arguments(call: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
    assert isinstance(call, Call)
    pairs = list(zip(call.keywords, call.children, strict=True))
    return tuple(node for key, node in pairs if key is None), {key: node for key, node in pairs if key is not None}


@dataclass(frozen=True)
class AdditiveTerms(Terms):
    """A smooth is one term, but its variables are the expressions that it reads."""

    @cached_property
    def calls(self) -> tuple[Node, ...]:
        for term in self.terms:
            if len(term) > 1 and any(map(is_smooth, term)):
                raise FormulaError(
                    f"In '{term_text(term)}', a smooth cannot be crossed with another term. Write s(x, by=g) for a "
                    "curve in each group, or te(x, z) for a surface."
                )
        return tuple(term[0] for term in self.terms if is_smooth(term[0]))

    @cached_property
    def parametric(self) -> Terms:
        terms = tuple(term for term in self.terms if term[0] not in self.calls)
        return Terms(self.response, terms, self.intercept, self.offsets, _read_by(self.removed))

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return _read_by((*self.parametric.variables, *self.calls))


def _read_by(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    found: list[Node] = []
    for node in nodes:
        variables, options = _arguments(node) if is_smooth(node) else ((node,), {})
        found += [*variables, *([options["by"]] if "by" in options else [])]
    return tuple(dict.fromkeys(found))


@dataclass(frozen=True)
class SmoothTerm:
    """What a call asks for. `bases` and `sizes` have an item for each variable; a size of None is the default."""

    call: Node
    function: str
    variables: tuple[Node, ...]
    bases: tuple[str, ...]
    sizes: tuple[int | None, ...]
    by: Node | None = None
    fixed: bool = False
    orders: tuple[int, ...] = (2, 2)
    shapes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.function}({', '.join(node.label for node in self.variables)})"

    @property
    def random(self) -> bool:
        return self.bases[0] == "re"


def read_smooth(call: Node, scope: Scope) -> SmoothTerm:
    try:
        return _read(call, scope)
    except (OptionError, FormulaError) as error:
        raise FormulaError(f"In {call.text}: {error}") from None


def _read(call: Node, scope: Scope) -> SmoothTerm:
    assert isinstance(call, Call)
    variables, options = _arguments(call)
    for name in options.keys() - set(_OPTIONS):
        raise FormulaError(
            f"there is no argument '{name}'.{did_you_mean(name, _OPTIONS)} It takes {listing(_OPTIONS)}."
        )
    if not variables or len(set(variables)) < len(variables) or not all(node.names() for node in variables):
        raise FormulaError("it needs distinct variables, and then options by name, as in s(x, k=10).")
    given = {name: constants(scope.evaluate(node)) for name, node in options.items() if name != "by"}
    tensor, count = call.function != "s", len(variables)

    def for_each_variable(name: str, default: Any) -> tuple[Any, ...]:
        values = given.get(name, (default,))
        if len(values) not in (1, count if tensor else 1):
            raise FormulaError(f"{name} must be one value{', or one for each variable' if tensor else ''}.")
        return values * (count // len(values))

    default = "cr" if tensor else "ps" if count == 1 else "tp"
    known = ["ps", "tp", "cr", "cc", *([] if tensor else ["re"])]
    bases = tuple(one_of("bs", basis, known) for basis in for_each_variable("bs", default))
    if not tensor and count > 1 and bases[0] not in ("tp", "re"):
        raise FormulaError(f'bs="{bases[0]}" takes one variable. For a surface, use te().')
    if count > 3 and bases[0] != "re":
        raise FormulaError("a smooth takes at most 3 variables.")
    sizes = tuple(
        None if k in (None, -1) else whole_number("k", k, 4 if basis in ("ps", "cc") else 3, MAX_SMOOTH_COLUMNS // 4)
        for k, basis in zip(for_each_variable("k", None), bases, strict=True)
    )
    if sizes == (None,) and not tensor and "bs" not in given:
        sizes = (20,)
    fixed = one_of("fx", given.get("fx", (False,))[0], [False, True])
    term = SmoothTerm(call, call.function, variables, bases, sizes, options.get("by"), bool(fixed))
    if given.keys() & {"m", "constraints"} and (tensor or bases != ("ps",)):
        raise FormulaError("m and constraints apply only to a P-spline of one variable, which is the default s(x).")
    if "m" in given:
        degree, differences = given["m"][0], given["m"][-1]
        term = replace(term, orders=(whole_number("m", degree, 0, 2), whole_number("m's penalty", differences, 1, 3)))
    shapes = (_SHAPE_SPELLINGS.get(shape, shape) for shape in given.get("constraints", ()))
    return replace(term, shapes=tuple(one_of("constraints", shape, [*_SHAPE_SPELLINGS, *SHAPES]) for shape in shapes))
