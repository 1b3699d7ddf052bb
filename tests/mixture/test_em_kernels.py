"""The mixture kernels against their reference, on any threads, and their memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets

from bootmix.mixture import GaussianMixture
from bootmix.mixture._observations import Observations
from bootmix.mixture._starts.kmeans import KMeans
from mixture_cases import ATTRIBUTES, assert_same_fit, blobs, each_kind, given_start, unconverged
from reference.mixture import em, incomplete

pytestmark = unconverged


@each_kind
@pytest.mark.filterwarnings("ignore:Component")
@given(
    n=st.sampled_from([60, 128, 129, 700]),
    d=st.integers(1, 13),
    k=st.integers(1, 9),
    separation=st.sampled_from([1, 1000]),
    weighted=st.booleans(),
    missing=st.sampled_from([0, 0, 0.2]),
)
def test_against_the_reference(variants, kind, n, d, k, separation, weighted, missing):
    rng = np.random.default_rng(n + d)
    X = blobs(n, d, k, separation)
    start = given_start(X, k, kind, max_iter=2, tol=0, reg_covar=0.01, missing="marginalize")
    X[k:40][rng.random((40 - k, d)) < missing] = np.nan
    sample_weight = rng.uniform(0.1, 3, n) if weighted else None
    initial = (start[name] for name in ("weights_init", "means_init", "precisions_init"))
    expected = em.run_em(X, sample_weight if weighted else np.ones(n), *initial, kind, 2, 0.01)
    matrices = em.full_matrices(expected[2], kind, k, d)
    log_density, shares, completed, _ = incomplete.e_step(X, *expected[:2], matrices)

    for _ in variants():
        fitted = GaussianMixture(**start).fit(X, sample_weight=sample_weight)
        found = (fitted.weights_, fitted.means_, fitted.covariances_, fitted.lower_bounds_)
        for value, truth in zip(found, expected, strict=True):
            assert_allclose(value, truth, rtol=1e-8, atol=1e-9)
        assert_allclose(fitted.score_samples(X), log_density, rtol=1e-8, atol=1e-9)
        assert_allclose(fitted.predict_proba(X), shares, atol=1e-8)
        assert_allclose(shares[range(n), fitted.predict(X)], shares.max(axis=1), atol=1e-8)
        assert_allclose(fitted.impute(X), np.einsum("nk,nkd->nd", shares, completed), atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "X",
    [blobs(20_000, 3, 4, separation=1), datasets.load_iris().data, datasets.load_wine().data],
    ids=["blobs", "iris", "wine"],
)
def test_kmeans_gives_scikit_learns_labels(variant, X, seed):
    weights = np.random.default_rng(seed).uniform(size=len(X)) if seed % 2 else None
    centres, labels = KMeans(Observations(X, weights, False), 5).clusters(
        np.random.RandomState(seed)
    )
    theirs = cluster.KMeans(5, n_init=1, random_state=seed).fit(X, sample_weight=weights)
    assert_array_equal(labels, theirs.labels_)
    assert_allclose(centres, theirs.cluster_centers_, atol=1e-9)


def test_an_empty_cluster_takes_the_farthest_row(monkeypatch):
    X = blobs(200, 2, 2)
    seeds = np.array([X[0], X[1], [1e3, 1e3]])
    monkeypatch.setattr(KMeans, "seeds", lambda *_: seeds)
    labels = KMeans(Observations(X, None, False), 3).clusters(None)[1]
    assert_array_equal(labels, cluster.KMeans(3, init=seeds).fit(X).labels_)


@each_kind
@pytest.mark.parametrize(
    ("n", "n_init", "missing"),
    [(30_000, 1, 0), (600, 5, 0), (8000, 1, 0.1)],
    ids=["rows", "restarts", "missing"],
)
def test_any_thread_count_gives_the_same_bits(variant, use_threads, kind, n, n_init, missing):
    X = blobs(n, 5, 3, separation=1)
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    model = GaussianMixture(
        3, covariance_type=kind, n_init=n_init, random_state=0, missing="marginalize"
    )
    outcomes = []
    for count in (1, 2, 3):
        with use_threads(count):
            model.fit(X)
            outcomes.append(
                [*(getattr(model, name) for name in ATTRIBUTES), model.score_samples(X)]
            )
    np.testing.assert_equal(outcomes[1:], outcomes[:1] * 2)


@each_kind
def test_the_compiled_loop_gives_the_bits_of_the_python_one(variant, kind):
    X = blobs(1500, 3, 3, separation=1)
    quiet, aloud = (
        GaussianMixture(3, covariance_type=kind, n_init=3, random_state=0, verbose=verbose).fit(X)
        for verbose in (0, 1)
    )
    assert_same_fit(quiet, aloud, tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "order"), [(1_000_000, 1, "C"), (50_000, 40, "F")])
def test_a_fit_from_a_memory_map_needs_little_memory(tmp_path, use_threads, dtype, n, d, order):
    np.save(tmp_path / "X.npy", blobs(n, d, 4).astype(dtype, order=order))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = GaussianMixture(**given_start(X, 4, "full", max_iter=2))
    with use_threads(2):
        tracemalloc.start()
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 4
