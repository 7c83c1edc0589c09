"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from statreg.core.errors import DataError, OptionError


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise OptionError(f"path must be a file's name, not a {type(path).__name__}.")
    # Path.expanduser fails on a name such as Excel's "~$book.xlsx".
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream that replaces `path` once the block has ended well. A link is followed, and stays a link."""
    given = as_path(path)
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device must be written to, not replaced. A folder fails here.
            with given.open("wb") as stream:
                yield stream
            return
        target = given.resolve()
        draft = target.with_name(f".statreg-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise DataError(f"Cannot write '{path}': {cause}.") from None


def write_text(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode(encoding, errors="replace"))
