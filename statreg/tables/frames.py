"""Any data frame as a table for reading."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import pandas as pd

from statreg.core.numbers import digits_to_resolve, format_number, format_p
from statreg.core.options import whole_number
from statreg.tables.table import Table

_HEADINGS = {
    "term": "Term",
    "contrast": "Contrast",
    "comparison": "Comparison",
    "estimate": "Estimate",
    "std_error": "Std. error",
    "statistic": "Statistic",
    "p_value": "p",
    "conf_low": "CI low",
    "conf_high": "CI high",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "df_resid": "Residual df",
}
_ON_ESTIMATE_SCALE = ("estimate", "conf_low", "conf_high")


def frame_table(
    frame: pd.DataFrame, *, title: str = "", notes: Sequence[str] = (), digits: int | None = None, labels: int = 0
) -> Table:
    """`digits` fixes the decimals. The first `labels` columns are names, even if they hold numbers.

    The frame's `attrs` may bring a title and notes.
    """
    digits = None if digits is None else whole_number("digits", digits, 0, 15)
    title, notes = title or str(frame.attrs.get("title", "")), (*frame.attrs.get("notes", ()), *notes)
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        names = [name or "" for name in frame.index.names]
        frame, labels = frame.reset_index(names=names, allow_duplicates=True), labels + len(names)
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    frame = frame.set_axis(names, axis=1).reset_index(drop=True)
    columns = [column.tolist() for _, column in frame.items()]
    figures = {j for j, column in enumerate(columns) if j >= labels and all(map(_is_figure, column))}
    named = {names[j]: columns[j] for j in figures}
    cells = [
        _figures(name, column, named, digits) if j in figures else list(map(label_text, column))
        for j, (name, column) in enumerate(zip(names, columns, strict=True))
    ]
    return Table(
        tuple(_HEADINGS.get(name, name) for name in names),
        tuple(zip(*cells, strict=True)),
        labels=0,
        title=title,
        notes=tuple(notes),
        texts=tuple(j for j in range(len(names)) if j not in figures),
        data=frame,
    )


def label_text(value: Any) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.0f}" if abs(value) >= 1e6 and abs(value) < 1e15 else f"{value:.6g}"
    if _is_missing(value):
        return ""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def rounded(value: float, digits: int | None, significant: int = 4) -> str:
    """To `digits` decimals, or else to so many significant digits."""
    if digits is None or not math.isfinite(value):
        return format_number(value, significant)
    return f"{value:z,.{digits}f}"


def _is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value))


def _is_figure(value: Any) -> bool:
    return type(value) is float or _is_missing(value) or (type(value) is not bool and isinstance(value, numbers.Real))


def _figures(name: str, column: list[Any], named: dict[str, list[Any]], digits: int | None) -> list[str]:
    known = [value for value in column if not _is_missing(value)]
    whole = name not in _HEADINGS and all(abs(value) < 1e15 and value == int(value) for value in known)

    def show(i: int, value: float) -> str:
        if name == "p_value":
            return format_p(value)
        if (name == "df" or name.startswith("df_")) and math.isfinite(value):
            return f"{value:,.1f}".removesuffix(".0") if value >= 100 else f"{value:.3g}"
        if whole:
            # Years read badly with a comma.
            return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))
        if name == "statistic" and digits is None and abs(value) < 1e6:
            return f"{value:z,.2f}"
        if name in _ON_ESTIMATE_SCALE and "std_error" in named and not _is_missing(error := named["std_error"][i]):
            return rounded(value, digits, digits_to_resolve(value, error))
        return rounded(value, digits, 3 if name == "std_error" else 4)

    blank = "NaN" if name == "estimate" else ""
    return [blank if _is_missing(value) else show(i, value) for i, value in enumerate(column)]
