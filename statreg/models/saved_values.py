"""Between Python values and JSON. A JSON array is a tuple, and a JSON object says what it is by its first key."""

import dataclasses
import importlib
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.formula.parser import parse
from statreg.formula.syntax import Node
from statreg.io import archive
from statreg.io.estimators import estimator_from_bytes, estimator_to_bytes
from statreg.models.saved_types import TYPES

_TAGS = {place: tag for tag, place in TYPES.items()}
_SCALARS = (str, int, bool, type(None))


def own_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


class Packer:
    """`fields_of` says what to keep of each dataclass. Binary values gather in `members`, each once."""

    def __init__(self, fields_of: Callable[[Any], dict[str, Any]] = own_fields) -> None:
        self.fields_of = fields_of
        self.members: dict[str, Array | bytes] = {}
        # Each value is held beside its name, so that its id cannot pass to another.
        self._named: dict[int, tuple[str, Any]] = {}

    def pack(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, float | np.floating):
            return float(value) if math.isfinite(value) else {"float": str(float(value))}
        if isinstance(value, np.integer | np.bool_ | np.str_):
            return value.item()
        if isinstance(value, tuple | range):
            return [self.pack(item) for item in value]
        if isinstance(value, list):
            return {"list": self.pack(tuple(value))}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.pack(item) for key, item in value.items()}}
            return {"pairs": self.pack(tuple(value.items()))}
        if isinstance(value, Node):
            return {"expression": value.text}
        if isinstance(value, np.ndarray) and archive.is_storable(value):
            return {"array": self._member(value, "npy", lambda array: array)}
        if isinstance(value, np.ndarray) and value.ndim == 1:
            return {"objects": self.pack(tuple(value))}
        if isinstance(value, pd.DataFrame):
            member = self._member(value, "arrow", archive.frame_to_bytes)
            return {"table": member, "columns": self.pack(tuple(value)), "index": self.pack(tuple(value.index.names))}
        place = f"{type(value).__module__}:{type(value).__qualname__}"
        if place in _TAGS:
            fields = self.fields_of(value)
            return {"type": _TAGS[place], "fields": {name: self.pack(item) for name, item in fields.items()}}
        if hasattr(value, "get_params"):
            return {"estimator": self._member(value, "skops", estimator_to_bytes)}
        raise UnsupportedError(f"This model cannot be saved: it holds a {place}, which is not plain data.")

    def _member(self, value: Any, extension: str, convert: Callable[[Any], Array | bytes]) -> str:
        if id(value) not in self._named:
            name = f"{len(self.members)}.{extension}"
            self.members[name], self._named[id(value)] = convert(value), (name, value)
        return self._named[id(value)][0]


class Unpacker:
    """Builds only the types in `TYPES`: a file names a tag, and never a module or a function."""

    def __init__(self, source: zipfile.ZipFile) -> None:
        self._source = source
        self._members: dict[str, Any] = {}

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return tuple([item if type(item) is str else self.unpack(item) for item in packed])
        if not isinstance(packed, dict):
            return packed
        match packed:
            case {"type": str(tag), "fields": dict(fields)}:
                return _saved_type(tag)(**{name: self.unpack(item) for name, item in fields.items()})
            case {"expression": str(text)}:
                return parse(text)
            case {"dict": dict(items)}:
                return {key: self.unpack(item) for key, item in items.items()}
            case {"array": str(name)}:
                return self._member(name, archive.array_from_bytes)
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"list": list(items)}:
                return list(self.unpack(items))
            case {"pairs": list(items)}:
                return dict(self.unpack(items))
            case {"objects": list(items)}:
                return np.fromiter(self.unpack(items), object, len(items))
            case {"table": str(name), "columns": columns, "index": index}:
                labels = self.unpack(columns), self.unpack(index)
                return self._member(name, lambda content: archive.frame_from_bytes(content, *labels))
            case {"estimator": str(name)}:
                return self._member(name, estimator_from_bytes)
        raise ValueError(f"a value has the unknown keys {list(packed)[:3]}")

    def _member(self, name: str, convert: Callable[[bytes], Any]) -> Any:
        if name not in self._members:
            self._members[name] = convert(archive.read_member(self._source, name))
        return self._members[name]


def _saved_type(tag: str) -> Any:
    if tag not in TYPES:
        raise ValueError(f"it holds the unknown type '{tag}'")
    module, _, name = TYPES[tag].partition(":")
    return getattr(importlib.import_module(module), name)
