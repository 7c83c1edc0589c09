"""Dates as people write them. Day and month are told apart by the values, or not at all."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from statreg.core.errors import DataError, DataWarning, listing, warn

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: i for i, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])} | {"sept": 9}
_PART = r"[0-9]{1,4}|(?i:" + "|".join(_MONTH_NUMBERS) + ")"
_DATE = (
    rf"^(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<first>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/]|\.? |\.)"
    rf"(?P<second>{_PART})(?:st|nd|rd|th)?(?:[-/]|[.,]? |\.)(?P<third>[0-9]{{1,4}})"
    r"(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<seconds>[0-9]{2}(?:\.[0-9]+)?))? ?"
    r"(?P<half>(?i:[ap]m))?(?P<zone>Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_PATTERN = re.compile(_DATE)
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def looks_like_date(cell: str) -> bool:
    match = _PATTERN.match(cell)
    if match is None:
        return False
    parts = match["first"], match["second"], match["third"]
    if not (parts[0].isdigit() and parts[1].isdigit()):
        return len(parts[2]) in (2, 4) or len(parts[0]) == 4
    # 1.2.10 is a version and 1 2 10 a list, unless there is a full year.
    full_year = 4 in (len(parts[0]), len(parts[2]))
    return match["mark"] != " " and (full_year or (len(parts[2]) == 2 and (match["mark"] != "." or len(cell) >= 8)))


def date_orders(cells: Iterable[str]) -> set[str]:
    """The orders of day and month that these cells prove."""
    proven = set()
    for match in filter(None, map(_PATTERN.match, cells)):
        if match["first"].isdigit() and match["second"].isdigit() and len(match["third"]) == 4:
            first, second = int(match["first"]), int(match["second"])
            proven.update(["dmy"] if 31 >= first > 12 >= second else ["mdy"] if 31 >= second > 12 >= first else [])
    return proven


def parse_dates(name: str, cells: pa.Array, given: str | None, usual: Callable[[], str | None]) -> pa.Array | None:
    """Trimmed cells as timestamps, or None if they are not dates.

    `given` is the order that the user named, and `usual` finds the one that the rest of the file uses.
    """
    sample = cells.drop_null()[:15].to_pylist()
    if 2 * sum(map(looks_like_date, sample)) <= len(sample):
        return None
    with suppress(pa.ArrowInvalid):
        # A failing cast is slow, so the first cells are tried alone.
        cells[:15].cast(pa.timestamp("us"))
        return cells.cast(pa.timestamp("us"))
    parts = pc.extract_regex(cells, _DATE)
    fields = {key: pc.struct_field(parts, key) for key in _PATTERN.groupindex}
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    readings = _readings(fields, [given] if given else _WORDS)
    failures = {key: np.isnat(days) & present for key, days in readings.items()}
    valid = [key for key in readings if not failures[key].any()]
    if not valid:
        odd = cells.filter(min(failures.values(), key=np.count_nonzero)).to_pylist()
        warn(
            f"'{name}' holds dates, but stays text because of {listing(odd, 3)}. If that means missing, pass na=.",
            DataWarning,
        )
        return None
    days = readings[valid[0] if len(valid) == 1 else _settle_order(name, cells, fields, readings, valid, usual())]
    stamps = days.astype("datetime64[us]") + _time_of_day(fields)
    zones = pc.unique(fields["zone"]).drop_null().to_pylist()
    if len(zones) > 1:
        offsets = [
            pd.Timestamp(f"2000-01-01T00:00{zone.replace('UTC', 'Z')}").utcoffset() or pd.Timedelta(0) for zone in zones
        ]
        stamps -= np.array(offsets, dtype="timedelta64[us]")[
            pc.index_in(fields["zone"], pa.array(zones, cells.type)).fill_null(0)
        ]
        warn(f"'{name}' has several time zones, so its times were read in UTC.", DataWarning)
    return pa.array(stamps, mask=np.isnat(stamps))


def _number(field: pa.Array, blank: float = np.nan) -> np.ndarray:
    digits = pc.if_else(pc.ascii_is_decimal(pc.utf8_slice_codeunits(field, 0, 1)), field, None)
    return np.asarray(pc.cast(digits, pa.float64()).fill_null(blank))


def _readings(fields: dict[str, pa.Array], orders: Iterable[str]) -> dict[str, np.ndarray]:
    """The days under each order, NaT where that makes no date."""
    texts = [fields[key] for key in ("first", "second", "third")]
    numbers = np.array([_number(text) for text in texts])
    lengths = np.array([np.asarray(pc.utf8_length(text).fill_null(0)) for text in texts])
    named = np.isnan(numbers[:2])
    for i in (0, 1):
        spelt = pc.index_in(pc.ascii_lower(texts[i].filter(named[i])), pa.array(_MONTH_NUMBERS, texts[i].type))
        numbers[i, named[i]] = np.asarray(pa.array(_MONTH_NUMBERS.values()).take(spelt))
    return {order: _days(numbers, lengths, named, order) for order in orders}


def _days(numbers: np.ndarray, lengths: np.ndarray, named: np.ndarray, order: str) -> np.ndarray:
    """A leading full year or month name overrides the order."""
    short_first = lengths[0] != 4
    month_first = named[0] | (short_first & ~named[1] & (order == "mdy"))
    year_first = ~named[0] & (~short_first | (order == "ymd")) & ~(named[1] & (lengths[2] == 4))
    year, digits = np.where(year_first, numbers[0], numbers[2]), np.where(year_first, lengths[0], lengths[2])
    month = np.where(month_first, numbers[0], numbers[1])
    day = np.where(year_first, numbers[2], np.where(month_first, numbers[1], numbers[0]))
    # As in POSIX and R, 69 is 1969 and 68 is 2068.
    year = np.where(digits == 2, year + np.where(year < 69, 2000, 1900), np.where(digits == 4, year, np.nan))
    start = np.datetime64("1970-01") + ((year - 1970) * 12 + month - 1).astype("timedelta64[M]")
    days = start.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    sound = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == start)
    return np.where(sound, days, np.datetime64("NaT", "D"))


def _settle_order(
    name: str,
    cells: pa.Array,
    fields: dict[str, pa.Array],
    readings: dict[str, np.ndarray],
    valid: list[str],
    usual: str | None,
) -> str:
    if usual in valid:
        return str(usual)
    spans = {key: np.nanmax(readings[key]) - np.nanmin(readings[key]) for key in valid}
    # A two-digit year rarely comes first. It stays in question only if that reading packs the dates much closer.
    if "ymd" in valid and 2 * spans["ymd"] >= min(spans[key] for key in valid if key != "ymd"):
        valid = [key for key in valid if key != "ymd"]
    if valid == ["dmy", "mdy"] and pc.all(pc.starts_with(fields["mark"], ".")).as_py():
        return "dmy"
    first, last = readings[valid[0]], readings[valid[-1]]
    differing = np.flatnonzero((first != last) & ~np.isnat(first))
    if not len(differing):
        return valid[0]
    row = int(differing[0])
    choices = " or ".join(f'dates="{key}" ({_WORDS[key]})' for key in valid)
    raise DataError(
        f"in '{name}', {cells[row]} may be {first[row]} or {last[row]}, and no date settles it. Pass {choices}."
    )


def _time_of_day(fields: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, seconds = (_number(fields[key], 0.0) for key in ("hour", "minute", "seconds"))
    half = np.asarray(pc.utf8_lower(fields["half"]).fill_null(""))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    return np.asarray(np.round(((hour * 60 + minute) * 60 + seconds) * 1e6).astype("timedelta64[us]"))
