"""Permutation importance of whole terms, on rows that the learner has not seen (Breiman 2001)."""

from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, take
from statreg.core.errors import DataError
from statreg.core.jobs import run_jobs, seeds
from statreg.selection.metrics import Metric, choose_metric, standard_error
from statreg.selection.sample import sample_of

MOST_PLOTTED = 30
# New rows are scored in this many blocks, whose spread gives the standard error.
_BLOCKS = 10


def permutation_importance(
    fit: Any, new: pd.DataFrame | None, metric_name: str | None, folds: Any, repeats: int, n_jobs: Any
) -> pd.DataFrame:
    metric, labels = choose_metric(metric_name, fit.outcome), fit.encoder.terms.labels
    if new is not None:
        rng = np.random.default_rng(fit.spec.seed)
        blocks = rng.permutation(len(new)) % _BLOCKS
        sums = _shuffled_sums(fit, new, fit.observed_values(new), None, blocks, labels, metric, repeats, rng)
    else:
        plan, sample = sample_of(fit, "importance()").planned(folds=folds, seed=fit.spec.seed)
        made = sample.folds(plan)
        streams = seeds(fit.spec.seed, len(made))

        def score(i: int) -> Array:
            train, test = sample.split(made, i)
            refit, rng = train.refit(), np.random.default_rng(streams[i])
            observed, blocks = test.observed(refit), np.zeros(test.rows, dtype=np.intp)
            return _shuffled_sums(refit, test.frame, observed, test.weights, blocks, labels, metric, repeats, rng)

        sums = np.concatenate(run_jobs(score, range(len(made)), n_jobs=n_jobs, label="Importance"))
    scores, influences = metric.pooled(sums)
    table = pd.DataFrame(
        {
            "term": labels,
            "importance": metric.sign * (scores[1:] - scores[0]),
            "std_error": standard_error(influences[:, 1:] - influences[:, :1]),
        }
    )
    table = table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    name = metric.label.replace("Log", "log").replace("Accuracy", "accuracy")
    table.attrs["title"] = f"{'Fall' if metric.larger_is_better else 'Rise'} in held-out {name} when shuffled"
    return table


def _shuffled_sums(
    fit: Any,
    data: pd.DataFrame,
    observed: Array,
    weights: Array | None,
    blocks: Array,
    labels: tuple[str, ...],
    metric: Metric,
    repeats: int,
    rng: np.random.Generator,
) -> Array:
    """The metric's sums by block: as the rows are, and then with each term shuffled."""
    rows = fit.encoder.encode(data, lenient=True)
    known = np.flatnonzero(rows.complete & ~np.isnan(observed))
    if not len(known):
        raise DataError("Importance needs rows that have the response and every predictor.")
    columns = fit.scaling.columns(rows.design.take(known))
    observed, weights, offset = observed[known], take(weights, known), take(rows.offset, known)

    def sums(matrix: Array) -> Array:
        return metric.sums(observed, fit.predict_columns(matrix, offset), weights, blocks[known])

    # Every term gets the same shuffles, so that their comparison is paired.
    orders = [rng.permutation(len(known)) for _ in range(repeats)]
    result = [sums(columns)]
    for label in labels:
        own = np.array(fit.encoder.term_columns.get(label, ()), dtype=np.intp) - fit.encoder.terms.intercept
        original, total = columns[:, own], np.zeros_like(result[0])
        for order in orders:
            columns[:, own] = original[order]
            total += sums(columns)
        columns[:, own] = original
        result.append(total / repeats)
    return np.stack(result, axis=1)


def plot_importance(table: pd.DataFrame, ax: Any) -> Any:
    from statreg.plots.canvas import canvas
    from statreg.plots.lines import dots_with_limits, rows_size

    shown = table.head(MOST_PLOTTED)
    values, errors = shown["importance"].to_numpy(), shown["std_error"].to_numpy()
    with canvas(ax, size=rows_size(len(shown))) as (figure, (axes,)):
        dots_with_limits(axes, shown["term"].tolist(), values, values - errors, values + errors, reference=0)
        part = f", top {len(shown)} of {len(table):,} terms" if len(shown) < len(table) else ""
        axes.set(xlabel=f"{table.attrs['title']}, ± 1 SE", title=f"Permutation importance{part}")
    return figure
