"""P-values adjusted for testing several hypotheses."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError
from statreg.core.options import one_of, public

METHODS = ("holm", "bh", "by", "bonferroni", "none")


@public
def p_adjust(p_values: Any, method: str = "holm") -> Any:
    """Adjust p-values as R's `p.adjust` does: "holm", "bh" (Benjamini-Hochberg), "by", "bonferroni" or "none".

    Numbers give an array, and a Series a Series. A fit, or a table with a `p_value` column, gives that table with a
    `p_adjusted` column. Missing values stay missing and do not count as tests.
    """
    table = p_values.tidy() if hasattr(p_values, "tidy") else p_values
    if isinstance(table, pd.DataFrame):
        if "p_value" not in table.columns:
            raise DataError("p_adjust() needs a table with a 'p_value' column.")
        return table.assign(p_adjusted=p_adjust(table["p_value"], method))
    try:
        if np.iscomplexobj(table):
            raise DataError("p_adjust() needs real numbers.")
        values = np.asarray(table.to_numpy(float, na_value=np.nan) if isinstance(table, pd.Series) else table, float)
    except (TypeError, ValueError, OverflowError):
        raise DataError("p_adjust() needs numbers between 0 and 1, a table of them, or a fit.") from None
    if ((values < 0) | (values > 1)).any():
        raise DataError("p_adjust() needs numbers between 0 and 1, and some are outside that range.")
    adjusted = adjust_p_values(values.ravel(), method).reshape(values.shape)
    return pd.Series(adjusted, table.index, name="p_adjusted", copy=False) if isinstance(table, pd.Series) else adjusted


def adjust_p_values(values: Array, method: str) -> Array:
    method = one_of("method", {"BH": "bh", "fdr": "bh", "BY": "by"}.get(str(method), method), METHODS)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered, count, ranks = values[order], len(order), np.arange(1, len(order) + 1)
    if method == "bonferroni":
        ordered = ordered * count
    elif method == "holm":
        ordered = np.maximum.accumulate(ordered * ranks[::-1])
    elif method != "none":
        dependence = (1 / ranks).sum() if method == "by" else 1
        ordered = np.minimum.accumulate((ordered * dependence * count / ranks)[::-1])[::-1]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.minimum(ordered, 1)
    return adjusted
