"""Tables for a terminal."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from statreg.tables.table import Facts, Summary, Table

_FIGURE = re.compile(r"[-<(\[]*[\d,]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LEAST_WIDTH = 80


def table_text(table: Table) -> str:
    columns = []
    for j, heading in enumerate(table.header):
        cells = [_printable(row[j]) for row in table.rows]
        cells = [_printable(heading), *(cells if j < table.labels else _on_the_point(cells))]
        width = max(map(_width, cells))
        pads = [" " * (width - _width(cell)) for cell in cells]
        columns.append([cell + pad if j < table.labels else pad + cell for cell, pad in zip(cells, pads, strict=True)])
    head, *body = ("  ".join(cells) for cells in zip(*columns, strict=True))
    notes = [_wrap(note, _width(head)) for note in table.notes]
    lines = [*filter(None, [_printable(table.title)]), head, "-" * _width(head), *body, *notes]
    return "\n".join(line.rstrip() for line in lines)


def summary_text(summary: Summary) -> str:
    indent = max((len(label) for label, _ in summary.above + summary.below), default=0) + 2
    tables = [table_text(table) for table in summary.tables]
    width = max((_width(line) for table in tables for line in table.split("\n")[:3]), default=0)

    def facts(pairs: Facts) -> list[str]:
        return [_wrap(text, width, label.ljust(indent)) for label, text in pairs]

    warnings = [_wrap(warning, width, "Warning: ") for warning in summary.warnings]
    parts = [[_printable(summary.title), *facts(summary.above)], *([t] for t in tables), facts(summary.below), warnings]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _wrap(text: str, width: int, lead: str = "") -> str:
    return textwrap.fill(
        _printable(text),
        max(width, _LEAST_WIDTH),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _on_the_point(cells: Sequence[str]) -> list[str]:
    """Pad on the right, so that aligning right lines up the decimal points."""
    tails = [len(cell) - match.end() if (match := _FIGURE.match(cell)) else None for cell in cells]
    longest = max((tail for tail in tails if tail is not None), default=0)
    return [cell if tail is None else cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _printable(text: str) -> str:
    """A line break or an escape sequence in a name must not drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
