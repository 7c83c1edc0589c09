"""Typed formats keep their labels, level order and dates. The files in files/ were written by R and haven."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import statreg as sr

TABLE = pd.DataFrame(
    {
        "x": [1.5, np.nan, 3],
        "n": [1, 2, np.nan],
        "size": pd.Categorical(["small", "large", None], ["small", "medium", "large"]),
        "day": pd.to_datetime(["2024-03-01", None, "2024-12-31"]),
        "name": ["Café", "None", None],
    }
)


def assert_same_values(frame, columns=tuple(TABLE)):
    for name in columns:
        assert frame[name].isna().tolist() == TABLE[name].isna().tolist()
        assert frame[name].dropna().tolist() == TABLE[name].dropna().tolist()


@pytest.mark.parametrize("suffix", ["rds", "dta", "sav"])
def test_files_from_r_stata_and_spss(suffix):
    frame = sr.read(Path(__file__).parent / "files" / f"typed.{suffix}")
    assert_same_values(frame)
    assert frame["size"].cat.categories.tolist() == ["small", "medium", "large"]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_arrow_formats(tmp_path, suffix):
    getattr(TABLE, f"to_{suffix}")(tmp_path / f"data.{suffix}")
    assert_frame_equal(sr.read(tmp_path / f"data.{suffix}"), TABLE)
    assert list(sr.read(tmp_path / f"data.{suffix}", columns=["X"])) == ["x"]


@pytest.mark.parametrize("lines", [True, False])
def test_json_records(tmp_path, lines):
    TABLE.to_json(tmp_path / "data.json", orient="records", lines=lines, date_format="iso")
    assert_same_values(sr.read(tmp_path / "data.json"))


def test_a_sheet_below_a_title(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"code": ["007", "010"], "v": [1.234, 5.678]}).to_excel(book, sheet_name="codes", index=False)
        TABLE.to_excel(book, sheet_name="sales", startrow=2, startcol=1, index=False)
        book.sheets["sales"]["A1"] = "Sales in 2024"
    assert_same_values(sr.read(path, sheet="sales"))
    assert_same_values(sr.read(path, sheet=2))
    with pytest.warns(sr.DataWarning, match="'sales', pass sheet="):
        assert sr.read(path).to_dict("list") == {"code": ["007", "010"], "v": [1.234, 5.678]}
    with pytest.raises(sr.DataError, match="'codes' and 'sales'"):
        sr.read(path, sheet="sale")


def test_a_sheet_keeps_its_numbers_beside_those_typed_as_text(tmp_path):
    frame = pd.DataFrame({"whole": [1, 2, -99], "real": [0.1, 1.234, 1e-20], "typed": ["1,5", 2.125, "3,25"]})
    frame.to_excel(path := tmp_path / "book.xlsx", index=False)
    assert_frame_equal(sr.read(path), frame.assign(typed=[1.5, 2.125, 3.25]), check_exact=True)
    assert sr.read(path, na=["-99"]).whole.isna().tolist() == [False, False, True]
    assert sr.read(path, text=["whole"]).whole.tolist() == ["1", "2", "-99"]


def test_partly_labelled_numbers_stay_numbers_and_say_so(tmp_path):
    frame = pd.DataFrame({"age": [30, 99, 41]})
    frame.to_stata(tmp_path / "a.dta", value_labels={"age": {99: "refused"}}, variable_labels={"age": "Age in years"})
    with pytest.warns(sr.DataWarning, match="99 = refused"):
        read = sr.read(tmp_path / "a.dta")
    assert (read.age.tolist(), read.attrs["labels"]) == ([30, 99, 41], {"age": "Age in years"})


def test_an_option_is_applied_or_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1.5}\n{"x": -99}\n')
    assert sr.read(tmp_path / "a.jsonl", na=["-99"]).x.isna().tolist() == [False, True]
    with pytest.raises(sr.OptionError, match="na= does not apply"):
        sr.read(Path(__file__).parent / "files" / "typed.dta", na=["-99"])


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(sr.UnsupportedError, match=r"pip install .*\[rds\]"):
        sr.read(Path(__file__).parent / "files" / "typed.rds")


def test_bundled_data():
    assert sr.dataset("mtcars").shape == (32, 11)
    with pytest.raises(sr.OptionError, match="Did you mean 'mtcars'"):
        sr.dataset("mtcar")
