"""One fit from the fits to several imputations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from scipy import special

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import AbsentMemberError, DataWarning, FitWarning, UnsupportedError, recording, warn
from statreg.core.jobs import run_jobs
from statreg.core.options import public
from statreg.core.protocols import Link, is_parametric
from statreg.core.training import Training
from statreg.formula.encoder import NewRows
from statreg.inference.covariance import CovarianceChoice
from statreg.inference.pooling import PooledEstimates, pool_chi_squared, pool_estimates, pool_r_squared, pool_values
from statreg.inference.wald import coefficient_table, wald_columns
from statreg.io.frames import as_frame
from statreg.models.fit import ModelFit
from statreg.models.parametric import ParametricFit
from statreg.models.spec import ModelSpec
from statreg.reporting.summary import summarise
from statreg.tables.frames import frame_table
from statreg.tables.table import Facts, Summary, Table

# Likelihoods of different completed tables do not combine, and tests are pooled from the estimates.
_NOT_POOLED = ("log_lik", "aic", "bic", "deviance", "null_deviance", "statistic", "p_value")


def fit_each(spec: ModelSpec, frames: Sequence[pd.DataFrame], like: Any, dropped_on_purpose: bool) -> list[Any]:
    """Fit every completed table with the first's knots, scaling and levels, and warn of each doubt once."""
    with recording(quiet=True):
        first = spec.fit(frames[0], like)
    fits = [first, *run_jobs(lambda frame: spec.fit(frame, first), frames[1:], label="Fitting")]
    if dropped_on_purpose:
        fits = [replace(fit, notes=tuple(note for note in fit.notes if "sr.mice" not in note)) for fit in fits]
    for note in _distinct_notes(fits):
        warn(note, DataWarning if "dropped" in note else FitWarning)
    return fits


def pool_fits(
    fits: Sequence[Any], spec: ModelSpec | None = None, imputed: Any = None, notes: Sequence[str] = ()
) -> "PooledFit":
    """`imputed` is the result of `mice` that the fits came from, if they did."""
    first = fits[0]
    statistics = _pooled_statistics([fit.statistics for fit in fits])
    kind: Any = PooledFit
    parametric = {}
    with recording() as own_notes:
        if is_parametric(first):
            # As in R, a model that tests against the normal distribution pools with its residual df.
            estimates = pool_estimates([fit.estimates for fit in fits], statistics.get("df_resid"))
            kind, parametric = PooledParametricFit, {"estimates": estimates}
            slopes = sorted(j for columns in estimates.terms.values() for j in columns)
            tested = np.eye(len(estimates.names))[[j for j in slopes if not np.isnan(estimates.values[j])]]
            if "statistic" in first.statistics and len(tested):
                statistic, _, p_value = estimates.d1_test(tested)
                statistics |= {"statistic": statistic, "p_value": p_value, "df": len(tested)}
    pooled: PooledFit = kind(
        spec=spec or first.spec,
        encoder=first.encoder,
        counts=first.counts,
        statistics=statistics,
        training=None if imputed is None else _pooled_training(fits, imputed),
        notes=tuple(dict.fromkeys([*notes, *_distinct_notes(fits), *own_notes])),
        fits=tuple(fits),
        **parametric,
    )
    return pooled


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputedTraining(Training):
    """The rows as given, gaps and all. `response` is NaN where it was imputed, and no one design stands for all."""

    imputed: Any


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledFit(ModelFit):
    """`fits` holds the fit to each completed table. Predictions are the mean of theirs."""

    fits: tuple[Any, ...]

    is_pooled = True

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.fits

    @property
    def family(self) -> Any:  # type: ignore[override]
        return self.fits[0].family

    @property
    def response_levels(self) -> Any:  # type: ignore[override]
        return self.fits[0].response_levels

    @property
    def absorbed(self) -> tuple[str, ...]:
        return tuple(self.fits[0].absorbed)

    @property
    def title(self) -> str:
        return f"{self.fits[0].title}, pooled over {len(self.fits)} imputations"

    @property
    def outcome(self) -> str:
        return str(self.fits[0].outcome)

    @property
    def assumptions(self) -> frozenset[str]:
        return frozenset(self.fits[0].assumptions)

    @property
    def coef(self) -> pd.Series:
        return _mean([fit.coef for fit in self.fits])

    @property
    def fitted(self) -> pd.Series:
        return _mean([fit.fitted for fit in self.fits])

    @public
    def residuals(self, *arguments: Any, **options: Any) -> pd.Series:
        """The mean over the imputations of each row's residual, of any `type` that the model has."""
        return _mean([fit.residuals(*arguments, **options) for fit in self.fits])

    @public
    def augment(self) -> pd.DataFrame:
        """The mean over the imputations of each row's figures."""
        return _mean([fit.augment().select_dtypes("number") for fit in self.fits])

    def observed_values(self, data: pd.DataFrame) -> Array:
        return np.asarray(self.fits[0].observed_values(data))

    def resampling(self) -> tuple[ModelSpec, pd.DataFrame, Array]:
        """A recipe that imputes before it fits, the rows as given, and those whose response can score a prediction."""
        if not hasattr(self.spec, "imputer"):
            raise UnsupportedError(
                "Each fold must be imputed apart, which sr.pool cannot do. Fit the model to the result of sr.mice."
            )
        training = self.rows("Validation")
        return self.spec, training.data, training.positions[~np.isnan(training.response)]

    def predict_values(self, data: pd.DataFrame, *, lenient: bool = False) -> Array:
        parts = (fit.predict_values(frame, lenient=lenient) for fit, frame in self._with_filled(data))
        return np.asarray(sum(parts) / len(self.fits))

    @public
    def predict(self, new: Any = None, **options: Any) -> pd.Series | pd.DataFrame:
        """The mean prediction over the imputations, with the model's own options.

        After `sr.mice`, gaps in the new rows are imputed too, without a look at their response. Limits follow
        Rubin's rules.
        """
        pairs = [(fit, None) for fit in self.fits] if new is None else list(self._with_filled(as_frame(new)))
        tables = _once_each(fit.predict(frame, **options) for fit, frame in pairs)
        if options.get("interval") is None or "std_error" not in tables[0]:
            return _mean(tables)
        df = getattr(getattr(self, "estimates", None), "complete_df", self.statistics.get("df_resid", np.inf))
        columns = _pooled_limits(tables, df, options.get("level", 0.95))
        if links := self._links(options):
            with recording(quiet=True):
                linear = [fit.predict(frame, **{**options, "scale": "link"}) for fit, frame in pairs]
            limits = _pooled_limits(linear, df, options.get("level", 0.95))
            ends = [np.mean([link.inverse(limits[end]) for link in links], axis=0) for end in ("conf_low", "conf_high")]
            columns |= {"conf_low": np.minimum(*ends), "conf_high": np.maximum(*ends)}
        return pd.DataFrame(columns, tables[0].index)

    def _links(self, options: Mapping[str, Any]) -> list[Link]:
        """Each fit's way from its linear predictor to the scale asked for; none where that is the same scale."""
        if options.get("scale") == "original":
            return [fit.unlogging(mean=options["interval"] == "confidence") for fit in self.fits]
        link, probe = getattr(self.fits[0], "link", None), np.array([0.25, 0.5])
        return [] if link is None or options.get("scale") == "link" or (link.inverse(probe) == probe).all() else [link]

    def _with_filled(self, data: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
        response = self.encoder.terms.response
        hidden = [] if response is None else response.names()
        needed = [name for name in self.encoder.memory.columns if name in data.columns and name not in hidden]
        frames = [data] * len(self.fits)
        if hasattr(self.spec, "imputer") and data[needed].isna().to_numpy().any():
            if isinstance(self.training, ImputedTraining):
                frames = self.training.imputed.fill_for_prediction(data, needed, hidden)
            else:
                warn("Rows with gaps get NaN: imputing them needs the training rows. Save with rows=True.", DataWarning)
        return zip(self.fits, frames, strict=True)

    @public
    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """Refit each imputation with a changed formula or options, or fit the model to other data."""
        source = self.training.imputed if data is None and isinstance(self.training, ImputedTraining) else data
        if source is None:
            from statreg.models.pool import pool

            return pool([fit.update(formula, **options) for fit in self.fits])  # type: ignore[return-value]
        if not hasattr(type(source), "fit_pooled"):
            return super().update(formula, source, **options)
        with recording(quiet=True):
            first = self.fits[0].update(formula, source.completed[0].assign(**self._carried(data)), **options)
        added = first.training.data.drop(columns=source.completed[0].columns)
        return source.fit_pooled(lambda frame: (first.spec, frame.assign(**added)))  # type: ignore[no-any-return]

    def _carried(self, data: Any) -> pd.DataFrame:
        """The columns that options given as arrays became."""
        if data is not None or not isinstance(self.training, ImputedTraining):
            return pd.DataFrame()
        return self.training.data.drop(columns=self.training.imputed.data.columns, errors="ignore")

    def __getattr__(self, name: str) -> NoReturn:
        own = any(hasattr(type(fit), name) for fit in self.__dict__.get("fits", ())[:1])
        hint = f" Each imputation's fit has one: see .fits[0].{name}." if own else ""
        raise AbsentMemberError(f"A pooled fit has no '{name}'.{hint}")

    @public
    def tidy(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """The mean of the imputations' tables, for a model without standard errors."""
        return self._mean_table("tidy", *arguments, **options)

    def _mean_table(self, method: str, *arguments: Any, **options: Any) -> pd.DataFrame:
        if not hasattr(self.fits[0], method):
            raise UnsupportedError(f"This model ({self.title}) has no {method}().")
        tables = [getattr(fit, method)(*arguments, **options) for fit in self.fits]
        return tables[0].assign(**_mean([table.select_dtypes("number") for table in tables]))

    @public
    def summary(self) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        has_coefficients = hasattr(type(self.fits[0]), "coef") and hasattr(self.fits[0], "tidy")
        return summarise(self, tables=(frame_table(self.tidy()),) if has_coefficients else ())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledParametricFit(PooledFit, ParametricFit):
    estimates: PooledEstimates

    @property
    def link(self) -> Link:
        link: Link = self.fits[0].link
        return link

    def encode(self, data: pd.DataFrame, *, lenient: bool = False) -> NewRows:
        rows: NewRows = self.fits[0].encode(data, lenient=lenient)
        return rows

    def joint_test(self, combinations: Array, targets: Array | float = 0.0) -> tuple[float, float]:
        """The D1 statistic, and its denominator df."""
        return self.estimates.d1_test(combinations, targets)[:2]

    @public
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient, with Barnard and Rubin's `df` and the fraction of missing information."""
        table = coefficient_table(self.estimates, level, exponentiate)
        table = table.assign(df=self.estimates.df, fmi=self.estimates.fmi)
        # A model may list only some of its coefficients, as a GAM leaves out those of its smooths.
        listed = table["term"].isin(self.fits[0].tidy()["term"])
        return table[listed].reset_index(drop=True) if listed.any() else table

    @public
    def smooths(self) -> pd.DataFrame:
        """For a GAM: each smooth's mean edf, and its tests pooled by the D2 rule."""
        table, tables = self._mean_table("smooths"), [fit.smooths() for fit in self.fits]
        # A p-value has one meaning whether the model's test is an F or a chi-squared.
        p_values = np.maximum([part["p_value"] for part in tables], 1e-300).T
        tests = [pool_chi_squared(special.chdtri(df, p), df) for df, p in zip(table["ref_df"], p_values, strict=True)]
        table[["statistic", "p_value"]] = np.reshape(tests, (-1, 2))
        return table

    @public
    def variance_components(self) -> pd.DataFrame:
        """For a mixed model: the mean variances and correlations."""
        table = self._mean_table("variance_components")
        table.loc[table["other"].isna(), "sd_or_correlation"] = table["variance"].abs() ** 0.5
        return table

    @public
    def with_vcov(self, vcov: str | None = None, *, cluster: Any = None, **options: Any) -> Self:
        """A new fit in which each imputation has this covariance."""
        fits = _once_each(fit.with_vcov(vcov, cluster=cluster, **options) for fit in self.fits)
        imputed = self.training.imputed if isinstance(self.training, ImputedTraining) else None
        spec = self.spec.with_options(covariance=fits[0].spec.covariance)
        return pool_fits(fits, spec, imputed, self.notes)  # type: ignore[return-value]

    def with_covariance(self, choice: CovarianceChoice) -> Self:
        options = asdict(choice)
        return self.with_vcov(options.pop("kind"), **options)

    def facts(self) -> Facts:
        """The model's own lines, where all imputations agree on them."""
        own = [fit.facts() for fit in self.fits]
        return tuple(fact for fact in own[0] if all(fact in others for others in own))

    @public
    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """Readable in a terminal, and rich in a notebook."""
        return ParametricFit.summary(self, level, exponentiate)

    def summary_tables(self, level: float, exponentiate: bool) -> tuple[Table, ...]:
        [table], tidy = super().summary_tables(level, exponentiate), self.tidy()
        extra = [
            ("", "") if np.isnan(df) else (f"{df:,.0f}" if df >= 100 else f"{df:.1f}", f"{fmi:.2f}")
            for df, fmi in zip(tidy["df"], tidy["fmi"], strict=True)
        ]
        rows = tuple((*row, *cells) for row, cells in zip(table.rows, extra, strict=True))
        note = "FMI is the fraction of the information about a coefficient that is missing."
        tables = [replace(table, header=(*table.header, "df", "FMI"), rows=rows, notes=(*table.notes, note))]
        if hasattr(self.fits[0], "smooths") and len(smooths := self.smooths()):
            tables.append(frame_table(smooths, title="Smooths"))
        if hasattr(self.fits[0], "variance_components"):
            components = self.variance_components().dropna(axis=1, how="all")
            tables.append(frame_table(components, title="Random effects"))
        return tuple(tables)


def _pooled_statistics(parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    pooled = {}
    for name in parts[0]:
        if name not in _NOT_POOLED and not name.endswith(("statistic", "p_value")):
            values = np.array([part.get(name, np.nan) for part in parts], dtype=float)
            if "r_squared" in name:
                pooled[name] = pool_r_squared(values)
            else:
                pooled[name] = float(np.sqrt(np.mean(values**2)) if name == "sigma" else values.mean())
    return pooled | {"imputations": float(len(parts))}


def _pooled_training(fits: Sequence[Any], imputed: Any) -> ImputedTraining:
    first = fits[0].training
    added = first.data.drop(columns=imputed.data.columns, errors="ignore")
    data = imputed.data.assign(**added)
    positions = first.positions
    response = np.array(first.response, dtype=float)
    sources = [name for name in fits[0].encoder.terms.response.names() if name in data.columns]
    if len(response) == len(positions):
        response[data[sources].isna().to_numpy().any(axis=1)[positions]] = np.nan
    # A subset that reads an imputed column chooses other rows in each imputation.
    alike = [fit.training.fitted for fit in fits if np.array_equal(fit.training.positions, positions)]
    return ImputedTraining(
        data=data,
        used=first.used,
        design=Design(len(positions), ()),
        response=response,
        fitted=np.asarray(sum(alike)) / len(alike),
        weights=first.weights,
        imputed=imputed,
    )


def _pooled_limits(tables: Sequence[pd.DataFrame], df: float, level: float) -> dict[str, Array]:
    if not all(table.index.equals(tables[0].index) for table in tables):
        raise UnsupportedError("The imputations use different rows, so pass the rows to predict.")
    values, errors = (np.array([table[name] for table in tables]) for name in ("estimate", "std_error"))
    mean, error, own_df = pool_values(values, errors**2, df)
    withheld = np.any([table["conf_low"].isna() for table in tables], axis=0)
    columns = wald_columns(mean, error, np.where(withheld, np.nan, own_df), level)
    return {name: columns[name] for name in ("estimate", "std_error", "conf_low", "conf_high")}


def _mean(parts: Sequence[Any]) -> Any:
    """Of Series or frames, row by row."""
    if all(part.index.equals(parts[0].index) for part in parts):
        return sum(parts[1:], parts[0]) / len(parts)
    return pd.concat(parts).groupby(level=list(range(parts[0].index.nlevels)), sort=False).mean()


def _once_each(results: Iterator[Any]) -> list[Any]:
    """Work through the imputations, with warnings from the first alone."""
    first = next(results)
    with recording(quiet=True):
        return [first, *results]


def _distinct_notes(fits: Sequence[Any]) -> list[str]:
    """One of each message, however its figures vary among the imputations."""
    notes: dict[str, str] = {}
    for fit in fits:
        for note in fit.notes:
            notes.setdefault(re.sub(r"(?<= )[-\d.,e]*\d", "", note), note)
    return list(notes.values())
