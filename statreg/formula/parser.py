"""Text to syntax tree, with R's precedence. Nothing here, or later, runs the text as Python."""

import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

from statreg.core.errors import FormulaError
from statreg.formula.syntax import CONSTANT_NAMES, NAME_PATTERN, Call, Chain, Dot, Group, Literal, Name, Node, Unary

MAX_DEPTH = 100
MAX_CHARACTERS = 1_000_000
# Operators of rising precedence nest without brackets. This keeps even those within Python's stack.
_MAX_RECURSION = 220

_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)(?![\w.])
    | (?:[A-Za-z]+::)?(?P<name>{NAME_PATTERN})
    | `(?P<quoted>(?:[^`\\]|\\.)*)`
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%in%|%/%|%%|\*\*|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=,()\[\]{{}}])
    | (?P<end>\Z)
    | (?P<other>\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_LEVELS = ["~", "| ||", "& &&", "!", "== != < > <= >=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
_PRECEDENCE = {operator: rank for rank, level in enumerate(_LEVELS, 1) for operator in level.split()}
_BINARY = {operator: rank for operator, rank in _PRECEDENCE.items() if operator not in ("!", "sign")}
_STRAY_HINTS = {
    "$": "Name the column alone, without its table.",
    "%": "The operators with a percent sign are %in%, %% and %/%.",
    **dict.fromkeys("`'\"", "This quote is never closed."),
}
_BACKTICK_HINT = "A name with spaces or symbols, or one that starts with a digit, goes in backticks: `my name`."


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


@lru_cache(maxsize=512)
def parse(text: str) -> Node:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return _Parser(text).whole()


def parse_expression(text: str) -> Node:
    """An option's text, which an R user may start with a tilde."""
    return parse(text.strip().removeprefix("~"))


def on_one_line(text: str) -> str:
    """A formula that was written over several lines, as results show it. Quoted text stays as it is."""
    parts = ((" " if match[0][:1].isspace() else "") + match[0].lstrip() for match in _TOKEN.finditer(text))
    return "".join(parts).strip()


def _unescape(text: str) -> str:
    return re.sub(r"""\\([\\`"'])""", r"\1", text)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = _TOKEN.finditer(text)
        self.depth = self.recursion = 0
        self.token = self._read()

    def _read(self) -> _Token:
        match = next(self.matches, None)
        if match is None or match.lastgroup in (None, "end"):
            return _Token("end", "", len(self.text.rstrip()))
        kind = str(match.lastgroup)
        token = _Token(kind, "^" if match[kind] == "**" and kind == "symbol" else match[kind], match.start(kind))
        if kind == "other":
            self.fail(f"Unexpected '{token.text}'.", token, _STRAY_HINTS.get(token.text, _BACKTICK_HINT))
        return token

    def advance(self) -> _Token:
        token, self.token = self.token, self._read()
        return token

    def at(self, symbol: str) -> bool:
        return self.token.kind == "symbol" and self.token.text == symbol

    def fail(self, problem: str, token: _Token, hint: str = "") -> NoReturn:
        start = max(0, token.start - 60)
        excerpt = ("..." if start else "") + re.sub(r"\s", " ", self.text[start : token.start + 40])
        caret = " " * (token.start - start + (3 if start else 0)) + "^"
        raise FormulaError(f"{problem}\n    {excerpt}\n    {caret}\n{hint}".rstrip())

    def unexpected(self, wanted: str) -> NoReturn:
        token = self.token
        found = "the end" if token.kind == "end" else f"'{token.text}'"
        hint = _BACKTICK_HINT if token.kind in ("name", "number") else "To compare, use ==." if self.at("=") else ""
        self.fail(f"Expected {wanted} but found {found}.", token, hint)

    def whole(self) -> Node:
        node = self.expression(0)
        if self.token.kind != "end":
            self.unexpected("an operator")
        return node

    def binding(self) -> int:
        return _BINARY.get(self.token.text, 0) if self.token.kind == "symbol" else 0

    def expression(self, above: int, nested: bool = False) -> Node:
        """Read operators that bind more tightly than `above`."""
        self.depth += nested
        self.recursion += 1
        if self.depth > MAX_DEPTH or self.recursion > _MAX_RECURSION:
            self.fail(
                f"The formula is nested over {MAX_DEPTH} deep.", self.token, "Compute the inner part as a column."
            )
        node = self.operand()
        while (rank := self.binding()) > above:
            operators, operands = [], [node]
            while self.binding() == rank:
                operators.append(self.advance().text)
                # A power groups from the right.
                power = operators[-1] == "^"
                operands.append(self.expression(rank - power, nested=power))
            node = Chain(tuple(operators), tuple(operands))
        self.depth -= nested
        self.recursion -= 1
        return node

    def operand(self) -> Node:
        kind, text, _ = self.token
        if kind == "end" or (kind == "symbol" and text not in ("(", "[", "{", "-", "+", "!", "~")):
            self.unexpected("a name, a number or '('")
        token = self.advance()
        if kind == "number":
            digits = text.removesuffix("L")
            return Literal(int(digits) if digits.isdigit() and len(digits) < 19 else float(digits))
        if kind == "string":
            return Literal(_unescape(text[1:-1]))
        if kind == "quoted":
            return Name(_unescape(text))
        if kind == "name":
            if self.at("("):
                return self.call(text, self.advance(), ")")
            return Dot() if text == "." else Literal(CONSTANT_NAMES[text]) if text in CONSTANT_NAMES else Name(text)
        if text == "[":
            return self.call("[", token, "]")
        if text in "({":
            inner = self.expression(0, nested=True)
            self.close(token, ")" if text == "(" else "}")
            return Group(inner) if text == "(" else Call("I", (inner,))
        return Unary(text, self.expression(_PRECEDENCE["sign" if text in "+-" else text], nested=True))

    def close(self, opening: _Token, closing: str) -> None:
        if self.token.kind == "end":
            self.fail(f"This '{opening.text}' is never closed.", opening)
        if not self.at(closing):
            self.unexpected(f"an operator or '{closing}'")
        self.advance()

    def call(self, function: str, opening: _Token, closing: str) -> Node:
        arguments: list[Node] = []
        keywords: list[str | None] = []
        while not self.at(closing) and self.token.kind != "end":
            node, keyword = self.expression(0, nested=True), None
            if self.at("=") and isinstance(node, Name | Literal):
                self.advance()
                keyword = node.name if isinstance(node, Name) else str(node.value)
                node = self.expression(0, nested=True)
            arguments.append(node)
            keywords.append(keyword)
            if not self.at(","):
                break
            self.advance()
        self.close(opening, closing)
        match function, arguments:
            case "Q", [Literal(value=str(name))]:
                return Name(name)
        return Call(function, tuple(arguments), tuple(keywords))
