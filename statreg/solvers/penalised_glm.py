"""Elastic-net paths for logit and log links, by proximal Newton steps.

The folds move down the path side by side, each at its own pace, so that one pass over the design serves them all.
Each keeps its Hessian for as long as it still gives quick convergence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr

from statreg.core.arrays import Array, plus, take
from statreg.core.errors import FitWarning, warn
from statreg.core.parallel import in_threads, single_threaded_blas, spans, stop_if_abandoned
from statreg.solvers.active_set import FEW_COLUMNS, ActiveSet, extrapolated, extrapolation_rates, guess_signs
from statreg.solvers.crossprod import gram
from statreg.solvers.families import Family
from statreg.solvers.standardised import Curvature, FoldedLeastSquares, GramCurvature, Sample, curvature_from

# Squared lengths of a last step, as shares of the null deviance: for comparing penalties, and for the reported fit.
ROUGH, EXACT = 1e-9, 1e-20
_MOST_STEPS = 200
_FOLDS_TOGETHER = 12
_ALWAYS_WORKING = 100
# Few enough that all the folds' numbers stay in the cache.
_CHUNK_ROWS = 4096
_SPARSE_COLUMNS_A_BLOCK = 8


def _losses(response: Array, predictors: Array, family: Family) -> tuple[Array, Array]:
    """Half the deviances plus `_least_losses`, in place of the predictors; and the means.

    Under a canonical link this needs one exp and at most one log. The family's deviances keep more digits.
    """
    means = cumulants = np.minimum(predictors, 200)
    np.exp(means, out=means)
    if family.outcome == "binary":
        cumulants = means + 1
        means /= cumulants
        np.maximum(np.log(cumulants, out=cumulants), predictors, out=cumulants)
    predictors *= response
    return np.subtract(cumulants, predictors, out=predictors), means


def _least_losses(response: Array, family: Family) -> Array:
    return np.asarray(entr(response) + (entr(1 - response) if family.outcome == "binary" else response))


def mean_deviances(sample: Sample, held: Sequence[tuple[Array, Array]], family: Family) -> list[Array]:
    """For each pair of a path, in the data's units, and the rows on which to score it."""
    held = [(path, np.sort(rows)) for path, rows in held]
    totals = [np.zeros(len(path)) for path, _ in held]
    for chunk in sample.design.chunks() if held else ():
        columns = sample.design.dense(chunk)
        for total, (path, rows) in zip(totals, held, strict=True):
            rows = rows[slice(*rows.searchsorted([chunk.start, chunk.stop]))]
            predictors = plus(path @ columns[rows - chunk.start].T, take(sample.offset, rows))
            response = sample.response[rows]
            if family.link_name == "identity":
                total += (response - predictors) ** 2 @ sample.shares[rows]
            else:
                losses = _losses(response, predictors, family)[0] - _least_losses(response, family)
                total += 2 * losses @ sample.shares[rows]
    return [np.maximum(total, 0) / sample.shares[rows].sum() for total, (_, rows) in zip(totals, held, strict=True)]


class PenalisedGlm:
    """The whole sample's path and each training fold's. Paths have a row for each penalty, in the data's units."""

    def __init__(self, folded: FoldedLeastSquares, family: Family) -> None:
        self.folded, self.sample, self.family = folded, folded.sample, family
        design = self.sample.design
        self.shift = design.centres() if self.sample.intercept else np.zeros(design.width)
        self.design = design.shifted(self.shift)
        self.least_losses = _least_losses(self.sample.response, family)
        self.chunks = [(rows, self._expanded(rows)) for rows in spans(design.rows, _CHUNK_ROWS)]

    def _expanded(self, rows: slice) -> Any:
        """One column a row."""
        columns = self.design.dense(rows).T
        if self.design.width <= _SPARSE_COLUMNS_A_BLOCK * len(self.design.blocks):
            return columns
        from scipy import sparse

        return sparse.csc_array(columns)

    def at_null(self) -> tuple[float, float, float]:
        """With no slopes: the least L1 penalty that keeps them zero, the mean working weight, and the deviance."""
        whole, sample = _Folds(self, [None]), self.sample
        predictor = plus(np.full(sample.design.rows, whole.positions[0, 0]), sample.offset)
        at = self.family.linearise(sample.response, predictor)
        pull = float(np.abs(whole.evaluate()[1][0, 1:]).max(initial=0))
        return pull, float(at.weights @ sample.shares), float(at.deviances @ sample.shares)

    def trace(self, penalties: Array, l1_ratio: float) -> tuple[Array, list[Array]]:
        """The whole sample's path, and each split's mean held-out deviance along its own."""
        folds, rows, width = [None, *range(len(self.folded.splits))], self.design.rows, self.design.width
        # Small steps hold the interpreter's lock, so threads would only slow them.
        heavy = rows > _CHUNK_ROWS or (min(rows, width) if l1_ratio else width) > 200

        def run(batch: slice) -> Array:
            return _Folds(self, folds[batch]).paths(penalties, l1_ratio, ROUGH)[0]

        with single_threaded_blas():
            batches = in_threads(run, spans(len(folds), _FOLDS_TOGETHER // (1 + heavy)), None if heavy else 1)
            path, *by_fold = (path for paths in batches for path in paths)
        held = [(own, test) for own, (_, test) in zip(by_fold, self.folded.splits, strict=True)]
        return path, mean_deviances(self.sample, held, self.family)

    def refined(self, coefficients: Array, penalty: float, l1_ratio: float) -> Array:
        """A row of the whole sample's path, taken to full precision."""
        whole = _Folds(self, [None])
        whole.positions = np.where(coefficients == 0, 0.0, coefficients * whole.scales)
        whole.positions[0, 0] += coefficients @ self.shift
        path, converged = whole.paths(np.array([penalty]), l1_ratio, EXACT)
        if not converged or (not penalty and self.family.variance(whole.fitted).min() < 1e-13 * whole.totals[0]):
            warn("The estimates did not settle, as when a term separates the response. Raise the penalty.", FitWarning)
        return np.asarray(path[0, 0])

    def null_intercept(self, shares: Array) -> float:
        offset, family = self.sample.offset, self.family
        mean = np.clip(self.sample.response @ shares, 1e-12, family.bounds[1] - 1e-12)
        start = float(family.link(np.array([mean]))[0])
        if offset is None:
            return start
        if family.link_name == "log":
            return start - float(np.log(np.exp(offset) @ shares))
        from scipy.optimize import brentq

        ends = start - offset.max() - 1, start - offset.min() + 1
        return float(brentq(lambda a: family.link.inverse(a + offset) @ shares - mean, *ends, xtol=1e-14))

    def curvature(self, columns: Array, weights: Array, scale: Array) -> tuple[Curvature, Array]:
        """Of these standardised columns, with any intercept profiled out; and their weighted means."""
        total, centred, chunk = weights.sum(), self.sample.intercept, self.chunks[0][1]
        if not self.sample.is_wide and (len(self.chunks) > 1 or not isinstance(chunk, np.ndarray)):
            sums = gram(self.design.select(np.append(0, columns + 1)), weights)
            means = sums[0, 1:] / total * centred
            matrix = (sums[1:, 1:] - total * np.outer(means, means)) / np.outer(scale, scale)
            return GramCurvature(matrix), means / scale
        root = self.sample.columns[columns]
        means = root @ weights / total * centred
        root -= means[:, None]
        means -= self.shift[1 + columns]
        root *= np.sqrt(weights)
        root /= scale[:, None]
        return curvature_from(root), means / scale


class _Folds:
    """Sets of training rows, with a row of each array for each. A position is an intercept and standardised slopes."""

    def __init__(self, glm: PenalisedGlm, folds: Sequence[int | None]) -> None:
        sample, count, width = glm.sample, len(folds), glm.design.width
        self.glm, self.shares = glm, np.zeros((count, sample.design.rows))
        self.scales, self.positions = np.ones((count, width)), np.zeros((count, width))
        for k, fold in enumerate(folds):
            rows = slice(None) if fold is None else glm.folded.splits[fold][0]
            self.shares[k, rows] = sample.shares[rows] / sample.shares[rows].sum()
            self.scales[k, 1:] = (glm.folded.whole if fold is None else glm.folded.problem(fold)).scale
            self.positions[k, 0] = glm.null_intercept(self.shares[k]) if sample.intercept else 0
        self.fitted, self.least_losses = np.empty_like(self.shares), self.shares @ glm.least_losses
        self.null_deviances = np.maximum(self.evaluate()[0], 1e-9)
        self.working, self.means = np.zeros((count, width - 1), dtype=bool), np.zeros((count, width - 1))
        self.totals, self.built_at = np.ones(count), np.full(count, np.inf)
        self.solvers: dict[int, ActiveSet] = {}
        self.hessians = np.empty((count, width - 1, width - 1)) if 1 < width <= FEW_COLUMNS + 1 else None

    def evaluate(self) -> tuple[Array, Array]:
        """The mean deviances, and the gradients of the mean log-likelihoods."""
        sample, coefficients = self.glm.sample, self.positions / self.scales
        totals, gradients = -self.least_losses, np.zeros(coefficients.shape)
        used = np.flatnonzero(coefficients.any(axis=0)) if sample.is_wide else np.arange(coefficients.shape[1])
        few = 2 * len(used) < coefficients.shape[1]
        for rows, columns in self.glm.chunks:
            shares, response = self.shares[:, rows], sample.response[rows]
            predictors = np.ascontiguousarray(coefficients[:, used] @ columns[used] if few else coefficients @ columns)
            losses, means = _losses(response, plus(predictors, take(sample.offset, rows)), self.glm.family)
            totals += np.vecdot(losses, shares)
            self.fitted[:, rows] = means
            residuals = np.subtract(response, means, out=means)
            residuals *= shares
            gradients += (columns @ residuals.T).T
        return 2 * totals, gradients / self.scales

    def paths(self, penalties: Array, l1_ratio: float, tolerance: float) -> tuple[Array, bool]:
        """In the data's units, by fold and penalty; and whether every fit converged."""
        count, last = len(self.positions), len(penalties) - 1
        paths, folds = np.zeros((count, last + 1, self.positions.shape[1])), np.arange(count)
        steps, tries, converged = np.zeros(count, dtype=np.intp), np.zeros(count), True
        rates, accepted = np.append(extrapolation_rates(penalties), 0), self.positions
        best, last_sizes = np.full((2, count), np.inf)
        while np.count_nonzero(moving := steps <= last):
            stop_if_abandoned()
            at = np.minimum(steps, last)
            l1, l2 = penalties[at, None] * l1_ratio, penalties[at, None] * (1 - l1_ratio)
            (deviances, pulls), here = self.evaluate(), self.positions
            lengths = np.abs(here[:, 1:])
            objectives = deviances / 2 + np.vecdot(lengths, l1 + l2 / 2 * lengths)
            better = objectives < best + 1e-12 * (self.null_deviances + np.abs(self.least_losses)) + 1e-15
            there, sizes = self._newton_step(pulls, deviances, l1, l2, better & moving)
            # A step that did not descend is halved.
            if np.count_nonzero(worse := ~better):
                there[worse], here[worse] = (here[worse] + accepted[worse]) / 2, accepted[worse]
                objectives[worse], sizes[worse] = best[worse], np.inf
            self.built_at[worse | (sizes > 0.05 * last_sizes)] = np.inf
            accepted, best, last_sizes, tries = here, objectives, sizes, tries + 1
            done = moving & ((sizes <= tolerance * self.null_deviances) | (tries == _MOST_STEPS))
            if np.count_nonzero(done):
                converged &= tries.max() < _MOST_STEPS
                k, step, latest = folds[done], steps[done], there[done]
                paths[k, step] = accepted[k] = latest
                there[k] = extrapolated(latest, paths[k, step - 1], rates[step + 1, None])
                steps[k], tries[k], best[k], last_sizes[k] = step + 1, 0, np.inf, np.inf
            self.positions = there
        paths /= self.scales[:, None]
        paths[..., 0] -= paths @ self.glm.shift
        return paths, converged

    def _newton_step(self, pulls: Array, deviances: Array, l1: Array, l2: Array, wanted: Array) -> tuple[Array, Array]:
        """The minima of the wanted folds' quadratic models, and the steps' squared lengths or a little more."""
        here, level_pulls, pulls = self.positions[:, 1:], pulls[:, 0] * self.glm.sample.intercept, pulls[:, 1:]
        stale = ~(np.abs(deviances / self.built_at - 1) < 0.1)
        if here.shape[1] > _ALWAYS_WORKING:
            stale |= (((here != 0) | (np.abs(pulls) > l1)) & ~self.working).any(axis=1)
        for k in (stale & wanted).nonzero()[0].tolist():
            likely = (here[k] != 0) | (np.abs(pulls[k]) > 0.9 * l1[k]) | (len(here[k]) <= _ALWAYS_WORKING)
            self._build_hessian(k, likely)
            self.built_at[k] = deviances[k]
        pulls = pulls - self.means * level_pulls[:, None]
        slack = 1e-12 * (np.sqrt(self.null_deviances * self.totals) + self.totals * np.abs(here).max(axis=1, initial=0))
        if self.hessians is None:
            there = here.copy()
        else:
            there, solved = guess_signs(self.hessians, here, pulls, l1, l2, slack[:, None])
            wanted = wanted & ~solved
        for k in wanted.nonzero()[0].tolist():
            own = self.working[k]
            there[k, own] = self.solvers[k].minimise(here[k, own], pulls[k, own], l1[k, 0], l2[k, 0], slack[k])
        moves, level_moves = there - here, level_pulls / self.totals
        sizes = np.vecdot(moves, pulls - l2 * here - l1 * np.sign(np.where(there, there, here)))
        levels = self.positions[:, 0] + level_moves - np.vecdot(self.means, moves)
        return np.concatenate([levels[:, None], there], axis=1), sizes + level_pulls * level_moves

    def _build_hessian(self, k: int, working: Array) -> None:
        weights = np.maximum(self.glm.family.variance(self.fitted[k]), 1e-10) * self.shares[k]
        columns = working.nonzero()[0]
        self.working[k], self.totals[k], self.means[k] = working, weights.sum(), 0
        curvature, self.means[k, columns] = self.glm.curvature(columns, weights, self.scales[k, 1 + columns])
        self.solvers[k] = ActiveSet(curvature)
        if self.hessians is not None:
            self.hessians[k] = curvature.block(columns, columns)
