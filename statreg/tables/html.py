"""Tables for a notebook or a page."""

from html import escape

from statreg.tables.table import Facts, Summary, Table

# These classes stop a notebook's MathJax from reading dollar signs as mathematics.
_WRAPPER = '<div class="statreg tex2jax_ignore mathjax_ignore">{}</div>'


def table_html(table: Table) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        sides = ("left" if j < table.labels else "right" for j in range(len(cells)))
        return "<tr>{}</tr>".format(
            "".join(f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for s, c in zip(sides, cells, strict=True))
        )

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    body = "".join(row(cells, "td") for cells in table.rows)
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in table.notes)
    return _WRAPPER.format(
        f"<table>{caption}<thead>{row(table.header, 'th')}</thead><tbody>{body}</tbody></table>{notes}"
    )


def summary_html(summary: Summary) -> str:
    def facts(pairs: Facts) -> str:
        return "<p>{}</p>".format("<br>".join(f"<b>{escape(label)}</b> {escape(text)}" for label, text in pairs))

    warnings = "".join(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in summary.warnings)
    tables = "".join(map(table_html, summary.tables))
    return _WRAPPER.format(
        f"<h4>{escape(summary.title)}</h4>{facts(summary.above)}{tables}{facts(summary.below)}{warnings}"
    )
