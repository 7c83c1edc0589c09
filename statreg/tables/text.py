"""Tables for a terminal."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from statreg.tables.table import Facts, Summary, Table

_FIGURE = re.compile(r"[-<(\[]*[\d,]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_LEAST_WIDTH = 80


def table_text(table: Table) -> str:
    columns = []
    for j, (heading, side) in enumerate(zip(table.header, table.sides, strict=True)):
        cells = ["  " * (j == 0 and i in table.indented) + printable(row[j]) for i, row in enumerate(table.rows)]
        cells = cells if side == "left" else _on_the_point(cells, side == "center")
        columns.append(padded([printable(heading), *cells], side))
    head, *body = ["  ".join(cells) for cells in zip(*columns, strict=True)] or [""]
    rule = "-" * _width(head)
    for i in sorted(table.rules, reverse=True):
        body.insert(i, rule)
    notes = [_wrap(note, _width(head)) for note in table.notes]
    lines = [*filter(None, [printable(table.title)]), head, rule, *body, *([""] if notes else []), *notes]
    return "\n".join(line.rstrip() for line in lines)


def padded(cells: Sequence[str], side: str) -> list[str]:
    """To one width on the screen."""
    width = max(map(_width, cells))
    share = {"left": 0, "center": 1, "right": 2}[side]
    gaps = ((cell, width - _width(cell)) for cell in cells)
    return [" " * (gap * share // 2) + cell + " " * (gap - gap * share // 2) for cell, gap in gaps]


def summary_text(summary: Summary) -> str:
    indent = max((len(label) for label, _ in summary.above + summary.below), default=0) + 2
    tables = [table_text(table) for table in summary.tables]
    width = max((_width(line) for table in tables for line in table.split("\n")[:3]), default=0)

    def facts(pairs: Facts) -> list[str]:
        return [_wrap(text, width, label.ljust(indent)) for label, text in pairs]

    warnings = [_wrap(warning, width, "Warning: ") for warning in summary.warnings]
    opening = [*filter(None, [printable(summary.title)]), *facts(summary.above)]
    parts = [opening, *([table] for table in tables), facts(summary.below), warnings]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _wrap(text: str, width: int, lead: str = "") -> str:
    return textwrap.fill(
        printable(text),
        max(width, _LEAST_WIDTH),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _on_the_point(cells: Sequence[str], centred: bool) -> list[str]:
    """Pad the figures so that their decimal points line up."""
    tails = [len(cell) - match.end() if (match := _FIGURE.match(cell)) else None for cell in cells]
    longest = max((tail for tail in tails if tail is not None), default=0)
    figures = {i: cells[i] + " " * (longest - tail) for i, tail in enumerate(tails) if tail is not None}
    width = max(map(len, figures.values()), default=0) if centred else 0
    return [figures[i].rjust(width) if i in figures else cell for i, cell in enumerate(cells)]


def printable(text: str) -> str:
    """A line break or an escape sequence in a name must not drive the terminal, or end a row or an XML file."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
