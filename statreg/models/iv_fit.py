"""A fitted instrumented regression, and its tests of the instruments."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.distributions import chi_squared_p_value
from statreg.core.errors import FitWarning, warn
from statreg.core.numbers import format_number, format_p
from statreg.core.options import public
from statreg.core.training import Training, WorkingProblem
from statreg.inference.covariance import CovarianceChoice
from statreg.models.lm import regress, retested
from statreg.models.parametric import ParametricFit
from statreg.models.scored import estimates_on, trailing_test
from statreg.solvers.instruments import FirstStage, first_stage
from statreg.solvers.least_squares import Solution
from statreg.tables.table import Facts, Table

# Staiger and Stock's (1997) rule of thumb.
WEAK_BELOW = 10.0
_METHODS = {"2sls": "two-stage least squares", "liml": "LIML", "gmm": "two-step GMM"}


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
    """`scores` serves covariances only: the usual influence measures and residual tests do not hold."""

    instruments: Design
    endogenous: Array
    scores: WorkingProblem


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvFit(ParametricFit):
    method: str
    endogenous: tuple[str, ...]
    tests: tuple[InstrumentTest, ...]

    @property
    def title(self) -> str:
        return f"Instrumental variables, by {_METHODS[self.method]}"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset()

    @public
    def diagnostics(self) -> pd.DataFrame:
        """A row for each first stage's F, then Wu-Hausman, then Sargan or, for GMM, Hansen's J.

        The first two follow the fit's covariance. The last is NaN when no instrument is to spare.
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
        return self.with_tests(first_stage(rows.design, exogenous, outside, rows.weights), choice)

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
        def f_test(name: str, solution: Solution, working: WorkingProblem, first: int) -> InstrumentTest:
            statistic, p_value, count = trailing_test(self, replace(rows, working=working), solution, first, choice)
            return InstrumentTest(name, statistic, count, len(rows.response) - solution.rank, p_value)

        tests, size = [], len(rows.response)
        for name, solution, error in zip(self.endogenous, stage.solutions, stage.errors, strict=True):
            variance = np.divide(sum_of_squares(error, rows.weights), size - solution.rank)
            working = WorkingProblem(
                stage.instruments, rows.weights, error, solution.conditioner, solution.bread, solution.rank, variance
            )
            label = "Weak instruments" if len(self.endogenous) == 1 else f"Weak instruments ({name})"
            tests.append(f_test(label, solution, working, stage.included))
        self._warn_if_weak(min(test.statistic for test in tests), stage)
        residuals, controlled = rows.scores.residuals, rows.design.join(Design.from_columns(stage.errors, size))
        tests.append(f_test("Wu-Hausman", *regress(controlled, residuals, rows.weights), rows.design.width))
        spare = stage.solutions[0].rank - rows.scores.parameters
        statistic = self.statistics.get("hansen_j", np.nan)
        if spare and self.method != "gmm":
            left = regress(stage.instruments, residuals, rows.weights)[1].residuals
            statistic = size * (1 - sum_of_squares(left, rows.weights) / sum_of_squares(residuals, rows.weights))
        name, p_value = "Hansen's J" if self.method == "gmm" else "Sargan", float(chi_squared_p_value(statistic, spare))
        return (*tests, InstrumentTest(name, statistic, spare, np.nan, p_value))

    def _warn_if_weak(self, least: float, stage: FirstStage) -> None:
        name = "first-stage F"
        # Each column can have a strong first stage while the instruments fail to tell the columns apart.
        if len(self.endogenous) > 1 and not np.isnan(self.estimates.values[stage.endogenous]).any():
            name, least = min((name, least), ("Cragg-Donald F", stage.cragg_donald()), key=lambda pair: pair[1])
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
        from statreg.models.linearmodels_exports import iv_results

        return iv_results(self)


def _leverage(rows: IvTraining) -> Array:
    """How far each row's fitted value follows its own response."""
    scores = rows.scores
    columns = scores.conditioner.apply(rows.design)
    parts = [(columns.dense(span) @ scores.bread * scores.conditioned.dense(span)).sum(1) for span in columns.chunks()]
    return np.asarray(product(np.concatenate(parts), rows.weights))
