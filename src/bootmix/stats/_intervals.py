"""From a bootstrap distribution to a confidence interval (Efron and Tibshirani 1993, ch. 13-14)."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import ndtri

from bootmix._core import kernels
from bootmix._core.arrays import Array, precision
from bootmix._core.threads import thread_count
from bootmix._core.warning import warn
from bootmix.stats._resampling.base import Repeated


def restore_ties(distribution: Array, estimate: Array) -> None:
    """In (slice, replicate), set what differs from the estimate by rounding alone to the estimate.

    BCa counts a tie as a half, and on tied data a large share of the replicates are ties.
    Rounding is measured against the estimate and, since that may be zero, against the spread of
    the distribution. The tolerance never exceeds a hundredth of that spread.
    """
    values = distribution if distribution.dtype == np.float64 else distribution.astype(float, "C")
    eps = precision(distribution.dtype).eps
    kernels.summaries.restore_ties(values, estimate.astype(np.float64, copy=False), eps)
    if values is not distribution:
        np.copyto(distribution, estimate[:, None], where=values == estimate[:, None])


@np.errstate(all="ignore")
def acceleration(
    jackknife: Callable[[], Iterable[Iterable[Array | Repeated]]], least: Array, greatest: Array
) -> Array:
    """BCa's, for each slice. Each independent part gives its jackknife values in chunks."""
    influence, eps = kernels.summaries.Influence(greatest - least), 0.0
    for chunks in jackknife():
        for given in chunks:
            chunk, counts = given if isinstance(given, Repeated) else (given, None)
            eps = eps or (2.0**-52 if chunk.itemsize >= 8 else precision(chunk.dtype).eps)
            values = np.ascontiguousarray(chunk, np.float64).reshape(len(least), -1)
            if counts is None:
                influence.add(values)
            else:
                influence.add_repeated(values, counts)
        influence.end_part(eps)
    return kernels.summaries.acceleration(influence)


class Distribution:
    """The replicates, in float64. Everything here has one axis for all the slices."""

    def __init__(self, replicates: Array, estimate: Array) -> None:
        self.estimate = np.ascontiguousarray(estimate, np.float64).ravel()
        self.values = np.ascontiguousarray(replicates, np.float64).reshape(len(self.estimate), -1)
        n_slices = len(self.estimate)
        self.threads = min(n_slices, thread_count(1e-9 * replicates.size)) if n_slices > 1 else 1
        described = kernels.summaries.describe(self.values, self.estimate, self.threads)
        self.standard_error, self.bias, self.share_below = described[0], described[1], described[2]
        self.least, self.greatest = described[3], described[4]
        self.acceleration: Array | None = None  # until BCa needs it
        self.rescaled: Array | None = None  # the replicates, for the studentized interval
        self.name_of: Callable[[int], str] | None = None  # the group that a slice belongs to
        self.advice = ""  # to try first, if the replicates lie on one side of the estimate

    @property
    def has_bca(self) -> bool:
        """Whether any slice has replicates on both sides of its estimate."""
        return any(0 < share < 1 for share in self.share_below.tolist())

    def interval(self, method: str, alpha: float) -> Array:
        """(end, slice), with `alpha` in each tail. BCa needs `acceleration` to be set."""
        ends = self.ends(method, alpha)
        if self.acceleration is not None and _has_nan(self.acceleration):
            undefined = np.isnan(self.acceleration)
            if not np.isnan(ends[:, undefined]).all():
                _warn_degenerate(
                    "The BCa acceleration is undefined, because the jackknife values are all "
                    "equal or not finite. It is taken as 0, which gives the bias-corrected "
                    "percentile interval. To avoid the jackknife, pass method='percentile'."
                )
        if _has_nan(ends):
            _warn_degenerate(self._why_no_interval(method) + self._where(np.isnan(ends)))
        elif method == "studentized" and np.isinf(ends).any():
            _warn_degenerate(
                "The studentized interval is endless, because the standard error is 0 on many "
                f"resamples. Choose another `method`.{self._where(np.isinf(ends))}"
            )
        if _has_nan(self.standard_error) and (reason := self._undefined()):
            is_told = np.isnan(ends) | (np.isinf(ends) & (method == "studentized"))
            if (others := np.isnan(self.standard_error) & ~is_told.any(axis=0)).any():
                where = self._where(others[None])
                _warn_degenerate(f"The standard error cannot be calculated. {reason}{where}")
        return ends

    def widened(self, ends: Array, method: str, factor: Array) -> Array:
        """The ends of `interval`, moved away from its median by `factor`.

        Ends that are read off the distribution stay within its range, and so among the values
        that the statistic can take. A studentized interval has the factor already.
        """
        if method == "studentized":
            return ends
        with np.errstate(all="ignore"):
            median = self.ends(method, 0.5)
            wider = median + factor * (ends - median)
        if method in ("bca", "percentile"):
            wider = np.clip(wider, self.least, self.greatest)
        return np.where(np.isfinite(median), wider, ends)

    def ends(self, method: str, alpha: float) -> Array:
        summaries = kernels.summaries
        if method == "studentized":
            assert self.rescaled is not None
            return Distribution(self.rescaled, self.estimate).ends("basic", alpha)
        if method == "bca":
            if self.acceleration is None:
                return np.full((2, len(self.estimate)), np.nan)
            levels = summaries.bca_levels(ndtri(self.share_below), self.acceleration, ndtri(alpha))
            return summaries.quantiles(self.values, levels, self.threads)
        with np.errstate(all="ignore"):
            if method == "normal":
                return self.estimate + np.outer([1, -1], ndtri(alpha) * self.standard_error)
            levels = np.array([[alpha], [1 - alpha]]).repeat(len(self.estimate), axis=1)
            ends = summaries.quantiles(self.values, levels, self.threads)
            ends[:, np.isnan(self.estimate)] = np.nan
            return 2 * self.estimate - ends[::-1] if method == "basic" else ends

    def _where(self, ends: Array) -> str:
        first = int(ends.any(axis=0).argmax())
        return f" The first such group is {self.name_of(first)}." if self.name_of else ""

    def _undefined(self) -> str:
        if not (count := np.count_nonzero(~np.isfinite(self.values), axis=1).max()):
            return ""
        return (
            f"The statistic is NaN or infinite on {count} of {self.values.shape[1]} resamples. If "
            "those lack a class or a group, as for an AUC, pass `scheme=Stratified(labels)`; "
            "`Bayesian()`, with method='percentile', keeps every row in each."
        )

    def _why_no_interval(self, method: str) -> str:
        if np.isnan(self.estimate).any():
            reason = "The statistic is NaN on the data; check the data for missing values."
        elif undefined := self._undefined():
            reason = undefined
        elif method == "studentized":
            reason = (
                "The standard error is 0 or not finite on the data, or NaN on some resamples. If "
                "the data are huge or tiny, scale them so that their size is nearer to 1."
            )
        elif self.values.shape[1] == 1:
            reason = "It needs more than one resample. Raise `n_resamples`."
        else:
            reason = (
                "The bootstrap distribution is constant, lies wholly on one side of the estimate, "
                "or is too skewed for this confidence level. "
                f"{self.advice + ' Otherwise try' if self.advice else 'Try'} method='percentile'."
            )
        name = "BCa" if method == "bca" else method
        return f"The {name} confidence interval cannot be calculated. {reason}"


def _has_nan(summary: Array) -> bool:
    """Most summaries hold one or two numbers, on which NumPy is the slower."""
    return (
        any(map(math.isnan, summary.flat)) if summary.size <= 8 else bool(np.isnan(summary).any())
    )


def _warn_degenerate(message: str) -> None:
    from scipy.stats import DegenerateDataWarning  # slow to import, and seldom needed

    warn(message, DegenerateDataWarning)
