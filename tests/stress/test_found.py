"""The right values for inputs that fuzzing and odd files first got wrong."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import statreg as sr
from tests.stress.frames import clean_frame


def read_text(folder, text, name="data.csv"):
    (folder / name).write_bytes(text.encode())
    return sr.read(folder / name)


def test_a_sparse_column_gives_the_dense_fit():
    frame = clean_frame()
    sparse = frame.assign(x=frame["x"].astype(pd.SparseDtype(float)))
    pd.testing.assert_series_equal(sr.lm("y ~ x", sparse).coef, sr.lm("y ~ x", frame).coef)


def test_a_response_of_few_values_is_imputed_with_the_help_of_other_columns():
    rng = np.random.default_rng(0)
    x, helper = rng.normal(size=(2, 3000))
    y = np.clip(np.rint(x / 2 + helper + rng.normal(0, 0.5, 3000)), -3, 3)
    gaps = rng.random(3000) < np.where(helper > 0, 0.6, 0.1)
    frame = pd.DataFrame({"x": x, "helper": helper, "y": np.where(gaps, np.nan, y)})
    # The complete rows alone miss the intercept by about 0.3.
    pooled = sr.lm("y ~ x", sr.mice(frame, m=4, iterations=8, model="y ~ x"))
    np.testing.assert_allclose(pooled.coef, np.polyfit(x, y, 1)[::-1], atol=0.05)


def test_a_no_break_space_makes_no_new_level(tmp_path):
    assert read_text(tmp_path, "town,y\nLe Mans,1\nLe\u00a0Mans,2\n")["town"].tolist() == ["Le Mans"] * 2


def test_the_end_of_file_mark_is_no_row(tmp_path):
    assert read_text(tmp_path, "x,y\r\n1,2\r\n3,4\r\n\x1a").to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_rows_swallowed_by_stray_quotes_are_pointed_out(tmp_path):
    with pytest.warns(sr.DataWarning, match=r"looks like other rows \(2 or more\)"):
        read_text(tmp_path, 'size,x,y\n"large,1,2\nsmall,3,4\n5",5,6\nsmall,7,8\n')
    assert len(read_text(tmp_path, 'address,x,y\n"Flat 2, High St,\nLeeds",1,2\nYork,3,4\n')) == 2


def test_a_bad_json_line_is_named(tmp_path):
    with pytest.raises(sr.DataError, match="line 3 is not a JSON record"):
        read_text(tmp_path, '{"x": 1}\n{"x": 2}\n{"x": 3,}\n', "data.jsonl")


def test_a_cover_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported in May"])
    sheet = book.create_sheet("Data")
    for row in (["x", "y"], [1, 2], [3, 4]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.warns(sr.DataWarning, match="Sheet 'Data' was read"):
        assert sr.read(tmp_path / "book.xlsx").to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_a_search_keeps_an_instrumented_term_and_drops_noise():
    z, noise, error, other = np.random.default_rng(0).normal(size=(4, 300))
    data = pd.DataFrame({"z": z, "noise": noise, "w": other, "x": z + error, "y": z + 2 * error + 3 * other})
    chosen = sr.rfe(sr.iv("y ~ noise + w + [x ~ z]", data), splits=4)
    expected = sr.iv("y ~ w + x | w + z", data).coef
    pd.testing.assert_series_equal(chosen.fit.coef, expected)
    assert chosen.tidy()["term"].tolist() == expected.index.tolist()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: sr.lm("mpg ~ lag(wt, 1:1e6, time = row)", d), "at most 500"),
        (lambda d: sr.cv(sr.lm("mpg ~ wt", d), folds=1e300, time="row"), "Ask for fewer folds"),
        (lambda d: sr.normality(10**400), "one column of finite numbers"),
    ],
)
def test_an_enormous_number_is_refused(call, cause):
    with pytest.raises(sr.StatregError, match=cause):
        call(sr.dataset("mtcars").assign(row=range(32)))
