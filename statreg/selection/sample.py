"""A model's recipe with the rows it was fitted on: what every resampling tool starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, distinct_integers, take
from statreg.core.errors import DataError, UnsupportedError, recording
from statreg.core.protocols import fit_within, is_plain, require_fit
from statreg.formula.parser import parse
from statreg.formula.scope import SHIFTS, Memory
from statreg.formula.syntax import Call, Node, quote
from statreg.formula.terms import has_dot, parse_formula, update_formula
from statreg.io.frames import visible_columns
from statreg.selection.folds import FoldPlan, Folds, plan_folds

_NO_ROWS = np.arange(0)


@dataclass(frozen=True, eq=False)
class Sample:
    """`used` holds the positions in `data` of the rows that are modelled; `response` and `weights` cover those.

    A formula also learns from the `spare` rows, such as those with no response, as it does in a plain fit.
    `weights` count trials, and are None where each row counts once in a score. `places` are these rows'
    positions in the sample that they were taken from.
    """

    fit: Any
    recipe: Any
    data: pd.DataFrame
    used: Array
    spare: Array
    response: Array
    weights: Array | None
    places: Array = field(default_factory=lambda: _NO_ROWS)

    @property
    def rows(self) -> int:
        return len(self.used)

    @property
    def outcome(self) -> str:
        return str(self.fit.outcome)

    @property
    def has_classes(self) -> bool:
        return self.outcome in ("binary", "categories")

    @property
    def index(self) -> pd.Index:
        return self.data.index.take(self.used)

    @cached_property
    def frame(self) -> pd.DataFrame:
        rows = distinct_integers(np.append(self.used, self.spare)) if len(self.spare) else self.used
        return self.data if len(rows) == len(self.data) else self._columns_read().take(rows)

    def _columns_read(self) -> pd.DataFrame:
        """Less the columns that the recipe never names, which every fold of a wide table would otherwise copy."""
        if not is_plain(self.fit) or has_dot(parse_formula(self.recipe.formula).parts[0]):
            return self.data
        options = str([value for value in vars(self.recipe).values() if not isinstance(value, Mapping)])
        read = [not str(name).isidentifier() or str(name) in options for name in self.data.columns.tolist()]
        return self.data if sum(read) > 0.5 * len(read) else self.data.loc[:, read]

    def take(self, rows: Array, spare: Array = _NO_ROWS) -> "Sample":
        used = rows if self.rows == len(self.data) else self.used[rows]
        return Sample(
            self.fit, self.recipe, self.data, used, spare, self.response[rows], take(self.weights, rows), rows
        )

    def split(self, folds: Folds, i: int) -> tuple["Sample", "Sample"]:
        """The training and held-out rows of one fold."""
        train, test = folds[i]
        spare = _NO_ROWS if folds.spare is None else self.spare[folds.spare[self.spare] != i % folds.count]
        return self.take(train, spare), self.take(test)

    def planned(self, **options: Any) -> tuple[FoldPlan, "Sample"]:
        """A user's options for folds. Where they are silent, the rules of any search behind the fit carry over."""
        inner = getattr(self.recipe, "plan", None)
        given = not isinstance(options.get("folds", 0), int | np.integer) and str(options["folds"]) != "loo"
        if inner and not given and all(options.get(name) is None for name in ("groups", "time", "stratify")):
            options |= {"groups": inner.groups, "time": inner.time}
        plan, data = plan_folds(self.data, **options)
        return plan, replace(self, data=data)

    def folds(self, plan: FoldPlan) -> Folds:
        return plan.make(self.data, **self._rules(plan))

    def hold_out(self, plan: FoldPlan, share: float) -> Folds:
        return plan.hold_out(share, self.data, **self._rules(plan))

    def _rules(self, plan: FoldPlan) -> dict[str, Any]:
        return {
            "used": None if self.rows == len(self.data) else self.used,
            "classes": self.response if self.has_classes or plan.stratify is True else None,
            "grouping": self.recipe.grouping,
        }

    def refit(self, recipe: Any = None) -> Any:
        try:
            return (recipe or self.recipe).fit(self.frame)
        except DataError as error:
            raise DataError(f"In a refit on {self.rows:,} of the rows: {error}") from None

    def observed(self, refit: Any) -> Array:
        """These rows' response, on the scale of a refit whose left side may have learnt its own."""
        encoder = getattr(refit, "encoder", None)
        if self.has_classes or encoder is None or not learning_calls(encoder.terms.response, encoder.memory):
            return self.response
        return np.asarray(refit.observed_values(self.frame))

    def predicted(self, refit: Any, training: "Sample") -> Array:
        """A class that the training rows lack gets no chance."""
        predicted: Array = refit.predict_values(self.frame, lenient=True)
        if predicted.ndim == 1 or predicted.shape[1] == len(self.class_names):
            return predicted
        widened = np.zeros((self.rows, len(self.class_names)))
        widened[:, np.unique(training.response).astype(np.intp)] = predicted
        return widened

    @property
    def class_names(self) -> pd.Index:
        return self.fit.predict(self.data.take(self.used[:1])).columns


def sample_of(fit: Any, tool: str) -> Sample:
    """From a fit, or from a search's result, whose recipe then repeats the search."""
    fit = require_fit(fit_within(fit), tool)
    training = fit.rows(tool)
    recipe, data, used = (fit.spec, training.data, training.used) if is_plain(fit) else fit.resampling()
    positions = np.arange(len(data)) if used is None else used
    scored = slice(None) if len(positions) == len(training.response) else np.searchsorted(training.positions, positions)
    response = training.response[scored]
    weights = take(training.weights, scored) if fit.outcome in ("binary", "categories") else None
    spare = _NO_ROWS
    if hasattr(recipe, "with_options"):
        _refuse_learning_within_lags(fit)
        recipe = spelt_out(recipe, fit)
        if used is not None:
            recipe, data = only_rows(recipe, data, used)
            spare = np.flatnonzero(~data["(subset)"].to_numpy())
    return Sample(fit, recipe, data, positions, spare, response, weights)


def searchable(fit: Any, tool: str) -> Sample:
    """The sample of a plain fit, whose terms or options can be searched."""
    if not is_plain(require_fit(fit, tool)):
        raise UnsupportedError(
            f"{tool} takes a plain fit, and this one ({fit.title}) came from a search or from imputed data. Pass the "
            "full model; for missing values, use impute() in its formula."
        )
    return sample_of(fit, tool)


def spelt_out(spec: Any, fit: Any) -> Any:
    """With `.` and `quadratic()` written as the terms that they gave on the fit's rows."""
    formula = parse_formula(spec.formula)
    if not has_dot(formula.parts[0]) and "quadratic(" not in formula.text:
        return spec
    columns = visible_columns(fit.training.data)
    with recording(quiet=True):
        return spec.with_options(formula=update_formula(formula, "~ .", columns, fit.encoder.terms))


def only_rows(spec: Any, data: pd.DataFrame, used: Array) -> tuple[Any, pd.DataFrame]:
    """Hold every refit to these rows, whichever terms it leaves out."""
    mask = np.zeros(len(data), dtype=bool)
    mask[used] = True
    return spec.with_options(subset=quote("(subset)")), data.assign(**{"(subset)": mask})


def learning_calls(node: Node, memory: Memory) -> list[Call]:
    """The calls in an expression that learnt from the rows, or that might: the user's own functions."""
    calls = (part for part in node.walk() if isinstance(part, Call))
    return [
        call
        for call in calls
        if callable(memory.context.get(call.function)) or any(key.startswith(call.text) for key in memory.state)
    ]


def row_order_calls(formula: str) -> list[Call]:
    """These read other rows. Their values are taken once, on all rows, and travel with the training data."""
    return parse(formula).calls(*SHIFTS) if any(name in formula for name in SHIFTS) else []


def _refuse_learning_within_lags(fit: Any) -> None:
    calls = row_order_calls(fit.spec.formula)
    for call in calls:
        if inner := [node for node in learning_calls(call, fit.encoder.memory) if node not in calls]:
            raise UnsupportedError(
                f"{call.text} cannot be relearnt in each fold, since {inner[0].text} would see the held-out rows. "
                f"Put {call.function}() innermost, as in scale({call.function}(x))."
            )
