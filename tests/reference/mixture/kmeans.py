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


def draw_seeds(X, sample_weight, uniforms, n_trials):
    """Greedy k-means++. The first seed takes one uniform, and each of the others `n_trials`."""
    seeds, nearest = [], np.full(len(X), np.inf)
    for draws in [uniforms[:1], *uniforms[1:].reshape(-1, n_trials)]:
        cumulative = np.cumsum(nearest if seeds else sample_weight)
        trials = X[np.searchsorted(cumulative, draws * cumulative[-1])]
        seeds.append(trials[block_potentials(X, sample_weight, trials, nearest)[0].argmin()])
        nearest = block_potentials(X, sample_weight, seeds[-1][None], nearest)[1]
    return np.array(seeds)


def run_lloyd(X, sample_weight, centres, tolerance):
    """The centres once their squared moves sum to `tolerance` or less, and the rows' labels."""
    shift = np.inf
    while shift > tolerance:
        _, sums, counts = block_clusters(X, sample_weight, centres)
        shift, centres = np.square(sums / counts[:, None] - centres).sum(), sums / counts[:, None]
    return centres, block_clusters(X, sample_weight, centres)[0]
