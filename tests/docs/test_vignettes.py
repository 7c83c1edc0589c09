"""Every vignette runs and draws, on the public interface and on data that is credited."""

import ast
import io
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import statreg as sr

ROOT = Path(__file__).parents[2]
VIGNETTES = sorted((ROOT / "vignettes").glob("[0-9]*.py"))
DATA = sorted((ROOT / "data").glob("*.csv*"))
EXTRAS = {'"bart"': "stochtree", "ratings.recommender": "surprise"}


@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
@pytest.mark.parametrize("path", VIGNETTES, ids=lambda path: path.stem)
def test_runs_and_draws(path, tmp_path, monkeypatch):
    for mention, module in EXTRAS.items():
        if mention in path.read_text("utf-8"):
            pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(plt.rcParams, "figure.max_open_warning", 0)
    plt.close("all")
    try:
        runpy.run_path(str(path), run_name="__main__")
        assert plt.get_fignums()
        for number in plt.get_fignums():
            plt.figure(number).savefig(io.BytesIO(), dpi=30)
    finally:
        plt.close("all")


@pytest.mark.parametrize("path", VIGNETTES, ids=lambda path: path.stem)
def test_is_a_titled_notebook_on_the_public_interface(path):
    text = path.read_text("utf-8")
    assert text.startswith("# %% [markdown]\n# # ")
    assert not re.search(r"(?m)^\s*(from statreg|import statreg\.)", text)
    assert not [node.attr for node in ast.walk(ast.parse(text)) if getattr(node, "attr", "").startswith("_")]


@pytest.mark.parametrize("path", DATA, ids=lambda path: path.name)
def test_each_data_set_loads_cleanly_and_is_credited(path):
    rows = len(sr.dataset(path.name.partition(".")[0]))
    assert re.search(
        rf"(?m)^\| `{path.name}` \| {rows:,}( \| [^|]+){{3}} \|$", (ROOT / "data/README.md").read_text("utf-8")
    )


def test_the_data_stays_small():
    assert sum(path.stat().st_size for path in DATA) < 5_000_000
