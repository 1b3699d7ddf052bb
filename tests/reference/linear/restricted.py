"""The restricted wild cluster bootstrap-t (WCR-S), with a refit for every resample."""

import numpy as np

from reference.streams import Stream

POINTS = np.sqrt([1, 1, 0.5, 0.5, 1.5, 1.5]) * [1, -1, 1, -1, 1, -1]


def cluster_weights(n_groups, seed, unit):
    """Webb's six points for up to 12 clusters, and signs for more."""
    stream, n_points = Stream(seed, unit, 1), 6 if n_groups <= 12 else 2
    return POINTS[[(next(stream.words) >> 11) * n_points >> 53 for _ in range(n_groups)]]


def t_statistics(design, y, groups, j, null, seed, units):
    """The data's cluster-robust t for column j of `design`, and each resample's."""
    estimator, n_groups = np.linalg.pinv(design), groups.max() + 1

    def t(response):
        coef = estimator @ response
        scores = np.bincount(groups, estimator[j] * (response - design @ coef))
        return (coef[j] - null) / np.linalg.norm(scores)

    others, rest = np.delete(design, j, axis=1), y - null * design[:, j]
    fitted = null * design[:, j] + others @ np.linalg.pinv(others) @ rest
    residuals = np.empty(len(y))
    for own in groups == np.arange(n_groups)[:, None]:
        residuals[own] = rest[own] - others[own] @ np.linalg.pinv(others[~own], 1e-10) @ rest[~own]
    weights = [cluster_weights(n_groups, seed, unit) for unit in units]
    return t(y), np.array([t(fitted + v[groups] * residuals) for v in weights])


def statistic_terms(scores, loadings, seed, units):
    """The terms a to e of each resample's t, as (coefficient, term, resample)."""
    weights = np.array([cluster_weights(loadings.shape[1], seed, unit) for unit in units])
    changes = np.einsum("jkgs,bg->jksb", scores, weights)
    own = np.einsum("jgs,bg->sjgb", scores[:, -1], weights)
    level, slope = own - np.einsum("jgk,jksb->sjgb", loadings, changes[:, :-1])
    squares = np.stack([level * level, level * slope, slope * slope], axis=1).sum(axis=2)
    return np.concatenate([changes[:, -1], squares], axis=1)
