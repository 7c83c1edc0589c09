"""Imputation that is compatible with the model to be fitted (Bartlett, Seaman, White and Carpenter, 2015).

A predictor x is drawn from p(x | the model's other predictors) × p(response | x and those). A factor's levels are
weighed in turn. A number moves along a grid laid at random through its current value, first a coarse one and then a
fine one. Each is an exact Gibbs step, and reaches values far from any that were observed.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, ndimage

from statreg.core.arrays import Array, plus
from statreg.core.errors import DataError, FitError, FormulaError, OptionError, listing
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

CANDIDATES = 20
# The grids' greatest spacings, in residual SDs.
SPACINGS = (0.8, 0.15)
CANDIDATE_ROWS = 100_000

# For a state, some rows and candidates with a column for each of them: their log weights.
Weigher = Callable[[State, Array, Array], Array]
Proposer = Callable[[State, Array, Array], Array]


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
        family: Family = self.fit.family or self.outcome.family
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
        predictor = plus(rows.design.times(self.coefficients), rows.offset)
        return np.asarray(np.where(rows.complete & ~rows.unseen, self.fit.link.inverse(predictor), np.nan))

    def log_likelihoods(self, name: str, state: State, rows: Array, candidates: Array) -> Array:
        try:
            return self._log_likelihoods(name, state, rows, candidates)
        except (DataError, FormulaError):
            # A function refused a candidate, as log does zero. It took every observed value, so keep to their range.
            least, most = state.layout.variables[name].distinct[[0, -1]]
            safe = ((candidates >= least) & (candidates <= most)) | (candidates == state.values[name][rows])
            weights = self._log_likelihoods(name, state, rows, np.where(safe, candidates, least))
            return np.where(safe, weights, -np.inf)

    def _log_likelihoods(self, name: str, state: State, rows: Array, candidates: Array) -> Array:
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
    drawn = outcome.draw(own, rng)
    weighers: list[Weigher] = [] if step.auxiliary is None else [_auxiliary_weigher(learner, outcome, step)]
    proposers: list[Proposer]
    if variable.name in outcome.response:
        if len(outcome.response) > 1:
            raise OptionError(
                f"In model=, a response of several columns ({listing(outcome.response)}) must have no gaps."
            )
        if not weighers:
            return lambda state, rows: drawn.responses(step, state, rows, 1, rng)[0]
        proposers = [lambda state, rows, now: np.vstack([now, drawn.responses(step, state, rows, CANDIDATES, rng)])]
    else:
        weighers.append(partial(drawn.log_likelihoods, variable.name))
        if step.method in CATEGORICAL:
            log_chances = learner.log_chances(step, np.arange(own.rows))
            weighers.append(lambda state, rows, values: log_chances(state, rows))
            proposers = [lambda state, rows, now: np.tile(variable.distinct[:, None], len(rows))]
        else:
            density, spread = _number_density(learner, step)
            weighers.append(density)
            whole = variable.needs_whole or (variable.whole and step.method == "pmm")
            proposers = [partial(_grid, spacing * spread, whole, rng) for spacing in SPACINGS]

    def sample(state: State, rows: Array) -> Array:
        values = state.values[variable.name][rows]
        for part, propose in itertools.product(spans(len(rows), CANDIDATE_ROWS // CANDIDATES), proposers):
            candidates = propose(state, rows[part], values[part])
            allowed = step.allowed(state, rows[part], candidates)
            if step.method not in CATEGORICAL:
                candidates = np.where(allowed, candidates, values[part])
            weights = np.sum([weigh(state, rows[part], candidates) for weigh in weighers], axis=0)
            weights[~(np.isfinite(weights) & allowed)] = -np.inf
            chosen = np.take_along_axis(candidates, choose(weights, rng)[None], axis=0)[0]
            # A row that the model cannot read with any candidate stays as it was.
            values[part] = np.where(np.isneginf(weights).all(axis=0), values[part], chosen)
        return values

    return sample


def _grid(spacing: float, whole: bool, rng: np.random.Generator, state: State, rows: Array, now: Array) -> Array:
    """The current value is as likely to be any one of the points, so no correction of their weights is needed."""
    gaps = spacing * rng.uniform(0.5, 1, len(now))
    places = np.arange(CANDIDATES)[:, None] - rng.integers(CANDIDATES, size=len(now))
    return np.asarray(now + places * (np.maximum(np.rint(gaps), 1) if whole else gaps))


def _number_density(learner: Learner, step: CompatibleStep) -> tuple[Weigher, float]:
    """A number's log density given the model's other predictors, and its residual SD.

    In place of matching, which cannot leave the observed range, the density takes the shape of the column's own
    residuals.
    """
    variable, own = step.variable, learner.state
    target = own.layout.places[variable.name].start
    draw = draw_linear(own.gram, step.columns, target, learner.rng)
    sigma = max(draw.sigma, 1e-6)
    log_density: Callable[[Array], Array] = lambda standard: -(standard**2) / 2  # noqa: E731
    if step.method == "pmm":
        log_density = _smoothed_log_density(own.predictors[target] - draw.estimates @ own.predictors, learner.rng)

    def weigh(state: State, rows: Array, values: Array) -> Array:
        residuals = variable.as_predictors(values)[0] - draw.coefficients @ state.predictors[:, rows]
        return np.where(storable(step, values) == values, log_density(residuals / sigma), -np.inf)

    return weigh, float(np.diff(variable.from_predictor(np.array([0, sigma])))[0])


def _smoothed_log_density(residuals: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
    """A kernel estimate with unit variance, on a Bayesian bootstrap of the residuals, with exponential tails."""
    standard = residuals / (residuals.std() or 1.0)
    bandwidth = len(standard) ** -0.2 * max(min(1.0, np.ptp(np.quantile(standard, [0.25, 0.75])) / 1.34), 0.1)
    standard /= np.sqrt(1 + bandwidth**2)
    width, low = bandwidth / 4, standard.min() - 5 * bandwidth
    places = low + width * np.arange((standard.max() + 5 * bandwidth - low) // width + 2)
    weights = rng.standard_exponential(len(standard))
    heights = np.bincount(np.rint((standard - low) / width).astype(np.intp), weights, len(places))
    heights = ndimage.gaussian_filter1d(heights, 4, mode="constant") / (weights.sum() * width)

    def log_density(values: Array) -> Array:
        nearest = np.clip(np.rint((values - low) / width), 0, len(places) - 1).astype(np.intp)
        # The tails weigh as much as a few rows.
        return np.asarray(np.log(heights[nearest] + 2 / len(standard) * np.exp(-np.minimum(np.abs(values), 600))))

    return log_density


def _auxiliary_weigher(learner: Learner, outcome: Outcome, step: CompatibleStep) -> Weigher:
    """The likelihood of the columns outside the model, as p(x | all columns) / p(x | the model's columns).

    The denominator is the drawn numerator's projection, so that the noise of their shared coefficients cancels.
    """
    assert step.within is not None and step.auxiliary is not None
    variable, own, within = step.variable, learner.state, step.within
    columns = np.concatenate([within, step.auxiliary])
    # A numeric response is drawn from the model, and so may take values that no row has.
    open_ended = variable.name in outcome.response and not variable.levels and outcome.family.outcome != "binary"
    if step.method in CATEGORICAL and not open_ended:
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
