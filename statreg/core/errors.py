"""Errors, warnings, and the wording that their messages share."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType


class StatregError(Exception):
    """A problem with the user's input."""


class FormulaError(StatregError, ValueError):
    """A formula or expression that cannot be read or evaluated."""


class DataError(StatregError, ValueError):
    """Data that cannot be read or modelled as given."""


class OptionError(StatregError, ValueError, TypeError):
    """An unknown argument, or a value that an argument does not take."""


class FitError(StatregError):
    """A model that cannot be estimated from these rows."""


class UnsupportedError(StatregError):
    """A tool that does not apply to this fit."""


class AbsentMemberError(UnsupportedError, AttributeError):
    """A member that other fits have and this one lacks. As an AttributeError, it leaves `hasattr` working."""


class StatregWarning(UserWarning):
    """A doubt about a result."""


class FormulaWarning(StatregWarning):
    """A formula that probably does not say what was meant."""


class DataWarning(StatregWarning):
    """A doubt about the rows or values that were used."""


class FitWarning(StatregWarning):
    """A doubt about the estimates: aliasing, separation, convergence."""


_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
Held = list[tuple[str, type[StatregWarning]]]
_held: ContextVar[Held | None] = ContextVar("held", default=None)


def warn(message: str, category: type[StatregWarning] = StatregWarning) -> None:
    """Warn at the user's own line, and keep the message for the summary of the fit being made."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    notes = _notes.get()
    if notes is not None:
        if message in notes:
            return
        notes.append(message)
    if _quiet.get():
        return
    frame: FrameType | None = sys._getframe()
    level = outermost = 1
    while frame is not None:
        if frame.f_code.co_filename.startswith(_PACKAGE):
            outermost = level
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=outermost + 1)


@contextmanager
def recording(*, quiet: bool = False) -> Iterator[list[str]]:
    """Collect the messages of `warn`. With `quiet` they are not shown: for refits inside a tool."""
    notes: list[str] = []
    notes_token, quiet_token = _notes.set(notes), _quiet.set(quiet or _quiet.get())
    try:
        yield notes
    finally:
        _notes.reset(notes_token)
        _quiet.reset(quiet_token)


@contextmanager
def holding() -> Iterator[Held]:
    """Hold back the warnings of `warn`, to be raised in another process or not at all."""
    held: Held = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def is_refit() -> bool:
    """Whether a tool is refitting on some of the rows, where a rare level may be absent by chance."""
    return _quiet.get()


def listing(items: Iterable[object], most: int = 6) -> str:
    """'a', 'b' and 3 more."""
    shown = [f"'{item}'" for item in items]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most:,} more"
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    """1 row; 2,000 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known names, led by a space; empty when none is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold()[:200], folded, n=3)
    return f" Did you mean {' or '.join(repr(folded[match]) for match in near)}?" if near else ""
