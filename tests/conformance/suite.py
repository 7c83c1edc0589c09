"""Where the cases and their data live."""

import tomllib
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent


def cases(area):
    return tomllib.loads((FOLDER / "cases" / f"{area}.toml").read_text("utf-8"))


def r_data(name):
    """One of R's data sets, read by pandas."""
    return pd.read_csv(FOLDER / "data" / f"{name}.csv")
