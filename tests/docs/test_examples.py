"""Every example in the README and the manual runs."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import statreg as sr
from statreg.cli.commands import statreg

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    lines = (line.removeprefix("uv run ") for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("statreg ")]


@pytest.mark.filterwarnings("ignore::statreg.StatregWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    plt.close("all")
    for arguments in commands(page):
        result = CliRunner().invoke(statreg, arguments)
        assert result.exit_code == 0, (arguments, result.output, result.exception)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"(?m)^\.\. auto\w+:: (?:statreg\.)?(\w+)", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    assert set(listed) == set(sr.__all__)
