"""A nearest-neighbour recommender, from a table with a row for each rating."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.core.errors import DataError, DataWarning, OptionError, counted, did_you_mean, listing, recording, warn
from statreg.core.jobs import run_jobs
from statreg.core.numbers import format_number
from statreg.core.options import one_of, public, real_number, whole_number
from statreg.core.tabular import frame_of
from statreg.formula.columns import factor_from_series
from statreg.formula.model_frame import LARGEST_VALUE
from statreg.formula.values import label
from statreg.io.frames import as_frame
from statreg.ratings.neighbours import ITEM, SIMILARITIES, USER, Neighbourhood
from statreg.selection.folds import FoldPlan
from statreg.selection.metrics import METRICS, standard_error
from statreg.tables.frames import frame_table
from statreg.tables.table import Summary, Writable

COUNTS_TRIED = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 60, 80, 120)
DAMPINGS_TRIED = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
# scikit-surprise holds five square matrices of doubles while it works: 2.6 GB at this size.
MOST_COMPARED = 8000
_SIDES = ("user", "item")


@public
def recommender(
    data: Any,
    user: str = "user",
    item: str = "item",
    rating: str = "rating",
    *,
    kind: str | None = None,
    k: int | Sequence[int] | None = None,
    damping: float | None = None,
    similarity: str = "pearson_baseline",
    shrinkage: float = 100,
    folds: int = 5,
    seed: int = 0,
) -> "Recommender":
    """Predict a rating from the user's and item's biases, and the residuals of the `k` nearest neighbours.

    `user`, `item` and `rating` name columns. `kind` is "item" to use like items that the user rated, or "user" to
    use like users who rated the item; by default, whichever are fewer. Without `k`, or given a list, cross-validation
    over `folds` chooses it, and likewise `damping`, which pulls towards the biases when the neighbours are few or
    unlike. `similarity` is "pearson_baseline", which `shrinkage` pulls towards zero when few ratings are shared,
    or "pearson", "cosine" or "msd". It needs the `ratings` extra.
    """
    one_of("kind", kind, [None, *_SIDES])
    one_of("similarity", similarity, SIMILARITIES)
    real_number("shrinkage", shrinkage, least=0)
    dampings = DAMPINGS_TRIED if damping is None else (real_number("damping", damping, least=0),)
    wanted = COUNTS_TRIED if k is None else np.ravel(np.array(k, dtype=object)).tolist() or [k]
    counts = tuple(sorted({whole_number("k", count, 0, 10**9) for count in wanted}))
    plan = FoldPlan(folds=whole_number("folds", folds, 2), seed=seed)
    with recording() as notes:
        ids, codes, ratings = _read(as_frame(data, [str(name) for name in (user, item, rating)]), (user, item), rating)
    sizes = len(ids[USER]), len(ids[ITEM])
    side = int(sizes[ITEM] <= sizes[USER]) if kind is None else _SIDES.index(kind)
    if sizes[side] > MOST_COMPARED:
        other = f', or use kind="{_SIDES[1 - side]}"' if sizes[1 - side] <= MOST_COMPARED else ""
        raise DataError(
            f"Comparing {sizes[side]:,} {_SIDES[side]}s passes the limit of {MOST_COMPARED:,}. Leave out those with "
            f"the fewest ratings{other}."
        )
    model = Neighbourhood(codes, ratings, sizes, side, similarity, float(shrinkage))
    result = Recommender((user, item, rating), tuple(notes), ids, model, counts, dampings, plan)
    # Fail or wait now, and not at the first question.
    result.k, model.matrix  # noqa: B018
    return result


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    names = frame.columns.tolist()
    if not isinstance(name, str) or names.count(name) != 1:
        hint = did_you_mean(str(name), names) or f" The columns are {listing(names, 12)}."
        raise DataError(f"The data needs one column {name!r}.{hint} Name yours with user=, item= and rating=.")
    return frame[name]


def _read(frame: pd.DataFrame, names: tuple[str, str], rating: str) -> tuple[tuple[pd.Index, ...], Array, Array]:
    """The users and items, each rating's codes for them, and the ratings."""
    columns = [_column(frame, name) for name in (*names, rating)]
    if len({*names, rating}) < 3:
        raise OptionError("user, item and rating must be three different columns.")
    if columns[2].dtype.kind not in "fiub":
        raise DataError(f"The ratings '{rating}' must be numbers, but hold {listing(columns[2].dropna().head(3))}.")
    ratings = columns[2].to_numpy(dtype=float, na_value=np.nan, copy=True)
    if (np.abs(ratings) > LARGEST_VALUE).any():
        raise DataError(f"The ratings '{rating}' hold infinite values, or some too large to square.")
    keep = ~np.isnan(ratings) & columns[USER].notna().to_numpy() & columns[ITEM].notna().to_numpy()
    if dropped := int((~keep).sum()):
        warn(f"Left out {counted(dropped, 'row')} with no user, item or rating.", DataWarning)
    ratings = ratings[keep]
    if len(np.unique(ratings)) < 2:
        raise DataError(f"The ratings '{rating}' must vary. For clicks, add rows for what was passed over.")
    (users, user_ids), (items, item_ids) = (pd.factorize(column[keep]) for column in columns[:2])
    pairs, distinct = pd.factorize(users.astype(np.int64) * len(item_ids) + items)
    if repeats := len(pairs) - len(distinct):
        # A repeat in a held-out fold would be predicted from itself.
        warn(f"Averaged {counted(repeats, 'repeated rating')} of an item by the same user.", DataWarning)
        ratings = np.bincount(pairs, ratings) / np.bincount(pairs)
    return (user_ids, item_ids), np.array(np.divmod(distinct, len(item_ids))), ratings


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Writable):
    """`columns` names the user, item and rating."""

    columns: tuple[str, str, str]
    notes: tuple[str, ...]
    _ids: tuple[pd.Index, ...]
    _model: Neighbourhood
    _counts: tuple[int, ...]
    _dampings: tuple[float, ...]
    _plan: FoldPlan

    @property
    def kind(self) -> str:
        return _SIDES[self._model.side]

    @cached_property
    def _chosen(self) -> tuple[int, float]:
        if len(self._counts) == len(self._dampings) == 1:
            return self._counts[0], self._dampings[0]
        best = self._path.iloc[int(self._path["rmse"].argmin())]
        return int(best["k"]), float(best["damping"])

    @property
    def k(self) -> int:
        """As given, or as cross-validation chose it. Zero means that the biases alone predict best."""
        return self._chosen[0]

    @property
    def damping(self) -> float:
        return self._chosen[1]

    @property
    def rmse(self) -> float:
        """Cross-validated, at `k`."""
        return float(self._path["rmse"].min())

    @property
    def path(self) -> pd.DataFrame:
        """A row for each `k` tried: its best `damping`, cross-validated `rmse` with its `std_error`, and `mae`."""
        return self._path.copy()

    @public
    def tidy(self) -> pd.DataFrame:
        """The same as `path`."""
        return self.path

    @cached_property
    def _path(self) -> pd.DataFrame:
        model, (rmse, mae) = self._model, (METRICS["rmse"], METRICS["mae"])

        def score(split: tuple[Array, Array]) -> Array:
            train, test = split
            fold = replace(model, codes=model.codes[:, train], ratings=model.ratings[train])
            predicted = fold.predict(model.codes[:, test], np.array(self._counts), np.array(self._dampings))
            columns = _within_scale(fold, predicted).reshape(len(test), -1).T
            return np.array([[one.sums(model.ratings[test], column) for column in columns] for one in (rmse, mae)])

        folds = self._plan.make(pd.DataFrame(index=range(len(model.ratings))))
        sums = np.array(run_jobs(score, list(folds), label="Folds"))
        errors, influences = rmse.pooled(sums[:, 0])
        chosen = errors.reshape(len(self._counts), -1).argmin(axis=1)
        best = chosen + len(self._dampings) * np.arange(len(chosen))
        return frame_of(
            {
                "k": np.array(self._counts),
                "damping": np.array(self._dampings)[chosen],
                "rmse": errors[best],
                "std_error": standard_error(influences)[best],
                "mae": mae.pooled(sums[:, 1])[0][best],
            }
        )

    def _estimates(self, codes: Array) -> Array:
        return self._model.predict(codes, np.array([self.k]), np.array([self.damping]))[:, 0, 0]

    @cached_property
    def _labels(self) -> tuple[pd.Index, ...]:
        """As text, so that 7, 7.0 and "7" are one id."""
        return tuple(pd.Index([label(one) for one in ids.tolist()], dtype=object) for ids in self._ids)

    def _find(self, side: int, labels: Sequence[str]) -> Array:
        if not self._labels[side].is_unique:
            raise DataError(f"'{self.columns[side]}' holds the same id as both a number and text. Convert it to one.")
        return np.asarray(self._labels[side].get_indexer(pd.Index(labels, dtype=object)))

    def _code(self, side: int, name: Any) -> int:
        code = int(self._find(side, [label(name)])[0])
        if code < 0:
            raise DataError(f"No rating has {self.columns[side]} {name!r}. There are {listing(self._labels[side], 4)}.")
        return code

    @public
    def predict(self, new: Any) -> pd.Series:
        """A rating for each row of `new`. An unknown user or item gets the other's bias; a missing one gives NaN."""
        frame = as_frame(new, self.columns)
        factors = [factor_from_series(_column(frame, name)) for name in self.columns[:2]]
        codes = np.array([np.append(self._find(s, f.levels), -1)[f.codes] for s, f in enumerate(factors)])
        values = _within_scale(self._model, self._estimates(codes))
        values[(factors[USER].codes < 0) | (factors[ITEM].codes < 0)] = np.nan
        return pd.Series(values, frame.index, name="estimate")

    @public
    def recommend(self, user: Any, n: int = 10, *, min_ratings: int = 1) -> pd.DataFrame:
        """The `n` best items that the user has not rated, among those with at least `min_ratings`.

        For a newcomer, pass `user=None`.
        """
        model, code = self._model, -1 if user is None else self._code(USER, user)
        counts = np.bincount(model.codes[ITEM])
        eligible = counts >= whole_number("min_ratings", min_ratings)
        eligible[model.codes[ITEM][model.codes[USER] == code]] = False
        items = np.flatnonzero(eligible)
        # Ranking before clipping keeps apart the items that reach the top of the scale.
        values = self._estimates(np.array([np.full(len(items), code), items]))
        best = np.argsort(-values, kind="stable")[: whole_number("n", n)]
        return self._listed(ITEM, items[best], estimate=_within_scale(model, values[best]), ratings=counts[items[best]])

    @public
    def similar_users(self, user: Any, n: int = 10) -> pd.DataFrame:
        """The `n` users most like this one, with the number of items that each `shared` with them."""
        return self._similar(USER, user, n)

    @public
    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The `n` items most like this one, with the number of raters that each `shared` with it."""
        return self._similar(ITEM, item, n)

    def _similar(self, side: int, name: Any, n: int) -> pd.DataFrame:
        likeness, shared = self._model.likeness(side, self._code(side, name))
        best = np.lexsort((-shared, -likeness))[: min(whole_number("n", n), int((likeness > 0).sum()))]
        return self._listed(side, best, similarity=likeness[best], shared=shared[best])

    def _listed(self, side: int, codes: Array, **columns: Array) -> pd.DataFrame:
        table = pd.DataFrame(columns)
        table.insert(0, self.columns[side], self._ids[side].take(codes), allow_duplicates=True)
        return table

    def as_summary(self) -> Summary:
        model = self._model
        size = f"{len(model.ratings):,} by {counted(model.sizes[USER], 'user')} of {counted(model.sizes[ITEM], 'item')}"
        facts = [
            ("Ratings", size),
            ("Similarity", model.similarity),
            ("Neighbours", f"{self.k}, with damping {self.damping:g}"),
        ]
        if len(self._counts) == len(self._dampings) == 1:
            return Summary(f"{self.kind.capitalize()}-based recommender", tuple(facts), warnings=self.notes)
        against = f"; the overall mean gives {format_number(float(model.ratings.std()))}"
        facts.append(("RMSE", f"{format_number(self.rmse)} in {self._plan.folds} folds{against}"))
        table = frame_table(self._path.rename(columns={"damping": "Damping", "rmse": "RMSE", "mae": "MAE"}))
        return Summary(f"{self.kind.capitalize()}-based recommender", tuple(facts), (table,), warnings=self.notes)

    @public
    def plot(self, *, ax: Any = None) -> Any:
        """The cross-validated error against `k`."""
        from statreg.plots.canvas import canvas
        from statreg.plots.labels import label_ticks
        from statreg.plots.lines import curve, reference_line

        errors, spread = self._path["rmse"].to_numpy(), self._path["std_error"].to_numpy()
        with canvas(ax) as (figure, (axes,)):
            curve(axes, np.arange(len(errors)), errors, errors - spread, errors + spread).set_marker("o")
            reference_line(axes, x=self._counts.index(self.k))
            label_ticks(axes.xaxis, self._counts)
            axes.set(xlabel="Neighbours (0: biases alone)", ylabel="RMSE", title="Cross-validated error, ± 1 SE")
        return figure


def _within_scale(model: Neighbourhood, values: Array) -> Array:
    return np.asarray(np.clip(values, model.ratings.min(), model.ratings.max()))
