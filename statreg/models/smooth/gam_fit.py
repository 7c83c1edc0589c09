"""A fitted additive model."""

import math
from dataclasses import astuple, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import listing
from statreg.core.numbers import format_number, format_p
from statreg.core.options import public
from statreg.formula.smooths import AdditiveEncoder
from statreg.inference.covariance import CovarianceChoice, scored_rows
from statreg.inference.smooth_tests import SmoothTest, smooth_test
from statreg.inference.wald import coefficient_table
from statreg.models.gaussian import GaussianFit
from statreg.models.generalised import GeneralisedFit
from statreg.models.parametric import ParametricFit
from statreg.solvers.banded import banded_gram
from statreg.tables.table import Facts, Table

# A smooth that uses more than this share of its basis may be held back by it.
CROWDED = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GamFit(ParametricFit):
    """`smoothing` holds each curve's smoothing parameters, and `column_means` the design's means.

    `robust_tests` follow a covariance other than the model's.
    """

    encoder: AdditiveEncoder
    smooth_tests: tuple[SmoothTest, ...]
    smoothing: tuple[tuple[float, ...], ...]
    column_means: Array
    robust_tests: tuple[SmoothTest, ...] | None = None

    @property
    def title(self) -> str:
        return "Generalised additive model"

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each parametric coefficient, with its test and Wald limits. See also `smooths()`."""
        return super().tidy(level, exponentiate).iloc[: len(self.encoder.parametric.names)]

    def wald_limits(self, level: float) -> Array:
        return np.asarray(coefficient_table(self.estimates, level)[["conf_low", "conf_high"]])

    @public
    def smooths(self) -> pd.DataFrame:
        """A row for each smooth: its effective and reference degrees of freedom, and the test that it is zero."""
        rows = [astuple(test) for test in self.robust_tests or self.smooth_tests]
        return pd.DataFrame(rows, columns=[column.name for column in fields(SmoothTest)])

    @public
    def curve(self, term: str | None = None, *, level: float = 0.95, points: int = 100) -> pd.DataFrame:
        """One smooth on a grid, on the link scale, with its standard error and band: the numbers behind `plot()`."""
        from statreg.diagnostics.smooth_plots import curve_table

        return curve_table(self, term, level, points)

    @public
    def k_check(self, *, seed: int | None = 0) -> pd.DataFrame:
        """Whether each basis is large enough. A small p-value with `edf` near `k` says to raise `k`."""
        from statreg.diagnostics.smooths import k_check

        return k_check(self, self.residuals("deviance").to_numpy(), seed)

    @public
    def concurvity(self, *, pairs: bool = False) -> pd.DataFrame:
        """How far the other terms, or with `pairs` each other smooth, could stand in for a smooth: from 0 to 1."""
        from statreg.diagnostics.smooths import concurvity

        return concurvity(self, pairs)

    @public
    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Each smooth with its band and a rug, and surfaces as contours; or any other `kind` of plot.

        The smooths take `terms=`, `level=`, `residuals=True` for partial residuals, and `ax=`.
        """
        from statreg.diagnostics.smooth_plots import plot_smooths

        if kind == "smooths" or (kind is None and self.encoder.curves):
            return public(plot_smooths)(self, **options)
        return super().plot(kind, **options)

    @public
    def to_pygam(self) -> Any:
        """pygam's own model, fitted with the chosen smoothing. Its `columns_` name the columns of its X."""
        from statreg.models.exports.to_pygam import pygam_model

        return pygam_model(self)

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        """The smoothing's bias stays in the covariance, beside the new estimate of the sampling error."""
        fit = super().with_covariance(choice)
        if choice.is_default:
            return replace(fit, robust_tests=None)
        rows, covariance = scored_rows(self), fit.estimates.covariance
        working = rows.sample
        centring = replace(working.conditioner, mix=None)
        gram = rows.reduce(lambda part: banded_gram(centring.apply(part.design), part.weights))
        if (mix := working.conditioner.mix) is not None:
            gram = mix.T @ gram @ mix
        bias = working.dispersion * (working.bread - working.bread @ gram @ working.bread)
        estimates = replace(fit.estimates, covariance=replace(covariance, inner=covariance.inner + bias))
        tests, matrix = [], estimates.covariance.matrix
        for test, curve in zip(self.smooth_tests, self.encoder.curves, strict=True):
            own, place = curve.columns, np.arange(curve.columns.start, curve.columns.stop) - len(matrix)
            result = test.ref_df, math.nan, math.nan
            if not curve.smooth.term.random and np.isfinite(matrix[own, own]).all():
                rank = test.edf if curve.smooth.penalties.any(axis=0).all() else test.ref_df
                df = float(np.min(estimates.df))
                result = smooth_test(estimates.values[own], matrix[own, own], gram[place[:, None], place], rank, df)
            tests.append(SmoothTest(test.term, test.edf, *result))
        return replace(fit, estimates=estimates, robust_tests=tuple(tests))

    def facts(self) -> Facts:
        method = getattr(self.spec, "method", "") + (", with selection" if getattr(self.spec, "select", 0) else "")
        explained, edf = self.statistics["deviance_explained"], self.statistics["edf"]
        return (
            *super().facts(),
            ("Smoothing", f"{method}; {edf:.1f} edf in all explain {explained:.1%} of the deviance"),
        )

    def summary_tables(self, level: float, exponentiate: bool) -> tuple[Table, ...]:
        tests = self.robust_tests or self.smooth_tests
        tables = super().summary_tables(level, exponentiate) if self.encoder.parametric.names else ()
        rows = tuple(
            (test.term, f"{test.edf:.2f}", f"{test.ref_df:.2f}")
            + (("", "") if math.isnan(test.p_value) else (format_number(test.statistic), format_p(test.p_value)))
            for test in tests
        )
        crowded = [
            curve.label
            for curve, test in zip(self.encoder.curves, tests, strict=True)
            if test.edf > CROWDED * curve.smooth.width and not (curve.smooth.term.random or curve.smooth.term.fixed)
        ]
        notes = (f"Nearly all the basis is used by {listing(crowded)}. See k_check(), and try a larger k.",)
        symbol = "Chi-sq." if np.isinf(self.estimates.df).all() else "F"
        table = Table(("Smooth", "edf", "Ref. df", symbol, "p"), rows, notes=notes if crowded else ())
        return (*tables, table) if rows else tables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GaussianGamFit(GamFit, GaussianFit):
    @property
    def title(self) -> str:
        return "Additive model"

    @public
    def residuals(self, type: str = "deviance") -> Any:
        """As in mgcv, times the root of the weights by default. The "response" kind is observed less fitted."""
        return super().residuals(type)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralisedGamFit(GamFit, GeneralisedFit):
    pass
