"""Linear hypotheses, written as equations in the coefficients' names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.distributions import chi_squared_p_value
from statreg.core.errors import FitError, FormulaError, OptionError, did_you_mean, listing
from statreg.core.estimates import Estimates
from statreg.core.options import one_of, proportion, public
from statreg.core.protocols import require_parametric
from statreg.core.results import TestResult
from statreg.formula.parser import parse
from statreg.formula.syntax import Chain, Group, Literal, Name, Node, Unary, split
from statreg.inference.wald import Wald, wald_columns, wald_test, warn_if_chi_squared_misleads, why_untestable

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_AFTER_NAME = re.compile(r"\s*(?:[-+*/=),^<>!]|\Z)")
_LEVEL = re.compile(r"\[(?:T\.)?([^\]]*)\]")
_UNKNOWN_NAME = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^-+*/=),\s])+")


@public
def hypothesis(fit: Any, *equations: str | Sequence[str], level: float = 0.95, test: str | None = None) -> TestResult:
    """The joint Wald test of linear equations in the coefficients, with the fit's covariance.

    Write "x = 0", "g[T.b] = g[T.c]", "2 * x:z - I(x^2) = 1" or "a = b = c". An expression alone is set to zero, and so
    are all the coefficients of a term named alone. One equation also gives its estimate, with limits at `level`.
    `test` is "F" or "chisq". The default is F where the coefficients have t tests, but as in car not for a GLM.
    """
    checked = require_parametric(fit, "hypothesis()")
    estimates, level = checked.estimates, proportion("level", level)
    texts: list[Any] = [text for given in equations for text in (given if isinstance(given, list | tuple) else [given])]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise OptionError('hypothesis() needs equations as text, such as "x = 0" or "a = b".')
    one_of("test", test, [None, "F", "chisq"])
    spellings = _spellings(estimates.names)
    rows = np.array([row for text in texts for row in _restrictions(text, estimates, spellings)])
    combinations, targets = _independent(rows[:, :-1], -rows[:, -1], estimates)
    wald, count = wald_test(checked, combinations, targets), len(combinations)
    if np.isnan(wald.statistic):
        raise FitError(f"This hypothesis has no Wald test: {why_untestable(estimates)}.")
    if test == "F" and not wald.is_f:
        raise OptionError('test="F" needs residual degrees of freedom, and this fit has z tests. Leave test= out.')
    if test is None and wald.is_f and checked.family is not None and estimates.covariance.model is None:
        test = "chisq"
        warn_if_chi_squared_misleads(count, wald.df_denominator)
    if test == "chisq" and wald.is_f:
        wald = Wald(wald.statistic * count, np.inf, float(chi_squared_p_value(wald.statistic * count, count)), False)
    figures: dict[str, Any] = {}
    if count == 1:
        error = np.sqrt(estimates.covariance.of_combinations(combinations)[0])
        columns = wald_columns(combinations @ estimates.solution, error, wald.df_denominator, level)
        figures = {name: float(columns[name][0]) for name in ("estimate", "conf_low", "conf_high")}
        figures["details"] = {"std_error": float(error[0])}
    return TestResult(
        name=f"Wald test of a linear hypothesis (errors: {estimates.covariance.label})",
        null="; ".join(text.strip() if "=" in text else f"{text.strip()} = 0" for text in texts),
        symbol="F" if wald.is_f else "χ²",
        statistic=wald.statistic,
        df=(count, wald.df_denominator) if wald.is_f else count,
        p_value=wald.p_value,
        level=level,
        **figures,
    )


def _restrictions(text: str, estimates: Estimates, spellings: dict[str, int]) -> Iterator[Array]:
    """Rows of multipliers, one for each coefficient and then a constant, that sum to zero under the hypothesis."""
    width, term = len(estimates.names), re.sub(r"\s*==?\s*0\s*$", "", text).strip()
    if term in estimates.terms and term not in estimates.names:
        columns = [j for j in estimates.terms[term] if not np.isnan(estimates.values[j])] or estimates.terms[term]
        yield from np.equal.outer(columns, np.arange(width + 1)).astype(float)
        return
    for equation in _with_numbered_names(text, estimates.names, spellings).split(","):
        try:
            sides = [_linear_form(side, width) for side in split(parse(equation), "==")]
        except FormulaError:
            raise FormulaError(
                f"'{text}' is not a linear equation in the coefficients. Write sums of multiples, such as "
                '"2 * a - b = 1".'
            ) from None
        for row in sides if len(sides) == 1 else (left - right for left, right in itertools.pairwise(sides)):
            if not row[:-1].any() or not np.isfinite(row).all():
                raise FormulaError(f"'{text}' does not restrict any coefficient by a finite amount.")
            yield row


def _spellings(names: Sequence[str]) -> dict[str, int]:
    """Other ways to write each name, without spaces: R's own, and an interaction in reverse. None is ambiguous."""
    found: dict[str, set[int]] = {}
    for j, name in enumerate(names):
        plain = "".join(name.split()).replace("'", '"')
        in_r = "".join(_LEVEL.split(plain))
        for spelling in (plain, in_r, ":".join(reversed(plain.split(":"))), f"`{plain}`"):
            found.setdefault(spelling, set()).add(j)
    return {spelling: owners.pop() for spelling, owners in found.items() if len(owners) == 1}


def _with_numbered_names(text: str, names: Sequence[str], loose: dict[str, int]) -> str:
    """Replace each coefficient by b0, b1, ..., so that the brackets and signs within its name are not read as sums."""
    exact = {name: j for j, name in enumerate(names)}
    reach, pieces, at = 2 * max(map(len, names), default=0) + 20, [""], 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        number = _NUMBER.match(text, at)
        ends = [end for end in range(min(len(text), at + reach), at, -1) if _AFTER_NAME.match(text, end)]
        ends = [end for end in ends if number is None or text[number.end() : end].strip()]
        matches = [(end, exact.get(text[at:end])) for end in ends]
        matches += [(end, loose.get("".join(text[at:end].split()).replace("'", '"'))) for end in ends]
        end, column = next((match for match in matches if match[1] is not None), (at + 1, None))
        if column is not None:
            pieces.append(f"{'* ' if _NUMBER.fullmatch(pieces[-1]) else ''}b{column}")
        elif number is not None:
            pieces.append(number[0])
            end = number.end()
        elif text[at] in "+-*/()=,^":
            if not (text[at] == "=" and pieces[-1] == "=="):
                pieces.append("==" if text[at] == "=" else text[at])
        elif text[at] in "<>!":
            raise FormulaError(f"'{text}' is not an equation. For a one-sided test, halve the p-value of one with '='.")
        else:
            unknown = match[0] if (match := _UNKNOWN_NAME.match(text, at)) else text[at:]
            hint = did_you_mean(unknown, names) or f" They are {listing(names, 12)}."
            raise FormulaError(f"'{unknown}' in '{text}' is not one of the fit's coefficients.{hint}")
        at = end
    return " ".join(pieces)


def _linear_form(node: Node, width: int) -> Array:
    form = np.zeros(width + 1)
    if isinstance(node, Name):
        form[int(node.name[1:])] = 1
    elif isinstance(node, Literal):
        form[-1] = node.value
    elif isinstance(node, Group | Unary):
        form = _linear_form(node.children[0], width) * (-1 if getattr(node, "operator", "") == "-" else 1)
    elif isinstance(node, Chain):
        form = _linear_form(node.children[0], width)
        for operator, operand in zip(node.operators, node.children[1:], strict=True):
            form = _combined(operator, form, _linear_form(operand, width))
    else:
        raise FormulaError("not linear")
    return form


def _combined(operator: str, left: Array, right: Array) -> Array:
    left_fixed, right_fixed = not left[:-1].any(), not right[:-1].any()
    if operator in ("+", "-"):
        return np.asarray(left + right if operator == "+" else left - right)
    if operator == "*" and (left_fixed or right_fixed):
        return np.asarray(left * right[-1] if right_fixed else right * left[-1])
    if operator == "/" and right_fixed:
        return np.asarray(left / right[-1])
    if operator == "^" and left_fixed and right_fixed:
        return np.append(left[:-1], left[-1] ** right[-1])
    raise FormulaError("not linear")


def _independent(combinations: Array, targets: Array, estimates: Estimates) -> tuple[Array, Array]:
    """Leave out equations that follow from the others; refuse those that contradict them or cannot be estimated."""
    aliased = np.isnan(estimates.values)
    unknown = combinations[:, aliased].any(axis=1)
    if estimates.null_space is not None:
        unknown &= ~estimates.estimable(combinations)
    if unknown.any():
        names = listing(estimates.names[j] for j in np.flatnonzero(aliased & combinations[unknown].any(axis=0)))
        raise FitError(f"The hypothesis depends on {names}, which is aliased and was not estimated.")
    scaled = np.where(aliased, 0, combinations)
    scaled = scaled[:, scaled.any(axis=0)]
    scaled /= np.abs(scaled).max(axis=0, initial=0)
    sizes = np.maximum(np.linalg.norm(scaled, axis=1), 1e-300)
    scaled /= sizes[:, None]
    triangle, order = linalg.qr(scaled.T, mode="r", pivoting=True)
    chosen = np.sort(order[: int((np.abs(triangle.diagonal()) > 1e-10).sum())])
    if len(chosen) == len(combinations):
        return combinations, targets
    implied = scaled @ np.linalg.lstsq(scaled[chosen], (targets / sizes)[chosen])[0]
    if not np.allclose(implied, targets / sizes, rtol=1e-8, atol=1e-8 * np.abs(targets / sizes).max()):
        raise FormulaError("The equations contradict one another.")
    return combinations[chosen], targets[chosen]
