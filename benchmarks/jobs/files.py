"""Reading files, saving models and making tables. A job on a file gets a frame that holds its path, as R needs."""

import atexit
import gzip
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet

import statreg as sr
from benchmarks.harness import Job, R, at_each_size
from benchmarks.simulate import regression_table, right_side

FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
DATA = Path(__file__).parents[2] / "data"


def sales(rows):
    """Whole numbers, prices with gaps, dates and text, as a business exports them."""
    rng = np.random.default_rng(0)
    table = regression_table(rows, 3, (40, 6), text=True).round(2).astype({"event": int, "count": int})
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D")
    return table.assign(store=rng.integers(1, 1200, rows), day=days, x2=table.x2.mask(rng.random(rows) < 0.05))


def measurements(rows, numbers=10):
    return regression_table(rows, numbers).round(6)


def remarks(rows):
    """Free text, with separators, quotes and line breaks in it."""
    text = [f'Order {i}, "as agreed"' + "\nCall first" * (i % 7 == 0) for i in range(rows)]
    return sales(rows)[["y", "f0", "store"]].assign(remark=text)


def write_csv(table, path, **options):
    pl.from_pandas(table).write_csv(path, **{"datetime_format": "%Y-%m-%d", **options})


def write_german(table, path):
    write_csv(table, path, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y")


def write_gzip(table, path):
    with gzip.open(path, "wb", 1) as stream:
        stream.write(pl.from_pandas(table).write_csv(datetime_format="%Y-%m-%d").encode())


def write_spss(table, path):
    import pyreadstat

    pyreadstat.write_sav(table, path)


def write_rds(table, path):
    import rdata

    rdata.write_rds(path, table.drop(columns="day").astype({"f0": "category", "f1": "category"}))


def written(write, ending, table, rows):
    write(table(rows), path := FOLDER / f"data{ending}")
    return pd.DataFrame({"path": [str(path)]})


def summing(read, column="y"):
    return lambda data: read(data.path[0])[column].sum()


def to_pandas(read):
    return lambda path: read(path).to_pandas(date_as_object=False)


def peers_reading(peers, column="y"):
    """A peer in R is the package and the call."""
    return {
        name: R(f"sum({peer[1]}${column})", peer[:1]) if isinstance(peer, tuple) else summing(peer, column)
        for name, peer in peers.items()
    }


def reading(name, ending, write, peers, table=sales, most=None):
    data = partial(written, write, ending, table)
    return at_each_size(f"Read {name}", data, summing(sr.read), peers_reading(peers), most=most)


def read_sav(path):
    import pyreadstat

    return pyreadstat.read_sav(path)[0]


def read_rds(path):
    import rdata

    return rdata.read_rds(path)


CSV = {
    "pyarrow": to_pandas(pyarrow.csv.read_csv),
    "pandas": pd.read_csv,
    "Polars": to_pandas(partial(pl.read_csv, try_parse_dates=True)),
    "fread": ("data.table", "fread(d$path)"),
}
QUOTED = CSV | {
    "pyarrow": to_pandas(partial(pyarrow.csv.read_csv, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True)))
}
GERMAN = {
    "pandas": partial(pd.read_csv, sep=";", decimal=",", parse_dates=["day"], date_format="%d.%m.%Y"),
    "Polars": to_pandas(partial(pl.read_csv, separator=";", decimal_comma=True, try_parse_dates=True)),
}
READING = [
    *reading("a CSV of 13 numbers", ".csv", write_csv, CSV, measurements),
    *reading("a CSV of 10 mixed columns", ".csv", write_csv, CSV),
    *reading("a CSV with free text", ".csv", write_csv, QUOTED, remarks),
    *reading("a CSV with decimal commas", ".csv", write_german, GERMAN),
    *reading("a gzipped CSV", ".csv.gz", write_gzip, {name: CSV[name] for name in ("pyarrow", "pandas", "Polars")}),
    Job(
        "Read a CSV of 5,000 numbers, 2k rows",
        partial(written, write_csv, ".csv", partial(measurements, numbers=4997), 2000),
        summing(sr.read),
        peers_reading(CSV),
    ),
    *reading(
        "Parquet",
        ".parquet",
        pd.DataFrame.to_parquet,
        {"pyarrow": to_pandas(pyarrow.parquet.read_table), "Polars": to_pandas(pl.read_parquet)},
    ),
    *reading("Feather", ".feather", pd.DataFrame.to_feather, {"pyarrow": pyarrow.feather.read_feather}),
    *reading(
        "JSON Lines",
        ".jsonl",
        lambda table, path: pl.from_pandas(table).write_ndjson(path),
        {"pyarrow": to_pandas(pyarrow.json.read_json), "Polars": to_pandas(pl.read_ndjson)},
    ),
    *reading(
        "Stata",
        ".dta",
        lambda table, path: table.astype({"f0": "category", "f1": "category"}).to_stata(path, write_index=False),
        {"pandas": pd.read_stata, "foreign": ("foreign", "read.dta(d$path)")},
    ),
    # Writing a sheet of 1M rows takes minutes.
    *reading(
        "Excel",
        ".xlsx",
        partial(pd.DataFrame.to_excel, index=False),
        {"pandas": partial(pd.read_excel, engine="calamine"), "readxl": ("readxl", "read_excel(d$path)")},
        most=20_000,
    ),
    *reading("SPSS", ".sav", write_spss, {"pyreadstat": read_sav, "foreign": ("foreign", "read.spss(d$path)")}),
    *reading("RDS", ".rds", write_rds, {"rdata": read_rds, "R": ("base", "readRDS(d$path)")}),
    *(
        Job(
            f"dataset, {name}",
            partial(pd.DataFrame, {"path": [str(DATA / f"{name}{ending}")]}),
            lambda _, name=name, column=column: sr.dataset(name)[column].sum(),
            peers_reading({"pyarrow": CSV["pyarrow"], "pandas": pd.read_csv}, column),
        )
        for name, ending, column in [("mtcars", ".csv", "mpg"), ("ames", ".csv.gz", "Sale_Price")]
    ),
]

FORMULA = f"y ~ {right_side(10, (20,))}"
_fits = {}


def fitted_table(rows):
    """Each side's fit is made here, outside the timing."""
    data = regression_table(rows, 10, (20,))
    _fits.update(ours=sr.lm(FORMULA, data), statsmodels=ols(FORMULA, data))
    return data


def ols(formula, data):
    import statsmodels.formula.api as smf

    return smf.ols(formula, data).fit()


def round_trip(fit, load, data, **options):
    fit.save(path := str(FOLDER / "model"), **options)
    return np.asarray(load(path).predict(data[:5]))


def statsmodels_round_trip(data):
    from statsmodels.api import load

    return round_trip(_fits["statsmodels"], load, data)


def saving(name, **options):
    code = "saveRDS(m, path, compress = FALSE); predict(readRDS(path), d[1:5, ])"
    return at_each_size(
        name,
        fitted_table,
        lambda data: round_trip(_fits["ours"], sr.load, data, **options),
        {"statsmodels": statsmodels_round_trip, "R": R(code, setup=f"m <- lm({FORMULA}, d); path <- tempfile()")},
    )


def statsmodels_table(data):
    from statsmodels.iolib.summary2 import summary_col

    summary_col([_fits["statsmodels"]] * 4, stars=True).as_latex()


def pandas_describe(data):
    for part in (data, data.groupby("f1")):
        part.describe()
        part["f0"].value_counts()


def docx_table(data):
    import docx

    document = docx.Document()
    cells = document.add_table(len(data) + 1, data.shape[1])._cells
    for cell, value in zip(cells, [*data.columns, *data.round(4).to_numpy().ravel()], strict=True):
        cell.text = str(value)
    document.save(str(FOLDER / "table.docx"))


def writing(name, ours, theirs, peer="pandas"):
    """A table to read is short, so there is one size."""

    def run(write, data):
        write(data)

    data = partial(regression_table, 200, 4, (5,), text=True)
    return Job(
        f"A frame as {name}, 200 rows",
        data,
        partial(run, lambda d: ours(sr.table(d))),
        {peer: partial(run, theirs)},
    )


JOBS = [
    *READING,
    *saving("Save, load and predict"),
    *saving("Save with the rows, load and predict", rows=True),
    *at_each_size(
        "describe",
        sales,
        lambda data: str(sr.describe(data, by="f1")) and None,
        {"pandas": pandas_describe, "R": R("summary(d); by(d, d$f1, summary); table(d$f0, d$f1); NULL")},
    ),
    *at_each_size(
        "Four models as LaTeX",
        fitted_table,
        lambda data: sr.table([_fits["ours"]] * 4, stars=True).to_latex() and None,
        {"statsmodels": statsmodels_table},
    ),
    writing("text", str, pd.DataFrame.to_string),
    writing("HTML", lambda table: table.to_html(), pd.DataFrame.to_html),
    writing("LaTeX", lambda table: table.to_latex(), pd.DataFrame.to_latex),
    writing("Markdown", lambda table: table.to_markdown(), pd.DataFrame.to_markdown),
    writing("Word", lambda table: table.to_word(FOLDER / "table.docx"), docx_table, "python-docx"),
    writing("CSV", lambda table: table.to_csv(), pd.DataFrame.to_csv),
]
