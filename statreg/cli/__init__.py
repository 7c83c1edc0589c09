"""The `statreg` command."""

import gc


def main() -> None:
    # Importing pandas and SciPy makes many objects and no garbage, and the collector would scan them again at exit.
    gc.set_threshold(200_000)
    from statreg.cli.commands import statreg

    try:
        statreg(prog_name="statreg")
    finally:
        gc.freeze()
