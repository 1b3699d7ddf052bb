"""Held-out predictions, and the weights on the simplex that combine them best."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures

from bootmix._core.arrays import Array
from bootmix._core.estimators import final_step
from bootmix._validation.arrays import check_weights
from bootmix.ensemble._folds import Fold
from bootmix.ensemble._members.fitting import take_params, take_rows, training_columns
from bootmix.ensemble._members.parallel import call_each
from bootmix.ensemble._members.routing import weights_in


def fitted_clone(member: Any, X: Any, y: Array, params: dict[str, Any]) -> Any:
    model = clone(member)
    model.fit(X, y, **params)
    return model


def held_out(
    model: Any, X: Any, y: Array, params: dict[str, Any], folds: list[Fold], n_jobs: int | None
) -> Array:
    """A member's predictions for each fold's test rows, when it is fitted without them."""
    predictions = np.full(sum(len(test) for _, test in folds), np.nan)
    if folds[0][0] is None and len(folds) == len(y) and not is_classifier(model):
        weights = check_weights(weights_in(params), len(y))
        predictions = leave_one_out(model, X, y, np.ones(len(y)) if weights is None else weights)
        folds = [folds[row] for row in np.flatnonzero(np.isnan(predictions))]
    if folds:
        calls = (partial(_predict_fold, model, X, y, params, *fold) for fold in folds)
        predictions[np.isnan(predictions)] = np.concatenate(call_each(calls, n_jobs))
    if not np.isfinite(predictions).all():
        raise ValueError(
            f"{model} predicted NaN or infinity for held-out rows. "
            "Stacking cannot weigh it, so mend it or drop it from `estimators`."
        )
    return predictions


def _predict_fold(member: Any, X: Any, y: Array, params: Any, train: Any, test: Array) -> Array:
    """Predictions or, from a classifier, the probability that it gives each row's own class."""
    train = np.delete(np.arange(len(y)), test) if train is None else train
    seen, tested = (training_columns(member, take_rows(X, rows), train) for rows in (train, test))
    model = fitted_clone(member, seen, y[train], take_params(params, train, len(y)))
    if not is_classifier(model):
        return np.ravel(model.predict(tested))
    return np.vecdot(model.predict_proba(tested), y[test, None] == model.classes_)


def least_squares_weights(errors: Array) -> Array:
    """The w on the simplex that minimises |errors w|.

    Along any ray, the least |errors u|^2 + (sum(u) - 1)^2 grows with that of its point on the
    simplex, so non-negative least squares finds the best ray exactly.
    """
    root = np.asarray(np.linalg.qr(errors, mode="r"))
    norms = np.linalg.norm(root, axis=0)
    if not norms.all():
        return (norms == 0) / np.sum(norms == 0)
    scales = norms.min() / norms
    found = nnls(np.vstack([root / norms, scales]), np.append(0 * root[:, 0], 1))[0] * scales
    return found / found.sum()


def log_loss_weights(chances: Array, row_weights: Array) -> Array:
    """The w on the simplex that maximises the weighted sum of log(chances w), by Newton steps."""
    chances = np.maximum(chances, 1e-15)
    w = np.full(chances.shape[1], 1 / chances.shape[1])
    for _ in range(200):
        # To second order, log(chances v) is a constant less (chances v / chances w - 2)^2 / 2.
        ratios = chances / (chances @ w)[:, None]
        step = least_squares_weights(np.sqrt(row_weights)[:, None] * (ratios - 2)) - w
        changes = ratios @ step
        slope = row_weights @ changes
        if slope < 1e-15 * row_weights.sum():
            break
        length = min(1, 0.9 / max(-changes.min(), 1e-300))  # no row's chance falls too far at once
        while row_weights @ np.log1p(length * changes) < 0.1 * length * slope and length > 1e-9:
            length /= 2
        w = w + length * step
    return w / w.sum()


def leave_one_out(model: Any, X: Any, y: Array, weights: Array) -> Array:
    """Each row's prediction from the others, where that has a closed form; NaN elsewhere."""
    steps = list(model.named_steps.values()) if isinstance(model, Pipeline) else [model]
    leverage = None
    # Any other transformer learns from the row that is to be left out.
    if all(type(step) is PolynomialFeatures for step in steps[:-1]):
        model, X = final_step(model, X)
        if not issparse(X) and hasattr(model, "_hat_diagonal"):
            leverage = model._hat_diagonal(X, weights)
    if leverage is None:
        return np.full(len(y), np.nan)
    return y - (y - model.predict(X)) / np.where(leverage < 1 - 1e-6, 1 - leverage, np.nan)
