"""Prediction intervals from the quantiles of out-of-bag errors.

A training row's error under the trees that never saw it is distributed almost as a new row's error
under the whole forest is (Zhang, Zimmerman, Nettleton and Nordman 2020).
"""

import warnings
import zlib
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bootmix._core.arrays import Array, scattered
from bootmix._core.storage import StoredPart
from bootmix.ensemble._bagged.members import Members
from bootmix.ensemble._bagged.out_of_bag import Tally
from bootmix.ensemble._members.draws import MemberDraws

MOST_ROWS = 10_000  # which fix a coverage of 90% to within a standard error of 0.3%


class OutOfBagErrors(Tally, StoredPart, kind="out-of-bag errors"):
    """A tally of rows spread over the data, with their targets. A warm start adds to it."""

    _stored = "rows totals counts targets weights checksum"

    def __init__(self, X: Any, y: Array, chances: Array | None) -> None:
        rows = np.arange(len(y)) if chances is None else np.flatnonzero(chances)
        if len(rows) > MOST_ROWS:
            rows = rows[scattered(len(rows), MOST_ROWS)]
        self.targets = y[rows].reshape(len(rows), -1)
        self.weights = None if chances is None else chances[rows]
        super().__init__(rows, *self.targets.shape)
        some = X[rows[scattered(len(rows), 8)]]
        some = np.ascontiguousarray(some.toarray() if issparse(some) else some, np.float32)
        self.checksum = zlib.crc32(some.tobytes() + self.targets.tobytes() + rows.tobytes())

    def extend(self, members: Members, draws: MemberDraws, numbers: range, X: Any) -> None:
        """Count more members. X holds all the training rows."""
        self.add(members, draws, numbers, X if X.shape[0] == len(self.counts) else X[self.rows])

    def quantiles(self, confidence_level: float) -> tuple[Array, Array]:
        """For each target, the errors between which a new row's falls with that probability."""
        known = self.counts > 0
        errors = (self.targets - self.means())[known]
        weights = np.ones(len(errors)) if self.weights is None else self.weights[known]
        # The new row is counted among the others, as in conformal prediction: it may be the most
        # extreme. It has the weight that a row drawn by weight is expected to have.
        weights = weights / (np.average(weights, weights=weights) if len(errors) else 1)
        tail = (1 - confidence_level) / 2 * (weights.sum() + 1) - 1 + 1e-9
        if tail < 0:
            warnings.warn(
                f"The out-of-bag errors of {len(errors)} rows are too few for confidence_level="
                f"{confidence_level}, so the intervals are infinite. Lower it, or add rows.",
                RuntimeWarning,
                stacklevel=3,
            )
            return np.full(errors.shape[1], -np.inf), np.full(errors.shape[1], np.inf)

        def lowest(values: Array) -> float:
            order = values.argsort()
            return values[order[np.searchsorted(weights[order].cumsum(), tail, side="right")]]

        return np.array([lowest(e) for e in errors.T]), np.array([-lowest(-e) for e in errors.T])
