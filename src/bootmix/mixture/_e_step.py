"""The E-step: the expected sufficient statistics of the rows, summed for each component."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters

# Each row's label, or a function that gives the responsibilities for a slice of the rows.
Responsibilities = Array | Callable[[slice], Array]


class Moments(NamedTuple):
    """Sums over the rows about `Parameters.centres`, flat, as mixture/model.pxd describes them."""

    log_likelihood: float  # per unit of weight, where the others are totals
    counts: Array
    first: Array
    second: Array


def e_step(
    data: Observations, parameters: Parameters, given: Responsibilities | None = None
) -> Moments:
    """The expected moments, or those of complete rows under the `given` responsibilities."""
    if data.any_missing and parameters.kind == "tied":
        parameters.anchored = False  # incomplete rows keep their second moments by component
    rows, view, k = data.complete, parameters.view(), parameters.k

    def kernel(start: int, stop: int, threads: int) -> Array:
        span = rows.span(start, stop)
        labels = given[span] if isinstance(given, np.ndarray) else None
        shares = given(span) if callable(given) else None
        return kernels.em.block_moments(rows, view, start, stop, threads, labels, shares)

    totals = rows.sum(kernel, view.n_moments, parameters.seconds_per_row, 4 * k * callable(given))
    if data.incomplete:
        totals += _incomplete_moments(data.incomplete, parameters)
    totals, first, second = data.shards.sum(totals), 1 + k, 1 + k + parameters.means.size
    mean = float(totals[0]) / data.total_weight
    return Moments(mean, totals[1:first], totals[first:second], totals[second:])


def in_vector_groups(parameters: Parameters) -> tuple["kernels.incomplete.Groups", float]:
    """The mixture for the kernels of incomplete rows, and a guess at their seconds per row.

    The components are grouped to fill vectors, and some of weight 0 pad the last group.
    """
    k, d, lanes = parameters.k, parameters.d, kernels.incomplete.LANES
    components = np.arange(-(-k // lanes) * lanes).reshape(-1, lanes)
    square = d * d if parameters.matrices else d

    def arrange(values: Array, width: int, shared: bool = False) -> Array:
        by_component = np.broadcast_to(values.reshape(1 if shared else k, -1), (k, width))
        return np.ascontiguousarray(by_component[components % k].mT)

    offsets = np.where(components < k, parameters.derived[components % k], -np.inf)
    means, centres = arrange(parameters.means, d), arrange(parameters.centres, d)
    factors = arrange(parameters.factors, square, shared=parameters.kind == "tied")
    groups = kernels.incomplete.Groups(not parameters.matrices, offsets, means, centres, factors)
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
