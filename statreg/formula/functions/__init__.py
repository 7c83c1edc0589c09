"""The functions of the formula language. Each module here registers its own, and imports heavy libraries late."""

import importlib
import pkgutil
from functools import cache

from statreg.formula.registry import FUNCTIONS, Function


@cache
def _registry() -> dict[str, Function]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return FUNCTIONS


def find_function(name: str) -> Function | None:
    return _registry().get(name.replace("numpy.", "np.", 1))


def function_names() -> list[str]:
    return list(_registry())
