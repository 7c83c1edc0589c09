"""Pipe tables, as GitHub, Pandoc and MyST read them."""

import re

from statreg.tables.table import Facts, Summary, Table
from statreg.tables.text import padded, printable

# Brackets and "<" are left alone where they cannot open a link or a tag, so that g[T.b] and <0.001 stay readable.
_MARKUP = re.compile(r"[\\`*_|&$~^@#{]|<(?![\d ])|(?<=\])[(\[]|\[(?=\[)|:(?=//)|(?<=www)\.|-(?=-)")
_BLOCK_START = re.compile(r"^(\d*)([-+=>:.)\[%])")
_RULES = {"left": ":{}-", "right": "-{}:", "center": ":{}:"}


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip())


def table_markdown(table: Table) -> str:
    columns = []
    for j, (heading, side) in enumerate(zip(table.header, table.sides, strict=True)):
        cells = ["&emsp;" * (j == 0 and i in table.indented) + escape(row[j]) for i, row in enumerate(table.rows)]
        head, rule, *body = padded([escape(heading), "---", *cells], side)
        columns.append([head, _RULES[side].format("-" * (len(rule) - 2)), *body])
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    notes = (_BLOCK_START.sub(r"\1\\\2", escape(note)) for note in table.notes)
    return "\n\n".join(filter(None, [table.title and f"**{escape(table.title)}**", grid, *notes]))


def summary_markdown(summary: Summary) -> str:
    def facts(pairs: Facts) -> str:
        return "\n".join(f"- **{escape(label)}:** {escape(text)}" for label, text in pairs)

    heading = summary.title and f"### {escape(summary.title)}"
    parts = [heading, facts(summary.above), *map(table_markdown, summary.tables), facts(summary.closing)]
    return "\n\n".join(filter(None, parts))
