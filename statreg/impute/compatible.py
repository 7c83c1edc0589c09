"""Imputation that is compatible with the model to be fitted (Bartlett, Seaman, White and Carpenter, 2015).

A predictor x is drawn from p(x | the model's other predictors) × p(response | x and those). Candidates from the first
are weighted by the second; a number's current value is among them, which makes the move an exact Gibbs step.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.errors import FitError, OptionError, listing
from statreg.core.parallel import spans
from statreg.formula.scope import Memory, Scope
from statreg.formula.terms import Terms
from statreg.formula.values import Factor, Matrix, as_numbers
from statreg.impute.derived import Rule
from statreg.impute.methods import CATEGORICAL, Learner, Sampler, Step, class_codes, indicators, normal_draws, storable
from statreg.impute.options import Imputer
from statreg.impute.regressions import choose, draw_linear, fit_multinomial, multinomial_log_chances
from statreg.impute.state import State
from statreg.models.glm import GlmSpec
from statreg.models.lm import LinearSpec
from statreg.solvers.families import Family, family_named

CANDIDATES = 30
CANDIDATE_ROWS = 100_000

# For a state, some rows and candidates with a column for each of them: their log weights.
Weigher = Callable[[State, Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The model to be fitted. `template` is a first fit, whose knots and levels all later ones keep.

    `response` and `inputs` are the columns on each side, with derived ones traced to their sources.
    """

    template: Any
    family: Family
    response: frozenset[str]
    inputs: frozenset[str]
    rules: Sequence[Rule]

    @classmethod
    def of(
        cls, imputer: Imputer, terms: Terms, state: State, sides: Sequence[frozenset[str]], rules: Sequence[Rule]
    ) -> "Outcome":
        frame = state.frame({name: state.values[name] for name in state.values if name in sides[0] | sides[1]})
        assert terms.response is not None
        name = imputer.family
        if name is None:
            column = Scope(frame, Memory()).column(terms.response)
            binary = isinstance(column, Factor | Matrix) or set(np.unique(as_numbers(column))) == {0, 1}
            name = "binomial" if binary else "gaussian"
        family = family_named(name, imputer.link)
        spec = GlmSpec(formula=terms.text, family=name, link=imputer.link)
        linear = (family.name, family.link_name) == ("gaussian", "identity")
        template = (LinearSpec(formula=terms.text) if linear else spec).fit(frame)
        return cls(template, family, sides[0], sides[1], [rule for rule in rules if rule.name in frame.columns])

    def draw(self, state: State, rng: np.random.Generator) -> "_Drawn":
        frame = state.frame({name: state.values[name] for name in self.template.encoder.memory.columns})
        fit = self.template.spec.fit(frame, like=self.template)
        if not _is_finite(fit) and hasattr(fit.spec, "method"):
            fit = replace(fit.spec, method="firth").fit(frame, like=self.template)
        if not _is_finite(fit):
            raise FitError(f"model='{fit.formula}' has too many coefficients for these rows. Give a smaller one.")
        covariance, stretch = fit.estimates.covariance, 1.0
        if not self.family.fixed_dispersion:
            stretch = fit.df_resid / rng.chisquare(fit.df_resid)
        variances, directions = linalg.eigh(covariance.inner / np.outer(*[np.sqrt(covariance.inner.diagonal())] * 2))
        noise = directions @ (np.sqrt(stretch * np.maximum(variances, 0)) * rng.standard_normal(len(variances)))
        noise = np.nan_to_num(covariance.conditioner.restore(noise * np.sqrt(covariance.inner.diagonal())))
        dispersion = fit.statistics.get("dispersion") or fit.statistics["sigma"] ** 2
        return _Drawn(self, fit, fit.estimates.solution + noise, stretch * dispersion)


def _is_finite(fit: Any) -> bool:
    errors = fit.estimates.covariance.std_errors[fit.estimates.covariance.conditioner.kept]
    return bool(np.isfinite(errors).all() and errors.all())


@dataclass(frozen=True, eq=False)
class _Drawn:
    """The outcome's model, with parameters from their posterior."""

    outcome: Outcome
    fit: Any
    coefficients: Array
    dispersion: float

    @property
    def family(self) -> Family:
        family: Family = getattr(self.fit, "family", self.outcome.family)
        return family

    def _frame(self, state: State, rows: Array, changed: Mapping[str, Array]) -> Any:
        values = {name: state.values[name][rows] for name in self.outcome.response | self.outcome.inputs} | {**changed}
        moved = set(changed)
        for rule in self.outcome.rules:
            if moved.intersection(rule.sources):
                gaps = np.isnan(state.given[rule.name][rows])
                values[rule.name] = np.where(gaps, rule.evaluate(state, values), values[rule.name])
                moved.add(rule.name)
        return state.frame({name: values[name] for name in self.fit.encoder.memory.columns})

    def _means(self, frame: Any) -> Array:
        rows = self.fit.encode(frame, lenient=True)
        predictor = rows.design.times(self.coefficients) + (0 if rows.offset is None else rows.offset)
        return np.asarray(np.where(rows.complete, self.fit.link.inverse(predictor), np.nan))

    def log_likelihoods(self, name: str, state: State, rows: Array, candidates: Array) -> Array:
        frame = self._frame(state, np.tile(rows, len(candidates)), {name: candidates.ravel()})
        deviances = self.family.deviances(self.fit.observed_values(frame), self._means(frame))
        if self.family.outcome == "binary":
            counts = getattr(self.fit.encoder.scope(frame).column(self.fit.encoder.terms.response), "values", None)
            deviances *= 1 if counts is None else counts.sum(axis=1)
        return np.asarray(deviances.reshape(candidates.shape) / (-2 * self.dispersion))

    def responses(self, step: Step, state: State, rows: Array, count: int, rng: np.random.Generator) -> Array:
        """Draws of the response's column, with a row for each of `count` candidates."""
        variable, family = step.variable, self.family
        means = np.tile(self._means(self._frame(state, rows, {})), (count, 1))
        variances = self.dispersion * family.variance(means)
        node = self.fit.encoder.terms.response
        if family.outcome == "binary":
            drawn = (rng.random(means.shape) < means).astype(float)
        elif family.name == "gaussian":
            if node.label == variable.name:
                return normal_draws(step, means, float(np.sqrt(self.dispersion)), rng)
            drawn = means + np.sqrt(variances) * rng.standard_normal(means.shape)
        else:
            # A gamma with the family's mean and variance; for counts, it mixes a Poisson.
            counts = family.outcome == "count"
            scale = np.maximum(variances / means - counts, 1e-12)
            drawn = rng.gamma(np.nan_to_num(np.abs(means / scale)), np.nan_to_num(scale))
            drawn = rng.poisson(np.minimum(drawn, 1e15)).astype(float) if counts else drawn
        if node.label == variable.name and not variable.levels:
            return storable(step, drawn)
        # The left side is a function of the column, and the observed values trace its inverse.
        left = self.fit.observed_values(state.frame({variable.name: variable.distinct}))
        order = np.argsort(left)[: np.count_nonzero(~np.isnan(left))]
        if (np.diff(left[order]) <= 0).any():
            raise OptionError(
                f"In model=, '{node.label}' does not determine '{variable.name}', which has gaps. "
                "Make the response a column of its own."
            )
        return storable(step, np.interp(drawn, left[order], variable.distinct[order]))


@dataclass(frozen=True, eq=False)
class CompatibleStep(Step):
    """`columns` predict a candidate. `within` are all the model's columns, and `auxiliary` are those outside it."""

    within: Array | None = None
    auxiliary: Array | None = None


def learn_compatible(learner: Learner, outcome: Outcome, step: CompatibleStep) -> Sampler:
    """Every model here is fitted to all rows as they now stand, since missingness may depend on the response."""
    variable, rng, own = step.variable, learner.rng, learner.state
    drawn, everything = outcome.draw(own, rng), np.arange(own.rows)
    weighers: list[Weigher] = [] if step.auxiliary is None else [_auxiliary_weigher(learner, step)]
    propose: Callable[[State, Array], Array]
    if variable.name in outcome.response:
        if len(outcome.response) > 1:
            raise OptionError(
                f"In model=, a response of several columns ({listing(outcome.response)}) must have no gaps."
            )
        if not weighers:
            return lambda state, rows: drawn.responses(step, state, rows, 1, rng)[0]

        def propose(state: State, rows: Array) -> Array:
            return np.vstack([state.values[variable.name][rows], drawn.responses(step, state, rows, CANDIDATES, rng)])
    else:
        weighers.append(lambda state, rows, values: drawn.log_likelihoods(variable.name, state, rows, values))
        if step.method in CATEGORICAL:
            log_chances = learner.log_chances(step, everything)
            weighers.append(lambda state, rows, values: log_chances(state, rows))

            def propose(state: State, rows: Array) -> Array:
                return np.tile(variable.distinct[:, None], len(rows))
        else:
            propose = _number_proposer(learner, step)

    def sample(state: State, rows: Array) -> Array:
        values = state.values[variable.name][rows]
        for part in spans(len(rows), CANDIDATE_ROWS // CANDIDATES):
            candidates = propose(state, rows[part])
            weights = np.sum([weigh(state, rows[part], candidates) for weigh in weighers], axis=0)
            weights[~(np.isfinite(weights) & step.within_bounds(candidates))] = -np.inf
            # A row that the model cannot read, as with the log of a negative, is left to the first candidate drawn.
            weights[min(1, len(weights) - 1), np.isneginf(weights).all(axis=0)] = 0
            values[part] = np.take_along_axis(candidates, choose(weights, rng)[None], axis=0)[0]
        return values

    return sample


def _number_proposer(learner: Learner, step: CompatibleStep) -> Callable[[State, Array], Array]:
    variable, rng, own = step.variable, learner.rng, learner.state
    target = own.layout.places[variable.name].start
    draw = draw_linear(own.gram, step.columns, target, rng)
    residuals = own.predictors[target] - draw.estimates @ own.predictors
    residuals *= draw.sigma / (residuals.std() or 1.0)
    spread = float(np.diff(variable.from_predictor(np.array([0, draw.sigma])))[0])

    def propose(state: State, rows: Array) -> Array:
        means = np.tile(draw.coefficients @ state.predictors[:, rows], (CANDIDATES, 1))
        if step.method == "pmm":
            # The column's own residuals keep its shape, and observed values keep its support.
            numbers = variable.from_predictor(means + residuals[rng.integers(own.rows, size=means.shape)])
            candidates = variable.nearest_observed(numbers)
        else:
            candidates = normal_draws(step, variable.from_predictor(means), spread, rng)
        return np.vstack([state.values[variable.name][rows], candidates])

    return propose


def _auxiliary_weigher(learner: Learner, step: CompatibleStep) -> Weigher:
    """The likelihood of the columns outside the model, as p(x | all columns) / p(x | the model's columns).

    The denominator is the drawn numerator's projection, so that the noise of their shared coefficients cancels.
    """
    assert step.within is not None and step.auxiliary is not None
    variable, own, within = step.variable, learner.state, step.within
    columns = np.concatenate([within, step.auxiliary])
    if step.method in CATEGORICAL:
        key, classes = f"{variable.name}\0all", len(variable.distinct)
        shares = indicators(class_codes(variable, own.values[variable.name]), classes)
        learner.posteriors[key] = posterior = fit_multinomial(own.predictors[columns], shares, learner.start(key))
        full = posterior.draw(learner.rng)
        shares = np.exp(multinomial_log_chances(full, own.predictors[columns])[1:])
        reduced = fit_multinomial(own.predictors[within], shares).mode

        def weigh_classes(state: State, rows: Array, values: Array) -> Array:
            predictors = state.predictors[np.ix_(columns, rows)]
            ratios = multinomial_log_chances(full, predictors)
            ratios -= multinomial_log_chances(reduced, predictors[: len(within)])
            return np.take_along_axis(ratios, class_codes(variable, values), axis=0)

        return weigh_classes
    draw = draw_linear(own.gram, columns, own.layout.places[variable.name].start, learner.rng)
    projected = np.zeros_like(draw.coefficients)
    projected[within] = linalg.lstsq(own.gram[np.ix_(within, within)], own.gram[within] @ draw.coefficients, 1e-10)[0]
    rest = draw.coefficients - projected
    narrow = max(draw.sigma**2, 1e-12)
    wide = narrow + rest @ own.gram @ rest / own.rows

    def weigh_numbers(state: State, rows: Array, values: Array) -> Array:
        standard, predictors = variable.as_predictors(values)[0], state.predictors[:, rows]
        near, far = standard - draw.coefficients @ predictors, standard - projected @ predictors
        return np.asarray((far**2 / wide - near**2 / narrow) / 2)

    return weigh_numbers
