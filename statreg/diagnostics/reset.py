"""Ramsey's test of a model's functional form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.errors import OptionError, UnsupportedError, recording
from statreg.core.options import public, whole_number
from statreg.core.protocols import require_parametric, require_scored
from statreg.core.results import TestResult
from statreg.diagnostics.residuals import residuals_to_test
from statreg.formula.syntax import quote
from statreg.formula.terms import parse_formula, update_formula
from statreg.inference.wald import columns_test
from statreg.io.frames import visible_columns


@public
def reset(fit: Any, power: int | Sequence[int] = (2, 3)) -> TestResult:
    """Test whether powers of the fitted values add to the model, as `lmtest::resettest` does.

    It follows the fit's covariance. For a GLM the powers are those of the linear predictor.
    """
    powers = sorted({whole_number("power", one, 2, 10) for one in np.ravel(power).tolist()})
    if not powers:
        raise OptionError("power must hold at least one whole number.")
    residuals = residuals_to_test(fit := require_parametric(fit, "reset()", tests=False), "reset()", "mean")
    working = require_scored(fit, "reset()", "sr.check(fit) looks for curves in any model.")
    training = residuals.training
    # An offset is no combination of the columns, and would make the test one of the offset.
    predictor = training.design.times(fit.estimates.solution)
    if working.absorbed:
        predictor = residuals.predictor() - (0 if training.offset is None else training.offset)
    if fit.encoder.terms.intercept and powers == list(range(2, powers[-1] + 1)):
        # These powers span the same columns wherever zero lies, and centring saves their digits.
        spread = np.ptp(predictor) > 1e-12 * np.abs(predictor).max()
        predictor = (predictor - predictor.mean()) * spread
    column = np.zeros(len(training.data))
    column[training.positions] = predictor / (np.abs(predictor).max() or 1)
    added = {f"(fitted^{power})": column**power for power in powers}
    change = " + ".join([". ~ .", *map(quote, added)])
    old = parse_formula(fit.spec.formula)
    formula = update_formula(old, change, visible_columns(training.data), fit.encoder.terms)
    with recording(quiet=True):
        larger: Any = fit.spec.with_options(formula=formula).fit(training.data.assign(**added))
    # An interaction comes after the added terms, so what they add is counted from the ranks.
    estimates = larger.estimates
    count = int(np.isfinite(estimates.values).sum() - np.isfinite(fit.estimates.values).sum())
    tested = np.array([j for term, columns in estimates.terms.items() if "(fitted^" in term for j in columns])
    tested = tested[np.isfinite(estimates.values[tested])]
    df = float(np.min(estimates.df))
    if not 0 < count == len(tested) or not df > 0:
        raise UnsupportedError(
            "reset() has nothing to test: there are too few distinct fitted values, or too few rows."
        )
    statistic, p_value = columns_test(estimates, tested)
    by_f = np.isfinite(df)
    return TestResult(
        name="RESET test",
        null="powers of the fitted values add nothing",
        symbol="F" if by_f else "χ²",
        statistic=statistic if by_f else statistic * count,
        df=(count, df) if by_f else count,
        p_value=p_value,
    )
