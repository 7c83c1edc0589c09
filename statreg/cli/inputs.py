"""The data that a command reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from statreg.core.errors import DataError, did_you_mean

READ_FLAGS: list[click.Parameter] = [
    click.Option(["--sep"], help="The file's separator; \\t for a tab."),
    click.Option(["--decimal"], type=click.Choice([".", ","]), help="The file's decimal mark."),
    click.Option(["--encoding"], help="The file's text encoding."),
    click.Option(["--header"], type=click.IntRange(0), help="The row of column names, or 0 if there is none."),
    click.Option(["--dates"], type=click.Choice(["dmy", "mdy", "ymd"]), help="The order of a date's parts."),
    click.Option(["--na"], multiple=True, metavar="CELL", help="A cell that means missing. May be repeated."),
    click.Option(["--text"], multiple=True, metavar="COLUMN", help="A column to keep as written. May be repeated."),
    click.Option(["--sheet"], help="A spreadsheet's sheet, by name or position."),
]


@contextmanager
def model_data(
    file: str, formula: str, naming: Sequence[Any], reading: Mapping[str, Any], *, everything: bool
) -> Iterator[Any]:
    """Only the columns that the formula and the options in `naming` use, unless `everything` or `.` needs all."""
    from statreg.formula.terms import has_dot, parse_formula
    from statreg.models.entry import names_read

    only = not everything and not any(map(has_dot, parse_formula(formula).parts))
    yield _read(file, names_read(formula, *naming), reading, only=only)


def prediction_data(file: str, fit: Any, keep: Sequence[str], reading: Mapping[str, Any]) -> Any:
    """A column that was text when fitting stays text, whatever this file's few rows look like."""
    kinds = fit.encoder.memory.columns
    text = [*reading.get("text", ()), *(name for name, kind in kinds.items() if kind == "text")]
    text += [name for name in keep if name not in kinds]
    data = _read(file, [*kinds, *keep], {**reading, "text": text, "empty_rows": True}, only=True)
    return _having(data, keep, file)


def read_columns(file: str, names: Sequence[str], reading: Mapping[str, Any], *, only: bool) -> Any:
    return _having(_read(file, names, reading, only=only), names, file)


def _read(file: str, names: Collection[str], reading: Mapping[str, Any], *, only: bool) -> Any:
    from statreg.formula.scope import CONSTANTS
    from statreg.io.frames import as_frame
    from statreg.io.read import read

    options = dict(reading)
    if "sep" in options:
        options["sep"] = options["sep"].replace("\\t", "\t")
    if options.get("header") == 0:
        options["header"] = False
    return as_frame(read(file, columns=[*names, *CONSTANTS] if only else None, **options), names)


def _having(data: Any, names: Sequence[str], file: str) -> Any:
    from statreg.io.frames import known_columns

    for name in names:
        if name not in data.columns:
            raise DataError(f"'{file}' has no column '{name}'.{did_you_mean(name, known_columns(data))}")
    return data
