"""A table of effects, and the contrasts among its rows."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.distributions import t_critical, t_p_value
from statreg.core.errors import FitWarning, OptionError, counted, listing, warn
from statreg.core.options import one_of, proportion, public
from statreg.core.protocols import IdentityLink, Link
from statreg.core.tabular import array_of, frame_of
from statreg.formula.values import label
from statreg.inference.effects.adjust import METHODS, adjusted
from statreg.inference.effects.sums import MOST_GRADIENTS
from statreg.inference.effects.uncertainty import Figures, Quantities
from statreg.inference.prediction import response_limits
from statreg.inference.sentences import estimate_sentence
from statreg.inference.wald import wald_columns
from statreg.tables.frames import frame_table, label_text
from statreg.tables.table import Summary, Table, Writable

_OWN_COLUMNS = ("estimate", "std_error", "df", "statistic", "p_value", "conf_low", "conf_high", "note")
_ADJUSTMENTS = {"tukey": "Tukey's method", "holm": "Holm's method", "bonferroni": "Bonferroni's method"}
_ADJUSTMENTS |= {"sidak": "Sidak's method", "bh": "Benjamini and Hochberg's method"}


@dataclass(frozen=True)
class Ratio:
    """Undoes a difference of logs, whose base is exp(rate)."""

    name: str
    rate: float = 1.0

    def inverse(self, z: Array) -> Array:
        return np.asarray(np.exp(self.rate * z))

    def inverse_deriv(self, z: Array) -> Array:
        return np.asarray(self.rate * self.inverse(z))


def ratio_for(link: Link) -> Ratio | None:
    """What a difference becomes under this link, judged by its values: a ratio, an odds ratio, or neither."""
    means = link.inverse(np.array([1.0, 2.0, 3.0]))
    with np.errstate(all="ignore"):
        for name, logs in (("ratio", np.log(means)), ("odds ratio", np.log(means / (1 - means)))):
            if math.isclose(logs[1] - logs[0], logs[2] - logs[1], rel_tol=1e-9) and logs[1] > logs[0]:
                return Ratio(name, round(float(logs[1] - logs[0]), 14))
    return None


def is_identity(link: Link) -> bool:
    return np.array_equal(link.inverse(np.array([2.0, 3.0])), [2, 3])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Writable):
    """Estimates named by the rows of `labels`, held on the scale of `link` and shown through its inverse.

    `pairs` compares rows that differ in `compared` and agree in the other labels. `continuous` labels are drawn
    along an axis. `adjust` applies within families of rows that agree in the labels not compared.
    """

    kind: str
    title: str
    measure: str
    labels: pd.DataFrame
    compared: tuple[str, ...]
    quantities: Quantities
    level: float
    link: Link = field(default_factory=IdentityLink)
    continuous: tuple[str, ...] = ()
    adjust: str = "none"
    bounds: tuple[float, float] = (-math.inf, math.inf)
    notes: tuple[str, ...] = ()

    @property
    def by(self) -> list[str]:
        return [name for name in self.labels.columns.tolist() if name not in self.compared]

    @cached_property
    def _figures(self) -> Figures:
        with np.errstate(all="ignore"):
            return self.quantities.figures()

    @cached_property
    def _families(self) -> list[Array]:
        if not self.by:
            return [np.arange(len(self.labels))]
        return sorted(self.labels.groupby(self.by, sort=False, dropna=False).indices.values(), key=lambda rows: rows[0])

    @public
    def tidy(self, level: float | None = None) -> pd.DataFrame:
        """The labels, then `estimate, std_error, df, statistic, p_value, conf_low, conf_high` and a `note` on NaNs."""
        level = self.level if level is None else proportion("level", level)
        figures, link = self._figures, self.link
        # A quantile of t is slow, and the rows mostly share one.
        df = figures.df[0] if (figures.df == figures.df[0]).all() else figures.df
        columns: dict[str, Any] = wald_columns(figures.values, figures.errors, df, level)
        critical, tails = np.full(len(figures.df), t_critical(level, df)), np.full(len(figures.df), (1 - level) / 2)
        for family in self._families if self.adjust != "none" else ():
            if len(rows := family[~np.isnan(columns["p_value"][family])]):
                test = adjusted(self.adjust, columns["statistic"][rows], figures.df[rows], level, len(family))
                columns["p_value"][rows], critical[rows] = test
                tails[rows] = t_p_value(critical[rows], np.inf) / 2
        ends = [figures.values - critical * figures.errors, figures.values + critical * figures.errors]
        if self.quantities.draws is not None:
            ends = list(np.where(np.isnan(figures.values), np.nan, _percentiles(self.quantities.draws, tails)))
        low, high = np.clip(response_limits(link, figures.values, *ends), *self.bounds)
        columns |= {
            "estimate": link.inverse(figures.values),
            "std_error": figures.errors * np.abs(link.inverse_deriv(figures.values)),
            "df": figures.df,
            "conf_low": low,
            "conf_high": high,
            "note": figures.reasons.tolist(),
        }
        names = {str(name): array_of(column) for name, column in self.labels.items()}
        table = frame_of(names | {name: columns[name] for name in _OWN_COLUMNS})
        table.attrs = {"title": self.title, "notes": self._all_notes(level)}
        return table

    @public
    def pairs(self, *, control: Any = None, adjust: str | None = None, reverse: bool = False) -> "Effects":
        """Every pair, or each against `control`, within each `by` group. Tests are on the link scale.

        `adjust` is "tukey" (the default for all pairs), "holm" (the default against a control), "bonferroni",
        "sidak", "bh" or "none". Log and logit links give ratios. `reverse` turns each comparison round.
        """
        adjust = ("tukey" if control is None else "holm") if adjust is None else one_of("adjust", adjust, METHODS)
        if adjust == "tukey" and control is not None:
            raise OptionError('Tukey\'s method is for all pairs. Against a control, use adjust="holm".')
        if not self.compared or max(map(len, self._families)) < 2:
            raise OptionError("There is one estimate in each group, so nothing to compare. Give values in at= or by=.")
        names, width = self.row_names(self.compared), self.quantities.sums[0].gradients.shape[1]
        count = sum(math.comb(len(rows), 2) if control is None else len(rows) for rows in self._families)
        if count > (most := min(MOST_GRADIENTS // max(width, 1), 10**6)):
            raise OptionError(f"That is {count:,} pairs; the limit is {most:,}. Use control=, or fewer levels in at=.")
        left, right = np.concatenate([self._paired(rows, control) for rows in self._families], axis=1)
        left, right = (right, left) if reverse else (left, right)
        ratio = ratio_for(self.link)
        # A name with a sign of its own needs brackets.
        names = [f"({name})" if " - " in name or " / " in name or name.startswith("-") else name for name in names]
        joined = [f"{names[i]} {'/' if ratio else '-'} {names[j]}" for i, j in zip(left, right, strict=True)]
        heading = free_name("comparison" if "contrast" in self.by else "contrast", self.by)
        labels = frame_of({heading: joined} | {name: array_of(self.labels[name]).take(left) for name in self.by})
        quantities = self.quantities.differences(left, right)
        if self.kind == "means":
            # The absorbed effects cancel.
            quantities = replace(quantities, unknown=np.zeros(len(left), dtype=bool))
        measure = ratio.name if ratio else "difference" if is_identity(self.link) else "difference on the link scale"
        return replace(
            self,
            kind="contrasts",
            title=f"{self.title}: {measure.replace('ratio', 'ratios').replace('difference', 'differences')}",
            measure=measure,
            labels=labels,
            compared=(heading,),
            quantities=quantities,
            link=ratio or IdentityLink(),
            continuous=(),
            bounds=(-math.inf, math.inf),
            adjust=adjust,
        ).announced()

    def _paired(self, rows: Array, control: Any) -> Array:
        if control is None:
            return rows[np.array(np.triu_indices(len(rows), 1))]
        given = list(map(label, control)) if isinstance(control, tuple | list) else [label(control)]
        known = [list(map(label, row)) for row in self.labels[list(self.compared)].take(rows).itertuples(index=False)]
        if given not in known:
            raise OptionError(f"control={control!r} is not among {listing((', '.join(row) for row in known), 12)}.")
        base = known.index(given)
        return np.array([np.delete(rows, base), np.full(len(rows) - 1, rows[base])])

    def row_names(self, columns: Sequence[str]) -> list[str]:
        """Text for each row. A number says nothing alone, so it follows its column's name."""
        parts = [_texts(name, self.labels[name].tolist()) for name in columns]
        if self.kind != "means" and "contrast" in columns:
            parts[columns.index("contrast")] = [text * (text != "slope") for text in parts[columns.index("contrast")]]
        return [" ".join(filter(None, row)) for row in zip(*parts, strict=True)] if parts else [""] * len(self.labels)

    def announced(self) -> "Effects":
        """Warn of the rows that have no estimate."""
        figures = self._figures
        missing = np.isnan(figures.values)
        for reason in dict.fromkeys(figures.reasons[missing]):
            names = np.array(self.row_names(list(self.labels.columns)))[missing & (figures.reasons == reason)]
            warn(f"The result is NaN for {listing(names, 4)} ({reason}).", FitWarning)
        return self

    def _all_notes(self, level: float) -> tuple[str, ...]:
        notes, draws = list(self.notes), self.quantities.draws
        if draws is not None:
            notes.append(f"{100 * level:g}% percentile limits from {counted(len(draws), 'bootstrap resample')}.")
        elif not self.quantities.estimates:
            notes.append("This model has no standard errors. Pass draws= for bootstrap limits.")
        else:
            notes.append(f"{100 * level:g}% limits; standard errors {self.quantities.estimates[0].covariance.label}.")
        if self.adjust != "none" and max(map(len, self._families)) > 1:
            within = f" within each {' and '.join(self.by)}" if self.by else ""
            limits = " and limits by Bonferroni's" if self.adjust in ("holm", "bh") else ""
            subject = "p-values" if limits else "p-values and limits"
            notes.append(f"The {subject} are adjusted by {_ADJUSTMENTS[self.adjust]}{limits}{within}.")
        return tuple(notes)

    @public
    def table(self, level: float | None = None, *, digits: int | None = None) -> Table:
        """For reading. Means are shown without their tests against zero, which seldom say anything."""
        tidy = self.tidy(level)
        idle = [name for name in _OWN_COLUMNS[1:-1] if tidy[name].isna().all() or np.isinf(tidy[name]).all()]
        idle += ["note", *(["statistic", "p_value"] if self.kind == "means" else [])]
        reasons = tidy["note"].value_counts(sort=False).items()
        notes = [f"In {counted(count, 'row')}, {reason}." for reason, count in reasons if reason]
        table = frame_table(tidy.drop(columns=idle), notes=notes, digits=digits, labels=self.labels.shape[1])
        heading = self.measure.capitalize() if isinstance(self.link, Ratio) else "Estimate"
        renamed = {"Estimate": heading, "Statistic": "z" if "df" in idle else "t"}
        figures = (renamed.get(name, name) for name in table.header[self.labels.shape[1] :])
        return replace(table, header=(*table.header[: self.labels.shape[1]], *figures), data=tidy)

    @public
    def sentences(self, level: float | None = None) -> list[str]:
        """Each row as a paper would print it."""
        tidy = self.tidy(level)
        if self.kind == "means":
            tidy["statistic"] = np.nan
        names = self.row_names(list(self.labels.columns))
        measure = "mean" if self.kind == "means" else self.measure if self.kind == "contrasts" else "effect"
        return [
            f"{name}: ".removeprefix(": ") + estimate_sentence(measure, row, level or self.level)
            for name, row in zip(names, tidy[list(_OWN_COLUMNS)].to_dict("records"), strict=True)
        ]

    @public
    def plot(self, ax: Any = None) -> Any:
        """A matplotlib figure: curves in bands along a number, and otherwise dots with limits."""
        from statreg.inference.effects.figures import draw_effects

        return draw_effects(self, ax)

    def as_summary(self) -> Summary:
        return self.table().as_summary()


def _texts(name: str, values: list[Any]) -> list[str]:
    """A number too long to have been typed gets as few digits as tell it from the others, and at least four."""
    floats = {value for value in values if isinstance(value, float)}
    digits = next((count for count in (4, 5) if len({f"{value:.{count}g}" for value in floats}) == len(floats)), 17)
    long = (value for value in floats if value != float(f"{value:.6g}"))
    short: dict[Any, float] = {
        value: float(f"{value:.{digits}g}" if abs(value) < 10**digits else f"{value:.0f}") for value in long
    }
    return [
        f"{name}={label_text(short.get(value, value))}" if isinstance(value, numbers.Real) else label_text(value)
        for value in values
    ]


def free_name(name: str, taken: Iterable[str] = ()) -> str:
    """A column of the user's may be called `estimate` or `contrast`."""
    reserved = {*_OWN_COLUMNS, *taken}
    while name in reserved:
        name += "_"
    return name


def with_categories(fit: Any, labels: dict[str, Any], rows: int, count: int) -> pd.DataFrame:
    """The labels of some `rows` as a table, repeated for each column of a prediction that has several."""
    if count > rows:
        labels = {name: values.take(np.arange(count) % rows) for name, values in labels.items()}
        labels[free_name(fit.encoder.terms.response.label, labels)] = np.repeat(fit.response_levels, rows).tolist()
    return frame_of(labels, pd.RangeIndex(count))


def _percentiles(draws: Array, tails: Array) -> Array:
    """Resamples in which a quantity is undefined are left out, unless they are the most."""
    ends = np.full((2, len(tails)), np.nan)
    for j, (column, tail) in enumerate(zip(draws.T, tails, strict=True)):
        if 2 * len(known := column[np.isfinite(column)]) > len(column):
            ends[:, j] = np.quantile(known, [tail, 1 - tail])
    return ends
