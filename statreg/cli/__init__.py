"""The `statreg` command."""

import gc


def main() -> None:
    # Importing pandas and SciPy makes many objects and no garbage, and the collector would scan them again at exit.
    gc.set_threshold(200_000)
    try:
        from statreg.cli.commands import statreg

        statreg(prog_name="statreg")
    except KeyboardInterrupt:
        # Click words it the same way, once it is running.
        raise SystemExit("Aborted!") from None
    finally:
        gc.freeze()
