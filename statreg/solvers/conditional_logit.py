"""The logit likelihood given each group's number of events, in which the groups' effects cancel (Chamberlain 1980)."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.core.parallel import spans
from statreg.solvers.newton import Derivatives

_BATCH_ELEMENTS = 200_000


class ConditionalLogit:
    """Every group must hold both outcomes. `columns` is dense, with a row for each column."""

    def __init__(self, columns: Array, events: Array, groups: Array, offset: Array | None) -> None:
        self.columns, self.events, self.offset = columns, events, 0.0 if offset is None else offset
        self.batches = list(_batches(groups, events, len(columns)))
        self.chances = np.empty(len(events))

    def derivatives(self, slopes: Array) -> Derivatives:
        """Also leaves each row's conditional chance of an event in `chances`."""
        predictor = slopes @ self.columns + self.offset
        value, information = 0.0, np.zeros((len(slopes),) * 2)
        for rows in self.batches:
            part, self.chances[rows], more = _batch(predictor[rows], self.events[rows], self.columns[:, rows])
            value, information = value + part, information + more
        return Derivatives(value, self.columns @ (self.events - self.chances), information)


def _batches(groups: Array, events: Array, width: int) -> Iterator[Array]:
    """Positions × groups matrices of rows, for groups of one size and similar counts."""
    order, sizes, counts = np.argsort(groups, kind="stable"), np.bincount(groups), np.bincount(groups, events)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        alike = alike[np.argsort(counts[alike], kind="stable")]
        for span in spans(len(alike), max(16, _BATCH_ELEMENTS // int(size * max(size, width)))):
            yield order[starts[alike[span]] + np.arange(size)[:, None]]


def _batch(predictor: Array, events: Array, columns: Array) -> tuple[float, Array, Array]:
    """The log-likelihood, conditional chances and information of some groups, by recursion over their rows."""
    size, groups = predictor.shape
    counts = events.sum(axis=0).astype(np.intp)
    # Any shift within a group cancels. This one makes the observed count likely, so that nothing underflows.
    predictor = predictor - predictor.mean(axis=0) + special.logit(counts / size)
    hit, miss, most = special.expit(predictor), special.expit(-predictor), int(counts.max())
    # ahead[t, j]: the chance that rows t and later bring j earlier events up to the count.
    ahead = np.zeros((size + 1, most + 2, groups))
    ahead[size, counts, np.arange(groups)] = 1
    for t in reversed(range(size)):
        ahead[t, :-1] = miss[t] * ahead[t + 1, :-1] + hit[t] * ahead[t + 1, 1:]
    total = ahead[0, 0]
    # behind[0, j]: the chance of j events so far. The other layers weight it by the columns' sums over those events.
    behind = np.zeros((1 + len(columns), most + 1, groups))
    behind[0, 0] = 1
    given_event = np.empty((1 + len(columns), size, groups))
    for t in range(size):
        live = min(t + 1, most)
        added = hit[t] * behind[:, :live]
        given_event[:, t] = np.einsum("kjg,jg->kg", added, ahead[t + 1, 1 : live + 1]) / total
        added[1:] += columns[:, t, None] * added[0]
        behind[:, : live + 1] *= miss[t]
        behind[:, 1 : live + 1] += added
    chances, flat = given_event[0], columns.reshape(len(columns), size * groups)
    means = np.einsum("ktg,tg->kg", columns, chances)
    half = flat @ (given_event[1:] + 0.5 * chances * columns).reshape(flat.shape).T
    value = np.log(np.where(events > 0, hit, miss)).sum() - np.log(total).sum()
    return float(value), chances, half + half.T - means @ means.T
