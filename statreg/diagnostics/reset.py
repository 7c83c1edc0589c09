"""Ramsey's test of a model's functional form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.distributions import f_p_value
from statreg.core.errors import OptionError, UnsupportedError, recording
from statreg.core.options import public, whole_number
from statreg.core.protocols import Parametric, require_parametric, require_scored
from statreg.core.results import TestResult
from statreg.core.training import Training
from statreg.diagnostics.auxiliary import gain
from statreg.diagnostics.collinearity import has_robust_errors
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
    residuals = residuals_to_test(fit, "reset()", "mean")
    fit = require_parametric(residuals.fit, "reset()")
    working = require_scored(fit, "reset()", "sr.check(fit) looks for curves in any model.")
    training = residuals.training
    # An offset is no combination of the columns, and would make the test one of the offset.
    if working.absorbed:
        predictor = residuals.predictor() - (0 if training.offset is None else training.offset)
    else:
        predictor = training.design.times(fit.estimates.solution)
    if fit.encoder.terms.intercept and powers == list(range(2, powers[-1] + 1)):
        # These powers span the same columns wherever zero lies, and centring saves their digits.
        spread = np.ptp(predictor) > 1e-12 * np.abs(predictor).max()
        predictor = (predictor - predictor.mean()) * spread
    predictor /= np.abs(predictor).max() or 1
    # NumPy's power is far slower for a negative base.
    columns = [np.abs(predictor) ** power * (np.sign(predictor) if power % 2 else 1) for power in powers]
    if residuals.is_ordinary and not residuals.is_generalised and not has_robust_errors(fit):
        found = gain(working.design, Design.from_columns(columns, residuals.count), working.residuals, working.weights)
        statistic, count, df = found.f_ratio, found.df, float(found.df_resid)
    else:
        statistic, count, df = _by_refitting(fit, training, columns)
    if not (count and df > 0):
        raise UnsupportedError(
            "reset() has nothing to test: there are too few distinct fitted values, or too few rows."
        )
    if np.isnan(statistic):
        raise UnsupportedError(
            "reset() has no test here: with the powers, the estimates or their errors are not finite."
        )
    by_f = np.isfinite(df)
    return TestResult(
        name="RESET test",
        null="powers of the fitted values add nothing",
        symbol="F" if by_f else "χ²",
        statistic=statistic if by_f else statistic * count,
        df=(count, df) if by_f else count,
        p_value=float(f_p_value(statistic, count, df)),
    )


def _by_refitting(fit: Parametric, training: Training, columns: list[Array]) -> tuple[float, int, float]:
    """Wald's F for the columns, and its two df, from the model's own recipe."""
    added = {f"(fitted power {j})": np.zeros(len(training.data)) for j in range(len(columns))}
    for whole, column in zip(added.values(), columns, strict=True):
        whole[training.positions] = column
    change, old = " + ".join([". ~ .", *map(quote, added)]), parse_formula(fit.spec.formula)
    formula = update_formula(old, change, visible_columns(training.data), fit.encoder.terms)
    with recording(quiet=True):
        larger: Any = fit.spec.with_options(formula=formula).fit(training.data.assign(**added))
    estimates = larger.estimates
    known = ~np.isnan(estimates.values)
    tested = np.array([j for name in added for j in estimates.terms[name] if known[j]], dtype=int)
    # Interactions come after the added terms, so a power that repeats them shows as one of them being aliased.
    if known.sum() - np.count_nonzero(~np.isnan(fit.estimates.values)) != len(tested):
        return np.nan, 0, 0
    return columns_test(estimates, tested)[0], len(tested), float(np.min(estimates.df))
