"""Tests of the errors' variance: Breusch-Pagan, White, and overdispersion."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from statreg.core.arrays import product, sum_of_squares
from statreg.core.design import Block, Design
from statreg.core.errors import DataError, FormulaError, UnsupportedError
from statreg.core.options import one_of, public
from statreg.core.results import TestResult
from statreg.diagnostics.auxiliary import gain, standardised
from statreg.diagnostics.residuals import KNOWN_DISPERSION, Residuals, residuals_of, residuals_to_test
from statreg.formula.model_frame import model_frame
from statreg.formula.scope import Memory, Scope
from statreg.formula.terms import expand, parse_formula
from statreg.io.frames import visible_columns

MOST_WHITE_COLUMNS = 3000
_EQUAL = "the errors have equal variance"
_INSTEAD = "Use sr.check(fit), or sr.overdispersion(fit) for counts."


@public
def breusch_pagan(fit: Any, by: str | None = None, *, studentize: bool = True) -> TestResult:
    """Test whether the errors' variance changes with the predictors, as `lmtest::bptest` does.

    `by` names other terms to test, as in "x + group", or is "fitted" for the fitted values. `studentize` gives
    Koenker's form, which does not rest on normal errors. A weighted fit is tested for variance left after weighting.
    """
    residuals = residuals_to_test(fit, "breusch_pagan()", "mean", "variance", "normality", instead=_INSTEAD)
    design = residuals.training.design if by is None else _named_design(residuals, by)
    name = "Studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    return _variance_test(name, residuals, design, studentize=studentize)


@public
def white(fit: Any) -> TestResult:
    """White's test of equal variance, against the predictors, their squares and their products."""
    residuals = residuals_to_test(fit, "white()", "mean", "variance", "normality", instead=_INSTEAD)
    return _variance_test("White's test", residuals, _products(residuals.training.design))


def _variance_test(name: str, residuals: Residuals, design: Design, *, studentize: bool = True) -> TestResult:
    squares = residuals.pearson**2
    found = gain(Design.constant(design.rows), design.without_intercept(), squares / squares.mean())
    if not found.df:
        raise UnsupportedError(f"{name} needs a predictor that varies, for the variance to depend on.")
    if not found.df_resid:
        raise UnsupportedError(
            f"{name} would need as many coefficients as there are rows ({design.rows:,}). "
            'Use sr.breusch_pagan(fit, by="fitted").'
        )
    statistic = found.explained / ((found.explained + found.unexplained) / design.rows if studentize else 2)
    return TestResult.chi_squared(name, _EQUAL, statistic, found.df)


def _named_design(residuals: Residuals, by: str) -> Design:
    training = residuals.training
    if not isinstance(by, str):
        raise FormulaError(f'by must be terms such as "x + group", or "fitted", not a {type(by).__name__}.')
    if by == "fitted" and by not in training.data.columns:
        return Design.from_columns([standardised(training.fitted)], residuals.count)
    formula = parse_formula("~" + by.strip().removeprefix("~"), needs_response=False)
    terms = expand(formula, visible_columns(training.data))
    frame = model_frame(Scope(training.frame, Memory(residuals.fit.spec.context)), terms.variables)
    if frame.counts.missing:
        raise DataError(f"by='{by}' is missing in {frame.counts.missing:,} of the rows that the fit used.")
    return frame.design(frame.encoder(terms))


def _products(design: Design) -> Design:
    """Every column, and the product of every two. Factors stay as codes."""
    blocks = [_centred(block) for block in design.without_intercept().blocks]
    pairs = list(itertools.combinations_with_replacement(blocks, 2))
    width = sum(_product_width(first, second) for first, second in pairs)
    if width > MOST_WHITE_COLUMNS:
        raise UnsupportedError(
            f"White's test would need {width:,} products of columns, past the limit of {MOST_WHITE_COLUMNS:,}. "
            "Use sr.breusch_pagan(fit)."
        )
    placed, start = [], 0
    for block in [*blocks, *(_product(first, second) for first, second in pairs if _product_width(first, second))]:
        placed.append(replace(block, columns=np.arange(start, start + len(block.columns))))
        start += len(block.columns)
    # Products of rounded values repeat each other only to the precision of those values.
    return Design(design.rows, tuple(placed), None if design.noise is None else np.full(start, design.noise.max()))


def _centred(block: Block) -> Block:
    return (
        block if block.values is None or block.codes is not None else Block(block.columns, standardised(block.values))
    )


def _product_width(first: Block, second: Block) -> int:
    if first is second and first.values is None and first.coding is not None and first.coding.ndim == 1:
        return 0
    return len(first.columns) * (1 if _share_indicators(first, second) else len(second.columns))


def _share_indicators(first: Block, second: Block) -> bool:
    """Two different indicators of one factor are never 1 together."""
    if first.codes is not second.codes or first.coding is None or second.coding is None:
        return False
    return first.coding.ndim == 1 and np.array_equal(first.coding, second.coding)


def _product(first: Block, second: Block) -> Block:
    values = product(first.values, second.values)
    if first.codes is None or second.codes is None or _share_indicators(first, second):
        return replace(second if first.codes is None else first, values=values)
    seen, codes = np.unique(first.codes.astype(np.intp) * second.cells + second.codes, return_inverse=True)
    left = first.to_cells(np.eye(len(first.columns)))[seen // second.cells]
    right = second.to_cells(np.eye(len(second.columns)))[seen % second.cells]
    coding = (left[:, :, None] * right[:, None, :]).reshape(len(seen), -1)
    return Block(np.arange(coding.shape[1]), values, codes, len(seen), coding)


@public
def overdispersion(fit: Any, *, method: str = "farrington") -> TestResult:
    """Test whether counts or proportions vary more than their family allows. The estimate is Pearson's χ² over its df.

    "farrington" corrects Pearson's statistic so that the test holds for small counts too. "pearson" refers it
    to χ² as it stands, as `performance::check_overdispersion` does.
    """
    one_of("method", method, ["farrington", "pearson"])
    residuals = residuals_of(fit, "overdispersion()")
    if not has_testable_dispersion(residuals):
        raise UnsupportedError(
            "overdispersion() needs a Poisson or negative binomial fit, or a binomial one with several trials a row. "
            f"In this model ({residuals.fit.title}) the dispersion is estimated, or set by the mean."
        )
    return dispersion_test(residuals_to_test(fit, "overdispersion()"), method)


def has_testable_dispersion(residuals: Residuals) -> bool:
    known = residuals.is_generalised and residuals.family in KNOWN_DISPERSION
    return known and not (residuals.family == "binomial" and residuals.is_zero_one)


def dispersion_test(residuals: Residuals, method: str = "farrington") -> TestResult:
    training, df = residuals.training, residuals.df
    statistic = pearson = sum_of_squares(residuals.pearson)
    scale = 1.0
    if method == "farrington":
        # Taking out V'(μ)(y − μ)/V(μ) leaves each row a variance of 2(1 + V''/2w), whatever its mean.
        mean, weights = training.fitted, training.weights
        bend = {"binomial": -1.0, "poisson": 0.0}.get(residuals.family)
        bend = 1 / residuals.fit.statistics["theta"] if bend is None else bend
        statistic -= float(np.sum((1 + 2 * bend * mean) / (mean + bend * mean**2) * (training.response - mean)))
        scale += bend * (1.0 if weights is None else float(np.mean(1 / weights)))
    return TestResult.chi_squared(
        name="Overdispersion test" + (" (Farrington)" if method == "farrington" else " (Pearson)"),
        null="the dispersion is 1, against a larger one",
        statistic=statistic / scale,
        df=df / scale,
        estimate=pearson / df,
    )
