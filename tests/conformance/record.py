"""Run the R side of the named areas and store the answers."""

import json
import subprocess
import sys

from tests.conformance.suite import FOLDER, cases


def record(area):
    def text(value):
        return json.dumps(str(value), ensure_ascii=False)

    script = [f"source({text(FOLDER / 'prelude.R')})", "out <- list(R = versions())"]
    for name, case in cases(area).items():
        if "r" in case:
            path = FOLDER / "data" / f"{case['data']}.csv"
            script.append(f"out[[{text(name)}]] <- run({text(name)}, {text(path)}, {text(case['r'])})")
    script.append(f"save_json(out, {text(FOLDER / 'expected' / (area + '.json'))})")
    subprocess.run(["Rscript", "-"], input="\n".join(script), encoding="utf-8", check=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
