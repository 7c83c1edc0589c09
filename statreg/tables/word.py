"""Word tables with three rules, as journals ask."""

from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from statreg.core.options import optional_import
from statreg.tables.table import Facts, Summary, Table
from statreg.tables.text import printable

# Word measures in twentieths of a point.
_TEXT_WIDTH, _CELL_MARGINS = 9360, 260
# A digit of a wide typeface, for each point of its size.
_CHARACTER_WIDTH = 13.5


def summary_word(summary: Summary) -> Any:
    docx = optional_import("docx", "word", "Writing a Word file")
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = docx.shared.Inches(1)

    def add_facts(pairs: Facts) -> None:
        for label, text in pairs:
            paragraph = document.add_paragraph()
            paragraph.paragraph_format.space_after = 0
            paragraph.add_run(f"{printable(label)}: ").bold = True
            paragraph.add_run(printable(text))

    if summary.title:
        document.add_heading(printable(summary.title), 2)
    add_facts(summary.above)
    for table in summary.tables:
        caption = document.add_paragraph()
        caption.add_run(printable(table.title)).bold = True
        caption.paragraph_format.keep_with_next, caption.paragraph_format.space_after = True, docx.shared.Pt(4)
        # One parse, where python-docx's own cell objects would take time quadratic in the rows.
        caption._p.addnext(docx.oxml.parse_xml(_table_xml(table, docx.oxml.ns.nsdecls("w"))))
        notes = document.add_paragraph()
        notes.paragraph_format.space_before = docx.shared.Pt(4)
        notes.add_run(printable(" ".join(table.notes))).font.size = docx.shared.Pt(9)
    add_facts(summary.closing)
    return document


def _table_xml(table: Table, namespace: str) -> str:
    sides = table.sides
    points, widths = _layout(table)

    def row(cells: tuple[str, ...], i: int) -> str:
        ruled = f"<w:tcBorders>{_line('top', 4)}</w:tcBorders>" if i == 0 or i in table.rules else ""
        parts = ["<w:tr><w:trPr><w:cantSplit/>", "<w:tblHeader/>" * (i < 0), "</w:trPr>"]
        for j, (cell, side, width) in enumerate(zip(cells, sides, widths, strict=True)):
            indent = '<w:ind w:left="200"/>' * (j == 0 and i in table.indented)
            parts.append(
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{ruled}</w:tcPr><w:p><w:pPr>'
                f'<w:spacing w:before="20" w:after="20" w:line="240" w:lineRule="auto"/>{indent}<w:jc w:val="{side}"/>'
                f'</w:pPr><w:r><w:rPr>{"<w:b/>" * (i < 0)}<w:sz w:val="{2 * points}"/></w:rPr>'
                f'<w:t xml:space="preserve">{escape(printable(cell))}</w:t></w:r></w:p></w:tc>'
            )
        return "".join(parts) + "</w:tr>"

    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    rows = "".join(row(cells, i) for i, cells in enumerate((table.header, *table.rows), -1))
    return (
        f'<w:tbl {namespace}><w:tblPr><w:tblW w:w="0" w:type="auto"/>'
        f"<w:tblBorders>{_line('top', 8)}{_line('bottom', 8)}</w:tblBorders></w:tblPr>"
        f"<w:tblGrid>{grid}</w:tblGrid>{rows}</w:tbl>"
    )


def _layout(table: Table) -> tuple[int, list[int]]:
    """The largest type in which no word or number is broken, and the columns' widths. Spare room goes to long cells."""
    columns = list(zip(table.header, *table.rows, strict=True))
    indent = [2 * bool(table.indented), *[0] * len(columns)][: len(columns)]
    words = np.array([max(map(len, " ".join(column).split()), default=1) for column in columns]) + indent
    cells = np.maximum(np.array([min(max(map(len, column)), 40) for column in columns]) + indent, words)
    for points in (10, 9, 8, 7):
        least, most = (_CELL_MARGINS + _CHARACTER_WIDTH * points * sizes for sizes in (words, cells))
        if (least.sum() + most.sum()) / 2 <= _TEXT_WIDTH:
            break
    share = np.clip((_TEXT_WIDTH - least.sum()) / max(most.sum() - least.sum(), 1), 0, 1)
    return points, (least + share * (most - least)).astype(int).tolist()


def _line(edge: str, eighths: int) -> str:
    return f'<w:{edge} w:val="single" w:sz="{eighths}" w:space="0" w:color="auto"/>'
