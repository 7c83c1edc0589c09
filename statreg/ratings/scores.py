"""Scores that allow for how few votes an item has."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from statreg.core.arrays import Array
from statreg.core.errors import DataError, FormulaError, counted
from statreg.core.options import public, real_number
from statreg.core.parallel import spans
from statreg.core.proportions import wilson_limits
from statreg.core.tabular import labels
from statreg.formula.columns import from_series
from statreg.formula.values import as_numbers
from statreg.io.frames import aligned

# Where most items have a vote or two, their quartile would let a handful of votes top the list.
LEAST_PRIOR_VOTES = 5
_CACHED_ROWS = 16_384


@public
def bayesian_average(
    mean: Any, count: Any, *, prior_mean: float | None = None, prior_count: float | None = None
) -> pd.Series:
    """Each item's `mean` rating over `count` votes, with `prior_count` further votes of `prior_mean` added.

    By default these are the mean rating and the lower quartile of the counts (at least 5), over the items that have
    votes. An item with no votes gets the prior mean. A pandas Series is aligned on its index.
    """
    index, means, counts = _paired(mean, "mean", count, "count")
    prior_mean = None if prior_mean is None else real_number("prior_mean", prior_mean)
    prior_count = None if prior_count is None else real_number("prior_count", prior_count, least=0)
    if prior_mean is None or prior_count is None:
        voted = (counts > 0) & ~np.isnan(means)
        if np.count_nonzero(voted) < 2:
            raise DataError("A prior is learnt from at least two items with votes. Give prior_mean and prior_count.")
        prior_mean = means[voted].mean() if prior_mean is None else prior_mean
        prior_count = max(np.quantile(counts[voted], 0.25), LEAST_PRIOR_VOTES) if prior_count is None else prior_count
    averages = np.empty(len(counts))
    for rows in spans(len(counts), _CACHED_ROWS):
        np.divide(means[rows] * counts[rows] + prior_mean * prior_count, counts[rows] + prior_count, out=averages[rows])
    averages[counts == 0] = prior_mean
    return pd.Series(averages, index, name="bayesian_average", copy=False)


@public
def wilson_interval(successes: Any, trials: Any, level: float = 0.95) -> pd.DataFrame:
    """The share of successes with Wilson's score limits. Rank by `conf_low` to favour what is surely good."""
    index, events, counts = _paired(successes, "successes", trials, "trials")
    if wrong := int(np.count_nonzero((events < 0) | (events > counts))):
        raise DataError(f"successes must lie between 0 and trials, and do not in {counted(wrong, 'row')}.")
    table = np.empty((3, len(counts)))
    np.divide(events, counts, out=table[0])
    for rows in spans(len(counts), _CACHED_ROWS):
        table[1, rows], table[2, rows] = wilson_limits(events[rows], counts[rows], level)
    return pd.DataFrame(table.T, index, labels(("estimate", "conf_low", "conf_high")), copy=False)


def _paired(values: Any, name: str, counts: Any, counts_name: str) -> tuple[pd.Index, Array, Array]:
    """An index and two vectors of doubles. A lone number is repeated."""
    given = {name: values, counts_name: counts}
    lists = [one for one in given.values() if is_list_like(one)]
    index = next((one.index for one in lists if isinstance(one, pd.Series)), None)
    index = pd.RangeIndex(len(lists[0]) if lists else 1) if index is None else index
    vectors = []
    for label, one in given.items():
        if not (isinstance(one, pd.Series) and one.index.equals(index)):
            one = aligned(pd.DataFrame(index=index), one if is_list_like(one) else [one] * len(index), label)
        try:
            vectors.append(as_numbers(from_series(one)))
        except (DataError, FormulaError, OverflowError):
            raise DataError(f"{label} must hold numbers, such as a table's column, and not text.") from None
        if np.isinf(vectors[-1]).any():
            raise DataError(f"{label} holds infinite values.")
    if negative := int(np.count_nonzero(vectors[1] < 0)):
        raise DataError(f"{counts_name} is negative in {counted(negative, 'row')}.")
    return index, vectors[0], vectors[1]
