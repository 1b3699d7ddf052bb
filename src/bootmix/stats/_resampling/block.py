"""Resampling a time series in blocks."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import is_numeric, numeric_array
from bootmix.stats._resampling.base import Resampler, Scheme

FEWEST_BLOCKS = 12  # with which a 95% interval for a normal mean covers about 90% of the time


@dataclass(frozen=True)
class Block(Scheme):
    """The block bootstrap, which draws runs of neighbouring rows from a stationary time series.

    Pass it as the `scheme` of `bootstrap`. Each block keeps the dependence among its rows. If the
    series holds fewer than 12 blocks, the interval tends to be too short, and `bootstrap` warns.

    Parameters
    ----------
    length : int or float, optional
        The length of a block, which is a whole number, or for "stationary" the mean length. By
        default `length_for` chooses it from the data. Paired samples take the greatest of their
        lengths, leaving out any text and times.
    kind : {"circular", "moving", "stationary"}, default "circular"
        "circular" blocks wrap round from the end of the series to its start, and "moving" blocks
        stay inside it. "stationary" blocks wrap round and have random, geometric lengths.

    Attributes
    ----------
    length, kind
        The parameters, as given.

    Examples
    --------
    Neighbouring values of a moving average are alike, and the plain bootstrap misses that:

    >>> import numpy as np
    >>> from bootmix.stats import Block, bootstrap
    >>> x = np.convolve(np.random.default_rng(0).normal(size=1000), np.ones(5), "valid")
    >>> plain = bootstrap((x,), np.mean, rng=0)
    >>> blocks = bootstrap((x,), np.mean, scheme=Block(20), rng=0)
    >>> print(round(blocks.standard_error / plain.standard_error))
    2
    """

    _suits_any_sample = True
    length: float | None = None
    kind: str = "circular"

    def __post_init__(self) -> None:
        if self.kind not in ("circular", "moving", "stationary"):
            raise ValueError(
                f"`kind` must be 'circular', 'moving' or 'stationary', not {self.kind!r}."
            )
        length = 1 if self.length is None else self.length
        whole = self.kind != "stationary"
        if not (isinstance(length, Real) and 1 <= length < np.inf) or (whole and length % 1):
            noun = "whole number" if whole else "number"
            raise ValueError(f"`length` must be None or a {noun} of 1 or more, not {length!r}.")

    def length_for(self, series: Any) -> float:
        """Find the block length that this scheme would use for a series.

        Parameters
        ----------
        series : array_like of shape (n,)
            At least 10 finite values, in the order of time.

        Returns
        -------
        int or float
            `length`, if one was given. Otherwise, the length that the rule of Politis and White
            (2004) chooses, with its correction of 2009. It is rounded unless `kind` is
            "stationary".

        Examples
        --------
        >>> import numpy as np
        >>> from bootmix.stats import Block
        >>> noise = np.random.default_rng(0).normal(size=1000)
        >>> smooth = np.convolve(noise, np.ones(5), "valid")
        >>> Block().length_for(noise) < Block().length_for(smooth)
        True
        """
        if self.length is not None:
            return self.length
        x = numeric_array(series, "The series").astype(np.float64)
        if x.ndim != 1 or len(x) < 10 or not np.isfinite(x).all():
            raise ValueError(
                "To choose a block `length`, give a series of 10 or more finite values."
            )
        best = _politis_white(x, 2 if self.kind == "stationary" else 4 / 3) if np.ptp(x) else 1
        return max(1, best if self.kind == "stationary" else round(best))

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return BlockResampler(part, self, arrays)


class BlockResampler(Resampler):
    name = "Blocks"

    def __init__(self, part: int, scheme: Block, arrays: list[Array]) -> None:
        super().__init__(part, arrays[0].shape[-1])
        self.kind = scheme.kind.upper()
        series = [x for array in arrays if is_numeric(array) for x in array.reshape(-1, self.n)]
        if scheme.length is None and not series:
            raise ValueError(
                "`Block` needs its `length` when no sample is numeric. Pass one, as in `Block(10)`."
            )
        self.length = scheme.length or max(map(scheme.length_for, series))
        if self.length >= self.n:
            raise ValueError(
                f"A block `length` of {self.length} needs more than {self.n} rows. Choose a "
                "`length` well below the number of rows."
            )
        self.n_groups = int(self.n / self.length)  # which do not overlap
        self.group_of = np.arange(self.n) * self.n_groups // self.n
        if self.n_groups < 3:
            self.why_no_bca = "BCa's jackknife needs a series of three or more blocks."

    def doubt(self) -> str:
        if self.n_groups < FEWEST_BLOCKS and self.length > 1:
            return (
                f"There are too few blocks: the series holds {self.n_groups} of length "
                f"{self.length:.4g}, and with under {FEWEST_BLOCKS} the interval tends to be too "
                "short. Use a longer series, or a shorter `length` if its dependence allows."
            )
        return ""


def _politis_white(x: Array, constant: float) -> float:
    n, x = len(x), (x - x.mean()) / np.ptp(x)
    run = max(5, int(np.log10(n)))
    most = int(np.ceil(np.sqrt(n))) + run
    covariances = np.fft.irfft(np.abs(np.fft.rfft(x, 2 * n)) ** 2)[: most + 1] / n
    # The window is twice the lag at which a run of negligible autocorrelations begins.
    negligible = np.abs(covariances) < 2 * np.sqrt(np.log10(n) / n) * covariances[0]
    quiet = np.flatnonzero(np.convolve(negligible[:most], np.ones(run), "valid") == run)
    window = min(2 * quiet[0], most) if len(quiet) else most
    lags = np.arange(1, window + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / window)) * covariances[lags]
    bias, variance = tapered @ lags, constant * (covariances[0] + tapered.sum()) ** 2
    with np.errstate(divide="ignore"):
        best = (2 * bias**2 / variance * n) ** (1 / 3)
    return float(min(best, np.ceil(min(3 * np.sqrt(n), n / 3))))
