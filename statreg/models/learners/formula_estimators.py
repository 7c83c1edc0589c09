"""Any statreg model as a scikit-learn estimator."""

import importlib
import inspect
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from statreg.core.arrays import Array
from statreg.core.errors import DataError, DataWarning, FormulaError, OptionError, counted, did_you_mean, warn
from statreg.formula.columns import to_series
from statreg.formula.scope import Memory, Scope
from statreg.formula.syntax import Name
from statreg.formula.terms import parse_formula
from statreg.io.frames import as_frame
from statreg.models.learners.named_learners import NAMED

_RESPONSE = "(response)"


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, formula: str = "~ .", model: Any = None, **options: Any) -> None:
        self.formula, self.model, self._options = formula, model, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._options}

    def set_params(self, **params: Any) -> Self:
        """A name that is not `formula` or `model` is an option of the model, and `fit` checks it."""
        own = {name: params.pop(name) for name in list(params) if name.split("__")[0] in ("formula", "model")}
        self._options = {**self._options, **params}
        super().set_params(**own)
        return self

    def _table(self, columns: Any) -> pd.DataFrame:
        if isinstance(columns, np.ndarray | list):
            if np.ndim(columns) != 2:
                raise DataError("X must be a table, or an array with two dimensions.")
            return pd.DataFrame(columns).add_prefix("x").infer_objects()
        return as_frame(columns)

    def _parts(self, columns: Any, y: Any) -> tuple[pd.DataFrame, str, Array]:
        """The table without any response, the formula's right side, and the response."""
        frame, formula = self._table(columns), parse_formula(self.formula, needs_response=False)
        self.n_features_in_ = frame.shape[1]
        self.feature_names_in_ = frame.columns.to_numpy(dtype=object)
        left, right = formula.response, " | ".join(part.text for part in formula.parts)
        if y is None:
            if left is None:
                raise FormulaError('Without y, the formula needs a response in X on its left, as in "y ~ x".')
            y = to_series(Scope(frame, Memory(self._options.get("context") or {})).column(left))
        elif left is not None and not isinstance(left, Name):
            raise FormulaError(
                f"With y given, the left side must be a name or empty, not {left}: scores would compare y with "
                "predictions on another scale. Transform y itself, or use TransformedTargetRegressor."
            )
        response = np.asarray(y)
        if response.size != len(frame):
            raise DataError(f"y must hold one value for each of the {len(frame):,} rows of X.")
        # A response that X holds must not become a predictor through the dot.
        read = {name for part in formula.parts for name in part.names()}
        held = [name for name in (left.names() if left else []) if name in frame and name not in read]
        return frame.drop(columns=held), right, response.ravel()

    def _fit(self, model: Any, frame: pd.DataFrame, right: str, response: Any, weights: Any, **defaults: Any) -> None:
        package = importlib.import_module("statreg")
        options = {**defaults, **self._options}
        if hasattr(model, "get_params") or (isinstance(model, str) and model in NAMED):
            model, options = "learner", {"estimator": model, **options}
        call = getattr(package, model, None) if isinstance(model, str) else model
        if not callable(call) or list(inspect.signature(call).parameters)[:2] != ["formula", "data"]:
            hint = did_you_mean(str(model), [*dir(package), *NAMED])
            raise OptionError(f'model={model!r} is not a model such as "lm", "lasso" or "random_forest".{hint}')
        # Each kind of model takes one of the two ways to say what the response is.
        takes = inspect.signature(call).parameters
        options = {name: value for name, value in options.items() if name in takes or name not in defaults}
        if weights is not None:
            options["weights"] = np.asarray(weights)
        self.fit_ = call(f"`{_RESPONSE}` ~ {right}", frame.assign(**{_RESPONSE: response}), **options)

    def _predict(self, columns: Any) -> Array:
        check_is_fitted(self)
        frame = self._table(columns)
        try:
            return np.asarray(self.fit_.predict_values(frame))
        except DataError:
            # A fold may lack a rare level, and that must not end a search.
            unseen = int(self.fit_.encoder.encode(frame, lenient=True).unseen.sum())
            if not unseen:
                raise
        warn(
            f"{counted(unseen, 'row')} had a level that the training rows lacked; it took their commonest.", DataWarning
        )
        return np.asarray(self.fit_.predict_values(frame, lenient=True))


class FormulaRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
    """A statreg model for `Pipeline`, `clone` and `GridSearchCV`. The fitted model is `fit_`.

    `formula` reads the columns of X, which for an array are x0, x1, ... Its left side may be empty. `model` names a
    model ("lm" by default) or a learner, and further `options` are that model's.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        frame, right, response = self._parts(X, y)
        self._fit("lm" if self.model is None else self.model, frame, right, response, sample_weight, task="regression")
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    """As `FormulaRegressor`, for classes. By default the model is a logit, or a multinomial for three or more."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if self.model == "ordinal" and not np.issubdtype(np.asarray(y).dtype, np.number):
            raise DataError("scikit-learn sorts the classes, so an ordinal model needs y as numbers in their order.")
        frame, right, response = self._parts(X, y)
        codes, classes = pd.factorize(response, sort=True)
        labels = pd.Categorical.from_codes(codes, [str(name) for name in classes], ordered=True)
        model = ("glm" if len(classes) <= 2 else "multinomial") if self.model is None else self.model
        self._fit(model, frame, right, labels, sample_weight, task="classification", family="binomial")
        if self.fit_.outcome not in ("binary", "categories"):
            raise OptionError(f"model={model!r} gives no probabilities of classes. Use FormulaRegressor.")
        used = np.unique(codes[self.fit_.rows("FormulaClassifier").positions])
        self.classes_ = np.asarray(classes)[used]
        return self

    def predict_proba(self, X: Any) -> Array:
        chances = self._predict(X)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, X: Any) -> Array:
        chances = self.predict_proba(X)
        if missing := int(np.isnan(chances[:, 0]).sum()):
            raise DataError(f"A predictor is missing in {counted(missing, 'row')}. Use impute() in the formula.")
        return np.asarray(self.classes_[chances.argmax(axis=1)])
