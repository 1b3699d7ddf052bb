"""The E-step: the expected sufficient statistics of the rows, summed for each component."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.mpi import Shards
from bootmix._execution.rows import Rows
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters

# For a slice of the rows, their "labels" or their "responsibilities".
Responsibilities = Callable[[slice], dict[str, Array]]


class Moments(NamedTuple):
    """Sums over the rows about `Parameters.centres`, flat, as mixture/model.pxd describes them."""

    log_likelihood: float
    counts: Array
    first: Array
    second: Array


def e_step(data: Observations, parameters: Parameters) -> Moments:
    if data.any_missing and parameters.kind == "tied":
        parameters.anchored = False  # incomplete rows keep their second moments by component
    kernel = partial(kernels.em.block_moments, data.complete, parameters.view())
    totals = data.complete.sum(kernel, parameters.moments_size, parameters.seconds_per_row)
    if data.incomplete:
        totals += _incomplete_moments(data.incomplete, parameters)
    return _split(data.shards.sum(totals), parameters)


def given_moments(
    rows: Rows, shards: Shards, parameters: Parameters, given: Responsibilities | None = None
) -> Moments:
    """The moments of complete rows under `given` responsibilities, or else the E-step's."""
    view, size, seconds = parameters.view(), parameters.moments_size, parameters.seconds_per_row

    def kernel(start: int, stop: int, threads: int) -> Array:
        known = given(rows.span(start, stop)) if given else {}
        return kernels.em.block_moments(rows, view, start, stop, threads, **known)

    totals = rows.sum(kernel, size, seconds, 4 * parameters.k if given else 0)
    return _split(shards.sum(totals), parameters)


def _split(totals: Array, parameters: Parameters) -> Moments:
    first, second = 1 + parameters.k, 1 + parameters.k + parameters.means.size
    return Moments(float(totals[0]), totals[1:first], totals[first:second], totals[second:])


def in_vector_groups(parameters: Parameters) -> tuple[dict[str, Any], float]:
    """The arguments of the kernels for incomplete rows, and a guess at their seconds per row.

    The components are grouped to fill vectors, and some of weight 0 pad the last group.
    """
    k, d, lanes = parameters.k, parameters.d, kernels.incomplete.LANES
    components = np.arange(-(-k // lanes) * lanes).reshape(-1, lanes)
    square = d * d if parameters.matrices else d

    def arrange(values: Array, width: int, shared: bool = False) -> Array:
        by_component = np.broadcast_to(values.reshape(1 if shared else k, -1), (k, width))
        return np.ascontiguousarray(by_component[components % k].mT)

    arguments = {
        "diagonal": not parameters.matrices,
        "offsets": np.where(components < k, parameters.derived[components % k], -np.inf),
        "means": arrange(parameters.means, d),
        "centres": arrange(parameters.centres, d),
        "factors": arrange(parameters.factors, square, shared=parameters.kind == "tied"),
    }
    return arguments, 1e-9 * (50 + len(components) * (30 + 3 * d + square * (1 + d / 50)))


def _incomplete_moments(rows: Rows, parameters: Parameters) -> Array:
    """The expected moments, laid out as those of complete rows are when not anchored."""
    arguments, seconds_per_row = in_vector_groups(parameters)
    (groups, square, lanes), d = arguments["factors"].shape, parameters.d
    kernel = partial(kernels.incomplete.block_moments, rows, **arguments)
    totals = rows.sum(kernel, 1 + groups * (1 + d + square) * lanes, seconds_per_row)
    sums = totals[1:].reshape(groups, -1, lanes).mT.reshape(groups * lanes, -1)[: parameters.k]
    return np.concatenate([totals[:1], *np.split(sums, [1, 1 + d], axis=1)], axis=None)
