"""The elastic net on a quadratic, solved exactly by an active-set method.

With the signs of the coefficients given, the minimum is one linear solve (Lee, Battle, Raina and Ng 2007). Along a
path the signs rarely change, so most penalties cost one solve, however collinear the columns are. Coordinate descent
slows with collinearity, and stops short of the minimum.
"""

import numpy as np
from scipy.linalg import lapack

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.core.foreign import foreign
from statreg.core.parallel import stop_if_abandoned
from statreg.solvers.standardised import WIDE, Curvature, GramCurvature, RowCurvature, Standardised

# Up to this many columns, Python's overhead outweighs the solves, so many problems are tried at once.
FEW_COLUMNS = 24
# Keeps a singular system solvable. It damps each step and not the solution, so repeated steps remove its effect.
DAMPING = 1e-11


def _cholesky(matrix: Array, shift: Array | float) -> Array:
    """Overwrites `matrix`. LAPACK is called directly, as a path makes thousands of small solves."""
    matrix.ravel("K")[:: len(matrix) + 1] += shift
    lower, failed = lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        raise FitError("The columns are too nearly collinear to solve for. Centre them, or use poly() for powers.")
    return lower  # type: ignore[no-any-return]


class ActiveSet:
    """Minimises b'Gb / 2 − target'b + l1 |b|₁ + l2 |b|² / 2, and keeps its Cholesky factor between calls."""

    def __init__(self, curvature: Curvature) -> None:
        # This sets a gradient's rounding error. Without an intercept, columns keep means that may dwarf their spread.
        self.curvature, self.size = curvature, curvature.largest()
        self._order, self._ridge, self._upper = np.arange(0), 0.0, np.empty((0, 0))
        self._kernel: tuple[bytes, Array, Array] = (b"", self._upper, self._upper)

    def minimise(self, b: Array, pull: Array, l1: float, l2: float, slack: float) -> Array:
        """From `b`, where `pull` is target − Gb, to a gradient error of `slack`."""
        start, first_pull = b, pull
        for _ in range(100 + 10 * len(b)):
            signs = np.sign(b)
            idle = b == 0
            entering = (idle & (np.abs(pull) > l1 + slack)).nonzero()[0]
            signs[entering], idle[entering] = np.sign(pull[entering]), False
            residual = pull - l1 * signs - l2 * b
            residual[idle] = 0
            if not len(entering) and np.abs(residual).max(initial=0) <= slack + 1e-14 * self.size * np.abs(b).sum():
                return b
            b = self._descend(b, signs, residual, l1, l2)
            pull = first_pull - self.curvature.times(b - start)
        raise FitError("The penalised fit did not converge. Raise the penalty, or centre columns that are multiplied.")

    def _descend(self, b: Array, signs: Array, residual: Array, l1: float, l2: float) -> Array:
        """Go towards the minimum for these signs, and leave at zero each coefficient that would cross it."""
        b = b.copy()
        while np.count_nonzero(free := signs != 0):
            active, step = self._solve(free, l2, residual, b)
            here = b[active]
            crossing = (here + step) * signs[active] < 0
            if not l1 or not np.count_nonzero(crossing):
                b[active] = here + step
                break
            if len(backwards := active[crossing & (here == 0)]):
                signs[backwards] = 0
                continue
            # Stopping at the first crossing always descends. Stopping them all at once usually does, and saves solves.
            fractions = -here[crossing] / step[crossing]
            first = fractions.min()
            if len(fractions) > 1:
                move = np.zeros(len(b))
                move[active] = np.where(crossing, -here, step)
                bend = self.curvature.times(move) + l2 * move
            if len(fractions) > 1 and move @ (residual - bend / 2) > (first - first**2 / 2) * (step @ residual[active]):
                b += move
                residual = residual - bend
            else:
                b[active] += first * step
                b[active[crossing][fractions <= first]] = 0
                residual = residual * (1 - first)
            signs[active[crossing & (b[active] == 0)]] = 0
        return b

    def _solve(self, free: Array, ridge: float, right: Array, b: Array) -> tuple[Array, Array]:
        """The free columns in some order, and (G + ridge × I)⁻¹ right on them."""
        curvature = self.curvature
        if isinstance(curvature, RowCurvature) and ridge > 1e-7 and free.sum() > WIDE * curvature.root.shape[1]:
            # Woodbury's identity.
            if self._kernel[0] != free.tobytes():
                root = curvature.root if free.all() else curvature.root[free]
                self._kernel = free.tobytes(), root, root.T @ root
            _, root, kernel = self._kernel
            lower = _cholesky(kernel.copy(), ridge + DAMPING * kernel.diagonal())
            inner = lapack.dpotrs(lower, right[free] @ root, lower=1)[0]
            return free.nonzero()[0], (right[free] - root @ inner) / ridge
        self._refactor(free, ridge, b)
        upper = self._upper[:, : len(self._order)]
        return self._order, lapack.dtrtrs(upper, lapack.dtrtrs(upper, right[self._order], trans=1)[0])[0]

    def _refactor(self, free: Array, ridge: float, b: Array) -> None:
        """The factor stands as far as the first column that has left. The least coefficients go last, as they may."""
        kept = self._order[: 0 if ridge != self._ridge else None]
        if len(left := (~free[kept]).nonzero()[0]):
            kept = kept[: left[0]]
        fresh = free.copy()
        fresh[kept] = False
        added = fresh.nonzero()[0]
        self._order, self._ridge = np.concatenate([kept, added[(-np.abs(b[added])).argsort()]]), ridge
        old, new = len(kept), len(self._order)
        if new == old:
            return
        if new > len(self._upper):
            before, self._upper = self._upper, np.empty((min(2 * new + 50, len(b)),) * 2, order="F")
            self._upper[:old, :old] = before[:old, :old]
        block = self.curvature.block(self._order[old:], self._order)
        corner = block[:, old:]
        shift = ridge + DAMPING * corner.diagonal()
        if old:
            self._upper[:old, old:new] = edge = lapack.dtrtrs(self._upper[:, :old], block[:, :old].T, trans=1)[0]
            corner = corner - edge.T @ edge
        self._upper[old:new, old:new] = _cholesky(corner, shift).T


def elastic_net_path(problem: Standardised, like: Array | None, penalties: Array, l1_ratio: float) -> Array:
    """Standardised coefficients, a row for each of the descending penalties. `like` is a similar problem's path."""
    curvature, target = problem.curvature, problem.target
    if not l1_ratio:
        values, vectors = curvature.spectrum()
        return np.asarray((target @ vectors / (values + penalties[:, None])) @ vectors.T)
    solver = ActiveSet(curvature)
    slack = 1e-12 * np.sqrt(abs(problem.variance) * max(solver.size, 1))
    l1, l2, rates = penalties * l1_ratio, penalties * (1 - l1_ratio), extrapolation_rates(penalties)
    path, solved = np.zeros((len(penalties), len(target))), np.zeros(len(penalties), dtype=bool)
    if isinstance(curvature, GramCurvature) and 0 < len(target) <= FEW_COLUMNS and solver.size < 2:
        matrices = np.broadcast_to(curvature.matrix, (len(penalties), *curvature.matrix.shape))
        start = path if like is None else like
        path, solved = guess_signs(matrices, start, target - start @ curvature.matrix, l1[:, None], l2[:, None], slack)
    for step in np.flatnonzero(~solved).tolist():
        stop_if_abandoned()
        start = extrapolated(path[max(step - 1, 0)], path[max(step - 2, 0)], rates[step])
        path[step] = solver.minimise(start, target - curvature.times(start), float(l1[step]), float(l2[step]), slack)
    return path


def extrapolated(latest: Array, before: Array, rate: Array | float) -> Array:
    """A start for the next penalty, from the two solutions before it. No coefficient changes sign."""
    guess = latest + rate * (latest - before)
    return np.where(guess * latest > 0, guess, 0.0)


def extrapolation_rates(penalties: Array) -> Array:
    """For each of the distinct penalties, how much of the move before it to repeat."""
    gaps = np.diff(penalties)
    return np.append([0.0, 0.0], np.minimum(gaps[1:] / gaps[:-1], 1))


def guess_signs(
    matrices: Array, start: Array, pulls: Array, l1: Array, l2: Array, slack: Array | float
) -> tuple[Array, Array]:
    """`ActiveSet.minimise` for a stack of problems: solve for guessed signs and mend the guess, a few times.

    Gives the minima, with `start` where none was found, and says which were.
    """
    found, solved, rows = start.copy(), np.zeros(len(start), dtype=bool), np.arange(len(start))
    targets, limits = pulls + _times(matrices, start), l1 + slack
    signs = np.where(start == 0, np.sign(pulls) * (np.abs(pulls) > limits), np.sign(start))
    for _ in range(8):
        active = np.abs(signs)
        systems = matrices * (active[:, None] * active[..., None])
        np.einsum("kii->ki", systems)[:] += np.where(active, l2 + DAMPING / 1000, 1)
        try:
            b = np.linalg.solve(systems, (active * targets - l1 * signs)[..., None])[..., 0]
        except np.linalg.LinAlgError:
            break
        pulls = targets - _times(matrices, b) - l2 * b
        mended = np.where(active, signs * (b * signs > 0), np.sign(pulls) * (np.abs(pulls) > limits))
        open_ = (mended != signs).any(axis=1)
        exact = ~open_ & (np.abs(active * pulls - l1 * signs) <= limits - l1).all(axis=1)
        found[rows[exact]], solved[rows] = b[exact], exact
        if not np.count_nonzero(open_):
            break
        rows, signs, matrices, targets, l1, l2, limits = (
            part[open_] for part in (rows, mended, matrices, targets, l1, l2, limits)
        )
    return found, solved


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def lars_knots(problem: Standardised, rows: int) -> Array:
    """The lasso penalties at which a column enters or leaves, by least angle regression."""
    from sklearn.linear_model import lars_path, lars_path_gram

    # scikit-learn's tolerances are absolute, so the response is given unit variance.
    spread, curvature = np.sqrt(problem.variance), problem.curvature
    target = problem.target * rows / spread
    options = {"method": "lasso", "max_iter": 8 * min(rows, len(problem.target))}
    with foreign("Least angle regression", ignore=(Warning,)):
        if isinstance(curvature, RowCurvature):
            columns = curvature.root.T * np.sqrt(rows)
            knots = lars_path(columns, np.linalg.lstsq(columns.T, target)[0], **options)[0]
        else:
            knots = lars_path_gram(target, curvature.matrix * rows, n_samples=rows, **options)[0]
    return np.asarray(np.unique(np.where(knots > 1e-9, knots, 0))[::-1] * spread)
