"""Random tables with the contract table's columns, and the flaws that real ones have."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.contract.table import contract_table

NUMBERS = ["y", "positive", "event", "count", "x", "z", "w", "instrument", "weight"]
GROUPS = ["g", "grade", "unit", "time"]


def _put(column, value, share=0.2):
    return column.mask(np.random.default_rng(len(column)).random(len(column)) < share, value)


NUMBER_FLAWS = {
    "constant": lambda c: c * 0 + 1,
    "zero": lambda c: c * 0,
    "all missing": lambda c: c * np.nan,
    "some missing": lambda c: _put(c.astype(float), np.nan),
    "mostly missing": lambda c: _put(c.astype(float), np.nan, 0.9),
    "infinite": lambda c: _put(c.astype(float), np.inf, 0.05),
    "tied": lambda c: (c > c.median()).astype(float),
    "mostly zero": lambda c: _put(c, 0, 0.9),
    "huge": lambda c: c * 1e100,
    "too huge": lambda c: c * 1e300,
    "large": lambda c: c * 1e15,
    "tiny": lambda c: c * 1e-100,
    "too tiny": lambda c: c * 1e-300,
    "shifted": lambda c: c + 1e12,
    "outlier": lambda c: _put(c.astype(float), 1e30, 0.03),
    "negative": lambda c: -c,
    "float32": lambda c: c.astype("float32"),
    "float16": lambda c: c.astype("float16"),
    "int8": lambda c: c.round().astype("int8"),
    "uint64": lambda c: c.abs().round().astype("uint64"),
    "nullable": lambda c: _put(c.round().astype("Int64"), pd.NA),
    "nullable float": lambda c: _put(c.astype("Float64"), pd.NA),
    "arrow": lambda c: _put(c.astype(pd.ArrowDtype(pa.float64())), None),
    "sparse": lambda c: c.astype(pd.SparseDtype(float)),
    "object": lambda c: _put(c.astype(object), None),
    "decimal": lambda c: c.map(lambda v: decimal.Decimal(f"{v:.2f}")),
    "text": lambda c: c.astype(str),
    "logical": lambda c: c > c.median(),
    "nullable logical": lambda c: _put((c > c.median()).astype("boolean"), pd.NA),
    "complex": lambda c: c + 1j,
    "dates": lambda c: pd.Timestamp("2020-01-01") + pd.to_timedelta(c * 30, unit="D"),
    "zoned": lambda c: pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(c * 30, unit="D"),
    "durations": lambda c: pd.to_timedelta(c, unit="h"),
    "categorical": lambda c: c.round().astype("category"),
    "intervals": lambda c: pd.cut(c.astype(float), [-np.inf, 0.5, 5, np.inf]),
    "lists": lambda c: c.map(lambda v: [v]),
}
GROUP_FLAWS = {
    "one level": lambda c: pd.Series("a", c.index),
    "all missing": lambda c: pd.Series(None, c.index, dtype="str"),
    "all None": lambda c: pd.Series(None, c.index, dtype=object),
    "some missing": lambda c: _put(c, None),
    "identifier": lambda c: pd.Series([f"id{i}" for i in range(len(c))], c.index, dtype="str"),
    "rare level": lambda c: _put(c.astype(str), "rare", 0.03),
    "unused level": lambda c: c.astype(str).astype("category").cat.add_categories("never"),
    "mixed": lambda c: _put(_put(c.astype(object), 1.5, 0.5), "text"),
    "markup": lambda c: c.astype(str) + r" <b>$\frac{_%&é日本",
    "empty text": lambda c: _put(c.astype(str), ""),
    "bytes": lambda c: c.astype(str).astype(object).map(str.encode),
    "logical": lambda c: pd.Series(pd.factorize(c)[0] == 0, c.index),
    "periods": lambda c: pd.Series(pd.PeriodIndex.from_ordinals(pd.factorize(c)[0], freq="M"), c.index),
    "dates": lambda c: pd.Series(pd.to_datetime(pd.factorize(c)[0], unit="D"), c.index),
    "tuples": lambda c: c.astype(object).map(lambda v: (v, 1)),
    "arrow": lambda c: c.astype(str).astype(pd.ArrowDtype(pa.string())),
}
TABLE_FLAWS = {
    "repeated index": lambda d: d.set_axis(np.arange(len(d)) // 3),
    "text index": lambda d: d.set_axis([f"row {i}" for i in range(len(d))]),
    "date index": lambda d: d.set_axis(pd.date_range("2020", periods=len(d))),
    "two-level index": lambda d: d.set_axis(pd.MultiIndex.from_arrays([np.arange(len(d)) % 2, np.arange(len(d)) // 4])),
    "missing in index": lambda d: d.set_axis(np.where(np.arange(len(d)) % 3, np.arange(len(d)), np.nan)),
    "index named as a column": lambda d: d.rename_axis("g"),
    "repeated rows": lambda d: pd.concat([d.head(3)] * 8),
    "repeated name": lambda d: pd.concat([d, d[["w"]]], axis=1),
    "aliased": lambda d: d.assign(z=d["x"]),
    "exact fit": lambda d: d.assign(y=d["x"]),
    "separated": lambda d: d.assign(x=d["event"]),
    "number as a name": lambda d: d.rename(columns={"instrument": 7}),
}
_CLEAN = contract_table(units=12, periods=5)


def clean_frame():
    return _CLEAN.copy()


def random_frame(rng):
    """A table, and words for what is odd in it."""
    rows = rng.choice([0, 1, 2, 3, 4, 5, 7, 10, 15, 25, *[len(_CLEAN)] * 14])
    frame, notes = _CLEAN.head(rows).copy(), [f"{rows} rows"]
    for name in rng.sample([*NUMBERS, *GROUPS], rng.choice([0, 1, 2, 3])) + rng.choice([[], [], ["x"], ["y"], ["g"]]):
        flaws = NUMBER_FLAWS if name in NUMBERS else GROUP_FLAWS
        flaw = rng.choice(list(flaws))
        frame[name] = flaws[flaw](_CLEAN[name]).head(rows)
        notes.append(f"{name} {flaw}")
    if rng.random() < 0.4:
        flaw = rng.choice(list(TABLE_FLAWS))
        frame = TABLE_FLAWS[flaw](frame)
        notes.append(flaw)
    return frame, ", ".join(notes)
