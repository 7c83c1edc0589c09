"""Text files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import statreg as sr

CLEAN = "price,area,town,sold\n1200.5,30,Zürich,2024-01-13\n980.25,45,None,2024-02-01\n15000.0,,Zürich,2024-12-05\n"
TABLE = pd.DataFrame(
    {
        "price": [1200.5, 980.25, 15000.0],
        "area": [30, 45, np.nan],
        "town": ["Zürich", "None", "Zürich"],
        "sold": pd.to_datetime(["2024-01-13", "2024-02-01", "2024-12-05"]).as_unit("us"),
    }
)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sr.read(tmp_path / name, **options)

    return read


def with_dates(*dates):
    text = CLEAN
    for old, new in zip(["2024-01-13", "2024-02-01", "2024-12-05"], dates, strict=True):
        text = text.replace(old, new)
    return text


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200").replace("15000", "15.000"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("15000", "15\u00a0000"),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"').replace("980.25", "$980.25"),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "House sales, spring\n\n" + CLEAN,
    "padded title": "House sales,,,\n,,,\n" + CLEAN,
    "details": "Exported:,2024-05-01\nRows:,3\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": HEADER + LINES[0] + ",,,\n \n" + LINES[1] + LINES[2] + ",,,\n\n",
    "empty columns": "".join(f",{line[:-1]},\n" for line in [HEADER, *LINES]),
    "a line break in a title": '"House sales,\r\nspring",,,\n' + CLEAN,
    "spaces before quotes": CLEAN.replace(",Zürich", ', "Zürich"'),
    "spaces": CLEAN.replace(",", " , "),
    "row numbers": '"",' + HEADER + "".join(f'"{i}",{line}' for i, line in enumerate(LINES, 1)),
    "row numbers without a heading": HEADER + "".join(f"{i},{line}" for i, line in enumerate(LINES, 1)),
    "NA": CLEAN.replace(",,", ",NA,"),
    "#N/A": CLEAN.replace(",,", ",#N/A,"),
    "month first": with_dates("1/13/2024", "2/1/2024", "12/5/2024"),
    "day first": with_dates("13/01/24", "01/02/24", "05/12/24"),
    "points": with_dates("13.01.2024", "1.2.2024", "05.12.2024"),
    "month names": with_dates("13-Jan-24", '"Feb 1, 2024"', "5 December 2024"),
    "year first": with_dates("2024/01/13", "2024/2/1", "2024/12/05 12:00 AM"),
}
SAME_WITH_A_NOTE = {
    **{f"'{mark}' was read as missing in 1 row": CLEAN.replace(",,", f",{mark},") for mark in ("?", ".", "-")},
    "header is repeated": HEADER + LINES[0] + HEADER + LINES[1] + LINES[2],
    "'Total' below the data": CLEAN + "17180.75,75,Total,\n",
    "'Source: the county' below": CLEAN + "\nSource: the county\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_table(read, content):
    assert_frame_equal(read(content), TABLE)


@pytest.mark.parametrize("note", SAME_WITH_A_NOTE)
def test_gives_the_clean_table_and_says_what_it_did(read, note):
    with pytest.warns(sr.DataWarning) as caught:
        assert_frame_equal(read(SAME_WITH_A_NOTE[note]), TABLE)
    assert note in str(caught[0].message)


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_compressed(read, suffix, pack):
    assert_frame_equal(read(pack(CLEAN.replace(",", "\t").encode()), f"data.tsv.{suffix}"), TABLE)


def test_zip(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.csv", CLEAN)
    assert_frame_equal(read(buffer.getvalue(), "data.zip"), TABLE)


@pytest.mark.parametrize(
    ("content", "cause", "option", "value"),
    [
        ("x,d\n1,01/02/2024\n2,03/04/2024\n", 'dates="dmy"', {"dates": "dmy"}, pd.Timestamp("2024-02-01")),
        ("x,d\n1,01/02/2024\n2,03/04/2024\n", 'dates="mdy"', {"dates": "mdy"}, pd.Timestamp("2024-01-02")),
        ("x;d\n1;1.234\n2;5.678\n", "decimal=", {"decimal": ","}, 1234),
        ("x\td\n1\t1,234\n2\t5,678\n", "decimal=", {"decimal": ","}, 1.234),
        ("x;d\n1;1,234\n2;5,678\n", "decimal=", {"decimal": ","}, 1.234),
        ("1.5,7.5\n2.5,3.5\n4.5,5.5\n", "header=False", {"header": False}, 7.5),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, cause, option, value):
    with pytest.raises(sr.DataError, match=cause):
        read(content)
    assert read(content, **option).iloc[0, 1] == value


def test_another_column_settles_the_decimal_mark_and_the_date_order(read):
    frame = read("a;b;c;d\n1,5;1.234;25/12/2023;01/02/2024\n2,5;5.678;26/12/2023;03/04/2024\n")
    assert frame.b.tolist() == [1234, 5678]
    assert frame.d.dt.month.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "5.678"], [1.234, 5.678]),
        (["007", "120"], ["007", "120"]),
        (["TRUE", "false"], [True, False]),
        (["F", "F"], ["F", "F"]),
        (["(1,200.50)", "\u22123"], [-1200.5, -3.0]),
        (["5.9", "5.10", "5.1"], ["5.9", "5.10", "5.1"]),
        (["0x10", "0x11"], ["0x10", "0x11"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["2024-01-01T10:00:00Z"] * 2, [pd.Timestamp("2024-01-01 10:00")] * 2),
    ],
)
def test_cells(read, cells, values):
    assert read("g,x\n" + "".join(f'a,"{cell}"\n' for cell in cells)).x.tolist() == values


def test_percentages_are_fractions(read):
    with pytest.warns(sr.DataWarning, match="fractions"):
        assert read("g,x\na,11.89%\nb,7 %\n").x.tolist() == [0.1189, 0.07]


def test_what_first_shows_far_down_the_file_still_counts(read):
    rows = "".join(f"{10000 + i},{i}.5,plain\n" for i in range(30_000))
    with pytest.warns(sr.DataWarning, match="'\\?'"):
        frame = read(f"zip,x,name\n{rows}02134,?,Café\n".encode("cp1252"))
    assert (frame.zip.iloc[-1], frame.name.iloc[-1], frame.x.dtype) == ("02134", "Café", float)


def test_row_names_become_the_index(read):
    assert read('"","x"\n"Mazda",1\n"Fiat",2\n').x.to_dict() == {"Mazda": 1, "Fiat": 2}


def test_a_lone_column_of_decimal_commas(read):
    assert read("x\n1,5\n2,25\n3,5\n").x.tolist() == [1.5, 2.25, 3.5]


def test_levels_that_differ_by_case_are_pointed_out(read):
    with pytest.warns(sr.DataWarning, match="'Male' and 'male'"):
        assert read("x,g\n1,Male\n2,male\n").g.nunique() == 2


def test_titles_that_hardly_repeat_may_differ_by_case(read):
    titles = ["Ben-Hur", "Ben-hur", *(f"Film {i}" for i in range(200))]
    assert read("x,title\n" + "".join(f"1,{title}\n" for title in titles)).title.tolist() == titles


def test_columns_of_one_name_cannot_be_mistaken(read):
    with pytest.warns(sr.DataWarning, match="2 columns are named 'x'"):
        assert list(read("x,y,x\n1,2,3\n4,5,6\n")) == ["x.1", "y", "x.2"]


def test_a_header_in_another_case_or_form_fits_and_predicts(read):
    frame = read("Y,GRO\u0308SSE\n1,1\n3,2\n5.5,3\n")
    fit = sr.lm("y ~ größe", frame)
    assert fit.coef["größe"] == pytest.approx(2.25)
    assert fit.predict(frame).tolist() == pytest.approx(fit.fitted.tolist())


def test_only_the_named_columns_are_read_and_no_row_is_lost(read):
    frame = read("a,x,d\n,,01/02/2024\n2,5,03/04/2024\n", columns=["X", "absent"])
    assert_frame_equal(frame, pd.DataFrame({"x": [np.nan, 5]}))


def test_faults_in_the_columns_that_are_not_read_still_show(read):
    rows = "id,x,note\n1,1.5,a\n2,2.5,{}\n3,3.5,c\n4,4.5,{}\n5,5.5,{}\n"
    with pytest.raises(sr.DataError, match="row 3 is never closed"):
        read(rows.format('"b', "d", "e"), columns=["x"])
    with pytest.warns(sr.DataWarning, match="'note'.*other rows"):
        read(rows.format('"b', 'd"', "e"), columns=["x"])
    with pytest.warns(sr.DataWarning, match="'Total' below the data"):
        assert read(rows.format("b", "d", "Total"), columns=["x"]).x.tolist() == [1.5, 2.5, 3.5, 4.5]


def test_a_repeated_header_of_years_is_no_row(read):
    with pytest.warns(sr.DataWarning, match="header is repeated"):
        frame = read("town,2020,2021\na,1.5,2.5\nb,3.5,4.5\ntown,2020,2021\nc,5.5,6.5\n", header=1)
    assert frame["2020"].tolist() == [1.5, 3.5, 5.5]


def test_line_breaks_in_cells_far_down_a_long_file(read):
    notes = ["plain"] * 200 + ["one\n" * 50 + 'two, "three"'] * 12_000
    frame = pd.DataFrame({"x": np.arange(len(notes)) + 0.5, "note": notes})
    assert_frame_equal(read(frame.to_csv(index=False)), frame)


def test_empty_rows_can_keep_their_place(read):
    assert read("x,y\n1,2\n,\n3,4\n,\n", empty_rows=True).x.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "data.csv", "empty"),
        ("x,y\n1,2\n3,4\n5,6,7\n8,9\n", "data.csv", "row 4 has 3 fields"),
        ('x,y\n1,"a\n2,b\n3,c\n', "data.csv", "never closed"),
        ('x,"y\n1,2\n3,4\n', "data.csv", "never closed"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:40], "data.csv.gz", "damaged"),
        (CLEAN, "data.parquet", "damaged"),
        (bytes(range(256)) * 9, "data.csv", "not text"),
    ],
)
def test_a_broken_file_gets_its_cause(read, content, name, cause):
    with pytest.raises(sr.DataError, match=cause):
        read(content, name)


def test_a_missing_file_gets_the_nearest_name(read, tmp_path):
    read(CLEAN)
    with pytest.raises(sr.DataError, match=r"no such file.*data\.csv"):
        sr.read(tmp_path / "dta.csv")


@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e12, 1e12),
            st.integers(-(10**15), 10**15),
            st.text('ab é"\n,;|', max_size=6).map(lambda text: f"x{text}z"),
        ),
        min_size=2,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
@pytest.mark.filterwarnings("ignore:.*differ only by case or spacing")
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator, encoding):
    rows = [(0.5, 1, "xz"), *rows]
    path = tmp_path_factory.mktemp("written") / "data.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("number", "whole", "words"), *rows])
    assert list(sr.read(path).itertuples(index=False, name=None)) == rows
