"""The container of a saved model: a zip of one JSON document and the binary members that it names."""

import io
import json
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from statreg.core.arrays import Array
from statreg.core.errors import DataError, UnsupportedError
from statreg.core.files import as_path, atomic_write

DOCUMENT = "model.json"
MAX_DOCUMENT_BYTES = 2**28
MAX_MEMBERS = 100_000
# statreg writes its members uncompressed, but another tool may have packed them again.
MAX_EXPANSION = 20
_ARRAY_KINDS = "biufcUMm"


class ArchiveError(DataError):
    """A file that is not a sound saved model."""


def write_archive(path: str | os.PathLike[str], document: Any, members: Mapping[str, Array | bytes]) -> None:
    """The same model always gives the same bytes: members carry no time."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > MAX_DOCUMENT_BYTES or len(members) >= MAX_MEMBERS:
        raise UnsupportedError(f"This model is too large to save. {_limits()}")
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {DOCUMENT: text, **members}.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=_size(content) > 2**30) as member:
                if isinstance(content, bytes):
                    member.write(content)
                else:
                    np.lib.format.write_array(member, content, version=(1, 0), allow_pickle=False)


def _size(content: Array | bytes) -> int:
    return len(content) if isinstance(content, bytes) else content.nbytes


def is_storable(array: Array) -> bool:
    return array.dtype.kind in _ARRAY_KINDS


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong inside the block is laid to the file."""
    file = as_path(path)
    try:
        if not file.is_file():
            raise ArchiveError(f"There is no file '{path}'.")
        with file.open("rb") as stream:
            if stream.read(2) != b"PK":
                raise ArchiveError(f"'{path}' is not a saved statreg model. Make one with fit.save(path).")
            with zipfile.ZipFile(stream) as archive:
                refuse_oversized(archive, file.stat().st_size, f"'{path}'")
                if DOCUMENT not in archive.namelist():
                    raise ArchiveError(f"'{path}' is not a saved statreg model, or is damaged: it has no {DOCUMENT}.")
                yield archive
    except PermissionError:
        raise ArchiveError(f"Cannot read '{path}': permission denied.") from None
    except Exception as error:
        if isinstance(error, ArchiveError | UnsupportedError):
            raise
        raise ArchiveError(
            f"'{path}' is damaged or truncated ({str(error)[:200] or type(error).__name__}). "
            "Copy it or save the model again."
        ) from None


def refuse_oversized(archive: zipfile.ZipFile, size: int, name: str) -> None:
    """Judge by the directory alone, so that memory stays in proportion to the file."""
    members = archive.infolist()
    if (
        len(members) > MAX_MEMBERS
        or sum(member.file_size for member in members) > MAX_EXPANSION * size + 2**24
        or any(member.filename == DOCUMENT and member.file_size > MAX_DOCUMENT_BYTES for member in members)
        or any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members)
    ):
        raise ArchiveError(f"{name} is damaged, or unpacks to more than a saved model may. {_limits()}")


def _limits() -> str:
    return (
        f"The limits are {MAX_DOCUMENT_BYTES >> 20} MB of JSON, {MAX_MEMBERS:,} arrays, "
        f"and {MAX_EXPANSION} times the file's size."
    )


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the directory declares is ever unpacked, and the checksum is tested."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def array_from_bytes(content: bytes) -> Array:
    """Unlike `np.load`, this allocates nothing on the word of the header."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    # NumPy warns as it mends a header that statreg would never have written.
    with warnings.catch_warnings(action="error"):
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"an array holds {dtype}")
    flat = np.frombuffer(content, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if fortran else "C")


def frame_to_bytes(frame: pd.DataFrame) -> bytes:
    """Arrow's stream format. The index's levels and then the columns go by position, since names may repeat."""
    levels = (frame.index.get_level_values(i).array for i in range(frame.index.nlevels))
    arrays = [*levels, *(column.array for _, column in frame.items())]
    try:
        plain = pd.DataFrame({str(j): _storable(pd.Series(array)) for j, array in enumerate(arrays)}, copy=False)
        table = pa.Table.from_pandas(plain, preserve_index=False, nthreads=1)
        # A type that Arrow writes but cannot read back must fail now.
        table.slice(0, 1).to_pandas()
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UnsupportedError(f"These rows cannot be saved ({error}). Save the model without rows=True.") from None
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _storable(column: pd.Series) -> pd.Series:
    """What Arrow cannot keep becomes what a model reads it as: mixed objects and intervals become their text."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "index_type"):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        if levels.dtype.kind in "OM":
            return column.cat.rename_categories(
                levels.tz_localize(None) if levels.dtype.kind == "M" else list(map(str, levels))
            )
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "Oc":
        try:
            pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            return column.astype("str")
    return column


def frame_from_bytes(content: bytes, columns: Any, index_names: Any) -> pd.DataFrame:
    table = pa.ipc.open_stream(content).read_all()
    table.validate(full=True)
    frame = table.to_pandas().set_index([str(j) for j in range(len(index_names))])
    return frame.set_axis(pd.Index(columns), axis=1).rename_axis(index=list(index_names))
