"""Data and starts that the mixture tests share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

each_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
unconverged = pytest.mark.filterwarnings("ignore:Best performing")
ATTRIBUTES = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]


def blobs(n, d, k, separation=3.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = separation * rng.normal(size=(k, d))
    mixing = np.eye(d) + 0.3 * rng.normal(size=(d, d)) / np.sqrt(d)
    return centres[np.arange(n) % k] + rng.normal(size=(n, d)) @ mixing


def given_start(X, k, kind, **settings):
    d = X.shape[1]
    unit = {
        "full": [np.eye(d)] * k,
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": np.nan_to_num(X[:k]) + 0.25,
        "precisions_init": np.array(unit[kind]),
        **settings,
    }


def assert_same_fit(ours, theirs, tolerance=1e-8):
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in [*ATTRIBUTES, "lower_bound_", "lower_bounds_"]:
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name, strict=True)


def bands(n, k, d):
    """Long parallel bands, which k-means cuts across, and each row's band."""
    rows, labels = np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % k
    rows[:, 0] *= 5 * k
    rows[:, -1] = 0.3 * rows[:, -1] + 3 * labels
    return rows, labels
