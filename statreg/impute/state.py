"""One chain's current values, with the predictors and cross-products that follow from them."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from statreg.core.arrays import Array
from statreg.impute.variables import Variable


class Layout:
    """Where each variable's predictors sit among all of them. The intercept comes first."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = variables
        edges = np.cumsum([1, *(variable.width for variable in variables.values())]).tolist()
        self.places = {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(variables)}
        self.width: int = edges[-1]
        self.owners = ["", *(name for name, variable in variables.items() for _ in range(variable.width))]

    def positions(self, names: Iterable[str]) -> Array:
        """The intercept's, and these variables'."""
        wanted = {"", *names}
        return np.flatnonzero([owner in wanted for owner in self.owners])


class State:
    """`predictors` has a row for each predictor and a column for each row of the table. `given` keeps the gaps."""

    def __init__(self, layout: Layout, values: Mapping[str, Array], rows: int) -> None:
        self.layout, self.given, self.values, self.rows = layout, values, dict(values), rows
        self.predictors = np.empty((layout.width, rows))
        self.predictors[0] = 1.0
        for name, variable in layout.variables.items():
            self.predictors[layout.places[name]] = variable.as_predictors(values[name])
        self._owned: set[str] = set()
        self._gathered: tuple[Array, Array] | None = None

    @cached_property
    def gram(self) -> Array:
        """Over all rows. Once asked for, it is kept current at the cost of the changed rows alone."""
        return np.asarray(self.predictors @ self.predictors.T)

    def on(self, rows: Array) -> Array:
        """The predictors on these rows. A step asks for the same rows several times."""
        if self._gathered is None or self._gathered[0] is not rows:
            self._gathered = rows, self.predictors.take(rows, axis=1, mode="clip")
        return self._gathered[1]

    def gram_on(self, rows: Array, others: Array) -> Array:
        """Over `rows`, where `others` are the rest."""
        if len(rows) < len(others):
            part = self.predictors.take(rows, axis=1)
            return np.asarray(part @ part.T)
        part = self.on(others)
        return np.asarray(self.gram - part @ part.T)

    def set(self, name: str, rows: Array, values: Array) -> None:
        if name not in self._owned:
            self._owned.add(name)
            self.values[name] = self.values[name].copy()
        self.values[name][rows] = values
        place, new = self.layout.places[name], self.layout.variables[name].as_predictors(values)
        if "gram" in self.__dict__:
            part = self.on(rows)
            old = part[place].copy()
            change = (new - old) @ part.T
            change[:, place] = new @ new.T - old @ old.T
            self.gram[place] += change
            self.gram[:, place] = self.gram[place].T.copy()
        self._gathered = None
        for predictor, cells in zip(self.predictors[place], new, strict=True):
            predictor[rows] = cells

    def frame(self, values: Mapping[str, Array]) -> pd.DataFrame:
        """Some variables' values, as a table for a formula to read."""
        return pd.DataFrame({name: self.layout.variables[name].as_array(v) for name, v in values.items()}, copy=False)
