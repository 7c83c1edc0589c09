"""Save every model kind with its predictions: `python -m tests.saving.make_fixtures`.

It adds the kinds that have no file in the current format. Files of a released format are never made again;
`--replace` is for a format that no release has written.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from statreg.models.saving import FORMAT
from tests.contract.kinds import KINDS
from tests.contract.table import contract_table

FOLDER = Path(__file__).parent
# These also get a file with rows.
WITH_ROWS = ("lm", "glm-logit", "gam", "pooled")


def new_rows(folder):
    return pd.read_csv(folder / "rows.csv")


def figures(fit, rows):
    found = {"predictions": fit.predict(rows), "glance": fit.glance()}
    if hasattr(fit, "estimates"):
        found |= {name: fit.tidy()[name] for name in ("estimate", "std_error", "p_value")}
    return {name: np.asarray(values, dtype=float).tolist() for name, values in found.items()}


def make(replace):
    folder, table = FOLDER / f"format{FORMAT}", contract_table()
    folder.mkdir(exist_ok=True)
    fits = {kind: fit(table) for kind, fit in KINDS.items() if replace or not (folder / f"{kind}.json").exists()}
    for old in folder.iterdir() if replace else ():
        old.unlink()
    if not (folder / "rows.csv").exists():
        table.iloc[::20].to_csv(folder / "rows.csv", index=False)
    for kind, fit in fits.items():
        fit.save(folder / f"{kind}.statreg")
        if kind in WITH_ROWS:
            fit.save(folder / f"{kind}.rows.statreg", rows=True)
        (folder / f"{kind}.json").write_text(json.dumps(figures(fit, new_rows(folder))) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true")
    make(parser.parse_args().replace)
