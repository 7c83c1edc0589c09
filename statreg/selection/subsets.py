"""The best subset of each size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import OptionError, UnsupportedError
from statreg.core.options import one_of, public, whole_number
from statreg.core.tabular import frame_of
from statreg.selection.branching import best_by_bounds, best_by_refits
from statreg.selection.candidates import Active
from statreg.selection.columns import ColumnSubmodels
from statreg.selection.elimination import RULES, SizeSearch, curve_columns
from statreg.selection.linear import LinearSubmodels
from statreg.selection.metrics import choose_metric
from statreg.selection.result import Selection, select
from statreg.selection.sample import searchable
from statreg.selection.search import Choice
from statreg.selection.stepwise import on_the_fits_scale, price_of_a_parameter, require_likelihood
from statreg.selection.submodels import Submodel, Submodels

MOST_LINEAR_TERMS, MOST_GLM_TERMS, MOST_REFITTED_TERMS = 25, 15, 10
# Each subset of the terms that are aliased with each other starts a search of its own.
MOST_ALIASED_TERMS = 12


@public
def best_subset(
    fit: Any,
    criterion: str = "bic",
    *,
    size: int | None = None,
    keep: str | Sequence[str] = (),
    folds: Any = None,
    rule: str = "1se",
    metric: str | None = None,
    groups: Any = None,
    time: Any = None,
    splits: int = 50,
    seed: int | None = 0,
    n_jobs: Any = 1,
) -> Selection:
    """Find the best-fitting set of whole terms of each size, exactly, and choose among the sizes.

    `criterion` is "bic", "aic", or "cv", which repeats the search in each fold and takes the options of `rfe`.
    `size` overrides it. It takes up to 25 terms of a linear model, 15 of a GLM and 10 of any other, beside `keep`.
    """
    one_of("criterion", criterion, ["bic", "aic", "cv"])
    if criterion != "cv" and any(option is not None for option in (folds, metric, time)):
        raise OptionError('folds, metric and time apply only to criterion="cv".')
    plan, sample = searchable(fit, "best_subset()").planned(
        folds=10 if folds is None else folds, groups=groups, time=time, seed=seed
    )
    if not {"deviance", "log_lik"} & fit.statistics.keys():
        raise UnsupportedError(f"This model ({fit.title}) has no deviance to rank subsets by. Use sr.rfe.")
    if criterion != "cv" and size is None:
        require_likelihood(fit, criterion)
    search = BestSubset(
        plan=plan,
        criterion=criterion,
        metric=choose_metric(metric, sample.outcome).name,
        rule=one_of("rule", rule, RULES),
        size=None if size is None else whole_number("size", size),
        keep=keep,  # type: ignore[arg-type]
        splits=splits,
        seed=seed,
    )
    return select(sample, search, n_jobs)


@dataclass(frozen=True, kw_only=True)
class BestSubset(SizeSearch):
    criterion: str = "bic"

    @property
    def description(self) -> str:
        by = f"cross-validation and {RULES[self.rule]}" if self.criterion == "cv" else self.criterion.upper()
        return f"the best subset of {self.size} terms" if self.size else f"best subsets, with the size by {by}"

    def descending(self, models: Submodels, scope: Active) -> Iterator[Submodel]:
        models, free = models.by_maximum_likelihood(), len(scope - models.candidates.kept)
        if isinstance(models, LinearSubmodels) and len(models.fit(scope).solution.tangled) <= MOST_ALIASED_TERMS:
            most, kind, search = MOST_LINEAR_TERMS, "a linear model", partial(best_by_bounds, models)
        elif isinstance(models, ColumnSubmodels):
            most, kind = MOST_GLM_TERMS, "a GLM, or of a design with many aliased terms"
            search = partial(best_by_refits, models, nested=True)
        else:
            most, kind = MOST_REFITTED_TERMS, "a model that must be refitted for each subset"
            search = partial(best_by_refits, models, nested=False)
        if free > most:
            raise UnsupportedError(
                f"An exact search takes up to {most} terms of {kind}, and this has {free}. Fix some with keep=, or "
                "use sr.step, sr.rfe or sr.lasso."
            )
        return iter(search(scope))

    def choose(self, models: Submodels, scope: Active, n_jobs: Any = 1) -> Choice:
        metric, criterion = models.metric(self.metric), "bic" if self.criterion == "cv" else self.criterion
        found = [
            (m.active, m.rank, m.deviance, m.misfit, models.adjusted_r_squared(m))
            for m in self.descending(models, scope)
        ]
        sets, *figures = zip(*found[::-1], strict=True)
        rank, deviance, misfit, adjusted = map(np.array, figures)
        criteria = {name: misfit + price_of_a_parameter(name, models.sample.rows) * rank for name in ("aic", "bic")}
        curve = cache(partial(self.curve, models, scope, n_jobs))
        by_fit = self.size is None and self.criterion != "cv"
        at = int(criteria[criterion].argmin()) if by_fit else self.position(sets, curve, metric)

        def path(chosen: Any) -> pd.DataFrame:
            columns: dict[str, Any] = {
                "size": np.array(list(map(len, sets))),
                "terms": [" + ".join(models.candidates.named(active)) for active in sets],
                "rss" if chosen.is_least_squares else "deviance": deviance,
                "adj_r_squared": adjusted,
            }
            columns |= {name: on_the_fits_scale(values, at, chosen, name) for name, values in criteria.items()}
            table = frame_of({name: own for name, own in columns.items() if not pd.isna(own).all()})
            if self.criterion == "cv":
                return table.assign(**curve_columns(curve(), metric))
            table.attrs["criterion"] = criterion if criterion in table and not math.isnan(misfit[0]) else "deviance"
            return table

        return Choice(sets[at], path)
