"""A text file's bytes, unpacked and in UTF-8."""

import bz2
import codecs
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from statreg.core.errors import DataError, listing

MAX_UNPACKED_BYTES = 16 * 2**30


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise DataError(f"it must hold one file, and has {listing(names) or 'none'}. Unpack the one to read.")
        return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def utf8_contents(path: Path, encoding: str | None) -> pa.Buffer:
    """Without a byte-order mark. A plain file that needs no conversion is mapped, and not copied."""
    content = _file_bytes(path)
    if encoding is not None or not _is_utf8(content):
        content = pa.py_buffer(_decoded(content.to_pybytes(), encoding).encode())
    return content[3:] if content[:3].to_pybytes() == codecs.BOM_UTF8 else content


def _file_bytes(path: Path) -> pa.Buffer:
    unpack = UNPACKERS.get(path.suffix.lower())
    if unpack is None:
        # A pipe cannot be mapped.
        return pa.memory_map(str(path)).read_buffer() if path.is_file() else pa.py_buffer(path.read_bytes())
    content = bytearray()
    with unpack(path) as stream:
        while part := stream.read(2**20):
            content += part
            if len(content) > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"it unpacks to over {MAX_UNPACKED_BYTES // 2**30} GB. Convert it to Parquet and use Dask."
                )
    return pa.py_buffer(content)


def _is_utf8(content: pa.Buffer) -> bool:
    ends = pa.py_buffer(np.array([0, content.size], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, content).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _decoded(content: bytes, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    if encoding is not None:
        return content.decode(encoding)
    match = from_bytes(content, cp_isolation=["utf_16", "cp1252"], threshold=10, preemptive_behaviour=False).best()
    if match is None:
        raise DataError("it is not text in UTF-8, UTF-16 or Windows-1252. If it is text, pass encoding=.")
    return str(match)
