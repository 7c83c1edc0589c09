"""One-sample, paired, Welch and pooled t-tests."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from scipy import special

from statreg.core.arrays import Array, sum_of_squares
from statreg.core.distributions import t_p_value
from statreg.core.errors import DataError, FormulaError, counted, listing
from statreg.core.options import one_of, proportion, public, real_number
from statreg.core.results import TestResult
from statreg.formula.columns import as_factor
from statreg.formula.model_frame import describe_missing, model_frame
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Chain, quote, ungroup
from statreg.formula.terms import expand, has_dot, parse_formula
from statreg.formula.values import Matrix
from statreg.io.frames import aligned, as_frame, visible_columns


class _Sample(NamedTuple):
    size: int
    mean: float
    squares: float

    @classmethod
    def of(cls, values: Array) -> "_Sample":
        mean = float(values.sum()) / len(values)
        return cls(len(values), mean, sum_of_squares(values - mean))


@public
def t_test(
    formula: str,
    data: Any,
    *,
    mu: float = 0.0,
    equal_var: bool = False,
    alternative: str = "two-sided",
    level: float = 0.95,
    subset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> TestResult:
    """Student's t-test, as R's `t.test` does it, with Cohen's d and Hedges' g.

    "y ~ 1" tests that the mean is `mu`, and "after - before ~ 1" is the paired test. "y ~ group" tests the first
    level's mean less the second's, by Welch's method unless `equal_var`. `alternative` is "two-sided", "less" or
    "greater".
    """
    alternative = one_of("alternative", str(alternative).replace(".", "-"), ["two-sided", "less", "greater"])
    level, equal_var = proportion("level", level), one_of("equal_var", equal_var, [True, False])
    mu = real_number("mu", mu)
    name, quantity, samples, notes = _samples(formula, data, subset, context, equal_var)
    estimate = samples[0].mean - sum(sample.mean for sample in samples[1:])
    pooled_df = sum(sample.size - 1 for sample in samples)
    spread = math.sqrt(sum(sample.squares for sample in samples) / pooled_df)
    error, df = spread * math.sqrt(sum(1 / sample.size for sample in samples)), float(pooled_df)
    if error <= 1e-15 * max(abs(sample.mean) for sample in samples):
        raise DataError(f"The response of '{formula}' is constant, so there is no error to test against.")
    if len(samples) == 2 and not equal_var:
        parts = [sample.squares / (sample.size - 1) / sample.size for sample in samples]
        error = math.sqrt(sum(parts))
        df = 1 / sum((part / sum(parts)) ** 2 / (sample.size - 1) for part, sample in zip(parts, samples, strict=True))
    statistic = (estimate - mu) / error
    margin = error * float(special.stdtrit(df, 0.5 + level / 2 if alternative == "two-sided" else level))
    one_sided = special.stdtr(df, statistic if alternative == "less" else -statistic)
    effect = (estimate - mu) / spread
    # Hedges' (1981) exact factor, which removes the bias of d in small samples.
    unbiasing = special.poch((pooled_df - 1) / 2, 0.5) / math.sqrt(pooled_df / 2) if pooled_df > 1 else math.nan
    return TestResult(
        name=name,
        null=f"{quantity} is { {'less': 'at least ', 'greater': 'at most '}.get(alternative, '') }{mu:g}",
        symbol="t",
        statistic=statistic,
        df=df,
        p_value=float(t_p_value(statistic, df) if alternative == "two-sided" else one_sided),
        estimate=estimate,
        conf_low=-math.inf if alternative == "less" else estimate - margin,
        conf_high=math.inf if alternative == "greater" else estimate + margin,
        level=level,
        details={"std_error": error, "cohens_d": effect, "hedges_g": float(effect * unbiasing)},
        notes=notes,
    )


def _samples(
    formula: str, data: Any, subset: Any, context: Mapping[str, Any] | None, equal_var: bool
) -> tuple[str, str, list[_Sample], tuple[str, ...]]:
    """The test's name, the quantity tested, each group's sums, and notes on the rows."""
    parsed, table = parse_formula(formula), as_frame(data)
    terms = expand(parsed, visible_columns(table) if has_dot(parsed.parts[0]) else ())
    if len(parsed.parts) > 1 or len(terms.variables) > 1 or terms.offsets:
        raise FormulaError('t_test() takes "y ~ 1", "after - before ~ 1" or "y ~ group". For more terms, use sr.lm.')
    if not isinstance(subset, str | None):
        table, subset = table.assign(**{"(subset)": aligned(table, subset, "subset")}), quote("(subset)")
    response = parsed.response
    assert response is not None
    frame = model_frame(Scope(table, Memory(context or {}), subset=subset), [response, *terms.variables])
    values, counts = frame.numbers(response, "response"), frame.counts
    dropped = f"; {counts.missing:,} dropped for missing values ({describe_missing(counts.missing_by_column)})"
    dropped = dropped if counts.missing else ""
    if not terms.variables:
        if len(values) < 2:
            raise DataError("A t-test needs at least 2 rows, and has 1.")
        inner = ungroup(response)
        paired = isinstance(inner, Chain) and inner.operators == ("-",) and all(c.names() for c in inner.children)
        name, note = "Paired t-test" if paired else "One-sample t-test", counted(len(values), "row") + dropped
        return name, f"the mean of {response.label}", [_Sample.of(values)], (note,)
    [group] = terms.variables
    if isinstance(frame.values[group.text], Matrix):
        raise FormulaError(f"The group '{group.label}' must be one column.")
    factor = as_factor(frame.values[group.text])
    if len(factor.levels) != 2:
        raise DataError(
            f"A t-test compares two groups, but '{group.label}' has {len(factor.levels):,} in the rows used: "
            f"{listing(factor.levels)}. Choose two with subset=, or use sr.anova(sr.lm(...))."
        )
    samples = [_Sample.of(values.compress(factor.codes == code)) for code in range(2)]
    if len(values) < 3 or (not equal_var and min(sample.size for sample in samples) < 2):
        raise DataError(f"A level of '{group.label}' has only one row, which is too few to estimate its variance.")
    groups = zip(factor.levels, samples, strict=True)
    note = "; ".join(f"{level}: mean {sample.mean:.5g} in {counted(sample.size, 'row')}" for level, sample in groups)
    quantity = "the mean of {} where {} is '{}', less that where it is '{}',".format(
        response.label, group.label, *factor.levels
    )
    return "Pooled two-sample t-test" if equal_var else "Welch two-sample t-test", quantity, samples, (note + dropped,)
