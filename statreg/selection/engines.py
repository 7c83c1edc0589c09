"""The quickest way to fit submodels that gives what plain refitting would."""

from statreg.core.protocols import is_plain
from statreg.selection.candidates import Candidates, coding_is_stable
from statreg.selection.columns import Columns
from statreg.selection.generalised import GeneralisedSubmodels
from statreg.selection.linear import LinearSubmodels
from statreg.selection.sample import Sample
from statreg.selection.submodels import RefittedSubmodels, Submodels
from statreg.solvers.likelihood import likelihood_of


def submodels(sample: Sample, candidates: Candidates, *, tests: bool = False) -> Submodels:
    """`tests` says that p-values are wanted, which must follow the fit's own covariance."""
    fit = sample.fit
    if coding_is_stable(fit.encoder) and (not tests or sample.recipe.covariance.is_default):
        if linear := linear_submodels(sample, candidates):
            return linear
        if (likelihood := likelihood_of(fit)) is not None:
            return GeneralisedSubmodels(sample, candidates, Columns.of(fit, candidates), likelihood=likelihood)
    return RefittedSubmodels(sample, candidates)


def linear_submodels(sample: Sample, candidates: Candidates) -> LinearSubmodels | None:
    """None unless the fit is plain least squares, and conditioned well enough for cross-products."""
    fit = sample.fit
    if not is_plain(fit) or not fit.is_least_squares or not fit.training.design.width:
        return None
    linear = LinearSubmodels(sample, candidates, Columns.of(fit, candidates))
    return linear if linear.is_accurate(fit.training.working.parameters) else None
