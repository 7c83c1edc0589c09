"""A fitted instrumented regression, and its tests of the instruments."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.distributions import chi_squared_p_value
from statreg.core.errors import FitError, FitWarning, UnsupportedError, warn
from statreg.core.numbers import format_number, format_p
from statreg.core.options import public
from statreg.core.training import Training, WorkingProblem
from statreg.inference.covariance import CovarianceChoice, clusters_of
from statreg.models.econometric.absorbed import AbsorbedFit
from statreg.models.lm import regress, retested
from statreg.models.parametric import ParametricFit
from statreg.models.scored import estimates_on, trailing_test
from statreg.solvers.absorb import Absorber
from statreg.solvers.instruments import FirstStage, SecondStep, first_stage
from statreg.solvers.least_squares import Solution
from statreg.tables.table import Facts, Table

# Staiger and Stock's (1997) rule of thumb.
WEAK_BELOW = 10.0
_METHODS = {"2sls": "2SLS", "liml": "LIML", "gmm": "two-step GMM"}


@dataclass(frozen=True)
class InstrumentTest:
    """`df_denominator` is NaN for a chi-squared test."""

    test: str
    statistic: float
    df: float
    df_denominator: float
    p_value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class IvTraining(Training):
    """`columns` and `instruments` are less any absorbed effects.

    `scores` serves covariances only: the usual influence measures and residual tests do not hold.
    """

    columns: Design
    instruments: Design
    endogenous: Array
    scores: WorkingProblem

    @property
    def absorbed_count(self) -> int:
        return int(self.scores.parameters) - len(self.scores.bread)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvFit(ParametricFit):
    method: str
    endogenous: tuple[str, ...]
    tests: tuple[InstrumentTest, ...]

    @property
    def title(self) -> str:
        return f"Instrumental variables by {_METHODS[self.method]}"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset()

    @public
    def diagnostics(self) -> pd.DataFrame:
        """A row for each first stage's F, then Wu-Hausman, then Sargan or, with robust errors, Hansen's J.

        All follow the fit's covariance. The last is NaN when no instrument is to spare.
        """
        table = pd.DataFrame([vars(test) for test in self.tests], columns=list(InstrumentTest.__annotations__))
        return table.set_axis(table["test"].rename(None))

    def iv_rows(self, purpose: str) -> IvTraining:
        rows = self.rows(purpose)
        assert isinstance(rows, IvTraining)
        return rows

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        rows = self.iv_rows("Another covariance")
        exogenous = np.setdiff1d(np.arange(rows.design.width), rows.endogenous)
        outside = rows.instruments.select(np.arange(len(exogenous), rows.instruments.width))
        return self.with_tests(first_stage(rows.columns, exogenous, outside, rows.weights), choice)

    def with_tests(self, stage: FirstStage, choice: CovarianceChoice) -> Self:
        """With this covariance, and the tests made by it."""
        rows = self.iv_rows("Another covariance")
        if self.method == "gmm" and choice.is_default:
            choice = CovarianceChoice("HC0")
        scores = rows.scores
        if choice.kind in ("HC2", "HC3"):
            room = (1 - _leverage(rows)) ** (0.5 if choice.kind == "HC2" else 1)
            scaled = replace(rows, working=replace(scores, residuals=scores.residuals / room))
            estimates = estimates_on(self, scaled, CovarianceChoice("HC0"))
            estimates = replace(estimates, covariance=replace(estimates.covariance, label=choice.kind))
        else:
            estimates = estimates_on(self, replace(rows, working=scores), choice)
        tests = self._tests(rows, stage, choice) if self.endogenous else ()
        return retested(replace(self, estimates=estimates, tests=tests))

    def _tests(self, rows: IvTraining, stage: FirstStage, choice: CovarianceChoice) -> tuple[InstrumentTest, ...]:
        size, weights, residuals = len(rows.response), rows.weights, rows.scores.residuals

        def f_test(name: str, design: Design, solution: Solution, errors: Array, first: int) -> InstrumentTest:
            count = solution.rank + rows.absorbed_count
            variance = np.divide(sum_of_squares(errors, weights), size - count)
            working = WorkingProblem(
                design, weights, errors, solution.conditioner, solution.bread, count, variance,
                absorbed=rows.scores.absorbed,
            )  # fmt: skip
            return InstrumentTest(name, *trailing_test(self, replace(rows, working=working), solution, first, choice))

        labels = [
            f"Weak instruments ({name})" if self.endogenous[1:] else "Weak instruments" for name in self.endogenous
        ]
        tests = [
            f_test(label, stage.instruments, solution, errors, stage.included)
            for label, solution, errors in zip(labels, stage.solutions, stage.errors, strict=True)
        ]
        self._warn_if_weak(min(test.statistic for test in tests), stage, rows.absorbed_count)
        controlled = rows.columns.join(Design.from_columns(stage.errors, size))
        solution, working = regress(controlled, residuals, weights)
        tests.append(f_test("Wu-Hausman", controlled, solution, working.residuals, rows.columns.width))
        spare = stage.solutions[0].rank - len(rows.scores.bread)
        name, statistic = self._overidentification(rows, stage, choice) if spare else ("Sargan", np.nan)
        return (*tests, InstrumentTest(name, statistic, spare, np.nan, float(chi_squared_p_value(statistic, spare))))

    def _overidentification(self, rows: IvTraining, stage: FirstStage, choice: CovarianceChoice) -> tuple[str, float]:
        """Sargan's test needs classical errors. Hansen's J allows for unequal variances and one clustering."""
        if self.method == "gmm":
            return "Hansen's J", self.statistics["hansen_j"]
        if choice.is_default:
            residuals, weights = rows.scores.residuals, rows.weights
            left = regress(stage.instruments, residuals, weights)[1].residuals
            # Each absorbed effect uses up a row. Counting them would make the test reject too often.
            free = len(left) - rows.absorbed_count
            return "Sargan", free * (1 - sum_of_squares(left, weights) / sum_of_squares(residuals, weights))
        clusters = [] if choice.cluster is None else list(clusters_of(self, choice.cluster).values())
        if choice.kind != "HAC" and len(clusters) < 2:
            with suppress(FitError):
                codes = clusters[0].codes if clusters else None
                return "Hansen's J", SecondStep(stage, rows.columns, rows.scores, codes).hansen_j
        return "Hansen's J (not defined for these errors)", np.nan

    def _warn_if_weak(self, least: float, stage: FirstStage, absorbed: int) -> None:
        name = "first-stage F"
        # Each column can have a strong first stage while the instruments fail to tell the columns apart.
        if len(self.endogenous) > 1 and not np.isnan(self.estimates.values[stage.endogenous]).any():
            name, least = min((name, least), ("Cragg-Donald F", stage.cragg_donald(absorbed)), key=lambda pair: pair[1])
        if least < WEAK_BELOW:
            warn(
                f"The instruments are weak: the {name} is {format_number(least, 3)}, below {WEAK_BELOW:g}. The "
                "estimates lean towards least squares, and their tests reject too often.",
                FitWarning,
            )

    def facts(self) -> Facts:
        return (("Endogenous", ", ".join(self.endogenous) or "none"),)

    def summary_tables(self, level: float, exponentiate: bool) -> tuple[Table, ...]:
        rows = tuple(
            (
                test.test,
                format_number(test.statistic),
                ", ".join(f"{df:,.0f}" for df in (test.df, test.df_denominator) if not np.isnan(df)),
                format_p(test.p_value),
            )
            for test in self.tests
            if test.df
        )
        tests = Table(("Test", "Statistic", "df", "p"), rows, title="Instruments")
        return (*super().summary_tables(level, exponentiate), *[tests] * bool(rows))

    @public
    def to_linearmodels(self) -> Any:
        """linearmodels' own results for the same rows and columns, less any offset and aliased columns."""
        from statreg.models.exports.to_linearmodels import iv_results

        return iv_results(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedIvFit(AbsorbedFit, IvFit):
    @public
    def to_linearmodels(self) -> Any:
        """Not available: linearmodels' instrumented models absorb no effects."""
        raise UnsupportedError("linearmodels absorbs no effects here. Put factor(...) among the terms and export that.")


def _leverage(rows: IvTraining) -> Array:
    """How far each row's fitted value follows its own response."""
    scores = rows.scores
    columns = scores.conditioner.apply(rows.columns)
    parts = [(columns.dense(span) @ scores.bread * scores.conditioned.dense(span)).sum(1) for span in columns.chunks()]
    own = np.asarray(product(np.concatenate(parts), rows.weights))
    return own + Absorber(scores.absorbed, rows.weights).leverage() if scores.absorbed else own
