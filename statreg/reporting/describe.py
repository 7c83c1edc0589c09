"""The descriptive "Table 1"."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, OptionError, did_you_mean
from statreg.core.numbers import format_p
from statreg.core.options import public, whole_number
from statreg.core.parallel import SPAN_ROWS, in_threads
from statreg.formula.columns import as_factor, factor_from_series, from_series, to_datetimes
from statreg.formula.values import Dates, Factor, as_numbers, label
from statreg.io.frames import as_frame, visible_columns
from statreg.tables.frames import rounded
from statreg.tables.table import Table

MOST_GROUPS = 30
# Text with more values than this is free text or an identifier, which a table should not list.
MOST_LEVELS = 30


class _Line(NamedTuple):
    """A row of the table, and each of its figures for each column."""

    label: str
    cells: list[str]
    figures: dict[str, Sequence[Any]]
    level: str = ""


@public
def describe(
    data: Any,
    by: str | Sequence[str] | None = None,
    *,
    columns: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    tests: bool = False,
    digits: int | None = None,
    title: str = "",
) -> Table:
    """Each column summarised, overall and for each level of `by`, or each combination of levels if it is a list.

    Numbers get the mean (SD) and median [quartiles]; categories and numbers with two values get counts (percent of
    the values present). Missing values are counted. `tests` adds p-values for a difference among the groups.
    """
    frame, names = as_frame(data), dict(rename or {})
    known = visible_columns(frame)
    splits: list[Any] = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    chosen = [name for name in known if name not in splits] if columns is None else columns
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    for name in [*chosen, *splits]:
        if (count := known.count(name)) != 1:
            problem = f"{count} columns named" if count else "no column"
            raise DataError(f"The data has {problem} '{name}'.{'' if count else did_you_mean(str(name), known)}")
    if not len(frame):
        raise DataError("The data has no rows.")
    if tests and not splits:
        raise OptionError("tests=True compares groups, so it needs by=.")
    digits = None if digits is None else whole_number("digits", digits, 0, 15)
    groups, compared = _groups([(frame[name], str(names.get(name, name))) for name in splits])
    sizes = [len(frame) if isinstance(rows, slice) else len(rows) for rows in groups.values()]

    def summarise(name: str) -> tuple[list[_Line], float]:
        column = _column(frame[name])
        return list(_lines(column, list(groups.values()), digits)), _p_value(column, compared) if tests else math.nan

    rows = [("Rows", *(f"{size:,}" for size in sizes), *[""] * tests)]
    exact: list[tuple[Any, ...]] = [("", "", "rows", *sizes)]
    indented = set()
    results = in_threads(summarise, chosen, None if len(frame) > SPAN_ROWS else 1)
    for name, (lines, p_value) in zip(chosen, results, strict=True):
        shown = str(names.get(name, name))
        rows.append((shown, *[""] * len(groups), *["" if math.isnan(p_value) else format_p(p_value)] * tests))
        for line in lines:
            indented.add(len(rows))
            rows.append((line.label, *line.cells, *[""] * tests))
            exact += [(shown, line.level, figure, *values) for figure, values in line.figures.items()]
        exact += [(shown, "", "p_value", p_value, *[math.nan] * (len(groups) - 1))] * tests
    has_counts = any("percent" in line.figures for lines, _ in results for line in lines)
    notes = ["Counts are followed by their percent of the values present."] * has_counts
    notes += ["Tests: Welch's for means; Pearson's for counts, or Fisher's where an expected count is below 5."] * tests
    return Table(
        ("", *groups, *["p"] * tests),
        tuple(rows),
        title=str(title),
        notes=tuple(notes),
        indented=frozenset(indented),
        centred=True,
        data=pd.DataFrame(exact, columns=["variable", "level", "statistic", *groups]),
    )


def _groups(splits: list[tuple[pd.Series, str]]) -> tuple[dict[str, Any], list[Array]]:
    """The rows under each heading, and the groups that a test compares: those with no missing value of `by`."""
    groups: list[tuple[tuple[str, ...], Any, bool]] = [((), slice(None), True)]
    for series, name in splits:
        factor = factor_from_series(series).without_unused()
        # A number or True says nothing alone, and no level may pass for another heading.
        plain = series.dtype.kind == "O" and factor.kind != "logical" and "Overall" not in factor.levels
        plain = plain and not any(
            level.endswith(" missing") or (splits[1:] and "," in level) for level in factor.levels
        )
        headings = {i: level if plain else f"{name} = {level}" for i, level in enumerate(factor.levels)}
        parts = (
            ((*above, heading), np.flatnonzero(found) if isinstance(rows, slice) else rows[found], known and code >= 0)
            for above, rows, known in groups
            for code, heading in (headings | {-1: f"{name} missing"}).items()
            if (found := factor.codes[rows] == code).any()
        )
        groups = list(itertools.islice(parts, 2 * MOST_GROUPS))
        if sum(known for *_, known in groups) > MOST_GROUPS or len(groups) == 2 * MOST_GROUPS:
            raise OptionError(
                f"'{name}' has {len(factor.levels):,} values; by= takes at most {MOST_GROUPS} groups. Bin it first."
            )
    named = {", ".join(headings): rows for headings, rows, _ in groups if headings}
    return {"Overall": slice(None), **named}, [rows for _, rows, known in groups if known]


def _column(series: pd.Series) -> Array | Factor | Dates:
    column = from_series(series)
    if isinstance(column, Factor | Dates):
        return column
    numbers = as_numbers(column)
    if len(np.unique(numbers[:200])) <= 3 and len(distinct := pd.unique(numbers[~np.isnan(numbers)])) == 2:
        return as_factor(numbers) if (distinct == np.round(distinct)).all() else numbers
    return numbers


def _lines(column: Array | Factor | Dates, groups: list[Any], digits: int | None) -> Iterator[_Line]:
    if isinstance(column, Factor):
        counts = _counts(column, groups)
        missing = [int(np.count_nonzero(column.codes[rows] < 0)) for rows in groups]
        if len(column.levels) > MOST_LEVELS:
            distinct = np.count_nonzero(counts, axis=0).tolist()
            yield _Line("Distinct values", [f"{count:,}" for count in distinct], {"distinct": distinct})
        else:
            for level, own, shares in zip(column.levels, counts, 100 * counts / counts.sum(axis=0), strict=True):
                cells = [f"{n:,} ({s:.1f}%)" if math.isfinite(s) else "0" for n, s in zip(own, shares, strict=True)]
                yield _Line(level, cells, {"count": own.tolist(), "percent": shares.tolist()}, level)
    else:
        parts = [as_numbers(column)[rows] for rows in groups]
        present = [np.sort(part)[: len(part) - np.count_nonzero(np.isnan(part))] for part in parts]
        missing = [len(part) - len(values) for part, values in zip(parts, present, strict=True)]
        yield from _date_lines(present) if isinstance(column, Dates) else _number_lines(present, digits)
    if any(missing):
        yield _Line("Missing", [f"{count:,}" for count in missing], {"missing": missing})


def _counts(factor: Factor, groups: list[Any]) -> Array:
    """Levels × groups."""
    return np.array([Factor(factor.codes[rows], factor.levels).counts() for rows in groups]).T


def _quantile(ordered: Array, share: float) -> float:
    """R's default, from the two sorted values that it lies between."""
    if not len(ordered):
        return math.nan
    whole, part = divmod(share * (len(ordered) - 1), 1)
    low, high = float(ordered[int(whole)]), float(ordered[int(whole) + (part > 0)])
    return low if low == high else (1 - part) * low + part * high


def _number_lines(present: list[Array], digits: int | None) -> Iterator[_Line]:
    means = [float(values.mean()) if len(values) else math.nan for values in present]
    spreads = [float(values.std(ddof=1)) if len(values) > 1 else math.nan for values in present]
    middles, lows, highs = ([_quantile(values, share) for values in present] for share in (0.5, 0.25, 0.75))
    # One number of decimals for the variable: three digits of its SD, or of its quartiles' gap if that is less.
    scales = [scale for scale in (spreads[0], highs[0] - lows[0]) if 0 < scale < math.inf] or [abs(means[0])]
    if digits is None and 1e-6 < min(scales) < 1e12:
        digits = max(2 - math.floor(math.log10(min(scales))), 0)

    def shown(value: float) -> str:
        return "–" if math.isnan(value) else rounded(value, digits, 3)

    cells = [f"{shown(mean)} ({shown(sd)})" for mean, sd in zip(means, spreads, strict=True)]
    yield _Line("Mean (SD)", cells, {"mean": means, "sd": spreads})
    cells = ["{} [{}, {}]".format(*map(shown, three)) for three in zip(middles, lows, highs, strict=True)]
    yield _Line("Median [Q1, Q3]", cells, {"median": middles, "q1": lows, "q3": highs})


def _date_lines(present: list[Array]) -> Iterator[_Line]:
    for name, end in (("first", 0), ("last", -1)):
        cells = [label(pd.Timestamp(to_datetimes(days[end])[()])) if len(days) else "" for days in present]
        yield _Line(name.capitalize(), cells, {name: cells})


def _p_value(column: Array | Factor | Dates, groups: list[Any]) -> float:
    from scipy import stats

    if len(groups) < 2:
        return math.nan
    if isinstance(column, Factor):
        counts = _counts(column, groups)
        counts = counts[np.ix_(counts.any(axis=1), counts.any(axis=0))]
        if len(column.levels) > MOST_LEVELS or min(counts.shape) < 2:
            return math.nan
        if stats.contingency.expected_freq(counts).min() >= 5:
            return float(stats.chi2_contingency(counts).pvalue)
        method = None if counts.shape == (2, 2) else stats.MonteCarloMethod(rng=np.random.default_rng(0))
        return float(np.ravel(stats.fisher_exact(counts, method=method).pvalue)[0])
    from statsmodels.stats.oneway import anova_generic

    parts = [part[~np.isnan(part)] for part in (as_numbers(column)[rows] for rows in groups)]
    parts = [part for part in parts if len(part)]
    if len(parts) < 2 or min(map(len, parts)) < 2:
        return math.nan
    means, variances, sizes = np.array([(part.mean(), part.var(ddof=1), len(part)) for part in parts]).T
    return float(anova_generic(means, variances, sizes, use_var="unequal").pvalue)
