"""Resampling whole clusters, alone or within strata."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._validation.labels import label_array, number_labels
from bootmix.stats._resampling.base import Repeated, Resampler, Scheme, WeightingResampler
from bootmix.stats._resampling.stratified import FEWEST_DEGREES_OF_FREEDOM

FEWEST_CLUSTERS = 30  # with which a 95% interval for a normal mean covers about 92% of the time
FEWEST_EFFECTIVE_CLUSTERS = 20


@dataclass(frozen=True, eq=False)
class Clustered(Scheme):
    """The cluster bootstrap, which draws whole groups of rows, such as all those of one user.

    Pass it as the `scheme` of `bootstrap` when the rows of a cluster are not independent. A cluster
    that is drawn twice counts twice, so resamples vary in length. With under 30 clusters the
    interval tends to be too short, and `bootstrap` warns. As the `scheme` of `permutation_test`, it
    permutes whole clusters.

    Parameters
    ----------
    labels : array_like of shape (n,)
        Each row's cluster.
    strata : array_like of shape (n,), optional
        Each row's stratum, as in a survey. From a stratum of m clusters, m - 1 are then drawn, and
        each draw has the weight m / (m - 1) (Rao and Wu 1988). The same label in two strata names
        two clusters. A statistic that does not run compiled must take an argument `weights`, which
        are 1 on the data and should multiply any survey weights.

    Attributes
    ----------
    labels, strata
        The parameters, as given.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.stats import Clustered, bootstrap
    >>> x, person = np.arange(48).repeat(50), np.arange(48).repeat(50)
    >>> print(bootstrap((x,), np.mean, scheme=Clustered(person), rng=0).standard_error.round(1))
    2.0
    >>> survey = Clustered(person % 2, strata=person // 2)
    >>> print(bootstrap((x,), np.mean, scheme=survey, rng=0).standard_error.round(1))
    0.1
    """

    labels: Any
    strata: Any = field(default=None, kw_only=True)

    def _resampler(self, part: int, arrays: list[Array]) -> Resampler:
        n = arrays[0].shape[-1]
        if self.strata is None:
            return ClusterResampler(part, self.labels, n)
        return RaoWuResampler(part, self.labels, self.strata, n)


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
                "`Clustered` needs two or more clusters, but its labels are all alike. Pass each "
                "row's cluster as `labels`."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"labels": None}  # a worker needs only their numbers

    def distinct_labels(self) -> set[Any]:
        return set(self._of_each_cluster(self.labels))

    def _of_each_cluster(self, labels: Any) -> list[Any]:
        a_row_of_each = np.empty(self.size, np.intp)
        a_row_of_each[self.group_of] = np.arange(self.n)
        return label_array(labels)[a_row_of_each].tolist()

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


class RaoWuResampler(ClusterResampler, WeightingResampler):
    """The clusters are numbered stratum by stratum."""

    name, kind, title = "RaoWu", "RAO_WU", "`Clustered` with `strata`"
    left_out_kind = "RAO_WU_LEAVE_OUT"
    position_of: Array

    def __init__(self, part: int, labels: Any, strata: Any, n: int) -> None:
        Resampler.__init__(self, part, n)
        stratum_of = number_labels(strata, "`strata` of `Clustered`", n)
        pairs = stratum_of * n + number_labels(labels, "`Clustered`", n)
        distinct, first, numbers = np.unique(pairs, return_index=True, return_inverse=True)
        # By their first rows, so that it makes no difference whether labels repeat across strata.
        self.position_of = self.group_of = np.lexsort([first, distinct // n]).argsort()[numbers]
        self.labels, self.strata, self.sizes = labels, strata, np.bincount(self.group_of)
        self.size = self.n_groups = len(self.sizes)
        self.per_stratum = np.bincount(distinct // n)
        self.edges = np.r_[0, self.per_stratum.cumsum()]
        self.most_rows = int(self.per_stratum @ np.maximum.reduceat(self.sizes, self.edges[:-1]))
        if len(lone := np.flatnonzero(self.per_stratum == 1)):
            label = self._of_each_cluster(strata)[self.edges[lone[0]]]
            others = f", as have {len(lone) - 1:,} more" * (len(lone) > 1)
            raise ValueError(
                f"The stratum {label!r:.60} of `Clustered` has only one cluster{others}, which "
                "shows nothing of its sampling error. Merge it with a similar stratum in `strata`."
            )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"strata": None}

    def distinct_labels(self) -> set[Any]:
        return set(zip(*map(self._of_each_cluster, (self.strata, self.labels)), strict=True))

    def weights(self, seed: Seed, units: Array) -> Array:
        return super().weights(seed, units).take(self.position_of, axis=1)

    def weights_without(self, group: int) -> Array:
        stratum, weights = self.edges.searchsorted(group, "right") - 1, np.ones(self.size)
        start, stop = self.edges[stratum : stratum + 2]
        weights[start:stop], weights[group] = (stop - start) / (stop - start - 1), 0
        return weights[self.position_of]

    def is_split_by(self, groups: Array) -> bool:
        """Whether some group of rows has part of a stratum's clusters, but not all."""
        pairs = np.unique(groups * self.size + self.position_of)
        strata = self.edges.searchsorted(pairs % self.size, "right") - 1
        touched = np.unique(pairs // self.size * self.size + strata) % self.size
        return bool(len(pairs) < self.per_stratum[touched].sum())

    def totals_without_each(self, totals: Array) -> Array:
        """From (term, cluster), the totals under each cluster's `weights_without`."""
        by_stratum = np.add.reduceat(totals, self.edges[:-1], axis=1)
        found = kernels.summaries.sum_of_others(by_stratum).repeat(self.per_stratum, axis=1)
        for size in np.unique(self.per_stratum):
            own = self.edges[:-1][self.per_stratum == size, None] + np.arange(size)
            others = kernels.summaries.sum_of_others(totals[:, own].reshape(-1, size))
            found[:, own] += others.reshape(-1, *own.shape) * (size / (size - 1))
        return found

    def independent(self, left_out: Iterable[Array]) -> list[Iterable[Array | Repeated]]:
        values = np.concatenate(list(left_out), axis=-1)
        return [[values[..., a:b]] for a, b in pairwise(self.edges.tolist())]

    def doubt(self) -> str:
        n_strata = len(self.per_stratum)
        freedom = self.size - n_strata
        effective = freedom / self.size * self.n**2 / np.square(self.sizes, dtype=float).sum()
        if round(effective, 6) >= FEWEST_DEGREES_OF_FREEDOM:
            return ""
        unequal = f", which their unequal sizes reduce to {effective:.3g}"
        return (
            f"There are too few clusters: the {self.size} in {n_strata} strata leave {freedom} "
            f"degrees of freedom{unequal * (freedom >= FEWEST_DEGREES_OF_FREEDOM)}, so the "
            "interval tends to be too short. Use a t interval with this standard error."
        )
