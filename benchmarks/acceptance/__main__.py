"""Run whole analyses on outside data: python -m benchmarks.acceptance DATA_FOLDER [NAME ...].

Each file here holds one data set's `run(folder)`, which yields figures. The exit status is 1 if any misses its target.
"""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks.__main__ import line

NAMES = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"figures"})


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.acceptance", description=__doc__)
    parser.add_argument(
        "folder", type=Path, metavar="DATA_FOLDER", help="holds the files that docs/acceptance.md lists"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    options = parser.parse_args(arguments)
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no analysis is called {min(unknown)!r}; choose from {', '.join(NAMES)}")
    verdicts = []
    for name in options.names or NAMES:
        print(f"\n{name}\n\n{line(['Figure', 'Value', 'Target', 'Result'])}\n{line(['---'] * 4)}")
        for figure in importlib.import_module(f"{__package__}.{name}").run(options.folder):
            print(line(figure.cells()), flush=True)
            verdicts.append(figure.met)
    print(f"\n{verdicts.count(True)} met, {verdicts.count(False)} missed")
    return int(False in verdicts)


if __name__ == "__main__":
    sys.exit(main())
