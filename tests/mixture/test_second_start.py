"""A fit whose k-means start cut across the clusters is replaced, and no other is."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, mixture
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import bootmix
from bootmix.mixture import GaussianMixture
from bootmix.mixture._resample_fits import score_resample_fits
from mixture_cases import assert_same_fit, bands

X, BAND = bands(600, 2, 2)


def finds(model, rows, labels):
    return adjusted_rand_score(model.predict(rows), labels) > 0.99


@pytest.mark.parametrize(("k", "d"), [(2, 2), (3, 2), (5, 4), (2, 10)])
@pytest.mark.parametrize("mixed", [False, True])
def test_bic_counts_parallel_bands(k, d, mixed):
    rows, labels = bands(400 * k, k, d)
    rows = rows @ np.random.default_rng(1).normal(size=(d, d)) if mixed else rows
    fits = [GaussianMixture(size, random_state=0).fit(rows) for size in range(1, k + 3)]
    best = min(fits, key=lambda fit: fit.bic(rows))
    assert best.n_components == k and finds(best, rows, labels)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_the_widest_column_is_only_noise(kind):
    rows, labels = datasets.make_blobs(900, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    rows = np.c_[rows, np.random.default_rng(0).uniform(0, 1e5, 900)]
    assert finds(GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows), rows, labels)


def test_bands_within_groups_that_k_means_does_find():
    group = np.arange(600) < 300
    rows = X + np.outer(group, [200, 0])
    assert finds(GaussianMixture(4, random_state=0).fit(rows), rows, BAND + 2 * group)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e140, 0), (1e-140, 0)])
def test_units_do_not_matter(scale, shift):
    model = GaussianMixture(2, reg_covar=1e-6 * scale**2, random_state=0)
    assert finds(model.fit(X * scale + shift), X * scale + shift, BAND)


def test_with_missing_cells_and_with_weights():
    rng = np.random.default_rng(0)
    holes = np.where(rng.random(X.shape) < 0.15, np.nan, X)
    assert finds(GaussianMixture(2, missing="marginalize", random_state=0).fit(holes), X, BAND)
    weights = rng.exponential(size=600)
    plain = GaussianMixture(2, random_state=0).fit(X, sample_weight=weights)
    padded = GaussianMixture(2, random_state=0)
    padded.fit(np.r_[X * 1e9, X], sample_weight=np.r_[0 * weights, weights])
    assert finds(plain, X, BAND)
    assert_same_fit(padded, plain)


@pytest.mark.parametrize(
    "start", [{"means_init": [[-8, 1.5], [8, 1.5]]}, {"weights_init": [0.5, 0.5]}]
)
def test_a_users_own_start_is_kept(start):
    ours, theirs = (
        kind(2, random_state=0, **start).fit(X)
        for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert_same_fit(ours, theirs)
    assert not finds(ours, X, BAND)


def test_an_ordinary_local_optimum_is_still_scikit_learns():
    rows = datasets.make_blobs(700, 5, centers=6, random_state=0)[0]
    bounds = []
    for seed in range(12):
        ours = GaussianMixture(6, random_state=seed).fit(rows)
        assert_same_fit(ours, mixture.GaussianMixture(6, random_state=seed).fit(rows))
        bounds.append(ours.lower_bound_)
    assert np.ptp(bounds) > 0.2


def test_a_column_of_two_values_is_not_taken_for_clusters():
    rows = np.c_[X[:, 0], BAND]
    assert_same_fit(
        GaussianMixture(2, random_state=0).fit(rows),
        mixture.GaussianMixture(2, random_state=0).fit(rows),
    )


def test_it_takes_no_more_random_numbers():
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    assert finds(GaussianMixture(2, n_init=2, random_state=ours).fit(X), X, BAND)
    mixture.GaussianMixture(2, n_init=2, random_state=theirs).fit(X)
    assert ours.uniform() == theirs.uniform()


def test_threads_executors_and_verbosity_keep_the_bits(capsys):
    rows, labels = bands(60_000, 3, 3)
    settings = {"n_components": 3, "n_init": 2, "random_state": 0}
    with threadpool_limits(1):
        alone = GaussianMixture(**settings).fit(rows)
    assert finds(alone, rows, labels)
    with threadpool_limits(3):
        assert_same_fit(GaussianMixture(**settings, verbose=1).fit(rows), alone, 0)
    assert "a better start" in capsys.readouterr().out
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        assert_same_fit(GaussianMixture(**settings).fit(rows), alone, 0)


def test_bumpings_candidates_score_as_their_fits_do():
    counts = np.random.default_rng(0).multinomial(600, np.full(600, 1 / 600), 4) * 1.0
    models = [GaussianMixture(2, random_state=seed) for seed in range(4)]
    data = GaussianMixture(2)._training_data(X, None, None)
    scores = score_resample_fits(data, zip(models, counts, strict=True))
    fits = [m.fit(X, sample_weight=w) for m, w in zip(models, counts, strict=True)]
    assert_allclose(scores, [fit.score(X) for fit in fits], rtol=1e-12)
    assert all(finds(fit, X, BAND) for fit in fits)
