"""Resampling within strata."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._validation.labels import number_labels
from bootmix.stats._resampling.base import Repeated, Resampler, Scheme

FEWEST_DEGREES_OF_FREEDOM = 10  # rows less strata
MOST_LONE_ROWS = 0.1  # as a share of all rows; it takes about 5% off the standard error


@dataclass(frozen=True, eq=False)
class Stratified(Scheme):
    """The stratified bootstrap, which resamples within each stratum.

    Pass it as the `scheme` of `bootstrap` when the design of the study fixed the size of each
    stratum. Each keeps its size and its places among the rows. As the `scheme` of
    `permutation_test`, it permutes within strata.

    Resampling n rows gives (n - 1) / n of their variance, so for strata of under 100 rows the
    standard error and the interval are widened to match. The distribution is left as drawn.

    Parameters
    ----------
    labels : array_like of shape (n,)
        Each row's stratum.

    Attributes
    ----------
    labels : array_like
        The labels, as given.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Stratified, bootstrap
    >>> x, site = [1, 2, 3] * 2 + [101, 102, 103] * 2, ["north"] * 6 + ["south"] * 6
    >>> print(bootstrap((x,), np.mean, scheme=Stratified(site), rng=0).standard_error.round(1))
    0.3
    """

    labels: Any

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return StratifiedResampler(
            part, number_labels(self.labels, "`Stratified`", arrays[0].shape[-1])
        )


class StratifiedResampler(Resampler):
    name = "Strata"

    def __init__(self, part: int, numbers: Array) -> None:
        super().__init__(part, len(numbers))
        self.strata, self.order = numbers, np.argsort(numbers, kind="stable")
        self.position_of = np.argsort(self.order)
        self.sizes = np.bincount(numbers)
        self.edges = np.r_[0, self.sizes.cumsum()]
        if len(self.edges) > self.n:
            raise ValueError(
                "Every stratum has one row, so every resample would be the data. Give "
                "`Stratified` labels that several rows share, or leave out `scheme`."
            )

    def rows(self, seed: Seed, units: Array) -> Array:
        return self.order[super().rows(seed, units)[:, self.position_of]]

    def arranged(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """The rows come stratum by stratum."""
        if rng is not None:
            rows = rows[np.lexsort([rng.random(self.n), self.strata[rows]])]
        return rows[self.position_of]

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array | Repeated]]:
        values = np.concatenate(list(left_out), axis=-1)[..., self.order]
        return [[values[..., a:b]] for a, b in pairwise(self.edges.tolist()) if b - a > 1]

    def rows_with_one_replaced(self, positions: Array) -> Array:
        """(position, row): the data's rows, with the first of its stratum in each one's place."""
        firsts = self.edges[self.edges.searchsorted(positions, "right") - 1]
        rows = np.tile(np.arange(self.n), (len(positions), 1))
        rows[np.arange(len(positions)), self.order[positions]] = self.order[firsts]
        return rows

    def doubt(self) -> str:
        if (lone := np.sum(self.sizes == 1)) > MOST_LONE_ROWS * self.n:
            return (
                f"{lone} strata in `scheme` have one row, which never varies, so the interval "
                "leaves out their sampling error. Merge them with similar strata."
            )
        if 0 < self.n - len(self.sizes) < FEWEST_DEGREES_OF_FREEDOM:
            return (
                f"There are too few rows: the {self.n} in {len(self.sizes)} strata leave "
                f"{self.n - len(self.sizes)} degrees of freedom, so the interval tends to be too "
                "short. Collect more, or use a t interval."
            )
        return ""
