"""The area under the ROC curve, in the form that `bootstrap` expects of a statistic."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bootmix.stats._resampling.samples import aligned_pair


def auc(y_true: ArrayLike, y_score: ArrayLike, axis: int = 0) -> Any:
    """Compute the area under the ROC curve.

    This is the chance that a random positive has a higher score than a random negative, where a tie
    counts as a half. With ``paired=True``, `bootstrap` runs it compiled, as it does
    `sklearn.metrics.roc_auc_score`.

    Parameters
    ----------
    y_true : array_like
        The true classes, as two values such as 0 and 1. The greater is the positive class.
    y_score : array_like
        The scores, as many as the classes along `axis`. The other axes of the two broadcast.
    axis : int, default 0
        The axis of the observations.

    Returns
    -------
    float or ndarray
        The area. It is NaN where there is only one class, or where the data hold NaN.

    Examples
    --------
    >>> from bootmix.stats import auc
    >>> print(auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8]))
    0.875
    """
    y, score = np.broadcast_arrays(*aligned_pair(axis, y_true=y_true, y_score=y_score))
    n = y.shape[-1]
    positive, missing = y == y.max(axis=-1, keepdims=True), np.isnan(y) | np.isnan(score)
    either = positive | (y == y.min(axis=-1, keepdims=True))
    if not (either.all(axis=-1) | missing.any(axis=-1)).all():
        raise ValueError(
            "`y_true` must hold two classes, but has more than two distinct values. Are the "
            "arguments swapped? The classes come first, and the scores second."
        )

    order = np.argsort(score, axis=-1)
    score, positive = (np.take_along_axis(a, order, axis=-1) for a in (score, positive))
    # Twice a mid-rank is the sum of the two ends of its run of ties.
    ends = np.ones((*score.shape[:-1], n + 1), bool)
    ends[..., 1:-1] = score[..., 1:] != score[..., :-1]
    first = np.maximum.accumulate(np.where(ends, np.arange(n + 1), 0), axis=-1)[..., :-1]
    last = np.minimum.accumulate(np.where(ends, np.arange(n + 1), n)[..., :0:-1], axis=-1)
    ranks, count = np.sum(first + last[..., ::-1], axis=-1, where=positive), positive.sum(axis=-1)
    undefined = (count == n) | missing.any(axis=-1)
    return (ranks - count**2) / np.where(undefined, np.nan, 2.0 * count * (n - count))
