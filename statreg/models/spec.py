"""The recipe that every model shares: a formula and options, with no data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FormulaError, OptionError, UnsupportedError, did_you_mean, listing, recording
from statreg.core.parallel import expect_matrices
from statreg.core.partitions import Parts, is_partitioned
from statreg.core.protocols import Fit
from statreg.core.training import Training, WorkingProblem
from statreg.formula.encoder import Encoder
from statreg.formula.model_frame import (
    ModelFrame,
    model_frame,
    refuse_wide_products,
    term_variables,
    without_idle_squares,
)
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Node, split, ungroup
from statreg.formula.terms import Terms, expand, has_dot, parse_formula
from statreg.inference.covariance import CovarianceChoice
from statreg.io.frames import NEEDS_MEMORY, visible_columns

if TYPE_CHECKING:
    from statreg.models.fit import ModelFit


# From some rows, a sum that a model will want over all of them: what fixes that sum, and the task that gives it.
Plan = Callable[["Prepared"], tuple[Any, Callable[["Prepared"], Any]]]


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleTraining(Training):
    """Stands in while a model is fitted on partitions."""

    parts: "Parts[Prepared]"


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows used and their design: all that a solver needs but the response, whose coding is the model's.

    Of a Dask frame it holds a sample, but the counts of all rows. `parts` then gives each partition's rows,
    `log_weights` is their sum, and `ahead` holds the sum of a `Plan` if the first pass could make it.
    """

    frame: ModelFrame
    encoder: Encoder
    design: Design
    offset: Array | None
    parts: "Parts[Prepared] | None" = None
    log_weights: float = 0.0
    ahead: tuple[Any, Any] | None = None

    def rows(self, form: Callable[["Prepared"], Any]) -> Any:
        """All the rows used, in a solver's form."""
        return form(self) if self.parts is None else self.parts.map(form)

    @property
    def response_node(self) -> Node:
        assert self.encoder.terms.response is not None
        return self.encoder.terms.response

    def numeric_response(self) -> Array:
        return self.frame.numbers(self.response_node, "response")

    def training(self, response: Array, fitted: Array, working: WorkingProblem | None = None) -> Training:
        frame = self.frame
        make: Callable[..., Training] = Training if self.parts is None else partial(SampleTraining, parts=self.parts)
        return make(
            data=frame.scope.data,
            used=frame.used,
            design=self.design,
            response=response,
            fitted=fitted,
            weights=frame.weights,
            offset=self.offset,
            working=working,
        )


@dataclass(frozen=True, kw_only=True)
class ModelSpec(ABC):
    """A model kind adds its options as fields, checks them in `__post_init__`, and writes `estimate`."""

    formula: str
    weights: str | None = None
    subset: str | None = None
    covariance: CovarianceChoice = field(default_factory=CovarianceChoice)
    context: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "ModelFit":
        """Fit with the model's default covariance."""

    def fit(self, data: pd.DataFrame, like: Fit | None = None) -> "ModelFit":
        if is_partitioned(data) and (not self.takes_partitions or len(parse_formula(self.formula).parts) > 1):
            raise UnsupportedError(NEEDS_MEMORY)
        with recording() as notes, np.errstate(all="ignore"):
            fit = self.estimate(data, like)
            if is_partitioned(data):
                from statreg.models.partitioned import with_partitions

                fit = with_partitions(fit)
            if not self.covariance.is_default:
                fit = fit.with_covariance(self.covariance)
        return replace(fit, notes=tuple(notes)) if notes else fit

    @property
    def takes_partitions(self) -> bool:
        """Whether `estimate` does nothing with the rows but sum over them, so that it can be given a Dask frame."""
        return False

    @property
    def grouping(self) -> str | None:
        return self.covariance.cluster

    def with_options(self, **changes: Any) -> Self:
        known = [option.name for option in fields(self)]
        for name in changes.keys() - set(known):
            raise OptionError(
                f"This model has no option '{name}'.{did_you_mean(name, known)} It has {listing(known, 20)}."
            )
        return replace(self, **changes)

    def terms(self, data: pd.DataFrame) -> Terms:
        """The formula's terms. A model that reads parts after `|` takes them from `parse_formula` itself."""
        formula = parse_formula(self.formula)
        if len(formula.parts) > 1:
            raise FormulaError("This model takes no part after '|'. For a logical 'or', write I(a | b).")
        return expand(formula, visible_columns(data) if has_dot(formula.parts[0]) else ())

    def prepare(
        self,
        data: pd.DataFrame,
        like: Fit | None = None,
        *,
        terms: Terms | None = None,
        extra: Sequence[Node] = (),
        settings: Mapping[str, Any] | None = None,
        plan: Plan | None = None,
    ) -> Prepared:
        """Choose the rows and build the design. `extra` variables are evaluated too, and their missing rows dropped."""
        terms = terms or self.terms(data)
        for variable in terms.variables:
            if len(split(ungroup(variable), "|")) > 1:
                raise FormulaError(f"{variable} is a random effect, which sr.lmer fits. For 'or', write I{variable}.")
        if is_partitioned(data):
            from statreg.models.partitioned import prepare_partitions

            return prepare_partitions(self, data, terms, extra, plan)
        memory = Memory(self.context, settings or {}) if like is None else like.encoder.scope(data).memory
        return self.prepare_table(data, memory, terms, extra, like)

    def prepare_table(
        self, data: pd.DataFrame, memory: Memory, terms: Terms, extra: Sequence[Node], like: Fit | None = None
    ) -> Prepared:
        scope = Scope(data, memory, response=terms.response, subset=self.subset, weights=self.weights)
        if terms.squares:
            terms = without_idle_squares(terms, scope) if like is None else like.encoder.terms
        refuse_wide_products(terms, scope)
        frame = model_frame(scope, [*term_variables(terms), *extra])
        encoder = frame.encoder(terms) if like is None else like.encoder
        expect_matrices(len(encoder.names))
        return Prepared(frame, encoder, frame.design(encoder), frame.offset(terms))
