"""Predict each training row from the members that never saw it, and score those predictions."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix.ensemble._bagged.members import Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.scales import r_squared

ATTRIBUTES = ("oob_score_", "oob_prediction_", "oob_decision_function_")


def set_attributes(ensemble: Any, members: Members, draws: MemberDraws, X: Any, y: Array) -> None:
    """Set scikit-learn's attributes. A row with no chance of being drawn is not scored."""
    totals, n_unseen = np.zeros((draws.n_rows, ensemble._width)), np.zeros(draws.n_rows)
    for batch in gen_batches(len(members), max(1, 2**22 // max(draws.n_rows, draws.n_draws))):
        numbers = range(batch.start, batch.stop)
        seen = np.zeros((len(numbers), draws.n_rows), np.uint8)
        np.put_along_axis(seen, draws.rows(numbers), 1, axis=1)
        members.add_predictions(numbers, X, totals[None], ensemble._votes(), seen)
        n_unseen += len(numbers) - seen.sum(axis=0)
    means = totals / np.where(n_unseen, n_unseen, np.nan)[:, None]

    counted = np.full(len(y), True) if draws.chances is None else draws.chances > 0
    scored = counted & ~np.isnan(means[:, 0])
    if n_lost := np.sum(counted & ~scored):
        warnings.warn(
            f"Some inputs do not have OOB scores: {n_lost} rows were in every "
            "resample. They are NaN, and `oob_score_` leaves them out. Add estimators.",
            stacklevel=4,
        )
    if is_classifier(ensemble):
        ensemble.oob_decision_function_ = means
        right = means[scored].argmax(axis=1) == y[scored]
        ensemble.oob_score_ = float(right.mean()) if scored.any() else np.nan
    else:
        ensemble.oob_prediction_ = means[:, 0] if means.shape[1] == 1 else means
        ensemble.oob_score_ = r_squared(y[scored], means[scored]) if scored.sum() > 1 else np.nan
