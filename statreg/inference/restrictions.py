"""What each kind of analysis of variance tests, as linear restrictions on a fit's coefficients."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.errors import FitError, UnsupportedError, listing
from statreg.core.estimates import Covariance, Estimates
from statreg.core.protocols import Parametric
from statreg.formula.coding import FactorCoding
from statreg.formula.encoder import Encoder
from statreg.formula.values import Column, Contrast, Factor, Matrix
from statreg.solvers.least_squares import least_squares
from statreg.solvers.triangular import invert_upper


def tested_terms(fit: Parametric) -> dict[str, Array]:
    """The formula's terms with their coefficients. Thresholds and penalised smooths are not among them."""
    known, labels = fit.estimates.terms, _unpenalised(fit).terms.labels
    return {label: np.array(known[label], dtype=np.intp) for label in labels if label in known}


def has_smooths(fit: Parametric) -> bool:
    return _unpenalised(fit) is not fit.encoder


def _unpenalised(fit: Parametric) -> Encoder:
    return getattr(fit.encoder, "parametric", fit.encoder)


def containing(fit: Parametric) -> dict[str, Array]:
    """For each term, the coefficients of the interactions that contain it."""
    columns, terms = tested_terms(fit), _unpenalised(fit).terms
    variables = {label: set(term) for label, term in zip(terms.labels, terms.terms, strict=True)}
    interactions = [label for label in columns if len(variables[label]) > 1]
    return {
        label: np.concatenate([np.arange(0), *(columns[i] for i in interactions if variables[label] < variables[i])])
        for label in columns
    }


def sequential(estimates: Estimates, terms: Mapping[str, Array], metric: Covariance) -> dict[str, Array]:
    """Type 1: each term's columns, made orthogonal to all before them. The rows are orthonormal under `metric`."""
    order = np.concatenate([np.arange(0), *terms.values()])
    order = order[~np.isnan(estimates.values[order])]
    rows = orthonormal(np.equal.outer(order[::-1], np.arange(len(estimates.values))).astype(float), metric)[::-1]
    place = np.full(len(estimates.values), -1)
    place[order] = np.arange(len(order))
    return {label: rows[place[columns][place[columns] >= 0]] for label, columns in terms.items()}


def marginal(estimates: Estimates, columns: Array, beyond: Array, metric: Covariance) -> Array:
    """Type 2: that `columns` add nothing to a model that has all others but those `beyond`."""
    given, both = vanishing(estimates, beyond), vanishing(estimates, np.concatenate([beyond, columns]))
    both = orthonormal(both, metric)
    if len(given) and estimates.null_space is not None and np.isfinite(both).all():
        # Under aliasing `given` are not the first rows. A rotation in the metric makes them so, in any units.
        first, second = (metric.conditioner.apply_to_rows(rows) for rows in (both, orthonormal(given, metric)))
        both = np.linalg.qr(first @ metric.inner @ second.T, "complete")[0].T @ both
    return both[len(given) :]


def vanishing(estimates: Estimates, columns: Array) -> Array:
    """Independent restrictions which say that the model needs none of these columns."""
    width, null_space = len(estimates.values), estimates.null_space
    tied = np.zeros(len(columns), dtype=bool) if null_space is None else null_space[columns].any(axis=1)
    alone = np.equal.outer(columns[~tied & ~np.isnan(estimates.values[columns])], np.arange(width)).astype(float)
    if null_space is None or not tied.any():
        return alone
    # With aliasing, the other columns can stand in for some of these, and only the estimable part is restricted.
    vectors = null_space[columns[tied]]
    scale = np.abs(vectors).max(axis=1)
    vectors = vectors[:, vectors.any(axis=0)] / scale[:, None]
    basis = linalg.null_space((vectors / np.abs(vectors).max(axis=0)).T, 1e-7).T / scale
    rows = np.zeros((len(basis), width))
    rows[:, columns[tied]] = basis
    return np.vstack([alone, rows])


def orthonormal(rows: Array, metric: Covariance) -> Array:
    """Gram-Schmidt, in the inner product that a covariance gives to linear combinations."""
    if not len(rows):
        return rows
    involved = metric.conditioner.apply_to_rows(rows)
    used = np.flatnonzero(involved.any(axis=0))
    try:
        if len(used) == len(rows) == np.count_nonzero(involved) == np.count_nonzero(rows):
            # Single coefficients, as most terms' are: their own block of the covariance holds the inner products.
            places, result = involved.nonzero()[1], np.zeros_like(rows)
            root = linalg.cholesky(metric.inner[places[:, None], places])
            result[:, rows.nonzero()[1]] = invert_upper(root).T * (rows.sum(axis=1) / involved.sum(axis=1))
            return result
        root = linalg.cholesky(metric.inner[np.ix_(used, used)], lower=True)
        triangle = linalg.qr((involved[:, used] @ root).T, mode="r")[0][: len(rows)]
        return np.asarray(linalg.solve_triangular(triangle, rows, trans="T"))
    except (linalg.LinAlgError, ValueError):
        return np.full_like(rows, np.nan)


def refuse_aliased(estimates: Estimates) -> None:
    if len(aliased := np.flatnonzero(np.isnan(estimates.values))):
        raise FitError(
            f"Type 3 tests average over every cell, but {listing(estimates.names[j] for j in aliased)} could not be "
            "estimated: a cell is empty or a column repeats others. Use type=2."
        )


def sum_coded(fit: Parametric) -> dict[str, Array]:
    """Type 3: each term's coefficients as they would be under sum-to-zero contrasts."""
    estimates, encoder = fit.estimates, _unpenalised(fit)
    refuse_aliased(estimates)
    values, rows = _spanning_rows(encoder)
    own, summed = encoder.design(values, rows).dense(), _sum_encoder(encoder).design(values, rows).dense()
    change = np.linalg.lstsq(summed, own)[0]
    if not np.allclose(summed @ change, own, atol=1e-7):
        raise UnsupportedError("This formula means another model under sum-to-zero contrasts. Use type=2.")
    change[np.abs(change) < 1e-11] = 0
    terms, restrictions = tested_terms(fit), {}
    source = np.concatenate([encoder.term_columns[label] for label in terms])
    # A multinomial model has the design's columns once for each outcome.
    places = np.hstack([np.sort(terms[label]).reshape(-1, len(encoder.term_columns[label])) for label in terms])
    for label in terms:
        block = change[np.ix_(np.array(encoder.term_columns[label]), source)]
        stacked = np.zeros((len(places), len(block), len(estimates.values)))
        for outcome, columns in enumerate(places):
            stacked[outcome][:, columns] = block
        restrictions[label] = stacked.reshape(-1, len(estimates.values))
    return restrictions


def sum_coded_design(encoder: Encoder, design: Design) -> Design:
    """The same rows under sum-to-zero contrasts."""
    blocks = _sum_encoder(encoder).design(*_spanning_rows(encoder)).blocks
    pairs = zip(design.blocks, blocks, strict=True)
    return replace(design, blocks=tuple(replace(block, coding=other.coding) for block, other in pairs))


def _sum_encoder(encoder: Encoder) -> Encoder:
    codings = {
        text: replace(coding, contrast=Contrast("sum", None, coding.contrast.columns))
        if isinstance(coding, FactorCoding) and coding.contrast.kind in ("treatment", "sas")
        else coding
        for text, coding in encoder.codings.items()
    }
    return replace(encoder, codings=codings)


def _spanning_rows(encoder: Encoder) -> tuple[dict[str, Column], int]:
    """Made-up rows that determine every coefficient: each term's cells and unit values, with all else at zero."""
    variables = encoder.terms.variables
    codings = [encoder.codings[variable.text] for variable in variables]
    sizes = [len(c.levels) if isinstance(c, FactorCoding) else len(c.suffixes) + 1 for c in codings]
    grids = [np.zeros((1, len(variables)), dtype=np.intp)]
    for term in encoder.terms.terms:
        places = [variables.index(variable) for variable in term]
        grid = np.zeros((math.prod(sizes[i] for i in places), len(variables)), dtype=np.intp)
        grid[:, places] = np.indices([sizes[i] for i in places]).reshape(len(places), -1).T
        grids.append(grid)
    table = np.unique(np.vstack(grids), axis=0)
    values: dict[str, Column] = {
        variable.text: Factor(codes, coding.levels)
        if isinstance(coding, FactorCoding)
        else Matrix(np.eye(size)[codes, 1:], coding.suffixes)
        for variable, coding, codes, size in zip(variables, codings, table.T, sizes, strict=True)
    }
    return values, len(table)


def nesting(small: Parametric, large: Parametric) -> tuple[Array, Array]:
    """The restrictions, with their targets, that turn the large model into the small one."""
    ours, theirs = large.estimates, small.estimates
    offsets_agree = set(small.encoder.terms.offsets) == set(large.encoder.terms.offsets)
    if offsets_agree and set(theirs.names) <= set(ours.names):
        shared = set(theirs.names)
        rows = vanishing(ours, np.flatnonzero([name not in shared for name in ours.names]))
        return rows, np.zeros(len(rows))
    inner, outer = small.training, large.training
    if (
        inner is None
        or outer is None
        or (outer.design.rows, outer.design.width) != (large.counts.used, len(ours.names))
    ):
        raise not_nested(small, large)
    kept = np.flatnonzero(~np.isnan(ours.values))
    columns = np.eye(inner.design.width)[~np.isnan(theirs.values)]
    offset = np.zeros(outer.design.rows) + _or_zero(inner.offset) - _or_zero(outer.offset)
    found = [within_span(outer.design.select(kept), vector) for vector in (offset, *map(inner.design.times, columns))]
    if any(coefficients is None for coefficients in found):
        raise not_nested(small, large)
    scale = (ours.covariance.model or ours.covariance).std_errors[kept]
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1)
    spanned = np.array(found[1:]).reshape(-1, len(kept)) / scale
    rows = np.zeros((len(kept) - len(spanned), len(ours.names)))
    rows[:, kept] = np.linalg.qr(spanned.T, "complete")[0][:, len(spanned) :].T / scale
    return rows, rows[:, kept] @ np.asarray(found[0])


def check_nested(small: Parametric, large: Parametric) -> None:
    """Refuse a small model that is no special case of the large one."""
    if has_smooths(small) or has_smooths(large):
        # Under a penalty nesting is approximate, but the large model must at least read the small one's columns.
        nested = _columns_read(small) <= _columns_read(large)
    else:
        nested = _random_effects(small) <= _random_effects(large) and _spans(large, small)
    if not nested:
        raise not_nested(small, large)


def _columns_read(fit: Parametric) -> set[str]:
    return {name for node in fit.encoder.terms.variables for name in node.names()} & set(fit.encoder.memory.columns)


def _random_effects(fit: Parametric) -> set[tuple[int, str]]:
    """Each by its count of groups, since one grouping may go by several names."""
    terms = getattr(fit, "random_terms", ())
    return {(len(term.grouping.levels), name) for term in terms for name in term.encoder.names}


def _spans(large: Parametric, small: Parametric) -> bool:
    """One random mixture of the small model's columns and absorbed effects stands for them all."""
    inner, outer = small.training, large.training
    offsets_agree = set(small.encoder.terms.offsets) == set(large.encoder.terms.offsets)
    named = set(small.estimates.names) <= set(large.estimates.names) and set(small.absorbed) <= set(large.absorbed)
    if (offsets_agree and named) or inner is None or outer is None:
        return True
    sample = inner.design.take(slice(None, None, max(1, inner.design.rows // 500))).dense()
    spread, rng = sample.std(axis=0), np.random.default_rng(0)
    mixture = rng.uniform(1, 2, len(spread)) / np.where(spread > 0, spread, 1)
    vector = inner.design.times(mixture) + _or_zero(inner.offset) - _or_zero(outer.offset)
    for codes in () if inner.working is None else inner.working.absorbed:
        vector = vector + rng.uniform(1, 2, codes.max() + 1)[codes]
    design = outer.design
    if outer.working is not None and outer.working.absorbed:
        from statreg.solvers.absorb import Absorber
        from statreg.solvers.within import within_least_squares

        return _is_rounding(
            within_least_squares(Absorber(outer.working.absorbed, None), design, vector).residuals, vector
        )
    if large.encoder.terms.intercept and not design.intercept:
        design = Design.constant(design.rows).join(design)
    return within_span(design, vector) is not None


def within_span(design: Design, vector: Array) -> Array | None:
    """The coefficients that give this vector, or None if the columns cannot."""
    solution = least_squares(design, vector)
    return solution.coefficients if _is_rounding(vector - solution.predict(design), vector) else None


def _is_rounding(residuals: Array, vector: Array) -> bool:
    return bool(np.abs(residuals).max() <= 1e-6 * vector.std() + 1e-10 * np.abs(vector).max())


def not_nested(small: Parametric, large: Parametric) -> FitError:
    return FitError(
        f"'{small.spec.formula}' is not a special case of '{large.spec.formula}', so no test compares them. "
        "Use sr.compare for models that are not nested."
    )


def _or_zero(values: Array | None) -> Array | float:
    return 0.0 if values is None else values
