"""The Python call and the versions that reproduce a fit."""

import dataclasses
import inspect
import json
import platform
import sys
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

import statreg
from statreg.io.frames import HIDDEN
from statreg.selection.metrics import choose_metric

_LIBRARIES = ("statreg", "numpy", "scipy", "pandas", "statsmodels", "scikit-learn", "matplotlib")
_WIDTH = 76
_TITLES = {"elastic_net": "elastic net", "pls": "partial least", "pcr": "principal"}


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for name in _LIBRARIES:
        try:
            found.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            continue
    return ", ".join(found)


def script(fit: Any) -> str:
    """Statements that lead from `data` to `fit`. An option that was an array or a function stands as its own name."""
    lines, data = ["import statreg as sr", ""], "data"
    # The p-values of chosen terms come from the search itself. Any other search leaves a fit that stands alone.
    repeated = fit.searched
    spec = fit.start if repeated else fit.spec
    if fit.chosen is not fit and not repeated:
        lines.append(f"# Chosen by {' '.join(fit.search.description.split())}")
    if hasattr(spec, "imputer"):
        lines.append(_call("imputed", statreg.mice, [data], _options(spec.imputer)))
        model = fit.parts[0].spec
        spec, data = model.with_options(formula=spec.formula), "imputed"
    elif fit.is_pooled:
        lines.append("# For each completed table, and then sr.pool(fits):")
    function, choice = _entry_point(spec, fit.title), spec.covariance
    covariance = {"vcov": choice.kind, "cluster": choice.cluster}
    further = {name: value for name, value in _changed(choice).items() if name not in ("kind", "cluster")}
    wanted = {name: value for name, value in covariance.items() if value is not None}
    # Lags and draws are given afterwards, and so is any covariance that the call itself does not take.
    later = wanted | further if further or wanted.keys() - inspect.signature(function).parameters.keys() else {}
    options = _options(spec) | ({} if later else covariance)
    lines.append(_call("fit", function, [_literal("formula", spec.formula), data], options))
    if later:
        lines.append(_statement("fit", "fit.with_vcov", [], later))
    if repeated:
        options = _options(fit.search)
        if options.get("metric") == choose_metric(None, fit.outcome).name:
            del options["metric"]
        lines.append(_call("fit", _entry_point(fit.search, ""), ["fit"], options) + ".fit")
    return "\n".join(lines)


def _call(target: str, function: Callable[..., Any], positional: list[str], options: Mapping[str, Any]) -> str:
    """With those options that the function takes and that differ from its defaults."""
    parameters = list(inspect.signature(function).parameters.values())[len(positional) :]
    given = {p.name: options[p.name] for p in parameters if p.name in options and _differs(options[p.name], p.default)}
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= given.pop(parameter.name, {})
    return _statement(target, f"sr.{function.__name__}", positional, given)


def _statement(target: str, function: str, positional: list[str], options: Mapping[str, Any]) -> str:
    arguments = [*positional, *(f"{name}={_literal(name, value)}" for name, value in options.items())]
    line = f"{target} = {function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{target} = {function}(", *(f"    {argument}," for argument in arguments), ")"])


def _entry_point(recipe: Any, title: str) -> Callable[..., Any]:
    """The public call in the recipe's own module. Where several share a recipe, the title tells them apart."""
    module = sys.modules[type(recipe).__module__]
    own = {
        name: value
        for name, value in vars(module).items()
        if name in dir(statreg) and inspect.isfunction(value) and value.__module__ == module.__name__
    }
    opening = title.casefold()
    return next((own[name] for name in own if opening.startswith(_TITLES.get(name, name))), next(iter(own.values())))


def _options(recipe: Any) -> dict[str, Any]:
    """The fields that were set, with those of the recipe's parts, such as a plan of folds, at the same level."""
    options = {name: value for name, value in _changed(recipe).items() if name != "covariance"}
    parts = [_options(value) for value in options.values() if dataclasses.is_dataclass(value)]
    return {name: value for part in parts for name, value in part.items()} | options


def _changed(recipe: Any) -> dict[str, Any]:
    values = {field: getattr(recipe, field.name) for field in dataclasses.fields(recipe)}
    return {field.name: value for field, value in values.items() if _differs(value, field.default)}


def _differs(value: Any, default: Any) -> bool:
    if isinstance(value, Mapping | tuple) and default in (None, ()):
        return bool(value)
    return value is not default and _literal("", value) != _literal("", default)


def _literal(name: str, value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        from_array = name != "formula" and HIDDEN.search(value)
        return name if from_array else json.dumps(" ".join(value.split("\n")).strip(), ensure_ascii=False)
    if isinstance(value, Mapping) and not all(isinstance(item, int | float | str | tuple) for item in value.values()):
        return name
    return " ".join(repr(value).split())
