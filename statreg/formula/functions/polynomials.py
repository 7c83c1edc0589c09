"""R's `poly`: orthogonal and raw polynomials."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import FormulaError
from statreg.core.memory import require_columns
from statreg.core.options import whole_number
from statreg.formula.functions.splines import basis_matrix
from statreg.formula.learning import moments, over_rows, present
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.terms import MAX_COLUMNS
from statreg.formula.values import Matrix, Value, is_column, number_column


@function("poly", "polym")
def poly(site: CallSite, *arguments: Value, degree: Value = 1, raw: bool = False, x: Value = None) -> Value:
    """Orthogonal or raw polynomials. With several columns, all products up to that total degree."""
    given = [*arguments] if x is None else [x, *arguments]
    if len(given) == 2 and not is_column(given[1]):
        given, degree = given[:1], given[1]
    columns = [c for value in given for c in (value.values.T if isinstance(value, Matrix) else [number_column(value)])]
    order = whole_number("The degree", degree, 1, 100)
    if not columns or math.comb(len(columns) + order, order) > MAX_COLUMNS:
        raise FormulaError(f"it needs a column, and may give at most {MAX_COLUMNS:,}.")
    require_columns(site.scope.rows, math.comb(len(columns) + order, order) - 1)
    bases = [
        np.array([column**k for k in range(1, order + 1)]).T if raw else _orthogonal(site, column, order, str(i))
        for i, column in enumerate(columns)
    ]
    if len(bases) == 1:
        return Matrix.numbered(bases[0])
    # Each multiset of columns is one product. R lists them with the first column's power varying fastest.
    choices = (c for k in range(1, order + 1) for c in itertools.combinations_with_replacement(range(len(bases)), k))
    powers = sorted((tuple(map(choice.count, range(len(bases)))) for choice in choices), key=lambda p: p[::-1])
    products = [math.prod(basis[:, k - 1] for basis, k in zip(bases, power, strict=True) if k) for power in powers]
    return Matrix(np.array(products).T, tuple(".".join(map(str, power)) for power in powers))


def _orthogonal(site: CallSite, x: Array, degree: int, part: str) -> Array:
    from formulaic.transforms import poly as orthogonal_polynomials

    def learn() -> dict[str, Any]:
        seen, whole = present(x), moments(x)

        def some_values() -> Array:
            return (few if len(few := np.unique(seen[:1000])) > degree else np.unique(seen))[: degree + 1]

        if (distinct := len(over_rows(some_values, np.union1d))) <= degree:
            raise FormulaError(f"the degree must be less than the number of distinct values, which is {distinct}.")
        # Standardising changes no result, and keeps high powers of large values in range.
        spread = math.sqrt(whole.variance(0))
        return {"middle": whole.mean, "spread": spread, "recurrence": _recurrence((seen - whole.mean) / spread, degree)}

    learnt = site.learn(learn, part, merges=True)
    state = {key: dict(enumerate(values)) for key, values in learnt["recurrence"].items()}
    standard = (x - learnt["middle"]) / learnt["spread"]
    return basis_matrix(standard, degree, lambda some: orthogonal_polynomials(some, degree, _state=state)).values


def _recurrence(x: Array, degree: int) -> dict[str, list[float]]:
    """Stieltjes' three-term recurrence, which needs two sums for each degree."""
    alpha: list[float] = []
    norms: list[float] = []
    before, now = np.zeros(len(x)), np.ones(len(x))
    for k in range(degree + 1):
        norm, moment = over_rows(partial(lambda squares: np.array([squares.sum(), (x * squares).sum()]), now**2))
        alpha.append(float(moment / norm))
        norms.append(float(norm))
        before, now = now, (x - alpha[k]) * now - norm / norms[k - 1] * before
    return {"alpha": alpha[:degree], "norms2": norms}
