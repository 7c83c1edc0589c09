"""Correct digits on NIST's linear reference problems: python -m benchmarks.nist FOLDER.

The folder holds a CSV file for each problem, and certified.json with its terms and coefficients.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

import statreg as sr

if __name__ == "__main__":
    warnings.simplefilter("ignore", sr.StatregWarning)
    folder = Path(sys.argv[1])
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        terms = [term if term == "1" else f"I({term})" for term in problem["terms"]]
        fit = sr.lm(f"y ~ 0 + {' + '.join(terms)}", folder / f"{name}.csv")
        error = np.max(np.abs(fit.coef.to_numpy() / np.array(problem["coefficients"], dtype=float) - 1))
        print(f"{name:10}{-np.log10(max(error, 1e-15)):5.1f}")
