"""Check the data that the regressions are given."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._execution.mpi import UNSHARDED, Shards
from bootmix._validation.arrays import (
    check_weights,
    finite_array,
    numeric_array,
    refuse_masked_or_nat,
)
from bootmix._validation.estimators import validated
from bootmix.linear_model._fitting.scaling import raise_out_of_range

FLOATS = [np.float64, np.float32]


def training_data(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Array, Array]:
    """X is not checked for NaN here. That would cost a pass, and the fit's sums show it."""
    refuse_masked_or_nat(X, "X")
    refuse_masked_or_nat(y, "y")
    return validated(estimator, X, y, dtype=FLOATS, ensure_all_finite=False, **options)


def regression_data(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Array, Array]:
    X, y = training_data(estimator, X, y, y_numeric=True, **options)
    y = numeric_array(y, "y")
    return X, y if y.dtype in FLOATS else y.astype(np.float64)


def shard_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, shards: Shards, reset: bool = True
) -> tuple[Array, Array, Array | None]:
    """X, y and the weights. Among several ranks, some may have no rows or no weight."""
    validate = regression_data if isinstance(estimator, RegressorMixin) else training_data
    X, y = validate(estimator, X, y, reset=reset, ensure_min_samples=int(not shards.sharded))
    weights = check_weights(sample_weight, len(X), shards.sharded)
    if shards.sharded:
        assert_all_finite(X, input_name="X")  # now, so that the error names its rank
        shards.agree_on(estimator)
        if not shards.sum(len(X) if weights is None else weights.sum()):
            raise ValueError(
                "No rank has any rows of non-zero weight. "
                "Check X and `sample_weight` on each rank of `comm`."
            )
    return X, y, weights


def check_signs(sample_weight: Any, takes_negative: bool) -> None:
    """For a fit that is left to scikit-learn, only some of whose solvers take negative weights."""
    weights = numeric_array(1 if sample_weight is None else sample_weight, "`sample_weight`")
    if (weights < 0).any() and not takes_negative:
        raise ValueError("`sample_weight` must be finite and non-negative.")
    if (weights < 0).any() and weights.sum() <= 0:
        raise ValueError("`sample_weight` must have a positive sum.")


def encode_classes(
    y: Array, shards: Shards = UNSHARDED, weights: Array | None = None
) -> tuple[Array, Array]:
    """The classes, and each row's number among them.

    A class without weight is left out, so long as two remain. Its rows get any valid number.
    """
    classes = np.unique(y) if y.dtype != object else y
    # The classes show the type of target as well as y does, except to warn that they are many.
    check_classification_targets(classes if len(classes) <= 20 else y)
    classes = shards.combine(np.unique(classes), _union)
    if len(classes) > 2 and (weights is not None or shards.sharded):
        weighted = shards.sum(np.bincount(np.searchsorted(classes, y), weights, len(classes))) > 0
        classes = classes[weighted] if weighted.sum() >= 2 else classes
    if len(classes) < 2:
        raise ValueError(
            "This solver needs samples of at least 2 classes in the data, but the data contains "
            f"only one class: {classes[0]!r}. "
            "Add rows of another class to X and y."
        )
    labels = y == classes[1] if len(classes) == 2 else np.searchsorted(classes[:-1], y)
    return classes, labels.astype(np.int32)


def _union(left: Array, right: Array) -> Array:
    if not (len(left) and len(right)):
        return left if len(left) else right
    if isinstance(left[0], str) != isinstance(right[0], str):
        raise ValueError(
            "The labels in y are text on some ranks and numbers on others. "
            "Give y the same type on every rank."
        )
    return np.union1d(left, right)


def raise_not_finite(X: Array, y: Array) -> NoReturn:
    """Say why the sums over the data are not finite."""
    with np.errstate(all="ignore"):
        assert_all_finite(X, input_name="X")
        assert_all_finite(y, input_name="y")
    raise_out_of_range("its sums of squares")


def weighted_rows(weights: Array | None, *arrays: Array) -> tuple[Any, ...]:
    """The weights and then each array, without the rows of weight zero."""
    if weights is None or weights.all():
        return weights, *arrays
    return tuple(array[weights > 0] for array in (weights, *arrays))


def is_wide(X: Array, weights: Array | None) -> bool:
    return (len(X) if weights is None else np.count_nonzero(weights)) <= X.shape[1]


def varies(data: Array, weights: Array | None, intercept: bool) -> bool:
    """Whether anything is left of the rows that count, once an intercept has been fitted."""
    _, data = weighted_rows(weights, data)
    return bool((data != (data[:1] if intercept else 0)).any())


def new_rows(estimator: Any, X: Any) -> Array:
    if not hasattr(estimator, "coef_"):
        check_is_fitted(estimator)
    refuse_masked_or_nat(X, "X")
    with np.errstate(invalid="ignore"):  # its test for NaN sums X, which may overflow
        return validated(estimator, X, dtype=FLOATS, reset=False)


def check_offsets(offset: Any, n: int) -> Array:
    """The log of the exposure of each of `n` rows."""
    refuse_masked_or_nat(offset, "`offset`")
    if np.isneginf(values := numeric_array(offset, "`offset`")).any():
        raise ValueError("`offset` must be finite. Drop the rows whose exposure is 0.")
    return np.broadcast_to(finite_array(values, "`offset`", (n,), ()), n)


def check_targets(y: Any, shape: tuple[int, ...]) -> Array:
    y = numeric_array(y, "y")
    if y.size != np.prod(shape) or y.shape[:1] != shape[:1] or not np.isfinite(y).all():
        raise ValueError(
            f"y must be finite and of shape {shape}; its shape is {y.shape}. "
            "Pass a target for each row of X, and drop the rows where it is NaN or "
            "infinite."
        )
    return y.reshape(shape)
