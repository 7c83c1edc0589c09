"""What every fitted model offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import AbsentMemberError, UnsupportedError
from statreg.core.options import one_of, public
from statreg.core.partitions import Parts, is_partitioned
from statreg.core.tabular import frame_of, labels
from statreg.core.training import RowCounts, Training
from statreg.formula.encoder import Encoder
from statreg.formula.terms import parse_formula, update_formula
from statreg.formula.values import as_numbers
from statreg.inference.covariance import CovarianceChoice
from statreg.io.frames import as_frame, visible_columns
from statreg.models.entry import bind_options
from statreg.models.lazy import by_partition, predicts_by_partition
from statreg.models.spec import ModelSpec
from statreg.models.traits import Traits
from statreg.reporting.summary import summarise
from statreg.tables.table import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelFit(Traits, ABC):
    """Immutable. Whatever grows with the rows is in `training`; every other field is plain data that can be saved.

    A fit on a Dask frame has no `training`, and `partitions` makes that of each partition when it is needed.
    """

    spec: ModelSpec
    encoder: Encoder
    counts: RowCounts
    statistics: Mapping[str, float]
    training: Training | None
    partitions: Parts[Training] | None = None
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def title(self) -> str:
        """The kind of model, as the summary's heading."""

    @abstractmethod
    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        """On the response's scale. If `lenient`, an unknown level or an inestimable row still gets a number."""

    @property
    def outcome(self) -> str:
        return "continuous"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset({"mean"})

    def observed_values(self, data: pd.DataFrame) -> Array:
        assert self.encoder.terms.response is not None
        return as_numbers(self.encoder.scope(data).column(self.encoder.terms.response)).ravel()

    def rows(self, purpose: str) -> Training:
        if self.partitions is not None:
            raise UnsupportedError(
                f"{purpose} needs the training rows in memory, and this fit's are in a Dask frame. "
                "Fit it on that frame's .compute(), or on a .sample() of it."
            )
        if self.training is None:
            raise UnsupportedError(
                f"{purpose} needs the training rows in memory, and this fit does not hold them: it was saved without "
                "them, or pooled. Fit it on a table in memory, or save it with rows=True."
            )
        return self.training

    def given_data(self, purpose: str) -> Any:
        """The table or Dask frame that was fitted."""
        return self.partitions.source.frame if self.partitions and self.partitions.source else self.rows(purpose).data

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        raise UnsupportedError(f"This model ({self.title}) has no standard errors to change. Judge it by sr.cv(fit).")

    @property
    def formula(self) -> str:
        return self.spec.formula

    @property
    def nobs(self) -> int:
        return self.counts.used

    @property
    def df_resid(self) -> float:
        df = self.statistics.get("df_resid", np.nan)
        return int(df) if float(df).is_integer() else df

    @property
    @by_partition
    def fitted(self) -> pd.Series:
        """For the rows used."""
        training = self.rows("fitted")
        return pd.Series(training.fitted, training.index, name="fitted", copy=True)

    @public
    @by_partition
    def residuals(self, type: str = "response") -> pd.Series:
        """Observed less fitted, for the rows used."""
        one_of("type", type, ["response"])
        training = self.rows("residuals()")
        return pd.Series(training.response - training.fitted, training.index, name="resid")

    @public
    @by_partition
    def augment(self) -> pd.DataFrame:
        """Fitted values and residuals for the rows used."""
        return self._augmented(self.residuals().to_numpy())

    def _augmented(self, residuals: Array, **more: Array) -> pd.DataFrame:
        fitted = self.fitted
        return frame_of({"fitted": fitted.to_numpy(), "resid": residuals, **more}, fitted.index)

    @public
    def glance(self) -> pd.Series:
        """The statistics of the whole fit."""
        figures = {**self.statistics, "nobs": self.nobs}
        return pd.Series(np.array(list(figures.values()), dtype=float), labels(figures))

    @public
    @predicts_by_partition
    def predict(self, new: Any = None) -> pd.Series | pd.DataFrame:
        """One value for each row of `new`, NaN where a predictor is missing. By default, for the rows used."""
        frame = self.new_frame(new)
        return pd.Series(self.predict_values(frame), frame.index, name="estimate")

    def new_frame(self, new: Any) -> pd.DataFrame:
        return (
            self.rows("predict() without new rows").frame if new is None else as_frame(new, self.encoder.memory.columns)
        )

    @public
    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """Refit with a changed formula, in which `.` stands for what was there, or with other data or options."""
        frame = self.given_data("update() without data=") if data is None else data
        if data is not None and not is_partitioned(data):
            frame = as_frame(data, self.encoder.memory.columns)
        shared = {name: options.pop(name) for name in _SHARED_OPTIONS if name in options}
        options |= {name: None for name in ("weights", "subset") if name in shared and shared[name] is None}
        if formula is not None:
            old = parse_formula(self.formula)
            options["formula"] = update_formula(old, formula, visible_columns(frame), self.encoder.terms)
        spec = self.spec.with_options(**options)
        if shared.keys() & {"vcov", "cluster"}:
            spec = spec.with_options(covariance=CovarianceChoice())
        spec, frame = bind_options(spec, frame, **shared)
        refit: Any = spec.fit(frame)
        return refit  # type: ignore[no-any-return]

    @public
    def summary(self) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        return summarise(self)

    @public
    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A matplotlib figure: the model's usual one, or the `kind` named. `ax=` draws on your own axes."""
        from statreg.diagnostics.figures import plot_fit

        return plot_fit(self, kind, **options)

    @public
    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write one file that `sr.load` opens. It holds the training rows only with `rows=True`."""
        self.save_within(self, path, rows)

    @staticmethod
    def save_within(whole: Any, path: str | os.PathLike[str], rows: bool) -> None:
        """Save a fit, or a tool's wrapper around one. Tools lie below the models, and cannot import the writer."""
        from statreg.models.saving import save_fit

        save_fit(whole, path, rows=rows)

    def _instead_of(self, member: str) -> str:
        """What to use in place of a member of `_INSTEAD` that this kind lacks."""
        exports = [name for name in _INSTEAD if name.startswith("to_") and hasattr(type(self), name)]
        return f"Use {exports[0]}()." if member.startswith("to_") and exports else _INSTEAD[member]

    # Hidden from type checkers, which would take any name for a member.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _INSTEAD and not hasattr(type(self), name):
                raise AbsentMemberError(f"This model ({self.title}) has no '{name}'. {self._instead_of(name)}")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


_SHARED_OPTIONS = ("weights", "subset", "vcov", "cluster", "context")
_INSTEAD = {
    **dict.fromkeys(("coef", "tidy"), "See its effects by sr.slopes or sr.curve."),
    **dict.fromkeys(
        ("vcov", "confint", "with_vcov"), "Judge it by sr.cv(fit), or get bootstrap limits from sr.slopes with draws=."
    ),
    **dict.fromkeys(("to_statsmodels", "to_pygam", "to_linearmodels"), "It has no export to another library."),
}
