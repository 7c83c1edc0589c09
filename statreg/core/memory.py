"""Refuse an array that memory cannot hold, before the system ends the process for trying."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from statreg.core.errors import FitError

# Any machine holds this many bytes, so smaller requests do not ask.
ALWAYS_FITS = 2**27
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> float:
    """Bytes: the least of the machine's memory, its container's limit and the process's."""
    if sys.platform == "win32":
        # Windows promises no memory that it lacks, so there the allocation itself fails cleanly.
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min((limit for limit in limits if limit > 0), default=math.inf)


def require_columns(rows: int, width: int) -> None:
    """Before a dense matrix is built. Whatever takes it makes at least one copy."""
    if 16 * rows * width > ALWAYS_FITS:
        require_memory(2 * rows * width, f"{rows:,} rows by {width:,} columns", "Use fewer columns, or fewer rows.")


def require_square(width: int) -> None:
    """Before cross-products or a QR triangle. A fit's peak is about six matrices of that size."""
    if 48 * width**2 > ALWAYS_FITS:
        remedy = 'Use fewer, shorten a large factor with lump(), or absorb it as in "y ~ x | group".'
        require_memory(6 * width**2, f"The cross-products of {width:,} columns", remedy)


def require_memory(doubles: float, what: str, remedy: str) -> None:
    """`doubles` counts the working copies too."""
    if (needed := 8 * doubles) > ALWAYS_FITS and needed > (held := machine_memory()):
        raise FitError(
            f"{what} would need about {needed / 2**30:,.1f} GB of memory, and there is {held / 2**30:,.1f} GB. {remedy}"
        )
