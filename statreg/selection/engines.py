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
    fit = sample.fit
    if coding_is_stable(fit.encoder) and (not tests or sample.recipe.covariance.is_default):
        return column_submodels(sample, candidates) or RefittedSubmodels(sample, candidates)
    return RefittedSubmodels(sample, candidates)


def column_submodels(sample: Sample, candidates: Candidates) -> ColumnSubmodels | None:
    """None unless the fit's own design serves for its submodels."""
    if (linear := linear_submodels(sample, candidates)) or (likelihood := likelihood_of(sample.fit)) is None:
        return linear
    return GeneralisedSubmodels(sample, candidates, Columns.of(sample.fit, candidates), likelihood=likelihood)


def linear_submodels(sample: Sample, candidates: Candidates) -> LinearSubmodels | None:
    """None unless the fit is plain least squares, and conditioned well enough for cross-products."""
    fit = sample.fit
    if not is_plain(fit) or not fit.is_least_squares or not fit.training.design.width:
        return None
    linear = LinearSubmodels(sample, candidates, Columns.of(fit, candidates))
    return linear if linear.is_accurate(fit.training.working.parameters) else None
