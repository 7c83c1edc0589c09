"""The result of multiple imputation, and the recipe that imputes before it fits."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, OptionError, counted, listing, recording
from statreg.core.jobs import run_jobs, seeds
from statreg.core.memory import require_memory
from statreg.core.options import one_of, public
from statreg.core.parallel import single_threaded_blas
from statreg.core.protocols import Fit
from statreg.formula.columns import from_series
from statreg.formula.parser import parse_expression
from statreg.formula.scope import Memory
from statreg.impute.allowance import Treatment, check_allowance
from statreg.impute.chains import fill_rows, run_chain
from statreg.impute.compatible import CompatibleStep
from statreg.impute.convergence import SLOW_R_HAT, split_r_hat
from statreg.impute.missingness import more
from statreg.impute.options import Imputer
from statreg.impute.plan import Plan, indicator_name, make_plan, model_terms, own_terms, with_added_columns
from statreg.impute.state import State
from statreg.impute.variables import Variable
from statreg.io.frames import as_frame, visible_columns
from statreg.models.pooled import PooledFit, fit_each, pool_fits
from statreg.models.spec import ModelSpec
from statreg.tables.table import Summary, Table, Writable

# Below this many cells a sweep is mostly Python, which threads cannot share.
THREADED_CELLS = 100_000
HARMLESS_SHARE = 0.1
LISTED_ROWS = 25


def impute(frame: pd.DataFrame, imputer: Imputer, n_jobs: Any = None) -> "Imputed":
    if not len(frame):
        raise DataError("The data has no rows.")
    with single_threaded_blas():
        data, rules = with_added_columns(frame, imputer, Memory())
        plan = make_plan(data, imputer, rules)
        gaps = sum(len(variable.missing) for variable in plan.layout.variables.values())
        kept = imputer.m * (gaps + 2 * imputer.iterations * len(plan.steps))
        require_memory(2 * kept, f"{imputer.m:,} imputations of {gaps:,} gaps", "Lower m or iterations.")
        if n_jobs is None:
            n_jobs = -1 if plan.rows * plan.layout.width >= THREADED_CELLS else 1
        task = partial(run_chain, plan, imputer.iterations)
        chains = run_jobs(task, seeds(imputer.seed, imputer.m), n_jobs=n_jobs, label="Imputing")
    cells = {name: np.array([chain.cells[name] for chain in chains]) for name in chains[0].cells}
    cells |= {v.name: np.full((imputer.m, len(v.missing)), v.distinct[0]) for v in plan.constants}
    events = list(plan.events)
    for name in chains[0].separated:
        if by := set.intersection(*(chain.separated[name] for chain in chains)):
            events.append((name, f"separated by {listing(sorted(by), 2)}, so held by a weak prior"))
    traces = np.array([chain.trace for chain in chains])
    return Imputed(
        imputer=imputer,
        data=data,
        cells=cells,
        treatments=_treatments(plan),
        traces={step.variable.name: traces[:, :, i] for i, step in enumerate(plan.steps)},
        events=tuple(events),
        family=None if plan.outcome is None else plan.outcome.family.name,
    )


def _treatments(plan: Plan) -> dict[str, Treatment]:
    layout, variables = plan.layout, plan.layout.variables
    # A column that repeats others is known to the models through them.
    implied = tuple(name for name, event in plan.events if event.startswith(("collinear", "determined")))
    sifted = {name for name, event in plan.events if "strongest" in event}
    treatments = {r.name: Treatment("derived", r.sources) for r in plan.rules if len(variables[r.name].missing)}
    for step in plan.steps:
        parts = [step.columns, *((step.within, step.auxiliary) if isinstance(step, CompatibleStep) else ())]
        names = [layout.owners[j] for part in parts if part is not None for j in part.tolist() if j]
        names += [] if step.encoder is None else step.encoder.memory.columns
        method = "model" if isinstance(step, CompatibleStep) else step.method
        predictors = tuple(dict.fromkeys(names))
        # Screening drops only what shows no effect, which can do little harm where few values are missing.
        screened = step.variable.name in sifted and len(step.variable.missing) <= HARMLESS_SHARE * plan.rows
        treatments[step.variable.name] = Treatment(method, predictors, tuple(variables) if screened else implied)
    return treatments


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Imputed(Writable):
    """Several completed copies of a table. Pass it to any model in place of the data.

    `data` is the table with its gaps. For each column, `cells` has a
    row of values for each imputation, and `traces` is imputations × iterations × (mean, SD).
    """

    imputer: Imputer
    data: pd.DataFrame
    cells: Mapping[str, Array]
    treatments: Mapping[str, Treatment]
    traces: Mapping[str, Array]
    events: tuple[tuple[str, str], ...]
    family: str | None = None

    @property
    def m(self) -> int:
        return self.imputer.m

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {name: Variable.read(name, self.data[name]) for name in self.cells}

    @cached_property
    def _completed(self) -> list[pd.DataFrame]:
        return [
            self.data.assign(
                **{n: v.written_into(v.series, v.missing, self.cells[n][i]) for n, v in self.variables.items()}
            )
            for i in range(self.m)
        ]

    @property
    def completed(self) -> list[pd.DataFrame]:
        """The `m` tables, with the data's own index, row order and types."""
        return [frame.copy(deep=False) for frame in self._completed]

    @public
    def long(self) -> pd.DataFrame:
        """The completed tables stacked, with `imputation` (from 1) as the first level of the index."""
        return pd.concat(self._completed, keys=range(1, self.m + 1), names=["imputation"])

    @property
    def log(self) -> pd.DataFrame:
        """A row for each `column` that needed special handling, with the `event`."""
        return pd.DataFrame(list(self.events), columns=["column", "event"], dtype="str")

    @public
    def tidy(self) -> pd.DataFrame:
        """A row for each imputed column. `r_hat` is near 1 when its chains have mixed."""
        rows = []
        for name in filter(self.cells.__contains__, self.data.columns):
            own, trace = self.treatments.get(name, Treatment("constant", ())), self.traces.get(name)
            r_hat = np.nan if trace is None else split_r_hat(trace[:, :, 0])
            rows.append((name, self.cells[name].shape[1], own.method, len(own.predictors), r_hat))
        return pd.DataFrame(rows, columns=["column", "missing", "method", "predictors", "r_hat"])

    def as_summary(self) -> Summary:
        """What was imputed and how, and the log."""
        tidy = self.tidy()
        facts = [
            ("Rows", f"{len(self.data):,}, with {counted(int(tidy['missing'].sum()), 'cell')} imputed"),
            ("Chains", f"{self.m:,} of {counted(self.imputer.iterations, 'iteration')}, seed {self.imputer.seed}"),
            *([("Model", f"{self.imputer.model} ({self.family})")] if self.imputer.model else []),
        ]
        rows = [
            (row.column, row.method, f"{row.missing:,}", f"{row.predictors:,}", f"{row.r_hat:.2f}".replace("nan", ""))
            for row in tidy.itertuples()
        ]
        header = ("Column", "Method", "Missing", "Predictors", "R-hat")
        tables = [
            Table(header, tuple(rows[:LISTED_ROWS]), 2, notes=more(len(rows) - LISTED_ROWS, "tidy()")),
            Table(("Column", "Log"), self.events[:LISTED_ROWS], 2, notes=more(len(self.events) - LISTED_ROWS, "log")),
        ]
        slow = tidy["column"][tidy["r_hat"] > SLOW_R_HAT]
        doubts = [f"The chains of {listing(slow)} mix slowly. See plot(), and raise iterations."] if len(slow) else []
        return Summary("Multiple imputation", tuple(facts), tuple(t for t in tables if t.rows), (), tuple(doubts))

    @public
    def plot(self, kind: str = "trace", columns: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """A figure: each chain's "trace" with R-hat, or the "density" of observed against imputed values."""
        from statreg.impute import figures

        draw = figures.plot_traces if one_of("kind", kind, ["trace", "density"]) == "trace" else figures.plot_densities
        return draw(self, columns, ax)

    @public
    def fill(self, new: Any, *, hide: str | Collection[str] = ()) -> list[pd.DataFrame]:
        """`m` completed copies of new rows, from models that only the original rows taught.

        The columns in `hide`, such as a response to be predicted, are neither read nor filled.
        """
        frame = as_frame(new)
        return self.fill_for_prediction(frame, visible_columns(frame), [hide] if isinstance(hide, str) else hide)

    def fill_for_prediction(
        self, frame: pd.DataFrame, wanted: Collection[str], hidden: Collection[str]
    ) -> list[pd.DataFrame]:
        imputer = self._for_columns({*visible_columns(frame)} & {*visible_columns(self.data)}, set(hidden))
        names = [name for name in self.data.columns if name not in imputer.exclude]
        memory = Memory()
        with recording(quiet=True), single_threaded_blas():
            rules = with_added_columns(self.data[names], imputer, memory)[1]
            frame = with_added_columns(frame, imputer, memory)[0]
            gappy = [name for name in names if frame[name].isna().any()]
            if not set(gappy) & {*wanted, *imputer.derived}:
                return [frame.copy(deep=False) for _ in range(self.m)]
            plan = make_plan(self.data[names], replace(imputer, exclude=()), rules, gappy)
            variables = {**plan.layout.variables, **{v.name: v for v in plan.constants}}
            new = {name: v.values_of(from_series(frame[name])) for name, v in plan.layout.variables.items()}
            gaps = {name: np.flatnonzero(frame[name].isna()) for name in gappy if name in variables}

            def fill_one(job: tuple[int, np.random.SeedSequence]) -> pd.DataFrame:
                completed = State(plan.layout, self._values(plan, job[0]), plan.rows)
                values = fill_rows(plan, completed, new, imputer.iterations, job[1]).values if new else {}
                values |= {v.name: np.full(len(frame), v.distinct[0]) for v in plan.constants}
                filled = {n: variables[n].written_into(frame[n], rows, values[n][rows]) for n, rows in gaps.items()}
                return frame.assign(**filled)

            return run_jobs(fill_one, list(enumerate(seeds(imputer.seed, 2 * self.m)[self.m :])), label="Filling")

    def _values(self, plan: Plan, imputation: int) -> dict[str, Array]:
        values = plan.given
        for name in values.keys() & self.cells.keys():
            values[name] = values[name].copy()
            values[name][plan.layout.variables[name].missing] = self.cells[name][imputation]
        return values

    def _for_columns(self, present: set[str], hidden: set[str]) -> Imputer:
        """The options as they apply to new rows: whatever reads an absent or hidden column is dropped."""
        imputer, hidden = self.imputer, set(hidden)
        sources = {
            name: set(parse_expression(text).names()) & {*self.data.columns} for name, text in imputer.derived.items()
        }
        for _ in sources:
            # A column computed from the response gives it away.
            hidden |= {name for name, own in sources.items() if own & hidden}
            present |= {name for name, own in sources.items() if own <= present}
        present |= {indicator_name(name) for name in imputer.indicators if name in present}
        present -= {*hidden, *map(indicator_name, hidden), *imputer.exclude}

        def readable(terms: Any) -> bool:
            names = {
                name for node in (*terms.variables, *terms.offsets, terms.response) if node for name in node.names()
            }
            return names & {*self.data.columns} <= present

        keep_model = imputer.model is not None and readable(model := model_terms(imputer.model, self.data))
        formulas = {
            name: own_terms(name, text, self.data) for name, text in imputer.formulas.items() if name in present
        }
        return replace(
            imputer,
            **({"model": model.text} if keep_model else {"model": None, "family": None, "link": None}),
            formulas={name: terms.right_text for name, terms in formulas.items() if readable(terms)},
            derived={name: text for name, text in imputer.derived.items() if {name, *sources[name]} <= present},
            exclude=tuple(name for name in self.data.columns if name not in present),
        )

    def fit_pooled(
        self, bind: Callable[[pd.DataFrame], tuple[ModelSpec, pd.DataFrame]], like: Fit | None = None
    ) -> PooledFit:
        """What every model calls when it is given this in place of a table."""
        if self.m < 2:
            raise OptionError(
                "One imputation cannot show how uncertain the gaps are. Use sr.mice with m of at least 2."
            )
        spec, first = bind(self._completed[0])
        added = first.drop(columns=self.data.columns)
        with recording() as notes:
            unused = check_allowance(spec, first, self.imputer, self.treatments, self.family)
        restored = {name: self.data[name] for name in unused}
        frames = [frame.assign(**added, **restored) for frame in self._completed]
        shared = {field.name: getattr(spec, field.name) for field in fields(ModelSpec)}
        recipe = ImputedSpec(model=spec, imputer=self.imputer, **shared)
        return pool_fits(fit_each(spec, frames, like, dropped_on_purpose=bool(unused)), recipe, self, notes)


@dataclass(frozen=True, kw_only=True)
class ImputedSpec(ModelSpec):
    """Impute, fit each completed table, and pool: so that a fold or a resample is imputed from its own rows alone."""

    model: ModelSpec
    imputer: Imputer

    def estimate(self, data: pd.DataFrame, like: Fit | None) -> PooledFit:
        model = self._model()
        first = like.fits[0] if isinstance(like, PooledFit) else like
        return impute(data, self.imputer).fit_pooled(lambda frame: (model, frame), first)

    def fit(self, data: pd.DataFrame, like: Fit | None = None) -> PooledFit:
        with np.errstate(all="ignore"):
            return self.estimate(data, like)

    @property
    def grouping(self) -> str | None:
        return self._model().grouping

    def with_options(self, **changes: Any) -> Self:
        model = self._model().with_options(**changes)
        return replace(self, model=model, **{field.name: getattr(model, field.name) for field in fields(ModelSpec)})

    def _model(self) -> ModelSpec:
        return replace(self.model, **{field.name: getattr(self, field.name) for field in fields(ModelSpec)})
