"""Save a fit as one versioned file, and open it again. docs/saving.md describes the format."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from statreg import __version__
from statreg.core.errors import UnsupportedError, listing
from statreg.core.options import one_of, public
from statreg.formula.encoder import Encoder
from statreg.formula.parser import parse
from statreg.formula.syntax import Call, Node
from statreg.io.archive import DOCUMENT, ArchiveError, open_archive, read_member, write_archive
from statreg.models.saved_values import Packer, Unpacker, own_fields
from statreg.models.spec import ModelSpec

FORMAT = 1
# MIGRATIONS[n] turns the JSON document of format n into that of format n + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}


def save_fit(fit: Any, path: str | os.PathLike[str], *, rows: bool = False) -> None:
    if one_of("rows", rows, [False, True]) and not _holds_rows(fit):
        fit.rows("save(rows=True)")
    packer = Packer(_Sieve(rows))
    document = {"kind": "statreg model", "format": FORMAT, "statreg": __version__, "fit": packer.pack(fit)}
    write_archive(path, document, packer.members)


@public
def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `fit.save` wrote, in this or any earlier version of statreg. No code in the file is run.

    The fit predicts and prints as it did. Tools that need the training rows work if it was saved with `rows=True`.
    """
    with open_archive(path) as archive:
        document = json.loads(read_member(archive, DOCUMENT))
        if not isinstance(document, dict) or document.get("kind") != "statreg model":
            raise ArchiveError(f"'{path}' is not a saved statreg model. Make one with fit.save(path).")
        if document["format"] > FORMAT:
            raise ArchiveError(
                f"'{path}' is in format {document['format']}, which is newer than this version of statreg reads "
                f"(format {FORMAT}). Upgrade statreg to open it."
            )
        for number in range(document["format"], FORMAT):
            document = MIGRATIONS[number](document)
        fit = Unpacker(archive).unpack(document["fit"])
        # Parts that do not fit together should fail here, as the file's fault, and not in some later call.
        fit.summary()
        if not hasattr(fit, "predict"):
            raise ValueError("it holds no model")
        return fit


def _holds_rows(fit: Any) -> bool:
    return any(part.training is not None for part in (fit, *fit.parts))


class _Sieve:
    """What to keep of each dataclass: no rows unless asked, and of `context` only what the model reads.

    A fit's spec is packed before its encoder, so what the spec reads is known when the encoder comes.
    """

    def __init__(self, rows: bool) -> None:
        self.rows = rows
        self.modelled: set[str] = set()
        self.selecting: set[str] = set()

    def __call__(self, value: Any) -> dict[str, Any]:
        fields = own_fields(value)
        if isinstance(value, ModelSpec):
            texts = (value.formula, value.weights, value.covariance.cluster)
            self.modelled |= _words(parse(text) for text in texts if text)
            self.selecting |= _words([parse(value.subset)] if value.subset else [])
        fields.pop("partitions", None)
        if "context" in fields:
            fields["context"] = self._context(fields["context"])
        if not self.rows:
            if "training" in fields:
                fields["training"] = None
            if isinstance(value, Encoder):
                fields["memory"] = self._without_identifiers(value)
        return fields

    def _context(self, context: Any) -> dict[str, Any]:
        used = {name: value for name, value in context.items() if name in self.modelled or name in self.selecting}
        if functions := [name for name, value in used.items() if callable(value)]:
            raise UnsupportedError(
                f"This model calls {listing(functions)} from context=, and a saved model holds no code. "
                "Compute that column beforehand, or write it with the formula's own functions."
            )
        # A list that only chooses rows, as in subset="id %in% chosen", is a list of rows.
        return {
            name: value for name, value in used.items() if self.rows or name in self.modelled or np.ndim(value) == 0
        }

    def _without_identifiers(self, encoder: Encoder) -> Any:
        """A categorical that is only left out (`. - name`) or subset by would bring its levels along."""
        terms, memory = encoder.terms, encoder.memory
        needed = _words([*filter(None, [terms.response]), *terms.variables, *terms.offsets])
        idle = (_words(terms.removed) | (self.selecting - self.modelled)) - needed
        columns = {
            name: (kind[0], ()) if name in idle and isinstance(kind, tuple) else kind
            for name, kind in memory.columns.items()
        }
        return replace(memory, columns=columns)


def _words(nodes: Iterable[Node]) -> set[str]:
    """The names that these expressions read or call."""
    words = set()
    for node in nodes:
        words |= {*node.names(), *(part.function for part in node.walk() if isinstance(part, Call))}
    return words
