"""The passes over the data that k-means++ and Lloyd's algorithm make."""

import numpy as np


def squared_distances(X, points):
    return np.square(X[:, None] - points).sum(axis=2)


def block_potentials(X, sample_weight, seeds, nearest):
    """The potential if each seed were added, and what `nearest` becomes once they all are.

    `nearest` is each row's weight times its squared distance to the nearest seed so far.
    """
    with_each = np.minimum(sample_weight[:, None] * squared_distances(X, seeds), nearest[:, None])
    return with_each.sum(axis=0), with_each.min(axis=1)


def block_clusters(X, sample_weight, centres):
    """Each row's nearest centre, and each cluster's weighted sum of rows and sum of weights."""
    labels = squared_distances(X, centres).argmin(axis=1)
    members = np.eye(len(centres))[labels] * sample_weight[:, None]
    return labels, members.T @ X, members.sum(axis=0)
