"""Elastic-net paths for logit and log links, by proximal Newton steps.

Several folds move down the path together, so that one pass over the design serves them all. Each keeps its
Hessian for as long as it still gives quick convergence.
"""

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, warn
from statreg.core.parallel import in_threads, single_threaded_blas
from statreg.solvers.active_set import extrapolated, minimise
from statreg.solvers.crossprod import gram, transposed_times
from statreg.solvers.families import Family, Linearised
from statreg.solvers.standardised import Curvature, FoldedLeastSquares, GramCurvature, Sample, curvature_from

# Squared lengths of a last step, as shares of the null deviance: for comparing penalties, and for the reported fit.
ROUGH, EXACT = 1e-9, 1e-20
_MOST_STEPS = 200
_FOLDS_TOGETHER = 6
_MOST_DENSE_ELEMENTS = 30_000_000
_ALWAYS_WORKING = 100


class _Columns:
    """The design about its rough centre: expanded once if that is small and not mostly zeros."""

    def __init__(self, sample: Sample) -> None:
        design = sample.design
        self.shift = design.centres() if sample.intercept else np.zeros(design.width)
        self.design = design.shifted(self.shift)
        compact = design.rows * design.width <= _MOST_DENSE_ELEMENTS and design.width <= 12 * len(design.blocks)
        self.dense = self.design.dense().T if compact or sample.is_wide or design.rows < 2000 else None

    def times(self, coefficients: Array) -> Array:
        if self.dense is None:
            return np.array([self.design.times(row) for row in coefficients])
        used = np.flatnonzero(coefficients.any(axis=0))
        sparse = 4 * len(used) < len(self.dense)
        return np.asarray(coefficients[:, used] @ self.dense[used] if sparse else coefficients @ self.dense)

    def transposed_times(self, residuals: Array) -> Array:
        if self.dense is None:
            return np.array([transposed_times(self.design, row) for row in residuals])
        return np.asarray(self.dense @ residuals.T).T

    def curvature(self, columns: Array, weights: Array, scale: Array, *, centred: bool) -> tuple[Curvature, Array]:
        """Of these standardised columns, with the intercept profiled out if `centred`; and their weighted means."""
        total = weights.sum()
        if self.dense is None or len(columns) + 1 == self.design.width < self.design.rows:
            sums = gram(self.design.select(np.append(0, columns + 1)), weights)
            means = sums[0, 1:] / total * centred
            return GramCurvature(
                (sums[1:, 1:] - total * np.outer(means, means)) / np.outer(scale, scale)
            ), means / scale
        root = self.dense[columns + 1]
        means = root @ weights / total * centred
        root -= means[:, None]
        root *= np.sqrt(weights)
        root /= scale[:, None]
        return curvature_from(root), means / scale


class _Fold:
    """One set of training rows on its way down the path. `position` is the intercept, then standardised slopes."""

    def __init__(self, solver: "PenalisedGlm", fold: int | None) -> None:
        sample = solver.sample
        self.solver = solver
        self.rows: slice | Array = slice(None) if fold is None else solver.folded.splits[fold][0]
        self.response, self.shares = sample.response[self.rows], sample.shares[self.rows]
        self.shares = self.shares / self.shares.sum()
        self.scale = np.append(1.0, solver.folded.problem(fold).scale)
        self.position = np.zeros(len(self.scale))
        if sample.intercept:
            self.position[0] = self._null_intercept()
        self.null_deviance = max(self.linearise(np.full(sample.design.rows, self.position[0])), 1e-9)
        self.working = np.zeros(len(self.scale) - 1, dtype=bool)
        self.built_at = np.inf

    def _null_intercept(self) -> float:
        offset, family = self.solver.sample.offset, self.solver.family
        mean = np.clip(self.response @ self.shares, 1e-12, family.bounds[1] - 1e-12)
        start = float(family.link(np.array([mean]))[0])
        if offset is None:
            return start
        if family.link_name == "log":
            return start - float(np.log(np.exp(offset[self.rows]) @ self.shares))
        from scipy.optimize import brentq

        own = offset[self.rows]
        ends = start - own.max() - 1, start - own.min() + 1
        return float(brentq(lambda a: family.link.inverse(a + own) @ self.shares - mean, *ends, xtol=1e-14))

    def linearise(self, predictor: Array) -> float:
        """Take the predictor of all rows, less any offset, and give the mean deviance of this fold's."""
        offset = self.solver.sample.offset
        own = predictor[self.rows] if offset is None else predictor[self.rows] + offset[self.rows]
        self.local: Linearised = self.solver.family.linearise(self.response, own)
        self.deviance = float(self.local.deviances @ self.shares)
        return self.deviance

    def spread(self, values: Array, out: Array) -> Array:
        """Weight a value for each of this fold's rows, and place it among the zeros of `out`."""
        out[self.rows] = values * self.shares
        return out

    def begin(self, start: Array) -> None:
        self.accepted, self.position = self.position, start
        self.objective = self.last_step = np.inf

    def advance(self, gradient: Array, l1: float, l2: float, tolerance: float) -> bool:
        """Take one step, given the log-likelihood's gradient. True when it was too small to need another."""
        slopes, pull = self.position[1:], gradient / self.scale
        objective = self.deviance / 2 + l1 * np.abs(slopes).sum() + l2 * (slopes @ slopes) / 2
        if not objective < self.objective + 1e-12 * self.null_deviance:
            self.position, self.built_at = (self.position + self.accepted) / 2, np.inf
            return False
        self.accepted, self.objective = self.position, objective
        needed = (slopes != 0) | (np.abs(pull[1:]) > l1)
        if (needed & ~self.working).any() or not 0.9 * self.built_at < self.deviance < 1.1 * self.built_at:
            self._build_hessian(needed | (np.abs(pull[1:]) > 0.9 * l1) | (len(slopes) <= _ALWAYS_WORKING))
        here, level_pull = slopes[self.working], pull[0] * self.solver.sample.intercept
        target = pull[1:][self.working] - self.means * level_pull + self.hessian.times(here)
        slack = 1e-12 * (np.sqrt(self.null_deviance * self.total) + np.abs(target).max(initial=0))
        step = minimise(self.hessian, target, l1, l2, here, slack, self.total) - here
        self.position = self.position.copy()
        self.position[0] += level_pull / self.total - self.means @ step
        self.position[1:][self.working] += step
        size = step @ (self.hessian.times(step) + l2 * step) + level_pull**2 / self.total
        if size > 0.05 * self.last_step:
            self.built_at = np.inf
        self.last_step = size
        return bool(size <= tolerance * self.null_deviance)

    def _build_hessian(self, working: Array) -> None:
        sample = self.solver.sample
        weights = self.spread(np.maximum(self.local.weights, 1e-10), np.zeros(sample.design.rows))
        columns = np.flatnonzero(working)
        self.hessian, self.means = self.solver.columns.curvature(
            columns, weights, self.scale[1:][columns], centred=sample.intercept
        )
        self.working, self.total, self.built_at = working, float(weights.sum()), self.deviance


class PenalisedGlm:
    """The whole sample's path and each training fold's. Paths have a row for each penalty, in the data's units."""

    def __init__(self, folded: FoldedLeastSquares, family: Family) -> None:
        self.folded, self.sample, self.family = folded, folded.sample, family
        self.columns = _Columns(folded.sample)

    def at_null(self) -> tuple[float, float, float]:
        """With no slopes: the least L1 penalty that keeps them zero, the mean working weight, and the deviance."""
        whole = _Fold(self, None)
        pull = self._gradients([whole])[0] / whole.scale
        return float(np.abs(pull[1:]).max(initial=0)), float(whole.local.weights @ whole.shares), whole.deviance

    def paths(self, penalties: Array, l1_ratio: float) -> list[Array]:
        """For all rows, and then for each split."""
        folds = [None, *range(len(self.folded.splits))]
        batches = [folds[i : i + _FOLDS_TOGETHER] for i in range(0, len(folds), _FOLDS_TOGETHER)]

        def run(batch: list[int | None]) -> list[Array]:
            return self._paths([_Fold(self, fold) for fold in batch], penalties, l1_ratio)

        # Small steps hold the interpreter's lock, so threads would only slow them.
        workers = None if self.sample.design.rows * self.sample.design.width > 200_000 else 1
        with single_threaded_blas():
            return [path for paths in in_threads(run, batches, workers) for path in paths]

    def refined(self, coefficients: Array, penalty: float, l1_ratio: float) -> Array:
        """A row of the whole sample's path, taken to full precision."""
        whole = _Fold(self, None)
        start = np.where(coefficients == 0, 0.0, coefficients * whole.scale)
        start[0] += coefficients @ self.columns.shift
        whole.begin(start)
        converged = self._converge([whole], penalty, l1_ratio, EXACT)
        if not converged or (not penalty and whole.local.weights.min() < 1e-13 * whole.total):
            warn("The estimates did not settle, as when a term separates the response. Raise the penalty.", FitWarning)
        return np.asarray(self._restore(whole, whole.position[None])[0])

    def _paths(self, folds: list[_Fold], penalties: Array, l1_ratio: float) -> list[Array]:
        paths = np.zeros((len(folds), len(penalties), self.sample.design.width))
        for step, penalty in enumerate(penalties):
            for fold, path in zip(folds, paths, strict=True):
                fold.begin(extrapolated(fold.position, path[max(step - 2, 0)], penalties, step))
            self._converge(folds, penalty, l1_ratio, ROUGH)
            paths[:, step] = [fold.position for fold in folds]
        return [self._restore(fold, path) for fold, path in zip(folds, paths, strict=True)]

    def _converge(self, folds: list[_Fold], penalty: float, l1_ratio: float, tolerance: float) -> bool:
        l1, l2 = penalty * l1_ratio, penalty * (1 - l1_ratio)
        for _ in range(_MOST_STEPS):
            pairs = zip(folds, self._gradients(folds), strict=True)
            folds = [fold for fold, gradient in pairs if not fold.advance(gradient, l1, l2, tolerance)]
            if not folds:
                return True
        return False

    def _gradients(self, folds: list[_Fold]) -> Array:
        predictors = self.columns.times(np.array([fold.position / fold.scale for fold in folds]))
        residuals = np.zeros_like(predictors)
        for fold, predictor, out in zip(folds, predictors, residuals, strict=True):
            fold.linearise(predictor)
            fold.spread(fold.response - fold.local.mean, out)
        return self.columns.transposed_times(residuals)

    def _restore(self, fold: _Fold, path: Array) -> Array:
        coefficients: Array = path / fold.scale
        coefficients[:, 0] -= coefficients @ self.columns.shift
        return coefficients
