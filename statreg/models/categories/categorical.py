"""What models of a categorical response share: its coding, the likelihood's statistics, and a column a level."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.criteria import information_criteria
from statreg.core.design import Design
from statreg.core.errors import DataError, FitWarning, UnsupportedError, listing, warn
from statreg.core.estimates import Conditioner, Covariance, Estimates
from statreg.core.options import one_of, public
from statreg.core.protocols import Fit
from statreg.core.training import WorkingProblem
from statreg.formula.columns import as_factor
from statreg.formula.encoder import with_levels
from statreg.formula.values import Factor
from statreg.inference.prediction import linear_predictor
from statreg.models.parametric import named_estimates
from statreg.models.scored import ScoredFit
from statreg.models.spec import Prepared
from statreg.solvers.categories import LevelLikelihood
from statreg.solvers.least_squares import Solution
from statreg.solvers.newton import climbing_inverse, maximise
from statreg.tables.table import Facts

MOST_LEVELS = 200


def response_factor(prepared: Prepared, like: Fit | None) -> Factor:
    node = prepared.response_node
    factor = as_factor(prepared.frame.values[node.text]).without_unused()
    if not 2 <= len(factor.levels) <= MOST_LEVELS:
        hint = " For a measurement, use sr.lm or sr.rq." if len(factor.levels) > 2 else ""
        raise DataError(
            f"The response '{node.label}' has {len(factor.levels):,} distinct values in the rows used, and this model "
            f"takes 2 to {MOST_LEVELS}.{hint}"
        )
    if like is not None and factor.levels != like.response_levels:
        raise DataError(f"These rows lack a level of '{node.label}', so the coefficients would mean something else.")
    return factor


def likelihood_fields(
    prepared: Prepared,
    likelihood: LevelLikelihood,
    columns: Solution,
    basis: Array,
    names: tuple[str, ...],
    terms: Mapping[str, tuple[int, ...]],
) -> dict[str, Any]:
    """Maximise, and give the fields that every `CategoricalFit` has, but its spec and training.

    `basis` takes the likelihood's parameters to the named ones, with rows of NaN for those aliased in `columns`.
    """
    named_estimates(prepared.encoder, columns, Covariance(columns.bread, columns.conditioner), math.inf)
    total = float(likelihood.weights.sum())
    best = maximise(likelihood.derivatives, likelihood.start(), total)
    kept, unbounded = np.flatnonzero(~np.isnan(basis).any(axis=1)), None
    if best.drift is not None:
        # A drifting estimate moves on the scale of what one row says of it; the others have come to rest.
        typical = basis @ climbing_inverse(likelihood.derivatives(likelihood.start()).information / total)
        infinite = np.abs(basis @ best.drift) > 1e-4 * np.sqrt(np.abs((typical * basis).sum(axis=1)))
        if infinite.any():
            unbounded = np.eye(len(names))[:, infinite]
            warn(
                f"Separation: some rows' level is predicted exactly, so the estimates of "
                f"{listing(np.array(names)[infinite])} are not finite. Merge rare levels, or drop the term.",
                FitWarning,
            )
    conditioner = Conditioner(len(names), kept, None, basis[kept])
    covariance = Covariance(best.covariance, conditioner, unbounded=unbounded)
    counts = np.bincount(likelihood.codes, likelihood.weights)
    statistics = {
        "log_lik": best.value,
        **information_criteria(best.value, len(kept), total),
        "deviance": -2 * best.value,
        **({"null_deviance": float(-2 * counts @ np.log(counts / total))} if prepared.offset is None else {}),
        "df_resid": total - len(kept),
    }
    return {
        "encoder": prepared.encoder,
        "counts": prepared.frame.counts,
        "statistics": statistics,
        "estimates": Estimates(names, basis @ best.position, covariance, math.inf, terms),
        "column_null_space": columns.null_space,
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoricalFit(ScoredFit):
    """Its training response holds codes into `response_levels`. `column_null_space` is the design's, for predicting."""

    response_levels: tuple[str, ...]
    column_null_space: Array | None

    @abstractmethod
    def chances(self, design: Design, offset: Array | None) -> Array:
        """A row for each row of the design, and a column for each level."""

    @abstractmethod
    def chance_gradients(self, design: Design, offset: Array | None, total: Callable[[Array], Array]) -> Array:
        """Levels × groups × coefficients. `total(v)` gives each group's sum of v times the design's rows."""

    @abstractmethod
    def likelihood_at_estimates(self) -> LevelLikelihood:
        """On the training rows, with the unaliased estimates as its parameters."""

    @property
    def outcome(self) -> str:
        return "categories"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset()

    @property
    def nobs(self) -> int:
        """As in R, weights count repeats of a row."""
        return round(self.df_resid + int(np.count_nonzero(~np.isnan(self.estimates.values))))

    def facts(self) -> Facts:
        return (("Levels", listing(self.response_levels, 12)),)

    def observed_values(self, data: pd.DataFrame) -> Array:
        node = self.encoder.terms.response
        assert node is not None
        found = with_levels(node, self.encoder.scope(data).factor(node), self.response_levels, lenient=True)
        return found.lookup(np.arange(len(self.response_levels)))

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        rows, names = self.encode(data, lenient=lenient), self.encoder.names
        blank = Estimates(names, np.zeros(len(names)), self.estimates.covariance, math.inf, {}, self.column_null_space)
        chances = self.chances(rows.design, rows.offset)
        chances[np.isnan(linear_predictor(blank, rows, lenient=lenient))] = np.nan
        return chances

    @public
    def predict(  # type: ignore[override]
        self, new: Any = None, *, type: str = "probabilities", interval: str | None = None, level: float = 0.95
    ) -> pd.Series | pd.DataFrame:
        """A column of probabilities for each level or, with `type="class"`, each row's likeliest level."""
        one_of("type", type, ["probabilities", "class"])
        if interval is not None:
            raise UnsupportedError(f"This model ({self.title}) has no intervals for predictions. Use sr.emmeans.")
        frame = self.new_frame(new)
        chances = self.predict_values(frame)
        if type == "probabilities":
            return pd.DataFrame(chances, frame.index, list(self.response_levels))
        codes = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        return pd.Series(pd.Categorical.from_codes(codes, self.response_levels), frame.index, name="estimate")

    @property
    def fitted(self) -> pd.DataFrame:
        """A column of probabilities for each level."""
        rows = self.rows("fitted")
        return pd.DataFrame(rows.fitted, rows.index, list(self.response_levels), copy=True)

    @public
    def residuals(self, type: str = "response") -> pd.DataFrame:
        """For each level, 1 or 0 less its fitted probability."""
        one_of("type", type, ["response"])
        return np.equal.outer(self.rows("residuals()").response, np.arange(len(self.response_levels))) - self.fitted

    @public
    def augment(self) -> pd.DataFrame:
        """For the rows used: the likeliest level, and each level's probability."""
        fitted = self.fitted
        return pd.concat([fitted.idxmax(axis=1).rename("fitted"), fitted.add_prefix("probability_")], axis=1)

    def score_problem(self) -> WorkingProblem:
        likelihood, own = self.likelihood_at_estimates(), self.estimates.covariance
        own, size = own.model or own, len(likelihood.codes)
        scores = np.zeros((len(self.estimates.names), size))
        scores[own.conditioner.kept] = likelihood.scores(self.estimates.values[own.conditioner.kept])
        return WorkingProblem(
            Design.from_columns(scores, size), likelihood.weights, np.ones(size), own.conditioner, own.inner,
            len(own.inner), 1.0, least_squares=False,
        )  # fmt: skip


def row_weights(weights: Array | None, rows: int) -> Array:
    return np.ones(rows) if weights is None else weights
