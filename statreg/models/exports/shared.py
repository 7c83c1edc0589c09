"""What exports to statsmodels and linearmodels share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from statreg.core.arrays import minus
from statreg.core.errors import UnsupportedError
from statreg.models.fit import ModelFit
from statreg.models.parametric import ParametricFit


def design_frame(fit: ParametricFit) -> pd.DataFrame:
    """The estimated columns of the design. Aliased ones are left out: statsmodels would split their effect."""
    training = fit.rows("Exporting a fit")
    kept = np.flatnonzero(~np.isnan(fit.estimates.values))
    return pd.DataFrame(training.design.select(kept).dense(), training.index, [fit.estimates.names[j] for j in kept])


def response_series(fit: ModelFit, purpose: str) -> pd.Series:
    """Less any offset."""
    rows, node = fit.rows(purpose), fit.encoder.terms.response
    assert node is not None
    return pd.Series(minus(rows.response, rows.offset), rows.index, name=node.label, copy=True)


@contextmanager
def library_call(library: str) -> Iterator[None]:
    """The fit has already warned in its own words, and a refusal becomes one of our errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except Exception as error:
            raise UnsupportedError(f"{library} cannot fit this model: {error}") from error
