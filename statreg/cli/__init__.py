"""The `statreg` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    status = 1

    # Unloading pandas and SciPy would be a tenth of a small job. Registered first, this runs after all other clean-up.
    @atexit.register
    def leave() -> None:
        sys.stdout.flush()
        os._exit(status)

    # Importing them makes many objects and no garbage.
    gc.set_threshold(200_000)
    try:
        import numpy as np

        from statreg.cli.commands import statreg

        # SciPy's `from numpy import *` would spend another tenth on NumPy's Fortran parser and test tools.
        np.__all__[:] = [name for name in np.__all__ if name not in ("f2py", "testing")]
        statreg(prog_name="statreg")
    except KeyboardInterrupt:
        # Click words it the same way, once it is running.
        raise SystemExit("Aborted!") from None
    except SystemExit as stop:
        status = int(stop.code or 0)
        raise
