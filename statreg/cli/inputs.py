"""The data that a command reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import click

from statreg.cli.flags import given
from statreg.core.errors import DataError, OptionError, StatregError, did_you_mean
from statreg.core.files import as_path
from statreg.core.options import optional_import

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
DASK_FLAGS: list[click.Parameter] = [
    click.Option(["--scheduler"], metavar="ADDRESS", help="Run a Parquet folder or glob on this Dask cluster."),
    click.Option(["--in-memory"], is_flag=True, help="Read a Parquet folder or glob whole, and not with Dask."),
]


@contextmanager
def dask_frame(file: str, values: Mapping[str, Any], reading: Mapping[str, Any]) -> Iterator[Any]:
    """A Parquet folder or glob as a Dask frame, with its cluster at hand. None for any other file."""
    path, address = as_path(file), values.get("scheduler")
    if address and values["in_memory"]:
        raise OptionError("Give --scheduler or --in-memory, not both.")
    is_glob = not path.exists() and any(mark in file for mark in "*?[")
    if not (address or is_glob or (path.is_dir() and not values.get("in_memory", True))):
        yield None
        return
    if reading:
        raise OptionError(f"--{next(iter(reading))} does not apply to a Parquet folder or glob.")
    library = optional_import("dask.dataframe", "dask", "A Parquet folder or glob")
    with _cluster(address):
        try:
            # Workers have a working folder of their own.
            frame = library.read_parquet(str(path.absolute()))
            if not len(frame.columns):
                raise ValueError("no Parquet files were found")
            yield frame
        except (OSError, ValueError) as error:
            if isinstance(error, StatregError | BrokenPipeError):
                raise
            raise DataError(f"Cannot read '{file}' as Parquet: {error}") from None


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    from distributed import Client

    try:
        client: AbstractContextManager[Any] = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(f"No Dask scheduler answers at '{address}': {error}") from None
    return client


@contextmanager
def model_data(file: str, formula: str, naming: Sequence[Any], values: Mapping[str, Any]) -> Iterator[Any]:
    """Only the columns that the formula and the options in `naming` use, unless saved rows or `.` need all."""
    from statreg.formula.terms import has_dot, parse_formula
    from statreg.models.entry import names_read

    only = not values["save_rows"] and not any(map(has_dot, parse_formula(formula).parts))
    names, reading = names_read(formula, *naming), given(values, READ_FLAGS)
    with dask_frame(file, values, reading) as frame:
        if frame is None:
            yield read_columns(file, names, reading, only=only)
        elif values.get("in_memory", True):
            yield frame[[name for name in frame.columns if name in names or not only]].compute()
        else:
            yield frame


def read_columns(
    file: str, names: Collection[str], reading: Mapping[str, Any], *, only: bool = True, needed: Sequence[str] = ()
) -> Any:
    """The file's columns of these `names`, in their spelling, and the others unless `only`."""
    from statreg.formula.scope import CONSTANTS
    from statreg.io.frames import as_frame
    from statreg.io.read import read

    options = dict(reading)
    if "sep" in options:
        options["sep"] = options["sep"].replace("\\t", "\t")
    if options.get("header") == 0:
        options["header"] = False
    return having(as_frame(read(file, columns=[*names, *CONSTANTS] if only else None, **options), names), needed, file)


def having(data: Any, names: Sequence[str], file: str) -> Any:
    from statreg.io.frames import known_columns

    for name in names:
        if name not in data.columns:
            raise DataError(f"'{file}' has no column '{name}'.{did_you_mean(name, known_columns(data))}")
    return data
