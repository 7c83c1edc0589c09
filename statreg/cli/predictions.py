"""A saved model's predictions for a file, as CSV with a line for each row."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import click
import pandas as pd

from statreg.cli import inputs
from statreg.cli.flags import given
from statreg.core.files import atomic_write
from statreg.tables.csv import frame_csv

_PARTITIONS_AT_ONCE = 8


def write_predictions(fit: Any, file: str, values: Mapping[str, Any]) -> None:
    options = {name: values[name] for name in ("interval", "level", "scale") if values[name] is not None}
    keep, reading, kinds = list(values["keep"]), given(values, inputs.READ_FLAGS), fit.encoder.memory.columns

    def predicted(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([rows[keep], fit.predict(rows, **options)], axis=1)

    with inputs.dask_frame(file, values, reading) as frame:
        if frame is None:
            # A column that was text when fitting stays text, whatever this file's few rows look like.
            text = [name for name in [*kinds, *keep] if kinds.get(name, "text") == "text"]
            reading |= {"text": [*reading.get("text", ()), *text], "empty_rows": True}
            rows = inputs.read_columns(file, [*kinds, *keep], reading, needed=keep)
            _write([predicted(rows)], values["output"])
        else:
            names = [name for name in frame.columns if name in kinds or name in keep] or list(frame.columns[:1])
            frame = inputs.having(frame, keep, file)[names]
            _write(
                [predicted(frame.compute())] if values["in_memory"] else _by_partition(frame, predicted),
                values["output"],
            )


def _by_partition(frame: Any, task: Any) -> Iterator[pd.DataFrame]:
    import dask

    from statreg.models.lazy import map_new_rows

    parts = map_new_rows(frame, task).to_delayed()
    for start in range(0, len(parts), _PARTITIONS_AT_ONCE):
        yield from dask.compute(*parts[start : start + _PARTITIONS_AT_ONCE])


def _write(tables: Iterable[pd.DataFrame], path: str | None) -> None:
    with nullcontext() if path is None else atomic_write(path) as stream:
        for i, table in enumerate(tables):
            text = frame_csv(table, header=i == 0).replace("\r\n", "\n")
            if stream is None:
                click.echo(text, nl=False)
            else:
                stream.write(text.encode(errors="replace"))
