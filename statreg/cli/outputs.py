"""What a command prints and writes."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import statreg as sr
from statreg.cli.flags import listed, number_or_words
from statreg.core.errors import OptionError, UnsupportedError
from statreg.core.files import write_text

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


def chosen_tool(values: Mapping[str, Any]) -> str | None:
    """The tool whose result takes the summary's place. Refuses any flag that would then have no effect."""
    tools = [name for name in ("anova", "check", "cv", "emmeans", "slopes") if _is_set(values[name])]
    if len(tools) > 1:
        raise OptionError(f"Ask for one of --{tools[0]} and --{tools[1]} at a time. --report gives them together.")
    for flag, needs in (("pairs", ["emmeans"]), ("by", ["emmeans", "slopes"]), ("save_rows", ["save"])):
        if values[flag] and not any(values[name] for name in needs):
            raise OptionError(f"--{flag.replace('_', '-')} goes with --{' or --'.join(needs)}.")
    if tools and values["exponentiate"]:
        raise OptionError(f"--exponentiate applies to the coefficients, and --{tools[0]} shows none.")
    if tools and _is_set(values["level"]) and not any(values[name] for name in ("emmeans", "slopes", "report")):
        raise OptionError(f"--level applies to confidence limits, and --{tools[0]} shows none.")
    return next(iter(tools), None)


def deliver(fit: Any, tool: str | None, values: Mapping[str, Any]) -> None:
    """Write the files asked for, then show the tool's result or else the summary."""
    if values["save"]:
        fit.save(values["save"], rows=values["save_rows"])
    if values["report"]:
        sr.report(fit, values["report"], **_set_among(values, "level"))
    options = _set_among(values, "level", "exponentiate")
    if tool is not None:
        write(_run_tool(tool, fit, values), values)
    elif _format(values) == "json":
        _write_json(_described(fit, options), values["output"])
    elif _format(values) == "csv" and hasattr(fit, "tidy"):
        write(fit.tidy(**options), values)
    else:
        write(fit.summary(**options), values)
        if _format(values) == "text" and not values["output"]:
            click.get_current_context().obj.update(fit.notes)


def _is_set(value: Any) -> bool:
    """Zero counts, so that it is refused and not ignored."""
    return value is not None and value is not False


def _set_among(values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: values[name] for name in names if _is_set(values[name])}


def _run_tool(tool: str, fit: Any, values: Mapping[str, Any]) -> Any:
    if tool == "anova":
        return sr.anova(fit, type=values["anova"])
    if tool == "check":
        return sr.check(fit)
    if tool == "cv":
        return sr.cv(fit, folds=values["cv"])
    effects = getattr(sr, tool)(fit, values[tool], **_set_among(values, "by", "level"))
    return effects.pairs() if values["pairs"] else effects


def model_table(paths: Sequence[str], values: Mapping[str, Any]) -> Any:
    fits: Any = list(map(sr.load, paths))
    # The headings are the files' names, or their paths where those tell them apart, or else numbers.
    for names in ([Path(path).stem for path in paths], paths):
        if len(set(names)) == len(names):
            fits = dict(zip(names, fits, strict=True))
            break
    options = {name: values[name] for name in ("stars", "exponentiate", "keep", "drop") if values[name]}
    return sr.table(fits, rename=dict(values["rename"]), show="limits" if values["limits"] else "auto", **options)


def write(result: Any, values: Mapping[str, Any]) -> None:
    """Any result or data frame, in the format asked for."""
    from statreg.tables.frames import frame_table

    name, path = _format(values), values["output"]
    if name == "json":
        _write_json(_records(result.tidy() if hasattr(result, "tidy") else result), path)
        return
    if not hasattr(result, "as_summary"):
        result = result.summary() if hasattr(result, "summary") else frame_table(result)
    if path is None:
        click.echo(getattr(result, f"to_{name}")().replace("\r\n", "\n").rstrip("\n"))
    elif name is None:
        result.save(path)
    else:
        getattr(result, f"to_{name}")(path)


def _format(values: Mapping[str, Any]) -> str | None:
    """None leaves the choice to the output file's ending."""
    if values["format"] or values["output"] is None:
        return str(values["format"] or "text")
    return {".json": "json", ".csv": "csv"}.get(Path(values["output"]).suffix.lower())


def _described(fit: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    if options and not hasattr(fit, "tidy"):
        raise OptionError(f"--{next(iter(options))} applies to coefficients, and this model has none.")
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


def _write_json(value: Any, path: str | None) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, default=str)
    if path is None:
        click.echo(text)
    else:
        write_text(path, text + "\n")
