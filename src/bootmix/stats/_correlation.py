"""Pearson's correlation, in the form that `bootstrap` expects of a statistic."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bootmix._core.arrays import Array, power_of_two_near
from bootmix.stats._resampling.samples import aligned_pair


def correlation(x: ArrayLike, y: ArrayLike, axis: int = 0) -> Any:
    """Compute Pearson's correlation of two samples.

    With ``paired=True``, `bootstrap` runs it compiled.

    Parameters
    ----------
    x, y : array_like
        Real samples of the same length along `axis`. Their other axes broadcast.
    axis : int, default 0
        The axis of the observations.

    Returns
    -------
    float or ndarray
        The correlation. It is NaN where either sample is constant or holds NaN.

    Examples
    --------
    >>> from bootmix.stats import correlation
    >>> print(correlation([1, 2, 3, 4], [1, 3, 2, 4]).round(3))
    0.8
    """
    x, y = aligned_pair(axis, x=x, y=y)
    dtype = np.float32 if x.dtype == y.dtype == np.float32 else np.float64
    x, y = _deviations(x), _deviations(y)
    r = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    return np.clip(r, -1, 1).astype(dtype)


def rescaled(values: Array) -> Array:
    """Divide each slice, exactly, by a power of two near its size, so squares stay in range."""
    size = np.fmax(np.fmax.reduce(values, axis=-1), -np.fmin.reduce(values, axis=-1))
    return values * (1 / power_of_two_near(size))[..., None]


def _deviations(values: Array) -> Array:
    # Subtracting a member first makes a constant sample exactly zero; its mean might not.
    deviations = rescaled(np.subtract(values, values[..., :1], dtype=np.float64, order="C"))
    deviations -= deviations.mean(axis=-1, keepdims=True)
    return deviations
