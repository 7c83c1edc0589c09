"""The acceptance runner reports a miss as a miss."""

import math

import pytest

from benchmarks.acceptance import figures, tucson
from benchmarks.acceptance.__main__ import main


@pytest.mark.parametrize(("value", "status", "verdict"), [(21.9, 0, "met"), (22, 1, "MISSED"), (math.nan, 1, "MISSED")])
def test_the_exit_status_follows_the_targets(value, status, verdict, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(tucson, "run", lambda folder: [figures.noted("Rows", 3), figures.under("Error", value, 22)])
    assert main([str(tmp_path), "tucson"]) == status
    assert f"| Error | {value} | under 22 | {verdict} |" in capsys.readouterr().out


def test_a_published_figure_must_match_to_its_last_digit():
    assert [figures.equal("", value, 53.23, 2).met for value in (53.224, 53.226, 53.234, 53.236)] == [0, 1, 1, 0]
