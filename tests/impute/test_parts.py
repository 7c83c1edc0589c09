"""The chains' numerical parts, each against a slow and plain derivation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from statreg.impute import regressions
from statreg.impute.convergence import split_r_hat
from statreg.impute.matching import Donors


@settings(max_examples=20, deadline=None)
@given(st.sampled_from([1, 4, 30, 2500]), st.integers(1, 7), st.integers(0, 999))
def test_a_donor_is_among_the_nearest(rows, count, seed):
    rng = np.random.default_rng(seed)
    means, recipients = rng.normal(size=rows), 2 * rng.normal(size=50)
    distances = np.abs(recipients[:, None] - means)
    chosen = distances[np.arange(50), Donors(means, count, rng).match(recipients, rng)]
    assert (chosen <= np.sort(distances)[:, min(count, rows) - 1]).all()


@pytest.mark.parametrize(("ordinal", "classes"), [(False, 2), (False, 3), (True, 4)])
def test_a_posterior_has_the_mode_and_curvature_of_its_density(ordinal, classes):
    rng = np.random.default_rng(0)
    predictors = np.vstack([np.ones(300), rng.normal(size=(2, 300))])
    codes = np.digitize(predictors[1] + rng.logistic(size=300), [-1, 0, 1][: classes - 1])
    if ordinal:
        posterior, log_chances = regressions.fit_ordinal(predictors, codes, classes), regressions.ordinal_log_chances
    else:
        posterior = regressions.fit_multinomial(predictors, np.eye(classes)[1:, codes])
        log_chances = regressions.multinomial_log_chances

    def loss(at):
        return posterior.prior_precision @ at**2 / 2 - log_chances(at, predictors)[codes, np.arange(300)].sum()

    mode = optimize.minimize(loss, posterior.mode).x
    curvature = optimize.approx_fprime(mode, lambda at: optimize.approx_fprime(at, loss, 1e-4), 1e-4)
    assert np.linalg.norm(posterior.root @ (posterior.mode - mode)) < 0.05
    errors = [np.sqrt(np.diag(np.linalg.inv(matrix))) for matrix in (posterior.root.T @ posterior.root, curvature)]
    assert_allclose(*errors, rtol=0.05)


def test_r_hat_is_one_for_mixed_chains_and_large_for_stuck_or_drifting_ones():
    noise = np.random.default_rng(0).normal(size=(20, 60))
    assert split_r_hat(noise) == pytest.approx(1, abs=0.02)
    assert split_r_hat(noise + np.arange(20)[:, None]) > 3
    assert split_r_hat(noise + np.arange(60)) > 1.5
