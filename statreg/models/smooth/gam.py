"""Generalised additive models."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.core.criteria import information_criteria
from statreg.core.design import Block, Design
from statreg.core.errors import FitError, FitWarning, FormulaWarning, OptionError, counted, listing, warn
from statreg.core.options import one_of, public
from statreg.core.parallel import blas_threads_for, single_threaded_blas
from statreg.core.partitions import Parts, changed
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.functions.splines import places
from statreg.formula.smooth_terms import AdditiveTerms, read_smooth
from statreg.formula.smooths import AdditiveEncoder, SmoothLearner, joined, refuse_too_wide
from statreg.inference.covariance import classical
from statreg.inference.posterior import Posterior
from statreg.models.entry import fit_model
from statreg.models.gaussian import unlog_for
from statreg.models.generalised import glm_statistics, glm_training, warn_of_doubts, warn_of_separation
from statreg.models.response import Response, prepare_with_response
from statreg.models.smooth.gam_fit import GamFit, GaussianGamFit, GeneralisedGamFit
from statreg.models.smooth.gam_layout import Layout
from statreg.models.spec import ModelSpec, Prepared
from statreg.solvers.additive import AdditiveSolution, solve_gaussian, solve_generalised
from statreg.solvers.banded import column_means
from statreg.solvers.families import Family, NegativeBinomial, family_named
from statreg.solvers.irls import GlmRows, IrlsResult, Observations, WorkingRows, fitted_rows, irls, linearise
from statreg.solvers.least_squares import Problem, solve
from statreg.solvers.separation import Separation, find_separation


@public
def gam(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    method: str = "REML",
    select: bool = False,
    knots: Mapping[str, Sequence[float]] | None = None,
    power: float | None = None,
    theta: float | None = None,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> GamFit:
    """Fit a generalised additive model, as `mgcv::gam` does.

    The formula may hold curves `s(x, k=, bs=, by=)`, surfaces `te(x, z)`, `ti(x, z)` and `s(x, z)`, and random effects
    `s(g, bs="re")`. `method` chooses the smoothing: "REML" or "GCV". `select=True` lets it shrink a term to zero.
    `knots` gives a variable's ends, as a cycle needs: `{"hour": (0, 24)}`. The other options are those of `glm`.
    """
    spec = GamSpec(
        formula=formula,
        family=family,
        link=link,
        method=method,
        select=select,
        knots=knots or {},
        power=power,
        theta=theta,
    )
    fit: GamFit = fit_model(spec, data, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    return fit


@dataclass(frozen=True, kw_only=True)
class GamSpec(ModelSpec):
    family: str = "gaussian"
    link: str | None = None
    method: str = "REML"
    select: bool = False
    knots: Mapping[str, Sequence[float]] = field(default_factory=dict)
    power: float | None = None
    theta: float | None = None

    def __post_init__(self) -> None:
        spelt = {"GCV.CP": "GCV", "FREML": "REML"}.get(str(self.method).upper(), str(self.method).upper())
        object.__setattr__(self, "method", one_of("method", spelt, ["REML", "GCV"]))
        one_of("select", self.select, [False, True])
        family = self.make_family()
        if self.method == "GCV" and isinstance(family, NegativeBinomial) and not family.known:
            raise OptionError('GCV cannot estimate theta. Give theta=, or use method="REML".')
        try:
            knots = {name: tuple(places(tuple(np.ravel(at).tolist()), "").tolist()) for name, at in self.knots.items()}
            valid = all(len(set(at)) == len(at) > 1 and np.isfinite(at).all() for at in knots.values())
        except (AttributeError, ValueError):
            valid = False
        if not valid:
            raise OptionError('knots must give two or more distinct numbers for a variable, as in {"hour": (0, 24)}.')
        object.__setattr__(self, "knots", knots)

    def make_family(self) -> Family:
        return family_named(self.family, self.link, self.power, self.theta)

    @property
    def takes_partitions(self) -> bool:
        return _is_linear(self.make_family())

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> GamFit:
        family = self.make_family()
        with single_threaded_blas():
            prepared, response = self.prepare_additive(family, data, like)
        with blas_threads_for(prepared.design.width):
            return self._solve(family, prepared, response)

    def _solve(self, family: Family, prepared: Prepared, response: Response) -> GamFit:
        assert isinstance(prepared.encoder, AdditiveEncoder)
        if not prepared.design.width:
            raise FitError("The formula has no terms and no intercept, so there is nothing to estimate.")
        rows, plain = response.rows(prepared, family), np.arange(len(prepared.encoder.parametric.names))
        parametric = changed(rows, lambda part: Problem(part.design.select(plain), part.response, part.weights))
        layout = Layout(prepared.encoder, solve(parametric))
        rotated = changed(rows, lambda part: replace(part, design=layout.rotated(part.design)))
        if (free := int(np.count_nonzero(~layout.penalties.any(axis=0)))) >= rows.count:
            raise FitError(f"{counted(rows.count, 'row')} cannot fit even the model's {free} unpenalised coefficients.")
        if not _is_linear(family):
            solution = solve_generalised(rotated, family, layout.penalties, self.method, layout.bounds)
        else:
            solution = solve_gaussian(changed(rotated, _less_offset), layout.penalties, self.method, layout.bounds)
            at = linearise(rotated.sample, family, rotated.sample.design.times(solution.coefficients))
            result = IrlsResult(family, solution.coefficients, None, at, at.deviance, 1, True)
            deviance = fitted_rows(rotated, result).reduce(lambda pair: pair[1].deviance)
            solution = replace(solution, result=replace(result, deviance=deviance))
        return self._assemble(prepared, response, layout, rotated, solution)

    def prepare_additive(self, family: Family, data: pd.DataFrame, like: Fit | None) -> tuple[Prepared, Response]:
        """The rows used, with an `AdditiveEncoder` and the whole design."""
        found = self.terms(data)
        terms = AdditiveTerms(found.response, found.terms, found.intercept, found.offsets, found.removed, found.squares)
        prepared, response = prepare_with_response(
            self, family, data, like, terms=terms.parametric, extra=terms.variables
        )
        if like is not None:
            return prepared, response
        frame, plain = prepared.frame, prepared.encoder
        terms = replace(terms, terms=(*plain.terms.terms, *((call,) for call in terms.calls)), squares=())
        asked = [read_smooth(call, frame.scope) for call in terms.calls]
        if unknown := self.knots.keys() - {node.label for term in asked for node in term.variables}:
            raise OptionError(f"knots names {listing(sorted(unknown))}, which no smooth has as a variable.")
        codings, knots = frame.encoder(terms).codings, {name: np.array(at) for name, at in self.knots.items()}
        means = partial(_column_means, prepared.parts)
        learnt = list(map(SmoothLearner(frame.values, codings, means, knots, self.select).learn, asked))
        encoder = AdditiveEncoder(terms, codings, plain.memory, plain, tuple(smooth for smooth, _ in learnt))
        refuse_too_wide(len(encoder.names))
        _warn_of_absent_means(encoder)
        design = joined(prepared.design, [block for _, block in learnt])
        parts = prepared.parts and prepared.parts.map(
            lambda part: replace(part, encoder=encoder, design=part.frame.design(encoder))
        )
        return replace(prepared, encoder=encoder, design=design, parts=parts), response

    def _assemble(
        self, prepared: Prepared, response: Response, layout: Layout, rotated: GlmRows, solution: AdditiveSolution
    ) -> GamFit:
        result, posterior = solution.result, Posterior(solution, layout.encoder.curves, layout.places)
        assert result is not None
        family, at = result.family, result.working
        statistics = _statistics(rotated, result, posterior)
        dispersion = statistics["sigma"] ** 2 if "sigma" in statistics else statistics["dispersion"]
        df = math.inf if family.fixed_dispersion else statistics["df_resid"]
        gaussian = _is_linear(family)
        working = WorkingProblem(
            prepared.design, at.weights if not gaussian else response.weights, at.residuals, layout.conditioner,
            posterior.bread, statistics["edf"], dispersion, least_squares=gaussian,
        )  # fmt: skip
        unbounded = _check(layout, rotated, posterior)
        covariance = replace(classical(working), label="Bayesian", unbounded=unbounded)
        tests = tuple(
            test
            if unbounded is None or not unbounded[curve.columns].any()
            else replace(test, statistic=math.nan, p_value=math.nan)
            for test, curve in zip(posterior.tests(dispersion, df), layout.encoder.curves, strict=True)
        )
        parts = prepared.parts or Parts(rotated.count, prepared)
        sum_of_columns = parts.reduce(lambda part: layout.column_means(part.design) * part.design.rows)
        shared: dict[str, Any] = {
            "spec": self,
            "encoder": layout.encoder,
            "counts": prepared.frame.counts,
            "statistics": statistics,
            "training": glm_training(prepared, response, at.mean, working),
            "estimates": layout.estimates(posterior.turned(solution.coefficients), covariance, df),
            "smooth_tests": tests,
            "column_means": sum_of_columns / rotated.count,
            "smoothing": layout.by_curve(np.exp(solution.log_smoothing)),
        }
        if gaussian:
            residuals = fitted_rows(rotated, result).map(lambda pair: pair[1].residuals)
            return GaussianGamFit(**shared, unlog=unlog_for(prepared.response_node, residuals))
        return GeneralisedGamFit(**shared, family=family, response_levels=response.levels)


def _less_offset(part: Observations) -> Problem:
    return Problem(part.design, minus(part.response, part.offset), part.weights)


def _is_linear(family: Family) -> bool:
    return (family.name, family.link_name) == ("gaussian", "identity")


def _column_means(parts: Parts[Prepared] | None, block: Block, basis_of: Callable[[Any], Block]) -> Array:
    def means(block: Block) -> Array:
        assert block.codes is not None
        return column_means(Design(len(block.codes), (block,)))

    if parts is None:
        return means(block)
    return np.asarray(parts.reduce(lambda part: means(basis_of(part.frame.values)) * part.design.rows) / parts.count)


def _warn_of_absent_means(encoder: AdditiveEncoder) -> None:
    grouped = {*encoder.parametric.terms.variables}
    grouped.update(node for smooth in encoder.smooths if smooth.term.random for node in smooth.term.variables)
    names = {name for node in grouped for name in node.names()}
    for smooth in encoder.smooths:
        by = smooth.term.by
        if by is not None and smooth.levels and smooth.centring is not None and not names.issuperset(by.names()):
            warn(
                f"Each curve of {smooth.term.call.text} is centred, so the groups are forced to share one mean. "
                f"Add '{by.text}' to the formula to let their means differ.",
                FormulaWarning,
            )


def _check(layout: Layout, rows: GlmRows, posterior: Posterior) -> Array | None:
    """Warn of any doubts about the solution. Gives the directions in which separation leaves it unbounded."""
    solution, result = posterior.solution, posterior.solution.result
    assert result is not None
    kept, at = solution.quadratic.kept, result.working
    if (separation := _separation(rows.sample, result, layout.penalties.sum(axis=0) == 0)) is not None:
        directions = np.nan_to_num(layout.conditioner.restore(posterior.turned(separation.directions)))
        directions[np.abs(directions) < 1e-9 * np.abs(directions).max(axis=0)] = 0
        separation = replace(separation, columns=np.flatnonzero(directions.any(axis=1)))
        warn_of_separation(separation, layout.encoder, result.family, rows.count)
        return directions
    warn_of_doubts(result)
    dropped = np.ones(rows.sample.design.width, dtype=bool)
    dropped[kept] = False
    if repeated := [
        c.label for c, place in zip(posterior.curves, posterior.places, strict=True) if dropped[place].any()
    ]:
        warn(
            f"The straight-line part of {listing(repeated)} repeats an earlier term, and was left to that term. The "
            "fit stands, but those terms cannot be read apart. Drop the repeat, or use ti() for a pure interaction.",
            FitWarning,
        )
    rounding = max(solution.quadratic.floor, 1e-28 * sum_of_squares(at.predictor, at.weights))
    if not result.family.fixed_dispersion and result.deviance <= rounding:
        warn("The fit is exact to rounding error, so its standard errors and tests mean nothing.", FitWarning)
    elif result.family.outcome == "binary" and result.deviance < 0.1 and (rows.sample.response % 1 == 0).all():
        warn("Complete separation: the smooths predict every row perfectly, so no error or test holds.", FitWarning)
        return np.eye(len(layout.encoder.names))
    elif not solution.converged:
        warn("The search for the smoothing did not converge, so the edf and tests are not final. Lower k.", FitWarning)
    elif not result.family.fixed_dispersion and rows.count - posterior.edf.sum() < min(2, rows.count / 4):
        warn("The smooths all but pass through every row, so the errors are too small. Lower k.", FitWarning)
    return None


def _separation(rows: Observations, result: IrlsResult, free: Array) -> Separation | None:
    """Only unpenalised coefficients can run off, so a GLM on their columns decides. It runs only on suspicion."""
    family, mean = result.family, result.working.mean
    if not (family.reaches_bounds and free.any()):
        return None
    if min(mean.min(), family.bounds[1] - mean.max()) > 1e-5 * max(float(mean.mean()), 1):
        return None
    part = replace(rows, design=rows.design.select(np.flatnonzero(free)))
    if (separation := find_separation(part, irls(part, family))) is None:
        return None
    return replace(separation, directions=np.eye(len(free))[:, free] @ separation.directions)


def _statistics(rows: GlmRows, result: IrlsResult, posterior: Posterior) -> dict[str, float]:
    """Those of mgcv's summary and logLik."""
    family, mean, edf = result.family, result.working.mean, float(posterior.edf.sum())
    # The null model has a mean even where the formula has no intercept.
    statistics = glm_statistics(rows, result, edf, constant=True)
    if not family.fixed_dispersion and family.name != "gaussian":
        # Fletcher's (2012) correction steadies Pearson's estimate when the data is sparse.
        step = 1e-5 * np.minimum(mean, 1 - mean if family.outcome == "binary" else mean)
        slope = np.log(family.variance(mean + step) / family.variance(mean - step)) / (2 * step)
        statistics["dispersion"] /= 1 + max(-0.9, float(np.nanmean(slope * (rows.sample.response - mean))))
    allowance = posterior.smoothing_edf(statistics["dispersion"])
    if "log_lik" in statistics:
        statistics |= information_criteria(statistics["log_lik"], edf + allowance + family.extra_parameters, rows.count)
    unexplained = _variance_share(rows, result) * (rows.count - 1) / statistics["df_resid"]
    explained = 1 - statistics["deviance"] / np.float64(statistics["null_deviance"])
    fit = {"adj_r_squared": 1 - unexplained, "deviance_explained": explained}
    if _is_linear(family):
        fit = {"r_squared": explained, **fit, "sigma": math.sqrt(statistics.pop("dispersion"))}
    sizes = {"edf": edf, "ref_df": posterior.unbiased_edf.sum() + allowance}
    return {name: float(value) for name, value in (fit | statistics | sizes).items()}


def _variance_share(rows: GlmRows, result: IrlsResult) -> float:
    """The variance of the weighted residuals, over that of the weighted response about its mean."""
    # Sums about a rough centre lose no digits, and give those about the mean without a second pass.
    centre = np.average(rows.sample.response, weights=rows.sample.weights)

    def products(pair: tuple[Observations, WorkingRows]) -> Array:
        part, ones = pair[0], np.ones(pair[0].count)
        root = ones if part.weights is None else np.sqrt(part.weights)
        columns = np.array([ones, root, root * (part.response - centre), root * (part.response - pair[1].mean)])
        return np.asarray(columns @ columns.T)

    sums = fitted_rows(rows, result).reduce(products)
    about_means = sums - np.outer(sums[0], sums[0]) / rows.count
    response = np.array([0, -sums[1, 2] / sums[1, 1], 1, 0])
    return float(about_means[3, 3] / (response @ about_means @ response))
