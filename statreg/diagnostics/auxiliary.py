"""The side regressions behind residual tests."""

from dataclasses import dataclass

import numpy as np

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.design import Design
from statreg.solvers.least_squares import least_squares
from statreg.solvers.triangular import ordered_cholesky


@dataclass(frozen=True, eq=False)
class Gain:
    """What further columns explain of a response after the first ones: a sum of squares on `df` degrees of freedom."""

    explained: float
    df: int
    unexplained: float
    df_resid: int

    @property
    def f_ratio(self) -> float:
        return float(np.float64(self.explained) * self.df_resid / (self.unexplained * self.df))


def gain(first: Design, further: Design, response: Array, weights: Array | None = None) -> Gain:
    design = first.join(further)
    solution = least_squares(design, response, weights)
    effects, fitted = solution.effects[solution.kept >= first.width], solution.predict(design)
    unexplained = sum_of_squares(response - fitted, weights)
    return Gain(sum_of_squares(effects), len(effects), unexplained, design.rows - solution.rank)


def unit_cholesky(products: Array) -> tuple[Array, Array, Array]:
    """The columns that repeat no earlier ones, their Cholesky factor once scaled to unit length, and their lengths."""
    scale = np.sqrt(products.diagonal())
    scale[scale == 0] = 1
    kept, root = ordered_cholesky(products / scale / scale[:, None])
    return kept, root, scale[kept]


def standardised(values: Array) -> Array:
    centred: Array = values - values.mean()
    return centred / (centred.std() or 1.0)
