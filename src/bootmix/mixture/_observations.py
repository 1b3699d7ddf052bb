"""The rows of X, split into those that are complete and those with missing cells."""

import numpy as np
from sklearn.utils import assert_all_finite

from bootmix._core.arrays import Array
from bootmix._execution.mpi import UNSHARDED, Shards
from bootmix._execution.rows import TILE, Rows

TOO_LARGE = "X has values so large that their squares overflow. Scale the input data."
TOO_SMALL = (
    "X varies so little that its squares underflow. Scale the input data, or increase reg_covar."
)


def refuse_non_finite(X: Array, allow_missing: bool) -> None:
    if X.size <= 2**16 and np.isfinite(X).all():
        return
    try:
        assert_all_finite(X, allow_nan=allow_missing, input_name="X")
    except ValueError as error:
        remedy = "Input X contains NaN. To accept it, set missing='marginalize'."
        raise ValueError(remedy if "NaN" in str(error) else str(error)) from None


class Observations:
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
            # Such a row can cost d^3, and a block must be short enough for Ctrl-C to be prompt.
            longest = max(4, 2**26 // X.shape[1] ** 3)
            if len(numbers := np.flatnonzero(has_nan & counted)):
                self.incomplete = Rows(X, weights, numbers, longest)
        self.complete = Rows(X, weights, None if complete is None else np.flatnonzero(complete))
        if X.itemsize == 4 and (block := self.complete.block) % (2 * TILE):  # tiles of float32
            self.complete = Rows(X, weights, self.complete.subset, block - TILE)
        self.any_missing = bool(shards.sum(self.incomplete is not None))
        self.single = False  # whether EM may compute in float32

    def shorten_blocks(self) -> None:
        """For passes that sum no matrices, whose blocks need not have more rows than columns."""
        rows = self.complete
        longest = 2 * TILE * max(2, -(-rows.n // (128 * TILE)))
        if rows.block > longest:
            self.complete = Rows(rows.X, rows.weights, rows.subset, longest)

    def by_column(self, extreme: np.ufunc, initial: float) -> Array:
        counted = True if self.counted is None else self.counted[:, None]
        return extreme.reduce(self.X, initial=initial, where=counted)

    def half_ranges(self) -> Array:
        """Of the columns. A whole range could overflow."""
        low = self.shards.combine(self.by_column(np.fmin, np.inf), np.fmin)
        high = self.shards.combine(self.by_column(np.fmax, -np.inf), np.fmax)
        return np.asarray(high, float) / 2 - np.asarray(low, float) / 2

    def check_spread(self, pooled: bool) -> None:
        """Without `reg_covar`, a variance that underflows would pass for a collapsed component.

        If the columns' variances are `pooled`, only the widest matters.
        """
        halves = self.half_ranges()
        if any(0 < half < 1e-155 for half in ([halves.max()] if pooled else halves)):
            raise ValueError(TOO_SMALL)

    @np.errstate(over="ignore", invalid="ignore")  # the start reports an overflow
    def filled(self) -> "Observations":
        """The rows that count, with column means in missing cells: good enough for a start."""
        X, weights = self.X, self.weights
        if weights is not None and self.counted is not None:
            X, weights = X[self.counted], weights[self.counted]
        if self.any_missing:
            missing = np.isnan(X)
            sums = np.array([X.sum(axis=0, dtype=float, where=~missing), np.sum(~missing, axis=0)])
            X = np.where(missing, np.divide(*self.shards.sum(sums)), X)
        return Observations(X, weights, False, self.shards)

    def size_in_lightest_rows(self) -> float:
        """The total weight in units of the smallest weight, up to a million for each row."""
        weights = np.ones(min(1, len(self.X))) if self.weights is None else self.weights
        lightest = self.shards.combine(weights.min(where=weights > 0, initial=np.inf), min)
        n = len(self.X) if self.counted is None else np.count_nonzero(self.counted)
        return min(self.total_weight / lightest, 1e6 * self.shards.sum(n))


def for_fitting(
    X: Array,
    weights: Array | None,
    k: int,
    allow_missing: bool,
    shards: Shards = UNSHARDED,
    single: bool = False,
    rescale: bool = True,
) -> Observations:
    """The rows, if they are enough for k components.

    `single` allows float32 arithmetic on float32 rows. `rescale` puts weights on a workable scale.
    """
    own = (len(X), len(X)) if weights is None else (np.count_nonzero(weights), weights.sum())
    n_counted, total = shards.sum(int(own[0])), shards.sum(float(own[1]))
    if n_counted < k:
        got = f"n_components = {k}, n_samples = {n_counted}"
        which = " of non-zero weight" * (weights is not None)
        raise ValueError(
            f"Expected n_samples >= n_components but got {got}{which}. "
            "Lower `n_components`, or add rows to X."
        )
    # The M-step takes a count of 1e-6 for empty.
    if rescale and not 1e-3 < (mean := total / n_counted) < 1e50:
        weights = (np.ones(len(X)) if weights is None else weights) / mean
    data = Observations(X, weights, allow_missing, shards)
    if single and not data.any_missing:
        heavy = weights is not None and weights.max(initial=0) > 1e9
        data.single = not shards.sum(bool(heavy or (len(X) and X.itemsize == 8)))
    if data.any_missing:
        seen = ~np.isnan(data.by_column(np.fmin, np.nan))
        if unseen := np.flatnonzero(~shards.sum(seen)).tolist():
            raise ValueError(f"Columns {unseen} of X are wholly missing. Drop them.")
    return data
