"""How much to widen an interval for the variance that resampling within small strata leaves out.

Resampling a stratum of n rows gives (n - 1) / n of its unbiased variance. On one large sample that
is negligible, but it does not shrink as strata are added: with two rows in each, half is missing.

Strata of different sizes count by their shares of the statistic's variance. To find those, each row
in turn is replaced by the first row of its stratum. For a linear statistic, the sum of squares of
the results about their mean is exactly the variance that resampling that stratum gives.
"""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array, power_of_two_near
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._resampling.stratified import StratifiedResampler

LARGE_STRATUM = 100  # from this many rows on, the correction is under half a percent and not made
MOST_REPLACED = 2048  # rows of one sample; beyond that, some stand for the rest


def widening(engine: Engine, standard_error: Array) -> Array | None:
    """The factor for each entry of the statistic, or None if no stratum is small."""
    stratified = [
        resampler for resampler in engine.resamplers if isinstance(resampler, StratifiedResampler)
    ]
    if not stratified:
        return None
    sizes = np.concatenate([resampler.sizes for resampler in stratified])
    varying, all_stratified = sizes > 1, len(stratified) == len(engine.resamplers)
    # As a share of the variance that resampling gives each stratum.
    missing = (varying & (sizes < LARGE_STRATUM)) / np.maximum(sizes - 1, 1)
    if not missing.any():
        return None
    if all_stratified and np.ptp(missing[varying]) == 0:
        return np.full(len(standard_error), np.sqrt(1 + missing.max()))

    with np.errstate(all="ignore"):
        unit = power_of_two_near(standard_error)
        variances = np.hstack([_variances(engine, resampler, unit) for resampler in stratified])
        total = variances.sum(axis=1)
        if not all_stratified:  # the other samples add variance, of which none is missing
            total = np.maximum(total, (standard_error / unit) ** 2)
        by_variance = (variances * missing).sum(axis=1) / total
    # No one row may move the statistic, as with a median of tied values.
    by_rows = np.average(missing, weights=sizes * varying)
    return np.sqrt(1 + np.where(np.isfinite(by_variance), by_variance, by_rows))


def _variances(engine: Engine, resampler: StratifiedResampler, unit: Array) -> Array:
    """(entry, stratum): the variance that resampling each stratum gives, in units of `unit`."""
    source: Any = engine.formula if isinstance(engine, CompiledEngine) else engine
    positions, stands_for = _rows_to_replace(resampler)
    values = source.replaced(resampler, positions).reshape(len(unit), -1).astype(np.float64)
    values = (values - values[:, :1]) / unit[:, None]
    strata = resampler.edges.searchsorted(positions, "right") - 1
    chosen, starts, counts = np.unique(strata, return_index=True, return_counts=True)
    means = np.add.reduceat(values, starts, axis=1) / counts
    squares = np.add.reduceat((values - means.repeat(counts, axis=1)) ** 2, starts, axis=1)
    variances = np.zeros((len(unit), len(resampler.sizes)))
    variances[:, chosen] = squares * (resampler.sizes[chosen] - 1) / (counts - 1)
    return variances * stands_for


def _rows_to_replace(resampler: StratifiedResampler) -> tuple[Array, Array]:
    """Rising positions among the rows sorted by stratum, and how many each stratum stands for."""
    sizes, stands_for = resampler.sizes, np.ones(len(resampler.sizes))
    if resampler.n <= MOST_REPLACED:
        return np.flatnonzero(sizes.repeat(sizes) > 1), stands_for
    # Half go to the larger strata by their sizes, and half to a sample of the others.
    rng, half = np.random.RandomState(0), MOST_REPLACED // 2
    counts = np.where(sizes * half >= 2 * resampler.n, sizes * half // resampler.n, 0)
    others = np.flatnonzero((counts == 0) & (sizes > 1))
    if len(chosen := rng.permutation(others)[: half // 2]):
        counts[chosen], stands_for[chosen] = half // len(chosen), len(others) / len(chosen)
    positions = [
        resampler.edges[h] + np.sort(rng.permutation(sizes[h])[: counts[h]])
        for h in np.flatnonzero(counts)
    ]
    return np.concatenate(positions), stands_for
