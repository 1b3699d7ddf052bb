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
