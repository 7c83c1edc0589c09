import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import statreg as sr
from statreg.core.numbers import format_p
from statreg.reporting.page.call import script
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table

TABLE = contract_table()


class Page(HTMLParser):
    """`text` is by section, with the heading under "top"."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.section = [], {}, "top"
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.section = dict(attributes)["id"] if tag == "section" else self.section

    def handle_data(self, data):
        self.text[self.section] = self.text.get(self.section, "") + data + " "

    @property
    def plot_words(self):
        sources = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        drawings = (ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources)
        return [{text.text for text in drawing.iter("{http://www.w3.org/2000/svg}text")} for drawing in drawings]


@pytest.fixture
def page(tmp_path):
    return lambda fit, **options: Page(sr.report(fit, tmp_path / "report.html", **options))


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are still built; laying them out is most of a report's time."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def rerun(fit, data=TABLE, **names):
    names |= {"data": data}
    exec(script(fit), names)
    return names["fit"]


def test_the_page_is_whole_and_needs_nothing_else(page):
    fit = sr.lm("Ozone ~ Wind + Temp", sr.dataset("airquality"))
    found = page(fit, level=0.9)
    assert list(found.text) == ["top", "data", "estimates", "terms", "checks", "effects", "reproduce"]
    assert "Ozone missing 37" in found.text["data"]
    assert "90% low" in found.text["estimates"]
    assert all(finding.message in found.text["checks"] for finding in sr.check(fit).findings)
    assert len(found.plot_words) == 1 + 4 + 2
    addresses = [value for _, attributes in found.tags for name, value in attributes.items() if name in ("src", "href")]
    assert all(address.startswith(("data:image/", "#")) for address in addresses)
    assert not plt.get_fignums()


def test_names_stay_text(page):
    name, level = "<b>$x^$ & {{ 1 }}", '_</td><script>"漢\x01'
    table = TABLE.rename(columns={"x": name}).replace({"g": {"b": level, "a": "A"}}).rename(lambda i: f"<i>{i}")
    found = page(sr.lm(f"y ~ `{name}` + g", table), title="</title><u>")
    assert not {"script", "i", "u"} & {tag for tag, _ in found.tags}
    assert "</title><u>" in found.text["top"]
    assert all(name in found.text[section] for section in ("top", "data", "estimates", "terms", "reproduce"))
    assert level in found.text["estimates"]
    assert name in found.plot_words[-2]


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_has_a_report(kind, page, unrendered):
    fit = KINDS[kind](TABLE)
    text = page(fit).text
    assert fit.title in text["top"]
    assert "is left out" not in text["data"] + text["estimates"]
    assert ("is left out" in text["checks"] + text["effects"]) == (kind == "rq-several")


@pytest.mark.parametrize("kind", KINDS)
def test_the_call_reproduces_the_fit(kind):
    from sklearn.linear_model import LogisticRegression

    fit = KINDS[kind](TABLE)
    if fit.is_pooled and not hasattr(fit.spec, "imputer"):
        assert "sr.pool" in script(fit)
        return
    again = rerun(fit, fit.training.data, LogisticRegression=LogisticRegression)
    assert repr(again) == repr(fit)


def test_the_call_keeps_arrays_lags_and_searches():
    weights = TABLE.weight.to_numpy()
    fit = sr.lm('y ~ x + I(g == "b") + z + w', TABLE, weights=weights, subset="time > 0")
    lagged = fit.with_vcov("HAC", lags=2)
    np.testing.assert_array_equal(rerun(lagged, weights=weights).vcov, lagged.vcov)
    for chosen in (sr.step(fit, criterion="bic", splits=3).fit, sr.rfe(fit, folds=3, seed=4, splits=3).fit):
        assert repr(rerun(chosen, weights=weights)) == repr(chosen)


def test_a_selection_shows_only_p_values_that_allow_for_the_search(page, unrendered):
    selection = sr.step(sr.lm("y ~ x + g + z + w", TABLE), splits=5)
    text = page(selection).text
    assert "terms" not in text
    assert "'w'" in text["search"]
    assert all(format_p(p_value) in text["estimates"] for p_value in selection.tidy().p_value[1:])


def test_imputations_are_pooled(page, unrendered):
    table = TABLE[["y", "x", "g"]].assign(x=TABLE.x.mask(TABLE.time == 0))
    fit = sr.lm("y ~ x + g", sr.mice(table, m=3, iterations=2, seed=5))
    text = page(fit).text
    assert "FMI" in text["estimates"]
    assert "first imputation" in text["checks"]
    np.testing.assert_array_equal(rerun(fit, table).coef, fit.coef)


def test_a_fit_without_rows_says_what_is_missing(page, unrendered, tmp_path):
    sr.glm("event ~ x + g", TABLE, family="binomial").save(tmp_path / "fit")
    text = page(sr.load(tmp_path / "fit")).text
    assert list(text) == ["top", "data", "estimates", "terms", "reproduce"]
    assert "rows=True" in text["data"]
    assert "odds ratios" in text["estimates"]
    assert "Wald" in text["terms"]


def test_a_warning_stands_at_the_top(page, unrendered):
    with pytest.warns(sr.FitWarning):
        fit = sr.glm("I(x > 5) ~ x + g", TABLE, family="binomial")
    assert fit.notes[0] in page(fit).text["top"]


def test_no_file_is_lost(tmp_path, monkeypatch):
    fit, data, old = sr.lm("y ~ 1", TABLE), tmp_path / "data.csv", tmp_path / "old.html"
    data.write_text("kept")
    old.write_text("kept")
    with pytest.raises(sr.OptionError, match=r"end in \.html"):
        sr.report(fit, data)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sr.report(fit, old)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"kept"}
    assert not plt.get_fignums()
