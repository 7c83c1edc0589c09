"""Hausman's test of random effects against fixed ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from statreg.core.errors import FitError, FitWarning, OptionError, recording, warn
from statreg.core.options import public
from statreg.core.protocols import require_scored
from statreg.core.results import TestResult
from statreg.inference.covariance import CovarianceChoice
from statreg.models.econometric.panel_fit import PanelFit
from statreg.models.lm import regress
from statreg.models.scored import trailing_test


@public
def hausman(within: Any, random: Any) -> TestResult:
    """Test whether the unit effects are uncorrelated with the terms, as the random-effects model assumes.

    Both fits come from `sr.panel`, with the same formula and rows. If either has robust or clustered errors, the
    test is Mundlak's regression with that covariance, because the classical contrast does not hold there.
    """
    fits = {fit.model: fit for fit in (within, random) if isinstance(fit, PanelFit)}
    if fits.keys() != {"within", "random"}:
        raise OptionError('hausman takes two fits from sr.panel: one with model="within" and one with model="random".')
    within, random = fits["within"], fits["random"]
    alike = [
        (replace(fit.encoder.terms, intercept=True), fit.shape, fit.counts, fit.spec.weights, fit.spec.subset)
        for fit in (within, random)
    ]
    if alike[0] != alike[1]:
        raise OptionError("hausman needs two fits with the same formula, index, effect, weights and rows.")
    choice = (random if within.spec.covariance.is_default else within).spec.covariance
    with recording() as notes:
        statistic, df = _contrast(within, random) if choice.is_default else _mundlak(within, random, choice)
    return TestResult.chi_squared(
        name="Hausman test" if choice.is_default else "Hausman test, by Mundlak's regression with robust errors",
        null="the effects are uncorrelated with the terms, so the random-effects estimates are consistent",
        statistic=statistic,
        df=df,
        notes=tuple(notes),
    )


def _contrast(within: PanelFit, random: PanelFit) -> tuple[float, int]:
    gaps = (within.coef - random.coef).dropna()
    if gaps.empty:
        raise FitError("The two fits share no estimated coefficient, so there is nothing to compare.")
    scale = np.sqrt(np.diag(within.vcov.loc[gaps.index, gaps.index]))
    excess = (within.vcov - random.vcov).loc[gaps.index, gaps.index].to_numpy() / np.outer(scale, scale)
    statistic = float(gaps / scale @ np.linalg.lstsq(excess, gaps / scale)[0])
    if statistic < 0:
        warn(
            "The random-effects estimates are the less precise here, so the statistic came out negative and its "
            "size is shown, as in plm. Fit with cluster= for a form of the test that holds.",
            FitWarning,
        )
    return abs(statistic), len(gaps)


def _mundlak(within: PanelFit, random: PanelFit, choice: CovarianceChoice) -> tuple[float, int]:
    if choice.kind in ("DK", "HAC"):
        raise OptionError(f'hausman takes no "{choice.kind}" errors. Cluster the fits by unit instead.')
    rows = random.regression("hausman")
    design = rows.design.join(require_scored(within, "hausman").design)
    solution, working = regress(design, rows.response, rows.weights)
    lender = random if within.spec.covariance.is_default else within
    rows = replace(rows, working=working, data=lender.rows("hausman").data)
    statistic, count, *_ = trailing_test(lender, rows, solution, rows.design.width, choice)
    return statistic * count, count
