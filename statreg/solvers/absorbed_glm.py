"""IRLS with absorbed effects, and the remedies for its bias in a binomial model with few rows a group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statreg.core.arrays import Array, plus
from statreg.core.design import Design
from statreg.core.errors import FitError
from statreg.core.memory import require_columns
from statreg.solvers.absorb import Absorber
from statreg.solvers.categories import LATENTS
from statreg.solvers.conditional_logit import ConditionalLogit
from statreg.solvers.crossprod import transposed_times
from statreg.solvers.irls import IrlsResult, Observations, Step, irls
from statreg.solvers.least_squares import Problem, Rows, least_squares
from statreg.solvers.newton import maximise
from statreg.solvers.within import WithinSolution, demean, within_least_squares

# With no more levels than this, a factor is an ordinary term and its bias is lost in the standard errors.
FEW_LEVELS = 10
# Trials a group: below the first the correction leaves too much bias, and below the second some remedy is needed.
LEAST_TO_CORRECT, MANY_TRIALS = 6, 25
# The conditional likelihood costs the square of a group's rows, and holds the other factors' levels as columns.
MOST_CONDITIONAL_ROWS, MOST_CONDITIONAL_LEVELS = 200, 60


class AbsorbingStep(Step):
    """A position holds the slopes and then each factor's effects."""

    def __init__(self, codes: Sequence[Array]) -> None:
        self.codes = [np.asarray(factor, dtype=np.intp) for factor in codes]
        self.levels = [int(factor.max()) + 1 for factor in self.codes]
        self.absorber: Absorber | None = None

    def solve(self, working: Rows) -> tuple[Array, WithinSolution]:
        problem = working.sample
        self.absorber = Absorber(self.codes, problem.weights, self.absorber)
        within = within_least_squares(self.absorber, problem.design, problem.response)
        return np.concatenate([np.nan_to_num(within.slopes.coefficients), *within.effects]), within

    def predictor(self, design: Design, position: Array) -> Array:
        slopes, effects = self.split(position)
        predictor = design.times(slopes)
        for factor, effect in zip(self.codes, effects, strict=True):
            predictor += effect.take(factor, mode="clip")
        return predictor

    def split(self, position: Array) -> tuple[Array, list[Array]]:
        slopes, *effects = np.split(position, len(position) - np.cumsum(self.levels[::-1])[::-1])
        return slopes, effects


def certain_levels(
    codes: Sequence[Array], response: Array, bounds: tuple[float, float], keep: Array, infinite: Sequence[Array]
) -> None:
    """Clear `keep` for the levels whose responses all lie on one bound, and set their effects in `infinite`."""
    inside = [(response != bound, limit) for bound, limit in zip(bounds, (-np.inf, np.inf), strict=True)]
    changed = True
    while changed:
        changed = False
        for factor, limits in zip(codes, infinite, strict=True):
            for off_bound, limit in inside[: 1 + int(np.isfinite(bounds[1]))]:
                hopeful = np.zeros(len(limits), dtype=bool)
                hopeful[factor[keep & off_bound]] = True
                certain = keep & ~hopeful[factor]
                if certain.any():
                    limits[factor[certain]], keep[certain], changed = limit, False, True


@dataclass(frozen=True, eq=False)
class Mended:
    """The fit to report, with the bread and working residuals for its covariances.

    `log_liks` are the conditional ones, at the estimates and at zero. They have `extra_parameters` beside the slopes.
    """

    name: str
    result: IrlsResult
    bread: Array
    residuals: Array
    log_liks: tuple[float, float] | None = None
    extra_parameters: int = 0


def mend_bias(rows: Observations, step: AbsorbingStep, result: IrlsResult) -> Mended:
    """Each effect is estimated from its own few rows, and in a binomial model that error carries into the slopes."""
    within: WithinSolution = result.solution
    plain = Mended("maximum likelihood", result, within.slopes.bread, result.working.residuals)
    if result.family.outcome != "binary" or max(step.levels) <= FEW_LEVELS:
        return plain
    trials = rows.count if rows.weights is None or _is_binary(rows.response) else rows.weights.sum()
    per_group = trials / max(step.levels)
    # Against its standard error, the bias grows as the root of the groups over the trials in each.
    if per_group >= MANY_TRIALS and max(step.levels) <= 2 * per_group:
        return plain
    if _can_condition(rows, step, result):
        return _conditional(rows, step, result)
    if per_group < LEAST_TO_CORRECT or result.family.link_name not in LATENTS:
        raise FitError(
            f"With {per_group:.1f} rows a group, absorbed effects bias a binomial model's slopes too much to correct. "
            "The conditional logit is free of that bias; it needs the logit link, a 0 or 1 response, no weights, and "
            "only one factor of many levels. Or fit a linear probability model with sr.lm."
        )
    corrected = _at_slopes(
        rows, step, result, step.split(result.position)[0] + np.nan_to_num(_correction(rows, step, result))
    )
    return Mended("bias-corrected likelihood", corrected, corrected.solution.slopes.bread, corrected.working.residuals)


def _is_binary(response: Array) -> bool:
    return not (response * (1 - response)).any()


def _correction(rows: Observations, step: AbsorbingStep, result: IrlsResult) -> Array:
    """Minus the bias of first order in one over the rows a group (Fernández-Val and Weidner 2016)."""
    within, latent, at = result.solution, LATENTS[result.family.link_name], result.working
    predictor = plus(at.predictor, rows.offset)
    # IRLS keeps its weights off zero, and that floor times a steep slope would swamp the sum.
    curvature = np.where(at.weights > 1e-14 * at.weights.max(), at.weights * latent.log_slope(predictor), 0)
    # The variance of each effect's estimate. Weights that are not trials enter it as in a sandwich.
    spread = at.weights * rows.weights if rows.weights is not None and _is_binary(rows.response) else at.weights
    variances = sum((np.bincount(codes, spread) / np.bincount(codes, at.weights) ** 2)[codes] for codes in step.codes)
    conditioner = within.slopes.conditioner
    score = transposed_times(conditioner.apply(within.columns.design), curvature * variances / 2)
    return np.asarray(conditioner.restore(within.slopes.bread @ score))


def _at_slopes(rows: Observations, step: AbsorbingStep, result: IrlsResult, slopes: Array) -> IrlsResult:
    """With the effects refitted to these slopes."""
    known = rows.design.times(slopes)
    offset = plus(known, rows.offset)
    only_effects = replace(rows, design=Design(rows.count, ()), offset=offset)
    refit = irls(only_effects, result.family, step, start=result.position[len(slopes) :])
    within = step.solve(Problem(rows.design, refit.working.residuals, refit.working.weights))[1]
    return replace(refit, position=np.concatenate([slopes, refit.position]), solution=within)


def _can_condition(rows: Observations, step: AbsorbingStep, result: IrlsResult) -> bool:
    return bool(
        result.family.link_name == "logit"
        and (rows.weights is None or (rows.weights == 1).all())
        and _is_binary(rows.response)
        and sum(step.levels) - max(step.levels) <= MOST_CONDITIONAL_LEVELS
        and np.bincount(step.codes[int(np.argmax(step.levels))]).max() <= MOST_CONDITIONAL_ROWS
    )


def _conditional(rows: Observations, step: AbsorbingStep, result: IrlsResult) -> Mended:
    """The largest factor is conditioned on, and the others are estimated as columns."""
    main, kept = int(np.argmax(step.levels)), result.solution.slopes.kept
    require_columns(rows.count, sum(step.levels) - step.levels[main] + len(kept))
    others = [np.arange(n)[:, None] == step.codes[i] for i, n in enumerate(step.levels) if i != main]
    columns = np.concatenate([*others, rows.design.select(kept).dense().T])
    design = demean(Absorber([step.codes[main]]), Design.from_columns(columns, rows.count)).design
    # Orthonormal columns, with the slopes last, keep the information well conditioned.
    basis = least_squares(design, result.working.predictor)
    orthonormal = replace(design.select(basis.kept), mix=basis.inverse_root).dense().T
    likelihood = ConditionalLogit(orthonormal, rows.response, step.codes[main], rows.offset)
    null = likelihood.derivatives(np.zeros(basis.rank)).value
    best = maximise(likelihood.derivatives, basis.effects * (1 - step.levels[main] / rows.count), rows.count)
    to_slopes, slopes = basis.inverse_root[basis.rank - len(kept) :], np.zeros(rows.design.width)
    slopes[kept] = to_slopes @ best.position
    refit = _at_slopes(rows, step, result, slopes)
    if (mix := refit.solution.slopes.conditioner.mix) is not None:
        to_slopes = np.linalg.solve(mix, to_slopes)
    residuals = (rows.response - likelihood.chances) / refit.working.weights
    bread = to_slopes @ best.covariance @ to_slopes.T
    return Mended("conditional likelihood", refit, bread, residuals, (best.value, null), basis.rank - len(kept))
