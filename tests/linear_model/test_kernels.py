"""Each kernel of the regressions against its twin, on several threads and with a partial tile."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bootmix._core import kernels
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.seeds import draw_seed
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting.refits import WhitenedDesign
from reference.linear import refit, scatter
from regression_cases import linear_data

THREADS = 3
CLOSE = {"rtol": 1e-9, "atol": 1e-9}
ROWS = {
    "n": st.sampled_from([29, 128, 1101]),
    "d": st.integers(1, 11),
    "weighted": st.booleans(),
    "dtype": st.sampled_from([np.float64, np.float32]),
    "order": st.sampled_from("CF"),
}


def rows_of(x, weighted, dtype, order):
    """The rows for the kernel, their weights for the twin, and the slice of each block."""
    weights = np.random.default_rng(1).random(len(x)) if weighted else np.ones(len(x))
    rows = Rows(np.asarray(x, dtype, order), weights if weighted else None)
    return rows, weights, [rows.span(block, block + 1) for block in range(rows.n_blocks)]


@given(**ROWS, targets=st.integers(1, 5))
def test_cross_products(variant, n, d, weighted, dtype, order, targets):
    data, origin = linear_data(n, d + targets)[0], np.linspace(-1, 1, d + targets)
    x, weights, blocks = rows_of(data[:, :d], weighted, dtype, order)
    found = kernels.scatter.block_products(x, Rows(data[:, d:]), origin, 0, len(blocks), THREADS)
    for sums, block in zip(found, blocks, strict=True):
        count, totals, xx, yx, yy = np.split(sums, np.cumsum([1, d + targets, d * d, targets * d]))
        xx = np.triu(xx.reshape(d, d))
        parts = count, totals, xx + np.triu(xx, 1).T, yx.reshape(targets, d), yy
        X, Y = x.X[block] - origin[:d], data[block, d:] - origin[d:]
        for part, truth in zip(parts, scatter.block_products(X, Y, weights[block]), strict=True):
            assert_allclose(part, truth, **CLOSE)


@given(**ROWS, targets=st.integers(1, 5), intercept=st.booleans())
def test_householder_factors(variant, n, d, weighted, dtype, order, targets, intercept):
    data, origin = linear_data(n, d + targets)[0], np.linspace(-1, 1, d + targets)
    x, weights, blocks = rows_of(data[:, :d], weighted, dtype, order)
    y, p = Rows(data[:, d:]), d + intercept
    found = kernels.scatter.block_factors(x, y, origin, intercept, 0, len(blocks), THREADS)
    for factor, block in zip(found, blocks, strict=True):
        signed = factor[:p] * np.sign(factor.diagonal()[:p, None])
        parts = signed[:, :p], signed[:, p:], factor[p, p:]
        X, Y = x.X[block] - origin[:d], data[block, d:] - origin[d:]
        expected = scatter.block_factors(X, Y, weights[block], intercept)
        for part, truth in zip(parts, expected, strict=True):
            assert_allclose(part, truth, **CLOSE)


@pytest.mark.parametrize(
    ("scheme", "cluster_size"),
    [(scheme.name.lower(), 1) for scheme in RegressionScheme]
    + [("pairs", 3), ("bayesian", 3), ("wild", 3)],
)
@given(
    n=st.sampled_from([90, 128, 301]),
    d=st.integers(1, 9),
    intercept=st.booleans(),
    ridge=st.sampled_from([0, 9]),
)
def test_refits(variant, scheme, cluster_size, n, d, intercept, ridge):
    (x, y), seed, units = linear_data(n, d), draw_seed(5), range(7, 11)
    groups = np.random.default_rng(0).permutation(n) // cluster_size
    groups, clusters = (groups, groups) if cluster_size > 1 else (np.arange(n), None)
    design = WhitenedDesign(x, y, intercept, ridge, scheme.replace("parametric", "wild"), clusters)
    if scheme == "parametric":  # with noise for all n rows, not just for p that stand for them
        design.tiles[:, -1] = np.sqrt(design.solution.noise_variance[0])
    problem = design.tiles, design.n, design.groups, groups.max() + 1, design.penalty
    changes = kernels.refit.refits(
        *problem, RegressionScheme[scheme.upper()], seed, units.start, len(units), THREADS
    )
    expected = refit.refits(x, y, groups, scheme, seed, units, intercept, ridge)
    assert_allclose(design.estimate[:, None] + design.unwhiten @ changes, expected, atol=1e-10)
