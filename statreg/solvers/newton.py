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
from statreg.solvers.triangular import invert_upper, solve_upper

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
        step = _climbing_step(here)
        gain = float(step @ here.gradient) / size
        # Near a true maximum the gain is squared at each step; towards infinity it only shrinks by a steady factor.
        drifting = last_gain / 10 < gain < 1e-13
        if gain < 1e-18 or drifting:
            return Maximum(position, here.value, climbing_inverse(here.information), step if drifting else None)
        for _ in range(50):
            there = derivatives(position + step)
            if there.value >= here.value - 1e-13 * size and np.isfinite(there.information).all():
                break
            step = step / 2
        else:
            break
        position, here, last_gain = position + step, there, gain
    raise FitError("The likelihood's maximum was not found. Look for terms that predict the response perfectly.")


def _scaled(information: Array) -> tuple[Array, Array]:
    scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-300))
    expect_matrices(len(scale))
    return information / scale / scale[:, None], scale


def definite_inverse(information: Array) -> Array | None:
    """None unless the matrix is plainly positive definite."""
    scaled, scale = _scaled(information)
    root, failed = lapack.dpotrf(scaled)
    if failed or not np.abs(inverse_root := invert_upper(root)).max(initial=0) < 1e6:
        return None
    inverse_root /= scale[:, None]
    return np.asarray(inverse_root @ inverse_root.T)


def climbing_inverse(information: Array) -> Array:
    """Curvature of the wrong sign is flipped, so that each step climbs."""
    if (inverse := definite_inverse(information)) is not None:
        return inverse
    scaled, scale = _scaled(information)
    values, vectors = np.linalg.eigh(scaled)
    vectors = vectors / scale[:, None]
    return np.asarray(vectors / np.maximum(np.abs(values), 1e-15) @ vectors.T)


def _climbing_step(here: Derivatives) -> Array:
    """Where the curvature is plainly right, a step needs no inverse."""
    scaled, scale = _scaled(here.information)
    root, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
    if failed or root.diagonal().min(initial=1) < 1e-5:
        return np.asarray(climbing_inverse(here.information) @ here.gradient)
    return np.asarray(solve_upper(root, solve_upper(root, here.gradient / scale, transposed=True)) / scale)
