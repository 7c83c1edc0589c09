"""Numbers as people read them."""

import math


def format_number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits; scientific notation only for the very large and very small."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}" if -6 < exponent < 10 else scientific


def digits_to_resolve(value: float, error: float, least: int = 4) -> int:
    """The significant digits at which `value` shows the first two digits of its standard error."""
    if not (math.isfinite(value) and math.isfinite(error) and value and error > 1e-10 * abs(value)):
        return least
    return max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2)


def format_p(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def format_p_statement(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {format_p(value) if math.isnan(value) else f'{value:.3f}'}"
