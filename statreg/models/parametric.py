"""What a fit with coefficients and a covariance offers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import FitWarning, OptionError, UnsupportedError, listing, recording, warn
from statreg.core.estimates import Covariance, Estimates
from statreg.core.options import one_of, public
from statreg.core.partitions import in_partition
from statreg.core.protocols import IdentityLink, Link
from statreg.core.tabular import frame_of, labels
from statreg.formula.encoder import Encoder, NewRows
from statreg.inference.covariance import CovarianceChoice, estimates_with
from statreg.inference.prediction import linear_predictor, predictor_variances, response_limits, testable_rows
from statreg.inference.wald import coefficient_table, wald_columns
from statreg.models.entry import bind_options
from statreg.models.fit import ModelFit
from statreg.models.lazy import by_partition, predicts_by_partition
from statreg.reporting.summary import coefficient_rows, summarise
from statreg.solvers.least_squares import Solution
from statreg.tables.table import Facts, Summary, Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParametricFit(ModelFit):
    estimates: Estimates

    @property
    def link(self) -> Link:
        return IdentityLink()

    @property
    def coef(self) -> pd.Series:
        return pd.Series(self.estimates.values, labels(self.estimates.names), name="estimate", copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        names = self.estimates.names
        return pd.DataFrame(self.estimates.covariance.matrix, labels(names), labels(names), copy=True)

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient, with its test and Wald limits."""
        return coefficient_table(self.estimates, level, exponentiate)

    @public
    def confint(
        self,
        method: str = "wald",
        level: float = 0.95,
        *,
        exponentiate: bool = False,
        draws: int | None = None,
        cluster: Any = None,
        seed: int | None = 0,
        n_jobs: Any = 1,
    ) -> pd.DataFrame:
        """Confidence limits: "wald", "profile" or "bootstrap".

        The bootstrap takes `draws` (999) samples of the rows, or of the fit's clusters or those of `cluster`.
        """
        one_of("method", method, ["wald", "profile", "bootstrap"])
        if method == "bootstrap":
            limits = self._bootstrap_limits(level, draws, cluster, seed, n_jobs)
        elif draws is not None or cluster is not None:
            raise OptionError('draws and cluster apply only to method="bootstrap". See also with_vcov(cluster=).')
        else:
            limits = self.profile_limits(level) if method == "profile" else self.wald_limits(level)
        limits = np.exp(limits) if exponentiate else limits
        return pd.DataFrame(limits, labels(self.estimates.names), labels(["conf_low", "conf_high"]))

    def _bootstrap_limits(self, level: float, draws: int | None, cluster: Any, seed: int | None, n_jobs: Any) -> Array:
        from statreg.inference.bootstrap import bootstrap_limits

        own = self.spec.covariance
        if own.kind in ("HAC", "DK") and cluster is None:
            raise UnsupportedError(
                "Drawing single rows would ignore the serial correlation that this fit's errors allow for. "
                'Use method="wald", or give blocks of time as cluster=.'
            )
        fit = self if cluster is None else self._choosing("bootstrap", cluster)
        choice = CovarianceChoice(
            "bootstrap", fit.spec.covariance.cluster, None, own.draws if draws is None else draws, seed
        )
        return bootstrap_limits(fit, level, choice, n_jobs)

    @public
    @by_partition
    def residuals(self, type: str = "response") -> Any:
        """Observed less fitted. "pearson" and "deviance" are times the root of the weights; "partial" is by term."""
        if one_of("type", type, ["response", "working", "pearson", "deviance", "partial"]) == "partial":
            return partial_residuals(self)
        residuals, weights = super().residuals(), self.rows("residuals()").weights
        return residuals if weights is None or type in ("response", "working") else residuals * np.sqrt(weights)

    @public
    def sentence(self, term: str, level: float = 0.95, exponentiate: bool = False) -> str:
        """One coefficient as a paper would print it."""
        from statreg.inference.coefficients import coefficient_sentence

        return coefficient_sentence(self, term, level, exponentiate)

    def wald_limits(self, level: float) -> Array:
        table = self.tidy(level)
        return np.column_stack([table["conf_low"], table["conf_high"]])

    def profile_limits(self, level: float) -> Array:
        raise UnsupportedError(f'This model ({self.title}) has no profile limits. Use method="wald" or "bootstrap".')

    @public
    def with_vcov(
        self,
        vcov: str | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        draws: int | None = None,
        seed: int | None = 0,
        n_jobs: Any = 1,
    ) -> Self:
        """A new fit whose tests, limits and tables all use this covariance.

        `vcov` is "classical", "HC0" to "HC3", "HAC" (with `lags`) or "bootstrap" (with `draws`, `seed` and `n_jobs`).
        `cluster` lists the terms to cluster by, alone or with "HC0", "HC1" or "bootstrap".
        """
        from statreg.inference.bootstrap import using_jobs

        fit = self._choosing(vcov, cluster, lags=lags, draws=draws, seed=seed)
        with recording() as notes, using_jobs(n_jobs):
            fit = fit.with_covariance(fit.spec.covariance)
        standing = [note for note in self.notes if note not in self.estimates.covariance.notes]
        return replace(fit, notes=tuple(dict.fromkeys([*standing, *notes])))

    def _choosing(self, vcov: str | None, cluster: Any, **options: Any) -> Self:
        """With the choice in its spec and any array among its columns, but its estimates as they were."""
        spec = self.spec.with_options(covariance=CovarianceChoice())
        spec, frame = bind_options(spec, self.given_data("with_vcov()"), vcov=vcov, cluster=cluster)
        spec = spec.with_options(covariance=replace(spec.covariance, **options))
        return replace(self, spec=spec, training=self.training and replace(self.training, data=frame))

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        return replace(self, estimates=estimates_with(self, choice))

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        """New rows as a design for `estimates`. A model with further columns or offsets adds them here."""
        return self.encoder.encode(data, lenient=lenient)

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        return self.link.inverse(linear_predictor(self.estimates, self.encode(data, lenient=lenient), lenient=lenient))

    @public
    @predicts_by_partition
    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        weights: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """One value for each row of `new`, NaN where a predictor is missing. By default, for the rows used.

        `interval` is "confidence" for the mean or "prediction" for a new observation; either gives a table.
        `scale` is "response" (the formula's left side), "link", or "original" to undo a log on the left side.
        `weights` are the new rows' weights, for the prediction intervals of a weighted fit.
        """
        one_of("interval", interval, [None, "confidence", "prediction"])
        one_of("scale", scale, ["response", "link", "original"])
        frame = self.new_frame(new)
        rows = self.encode(frame)
        link = IdentityLink() if scale == "link" else self.link if scale == "response" else self.unlogging()
        predictor = linear_predictor(self.estimates, rows)
        if interval is None:
            return pd.Series(link.inverse(predictor), frame.index, name="estimate")
        variances = predictor_variances(self.estimates.covariance, rows.design)
        if interval == "prediction":
            variances += self.noise_variances(rows, weights)
        errors = np.where(np.isnan(predictor), np.nan, np.sqrt(variances))
        linear = wald_columns(predictor, errors, float(np.min(self.estimates.df)), level)
        if interval == "confidence":
            untestable = ~testable_rows(self.estimates.covariance, rows.design)
            linear["conf_low"][untestable] = linear["conf_high"][untestable] = np.nan
        # Limits for one observation are quantiles, which need no correction when a log is undone.
        edge = self.unlogging(mean=False) if (scale, interval) == ("original", "prediction") else link
        ends = response_limits(edge, predictor, linear["conf_low"], linear["conf_high"])
        columns = {
            "estimate": link.inverse(predictor),
            "std_error": np.where(np.isinf(errors), np.inf, errors * np.abs(link.inverse_deriv(predictor))),
            "conf_low": ends[0],
            "conf_high": ends[1],
        }
        return frame_of(columns, frame.index)

    def noise_variances(self, rows: NewRows, weights: Any) -> Array | float:
        """The variance of a new observation about its mean."""
        raise UnsupportedError(f'This model ({self.title}) has no prediction intervals. Use interval="confidence".')

    def unlogging(self, *, mean: bool = True) -> Link:
        """From the linear predictor to the response before its log was taken."""
        raise UnsupportedError('scale="original" needs a least-squares fit with a logged response, as in "log(y) ~ x".')

    @public
    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        above = (*self.facts(), ("Std. errors", self.estimates.covariance.label))
        return summarise(self, above=above, tables=self.summary_tables(level, exponentiate))

    def facts(self) -> Facts:
        """The model's own lines for the top of the summary."""
        return ()

    def summary_tables(self, level: float, exponentiate: bool) -> tuple[Table, ...]:
        symbol = "z" if np.isinf(self.estimates.df).all() else "t"
        first = "Exp(estimate)" if exponentiate else "Estimate"
        table = coefficient_rows(self.tidy(level, exponentiate), symbol, level, first=first)
        return (replace(table, notes=("Standard errors are those of the log.",)) if exponentiate else table,)


def partial_residuals(fit: Any) -> pd.DataFrame:
    """A column for each term: the working residuals plus its share of the fit, centred if there is a constant."""
    if in_partition():
        raise UnsupportedError("Partial residuals need the rows in memory. Fit on the frame's .compute().")
    training, residuals, table = fit.rows("residuals()"), fit.residuals("working").to_numpy(), {}
    for term, own in fit.estimates.terms.items():
        columns = np.array(own, dtype=int)
        share = training.design.select(columns).times(fit.estimates.solution[columns])
        table[term] = residuals + share - share.mean() * fit.encoder.terms.intercept
    return pd.DataFrame(table, training.index)


def named_estimates(encoder: Encoder, solution: Solution, covariance: Covariance, df: float) -> Estimates:
    """Name a solution's coefficients, and warn of those that are aliased or nearly so."""
    names = encoder.names
    if solution.rank < len(names):
        aliased = listing((names[j] for j in np.flatnonzero(np.isnan(solution.coefficients))), 12)
        warn(f"Aliased with earlier columns or never present, and so not estimated: {aliased}.", FitWarning)
    if len(solution.fragile):
        warn(
            f"Almost a combination of earlier columns: {listing(names[j] for j in solution.fragile)}. R would drop "
            "it; here it is kept, and its estimate rests on the data's last digits. Centre it, or use poly().",
            FitWarning,
        )
    return Estimates(names, solution.coefficients, covariance, df, encoder.term_columns, solution.null_space)
