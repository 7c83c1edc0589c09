"""An estimate as a paper would print it."""

import math
from collections.abc import Mapping
from typing import Any

from statreg.core.numbers import digits_to_resolve, format_number
from statreg.core.results import TestResult


def estimate_sentence(measure: str, row: Mapping[str, Any], level: float) -> str:
    """From a row of a tidy table with its `df`: b = 1.20, 95% CI [0.412, 1.99], t(28) = 3.12, p = 0.004."""
    estimate, low, high, statistic, p_value, df = (
        float(row.get(name, math.nan)) for name in ("estimate", "conf_low", "conf_high", "statistic", "p_value", "df")
    )
    if math.isnan(estimate):
        return "not estimable"
    digits = digits_to_resolve(estimate, (high - low) / 2, 3)
    parts = [f"{measure} = {format_number(estimate, digits)}"]
    if not math.isnan(high - low):
        parts.append(f"{100 * level:g}% CI [{format_number(low, digits)}, {format_number(high, digits)}]")
    if not math.isnan(statistic + p_value):
        symbol, shown_df = ("t", df) if math.isfinite(df) else ("z", None)
        test = TestResult(name="", null="", symbol=symbol, statistic=statistic, p_value=p_value, df=shown_df)
        parts.append(test.sentence())
    return ", ".join(parts)
