"""Bayesian additive regression trees (Chipman, George and McCulloch 2010), sampled by stochtree."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.core.options import optional_import, proportion, whole_number
from statreg.core.parallel import spans


def _stochtree() -> Any:
    return optional_import("stochtree", "bart", "BART")


def _for_stochtree(columns: Array) -> Array:
    """It cannot write a model of one column as JSON. Two copies of that column give the same trees."""
    return np.ascontiguousarray(np.repeat(columns, 2, axis=1) if columns.shape[1] == 1 else columns)


@dataclass(frozen=True, kw_only=True)
class Bart:
    """Acts as a scikit-learn estimator, but is plain data: `posterior` is stochtree's JSON.

    A node at depth d splits with prior probability `alpha × (1 + d) ^ −beta`.
    """

    trees: int = 100
    draws: int = 200
    burn_in: int = 100
    alpha: float = 0.95
    beta: float = 2.0
    min_samples_leaf: int = 5
    random_state: int = 0
    binary: bool = False
    posterior: str = field(default="", repr=False)

    OPTIONS = ("trees", "draws", "burn_in", "alpha", "beta", "min_samples_leaf", "random_state")

    def __post_init__(self) -> None:
        for name, least in (("trees", 1), ("draws", 2), ("burn_in", 0), ("min_samples_leaf", 1)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        proportion("alpha", self.alpha)

    def fit(self, columns: Array, response: Array, sample_weight: Array | None = None) -> Self:
        stochtree = _stochtree()
        if self.binary and (response.max() > 1 or sample_weight is not None):
            raise UnsupportedError('BART takes two classes at most, and those without weights. Use "boosting".')
        model = stochtree.BARTModel()
        model.sample(
            _for_stochtree(columns),
            response.astype(float),
            observation_weights=sample_weight,
            num_burnin=self.burn_in,
            num_mcmc=self.draws,
            general_params={
                "random_seed": self.random_state % 2**31,
                "outcome_model": stochtree.OutcomeModel("binary" if self.binary else "continuous"),
                **({"sample_sigma2_global": False} if self.binary else {}),
            },
            mean_forest_params={
                "num_trees": self.trees,
                "alpha": self.alpha,
                "beta": self.beta,
                "min_samples_leaf": self.min_samples_leaf,
            },
        )
        result = replace(self, posterior=model.to_json())
        # Reading the JSON back would take longer than sampling did.
        vars(result)["model"] = model
        return result

    @cached_property
    def model(self) -> Any:
        """stochtree's own `BARTModel`."""
        model = _stochtree().BARTModel()
        model.from_json(self.posterior)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def predict(self, columns: Array) -> Array:
        """The posterior mean."""
        options = {"type": "mean", "terms": "y_hat", "scale": "probability" if self.binary else "linear"}
        chunks = (_for_stochtree(columns[rows]) for rows in spans(len(columns), 20_000))
        return np.concatenate([np.ravel(self.model.predict(chunk, **options)) for chunk in chunks])

    @property
    def classes_(self) -> Array:
        return np.arange(2)

    def predict_proba(self, columns: Array) -> Array:
        chances = self.predict(columns)
        return np.column_stack([1 - chances, chances])
