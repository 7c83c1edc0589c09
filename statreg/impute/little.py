"""Little's (1988) test that values are missing completely at random."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.errors import FitError, counted, listing
from statreg.core.parallel import spans
from statreg.core.results import TestResult
from statreg.impute.derived import linear_relations
from statreg.impute.regressions import factor_gram
from statreg.impute.variables import Variable
from statreg.solvers.triangular import invert_upper

MOST_COLUMNS, MOST_ITERATIONS, MOST_RETRIES = 1000, 1000, 3
TOLERANCE = 1e-8


def pattern_codes(gaps: Array) -> tuple[Array, Array]:
    """Each row's pattern, numbered as they appear, and a row that shows each. `gaps` has one column a row."""
    codes = np.zeros(gaps.shape[1], dtype=np.int64)
    for start in range(0, len(gaps), 24):
        for column in gaps[start : start + 24]:
            codes <<= 1
            codes |= column
        codes = pd.factorize(codes)[0]
    examples = np.zeros(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def little_test(variables: Mapping[str, Variable]) -> TestResult:
    """On the numbers and two-level factors among these, but for any that others determine or that are too empty."""
    usable = {name: v for name, v in variables.items() if v.width == 1 and v.reason_to_set_aside() is None}
    if len(usable) > MOST_COLUMNS:
        raise FitError(f"Little's test takes at most {MOST_COLUMNS:,} columns. Pass fewer.")
    for relation in linear_relations(usable, usable.keys()):
        del usable[relation.name]
    if len(usable) < 2 or not any(len(v.missing) for v in usable.values()):
        raise FitError("Little's test needs two columns of numbers or of two levels, and a gap in one of them.")
    for dropped in range(MOST_RETRIES + 1):
        if (result := _statistic(usable)) is not None:
            break
        del usable[max(usable, key=lambda name: len(usable[name].missing))]
        if dropped == MOST_RETRIES or len(usable) < 2 or not any(len(v.missing) for v in usable.values()):
            raise FitError("Too few rows are observed together to estimate the covariances that Little's test needs.")
    assert result is not None
    statistic, df, names = result
    left_out = [name for name in variables if name not in names]
    return TestResult.chi_squared(
        name="Little's test",
        null="the values are missing completely at random",
        statistic=statistic,
        df=df,
        notes=(f"It leaves out {counted(len(left_out), 'column')}: {listing(left_out)}.",) if left_out else (),
    )


def _statistic(usable: Mapping[str, Variable]) -> tuple[float, int, list[str]] | None:
    """With its df and the columns it read; None where the covariances cannot be estimated."""
    gaps = np.array([np.isnan(v.values) for v in usable.values()])
    table = np.vstack([v.as_predictors(v.values) for v in usable.values()])
    table[gaps] = 0
    kept = factor_gram(table @ table.T, np.arange(len(table)))[0]
    names, table, gaps = [name for j, name in enumerate(usable) if j in kept], table[kept], gaps[kept]
    codes, examples = pattern_codes(gaps)
    patterns, counts = gaps[:, examples].T, np.bincount(codes)
    counts[patterns.all(axis=1)] = 0
    if (normal := _maximum_likelihood(*_condensed(table, codes, counts), patterns, counts)) is None:
        return None
    centre, precision = normal
    means = np.array([np.bincount(codes, column) for column in table]).T / np.maximum(counts, 1)[:, None]
    deviations = np.where(patterns, 0, means - centre)
    _complete(deviations, np.arange(len(patterns)), patterns, counts, precision)
    statistic = float(counts @ np.einsum("ij,ij->i", deviations @ precision, deviations))
    df = int((~patterns).sum()) - len(names)
    if df < 1:
        raise FitError("Little's test needs a column that is observed in two different patterns.")
    return statistic, df, names


def _condensed(table: Array, codes: Array, counts: Array) -> tuple[Array, Array]:
    """Rows led by a 1, with their patterns. A large pattern shrinks to a square with the same cross-products."""
    large = counts > 4 * len(table)
    small = np.flatnonzero((~large & (counts > 0))[codes])
    parts, owners = [np.column_stack([np.ones(len(small)), table[:, small].T])], [codes[small]]
    order, ends = (
        np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable"),
        np.cumsum(np.bincount(codes)),
    )
    for code in np.flatnonzero(large):
        block = np.vstack([np.ones(counts[code]), table.take(order[ends[code] - counts[code] : ends[code]], axis=1)])
        squares, directions = np.linalg.eigh(block @ block.T)
        parts.append((directions * np.sqrt(np.maximum(squares, 0))).T)
        owners.append(np.full(len(block), code))
    return np.vstack(parts), np.concatenate(owners)


def _maximum_likelihood(rows: Array, codes: Array, patterns: Array, counts: Array) -> tuple[Array, Array] | None:
    """The mean and inverse covariance of a normal distribution, by EM."""
    ones, values, total, gaps = rows[:, 0], rows[:, 1:], counts.sum(), patterns[codes]
    centre, covariance = np.zeros(values.shape[1]), values.T @ values / total
    for _ in range(MOST_ITERATIONS):
        root, failed = lapack.dpotrf(covariance)
        if failed or (root.diagonal() ** 2 / covariance.diagonal()).min() < 1e-8:
            return None
        inverse_root = invert_upper(root)
        precision = inverse_root @ inverse_root.T
        deviations = np.where(gaps, 0, values - np.outer(ones, centre))
        unknown = _complete(deviations, codes, patterns, counts, precision)
        shift = ones @ deviations / total
        updated = (deviations.T @ deviations + unknown) / total - np.outer(shift, shift)
        # Judged against the precision, a variance that is sliding to zero never looks settled.
        change = max(np.abs(precision @ (updated - covariance)).max(), shift @ precision @ shift)
        centre, covariance = centre + shift, updated
        if change < TOLERANCE:
            return centre, precision
    return (centre, precision) if change < 1e-4 else None


def _complete(deviations: Array, codes: Array, patterns: Array, counts: Array, precision: Array) -> Array:
    """Put their conditional means in the gaps, which hold zero. Returns the sum of the conditional covariances."""
    pulls, unknown, width = deviations @ precision, np.zeros(precision.size), len(precision)
    for rows, members in _batches(codes, patterns):
        own, places = np.unique(codes[rows], return_inverse=True)
        columns = np.nonzero(patterns[own])[1].reshape(-1, members)
        cells = columns[:, :, None] * width + columns[:, None, :]
        covariances = np.linalg.inv(precision.take(cells))
        at = rows[:, None], columns[places]
        deviations[at] = -np.einsum("ijk,ik->ij", covariances[places], pulls[at])
        # A pattern that straddles two batches counts in each by its share of the rows.
        shares = counts[own] * np.bincount(places) / np.bincount(codes)[own]
        unknown += np.bincount(cells.ravel(), (covariances * shares[:, None, None]).ravel(), len(unknown))
    return unknown.reshape(precision.shape)


def _batches(codes: Array, patterns: Array) -> Iterator[tuple[Array, int]]:
    """Rows with the same number of gaps, whose small matrices can be inverted together."""
    sizes = patterns.sum(axis=1)[codes]
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        for part in spans(len(rows), max(1, 2_000_000 // size**2)):
            yield rows[part], size
