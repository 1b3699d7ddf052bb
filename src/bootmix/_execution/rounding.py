"""Tell whether two runs gave the same numbers, allowing for the rounding of another machine."""

import numpy as np

from bootmix._core.arrays import Array


def agree_to_rounding(again: Array, stored: Array, spread: Array) -> bool:
    """Whether they differ only in their last digits, or by a tiny share of their `spread`.

    A tolerance relative to the values alone would accept any numbers that lie far from zero.
    """
    eps = float(np.finfo(stored.dtype).eps)
    with np.errstate(all="ignore"):
        tolerance = 16 * eps * np.abs(stored) + max(1e-7, 1e4 * eps) * spread
        near = (np.abs(again - stored) <= tolerance) & np.isfinite(stored)
    return bool((near | (again == stored) | (np.isnan(again) & np.isnan(stored))).all())


def spread_of_draws(draws: Array) -> Array:
    """The range of the first finite draws along the last axis, which is kept with length 1."""
    first = draws[..., :256]
    finite = np.isfinite(first)
    high = first.max(axis=-1, keepdims=True, where=finite, initial=-np.inf)
    low = first.min(axis=-1, keepdims=True, where=finite, initial=np.inf)
    with np.errstate(over="ignore"):
        return np.maximum(high - low, 0)
