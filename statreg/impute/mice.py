"""Multiple imputation by chained equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statreg.core.errors import OptionError
from statreg.core.options import public, whole_number
from statreg.impute.imputed import Imputed, impute
from statreg.impute.options import Imputer, by_column, column_list, limits, method_named, texts
from statreg.impute.plan import indicator_name
from statreg.io.frames import as_frame


@public
def mice(
    data: Any,
    *,
    m: int = 20,
    iterations: int = 10,
    model: str | None = None,
    family: str | None = None,
    link: str | None = None,
    method: str | Mapping[str, str | None] | None = None,
    formulas: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    derived: Mapping[str, str] | None = None,
    indicators: bool | Sequence[str] = False,
    exclude: Sequence[str] = (),
    donors: int = 5,
    seed: int | None = 0,
    n_jobs: Any = None,
) -> Imputed:
    """Impute a table's gaps `m` times. Any model takes the result in place of the data, and pools its fits.

    `model` is the `lm` or `glm` formula to be fitted, with its `family` and `link`. Give it when that has an
    interaction or a curve. `method` is one name, or a dict by column: "pmm" (matching among `donors` rows), "normal",
    "stochastic", "logistic", "multinomial", "ordinal", "forest" or "none". `formulas` gives a column its own
    predictors, `bounds` its (low, high), and `derived` the expression that computes it. `indicators` adds a
    `<column>_missing` for all incomplete columns or those listed. Columns in `exclude` are neither read nor imputed.
    `n_jobs` is a number of threads or a Dask client; by default, large tables use every core. It does not change
    the result.
    """
    frame = as_frame(data)
    columns = frame.columns.tolist()
    derived = texts("derived", by_column("derived", derived, None, '{"bmi": "weight / height^2"}'))
    by_name = isinstance(method, Mapping)
    if not by_name and method is not None and method_named(method) == "none":
        raise OptionError('method="none" would impute nothing. Give it for single columns, in a dict.')
    marked = frame.columns[frame.isna().any()].tolist() if indicators is True else indicators or ()
    for name in (marked := column_list("indicators", marked, columns)):
        if indicator_name(name) in columns:
            raise OptionError(f"The indicator '{indicator_name(name)}' would replace a column. Rename that column.")
    imputer = Imputer(
        m=whole_number("m", m, 1, 10_000),
        iterations=whole_number("iterations", iterations, 1, 100_000),
        seed=int(np.random.default_rng().integers(2**31)) if seed is None else whole_number("seed", seed, 0),
        model=model,
        family=family,
        link=link,
        method=None if by_name or method is None else method_named(method),
        methods={
            n: method_named(own) for n, own in by_column("method", method if by_name else None, columns, "").items()
        },
        formulas=texts("formulas", by_column("formulas", formulas, columns, '{"x": "y + z"}')),
        bounds={n: limits(n, pair) for n, pair in by_column("bounds", bounds, columns, '{"x": (0, None)}').items()},
        derived=derived,
        indicators=marked,
        exclude=column_list("exclude", exclude, columns),
        donors=whole_number("donors", donors),
    )
    return impute(frame, imputer, n_jobs)
