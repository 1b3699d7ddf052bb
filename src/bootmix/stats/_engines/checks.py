"""Check a compiled statistic against the function itself, where a difference would matter most."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted

MOST_OF_THE_TIME = 0.05  # that is spent on batches which reach no farther than those before


def agree(ours: Array, theirs: Array, eps: float, spread: Array) -> Array:
    """To rounding, which near zero is measured against the `spread` of the resamples."""
    gaps, allowed = np.abs(ours - theirs), 256 * eps * np.abs(ours) + max(1e-6, 1e4 * eps) * spread
    near = np.isfinite(gaps) & (gaps <= allowed)
    return near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))


class Checker:
    """`some_resamples` gives the compiled values of a few, as (output, resample)."""

    def __init__(self, estimate: Array, eps: float, some_resamples: Callable[[], Array]) -> None:
        self.estimate, self.eps, self.some_resamples = estimate.reshape(-1, 1), eps, some_resamples
        self.centre = np.where(np.isfinite(self.estimate), self.estimate, 0)
        self.scales: Array | None = None  # of each output's gaps from the estimate
        self.has_seen_resamples = False
        self.farthest, self.seconds, self.began = 0.0, 0.0, perf_counter()

    def agree(self, ours: Array, theirs: Array) -> bool:
        gaps = np.abs(ours - theirs)
        if np.count_nonzero((gaps < 256 * self.eps * np.abs(ours)) | (ours == theirs)) == gaps.size:
            return True
        return bool(agree(ours, theirs, self.eps, self._spread).all())

    @cached_property
    def _spread(self) -> Array:
        gaps = np.abs(self.some_resamples() - self.estimate)
        return gaps.max(axis=1, where=np.isfinite(gaps), initial=0, keepdims=True)

    def passes(
        self, values: Array, deferred: Array | None, real: Callable[[Array], Array], n_ends: int
    ) -> bool:
        """Whether the samples at one end or both agree, and the first that is not finite.

        `real` gives the function's values at some places, which it gave already where `deferred`.
        """
        values = values.reshape(len(self.centre), -1)
        return self._agree_at(self._extremes(values, deferred, n_ends)[0], values, real)

    def batch_passes(
        self, values: Array, deferred: Array | None, real: Callable[[Array], Array], n_ends: int
    ) -> bool:
        """As `passes`. If the function is slow, only a batch that sets a record is checked."""
        values, began = values.reshape(len(self.centre), -1), perf_counter()
        places, reach = self._extremes(values, deferred, n_ends)
        if self.seconds > MOST_OF_THE_TIME * (began - self.began) and reach <= self.farthest:
            return True
        agrees = self._agree_at(places, values, real)
        self.farthest, self.has_seen_resamples = max(self.farthest, reach), True
        self.seconds += perf_counter() - began
        return agrees

    def _extremes(self, values: Array, deferred: Array | None, n_ends: int) -> tuple[Array, float]:
        """Their places, and how far the farthest lies from the estimate."""
        gaps, odd = values - self.centre, []
        if deferred is not None:
            gaps[:, deferred] = 0
        if np.count_nonzero(is_finite := np.isfinite(gaps)) < gaps.size:
            odd, gaps[~is_finite] = [int(is_finite.argmin())], 0
        if len(gaps) > 1:
            if self.scales is None:
                self.scales = np.abs(gaps).max(axis=1, keepdims=True, initial=1e-300)
            gaps /= self.scales
        low, high = int(gaps.argmin()), int(gaps.argmax())
        ends = [low, high] if -gaps.item(low) > gaps.item(high) else [high, low]
        places = sorted({end % values.shape[1] for end in ends[:n_ends] + odd})
        places = places if deferred is None else [at for at in places if not deferred[at]]
        return np.array(places, np.int64), abs(gaps.item(ends[0]))

    def _agree_at(self, places: Array, values: Array, real: Callable[[Array], Array]) -> bool:
        if not len(places):
            return True
        with muted():
            return self.agree(values[:, places], real(places).reshape(len(values), -1))
