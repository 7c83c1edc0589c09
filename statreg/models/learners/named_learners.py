"""The learners that have short names, with defaults that suit the size of the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from statreg.core.errors import OptionError, did_you_mean, listing
from statreg.models.learners.bart import Bart


@dataclass(frozen=True)
class Problem:
    """`spread` is the sum of the columns' variances after any scaling: half the mean squared distance between rows."""

    classifies: bool = False
    rows: int = 100
    spread: float = 1.0

    @property
    def gamma(self) -> float:
        """A radial kernel as wide as the typical distance, but narrower in few dimensions, where rows lie densely."""
        return 0.5 / self.spread * (1 + 6 / max(self.spread, 1) ** 2)


@dataclass(frozen=True)
class NamedLearner:
    """A `scaled` learner gets standardised numeric columns and response.

    A `coarse` one splits in single precision, and gets them only where it could not tell their values apart.
    """

    title: str
    build: Callable[[Problem], Any]
    scaled: bool = False
    coarse: bool = False
    classifies: bool = True
    most_rows: int | None = None


def _forest(problem: Problem, **options: Any) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    # Leaves of one row would make a class's probability 0 or 1 in every tree.
    if problem.classifies:
        return RandomForestClassifier(200, min_samples_split=10, **options)
    return RandomForestRegressor(200, min_samples_split=5, **options)


def _random_forest(problem: Problem) -> Any:
    return _forest(problem, max_features="sqrt" if problem.classifies else 1 / 3)


def _bagging(problem: Problem) -> Any:
    """Bagged trees are a forest that weighs every column at every split."""
    return _forest(problem, max_features=1.0)


def _boosting(problem: Problem) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if problem.classifies else HistGradientBoostingRegressor
    # scikit-learn stops early above 10,000 rows. Below, few small trees keep it from fitting the noise.
    if problem.rows > 10_000:
        return kind(max_iter=500)
    return kind(
        learning_rate=0.05,
        max_iter=(100 if problem.rows < 500 else 250) // (2 if problem.classifies else 1),
        max_leaf_nodes=4 if problem.classifies and problem.rows < 2000 else 8,
        min_samples_leaf=int(np.clip(problem.rows // 15, 2, 20)),
        l2_regularization=1.0,
    )


def _kernel_ridge(problem: Problem) -> Any:
    from sklearn.kernel_ridge import KernelRidge

    return KernelRidge(alpha=0.3, kernel="rbf", gamma=problem.gamma)


def _support_vectors(problem: Problem) -> Any:
    from sklearn.svm import SVC, SVR

    return (SVC if problem.classifies else SVR)(gamma=problem.gamma, C=2.0)


def _gaussian_process(problem: Problem) -> Any:
    from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels

    width = float(np.sqrt(problem.spread))
    signal = kernels.ConstantKernel(1.0, (1e-3, 1e3)) * kernels.RBF(width, (width / 1e3, width * 1e3))
    if problem.classifies:
        return GaussianProcessClassifier(signal)
    # Without a noise term the process would pass through every row.
    return GaussianProcessRegressor(signal + kernels.WhiteKernel(0.3, (1e-6, 10)))


def _neural_network(problem: Problem) -> Any:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    kind = MLPClassifier if problem.classifies else MLPRegressor
    if problem.rows > 5000:
        return kind(hidden_layer_sizes=(64, 32), alpha=0.01, learning_rate_init=0.003, early_stopping=True)
    # Too few rows to spare any for early stopping, so weight decay does that job.
    return kind(
        hidden_layer_sizes=(32,), alpha=float(np.clip(0.3 * problem.spread, 0.3, 30)), solver="lbfgs", max_iter=500
    )


NAMED = {
    "random_forest": NamedLearner("Random forest", _random_forest, coarse=True),
    "bagging": NamedLearner("Bagged trees", _bagging, coarse=True),
    "boosting": NamedLearner("Gradient boosting", _boosting),
    "kernel_ridge": NamedLearner("Kernel ridge", _kernel_ridge, scaled=True, classifies=False, most_rows=20_000),
    "svr": NamedLearner("Support-vector regression", _support_vectors, True, classifies=False, most_rows=100_000),
    "svm": NamedLearner("Support-vector machine", _support_vectors, scaled=True, most_rows=100_000),
    "gaussian_process": NamedLearner("Gaussian process", _gaussian_process, scaled=True, most_rows=5000),
    "neural_network": NamedLearner("Neural network", _neural_network, scaled=True),
    "bart": NamedLearner("BART", lambda problem: Bart(binary=problem.classifies)),
}
_OTHER_NAMES = {"forest": "random_forest", "gradient_boosting": "boosting", "mlp": "neural_network"}


def canonical_name(name: str) -> str:
    spelt = name.lower().replace(" ", "_").replace("-", "_")
    spelt = _OTHER_NAMES.get(spelt, spelt)
    if spelt not in NAMED:
        raise OptionError(
            f"There is no learner '{name}'.{did_you_mean(spelt, NAMED)} Use one of {listing(NAMED, 20)}, or pass a "
            "scikit-learn estimator."
        )
    return spelt
