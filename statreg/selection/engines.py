"""The quickest way to fit submodels that gives what plain refitting would."""

from statreg.core.protocols import is_plain
from statreg.selection.candidates import Candidates, coding_is_stable
from statreg.selection.columns import Columns, ColumnSubmodels
from statreg.selection.generalised import GeneralisedSubmodels
from statreg.selection.linear import LinearSubmodels
from statreg.selection.sample import Sample
from statreg.selection.submodels import RefittedSubmodels, Submodels
from statreg.solvers.likelihood import likelihood_of


def submodels(sample: Sample, candidates: Candidates, *, tests: bool = False) -> Submodels:
    """`tests` says that p-values are wanted, which must follow the fit's own covariance."""
    suits = coding_is_stable(sample.fit.encoder) and (not tests or sample.recipe.covariance.is_default)
    return (column_submodels(sample, candidates) if suits else None) or RefittedSubmodels(sample, candidates)


def column_submodels(sample: Sample, candidates: Candidates) -> ColumnSubmodels | None:
    """None unless the fit is a GLM, or least squares that is conditioned well enough for cross-products."""
    fit = sample.fit
    if is_plain(fit) and fit.is_least_squares and fit.training.design.width:
        linear = LinearSubmodels(sample, candidates, Columns.of(fit, candidates))
        if linear.is_accurate(fit.training.working.parameters):
            return linear
    if (likelihood := likelihood_of(fit)) is None:
        return None
    return GeneralisedSubmodels(sample, candidates, Columns.of(fit, candidates), likelihood=likelihood)
