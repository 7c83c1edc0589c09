"""The ways to impute one column. Each learns from some rows, and gives a sampler for any others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from statreg.core.arrays import Array
from statreg.formula.encoder import Encoder
from statreg.impute.derived import Recoding
from statreg.impute.matching import Donors
from statreg.impute.regressions import (
    Posterior,
    choose,
    draw_linear,
    fit_multinomial,
    fit_ordinal,
    multinomial_log_chances,
    ordinal_log_chances,
)
from statreg.impute.state import State
from statreg.impute.variables import Variable

CATEGORICAL = ("logistic", "multinomial", "ordinal")
TREES, LEAF_ROWS = 10, 5

Sampler = Callable[[State, Array], Array]


@dataclass(frozen=True, eq=False)
class Step:
    """How one column is imputed: from the predictors at `columns`, and any further terms in `encoder`."""

    variable: Variable
    method: str
    columns: Array
    encoder: Encoder | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    donors: int = 5
    recodings: Sequence[Recoding] = ()

    def predictors(self, state: State, rows: Array) -> Array:
        plain = np.empty((len(self.columns), len(rows)))
        for column, out in zip(self.columns, plain, strict=True):
            state.predictors[column].take(rows, out=out, mode="clip")
        if self.encoder is None:
            return plain
        frame = state.frame({name: state.values[name][rows] for name in self.encoder.memory.columns})
        return np.vstack([plain, self.encoder.encode(frame, lenient=True).design.dense().T[1:]])

    def within_bounds(self, values: Array) -> Array:
        return np.asarray((values >= self.bounds[0]) & (values <= self.bounds[1]))

    def allowed(self, state: State, rows: Array, candidates: Array) -> Array:
        """Within the bounds, and in agreement with any observed column that this one determines."""
        allowed = self.within_bounds(candidates)
        for recoding in self.recodings:
            given = state.given[recoding.name][rows]
            allowed = allowed & (np.isnan(given) | (recoding.by_level[candidates.astype(np.intp)] == given))
        return allowed

    def lenders(self, state: State, rows: Array) -> Array:
        """Those of the rows whose values may be copied."""
        return rows[self.within_bounds(state.values[self.variable.name][rows])] if self.bounded else rows

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.bounds).any())


@dataclass(eq=False)
class Learner:
    """Fits one chain's regressions. The last `posteriors` start the next sweep's searches."""

    state: State
    rng: np.random.Generator
    posteriors: dict[str, Posterior] = field(default_factory=dict)

    def learn(self, step: Step, rows: Array, others: Array) -> Sampler:
        """From `rows`, where `others` are the rest."""
        return _LEARNERS[step.method](self, step, rows, others)

    def start(self, key: str) -> Array | None:
        return self.posteriors[key].mode if key in self.posteriors else None

    def log_chances(self, step: Step, rows: Array) -> Callable[[State, Array], Array]:
        """A drawn categorical model. It gives a row for each of the variable's distinct values."""
        variable, predictors = step.variable, step.predictors(self.state, rows)
        classes = len(variable.distinct)
        codes = class_codes(variable, self.state.values[variable.name][rows])
        centre, scale = _standardising(step, predictors)
        if step.encoder is not None:
            predictors = (predictors - centre) / scale
        if step.method == "ordinal" and classes > 2:
            posterior = fit_ordinal(predictors, codes, classes, self.start(variable.name))
            chances = ordinal_log_chances
        else:
            posterior = fit_multinomial(predictors, indicators(codes, classes), self.start(variable.name))
            chances = multinomial_log_chances
        self.posteriors[variable.name] = posterior
        drawn = posterior.draw(self.rng)
        return lambda state, rows: chances(drawn, (step.predictors(state, rows) - centre) / scale)

    def _categorical(self, step: Step, rows: Array, others: Array) -> Sampler:
        log_chances = self.log_chances(step, rows)
        classes = step.variable.distinct

        def sample(state: State, rows: Array) -> Array:
            chances = log_chances(state, rows)
            if step.bounded or step.recodings:
                chances = np.where(step.allowed(state, rows, classes[:, None]), np.maximum(chances, -700), -1e9)
            return np.asarray(classes[choose(chances, self.rng)])

        return sample

    def _linear(self, step: Step, rows: Array, others: Array) -> Sampler:
        variable, own = step.variable, self.state
        if step.encoder is None and not variable.levels:
            target = own.layout.places[variable.name].start
            draw = draw_linear(own.gram_on(rows, others), step.columns, target, self.rng)

            def means(coefficients: Array, state: State, rows: Array) -> Array:
                few = 2 * len(rows) < state.rows
                return np.asarray(coefficients @ state.on(rows) if few else (coefficients @ state.predictors)[rows])
        else:
            predictors, values = step.predictors(own, rows), own.values[variable.name][rows]
            centre, scale = _standardising(step, predictors)
            standard = values if variable.levels else variable.as_predictors(values)
            joined = np.vstack([(predictors - centre) / scale, standard])
            draw = draw_linear(joined @ joined.T, np.arange(len(predictors)), len(predictors), self.rng)

            def means(coefficients: Array, state: State, rows: Array) -> Array:
                return np.asarray(coefficients[:-1] @ ((step.predictors(state, rows) - centre) / scale))

        if step.method == "pmm":
            lenders = step.lenders(own, rows)
            donors, lent = Donors(means(draw.estimates, own, lenders), step.donors, self.rng), own.values[variable.name]

            def match(state: State, rows: Array) -> Array:
                estimates = None if donors.ties is None else means(draw.estimates, state, rows)
                return np.asarray(
                    lent[lenders[donors.match(means(draw.coefficients, state, rows), self.rng, estimates)]]
                )

            return match
        proper = step.method == "normal"
        coefficients, sigma = (draw.coefficients, draw.sigma) if proper else (draw.estimates, draw.estimated_sigma)
        spread = float(np.diff(variable.from_predictor(np.array([0, sigma])))[0])
        return lambda state, rows: normal_draws(
            step, variable.from_predictor(means(coefficients, state, rows)), spread, self.rng
        )

    def _forest(self, step: Step, rows: Array, others: Array) -> Sampler:
        """Doove, van Buuren and Dusseldorp (2014): a donor from the recipient's leaf, in one of several trees."""
        from sklearn.tree import DecisionTreeRegressor

        variable, rows = step.variable, step.lenders(self.state, rows)
        predictors = np.asarray(step.predictors(self.state, rows).T, dtype=np.float32, order="C")
        values = self.state.values[variable.name][rows]
        # Squared error on a factor's indicators is the Gini criterion.
        targets = np.equal.outer(values, variable.distinct) * 1.0 if variable.levels else values
        trees = []
        for _ in range(TREES):
            sample = self.rng.integers(len(rows), size=len(rows))
            tree = DecisionTreeRegressor(
                min_samples_leaf=LEAF_ROWS,
                max_features=min(predictors.shape[1], max(3, predictors.shape[1] // 2)),
                random_state=self.rng.integers(2**31),
            ).fit(predictors, targets, sample_weight=np.bincount(sample, minlength=len(rows)))
            leaves = tree.apply(predictors)[sample]
            order = np.argsort(leaves)
            trees.append((tree, leaves[order], values[sample[order]]))

        def sample_leaves(state: State, rows: Array) -> Array:
            recipients, drawn = step.predictors(state, rows).T, np.empty(len(rows))
            chosen = self.rng.integers(TREES, size=len(rows))
            for i in np.unique(chosen):
                tree, leaves, lent = trees[i]
                own = tree.apply(recipients[chosen == i])
                drawn[chosen == i] = lent[
                    self.rng.integers(np.searchsorted(leaves, own), np.searchsorted(leaves, own + 1))
                ]
            return drawn

        return sample_leaves


_LEARNERS: Mapping[str, Callable[[Learner, Step, Array, Array], Sampler]] = {
    **dict.fromkeys(CATEGORICAL, Learner._categorical),
    **dict.fromkeys(("pmm", "normal", "stochastic"), Learner._linear),
    "forest": Learner._forest,
}


def class_codes(variable: Variable, values: Array) -> Array:
    return values.astype(np.intp) if variable.levels else np.searchsorted(variable.distinct, values)


def indicators(codes: Array, classes: int) -> Array:
    return np.equal.outer(np.arange(1, classes), codes).astype(float)


def normal_draws(step: Step, means: Array, spread: float, rng: np.random.Generator) -> Array:
    """Truncated to the step's bounds, and whole where the column's type holds nothing else."""
    if step.bounded and spread:
        low, high = ((bound - means) / spread for bound in step.bounds)
        # Work in the lower tail, where the distribution function keeps its digits.
        sign = np.where(low + high > 0, -1.0, 1.0)
        ends, share = special.log_ndtr(np.sort([sign * low, sign * high], axis=0)), rng.random(means.shape)
        noise = sign * special.ndtri_exp(np.logaddexp(ends[0] + np.log1p(-share), ends[1] + np.log(share)))
    else:
        noise = rng.standard_normal(means.shape)
    return storable(step, means + spread * noise)


def storable(step: Step, values: Array) -> Array:
    low, high = step.bounds
    if step.variable.needs_whole:
        dtype: Any = step.variable.series.dtype
        room = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        values, low, high = np.rint(values), max(np.ceil(low), room.min), min(np.floor(high), room.max)
    return np.asarray(np.clip(values, low, high))


def _standardising(step: Step, predictors: Array) -> tuple[Array | float, Array | float]:
    """The plain predictors are standard already; a formula's further terms are not."""
    if step.encoder is None:
        return 0.0, 1.0
    centre, scale = predictors.mean(axis=1, keepdims=True), predictors.std(axis=1, keepdims=True)
    centre[: len(step.columns)], scale[: len(step.columns)] = 0, 1
    return centre, np.where(scale > 0, scale, 1)
