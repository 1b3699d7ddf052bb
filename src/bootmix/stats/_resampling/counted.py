"""Resampling aggregated rows, each of which stands for a count of equal ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import DrawKind
from bootmix._core.seeds import Seed
from bootmix._validation.arrays import numeric_array
from bootmix.stats._resampling.base import Repeated, Resampler, Scheme, WeightingResampler

LARGEST_TOTAL = 2**53  # from which float64 skips whole numbers
MINIATURE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Counted(Scheme):
    """A scheme for aggregated data, in which each row stands for a count of equal rows.

    Pass it as the `scheme` of `bootstrap`. The estimate and the distribution are those of
    ``np.repeat(x, counts)``, but the cost depends on the number of rows as given.

    A statistic that does not run compiled gets the rows as given, and must take an argument
    `weights`, which holds the counts of a resample as integers.

    Parameters
    ----------
    counts : array_like of shape (n,)
        How many times each row was observed: a whole number, which may be 0.

    Attributes
    ----------
    counts : array_like
        The counts, as given.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Counted, bootstrap
    >>> stars, votes = [1, 2, 3, 4, 5], [400, 300, 900, 2400, 6000]
    >>> result = bootstrap((stars,), np.mean, scheme=Counted(votes), rng=0)
    >>> print(np.round(result.confidence_interval, 2))
    [4.31 4.35]
    """

    counts: Any

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return CountResampler(part, _checked(self.counts, arrays[0].shape[-1]))


class CountResampler(WeightingResampler):
    """`proxies` gives each row itself or, if its count is 0, a row that was observed."""

    name, kind, title = "Counts", "COUNTED", "`Counted`"

    def __init__(self, part: int, counts: Array) -> None:
        super().__init__(part, len(counts))
        self.counts, self.running = counts, np.append(0, counts.cumsum())
        self.n_observed = int(self.running[-1])
        self.proxies = np.where(counts, np.arange(self.n), counts.argmax())

    def design(self, kind: str = "") -> Any:
        number = DrawKind[kind or self.kind]
        return kernels.schemes.Design(number, self.part, self.edges, self.length, self.running)

    def identity(self) -> list[Any]:
        return [self.name, self.counts]

    def weights(self, seed: Seed, units: Array) -> Array:
        return super().weights(seed, units).astype(np.int64)

    def data_weights(self) -> Array:
        return self.counts.copy()

    def weights_without(self, group: int) -> Array:
        """One copy of the row is left out."""
        return self.counts - (np.arange(self.n) == self.proxies[group])

    def totals_without_each(self, terms: Array) -> Array:
        """From (term, row), the totals under each row's `weights_without`."""
        others = kernels.summaries.sum_of_others(terms * self.counts)
        return (others + terms * (self.counts - 1))[:, self.proxies]

    def miniature(self) -> Array:
        """Counts in like proportions, but small enough to spell out. No observed row is lost."""
        scale = min(1, max(MINIATURE_ROWS, self.n) / self.n_observed)
        return np.ceil(self.counts * scale).astype(np.int64)

    def spelled_out(self, counts: Array) -> Array:
        return np.arange(self.n).repeat(counts)

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array | Repeated]]:
        return [[Repeated(np.concatenate(list(left_out), axis=-1), self.counts)]]


def _checked(given: Any, n: int) -> Array:
    name = "`counts` of `Counted`"
    if isinstance(given, str):
        raise ValueError(f"{name} must be the column itself, and not its name {given!r:.60}.")
    counts = numeric_array(given, name).astype(np.float64)
    if counts.shape != (n,):
        raise ValueError(f"{name} must have one count for each of {n} rows, not {counts.shape}.")
    if np.ma.is_masked(given) or not np.isfinite(counts).all():
        raise ValueError(
            f"{name} has missing or infinite values. Drop those rows, or give them a count of 0."
        )
    if counts.min() < 0:
        raise ValueError(
            f"{name} must not be negative, but row {counts.argmin()} has {counts.min():g}."
        )
    if len(broken := np.flatnonzero(counts % 1)):
        raise ValueError(
            f"{name} must be whole numbers, but row {broken[0]} has {counts[broken[0]]}. Pass "
            "weights that are not counts as a paired sample."
        )
    if not 2 <= counts.sum() < LARGEST_TOTAL:
        raise ValueError(f"{name} must total at least 2 and under 2**53, not {counts.sum():g}.")
    return counts.astype(np.int64)
