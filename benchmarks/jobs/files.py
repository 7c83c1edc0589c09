"""Reading files, and whole commands from a cold start."""

import atexit
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

import statreg as sr
from benchmarks.harness import Job
from benchmarks.simulate import regression_table, right_side

FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)


def written(make):
    path = FOLDER / "data.csv"
    make().to_csv(path, index=False)
    return path


def sales(rows):
    """Whole numbers, prices, dates and text, as a business exports them."""
    rng = np.random.default_rng(0)
    table = regression_table(rows, 3, (40, 6)).round(2).astype({"event": int, "count": int})
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D")
    return table.assign(store=rng.integers(1, 1200, rows), day=days)


def reading(name, make):
    peers = {
        "pyarrow": lambda path: pyarrow.csv.read_csv(path).to_pandas(date_as_object=False).y.sum(),
        "pandas": lambda path: pd.read_csv(path).y.sum(),
    }
    return Job(name, partial(written, make), lambda path: sr.read(path).y.sum(), peers)


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def command(name, rows, model="lm"):
    formula = f"{'y' if model == 'lm' else 'event'} ~ {right_side(5, (4,))}"
    flags, fitter = ((), "ols") if model == "lm" else (("--family", "binomial"), "logit")
    script = (
        "import sys, pandas as pd, statsmodels.formula.api as smf\n"
        f"print(smf.{fitter}({formula!r}, pd.read_csv(sys.argv[1])).fit().summary())"
    )
    return Job(
        name,
        partial(written, lambda: regression_table(rows, 5, (4,)).round(4)),
        lambda path: run("-m", "statreg", model, formula, path, *flags),
        {"statsmodels script": partial(run, "-c", script)},
    )


JOBS = [
    reading("Read a CSV, 1M rows, 13 numbers", lambda: regression_table(1_000_000, 10).round(6)),
    reading("Read a CSV, 1M rows, 10 mixed columns", partial(sales, 1_000_000)),
    reading("Read a CSV, 20k rows, 10 mixed columns", partial(sales, 20_000)),
    reading("Read a CSV, 200 rows, 10 mixed columns", partial(sales, 200)),
    Job(
        "dataset, mtcars",
        lambda: Path(__file__).parents[2] / "data" / "mtcars.csv",
        lambda _: sr.dataset("mtcars").mpg.sum(),
        {"pandas": lambda path: pd.read_csv(path).mpg.sum()},
    ),
    command("Command: lm, 200 rows", 200),
    command("Command: lm, 20k rows", 20_000),
    command("Command: lm, 1M rows", 1_000_000),
    command("Command: logit, 200 rows", 200, "glm"),
    command("Command: logit, 1M rows", 1_000_000, "glm"),
    Job(
        "Import, up to the first lm call",
        lambda: None,
        lambda _: run("-c", "import statreg; statreg.lm"),
        {"statsmodels": lambda _: run("-c", "import statsmodels.formula.api")},
    ),
]
