"""Many columns, where rows skip distant components, and arithmetic in float32."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.exceptions import ConvergenceWarning

from bootmix.mixture import GaussianMixture
from bootmix.mixture._observations import Observations
from bootmix.mixture._starts.kmeans import KMeans
from mixture_cases import ATTRIBUTES, assert_same_fit, blobs, each_kind, given_start, unconverged

pytestmark = unconverged


@each_kind
@pytest.mark.parametrize(
    ("n", "d", "k", "separation", "order"),
    [(1100, 49, 3, 0.2, "C"), (900, 100, 5, 1.2, "F"), (2200, 77, 9, 300, "C")],
)
def test_same_fit_and_predictions(variants, kind, n, d, k, separation, order):
    X = blobs(n, d, k, separation).copy(order)
    settings = given_start(X, k, kind, max_iter=2, tol=0, reg_covar=0.01)
    theirs = mixture.GaussianMixture(**settings).fit(X)
    expected = theirs.predict(X), theirs.predict_proba(X), theirs.score_samples(X)
    for _ in variants():
        assert_same_fit(ours := GaussianMixture(**settings).fit(X), theirs, 1e-7)
        found = ours.predict(X), ours.predict_proba(X), ours.score_samples(X)
        for value, truth in zip(found, expected, strict=True):  # the least share keeps its digits
            assert_allclose(value, truth, rtol=1e-5, atol=1e-300)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_weights_and_random_starts_over_several_stretches(kind):
    X, counts = blobs(700, 200, 2), np.arange(700) % 3
    start = given_start(X, 2, kind, max_iter=1, reg_covar=0.1)
    repeated = GaussianMixture(**start).fit(X.repeat(counts, axis=0))
    assert_same_fit(GaussianMixture(**start).fit(X, sample_weight=counts), repeated)
    X = blobs(2300, 48, 50)
    settings = {"covariance_type": kind, "init_params": "random", "max_iter": 0, "random_state": 0}
    fits = (one(65, **settings).fit(X) for one in (GaussianMixture, mixture.GaussianMixture))
    assert_same_fit(*fits)


@each_kind
@pytest.mark.parametrize(
    ("d", "order"), [(1, "C"), (2, "C"), (3, "C"), (7, "C"), (13, "F"), (70, "C"), (70, "F")]
)
def test_float32_is_as_accurate_as_scikit_learn(variants, kind, d, order):
    X = (blobs(2000, d, 3, 2 / np.sqrt(d)) + 5).astype(np.float32, order)
    start = given_start(X, 3, kind, max_iter=3, tol=0)
    exact = GaussianMixture(**start).fit(X.astype(float))
    truths = exact.means_, exact.covariances_, exact.score_samples(X.astype(float))

    def errors(model):
        found = model.means_, model.covariances_, model.score_samples(X)
        return np.array([np.std(value - truth) for value, truth in zip(found, truths, strict=True)])

    single = {name: np.float32(value) for name, value in start.items() if name.endswith("_init")}
    limits = errors(mixture.GaussianMixture(**start | single).fit(X))
    for _ in variants():
        ours = GaussianMixture(**start).fit(X)
        assert ours._fitted(may_be_single=True).single or (kind, d) == ("tied", 70)
        assert (errors(ours) <= np.maximum(limits, 3e-7)).all()


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_float32_keeps_the_differences_between_large_log_densities(variant, kind):
    X = blobs(600, 64, 2, 0.1).astype(np.float32)
    model = GaussianMixture(**given_start(X, 2, kind, max_iter=1)).fit(X)
    X, model.means_ = X * 2**24, model.means_ * 2**24  # the log densities are near -1,150
    model.precisions_cholesky_ /= 2**24
    assert model._fitted(may_be_single=True).single
    assert_allclose(model.predict_proba(X), model.predict_proba(X.astype(float)), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Component 0 emptied")
def test_float32_keeps_the_least_shares_of_far_heavier_rows():
    X = np.float32([-1, 0, 1, 8, 9, 10])[:, None]
    start = {"weights_init": [1e-9, 1], "means_init": [[3], [9]], "precisions_init": [[[1]]] * 2}
    model, weights = GaussianMixture(2, max_iter=1, **start), np.repeat([1e-12, 1], 3)
    expected = model.fit(X.astype(float), sample_weight=weights).means_
    assert_allclose(model.fit(X, sample_weight=weights).means_, expected, rtol=1e-6)


@pytest.mark.parametrize("d", [3, 50])
def test_float32_gives_way_where_a_covariance_is_nearly_singular(d):
    X = blobs(1500, d, 2).astype(np.float32) * 30
    X[:, -1] = X[:, 0]
    start = given_start(X, 2, "full", max_iter=3, tol=0)
    with pytest.warns(ConvergenceWarning, match="collapsed in some direction"):
        ours, exact = (GaussianMixture(**start).fit(rows) for rows in (X, X.astype(float)))
    assert_allclose(ours.lower_bounds_, exact.lower_bounds_, rtol=1e-6)


def test_float32_meets_a_fine_tolerance_where_float64_does():
    X = blobs(3000, 2, 3, 1).astype(np.float32)
    start = given_start(X, 3, "full", tol=1e-9, max_iter=5000)
    assert (
        GaussianMixture(**start).fit(X).n_iter_
        == GaussianMixture(**start).fit(X.astype(float)).n_iter_
    )


@each_kind
@pytest.mark.parametrize("d", [3, 60])
def test_far_and_bad_float32_rows(kind, d):
    X = blobs(600, d, 3).astype(np.float32)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    far = X[:20] * np.float32(10) ** np.arange(0, 30, 1.5, np.float32)[:, None]
    assert_array_equal(model.predict(far), model.predict(far.astype(float)))
    assert_allclose(model.predict_proba(far), model.predict_proba(far.astype(float)), atol=1e-4)
    for cell, message in (np.nan, "NaN"), (np.inf, "infinity"):
        X[-1, -1] = cell
        for method in model.predict, model.predict_proba, model.score_samples:
            with pytest.raises(ValueError, match=message):
                method(X)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C"), ("f4", "F")])
def test_kmeans_gives_scikit_learns_labels(variants, dtype, order):
    X = blobs(2000, 67, 50, 1).astype(dtype, order)
    expected = cluster.KMeans(50, n_init=1, random_state=0).fit(X.astype(float)).labels_
    for _ in variants():
        labels = KMeans(Observations(X, None, False), 50).clusters(np.random.RandomState(0))[1]
        assert_array_equal(labels, expected)


@each_kind
@pytest.mark.parametrize(("n", "d", "dtype"), [(9000, 6, "f4"), (3000, 64, "f4"), (900, 160, "f8")])
def test_any_thread_count_gives_the_same_bits(use_threads, kind, n, d, dtype):
    X, outcomes = blobs(n, d, 3, 0.5).astype(dtype), []
    for count in 1, 3:
        with use_threads(count):
            model = GaussianMixture(3, covariance_type=kind, max_iter=2, random_state=0).fit(X)
            outcomes.append(
                [*(getattr(model, name) for name in ATTRIBUTES), model.score_samples(X)]
            )
    np.testing.assert_equal(*outcomes)


def test_short_blocks_of_many_columns_give_scikit_learns_fit():
    X, settings = blobs(1400, 700, 3, 0.2).copy("F"), {"covariance_type": "diag", "random_state": 0}
    fits = (one(3, **settings).fit(X) for one in (GaussianMixture, mixture.GaussianMixture))
    assert_same_fit(*fits)


def test_threads_hold_no_scatter_matrices_of_their_own(use_threads):
    X = blobs(2000, 400, 3)
    model = GaussianMixture(**given_start(X, 3, "full", max_iter=2))
    with use_threads(2):
        tracemalloc.start()
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4 * model.covariances_.nbytes
