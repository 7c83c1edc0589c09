"""What a command prints and writes."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import click

import statreg as sr
from statreg.cli.flags import listed, number_or_words
from statreg.core.errors import OptionError, UnsupportedError

FORMATS = ("text", "json", "csv", "markdown", "latex", "html")
FORMAT_FLAGS: list[click.Parameter] = [
    click.Option(["--format"], type=click.Choice(FORMATS), help="[default: text]"),
    click.Option(["-o", "--output"], metavar="FILE", help="Write here, in the format of its ending; .docx too."),
]
FIT_FLAGS: list[click.Parameter] = [
    click.Option(["--level"], type=float, help="The level of confidence limits.  [default: 0.95]"),
    click.Option(["--exponentiate"], is_flag=True, help="Show odds or rate ratios."),
    click.Option(["--anova"], type=click.IntRange(1, 3), metavar="TYPE", help="Show tests of the terms: 1, 2 or 3."),
    click.Option(["--check"], is_flag=True, help="Show what is wrong with the fit."),
    click.Option(["--cv"], type=number_or_words, metavar="FOLDS", help="Cross-validate: a count, loo or a column."),
    click.Option(["--emmeans"], type=listed, metavar="COLUMN", help="Show marginal means."),
    click.Option(["--pairs"], is_flag=True, help="With --emmeans, show the pairwise contrasts."),
    click.Option(["--slopes"], type=listed, metavar="COLUMN", help="Show the average slope."),
    click.Option(["--by"], type=listed, metavar="COLUMN", help="With --emmeans or --slopes, split by this column."),
    click.Option(["--report"], metavar="FILE", help="Write an HTML report."),
    click.Option(["--save"], metavar="FILE", help="Save the model."),
    click.Option(["--save-rows"], is_flag=True, help="With --save, keep the training rows in the file."),
]


def columns_named(values: Mapping[str, Any]) -> list[Any]:
    return [values[name] for name in ("emmeans", "slopes", "by", "cv")]


def deliver(fit: Any, values: Mapping[str, Any]) -> None:
    """Write the files asked for, then show the summary or the one tool's result that takes its place."""
    tools = [name for name in ("anova", "check", "cv", "emmeans", "slopes") if _is_set(values[name])]
    if len(tools) > 1:
        raise OptionError(f"Ask for one of --{tools[0]} and --{tools[1]} at a time. --report gives them together.")
    for flag, needs in (("pairs", ["emmeans"]), ("by", ["emmeans", "slopes"]), ("save_rows", ["save"])):
        if values[flag] and not any(values[name] for name in needs):
            raise OptionError(f"--{flag.replace('_', '-')} goes with --{' or --'.join(needs)}.")
    if values["save"]:
        fit.save(values["save"], rows=values["save_rows"])
    if values["report"]:
        sr.report(fit, values["report"])
    options = {name: values[name] for name in ("level", "exponentiate") if _is_set(values[name])}
    if tools:
        write(_run_tool(tools[0], fit, values), values)
    elif _format(values) == "json":
        _emit(_as_json(_described(fit, options)), values["output"])
    elif _format(values) == "csv" and hasattr(fit, "tidy"):
        write(fit.tidy(**options), values)
    else:
        write(fit.summary(**options), values)
        if _format(values) == "text" and not values["output"]:
            click.get_current_context().obj.update(fit.notes)


def _is_set(value: Any) -> bool:
    """Zero counts, so that it is refused and not ignored."""
    return value is not None and value is not False


def _run_tool(tool: str, fit: Any, values: Mapping[str, Any]) -> Any:
    if tool == "anova":
        return sr.anova(fit, type=values["anova"])
    if tool == "check":
        return sr.check(fit)
    if tool == "cv":
        return sr.cv(fit, folds=values["cv"])
    options = {name: values[name] for name in ("by", "level") if _is_set(values[name])}
    effects = getattr(sr, tool)(fit, values[tool], **options)
    return effects.pairs() if values["pairs"] else effects


def model_table(paths: Sequence[str], values: Mapping[str, Any]) -> Any:
    stems = [Path(path).stem for path in paths]
    fits = dict(zip(stems if len(set(stems)) == len(stems) else paths, map(sr.load, paths), strict=True))
    options = {name: values[name] for name in ("stars", "exponentiate", "keep", "drop") if values[name]}
    return sr.table(fits, rename=dict(values["rename"]), show="limits" if values["limits"] else "auto", **options)


def write(result: Any, values: Mapping[str, Any]) -> None:
    """Any result or data frame, in the format asked for."""
    from statreg.tables.frames import frame_table

    name, path = _format(values), values["output"]
    if name == "json":
        _emit(_as_json(_records(result.tidy() if hasattr(result, "tidy") else result)), path)
        return
    if not hasattr(result, "as_summary"):
        result = result.summary() if hasattr(result, "summary") else frame_table(result)
    if path is None:
        click.echo(getattr(result, f"to_{name}")().replace("\r\n", "\n").rstrip("\n"))
    elif name is None:
        result.save(path)
    else:
        getattr(result, f"to_{name}")(path)


def beside(kept: Any, predictions: Any) -> Any:
    import pandas as pd

    return pd.concat([part.reset_index(drop=True) for part in (kept, predictions)], axis=1)


def write_predictions(tables: Iterable[Any], path: str | None) -> None:
    """One CSV from tables with the same columns, of which only one is held as text at a time."""
    from statreg.core.files import atomic_write
    from statreg.tables.csv import frame_csv

    with nullcontext() if path is None else atomic_write(path) as stream:
        for i, table in enumerate(tables):
            text = frame_csv(table).removeprefix(frame_csv(table[:0]) if i else "").replace("\r\n", "\n")
            if stream is None:
                click.echo(text, nl=False)
            else:
                stream.write(text.encode(errors="replace"))


def _format(values: Mapping[str, Any]) -> str | None:
    """None leaves the choice to the output file's ending."""
    if values["format"] or values["output"] is None:
        return str(values["format"] or "text")
    return {".json": "json", ".csv": "csv"}.get(Path(values["output"]).suffix.lower())


def _described(fit: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    # A learner's table of importances needs its rows, which a saved one lacks.
    with suppress(UnsupportedError):
        tables |= {"coefficients": _records(fit.tidy(**options))} if hasattr(fit, "tidy") else {}
    tables |= {name: _records(getattr(fit, name)()) for name in ("smooths", "diagnostics") if hasattr(fit, name)}
    return {
        "model": fit.title,
        "formula": fit.formula,
        **tables,
        "statistics": {name: _plain(value) for name, value in fit.glance().items()},
        "rows": dataclasses.asdict(fit.counts),
        "warnings": list(fit.notes),
    }


def _records(frame: Any) -> list[dict[str, Any]]:
    return [{str(name): _plain(value) for name, value in row.items()} for row in frame.to_dict("records")]


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


def _emit(text: str, path: str | None) -> None:
    from statreg.core.files import write_text

    if path is None:
        click.echo(text)
    else:
        write_text(path, text + "\n")
