"""The dense ranks of each column, in which equal values share a rank and NaN comes last."""

import numpy as np

MISSING = 2**32 - 1


def rank_columns(X):
    """Each column's (rank, row) in sorted order, the ranks, and each column's number of levels."""
    found = [np.unique(column, return_inverse=True) for column in X.T]
    ranks = np.where(np.isnan(X), MISSING, np.transpose([inverse for _, inverse in found]))
    lists = [sorted(zip(column.tolist(), range(len(X)), strict=True)) for column in ranks.T]
    return lists, ranks, [len(values) for values, _ in found]
