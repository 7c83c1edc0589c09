"""The elastic net on a quadratic, solved exactly by an active-set method.

With the signs of the coefficients given, the minimum is one linear solve (Lee, Battle, Raina and Ng 2007). Along a
path the signs rarely change, so most penalties cost one solve, however collinear the columns are. Coordinate descent
slows with collinearity, and stops short of the minimum.
"""

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FitError
from statreg.core.foreign import foreign
from statreg.solvers.standardised import DAMPING, Curvature, GramCurvature, RowCurvature, Standardised, curvature_from

# Up to this many columns, Python's overhead outweighs the solves, so a path's penalties are tried all at once.
FEW_COLUMNS = 24


def minimise(
    curvature: Curvature, target: Array, l1: float, l2: float, start: Array, slack: float, size: float = 1.0
) -> Array:
    """The minimum of b'Gb / 2 − target'b + l1 |b|₁ + l2 |b|² / 2, to a gradient error of `slack`.

    `size` is that of G's diagonal, which sets the rounding error of a gradient.
    """
    b = start
    pull = target - curvature.times(b)
    for _ in range(100 + 10 * len(b)):
        signs = np.sign(b)
        entering = (np.abs(pull) > l1 + slack) & (signs == 0)
        residual = pull - l2 * b - l1 * signs
        residual[signs == 0] = 0
        if entering.any():
            signs[entering] = np.sign(pull[entering])
            residual[entering] = pull[entering] - l1 * signs[entering]
        elif np.abs(residual).max(initial=0) <= slack + 1e-14 * size * np.abs(b).sum():
            return b
        b = _descend(curvature, b, signs, residual, l1, l2)
        pull = target - curvature.times(b)
    raise FitError("The penalised fit did not converge. Raise the penalty, or centre columns that are multiplied.")


def _descend(curvature: Curvature, b: Array, signs: Array, residual: Array, l1: float, l2: float) -> Array:
    """Go towards the minimum for these signs, and leave at zero each coefficient that would cross it."""
    b = b.copy()
    while len(active := signs.nonzero()[0]):
        step = curvature.solve(active, l2, residual[active])
        here = b[active]
        crossing = (here + step) * signs[active] < 0
        if not l1 or not crossing.any():
            b[active] += step
            break
        if (backwards := crossing & (here == 0)).any():
            signs[active[backwards]] = 0
            continue
        # Stopping at the first crossing always descends. Stopping them all at once usually does, and saves solves.
        move = np.zeros(len(b))
        move[active] = np.where(crossing, -here, step)
        bend = curvature.times(move) + l2 * move
        fractions = -here[crossing] / step[crossing]
        first = fractions.min()
        if move @ (residual - bend / 2) > (first - first**2 / 2) * (step @ residual[active]):
            b += move
            residual = residual - bend
        else:
            b[active] += first * step
            b[active[crossing][fractions <= first]] = 0
            residual = residual * (1 - first)
        signs[active[crossing & (b[active] == 0)]] = 0
    return b


def extrapolated(latest: Array, before: Array, penalties: Array, step: int) -> Array:
    """A start for the penalty at `step`, from the two solutions before it. No coefficient changes sign."""
    if step < 2 or penalties[step - 1] == penalties[step - 2]:
        return latest
    rate = (penalties[step] - penalties[step - 1]) / (penalties[step - 1] - penalties[step - 2])
    guess = latest + min(rate, 1.0) * (latest - before)
    return np.where(guess * latest > 0, guess, 0.0)


def elastic_net_path(problem: Standardised, penalties: Array, l1_ratio: float) -> Array:
    """Standardised coefficients, a row for each of the descending penalties."""
    curvature, target = problem.curvature, problem.target
    if not l1_ratio:
        values, vectors = curvature.spectrum()
        return np.asarray((target @ vectors / (values + penalties[:, None])) @ vectors.T)
    path = np.zeros((len(penalties), len(target)))
    # Without an intercept the columns keep their means, which may dwarf their unit spread.
    size = max(curvature.largest(), 1.0)
    slack = 1e-12 * np.sqrt(abs(problem.variance) * size)
    pull = target
    solved = np.zeros(len(penalties), dtype=bool)
    if isinstance(curvature, GramCurvature) and 0 < len(target) <= FEW_COLUMNS and size < 2:
        solved = _guess_signs(curvature.matrix, target, penalties * l1_ratio, penalties * (1 - l1_ratio), slack, path)
    for step in np.flatnonzero(~solved).tolist():
        penalty = float(penalties[step])
        l1, l2 = penalty * l1_ratio, penalty * (1 - l1_ratio)
        b = extrapolated(path[step - 1], path[max(step - 2, 0)], penalties, step)
        if isinstance(curvature, RowCurvature):
            # The strong rule (Tibshirani and others 2012) guesses which columns can enter.
            likely = np.abs(pull) > 2 * l1 - penalties[max(step - 1, 0)] * l1_ratio
            path[step], pull = _minimise_screened(curvature, target, l1, l2, b, slack, likely | (b != 0))
        else:
            path[step] = minimise(curvature, target, l1, l2, b, slack, size)
    return path


def _guess_signs(matrix: Array, target: Array, l1: Array, l2: Array, slack: float, path: Array) -> Array:
    """Solve for guessed signs and mend the guess, a few times. Fills `path`, and says which rows are minima."""
    solved, identity = np.zeros(len(l1), dtype=bool), np.eye(len(target))
    rows = np.arange(len(l1))
    signs = np.sign(target) * (np.abs(target) > l1[:, None] + slack)
    for _ in range(8):
        active, lasso, ridge = signs != 0, l1[rows, None], l2[rows, None]
        diagonals = np.where(active, ridge + DAMPING / 1000, 1)[:, None] * identity
        systems = matrix * (active[:, None] & active[..., None]) + diagonals
        try:
            b = np.linalg.solve(systems, (active * (target - lasso * signs))[..., None])[..., 0]
        except np.linalg.LinAlgError:
            break
        pull = target - b @ matrix - ridge * b
        mended = np.where(active, signs * (b * signs > 0), np.sign(pull) * (np.abs(pull) > lasso + slack))
        settled = (mended == signs).all(axis=1)
        exact = settled & (np.abs(active * (pull - lasso * signs)) <= slack).all(axis=1)
        path[rows[exact]], solved[rows[exact]] = b[exact], True
        rows, signs = rows[~settled], mended[~settled]
        if not len(rows):
            break
    return solved


def _minimise_screened(
    curvature: RowCurvature, target: Array, l1: float, l2: float, start: Array, slack: float, working: Array
) -> tuple[Array, Array]:
    """Solve on the working columns, and add any other that should enter. Gives the gradient's negative too."""
    b = start.copy()
    while True:
        b[working] = minimise(curvature_from(curvature.root[working]), target[working], l1, l2, b[working], slack)
        pull = target - curvature.times(b)
        missed = (np.abs(pull) > l1 + slack) & ~working
        if not missed.any():
            return b, pull
        working = working | missed


def lars_knots(problem: Standardised, rows: int) -> Array:
    """The lasso penalties at which a column enters or leaves, by least angle regression."""
    from sklearn.linear_model import lars_path, lars_path_gram

    # scikit-learn's tolerances are absolute, so the response is given unit variance.
    spread, curvature = np.sqrt(problem.variance), problem.curvature
    options = {"method": "lasso", "max_iter": 8 * min(rows, len(problem.target))}
    with foreign("Least angle regression", ignore=(Warning,)):
        if isinstance(curvature, RowCurvature):
            columns = curvature.root.T * np.sqrt(rows)
            knots = lars_path(columns, np.linalg.lstsq(columns.T, problem.target * rows / spread)[0], **options)[0]
        else:
            knots = lars_path_gram(problem.target * rows / spread, curvature.matrix * rows, n_samples=rows, **options)[
                0
            ]
    return np.asarray(np.unique(np.where(knots > 1e-9, knots, 0))[::-1] * spread)
