"""The response of a model with a family: counts, proportions, `cbind()`, true or false, and two-level text."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, product
from statreg.core.errors import DataError, DataWarning, FormulaError, counted, listing, warn
from statreg.core.numbers import format_number
from statreg.core.partitions import counted_in, in_partition, is_partitioned
from statreg.core.protocols import Fit
from statreg.core.training import Training
from statreg.formula.coding import refuse_numbers_as_text
from statreg.formula.encoder import Encoder, with_levels
from statreg.formula.syntax import Call, Node, ungroup
from statreg.formula.values import Column, Factor, Matrix, as_numbers
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.families import Family
from statreg.solvers.irls import GlmRows, Observations


@dataclass(frozen=True, eq=False)
class Response:
    """`weights` are the user's times any `trials`. `levels` are a text response's: the non-event, then the event.

    `whole` is False when a binomial or count family was given fractions, so that it has no likelihood.
    """

    values: Array
    weights: Array | None
    trials: Array | None = None
    levels: tuple[str, ...] | None = None
    whole: bool = True

    def observations(self, prepared: Prepared) -> Observations:
        return Observations(prepared.design, self.values, self.weights, prepared.offset, self.trials, self.whole)

    def rows(self, prepared: Prepared, family: Family) -> GlmRows:
        """All the rows used, wherever they are held."""
        levels, own = self.levels, self.observations(prepared)
        if prepared.parts is None:
            return own
        return prepared.parts.map(lambda part: code_response(part, family, levels).observations(part), own)


def prepare_with_response(
    spec: ModelSpec, family: Family, data: pd.DataFrame, like: Fit | None, **options: object
) -> tuple[Prepared, Response]:
    """`spec.prepare`, and its response coded for the family. Rows of no trials are left out, as having no weight."""
    if is_partitioned(data):
        node = ungroup(spec.terms(data).response or Node(""))
        if family.outcome == "binary" and isinstance(node, Call) and node.function == "cbind":
            spec = _without_untried(spec, node)
    prepared = spec.prepare(data, like, **options)  # type: ignore[arg-type]
    node = prepared.response_node
    column = prepared.frame.values[node.text]
    if family.outcome == "binary" and isinstance(column, Matrix) and not column.values.any(axis=1).all():
        prepared = _without_untried(spec, ungroup(node)).prepare(data, like, **options)  # type: ignore[arg-type]
    try:
        return prepared, code_response(prepared, family, None if like is None else like.response_levels)
    except DataError as error:
        raise (error if prepared.parts is None else counted_in("a sample", error)) from None


def _without_untried(spec: ModelSpec, counts: Node) -> ModelSpec:
    tried = " | ".join(f"({part.text}) != 0" for part in counts.children)
    return replace(spec, weights=f"({spec.weights or 1}) * ({tried})")


def code_response(prepared: Prepared, family: Family, levels: tuple[str, ...] | None = None) -> Response:
    """Check that the response suits the family. `levels` are those of an earlier fit."""
    node, weights = prepared.response_node, prepared.frame.weights
    column = prepared.frame.values[node.text]
    if family.outcome != "binary":
        response = Response(prepared.numeric_response(), weights)
    elif isinstance(column, Matrix) and len(column.suffixes) > 1:
        shares, trials = _shares(node, column)
        response = Response(shares, product(weights, trials), trials if trials.max() > 1 else None)
    elif isinstance(column, Factor) and column.kind != "logical":
        levels = levels or _two_levels(node, column)
        response = Response(_coded(node, column, levels), weights, levels=levels)
    else:
        response = Response(prepared.numeric_response(), weights)
    _check_range(node, response.values, family)
    return response if _is_whole(node, response, family) else replace(response, whole=False)


def observed_response(encoder: Encoder, data: pd.DataFrame, levels: tuple[str, ...] | None) -> Array:
    """The response of any rows, coded as in training; NaN where it is missing."""
    node = encoder.terms.response
    assert node is not None
    return _coded(node, encoder.scope(data).column(node), levels)


def trials_of(encoder: Encoder, training: Training) -> Array | None:
    """For a `cbind()` response, the trials in each row used."""
    assert encoder.terms.response is not None
    column = encoder.scope(training.data).column(encoder.terms.response)
    return column.values.sum(axis=1)[training.positions] if isinstance(column, Matrix) else None


def _coded(node: Node, column: Column, levels: tuple[str, ...] | None) -> Array:
    if isinstance(column, Matrix) and len(column.suffixes) > 1:
        return _shares(node, column)[0]
    if levels is not None and isinstance(column, Factor):
        return with_levels(node, column, levels).lookup([0.0, 1.0])
    return as_numbers(column).ravel()


def _shares(node: Node, column: Matrix) -> tuple[Array, Array]:
    if len(column.suffixes) != 2:
        raise FormulaError(f"'{node.label}' must have two columns: cbind(successes, failures).")
    if negative := int((column.values < 0).any(axis=1).sum()):
        raise DataError(
            f"'{node.label}' is negative in {counted(negative, 'row')}. It must be cbind(successes, failures)."
        )
    trials = column.values.sum(axis=1)
    return column.values[:, 0] / trials, trials


def _two_levels(node: Node, column: Factor) -> tuple[str, ...]:
    if len(column.levels) == 2:
        return column.levels
    if column.kind == "text":
        refuse_numbers_as_text(node, column)
    advice = f" Name the event, as in I({node.text} == {column.levels[-1]!r}), or use sr.multinomial or sr.ordinal."
    raise DataError(
        f"A binomial response needs two levels, but '{node.label}' has {len(column.levels):,} in the rows used: "
        f"{listing(column.levels)}.{advice if len(column.levels) > 2 else ''}"
    )


def _check_range(node: Node, values: Array, family: Family) -> None:
    least, most = float(values.min()), float(values.max())
    start = f"The response '{node.label}'"
    if family.outcome == "binary" and (least < 0 or most > 1):
        raise DataError(
            f"{start} runs from {format_number(least)} to {format_number(most)}, but a binomial response lies between "
            f"0 and 1. Name the event, as in I({node.text} == {most:g}), or give cbind(successes, failures)."
        )
    if least < family.bounds[0]:
        count = counted(int((values < 0).sum()), "row")
        raise DataError(f"{start} is negative in {count}, which the {family.name} family does not allow.")
    if least == family.bounds[0] and not family.reaches_bounds:
        raise DataError(
            f"{start} is zero in {counted(int((values == 0).sum()), 'row')}, but this {family.name} family needs "
            'positive values. For zeros, use family="tweedie" with power=1.5, or "quasipoisson".'
        )
    if most <= 0 and family.link_name in ("log", "sqrt") and not (family.reaches_bounds or in_partition()):
        raise DataError(f"{start} is never positive, so the {family.link_name} link cannot fit it.")


def _is_whole(node: Node, response: Response, family: Family) -> bool:
    """Fractions void the variance that these families assume. Their estimates still hold."""
    if not family.fixed_dispersion:
        return True
    counts = response.values
    if family.outcome == "binary":
        if not (counts * (1 - counts)).any():
            return True
        trials = response.weights if response.trials is None else response.trials
        counts = counts if trials is None else counts * trials
    # Proportions are often stored to a few decimals, so R's allowance of 0.001 is kept.
    if np.abs(counts - np.rint(counts)).max() <= 1e-3:
        return True
    remedy = (
        'Give the trials as weights=, or use "quasibinomial"' if family.outcome == "binary" else 'Use "quasipoisson"'
    )
    warn(
        f"'{node.label}' does not give whole counts, so the {family.name} family has no likelihood and its classical "
        f'standard errors are not to be trusted. {remedy} or vcov="HC3".',
        DataWarning,
    )
    return False
