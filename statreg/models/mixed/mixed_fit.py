"""A fitted linear mixed model."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import UnsupportedError
from statreg.core.estimates import Estimates
from statreg.core.numbers import format_number
from statreg.core.options import one_of, public
from statreg.formula.encoder import Encoder
from statreg.models.groups import Grouping
from statreg.models.parametric import ParametricFit
from statreg.tables.table import Facts, Table


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedEstimates(Estimates):
    """`covariance_slopes` say how the covariance moves with the variances, along directions of unit uncertainty."""

    covariance_slopes: Array
    sigma_df: float

    @classmethod
    def of(cls, estimates: Estimates, covariance_slopes: Array, sigma_df: float) -> Self:
        own = cls(
            estimates.names, estimates.values, estimates.covariance, sigma_df, estimates.terms, estimates.null_space,
            covariance_slopes=covariance_slopes, sigma_df=sigma_df,
        )  # fmt: skip
        return replace(own, df=own.df_of(np.eye(len(own.names))))

    def df_of(self, combinations: Array) -> Array:
        """Satterthwaite's: twice a variance's square over that variance's own variance."""
        covariance = self.covariance.model or self.covariance
        rows = covariance.conditioner.apply_to_rows(combinations)
        relative = (rows @ self.covariance_slopes * rows).sum(axis=-1) / (rows @ covariance.inner * rows).sum(axis=-1)
        return np.asarray(2 / (np.nansum(relative**2, axis=0) + 2 / self.sigma_df))


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """`effects` has a row for each of the encoder's columns, and a column for each level."""

    grouping: Grouping
    encoder: Encoder
    covariance: Array
    effects: Array

    def predict(self, data: pd.DataFrame, *, lenient: bool) -> Array:
        """A new level's best prediction is zero."""
        rows = self.encoder.encode(data, lenient=lenient)
        codes, named = self.grouping.locate(rows.scope, lenient=True)
        total = (rows.design.dense().T * self.effects[:, codes]).sum(axis=0)
        return np.where(named & rows.complete, np.where(codes < 0, 0.0, total), np.nan)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedFit(ParametricFit):
    """Its encoder and estimates are the fixed part's. `fitted` and `predict` add the random effects."""

    random_terms: tuple[RandomTerm, ...]
    reml: bool

    @property
    def title(self) -> str:
        return f"Linear mixed model, by {'REML' if self.reml else 'maximum likelihood'}"

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset({"mean", "variance", "normality"})

    def comparable(self) -> Self:
        """The maximum-likelihood fit. REML likelihoods of different fixed terms are of different data."""
        return self.update(reml=False) if self.reml else self

    def _random_part(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        return sum((term.predict(data, lenient=lenient) for term in self.random_terms), np.zeros(len(data)))

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        return np.asarray(super().predict_values(data, lenient=lenient) + self._random_part(data, lenient=lenient))

    @public
    def predict(
        self, new: Any = None, *, random: bool = True, interval: str | None = None, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """With each row's random effects, which are zero for a new level. `random=False` leaves them all out.

        Only then is there an `interval`: "confidence" for the population's mean, or "prediction" for one
        observation in a new group.
        """
        if not one_of("random", random, [True, False]):
            return super().predict(new, interval=interval, **options)
        if interval is not None:
            raise UnsupportedError("A mixed model has intervals only for the population: pass random=False too.")
        return super().predict(new, **options) + self._random_part(self.new_frame(new))

    def noise_variances(self, rows: Any, weights: Any) -> Array | float:
        if self.spec.weights is not None or weights is not None:
            raise UnsupportedError('A weighted mixed model has no prediction intervals. Use interval="confidence".')
        total = np.full(rows.design.rows, self.statistics["sigma"] ** 2)
        for term in self.random_terms:
            own = term.encoder.encode(rows.scope.data)
            columns = own.design.dense()
            total += np.where(own.complete, (columns @ term.covariance * columns).sum(axis=1), np.nan)
        return total

    @public
    def variance_components(self) -> pd.DataFrame:
        """lme4's `VarCorr` as a table. A row with an `other` term holds a covariance and a correlation."""
        rows: list[tuple[str, str | None, str | None, float, float]] = []
        for term in self.random_terms:
            label, names, spreads = term.grouping.label, term.encoder.names, np.sqrt(term.covariance.diagonal())
            rows += [(label, name, None, sd**2, sd) for name, sd in zip(names, spreads, strict=True)]
            rows += [
                (label, names[i], names[j], term.covariance[i, j], term.covariance[i, j] / (spreads[i] * spreads[j]))
                for i, j in itertools.combinations(range(len(names)), 2)
            ]
        rows.append(("Residual", None, None, self.statistics["sigma"] ** 2, self.statistics["sigma"]))
        return pd.DataFrame(rows, columns=["group", "term", "other", "variance", "sd_or_correlation"])

    @public
    def random_effects(self) -> pd.DataFrame:
        """The best linear unbiased prediction for each level and random term."""
        tables = [
            pd.DataFrame(
                {"group": term.grouping.label, "term": name, "level": term.grouping.level_names, "estimate": own}
            )
            for term in self.random_terms
            for name, own in zip(term.encoder.names, term.effects, strict=True)
        ]
        return pd.concat(tables, ignore_index=True)

    def facts(self) -> Facts:
        sizes = dict.fromkeys(f"{term.grouping.label} ({len(term.grouping.levels):,})" for term in self.random_terms)
        return ("Groups", ", ".join(sizes)), ("Tests", "t, on Satterthwaite's df")

    def summary_tables(self, level: float, exponentiate: bool) -> tuple[Table, ...]:
        components = self.variance_components().fillna({"term": "", "other": ""})
        rows = tuple(
            (group, f"{term} with {other}", "", "", f"{figure:.3f}")
            if other
            else (group, term, format_number(variance), format_number(figure), "")
            for group, term, other, variance, figure in components.itertuples(index=False)
        )
        random = Table(("Group", "Term", "Variance", "SD", "Correlation"), rows, labels=2, title="Random effects")
        return replace(super().summary_tables(level, exponentiate)[0], title="Fixed effects"), random

    @public
    def to_statsmodels(self) -> Any:
        """statsmodels' own `MixedLM` results, for one grouping and any single effects nested in it."""
        from statreg.models.exports.to_statsmodels import mixed_results

        return mixed_results(self)
