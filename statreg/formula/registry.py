"""The functions that a formula may call. Nothing outside this registry and `context=` can be reached."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

from statreg.core.annotations import suits
from statreg.core.errors import FormulaError, listing

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Function:
    """A first parameter named `site` receives the `CallSite`. Parameters in `quoted` receive syntax, unevaluated."""

    implementation: Callable[..., Any]
    quoted: Collection[str] = ()

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.implementation).parameters.values())

    @property
    def wants_site(self) -> bool:
        return bool(self._parameters) and self._parameters[0].name == "site"

    def match(self, keywords: Sequence[str | None]) -> list[str | None]:
        """The parameter for each argument, or None for one of `*args`.

        As in R, named arguments go first, may be abbreviated, and the unnamed ones fill what is left.
        """
        parameters = self._parameters[self.wants_site :]
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        names = [p.name for p in named]
        open_ended = any(p.kind == p.VAR_KEYWORD for p in parameters)
        matched = [None if key is None else _match_keyword(key, names, open_ended) for key in keywords]
        free = [p.name for p in named if p.kind == p.POSITIONAL_OR_KEYWORD and p.name not in matched]
        for i, key in enumerate(keywords):
            if key is None and free:
                matched[i] = free.pop(0)
        given = [name for name in matched if name is not None]
        if len(set(given)) < len(given):
            raise FormulaError("an argument is given twice.")
        if None in matched and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
            raise FormulaError(f"too many arguments. It takes {listing(names, 12) or 'none'}.")
        if absent := [p.name for p in named if p.default is p.empty and p.name not in matched]:
            raise FormulaError(f"{listing(absent)} must be given.")
        return matched


def _match_keyword(keyword: str, names: list[str], open_ended: bool) -> str:
    spelt = keyword.lower().replace(".", "_")
    # A trailing underscore lets a parameter bear the name of a Python keyword, such as `from`.
    candidates = [name for name in names if name.rstrip("_") == spelt]
    if not candidates and open_ended:
        return keyword
    candidates = candidates or [name for name in names if name.startswith(spelt)]
    if len(candidates) != 1:
        raise FormulaError(f"there is no argument '{keyword}'. It takes {listing(names, 12) or 'no named ones'}.")
    return candidates[0]


def _with_checked_types(implementation: Callable[..., Any]) -> Callable[..., Any]:
    """A parameter declared as a switch or a text takes nothing else."""
    kinds = {name: kind for name, kind in getattr(implementation, "__annotations__", {}).items() if kind in (bool, str)}

    @wraps(implementation)
    def checked(*arguments: Any, **named: Any) -> Any:
        for name in kinds.keys() & named.keys():
            if not suits(kinds[name], named[name]):
                raise FormulaError(f"{name} must be {'TRUE or FALSE' if kinds[name] is bool else 'a text in quotes'}.")
        return implementation(*arguments, **named)

    return checked if kinds else implementation


FUNCTIONS: dict[str, Function] = {}


def function(*names: str, quoted: Collection[str] = ()) -> Callable[[F], F]:
    """Register an implementation under these names. Parameters are spelt in lower case, with `_` for R's dots."""

    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names, Function(_with_checked_types(implementation), quoted)))
        return implementation

    return register
