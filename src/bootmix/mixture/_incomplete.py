"""Rows with missing cells: find them, and lay the mixture out for their kernel."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.utils import assert_all_finite

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.mpi import UNSHARDED, Shards
from bootmix._execution.rows import Rows
from bootmix.mixture._far_rows import FAR, describe_far
from bootmix.mixture._parameters import Parameters

TOO_SMALL = (
    "X varies so little that its squares underflow. Scale the input data, or increase reg_covar."
)


def assert_finite(X: Array, allow_missing: bool) -> None:
    try:
        assert_all_finite(X, allow_nan=allow_missing, input_name="X")
    except ValueError as error:
        if "NaN" in str(error):
            raise ValueError(
                "Input X contains NaN. To accept it, set missing='marginalize'."
            ) from None
        raise


class Data:
    """X, split into complete rows and rows with a NaN. Rows of weight 0 are in neither.

    X may be one rank's shard. Totals, and what is said of columns, cover all the `shards`.
    """

    def __init__(
        self, X: Array, weights: Array | None, allow_missing: bool, shards: Shards = UNSHARDED
    ) -> None:
        self.X, self.weights, self.shards = X, weights, shards
        self.total_weight = shards.sum(len(X) if weights is None else float(weights.sum()))
        self.counted = None if weights is None or weights.all() else weights > 0
        self.incomplete: Rows | None = None
        complete = self.counted
        if allow_missing and np.isnan(X.min(initial=0)):
            has_nan, counted = np.isnan(X.min(axis=1)), True if complete is None else complete
            complete = ~has_nan & counted
            # Such a row can cost d^3, and a block must be short enough for Ctrl-C to be heard.
            longest = max(4, 2**26 // X.shape[1] ** 3)
            if len(numbers := np.flatnonzero(has_nan & counted)):
                self.incomplete = Rows(X, weights, numbers, longest)
        self.complete = Rows(X, weights, None if complete is None else np.flatnonzero(complete))
        self.any_missing = bool(shards.sum(self.incomplete is not None))

    def check_columns(self) -> None:
        if self.any_missing:
            counted = True if self.counted is None else self.counted[:, None]
            seen = ~np.isnan(np.fmin.reduce(self.X, initial=np.nan, where=counted))
            if unseen := np.flatnonzero(~self.shards.sum(seen)).tolist():
                raise ValueError(f"Columns {unseen} of X are wholly missing. Drop them.")

    def check_spread(self, pooled: bool) -> None:
        """Without `reg_covar`, a variance that underflows would pass for a collapsed component.

        If the columns' variances are `pooled`, only the widest matters.
        """
        counted = True if self.counted is None else self.counted[:, None]
        low = self.shards.combine(np.fmin.reduce(self.X, initial=np.inf, where=counted), np.fmin)
        high = self.shards.combine(np.fmax.reduce(self.X, initial=-np.inf, where=counted), np.fmax)
        halves = high.astype(float) / 2 - low.astype(float) / 2  # a whole range could overflow
        if any(0 < half < 1e-155 for half in ([halves.max()] if pooled else halves)):
            raise ValueError(TOO_SMALL)

    @np.errstate(over="ignore", invalid="ignore")  # the start reports an overflow
    def filled(self) -> Rows:
        """The rows that count, with column means in missing cells: good enough for a start."""
        X, weights = self.X, self.weights
        if weights is not None and self.counted is not None:
            X, weights = X[self.counted], weights[self.counted]
        if self.any_missing:
            missing = np.isnan(X)
            sums = np.array([X.sum(axis=0, dtype=float, where=~missing), np.sum(~missing, axis=0)])
            X = np.where(missing, np.divide(*self.shards.sum(sums)), X)
        return Rows(X, weights)

    def size_in_lightest_rows(self) -> float:
        weights = np.ones(min(1, len(self.X))) if self.weights is None else self.weights
        lightest = self.shards.combine(weights.min(where=weights > 0, initial=np.inf), min)
        n = len(self.X) if self.counted is None else np.count_nonzero(self.counted)
        return min(self.total_weight / lightest, 1e6 * self.shards.sum(n))


class ByLane:
    """The parameters as (group, entry, lane). Components of weight 0 pad the last group."""

    def __init__(self, parameters: Parameters) -> None:
        k, d, lanes = parameters.k, parameters.d, kernels.incomplete.LANES
        self.diagonal = not parameters.matrices
        components = np.arange(-(-k // lanes) * lanes).reshape(-1, lanes)
        square = d if self.diagonal else d * d

        def arrange(values: Array, width: int, shared: bool = False) -> Array:
            by_component = np.broadcast_to(values.reshape(1 if shared else k, -1), (k, width))
            return np.ascontiguousarray(by_component[components % k].mT)

        tied = parameters.kind == "tied"
        self.offsets = np.where(components < k, parameters.derived[components % k], -np.inf)
        self.means, self.centres = arrange(parameters.means, d), arrange(parameters.centres, d)
        self.factors = arrange(parameters.factors, square, tied)
        self.seconds_per_row = 1e-9 * (50 + len(components) * (30 + 3 * d + square * (1 + d / 50)))


def incomplete_moments(rows: Rows, parameters: Parameters) -> Array:
    """The expected moments, laid out as those of complete rows are when not anchored."""
    by_lane = ByLane(parameters)
    groups, square, lanes = by_lane.factors.shape
    d = parameters.d
    kernel = partial(kernels.incomplete.block_moments, rows, by_lane)
    totals = rows.sum(kernel, 1 + groups * (1 + d + square) * lanes, by_lane.seconds_per_row)
    sums = totals[1:].reshape(groups, -1, lanes).mT.reshape(groups * lanes, -1)[: parameters.k]
    return np.concatenate([totals[:1], *np.split(sums, [1, 1 + d], axis=1)], axis=None)


def describe(
    rows: Rows, parameters: Parameters, store: Callable[[Array, Array, Array, Array], None]
) -> None:
    """Call `store(row numbers, log densities, completed rows, responsibilities)` in batches."""
    by_lane, d = ByLane(parameters), parameters.d

    def work(start: int, stop: int, threads: int) -> None:
        assert rows.subset is not None
        found = kernels.incomplete.describe(rows, by_lane, start, stop, threads)
        numbers = rows.subset[rows.span(start, stop)]
        log_density, cells, shares, _ = np.split(found, [1, 1 + d, 1 + d + parameters.k], axis=1)
        if (far := ~(log_density[:, 0] >= FAR)).any():
            redone = describe_far(rows.X[numbers[far]], parameters)
            log_density[far, 0], cells[far], shares[far] = redone
        store(numbers, log_density[:, 0], cells, shares)

    rows.sweep(work, by_lane.seconds_per_row, 8 * (d + parameters.k) * rows.block)
