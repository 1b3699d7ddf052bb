"""Each mixture kernel by itself against its twin, on several blocks and a partly filled tile."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._execution.rows import Rows
from bootmix.mixture._e_step import e_step, in_vector_groups
from bootmix.mixture._em import EM, EMPath, MaximumLikelihood
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters, factors_of
from mixture_cases import blobs, each_kind
from reference.mixture import em, factors, incomplete, kmeans

N = 1301
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, N)
any_shape = given(d=st.sampled_from([*range(1, 10), 14, 53]), k=st.integers(1, 9))
assert_close = partial(assert_allclose, rtol=1e-8, atol=1e-8)


def mixture_near(X, k, kind):
    """A function that makes the kernels' parameters, and the same mixture for the twins."""
    rng, d = np.random.default_rng(k), X.shape[1]
    roots = np.eye(d) + 0.2 * rng.normal(size=(k, d, d)) / np.sqrt(d)
    full, variances = roots @ roots.mT, rng.uniform(1, 2, (k, d))
    spread = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}[kind]
    factors = factors_of(np.linalg.inv(spread) if kind in ("full", "tied") else 1 / spread, kind)
    weights, means = rng.dirichlet(np.full(k, 5)), X[:k] + 0.25
    make = partial(Parameters, kind, weights, means, factors)
    return make, (weights, means, em.full_matrices(spread, kind, k, d)), spread


def assert_same_moments(found, expected, parameters):
    log_likelihood, *lower, second = expected
    assert_close(found.log_likelihood * WEIGHTS.sum(), log_likelihood)
    for value, truth in zip(found[1:], lower, strict=False):
        assert_close(value, np.ravel(truth))
    if parameters.kind == "spherical":  # only the sum over the columns is kept
        sums = found.second.reshape(parameters.k, -1).sum(axis=1)
        assert_close(sums, np.einsum("kii->k", second))
    elif parameters.kind == "diag":
        assert_close(found.second, np.einsum("kii->ki", second).ravel())
    else:
        pooled = parameters.anchored and parameters.kind == "tied"
        second = second.sum(axis=0) if pooled else second
        assert_close(np.triu(found.second.reshape(second.shape)), np.triu(second))


@each_kind
@pytest.mark.parametrize("separation", [1, 1000], ids=["near", "far"])
@any_shape
def test_the_e_step_and_the_m_step(variants, kind, separation, d, k):
    X = blobs(N, d, k, separation)
    make, mixture, _ = mixture_near(X, k, kind)
    for _ in variants():
        parameters = make()
        centres = parameters.centres.copy()
        assert_close(parameters.derived[:k], em.prepare_e_step(mixture[0], mixture[2]))
        expected = em.block_moments(X, WEIGHTS, *mixture, centres)
        moments = e_step(Observations(X, WEIGHTS, False), parameters)
        assert_same_moments(moments, expected, parameters)

        MaximumLikelihood(0.01)(parameters, moments, may_repeat=False)
        found = parameters.weights, parameters.means, parameters.covariances
        for value, truth in zip(found, em.m_step(*expected[1:], centres, kind, 0.01), strict=True):
            assert_close(value, truth)


@each_kind
@any_shape
def test_predictions(variants, kind, d, k):
    rows = Rows(X := blobs(N, d, k, 1))
    make, mixture, _ = mixture_near(X, k, kind)
    expected = em.predict(X, *mixture)
    for _ in variants():
        for truth in expected:
            out = np.zeros(truth.size, truth.dtype)
            arguments = rows, make().view(), out, truth.ndim == 2, -1e12
            assert not kernels.em.predict(*arguments, 0, rows.n_blocks, 2)
            assert_close(out, truth.ravel())


@each_kind
def test_the_compiled_loop_stops_each_path_where_its_twin_does(variant, use_threads, kind):
    samples, paths, expected = [blobs(N, 3, 3, 1.5, seed) for seed in range(3)], {}, []
    for X, masses in zip(samples, [WEIGHTS, 30 * WEIGHTS, WEIGHTS / 30], strict=True):
        make, (weights, means, _), spread = mixture_near(X, 3, kind)
        paths[EMPath(make())] = Observations(X, masses, False)  # each has its own total weight
        expected.append(em.run_em(X, masses, weights, means, spread, kind, 100, 0.01, tol=1e-3))
    with use_threads(2):
        EM(MaximumLikelihood(0.01), tol=1e-3, max_iter=100).run_compiled(paths)
    for path, truths in zip(paths, expected, strict=True):
        assert path.converged
        fit = path.parameters
        found = fit.weights, fit.means, fit.covariances, path.lower_bounds
        for value, truth in zip(found, truths, strict=True):
            assert_close(value, truth)


@each_kind
@given(d=st.integers(1, 5), k=st.integers(1, 9))
def test_rows_with_missing_cells(variants, kind, d, k):
    X = blobs(N, d, k, 1)
    make, mixture, _ = mixture_near(X, k, kind)
    X[range(N), np.arange(N) % d] = np.nan
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    data, predicted = Observations(X, WEIGHTS, True), incomplete.predict(X, *mixture)
    expected = incomplete.block_moments(X, WEIGHTS, *mixture, make().centres)
    for _ in variants():
        parameters, rows = make(), data.incomplete
        assert_same_moments(e_step(data, parameters), expected, parameters)
        groups = in_vector_groups(parameters)[0]
        *found, shares = kernels.incomplete.predict(rows, groups, 0, rows.n_blocks, 2)
        for value, truth in zip([*found, shares[:, :k]], predicted, strict=True):
            assert_close(value, truth)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@any_shape
def test_the_passes_of_k_means(variants, dtype, d, k):
    rows = Rows(blobs(N, d, k).astype(dtype), WEIGHTS)
    X, blocks = rows.X.astype(float), (0, rows.n_blocks, 2)
    points, origin = X[:k] + 0.25, X.mean(axis=0)
    so_far = kmeans.block_potentials(X, WEIGHTS, X[-1:], np.full(N, np.inf))[1]
    potentials, with_all = kmeans.block_potentials(X, WEIGHTS, points, so_far)
    labels, sums, counts = kmeans.block_clusters(X - origin, WEIGHTS, centres := points - origin)
    for _ in variants():
        nearest = np.pad(so_far, (0, rows.n_blocks * rows.block - N))
        with_each = np.empty((k, len(nearest)))
        for out in None, with_each:
            found = kernels.kmeans.block_potentials(rows, points, nearest, out, False, *blocks)
            assert_close(found.sum(axis=0), potentials)
        assert_array_equal(nearest[:N], so_far)
        assert_close(with_each.min(axis=0)[:N], with_all)

        assigned, norms = np.empty(N, np.int32), np.vecdot(centres, centres)
        found = kernels.kmeans.block_clusters(
            rows, origin, centres, norms, assigned, False, False, *blocks
        )
        assert_array_equal(assigned, labels)
        assert_close(found.sum(axis=0), np.c_[sums, counts].ravel())


@pytest.mark.parametrize("d", [3, 50])
def test_k_means_on_one_thread(variant, d):
    rows, uniforms = (
        Rows(X := blobs(N, d, 4, 2 / np.sqrt(d)), WEIGHTS),
        np.random.default_rng(0).random(13),
    )
    seeds = kernels.kmeans.draw_seeds(rows, WEIGHTS, uniforms, 5, 3, False)
    assert_array_equal(seeds, kmeans.draw_seeds(X, WEIGHTS, uniforms, 3))
    centres, labels = kmeans.run_lloyd(X, WEIGHTS, seeds, 1e-3)
    sums, found = np.column_stack(kmeans.block_clusters(X, WEIGHTS, seeds)[1:]), np.empty(N, "i4")
    assert not kernels.kmeans.run_lloyd(rows, np.zeros(d), seeds, sums, found, False, 1e-3, 300)
    assert_array_equal(found, labels)
    assert_close(seeds, centres)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("threads", [1, 3])
def test_scatter_matrices_from_sparse_shares(variant, order, threads):
    X = blobs(N, 131, 2).copy(order)
    parameters, second = mixture_near(X, 2, "full")[0](), np.zeros((2, 131, 131))
    shares = np.maximum(np.random.default_rng(0).normal(size=(2, N)), 0)
    kernels.em.add_scatters(
        Rows(X), parameters.view(), shares, second.reshape(2, -1), 0, 2, threads
    )
    assert_close(np.triu(second), np.triu(em.add_scatters(X, shares, parameters.centres)))


@pytest.mark.parametrize("d", [1, 5, 24, 61])
def test_stacks_of_factors(variant, d):
    stack, out = np.triu(np.random.default_rng(0).normal(size=(3, d, d))), np.empty((3, d, d))
    kernels.factors.precisions(stack, out, 0, 3, 2)
    assert_close(out, factors.precisions(stack))
    for corner in 0, 1e-30:
        stack[2, -1, d - 2] = corner
        assert kernels.factors.are_upper(stack.astype("f4"), 2) == factors.are_upper(stack)
