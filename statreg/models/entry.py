"""From a user's call to a fit: any kind of data, and options given as expressions or arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from statreg.core.errors import FormulaError, OptionError
from statreg.core.partitions import is_partitioned
from statreg.formula.parser import on_one_line, parse
from statreg.formula.scope import CONSTANTS
from statreg.formula.syntax import quote
from statreg.formula.terms import parse_formula
from statreg.io.frames import aligned, as_frame
from statreg.models.spec import ModelSpec


def fit_model(
    spec: ModelSpec,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """What every `sr.<model>` calls."""
    if isinstance(spec.formula, str) and "\n" in spec.formula:
        spec = replace(spec, formula=on_one_line(spec.formula))
    bind = partial(bind_options, spec, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context)
    if hasattr(type(data), "fit_pooled"):
        return data.fit_pooled(bind)
    names = names_read(spec.formula, weights, subset, cluster).difference(
        context if isinstance(context, Mapping) else ()
    )
    bound, frame = bind(data if is_partitioned(data) else as_frame(data, names))
    return bound.fit(frame)


def names_read(formula: str, *options: Any) -> set[str]:
    """The names in a formula and in those options that are expressions or lists of names."""
    parsed = parse_formula(formula)
    names = {name for node in (parsed.response, *parsed.parts) if node is not None for name in node.names()}
    for option in options:
        for text in option[:8] if isinstance(option, list | tuple) else [option]:
            if isinstance(text, str):
                names.add(text)
                with suppress(FormulaError):
                    names.update(parse(text).names())
    return names - CONSTANTS.keys()


def bind_options(
    spec: ModelSpec,
    frame: pd.DataFrame,
    *,
    weights: Any = None,
    subset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    context: Mapping[str, Any] | None = None,
) -> tuple[ModelSpec, pd.DataFrame]:
    """Put the options that were given into the spec. An array becomes a column of the frame, which the spec names."""
    if is_partitioned(frame):
        given = [weights, subset, *(cluster if isinstance(cluster, list | tuple) else [cluster])]
        if not all(value is None or isinstance(value, str) for value in given):
            raise OptionError("With a Dask frame, weights, subset and cluster must be expressions over its columns.")
        header = pd.DataFrame(columns=list(map(str, frame.columns)))
        bound, _ = bind_options(
            spec, header, weights=weights, subset=subset, vcov=vcov, cluster=cluster, context=context
        )
        return bound, frame
    columns: dict[str, pd.Series] = {}

    def expression(value: Any, name: str) -> str:
        if isinstance(value, str):
            return quote(value) if value in frame.columns else value.strip().removeprefix("~")
        columns[f"({name})"] = aligned(frame, value, name)
        return quote(f"({name})")

    changes: dict[str, Any] = {
        name: expression(value, name) for name, value in (("weights", weights), ("subset", subset)) if value is not None
    }
    if vcov is not None or cluster is not None:
        terms = None
        if cluster is not None:
            parts = _cluster_parts(cluster, frame)
            terms = " + ".join(expression(part, f"cluster {i}") for i, part in enumerate(parts, 1))
        changes["covariance"] = replace(spec.covariance, kind=vcov, cluster=terms)
    if context is not None:
        if not isinstance(context, Mapping):
            raise OptionError('context must be a dict of names, such as {"k": 3}.')
        changes["context"] = {}
        for name, value in context.items():
            is_vector = isinstance(value, np.ndarray | pd.Series | list) and np.ndim(value) == 1
            if is_vector and len(value) == len(frame) and name not in frame.columns and name in spec.formula:
                columns[name] = aligned(frame, value, f"context['{name}']")
            else:
                changes["context"][name] = tuple(value) if is_vector else value
    return replace(spec, **changes) if changes else spec, frame.assign(**columns) if columns else frame


def _cluster_parts(cluster: Any, frame: pd.DataFrame) -> list[Any]:
    """One item for each way of clustering."""
    if isinstance(cluster, pd.DataFrame):
        return [column for _, column in cluster.items()]
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        return list(cluster.T)
    listed = isinstance(cluster, list | tuple) and 0 < len(cluster) != len(frame)
    several = listed and len(cluster) <= 8 and all(isinstance(part, str) or np.ndim(part) == 1 for part in cluster)
    parts = list(cluster) if several else [cluster]
    return [quote(part) if isinstance(part, str) and part in frame.columns else part for part in parts]
