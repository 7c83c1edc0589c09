"""The least-squares problems behind the between, first-difference and random-effects estimators."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from statreg.core.arrays import Array, product, sum_of_squares
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.memory import require_columns
from statreg.solvers.absorb import Absorber
from statreg.solvers.crossprod import row_quadratic_forms
from statreg.solvers.least_squares import Problem, least_squares
from statreg.solvers.within import columns_of, within_least_squares


def group_means(problem: Problem, groups: Array) -> Problem:
    """A row for each group, whose weight is the sum of its rows'."""
    design, totals = problem.design, np.bincount(groups, problem.weights).astype(float)
    require_columns(len(totals), design.width)
    columns = chain(columns_of(design.without_intercept()), [problem.response])
    *means, response = (np.bincount(groups, product(column, problem.weights)) / totals for column in columns)
    return Problem(Design.from_columns(means, len(totals), intercept=design.intercept), response, totals)


def differenced(design: Design, later: Array, earlier: Array) -> Design:
    """An intercept stays, as the slope of a trend."""
    require_columns(len(later), design.width)
    changes = [column[later] - column[earlier] for column in columns_of(design.without_intercept())]
    return Design.from_columns(changes, len(later), intercept=design.intercept)


def first_differences(problem: Problem, later: Array, earlier: Array) -> Problem:
    response, weights = problem.response, problem.weights
    # Variances add. The factor 2 leaves equal weights as they were.
    combined = None if weights is None else 2 / (1 / weights[later] + 1 / weights[earlier])
    return Problem(differenced(problem.design, later, earlier), response[later] - response[earlier], combined)


@dataclass(frozen=True, eq=False)
class QuasiDemeaned:
    """Each row less `shares` of its group's mean. `group_variance` may be negative, and is then used as zero."""

    problem: Problem
    noise_variance: float
    group_variance: float
    shares: Array


def quasi_demeaned(problem: Problem, groups: Array) -> QuasiDemeaned:
    """With Swamy and Arora's variances, as Baltagi and Chang (1994) extend them to groups of unequal size."""
    design, means = problem.design, group_means(problem, groups)
    slopes = design.without_intercept()
    within = within_least_squares(Absorber([groups], problem.weights), slopes, problem.response)
    between, totals = least_squares(means.design, means.response, means.weights), np.asarray(means.weights)
    df_within, df_between = design.rows - means.count - within.slopes.rank, means.count - between.rank
    if min(df_within, df_between) < 1:
        lacking = "rows a group" if df_within < 1 else "groups"
        raise FitError(f"There are too few {lacking} to estimate both variances with this many terms. Try sr.lmer.")
    noise = sum_of_squares(within.residuals, problem.weights) / df_within
    leverage = totals * row_quadratic_forms(between.conditioner.apply(means.design), between.bread)
    spread = sum_of_squares(means.response - between.predict(means.design), totals)
    variance = float((spread - df_between * noise) / (totals @ (1 - leverage)))
    shares = 1 - np.sqrt(noise / (noise + totals * max(variance, 0)))
    pairs = zip(chain(columns_of(design), [problem.response]), [*columns_of(means.design), means.response], strict=True)
    *columns, response = (column - (shares * mean)[groups] for column, mean in pairs)
    transformed = Design(design.rows, Design.from_columns(columns, design.rows).blocks, design.noise)
    return QuasiDemeaned(Problem(transformed, response, problem.weights), noise, variance, shares)
