"""Fit an estimator to some of the rows, in whatever container they come."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, check_array, get_tags  # all public, despite a name

from bootmix._core.arrays import Array
from bootmix.ensemble._members.routing import takes_weights


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def is_pairwise(estimator: Any) -> bool:
    """Whether the columns of X stand for the training rows, as in a precomputed kernel."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def training_columns(estimator: Any, X: Any, train: Array) -> Any:
    """X, or only its columns for the training rows `train` if the estimator is pairwise."""
    if not is_pairwise(estimator):
        return X
    return _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)


def take_rows(values: Any, rows: Array) -> Any:
    if values is None:
        return None
    if issparse(values) and values.format != "csc":
        values = values.tocsr()
    return _safe_indexing(values, rows)


def take_params(params: dict[str, Any], rows: Array, n: int) -> dict[str, Any]:
    """Metadata with an entry for each of the n rows is cut down to `rows`; the rest is kept."""

    def is_by_row(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) == n
        return (issparse(value) or hasattr(value, "__array__")) and np.shape(value)[:1] == (n,)

    return {name: take_rows(v, rows) if is_by_row(v) else v for name, v in params.items()}


def rows_with_weight(weights: Array | None, X: Any, y: Any, classifies: bool) -> Array | None:
    """The rows to keep, or None for all. A class without any weight keeps one, to stay known."""
    if weights is None or (kept := weights > 0).all():
        return None
    try:
        for data in (X, y):
            others = take_rows(data, np.flatnonzero(~kept))
            check_array(others, accept_sparse="csr", dtype=None, ensure_2d=False, allow_nd=True)
    except (TypeError, ValueError):  # NaN or infinity is for the estimator to accept or refuse
        return None
    for column in np.reshape(np.asarray(y), (len(kept), -1)).T if classifies else []:
        _, first, classes = np.unique(column, return_index=True, return_inverse=True)
        kept[np.delete(first, classes[kept])] = True
    return np.flatnonzero(kept)


def fit_on_rows(estimator: Any, X: Any, y: Any, rows: Array, params: dict[str, Any]) -> Any:
    """Fit to a resample: as counts if the estimator takes weights, or else as repeated rows."""
    n = count_rows(X)
    if takes_weights(estimator):
        weights = np.bincount(rows, minlength=n) * params.get("sample_weight", 1)
        estimator.fit(X, y, **params | {"sample_weight": weights})
    else:
        estimator.fit(take_rows(X, rows), take_rows(y, rows), **take_params(params, rows, n))
    return estimator
