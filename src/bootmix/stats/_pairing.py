"""Notice that samples which share their rows were passed without `paired=True`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix.stats._engines.builtins import unwrap
from bootmix.stats._engines.choice import needs_pairs
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._intervals import Distribution
from bootmix.stats._resampling.samples import Samples

ADVICE = "If the samples describe the same rows, pass `paired=True`."
# An estimate is far from its replicates if there are this many, and it lies beyond them all and
# this many interquartile ranges from their median. That is four standard errors if they are normal.
LEAST_REPLICATES, LEAST_RANGES = 20, 3
AMPLE_REPLICATES = 999  # for each slice. To lie beyond so many is enough, as under heavy tails.


def could_be_paired(samples: Samples) -> bool:
    return len(sizes := samples.sizes) > 1 and len(set(sizes)) == 1


@contextmanager
def advising_pairs(samples: Samples) -> Iterator[None]:
    """Around a jackknife, which shortens one sample at a time unless they are paired."""
    try:
        yield
    except Exception as error:
        if could_be_paired(samples):
            error.add_note(f"The jackknife leaves a row out of one sample at a time. {ADVICE}")
        raise


def is_outside(drawn: Distribution) -> Array:
    """For each slice, whether the estimate lies beyond all its replicates."""
    return (drawn.estimate < drawn.least) | (drawn.estimate > drawn.greatest)


def doubts_about_pairs(engine: Engine, drawn: Distribution, is_bca: bool) -> list[str]:
    """A message if the estimate is far from the replicates because the rows were drawn apart.

    A distance between distributions can be as far from its replicates, so the cause is tested: the
    statistic must move when one sample is shuffled, but not when all are shuffled together.
    BCa then has no interval, and its own warning gives the advice.
    """
    if is_bca or not could_be_paired(engine.samples) or not (outside := is_outside(drawn)).any():
        return []
    with np.errstate(all="ignore"):
        low, median, high = np.quantile(drawn.values, [0.25, 0.5, 0.75], axis=1)
        gap, size = np.abs(drawn.estimate - median), drawn.values.shape[1]
        far = outside & (
            (gap > LEAST_RANGES * (high - low)) | (size >= AMPLE_REPLICATES * len(gap))
        )
    if size < LEAST_REPLICATES or not far.any():
        return []
    if needs_pairs(unwrap(engine.python.statistic)[0]):  # `choose_engine` has warned
        return []
    arrays, rng = engine.samples.arrays, np.random.default_rng(0)
    orders = [rng.permutation(array.shape[-1]) for array in arrays]
    with suppress(Exception), muted(), np.errstate(all="ignore"):
        together = engine.python.call([array[..., orders[0]] for array in arrays])
        apart = engine.python.call([a[..., own] for a, own in zip(arrays, orders, strict=True)])
        stays, moves = (np.abs(np.ravel(one) - drawn.estimate) for one in (together, apart))
        if (far & (stays < gap / 100) & (moves > gap / 4)).any():
            return [
                "The estimate lies outside all its replicates, so the interval is wrong. The "
                "statistic matches up the rows of the samples, which were resampled apart. "
                + ADVICE
            ]
    return []
