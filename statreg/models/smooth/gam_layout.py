"""Between an additive model's own columns and its solver's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.estimates import Conditioner, Covariance, Estimates
from statreg.formula.smooth_terms import SHAPES
from statreg.formula.smooths import AdditiveEncoder, joined
from statreg.models.parametric import named_estimates
from statreg.solvers.banded import column_means
from statreg.solvers.least_squares import Solution


@dataclass(frozen=True, eq=False)
class Layout:
    """The solver's columns: the parametric ones as `plain` conditions them, then smooths with diagonal penalties."""

    encoder: AdditiveEncoder
    plain: Solution

    @cached_property
    def conditioner(self) -> Conditioner:
        own, added = self.plain.conditioner, len(self.encoder.names) - len(self.plain.coefficients)
        return Conditioner(
            own.width + added,
            np.append(own.kept, own.width + np.arange(added)),
            None if own.shift is None else np.append(own.shift, np.zeros(added)),
            None if own.mix is None else linalg.block_diag(own.mix, np.eye(added)),
        )

    @cached_property
    def places(self) -> list[slice]:
        aliased = len(self.plain.coefficients) - self.plain.rank
        return [slice(curve.columns.start - aliased, curve.columns.stop - aliased) for curve in self.encoder.curves]

    def _spread(self, by_curve: list[Array]) -> Array:
        """Stack rows that each cover one curve's columns."""
        return np.asarray(linalg.block_diag(np.empty((0, self.plain.rank)), *by_curve))

    @cached_property
    def penalties(self) -> Array:
        return self._spread([curve.smooth.penalties for curve in self.encoder.curves])

    @cached_property
    def bounds(self) -> Array | None:
        """Combinations of the coefficients that must not be negative."""
        by_curve = []
        for smooth in (curve.smooth for curve in self.encoder.curves):
            rows = [np.empty((0, smooth.width))]
            for order, sign in map(SHAPES.__getitem__, smooth.term.shapes):
                assert smooth.rotation is not None
                splines = smooth.rotation if smooth.centring is None else smooth.centring @ smooth.rotation
                rows.append(sign * np.diff(splines, order, axis=0))
            by_curve.append(np.vstack(rows))
        return self._spread(by_curve) if any(map(len, by_curve)) else None

    def by_curve(self, by_penalty: Array) -> tuple[tuple[float, ...], ...]:
        ends = np.cumsum([len(curve.smooth.penalties) for curve in self.encoder.curves], dtype=np.intp)
        return tuple(tuple(part.tolist()) for part in np.split(by_penalty, ends)[:-1])

    def rotated(self, design: Design) -> Design:
        """From the encoder's design, whose last blocks are the smooths'."""
        first = len(design.blocks) - len(self.encoder.smooths)
        plain = self.plain.conditioner.apply(Design(design.rows, design.blocks[:first])).unmixed()
        blocks = []
        for smooth, block in zip(self.encoder.smooths, design.blocks[first:], strict=True):
            coding = block.coding
            if smooth.rotation is not None and coding is not None:
                coding = (coding.reshape(-1, smooth.width) @ smooth.rotation).reshape(coding.shape)
            blocks.append(replace(block, columns=np.arange(len(block.columns)), coding=coding))
        return joined(plain, blocks)

    def column_means(self, design: Design) -> Array:
        """A centred smooth's are zero, which spares a pass over its rows."""
        centred = [c.columns for c in self.encoder.curves if c.smooth.term.by is None and c.smooth.centring is not None]
        means, others = np.zeros(design.width), np.delete(np.arange(design.width), np.r_[*centred, :0].astype(int))
        means[others] = column_means(design.select(others))
        return means

    def estimates(self, conditioned: Array, covariance: Covariance, df: float) -> Estimates:
        named = named_estimates(self.encoder.parametric, self.plain, covariance, df)
        names, null_space = self.encoder.names, named.null_space
        if null_space is not None:
            null_space = np.pad(null_space, ((0, len(names) - len(null_space)), (0, 0)))
        values = self.conditioner.restore(conditioned)
        return replace(named, names=names, values=values, terms=self.encoder.term_columns, null_space=null_space)
