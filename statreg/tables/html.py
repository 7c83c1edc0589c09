"""Tables for a notebook or a page."""

from html import escape

from statreg.tables.table import Facts, Summary, Table

# These classes stop a notebook's MathJax from reading dollar signs as mathematics.
_WRAPPER = '<div class="statreg tex2jax_ignore mathjax_ignore">{}</div>'
_PAGE_STYLE = (
    "body{font-family:system-ui,sans-serif;margin:2em}.statreg{overflow-x:auto}"
    "table{border-collapse:collapse;border-block:2px solid;font-variant-numeric:tabular-nums}"
    "caption{text-align:left;font-weight:bold;padding:.4em 0}thead{border-bottom:1px solid}"
    "th,td{padding:.15em .7em}p{max-width:45em;margin:.5em 0}"
)


def table_html(table: Table) -> str:
    sides = table.sides

    def row(cells: tuple[str, ...], tag: str, i: int = -1) -> str:
        styles = [f"text-align:{side}" + ";border-top:1px solid" * (i in table.rules) for side in sides]
        if i in table.indented:
            styles[0] += ";padding-left:1.8em"
        pairs = zip(styles, cells, strict=True)
        return "<tr>{}</tr>".format("".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in pairs))

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    body = "".join(row(cells, "td", i) for i, cells in enumerate(table.rows))
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in table.notes)
    return _WRAPPER.format(
        f"<table>{caption}<thead>{row(table.header, 'th')}</thead><tbody>{body}</tbody></table>{notes}"
    )


def summary_html(summary: Summary) -> str:
    def facts(pairs: Facts) -> str:
        lines = "<br>".join(f"<b>{escape(label)}</b> {escape(text)}" for label, text in pairs)
        return lines and f"<p>{lines}</p>"

    heading = summary.title and f"<h4>{escape(summary.title)}</h4>"
    warnings = "".join(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in summary.warnings)
    tables = "".join(map(table_html, summary.tables))
    return _WRAPPER.format(f"{heading}{facts(summary.above)}{tables}{facts(summary.below)}{warnings}")


def page(fragment: str, summary: Summary) -> str:
    title = next(filter(None, [summary.title, *(table.title for table in summary.tables), "Table"]))
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_PAGE_STYLE}</style></head>\n<body>{fragment}</body></html>\n"
    )
