"""Any scikit-learn estimator behind a formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, plus
from statreg.core.design import Design
from statreg.core.errors import DataError, FormulaError, OptionError, UnsupportedError, is_refit, listing
from statreg.core.foreign import foreign
from statreg.core.options import one_of, public, whole_number
from statreg.core.parallel import spans
from statreg.core.protocols import Fit
from statreg.formula.coding import refuse_numbers_as_text
from statreg.formula.columns import as_factor
from statreg.formula.encoder import with_levels
from statreg.formula.values import Factor, Matrix
from statreg.inference.covariance import CovarianceChoice
from statreg.models.entry import fit_model
from statreg.models.fit import ModelFit
from statreg.models.learners import estimators
from statreg.models.learners.named_learners import NAMED, NamedLearner, Problem, canonical_name
from statreg.models.learners.permutation import permutation_importance, plot_importance
from statreg.models.spec import ModelSpec, Prepared
from statreg.reporting.summary import summarise
from statreg.selection.folds import FoldPlan
from statreg.tables.table import Summary

MOST_ELEMENTS = 500_000_000
MOST_CLASSES = 100
CALIBRATION_FOLDS = 5


@public
def learner(
    formula: str,
    data: Any,
    estimator: Any = "random_forest",
    *,
    task: str | None = None,
    scale: bool | None = None,
    calibrate: str | None = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> "LearnerFit":
    """Fit a scikit-learn estimator, or one by its short name, to the formula's columns.

    The names are "random_forest", "bagging", "boosting", "kernel_ridge", "svr", "svm", "gaussian_process",
    "neural_network" and "bart". Further `options`, such as `max_depth=3`, go to the estimator. `task` is "regression"
    or "classification"; by default text, categories and 0/1 are classes. `scale` standardises the numeric columns and
    response, and is on for the named kernel methods and networks. `calibrate` is "sigmoid" or "isotonic". Every
    resampling keeps each `cluster` whole.
    """
    spec = LearnerSpec(
        formula=formula, estimator=estimator, options=options, task=task, scale=scale, calibrate=calibrate, seed=seed
    )
    fit: LearnerFit = fit_model(spec, data, weights=weights, subset=subset, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class LearnerSpec(ModelSpec):
    """`estimator` is a short name, or an unfitted copy of the user's."""

    estimator: Any = "random_forest"
    options: Mapping[str, Any] = field(default_factory=dict)
    task: str | None = None
    scale: bool | None = None
    calibrate: str | None = None
    seed: int = 0
    # Set by the first fit, so that a refit on rows that lack a class still has a column for it. Empty for numbers.
    classes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        one_of("task", self.task, [None, "regression", "classification"])
        one_of("scale", self.scale, [None, True, False])
        one_of("calibrate", self.calibrate, [None, "sigmoid", "isotonic"])
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0, 2**32 - 1))
        given = self.estimator
        if isinstance(given, str):
            object.__setattr__(self, "estimator", canonical_name(given))
            return
        if isinstance(given, type) or not all(hasattr(given, name) for name in ("fit", "predict", "get_params")):
            hint = f"{given.__name__}(), with its brackets" if isinstance(given, type) else "one that can predict"
            raise OptionError(f"estimator must be one of {listing(NAMED, 20)}, or a scikit-learn estimator: {hint}.")
        from sklearn.base import clone

        with foreign(self.title):
            object.__setattr__(self, "estimator", clone(given))

    @property
    def named(self) -> NamedLearner | None:
        return NAMED[self.estimator] if isinstance(self.estimator, str) else None

    @property
    def title(self) -> str:
        return self.named.title if self.named else type(self.estimator).__name__

    def with_options(self, **changes: Any) -> Self:
        """A name that is not one of the spec's own goes to the estimator."""
        own = [option.name for option in fields(self)]
        passed = {name: changes.pop(name) for name in list(changes) if name not in own}
        spec = super().with_options(**changes)
        if changes.keys() & {"estimator", "task"}:
            spec = replace(spec, classes=None)
        if spec.title != self.title and "options" not in changes:
            spec = replace(spec, options={})
        if not passed:
            return spec
        kinds = [spec.named.build(Problem(classifies)) for classifies in (False, True)] if spec.named else []
        known = [name for kind in kinds or [spec.estimator] for name in estimators.option_names(kind)]
        estimators.refuse_unknown(passed, list(dict.fromkeys([*known, *own])), spec.title)
        return replace(spec, options={**spec.options, **passed})

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> "LearnerFit":
        prepared = self.prepare(data, like)
        self._check_size(prepared.design)
        response, levels = self._response(prepared, self.classes if like or is_refit() else None)
        weights, offset = prepared.frame.weights, prepared.offset
        if levels is not None and offset is not None:
            raise FormulaError("A learner of classes takes no offset. Give it as an ordinary term.")
        if levels is None and self.calibrate is not None:
            raise OptionError("calibrate= adjusts the probabilities of classes, and this response is numeric.")
        target = response.astype(np.intp) if levels else minus(response, offset)
        scaling = self._scaling(prepared.design, None if levels else target, weights)
        columns = scaling.columns(prepared.design)
        if self.named and weights is not None:
            # Penalties are set for weights that average one.
            weights = weights / weights.mean()
        target = target if levels else (target - scaling.response_centre) / scaling.response_spread
        fit = LearnerFit(
            spec=replace(self, classes=levels or ()),
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics={},
            training=None,
            estimator=self._fitted(prepared, columns, target, weights, classifies=levels is not None),
            scaling=scaling,
            response_levels=levels,
        )
        return replace(fit, training=prepared.training(response, fit.predict_columns(columns, offset)))

    def _scaling(self, design: Design, response: Array | None, weights: Array | None) -> "Scaling":
        if self.scale is None and self.named and self.named.coarse:
            scaling = Scaling.learn(design, response, weights)
            return scaling if scaling.is_extreme else Scaling()
        scaled = bool(self.named and self.named.scaled) if self.scale is None else self.scale
        return Scaling.learn(design, response, weights) if scaled else Scaling()

    def _check_size(self, design: Design) -> None:
        if design.width == design.intercept:
            raise FormulaError("A learner needs at least one term on the right of the formula.")
        if self.named and design.rows > (most := self.named.most_rows or design.rows):
            raise DataError(
                f"This learner ({self.title}) compares every pair of rows, and takes at most {most:,}; there are "
                f'{design.rows:,}. Fit a sample of them, or use "boosting".'
            )
        if design.rows * design.width > MOST_ELEMENTS:
            raise DataError(
                f"{design.rows:,} rows by {design.width:,} columns pass a learner's limit of {MOST_ELEMENTS:,} values. "
                "Shorten large factors with lump() or target_mean()."
            )

    def _classifies(self, column: Any) -> bool:
        if self.named is None:
            from sklearn.base import is_classifier

            able = wanted = bool(is_classifier(self.estimator))
            if self.task == "regression" and able:
                raise OptionError(f'{self.title} is a classifier, so task="regression" does not apply.')
        else:
            able = self.named.classifies
            binary = isinstance(column, np.ndarray) and bool(((column == 0) | (column == 1)).all())
            wanted = able and (binary or isinstance(column, Factor))
        has_labels = isinstance(column, Factor) and column.kind != "logical"
        if not able and (self.task == "classification" or has_labels):
            raise DataError(f'{self.title} predicts numbers and not classes. Use a classifier, such as "svm".')
        return wanted if self.task is None else self.task == "classification"

    def _response(self, prepared: Prepared, known: tuple[str, ...] | None) -> tuple[Array, tuple[str, ...] | None]:
        """Numbers, or codes with their levels."""
        node = prepared.response_node
        column = prepared.frame.values[node.text]
        if isinstance(column, Factor) and column.kind == "text":
            refuse_numbers_as_text(node, column)
        if isinstance(column, Matrix) or not (self._classifies(column) if known is None else known):
            return prepared.numeric_response(), None
        factor = as_factor(column)
        levels = known if known and set(factor.levels) <= set(known) else factor.levels
        if len(levels) < 2:
            raise DataError(f"The response '{node.label}' is always {listing(factor.levels)} in the rows used.")
        if len(levels) > MOST_CLASSES:
            raise DataError(f"The response '{node.label}' has {len(levels):,} classes; the limit is {MOST_CLASSES}.")
        return with_levels(node, factor, levels).codes.astype(float), levels

    def _fitted(
        self, prepared: Prepared, columns: Array, target: Array, weights: Array | None, classifies: bool
    ) -> Any:
        from sklearn.exceptions import ConvergenceWarning

        template = self.estimator
        if self.named:
            spread = float(columns.var(axis=0).sum()) if self.named.scaled else 1.0
            template = self.named.build(Problem(classifies, len(columns), spread or 1.0))
        estimator = estimators.configured(template, self.options, self.seed, self.title)
        method = self.calibrate or ("sigmoid" if classifies and not hasattr(estimator, "predict_proba") else None)
        # A network's cap on steps and a kernel's bounds are part of our defaults, so meeting them is no news.
        with foreign(self.title, ignore=(ConvergenceWarning,) if self.named and not self.options else ()):
            if method is None:
                return estimators.fitted(estimator, columns, target, weights, self.title, own=self.named is not None)
            plan, frame = FoldPlan(folds=CALIBRATION_FOLDS, seed=self.seed), prepared.frame
            splits = list(plan.make(frame.scope.data, frame.used, classes=target, grouping=self.grouping))
            return estimators.calibrated(estimator, method, splits, columns, target, weights, self.title)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Between a design and what the estimator sees. Columns of zeros and ones stay so: dividing a rare level by its
    small SD would let it dominate every distance."""

    centres: Array | None = None
    spreads: Array | None = None
    response_centre: float = 0.0
    response_spread: float = 1.0

    @classmethod
    def learn(cls, design: Design, response: Array | None, weights: Array | None) -> "Scaling":
        def moments(values: Array) -> tuple[float, float]:
            centre = float(np.average(values, weights=weights))
            spread = float(np.sqrt(np.average((values - centre) ** 2, weights=weights)))
            return centre, spread if spread > 1e-14 * abs(centre) else 1.0

        pairs = [(0.0, 1.0) if np.isin(x, (0, 1)).all() else moments(x) for x in cls().columns(design).T]
        centres, spreads = np.array(pairs).T.copy()
        return cls(centres, spreads, *(() if response is None else moments(response)))

    @property
    def is_extreme(self) -> bool:
        """scikit-learn's trees hold seven digits, and take values within 1e-7 of each other as tied."""
        assert self.centres is not None and self.spreads is not None
        centres, spreads = np.append(self.centres, self.response_centre), np.append(self.spreads, self.response_spread)
        return bool(((spreads < 1e-4 * np.maximum(np.abs(centres), 1)) | (spreads > 1e30)).any())

    def columns(self, design: Design) -> Array:
        """Without the intercept."""
        columns = design.dense()[:, int(design.intercept) :]
        if self.centres is not None and self.spreads is not None:
            columns -= self.centres
            columns /= self.spreads
        return columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnerFit(ModelFit):
    """`estimator` is the fitted scikit-learn object. It takes the columns that `scaling` gives."""

    spec: LearnerSpec
    estimator: Any
    scaling: Scaling
    response_levels: tuple[str, ...] | None = None

    @property
    def title(self) -> str:
        return self.spec.title

    @property
    def outcome(self) -> str:
        levels = self.response_levels
        return "continuous" if levels is None else "binary" if len(levels) == 2 else "categories"

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        """Clusters only shape the folds."""
        return self if choice.kind is None else super().with_covariance(choice)

    def observed_values(self, data: pd.DataFrame) -> Array:
        node = self.encoder.terms.response
        if self.response_levels is None or node is None:
            return super().observed_values(data)
        factor = with_levels(node, as_factor(self.encoder.scope(data).column(node)), self.response_levels)
        return factor.lookup(np.arange(len(factor.levels)))

    def predict_columns(self, columns: Array, offset: Array | None = None) -> Array:
        """From the estimator's own columns to the response's scale."""
        levels, scaling = self.response_levels, self.scaling
        result = np.zeros(len(columns) if levels is None else (len(columns), len(levels)))
        # A kernel method holds a number for each pair of a new row and a training row.
        size = 20_000_000 // min(self.nobs, 20_000)
        if len(columns) > size and not any(name.endswith("kernel") for name in estimators.option_names(self.estimator)):
            size = 500_000
        with foreign(self.title):
            for rows in spans(len(columns), size) if len(columns) else ():
                if levels is None:
                    result[rows] = np.ravel(self.estimator.predict(columns[rows]))
                else:
                    result[rows, self.estimator.classes_] = self.estimator.predict_proba(columns[rows])
        if levels is not None:
            return result[:, 1].copy() if len(levels) == 2 else result
        return plus(result * scaling.response_spread + scaling.response_centre, offset)

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        rows = self.encoder.encode(data, lenient=lenient)
        values = self.predict_columns(self.scaling.columns(rows.design), rows.offset)
        values[~rows.complete] = np.nan
        return values

    def _labelled(self, values: Array, index: pd.Index, name: str) -> pd.Series | pd.DataFrame:
        if values.ndim == 1:
            return pd.Series(values, index, name=name, copy=True)
        return pd.DataFrame(values, index, list(self.response_levels or ()), copy=True)

    @public
    def predict(self, new: Any = None, *, interval: None = None, level: float = 0.95) -> pd.Series | pd.DataFrame:
        """For each row of `new`: a number, the second class's probability, or a column for each of several classes."""
        if interval is not None:
            raise OptionError(f"This model ({self.title}) has no intervals. Judge its error by sr.cv(fit).")
        frame = self.new_frame(new)
        return self._labelled(self.predict_values(frame), frame.index, "estimate")

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """For the rows used, which flatters a learner."""
        training = self.rows("fitted")
        return self._labelled(training.fitted, training.index, "fitted")

    @public
    def residuals(self, type: str = "response") -> pd.Series:
        """Observed less fitted, for the rows used."""
        if self.rows("residuals()").fitted.ndim == 2:
            raise UnsupportedError("A response of several classes has no residuals. Judge the fit by sr.cv(fit).")
        return super().residuals(type)

    @public
    def augment(self) -> pd.DataFrame:
        """Fitted values and residuals for the rows used, or each class's probability."""
        return self.fitted.add_prefix("p_") if self.outcome == "categories" else super().augment()

    @public
    def importance(
        self, new: Any = None, *, metric: str | None = None, folds: Any = 5, repeats: int = 3, n_jobs: Any = 1
    ) -> pd.DataFrame:
        """How much the score worsens when a term's columns are shuffled together, from the most important down.

        It is measured on rows that the model has not seen: `new`, or by default the held-out rows of `folds`.
        """
        frame = None if new is None else self.new_frame(new)
        return permutation_importance(self, frame, metric, folds, whole_number("repeats", repeats, 1, 10_000), n_jobs)

    def term_importance(self) -> dict[str, float]:
        table = self.importance(folds=min(3, self.nobs), repeats=2)
        return dict(zip(table["term"], table["importance"], strict=True))

    @public
    def tidy(self) -> pd.DataFrame:
        """A learner has no coefficients, so this is `importance()`."""
        return self.importance()

    @public
    def summary(self) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        facts = []
        if levels := self.response_levels:
            facts.append(("Event", levels[1]) if len(levels) == 2 else ("Classes", listing(levels, 12)))
        width = len(self.encoder.names) - self.encoder.terms.intercept
        facts.append(
            ("Columns", f"{width:,}" + ("" if self.scaling.centres is None else ", numeric ones standardised"))
        )
        facts.append(("Estimator", " ".join(repr(self.estimator).split())))
        advice = ("Accuracy", "not shown, as the training rows flatter a learner. Use sr.cv(fit) and fit.importance()")
        return summarise(self, above=tuple(facts), below=(advice,))

    @public
    def plot(self, kind: str | None = None, *, ax: Any = None, **options: Any) -> Any:
        """A matplotlib figure: by default "importance". "calibration" is of cross-validated probabilities."""
        if kind == "calibration":
            from statreg.selection.validation import cv

            if self.response_levels is None:
                raise UnsupportedError("Calibration is of the probabilities of classes. Use sr.cv(fit).plot().")
            return cv(self, **{"folds": CALIBRATION_FOLDS, **options}).plot(ax=ax)
        if kind not in (None, "importance"):
            return super().plot(kind, ax=ax, **options)
        return plot_importance(self.importance(**options), ax)
