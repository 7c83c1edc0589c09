"""What ridge, lasso, elastic net, PLS and PCR share: a path of fits, cross-validated, and no standard errors."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, plus
from statreg.core.errors import DataError, FormulaError, OptionError
from statreg.core.jobs import run_jobs
from statreg.core.numbers import format_number
from statreg.core.options import one_of, proportion, public
from statreg.core.parallel import in_threads, single_threaded_blas
from statreg.core.protocols import Fit
from statreg.formula.encoder import INTERCEPT
from statreg.inference.covariance import CovarianceChoice
from statreg.io.frames import as_frame
from statreg.models.entry import bind_options, names_read
from statreg.models.fit import ModelFit
from statreg.models.response import Response, observed_response, prepare_with_response
from statreg.models.spec import ModelSpec, Prepared
from statreg.reporting.summary import summarise
from statreg.selection.folds import FoldPlan, Folds, plan_folds
from statreg.solvers.families import Family, family_named
from statreg.solvers.penalised_glm import mean_deviances
from statreg.solvers.standardised import FoldedLeastSquares, Sample, Split, Standardised
from statreg.tables.table import Facts, Summary, Table

MOST_SHOWN = 60

# The whole sample's path, and each split's mean held-out deviance along it.
Tracer = Callable[[FoldedLeastSquares], tuple[Array, list[Array]]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ShrinkagePath:
    """Fits from the simplest on. `steps` are penalties or numbers of components; `coefficients` has a row for each,
    with the intercept first. `errors` are cross-validated mean deviances, by the folds that `folds` describes."""

    steps: Array
    coefficients: Array
    errors: Array
    std_errors: Array
    folds: str

    def choice(self, rule: str) -> int:
        best = int(np.nanargmin(self.errors))
        return best if rule == "min" else int(np.argmax(self.errors <= self.errors[best] + self.std_errors[best]))


@dataclass(frozen=True, kw_only=True)
class ShrunkenSpec(ModelSpec):
    validation: FoldPlan = field(default_factory=FoldPlan)
    rule: str = "min"

    def __post_init__(self) -> None:
        one_of("rule", self.rule, ["min", "1se"])

    @property
    def distribution(self) -> Family:
        return family_named("gaussian")

    @property
    def grouping(self) -> str | None:
        groups = self.validation.groups
        return groups if isinstance(groups, str) else super().grouping

    def with_options(self, **changes: Any) -> Self:
        if plan := {option.name: changes.pop(option.name) for option in fields(FoldPlan) if option.name in changes}:
            changes["validation"] = replace(self.validation, **plan)
        return super().with_options(**changes)

    def sample(self, data: pd.DataFrame, like: Fit | None) -> tuple[Prepared, Response, Sample]:
        prepared, response = prepare_with_response(self, self.distribution, data, like)
        design = prepared.design.with_intercept()
        sample = Sample(design, response.values, response.weights, prepared.offset, prepared.design.intercept)
        return prepared, response, sample

    def folds(self, prepared: Prepared, sample: Sample) -> Folds:
        if sample.design.width == 1:
            raise FormulaError("The formula has no terms to shrink. For the mean alone, use sr.lm or sr.glm.")
        if sample.design.rows < 3:
            raise DataError("Cross-validation needs at least 3 rows. Give the penalty or the number of components.")
        plan = self.validation
        if isinstance(plan.folds, int) and plan.time is None:
            plan = replace(plan, folds=min(plan.folds, sample.design.rows))
        classes = sample.response if self.distribution.outcome == "binary" else None
        return plan.make(prepared.frame.scope.data, prepared.frame.used, classes=classes, grouping=self.grouping)

    def shared_splits(self, prepared: Prepared, folds: Folds | None) -> list[Split]:
        """The splits that can share the whole sample's design: none, if the formula learns from the rows."""
        return [] if folds is None or _learns(prepared) else list(folds)

    def validated(
        self, prepared: Prepared, folded: FoldedLeastSquares, folds: Folds, steps: Array, trace: Tracer
    ) -> ShrinkagePath:
        """The path and its errors. A formula that learns from the rows is learnt again in each fold."""
        sample, splits = folded.sample, folded.splits or list(folds)
        path, by_fold = trace(folded)
        if not folded.splits:
            frame = prepared.training(sample.response, sample.response).frame
            scored = run_jobs(lambda split: self._relearnt(frame, sample, split, trace), splits, label="Folds")
            errors, weights = map(np.array, zip(*(pair for pair in scored if pair[1]), strict=True))
        else:
            errors, weights = np.array(by_fold), np.array([sample.shares[test].sum() for _, test in splits])
        mean = np.average(errors, axis=0, weights=weights)
        spread = np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=weights) / max(folds.count - 1, 1))
        return ShrinkagePath(steps=steps, coefficients=path, errors=mean, std_errors=spread, folds=folds.description)

    def _relearnt(self, frame: pd.DataFrame, sample: Sample, split: Split, trace: Tracer) -> tuple[Array, float]:
        """One fold's errors and the weight of the rows behind them."""
        train, test = split
        prepared, _, training = replace(self, subset=None).sample(frame.take(train), None)
        rows, response = prepared.encoder.encode(frame.take(test), lenient=True), sample.response[test]
        if self.distribution.outcome == "continuous":
            # The left side may have learnt its own scale.
            response = observed_response(prepared.encoder, rows.scope.data, None)
        held = Sample(rows.design.with_intercept(), response, shares := sample.shares[test], rows.offset, True)
        if not len(known := np.flatnonzero(rows.complete)):
            return np.empty(0), 0.0
        path, _ = trace(FoldedLeastSquares(training))
        [errors] = mean_deviances(held, [(path, known)], self.distribution)
        return errors, shares[known].sum()

    def fit_fields(
        self,
        prepared: Prepared,
        response: Response,
        folded: FoldedLeastSquares,
        coefficients: Array,
        path: ShrinkagePath | None,
        statistics: dict[str, float],
        null_deviance: float,
    ) -> dict[str, Any]:
        """The fields of a `ShrunkenFit`, from the model's own statistics and its mean null deviance."""
        family, sample, scale = self.distribution, folded.sample, folded.whole.scale
        predictor = plus(sample.design.times(coefficients), sample.offset)
        fitted = predictor if family.link_name == "identity" else family.link.inverse(predictor)
        deviance = float(family.deviances(sample.response, fitted) @ sample.shares)
        total = sample.total_weight
        statistics = {**statistics, "deviance": deviance * total, "null_deviance": float(null_deviance) * total}
        if family.outcome == "continuous":
            statistics["r_squared"] = float(1 - np.float64(deviance) / null_deviance)
        if path is not None:
            statistics["cv_error"] = float(path.errors[path.choice(self.rule)])
        return {
            "spec": self,
            "encoder": prepared.encoder,
            "counts": prepared.frame.counts,
            "statistics": statistics,
            "training": replace(prepared.training(sample.response, fitted), weights=sample.weights),
            "coefficients": coefficients.copy(),
            "scales": np.where(np.isfinite(scale), scale, 0.0),
            "trace": path,
            "has_intercept": sample.intercept,
            "response_levels": response.levels,
        }


def _learns(prepared: Prepared) -> bool:
    """Whether a row's columns may depend on the other rows. The user's own functions are assumed to."""
    memory = prepared.encoder.memory
    return bool(memory.state) or any(node.calls(*memory.context) for node in prepared.encoder.terms.variables)


def trace_least_squares(
    solve: Callable[[Standardised, Array | None], Array], folded: FoldedLeastSquares
) -> tuple[Array, list[Array]]:
    """A `Tracer`, given a solver of standardised paths. For a fold, that also gets the whole sample's path."""

    def errors(fold: int) -> Array:
        problem = folded.problem(fold)
        return folded.errors(problem.restore(solve(problem, path)), fold)

    # Small solves hold the interpreter's lock, so threads, ours or BLAS's, would only slow them.
    workers = None if min(folded.sample.design.rows, folded.sample.design.width) > 200 else 1
    with single_threaded_blas():
        path = solve(folded.whole, None)
        return folded.whole.restore(path), list(in_threads(errors, range(len(folded.splits)), workers))


def fit_shrunken(
    spec: ShrunkenSpec,
    data: Any,
    folds: Any,
    groups: Any,
    time: Any,
    seed: int,
    weights: Any,
    subset: Any,
    cluster: Any,
    context: Any,
) -> Any:
    """What `sr.ridge` and the others call."""

    def bind(frame: pd.DataFrame) -> tuple[ModelSpec, pd.DataFrame]:
        validation, frame = plan_folds(frame, folds=folds, groups=groups, time=time, seed=seed)
        planned = replace(spec, validation=validation)
        return bind_options(planned, frame, weights=weights, subset=subset, cluster=cluster, context=context)

    if hasattr(type(data), "fit_pooled"):
        return data.fit_pooled(bind)
    bound, frame = bind(as_frame(data, names_read(spec.formula, folds, groups, time, weights, subset, cluster)))
    return bound.fit(frame)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShrunkenFit(ModelFit):
    """`coefficients` start with the intercept, which is zero in a model without one. `scales` are the columns' SDs."""

    spec: ShrunkenSpec
    coefficients: Array
    scales: Array
    has_intercept: bool
    response_levels: tuple[str, ...] | None = None
    trace: ShrinkagePath | None = None

    # What a step of the path is called, in `statistics` and in the spec.
    step_name: ClassVar[str]

    @abstractmethod
    def facts(self) -> Facts:
        """The model's own lines for the top of the summary."""

    @property
    def outcome(self) -> str:
        return self.spec.distribution.outcome

    @property
    def column_names(self) -> list[str]:
        return list(self.encoder.names[self.encoder.terms.intercept :])

    @property
    def coef(self) -> pd.Series:
        """In the data's units."""
        named = pd.Series(self.coefficients + 0.0, [INTERCEPT, *self.column_names], name="estimate")
        return named if self.has_intercept else named.iloc[1:]

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient: its `estimate`, and that for one SD of its column. No tests or limits."""
        proportion("level", level)
        coef, per_sd = self.coef, np.append(np.nan, self.coefficients[1:] * self.scales + 0.0)
        table = pd.DataFrame({"estimate": coef.to_numpy(), "standardised": per_sd[len(per_sd) - len(coef) :]})
        table = np.exp(table) if exponentiate else table
        table.insert(0, "term", coef.index)
        return table

    @property
    def path(self) -> pd.DataFrame:
        """A row for each step from the simplest fit on, with its cross-validated mean deviance."""
        trace = self._whole_trace()
        nonzero = np.count_nonzero(trace.coefficients[:, 1:], axis=1)
        columns = {self.step_name: trace.steps, "nonzero": nonzero}
        return pd.DataFrame(columns | {"cv_error": trace.errors, "std_error": trace.std_errors})

    @property
    def coef_path(self) -> pd.DataFrame:
        """The coefficients at each step of `path`."""
        trace = self._whole_trace()
        steps = pd.Index(trace.steps, name=self.step_name)
        table = pd.DataFrame(trace.coefficients + 0.0, steps, [INTERCEPT, *self.column_names])
        return table if self.has_intercept else table.iloc[:, 1:]

    def _whole_trace(self) -> ShrinkagePath:
        if self.trace is not None:
            return self.trace
        self.rows(f"The path of a fit whose {self.step_name} was given")
        trace = self.update(**{self.step_name: None}).trace
        assert trace is not None
        return trace

    def term_importance(self) -> dict[str, float]:
        """The standard deviation, over the training rows, of each term's part of the linear predictor."""
        training, slopes = self.rows("term_importance()"), self.coefficients[int(not self.encoder.terms.intercept) :]
        result = {}
        for term, positions in self.encoder.term_columns.items():
            columns = np.array(positions)
            part = training.design.select(columns).times(slopes[columns])
            part -= np.average(part, weights=training.weights)
            result[term] = math.sqrt(np.average(part**2, weights=training.weights))
        return result

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        """Clusters only shape the folds."""
        return self if choice.kind is None else super().with_covariance(choice)

    def observed_values(self, data: pd.DataFrame) -> Array:
        return observed_response(self.encoder, data, self.response_levels)

    def _predictor(self, data: pd.DataFrame, lenient: bool) -> Array:
        rows = self.encoder.encode(data, lenient=lenient)
        predictor = rows.design.with_intercept().times(self.coefficients)
        return np.where(rows.complete, plus(predictor, rows.offset), np.nan)

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        return self.spec.distribution.link.inverse(self._predictor(data, lenient))

    @public
    def predict(
        self, new: Any = None, *, scale: str = "response", interval: None = None, level: float = 0.95
    ) -> pd.Series:
        """One value for each row of `new`, NaN where a predictor is missing. `scale` is "response" or "link"."""
        if interval is not None:
            raise OptionError(f"This model ({self.title}) has no intervals. Judge its error by sr.cv(fit).")
        frame, on_link = self.new_frame(new), one_of("scale", scale, ["response", "link"]) == "link"
        values = self._predictor(frame, False) if on_link else self.predict_values(frame)
        return pd.Series(values, frame.index, name="estimate")

    @public
    def summary(self) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        table = self.tidy()
        shown = table[(table["estimate"] != 0) | table["standardised"].isna()]
        notes = ["Shrinkage biases the estimates, so they have no standard errors or p-values."]
        if zeros := len(table) - len(shown):
            notes.insert(0, f"Not shown: {zeros:,} at zero.")
        if len(shown) > MOST_SHOWN:
            notes.insert(0, f"The {MOST_SHOWN} largest of {len(shown):,}; tidy() lists all.")
            shown = shown.loc[shown["standardised"].abs().fillna(np.inf).nlargest(MOST_SHOWN).index.sort_values()]
        rows = tuple(
            (term, format_number(estimate), "" if math.isnan(per_sd) else format_number(per_sd))
            for term, estimate, per_sd in shown.itertuples(index=False)
        )
        coefficients = Table(("Term", "Estimate", "Per SD"), rows, notes=tuple(notes))
        event = () if self.response_levels is None else (("Event", self.response_levels[1]),)
        return summarise(self, above=(*event, *self.facts(), *self._choice_facts()), tables=(coefficients,))

    @property
    def error_label(self) -> str:
        return "mean squared error" if self.outcome == "continuous" else "mean deviance"

    def _choice_facts(self) -> Facts:
        trace = self.trace
        if trace is None:
            return ()
        chosen = trace.choice(self.spec.rule)
        rule = "least error" if self.spec.rule == "min" else "one-standard-error rule"
        error = f"{format_number(trace.errors[chosen])} (SE {format_number(trace.std_errors[chosen], 2)})"
        return ("Chosen by", f"{rule} in {trace.folds}"), ("CV error", f"{self.error_label} {error}")

    @public
    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A matplotlib figure: "path" of the coefficients, "cv" error along it, or by default both."""
        if kind not in (None, "path", "cv"):
            return super().plot(kind, **options)
        from statreg.plots.paths import plot_path

        trace = self._whole_trace()
        return public(plot_path)(
            ["path", "cv"] if kind is None else [kind],
            trace.steps,
            self.statistics[self.step_name],
            trace.coefficients[:, 1:] * self.scales,
            trace.errors,
            trace.std_errors,
            names=self.column_names,
            step_name=self.step_name,
            error_name=self.error_label,
            **options,
        )
