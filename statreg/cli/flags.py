"""A model's flags, from its function's signature, so that the command and Python cannot drift apart."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

_HELP = {
    "weights": 'An expression over the columns, such as "1 / sd^2".',
    "subset": 'The rows to use, such as "age >= 18".',
    "vcov": "HC0, HC1, HC2, HC3, HAC or bootstrap.",
    "cluster": 'The terms to cluster by, such as "firm + year".',
    "index": "The unit and time columns, as in firm,year.",
    "estimator": "A learner's short name, such as forest.",
}
_EXPRESSIONS = ("weights", "subset", "cluster")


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
            kind = str if name in _EXPRESSIONS else _value
            text = f"{_HELP.get(name, '')}  {shown}".strip()
            flags.append(click.Option([spelt, name], type=kind, metavar="VALUE", required=required, help=text))
    return flags


def given(values: Mapping[str, Any], flags: Sequence[click.Parameter]) -> dict[str, Any]:
    """The options among these flags that the user set."""
    options = {str(flag.name): values[str(flag.name)] for flag in flags if values[str(flag.name)] not in (None, ())}
    further = {name: _value(text) for name, text in options.pop("further", ())}
    return options | further


def _value(text: str) -> Any:
    """A number, a word, or several of those with commas between."""
    if "," in text:
        return tuple(_value(part.strip()) for part in text.split(","))
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)
