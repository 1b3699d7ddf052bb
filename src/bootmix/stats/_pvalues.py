"""p-values and simultaneous intervals, from a bootstrap distribution and its interval's method."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bootmix._core.arrays import Array
from bootmix.stats._intervals import Distribution


class Settings(NamedTuple):
    """How a result's interval was made. It is stored as a plain tuple."""

    method: str
    confidence_level: float
    alternative: str
    acceleration: Array | None


@np.errstate(all="ignore")
def tail_pvalues(drawn: Distribution, method: str, null: Array, widening: Array | None) -> Array:
    """(2, entry): the least tail areas at which the interval lies above `null`, and below it."""
    if method == "studentized":
        assert drawn.rescaled is not None
        return tail_pvalues(Distribution(drawn.rescaled, drawn.estimate), "basic", null, None)
    if widening is not None:
        median = drawn.ends(method, 0.5)[0]
        is_bounded = method in ("bca", "percentile")
        beyond = is_bounded & ((null < drawn.least) | (null > drawn.greatest))
        null = np.where(beyond | ~np.isfinite(median), null, median + (null - median) / widening)
    signs = np.array([[1], [-1]])
    if method == "normal":
        z = (null - drawn.estimate) / drawn.standard_error
        is_sure = (null == drawn.estimate) & (drawn.standard_error == 0)
        return np.where(is_sure, 1, ndtr(signs * z))
    point = 2 * drawn.estimate - null if method == "basic" else null
    shares = np.array([_share_up_to(drawn.values, point), _share_up_to(-drawn.values, -point)])
    # The resamples cannot show a smaller share than this.
    shares = np.maximum(shares, least := 1 / (drawn.values.shape[1] + 1))
    if method == "bca":
        shares = _undo_bca(shares, signs * ndtri(drawn.share_below), drawn.acceleration, signs)
        shares = np.maximum(shares, least)
    shares[:, np.isnan(drawn.estimate) | np.isnan(drawn.least)] = np.nan
    return shares[::-1] if method == "basic" else shares


def _share_up_to(values: Array, point: Array) -> Array:
    """The greatest level at which each row's linear quantile is no more than its `point`."""
    is_below, n = values <= point[:, None], values.shape[1]
    count = np.count_nonzero(is_below, axis=1)
    below = values.max(axis=1, where=is_below, initial=-np.inf)
    above = values.min(axis=1, where=~is_below, initial=np.inf)
    between = np.nan_to_num((point - below) / (above - below), nan=1)
    return np.where(count == n, 1, np.where(count == 0, 0, (count - 1 + between) / (n - 1)))


def _undo_bca(shares: Array, bias: Array, acceleration: Array | None, signs: Array) -> Array:
    """The tail areas for which BCa reads the distribution at these `shares`."""
    if acceleration is None:
        return np.full_like(shares, np.nan)
    z = ndtri(shares) - bias
    stretch = 1 + signs * np.nan_to_num(acceleration) * z
    nominal = np.where((stretch > 0) & np.isfinite(z), z / stretch, np.copysign(np.inf, z))
    return np.where(np.isfinite(bias), ndtr(nominal - bias), np.nan)


@np.errstate(all="ignore")
def joint_margin(drawn: Distribution, confidence_level: float, alternative: str) -> Array:
    """How many standard errors each interval must grow by, for all of them to hold at once.

    That is the critical value of the largest standardised deviation among the entries (the sup-t
    method; Montiel Olea and Plagborg-Møller 2019), less the entry's own critical value.
    """
    margin, error = np.zeros(len(drawn.estimate)), drawn.standard_error
    if (varies := (error > 0) & np.isfinite(error)).any():
        t = drawn.values[varies] - (drawn.estimate + drawn.bias)[varies, None]
        t /= error[varies, None]
        t = np.abs(t) if alternative == "two-sided" else t if alternative == "greater" else -t
        joint = np.quantile(t.max(axis=0), confidence_level)
        margin[varies] = joint - np.quantile(t, confidence_level, axis=1)
    return margin
