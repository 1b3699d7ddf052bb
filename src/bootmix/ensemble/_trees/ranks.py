"""The ranks of the columns of X, and the cheapest way to sort a node's rows by them.

The costs are rough numbers of cycles for one row of a node. They choose among methods that grow
the same trees, so they change only the time.
"""

import math
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count

LANES = 8  # features that a network sorts at once
NEVER = 2**31  # more rows than a node can have


class Workload(NamedTuple):
    n_rows: int  # of X
    n_kept: float  # by a resample
    max_depth: int
    n_features: float  # that need sorting
    n_tried: float  # of those, at each node
    n_trees: float


class RankedColumns(NamedTuple):
    """As the kernel takes them. trees/growing/training.pxd describes each part."""

    X: Array
    ranks: Array | None
    higher: Array | None
    sorted_lists: Array | None
    levels: Array
    any_missing: bool
    methods: dict[str, int]


def rank_columns(X: Array, work: Workload) -> RankedColumns:
    """`work` counts every feature as one that needs sorting."""
    (n, d), any_missing = X.shape, bool(np.isnan(X.min()))
    if not ranking_pays(work, d):
        levels = np.full(d, 3, np.int32)  # so that no column is taken for a binary one
        by_radix = {"fewest_listed": NEVER, "most_by_network": 2}
        return RankedColumns(X, None, None, None, levels, any_missing, by_radix)
    listed = choose_methods(work, n, may_list=True)["fewest_listed"] < NEVER
    step = max(min(16, 2**23 // n), thread_count(), 2**17 * thread_count() // n)
    lists = np.empty((d if listed else min(step, d), n), np.uint64)
    ranks, levels = np.zeros(n * d + 2 * LANES, np.uint32), np.empty(d, np.int32)
    table = ranks[: n * d].reshape(n, d)
    for part in gen_batches(d, step):
        count = part.stop - part.start
        out = lists[part] if listed else lists[:count], table[:, part]
        threads = thread_count(5e-9 * n * count)
        levels[part] = kernels.sorting.rank_columns(X[:, part], *out, threads)
    share = np.count_nonzero(levels > 2) / d
    work = work._replace(n_features=share * work.n_features, n_tried=share * work.n_tried)
    methods = choose_methods(work, int(levels.max()), may_list=listed and share > 0)
    kept = lists if methods["fewest_listed"] < NEVER else None
    higher = _packed_bits(table) if share < 1 else None
    return RankedColumns(X, ranks, higher, kept, levels, any_missing, methods)


def ranking_pays(work: Workload, n_columns: int) -> bool:
    """It does not if the trees will read fewer cells than X has. They then sort the values."""
    n_read = work.n_trees * work.n_kept * work.max_depth * work.n_tried
    return n_read >= work.n_rows * n_columns


def _packed_bits(ranks: Array) -> Array:
    """Which ranks are not 0. That is all there is to a binary column, and it stays in the cache."""
    n, d = ranks.shape
    packed = np.zeros((n, 4 * math.ceil(d / 32)), np.uint8)
    for rows in gen_batches(n, 2**20 // d + 1):
        packed[rows, : math.ceil(d / 8)] = np.packbits(ranks[rows] != 0, axis=1, bitorder="little")
    return packed.view("<u4")


def choose_methods(work: Workload, n_levels: int, may_list: bool) -> dict[str, int]:
    """The sizes of node at which the kernel changes from one method to the next."""
    rank_bits = n_levels.bit_length()

    def by_network(bits: int) -> float:
        return LANES * math.ceil(work.n_tried / LANES) * (0.8 + bits * (bits + 1) / 24)

    def by_radix(bits: int) -> float:
        return work.n_tried * (2 + 6 * math.ceil(rank_bits / min(bits, 11)))

    fitting = range(1, min(32 - rank_bits, 16) + 1)
    network_bits = max((bits for bits in fitting if by_network(bits) <= by_radix(bits)), default=1)

    def saved_by_lists(bits: int) -> float:
        sorting = by_network(bits) if bits <= network_bits else by_radix(bits)
        return sorting - (work.n_features - 1) * (2.5 + 30 / 2**bits)

    top = max(2, round(math.log2(work.n_kept)))
    sizes = range(top, max(top - work.max_depth, 1), -1)
    saved, fewest = np.cumsum([saved_by_lists(bits) for bits in sizes]), NEVER
    if may_list and saved.max() > 1.5 * (work.n_features - 1) * work.n_rows / work.n_kept:
        last = int(saved.argmax())
        fewest = 3 if last == len(sizes) - 1 else 3 * 2 ** sizes[last] // 4
    return {"fewest_listed": fewest, "most_by_network": 2**network_bits}
