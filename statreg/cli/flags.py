"""A model's flags, from its function's signature, so that the command and Python cannot drift apart."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from statreg.core.errors import OptionError
from statreg.core.files import as_path

_HELP = {
    "weights": 'An expression over the columns, such as "1 / sd^2".',
    "subset": 'The rows to use, such as "age >= 18".',
    "vcov": "HC0, HC1, HC2, HC3, HAC or bootstrap.",
    "cluster": 'The terms to cluster by, such as "firm + year".',
    "index": "The unit and time columns, as in firm,year.",
    "estimator": "A learner's short name, such as forest.",
}


class Command(click.Command):
    """Refuses a repeated option, of which click would silently keep the last, and a file that would be lost."""

    def invoke(self, ctx: click.Context) -> Any:
        values = ctx.params
        read = [values.get("file"), values.get("saved"), *values.get("models", ())]
        taken = {os.path.realpath(as_path(path)) for path in read if path}
        for flag in ("save", "report", "output"):
            if path := values.get(flag):
                if (place := os.path.realpath(as_path(path))) in taken and not place.startswith("/dev/"):
                    raise OptionError(f"--{flag} would write over '{path}', which this command also uses.")
                taken.add(place)
        return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(order).items():
            if count > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
                advice = _HELP.get(str(flag.name), "Where it takes a list, write that with commas.")
                raise click.UsageError(f"Give {flag.opts[-1]} only once. {advice}", ctx)
        return super().parse_args(ctx, args)


def flags_for(model: Callable[..., Any]) -> list[click.Parameter]:
    flags: list[click.Parameter] = []
    for name, parameter in list(inspect.signature(model).parameters.items())[2:]:
        spelt, default = f"--{name.replace('_', '-')}", parameter.default
        if parameter.kind == parameter.VAR_KEYWORD:
            text = "A further option of the model. May be repeated."
            flags.append(click.Option(["--set", "further"], nargs=2, multiple=True, metavar="NAME VALUE", help=text))
        elif isinstance(default, bool):
            flags.append(click.Option([f"{spelt}/--no-{spelt[2:]}", name], default=None))
        elif name != "context":
            required = default is parameter.empty
            shown = "" if required or default is None else f"[default: {default}]"
            kind = _PARSERS.get(name, number_or_words)
            text = f"{_HELP.get(name, '')}  {shown}".strip()
            flags.append(click.Option([spelt, name], type=kind, metavar="VALUE", required=required, help=text))
        if name == "vcov":
            flags.append(click.Option(["--lags"], type=click.IntRange(0), help="The lags of HAC or DK errors."))
    return flags


def given(values: Mapping[str, Any], flags: Sequence[click.Parameter]) -> dict[str, Any]:
    """The options among these flags that the user set."""
    options = {str(flag.name): values[str(flag.name)] for flag in flags if values[str(flag.name)] not in (None, ())}
    further = {name: number_or_words(text) for name, text in options.pop("further", ())}
    return options | further


def listed(text: str) -> str | list[str]:
    """Names with commas between. An expression keeps its own commas, as does a name in backticks."""
    if text.startswith("`") and text.endswith("`") and text.count("`") == 2 and "," in text:
        return text[1:-1]
    return text if "," not in text or "(" in text or "`" in text else [name.strip() for name in text.split(",")]


def number_or_words(text: str) -> Any:
    """A number, a word, or several of those with commas between."""
    if "," in text:
        return tuple(number_or_words(part.strip()) for part in text.split(","))
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


_PARSERS: dict[str, Callable[[str], Any]] = {"weights": str, "subset": str, "cluster": listed}
