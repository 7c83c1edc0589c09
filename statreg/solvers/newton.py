"""Newton's method for a log-likelihood with exact derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.core.parallel import expect_matrices
from statreg.solvers.triangular import invert_upper

MAX_STEPS = 100


class Derivatives(NamedTuple):
    """`information` is minus the second derivative."""

    value: float
    gradient: Array
    information: Array


@dataclass(frozen=True, eq=False)
class Maximum:
    """`drift` is the last step, if steps kept their length while gaining nothing: the maximum is then at infinity."""

    position: Array
    value: float
    covariance: Array
    drift: Array | None


def maximise(derivatives: Callable[[Array], Derivatives], start: Array, size: float) -> Maximum:
    """`size` is the total weight of the rows. The last call of `derivatives` is at the maximum."""
    position, here, last_gain = start, derivatives(start), math.inf
    for _ in range(MAX_STEPS):
        covariance = climbing_inverse(here.information)
        step = covariance @ here.gradient
        gain = float(step @ here.gradient) / size
        # Near a true maximum the gain is squared at each step; towards infinity it only shrinks by a steady factor.
        drifting = last_gain / 10 < gain < 1e-13
        if gain < 1e-18 or drifting:
            return Maximum(position, here.value, covariance, step if drifting else None)
        for _ in range(50):
            there = derivatives(position + step)
            if there.value >= here.value - 1e-13 * size and np.isfinite(there.information).all():
                break
            step = step / 2
        else:
            break
        position, here, last_gain = position + step, there, gain
    raise FitError("The likelihood's maximum was not found. Look for terms that predict the response perfectly.")


def climbing_inverse(information: Array) -> Array:
    """Curvature of the wrong sign is flipped, so that each step climbs."""
    scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-300))
    scaled = information / scale / scale[:, None]
    expect_matrices(len(scaled))
    # Where the curvature is plainly right, Cholesky gives the same inverse for a tenth of the work.
    root, failed = lapack.dpotrf(scaled)
    if not failed and np.abs(inverse_root := invert_upper(root)).max(initial=0) < 1e6:
        inverse_root /= scale[:, None]
        return np.asarray(inverse_root @ inverse_root.T)
    values, vectors = np.linalg.eigh(scaled)
    vectors = vectors / scale[:, None]
    return np.asarray(vectors / np.maximum(np.abs(values), 1e-15) @ vectors.T)
