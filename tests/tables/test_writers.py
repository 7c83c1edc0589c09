"""Each format gives back the text that went in, when read by that format's own parser."""

import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import statreg as sr
from statreg.tables.table import Summary, Table

AWKWARD = [
    *("<b>x</b>", "a&b", "&amp;", "a_b_c", "_a_", "5%", "$x$", "a|b", "=1+1", "[x](y)", "*y*", "\\emph{x}", "#~^"),
    *("--", "`c`", "@a", "1. a", "- a", "> a", "<1@a.b>", "[x]: y", "![a][b]", "a\\|b", '"q"', "+ a", "<http://a>"),
]
texts = st.text("<>&_%$|=*[]()\\`#~^{}-+@!:.'\" ab1é", min_size=1, max_size=8).filter(lambda t: t == t.strip())


def table_of(text):
    return Table((text, "b"), ((text, "1"),), title=text, notes=(text,))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts += [text] if text.strip() else []


def with_examples(test):
    for text in AWKWARD:
        test = example(text)(test)
    return settings(max_examples=60, deadline=None)(given(texts)(test))


@with_examples
def test_html(text):
    page = Page(table_of(text).to_html())
    assert page.texts == [text, text, "b", text, "1", text]
    assert page.tags == {"div", "table", "caption", "thead", "tbody", "tr", "th", "td", "p", "small"}


@with_examples
def test_markdown(text):
    renderer = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = Page(renderer.render(table_of(text).to_markdown()))
    assert page.texts == [text, text, "b", text, "1", text]
    assert page.tags == {"strong", "table", "thead", "tbody", "tr", "th", "td", "p"}


@with_examples
def test_csv(text):
    header, row = csv.reader(io.StringIO(table_of(text).to_csv()))
    assert header[0] == row[0] and row[0] in (text, f"'{text}")
    assert row[0][0] not in "=+-@" or re.fullmatch(r"[-+][\d.]+", row[0])


def test_csv_keeps_figures_whole_and_line_breaks_inside_their_cell():
    frame = pd.DataFrame({"name": ["a\r=1", "\t=2"], "value": [-1234.56789012345, np.nan]})
    rows = list(csv.reader(io.StringIO(sr.table(frame).to_csv(), newline="")))
    assert rows[1:] == [["a\r=1", "-1234.56789012345"], ["'\t=2", ""]]


def test_word(tmp_path):
    docx = pytest.importorskip("docx")
    Table(("a", "b"), tuple((text, "\0") for text in AWKWARD), title="<t>", notes=("&n",)).save(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    assert [row.cells[0].text for row in document.tables[0].rows] == ["a", *AWKWARD]
    assert [paragraph.text for paragraph in document.paragraphs] == ["<t>", "&n"]


def test_latex_escapes():
    latex = Table(("a",), (("[a_b] & 5% $x$ <b> \\x --",),)).to_latex()
    assert r"{}[a\_b] \& 5\% \$x\$ \textless{}b\textgreater{} \textbackslash{}x -{}- \\" in latex
    assert all(rule in latex for rule in (r"\toprule", r"\midrule", r"\bottomrule"))


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    rows = tuple((text, "-1.5**") for text in [*AWKWARD, "β ≥ é²"])
    tables = tuple(Table(("[a]", "*b"), rows * n, title="50% & $", notes=("#_",)) for n in (1, 3))
    Summary("a_b", (("Formula", "y ~ x^2"),), tables).to_latex(tmp_path / "t.tex", label="tab:a", standalone=True)
    subprocess.run(["pdflatex", "-interaction=batchmode", "t.tex"], cwd=tmp_path, check=True, capture_output=True)
    shown = subprocess.run(["pdftotext", "t.pdf", "-"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert all(text.encode() in shown for text in ("<b>x</b>", "&amp;", "5%", "a|b", "=1+1", "\\emph{x}"))


def test_save_goes_by_the_ending(tmp_path):
    table = table_of("é")
    for ending, text in (("txt", table.to_text()), ("md", table.to_markdown()), ("TEX", table.to_latex())):
        table.save(tmp_path / f"t.{ending}")
        assert (tmp_path / f"t.{ending}").read_text("utf-8") == text + "\n"
    table.save(tmp_path / "t.html")
    assert (tmp_path / "t.html").read_text("utf-8").startswith("<!DOCTYPE html>")
    with pytest.raises(sr.OptionError, match=r"\.docx"):
        table.save(tmp_path / "t.pdf")
    with pytest.raises(sr.DataError, match="folder does not exist"):
        table.save(tmp_path / "absent" / "t.md")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(),
        pd.DataFrame({"a": []}),
        pd.DataFrame([[1, None, np.inf, True, pd.NaT]], columns=["a", "a", 3, "estimate", "p_value"]),
        pd.DataFrame({"a": [1.5, 2]}, pd.MultiIndex.from_tuples([("x", 1), ("y", 2)])),
    ],
)
def test_any_frame_is_written(frame):
    table = sr.table(frame)
    assert len(table.rows) == len(frame)
    assert all(isinstance(getattr(table, f"to_{name}")(), str) for name in ("text", "markdown", "html", "latex", "csv"))
