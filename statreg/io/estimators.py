"""scikit-learn objects as bytes, through skops and never pickle."""

import inspect
import io
import warnings
import zipfile
from functools import cache
from typing import Any

from statreg.core.errors import UnsupportedError, listing, warn
from statreg.core.options import optional_import
from statreg.io.archive import refuse_oversized

# Holders of fitted numbers that skops does not trust unasked. None calls anything that a file could name.
_TRUSTED = (
    "numpy.dtype",
    "sklearn._loss.",
    "sklearn.calibration._",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.model_selection._split.",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.Tree",
)


def estimator_to_bytes(estimator: Any) -> bytes:
    """Refuses now whatever could not be loaded later."""
    skops = optional_import("skops.io", "skops", "Saving a scikit-learn estimator")
    try:
        content: bytes = skops.dumps(estimator)
    except Exception as error:
        raise UnsupportedError(f"This {type(estimator).__name__} cannot be saved without pickle: {error}") from None
    _types_to_trust(skops, content)
    return content


def estimator_from_bytes(content: bytes) -> Any:
    skops = optional_import("skops.io", "skops", "Loading a scikit-learn estimator")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        refuse_oversized(archive, len(content), "The estimator")
    from sklearn.exceptions import InconsistentVersionWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator = skops.loads(content, trusted=_types_to_trust(skops, content))
    for message in [w.message for w in caught if isinstance(w.message, InconsistentVersionWarning)][:1]:
        warn(
            f"The estimator was saved by scikit-learn {message.original_sklearn_version}, and this is "
            f"{message.current_sklearn_version}. Check its predictions, or fit it again."
        )
    _add_newer_options(estimator, set())
    return estimator


def _add_newer_options(value: Any, seen: set[int]) -> None:
    """An option that scikit-learn has added since the save gets its default, or the estimator could not be printed."""
    is_estimator = hasattr(type(value), "get_params")
    if id(value) in seen or not (is_estimator or isinstance(value, list | tuple)):
        return
    seen.add(id(value))
    for name, default in _defaults(value.__class__) if is_estimator else ():
        if not hasattr(value, name):
            setattr(value, name, default)
    for part in list(vars(value).values()) if is_estimator else value:
        _add_newer_options(part, seen)


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    parameters = inspect.signature(kind).parameters.values()
    return [(option.name, option.default) for option in parameters if option.default is not option.empty]


def _types_to_trust(skops: Any, content: bytes) -> list[str]:
    types: list[str] = skops.get_untrusted_types(data=content)
    if foreign := [name for name in types if not name.startswith(_TRUSTED)]:
        raise UnsupportedError(
            f"The estimator holds {listing(foreign)}, which loading would have to import and run. A saved model "
            "may hold only scikit-learn's own estimators."
        )
    return types
