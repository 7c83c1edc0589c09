"""The fuzzer's first cases of each kind. tests/stress/fuzz.py runs the same ones for longer."""

import subprocess
import sys
from pathlib import Path

import pytest

import statreg as sr
from statreg.formula.functions import function_names
from tests.stress.calls import MODELS
from tests.stress.formulas import ATOMS
from tests.stress.frames import GROUP_FLAWS, NUMBER_FLAWS, TABLE_FLAWS, clean_frame
from tests.stress.outcomes import Judge
from tests.stress.targets import run_case

CASES = {"formulas": 400, "models": 40, "tables": 100, "options": 300, "read": 60, "load": 15, "command": 40}


@pytest.mark.parametrize("target", CASES)
def test_the_only_outcomes_are_a_result_or_our_error(target, tmp_path):
    judge = Judge()
    for seed in range(CASES[target]):
        run_case(target, seed, tmp_path, judge)
    assert judge.faults == []
    assert judge.results and judge.refusals


@pytest.mark.parametrize(("name", "formula", "options", "_"), MODELS)
def test_every_model_on_tiny_tables(name, formula, options, _):
    frame, judge = clean_frame(), Judge()
    formula = formula.format("z + g")
    assert judge("whole", getattr(sr, name), formula, frame, **options).nobs
    for rows in range(5):
        judge(f"{rows} rows", getattr(sr, name), formula, frame.head(rows), **options)
    assert judge.faults == []


def test_every_flaw_of_a_table():
    frame, judge = clean_frame(), Judge()
    flawed = [frame.assign(**{name: flaw(frame[name])}) for name in ("y", "x") for flaw in NUMBER_FLAWS.values()]
    flawed += [frame.assign(g=flaw(frame["g"])) for flaw in GROUP_FLAWS.values()]
    for number, table in enumerate([*flawed, *(flaw(frame) for flaw in TABLE_FLAWS.values())]):
        if fit := judge(f"fit {number}", sr.lm, "y ~ x + g", table):
            judge(f"summary {number}", repr, fit)
            assert len(judge(f"predict {number}", fit.predict, table)) == len(table)
    assert judge.faults == []


def test_every_formula_function():
    frame, judge = clean_frame(), Judge()
    for i, name in enumerate(function_names()):
        for arguments in ("x", "g", f"z, {ATOMS[i % len(ATOMS)]}"):
            judge(f"{name}({arguments})", sr.lm, f"y ~ {name}({arguments})", frame)
    assert judge.faults == []


@pytest.mark.skipif(sys.platform != "linux", reason="the script's cap on memory needs Linux")
def test_the_fuzzing_script_runs():
    command = [sys.executable, "-m", "tests.stress.fuzz", "formulas", "--seed", "1000", "--cases", "200"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "formulas: 200 cases" in done.stdout
