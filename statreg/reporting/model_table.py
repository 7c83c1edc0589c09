"""Models side by side."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import OptionError, UnsupportedError, did_you_mean, listing
from statreg.core.numbers import digits_to_resolve, format_p
from statreg.core.options import one_of, proportion, public, whole_number
from statreg.core.protocols import fit_within, is_fit, is_parametric, require_fit
from statreg.inference.coefficients import exponentiated_name
from statreg.tables.frames import frame_table, rounded
from statreg.tables.table import Summary, Table

Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]

_STATISTICS = {"nobs": "Observations", "r_squared": "R²", "adj_r_squared": "Adjusted R²"}
_STATISTICS |= {"within_r_squared": "Within R²", "sigma": "Residual SD", "log_lik": "Log-likelihood", "aic": "AIC"}
_STATISTICS |= {"bic": "BIC", "statistic": "F", "p_value": "p", "df_resid": "Residual df"}
_USUAL = ("nobs", "r_squared", "adj_r_squared", "within_r_squared", "theta", "aic", "imputations")
_SHOWN = {"std_error": "Standard errors", "statistic": "Test statistics", "p_value": "p-values", "limits": "", None: ""}
_FIGURES = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


@public
def table(
    fits: Any,
    *,
    rename: Mapping[str, str] | None = None,
    keep: Patterns | None = None,
    drop: Patterns | None = None,
    show: str | None = "auto",
    stars: bool | Sequence[float] = False,
    exponentiate: bool | Sequence[bool] = False,
    statistics: Sequence[str] | None = None,
    level: float = 0.95,
    digits: int | None = None,
    title: str = "",
    notes: str | Sequence[str] = (),
) -> Table:
    """One fit, a list of fits, or a dict that names them, with a column each. Or any data frame or tool's result.

    `keep` (which also orders) and `drop` take coefficients' names, terms' names or compiled patterns, and `rename`
    maps either kind of name. `show` puts "std_error", "limits", "statistic", "p_value" or None under each estimate.
    `stars` is True or your own p-value thresholds. `exponentiate`, for all models or for each, gives odds or rate
    ratios. `statistics` names items of `glance()`, and `digits` fixes the decimals.
    """
    notes = (notes,) if isinstance(notes, str) else tuple(map(str, notes))
    digits = None if digits is None else whole_number("digits", digits, 0, 15)
    if not isinstance(rename := rename or {}, Mapping):
        raise OptionError('rename must be a dict, such as {"wt": "Weight"}.')
    if not isinstance(fits, Mapping | list | tuple) and not is_fit(fits):
        if keep or drop or stars or exponentiate or statistics or show != "auto" or level != 0.95:
            raise OptionError("A result or a data frame takes only rename, digits, title and notes.")
        return _result_table(fits, rename, digits, str(title), notes)
    named = _named(fits)
    powers = list(exponentiate) if isinstance(exponentiate, list | tuple) else [exponentiate] * len(named)
    if len(powers) != len(named):
        raise OptionError(f"exponentiate must be True, False, or one of those for each of the {len(named)} models.")
    level = proportion("level", level)
    models = [_Model.of(fit, level, bool(power)) for fit, power in zip(named.values(), powers, strict=True)]
    show = ("limits" if any(powers) else "std_error") if show == "auto" else one_of("show", show, _SHOWN)
    thresholds = _thresholds(stars)
    grid = _Grid()
    for name in _chosen(models, keep, drop, rename):
        _add_coefficient(
            grid, _renamed(name, models, rename), [m.rows.get(name) for m in models], show, thresholds, digits
        )
    rule = len(grid.cells)
    _add_facts(grid, models, statistics, rename)
    own = []
    if show is not None and any(not math.isnan(row["std_error"]) for m in models for row in m.rows.values()):
        own.append(f"{_SHOWN[show]} in parentheses." if _SHOWN[show] else f"{100 * level:g}% limits in brackets.")
    if thresholds:
        own.append(", ".join(f"{'*' * count} p < {limit:g}" for count, limit in enumerate(thresholds, 1)) + ".")
    if searched := [name for name, fit in named.items() if fit.searched]:
        own.append(
            f"In {', '.join(searched)} a search chose the model: p-values and limits allow for it, errors do not."
        )
    own += [f"Warning for {name}: {note}" for name, fit in named.items() for note in fit.notes]
    return Table(
        ("", *named),
        tuple(grid.cells),
        title=str(title),
        notes=(*own, *notes),
        rules=(rule,) if 0 < rule < len(grid.cells) else (),
        centred=True,
        data=pd.DataFrame(grid.exact, columns=["term", "statistic", *named]),
    )


def _result_table(
    result: Any, rename: Mapping[str, str], digits: int | None, title: str, notes: tuple[str, ...]
) -> Table:
    if isinstance(result, Summary):
        raise OptionError("A summary writes itself, as in fit.summary().to_latex(). For a table, pass the fit.")
    if isinstance(result, Table):
        own = result
    elif hasattr(result, "quantities"):
        own = result.table(digits=digits)
    else:
        if isinstance(result, pd.Series):
            result = result.to_frame("" if result.name is None else result.name)
        elif not isinstance(result, pd.DataFrame) and hasattr(result, "to_pandas"):
            result = result.to_pandas()
        elif not isinstance(result, pd.DataFrame):
            if not hasattr(result, "tidy"):
                raise OptionError(
                    f"table() takes fits, a data frame or a tool's result, not a {type(result).__name__}."
                )
            result = result.tidy()
        own = frame_table(result, digits=digits)

    def renamed(cells: Sequence[str], sides: Sequence[str]) -> tuple[str, ...]:
        return tuple(str(rename.get(c, c)) if side == "left" else c for c, side in zip(cells, sides, strict=True))

    return replace(
        own,
        header=renamed(own.header, ["left"] * len(own.header)),
        rows=tuple(renamed(row, own.sides) for row in own.rows) if rename else own.rows,
        title=title or own.title,
        notes=(*own.notes, *notes),
    )


def _named(fits: Any) -> dict[str, Any]:
    listed = fits if isinstance(fits, list | tuple) else [fits]
    pairs = fits.items() if isinstance(fits, Mapping) else ((f"({i})", fit) for i, fit in enumerate(listed, 1))
    named: dict[str, Any] = {}
    for name, given in pairs:
        fit = fit_within(given)
        if hasattr(require_fit(fit, "table()"), "taus"):
            named |= {f"{name} tau = {tau:g}": part for tau, part in zip(fit.taus, fit.fits, strict=True)}
        else:
            named[str(name)] = fit
    if not named:
        raise OptionError("table() needs at least one fit.")
    return named


@dataclass(frozen=True)
class _Model:
    """`rows` holds each coefficient's figures, and `terms` each term's coefficients."""

    fit: Any
    rows: dict[str, dict[str, float]]
    terms: dict[str, list[str]]
    measure: str

    @classmethod
    def of(cls, fit: Any, level: float, exponentiate: bool) -> "_Model":
        inner = fit.chosen
        if not hasattr(inner, "coef"):
            raise UnsupportedError(f"This model ({fit.title}) has no coefficients. Compare such models by sr.compare.")
        accepted = inspect.signature(inner.tidy).parameters
        if exponentiate and "exponentiate" not in accepted:
            raise UnsupportedError(f"This model's ({fit.title}) coefficients cannot be exponentiated.")
        options = {"level": level, "exponentiate": exponentiate}
        tidy = fit.tidy(**{name: value for name, value in options.items() if name in accepted})
        figures = tidy.reindex(columns=list(_FIGURES)).astype(float)
        if exponentiate:
            # By the delta method: an error on the log scale beside a ratio would mislead.
            figures["std_error"] *= figures["estimate"]
        names = tidy["term"].astype(str)
        own = getattr(inner, "estimates", None)
        known, columns = (own.names, own.terms) if own else (inner.encoder.names, inner.encoder.term_columns)
        terms = {term: [known[j] for j in positions] for term, positions in columns.items()}
        rows = dict(zip(names, figures.to_dict("records"), strict=True))
        return cls(inner, rows, terms, exponentiated_name(inner) if exponentiate else "coefficient")


def _chosen(models: list[_Model], keep: Patterns | None, drop: Patterns | None, rename: Mapping[str, str]) -> list[str]:
    names = list(dict.fromkeys(name for model in models for name in model.rows))
    terms = [term for model in models for term in model.terms]

    def matching(patterns: Patterns, option: str) -> list[str]:
        found = []
        for pattern in patterns if isinstance(patterns, list | tuple) else [patterns]:
            if isinstance(pattern, re.Pattern):
                found += [name for name in names if pattern.search(name)]
            elif pattern in names or pattern in terms:
                members = {pattern, *(name for model in models for name in model.terms.get(str(pattern), ()))}
                found += [name for name in names if name in members]
            else:
                hint = did_you_mean(str(pattern), [*names, *terms]) or f" They have {listing(names, 12)}."
                raise OptionError(f"{option} names '{pattern}', which is no coefficient or term of these models.{hint}")
        return found

    dropped = set(matching(drop, "drop")) if drop is not None else set()
    return [name for name in dict.fromkeys(names if keep is None else matching(keep, "keep")) if name not in dropped]


def _renamed(name: str, models: list[_Model], rename: Mapping[str, str]) -> str:
    """A variable's new name reaches its levels and interactions: g[T.b]:x becomes "Group: b × Age"."""
    if name in rename or not rename:
        return str(rename.get(name, name))
    for model in models:
        terms = model.fit.encoder.terms
        for label, term in zip(terms.labels, terms.terms, strict=True):
            stems = [variable.label for variable in term]
            pattern = ":".join(rf"{re.escape(stem)}(?:\[(?:T\.)?(.*)\])?" for stem in stems)
            if name in model.terms.get(label, ()) and rename.keys() & stems and (match := re.fullmatch(pattern, name)):
                parts = zip(stems, match.groups(), strict=True)
                return " × ".join(f"{rename.get(s, s)}{'' if level is None else f': {level}'}" for s, level in parts)
    return name


def _thresholds(stars: Any) -> list[float]:
    if isinstance(stars, bool):
        return [0.05, 0.01, 0.001] if stars else []
    limits = stars if isinstance(stars, list | tuple) else [stars]
    return sorted({proportion("Each of stars", limit) for limit in limits}, reverse=True)


class _Grid:
    """The rows as shown, and the same figures unrounded."""

    def __init__(self) -> None:
        self.cells: list[tuple[str, ...]] = []
        self.exact: list[tuple[Any, ...]] = []

    def add_fact(self, label: str, values: Sequence[Any], shown: Sequence[str] | None = None) -> None:
        self.cells.append((label, *(shown or values)))
        self.exact.append((label, "", *values))


def _add_coefficient(
    grid: _Grid, label: str, rows: list[Any], show: str | None, thresholds: list[float], digits: int | None
) -> None:
    def cells(row: dict[str, float] | None) -> tuple[str, str]:
        if row is None or math.isnan(estimate := row["estimate"]):
            return "" if row is None else "aliased", ""
        significant = digits_to_resolve(estimate, row["std_error"], 3)
        above = rounded(estimate, digits, significant) + "*" * sum(row["p_value"] < limit for limit in thresholds)
        if show is None or math.isnan(row["conf_low" if show == "limits" else show]):
            return above, ""
        if show == "limits":
            return above, "[{}, {}]".format(*(rounded(row[end], digits, significant) for end in _FIGURES[-2:]))
        below = {"p_value": format_p(row["p_value"]), "statistic": rounded(row["statistic"], 2)}
        return above, f"({below.get(show) or rounded(row[show], digits, 3)})"

    above, below = zip(*map(cells, rows), strict=True)
    grid.cells += [(label, *above), *([("", *below)] if any(below) else [])]
    wanted = [
        "estimate",
        *(_FIGURES[-2:] if show == "limits" else [show] if show else []),
        *["p_value"] * bool(thresholds),
    ]
    for figure in dict.fromkeys(wanted):
        grid.exact.append((label, figure, *(np.nan if row is None else row[figure] for row in rows)))


def _add_facts(grid: _Grid, models: list[_Model], statistics: Sequence[str] | None, rename: Mapping[str, str]) -> None:
    def add(label: str, texts: list[str], *, unless: str) -> None:
        if set(texts) - {unless, ""}:
            grid.add_fact(label, texts)

    fits = [model.fit for model in models]
    firsts = [fit.parts[0] for fit in fits]
    smooths: list[dict[str, float]] = [
        fit.smooths().set_index("term")["edf"].to_dict() if hasattr(first, "smooths") else {}
        for fit, first in zip(fits, firsts, strict=True)
    ]
    for term in dict.fromkeys(term for own in smooths for term in own):
        values = [own.get(term, np.nan) for own in smooths]
        grid.add_fact(f"{rename.get(term, term)}, edf", values, [_statistic("edf", value) for value in values])
    responses = [fit.encoder.terms.response.label for fit in fits]
    add("Response", [str(rename.get(name, name)) for name in responses], unless="")
    titles = [fit.title for fit in firsts]
    if not all(title.startswith(min(titles, key=len)) for title in titles):
        grid.add_fact("Model", titles)
    add("Estimates", [model.measure for model in models], unless="coefficient")
    absorbed = [fit.absorbed for fit in fits]
    for term in dict.fromkeys(term for own in absorbed for term in own):
        grid.add_fact(f"{rename.get(term, term)} effects", ["Yes" if term in own else "No" for own in absorbed])
    covariances = [fit.estimates.covariance.label if is_parametric(fit) else "" for fit in fits]
    add("Std. errors", covariances, unless="")
    glances = [fit.glance().dropna().to_dict() for fit in fits]
    known = list(dict.fromkeys(name for glance in glances for name in glance))
    wanted = [statistics] if isinstance(statistics, str) else statistics
    if unknown := [name for name in wanted or () if name not in known]:
        raise OptionError(f"These models have no statistic {listing(unknown)}. They have {listing(known, 30)}.")
    for name in [name for name in _USUAL if name in known] if wanted is None else wanted:
        values = [glance.get(name, np.nan) for glance in glances]
        label = rename.get(name) if name in rename and name not in responses else None
        label = label or _STATISTICS.get(name, name.replace("_", " ").capitalize())
        grid.add_fact(label, values, [_statistic(name, value) for value in values])


def _statistic(name: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if name == "p_value":
        return format_p(value)
    if "r_squared" in name or name in ("aic", "bic", "log_lik"):
        return rounded(value, 3 if "r_squared" in name else 1)
    return rounded(value, 0 if float(value).is_integer() else None)
