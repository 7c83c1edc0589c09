"""What a fit keeps of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.estimates import Conditioner


@dataclass(frozen=True)
class RowCounts:
    """Where the data's rows went. A row missing in two columns is counted under both in `missing_by_column`."""

    total: int
    used: int
    outside_subset: int
    missing: int
    zero_weight: int
    missing_by_column: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class WorkingProblem:
    """The weighted least-squares problem at convergence. A row's score is `design row × weight × residual`.

    `bread` is the inverse of X'WX in the conditioner's basis. `parameters` counts absorbed effects too.
    `least_squares` is False for likelihood fits, whose clustered errors take no (n − 1) / (n − k) factor and
    keep their own reference distribution. `absorbed` holds the codes of each absorbed factor; the design is then
    the demeaned one.
    """

    design: Design
    weights: Array | None
    residuals: Array
    conditioner: Conditioner
    bread: Array
    parameters: float
    dispersion: float
    least_squares: bool = True
    absorbed: tuple[Array, ...] = ()

    @cached_property
    def conditioned(self) -> Design:
        return self.conditioner.apply(self.design)

    @cached_property
    def cache(self) -> dict[str, Array]:
        """For values with one item a row, such as leverage, that several tools need and none should compute twice."""
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """Everything in a fit that grows with the rows. A saved fit goes without it.

    `data` is a snapshot of all rows and columns given, and `used` the positions of the rows used (None for all).
    The arrays cover the rows used; `weights` are the user's, and `fitted` is on the response's scale.
    """

    data: pd.DataFrame
    used: Array | None
    design: Design
    response: Array
    fitted: Array
    weights: Array | None = None
    offset: Array | None = None
    working: WorkingProblem | None = None

    @property
    def positions(self) -> Array:
        return np.arange(len(self.data)) if self.used is None else self.used

    @cached_property
    def index(self) -> pd.Index:
        return self.data.index if self.used is None else self.data.index.take(self.used)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows used, with all columns."""
        return self.data if self.used is None else self.data.take(self.used)
