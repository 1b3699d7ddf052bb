"""The permutations of a test: which rows or clusters may change places, and in how many ways."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._validation.labels import label_array, number_labels
from bootmix.stats._resampling.clustered import Clustered
from bootmix.stats._resampling.stratified import Stratified

MOST_ROWS = 2**31 - 1  # the kernel numbers them in 32 bits
MOST_COUNTED = 2**62


class Permutations:
    """Each sample of a permutation is some rows of its array in `pools`.

    A position is a row or a cluster, and moves within its block. "pairings" `reorders` each sample
    by itself. The other types split one pool among the samples; under "samples" every set of paired
    observations is a block.

    Attributes
    ----------
    cuts
        Where the positions of each block and sample start. `homes` has each position's sample.
    members, starts
        The rows in the order of their positions, and where each position's rows start.
    position_of, offset_of
        Each row's position, and its number among the rows there.
    bounds
        Where each sample's rows start, in the data.
    ragged
        Whether the samples' sizes vary.
    swaps_pairs
        Whether there are two samples, and the second holds the partners of the first one's rows.
    still
        The sample that is not reordered, or -1.
    total
        How many permutations there are, if they are enumerated. If they are drawn, it is 0.
    """

    def __init__(self, arrays: list[Array], kind: str, scheme: Any, n_resamples: float) -> None:
        sizes = [array.shape[-1] for array in arrays]
        if kind != "independent" and len(set(sizes)) > 1:
            raise ValueError(
                f"With `permutation_type={kind!r}` the samples are paired, so they must have the "
                f"same length along `axis`. Got {sizes}."
            )
        self.n_samples, self.reorders, self.still = len(arrays), kind == "pairings", -1
        self.swaps_pairs = kind == "samples" and len(arrays) == 2
        if kind == "samples" and len(arrays) == 1:
            arrays, sizes = _with_negative(arrays[0]), 2 * sizes
        self.pools = arrays if self.reorders else [_pooled(arrays)] * self.n_samples
        self.n_rows, self.n_labels = self.pools[0].shape[-1], 1 if self.reorders else len(arrays)
        if self.n_rows > MOST_ROWS:
            raise ValueError(f"`data` may have up to {MOST_ROWS:,} rows, not {self.n_rows:,}.")
        self.bounds = np.cumsum([0, *sizes])
        homes = np.arange(self.n_labels).repeat(sizes[: self.n_labels])
        blocks, clusters = _labels(scheme, sizes if kind == "independent" else sizes[:1])
        if kind == "samples":
            blocks = np.tile(np.arange(sizes[0]) if clusters is None else clusters, len(arrays))
            clusters = None if clusters is None else blocks * len(arrays) + homes
        self._lay_out(blocks, homes, clusters)
        self.keeps_rows = not self.ragged  # whether reordering a sample keeps each of its rows
        if self.reorders and self.ragged:
            self._reorder_labels_of_clusters()
        self.count = self._count()
        if self.count == 1:
            raise ValueError(
                "Nothing can be permuted under this `scheme`: no stratum has rows or clusters "
                "that could change places. Merge strata, or check the labels in `scheme`."
            )
        self.total = int(self.count) if self.count <= min(n_resamples, MOST_COUNTED) else 0

    def _lay_out(self, blocks: Array, homes: Array, clusters: Array | None) -> None:
        keys = blocks * self.n_labels + homes
        if clusters is None:
            self.members, self.starts = keys.argsort(kind="stable"), np.arange(self.n_rows + 1)
        else:
            if len(np.unique(clusters * self.n_labels + homes)) > clusters.max() + 1:
                raise ValueError(
                    "A cluster in `scheme` has rows in several samples, so it cannot move whole. "
                    "Give each sample's clusters labels of their own or, to permute rows within "
                    "such groups, use `Stratified`."
                )
            self.members = np.lexsort([clusters, keys])
            firsts = np.flatnonzero(np.diff(clusters[self.members], prepend=-1))
            self.starts = np.append(firsts, self.n_rows)
        lengths, keys = np.diff(self.starts), keys[self.members[self.starts[:-1]]]
        counts = np.bincount(keys, minlength=(blocks.max() + 1) * self.n_labels)
        self.cuts, (blocks, self.homes) = np.append(0, counts.cumsum()), divmod(keys, self.n_labels)
        self.position_of, self.offset_of = np.empty((2, self.n_rows), np.intp)
        self.position_of[self.members] = np.arange(len(lengths)).repeat(lengths)
        self.offset_of[self.members] = np.arange(self.n_rows) - self.starts[:-1].repeat(lengths)
        self.ragged = bool(np.any((np.diff(lengths) != 0) & (np.diff(blocks) == 0)))

    def _reorder_labels_of_clusters(self) -> None:
        """Clusters of unequal size can exchange only what is constant in each, like a label."""
        firsts = self.members[self.starts[self.position_of]]
        varying = [s for s, x in enumerate(self.pools) if not np.array_equal(x[..., firsts], x)]
        if len(varying) > min(1, self.n_samples - 1):
            raise ValueError(
                "With `permutation_type='pairings'`, clusters of unequal size can be permuted only "
                "in a sample that is constant within each, such as a treatment. Samples "
                f"{varying} vary within clusters. Use one value for each cluster."
            )
        self.still, self.ragged = varying[0] if varying else -1, False
        self.offset_of = np.zeros_like(self.offset_of)

    def _count(self) -> float:
        """How many there are, or infinity if there are too many to number."""
        count = 1
        for factor, divisor in self._factors():
            if (count := count * factor // divisor) > MOST_COUNTED:
                return math.inf
        return count

    def _factors(self) -> Iterator[tuple[int, int]]:
        """Ratios of at least 1, whose running product is whole and ends at the count."""
        k = self.n_labels
        for start in range(0, len(self.cuts) - 1, k):
            cuts = self.cuts[start : start + k + 1].tolist()
            for low, high in pairwise(cuts):
                if self.reorders:
                    for _ in range(self.n_samples - (self.still >= 0)):
                        yield from ((i + 1, 1) for i in range(high - low))
                else:
                    steps = range(min(high - low, cuts[-1] - high))
                    yield from ((cuts[-1] - low - i, i + 1) for i in steps)

    @cached_property
    def data_rows(self) -> list[Array]:
        """Each sample's own rows of its pool."""
        if self.reorders:
            return [np.arange(self.n_rows)] * self.n_samples
        return [np.arange(*ends) for ends in pairwise(self.bounds[: self.n_samples + 1])]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "design"}

    @cached_property
    def design(self) -> Any:
        arrays = self.cuts, self.homes, self.position_of, self.offset_of, self.members, self.starts
        return kernels.permutations.Design(
            self.n_samples,
            self.n_labels,
            self.reorders,
            self.ragged,
            self.still,
            self.total,
            *(array.astype(np.int32) for array in (*arrays, self.bounds)),
        )

    def rows(self, seed: Seed, units: Array) -> list[Array]:
        """(unit, row) for each sample. If they are `ragged`, there must be one unit."""
        edges = self.bounds[: self.n_samples + 1].astype(np.int64)
        edges = np.arange(len(edges)) * self.n_rows if self.ragged else edges
        threads = thread_count(4e-9 * edges[-1] * len(units))
        drawn = kernels.permutations.rows(self.design, edges[:-1], edges[-1], seed, units, threads)
        found = [drawn[:, start:stop] for start, stop in pairwise(edges)]
        return [rows[rows >= 0][None] for rows in found] if self.ragged else found


def _pooled(arrays: list[Array]) -> Array:
    kinds = {array.dtype.kind for array in arrays} - {"O"}
    if not any(kinds <= set(alike) for alike in ("biufc", "SUT", "m", "M")):
        raise TypeError(
            "The samples in `data` exchange rows, so they must be all numeric, all text or all "
            f"times. They have dtypes {', '.join(str(array.dtype) for array in arrays)}."
        )
    return np.concatenate(arrays, axis=-1)


def _with_negative(array: Array) -> list[Array]:
    if array.dtype.kind not in "biufcm":
        raise TypeError(
            "With `permutation_type='samples'` the signs of one sample are flipped, so it must be "
            f"numeric, not of dtype {array.dtype}."
        )
    if array.dtype.kind in "biu":  # in which a negative might wrap round
        array = array.astype(np.promote_types(array.dtype, np.int64))
    return [array, -array]


def _labels(scheme: Any, sizes: list[int]) -> tuple[Array, Array | None]:
    """The number of each row's stratum, and of its cluster if there are any."""
    one_stratum = np.zeros(sum(sizes), np.intp)
    if scheme is None:
        return one_stratum, None
    schemes = list(scheme) if isinstance(scheme, list | tuple) else [scheme]
    if {type(one) for one in schemes} not in ({Stratified}, {Clustered}):
        raise TypeError(
            "`scheme` must be a Stratified or a Clustered, or a list of either with one for each "
            "sample. Pass labels as `Stratified(labels)` or `Clustered(labels)`, and spell out any "
            "counted rows with `np.repeat`."
        )
    if len(schemes) not in (1, len(sizes)):
        raise ValueError(
            f"`scheme` has {len(schemes)} schemes. Give one or, with "
            "`permutation_type='independent'`, a list with one for each sample."
        )
    name = f"`{type(schemes[0]).__name__}`"
    numbers = _numbered([one.labels for one in schemes], name, sizes)
    if isinstance(schemes[0], Stratified):
        return numbers, None
    given = [one.strata for one in schemes]
    if all(labels is None for labels in given):
        return one_stratum, numbers
    strata = _numbered(given, f"`strata` of {name}", sizes)
    return strata, np.unique(strata * len(numbers) + numbers, return_inverse=True)[1]


def _numbered(labels: list[Any], name: str, sizes: list[int]) -> Array:
    """From one array of labels for all the rows, or one for each sample."""
    if len(labels) == 1:
        pooled = f"{name}, which labels the samples one after another," if sizes[1:] else name
        return number_labels(labels[0], pooled, sum(sizes))
    for sample, (own, size) in enumerate(zip(labels, sizes, strict=True)):
        number_labels(own, f"{name} of sample {sample}", size)
    arrays = [label_array(own) for own in labels]
    dtype = None if len({array.dtype.kind for array in arrays}) == 1 else object
    return number_labels(np.concatenate(arrays, dtype=dtype), name, sum(sizes))
