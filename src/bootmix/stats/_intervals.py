"""From a bootstrap distribution to a confidence interval (Efron and Tibshirani 1993, ch. 13-14)."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtr, ndtri

from bootmix._runtime.arrays import Array


def restore_ties(distribution: Array, estimate: Array) -> None:
    """Set replicates that differ from the estimate by rounding alone to the estimate itself.

    BCa counts a tie as a half, and on tied data a large share of the replicates are ties.
    Rounding is measured against the estimate and, since that may be zero, against the spread of
    the distribution. The tolerance never exceeds a hundredth of that spread.
    """
    estimate = estimate[..., None]
    eps = np.finfo(distribution.dtype).eps
    rounding = 8 * eps * np.abs(estimate)
    some = np.sort(distribution[..., :256], axis=-1)
    tenth = some.shape[-1] // 10
    distances = np.abs(some[..., [0, tenth, -1 - tenth, -1]] - estimate)
    spread = np.min(distances, -1, keepdims=True, initial=np.inf, where=distances > rounding)
    spread[spread == np.inf] = 0
    tolerance = np.minimum(rounding + max(1e-9, 256 * eps) * spread, 0.01 * spread)
    deviations = distribution - estimate
    np.copyto(distribution, estimate, where=np.abs(deviations, out=deviations) <= tolerance)


def quantiles(distribution: Array, levels: Array) -> Array:
    """Linear quantiles along the last axis, at each slice's own (2, slices...) levels."""
    ordered = np.sort(distribution, axis=-1).reshape(-1, distribution.shape[-1])
    last = ordered.shape[1] - 1
    position = last * levels.reshape(2, -1)
    undefined = np.isnan(position) | np.isnan(ordered[:, -1])
    below = np.where(undefined, 0, position).astype(np.intp)
    slices = np.arange(len(ordered))
    low, high = ordered[slices, below], ordered[slices, np.minimum(below + 1, last)]
    weight = position - below
    values = np.where((low == high) | (weight == 0), low, (1 - weight) * low + weight * high)
    values[undefined] = np.nan
    return values.reshape(2, *distribution.shape[:-1])


def _central_sums(chunks: Iterable[Array], scale: Array) -> tuple[int, Array, Array]:
    """The count of the values, and their sums of squares and cubes about their mean, in `scale`."""
    n, origin = 0, None
    first = second = third = np.zeros(scale.shape)
    for chunk in chunks:
        if origin is None:
            origin, eps = chunk[..., :1].astype(np.float64), np.finfo(chunk.dtype).eps
        deviations = (chunk - origin) / scale[..., None]
        squares = deviations * deviations
        n += chunk.shape[-1]
        first = first + deviations.sum(axis=-1)
        second = second + squares.sum(axis=-1)
        third = third + np.einsum("...i,...i->...", squares, deviations)
    assert origin is not None
    mean = first / n
    second, third = second - n * mean**2, third - 3 * mean * second + 2 * n * mean**3
    # Values that differ by rounding alone would give a skewness at random.
    flat = second <= n * (eps * origin[..., 0] / scale) ** 2
    return n, np.where(flat, 0, second), np.where(flat, 0, third)


def acceleration(parts: Iterable[Iterable[Array]], scale: Array) -> Array:
    """A sixth of the skewness of the influence values (their eq. 15.36); NaN if it has none.

    Each independent part gives its jackknife values in chunks. Any `scale` near the standard
    error keeps their cubes in range.
    """
    cubes = squares = np.zeros(scale.shape)
    for chunks in parts:
        n, second, third = _central_sums(chunks, scale)
        squares = squares + ((n - 1) / n) ** 2 * second
        cubes = cubes - ((n - 1) / n) ** 3 * third
    return cubes / (6 * squares**1.5)


def bca_levels(distribution: Array, estimate: Array, accelerated: Array, alpha: float) -> Array:
    """The levels at which BCa reads the distribution, in place of alpha and 1 - alpha."""
    estimate = estimate[..., None]
    axis = -1 if distribution.ndim > 1 else None  # NumPy counts much faster without an axis
    below = np.count_nonzero(distribution < estimate, axis=axis)
    below += np.count_nonzero(distribution <= estimate, axis=axis)
    bias_correction = ndtri(below / (2 * distribution.shape[-1]))
    z = np.add.outer(ndtri(alpha) * np.array([1, -1]), bias_correction)
    return np.where(accelerated * z < 1, ndtr(bias_correction + z / (1 - accelerated * z)), np.nan)
