"""scikit-learn's checks of an estimator's data, skipped for arrays that plainly pass them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from bootmix._core.arrays import Array

FLOATS = [np.float64, np.float32]
UNCHECKED = "no_validation"
# Any other option goes to scikit-learn.
KNOWN_OPTIONS = frozenset(
    [
        "dtype",
        "accept_sparse",
        "ensure_all_finite",
        "ensure_min_samples",
        "y_numeric",
        "multi_output",
    ]
)


def validated(
    estimator: Any, X: Any, y: Any = UNCHECKED, reset: bool = True, **options: Any
) -> Any:
    """What scikit-learn's `validate_data` does, in a few microseconds for clean NumPy arrays."""
    has_y = y is not UNCHECKED
    if not (
        options.keys() <= KNOWN_OPTIONS
        and _is_clean(X, options)
        and (not has_y or _is_clean_target(y, len(X), options.get("multi_output", False)))
        and not hasattr(estimator, "feature_names_in_")
        and (reset or getattr(estimator, "n_features_in_", None) == X.shape[1])
    ):
        return validate_data(estimator, X, y, reset=reset, **options)
    if reset:
        estimator.n_features_in_ = X.shape[1]
    return (X, np.ascontiguousarray(y) if y.ndim == 1 else y) if has_y else X


def _is_clean(X: Any, options: dict[str, Any]) -> bool:
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in FLOATS or not X.size:
        return False
    wanted = options.get("dtype", "numeric")
    any_type = wanted is None or (isinstance(wanted, str) and wanted == "numeric")
    if not (any_type or X.dtype in (wanted if isinstance(wanted, list | tuple) else [wanted])):
        return False
    enough = len(X) >= options.get("ensure_min_samples", 1)
    return enough and (options.get("ensure_all_finite", True) is False or _is_finite(X))


def _is_clean_target(y: Any, n: int, multi_output: bool) -> bool:
    if type(y) is not np.ndarray or not 1 <= y.ndim <= 1 + multi_output or len(y) != n:
        return False
    return y.size > 0 and (y.dtype.kind in "biu" or (y.dtype in FLOATS and _is_finite(y)))


def _is_finite(values: Array) -> bool:
    """A large array is searched without a copy. NaN carries through `min` and `max`."""
    if values.size <= 2**22:
        return bool(np.isfinite(values).all())
    return bool(-np.inf < values.min() and values.max() < np.inf)
