"""Predict each training row from the members that never saw it, and score those predictions."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from bootmix._core.arrays import Array
from bootmix.ensemble._bagged.members import Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.scales import r_squared

ATTRIBUTES = ("oob_score_", "oob_prediction_", "oob_decision_function_")


class Tally:
    """For some training rows, the sum and the number of their out-of-bag predictions."""

    def __init__(self, rows: Array | slice, n_rows: int, width: int) -> None:
        self.rows, self.totals = rows, np.zeros((n_rows, width))
        self.counts = np.zeros(n_rows, np.int32)

    def add(
        self, members: Members, draws: MemberDraws, numbers: range, X: Any, votes: bool = False
    ) -> None:
        """Count the members with these `numbers`. X holds only the tally's rows."""
        step = max(1, 2**22 // max(draws.n_rows, draws.n_draws))
        for start in range(0, len(numbers), step):
            batch = numbers[start : start + step]
            seen = np.zeros((len(batch), draws.n_rows), np.uint8)
            for own, drawn in zip(seen, draws.rows(batch), strict=True):
                own[drawn] = 1
            seen = np.ascontiguousarray(seen[:, self.rows])
            members.add_predictions(batch, X, self.totals[None], votes, seen)
            self.counts += len(batch) - seen.sum(axis=0, dtype=np.int32)

    def means(self) -> Array:
        """NaN for a row that was in every resample."""
        return self.totals / np.where(self.counts, self.counts, np.nan)[:, None]


def set_attributes(ensemble: Any, draws: MemberDraws, X: Any, y: Array) -> None:
    """Set scikit-learn's attributes. A row with no chance in `draws` is not scored."""
    members, n_counted, tally = ensemble._members, 0, Tally(slice(None), len(y), ensemble._width)
    for own, numbers in ensemble._draws:
        if own.n_rows == len(y):
            tally.add(members, own, numbers, X, ensemble._votes())
            n_counted += len(numbers)
    if n_left := len(members) - n_counted:
        warnings.warn(
            f"The out-of-bag scores leave out {n_left} estimators, which were not fitted to "
            "resamples of these rows. Fit with warm_start=False to count them all.",
            stacklevel=4,
        )
    means = tally.means()
    counted = np.full(len(y), True) if draws.chances is None else draws.chances > 0
    scored = counted & (tally.counts > 0)
    if n_lost := np.sum(counted & ~scored):
        warnings.warn(
            f"Some inputs do not have OOB scores: {n_lost} rows were in every "
            "resample. They are NaN, and `oob_score_` leaves them out. Add estimators.",
            stacklevel=4,
        )
    score: Callable[[Array, Array], float]
    if is_classifier(ensemble):
        if y.ndim == 2:  # as (row, class, output)
            means = means.reshape(*y.shape, -1).transpose(0, 2, 1)
        ensemble.oob_decision_function_ = means
        predicted, score, fewest = means[scored].argmax(axis=1), _accuracy, 1
    else:
        ensemble.oob_prediction_ = means = means[:, 0] if means.shape[1] == 1 else means
        predicted, score, fewest = means[scored], r_squared, 2
    score = ensemble.oob_score if callable(ensemble.oob_score) else score
    ensemble.oob_score_ = score(y[scored], predicted) if len(predicted) >= fewest else np.nan


def _accuracy(y: Array, predicted: Array) -> float:
    """With several outputs, a row counts only if all of them are right."""
    return float((y == predicted).reshape(len(y), -1).all(axis=1).mean())
