"""The syntax tree of formulas and expressions. Nodes are equal when their canonical text is."""

import re
from collections.abc import Iterator

Constant = bool | int | float | str | None

CONSTANT_NAMES: dict[str, Constant] = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"]),
    **dict.fromkeys(["NA", "NaN"], float("nan")),
    "Inf": float("inf"),
}
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff]*"
_PLAIN_NAME = re.compile(NAME_PATTERN)
_TIGHT_OPERATORS = {"/", ":", "^"}


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if _PLAIN_NAME.fullmatch(name) and name not in CONSTANT_NAMES and name != ".":
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


class Node:
    __slots__ = ("children", "text")

    def __init__(self, text: str, children: tuple["Node", ...] = ()) -> None:
        self.text, self.children = text, children

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    @property
    def label(self) -> str:
        """The text shown in results: a bare column goes without backticks."""
        return self.text

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, left to right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def calls(self, *functions: str) -> list["Call"]:
        """The calls of these functions, here or below."""
        return [node for node in self.walk() if isinstance(node, Call) and node.function in functions]

    def names(self) -> list[str]:
        """The distinct names that it reads: columns, and constants such as `pi`."""
        return list(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))


class Name(Node):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(quote(name))
        self.name = name

    @property
    def label(self) -> str:
        return self.name

    def names(self) -> list[str]:
        return [self.name]


class Dot(Node):
    def __init__(self) -> None:
        super().__init__(".")


class Literal(Node):
    __slots__ = ("value",)

    def __init__(self, value: Constant) -> None:
        if isinstance(value, str):
            text = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        else:
            special = {"True": "TRUE", "False": "FALSE", "None": "NULL", "nan": "NA", "inf": "Inf"}
            text = special.get(repr(value), repr(value).removesuffix(".0"))
        super().__init__(text)
        self.value = value


class Call(Node):
    """`keywords` has a name or None for each argument. A `[...]` list is a call of `[`."""

    __slots__ = ("function", "keywords")

    def __init__(self, function: str, arguments: tuple[Node, ...], keywords: tuple[str | None, ...] = ()) -> None:
        keywords = keywords or (None,) * len(arguments)
        inside = ", ".join(
            node.text if key is None else f"{quote(key)} = {node.text}"
            for key, node in zip(keywords, arguments, strict=True)
        )
        super().__init__(f"[{inside}]" if function == "[" else f"{function}({inside})", arguments)
        self.function, self.keywords = function, keywords


class Group(Node):
    """Parentheses."""

    def __init__(self, inner: Node) -> None:
        super().__init__(f"({inner.text})", (inner,))


class Unary(Node):
    __slots__ = ("operator",)

    def __init__(self, operator: str, operand: Node) -> None:
        super().__init__(operator + operand.text, (operand,))
        self.operator = operator


class Chain(Node):
    """Operands joined, left to right, by operators of one precedence. A thousand terms make one flat node."""

    __slots__ = ("operators",)

    def __init__(self, operators: tuple[str, ...], operands: tuple[Node, ...]) -> None:
        tail = (
            (operator if operator in _TIGHT_OPERATORS else f" {operator} ") + operand.text
            for operator, operand in zip(operators, operands[1:], strict=True)
        )
        super().__init__(operands[0].text + "".join(tail), operands)
        self.operators = operators


def split(node: Node, operator: str) -> tuple[Node, ...]:
    """The operands of a chain of this operator, or the node alone."""
    return node.children if isinstance(node, Chain) and set(node.operators) == {operator} else (node,)


def is_random_effect(node: Node) -> bool:
    """As in (1 | school) or (x || school)."""
    inner = ungroup(node)
    return isinstance(inner, Chain) and inner.operators in (("|",), ("||",))


def ungroup(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.children[0]
    return node
