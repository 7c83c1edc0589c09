"""The summary of a fit, assembled from what any model offers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import counted
from statreg.core.numbers import digits_to_resolve, format_number, format_p, format_p_statement
from statreg.core.protocols import is_parametric
from statreg.core.training import RowCounts
from statreg.formula.model_frame import describe_missing
from statreg.tables.table import Facts, Summary, Table


def summarise(fit: Any, *, above: Facts = (), tables: tuple[Table, ...] = (), below: Facts = ()) -> Summary:
    """The formula, rows, fit statistics and warnings, around what the model adds."""
    opening = [("Formula", fit.spec.formula), ("Rows", describe_rows(fit.counts))]
    if fit.spec.weights is not None:
        opening.append(("Weights", "given as an array" if fit.spec.weights == "`(weights)`" else fit.spec.weights))
    symbol = "Chi-sq." if is_parametric(fit) and np.isinf(fit.estimates.df).all() else "F"
    closing = statistic_facts(fit.glance().to_dict(), symbol)
    filled = tuple(table for table in tables if table.rows)
    return Summary(fit.title, (*opening, *above), filled, (*closing, *below), fit.notes)


def describe_rows(counts: RowCounts) -> str:
    if counts.used == counts.total:
        return f"{counts.used:,}"
    reasons = [
        (counts.outside_subset, "outside the subset"),
        (counts.missing, f"dropped for missing values ({describe_missing(counts.missing_by_column)})"),
        (counts.zero_weight, "with zero weight"),
    ]
    return "; ".join([f"{counts.used:,} used of {counts.total:,}", *(f"{n:,} {why}" for n, why in reasons if n)])


def coefficient_rows(
    tidy: pd.DataFrame, symbol: str, level: float, *, title: str = "", first: str = "Estimate"
) -> Table:
    """A `tidy()` table for reading: each row shows as many digits as its standard error resolves."""
    rows: list[tuple[str, ...]] = []
    names = ("term", "estimate", "std_error", "conf_low", "conf_high", "statistic", "p_value")
    for term, estimate, error, low, high, statistic, p_value in zip(
        *(tidy[name].tolist() for name in names), strict=True
    ):
        if math.isnan(estimate):
            rows.append((term, "aliased", "", "", "", "", ""))
            continue
        digits = digits_to_resolve(estimate, error)
        figures = [
            format_number(estimate, digits),
            format_number(error, 3),
            *(format_number(x, digits) for x in (low, high)),
        ]
        shown = f"{statistic:.2f}" if abs(statistic) < 1e6 else format_number(statistic, 2)
        rows.append((term, *figures, *(("", "") if math.isnan(statistic) else (shown, format_p(p_value)))))
    percent = f"{100 * level:g}%"
    header = ("Term", first, "Std. error", f"{percent} low", f"{percent} high", symbol, "p")
    return Table(header, tuple(rows), title=title)


def statistic_facts(statistics: Mapping[str, float], symbol: str) -> Facts:
    known = {name: value for name, value in statistics.items() if np.isfinite(value)}

    def phrase(*parts: tuple[str, str]) -> str:
        return ", ".join(f"{words} {format_number(known[name])}".strip() for name, words in parts if name in known)

    on_df = f" on {format(known['df_resid'], ',.1f').removesuffix('.0')} df" if "df_resid" in known else ""
    facts = [("R-squared", phrase(("r_squared", ""), ("adj_r_squared", "adjusted")))]
    if "sigma" in known:
        facts.append(("Residual SD", format_number(known["sigma"]) + on_df))
    elif "deviance" in known:
        facts.append(
            ("Deviance", ", ".join(filter(None, [phrase(("deviance", "")) + on_df, phrase(("null_deviance", "null"))])))
        )
    facts.append(("Dispersion", phrase(("dispersion", ""), ("theta", "theta"))))
    if {"statistic", "p_value", "df"} <= known.keys():
        test = f"{symbol} = {format_number(known['statistic'])} for {counted(int(known['df']), 'coefficient')}"
        facts.append(("All terms", f"{test}, {format_p_statement(known['p_value'])}"))
    likelihood = (("log_lik", "log"), ("aic", "AIC"), ("bic", "BIC"))
    facts.append(
        ("Likelihood", ", ".join(f"{words} {known[name]:,.1f}" for name, words in likelihood if name in known))
    )
    return tuple((label, text) for label, text in facts if text)
