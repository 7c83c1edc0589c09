"""Linear mixed models."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, minus, sum_of_squares
from statreg.core.criteria import information_criteria
from statreg.core.design import Design
from statreg.core.errors import FitError, FitWarning, FormulaError, counted, listing, warn
from statreg.core.estimates import Covariance
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.formula.encoder import Encoder
from statreg.formula.model_frame import ModelFrame, term_variables
from statreg.formula.syntax import is_random_effect, ungroup
from statreg.formula.terms import Formula, Term, Terms, expand, parse_formula, term_text
from statreg.io.frames import visible_columns
from statreg.models.entry import fit_model
from statreg.models.groups import Grouping, as_factors, learn_grouping
from statreg.models.mixed.mixed_fit import MixedEstimates, MixedFit, RandomTerm
from statreg.models.parametric import named_estimates
from statreg.models.spec import ModelSpec
from statreg.solvers.least_squares import least_squares
from statreg.solvers.mixed import MixedPoint, ProfiledDeviance, RandomBlock, minimise_deviance

MOST_VARIANCE_PARAMETERS = 36
# lme4's bound on a relative standard deviation that counts as zero.
SINGULAR = 1e-4


@public
def lmer(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    weights: Any = None,
    subset: Any = None,
    context: Mapping[str, Any] | None = None,
) -> MixedFit:
    """Fit a linear mixed model, as `lme4::lmer` does.

    `(1 | g)` is a random intercept and `(x | g)` adds a correlated slope; `(x || g)` keeps them uncorrelated.
    Groupings may be nested, as in `(1 | school/class)`, or crossed. `reml=False` gives maximum likelihood. Tests use
    Satterthwaite's degrees of freedom. The other options are those of `lm`.
    """
    fit: MixedFit = fit_model(
        MixedSpec(formula=formula, reml=reml), data, weights=weights, subset=subset, context=context
    )
    return fit


@dataclass(frozen=True, kw_only=True)
class MixedSpec(ModelSpec):
    reml: bool = True

    def __post_init__(self) -> None:
        one_of("reml", self.reml, [True, False])

    @property
    def grouping(self) -> str | None:
        """The first grouping named, which in a nested term is the outermost."""
        return self.covariance.cluster or term_text(_read_bars(self.formula, ())[1][0][1])

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> MixedFit:
        terms, bars = _read_bars(self.formula, visible_columns(data))
        extra = [*(node for own, _ in bars for node in term_variables(own)), *as_factors([group for _, group in bars])]
        prepared = self.prepare(data, like, terms=terms, extra=extra)
        design, weights, response = prepared.design, prepared.frame.weights, prepared.numeric_response()
        target = minus(response, prepared.offset)
        plain = least_squares(design, target, weights)
        residuals = target - plain.predict(design)
        groups = _groups(prepared.frame, bars)
        if sum_of_squares(residuals) <= 1e-26 * sum_of_squares(target):
            raise FitError("The fixed terms fit the response exactly, so no variance is left for random effects.")
        # Working on the least-squares residuals, in centred columns, keeps the cross-products accurate.
        columns = plain.conditioner.apply(design).unmixed()
        augmented = columns.join(Design.from_columns([residuals], design.rows))
        profile = ProfiledDeviance([group.block for group in groups], augmented, weights, self.reml)
        solution = minimise_deviance(profile)
        point, conditioner = solution.point, plain.conditioner
        if not solution.converged:
            warn("The variances did not converge, so the numbers are not final. Try fewer random terms.", FitWarning)
        _warn_if_singular(groups, point)
        effects = profile.effects(point)
        fitted = response - residuals + columns.times(point.coefficients)
        for group, own in zip(groups, effects, strict=True):
            fitted += (group.block.columns * own[:, group.block.codes]).sum(axis=0)
        deviance = point.deviance
        if self.reml and conditioner.mix is not None:
            deviance -= 2 * np.linalg.slogdet(conditioner.mix)[1]
        count, covariance = plain.rank + profile.ends[-1] + 1, Covariance(point.covariance, conditioner)
        named = replace(plain, coefficients=plain.coefficients + conditioner.restore(point.coefficients))
        estimates = named_estimates(prepared.encoder, named, covariance, math.inf)
        estimates = MixedEstimates.of(estimates, solution.covariance_slopes, profile.df)
        random = [
            group.terms(root, own, point.variance)
            for group, root, own in zip(groups, point.roots, effects, strict=True)
        ]
        return MixedFit(
            spec=self,
            encoder=prepared.encoder,
            counts=prepared.frame.counts,
            statistics={
                "sigma": math.sqrt(point.variance),
                "log_lik": -deviance / 2,
                **information_criteria(-deviance / 2, count, design.rows),
                "deviance": deviance,
                "df_resid": float(design.rows - count),
            },
            training=prepared.training(response, fitted),
            estimates=estimates,
            random_terms=tuple(sorted(itertools.chain(*random), key=lambda term: -len(term.grouping.levels))),
            reml=self.reml,
        )


def _read_bars(text: str, columns: Sequence[str]) -> tuple[Terms, list[tuple[Terms, Term]]]:
    """The fixed terms, and for each random term its columns and grouping."""
    formula = parse_formula(text)
    grouped = {
        name for node in formula.parts[0].walk() if is_random_effect(node) for name in ungroup(node).children[1].names()
    }
    terms = expand(formula, [name for name in columns if name not in grouped])
    random = [term for term in terms.terms if any(map(is_random_effect, term))]
    if len(formula.parts) > 1 or not random or any(len(term) > 1 for term in random):
        raise FormulaError(
            'lmer needs random terms, each in brackets of its own: "y ~ x + (1 | g)". With none, use sr.lm.'
        )
    bars = []
    for (node,) in random:
        bar: Any = ungroup(node)
        own, groups = (expand(Formula(None, (side,))) for side in bar.children)
        if (
            not groups.terms
            or not (own.terms or own.intercept)
            or own.offsets
            or any(map(is_random_effect, own.variables))
        ):
            raise FormulaError(f"In {node}, terms go before the bar and a grouping after it, as in (x | g).")
        parts = [own]
        if bar.operators == ("||",):
            parts = [*[Terms(None, ())] * own.intercept, *(Terms(None, (term,), False) for term in own.terms)]
        bars += [(part, group) for group in groups.terms for part in parts]
    fixed = terms.keeping([term for term in terms.terms if term not in random])
    return replace(fixed, removed=tuple(node for node in fixed.removed if not is_random_effect(node))), bars


@dataclass(frozen=True, eq=False)
class _Group:
    """The random terms that share a grouping. Each `bases` matrix made its term's columns orthonormal."""

    grouping: Grouping
    encoders: list[Encoder]
    bases: list[Array]
    block: RandomBlock

    def terms(self, root: Array, effects: Array, variance: float) -> list[RandomTerm]:
        return [
            RandomTerm(
                self.grouping, encoder, variance * basis @ (root @ root.T)[own, own] @ basis.T, basis @ effects[own]
            )
            for encoder, basis, own in zip(self.encoders, self.bases, self.block.sets, strict=True)
        ]


def _groups(frame: ModelFrame, bars: list[tuple[Terms, Term]]) -> list[_Group]:
    """With the one of most effects first."""
    groups, rows = [], frame.counts.used
    for term in dict.fromkeys(group for _, group in bars):
        grouping, codes = learn_grouping(frame, term)
        encoders = [frame.encoder(own) for own, group in bars if group == term]
        bases, columns, levels = [], [], len(grouping.levels)
        for encoder in encoders:
            design = frame.design(encoder)
            own = least_squares(design, np.zeros(rows), frame.weights)
            if levels < 2 or levels * design.width >= rows or own.rank < design.width:
                raise FitError(
                    f"The random effects {listing(encoder.names)} are not estimable for the {counted(levels, 'level')} "
                    f"of '{grouping.label}' from {counted(rows, 'row')}. They need distinct columns, at least two "
                    "levels, and more rows than effects."
                )
            centring = replace(own.conditioner, mix=own.inverse_root * math.sqrt(rows))
            bases.append(centring.restore(np.eye(own.rank)))
            columns.append(centring.apply(design).dense().T)
        block = RandomBlock(codes.astype(np.intp), levels, np.vstack(columns), tuple(map(len, bases)))
        groups.append(_Group(grouping, encoders, bases, block))
    if (count := sum(int(group.block.free.sum()) for group in groups)) > MOST_VARIANCE_PARAMETERS:
        raise FormulaError(
            f"The random terms have {count:,} variances and correlations, and the limit is {MOST_VARIANCE_PARAMETERS}. "
            "Use (x || g) for uncorrelated slopes, or (1 | g) + (1 | g:f) for a factor f."
        )
    return sorted(groups, key=lambda group: -group.block.levels * len(group.block.columns))


def _warn_if_singular(groups: list[_Group], point: MixedPoint) -> None:
    pairs = zip(groups, point.roots, strict=True)
    if flat := [group.grouping.label for group, root in pairs if np.linalg.svd(root)[1][-1] < SINGULAR]:
        warn(
            f"The fit is singular: for {listing(flat)}, a variance is zero or a correlation is 1 or -1. The data "
            "supports fewer random terms.",
            FitWarning,
        )
