"""Numbers as people write them: either decimal mark, grouped digits, currency and percent signs."""

import re
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataError, DataWarning, warn

_CURRENCY = r"(?:US|AU|CA|R)?[$€£¥₹]|USD|EUR|GBP|CHF"
_SPACE = " \u00a0\u202f\u2009"
_GAPS = _SPACE + "'\u2019"
_SIGNS = re.compile(f"{_CURRENCY}|[%{_GAPS}()+\u2212-]")
_ONES = str.maketrans("23456789", "1" * 8)
_BARE = re.compile(r"[.,]?\d[\d.,]*([eE]\d+)?")


def _grammar(decimal: str, group: str) -> str:
    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GAPS}][0-9]{{3}})+|{indian}"
    return rf"^[-+]?(?:(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf(?:inity)?))$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def looks_numeric(cell: str) -> bool:
    """A loose test, for finding the header."""
    return bool(_BARE.fullmatch(cell.lstrip("-")) or _BARE.fullmatch(_SIGNS.sub("", cell.strip())))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove, by being a number under one and not the other."""
    proven = set()
    # Which digit it is does not matter, but for zero, and so few cells differ.
    for cell in set("\n".join(cells).translate(_ONES).split("\n")):
        if ("." in cell or "," in cell) and looks_numeric(cell):
            bare = _SIGNS.sub("", cell.strip())
            marks = [mark for mark, grammar in _GRAMMARS.items() if re.match(grammar, bare)]
            proven.update(marks if len(marks) == 1 else [])
    return proven


def parse_numbers(name: str, cells: pa.Array, given: str | None, usual: Callable[[str], str | None]) -> pa.Array | None:
    """Trimmed cells as numbers, or None if they are not all numbers or are codes.

    `given` is the decimal mark that the user named, and `usual` finds the one that the rest of the file uses.
    """
    if pc.string_is_ascii(cells).false_count and _any(cells, "[\uff10-\uff19]"):
        cells = pc.utf8_normalize(cells, "NFKC")
    if not all(looks_numeric(cell) or "inf" in cell.lower() for cell in cells.drop_null()[:10].to_pylist()):
        return None
    if _any(cells, r"^0[0-9]+$|^[0-9]{20,}$"):
        return None
    percent = pc.match_substring(cells, "%")
    if _any(cells, rf"[^-+0-9.,eE{_GAPS}]|-$"):
        cells = _without_symbols(cells)
    marks = [given] if given else _GRAMMARS
    fitting = [mark for mark in marks if not pc.match_substring_regex(cells, _GRAMMARS[mark]).false_count]
    if not fitting:
        return None
    mark = fitting[0]
    if len(fitting) == 2 and _any(cells, "[.,]"):
        mark = usual("," if _any(cells, ",") else ".") or _settle_mark(name, cells)
    plain = pc.replace_substring_regex(cells, rf"^\+|[{',' if mark == '.' else '.'}{_GAPS}]", "")
    plain = pc.replace_substring(plain, ",", ".") if mark == "," else plain
    if percent.true_count:
        if not pc.all(pc.or_(percent, pc.match_substring_regex(plain, r"^[0.]+$"))).as_py():
            raise DataError(f"'{name}' mixes percentages with plain numbers. Mend it, or keep it as text with text=.")
        warn(f"'{name}' holds percentages, which were read as fractions: 12.5% is 0.125.", DataWarning)
        # Moving the exponent gives the double nearest to the decimal; dividing by 100 may not.
        return pc.cast(pc.replace_substring_regex(plain, r"^([^eE]*[0-9.])$", r"\1e-2"), pa.float64())
    if _any(plain, r"[^-0-9]"):
        return pc.cast(plain, pa.float64())
    try:
        return pc.cast(plain, pa.int64())
    except pa.ArrowInvalid:
        return None


def _without_symbols(cells: pa.Array) -> pa.Array:
    currencies = pc.unique(pc.struct_field(pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})"), "sign")).drop_null()
    if len(currencies) > 1:
        return cells
    cells = pc.replace_substring_regex(cells, f"[{_SPACE}]*(?:{_CURRENCY}|%)[{_SPACE}]*", "")
    # Accountants put a negative amount in brackets, and some ledgers put the sign last.
    cells = pc.replace_substring_regex(cells, r"^(.*[.,][0-9]{2,})-$", r"-\1")
    return pc.replace_substring_regex(pc.replace_substring(cells, "\u2212", "-"), r"^\((.*)\)$", r"-\1")


def _settle_mark(name: str, cells: pa.Array) -> str:
    """Every value with a mark reads like 1,234 or 1.234."""
    example = cells.filter(pc.match_substring_regex(cells, "[.,]"))[0].as_py()
    # Decimals padded with zeros would be padded in every row, so beside bare numbers these are thousands.
    if _any(cells, r"[.,][0-9]{2}0$") and _any(cells, r"^-?[1-9][0-9]*$"):
        return "," if "." in example else "."
    raise DataError(
        f'in \'{name}\', {example} may have a decimal mark or a thousands separator. Pass decimal="." or decimal=",".'
    )


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(cells, pattern).true_count)
