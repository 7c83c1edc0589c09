"""Setting up and fitting a scikit-learn estimator: its options, seeds, weights and calibration."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from statreg.core.arrays import Array
from statreg.core.errors import OptionError, UnsupportedError, did_you_mean, is_refit, listing
from statreg.core.parallel import cores
from statreg.models.learners.bart import Bart


def option_names(estimator: Any) -> Collection[str]:
    return Bart.OPTIONS if isinstance(estimator, Bart) else list(estimator.get_params())


def refuse_unknown(options: Collection[str], known: Collection[str], title: str) -> None:
    for name in options:
        if name not in known:
            hint = f"{did_you_mean(name, known)} It has {listing(known, 30)}."
            raise OptionError(f"This learner ({title}) has no option '{name}'.{hint}")


def configured(estimator: Any, options: Mapping[str, Any], seed: int, title: str) -> Any:
    """An unfitted copy with these options, and `seed` wherever it has none."""
    refuse_unknown(options, option_names(estimator), title)
    if isinstance(estimator, Bart):
        return replace(estimator, **{"random_state": seed, **options})
    from sklearn.base import clone

    estimator = clone(clone(estimator).set_params(**options))
    settings = estimator.get_params()
    unseeded = (name for name, value in settings.items() if name.split("__")[-1] == "random_state" and value is None)
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


def _weight_argument(estimator: Any, title: str) -> str:
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):
        return f"{steps[-1][0]}__{_weight_argument(steps[-1][1], title)}"
    inner = getattr(estimator, "regressor", None) or getattr(estimator, "estimator", None)
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if inner is None:
        raise UnsupportedError(f"This learner ({title}) takes no weights. Leave them out, or choose another learner.")
    return _weight_argument(inner, title)


def fitted(estimator: Any, columns: Array, response: Array, weights: Array | None, title: str, *, own: bool) -> Any:
    """`own` marks a short name's estimator, which may use every core while it fits."""
    options = {} if weights is None else {_weight_argument(estimator, title): weights}
    threaded = own and getattr(estimator, "n_jobs", 1) is None and not is_refit()
    if threaded:
        estimator.set_params(n_jobs=cores())
    result = estimator.fit(columns, response, **options)
    if threaded:
        # Threads would add up the trees' predictions in a changing order.
        estimator.set_params(n_jobs=None)
    return estimator if result is None else result


def calibrated(
    estimator: Any,
    method: str,
    splits: Sequence[tuple[Array, Array]],
    columns: Array,
    response: Array,
    weights: Array | None,
    title: str,
) -> Any:
    """Fitted to all rows, with a map to probabilities that is learnt from its held-out scores."""
    from sklearn.calibration import CalibratedClassifierCV

    if isinstance(estimator, Bart):
        raise UnsupportedError("BART's probabilities are posterior means, and are not calibrated further.")
    if weights is not None and _weight_argument(estimator, title) != "sample_weight":
        raise UnsupportedError("Calibration cannot pass weights into a pipeline. Put its steps in the formula.")
    wrapper = CalibratedClassifierCV(estimator, method=method, cv=splits, ensemble=False)
    # The splits list every row, and a saved model must not.
    return wrapper.fit(columns, response, sample_weight=weights).set_params(cv=None)
