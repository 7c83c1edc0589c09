"""Quantile regressions at several quantiles, as one fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError, listing
from statreg.core.options import one_of, public
from statreg.inference.covariance import CovarianceChoice
from statreg.models.fit import ModelFit
from statreg.models.parametric import ParametricFit
from statreg.models.spec import ModelSpec
from statreg.reporting.summary import coefficient_rows, summarise
from statreg.tables.table import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileSet(ModelFit):
    """Tables have a column for each quantile, or a `tau` column. `fit[tau]` is an ordinary fit, for any other tool."""

    fits: tuple[ParametricFit, ...]

    @classmethod
    def of(cls, spec: ModelSpec, fits: Sequence[ParametricFit]) -> Self:
        first = fits[0]
        training = first.rows("A quantile fit")
        training = replace(training, fitted=np.column_stack([fit.fitted for fit in fits]))
        statistics = {"df_resid": first.df_resid}
        return cls(
            spec=spec,
            encoder=first.encoder,
            counts=first.counts,
            statistics=statistics,
            training=training,
            fits=tuple(fits),
        )

    @property
    def title(self) -> str:
        return "Quantile regressions"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset()

    @property
    def parts(self) -> tuple[ParametricFit, ...]:
        return self.fits

    @property
    def taus(self) -> pd.Index:
        return pd.Index([fit.statistics["tau"] for fit in self.fits], name="tau")

    def __getitem__(self, tau: float) -> ParametricFit:
        for fit in self.fits:
            if isinstance(tau, float) and abs(fit.statistics["tau"] - tau) < 1e-9:
                return fit
        raise OptionError(f"There is no fit at tau = {tau!r}. There are fits at {listing(self.taus, 20)}.")

    def _instead_of(self, member: str) -> str:
        if hasattr(type(self.fits[0]), member):
            return f"Take one quantile at a time, as in fit[{self.taus[0]:g}].{member}."
        return super()._instead_of(member)

    def _side_by_side(self, parts: Sequence[Any]) -> pd.DataFrame:
        return pd.concat(parts, axis=1, keys=self.taus)

    def _stacked(self, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(parts, keys=self.taus).reset_index("tau")

    @property
    def outcome(self) -> str:
        raise UnsupportedError(f"This tool takes one quantile at a time, such as fit[{self.taus[0]:g}].")

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        return np.column_stack([fit.predict_values(data, lenient=lenient) for fit in self.fits])

    @property
    def coef(self) -> pd.DataFrame:
        return self._side_by_side([fit.coef for fit in self.fits])

    @property
    def fitted(self) -> pd.DataFrame:
        return self._side_by_side([fit.fitted for fit in self.fits])

    @public
    def residuals(self, type: str = "response") -> pd.DataFrame:
        """A column for each quantile."""
        return self._side_by_side([fit.residuals(type) for fit in self.fits])

    @public
    def augment(self) -> pd.DataFrame:
        """The rows used, once for each quantile."""
        return self._stacked([fit.augment() for fit in self.fits])

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each quantile and coefficient."""
        return self._stacked([fit.tidy(level, exponentiate) for fit in self.fits]).reset_index(drop=True)

    @public
    def confint(self, method: str = "wald", level: float = 0.95, **options: Any) -> pd.DataFrame:
        """A row for each quantile and coefficient."""
        return self._stacked([fit.confint(method, level, **options) for fit in self.fits])

    @public
    def predict(self, new: Any = None, **options: Any) -> pd.DataFrame:
        """A column for each quantile. They are fitted apart, so they can cross where the data is thin."""
        return self._side_by_side([fit.predict(new, **options) for fit in self.fits])

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        return replace(self, fits=tuple(fit.with_covariance(choice) for fit in self.fits))

    @public
    def with_vcov(self, vcov: str | None = None, **options: Any) -> Self:
        """With this covariance at every quantile."""
        fits = [fit.with_vcov(vcov, **options) for fit in self.fits]
        notes = dict.fromkeys([*self.notes, *(note for fit in fits for note in fit.notes)])
        return replace(self.of(replace(self.spec, covariance=fits[0].spec.covariance), fits), notes=tuple(notes))

    @public
    def summary(self, level: float = 0.95) -> Summary:
        """A table for each quantile."""
        tables = tuple(coefficient_rows(self[tau].tidy(level), "t", level, title=f"tau = {tau:g}") for tau in self.taus)
        return summarise(self, above=(("Std. errors", self.fits[0].estimates.covariance.label),), tables=tables)

    @public
    def plot(  # type: ignore[override]
        self, kind: str | None = None, *, terms: Sequence[str] | None = None, level: float = 0.95, ax: Any = None
    ) -> Any:
        """Each coefficient, or those in `terms`, across the quantiles, with its limits."""
        from statreg.plots.canvas import canvas
        from statreg.plots.lines import curve, reference_line

        one_of("kind", kind, [None, "coefficients"])
        paths = dict(list(self.tidy(level).dropna(subset="estimate").groupby("term", sort=False)))
        names = list(paths) if terms is None else [one_of("terms", name, paths) for name in np.ravel(terms).tolist()]
        if len(names) > 36:
            raise OptionError(f"The plot holds at most 36 coefficients, not {len(names):,}. Choose some with terms=.")
        with canvas(ax, len(names), size=(3.8, 2.9)) as (figure, axes):
            for name, panel in zip(names, axes, strict=True):
                path = paths[name]
                line = curve(panel, *(path[key].to_numpy() for key in ("tau", "estimate", "conf_low", "conf_high")))
                line.set(marker="o", markersize=3)
                if path["conf_low"].min() < 0 < path["conf_high"].max():
                    reference_line(panel, y=0)
                panel.set(title=name, xlabel="Quantile", ylabel="Coefficient")
        return figure
