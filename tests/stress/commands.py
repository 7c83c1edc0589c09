"""The command, with a sound formula and odd values for its flags."""

import click
from click.testing import CliRunner

import statreg as sr
from statreg.cli.commands import statreg
from tests.stress.calls import contract_fit, random_model
from tests.stress.frames import clean_frame

WORDS = [
    *("", "0", "1", "2", "-1", "0.5", "1e999", "nan", "9" * 30, "x", "g", "absent", "x +", "x=1", "1,2", "{}", "[1"),
    *("é", ".", "no/such/folder", "data.csv", "model"),
]


def invoke(words):
    """A refusal by the command counts as one of our errors."""
    result = CliRunner().invoke(statreg, words, catch_exceptions=False)
    if result.exit_code:
        raise sr.StatregError(result.stderr)


def command_case(rng, judge, folder):
    clean_frame().to_csv(folder / "data.csv", index=False)
    contract_fit("lm").save(folder / "model")
    name, formula, options = random_model(rng)
    words = [name, formula, "data.csv", *(["--family", options["family"]] if "family" in options else [])]
    words += ["--index", "unit", "--index", "time"] * (name == "panel") + ["--estimator", "svm"] * (name == "learner")
    others = [["predict", "model", "data.csv"], ["show", "model"], ["table", "model"], ["describe", "data.csv"]]
    words = rng.choice([words] * 4 + others)
    # A report is slow, and a scheduler's address would be dialled.
    flags = [
        flag
        for flag in statreg.get_command(None, words[0]).params
        if isinstance(flag, click.Option) and flag.name not in ("report", "scheduler")
    ]
    for flag in rng.sample(flags, rng.randint(1, 2)):
        values = rng.choices(getattr(flag.type, "choices", WORDS), k=0 if flag.is_flag else flag.nargs)
        words = [*words, flag.opts[0], *values]
    judge(f"statreg {words}", invoke, words)
