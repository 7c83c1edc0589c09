"""The blocked kernel and the solver against plain dense algebra, on both sides of every size threshold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from statreg.core.design import Block, Design
from statreg.solvers.blocked_qr import design_triangle
from statreg.solvers.crossprod import cluster_gram, gram, row_quadratic_forms, transposed_times
from statreg.solvers.least_squares import least_squares

BLOCK_KINDS = st.sampled_from(["number", "indicators", "contrasts", "slopes", "same factor"])


def random_design(rng, rows, kinds):
    """A design, and the same matrix built by hand."""
    blocks, parts, codes, cells = [Block(np.array([0]))], [np.ones((rows, 1))], None, 0
    for kind in kinds:
        values = rng.normal(3, 2, rows) if kind in ("number", "slopes", "same factor") else None
        part, coding = np.ones((rows, 1)), None
        if kind != "number":
            if kind != "same factor" or codes is None:
                cells = int(rng.choice([3, 20]))
                codes = rng.integers(0, cells, rows).astype(np.int8)
            coding = rng.normal(size=(cells, cells - 1)) if kind == "contrasts" else np.arange(1, cells)
            part = (coding if coding.ndim == 2 else np.eye(cells)[:, coding])[codes]
        start = sum(earlier.shape[1] for earlier in parts)
        columns = np.arange(start, start + part.shape[1])
        blocks.append(Block(columns, values) if coding is None else Block(columns, values, codes, cells, coding))
        parts.append(part if values is None else part * values[:, None])
    return Design(rows, tuple(blocks)), np.hstack(parts)


@given(st.integers(0, 99), st.sampled_from([40, 9_000, 70_000]), st.lists(BLOCK_KINDS, max_size=4))
def test_products_equal_dense_algebra(seed, rows, kinds):
    rng = np.random.default_rng(seed)
    design, matrix = random_design(rng, rows, kinds)
    order = rng.permutation(design.width)[: max(1, design.width - 2)]
    design, matrix = design.select(order), matrix[:, order]
    signed, beta = rng.normal(size=rows), rng.normal(size=design.width)
    inner = np.cov(rng.normal(size=(design.width, 50))).reshape(design.width, -1)
    close = {"rtol": 1e-9, "atol": 1e-7}
    assert_allclose(design.dense(), matrix)
    assert_allclose(design.times(beta), matrix @ beta, **close)
    assert_allclose(transposed_times(design, signed), signed @ matrix, **close)
    for weights in (None, signed, signed**2):
        assert_allclose(gram(design, weights), matrix.T * (1 if weights is None else weights) @ matrix, **close)
    assert_allclose(row_quadratic_forms(design, inner), ((matrix @ inner) * matrix).sum(axis=1), **close)
    count = int(rng.choice([5, rows]))
    clusters, sums = rng.integers(0, count, rows), np.zeros((count, design.width))
    np.add.at(sums, clusters, matrix * signed[:, None])
    assert_allclose(cluster_gram(design, signed, clusters, count), sums.T @ sums, **close)


@pytest.mark.parametrize("kinds", [["number"], ["contrasts", "number", "slopes"]])
@pytest.mark.parametrize("mixed", [False, True])
def test_more_clusters_than_a_chunk_has_rows(kinds, mixed):
    rng, rows, count = np.random.default_rng(0), 150_000, 70_000
    design, matrix = random_design(rng, rows, kinds)
    order = rng.permutation(design.width)
    design, matrix = design.select(order), matrix[:, order]
    if mixed:
        mix = rng.normal(size=(design.width, 2))
        design, matrix = Design(rows, design.blocks, mix=mix), matrix @ mix
    scale, clusters = rng.normal(size=rows), rng.integers(0, count, rows)
    sums = np.array([np.bincount(clusters, scale * column) for column in matrix.T])
    assert_allclose(cluster_gram(design, scale, clusters, count), sums @ sums.T, rtol=1e-9, atol=1e-6)


@given(st.integers(0, 99), st.sampled_from([150, 9_000]), st.lists(BLOCK_KINDS, min_size=1, max_size=3))
def test_a_repeated_column_is_aliased_in_place(seed, rows, kinds):
    rng = np.random.default_rng(seed)
    design, matrix = random_design(rng, rows + 400, kinds)
    repeat, fresh = matrix @ rng.normal(size=design.width), rng.normal(size=design.rows)
    response, weights = rng.normal(size=design.rows), rng.uniform(0.1, 5, design.rows)
    solution = least_squares(design.join(Design.from_columns([repeat, fresh], design.rows)), response, weights)
    weighted = np.column_stack([matrix, fresh]) * np.sqrt(weights)[:, None]
    assert_array_equal(np.flatnonzero(np.isnan(solution.coefficients)), [design.width])
    expected = np.linalg.lstsq(weighted, response * np.sqrt(weights))[0]
    assert_allclose(solution.coefficients[solution.kept], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("rows", [60, 30_000, 150_000])
@pytest.mark.parametrize(("degree", "start"), [(2, 2000), (3, 2000), (5, 0), (7, 10)])
def test_raw_polynomials_keep_their_digits(rows, degree, start):
    """The same curve in orthogonal Legendre columns is the reference."""
    rng = np.random.default_rng(0)
    x, response = start + rng.integers(0, 25, rows).astype(float), rng.normal(size=rows)
    design = Design.from_columns([x**k for k in range(1, degree + 1)], rows, intercept=True)
    basis = np.linalg.qr(np.polynomial.legendre.legvander((x - start - 12) / 12, degree))[0]
    solution = least_squares(design, response)
    assert solution.rank == degree + 1
    assert_allclose(solution.predict(design), basis @ (response @ basis), atol=1e-7)
    hat = row_quadratic_forms(solution.conditioner.apply(design), solution.bread)
    assert_allclose(hat, (basis**2).sum(axis=1), rtol=1e-6)


@given(st.integers(0, 99), st.sampled_from([40, 9_000, 70_000]), st.lists(BLOCK_KINDS, max_size=3), st.booleans())
def test_the_triangle_has_the_cross_products(seed, rows, kinds, weighted):
    rng = np.random.default_rng(seed)
    design, matrix = random_design(rng, rows, kinds)
    order, weights = rng.permutation(design.width), rng.uniform(0, 3, rows).round() if weighted else np.ones(rows)
    triangle, matrix = design_triangle(design.select(order), weights if weighted else None), matrix[:, order]
    assert_array_equal(triangle, np.triu(triangle))
    assert_allclose(triangle.T @ triangle, matrix.T * weights @ matrix, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("factor_first", [True, False])
def test_a_wide_factor_beside_a_raw_cubic_keeps_its_digits(factor_first):
    """Legendre columns are the reference. A value that is constant within levels must still be found aliased."""
    rng, rows, cells = np.random.default_rng(0), 30_000, 40
    x, response, codes = rng.integers(2000, 2025, rows) * 1.0, rng.normal(size=rows), rng.integers(0, cells, rows)
    factor = Design(rows, (Block(np.arange(cells - 1), None, codes, cells, np.arange(1, cells)),))
    cubic, by_level = Design.from_columns([x, x**2, x**3], rows), rng.uniform(1e3, 1e3 + 1, cells)[codes]
    design = (factor.join(cubic) if factor_first else cubic.join(factor)).with_intercept()
    design, weights = design.join(Design.from_columns([by_level], rows)), rng.uniform(0.5, 2, rows)
    reference = np.hstack([np.polynomial.legendre.legvander((x - 2012) / 12, 3), factor.dense()])
    basis, roots = np.linalg.qr(reference * np.sqrt(weights)[:, None])[0], np.sqrt(weights)
    solution = least_squares(design, response, weights)
    assert_array_equal(solution.kept, np.arange(design.width - 1))
    assert_allclose(solution.predict(design) * roots, basis @ (response * roots @ basis), atol=1e-8)
    conditioned = solution.conditioner.apply(design)
    assert conditioned.mix is None
    assert_allclose(row_quadratic_forms(conditioned, solution.bread) * weights, (basis**2).sum(axis=1), rtol=1e-7)
    assert_allclose(gram(conditioned, weights) @ solution.bread, np.eye(solution.rank), atol=1e-4)


def test_a_trend_for_each_level_keeps_its_digits_and_its_aliases():
    """Each level's own line is the reference. Levels of one row, or of one time, have no slope."""
    rng, cells = np.random.default_rng(0), 60
    codes = np.append(rng.integers(0, cells - 2, 20_000), [cells - 2, cells - 1, cells - 1, cells - 1])
    time = np.append(1.7e9 + rng.integers(0, 10_000, 20_000), [1.7e9 + 0.1] * 4)
    response, every = rng.normal(size=len(codes)), np.arange(cells)
    design = Design(
        len(codes), (Block(every, None, codes, cells, every), Block(every + cells, time, codes, cells, every))
    )
    solution = least_squares(design, response)
    slopes = [np.polyfit(time[codes == g] - 1.7e9, response[codes == g], 1)[0] for g in range(cells - 2)]
    assert_allclose(solution.coefficients[cells:], [*slopes, np.nan, np.nan], rtol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_an_alias_is_found_behind_a_column_that_is_barely_distinct(seed):
    """The third column is the second less the first, but for the rounding of their sum."""
    small, large, response = np.random.default_rng(seed).normal(size=(3, 500)) * [[1e-7], [1e3], [1]]
    design = Design.from_columns([large, large + small, small], 500, intercept=True)
    solution, plain = least_squares(design, response), np.column_stack([np.ones(500), large, small * 1e7])
    assert_array_equal(solution.kept, [0, 1, 2])
    assert_allclose(solution.predict(design), plain @ np.linalg.lstsq(plain, response)[0], atol=1e-5)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    design, _ = random_design(np.random.default_rng(0), 200_000, ["number", "indicators", "slopes"])
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(gram(design))
    assert_array_equal(*results)
