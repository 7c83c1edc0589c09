"""Run the benchmarks: python -m benchmarks [AREA ...]. An area is a file in benchmarks/jobs with a list JOBS."""

import argparse
import importlib
import re
import sys
from pathlib import Path

from benchmarks.harness import HEADER, run

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"


def line(cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def write_rows(area, rows):
    """Replace these jobs' rows in the area's table on the performance page."""
    before, opening, rest = PAGE.read_text("utf-8").partition(f"<!-- {area} -->\n")
    table, closing, after = rest.partition("<!-- end -->")
    known = {row.split(" | ")[0]: row for row in [*table.strip().splitlines()[2:], *rows]}
    names = [line([job.name]).removesuffix(" |") for job in importlib.import_module(f"benchmarks.jobs.{area}").JOBS]
    lines = [line(HEADER), line(["---"] * len(HEADER)), *(known[name] for name in names if name in known)]
    PAGE.write_text(before + opening + "\n" + "\n".join(lines) + "\n\n" + closing + after, "utf-8")


def main():
    areas = sorted(path.stem for path in (HERE / "jobs").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(areas))
    parser.add_argument("-k", default="", metavar="PATTERN", help="only jobs whose name matches")
    parser.add_argument("--all", action="store_true", help="run the slow peers too, and wait for every peer")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--write", action="store_true", help="put the results in docs/performance.md")
    options = parser.parse_args()
    differ = False
    for area in options.areas or areas:
        print(f"\n{area}\n\n{line(HEADER)}\n{line(['---'] * len(HEADER))}")
        for job in importlib.import_module(f"benchmarks.jobs.{area}").JOBS:
            if re.search(options.k, job.name):
                row = line(run(job, slow=options.all, alone=options.alone))
                print(row, flush=True)
                differ |= "DIFFER" in row
                if options.write:
                    write_rows(area, [row])
    return int(differ)


if __name__ == "__main__":
    sys.exit(main())
