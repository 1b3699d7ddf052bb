"""Resampling whole clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._validation.labels import label_array, number_labels
from bootmix.stats._resampling.base import Resampler, Scheme

FEWEST_CLUSTERS = 30  # with which a 95% interval for a normal mean covers about 92% of the time
FEWEST_EFFECTIVE_CLUSTERS = 20


@dataclass(frozen=True, eq=False)
class Clustered(Scheme):
    """Draw whole clusters. One that is drawn twice counts twice, and resamples vary in length.

    With under 30 clusters the interval tends to be too short, and `bootstrap` warns.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Clustered, bootstrap
    >>> x, person = np.arange(48).repeat(50), np.arange(48).repeat(50)
    >>> print(bootstrap((x,), np.mean, scheme=Clustered(person), rng=0).standard_error.round(1))
    2.0
    """

    labels: Any

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        return ClusterResampler(part, self.labels, arrays[0].shape[-1])


class ClusterResampler(Resampler):
    name = "Clusters"

    def __init__(self, part: int, labels: Any, n: int) -> None:
        super().__init__(part, n)
        self.position_of = self.group_of = number_labels(labels, "`Clustered`", n)
        self.labels, self.sizes = labels, np.bincount(self.group_of)
        self.size = self.n_groups = len(self.sizes)
        self.most_rows = self.size * int(self.sizes.max())
        if self.size < 2:
            raise ValueError(
                "`Clustered` needs two or more clusters, but its labels are all alike."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"labels": None}  # a worker needs only their numbers

    def distinct_labels(self) -> set[Any]:
        a_row_of_each = np.empty(self.size, np.intp)
        a_row_of_each[self.group_of] = np.arange(self.n)
        return set(label_array(self.labels)[a_row_of_each].tolist())

    def rows(self, seed: Seed, units: Array) -> Array:
        """For one unit at a time, since resamples differ in length."""
        (drawn,) = super().rows(seed, units)
        return self.arranged(drawn, None)[None]

    def arranged(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """What was drawn is clusters."""
        drawn = super().arranged(rows, rng)
        sizes = self.sizes[drawn]
        shifts = self.sizes.cumsum()[drawn] - sizes.cumsum()
        return self.members[np.arange(sizes.sum()) + shifts.repeat(sizes)]

    def doubt(self) -> str:
        effective = self.n**2 / np.square(self.sizes, dtype=float).sum()  # Kish's
        if self.size < FEWEST_CLUSTERS:
            return (
                f"There are too few clusters: `scheme` has {self.size}, and with under "
                f"{FEWEST_CLUSTERS} the interval tends to be too short. Collect more, or use a t "
                "interval on the clusters' own values."
            )
        if effective < FEWEST_EFFECTIVE_CLUSTERS:
            return (
                f"There are too few clusters in effect: the {self.size} in `scheme` are so unequal "
                f"that they count as {effective:.3g}, so the interval tends to be too short. "
                "Analyse the largest separately, or bootstrap one value for each cluster."
            )
        return ""
