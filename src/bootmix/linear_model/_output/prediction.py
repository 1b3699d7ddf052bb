"""Predictions and scores that stay right on rows of any size."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import ClassifierMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, gen_batches

from bootmix._core.arrays import Array
from bootmix._execution.products import affine
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.estimators import validated
from bootmix.linear_model._fitting.scaling import LARGE, exponent, row_norms

LIMITS = {np.dtype(code): float(np.finfo(code).max) / 2 for code in "fd"}


def fused_predictor(X: Array, coef: Any, intercept: Any) -> Array | None:
    """X coef' + intercept in one pass; or None, as when X is not finite or a result overflows."""
    if type(coef) is not np.ndarray or coef.shape[-1:] != X.shape[1:] or coef.ndim > 2:
        return None
    if not (isinstance(intercept, float | np.generic | np.ndarray) and X.size and coef.size):
        return None
    dtype, table = np.result_type(X, coef, intercept), coef.reshape(-1, X.shape[1])
    if dtype not in LIMITS or getattr(intercept, "shape", ()) not in [(), (1,), table.shape[:1]]:
        return None
    out, inside = affine(
        X if X.dtype in LIMITS else X.astype(dtype), table, intercept, dtype, LIMITS[dtype]
    )
    if not inside:
        return None
    return out if coef.ndim == 2 else out[:, 0]


def linear_predictor(
    model: Any, X: Any, plain: Callable[[Any], Array], saturate: bool = False
) -> Array:
    """X coef' + intercept for the user's X. `plain` computes it too, with scikit-learn's checks.

    With `saturate`, a row of results beyond 1e300 is scaled down to that, and keeps its order.
    """
    refuse_masked_or_nat(X, "X")
    is_dense = isinstance(X, np.ndarray | list) or hasattr(X, "columns")
    if is_dense and hasattr(model, "coef_") and not get_config()["array_api_dispatch"]:
        rows = validated(model, X, reset=False, ensure_all_finite=False, accept_sparse=True)
        result = None if issparse(rows) else fused_predictor(rows, model.coef_, model.intercept_)
        if result is not None:
            is_one_score = isinstance(model, ClassifierMixin) and result.shape[1:] == (1,)
            return result[:, 0] if is_one_score else result
    return careful_predictor(model, X, plain, saturate)


def careful_predictor(
    model: Any, X: Any, plain: Callable[[Any], Array], saturate: bool = False
) -> Array:
    """`plain(X)`, with the rows that overflowed worked out again."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = plain(X)
    limit = np.finfo(result.dtype).max / 2 if result.dtype.kind == "f" else np.inf
    if (result.min() > -limit and result.max() < limit) or issparse(X) or issparse(model.coef_):
        return result
    table = result.reshape(len(result), -1).astype(np.float64)
    again = ~(np.abs(table) < limit).all(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        rows, unit = unit_rows(check_array(X, dtype=np.float64)[again])
    values = rows @ np.atleast_2d(model.coef_).T + np.ldexp(model.intercept_, -unit, dtype=float)
    if saturate:
        unit = np.minimum(unit, 997 - exponent(np.abs(values).max(axis=1, keepdims=True)))
    table[again] = np.ldexp(values, unit)
    fits = np.abs(table).max() < limit
    return table.reshape(result.shape).astype(result.dtype if fits else np.float64)


def unit_rows(X: Array) -> tuple[Array, Array]:
    """Large rows divided by a power of two that brings them below 1, and a column of the powers."""
    unit = np.maximum(exponent(np.abs(X).max(axis=1, keepdims=True)), 0)
    return np.ldexp(X, -unit, dtype=np.float64), unit


def row_deviations(X: Array, root: Callable[[Array], Array]) -> Array:
    """The length of each row of `root(X)`, which is never held whole."""
    batches = gen_batches(len(X), max(1, 2**18 // X.shape[1]))
    return np.concatenate([row_norms(root(X[rows])) for rows in batches])


class RegressorScore:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        y : array_like
            Their true targets, in the shape of the predictions.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.

        Returns
        -------
        float
            R², which is 1 for perfect predictions and 0 for the mean of y. With several targets, it
            is the mean over them.

        Examples
        --------
        >>> from bootmix.linear_model import LinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> print(round(LinearRegression().fit(X, y).score(X, y), 2))
        0.93
        """
        refuse_masked_or_nat(y, "y")
        predicted = self.predict(X)  # type: ignore[attr-defined]
        size = np.abs(predicted).max()
        large = LARGE if predicted.dtype == np.float64 else 2.0**30
        if 0 < size < 1 / large or size > large:
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
            unit = exponent(max(float(size), np.abs(y).max()))
            y, predicted = np.ldexp(y, -unit), np.ldexp(predicted, -unit, dtype=np.float64)
        return r2_score(y, predicted, sample_weight=sample_weight)


class ClassifierScore:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy, which is the share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        y : array_like of shape (n_samples,)
            Their true classes.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> float(LogisticRegression().fit(X, y).score(X, y))
        0.75
        """
        refuse_masked_or_nat(y, "y")
        return super().score(X, y, sample_weight)  # type: ignore[misc]
