"""Weighted sums of a model's predictions, with their gradients in its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.design import Block, Design, chunk_rows
from statreg.core.errors import OptionError, UnsupportedError, recording
from statreg.core.options import one_of
from statreg.core.parallel import spans
from statreg.core.protocols import IdentityLink, Link, is_parametric, require_fit, require_parametric
from statreg.formula.encoder import NewRows
from statreg.solvers.crossprod import transposed_times

# Quantities × coefficients: 400 MB of gradients.
MOST_GRADIENTS = 50_000_000


@dataclass(frozen=True, eq=False)
class Sums:
    """`gradients` has a row for each value, and no columns for a model without a covariance.

    Aliased coefficients count as zero, so a value means nothing until its gradient is found estimable. A difference
    may be estimable when its parts are not.
    """

    values: Array
    gradients: Array

    def __getitem__(self, rows: Array | slice) -> "Sums":
        return Sums(self.values[rows], self.gradients[rows])

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.values - other.values, self.gradients - other.gradients)

    @staticmethod
    def stack(parts: Sequence["Sums"]) -> "Sums":
        return Sums(np.concatenate([p.values for p in parts]), np.concatenate([p.gradients for p in parts]))


@dataclass(frozen=True, eq=False)
class Groups:
    """The sum that each row goes into, and its weight there."""

    codes: Array
    count: int
    weights: Array

    @cached_property
    def _idle(self) -> Array:
        return np.flatnonzero(self.weights == 0)

    def _weighted(self, values: Array) -> Array:
        """Rows of zero weight are left out, even if they have no prediction."""
        weighted: Array = values * self.weights
        weighted[self._idle] = 0
        return weighted

    def totals(self, values: Array) -> Array:
        """For a matrix, the totals of each column in turn."""
        if values.ndim == 2:
            return np.concatenate([self.totals(column) for column in values.T])
        weighted = self._weighted(values)
        return np.array([weighted.sum()]) if self.count == 1 else np.bincount(self.codes, weighted, self.count)

    def design_totals(self, design: Design, scale: Array) -> Array:
        """A row for each group, without expanding any factor."""
        scale = self._weighted(scale)
        if self.count == 1:
            return transposed_times(design, scale)[None]
        totals = np.zeros((self.count, design.block_width))
        for block in design.blocks:
            if not block.by_cell:
                totals[:, block.columns] = self._expanded_totals(block, scale)
                continue
            entries = scale if block.values is None else scale * (block.values - block.shift)
            if block.codes is None:
                totals[:, block.columns[0]] = np.bincount(self.codes, entries, self.count)
            else:
                cells = np.multiply(block.codes, self.count, dtype=np.intp) + self.codes
                by_cell = np.bincount(cells, entries, block.cells * self.count).reshape(block.cells, self.count)
                totals[:, block.columns] = block.to_columns(by_cell).T
        return totals if design.mix is None else totals @ design.mix

    def _expanded_totals(self, block: Block, scale: Array) -> Array:
        from scipy import sparse

        totals = np.zeros((self.count, len(block.columns)))
        for rows in spans(len(scale), chunk_rows(len(block.columns))):
            size = rows.stop - rows.start
            block.fill(expanded := np.empty((len(block.columns), size)), rows)
            members = sparse.csc_array((scale[rows], self.codes[rows], np.arange(size + 1)), (self.count, size))
            totals += members @ expanded.T
        return totals


@dataclass(frozen=True, eq=False)
class Predicted:
    """`values` is the linear predictor if the model has one, and else its predictions."""

    values: Array
    rows: NewRows | None = None

    @property
    def design(self) -> Design:
        assert self.rows is not None
        return self.rows.design


def effects_fit(fit: Any, tool: str) -> Any:
    """The model whose effects are wanted: for a selection, the one it chose."""
    chosen = require_fit(fit, tool).chosen
    if hasattr(chosen, "taus"):
        raise UnsupportedError(f"{tool} takes one quantile at a time, such as fit[{chosen.taus[0]:g}].")
    return require_parametric(fit, tool) if is_parametric(chosen) else chosen


def is_linear(fit: Any) -> bool:
    """Whether predictions are a link of design × coefficients."""
    return is_parametric(fit) and fit.outcome != "categories"


def is_differenced(fit: Any) -> bool:
    return getattr(fit, "model", None) == "fd"


def link_for(fit: Any, scale: str, *, mean: bool = True) -> Link:
    one_of("scale", scale, ["response", "link", "original"])
    fit = fit.parts[0]
    if not is_linear(fit):
        if scale != "response":
            raise UnsupportedError(f'This model ({fit.title}) has effects only with scale="response".')
        return IdentityLink()
    link: Link = IdentityLink() if scale == "link" else fit.link if scale == "response" else fit.unlogging(mean=mean)
    return link


def refuse_too_many(fit: Any, count: int) -> None:
    most = min(MOST_GRADIENTS // max(len(fit.estimates.names), 1), 10**6) if is_parametric(fit) else 10**6
    if count > most:
        raise OptionError(f"That asks for {count:,} estimates; the limit is {most:,}. Choose fewer levels with at=.")


@dataclass(frozen=True, eq=False)
class Model:
    """One fit as effects see it. With a prediction for each category, the sums repeat for each in turn."""

    fit: Any
    link: Link

    @cached_property
    def linear(self) -> bool:
        return is_linear(self.fit)

    def predict(self, frame: pd.DataFrame, *, lenient: bool = False) -> Predicted:
        fit = self.fit
        with recording(quiet=True):
            if not is_parametric(fit):
                return Predicted(np.asarray(fit.predict_values(frame), dtype=float))
            # A model of first differences predicts changes, but its coefficients are those of the levels.
            rows = (fit.encoder if is_differenced(fit) else fit).encode(frame, lenient=lenient)
            if not self.linear:
                return Predicted(fit.predict_values(frame), rows)
        predictor = rows.design.times(fit.estimates.solution)
        if rows.offset is not None:
            predictor += rows.offset
        predictor[~rows.complete] = np.nan
        return Predicted(predictor, rows)

    def sums(self, predicted: Predicted, groups: Groups) -> Sums:
        return Sums(groups.totals(self.link.inverse(predicted.values)), self._gradients(predicted, groups))

    def differences(self, above: Predicted, below: Predicted, groups: Groups) -> Sums:
        """Predictions that nearly agree are subtracted row by row, before any sum can swallow the difference."""
        gaps = groups.totals(self.link.inverse(above.values) - self.link.inverse(below.values))
        return Sums(gaps, self._gradients(above, groups) - self._gradients(below, groups))

    def _gradients(self, predicted: Predicted, groups: Groups) -> Array:
        rows, count = predicted.rows, groups.count * (predicted.values.size // len(predicted.values))
        if rows is None:
            return np.empty((count, 0))
        if self.linear:
            return groups.design_totals(rows.design, self.link.inverse_deriv(predicted.values))
        by_level = self.fit.chance_gradients(rows.design, rows.offset, partial(groups.design_totals, rows.design))
        return np.asarray(by_level).reshape(count, -1)
