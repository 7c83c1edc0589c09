"""What can be fuzzed. A case is drawn from its seed alone."""

import contextlib
import random
from pathlib import Path

from tests.stress.calls import model_case, option_case, table_case
from tests.stress.commands import command_case
from tests.stress.files import load_case, read_case
from tests.stress.formulas import formula_case
from tests.stress.outcomes import Judge

TARGETS = {
    "formulas": formula_case,
    "models": model_case,
    "tables": table_case,
    "options": option_case,
    "read": read_case,
    "load": load_case,
    "command": command_case,
}


def run_case(target, seed, folder, judge=None):
    judge = judge or Judge()
    with contextlib.chdir(folder):
        TARGETS[target](random.Random(seed), judge, Path(folder))
    return judge
