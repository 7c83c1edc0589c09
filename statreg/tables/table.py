"""Tables and summaries as plain text values, which each writer escapes for its own format."""

import importlib
import os
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from statreg.core.errors import OptionError, listing
from statreg.core.files import as_path, atomic_write, write_text
from statreg.core.options import public

FilePath = str | os.PathLike[str]

_FORMATS = {
    ".txt": "text",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".tex": "latex",
    ".docx": "word",
    ".csv": "csv",
}


class Writable:
    """Each `to_` method gives the text, and with a path also writes it there."""

    def as_summary(self) -> "Summary":
        raise NotImplementedError

    @public
    def summary(self) -> "Summary":
        """Readable in a terminal, and rich in a notebook."""
        return self.as_summary()

    @public
    def to_text(self, path: FilePath | None = None) -> str:
        """Aligned for a terminal."""
        return _written(self._render("text"), path)

    @public
    def to_markdown(self, path: FilePath | None = None) -> str:
        """A pipe table, as GitHub and Pandoc read it."""
        return _written(self._render("markdown"), path)

    @public
    def to_html(self, path: FilePath | None = None) -> str:
        """A fragment to put in a page. The file is a whole page."""
        from statreg.tables.html import page

        fragment = self._render("html")
        if path is not None:
            write_text(path, page(fragment, self.as_summary()))
        return fragment

    @public
    def to_latex(self, path: FilePath | None = None, *, label: str | None = None, standalone: bool = False) -> str:
        """Needs the booktabs package, and longtable past 45 rows. `standalone` gives a whole document."""
        return _written(self._render("latex", label=label, standalone=standalone), path)

    @public
    def to_csv(self, path: FilePath | None = None) -> str:
        """The figures unrounded, without title or notes. Text that a spreadsheet would run gets a leading `'`."""
        text = self._render("csv")
        if path is not None:
            # Excel reads UTF-8 only after a byte-order mark.
            write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")
        return text

    @public
    def to_word(self, path: FilePath) -> None:
        """A .docx file. Needs the `word` extra."""
        from statreg.tables.word import summary_word

        document = summary_word(self.as_summary())
        with atomic_write(path) as stream:
            document.save(stream)

    @public
    def save(self, path: FilePath) -> None:
        """Write the format that the name's ending asks for: .txt, .md, .html, .tex, .docx or .csv."""
        ending = as_path(path).suffix.lower()
        if ending not in _FORMATS:
            raise OptionError(f"The name '{path}' gives no format. End it with one of {listing(_FORMATS, 9)}.")
        getattr(self, f"to_{_FORMATS[ending]}")(path)

    @public
    def _render(self, name: str, **options: Any) -> str:
        writer = getattr(importlib.import_module(f"statreg.tables.{name}"), f"summary_{name}")
        return str(writer(self.as_summary(), **options))

    def __repr__(self) -> str:
        return self._render("text")

    def _repr_html_(self) -> str:
        return self._render("html")


def _written(text: str, path: FilePath | None) -> str:
    if path is not None:
        write_text(path, text + "\n")
    return text


@dataclass(frozen=True, repr=False)
class Table(Writable):
    """The first `labels` columns, and those in `texts`, are text and align left; the others are figures.

    A line is drawn above each row in `rules`. `data` holds the figures unrounded, for `tidy()` and CSV.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    title: str = ""
    notes: tuple[str, ...] = ()
    texts: tuple[int, ...] = ()
    rules: tuple[int, ...] = ()
    indented: frozenset[int] = frozenset()
    centred: bool = False
    data: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def sides(self) -> tuple[str, ...]:
        """How each column aligns."""
        figures = "center" if self.centred else "right"
        return tuple("left" if j < self.labels or j in self.texts else figures for j in range(len(self.header)))

    def tidy(self) -> pd.DataFrame:
        """The table as a data frame, with its figures unrounded where they are known."""
        return pd.DataFrame(list(self.rows), columns=list(self.header)) if self.data is None else self.data.copy()

    def as_summary(self) -> "Summary":
        return Summary("", tables=(self,))


Facts = tuple[tuple[str, str], ...]


@dataclass(frozen=True, repr=False)
class Summary(Writable):
    """Labelled facts above and below some tables, and then any warnings."""

    title: str
    above: Facts = ()
    tables: tuple[Table, ...] = ()
    below: Facts = ()
    warnings: tuple[str, ...] = ()

    @property
    def closing(self) -> Facts:
        """All that follows the tables."""
        return (*self.below, *(("Warning", warning) for warning in self.warnings))

    def as_summary(self) -> "Summary":
        return self
