"""Tables and summaries as plain text values, which each writer escapes for its own format."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Table:
    """The first `labels` columns are text and align left; the others are figures."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    title: str = ""
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        from statreg.tables.text import table_text

        return table_text(self)

    def _repr_html_(self) -> str:
        from statreg.tables.html import table_html

        return table_html(self)


Facts = tuple[tuple[str, str], ...]


@dataclass(frozen=True, repr=False)
class Summary:
    """Labelled facts above and below some tables, and then any warnings."""

    title: str
    above: Facts = ()
    tables: tuple[Table, ...] = ()
    below: Facts = ()
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        from statreg.tables.text import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from statreg.tables.html import summary_html

        return summary_html(self)
