"""Rows that lie far from the fit, or that move it: the Bonferroni test, DFFITS and DFBETAS."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array, Rows, sum_of_squares
from statreg.core.distributions import t_critical, t_p_value
from statreg.core.errors import OptionError, UnsupportedError, counted, did_you_mean, listing
from statreg.core.options import proportion, public
from statreg.core.protocols import require_parametric
from statreg.core.results import TestResult
from statreg.core.tabular import frame_of, labels
from statreg.core.training import WorkingProblem
from statreg.diagnostics.residuals import Residuals, residuals_to_test

MOST_DFBETAS = 100_000_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OutlierTest(TestResult):
    """`row` is the label of the furthest row. `outliers` lists every row past the cutoff, the furthest first."""

    row: Hashable
    outliers: pd.DataFrame


@public
def outlier_test(fit: Any, cutoff: float = 0.05) -> OutlierTest:
    """Test the largest studentized residual, with Bonferroni's correction, as `car::outlierTest` does."""
    residuals, columns = _with_influence(fit, "outlier_test()")
    student, df = columns["student_resid"], residuals.df - 1 if residuals.family == "gaussian" else np.inf
    size = np.fmax(np.abs(student), 0)
    count, worst = int(np.count_nonzero(~np.isnan(student))), int(size.argmax())
    if not count or residuals.df < 2:
        raise UnsupportedError("outlier_test() needs at least 2 residual degrees of freedom.")
    far = np.flatnonzero(size > t_critical(1 - proportion("cutoff", cutoff) / count, df))
    far = far[np.argsort(-size[far])]
    p_values, index = t_p_value(student[far], df), residuals.training.index
    table = {"student_resid": student[far], "unadjusted_p": p_values, "p_value": count * p_values}
    unadjusted = float(t_p_value(student[worst], df))
    furthest = index[far]
    past = f"{counted(len(far), 'row')} past the cutoff of {cutoff:g}" + f": {listing(furthest)}" * bool(len(far))
    return OutlierTest(
        name="Bonferroni outlier test",
        null="no row's mean is shifted from the model's",
        symbol="t" if np.isfinite(df) else "z",
        statistic=float(student[worst]),
        df=df if np.isfinite(df) else None,
        p_value=min(count * unadjusted, 1.0),
        details={"unadjusted_p": unadjusted},
        notes=(f"The furthest row is '{index[worst]}'. {past}.",),
        row=index[worst],
        outliers=frame_of(table, furthest),
    )


@public
def influence(fit: Any) -> pd.DataFrame:
    """For the rows used: `hat` (leverage), `cooks_d`, `dffits` and `student_resid`, as R gives them."""
    residuals, columns = _with_influence(fit, "influence()")
    dffits = _deletion_scores(residuals, columns) * np.sqrt(columns["hat"])
    table = {"hat": columns["hat"], "cooks_d": columns["cooks_d"], "dffits": dffits}
    return frame_of(table | {"student_resid": columns["student_resid"]}, residuals.training.index)


@public
def dfbetas(fit: Any, coefficients: str | Sequence[str] | None = None) -> pd.DataFrame:
    """How far each row moves each coefficient, in standard errors. Name `coefficients` to get only those."""
    residuals, columns = _with_influence(fit, "dfbetas()")
    known = list(require_parametric(residuals.fit, "dfbetas()").estimates.names)
    names = known if coefficients is None else [coefficients] if isinstance(coefficients, str) else list(coefficients)
    for name in (name for name in names if name not in known):
        raise OptionError(f"There is no coefficient '{name}'.{did_you_mean(str(name), known)}")
    if residuals.count * len(names) > MOST_DFBETAS:
        raise OptionError(
            f"{residuals.count:,} rows by {len(names):,} coefficients is past the limit of {MOST_DFBETAS:,} numbers. "
            "Name some in coefficients=."
        )
    pulls = unit_pulls(residuals, slice(None), np.array([known.index(name) for name in names], dtype=int))
    pulls *= _deletion_scores(residuals, columns)[:, None]
    return pd.DataFrame(pulls, residuals.training.index, labels(names), copy=False)


def coefficient_directions(working: WorkingProblem, chosen: Rows) -> tuple[Array, Array]:
    """For these coefficients, their rows of the inverse of X'WX over the conditioned columns, and its diagonal."""
    directions = working.conditioner.restore(working.bread)[chosen]
    return directions, working.conditioner.restore(directions.T)[chosen].diagonal()


def unit_pulls(residuals: Residuals, rows: Rows, chosen: Rows = slice(None)) -> Array:
    """Each coefficient's move, in standard errors, when one of these rows' scaled responses moves by one SD."""
    working = residuals.working
    assert working is not None
    directions, variances = coefficient_directions(working, chosen)
    directions, design = directions / np.sqrt(variances)[:, None], working.conditioned.take(rows)
    pulls = np.empty((design.rows, len(directions)))
    for part in design.chunks():
        pulls[part] = design.dense(part) @ directions.T
    if working.weights is not None:
        pulls *= np.sqrt(working.weights[rows, None])
    return pulls


def _with_influence(fit: Any, tool: str) -> tuple[Residuals, dict[str, Array]]:
    residuals = residuals_to_test(fit, tool)
    if residuals.influence is None:
        raise UnsupportedError(f"{tool} needs leverages, and this model ({residuals.fit.title}) gives none.")
    return residuals, residuals.influence


def _deletion_scores(residuals: Residuals, columns: dict[str, Array]) -> Array:
    """Each residual from a fit without its row, over that fit's SD. As in R, a GLM's are deviance residuals."""
    room = np.where(columns["hat"] < 1, 1 - columns["hat"], np.nan)
    scaled = columns["resid"] if residuals.is_generalised else residuals.pearson
    variances = (sum_of_squares(scaled) - scaled**2 / room) / (residuals.df - 1)
    return np.asarray(scaled / (room * np.sqrt(variances)))
