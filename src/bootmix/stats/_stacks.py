"""Small groups of one size, stacked as the slices of one sample so that they share their overhead.

This serves the bare functions that are made of sums, such as `np.mean` and `np.std`. Each group
keeps its own seed, and gets the bits that it would get alone.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._reductions.sums import CHUNK_VALUES, SHARED_RESAMPLE_ROWS, Sums
from bootmix.stats._resampling.samples import Samples


def n_summed_terms(engine: Engine) -> int:
    """How many sums the statistic is made of, or 0 if its groups cannot be stacked."""
    reduction = getattr(getattr(engine, "formula", None), "reduction", None)
    is_plain = isinstance(reduction, Sums) and engine.samples.whole_axis is None
    return reduction.n_values if reduction and is_plain else 0


def stacks(sizes: Array, n_terms: int) -> Iterator[slice]:
    """Runs of equal `sizes`. A stack's jackknife fits one chunk, so it rounds as a group's does."""
    edges = np.flatnonzero(np.diff(sizes, prepend=0, append=0)).tolist() if n_terms else []
    for start, stop in pairwise(edges):
        n = int(sizes[start])
        if 2 < n <= SHARED_RESAMPLE_ROWS and (most := CHUNK_VALUES // (n * n_terms)):
            yield from (slice(first, min(first + most, stop)) for first in range(start, stop, most))


def stacked_samples(samples: Samples, rows: Array) -> Samples:
    """`rows` is (group, row), and the groups become the first axis of the slices."""
    arrays = [np.moveaxis(array.take(rows, axis=-1), -2, 0).copy() for array in samples.arrays]
    return Samples(arrays, samples.paired, arrays)


@np.errstate(all="ignore")
def resampled_apart(engine: Any, seeds: Array, units: range) -> Array:
    """(slice, unit). A value that cannot be computed accurately this way is NaN."""
    sums, threads = engine.formula.reduction, thread_count(engine.seconds * len(units))
    reduced = sums.resampled_apart(seeds, engine.estimate.size, units, threads)
    return engine.formula.finish(reduced, sums.n_rows)
