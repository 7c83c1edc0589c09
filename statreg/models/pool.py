"""Pool fits that the user made to completed tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from statreg.core.errors import FitError, OptionError, recording
from statreg.core.options import public
from statreg.core.protocols import require_fit
from statreg.models.pooled import PooledFit, pool_fits


@public
def pool(fits: Iterable[Any]) -> PooledFit:
    """Combine the fits of one model to several completed tables, by Rubin's rules.

    Where the fits learnt different knots or scaling, the later ones are refitted with the first's.
    """
    if not isinstance(fits, Iterable) or len(parts := list(fits)) < 2:
        raise OptionError("pool() takes a list of at least two fits, one for each completed table.")
    first: Any = require_fit(parts[0], "pool()")
    for part in parts:
        if require_fit(part, "pool()").is_pooled:
            raise OptionError("pool() takes one fit for each completed table, and this one is pooled already.")
        if part.encoder.terms.text != first.encoder.terms.text or not _same_model(part.spec, first.spec):
            raise FitError(
                f"The fits must be of one model, with the same terms and options, but '{first.formula}' "
                f"({first.title}) and '{part.formula}' ({part.title}) differ."
            )
    with recording(quiet=True):
        parts = [
            part
            if _equal(_learnt(part), _learnt(first))
            else part.spec.fit(part.rows("Pooling fits with different knots or scaling").data, like=first)
            for part in parts
        ]
    return pool_fits(parts)


def _learnt(fit: Any) -> tuple[Any, Any]:
    return fit.encoder.memory.state, getattr(fit.encoder, "smooths", None)


def _options(value: Any, but: Sequence[str] = ()) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value) if field.name not in but}


def _same_model(spec: Any, other: Any) -> bool:
    free = ("formula", "context", "estimator")
    return type(spec) is type(other) and _equal(_options(spec, free), _options(other, free))


def _equal(one: Any, other: Any) -> bool:
    """For plain data, arrays included."""
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    if type(one) is not type(other):
        return bool(np.ndim(one) == np.ndim(other) == 0 and one == other)
    if is_dataclass(one):
        return _equal(_options(one), _options(other))
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(_equal, one, other))
    return bool(one == other)
