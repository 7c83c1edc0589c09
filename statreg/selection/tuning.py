"""The choice of a model's options and formula parameters by cross-validation."""

import itertools
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitError, FitWarning, OptionError, StatregError, UnsupportedError, counted, warn
from statreg.core.jobs import run_jobs, seeds
from statreg.core.numbers import format_number
from statreg.core.options import one_of, public, whole_number
from statreg.formula.parser import parse
from statreg.formula.syntax import Literal
from statreg.selection.folds import Folds
from statreg.selection.metrics import METRICS, Metric, choose_metric, standard_error
from statreg.selection.sample import Sample, row_order_calls, sample_of, spelt_out
from statreg.selection.scores import held_out
from statreg.selection.search import Search, final_fit
from statreg.selection.searched import SearchedFit
from statreg.selection.tuned import TunedFit, shaped_terms
from statreg.selection.validation import CrossValidation, cv
from statreg.tables.frames import frame_table, label_text
from statreg.tables.table import Summary, Writable

MOST_SETTINGS = 10_000
GRID_POINTS = 10
_SLOT = re.compile(r"\{(\w+)\}")

Setting = dict[str, Any]


@dataclass(frozen=True)
class Between:
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, place: float) -> float:
        """The value this far along, from 0 to 1."""
        low, high = self.low, self.high
        value = low * (high / low) ** place if self.log else low + (high - low) * place
        return round(value) if self.whole else float(f"{value:.10g}")


@public
def between(low: float, high: float, *, log: bool = False, whole: bool = False) -> Between:
    """A range for `tune` to search: evenly or on the `log` scale, and over all numbers or the `whole` ones."""
    if not all(isinstance(end, numbers.Real) and math.isfinite(end) for end in (low, high)) or not low < high:
        raise OptionError(f"between() takes two finite numbers, the lower first, not {low!r} and {high!r}.")
    if log and low <= 0:
        raise OptionError("A range on the log scale must start above zero.")
    return Between(float(low), float(high), bool(log), bool(whole))


@public
def tune(
    fit: Any,
    grid: Mapping[str, Any],
    *,
    formula: str | None = None,
    method: str = "grid",
    draws: int = 30,
    folds: Any = 10,
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    stratify: Any = None,
    repeats: int = 1,
    horizon: int | None = None,
    gap: int = 0,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> "Tuning":
    """Cross-validate settings on the same folds, and refit the best.

    `grid` gives each name a list of values, or a range from `between`. A name is an option of the model, a constant
    in the fit's `context`, or a `{name}` in `formula`, which replaces the fit's own. `method` is "grid" (every
    combination), "random" (`draws` of them) or "refine" (half at random, the rest ever nearer the best).
    """
    if isinstance(fit, SearchedFit):
        raise UnsupportedError(
            "tune() takes a plain fit, and this one came from a search. Pass the model it began from."
        )
    plan, sample = sample_of(fit, "tune()").planned(
        folds=folds, groups=groups, time=time, stratify=stratify, repeats=repeats, horizon=horizon, gap=gap, seed=seed
    )
    if not isinstance(grid, Mapping) or not grid:
        raise OptionError('grid must be a dict of names and their values, such as {"degree": [1, 2, 3]}.')
    if formula is not None and (absent := set(_SLOT.findall(formula)) - grid.keys()):
        raise OptionError(f"The formula has {{{absent.pop()}}}, for which grid gives no values.")
    if hidden := sorted(grid.keys() & fit.spec.context.keys() & set(sample.data.columns)):
        raise OptionError(f"'{hidden[0]}' is a column too, which the formula reads instead. Rename the constant.")
    tuner = Tuner(
        plan=plan,
        grid={str(name): _choices(name, values) for name, values in grid.items()},
        template=formula,
        method=one_of("method", method, ["grid", "random", "refine"]),
        draws=whole_number("draws", draws, 2, MOST_SETTINGS),
        metric=choose_metric(metric, sample.outcome).name,
    )
    start = spelt_out(fit.spec, fit)
    trials = tuner.trials(sample, n_jobs)
    if failed := [trial for trial in trials if trial.problem]:
        warn(f"{counted(len(failed), 'setting')} could not be scored. {failed[0].explained}", FitWarning)
    chosen = final_fit(tuner.applied(start, trials[0].setting), sample)
    formulas = [tuner.applied(start, trial.setting).formula for trial in trials if not trial.problem]
    shaped = shaped_terms(chosen, formulas, tuner.grid)
    return Tuning(TunedFit(chosen, start, tuner, shaped), tuner, trials, n_jobs)


def _choices(name: str, values: Any) -> Between | tuple[Any, ...]:
    if isinstance(values, Between):
        return values
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
        raise OptionError(
            f"grid['{name}'] must be a list of values, or a range such as sr.between(0.01, 10, log=True)."
        )
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


@dataclass(frozen=True, eq=False)
class Trial:
    """`place` is the setting's point in the unit cube. One that could not be scored has a `problem`."""

    setting: Setting
    place: Array
    score: float = math.nan
    influences: Array | None = None
    problem: str = ""

    @property
    def explained(self) -> str:
        return f"With {_spelt(self.setting)}: {self.problem}"


def _spelt(setting: Setting) -> str:
    return ", ".join(f"{name} = {'None' if value is None else label_text(value)}" for name, value in setting.items())


@dataclass(frozen=True, kw_only=True)
class Tuner(Search):
    grid: Mapping[str, Between | tuple[Any, ...]]
    template: str | None = None
    method: str = "grid"
    draws: int = 30
    metric: str = "rmse"

    @property
    def description(self) -> str:
        return f"tuning {', '.join(self.grid)} by cross-validation"

    def refit(self, start: Any, frame: pd.DataFrame) -> Any:
        sample = sample_of(start.fit(frame), "tune()")
        return final_fit(self._recipe(sample, self.trials(sample, 1)[0].setting), sample)

    def applied(self, spec: Any, setting: Setting) -> Any:
        options, slots = dict(setting), set(_SLOT.findall(self.template or ""))
        if self.template is not None:
            options = {name: value for name, value in setting.items() if name not in slots}
            options["formula"] = _SLOT.sub(lambda slot: _in_formula(setting[slot[1]]), self.template)
        if constants := {name: options.pop(name) for name in list(options) if name in spec.context}:
            options["context"] = {**spec.context, **constants}
        return spec.with_options(**options)

    def _setting(self, place: Array) -> Setting:
        return {
            name: values.at(at) if isinstance(values, Between) else values[min(int(at * len(values)), len(values) - 1)]
            for (name, values), at in zip(self.grid.items(), place.tolist(), strict=True)
        }

    def trials(self, sample: Sample, n_jobs: Any) -> list[Trial]:
        """The best first; of equals, the one tried first."""
        assert self.plan is not None
        folds, metric = self.folds(sample), METRICS[self.metric]
        rng = np.random.default_rng(seeds(self.plan.seed, 1)[0].spawn(1)[0])
        tried: dict[str, Trial] = {}

        def attempt(places: Array, most: int) -> list[Trial]:
            fresh = {repr(setting := self._setting(place)): Trial(setting, place) for place in places}
            pending = [trial for key, trial in fresh.items() if key not in tried][:most]
            for trial in pending:
                self._recipe(sample, trial.setting)
            for trial in run_jobs(
                partial(self._scored, sample, folds, metric), pending, n_jobs=n_jobs, label="Settings"
            ):
                tried[repr(trial.setting)] = trial
            return sorted(tried.values(), key=lambda trial: (math.isnan(trial.score), metric.sign * trial.score))

        if self.method == "grid":
            ranked = attempt(self._every_place(), MOST_SETTINGS)
        else:
            first = self.draws if self.method == "random" else self.draws // 2
            ranked = attempt(np.vstack([self._spread(rng, first) for _ in range(20)]), first)
            for rounds, radius in zip((3, 2, 1), (0.2, 0.1, 0.04), strict=True):
                near = ranked[0].place + radius * rng.normal(size=(20 * self.draws, len(self.grid)))
                ranked = attempt(near.clip(0, 1), (self.draws - len(tried)) // rounds)
        if ranked[0].problem:
            raise FitError(f"No setting could be scored. {ranked[0].explained}")
        return ranked

    def _every_place(self) -> Array:
        axes = [
            np.linspace(0, 1, GRID_POINTS)
            if isinstance(values, Between)
            else (np.arange(len(values)) + 0.5) / len(values)
            for values in self.grid.values()
        ]
        if (count := math.prod(map(len, axes))) > MOST_SETTINGS:
            raise OptionError(
                f'The grid has {count:,} settings, past the limit of {MOST_SETTINGS:,}. Use method="random".'
            )
        return np.array(list(itertools.product(*axes)))

    def _spread(self, rng: np.random.Generator, count: int) -> Array:
        """A Latin hypercube, which covers each parameter's range evenly."""
        return np.transpose([(rng.permutation(count) + rng.random(count)) / count for _ in self.grid])

    def _recipe(self, sample: Sample, setting: Setting) -> Any:
        """A name that the model does not know is an error here, before any fitting."""
        recipe = self.applied(sample.recipe, setting)
        lags = set(row_order_calls(sample.fit.spec.formula))
        if not lags.issuperset(row_order_calls(recipe.formula)) or any(setting.keys() & call.names() for call in lags):
            raise UnsupportedError(
                "Lags and differences cannot be tuned. Make a column for each, and tune among those."
            )
        if parse(recipe.formula).children[0] != parse(sample.recipe.formula).children[0]:
            raise OptionError("Every setting must keep the fit's left side, or their errors could not be compared.")
        return recipe

    def _scored(self, sample: Sample, folds: Folds, metric: Metric, trial: Trial) -> Trial:
        try:
            held = held_out(replace(sample, recipe=self._recipe(sample, trial.setting)), folds, refit=True)
        except StatregError as error:
            return replace(trial, problem=str(error))
        if lost := int(np.count_nonzero(~held.known)):
            return replace(trial, problem=f"{counted(lost, 'held-out row')} got no prediction.")
        score, influences = held.score(metric)
        return replace(trial, score=score, influences=influences, problem="the score is NaN." * math.isnan(score))


def _in_formula(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"c({', '.join(Literal(item).text for item in np.array(value).tolist())})"
    # Without brackets, {a}^2 would square a negative number's size alone.
    return f"({value})" if isinstance(value, int | float) and value < 0 else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Writable):
    """`fit` is the best setting on all rows. Validating it, or this result, tunes again inside each fold."""

    fit: TunedFit
    _tuner: Tuner
    _trials: list[Trial]
    _n_jobs: Any

    @property
    def best(self) -> Setting:
        return dict(self._trials[0].setting)

    @cached_property
    def nested(self) -> CrossValidation:
        """Cross-validation of the whole tuning, with the same rules for its folds. Computed on first use."""
        assert self._tuner.plan is not None
        return cv(self.fit, **vars(self._tuner.plan), n_jobs=self._n_jobs)

    @property
    def score(self) -> float:
        """The honest score: that of `nested`. The best row of `tidy()` is too hopeful, since it was picked."""
        return float(getattr(self.nested, self._tuner.metric))

    @public
    def tidy(self) -> pd.DataFrame:
        """A row for each setting, the best first, with the paired standard error of its gap to the best."""
        best, rows = self._trials[0], []
        for trial in self._trials:
            errors = [math.nan, math.nan]
            if trial.influences is not None and best.influences is not None:
                errors = [
                    float(standard_error(part)) for part in (trial.influences, trial.influences - best.influences)
                ]
            rows.append((*trial.setting.values(), trial.score, errors[0], abs(trial.score - best.score), errors[1]))
        return pd.DataFrame(rows, columns=[*best.setting, self._tuner.metric, "std_error", "gap", "gap_std_error"])

    def as_summary(self) -> Summary:
        label, table = METRICS[self._tuner.metric].label, self.tidy()
        table.columns = pd.Index([*self.best, label, "std_error", "Gap", "Gap's error"])
        honest = format_number(self.score) if "nested" in vars(self) else "see .score, which tunes again in each fold"
        facts = (("Formula", self.fit.formula), ("Best", _spelt(self.best)), (f"Honest {label}", honest))
        note = f"The best of {counted(len(table), 'setting')}. Having been picked, the first looks too good."
        return Summary(
            f"Tuning: {self.fit.title}", facts, (frame_table(table.head(10), notes=[note], labels=len(self.best)),)
        )

    @public
    def plot(self, *parameters: str, ax: Any = None) -> Any:
        """The score over one or two parameters, by default the first two, at the best values of any others."""
        from statreg.selection.figures import plot_tuning

        names = [one_of("The parameter", name, list(self.best)) for name in parameters] or list(self.best)[:2]
        if len(names) > 2:
            raise OptionError("A plot shows one or two parameters.")
        logged = {name for name, values in self._tuner.grid.items() if isinstance(values, Between) and values.log}
        return plot_tuning(self.tidy(), names, logged, METRICS[self._tuner.metric], ax)
