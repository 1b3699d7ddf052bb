"""Data that the regression tests share."""

import numpy as np


def linear_data(n, d, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    return X, 1 + X @ rng.normal(size=d) + noise * rng.normal(size=n)


def class_data(n, d, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    utilities = X @ rng.normal(size=(d, n_classes)) / np.sqrt(d) + rng.gumbel(size=(n, n_classes))
    return X + 2, utilities.argmax(axis=1)


def clustered_data(rng, sizes):
    """X, y and the labels. The first column and half the noise belong to the cluster.

    Both slopes are 1, and the intercept is 0.
    """
    groups = np.arange(len(sizes)).repeat(sizes)
    x, noise = rng.normal(size=(2, len(sizes)))[:, groups]
    X = np.c_[x, rng.normal(size=len(groups))]
    return X, X.sum(axis=1) + noise + rng.normal(size=len(groups)), groups


def count_data(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X + 2, rng.poisson(np.exp(1 + X @ rng.normal(size=d) / np.sqrt(4 * d)))
