"""The kernels that centre and refine least squares, against their twins."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._execution.rows import Rows
from reference.linear import scatter
from regression_cases import linear_data

CLOSE = {"rtol": 1e-9, "atol": 1e-9}
ROWS = {
    "n": st.sampled_from([1, 29, 128, 1101]),
    "d": st.sampled_from([1, 2, 5, 11, 70]),
    "weighted": st.booleans(),
    "dtype": st.sampled_from([np.float64, np.float32]),
    "order": st.sampled_from("CF"),
}


def rows_of(n, d, weighted, dtype, order):
    """The rows for the kernel, and their weights for the twin."""
    weights = np.random.default_rng(1).random(n) if weighted else np.ones(n)
    X = np.asarray(linear_data(n, d)[0], dtype, order)
    return Rows(X, weights if weighted else None), weights


@given(**ROWS)
def test_centring(variant, n, d, weighted, dtype, order):
    x, weights = rows_of(n, d, weighted, dtype, order)
    origin, found = np.empty(d), (np.empty((n, d), order=order), np.empty(d), np.empty(d))
    kernels.scatter.typical(x, np.arange(0, n, 2), origin)
    assert_array_equal(origin, scatter.typical(x.X[::2]))
    kernels.scatter.centre_rows(x, origin, 0.01, *found, 3)
    for part, truth in zip(found, scatter.centre_rows(x.X - origin, weights, 0.01), strict=True):
        assert_allclose(part, truth, **CLOSE)
    square, expected = np.ones((2, d, d))
    kernels.scatter.add_outer(square, origin, -0.5, 2)
    scatter.add_outer(expected, origin, -0.5, 2)
    assert_allclose(square, expected, **CLOSE)


@given(**ROWS, targets=st.integers(1, 5))
def test_residuals(variant, n, d, weighted, dtype, order, targets):
    x, weights = rows_of(n, d, weighted, dtype, order)
    rng, origin = np.random.default_rng(2), np.linspace(-1, 1, d + targets)
    Y, table = rng.normal(size=(n, targets)), rng.normal(size=(targets, d + 1))
    found = kernels.scatter.block_residuals(x, Rows(Y), origin, table, 0, x.n_blocks, 3)
    expected = scatter.block_residuals(x.X - origin[:d], Y - origin[d:], weights, table)
    assert_allclose(found.sum(axis=0), np.concatenate(expected, axis=None), **CLOSE)
