"""The E-step: the expected sufficient statistics of the rows, summed for each component."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.batches import BATCH_SECONDS, KernelPace, run_batches
from bootmix._execution.rows import TILE, Rows
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters, is_wide

# Each row's label, or a function that gives the responsibilities for a slice of the rows.
Responsibilities = Array | Callable[[slice], Array]


class Moments(NamedTuple):
    """Sums over the rows about `Parameters.centres`, as mixture/model.pxd describes them."""

    log_likelihood: float  # per unit of weight, where the others are totals
    counts: Array
    first: Array
    second: Array
    flat: Array  # all of them, of which the others are views

    @classmethod
    def of(cls, flat: Array, parameters: Parameters, total_weight: float) -> "Moments":
        first, second = 1 + parameters.k, 1 + parameters.k + parameters.means.size
        mean = float(flat[0]) / total_weight
        return cls(mean, flat[1:first], flat[first:second], flat[second:], flat)


def e_step(
    data: Observations, parameters: Parameters, given: Responsibilities | None = None
) -> Moments:
    """The expected moments, or those of complete rows under the `given` responsibilities."""
    if data.any_missing and parameters.kind == "tied":
        parameters.anchored = False  # incomplete rows keep their second moments by component
    rows, view = data.complete, parameters.view()
    if sums_by_block(rows, parameters):
        totals = _sum_blocks(rows, parameters, view, given)
    else:
        totals = _sum_stretches(rows, parameters, view, given)
    if data.incomplete:
        totals += _incomplete_moments(data.incomplete, parameters)
    return Moments.of(data.shards.sum(totals), parameters, data.total_weight)


def sums_by_block(rows: Rows, parameters: Parameters) -> bool:
    """Whether a block is quick, and its own scatter matrices take less room than its rows."""
    if not (parameters.matrices and is_wide(rows.d)):
        return True
    small = parameters.n_matrices * rows.d <= min(rows.block, rows.n // 4)
    return small and parameters.seconds_per_row * rows.block < BATCH_SECONDS


def _sum_blocks(
    rows: Rows,
    parameters: Parameters,
    view: "kernels.em.Mixture",
    given: Responsibilities | None,
    offset: int = 0,
    kept: Array | None = None,
) -> Array:
    """`rows` begin at this `offset` among those that the responsibilities are `given` for."""

    def kernel(start: int, stop: int, threads: int) -> Array:
        own = rows.span(start, stop)
        span = slice(offset + own.start, offset + own.stop)
        labels = given[span] if isinstance(given, np.ndarray) else None
        shares = given(span) if callable(given) else None
        return kernels.em.block_moments(rows, view, start, stop, threads, labels, shares, kept)

    k = parameters.k
    size = view.n_moments if kept is None else 1 + k * (1 + rows.d)
    return rows.sum(kernel, size, parameters.seconds_per_row, 4 * k * callable(given))


def _sum_stretches(
    rows: Rows, parameters: Parameters, view: "kernels.em.Mixture", given: Responsibilities | None
) -> Array:
    """Threads share a stretch's rows for its responsibilities, and then the scatter matrices."""
    k, d, totals = parameters.k, rows.d, np.zeros(view.n_moments)
    lower, second = totals[: 1 + k * (1 + d)], totals[1 + k * (1 + d) :].reshape(-1, d * d)
    length = TILE * min(max(2**33 // (d * d * TILE), 4), max(2**17 // (k * TILE), 16), 128)

    def add_scatters(stretch: Rows, shares: Array) -> None:
        seconds = 3e-11 * d * (d + 64) * (1 + np.count_nonzero(shares, axis=1).max())

        def work(start: int, stop: int) -> None:
            threads = thread_count(seconds * (stop - start))
            kernels.em.add_scatters(stretch, view, shares, second, start, stop, threads)

        run_batches(work, range(len(shares)), KernelPace(seconds))

    for offset in range(0, rows.n, length):
        span = slice(offset, offset + length)
        if rows.subset is not None:
            stretch = Rows(rows.X, rows.weights, rows.subset[span], TILE)
        else:
            weights = None if rows.weights is None else rows.weights[span]
            stretch = Rows(rows.X[span], weights, None, TILE)
        shares = np.empty((k, stretch.n))
        lower += _sum_blocks(stretch, parameters, view, given, offset, shares)
        add_scatters(stretch, shares.sum(axis=0, keepdims=True) if parameters.anchored else shares)
    return totals


def in_vector_groups(parameters: Parameters) -> tuple["kernels.incomplete.Groups", float]:
    """The mixture for the kernels of incomplete rows, and a guess at their seconds per row.

    The components are grouped to fill vectors, and some of weight 0 pad the last group.
    """
    k, d, lanes = parameters.k, parameters.d, kernels.incomplete.LANES
    components = np.arange(-(-k // lanes) * lanes).reshape(-1, lanes)
    square = d * d if parameters.matrices else d

    def arrange(values: Array, width: int, shared: bool = False) -> Array:
        by_component = np.broadcast_to(values.reshape(1 if shared else k, -1), (k, width))
        return np.ascontiguousarray(by_component[components % k].mT, np.float64)

    offsets = np.where(components < k, parameters.derived[components % k], -np.inf)
    means, centres = arrange(parameters.means, d), arrange(parameters.centres, d)
    factors = arrange(parameters.factors, square, shared=parameters.kind == "tied")
    diagonal, entropic = not parameters.matrices, parameters.posterior is not None
    groups = kernels.incomplete.Groups(diagonal, entropic, offsets, means, centres, factors)
    return groups, 1e-9 * (50 + len(components) * (30 + 3 * d + square * (1 + d / 50)))


def _incomplete_moments(rows: Rows, parameters: Parameters) -> Array:
    """The expected moments, laid out as those of complete rows are when not anchored."""
    groups, seconds_per_row = in_vector_groups(parameters)
    kernel = partial(kernels.incomplete.block_moments, rows, groups)
    totals = rows.sum(kernel, groups.n_moments, seconds_per_row)
    d, lanes = parameters.d, kernels.incomplete.LANES
    width = 1 + d + (d * d if parameters.matrices else d)
    sums = totals[1:].reshape(-1, width, lanes).mT.reshape(-1, width)[: parameters.k]
    return np.concatenate([totals[:1], *np.split(sums, [1, 1 + d], axis=1)], axis=None)
