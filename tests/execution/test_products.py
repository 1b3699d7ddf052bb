"""Products and triangular algebra with fixed bits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._execution import products, triangles
from reference.core import blocks

SIZES = st.sampled_from([1, 2, 3, 7, 8, 23, 24, 49, 101])
DEPTHS = st.sampled_from([1, 5, 256, 601])
LAYOUTS = st.tuples(st.sampled_from([np.float32, np.float64]), st.sampled_from("CFS"))


def matrix(rows, columns, layout=(np.float64, "C"), seed=0):
    """Small integers, whose products are exact. The layout "S" is strided and backward."""
    values = np.random.default_rng(seed).integers(-9, 10, (rows, 2 * columns)).astype(layout[0])
    return values[::-1, ::2] if layout[1] == "S" else np.array(values[:, ::2], order=layout[1])


@given(SIZES, SIZES, DEPTHS, LAYOUTS, LAYOUTS, st.tuples(*[st.booleans()] * 5), st.integers(1, 3))
def test_the_product_agrees_with_its_twin(variant, m, n, depth, a, b, flags, n_blocks):
    weighted, centred, fresh, single, stacked = flags

    def part(lines, layout, seed):
        centres = (matrix(1, size, seed=seed)[0] if centred else None for size in (lines, depth))
        return matrix(lines, depth, layout, seed), *centres

    left, right = [part(m, a, 1)], [part(n, b, 2), *[part(5, a, 3)] * stacked]
    weights = matrix(1, depth)[0] if weighted else None
    found, expected = (matrix(m, n + 5 * stacked, (a[0], "C")) for _ in range(2))
    kernels.blocks.add_product(left, right, weights, found, -1, fresh, False, single, n_blocks, 3)
    blocks.add_product(left, right, weights, expected, -1, fresh)
    assert_array_equal(found, expected)


@given(SIZES, DEPTHS, LAYOUTS, LAYOUTS, st.booleans())
def test_each_product_agrees_with_numpy(variant, d, n, layout, other, weighted):
    X, Y, centre = matrix(n, d, layout), matrix(n, 3, other, 1), matrix(1, d + 3, seed=2)[0]
    weights = matrix(1, n, seed=3)[0] if weighted else None
    Z = np.c_[np.c_[X, Y] - centre, np.ones(n)]
    expected = Z.T * (weights if weighted else 1) @ Z
    assert_array_equal(products.gram(X, weights, centre, beside=Y, ones=True), expected)
    assert_array_equal(products.gram(X, mirror=False, single=False), np.triu(X.T @ X))
    assert_array_equal(products.row_gram(X, centre[:d]), Z[:, :d] @ Z[:, :d].T)
    assert_array_equal(products.matmul(X.T, Y), X.T @ Y)
    assert_array_equal(products.matmul(Y, Y.T, centre=centre[d:]), Z[:, d:-1] @ Y.T)
    assert_array_equal(products.cross(Z[:, d:], X, weights, centre[:d]), expected[d:, :d])


def test_batches_cover_the_product(monkeypatch):
    monkeypatch.setattr(products, "BATCH_TERMS", 2**20)
    A, B, centre = matrix(2500, 600), matrix(600, 9, seed=1), matrix(1, 600)[0]
    assert_array_equal(products.matmul(A, B, centre=centre), (A - centre) @ B)
    assert_array_equal(products.gram(A, A[:, 0]), A.T * A[:, 0] @ A)


def test_long_float32_sums_keep_their_digits():
    X = np.random.default_rng(0).random((400_000, 3), np.float32)
    assert_allclose(products.gram(X), X.T.astype(float) @ X.astype(float), rtol=1e-7)


@pytest.mark.parametrize("size", [1, 9, 100, 530])
def test_triangles_agree_with_numpy(variant, size):
    X = np.random.default_rng(0).standard_normal((2 * size + 3, size + 2))
    whole = X.T @ X
    A, B = whole[:size, :size], X[:size, : min(size, 31)]
    R, part = np.triu(A), whole.copy()
    assert triangles.cholesky(R)
    assert_allclose(R, np.linalg.cholesky(A, upper=True), atol=1e-11)
    assert_allclose(R @ triangles.solve_upper(R, B), B, atol=1e-11)
    assert_allclose(R.T @ triangles.solve_upper(R, B[:, 0], True), B[:, 0], atol=1e-11)
    assert_allclose(R.T @ triangles.solve_upper(R, B, True), B, atol=1e-11)
    assert_allclose(R @ triangles.invert_upper(R), np.eye(size), atol=1e-11)
    assert triangles.cholesky(part, size)
    corner = np.linalg.cholesky(whole, upper=True)[size:, size:]
    assert_allclose(part[size:, size:], np.triu(corner.T @ corner), atol=1e-9)
    scale = np.sqrt(A.diagonal())
    assert 0.7 < kernels.blocks.inverse_norm(R, scale) / blocks.inverse_norm(R, scale) < 2.001
    A[-1, -1] = 0
    assert not triangles.cholesky(A.copy())


def test_the_small_kernels_agree_with_their_twins(variant):
    square = matrix(30, 30) + 100 * np.eye(30)
    found, expected = square.copy(), square.copy()
    kernels.blocks.solve_lower(square, found, 3), blocks.solve_lower(square, expected)
    assert_allclose(found, expected, atol=1e-14)
    kernels.blocks.solve_vector(square, found[0], False)
    blocks.solve_vector(square, expected[0], False)
    kernels.blocks.fill_lower(found, True), blocks.fill_lower(expected, True)
    assert kernels.blocks.small_cholesky(found)
    assert blocks.small_cholesky(expected)
    assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(30_000, 20), (1100, 790)])
def test_threads_do_not_change_the_bits(use_threads, dtype, shape):
    X, results = np.random.default_rng(0).standard_normal(shape).astype(dtype), []
    for threads in 1, 3:
        with use_threads(threads):
            triangles.cholesky(R := products.gram(X, X[:, 0] ** 2, X[0]))
            results.append([R, triangles.invert_upper(R), products.matmul(X, X[:60].T)])
    for one, several in zip(*results, strict=True):
        assert_array_equal(one, several)
