"""The options of `read`, which settle what a file leaves ambiguous."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

from statreg.core.errors import OptionError
from statreg.core.options import one_of, whole_number


def folded(name: str) -> str:
    """A column's name with letter case, Unicode form and spacing set aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class ReadOptions:
    """The names in `columns` and `text` are kept folded."""

    columns: Collection[str] | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | bool | None = None
    dates: str | None = None
    na: Collection[str] | None = None
    text: Collection[str] = ()
    sheet: str | int | None = None
    empty_rows: bool = False
    # The file's other columns, as `wants` turns them down.
    unread: dict[str, None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, [None, ".", ","])
        one_of("dates", self.dates, [None, "dmy", "mdy", "ymd"])
        for name in ("columns", "na", "text"):
            value = getattr(self, name)
            if value is not None:
                items = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
                object.__setattr__(self, name, {str(item) if name == "na" else folded(str(item)) for item in items})
        if self.sep is not None and not (
            isinstance(self.sep, str) and len(self.sep.encode()) == 1 and self.sep not in '"\r\n'
        ):
            raise OptionError(f"sep must be one character, such as ';', not {self.sep!r}.")
        if self.header is not None and not isinstance(self.header, bool):
            whole_number("header, the row of the column names,", self.header)
        if self.encoding is not None:
            try:
                "x".encode(self.encoding)
            except (LookupError, TypeError):
                raise OptionError(f"encoding={self.encoding!r} is not a known text encoding.") from None

    def wants(self, name: str) -> bool:
        wanted = self.columns is None or folded(name) in self.columns
        if name and not wanted:
            self.unread[name] = None
        return wanted

    def keeps_as_text(self, name: str) -> bool:
        return folded(name) in self.text
